"""To and from Arrow: rows in memory as Arrow columns, and those as floats, text or times."""

from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import suppress
from datetime import datetime
from decimal import Decimal
from numbers import Real
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from bandgate.core.errors import BandgateError, listing
from bandgate.io import limits
from bandgate.io.cells import GAPS, NON_TEXT_GAPS, CellError, as_text, is_text
from bandgate.io.numbers import EXACT_BELOW, number_or_gap
from bandgate.io.times import wall_clock
from bandgate.study import ReadOptions

_TEXT = (pa.types.is_string, pa.types.is_large_string, pa.types.is_string_view, pa.types.is_time)
_FIRST_TIME, _LAST_TIME = pd.Timestamp(datetime.min), pd.Timestamp(datetime.max)

Records: TypeAlias = pd.DataFrame | Mapping[str, Any] | Sequence[Mapping[str, Any]]
"""A DataFrame, one row as a dict, a list of such rows, or a mapping of columns."""


def to_frame(rows: Records) -> pd.DataFrame:
    """The rows as a DataFrame. Python's values keep their types, so a gap makes no int a float."""
    if isinstance(rows, pd.DataFrame):
        return rows
    if isinstance(rows, pd.Series):
        rows = rows.to_dict()
    if isinstance(rows, np.ndarray):
        rows = rows.tolist()
    if isinstance(rows, Mapping):
        rows = {name: _unboxed(cells) for name, cells in rows.items()}
        if not any(map(pd.api.types.is_list_like, rows.values())):
            return pd.DataFrame([dict(rows)], dtype=object)
        lengths = {len(c) if pd.api.types.is_list_like(c) else None for c in rows.values()}
        if len(lengths) > 1:
            raise BandgateError(
                "The input's columns differ in length. Give one value for each name, or a list of "
                "the same length for each."
            )
        if all(isinstance(cells, pd.Series) for cells in rows.values()):
            return pd.DataFrame(dict(rows))
        return pd.DataFrame({name: _series(cells) for name, cells in rows.items()})
    if isinstance(rows, list | tuple) and all(isinstance(row, Mapping) for row in rows):
        return pd.DataFrame(
            [{n: _unboxed(c) for n, c in row.items()} for row in rows], dtype=object
        )
    raise BandgateError(
        f"The input is a {type(rows).__name__} without column names. Give a DataFrame, a dict for "
        "one row, a list of such dicts, or a dict of columns."
    )


def to_arrow(frame: pd.DataFrame) -> pa.Table:
    """Any DataFrame as a table, with its column names as text and without its index."""
    names = [str(name) for name in frame.columns]
    if twice := [name for name, count in Counter(names).items() if count > 1]:
        raise BandgateError(
            f"The DataFrame has more than one column named {listing(twice)}. Rename or drop them."
        )
    return pa.table([arrow_column(column) for _, column in frame.items()], names=names)


def arrow_column(column: pd.Series, decimal: str | None = None) -> pa.ChunkedArray:
    """One column. If it mixes kinds of values, all become text, with the given decimal mark.

    Without a mark, numbers beside text that only marks gaps, such as `?`, stay numbers.
    """
    if isinstance(column.dtype, pd.CategoricalDtype | pd.SparseDtype | pd.IntervalDtype):
        column = pd.Series(np.asarray(column))
    if column.dtype == object and pd.api.types.infer_dtype(column) == "period":
        column = column.map(lambda period: period.start_time, na_action="ignore")
    if isinstance(column.dtype, pd.PeriodDtype):
        column = column.dt.start_time
    array = _uniform(column)
    if array is None:
        array = _mixed(column.astype(object), decimal)
    return array if isinstance(array, pa.ChunkedArray) else pa.chunked_array([array])


def from_arrow(
    array: pa.ChunkedArray, options: ReadOptions, *, text: bool, verbatim: bool = False
) -> pd.Series | None:
    """A stored column in one of the three types, or None if it holds lists or the like."""
    if pa.types.is_dictionary(array.type):
        array = array.cast(array.type.value_type)
    if getattr(array.type, "extension_name", None) == "pandas.period":
        array = arrow_column(pd.Series(array.type.to_pandas_dtype().__from_arrow__(array)))
    kind = array.type
    if pa.types.is_timestamp(kind) or pa.types.is_date(kind):
        times = wall_clock(_times(array), options)
        return as_text(times) if text else times
    if pa.types.is_duration(kind):
        column = array.to_pandas().dt.total_seconds()
    elif pa.types.is_floating(kind) or pa.types.is_null(kind):
        column = array.cast(kind if kind == pa.float32() else pa.float64()).to_pandas()
    elif pa.types.is_integer(kind) or pa.types.is_boolean(kind) or pa.types.is_decimal(kind):
        column = _exact(array, text)
    elif any(is_kind(kind) for is_kind in _TEXT):
        # In one piece, since Arrow would join the pieces again whenever rows are taken.
        column = array.cast(pa.large_string()).combine_chunks().to_pandas()
    elif "binary" in str(kind).partition("<")[0] or kind == pa.uuid():
        # Not `to_pandas`, which in pyarrow 24 gives a UUID's bytes.
        column = pd.Series(array.to_pylist()).map(_readable, na_action="ignore").astype("str")
    else:
        return None
    if not is_text(column):
        column = without_markers(column, options)
    gaps = {"", *options.missing, *(() if verbatim else GAPS)}
    return as_text(column, gaps) if text or is_text(column) else column


def without_markers(numbers: pd.Series, options: ReadOptions) -> pd.Series:
    """Blank the numbers that `read.missing` lists, such as -999 or inf."""
    if not options.missing:
        return numbers
    markers = pd.Series(options.missing, dtype="str")
    with np.errstate(over="ignore"):
        stored = number_or_gap(markers).to_numpy(numbers.dtype)
    gaps = numbers.isin(stored[np.isfinite(stored)])
    if markers.str.fullmatch(r"[+-]?\.?inf(?:inity)?", case=False).any():
        gaps |= numbers.abs() == float("inf")
    return numbers.mask(gaps)


def require_short_cells(text: pd.Series) -> None:
    """Refuse a cell past the limit."""
    long = text.str.len() > limits.MAX_CELL_LENGTH
    if long.any():
        raise CellError(
            text[long].iloc[0],
            f"which is longer than the limit of {limits.MAX_CELL_LENGTH:,} characters. "
            "Export the table without this column.",
        )


def _times(array: pa.ChunkedArray) -> pd.Series:
    """Zoned times in UTC. A database's `infinity` becomes the last day that can be written."""
    zone = "UTC" if getattr(array.type, "tz", None) else None
    unit = getattr(array.type, "unit", "ms")
    times = array.cast(pa.timestamp(unit, zone)).cast(pa.timestamp(unit)).to_pandas()
    if unit != "ns" and ((times < _FIRST_TIME) | (times > _LAST_TIME)).any():
        times = times.clip(_FIRST_TIME, _LAST_TIME.floor("D"))
    return times.dt.tz_localize(zone)


def _unboxed(cells: Any) -> Any:
    """MLflow hands over a single value as an array without dimensions."""
    return cells[()] if isinstance(cells, np.ndarray) and not cells.ndim else cells


def _series(cells: Any) -> pd.Series:
    typed = isinstance(cells, pd.Series | pd.Index | np.ndarray) and cells.ndim == 1
    return pd.Series(cells).reset_index(drop=True) if typed else pd.Series([*cells], dtype=object)


def _uniform(column: pd.Series) -> pa.Array | pa.ChunkedArray | None:
    with suppress(pa.ArrowException, OverflowError, TypeError):
        array = pa.array(column, from_pandas=True)
        of_pandas = isinstance(array.type, pa.BaseExtensionType) and "pandas" in str(array.type)
        if not (of_pandas or (pa.types.is_temporal(array.type) and _mixes_times(column))):
            return array
    return None


def _mixes_times(column: pd.Series) -> bool:
    """Arrow would silently force every value into the form of the first."""
    cells = column.dropna() if column.dtype == object else ()
    return len({(type(cell), getattr(cell, "tzinfo", None) is None) for cell in cells}) > 1


def _mixed(column: pd.Series, decimal: str | None) -> pa.Array:
    """Numbers of several types as floats, and any other mixture as text."""
    numeric = column.map(_is_number).astype(bool)
    gaps = () if decimal else NON_TEXT_GAPS
    only_numbers = all(isinstance(c, str) and c in gaps for c in column[~numeric].dropna())
    if only_numbers and all(abs(cell) < EXACT_BELOW for cell in column[numeric].dropna()):
        return pa.array(column.where(numeric).astype("float64"), from_pandas=True)

    def text(cell: object) -> str:
        return str(cell).replace(".", decimal or ".") if _is_number(cell) else str(cell)

    return pa.array(column.map(text, na_action="ignore"), pa.large_string(), from_pandas=True)


def _is_number(cell: object) -> bool:
    return isinstance(cell, Real | Decimal | np.bool_)


def _exact(array: pa.ChunkedArray, text: bool) -> pd.Series:
    """Whole numbers, decimals and truth values as floats, or as text where digits would be lost."""
    decimal = pa.types.is_decimal(array.type)
    numbers = (array.cast(pa.string()) if decimal else array).cast(pa.float64(), safe=False)
    whole = not decimal or array.type.scale <= 0
    if text or (whole and (pc.max(pc.abs(numbers)).as_py() or 0) >= EXACT_BELOW):
        return array.cast(pa.large_string()).to_pandas()
    return numbers.to_pandas()


def _readable(value: object) -> str:
    return value.decode(errors="backslashreplace") if isinstance(value, bytes) else str(value)
