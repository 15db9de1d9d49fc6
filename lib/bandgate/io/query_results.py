"""A query's batches as one Arrow file, in the column types that the reader knows."""

from collections.abc import Iterable, Sequence
from itertools import chain, groupby
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from bandgate.core.errors import BandgateError
from bandgate.io import limits
from bandgate.io.columnar import UNDECLARED

_RESULT = Path("its result")
_NESTED = pa.list_(pa.null())
_WHOLE = pa.decimal128(38, 0)
_INT64_DIGITS = 18
_INTERVAL = np.dtype([("months", "i4"), ("days", "i4"), ("nanoseconds", "i8")])
_DAYS_PER_MONTH, _SECONDS_PER_DAY = 30, 86_400


def write_result(batches: Iterable[pa.RecordBatch], file: Path, *, streamed: bool) -> int:
    """Write the batches, holding one at a time, and count the rows. Unless `streamed`, limit them.

    Where a column's type changes on the way, the file is written again in a type that holds all.
    """
    parts: dict[Path, pa.Schema] = {}
    rows = text = 0
    for _, alike in groupby(map(_plain, batches), lambda batch: batch.schema.serialize()):
        first, part = next(alike), file.with_name(f".{len(parts)}")
        parts[part] = first.schema
        with pa.ipc.new_file(part, first.schema) as writer:
            for batch in chain([first], alike):
                rows += len(batch)
                text += sum(c.nbytes for c in batch.columns if not pa.types.is_primitive(c.type))
                limits.require_shape(_RESULT, 0 if streamed else rows, batch.num_columns)
                limits.require_text_size(_RESULT, 0 if streamed else text)
                writer.write_batch(batch)
    if len(parts) == 1:
        part.rename(file)
        return rows
    schema = pa.schema(map(_common, zip(*parts.values(), strict=True)))
    with pa.ipc.new_file(file, schema) as writer:
        for part in parts:
            with pa.OSFile(str(part)) as stored:
                reader = pa.ipc.open_file(stored)
                for batch in map(reader.get_batch, range(reader.num_record_batches)):
                    arrays = list(map(_cast, batch.columns, schema.types))
                    writer.write_batch(pa.RecordBatch.from_arrays(arrays, schema=schema))
            part.unlink()
    return rows


def _plain(batch: pa.RecordBatch) -> pa.RecordBatch:
    """A table of nothing but text is an imported CSV file, whose types are still to be inferred."""
    arrays = list(map(_plain_cells, batch.schema, batch.columns))
    imported = all(cells.type in (pa.string(), pa.null()) for cells in arrays)
    schema = pa.schema(
        pa.field(
            field.name,
            cells.type,
            metadata=UNDECLARED if imported or field.metadata == UNDECLARED else None,
        )
        for field, cells in zip(batch.schema, arrays, strict=True)
    )
    return pa.RecordBatch.from_arrays(arrays, schema=schema)


def _plain_cells(field: pa.Field, cells: pa.Array) -> pa.Array:
    named = (field.metadata or {}).get(b"POSTGRESQL:type")
    if named == b"money":
        raise BandgateError(
            f"column {field.name!r} has the type money, whose unit depends on the server's locale. "
            "Cast it to numeric in the query."
        )
    if isinstance(cells, pa.ExtensionArray) and cells.type != pa.uuid():
        is_numeric = getattr(cells.type, "type_name", None) == "numeric"
        cells = _numeric(cells.storage) if is_numeric else cells.storage
    if pa.types.is_dictionary(cells.type):
        return cells.dictionary_decode()
    if pa.types.is_interval(cells.type):
        return _seconds(cells)
    return pa.nulls(len(cells), _NESTED) if pa.types.is_nested(cells.type) else cells


def _numeric(text: pa.Array) -> pa.Array:
    """PostgreSQL's `numeric` comes as text. Whole ones keep every digit, since they may be ids."""
    longest = pc.max(pc.binary_length(text)).as_py() or 0
    whole = pc.all(pc.ascii_is_decimal(pc.ascii_ltrim(text, "-"))).as_py()
    if not whole or longest > _WHOLE.precision:
        return text.cast(pa.float64()) if longest else pa.nulls(len(text))
    return text.cast(pa.int64() if longest <= _INT64_DIGITS else _WHOLE)


def _seconds(cells: pa.Array) -> pa.Array:
    """Intervals as the reader gives durations."""
    parts = np.frombuffer(
        cells.buffers()[1] or b"", _INTERVAL, len(cells), cells.offset * _INTERVAL.itemsize
    )
    days = parts["months"] * float(_DAYS_PER_MONTH) + parts["days"]
    seconds = days * _SECONDS_PER_DAY + parts["nanoseconds"] / 1e9
    return pa.array(seconds, mask=cells.is_null().to_numpy(zero_copy_only=False))


def _common(fields: Sequence[pa.Field]) -> pa.Field:
    """A type for all parts of a column: their own, or else a number, or else undeclared text."""
    kinds = {field.type for field in fields} - {pa.null()}
    marks = UNDECLARED if any(field.metadata for field in fields) else None
    if len(kinds) <= 1 or _NESTED in kinds:
        kind = _NESTED if _NESTED in kinds else next(iter(kinds), pa.null())
    elif all(pa.types.is_integer(k) or getattr(k, "scale", None) == 0 for k in kinds):
        kind = _WHOLE
    elif all(
        pa.types.is_integer(k) or pa.types.is_floating(k) or pa.types.is_decimal(k) for k in kinds
    ):
        kind = pa.float64()
    else:
        kind, marks = pa.string(), UNDECLARED
    return pa.field(fields[0].name, kind, metadata=marks)


def _cast(cells: pa.Array, kind: pa.DataType) -> pa.Array:
    if kind == _NESTED or cells.type == pa.null():
        return pa.nulls(len(cells), kind)
    exact = cells.cast(pa.string()) if pa.types.is_decimal(cells.type) else cells
    return exact.cast(kind, safe=False)
