"""Which cases a model alerts, within a budget or at a threshold, and the counts that follow."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from fractions import Fraction
from typing import Any, Self

import numpy as np

from bandgate.gate.cases import UNLIMITED, Cases, value_estimand
from bandgate.gate.verdict import ArmResult, Changes, CurvePoint, Queue, Volume
from bandgate.metrics import Floats, Indices, Ranking, alerted_share, rank_top

CURVE_FACTORS = tuple(map(Fraction, ("1/8", "1/4", "1/2", "3/4", "1", "3/2", "2", "3", "4")))
_NEAR = 0.25


@dataclass(frozen=True, slots=True)
class Alerts:
    """One model's alerts: case `index[i]` gets `share[i]` of one, below 1 in a tie at the cut.

    `caught` is the weight of positives that they catch. If they fill a budget, `hits` ranks the
    positives within the last of `CURVE_FACTORS` times that budget, in the order of their cases, and
    `near_cut` holds the cases within a quarter of it on either side of the cut.
    """

    index: Indices
    share: Floats
    caught: float
    hits: Ranking | None = None
    near_cut: Indices = field(default_factory=lambda: np.empty(0, np.intp))

    @classmethod
    def of(cls, cases: Cases, scores: Floats) -> Self:
        """Fill the budget from one model's finite row scores."""
        top = cases.rank(scores, cases.slots_at(cases.budget.scaled(CURVE_FACTORS[-1])))
        cut = cases.slots[cases.period_of(top.index)]
        share = alerted_share(cut, top.ahead, top.tied)
        near = top.index[
            (top.ahead < (1 + _NEAR) * cut) & (top.ahead + top.tied > (1 - _NEAR) * cut)
        ]
        found = np.flatnonzero(cases.positive[top.index])
        caught = float(share[found] @ cases.weigh_labels(top.index[found]))
        found = found[np.argsort(top.index[found])]
        hits = Ranking(top.index[found], top.ahead[found], top.tied[found])
        return cls(top.index[share > 0], share[share > 0], caught, hits, near)

    @classmethod
    def whole(cls, cases: Cases, index: Indices) -> Self:
        """An alert for each of these cases, however many they are."""
        caught = cases.weigh_labels(index)[cases.positive[index]].sum()
        return cls(index, np.ones(len(index)), float(caught))

    def at(self, cases: Cases, positives: Indices, factor: Fraction = Fraction(1)) -> Floats:
        """Some positive cases' shares of an alert, at `factor` times the budget that was filled."""
        hits = self.hits
        assert hits is not None
        slots = cases.slots_at(cases.budget.scaled(factor))[cases.period_of(hits.index)]
        shares = alerted_share(slots, hits.ahead, hits.tied)
        place = hits.index.searchsorted(positives)
        return np.append(shares, 0)[place] * (np.append(hits.index, -1)[place] == positives)

    def spread(self, cases: Cases) -> Floats:
        """Every case's share of an alert."""
        shares = np.zeros(len(cases))
        shares[self.index] = self.share
        return shares

    def tied(self, cases: Cases) -> float:
        """The weight of the cases that share the last slots with others of the same score."""
        partial = self.index[self.share < 1]
        period = cases.period_of(partial)
        return float(cases.weigh(partial[np.bincount(period)[period] > 1]).sum())


def positive_weight(cases: Cases) -> float:
    """How many positives the cases stand for."""
    return float(cases.weigh_labels(np.flatnonzero(cases.positive)).sum())


def queue(cases: Cases) -> Queue:
    """The queue's size and its slots and, where there are labels, its positives."""
    labelled = cases.positive.any()
    return Queue(
        counts=cases.noun,
        size=cases.sizes.sum(),
        alerts=cases.slots.sum(),
        positives=positive_weight(cases) if labelled else None,
        cap=cases.cap if labelled else None,
    )


def arm_result(cases: Cases, seeds: Sequence[Alerts | None]) -> ArmResult:
    """One arm's coverage, seed by seed and on average. It takes labels, and seeds that fitted."""
    positives, fitted = np.flatnonzero(cases.positive), [seed for seed in seeds if seed]
    tied = max((seed.tied(cases) for seed in fitted), default=None)
    result = ArmResult(
        **by_budget(cases, seeds, positives, cases.weigh_labels(positives)), tied=tied
    )
    if result.value is None:
        return result
    caught = float(np.mean([seed.caught for seed in fitted]))
    counts = {"caught": caught, "precision": caught / float(cases.slots.sum())}
    return result.model_copy(update=counts | {"value_caught": value_caught(cases, fitted)})


def by_budget(
    cases: Cases, seeds: Sequence[Alerts | None], positives: Indices, worth: Floats
) -> dict[str, Any]:
    """An arm's `value`, `seeds` and `curve`: the alerted share of what the positives are worth."""

    def shares(factor: Fraction) -> list[float | None]:
        return [
            float(seed.at(cases, positives, factor) @ worth / worth.sum())
            if seed and len(positives)
            else None
            for seed in seeds
        ]

    if None in (values := shares(Fraction(1))):
        return {"value": None, "seeds": tuple(values)}
    curve = tuple(
        CurvePoint(
            factor=float(factor),
            budget=str(cases.budget.scaled(factor)),
            value=point.mean(),
            lowest=point.min(),
            highest=point.max(),
        )
        for factor, point in zip(
            CURVE_FACTORS, np.array([*map(shares, CURVE_FACTORS)]), strict=True
        )
    )
    return {"value": float(np.array(values).mean()), "seeds": tuple(values), "curve": curve}


def value_caught(cases: Cases, seeds: Sequence[Alerts]) -> float | None:
    """The mean share of the positives' amounts that is alerted, if they have amounts."""
    value = value_estimand(cases)
    return None if value is None else float(mean_share(cases, seeds, value.cases) @ value.share)


def changes(cases: Cases, new: Sequence[Alerts], old: Sequence[Alerts], volume: float) -> Changes:
    """What two arms share of their mean `volume` of alerts, and the positives that change hands."""
    alerts = positives = 0.0
    for theirs in (seed.spread(cases) for seed in old):
        for ours in new:
            both, pairs = np.minimum(ours.share, theirs[ours.index]), len(new) * len(old)
            alerts += (both * cases.weigh(ours.index)).sum() / pairs
            caught = (both * cases.weigh_labels(ours.index))[cases.positive[ours.index]]
            positives += caught.sum() / pairs
    overlap = min(1.0, alerts / volume) if volume else 1.0
    if not cases.positive.any():
        return Changes(overlap=overlap)
    gained, lost = (np.mean([seed.caught for seed in arm]) - positives for arm in (new, old))
    return Changes(overlap=overlap, gained=max(0.0, gained), lost=max(0.0, lost))


def mean_share(cases: Cases, seeds: Sequence[Alerts], index: Indices) -> Floats:
    """Some cases' shares of an alert, averaged over seeds."""
    return np.mean([seed.spread(cases)[index] for seed in seeds], axis=0)


def budget_threshold(cases: Cases, of_rows: Floats) -> float:
    """The threshold that fills the budget over all periods.

    It cannot split a tie, so the tie at the cut is alerted or not, whichever misses the budget by
    the smaller factor.
    """
    scores, slots = cases.scores(of_rows), float(cases.slots.sum())
    top = rank_top(scores, cases.weights, slots)
    return float(scores[top.index[np.argmin(np.abs(np.log((top.ahead + top.tied) / slots)))]])


def alert_share(cases: Cases, scores: Floats, threshold: float) -> float:
    """The share of the cases that `score >= threshold` alerts."""
    return float(cases.weigh(_alerted(cases, scores, threshold)).sum() / cases.sizes.sum())


def alert_volume(cases: Cases, scores: Floats, threshold: float) -> Volume:
    """What `score >= threshold` alerts, in all and by day."""
    alerted = _alerted(cases, scores, threshold)
    weights = cases.weigh(alerted)
    per_day = peak_day = coverage = None
    if cases.rows.times is not None:
        daily = cases
        if cases.budget.period != "day":
            daily = Cases.of(cases.rows, replace(cases.budget, period="day"))
        index = _alerted(daily, scores, threshold)
        counts = np.bincount(daily.period_of(index), daily.weigh(index), len(daily.sizes))
        per_day, peak_day = counts.mean(), counts.max()
    if cases.positive.any():
        coverage = Alerts.whole(cases, alerted).caught / positive_weight(cases)
    return Volume(
        alerts=weights.sum(),
        share=weights.sum() / cases.sizes.sum(),
        ratio=None if cases.budget == UNLIMITED else weights.sum() / cases.slots.sum(),
        per_day=per_day,
        peak_day=peak_day,
        coverage=coverage,
    )


def _alerted(cases: Cases, scores: Floats, threshold: float) -> Indices:
    return np.flatnonzero(cases.scores(scores) >= np.float64(threshold))
