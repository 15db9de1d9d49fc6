"""Coverage day by day, or week by week."""

from collections.abc import Sequence

import numpy as np

from bandgate.budget import Period
from bandgate.judge.alerts import Alerts, mean_share
from bandgate.judge.cases import Cases, distinct, period_starts
from bandgate.judge.results import PeriodResult

_DAYS_TOLD_SINGLY = 14


def reporting_period(cases: Cases) -> Period | None:
    """The budget's period, or else days for a short test and weeks for a long one."""
    times = cases.rows.times
    if cases.budget.period or times is None:
        return cases.budget.period
    return "day" if times.max() - times.min() < np.timedelta64(_DAYS_TOLD_SINGLY, "D") else "week"


def period_results(
    cases: Cases, new: Sequence[Alerts], old: Sequence[Alerts]
) -> tuple[PeriodResult, ...]:
    """Each period's coverage by the alerts that the whole budget raises."""
    period, times = reporting_period(cases), cases.rows.times
    if period is None or times is None:
        return ()
    starts, of_row = distinct(period_starts(times, period))
    positives = np.flatnonzero(cases.positive)
    place, weights = cases.inherit(of_row)[positives], cases.weigh(positives)
    counts, totals = np.bincount(place, None, len(starts)), np.bincount(place, weights, len(starts))
    ours, theirs = (
        np.bincount(place, weights * mean_share(cases, arm, positives), len(starts))
        for arm in (new, old)
    )
    results = []
    for at, start in enumerate(starts.astype("datetime64[D]").astype(str)):
        result = PeriodResult(start=start, positives=counts[at])
        if counts[at]:
            after, before = float(ours[at] / totals[at]), float(theirs[at] / totals[at])
            values = {"baseline": before, "challenger": after, "lift": after - before}
            result = result.model_copy(update=values)
        results.append(result)
    return tuple(results)
