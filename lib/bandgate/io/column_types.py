"""What a column means: inferred once from the training table, stored, and applied to later ones.

A later table's cells come first where they prove their notation, and training's notation settles
the rest. Where the two conflict, or training's magnitudes point to another unit, the column is
refused. No value is ever rescaled by a guess.
"""

import re
from dataclasses import dataclass, replace
from decimal import ROUND_CEILING, ROUND_FLOOR, Context
from math import log
from typing import Literal, Self

import numpy as np
import pandas as pd
import pyarrow as pa

from bandgate.io.arrow import without_markers
from bandgate.io.cells import (
    NON_TEXT_GAPS,
    STRAY_REMEDY,
    CellError,
    as_text,
    is_text,
    is_time,
    per_value,
)
from bandgate.io.numbers import (
    AMBIGUOUS_MARK,
    Notation,
    ParsedNumbers,
    holds,
    infer_numbers,
    loose_keys,
    number_or_gap,
    parse_numbers,
    plain_numbers,
)
from bandgate.io.times import (
    DateOrder,
    TimeParser,
    Zoning,
    clock_minutes,
    rezoned,
    unix_units,
    zoning,
)
from bandgate.study import ReadOptions

_FLAG_WORDS = {
    **dict.fromkeys(["1.0", "true", "t", "yes", "y", "on", "ja", "j", "wahr", "oui", "vrai"], 1),
    **dict.fromkeys(["si", "sí", "sì", "sim", "verdadero", "vero", "waar"], 1),
    **dict.fromkeys(["0.0", "false", "f", "no", "n", "off", "nein", "falsch", "non", "faux"], 0),
    **dict.fromkeys(["nee", "nej", "não", "falso", "onwaar"], 0),
}
"""By `loose_keys`, under which `1`, `1.0` and `TRUE` are all `1.0`."""

_MOST_FLAG_VALUES = 12
_MOST_CLOCK_CODES = 24
_BEYOND_FRACTIONS = 1.5
_SAMPLED = 50_000
_FEWEST_FOR_RANGE = 20
_RECENT_UNIX_SECONDS = (9e8, 2.2e9)  # 1998 to 2039


@dataclass(frozen=True, slots=True)
class Converted:
    """A column in its final form, and its type as far as its own cells show it.

    `doubt` says why a column stayed text though it seems to be numbers or times. `assumed` points
    at a date whose order only training settled.
    """

    values: pd.Series
    type: "ColumnType"
    doubt: CellError | None = None
    assumed: CellError | None = None


@dataclass(frozen=True, slots=True)
class Range:
    """Quantiles of the training values that are not zero, to one digit so that none is a row's.

    `low` and `high` are the 0.1% and 99.9% quantiles. `small`, `median` and `large` are the 1%,
    50% and 99% quantiles of the absolute values.
    """

    low: float
    high: float
    small: float
    median: float
    large: float
    has_zeros: bool
    whole: bool

    @classmethod
    def of(cls, numbers: pd.Series) -> Self | None:
        """None if there are too few such values to tell."""
        values = numbers.to_numpy(np.float64, na_value=np.nan)
        sized = values[np.isfinite(values) & (np.abs(values) > 1e-300)]
        if len(sized) < _FEWEST_FOR_RANGE:
            return None
        low, high = np.quantile(sized, [0.001, 0.999])
        small, median, large = np.quantile(np.abs(sized), [0.01, 0.5, 0.99])
        return cls(
            *(_one_digit(low, ROUND_FLOOR), _one_digit(high, ROUND_CEILING)),
            *(_one_digit(small, ROUND_FLOOR), float(f"{median:.0e}")),
            _one_digit(large, ROUND_CEILING),
            has_zeros=bool((values == 0).any()),
            whole=_all_whole(sized),
        )

    def prefers(self, other: pd.Series, values: pd.Series) -> bool:
        """Whether `values` are unlike training's, and another reading of the same cells is like."""
        sized = np.isfinite(values) & (values != 0)
        if not sized.any():
            return False
        size, other_size = (float(each[sized].abs().median()) for each in (values, other))
        nearer = abs(log(other_size / self.median)) < abs(log(size / self.median))
        return nearer and not self.small <= size <= self.large


@dataclass(frozen=True, slots=True)
class NumberType:
    """Numbers. A released model's have no more than this kind.

    `decimal` is training's decimal mark, and `stated` says that the study named it. `percent` and
    `currency` are the signs that training's cells bore. `unix_unit` is set if they look like Unix
    times, and `flag` if all were 0 or 1. A `clock` counts minutes, and was written like `01:21`.
    """

    kind: Literal["number"] = "number"
    decimal: str | None = None
    stated: bool = False
    percent: bool = False
    currency: str | None = None
    unix_unit: str | None = None
    flag: bool = False
    range: Range | None = None
    clock: bool = False

    @classmethod
    def shown(cls, notation: Notation, parsed: ParsedNumbers | None = None) -> Self:
        """The notation of a column: the file's, unless its own text proves another."""
        if parsed is None:
            return cls(decimal=notation.decimal, stated=notation.stated)
        return cls(
            decimal=parsed.decimal or notation.decimal,
            stated=notation.stated,
            percent=bool(parsed.percent.any()),
            currency=parsed.currency,
        )

    def fitted(self, column: pd.Series) -> Self:
        """With what the training values show."""
        sample = _sample(column).astype("float64").dropna()
        found, unit = Range.of(sample), None
        if found and found.high > 0:
            ends = sample[sample > 0].quantile([0.01, 0.99])
            units = unix_units(ends, _RECENT_UNIX_SECONDS)
            unit = units.iloc[0] if units.iloc[0] == units.iloc[1] else None
        flag = bool(sample.isin([0, 1]).all() and column.dropna().isin([0, 1]).all())
        return replace(self, unix_unit=unit, flag=flag, range=found)

    def read(self, column: pd.Series, notation: Notation, options: ReadOptions) -> Converted:
        """Numbers or text as numbers. Raises CellError."""
        few = len(column) < _FEWEST_FOR_RANGE and not notation.continued
        if not (is_text(column) or is_time(column)):
            self._require_unit(column, column, few)
            return Converted(column, self)
        text = as_text(column)
        if self.clock:
            minutes = clock_minutes(text).fillna(per_value(text, number_or_gap))
            if len(strays := text[minutes.isna() & ~text.isin(NON_TEXT_GAPS)].dropna()):
                raise CellError(strays.iloc[0], f"which is not a time of day. {STRAY_REMEDY}")
            return Converted(minutes, self)
        cells = per_value(text, _flag_digits) if self.flag else text
        try:
            parsed = parse_numbers(cells, replace(notation, decimal=self._mark(notation)))
        except CellError as error:
            raise CellError(text[cells == error.value].iloc[0], error.problem) from None
        self._require_mark(parsed, text, notation)
        if self.currency and parsed.currency not in (None, self.currency):
            raise CellError(
                text[text.str.contains(parsed.currency, regex=False)].iloc[0],
                f"where training had amounts in {self.currency}. Convert them to that currency.",
            )
        numbers = without_markers(parsed.values, options)
        self._require_unit(numbers[~parsed.percent], text, few or bool(parsed.percent.any()))
        self._require_fractions(numbers[parsed.percent], text, few)
        return Converted(numbers, self)

    def plain(self, cells: pa.Array, notation: Notation, options: ReadOptions) -> pa.Array | None:
        """The quick way for bare numbers that `read` would not question; else None."""
        mark = self._mark(notation)
        if self._conflicts(notation) and (holds(cells, ".") or holds(cells, ",")):
            return None
        numbers = plain_numbers(cells, Notation(mark) if mark else notation, options.missing)
        if numbers is None or not self.range or self._is_settled(notation):
            return numbers
        values = numbers.to_numpy(zero_copy_only=False)
        fractions = values[np.abs(values - np.rint(values)) > 0]
        thousands = (fractions * 1000).round(6)
        if not (len(fractions) and _all_whole(thousands)):
            return numbers
        return None if self._prefers(pd.Series(thousands), pd.Series(fractions)) else numbers

    def _mark(self, notation: Notation) -> str | None:
        """The decimal mark for a column whose own cells prove none."""
        if self.stated and not notation.stated:
            return self.decimal
        return notation.decimal or self.decimal

    def _is_settled(self, notation: Notation) -> bool:
        """Whether the mark is stated, or the file and training show the same."""
        return notation.stated or (self.decimal is not None and self.decimal == notation.decimal)

    def _conflicts(self, notation: Notation) -> bool:
        return not notation.stated and self.decimal not in (None, self._mark(notation))

    def _prefers(self, other: pd.Series, values: pd.Series) -> bool:
        """As `Range.prefers`, where whole numbers also rule out a reading with fractions."""
        if self.range is None:
            return False
        if self.range.whole and _all_whole(values) != _all_whole(other):
            return _all_whole(other) and bool(other.abs().median() <= 10 * self.range.large)
        return self.range.prefers(other, values)

    def _require_mark(self, parsed: ParsedNumbers, text: pd.Series, notation: Notation) -> None:
        """Refuse cells such as `12.500`, unless training's magnitudes bear out the mark used."""
        unclear = parsed.alternatives.notna()
        if not unclear.any() or self._is_settled(notation):
            return
        values, other = parsed.values[unclear], parsed.alternatives[unclear]
        conflicts = self._conflicts(notation)
        if not self._prefers(values, other) if conflicts else self._prefers(other, values):
            raise CellError(text[unclear].iloc[0], AMBIGUOUS_MARK)

    def _require_unit(self, bare: pd.Series, cells: pd.Series, singly: bool) -> None:
        """Refuse numbers without a sign that are plainly in another unit than training's.

        Where the column as a whole cannot show its unit, each cell is judged `singly`.
        """
        if self.percent and self._may_be_points(bare, singly):
            raise CellError(
                cells[bare.abs().idxmax()],
                "where training had percentages, and it is not clearly a fraction. Write each "
                "with its % sign, as in 12.5%.",
            )
        if self.unix_unit:
            units = unix_units(bare).dropna()
            if len(others := units[units != self.unix_unit]):
                raise CellError(
                    cells[others.index[0]],
                    f"which looks like a Unix time in {others.iloc[0]}, where training had "
                    f"{self.unix_unit}. Export the column in {self.unix_unit}.",
                )

    def _may_be_points(self, bare: pd.Series, singly: bool) -> bool:
        """Whether numbers without a `%` could be percentage points, and not fractions."""
        sizes = bare[bare != 0].abs()
        if self.range is None:
            return bool((sizes.max() if singly else sizes.median()) > _BEYOND_FRACTIONS)
        lowest = 100 * self.range.low
        if singly and sizes.max() >= (lowest if lowest > 1 else 0):
            return True
        beyond = sizes.median() > _BEYOND_FRACTIONS * max(1, self.range.high)
        return bool(beyond or self.range.prefers(bare / 100, bare))

    def _require_fractions(self, percentages: pd.Series, cells: pd.Series, singly: bool) -> None:
        """`12%` is 0.12, which is wrong if training wrote the same rate as `12`."""
        if self.percent or self.range is None or not percentages.count():
            return
        points = percentages * 100
        unclear = singly and points[points != 0].abs().min() <= self.range.high
        if unclear or self.range.median > 1 or self.range.prefers(points, percentages):
            raise CellError(
                cells[percentages.first_valid_index()],
                "where training had no % sign, and its values are not clearly fractions. Write "
                "the numbers as training did, without the sign.",
            )


@dataclass(frozen=True, slots=True)
class TimeType:
    """Times. A released model's have no more than this kind.

    `order` is that of training's dates, and `short_years` says that their years had two digits.
    `years` are the decades that they span. `time_zone` is the clock that they are on, if known.
    `counts` marks a study's own time, where it is a number in the unit of `read.date_format`.
    """

    kind: Literal["time"] = "time"
    order: DateOrder | None = None
    short_years: bool = False
    years: tuple[int, int] | None = None
    zoning: Zoning | None = None
    time_zone: str | None = None
    counts: bool = False

    @classmethod
    def shown(cls, parser: TimeParser, found: Zoning | None) -> Self:
        """The notation of a column that `parser` has read."""
        zone = parser.options.time_zone or (None if found in (None, "naive") else "UTC")
        return cls("time", parser.proven_order, parser.short_years, None, found, zone)

    def fitted(self, column: pd.Series) -> Self:
        """With what the training values show."""
        if (years := _sample(column).dropna().dt.year).empty:
            return self
        first, last = years.quantile([0.001, 0.999]) // 10 * 10
        return replace(self, years=(int(first), int(last) + 9))

    def read(self, column: pd.Series, stored: pa.DataType, options: ReadOptions) -> Converted:
        """Times, text or Unix times as times on training's clock. Raises CellError."""
        cells = column if is_time(column) else as_text(column)
        parser = TimeParser(options, self.order, None if self.short_years else self.years)
        times = parser.require(cells, counts=self.counts)
        found = zoning(stored, cells) if self.zoning else None
        if {found, self.zoning} == {"naive", "offset"} and options.time_zone is None:
            had = "no time zone" if self.zoning == "naive" else "a time zone"
            raise CellError(
                cells[times.first_valid_index()],
                f"where training's times named {had}. Set `read.time_zone` to the zone of the "
                "times that name none.",
            )
        if self.short_years and self.years:
            shifted = (times.dt.year < 1969) & (times.dt.year + 100).between(*self.years)
            if shifted.any():
                raise CellError(
                    cells[shifted].iloc[0],
                    "where training had two-digit years, which were read as 1969 to 2068. Write "
                    "the years as training did, or train again on four-digit years.",
                )
        times = rezoned(times, options.time_zone, self.time_zone)
        return Converted(times, self.shown(parser, found), assumed=parser.assumed)


@dataclass(frozen=True, slots=True)
class TextType:
    """Categories. If they are a flag, `yes` and `no` hold training's spellings, commonest first."""

    kind: Literal["text"] = "text"
    yes: tuple[str, ...] = ()
    no: tuple[str, ...] = ()

    def fitted(self, column: pd.Series) -> Self:
        """With what the training values show. A flag may have one value more, such as `unknown`."""
        common = as_text(pd.Series(_sample(column).astype("str").unique())).dropna()
        if len(common) > _MOST_FLAG_VALUES or not loose_keys(common).isin(_FLAG_WORDS).any():
            return self
        counts = as_text(column).value_counts().sort_index()
        values = pd.Series(counts.sort_values(ascending=False, kind="stable").index, dtype="str")
        keys = loose_keys(values)
        meanings = keys.map(_FLAG_WORDS)
        yes, no = tuple(values[meanings == 1]), tuple(values[meanings == 0])
        others = keys[meanings.isna()].nunique()
        return replace(self, yes=yes, no=no) if others <= bool(yes and no) else self

    def read(self, text: pd.Series) -> Converted:
        """Text as it is, but for a flag that is spelt in a way that training did not have."""
        return Converted(per_value(text, self._respelt) if self.yes or self.no else text, self)

    def _respelt(self, values: pd.Series) -> pd.Series:
        """Where training wrote only one of the two values, the other was a gap."""
        if {*values} <= {*self.yes, *self.no}:
            return values
        keys, known = loose_keys(values), loose_keys(pd.Series(self.yes + self.no, dtype="str"))
        meanings = keys.map(_FLAG_WORDS).mask(keys.isin(known))
        for meaning, spellings in enumerate((self.no, self.yes)):
            values = values.mask(meanings == meaning, spellings[0] if spellings else np.nan)
        return values


ColumnType = NumberType | TimeType | TextType


def infer_type(
    column: pd.Series, stored: pa.DataType, notation: Notation | None, options: ReadOptions
) -> Converted:
    """A column as numbers or times, if it is. Without a notation, its text is never numbers."""
    parser = TimeParser(options)
    if is_time(column):
        return Converted(column, TimeType.shown(parser, zoning(stored, column)))
    if not is_text(column):
        return Converted(column, NumberType.shown(notation or Notation.of(options.decimal)))
    try:
        if _holds_clocks(column):
            return NumberType(clock=True).read(column, Notation(), options)
        if notation and (parsed := infer_numbers(column, notation)):
            numbers = without_markers(parsed.values, options)
            return Converted(numbers, NumberType.shown(notation, parsed))
        if (times := parser.infer(column)) is not None:
            return Converted(times, TimeType.shown(parser, zoning(stored, column)))
    except CellError as doubt:  # without its traceback, which would hold on to every frame
        return Converted(column, TextType(), doubt.with_traceback(None))
    return Converted(column, TextType())


def fit_type(column: pd.Series, shown: ColumnType | None = None) -> ColumnType:
    """The type to store for these training values, given the notation that reading them showed."""
    numeric = pd.api.types.is_numeric_dtype(column)
    plain = TimeType() if is_time(column) else NumberType() if numeric else TextType()
    return (shown if shown and shown.kind == plain.kind else plain).fitted(column)


def is_whole(column: pd.Series) -> bool:
    """Whether every row holds a whole number."""
    return not (is_text(column) or is_time(column)) and _all_whole(column)


def _holds_clocks(text: pd.Series) -> bool:
    """Whether nearly all values are times of day, and too many to be categories."""
    if (at := text.first_valid_index()) is None or not re.match(r"\d\d?:\d\d", text[at]):
        return False
    minutes = clock_minutes(pd.Series(text.dropna().unique()))
    return bool(minutes.count() > max(_MOST_CLOCK_CODES, 0.9 * len(minutes)))


def _all_whole(numbers: pd.Series | np.ndarray) -> bool:
    return bool((np.isfinite(numbers) & (numbers == np.rint(numbers))).all())


def _flag_digits(values: pd.Series) -> pd.Series:
    meanings = loose_keys(values).map(_FLAG_WORDS).mask(values.str.contains(r"\d"))
    return values.mask(meanings == 1, "1").mask(meanings == 0, "0")


def _sample(column: pd.Series) -> pd.Series:
    return column.iloc[:: max(1, len(column) // _SAMPLED)]


def _one_digit(value: float, rounding: str) -> float:
    return float(Context(prec=1, rounding=rounding).create_decimal(f"{value:.6e}"))
