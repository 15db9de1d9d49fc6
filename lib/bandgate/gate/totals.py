"""The descriptive results of several folds, added up. Those of one split stand as they are."""

from collections.abc import Iterable, Sequence

import numpy as np

from bandgate.gate.alerts import positive_weight
from bandgate.gate.cases import Cases, value_estimand
from bandgate.gate.verdict import ArmResult, Changes, PeriodResult, Queue
from bandgate.study.sections import COVERAGE, VALUE


def arm(
    folds: Sequence[Cases], results: Sequence[ArmResult], *, fixed: bool, metric: str = COVERAGE
) -> ArmResult:
    """The seeds are listed fold by fold. A `fixed` model is the same in all, and is listed once."""
    if len(results) == 1:
        return results[0]
    positives = [positive_weight(cases) for cases in folds]
    amounts = [own.total if (own := value_estimand(cases)) else 0.0 for cases in folds]
    weights = amounts if metric == VALUE else positives

    def each(name: str, owners: Sequence[object] = results) -> list[float | None]:
        return [getattr(owner, name) for owner in owners]

    value = _mean(each("value"), weights)
    caught, alerts = _sum(each("caught")), _sum(each("alerts"))
    volume = float(sum(cases.slots.sum() for cases in folds)) if alerts is None else alerts
    curve = tuple(
        points[0].model_copy(
            update={
                key: _mean(each(key, points), weights) for key in ("value", "lowest", "highest")
            }
        )
        for points in zip(*(result.curve for result in results), strict=False)
    )
    listed = results[-1:] if fixed else results
    return ArmResult(
        value=value,
        seeds=(value,) if fixed else tuple(seed for own in results for seed in own.seeds),
        caught=caught,
        precision=caught / volume if caught is not None and volume else None,
        value_caught=_mean(each("value_caught"), amounts),
        thresholds=tuple(threshold for own in listed for threshold in own.thresholds),
        alerts=alerts,
        recall=_mean(each("recall"), positives),
        tied=_sum(each("tied")),
        curve=curve,
    )


def queue(queues: Sequence[Queue | None]) -> Queue | None:
    """Each fold fills its own budget."""
    found = list(filter(None, queues))
    if len(found) <= 1:
        return queues[0]
    positives = [own.positives or 0 for own in found]
    return Queue(
        counts=found[0].counts,
        size=sum(own.size for own in found),
        alerts=sum(own.alerts for own in found),
        positives=sum(positives),
        cap=_mean([own.cap for own in found], positives),
    )


def changes(folds: Sequence[Cases], every: Sequence[Changes | None]) -> Changes | None:
    """A fold's overlap counts by its slots, which without a budget are its cases."""
    found = list(filter(None, every))
    if len(found) <= 1:
        return every[0]
    slots = [cases.slots.sum() for cases in folds]
    return Changes(
        overlap=float(np.average([own.overlap for own in found], weights=slots)),
        gained=_sum([own.gained for own in found]),
        lost=_sum([own.lost for own in found]),
    )


def periods(every: Iterable[PeriodResult]) -> tuple[PeriodResult, ...]:
    """A day or week that two folds share becomes one."""
    by_start: dict[str, list[PeriodResult]] = {}
    for period in every:
        by_start.setdefault(period.start, []).append(period)
    return tuple(parts[0] if len(parts) == 1 else _merged(parts) for parts in by_start.values())


def _merged(parts: Sequence[PeriodResult]) -> PeriodResult:
    weights = [0 if part.lift is None else part.positives for part in parts]
    names = ("baseline", "challenger", "lift")
    values = {name: _mean([getattr(part, name) for part in parts], weights) for name in names}
    return PeriodResult(start=parts[0].start, positives=sum(p.positives for p in parts), **values)


def _sum(values: Sequence[float | None]) -> float | None:
    return None if None in values else float(sum(filter(None, values)))


def _mean(values: Sequence[float | None], weights: Sequence[float]) -> float | None:
    """None if a value that has any weight is None."""
    whole = sum(weights)
    pairs = [(value, weight) for value, weight in zip(values, weights, strict=True) if weight]
    return _sum([value and value * (weight / whole) for value, weight in pairs]) if pairs else None
