"""JSON Lines: one object on each line. The keys of inner objects become `outer.inner` columns."""

import json
from collections.abc import Iterator
from itertools import islice
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.json

from bandgate.data import limits
from bandgate.data.grid import HEAD_ROWS
from bandgate.data.numbers import EXACT_BELOW, Notation
from bandgate.data.source import Request, Source, drain
from bandgate.data.streams import line_blocks, open_text
from bandgate.errors import BandgateError

_MAX_DEPTH = 20


def read_json_lines(request: Request, encoding: str) -> Source:
    """Read the objects as rows. A key that an object lacks is a gap."""
    table = _as_typed(request, encoding)
    if table is None:
        table = _as_text(request, encoding)

    def locate(row: int) -> str:
        return f"line {next(islice(_lines(request, encoding), row, None))[0]:,}"

    names = request.names(table.column_names)
    strings = (column for column in table.columns if pa.types.is_string(column.type))
    sample = (cell for column in strings for cell in column[:HEAD_ROWS].drop_null().to_pylist())
    return Source(names, drain(table.columns), locate, Notation.of(request.options.decimal, sample))


def _as_typed(request: Request, encoding: str) -> pa.Table | None:
    """Arrow's quick reading of flat objects whose keys keep their types, or None."""
    tables, rows = [], 0
    try:
        for block in line_blocks(request.path, encoding):
            if block.count(b"{") + block.count(b"[") > block.count(b"\n") + 1:
                return None  # nested, perhaps deeply enough to overflow Arrow's stack
            table = _parse(block, as_text=[])
            # Arrow drops the zones of the times that it recognises.
            if times := [field.name for field in table.schema if pa.types.is_timestamp(field.type)]:
                table = _parse(block, times).select(table.column_names)
            if not all(_is_faithful(column) for column in table.columns):
                return None
            tables.append(table)
            rows += table.num_rows
            limits.require_shape(request.path, rows, table.num_columns)
        return pa.concat_tables(tables, promote_options="permissive")
    except (pa.ArrowInvalid, pa.ArrowTypeError):
        return None


def _parse(block: bytes, as_text: list[str]) -> pa.Table:
    whole = pyarrow.json.ReadOptions(use_threads=False, block_size=len(block) + 1)
    schema = pa.schema([(name, pa.string()) for name in as_text])
    parsing = pyarrow.json.ParseOptions(explicit_schema=schema)
    return pyarrow.json.read_json(pa.BufferReader(block), whole, parsing)


def _is_faithful(column: pa.ChunkedArray) -> bool:
    """Not nested, and no long identifier that became a float."""
    if pa.types.is_floating(column.type):
        return (pc.max(pc.abs(column)).as_py() or 0) < EXACT_BELOW
    return not pa.types.is_nested(column.type)


def _as_text(request: Request, encoding: str) -> pa.Table:
    columns: dict[str, list[str | None]] = {}
    as_written = Notation.of(request.options.decimal).write
    for row, (line, text) in enumerate(_lines(request, encoding)):
        try:
            found = json.loads(text, parse_float=as_written, parse_int=str, parse_constant=str)
            cells = dict(_flattened(found.items()))
        except (ValueError, AttributeError, RecursionError):
            raise BandgateError(
                f"{request.path}, line {line:,}: it is not one whole JSON object, at most "
                f"{_MAX_DEPTH} levels deep. Save the table as JSON Lines, one object on each line."
            ) from None
        columns |= {name: [None] * row for name in cells if name not in columns}
        for name, column in columns.items():
            column.append(cells.get(name))
        limits.require_shape(request.path, row + 1, len(columns))
    return pa.table({name: pa.array(cells, pa.string()) for name, cells in columns.items()})


def _flattened(items: Any, prefix: str = "", depth: int = 1) -> Iterator[tuple[str, str | None]]:
    if depth > _MAX_DEPTH:
        raise RecursionError
    for key, value in items:
        if isinstance(value, dict):
            yield from _flattened(value.items(), f"{prefix}{key}.", depth + 1)
        else:
            yield prefix + key, value if isinstance(value, str | None) else json.dumps(value)


def _lines(request: Request, encoding: str) -> Iterator[tuple[int, str]]:
    with open_text(request.path, encoding) as file:
        yield from ((line, text) for line, text in enumerate(file, start=1) if text.strip())
