"""Checks on the scores that the gate is given: ties, alert volume, and the baselines' skill.

Any model beats constant, random or reversed scores. So each seed of a baseline must be shown to do
better than chance, in its alerts or, where the ranking is judged, in its AUC. Both are two-sample
tests on rows. On entities even noise would pass: one with many rows has a higher top score, and is
likelier to be positive.
"""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from bandgate.core.checks import Check, Status
from bandgate.core.rows import Rows
from bandgate.gate.alerts import positive_weight
from bandgate.gate.arms import Arms, Evaluation
from bandgate.gate.cases import Cases, distinct, value_estimand
from bandgate.gate.dependence import clusterings
from bandgate.gate.metrics import Metric, Model
from bandgate.gate.verdict import BASELINE, ArmResult, Volume
from bandgate.metrics import Floats, Indices
from bandgate.study import INCUMBENT

EXPECTED_RATIOS = (2 / 3, 1.5)
USABLE_RATIOS = (0.1, 5.0)

_MOST_TIED = 0.1  # Of the slots.

STANDARD_ERRORS = 3
LEAST_SKILL = 0.02
"""Of AUC above a half, or of recall above the false positive rate. On many rows, a column that is
almost all one value would be significant without it."""
_MOST_ROWS = 50_000  # Of each class.
_REVERSED_BELOW = -0.1
_REMEDIES = {
    "column": "Check that its scores are filled in and belong to these rows.",
    "champion": "Check that the features still hold what it was trained on, or roll it back.",
    "trained": (
        "Mend its training, or name another arm in `gate.baselines`. If no model is in use yet, "
        "`bandgate promote NAME --initial` ships the best arm without a verdict."
    ),
}


def measurement_checks(folds: Sequence[Cases], arms: Mapping[str, ArmResult]) -> Iterator[Check]:
    """What makes the measured metric less exact than it looks. None of these fails."""
    rows = folds[0].rows
    if tied := {arm: result.tied for arm, result in arms.items() if result.tied is not None}:
        yield _ties(folds, tied)
    if rows.amounts is not None and rows.positives and not any(map(value_estimand, folds)):
        message = "Every positive's amount is 0, so value caught is not judged. Check `amount`."
        yield Check("value-caught", Status.UNKNOWN, message)
    if rows.entities is not None and rows.weights is not None:
        differ = (c.weigh(c.case_of(np.arange(len(c.rows)))) != c.rows.weights for c in folds)
        if uneven := int(sum(map(np.count_nonzero, differ))):
            message = (
                f"{uneven:,} rows weigh more than another row of their entity, which counts at its "
                "lightest. Sampling rows loses entities' top scores: sample whole entities."
            )
            yield Check("entity-weights", Status.WARN, message, uneven, 0)


def volume_check(volume: Volume | None) -> list[Check]:
    """Data drift, so missing the budget is a warning. Only a flooded or near-empty queue fails."""
    if volume is None or volume.ratio is None:
        return []
    message = (
        f"The frozen threshold raises {volume.alerts:,.0f} alerts on the test rows, "
        f"{volume.ratio:.2f} times the budget."
    )
    side = int(volume.ratio > 1)
    if EXPECTED_RATIOS[0] <= volume.ratio <= EXPECTED_RATIOS[1]:
        return [Check("alert-volume", Status.PASS, message, volume.ratio, EXPECTED_RATIOS[side])]
    if USABLE_RATIOS[0] <= volume.ratio <= USABLE_RATIOS[1]:
        message += " Expect to reset it on recent scores."
        return [Check("alert-volume", Status.WARN, message, volume.ratio, EXPECTED_RATIOS[side])]
    message += (
        " It cannot be deployed so. Look for a change in the data since it was set, or for many "
        "equal scores, and set it on more recent rows or score with `--budget`."
    )
    return [Check("alert-volume", Status.FAIL, message, volume.ratio, USABLE_RATIOS[side])]


def _ties(folds: Sequence[Cases], tied: Mapping[str, float]) -> Check:
    """Whether any arm leaves much of the queue to chance, by giving many cases one score."""
    worst = max(tied, key=tied.__getitem__)
    allowed = _MOST_TIED * float(sum(cases.slots.sum() for cases in folds))
    if not tied[worst]:
        return Check("ties", Status.PASS, "No scores tie across the cut.", 0.0, allowed)
    message = (
        f"In {worst}, {tied[worst]:,.0f} {folds[0].noun} tie across the cut, and share the slots "
        "that are left equally."
    )
    if tied[worst] <= allowed:
        return Check("ties", Status.PASS, message, tied[worst], allowed)
    remedy = " A threshold cannot split them: use finer scores, such as raw margins."
    return Check("ties", Status.WARN, message + remedy, tied[worst], allowed)


@dataclass(frozen=True, slots=True)
class _Difference:
    """A mean over the positives less that over the other rows, and its standard error."""

    value: float
    error: float

    @property
    def shows_skill(self) -> bool:
        return self.value > max(LEAST_SKILL, STANDARD_ERRORS * self.error)

    @property
    def is_reversed(self) -> bool:
        return self.value < min(_REVERSED_BELOW, -STANDARD_ERRORS * self.error)


@dataclass(frozen=True, slots=True)
class _Sample:
    """Each fold's test rows at `index`: all of them, or evenly spaced ones of a large class.

    Rows are compared within their `strata`: the folds, and the periods where each fills a budget of
    its own. A seed is given as its model in each fold.
    """

    metrics: Sequence[Metric]
    index: Sequence[Indices]
    rows: Rows
    shares: Floats
    strata: Indices
    clusters: Sequence[Indices]

    @classmethod
    def of(cls, metrics: Sequence[Metric]) -> Self:
        index, parts, shares, strata = [], [], [], []
        total = sum(positive_weight(metric.cases) for metric in metrics)
        for fold, metric in enumerate(metrics):
            cases, test = metric.cases, metric.cases.rows
            classes = (np.flatnonzero(test.labels), np.flatnonzero(~test.labels))
            index.append(own := np.concatenate([c[:: 1 + len(c) // _MOST_ROWS] for c in classes]))
            parts.append(rows := replace(test, segments={}).take(own))
            weights = rows.label_weights()
            weights = np.ones(len(rows)) if weights is None else weights
            within = weights / np.bincount(rows.labels, weights)[rows.labels.astype(int)]
            shares.append(within * (positive_weight(cases) / total))
            periods = cases.period_of(cases.case_of(own)) if metric.queue() else np.zeros_like(own)
            strata.append(periods * len(metrics) + fold)
        rows, stratum = Rows.joined(parts), distinct(np.concatenate(strata))[1]
        clusters = list(clusterings(rows).values())
        return cls(metrics, index, rows, np.concatenate(shares), stratum, clusters)

    def difference(self, values: Floats) -> _Difference:
        """The variance is the largest of the permutation's, the rows' and any clustering's."""
        positive, shares = self.rows.labels, self.shares
        values = values - (np.bincount(self.strata, values) / np.bincount(self.strata))[self.strata]
        others, positives = np.bincount(positive, shares * values)
        errors = shares * np.where(positive, values - positives, others - values)
        spread = np.average((values - others)[~positive] ** 2, weights=shares[~positive])
        variances = [spread * (shares @ shares), errors @ errors]
        for totals in (np.bincount(codes, errors) for codes in self.clusters):
            variances.append(totals @ totals * len(totals) / max(len(totals) - 1, 1))
        return _Difference(float(positives - others), math.sqrt(max(variances)))

    def auc(self, seed: Sequence[Model]) -> _Difference:
        """The AUC less a half: the difference in mean placement among the fold's negatives."""
        ends, placements = np.cumsum([len(index) for index in self.index]), []
        negatives = np.split(self.shares * ~self.rows.labels, ends[:-1])
        for model, index, shares in zip(seed, self.index, negatives, strict=True):
            levels, level = np.unique(model.scores[index], return_inverse=True)
            at_level = np.bincount(level, shares / shares.sum(), len(levels))
            placements.append((at_level.cumsum() - at_level / 2)[level])
        return self.difference(np.concatenate(placements))

    def has_skill(self, seed: Sequence[Model]) -> bool:
        """A metric of answers at a threshold sees none of the ranking, so only those count."""
        folds = zip(self.metrics, seed, self.index, strict=True)
        found = (metric.row_alerts(model, index) for metric, model, index in folds)
        alerts = [each for each in found if each is not None]
        in_alerts = bool(alerts) and self.difference(np.concatenate(alerts)).shows_skill
        if alerts and not self.metrics[-1].queue():
            return in_alerts
        return in_alerts or self.auc(seed).shows_skill


def baseline_checks(
    folds: Sequence[Evaluation], arms: Arms, results: Mapping[str, ArmResult]
) -> Iterator[Check]:
    """Fail a baseline without skill. Warn if it has some, but none that the metric sees."""
    folds = [fold for fold in folds if not fold.metric.cases.rows.labels.all()]
    if not folds:
        return
    sample, chance = _Sample.of([fold.metric for fold in folds]), folds[-1].metric.chance()
    for name in arms.baselines:
        if (value := results[name].value) is None:
            continue
        seeds = list(zip(*(fold.models(name) for fold in folds), strict=True))
        aucs = {at: sample.auc(seed) for at, seed in enumerate(seeds) if not sample.has_skill(seed)}
        if aucs:
            message = _without_skill(arms.name_of(name), aucs, len(seeds), _remedy(name, arms))
            yield Check("baseline", Status.FAIL, message, value, chance)
        elif chance is not None and round(value - chance, 9) <= 0:
            message = (
                f"{arms.name_of(name)} ranks better than chance, but catches no more within the "
                "budget, so beating it shows little."
            )
            yield Check("baseline", Status.WARN, message, value, chance)


def _without_skill(name: str, aucs: Mapping[int, _Difference], seeds: int, remedy: str) -> str:
    if len(aucs) == seeds and all(auc.is_reversed for auc in aucs.values()):
        return (
            f"{name} ranks positives below the other rows, so any model would beat it. A "
            "higher score must mean more likely positive: negate it, or check `positive`."
        )
    where = "" if len(aucs) == seeds else f" in {len(aucs):,} of its {seeds:,} seeds"
    worst = min(aucs.values(), key=lambda auc: auc.value)
    if worst.shows_skill:
        return (
            f"{name} ranks better than chance, but the answers at its threshold do not{where}, so "
            "beating them would prove nothing. Set that threshold anew on other rows than these, "
            "or judge the ranking, with a budget or the metric auc."
        )
    if STANDARD_ERRORS * worst.error > LEAST_SKILL and worst.value > 0:
        remedy += " If it is real but weak, test on more positives."
    return (
        f"{name} is not shown to rank better than chance{where} (AUC {0.5 + worst.value:.2f}), so "
        f"beating it would prove nothing. {remedy}"
    )


def _remedy(name: str, arms: Arms) -> str:
    if name in (arms.champion, arms.anchor):
        return _REMEDIES["champion"]
    return _REMEDIES["column" if name in (BASELINE, INCUMBENT) else "trained"]
