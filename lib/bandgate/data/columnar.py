"""Parquet files and folders, and Arrow files: formats that state their columns' types."""

import re
from collections.abc import Iterator
from pathlib import Path

import pyarrow as pa
import pyarrow.dataset as ds
import pyarrow.parquet as pq

from bandgate.data import limits
from bandgate.data.numbers import Notation
from bandgate.data.source import Request, Source, drain, row_number
from bandgate.errors import BandgateError

PARQUET_MAGIC = b"PAR1"

_CELLS_AT_ONCE = 10_000_000
_PANDAS_INDEX = re.compile(r"__index_level_\d+__")


def folder_files(folder: Path) -> list[Path]:
    """The files that make up a folder's content, without markers such as `_SUCCESS`."""
    return sorted(
        path
        for path in folder.rglob("*")
        if path.is_file()
        and not any(p.startswith(("_", ".")) for p in path.relative_to(folder).parts)
    )


def read_parquet(request: Request) -> Source:
    """Read one Parquet file, or all below a folder, where `key=value` folders add columns."""
    path = request.path
    files = _parts(path) if path.is_dir() else [path]
    stored = pa.unify_schemas(
        [_plain_schema(request, file) for file in files], promote_options="permissive"
    )
    folders = (part for file in files for part in file.relative_to(path).parts[:-1])
    keys = dict.fromkeys(part.partition("=")[0] for part in folders if "=" in part)
    added = pa.schema([(key, pa.string()) for key in keys if key not in stored.names])
    dataset = ds.dataset(
        [str(file) for file in files],
        schema=pa.unify_schemas([stored, added]),
        format="parquet",
        partitioning=ds.partitioning(added, flavor="hive"),
        partition_base_dir=str(path),
    )
    return _source(request, dataset, declared=len(stored))


def read_arrow(request: Request, *, stream: bool) -> Source:
    """Read an Arrow file (Feather) or a saved Arrow stream."""
    if stream:
        with request.path.open("rb") as file:
            dataset = ds.dataset(pa.ipc.open_stream(file).read_all())
    else:
        dataset = ds.dataset(request.path, format="ipc")
    return _source(request, dataset, declared=len(dataset.schema))


def _parts(folder: Path) -> list[Path]:
    if (folder / "_delta_log").exists():
        raise BandgateError(
            f"{folder}: this is a Delta table, whose folder also holds deleted rows. "
            "Export it as plain Parquet."
        )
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


def _plain_schema(request: Request, file: Path) -> pa.Schema:
    """A file's schema without dictionaries, which may differ from one part to the next."""
    schema = pq.read_schema(file)
    limits.require_shape(request.path, 0, len(schema))
    if len(set(schema.names)) < len(schema):
        request.names(schema.names)
    return pa.schema(
        (f.name, f.type.value_type if pa.types.is_dictionary(f.type) else f.type) for f in schema
    )


def _source(request: Request, dataset: ds.Dataset, declared: int) -> Source:
    # pandas stores a frame's unnamed index, which its user never sees as a column.
    hidden = {n for n in dataset.schema.names if _PANDAS_INDEX.fullmatch(n)} - {*request.wanted}
    stored, rows = [n for n in dataset.schema.names if n not in hidden], dataset.count_rows()
    limits.require_shape(request.path, rows, len(stored))
    names = request.names(stored)
    step = max(1, _CELLS_AT_ONCE // max(rows, 1))

    def arrays() -> Iterator[pa.ChunkedArray]:
        for start in range(0, len(stored), step):
            some = stored[start : start + step]
            yield from drain(dataset.to_table(columns=some, use_threads=False).columns)

    notation = Notation.of(request.options.decimal)
    return Source(names, arrays(), row_number, notation, frozenset(names[: declared - len(hidden)]))
