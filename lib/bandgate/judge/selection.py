"""The choices that are made on validation rows: settings, challenger, seed and threshold."""

import math
from collections.abc import Sequence

import numpy as np

from bandgate.budget import Budget
from bandgate.judge.alerts import positive_weight
from bandgate.judge.cases import Cases
from bandgate.judge.results import Scores, Shipped
from bandgate.metrics import Floats, alerted_share, rank_top
from bandgate.rows import Rows


def value(rows: Rows, scores: Floats, budget: Budget) -> float:
    """One model's coverage, with periods, entities and weights.

    It is NaN if the fit failed, or no row is positive.
    """
    return _coverage(Cases.of(rows, budget), scores)


def choose_challenger(validation: Scores, challengers: Sequence[str], budget: Budget) -> str:
    """The arm with the best mean coverage, the first among equals.

    An arm with a failed seed cannot be adopted, so it is chosen only if every arm has one.
    """
    cases = Cases.of(validation.rows, budget)

    def merit(arm: str) -> tuple[bool, float]:
        values = np.array([_coverage(cases, seed) for seed in validation.arms[arm]])
        return bool(np.isfinite(values).all()), float(np.nan_to_num(values).mean())

    return max(challengers, key=merit)


def ship(validation: Scores, arm: str, budget: Budget) -> Shipped:
    """The arm's best seed, and the threshold at which it fills the budget over all periods.

    A threshold cannot split a tie, so the tie at the cut is alerted or not, whichever misses the
    budget by the smaller factor. If every seed failed, there is no threshold.
    """
    cases, seeds = Cases.of(validation.rows, budget), validation.arms[arm]
    index = int(np.argmax(np.nan_to_num([_coverage(cases, seed) for seed in seeds], nan=-1)))
    if not np.isfinite(seeds[index]).all():
        return Shipped(index)
    scores, slots = cases.scores(seeds[index]), float(cases.slots.sum())
    top = rank_top(scores, cases.weights, slots)
    volumes = top.ahead + top.tied
    last = int(np.argmin(np.abs(np.log(volumes / slots))))
    return Shipped(index, float(scores[top.index[last]]), float(volumes[last] / cases.sizes.sum()))


def budget_share(rows: Rows, budget: Budget) -> float:
    """The budget as a share of the queue, which is where training should aim."""
    if budget.share is not None:
        return float(budget.share)
    cases = Cases.of(rows, budget)
    return float(cases.slots.sum() / cases.sizes.sum())


def _coverage(cases: Cases, scores: Floats) -> float:
    if not (cases.positive.any() and np.isfinite(scores).all()):
        return math.nan
    top = cases.rank(scores, cases.slots)
    share = alerted_share(cases.slots[cases.period_of(top.index)], top.ahead, top.tied)
    caught = (share * cases.weigh(top.index))[cases.positive[top.index]].sum()
    return float(caught / positive_weight(cases))
