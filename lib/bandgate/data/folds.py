"""Which rows are for training, for validation and for the test: one split, or folds."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import timedelta
from itertools import pairwise
from typing import cast

import numpy as np
from numpy.typing import NDArray

from bandgate.core.budget import Period
from bandgate.data.hashing import Hashes
from bandgate.data.stray_times import Times
from bandgate.study import Layout, Study

SPLITS = ("train", "validation", "test")
CROSS_FITTED, ROLLED = 0.8, 0.6
"""The share of the rows that folds test, without time and with it."""

Positions = NDArray[np.intp]

_DAY, _TICK = np.timedelta64(1, "D"), np.timedelta64(1, "us")
_DAY_CUT_TOLERANCE = 0.25
"""How far, relative to its size, a split may grow or shrink to start at midnight."""
_NONE = np.empty(0, np.intp)


@dataclass(frozen=True, slots=True)
class Assignment:
    """The positions of each split's rows.

    With time, the test begins at `start`, and the rows of the `gap` before it are in no split.
    Also left out were `copied` rows that are in a `test:` file, and `repeated` test rows that
    are copies of rows before them.
    """

    positions: dict[str, Positions]
    start: np.datetime64 | None = None
    gap: Positions = field(default_factory=lambda: _NONE)
    copied: int = 0
    repeated: int = 0


def split_by_hash(hashes: Hashes, study: Study) -> list[Assignment]:
    """One split, or the search's rows and then each fold. Equal hashes stay together.

    The last fold tests the lowest hashes, as one split does. A fold validates on the hashes that
    follow its own, and the search has the highest ones, which are never tested.
    """
    place, validation = hashes / 2.0**64, study.split.validation
    assert isinstance(validation, float)
    if not study.folds:
        test = held_share(study) or 0.0
        return [_assigned(place < test, place < test + validation)]
    tested, width = place < CROSS_FITTED, CROSS_FITTED / study.folds
    edges = [*(width * np.arange(study.folds)), CROSS_FITTED]
    folds = [
        _assigned(
            (place >= low) & (place < high), tested & ((place - high) % CROSS_FITTED < validation)
        )
        for low, high in pairwise(edges)
    ]
    return [_assigned(tested, place < (1 + CROSS_FITTED) / 2), *reversed(folds)]


def usual_folds(layout: Layout) -> int:
    """Five folds of one seed each are strongest without time, and four windows of two with it."""
    return 4 if layout.time else 5


def held_share(study: Study) -> float | None:
    """The share of the hashes, from the lowest, that one split or the last fold tests."""
    if study.folds:
        return CROSS_FITTED / study.folds
    return None if study.test or not isinstance(study.split.test, float) else study.split.test


def split_by_time(times: Times, study: Study, test_file: Times | None) -> list[Assignment]:
    """One split, or the search's rows and then each window, oldest first.

    The search has the first window's training and validation rows.
    """
    ordered = np.sort(times)
    end = ordered[-1] + _TICK
    if test_file is not None:
        start = test_file.min()
        follows = (study.label_delay or study.label_time) and start > ordered[len(ordered) // 2]
        return [_before(times, ordered, study, start if follows else None, None)]
    if not study.folds:
        start = _start(ordered, end, study.split.test, len(times))
        return [_before(times, ordered, study, start, end)]
    edges = [end, *_window_starts(ordered, study)][::-1]
    windows = [_before(times, ordered, study, *pair) for pair in pairwise(edges)]
    first, tested = windows[0], np.flatnonzero(times >= edges[0])
    return [Assignment(first.positions | {"test": tested}, first.start, first.gap), *windows]


def for_refit(placing: Hashes | Times, study: Study, part: float) -> dict[str, Positions]:
    """All rows train, but for this `part` of a validation split: the newest or highest hashes."""
    size = study.split.validation
    if study.time:
        ordered = np.sort(cast(Times, placing))
        end = ordered[-1] + _TICK
        rows = len(ordered) - np.searchsorted(ordered, _start(ordered, end, size, len(ordered)))
        held = placing >= _start_of_rows(ordered, part * rows)
    else:
        assert isinstance(size, float)
        held = ~in_share(cast(Hashes, placing), 1 - part * size)
    return {"train": np.flatnonzero(~held), "validation": np.flatnonzero(held)}


def in_share(hashes: Hashes, share: float) -> NDArray[np.bool_]:
    """Which hashes fall in the lowest `share` of their range. Test rows take the lowest."""
    return hashes / 2.0**64 < share


def describe_split(layout: Layout) -> str:
    """How the rows are split, as in "by time"."""
    together = layout.group or layout.entity or layout.id
    return "by time" if layout.time else f"by {together!r}" if together else "by a hash of each row"


def _assigned(test: NDArray[np.bool_], validation: NDArray[np.bool_]) -> Assignment:
    masks = (~test & ~validation, validation & ~test, test)
    return Assignment(dict(zip(SPLITS, map(np.flatnonzero, masks), strict=True)))


def _before(
    times: Times,
    ordered: Times,
    study: Study,
    start: np.datetime64 | None,
    end: np.datetime64 | None,
) -> Assignment:
    """A test from `start` to `end`, and what can be learnt before it. A `test:` file has no end.

    Validation has no gap of its own, since it only chooses, and the test measures what it chose.
    """
    stop = ordered[-1] + _TICK
    if start is not None:
        stop = min(stop, start - np.timedelta64(study.label_delay or timedelta(0)))
    if start is None or end is None:
        test, gap = _NONE, np.flatnonzero(times >= stop)
    else:
        test = np.flatnonzero((times >= start) & (times < end))
        gap = np.flatnonzero((times >= stop) & (times < start))
    size, earlier = study.split.validation, int(np.searchsorted(ordered, stop))
    rows = float(earlier + len(gap) + len(test))
    if len(gap) and isinstance(size, float):  # at most half of what the gap leaves
        rows = min(rows, earlier / 2 / size)
    first = _start(ordered, stop, size, rows)
    train, validation = times < first, (times >= first) & (times < stop)
    positions = (np.flatnonzero(train), np.flatnonzero(validation), test)
    return Assignment(dict(zip(SPLITS, positions, strict=True)), start, gap)


def _window_starts(ordered: Times, study: Study) -> Iterator[np.datetime64]:
    """From the newest back: each of `split.test`, or equally many rows, in whole periods."""
    assert study.folds
    end, size = ordered[-1] + _TICK, study.split.test
    period = study.budget.period if study.budget else None
    for count in range(1, study.folds + 1):
        earlier = ordered[: np.searchsorted(ordered, end)]
        if isinstance(size, timedelta):
            end = _start_of_duration(end, size)
            end = _period_around(end, period)[0] if period else end
        elif len(earlier):
            wanted = len(earlier) - len(ordered) * (1 - ROLLED * count / study.folds)
            end = _start_of_rows(earlier, max(wanted, 1), period)
        yield end


def _start(
    ordered: Times, end: np.datetime64, size: float | timedelta, rows: float
) -> np.datetime64:
    """Where a split that stops at `end` begins. A share is of so many `rows`."""
    if not isinstance(size, float):
        return _start_of_duration(end, size)
    earlier = ordered[: np.searchsorted(ordered, end)]
    return _start_of_rows(earlier, size * rows) if len(earlier) else end


def _start_of_duration(end: np.datetime64, duration: timedelta) -> np.datetime64:
    """Whole days are calendar days, the last of which may be incomplete."""
    if not duration % timedelta(days=1):
        end = _period_around(end - _TICK, "day")[1]
    return end - np.timedelta64(duration)


def _start_of_rows(ordered: Times, wanted: float, period: Period | None = None) -> np.datetime64:
    """The time from which about `wanted` rows are left: a `period`'s start, or a near midnight."""
    time = ordered[-min(max(round(wanted), 1), len(ordered))]

    def miss(start: np.datetime64) -> float:
        held = len(ordered) - int(np.searchsorted(ordered, start))
        return abs(held - wanted) if 0 < held < len(ordered) else np.inf

    whole = min(_period_around(time, period or "day"), key=miss)
    if period or miss(whole) <= _DAY_CUT_TOLERANCE * wanted:
        return whole
    return min(time, time + _TICK, key=miss)


def _period_around(time: np.datetime64, period: Period) -> tuple[np.datetime64, np.datetime64]:
    """The start of this day or week, and of the next. Weeks start on Monday."""
    day = time.astype("datetime64[D]")
    start = np.busday_offset(day, 0, "backward", weekmask="Mon") if period == "week" else day
    length = (7 if period == "week" else 1) * _DAY
    return start.astype("datetime64[us]"), (start + length).astype("datetime64[us]")
