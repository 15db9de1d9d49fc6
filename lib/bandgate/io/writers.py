"""Tables as files, in the format that the suffix names."""

import json
import math
import os
import re
import uuid
import zipfile
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq

from bandgate.core.errors import BandgateError, listing
from bandgate.core.log import log
from bandgate.core.urls import OBJECT_STORES
from bandgate.io import limits
from bandgate.io.cells import is_text, is_time

Frames = Iterable[pd.DataFrame]

MAX_SHEET_ROWS = 1_048_575
MAX_SHEET_COLUMNS = 16_384
MAX_SHEET_TEXT = 32_767

_FORMULA = "^(?:\\s*[=+\\-@\uff1d\uff0b\uff0d\uff20]|[\t\r])"  # the signs' wide forms too
_SIGNED_NUMBER = r"[+-]\d+\.?\d*"
_ROWS_AT_ONCE = 50_000


def check_writable(path: Path | str) -> None:
    """Refuse, before any work is done, a path that `write_table` would refuse."""
    path = Path(path)
    if path.as_posix().partition(":/")[0] in OBJECT_STORES:
        raise BandgateError("The output cannot be a URL. Name a local file, and copy it there.")
    if path.suffix.lower() not in _WRITERS:
        raise BandgateError(
            f"{path}: its suffix names no format. End it with one of {', '.join(_WRITERS)}."
        )
    if path.is_dir():
        raise BandgateError(f"{path}: it is a folder. Name a file.")
    folder = next(folder for folder in path.absolute().parents if folder.exists())
    if not folder.is_dir() or not os.access(folder, os.W_OK):
        raise BandgateError(f"{path}: nothing can be written in {folder}. Choose another place.")


def write_table(frame: pd.DataFrame, path: Path | str) -> None:
    """Write the whole table or nothing. No spreadsheet will take its text for a formula."""
    write_parts([frame], path)


def write_parts(frames: Frames, path: Path | str) -> None:
    """As `write_table`, for one or more frames with the same columns, held one at a time."""
    path = Path(path)
    check_writable(path)
    if path.suffix.lower() == ".xlsx":
        frames = _fitting_a_sheet(frames, path)
    draft = path.with_name(f".{uuid.uuid4().hex}.tmp")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        _WRITERS[path.suffix.lower()](frames, draft)
        draft.replace(path)
    except OSError as error:
        raise BandgateError(f"{path}: it cannot be written ({error}). Choose another.") from error
    finally:
        draft.unlink(missing_ok=True)


def is_as_written(path: Path) -> bool:
    """Whether a readable table bears the marks of the writers here, and of no other program.

    Earlier releases left no signature, so these are the choices in which programs differ.
    """
    match path.suffix.lower():
        case ".parquet":
            stored = pq.read_metadata(path)
            packing = stored.row_group(0).column(0).compression if stored.num_rows else "ZSTD"
            by_arrow = (stored.created_by or "").startswith("parquet-cpp-arrow")
            return by_arrow and packing == "ZSTD" and not pq.read_schema(path).metadata
        case ".arrow" | ".feather":
            with pa.OSFile(str(path)) as file:
                schema = pa.ipc.open_file(file).schema
            return not schema.metadata and pa.string_view() not in schema.types
        case ".xlsx":
            with zipfile.ZipFile(path) as book:
                if "xl/worksheets/sheet1.xml" not in book.namelist():
                    return False
                sheets = re.findall(rb'<sheet [^>]*?name="(.*?)"', book.read("xl/workbook.xml"))
                with book.open("xl/worksheets/sheet1.xml") as sheet:  # others state its size
                    return sheets == [b"Sheet"] and b"<dimension" not in sheet.read(2**12)
    with path.open(encoding="utf-8", errors="replace", newline="") as text:
        line = text.readline(limits.MAX_LINE_BYTES)
    if path.suffix.lower() in (".csv", ".tsv"):
        return line.startswith('"') and line.endswith('"\n')
    return bool(re.match(r'\{"[^"]*": ', line)) and line.isascii()


def _fitting_a_sheet(frames: Frames, path: Path) -> Iterator[pd.DataFrame]:
    rows, cut = 0, set()
    for frame in frames:
        cut |= {n for n, c in frame.items() if is_text(c) and (c.str.len() > MAX_SHEET_TEXT).any()}
        rows += len(frame)
        if rows > MAX_SHEET_ROWS or frame.shape[1] > MAX_SHEET_COLUMNS:
            raise BandgateError(
                f"{path}: a sheet holds {MAX_SHEET_ROWS:,} rows of {MAX_SHEET_COLUMNS:,} columns, "
                "and this table has more. Write CSV or Parquet."
            )
        yield frame
    if cut:
        log.warning(
            "warning: %s: a sheet's cell holds %s characters, so longer ones in %s were cut. "
            "Write CSV or Parquet to keep them whole.",
            *(path, f"{MAX_SHEET_TEXT:,}", listing(sorted(cut))),
        )


def _arrow(frame: pd.DataFrame) -> pa.Table:
    table = pa.Table.from_pandas(frame, preserve_index=False, nthreads=1)
    return table.replace_schema_metadata()


def _write_with(writer: Callable[..., Any], frames: Frames, path: Path) -> None:
    """Write with one of Arrow's writers, which take the first frame's schema."""
    tables = map(_arrow, frames)
    first = next(tables)
    with writer(path, first.schema) as opened:
        for table in chain([first], tables):
            opened.write_table(table)


def _write_delimited(frames: Frames, path: Path, separator: str) -> None:
    options = pyarrow.csv.WriteOptions(delimiter=separator)
    _write_with(
        partial(pyarrow.csv.CSVWriter, write_options=options), map(_without_formulas, frames), path
    )


def _without_formulas(frame: pd.DataFrame) -> pd.DataFrame:
    names = _escaped(pd.Series(frame.columns, dtype="str"))
    columns = {safe: _escaped(frame[name]) for safe, name in zip(names, frame, strict=True)}
    return pd.DataFrame(columns, copy=False)


def _escaped(column: pd.Series) -> pd.Series:
    """Put an apostrophe before text that a spreadsheet would run."""
    if is_time(column):
        return pa.array(column).cast(pa.string()).to_pandas().str.replace(r"\.0+$", "", regex=True)
    if pd.api.types.is_numeric_dtype(column):
        return column
    text = column.astype("str")
    return text.mask(text.str.contains(_FORMULA) & ~text.str.fullmatch(_SIGNED_NUMBER), "'" + text)


def _rows(frame: pd.DataFrame) -> Iterator[dict[str, object]]:
    for batch in _arrow(frame).to_batches(_ROWS_AT_ONCE):
        yield from batch.to_pylist()


def _write_json_lines(frames: Frames, path: Path) -> None:
    """With `json`, because pandas rounds floats to 15 digits."""
    with path.open("w", encoding="utf-8") as file:
        for frame in frames:
            file.writelines(json.dumps(row, default=str) + "\n" for row in _rows(frame))


def _write_sheet(frames: Frames, path: Path) -> None:
    import openpyxl  # slow to import, and most tables are not workbooks
    from openpyxl.cell import WriteOnlyCell
    from openpyxl.cell.cell import ILLEGAL_CHARACTERS_RE

    frames = list(frames)  # a sheet is small, and one that is too long is best refused at once
    book = openpyxl.Workbook(write_only=True)
    sheet = book.create_sheet()

    def cell(value: object) -> object:
        if not isinstance(value, str | float):
            return value
        made = WriteOnlyCell(sheet, ILLEGAL_CHARACTERS_RE.sub("\ufffd", str(value)))
        # Text is never a formula, and a float keeps the digits that openpyxl would round off.
        made.data_type = "n" if isinstance(value, float) and math.isfinite(value) else "s"
        return made

    sheet.append([cell(name) for name in frames[0]])
    for row in chain.from_iterable(map(_rows, frames)):
        sheet.append([cell(value) for value in row.values()])
    book.save(path)


_WRITERS: dict[str, Callable[[Frames, Path], None]] = {
    ".parquet": partial(_write_with, partial(pq.ParquetWriter, compression="zstd")),
    ".csv": partial(_write_delimited, separator=","),
    ".tsv": partial(_write_delimited, separator="\t"),
    ".jsonl": _write_json_lines,
    ".ndjson": _write_json_lines,
    ".arrow": partial(_write_with, pa.ipc.new_file),
    ".feather": partial(_write_with, pa.ipc.new_file),
    ".xlsx": _write_sheet,
}
