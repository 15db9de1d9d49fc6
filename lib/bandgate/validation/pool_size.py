"""Whether there are enough rows to set the budget's threshold, and enough positives to learn from.

The threshold of the top share `beta` of `n` rows is an order statistic, so the share that it
cuts off is Beta-distributed, with a relative error near `1 / sqrt(n * beta)`.
"""

import math
from collections.abc import Mapping
from typing import Literal

import numpy as np

from bandgate.core.budget import ENOUGH_IN_BUDGET, LEAST_IN_BUDGET, Budget
from bandgate.core.checks import Check, Status
from bandgate.core.rows import Rows
from bandgate.gate.cases import UNLIMITED, Cases
from bandgate.gate.metrics import budget_in_force
from bandgate.metrics import Floats, effective_count, rank_top
from bandgate.study.sections import COVERAGE, VALUE

LEAST_POSITIVES, ENOUGH_POSITIVES = 10, 50
LEAST_IN_FOLD = 5
"""Positives in each part of a fold. Pooled, the folds must still meet one split's minimum."""
STABLE_ERROR, WORST_ERROR = 0.25, 0.45
_POOLS = 1_000
_FLAT_WIDTH, _MOST_FLAT_POOLS = 1e-12, 0.01
_QUARTILE_SAMPLE = 100_000
_CLASSES: tuple[Literal["positive", "negative"], ...] = ("positive", "negative")
_SEVERITY = (Status.PASS, Status.WARN, Status.FAIL)


def pool_checks(
    splits: Mapping[str, Rows], budget: Budget | None, metric: str = COVERAGE
) -> list[Check]:
    """Count each split's positives, and what falls within the budget or else its negatives."""
    budget = budget_in_force(budget, metric)
    sizes, positives = [], []
    for name, rows in splits.items():
        cases = Cases.of(rows, budget or UNLIMITED) if len(rows) else None
        sizes.append(_pool_size(name, cases) if budget else _class_size(name, cases, "negative"))
        if not rows.is_partly_reviewed:
            positives.append(_class_size(name, cases, "positive"))
        elif name == "test":  # An audit may add some, and its interval holds for any number.
            message = f"{rows.positives:,} test rows are labelled positive."
            positives.append(Check("positives", Status.PASS, message, rows.positives))
        else:
            known = rows.reviewed_only()
            cases = Cases.of(known, UNLIMITED) if len(known) else None
            positives += [_class_size(f"reviewed {name}", cases, kind) for kind in _CLASSES]
    worthless = [name for name, rows in splits.items() if metric == VALUE and _is_worthless(rows)]
    message = f"Every positive's amount is 0 in the {' and '.join(worthless)} rows. Check `amount`."
    no_value = [Check("value-caught", Status.FAIL, message)] if worthless else []
    return [_worst(sizes), _worst(positives), *no_value]


def stability_check(
    negative_scores: Floats, *, beta: float, weights: Floats | None = None, seed: int
) -> Check:
    """How far the threshold would move if these negatives were drawn again.

    Each pool's edge is drawn straight from its order statistic's law, so only the top of the
    scores is sorted. Equal scores show up as a share far above `beta`, or a band without width.
    """
    name = "quantile-stability"
    if not (len(negative_scores) and np.isfinite(negative_scores).all()):
        message = "The negatives have no finite scores, so the fit diverged. Lower its step size."
        return Check(name, Status.FAIL, message)
    rng = np.random.default_rng(seed)
    total = len(negative_scores) if weights is None else float(weights.sum())
    pool = _effective_pool(negative_scores, weights, beta)
    order = math.floor(beta * (pool - 1)) + 1
    depths = total * rng.beta(order, max(pool + 1 - order, 1), _POOLS)
    top = rank_top(negative_scores, weights, depths.max())
    edges = np.searchsorted(top.ahead, depths, side="right") - 1
    error = float(np.sqrt(np.mean(((top.ahead + top.tied)[edges] / total / beta - 1) ** 2)))

    message = f"The threshold misses its share of the negatives by {error:.0%} (RMS)."
    if order >= LEAST_IN_BUDGET:
        widths = negative_scores[top.index[0]] - negative_scores[top.index[edges]]
        flat = np.mean(widths <= _FLAT_WIDTH) > _MOST_FLAT_POOLS
        if flat or _quartile_range(negative_scores, weights, rng) <= _FLAT_WIDTH:
            message += " So many scores are equal that the band has no scale. Rank raw margins."
            return Check(name, Status.FAIL, message, error, WORST_ERROR)
    if error <= STABLE_ERROR:
        return Check(name, Status.PASS, message, error, STABLE_ERROR)
    if pool * beta < ENOUGH_IN_BUDGET:
        needed = math.ceil(len(negative_scores) * ENOUGH_IN_BUDGET / (pool * beta))
        message += f" {needed:,} negatives would be enough; there are {len(negative_scores):,}."
    else:
        message += " Many scores are equal near the threshold. Use finer features or raw margins."
    if error <= WORST_ERROR:
        return Check(name, Status.WARN, message, error, STABLE_ERROR)
    return Check(name, Status.FAIL, message, error, WORST_ERROR)


def _pool_size(split: str, cases: Cases | None) -> Check:
    if cases is None or cases.positive.all():
        message = f"The {split} split has no negatives. Include rows of both classes."
        return Check("pool-size", Status.FAIL, message, 0, LEAST_IN_BUDGET)
    share = float(cases.budget.share or cases.slots.sum() / cases.sizes.sum())
    if cases.slots.sum() >= cases.sizes.sum() and cases.budget.share is None:
        message = (
            f"A budget of {cases.budget} alerts all {len(cases):,} {cases.noun} of the {split} "
            "split, so no model can beat another. Lower it or, if the rows are a sample, name "
            "their `weight`."
        )
        return Check("pool-size", Status.FAIL, message)
    pool = np.flatnonzero(~cases.positive) if split == "train" else np.arange(len(cases))
    inside = round(effective_count(cases.weigh(pool)) * share, 6)
    status, required = _grade(inside, LEAST_IN_BUDGET, ENOUGH_IN_BUDGET)
    # The verdict counts slots, which round up. They are quoted unless that would belie the grade.
    slots, whole = float(cases.slots.sum()), cases.weights is None and split != "train"
    agree = whole and _grade(slots, LEAST_IN_BUDGET, ENOUGH_IN_BUDGET)[0] is status
    held = f"{slots:,.0f}" if agree else f"in effect {math.floor(inside):,}"
    among = f"{len(pool):,} {split} {'negatives' if split == 'train' else cases.noun}"
    message = f"The budget holds {held} of the {among}"
    if status is Status.PASS:
        return Check("pool-size", status, f"{message}.", inside, required)
    least, enough = (
        math.ceil(round(len(cases) * count / max(inside, 1e-6), 3))
        for count in (LEAST_IN_BUDGET, ENOUGH_IN_BUDGET)
    )
    more = f"{cases.noun}{' over more days' if cases.budget.count else ''}"
    message += (
        f", too few to set a threshold {'at all' if status is Status.FAIL else 'well'}. It takes "
        f"{least:,} {more} at least, and {enough:,} would be enough. Add rows or raise the budget."
    )
    return Check("pool-size", status, message, inside, required)


def _class_size(split: str, cases: Cases | None, kind: Literal["positive", "negative"]) -> Check:
    count = 0 if cases is None else int(np.count_nonzero(cases.positive == (kind == "positive")))
    status, required = _grade(count, LEAST_POSITIVES, ENOUGH_POSITIVES)
    message = f"The {split} split has {count:,} {kind} {cases.noun if cases else 'rows'}."
    if status is not Status.PASS:
        message += (
            f" It takes {LEAST_POSITIVES} at least, and {ENOUGH_POSITIVES} would be enough. "
            "Give it more rows."
        )
    return Check(f"{kind}s", status, message, count, required)


def _is_worthless(rows: Rows) -> bool:
    return rows.amounts is not None and rows.positives > 0 and not rows.amounts[rows.labels].any()


def _grade(count: float, least: int, enough: int) -> tuple[Status, int]:
    if count < least:
        return Status.FAIL, least
    return (Status.WARN if count < enough else Status.PASS), enough


def _worst(checks: list[Check]) -> Check:
    """The splits' checks as one, which tells of every split with the worst status."""
    status = max((check.status for check in checks), key=_SEVERITY.index)
    worst = [check for check in checks if check.status is status]
    smallest = min(worst, key=lambda check: check.observed or 0)
    message = " ".join(check.message for check in worst)
    return Check(smallest.name, status, message, smallest.observed, smallest.required)


def _effective_pool(scores: Floats, weights: Floats | None, beta: float) -> float:
    """The size of an unweighted pool as informative as the weights above the edge."""
    if weights is None:
        return len(scores)
    depth = beta * float(weights.sum())
    top = rank_top(scores, weights, depth)
    return effective_count(weights[top.index[top.ahead < depth]]) / beta


def _quartile_range(scores: Floats, weights: Floats | None, rng: np.random.Generator) -> float:
    sample = rng.integers(len(scores), size=_QUARTILE_SAMPLE)
    low, high = np.quantile(
        scores[sample],
        [0.25, 0.75],
        method="inverted_cdf",
        weights=None if weights is None else weights[sample],
    )
    return float(high - low)
