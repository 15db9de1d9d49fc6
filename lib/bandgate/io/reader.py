"""The one reader behind every command, the served model and Python."""

import hashlib
import os
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import pandas as pd
import pyarrow as pa

from bandgate.core.digests import file_digest
from bandgate.core.errors import BandgateError, listing
from bandgate.core.memory import release_memory
from bandgate.io import limits
from bandgate.io.arrow import arrow_column, from_arrow, require_short_cells
from bandgate.io.cells import CellError, ColumnError, as_text, is_text
from bandgate.io.column_names import name_key, unnamed
from bandgate.io.column_types import (
    ColumnType,
    Converted,
    NumberType,
    TimeType,
    infer_type,
    is_whole,
)
from bandgate.io.columnar import folder_files
from bandgate.io.formats import open_source, readable
from bandgate.io.numbers import Notation, compacted
from bandgate.io.request import Request
from bandgate.io.source import Source, read_columns, row_number
from bandgate.io.times import DateOrder, proven_orders
from bandgate.study import ReadOptions

Locate = Callable[[int], str]
"""Names the place of a row, as in "line 7"."""

_COUNTER_NAMES = {"index", "level_0", "row", "row_number", "rownum", "#", "...1"}


@dataclass(frozen=True, slots=True)
class Reading:
    """A table, and what else reading it brought to light.

    `notes` say what was skipped or assumed, and quote no cell. `doubts` are about columns that
    stayed text though they seem to be numbers or times: whoever needs such a column calls
    `require_settled`. `types` holds the notation of each column. `auxiliary` columns are in the
    frame only because they are `inspected`: row numbers, or another spelling of a column's name.
    `copies` holds the `copied` columns of a part.
    """

    path: Path
    frame: pd.DataFrame
    locate: Locate
    notation: Notation
    notes: tuple[str, ...] = ()
    doubts: Mapping[str, CellError] = field(default_factory=dict)
    types: Mapping[str, ColumnType] = field(default_factory=dict)
    auxiliary: frozenset[str] = frozenset()
    copies: Mapping[str, pd.Series] = field(default_factory=dict)

    def error(self, name: str, cause: CellError) -> BandgateError:
        """The error for a bad cell in the column `name`."""
        return BandgateError(f"{self.path}, {cause.explain(self.frame[name], self.locate)}")

    def require_settled(self, names: Sequence[str]) -> None:
        """Refuse to go on if one of these columns is in doubt."""
        for name in names:
            if name in self.doubts:
                raise self.error(name, self.doubts[name])


def read(request: Request) -> Reading:
    """Read a table of any supported format as numbers, text and times, in the file's row order."""
    source = open_source(request)
    with readable(request.path):
        reading = _read_whole(request, source)
    release_memory()
    return reading


def read_frame(frame: pd.DataFrame, request: Request) -> Reading:
    """Read the wanted columns of a DataFrame as if from an Arrow file. `path` only names it."""
    names = request.names([str(name) for name in frame.columns])
    arrays, sample = {}, list[str]()
    for name in request.wanted:
        known = request.type_of(name)
        numbers = known if isinstance(known, NumberType) and known != NumberType() else None
        mark = numbers and (request.options.decimal or numbers.decimal)
        array = arrays[name] = arrow_column(frame.iloc[:, names.index(name)], mark or ".")
        if numbers and array.type in (pa.string(), pa.large_string()):
            sample += array[: limits.HEAD_ROWS].drop_null().to_pylist()
    notation = request.notation(sample)
    placed = ((name, array, row_number) for name, array in arrays.items())
    unread = (frame.iloc[:, at] for at, name in enumerate(names) if name not in arrays)
    texts = (column.astype("str") for column in unread if column.dtype.kind == "O")
    orders = (order for text in texts for order in proven_orders(pa.array(text)))
    found = {
        name: each for name, each in convert_all(placed, request, notation, (), orders) if each
    }
    values = pd.DataFrame({name: each.values for name, each in found.items()}, copy=False)
    return Reading(request.path, values, row_number, notation)


def digest(path: Path | str) -> str:
    """SHA-256 of a file's bytes, or of the relative names and the bytes of a folder's files."""
    path = Path(path)
    with readable(path):
        if not path.is_dir():
            return file_digest(path)
        parts = (f"{file.relative_to(path)}\0{digest(file)}\0" for file in folder_files(path))
        return hashlib.sha256(os.fsencode("".join(parts))).hexdigest()


def convert_all(
    arrays: Iterable[tuple[str, pa.ChunkedArray, Locate]],
    request: Request,
    notation: Notation,
    declared: Collection[str] = (),
    other_orders: Iterable[DateOrder] = (),
) -> Iterator[tuple[str, Converted | None]]:
    """Each column in its final type, or None if it holds lists or the like and is not wanted.

    Every table passes through here. It ends in a ColumnError that names all unreadable columns.
    The text of a `declared` column is not taken for numbers, unless the request gives its type.
    `other_orders` are those of the dates in the table's other columns, and are read only if needed.
    """
    problems: dict[str, str] = {}
    assumed: dict[str, tuple[DateOrder | None, tuple[CellError, pd.Series, Locate]]] = {}
    new_orders: set[DateOrder] = set()
    for name, array, locate in arrays:
        known = request.type_of(name)
        text, verbatim = request.keeps_text(name), name in request.verbatim
        column = from_arrow(array, request.options, text=text, verbatim=verbatim)
        if column is None:
            if name in request.wanted:
                problems[name] = (
                    f"{request.path}: column {name!r} holds {array.type}, not one value in each "
                    "row. Export it as numbers or text."
                )
            yield name, None
            continue
        numbers = notation if known or name not in declared else None
        try:
            converted = _convert(column, array.type, known, numbers, request.options)
        except CellError as error:
            problems[name] = _explained(request, name, error, column, locate)
            continue
        if request.raw and (is_text(converted.values) or converted.type == NumberType(clock=True)):
            cells = converted.values if is_text(converted.values) else column
            converted = replace(converted, values=_raw(array, cells, name in declared))
        usual = known.order if isinstance(known, TimeType) else None
        if isinstance(converted.type, TimeType) and converted.type.order not in (None, usual):
            new_orders.add(converted.type.order)
        if converted.assumed:
            assumed[name] = usual, (converted.assumed, column, locate)
        del array, column
        yield name, converted
        del converted
    new_orders.update(other_orders if assumed else ())
    for name, (usual, cause) in assumed.items():
        if new_orders - {usual}:  # the export has changed, so training's order settles nothing
            problems[name] = _explained(request, name, *cause)
    if problems:
        raise ColumnError(problems)


def _convert(
    column: pd.Series,
    stored: pa.DataType,
    known: ColumnType | None,
    notation: Notation | None,
    options: ReadOptions,
) -> Converted:
    if is_text(column):
        require_short_cells(column)
    if known is None:
        return infer_type(column, stored, notation, options)
    if isinstance(known, NumberType):
        return known.read(column, notation or Notation(), options)
    if isinstance(known, TimeType):
        return known.read(column, stored, options)
    return known.read(column)


def _raw(array: pa.ChunkedArray, text: pd.Series, declared: bool) -> pd.Series:
    """The cells as they are stored, if that is as text."""
    if array.type not in (pa.string(), pa.large_string()):
        return text
    stored = array.cast(pa.large_string()).combine_chunks().to_pandas()
    return stored if declared else stored.mask(as_text(stored).isna())


def _explained(
    request: Request, name: str, error: CellError, column: pd.Series, locate: Locate
) -> str:
    cells = as_text(column) if isinstance(error.value, str) else column
    return f"{request.path}, {error.explain(cells.rename(name), locate)}"


def _read_whole(request: Request, source: Source) -> Reading:
    names = [name or unnamed(at) for at, name in enumerate(source.names)]
    positions = {name: at for at, name in enumerate(names)}
    arrays = read_columns(source, request)
    placed = ((name, next(arrays), source.locate) for name in names)
    columns: dict[str, pd.Series] = {}
    types: dict[str, ColumnType] = {}
    doubts: dict[str, CellError] = {}
    auxiliary: dict[str, pd.Series] = {}
    left_out: list[str] = []
    for name, converted in convert_all(placed, request, source.notation, source.declared):
        if converted is None:
            left_out.append(name)
            continue
        at, column = positions[name], converted.values
        clutter = _is_clutter(source.names[at], column, at, request)
        if column.dtype == "float64" and request.compacts(name):
            column = pd.Series(compacted(column.to_numpy()), copy=False)
        column = column.copy()  # a view of Arrow's memory would be read-only
        auxiliary |= dict.fromkeys(request.inspected_as(name, at), column)
        if clutter:
            left_out.append(name)
        else:
            columns[name], types[name] = column, converted.type
            doubts |= {name: converted.doubt} if converted.doubt else {}
        del converted, column
        pa.default_memory_pool().release_unused()
    notes = tuple(source.notes())
    if left_out:
        notes += (f"Left out {listing(left_out)}: row numbers, unnamed notes or nested values.",)
    auxiliary = {name: column for name, column in auxiliary.items() if name not in columns}
    frame = pd.DataFrame(columns | auxiliary, copy=False)
    return Reading(
        request.path,
        frame,
        source.locate,
        source.notation,
        notes,
        doubts,
        types,
        frozenset(auxiliary),
    )


def _is_clutter(name: str, column: pd.Series, position: int, request: Request) -> bool:
    """Row numbers that nobody asked for, or an unnamed column that is empty but for notes."""
    if name:
        counter = name_key(name) in _COUNTER_NAMES and not request.asks_for(name)
        return counter and is_whole(column) and bool((column.diff().iloc[1:] == 1).all())
    numbering = is_whole(column) and (position == 0 or column.is_unique)
    return numbering or 2 * column.count() < len(column)
