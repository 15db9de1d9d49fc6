"""Which format a file has, and what to say when it cannot be opened."""

import re
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import pandas as pd
import pyarrow as pa

from bandgate.core.errors import BandgateError, Unfinished, suggest
from bandgate.io.cells import ColumnError
from bandgate.io.columnar import PARQUET_MAGIC, read_arrow, read_parquet
from bandgate.io.decoding import ZIP_MAGIC, decompressed, find_encoding, open_text
from bandgate.io.delimited import read_delimited
from bandgate.io.json_lines import read_json_lines
from bandgate.io.request import Request
from bandgate.io.source import Source, with_joined
from bandgate.io.workbook import is_workbook, read_workbook
from bandgate.study.remote import database_kind

_DAMAGE = (OSError, EOFError, UnicodeError, zlib.error, zipfile.BadZipFile)
_BINARY_SUFFIXES = {".parquet", ".pq", ".arrow", ".feather", ".xlsx"}
_JSON_SUFFIXES = {".json", ".jsonl", ".ndjson"}
_NO_MEMORY = re.compile(
    r"MemoryError|Out of Memory|bad_alloc|alloc\w* (of size|memory|fail)|launch worker thread", re.I
)
_FORMATS = "Save it as Parquet, CSV, TSV, JSON Lines, Arrow or xlsx."


def open_source(request: Request) -> Source:
    """Open a file or a folder. Read its batches within `readable`."""
    with readable(request.path):
        try:
            return _open(request)
        except ColumnError as error:
            typed = (name for name, known in request.types.items() if known.kind == "time")
            absent = (n for n in (*request.times, *typed) if n in error.problems and "," in n)
            if not (joined := {name: re.split(r" *, *", name) for name in absent}):
                raise
        wanted = [part for name in request.wanted for part in joined.get(name, [name])]
        return with_joined(_open(replace(request, wanted=wanted)), joined)


@contextmanager
def readable(path: Path) -> Iterator[None]:
    """Turn whatever the libraries raise about a missing or damaged file into a message."""
    try:
        if not path.exists():
            near = [file.name for file in path.parent.iterdir()] if path.parent.is_dir() else []
            hint = suggest(path.name, near)
            hint = hint if hint.endswith("?") else "Check the path."
            raise BandgateError(f"{path}: there is no such file. {hint}")
        if not (path.is_file() or path.is_dir()):
            raise BandgateError(f"{path}: a pipe or a device cannot be read. Save it to a file.")
        yield
    except PermissionError:
        raise BandgateError(f"{path}: reading it is not permitted. Check its owner.") from None
    except (*_DAMAGE, MemoryError, pa.ArrowException, pd.errors.OutOfBoundsDatetime) as error:
        require_memory(error, path)
        raise BandgateError(
            f"{path}: it is damaged, cut short or inconsistent ({error}). Export it again."
        ) from error


def require_memory(error: Exception, table: object) -> None:
    """Say so if a library's error means that memory ran out, and not that the table is bad."""
    if isinstance(error, MemoryError) or _NO_MEMORY.search(repr(error)):
        raise Unfinished(
            f"{table}: memory ran out while it was being read. Give the process more memory, or "
            "export fewer rows or columns."
        ) from None


def _open(request: Request) -> Source:
    """Choose the format by content, since exports are often misnamed."""
    path = request.path
    if path.is_dir():
        return read_parquet(request)
    with path.open("rb") as file:
        magic = file.read(8)
    if magic.startswith(PARQUET_MAGIC):
        return read_parquet(request)
    if magic.startswith((b"ARROW1", b"\xff\xff\xff\xff")):
        return read_arrow(request, stream=not magic.startswith(b"ARROW1"))
    if magic.startswith(ZIP_MAGIC) and is_workbook(path):
        return read_workbook(request)
    start = next(decompressed(path))[:1024]
    if kind := database_kind(start):
        raise BandgateError(
            f"{path}: it is a {kind} database, which needs a query. Add --query 'select * from "
            f"TABLE', or write in a study: data: {{url: {path.name}, query: select * from TABLE}}"
        )
    if start.startswith((b"\xd0\xcf\x11\xe0", b"%PDF", b"\x80", b"\x89PNG", b"PAR1")):
        raise BandgateError(f"{path}: it is not a table in a known format. {_FORMATS}")
    if start.startswith(b"version https://git-lfs"):
        raise BandgateError(f"{path}: it is a Git LFS pointer. Fetch the data with `git lfs pull`.")
    if start.startswith(b"#separator "):
        raise BandgateError(
            f"{path}: it is a Zeek log, which has `#` lines around its rows. Save it as TSV: "
            "delete those lines, but keep the names that follow `#fields` as the header."
        )
    suffix = path.suffix.lower()
    if suffix in _BINARY_SUFFIXES and start.count(b"\n") + start.count(b"\r") < 2:
        raise BandgateError(f"{path}: it is not a {path.suffix} file, or is damaged. {_FORMATS}")
    encoding = find_encoding(request)
    with open_text(path, encoding) as file:
        opening = "".join(file.read(1024).split())
    if opening.startswith(('{"', "[{", "{}")) or (opening and suffix in _JSON_SUFFIXES):
        return read_json_lines(request, encoding)
    return read_delimited(request, encoding)
