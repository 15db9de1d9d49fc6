"""Columns of later rows that do not fit the training table: out of range, recoded or blank.

These are checks for a broken export, and not for drift. Each asks for a gross difference, and for
enough rows, so that heavy tails, seasons and small files draw no finding.
"""

from collections import Counter
from dataclasses import dataclass
from typing import Any, Literal, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from bandgate.data.encoding import ALL_ROWS, Counts, Encoding, Feature, Selection
from bandgate.io.column_types import NumberType, Range, TimeType

_FAR = 10  # times the outer quantiles
_FAR_SHARE, _FAR_ROWS = 0.1, 10
_NARROW = 30  # the median over the lowest quantile, up to which zero is far away
_SHIFT = 20  # times the median
_TAIL_SHARE, _SHIFT_VALUES = 0.2, 8
_RESCALED, _RESCALED_TAILS = 5, 3  # times the median, and the outer quantiles
_FAR_YEARS = 30
NEARLY_ALL = 0.95
_FEWEST_ROWS = 20
_EXCESS = (
    (0.02, 0.5, _FEWEST_ROWS),
    (0.1, NEARLY_ALL, _FEWEST_ROWS),
    (0.1, 0.5, 500),
    (0.5, NEARLY_ALL, 200),
    (0.98, 0.9999, 2000),
)
"""For a share of blank or unseen rows in training up to the first figure: the share that later
rows must exceed, and how many it takes. Such rows come in runs, so no binomial bound holds."""


class ColumnWarning(UserWarning):
    """A column of the rows that are scored does not fit the model's training table."""


@dataclass(frozen=True, slots=True)
class Finding:
    """One column that does not fit. `missing` and `unreadable` come with a refusal."""

    column: str
    kind: Literal["missing", "unreadable", "out-of-range", "unseen", "recoded", "blank", "history"]
    message: str


@dataclass(frozen=True, slots=True)
class Limits:
    """Beyond these a number is unlike any in training, even allowing for a heavy tail.

    So is a fraction no larger than `tiny`, where training had whole numbers.
    """

    floor: float
    ceiling: float
    tiny: float

    @classmethod
    def of(cls, bounds: Range) -> Self:
        ceiling = _FAR * max(abs(bounds.low), abs(bounds.high))
        floor = -ceiling
        if _is_narrow(bounds) and not bounds.has_zeros:
            floor = bounds.low / _FAR
        elif bounds.low > 0:
            floor = -bounds.median
        return cls(floor, ceiling, bounds.small / _FAR if bounds.whole else 0.0)

    def exceeded(self, values: Any) -> Any:
        """For one number, or for each of an array."""
        tiny = (abs(values) <= self.tiny) & (values % 1 != 0)
        return (values > self.ceiling) | (values < self.floor) | tiny


def near_years(years: tuple[int, int]) -> tuple[int, int]:
    """The first year that is not far from training's `years`, and the first after it that is."""
    return years[0] - _FAR_YEARS, years[1] + _FAR_YEARS + 1


def single_row_allowance(encoding: Encoding, name: str) -> tuple[bool, bool]:
    """Whether a row that is scored alone may be blank here, and unseen, without a finding."""
    if (trained := encoding.counts.get(name)) is None:
        return True, True
    blank, unseen = (_far_more(1, 1, n, trained.rows) for n in (trained.blank, trained.unseen))
    return not blank, not unseen


class ColumnMonitor:
    """Counts what does not fit, over any number of parts of a table."""

    def __init__(self, encoding: Encoding) -> None:
        self._encoding, self._rows = encoding, 0
        self._counts: dict[str, Counter[str]] = {name: Counter() for name in encoding.inputs}
        self._tail_values: dict[str, set[float]] = {name: set() for name in encoding.inputs}
        self._pairs = {each.name: _two_values(encoding, each) for each in encoding.features}

    def add(self, frame: pd.DataFrame, features: NDArray[np.float32]) -> None:
        """Count rows as they were read, given their encoded `features`."""
        self._rows += len(frame)
        encoded = dict(zip(self._encoding.names, features.T, strict=True))
        for name, known in self._encoding.inputs.items():
            column, counts = frame[name], self._counts[name]
            filled = len(column) - _count(column.array.isna())
            counts["filled"] += filled
            for at, value in enumerate(self._pairs.get(name, ())):
                values = encoded[name]
                counts[f"value {at}"] += _count(
                    np.isnan(values) if value is None else values == value
                )
            if isinstance(known, NumberType):
                self._add_numbers(name, column.to_numpy(np.float64), filled, known)
            elif isinstance(known, TimeType) and known.years:
                first, last = near_years(known.years)
                times = column.to_numpy()
                counts["sized"] += filled
                counts["far"] += _count((times < _new_year(first)) | (times >= _new_year(last)))
            elif known.kind == "text" and name in encoded:
                counts["unseen"] += filled - _count(np.isfinite(encoded[name]))

    def findings(self) -> list[Finding]:
        """What the rows so far show, in the order of the model's columns."""
        checks = (self._blank, self._unseen, self._out_of_range)
        return [
            found
            for name in self._counts
            for found in self._recoded(name) or filter(None, (check(name) for check in checks))
        ]

    def _add_numbers(
        self, name: str, values: NDArray[np.float64], filled: int, known: NumberType
    ) -> None:
        counts, bounds = self._counts[name], known.range
        if known.flag:
            had_zeros = bounds is None or bounds.has_zeros
            counts["unseen"] += filled - _count((values == 1) | ((values == 0) & had_zeros))
            return
        if bounds is None:
            return
        sizes = np.abs(values)
        lowest = max(bounds.small, bounds.median / _SHIFT)
        highest = min(bounds.large, bounds.median * _SHIFT)
        unusual = ((values if bounds.low > 0 else sizes) <= lowest) | (sizes >= highest)
        counts["sized"] += filled
        if bounds.has_zeros or not _is_narrow(bounds):  # zero then says nothing of the unit
            counts["sized"] -= _count(zeros := values == 0)
            unusual &= ~zeros
        values, sizes = values[unusual], sizes[unusual]
        above, below = sizes > bounds.large, sizes < bounds.small
        with np.errstate(invalid="ignore"):  # infinity has no remainder
            counts["far"] += _count(Limits.of(bounds).exceeded(values))
        counts["larger"] += _count(sizes >= bounds.median * _SHIFT)
        counts["smaller"] += _count(sizes <= bounds.median / _SHIFT)
        counts["above"] += _count(above)
        counts["below"] += _count(below)
        if len(distinct := self._tail_values[name]) < _SHIFT_VALUES:
            distinct.update(np.unique(sizes[above | below])[:_SHIFT_VALUES].tolist())

    def _recoded(self, name: str) -> list[Finding]:
        """One of a flag's two values is gone, and something else stands in its place."""
        found = [self._counts[name][f"value {at}"] for at in range(len(self._pairs.get(name, ())))]
        if found.count(0) != 1:
            return []
        others, trained = self._rows - sum(found), self._encoding.counts[name]
        usual = 0 if None in self._pairs[name] else trained.blank / trained.rows
        if others < _FAR_ROWS or others <= min(2 * usual, (1 + usual) / 2) * self._rows:
            return []
        message = (
            f"{name!r} lacks one of the two values that it had in training, and has another or a "
            f"blank in {others:,} rows. Code it as training did, or train again."
        )
        return [Finding(name, "recoded", message)]

    def _blank(self, name: str) -> Finding | None:
        blank, trained = self._rows - self._counts[name]["filled"], self._encoding.counts.get(name)
        if trained is None:
            found, then = blank == self._rows > 1, ""
        else:
            found = _far_more(blank, self._rows, trained.blank, trained.rows)
            then = f", against {trained.blank / trained.rows:.0%} in training"
        if not found:
            return None
        message = f"{name!r} is blank in {_share(blank, self._rows, 'row')}{then}."
        return Finding(name, "blank", f"{message} Check the export that fills it.")

    def _unseen(self, name: str) -> Finding | None:
        unseen, filled = self._counts[name]["unseen"], self._counts[name]["filled"]
        if not unseen:
            return None
        trained: Counts | None = self._encoding.counts.get(name)
        if trained is None:
            found, then = unseen == filled >= _FEWEST_ROWS, ""
        else:
            values = max(1, trained.rows - trained.blank)
            found = _far_more(unseen, filled, trained.unseen, values)
            then = f", against {trained.unseen / values:.0%} in training"
        if not found:
            return None
        message = (
            f"{name!r} has a category that the model does not know in "
            f"{_share(unseen, filled, 'filled row')}{then}. Spell the values as training did, or "
            "train again."
        )
        return Finding(name, "unseen", message)

    def _out_of_range(self, name: str) -> Finding | None:
        counts, known = self._counts[name], self._encoding.inputs[name]
        if not (sized := counts["sized"]):
            return None
        far, varied = counts["far"], len(self._tail_values[name]) >= _SHIFT_VALUES
        mostly_far = 2 * far > sized and (far >= _FAR_ROWS or 2 * far > counts["filled"])
        if isinstance(known, TimeType) and known.years:
            found, usual = mostly_far, "the years {} to {}".format(*known.years)
        else:
            assert isinstance(known, NumberType) and known.range
            bounds = known.range
            # Where one value fills half of training, the median leaps as that value's share falls.
            most = NEARLY_ALL if bounds.small == bounds.median else 0.5
            shifted = sized >= _FEWEST_ROWS and any(
                counts[half] >= most * sized and counts[tail] >= _TAIL_SHARE * sized
                for half, tail in (("larger", "above"), ("smaller", "below"))
            )
            found = mostly_far or far >= max(_FAR_ROWS, _FAR_SHARE * sized) or (shifted and varied)
            usual = (
                f"about {bounds.low:g} to {bounds.high:g}, with a typical size of {bounds.median:g}"
            )
        if not found:
            return None
        message = f"{name!r} is far outside its training range of {usual}. Check its unit."
        return Finding(name, "out-of-range", message)


def check_rows(
    encoding: Encoding, frame: pd.DataFrame, rows: Selection = ALL_ROWS
) -> list[Finding]:
    """The findings for a frame that was read with the encoding's types, or for some of its rows."""
    monitor = ColumnMonitor(encoding)
    monitor.add(frame[list(encoding.inputs)].iloc[rows], encoding.transform(frame, rows))
    return monitor.findings()


def rescaled_columns(encoding: Encoding, frame: pd.DataFrame, rows: Selection) -> list[str]:
    """The numbers whose quantiles have all moved severalfold. It takes many rows to mean much."""

    def moved(name: str, then: Range) -> bool:
        if (now := Range.of(frame[name].iloc[rows])) is None:
            return False
        ratios = np.array(
            [now.median / then.median, now.small / then.small, now.large / then.large]
        )
        least = [_RESCALED, _RESCALED_TAILS, _RESCALED_TAILS]
        return bool((ratios >= least).all() or (1 / ratios >= least).all())

    numbers = ((n, t.range) for n, t in encoding.inputs.items() if isinstance(t, NumberType))
    return [name for name, then in numbers if then and moved(name, then)]


def _two_values(encoding: Encoding, feature: Feature) -> tuple[float | None, ...]:
    """A feature's encoded values, if training had just two. None stands for a blank."""
    known, trained = encoding.types.get(feature.name), encoding.counts.get(feature.name)
    if trained is None or trained.unseen:
        return ()
    values: set[float] = set(range(len(feature.codes)))
    bounds = known.range if isinstance(known, NumberType) else None
    if bounds and bounds.whole and (bounds.high - bounds.low <= 1 or bounds.small == bounds.large):
        values = {bounds.low, bounds.high, *([0] if bounds.has_zeros else [])}
    if len(values) == 1 and trained.blank:
        return (*values, None)
    return tuple(values) if len(values) == 2 else ()


def _count(mask: NDArray[np.bool_]) -> int:
    return int(np.count_nonzero(mask))


def _new_year(year: int) -> np.datetime64:
    return np.datetime64(year - 1970, "Y")


def _is_narrow(bounds: Range) -> bool:
    return bounds.low >= bounds.median / _NARROW


def _far_more(count: int, rows: int, trained: int, trained_rows: int) -> bool:
    """Whether most rows are so, and far more than training's share explains."""
    if not trained:
        return 2 * count > rows
    return any(
        trained <= usual * trained_rows and count > share * rows and rows >= fewest
        for usual, share, fewest in _EXCESS
    )


def _share(count: int, total: int, noun: str) -> str:
    return f"every {noun}" if count == total else f"{count / total:.0%} of the {noun}s"
