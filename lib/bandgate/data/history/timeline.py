"""Rows in the order of key and time, and which of them each row may see.

This is the only place that compares times. A kind of feature that reads earlier rows through the
ranges of a `Timeline` or of its `Arrivals` cannot see the future, nor a row of its own time.
"""

from collections.abc import Sequence
from datetime import timedelta
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from bandgate.data.hashing import plain_identifiers
from bandgate.data.history.sums import Numbers, Positions, Ranges
from bandgate.io.cells import is_text

Ticks = NDArray[np.int64]
Codes = NDArray[np.int64]

TICK, NO_DELAY = timedelta(microseconds=1), timedelta(0)
_BITS = 32  # of a position or a code, which are packed into one integer to be sorted


def codes_of(column: pd.Series) -> Codes:
    """A code from 0 for each value, and -1 for a blank. `12.0` is `12`, as it is for a group."""
    codes, values = pd.factorize(column)
    if is_text(column):
        codes = np.append(pd.factorize(plain_identifiers(pd.Series(values)))[0], -1)[codes]
    return np.asarray(codes, np.int64)


def combined(parts: Sequence[Codes]) -> Codes:
    """A code for each combination, which is blank if any of its parts is."""
    codes = parts[0]
    for part in parts[1:]:
        joint = pd.factorize(codes << _BITS | part)[0]
        codes = np.where((codes < 0) | (part < 0), -1, joint)
    return codes


class Ranks:
    """How many of some rising values lie below each of others, which also rise.

    pandas merges the two in one pass, in half the time of a binary search for each.
    """

    def __init__(self, values: NDArray[np.int64]) -> None:
        values = np.append(values, np.iinfo(np.int64).max)
        self._index, self._firsts = pd.Index(values, copy=False), None
        if not self._index.is_monotonic_increasing:  # asked first, it spares pandas a hash table
            raise ValueError("The values do not rise.")
        if not (distinct := _begins(values)).all():
            self._firsts = np.flatnonzero(distinct)
            self._index = Ranks(values[self._firsts[:-1]])._index

    def of(self, others: NDArray[np.int64]) -> Positions:
        found = self._index.get_indexer(pd.Index(others, copy=False), method="backfill")
        return found if self._firsts is None else self._firsts.take(found)


def _begins(values: NDArray[np.int64]) -> NDArray[np.bool_]:
    """Whether each value differs from the one before."""
    begins = np.ones(len(values), bool)
    np.not_equal(values[1:], values[:-1], out=begins[1:])
    return begins


def _run_starts(begins: NDArray[np.bool_]) -> Positions:
    """For each position, the last one up to it at which a run `begins`."""
    return np.maximum.accumulate(np.arange(len(begins)) * begins)


class Clock:
    """The times of a table's rows, in microseconds and in rising order."""

    def __init__(self, ticks: Ticks) -> None:
        self.ticks, self._ranks = ticks, Ranks(ticks)
        self._before: dict[timedelta, NDArray[np.int32]] = {}

    def before(self, lag: timedelta) -> NDArray[np.int32]:
        """For each row, how many rows are more than `lag` older."""
        if lag not in self._before:
            self._before[lag] = self._ranks.of(self.ticks - lag // TICK).astype(np.int32)
        return self._before[lag]


class Timeline:
    """The rows that have a key, by key and then by time.

    `rows` are their positions on the `clock`, and `codes` their keys. Ranges are of this order.
    """

    def __init__(self, clock: Clock, codes: Codes) -> None:
        keyed = np.flatnonzero(codes >= 0)
        packed = codes.take(keyed) << _BITS | keyed
        packed.sort()
        self.rows: Positions = packed & (2**_BITS - 1)
        self.clock, self._key, self._ranks = clock, packed - self.rows, Ranks(packed)
        self._edges: dict[timedelta | None, Positions] = {}

    @classmethod
    def of_all(cls, clock: Clock) -> Self:
        """Every row under one key."""
        return cls(clock, np.zeros(len(clock.ticks), np.int64))

    @property
    def codes(self) -> Codes:
        return self._key >> _BITS

    @cached_property
    def ticks(self) -> Ticks:
        return self.clock.ticks.take(self.rows)

    def earlier(self, window: timedelta | None, delay: timedelta = NO_DELAY) -> Ranges:
        """For a row at `t`, its key's rows in `[t - delay - window, t - delay)`. None is all."""
        return Ranges(self._edge(window and window + delay), self._edge(delay))

    def _edge(self, lag: timedelta | None) -> Positions:
        if lag not in self._edges:
            self._edges[lag] = self._first_within(lag)
        return self._edges[lag]

    def _first_within(self, lag: timedelta | None) -> Positions:
        if lag is None:
            return _run_starts(_begins(self._key))
        if lag == NO_DELAY:
            return _run_starts(_begins(self._key) | _begins(self.ticks))
        return self._ranks.of(self._key + self.clock.before(lag).take(self.rows))


class Arrivals:
    """Facts about some of a timeline's rows, by key and then by the time when each became known.

    `known` has that time for each row of the timeline, and `chosen` says which have a fact.
    `places` are the facts' rows in the timeline.
    """

    def __init__(self, timeline: Timeline, known: Ticks, chosen: NDArray[np.bool_]) -> None:
        places = np.flatnonzero(chosen)
        places = places[np.argsort(known[places], kind="stable")]
        self._timeline, self._by_time = timeline, Ranks(known[places])
        self._packed = np.sort(timeline.codes[places] << _BITS | np.arange(len(places)))
        self.places: Positions = places[self._packed & (2**_BITS - 1)]
        self._known, self._by_key = known[self.places], Ranks(self._packed)

    def earlier(self, window: timedelta | None) -> Ranges:
        """For a row at `t`, its key's facts that became known in `[t - window, t)`. None is all."""
        return Ranges(self._edge(window), self._now)

    def latest(self, window: timedelta | None) -> Ranges:
        """Of the `earlier` facts, those that became known at the last such instant."""
        start, stop = self.earlier(window)
        first = _run_starts(_begins(self._packed >> _BITS) | _begins(self._known))
        return Ranges(np.maximum(start, np.append(0, first).take(stop)), stop)

    def age(self, window: timedelta | None) -> Numbers:
        """The ticks since the last of the `earlier` facts became known, or NaN without any."""
        start, stop = self.earlier(window)
        ages = self._timeline.ticks - np.append(0, self._known).take(stop)
        return np.where(stop > start, ages, np.nan)

    @cached_property
    def _now(self) -> Positions:
        return self._edge(NO_DELAY)

    def _edge(self, lag: timedelta | None) -> Positions:
        timeline, key = self._timeline, self._timeline.codes << _BITS
        if lag is not None:
            key += self._by_time.of(timeline.clock.ticks - lag // TICK).take(timeline.rows)
        return self._by_key.of(key)
