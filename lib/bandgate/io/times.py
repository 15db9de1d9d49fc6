"""Dates and times, read onto one wall clock without a zone.

A time that names its zone is converted to `read.time_zone`, or to UTC. Any other stays as written.
"""

import re
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from itertools import combinations
from typing import Literal

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from bandgate.core.errors import BandgateError
from bandgate.io.cells import (
    NON_TEXT_GAPS,
    STRAY_REMEDY,
    CellError,
    as_text,
    is_text,
    is_time,
    per_value,
)
from bandgate.io.numbers import number_or_gap
from bandgate.study.sections import TIME_UNITS, ReadOptions

TIME = "datetime64[us]"

DateOrder = Literal["day-first", "month-first", "year-first"]
Zoning = Literal["naive", "utc", "offset"]
"""Whether times name no zone, name UTC, or name another zone."""

_PARTS = (
    r"(?i)^(?P<date>.+?)(?:(?:T|,? +|:)(?P<hour>[01]?\d|2[0-3]):(?P<minute>[0-5]\d)"
    r"(?::(?P<second>[0-5]\d(?:[.,]\d+)?))? ?(?P<half>[AP]M)? ?"
    r"(?P<zone>Z|UTC|GMT|(?:UTC|GMT)?(?P<sign>[+-])(?P<ahead>\d\d):?(?P<past>\d\d)?)?)?$"
)
_DATE_LIKE = r"(?:\w+,? )?(?:\d{1,4}[-/. ]?[A-Za-z]{3}|\d{1,4}[-/.]\d|[A-Za-z]{3,9} \d)"
_CLEAR_DATES = (
    *("%Y-%m-%d", "%Y/%m/%d", "%Y.%m.%d", "%d.%m.%Y", "%Y-%m", "%d-%b-%Y", "%d-%b-%y", "%d%b%Y"),
    *("%d %b %Y", "%d %B %Y", "%b %d, %Y", "%B %d, %Y", "%b %d %Y", "%a, %d %b %Y", "%b %Y"),
    *("%b-%Y", "%B %Y", "%Y-%m-%d %H"),
    *("%Y %m", "%Y %m %d", "%Y %m %d %H", "%Y %m %d %H %M", "%Y %m %d %H %M %S"),  # joined columns
    *("%Y %b", "%Y %B", "%Y %b %d", "%Y %B %d"),
)
_ORDERS: dict[DateOrder, tuple[str, ...]] = {
    "day-first": ("%d/%m/%Y", "%d/%m/%y", "%d-%m-%Y", "%d-%m-%y"),
    "month-first": ("%m/%d/%Y", "%m/%d/%y", "%m-%d-%Y", "%m-%d-%y"),
    "year-first": ("%y/%m/%d", "%y-%m-%d"),
}
_MONTH, _PAST_MONTHS = "(0?[1-9]|1[0-2])", r"(1[3-9]|2\d|3[01])"
_YEAR = r"([-/](19|20)|/)\d\d([ T,:]|$)"  # 12-25-34 may be a bank's sort code
_PROOFS: dict[DateOrder, str] = {
    "day-first": f"^ *{_PAST_MONTHS}[-/]{_MONTH}{_YEAR}",
    "month-first": f"^ *{_MONTH}[-/]{_PAST_MONTHS}{_YEAR}",
}
_SET_FORMAT = 'Set `read.date_format`, as in "%d/%m/%Y" or "%m/%d/%Y".'
_SECONDS = dict(zip(TIME_UNITS, (86_400, 86_400, 3_600, 60, 1, 1e-3), strict=True))
_MOSTLY = 0.8
_EXCEL_1970 = 25_569
_UNIX_SECONDS = (3e8, 4e9)  # 1979 to 2096
_UNIX_SCALES = {"seconds": 1, "milliseconds": 1e3, "microseconds": 1e6, "nanoseconds": 1e9}
_UTC_NAMES = {"UTC", "Etc/UTC", "GMT", "Etc/GMT", "Z", "+00:00"}
_SAMPLED = 1000
_LAST_SECOND = 2.5e11  # before the year 10000


class _CountError(CellError):
    """A number that could count days or seconds, from one year or another."""


def wall_clock(times: pd.Series, options: ReadOptions) -> pd.Series:
    """Stored times, with or without a zone, on the wall clock."""
    if times.dt.tz is not None:
        times = times.dt.tz_convert(options.time_zone or "UTC").dt.tz_localize(None)
    return times.astype(TIME)


def rezoned(times: pd.Series, zone: str | None, to: str | None) -> pd.Series:
    """Times on the wall clock of one zone, on that of another, if both are known."""
    if zone is None or to in (None, zone):
        return times
    return times.dt.tz_localize(zone, True, "shift_forward").dt.tz_convert(to).dt.tz_localize(None)


def proven_orders(cells: pa.Array | pa.ChunkedArray) -> set[DateOrder]:
    """The orders that dates such as `25/03/2024` show, in a column that is not otherwise read."""
    if cells.type not in (pa.string(), pa.large_string()):
        return set()
    found = ((order, pc.match_substring_regex(cells, proof)) for order, proof in _PROOFS.items())
    return {order for order, matches in found if pc.any(matches).as_py()}


@dataclass(slots=True)
class TimeParser:
    """Reads one column's times, and records what its cells showed.

    `order` settles dates such as `01/02/2024` if no cell does, and a two-digit year gets the
    century nearest to `years`. After use, `proven_order` is the order that the cells proved,
    `assumed` objects to a cell that only `order` settled, and `short_years` says whether any year
    had two digits.
    """

    options: ReadOptions
    order: DateOrder | None = None
    years: tuple[int, int] | None = None
    proven_order: DateOrder | None = None
    assumed: CellError | None = None
    short_years: bool = False

    def parse(self, column: pd.Series) -> pd.Series:
        """The times, with NaT where a value is none. CellError if they are ambiguous."""
        if is_time(column):
            return wall_clock(column, self.options)
        if is_text(column):
            numbers = per_value(column, number_or_gap)
            if _pattern(self.options) or 2 * numbers.count() <= column.count():
                return self._from_text(column)
            column = numbers
        return per_value(column.astype("float64"), partial(_from_numbers, options=self.options))

    def infer(self, text: pd.Series) -> pd.Series | None:
        """The column as times if its values are; CellError if only most are, or if ambiguous."""
        filled = text.notna() & ~text.isin(NON_TEXT_GAPS)
        if not filled.any() or not re.match(_DATE_LIKE, text.loc[filled.idxmax()]):
            return None
        times = self._from_text(text)
        if times.count() < _MOSTLY * filled.sum():
            return None
        if (stray := filled & times.isna()).any():
            problem = f"which is not a time like the others. {STRAY_REMEDY}"
            raise CellError(text[stray].iloc[0], problem)
        return times

    def require(self, column: pd.Series, *, counts: bool = False) -> pd.Series:
        """A feature that held times in training, as times or text. CellError at any other value.

        A unit other than `excel` describes the study's `time` column, and applies if it `counts`.
        """
        if is_time(column):
            return wall_clock(column, self.options)
        if self.options.date_format in set(TIME_UNITS) - {"excel"} and not counts:
            self.options = self.options.model_copy(update={"date_format": None})
        text = column.mask(column.isin(NON_TEXT_GAPS))
        try:
            times = self.parse(text)
        except _CountError as error:
            raise CellError(
                text[number_or_gap(text) == error.value].iloc[0],
                "a number where training had a time. Write it as 2024-01-31 or, if it is a "
                "spreadsheet's serial number, set `read.date_format` to excel.",
            ) from None
        if (stray := text.notna() & times.isna()).any():
            raise CellError(
                text[stray].iloc[0],
                "where training had a time, and it is not one like the others. Write it as "
                "2024-01-31, or set `read.date_format`.",
            )
        return times

    def _from_text(self, text: pd.Series) -> pd.Series:
        for zone in (None, "UTC"):
            if (times := plain_times(pa.array(text), self.options, zone)) is not None:
                return wall_clock(times.to_pandas(), self.options).set_axis(text.index)
        return per_value(text, partial(self._distinct, pattern=_pattern(self.options)))

    def _distinct(self, values: pd.Series, pattern: str | None) -> pd.Series:
        """Read the date, the clock and the zone apart, so that each may vary by itself."""
        options = self.options
        if pattern and "%H" in pattern.replace("%I", "%H"):
            whole = self._by_patterns(values, (pattern,))
            if "%z" in pattern.lower():
                whole = wall_clock(whole.dt.tz_localize("UTC"), options)
            return whole.fillna(self._distinct(values.mask(whole.notna()), None))
        parts = _parts(values)

        def of_whole_cell(error: CellError) -> CellError:
            return CellError(values[parts["date"] == error.value].iloc[0], error.problem)

        try:
            dates = per_value(parts["date"], partial(self._dates, pattern=pattern))
        except CellError as error:
            raise of_whole_cell(error) from None
        self.assumed = self.assumed and of_whole_cell(self.assumed)
        times = (dates + pd.to_timedelta(_seconds(parts), unit="s").dt.round("us")).astype(TIME)
        zoned = (parts["zone"] != "") & times.notna()
        if zoned.any() and zoned.sum() < times.count() and options.time_zone is None:
            raise CellError(
                values[times.notna() & ~zoned].iloc[0],
                "which names no time zone, while other rows do. Set `read.time_zone` to its zone.",
            )
        return times.mask(zoned, wall_clock(times.dt.tz_localize("UTC"), options))

    def _dates(self, values: pd.Series, pattern: str | None) -> pd.Series:
        if pattern:
            return self._by_patterns(values, (pattern, *_CLEAR_DATES))
        clear = self._by_patterns(values, _CLEAR_DATES)
        rest = values.mask(clear.notna())
        readings = {order: self._by_patterns(rest, forms) for order, forms in _ORDERS.items()}
        most = max(reading.count() for reading in readings.values())
        fitting = [order for order, reading in readings.items() if reading.count() == most]
        order = self.order if self.order in fitting else fitting[0]
        best = readings[order]
        for other in map(readings.__getitem__, fitting):
            if (differ := best.notna() & other.notna() & (best != other)).any():
                self.assumed = CellError(
                    values[differ].iloc[0],
                    f"and no row shows which part is the day and which the month. {_SET_FORMAT}",
                )
                if order != self.order:
                    raise self.assumed
        if self.assumed and self.years and "year-first" in fitting:
            rival = readings["year-first"]  # training's four-digit years do not say where they went
            if (best != rival)[best.notna()].any() and self._beyond(rival) <= self._beyond(best):
                raise CellError(
                    values[best.notna()].iloc[0],
                    "whose year could be the first part or the last. Export the years with four "
                    'digits, or set `read.date_format`, as in "%y-%m-%d" or "%d/%m/%y".',
                )
        if len(fitting) == 1:
            self.proven_order = order
        return clear.fillna(best)

    def _beyond(self, times: pd.Series) -> float:
        """By how many years the furthest time lies outside `years` and the decade after them."""
        assert self.years
        years = times.dt.year
        return float((years - years.clip(self.years[0], self.years[1] + 10)).abs().max())

    def _by_patterns(self, values: pd.Series, patterns: tuple[str, ...]) -> pd.Series:
        """Each value by the first pattern that fits it."""
        times = pd.Series(pd.NaT, index=values.index, dtype=TIME)
        for pattern in patterns:
            left = values[times.isna() & values.notna()]
            if left.empty:
                break
            read = _strptime(left, pattern)
            if "%y" in pattern and read.count():
                self.short_years = True
                read = self._in_nearest_century(read, left)
            times = times.fillna(read)
        return times

    def _in_nearest_century(self, times: pd.Series, values: pd.Series) -> pd.Series:
        """`strptime` puts two-digit years in 1969 to 2068. A century earlier may be nearer."""
        if self.years is None:
            return times
        as_read, earlier = (
            (year - year.clip(*self.years)).abs() for year in (times.dt.year, times.dt.year - 100)
        )
        if (either := (as_read == 0) & (earlier == 0)).any():
            raise CellError(
                values[either].iloc[0],
                "whose year could be in either of the centuries that training had. Export the "
                "years with four digits.",
            )
        return times.mask(earlier < as_read, times - pd.DateOffset(years=100))


def to_times(column: pd.Series, options: ReadOptions) -> pd.Series:
    """A column that must be times, with NaT where a value is none. CellError if ambiguous."""
    return TimeParser(options).parse(column)


def clock_minutes(text: pd.Series) -> pd.Series:
    """The minutes from midnight of each value such as `01:21` or `1:21:30 PM`, or else NaN."""

    def minutes(values: pd.Series) -> pd.Series:
        parts = _parts("today " + values)
        return (_seconds(parts) / 60).where((parts["date"] == "today") & (parts["zone"] == ""))

    return per_value(text, minutes)


def zoning(stored: pa.DataType, column: pd.Series) -> Zoning | None:
    """How a column of times names its zone, from its Arrow type or a sample of its text."""
    if not column.count():
        return None
    if is_time(column):
        zone = getattr(stored, "tz", None)
        return "naive" if zone is None else "utc" if zone in _UTC_NAMES else "offset"
    filled = column.dropna()
    sample = filled.iloc[:: max(1, len(filled) // _SAMPLED)].reset_index(drop=True)
    parts = _parts(sample)
    if (parts["ahead"] + parts["past"]).str.contains("[1-9]").any():
        return "offset"
    if (parts["zone"].str.len() > 0).any() or unix_units(number_or_gap(sample)).notna().any():
        return "utc"
    return None if sample.isin(NON_TEXT_GAPS).all() else "naive"


def unix_units(numbers: pd.Series, era: tuple[float, float] = _UNIX_SECONDS) -> pd.Series:
    """The unit in which each number would be a Unix time of this era, if there is one."""
    units = pd.Series(index=numbers.index, dtype="str")
    for unit, scale in _UNIX_SCALES.items():
        units = units.mask((numbers / scale).between(*era), unit)
    return units


def plain_times(cells: pa.Array, options: ReadOptions, zone: str | None = None) -> pa.Array | None:
    """The quick way for ISO times: all with a zone if one is given, or else all without."""
    if _pattern(options) is None:
        with suppress(pa.ArrowInvalid):
            cells = pc.if_else(pc.equal(cells, ""), None, cells)
            cells[:100].cast(pa.timestamp("us", zone))  # Arrow is slow to fail on many cells
            return cells.cast(pa.timestamp("us", zone))
    return None


def time_kinds(text: pd.Series, options: ReadOptions) -> list[pd.Series]:
    """All that `TimeParser.require` learns from one value about how to read the others."""
    text = text.mask(text.isin(NON_TEXT_GAPS))
    parts, numbers, pattern = _parts(text), number_or_gap(text), _pattern(options)
    clear, *readings = (
        per_value(parts["date"], partial(TimeParser(options)._by_patterns, patterns=patterns))
        for patterns in (_CLEAR_DATES, *_ORDERS.values())
    )
    return [
        parts["zone"] != "",
        *(found.notna() for found in (text, numbers, clear, *readings)),
        *(one == other for one, other in combinations(readings, 2)),
        *(each.dt.year.where(readings[-1].notna()) for each in readings),
        unix_units(numbers),
        _are_hours(numbers),
        *([_strptime(text, pattern).notna()] if pattern else []),
    ]


def _pattern(options: ReadOptions) -> str | None:
    return options.date_format if options.date_format not in TIME_UNITS else None


def _parts(values: pd.Series) -> pd.DataFrame:
    found = pc.extract_regex(pa.array(values), _PARTS)
    return pa.table(found.flatten(), names=[field.name for field in found.type]).to_pandas()


def _seconds(parts: pd.DataFrame) -> pd.Series:
    """Seconds from the date's midnight, less the zone's offset."""
    hour, minute, second, ahead, past = (
        per_value(parts[name], lambda text: number_or_gap(text.str.replace(",", "."))).fillna(0)
        for name in ("hour", "minute", "second", "ahead", "past")
    )
    half = parts["half"].str.upper()
    hour = hour.mask(half.isin(["AM", "PM"]), hour % 12 + 12 * (half == "PM"))
    offset = (ahead * 60 + past) * (1 - 2 * (parts["sign"] == "-"))
    return (hour * 60 + minute - offset) * 60 + second


def _strptime(values: pd.Series, pattern: str) -> pd.Series:
    try:
        read = pd.to_datetime(values, format=pattern, errors="coerce", utc=True)
    except (ValueError, re.error) as error:
        raise BandgateError(f"read.date_format: {error}. Write it like %d/%m/%Y.") from None
    return read.dt.tz_localize(None).astype(TIME)


def _from_numbers(values: pd.Series, options: ReadOptions) -> pd.Series:
    unit = options.date_format
    if unit in _SECONDS:
        seconds = (values - (_EXCEL_1970 if unit == "excel" else 0)) * _SECONDS[unit]
        return _since_1970(seconds.round(3))
    for scale in _UNIX_SCALES.values() if unit is None else ():
        if (values / scale).between(*_UNIX_SECONDS).all() and not _are_hours(values).all():
            return wall_clock(_since_1970(values / scale).dt.tz_localize("UTC"), options)
    digits = as_text(values)
    if unit is None and not digits.str.fullmatch(r"(?:19|20)\d{6}").all():
        raise _CountError(
            values.iloc[0],
            "a number where a time is needed. Say what it counts with `read.date_format`: "
            f'{", ".join(TIME_UNITS)}, or a pattern such as "%Y".',
        )
    return _strptime(digits, unit or "%Y%m%d")


def _are_hours(numbers: pd.Series) -> pd.Series:
    """2024013123 may be a date and its hour, though as a Unix time it would fall in 2034."""
    month, day, hour = numbers // 10_000 % 100, numbers // 100 % 100, numbers % 100
    return numbers.between(1.95e9, 2.1e9) & month.between(1, 12) & day.between(1, 31) & (hour < 24)


def _since_1970(seconds: pd.Series) -> pd.Series:
    micros = (seconds.where(seconds.abs() < _LAST_SECOND) * 1e6).round()
    return micros.fillna(0).astype("int64").astype(TIME).mask(micros.isna())
