"""What a kind of feature reads: one key's rows, and their outcomes as they became known."""

from collections.abc import Sequence
from datetime import timedelta
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from bandgate.data.history.sums import Numbers, Positions, Ranges, Sums, Totals, ratio
from bandgate.data.history.timeline import (
    TICK,
    Arrivals,
    Clock,
    Codes,
    Ticks,
    Timeline,
    codes_of,
    combined,
)
from bandgate.io.times import TIME

if TYPE_CHECKING:
    from bandgate.data.history.transform import History

Counts = NDArray[np.integer]

_DAY = timedelta(days=1) // TICK
_BLANK = np.iinfo(np.int64).min


class Events:
    """A table's rows that have a time, oldest first. `order` has their positions in the frame."""

    def __init__(self, frame: pd.DataFrame, history: "History") -> None:
        self.frame, self.history = frame, history
        ticks = frame[history.time].to_numpy(TIME).view(np.int64)
        self.order: Positions = np.argsort(ticks, kind="stable")[np.sum(ticks == _BLANK) :]
        self.clock = Clock(ticks[self.order])
        self._codes: dict[str, Codes] = {}

    def codes(self, name: str) -> Codes:
        if name not in self._codes:
            self._codes[name] = codes_of(self.frame[name])[self.order]
        return self._codes[name]

    def numbers(self, name: str) -> NDArray[np.float32]:
        """In the precision that a learner sees, with NaN for a gap or an infinite value."""
        values = self.frame[name].to_numpy(np.float64, na_value=np.nan)[self.order]
        with np.errstate(over="ignore"):
            single = values.astype(np.float32)
        return np.where(np.isfinite(single), single, np.float32("nan"))

    def by(self, key: Sequence[str]) -> "KeyRows":
        """The rows under a key of one or several columns."""
        codes = combined([self.codes(name) for name in key])
        return KeyRows(self, tuple(key), Timeline(self.clock, codes))

    @cached_property
    def known(self) -> Ticks:
        """When each positive became known by `label_time`, and `_BLANK` for other rows.

        A time of midnight may be a date, and so means the end of its day.
        """
        history = self.history
        assert history.label_time
        ticks = self.frame[history.label_time].to_numpy(TIME).view(np.int64)[self.order]
        dated = ticks != _BLANK
        if history.label:
            dated &= self.numbers(history.label) == 1
        ticks = np.where(dated & (ticks % _DAY == 0), ticks + _DAY - 1, ticks)
        return np.where(dated, np.maximum(ticks, self.clock.ticks), _BLANK)

    @cached_property
    def overall_rate(self) -> Numbers:
        """The share of positives among all labels that each row knows from the longest window."""
        everyone = KeyRows(self, (), Timeline.of_all(self.clock))
        return ratio(*everyone.labels(max(self.history.windows)))


class KeyRows:
    """The rows that have one `key`, by its value and then by time. Every array is in this order."""

    def __init__(self, events: Events, key: tuple[str, ...], timeline: Timeline) -> None:
        self.events, self.history, self.key, self.timeline = events, events.history, key, timeline
        self._outcomes: dict[str, tuple[Sums, Arrivals]] = {}

    def earlier(self, window: timedelta | None) -> Ranges:
        """Each row's earlier rows within the window. None is all, up to the `lookback`."""
        return self.timeline.earlier(window or self.history.lookback)

    def numbers(self, name: str) -> NDArray[np.float32]:
        """A column of `of`. Outcomes are read through `labels` and `outcome`, and never here."""
        assert name in self.history.numbers
        return self._numbers(name)

    def codes(self, name: str) -> Codes:
        """A category or a key, with -1 for a blank."""
        return self.events.codes(name).take(self.timeline.rows)

    def previous_alike(self, name: str) -> tuple[Positions, Positions]:
        """The last row of the key with this row's category: of an earlier time, and of any.

        Each is a position in this order, or -1.
        """
        rows, count = self.timeline.rows, len(self.timeline.rows)
        pairs = self.events.by((*self.key, name)).timeline
        place = np.empty(len(self.events.order), np.intp)
        place[rows] = np.arange(count)
        own, (start, stop) = place.take(pairs.rows), pairs.earlier(None)
        found = np.full(count, -1), np.full(count, -1)
        for previous, end in zip(found, (stop, np.arange(len(own))), strict=True):
            previous[own] = np.where(end > start, own.take(end - 1), -1)
        return found

    def count_alike(self, name: str) -> Numbers:
        """How many of the key's earlier rows had this row's category, or NaN if that is blank."""
        pairs, found = self.events.by((*self.key, name)), np.full(len(self.events.order), np.nan)
        found[pairs.timeline.rows] = pairs.earlier(None).sizes
        return found.take(self.timeline.rows)

    def labels(self, window: timedelta | None) -> tuple[Counts, Counts]:
        """The positives, and all labels, that became known within the window before each row.

        With `label_time` the time of a negative is not known, so the window's rows stand for all.
        """
        window, (positives, labelled) = window or self.history.lookback, self._label_totals
        if self.history.label_time:
            found = self.positives.earlier(window).sizes
            return found, np.maximum(found, self.earlier(window).sizes)
        assert self.history.delay is not None
        ranges = self.timeline.earlier(window, self.history.delay)
        return positives.over(ranges), labelled.over(ranges)

    def outcome(self, name: str) -> tuple[Sums, Arrivals]:
        """The sums of the label or of a late column, in the order in which its values arrive.

        A value is known after the delay, but not before its row's `label_time`.
        """
        if name not in self._outcomes:
            values, known = self._numbers(name), self._after_the_delay()
            if self.history.label_time:
                known = np.maximum(known, self.events.known.take(self.timeline.rows))
            facts = Arrivals(self.timeline, known, np.isfinite(values))
            self._outcomes[name] = Sums(values[facts.places]), facts
        return self._outcomes[name]

    @cached_property
    def positives(self) -> Arrivals:
        """Each is known from its `label_time`, or else after the delay."""
        if self.history.label_time:
            known = self.events.known.take(self.timeline.rows)
            return Arrivals(self.timeline, known, known != _BLANK)
        assert self.history.label
        chosen = self._numbers(self.history.label) == 1
        return Arrivals(self.timeline, self._after_the_delay(), chosen)

    def _after_the_delay(self) -> Ticks:
        assert self.history.delay is not None
        return self.timeline.ticks + self.history.delay // TICK

    def _numbers(self, name: str) -> NDArray[np.float32]:
        return self.events.numbers(name).take(self.timeline.rows)

    @cached_property
    def _label_totals(self) -> tuple[Totals, Totals]:
        assert self.history.label
        labels = self._numbers(self.history.label)
        return Totals(labels == 1), Totals(np.isfinite(labels))
