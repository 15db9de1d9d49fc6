"""One row of plain Python values, encoded without the reader, whose columns cost milliseconds.

A value is plain if the reader would take it as it is, and it draws no finding. A row with any other
value is left to the reader, so this module gives no warning and no error of its own.
"""

import math
import re
import unicodedata
from collections.abc import Mapping
from datetime import UTC, date, datetime, timedelta
from typing import Any
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from bandgate.core.errors import BandgateError
from bandgate.data.encoding import LARGEST, Encoding, Feature, codes_by_digest, digests
from bandgate.data.features import IN_MEMORY, features_request
from bandgate.data.findings import Limits, near_years, single_row_allowance
from bandgate.io import limits
from bandgate.io.cells import GAPS
from bandgate.io.column_types import NumberType, TextType, TimeType
from bandgate.io.numbers import EXACT_BELOW, number_or_gap
from bandgate.io.times import unix_units
from bandgate.study import ReadOptions

_FLOATS = {float, np.float64}
_INTEGERS = {int, np.int64, np.int32, np.int16, np.int8}
_WHOLE = {*_INTEGERS, bool, np.bool_}
_NUMBERS = _FLOATS | _WHOLE
_GAPS = {type(None), type(pd.NA), type(pd.NaT)}
_ISO = re.compile(
    r"\d{4}-\d\d-\d\d([T ](?!24)\d\d:\d\d(:\d\d(\.\d{1,6})?)?(Z|[+-]\d\d:[0-5]\d)?)?", re.A
)
_DECIMAL = re.compile(r"\d{1,15}(\.\d+)?")
_OTHER_NUMBER = re.compile(r"[-+.\de]+|true|false")
_YEARS = (1900, 2100)
_DAY = timedelta(days=1)


class _NotPlain(Exception):
    """The value is for the reader."""


class RowEncoder:
    """Gives what `encode(read_rows(...))` would, for a model's own `read` options."""

    def __init__(self, encoding: Encoding, options: ReadOptions) -> None:
        self._request = features_request(IN_MEMORY, encoding, options)
        features = () if encoding.transforms else encoding.features
        self._columns = [_KINDS[each.kind](each, encoding, options) for each in features]
        self._texts = [(at, each) for at, each in enumerate(self._columns) if type(each) is _Text]
        self._layout: tuple[list[object], list[int], list[int]] = ([], [], [])

    def __call__(self, rows: Any) -> NDArray[np.float32] | None:
        """The features of a dict, alone or in a list, or of a DataFrame's only row, if plain."""
        row = rows[0] if type(rows) is list and len(rows) == 1 else rows
        if type(row) is dict:
            keys, cells = list(row), list(row.values())
        elif type(rows) is pd.DataFrame and len(rows) == 1:
            keys, cells = rows.columns.tolist(), rows.to_numpy(object)[0].tolist()
        else:
            return None
        try:
            return np.array([self._encoded(keys, cells)], np.float32)
        except _NotPlain:
            return None

    def _encoded(self, keys: list[object], cells: list[Any]) -> list[Any]:
        if not (self._columns and keys):
            raise _NotPlain
        wanted, others = self._places(keys)
        if not all(pd.api.types.is_scalar(cells[at]) for at in others):
            raise _NotPlain
        values: list[Any] = [
            column(cells[at]) for column, at in zip(self._columns, wanted, strict=True)
        ]
        if texts := [(at, column) for at, column in self._texts if type(values[at]) is str]:
            found = digests(np.array([values[at] for at, _ in texts], object)).tolist()
            for (at, column), digest in zip(texts, found, strict=True):
                values[at] = column.code(values[at], digest)
        return values

    def _places(self, keys: list[object]) -> tuple[list[int], list[int]]:
        """Where the features stand among the keys, and where the others. The last is remembered."""
        known, wanted, others = self._layout
        if keys != known:
            try:
                names = self._request.names([str(key) for key in keys])
            except BandgateError:
                raise _NotPlain from None
            if any(type(key) is not str for key in keys):
                raise _NotPlain
            wanted = [names.index(column.name) for column in self._columns]
            others = sorted({*range(len(keys))} - {*wanted})
            self._layout = keys, wanted, others
        return wanted, others


class _Column:
    """Called with a cell, it gives the feature, or text that has yet to be given its code."""

    def __init__(self, feature: Feature, encoding: Encoding, options: ReadOptions) -> None:
        self.name = feature.name
        self._may_be_blank, self._may_be_unseen = single_row_allowance(encoding, feature.name)

    def __call__(self, cell: Any) -> float | str:
        if self._may_be_blank and _is_gap(cell):
            return math.nan
        raise _NotPlain


class _Number(_Column):
    def __init__(self, feature: Feature, encoding: Encoding, options: ReadOptions) -> None:
        super().__init__(feature, encoding, options)
        known = encoding.inputs[feature.name]
        assert isinstance(known, NumberType)
        self._limits = Limits.of(known.range) if known.range else None
        self._low, self._high = _unquestioned(known)
        markers = number_or_gap(pd.Series(options.missing, dtype="str")).dropna().to_numpy()
        self._markers = {
            *markers.tolist(),
            *markers.clip(-LARGEST, LARGEST).astype(np.float32).tolist(),
        }
        self._flags = known.flag and ({1} if known.range and not known.range.has_zeros else {0, 1})

    def __call__(self, cell: Any) -> float | str:
        kind = type(cell)
        if kind not in _NUMBERS or cell != cell:
            return super().__call__(cell)
        if kind in _WHOLE and abs(int(cell)) >= EXACT_BELOW:
            raise _NotPlain
        value = float(cell)
        if self._flags:
            unusual = value not in self._flags
        else:
            unusual = self._limits is not None and self._limits.exceeded(value)
        if unusual or value in self._markers or not self._low <= value <= self._high:
            raise _NotPlain
        return value


class _Time(_Column):
    def __init__(self, feature: Feature, encoding: Encoding, options: ReadOptions) -> None:
        super().__init__(feature, encoding, options)
        known = encoding.inputs[feature.name]
        assert isinstance(known, TimeType)
        self._known, self._options = known, options
        self._origin = datetime.fromisoformat(str(feature.origin))
        self._zone = ZoneInfo(options.time_zone) if options.time_zone else UTC
        first, last = near_years(known.years) if known.years else _YEARS
        rezoned = options.time_zone and known.time_zone not in (None, options.time_zone)
        self._years = range(max(first, _YEARS[0]), min(last, _YEARS[1]))
        if known.short_years or rezoned or self._origin.year < _YEARS[0]:
            self._years = range(0)

    def __call__(self, cell: Any) -> float | str:
        if type(cell) is str and cell in self._options.missing:
            return super().__call__(None)
        if (time := self._parsed(cell)) is None:
            return super().__call__(cell)
        refused_by = "offset" if time.tzinfo is None else "" if time.tzinfo is UTC else "naive"
        unclear = self._known.zoning == refused_by and not self._options.time_zone
        if unclear or time.year not in self._years:
            raise _NotPlain
        if time.tzinfo is not None:
            time = time.astimezone(self._zone).replace(tzinfo=None)
        if time.year not in self._years:
            raise _NotPlain
        return (time - self._origin) / _DAY

    def _parsed(self, cell: Any) -> datetime | None:
        kind = type(cell)
        if kind is str and not self._options.date_format and _ISO.fullmatch(cell):
            try:
                return datetime.fromisoformat(cell)
            except ValueError:
                return None
        if kind is date:
            return datetime(cell.year, cell.month, cell.day)
        if kind is datetime or (kind is pd.Timestamp and not cell.nanosecond):
            time = cell if kind is datetime else cell.to_pydatetime()
            return time if time.tzinfo is None or time.tzinfo is UTC else None
        return None


class _Text(_Column):
    def __init__(self, feature: Feature, encoding: Encoding, options: ReadOptions) -> None:
        super().__init__(feature, encoding, options)
        known = encoding.inputs[feature.name]
        assert isinstance(known, TextType)
        self._gaps, self._is_flag = GAPS | {*options.missing}, bool(known.yes or known.no)
        self._exact, self._loose = map(codes_by_digest, (feature.codes, feature.loose_codes))

    def __call__(self, cell: Any) -> float | str:
        if type(cell) in _WHOLE and abs(int(cell)) < EXACT_BELOW:
            cell = str(cell).lower()
        if type(cell) is not str:
            return super().__call__(cell)
        if cell in self._gaps:
            return super().__call__(None)
        tidy = (
            cell.isprintable() and cell == cell.strip() and unicodedata.is_normalized("NFC", cell)
        )
        if not tidy or len(cell) > limits.MAX_CELL_LENGTH:
            raise _NotPlain
        return cell

    def code(self, text: str, digest: int) -> float:
        """The text's own code, or else that of its loose key, or a gap where that is usual."""
        if (code := self._exact.get(digest)) is not None:
            return code
        if self._is_flag or not text.isascii() or "  " in text:
            raise _NotPlain
        key = text.lower()
        if _DECIMAL.fullmatch(key):
            key = repr(float(key))
        elif _OTHER_NUMBER.fullmatch(key):
            raise _NotPlain
        code = self._loose.get(digests(np.array([key], object)).item())
        if code is None and not self._may_be_unseen:
            raise _NotPlain
        return math.nan if code is None else code


_KINDS: Mapping[str, type[_Column]] = {"number": _Number, "time": _Time, "text": _Text}


def _is_gap(cell: Any) -> bool:
    return math.isnan(cell) if type(cell) in _FLOATS else type(cell) in _GAPS


def _unquestioned(known: NumberType) -> tuple[float, float]:
    """Bounds within which the reader does not doubt a bare number's unit. They may hold none."""
    if not (known.percent or known.unix_unit):
        return -LARGEST, LARGEST
    if known.range and not known.percent:
        bounds = known.range.small, known.range.large
        if (unix_units(pd.Series(bounds)) == known.unix_unit).all():
            return bounds
    return math.inf, -math.inf
