"""The charts of a continuous verdict: its evidence and its interval, as each batch closed."""

import math
from datetime import date, timedelta

from matplotlib.axes import Axes
from matplotlib.ticker import NullLocator

from bandgate.gate.verdict import Monitor, Verdict
from bandgate.report.charts import (
    BLUE,
    MUTED,
    SLATE,
    VERMILION,
    Chart,
    LineStyle,
    plot_line,
    points_axis,
    to_svg,
)
from bandgate.report.formats import e_value
from bandgate.report.sentences import margin_in_force

_ABOVE, _BELOW = LineStyle(BLUE), LineStyle(VERMILION, (4, 2))
_LEAST_DRAWN, _BEYOND_THRESHOLD = 0.1, 1e4
_MOST_DOTS = 40


def evidence(monitor: Monitor) -> Chart:
    """The two e-values on a logarithmic axis, and the days in which a decision is expected."""
    days, wait = _days(monitor), monitor.days_to_decide
    today = days[-1] + monitor.batch_days - monitor.days_to_next
    forecast = (today + wait.low, today + (wait.high or wait.low)) if wait else None
    top = monitor.threshold * _BEYOND_THRESHOLD

    def draw(axes: Axes) -> None:
        axes.set_yscale("log")
        for side, style in (("e_below", _BELOW), ("e_above", _ABOVE)):
            values = [min(max(getattr(one, side), _LEAST_DRAWN), top) for one in monitor.batches]
            plot_line(axes, [0, *days], [1, *values], style, dots=len(days) <= _MOST_DOTS)
        highest = math.ceil(math.log10(max(axes.dataLim.ymax, 2 * monitor.threshold)))
        powers = range(-1, highest + 1) if highest <= 4 else range(0, highest + 1, 2)
        ticks = [10.0**power for power in powers]
        axes.set_yticks(ticks, [f"{t:,g}" if t < 1e4 else f"1e{math.log10(t):g}" for t in ticks])
        axes.set_ylim(_LEAST_DRAWN, 10**highest)
        axes.yaxis.set_minor_locator(NullLocator())
        axes.axhline(monitor.threshold, color=SLATE, linewidth=1.1, linestyle=(0, (4, 3)))
        if forecast:
            axes.axvspan(forecast[0] - 1, forecast[1] + 1, color=MUTED, alpha=0.18, lw=0)
        _date_axis(axes, monitor, forecast[1] + 1 if forecast else days[-1])

    title, legend = "Evidence so far, as e-values", {"above the margin": _ABOVE, "below it": _BELOW}
    note = f"The dashes are at {e_value(monitor.threshold)}, which settles it."
    if wait:
        note += f" Shading marks when it {'probably will' if wait.high else 'first may'}."
    return Chart(title, to_svg(title, draw), legend, note)


def interval(verdict: Verdict, monitor: Monitor) -> Chart:
    """The running lift in its confidence sequence. The first, widest intervals leave the plot."""
    days, lifts = _days(monitor), [one.lift for one in monitor.batches]
    share, baseline = verdict.rule.relative_margin, verdict.arms[str(verdict.baseline)].value or 0
    margin = verdict.rule.min_lift if share is None else share * baseline
    shown = [0, margin, *(lift.value for lift in lifts), lifts[-1].low, lifts[-1].high]
    room = max(0.35 * (max(shown) - min(shown)), 0.005)

    def draw(axes: Axes) -> None:
        low, high = ([100 * getattr(lift, end) for lift in lifts] for end in ("low", "high"))
        axes.fill_between(days, low, high, color=BLUE, alpha=0.16, lw=0)
        values = [100 * lift.value for lift in lifts]
        plot_line(axes, days, values, _ABOVE, dots=len(days) <= _MOST_DOTS)
        axes.axhline(100 * margin, color=SLATE, linewidth=1.1, linestyle=(0, (4, 3)))
        axes.set_ylim(100 * max(min(shown) - room, -1), 100 * min(max(shown) + room, 1))
        points_axis(axes)
        _date_axis(axes, monitor, days[-1])

    title = "Lift so far, in points"
    note = f"Shading is its interval. The dashes are the margin of {margin_in_force(verdict)}."
    return Chart(title, to_svg(title, draw), note=note)


def _days(monitor: Monitor) -> list[float]:
    """When each batch closed, in days from the first one's start."""
    return [(at + 1) * monitor.batch_days for at in range(len(monitor.batches))]


def _date_axis(axes: Axes, monitor: Monitor, end: float) -> None:
    start, ticks = date.fromisoformat(monitor.batches[0].first), [0, end // 2, end]
    axes.set_xticks(ticks, [str(start + timedelta(days=max(tick - 1, 0))) for tick in ticks])
    axes.set_xlim(0, end)
    first, _, last = axes.get_xticklabels()
    first.set_horizontalalignment("left")
    last.set_horizontalalignment("right")
