"""Parquet files and folders, and Arrow files: formats that state their columns' types."""

import os
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path, PurePath

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.dataset as ds
import pyarrow.parquet as pq

from bandgate.core.errors import BandgateError
from bandgate.io import limits
from bandgate.io.request import Request
from bandgate.io.source import Batch, Source, conformed

PARQUET_MAGIC = b"PAR1"
UNDECLARED = {b"bandgate": b"undeclared"}
"""The metadata of an Arrow column of text whose type is to be inferred, as in a CSV file."""

_TABLE_LOGS = {
    "a Delta": r"_delta_log",
    "a Hudi": r"\.hoodie.*",
    "an Iceberg": r".+\.metadata\.json",
}
_VIEWS = {pa.string_view().id: pa.large_string(), pa.binary_view().id: pa.large_binary()}
_INT96_UNIT = "us"  # nanoseconds, the default, wrap around after the year 2262
_CELLS_PER_PASS = 2_000_000
_BUFFER_BYTES = 2**16
_ORDINARY_CELL_BYTES = 100
_PANDAS_INDEX = re.compile(r"__index_level_\d+__")

_ReadBatches = Callable[[pa.Schema, int], Iterator[Batch]]
"""Reads these columns from the first row on, about so many rows at a time."""


def folder_files(folder: Path) -> list[Path]:
    """The files that make up a folder's content."""
    return sorted(_files(folder, {folder.resolve()}))


def _files(folder: Path, roots: set[Path]) -> Iterator[Path]:
    """A link to a folder is followed, unless that would repeat rows."""
    for entry in sorted(each for each in folder.iterdir() if is_content(PurePath(each.name))):
        if not entry.exists():
            raise BandgateError(f"{entry}: it links to nothing. Restore its rows, or delete it.")
        if entry.is_file():
            yield entry
        elif entry.is_dir() and not entry.is_symlink():
            yield from _files(entry, roots)
        elif entry.is_dir():
            target = entry.resolve()
            if not any(target.is_relative_to(at) or at.is_relative_to(target) for at in roots):
                roots.add(target)
                yield from _files(entry, roots)


def is_content(relative: PurePath) -> bool:
    """Whether a file of a folder is neither hidden nor a marker such as `_SUCCESS`."""
    return not any(re.fullmatch(r"\..*|_[^=]*", part) for part in relative.parts)


def require_no_log(entries: Iterable[PurePath], where: str = "") -> None:
    """Refuse a folder whose entries include the log that says which of its files are current."""
    names = {part for entry in entries for part in entry.parts}
    for kind, log in _TABLE_LOGS.items():
        if any(re.fullmatch(log, name) for name in names):
            raise BandgateError(
                f"{where}this is {kind} table, whose folder also holds deleted rows. "
                "Export it as plain Parquet."
            )


def read_parquet(request: Request) -> Source:
    """Read one Parquet file, or all below a folder, where `key=value` folders add columns."""
    path = request.path
    _register_pandas_types()
    files = _parts(path) if path.is_dir() else [path]
    stored = pa.unify_schemas(
        [_plain_schema(request, _parquet_schema(file)) for file in files],
        promote_options="permissive",
    )
    folders = (part for file in files for part in file.relative_to(path).parts[:-1])
    keys = dict.fromkeys(part.partition("=")[0] for part in folders if "=" in part)
    added = pa.schema([(key, pa.string()) for key in keys if key not in stored.names])
    partitioning = ds.partitioning(added, flavor="hive")

    def batches(schema: pa.Schema, rows: int) -> Iterator[Batch]:
        for file in files:
            place = ds.get_partition_keys(partitioning.parse(file.relative_to(path).as_posix()))
            for batch in _parquet_batches(file, schema.names, rows):
                for key in place.keys() & schema.names:
                    value = pa.scalar(place[key], pa.string())
                    batch = batch.append_column(key, pa.repeat(value, len(batch)))
                yield conformed(batch, schema)

    rows = sum(pq.read_metadata(file).num_rows for file in files)
    return _source(request, pa.unify_schemas([stored, added]), rows, batches, len(stored))


def read_arrow(request: Request, *, stream: bool) -> Source:
    """Read an Arrow file (Feather) or a saved Arrow stream."""
    path = request.path

    def stored_batches(names: Sequence[str]) -> Iterator[pa.RecordBatch]:
        options = pa.ipc.IpcReadOptions(included_fields=list(map(whole.get_field_index, names)))
        with pa.OSFile(str(path)) as file:
            reader = opener(file, options=options)
            found = reader if stream else map(reader.get_batch, range(reader.num_record_batches))
            for batch in found:
                yield pa.record_batch(list(map(_without_views, batch.columns)), batch.schema.names)

    def batches(schema: pa.Schema, rows: int) -> Iterator[Batch]:
        for batch in _bounded(path, stored_batches(schema.names)):
            for start in range(0, len(batch), rows):
                yield conformed(batch.slice(start, rows), schema)

    _register_pandas_types()
    opener = pa.ipc.open_stream if stream else pa.ipc.open_file
    try:
        with pa.OSFile(str(path)) as file:
            stored = opener(file).schema
    except TypeError:  # pandas cannot read back the categories that `cut` makes
        raise BandgateError(
            f"{path}: it has a type that Arrow cannot load, such as categories of intervals. "
            "Export that column as text."
        ) from None
    whole = _plain_schema(request, stored)
    rows = sum(map(len, stored_batches(whole.names[:1])))
    source = _source(request, whole, rows, batches, len(whole))
    marked = (
        name for name, f in zip(source.names, stored, strict=False) if f.metadata == UNDECLARED
    )
    return replace(source, declared=source.declared.difference(marked))


def _parts(folder: Path) -> list[Path]:
    whole = folder.resolve()  # which may be one partition of a table
    above = (log for at in whole.parents for log in (at / "_delta_log", at / ".hoodie"))
    beside = (at.with_name("metadata") for at in (whole, *whole.parents) if at.name == "data")
    icebergs = (log for at in beside for log in at.glob("*.metadata.json"))
    logs = (*whole.rglob("*"), *filter(os.path.isdir, above), *icebergs)
    require_no_log((PurePath(log.name) for log in logs), f"{folder}: ")
    files = folder_files(folder)
    for file in files:
        with file.open("rb") as stream:
            if stream.read(len(PARQUET_MAGIC)) != PARQUET_MAGIC:
                raise BandgateError(
                    f"{folder}: a folder must hold only Parquet files, and {file.name!r} is none. "
                    "Move it away, or name the file to read."
                )
    if not files:
        raise BandgateError(f"{folder}: the folder holds no Parquet file. Name the file to read.")
    return files


def _register_pandas_types() -> None:
    """Until pandas has converted a period, Arrow takes stored periods for plain integers."""
    pa.array(pd.array([], "period[D]"))


def _without_views(cells: pa.Array) -> pa.Array:
    """Arrow cannot expand a dictionary of views, which is how Polars stores categories."""
    if pa.types.is_dictionary(cells.type) and (kind := _VIEWS.get(cells.type.value_type.id)):
        return pa.DictionaryArray.from_arrays(cells.indices, cells.dictionary.cast(kind))
    return cells


def _parquet_schema(path: Path) -> pa.Schema:
    with pq.ParquetFile(path, coerce_int96_timestamp_unit=_INT96_UNIT) as file:
        return file.schema_arrow


def _plain_schema(request: Request, schema: pa.Schema) -> pa.Schema:
    """A file's schema without dictionaries, which may differ from one part to the next."""
    request.require_shape(0, len(schema))
    if len(set(schema.names)) < len(schema):
        request.names(schema.names)
    kinds = (kind.value_type if pa.types.is_dictionary(kind) else kind for kind in schema.types)
    return pa.schema(zip(schema.names, (_VIEWS.get(k.id, k) for k in kinds), strict=True))


def _parquet_batches(path: Path, names: Sequence[str], rows: int) -> Iterator[pa.RecordBatch]:
    """Repeated text comes as a dictionary, so that its size is known before it is expanded."""
    metadata, asked = pq.read_metadata(path), set(names)
    text = {
        at: column.path
        for at, column in enumerate(metadata.schema)
        if column.physical_type == "BYTE_ARRAY" and column.path in asked
    }
    groups = map(metadata.row_group, range(metadata.num_row_groups))
    sizes = (group.column(at).total_uncompressed_size for group in groups for at in text)
    limits.require_unpacked_size(path, sum(sizes))
    with pq.ParquetFile(
        path,
        metadata=metadata,
        read_dictionary=list(text.values()),
        buffer_size=_BUFFER_BYTES,
        pre_buffer=False,
        coerce_int96_timestamp_unit=_INT96_UNIT,
    ) as file:
        present = [name for name in file.schema_arrow.names if name in asked]
        yield from _bounded(path, file.iter_batches(rows, columns=present, use_threads=False))


def _bounded(path: Path, batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    """Refuse a file that repeats long texts until a few bytes of it would fill the memory."""
    size = 0
    for batch in batches:
        size += sum(max(_text_bytes(c) - _ORDINARY_CELL_BYTES * len(c), 0) for c in batch.columns)
        limits.require_unpacked_size(path, size)
        yield batch


def _text_bytes(cells: pa.Array) -> int:
    """The size of an array's text, once any dictionary is expanded."""
    is_coded = pa.types.is_dictionary(cells.type)
    values = cells.dictionary if is_coded else cells
    if values.type not in (pa.string(), pa.large_string(), pa.binary(), pa.large_binary()):
        return 0
    lengths = pc.binary_length(values)
    return int(pc.sum(lengths.take(cells.indices) if is_coded else lengths).as_py() or 0)


def _source(
    request: Request, whole: pa.Schema, rows: int, read: _ReadBatches, declared: int
) -> Source:
    """A table of known shape, of whose columns the first `declared` have stated types."""
    # pandas stores a frame's unnamed index, which its user never sees as a column.
    hidden = {name for name in whole.names if _PANDAS_INDEX.fullmatch(name)} - {*request.wanted}
    fields = [field for field in whole if field.name not in hidden]
    request.require_shape(rows, len(fields))
    names = request.names([field.name for field in fields])

    def batches(chosen: Sequence[int]) -> Iterator[Batch]:
        schema = pa.schema(fields[at] for at in chosen)
        if not rows:  # one empty batch, which still shows the types
            return iter([conformed(schema.empty_table(), schema)])
        return read(schema, max(limits.BATCH_CELLS // len(chosen), 1))

    return Source(
        names,
        batches,
        notation=request.notation(),
        declared=frozenset(names[: declared - len(hidden)]),
        columns_per_pass=max(_CELLS_PER_PASS // max(rows, 1), 1),
    )
