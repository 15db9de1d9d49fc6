"""The one reader behind every command."""

import hashlib
import lzma
import os
import zipfile
import zlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import pandas as pd
import pyarrow as pa

from bandgate.data.cells import CellError, as_text, is_text, is_time
from bandgate.data.columnar import PARQUET_MAGIC, folder_files, read_arrow, read_parquet
from bandgate.data.columns import (
    from_arrow,
    inferred,
    is_whole,
    require_short_cells,
    without_markers,
)
from bandgate.data.delimited import read_delimited
from bandgate.data.json_lines import read_json_lines
from bandgate.data.names import name_key
from bandgate.data.numbers import Notation, to_numbers
from bandgate.data.source import Request, Source
from bandgate.data.streams import find_encoding, open_bytes, open_text
from bandgate.data.workbook import is_workbook, read_workbook
from bandgate.digests import file_digest
from bandgate.errors import BandgateError, listing, suggest

_DAMAGE = (OSError, EOFError, UnicodeError, zlib.error, lzma.LZMAError, zipfile.BadZipFile)
_BINARY_SUFFIXES = {".parquet", ".pq", ".arrow", ".feather", ".xlsx"}
_JSON_SUFFIXES = {".json", ".jsonl", ".ndjson"}
_COUNTER_NAMES = {"index", "level_0", "row", "row_number", "rownum", "#", "...1"}
_FORMATS = "Save it as Parquet, CSV, TSV, JSON Lines, Arrow or xlsx."


@dataclass(frozen=True, slots=True)
class Reading:
    """A table, and what else reading it brought to light.

    `locate` names the place of a row, as in "line 7". `notes` say what was skipped or assumed,
    and quote no cell. `doubts` are about columns that stayed text though they seem to be numbers
    or times: whoever needs such a column calls `require_settled`.
    """

    path: Path
    frame: pd.DataFrame
    locate: Callable[[int], str]
    notation: Notation
    notes: tuple[str, ...]
    doubts: Mapping[str, CellError]

    def error(self, name: str, cause: CellError) -> BandgateError:
        """The error for a bad cell in the column `name`."""
        return BandgateError(f"{self.path}, {cause.explain(self.frame[name], self.locate)}")

    def require_settled(self, names: Sequence[str]) -> None:
        """Refuse to go on if one of these columns is in doubt."""
        for name in names:
            if name in self.doubts:
                raise self.error(name, self.doubts[name])


def read_settled(request: Request) -> Reading:
    """As `read`, refusing a wanted column that is in doubt."""
    reading = read(request)
    reading.require_settled(request.wanted)
    return reading


def read(request: Request) -> Reading:
    """Read a table of any supported format as numbers, text and times, in the file's row order."""
    columns: dict[str, pd.Series] = {}
    doubts: dict[str, CellError] = {}
    left_out: list[str] = []
    with _readable(request.path):
        source = _open(request)
        for at, (name, array) in enumerate(zip(source.names, source.arrays, strict=True)):
            shown = name or f"column {at + 1}"
            column, doubt = _convert(array, shown, request, source)
            if column is None and name in request.wanted:
                raise BandgateError(
                    f"{request.path}: column {name!r} holds {array.type}, not one value in each "
                    "row. Export it as numbers or text."
                )
            if column is None or _is_clutter(name, column, at, request):
                left_out.append(shown)
                continue
            columns[shown] = column.copy()  # a view of Arrow's memory would be read-only
            if doubt:
                doubts[shown] = doubt
            del array, column
            pa.default_memory_pool().release_unused()
    notes = source.notes
    if left_out:
        notes += (f"Left out {listing(left_out)}: row numbers, unnamed notes or nested values.",)
    frame = pd.DataFrame(columns, copy=False)
    return Reading(request.path, frame, source.locate, source.notation, notes, doubts)


def digest(path: Path | str) -> str:
    """SHA-256 of a file's bytes, or of the relative names and the bytes of a folder's files."""
    path = Path(path)
    with _readable(path):
        if not path.is_dir():
            return file_digest(path)
        parts = (f"{file.relative_to(path)}\0{digest(file)}\0" for file in folder_files(path))
        return hashlib.sha256(os.fsencode("".join(parts))).hexdigest()


@contextmanager
def _readable(path: Path) -> Iterator[None]:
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
    except (*_DAMAGE, pa.ArrowException, pd.errors.OutOfBoundsDatetime) as error:
        raise BandgateError(
            f"{path}: it is damaged, cut short or inconsistent ({error}). Export it again."
        ) from error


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
    if magic.startswith(b"PK\x03\x04") and is_workbook(path):
        return read_workbook(request)
    with open_bytes(path) as stream:
        start = stream.read(1024)
    if start.startswith((b"\xd0\xcf\x11\xe0", b"%PDF", b"SQLite", b"\x80", b"\x89PNG", b"PAR1")):
        raise BandgateError(f"{path}: it is not a table in a known format. {_FORMATS}")
    if start.startswith(b"version https://git-lfs"):
        raise BandgateError(f"{path}: it is a Git LFS pointer. Fetch the data with `git lfs pull`.")
    suffix = path.suffix.lower()
    if suffix in _BINARY_SUFFIXES and start.count(b"\n") + start.count(b"\r") < 2:
        raise BandgateError(f"{path}: it is not a {path.suffix} file, or is damaged. {_FORMATS}")
    encoding = find_encoding(path, request.options.encoding)
    with open_text(path, encoding) as file:
        opening = "".join(file.read(1024).split())
    if opening.startswith(('{"', "[{", "{}")) or (opening and suffix in _JSON_SUFFIXES):
        return read_json_lines(request, encoding)
    return read_delimited(request, encoding)


def _convert(
    array: pa.ChunkedArray, name: str, request: Request, source: Source
) -> tuple[pd.Series | None, CellError | None]:
    """The column in its final type, and the doubt about it if that kept it as text."""
    options, keep = request.options, request.keeps_text(name)
    column = from_arrow(array, options, text=keep)
    if column is None:
        return None, None
    try:
        if is_text(column):
            require_short_cells(column)
        if name in request.numbers and (is_text(column) or is_time(column)):
            column = as_text(column)
            return without_markers(to_numbers(column, source.notation), options), None
    except CellError as error:
        message = error.explain(column.rename(name), source.locate)
        raise BandgateError(f"{request.path}, {message}") from None
    if keep or not is_text(column):
        return column, None
    try:
        return inferred(column, None if name in source.declared else source.notation, options), None
    except CellError as doubt:
        return column, doubt


def _is_clutter(name: str, column: pd.Series, position: int, request: Request) -> bool:
    """Row numbers that nobody asked for, or an unnamed column that is empty but for notes."""
    if name:
        asked = name in (*request.wanted, *request.optional, *request.numbers)
        counter = name_key(name) in _COUNTER_NAMES and not asked and is_whole(column)
        return counter and bool((column.diff().iloc[1:] == 1).all())
    numbering = is_whole(column) and (position == 0 or column.is_unique)
    return numbering or 2 * column.count() < len(column)
