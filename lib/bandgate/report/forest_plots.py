"""Forest plots: one named interval per row. They are laid out in HTML, so that names wrap."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

from matplotlib.ticker import MaxNLocator

from bandgate.core.checks import Status
from bandgate.gate.verdict import Comparison, Estimate, RelativeLift, SegmentResult, Verdict
from bandgate.report.formats import (
    bounds,
    change,
    counted,
    percent,
    points,
    relative_bounds,
    shortened,
)
from bandgate.report.sentences import (
    SEGMENT_STATUS,
    has_seeds,
    is_overruled,
    is_refresh,
    margin_in_force,
    metric,
    one_model,
    over,
    worst_first,
)

_SEGMENTS_DRAWN = 16
_NARROWEST_AXIS = 0.02


@dataclass(frozen=True, slots=True)
class Axis:
    """A scale of shares from `low` to `high`, with round `ticks`."""

    low: float
    high: float
    ticks: tuple[float, ...]

    @classmethod
    def spanning(cls, values: Iterable[float]) -> "Axis":
        """An axis with room for all the values, and a little more at both ends."""
        low, *_, high = sorted([*values] * 2)
        room = max(0.07 * (high - low), (_NARROWEST_AXIS - (high - low)) / 2)
        low, high = low - room, high + room
        ticks = MaxNLocator(nbins=7, steps=[1, 2, 5, 10]).tick_values(low, high)
        return cls(low, high, tuple(round(float(at), 9) + 0.0 for at in ticks if low <= at <= high))

    def at(self, value: float) -> str:
        """Where `value` lies, as a share of the plot's width."""
        return f"{(value - self.low) / (self.high - self.low):.2%}"


@dataclass(frozen=True, slots=True)
class Interval:
    """A lift that must lie wholly above `margin`. Without a margin it decides nothing.

    `status` colours it, and `outcome` says the same in words. A `relative` lift is drawn in
    place of one in points, and cut short where it is unbounded.
    """

    label: str
    note: str
    lift: Estimate | None
    margin: float | None = None
    status: Status | None = None
    outcome: str = ""
    relative: RelativeLift | None = None

    @property
    def figures(self) -> tuple[str, str]:
        """The estimate and its interval, as text."""
        if self.relative:
            return change(self.relative.value), relative_bounds(self.relative)
        return (points(self.lift.value), bounds(self.lift)) if self.lift else (points(None), "")


@dataclass(frozen=True, slots=True)
class ForestPlot:
    """Intervals on one axis."""

    rows: tuple[Interval, ...]
    axis: Axis

    @classmethod
    def of(cls, rows: Iterable[Interval]) -> "ForestPlot":
        """Put the rows on an axis that also shows zero and every margin."""
        rows = tuple(rows)
        ends = [end for row in rows if row.lift for end in (row.lift.low, row.lift.high)]
        return cls(rows, Axis.spanning([0, *ends, *(row.margin or 0 for row in rows)]))

    @property
    def is_relative(self) -> bool:
        return any(row.relative for row in self.rows)


def lifts(verdict: Verdict) -> ForestPlot:
    """Every lift that the gate judged, the hardest baseline's first, and then the contrasts."""
    ordered = _hardest_first(verdict)
    rows = [row for comparison in ordered for row in _comparison_rows(verdict, comparison)]
    gated = {(verdict.challenger, each.baseline) for each in ordered}
    rows += [
        Interval(f"{each.arm} over {each.against}", "for information only", each.lift)
        for each in verdict.contrasts
        if (each.arm, each.against) not in gated
    ]
    return ForestPlot.of(rows)


def relative_lifts(verdict: Verdict) -> ForestPlot | None:
    """Under a relative margin, the relative lift over each baseline."""
    if verdict.rule.relative_margin is None:
        return None
    rows = [
        _relative(verdict, _pair(verdict, each), "relative lift", each.relative_lift)
        for each in _hardest_first(verdict)
        if each.relative_lift
    ]
    return ForestPlot.of(rows) if rows else None


def folds(verdict: Verdict) -> ForestPlot:
    """Each fold's lift, which decides nothing, and then the lift over all of them."""
    rows = []
    for number, fold in enumerate(verdict.folds, start=1):
        span = f"{fold.span.first[:10]} to {fold.span.last[:10]}, " if fold.span else ""
        rows.append(
            Interval(f"Fold {number}", span + counted(fold.positives, "positive"), fold.lift)
        )
    positives = counted(sum(fold.positives for fold in verdict.folds), "positive")
    margin = verdict.rule.min_lift if verdict.rule.relative_margin is None else None
    return ForestPlot.of([*rows, Interval("All folds", positives, verdict.lift, margin)])


def gated_lift(verdict: Verdict) -> ForestPlot | None:
    """The one lift that the first screen shows."""
    if not verdict.lift:
        return None
    note, margin = f"Dashes: margin of {margin_in_force(verdict)}", verdict.rule.min_lift
    which = f" {over(verdict)} {shortened(str(verdict.baseline))}" if verdict.baselines[1:] else ""
    if verdict.rule.relative_margin is None:
        row = Interval(f"Lift{which}", note, verdict.lift, margin, *_outcome(verdict.lift, margin))
    elif verdict.relative_lift:
        row = _relative(verdict, f"Relative lift{which}", note, verdict.relative_lift)
    else:
        return None
    if is_overruled(verdict):
        row = replace(row, status=Status.UNKNOWN, outcome="does not decide")
    return ForestPlot.of([row])


def segments(verdict: Verdict) -> ForestPlot:
    """Every veto, and after them the segments that fared worst."""
    ranked = worst_first(verdict.segments)
    vetoes = sum(segment.status is Status.FAIL for segment in ranked)
    return ForestPlot.of(
        Interval(
            shortened(each.name),
            f"{shortened(each.column)}, {counted(each.positives, 'positive')}" + _change(each),
            each.lift,
            -verdict.rule.max_drop,
            each.status,
            SEGMENT_STATUS[each.status],
        )
        for each in ranked[: max(vetoes, _SEGMENTS_DRAWN)]
    )


def catches_axis(verdict: Verdict) -> Axis:
    """An axis for the extra catches against every baseline, with zero and the margin."""
    found = verdict.reviews.comparisons if verdict.reviews else ()
    extras = [extra for each in found for extra in (each.extra_catches, each.shipped) if extra]
    ends = [end for extra in extras for end in (extra.low, extra.high)]
    return Axis.spanning([0, *ends, *(each.margin or 0 for each in found)])


def seeds_axis(verdict: Verdict) -> Axis | None:
    """An axis for every seed's metric, or None when no arm has seeds to compare."""
    values = [value for arm in verdict.arms.values() for value in arm.seeds if value is not None]
    several = any(len(arm.seeds) > 1 for arm in verdict.arms.values())
    return Axis.spanning(values) if values and several else None


def _hardest_first(verdict: Verdict) -> list[Comparison]:
    return sorted(verdict.comparisons, key=lambda each: each.baseline != verdict.baseline)


def _pair(verdict: Verdict, comparison: Comparison) -> str:
    return f"{verdict.challenger} {over(verdict)} {comparison.baseline}"


def _comparison_rows(verdict: Verdict, comparison: Comparison) -> list[Interval]:
    """A relative margin has no place on this axis. With folds, one model's interval has none."""
    rule, seeded = verdict.rule, has_seeds(verdict)
    margin = rule.min_lift if verdict.rule.relative_margin is None else None
    own = None if verdict.folds else margin
    tests = [
        ("mean over seeds" if seeded else metric(verdict), comparison.lift, margin),
        (one_model(verdict), comparison.shipped_lift if seeded else None, own),
        ("value caught", comparison.value_lift, -rule.max_drop),
    ]
    pair = _pair(verdict, comparison)
    return [
        Interval(pair, note, lift)
        if at is None
        else Interval(pair, note, lift, at, *_outcome(lift, at))
        for note, lift, at in tests
        if lift
    ]


def _relative(verdict: Verdict, label: str, note: str, lift: RelativeLift) -> Interval:
    margin = verdict.rule.relative_margin or 0.0
    far = 1 + 2 * max(lift.low, lift.value or 0, margin)
    value, high = (far if end is None else end for end in (lift.value, lift.high))
    drawn = Estimate(value=value, low=lift.low, high=high)
    status, outcome = _outcome(drawn, margin)
    if status is Status.PASS and is_refresh(verdict):
        outcome = "no worse"
    return Interval(label, note, drawn, margin, status, outcome, lift)


def _outcome(lift: Estimate, margin: float) -> tuple[Status, str]:
    if lift.low > margin:
        return Status.PASS, "clears"
    return (Status.FAIL, "falls short") if lift.high < margin else (Status.WARN, "inconclusive")


def _change(segment: SegmentResult) -> str:
    return f", {percent(segment.baseline)} to {percent(segment.challenger)}" if segment.lift else ""
