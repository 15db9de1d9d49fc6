"""Tables as files, in the format that the suffix names."""

import json
import math
import os
import uuid
from collections.abc import Callable
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq

from bandgate.data.cells import is_time
from bandgate.errors import BandgateError

MAX_SHEET_ROWS = 1_048_575
MAX_SHEET_COLUMNS = 16_384

_FORMULA = r"^(?:\s*[=+\-@]|[\t\r])"
_SIGNED_NUMBER = r"[+-]\d+\.?\d*"
_ROWS_AT_ONCE = 50_000


def check_writable(path: Path | str) -> None:
    """Refuse, before any work is done, a path that `write_table` would refuse."""
    path = Path(path)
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
    path = Path(path)
    check_writable(path)
    if path.suffix.lower() == ".xlsx" and (
        len(frame) > MAX_SHEET_ROWS or frame.shape[1] > MAX_SHEET_COLUMNS
    ):
        raise BandgateError(
            f"{path}: a sheet holds {MAX_SHEET_ROWS:,} rows of {MAX_SHEET_COLUMNS:,} columns, and "
            f"this table has {len(frame):,} of {frame.shape[1]:,}. Write CSV or Parquet."
        )
    draft = path.with_name(f".{uuid.uuid4().hex}.tmp")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        _WRITERS[path.suffix.lower()](frame, draft)
        draft.replace(path)
    except OSError as error:
        raise BandgateError(f"{path}: it cannot be written ({error}). Choose another.") from error
    finally:
        draft.unlink(missing_ok=True)


def _arrow(frame: pd.DataFrame) -> pa.Table:
    return pa.Table.from_pandas(frame, preserve_index=False).replace_schema_metadata()


def _write_arrow(frame: pd.DataFrame, path: Path) -> None:
    table = _arrow(frame)
    with pa.ipc.new_file(path, table.schema) as writer:
        writer.write_table(table)


def _write_delimited(frame: pd.DataFrame, path: Path, separator: str) -> None:
    safe = pd.DataFrame({at: _defused(frame[name]) for at, name in enumerate(frame)}, copy=False)
    names = _defused(pd.Series(frame.columns, dtype="str")).tolist()
    options = pyarrow.csv.WriteOptions(delimiter=separator)
    pyarrow.csv.write_csv(_arrow(safe).rename_columns(names), path, options)


def _defused(column: pd.Series) -> pd.Series:
    """Put an apostrophe before text that a spreadsheet would run."""
    if is_time(column):
        return column.astype("str")
    if pd.api.types.is_numeric_dtype(column):
        return column
    text = column.astype("str")
    return text.mask(text.str.contains(_FORMULA) & ~text.str.fullmatch(_SIGNED_NUMBER), "'" + text)


def _write_json_lines(frame: pd.DataFrame, path: Path) -> None:
    """With `json`, because pandas rounds floats to 15 digits."""
    with path.open("w", encoding="utf-8") as file:
        for batch in _arrow(frame).to_batches(_ROWS_AT_ONCE):
            file.writelines(json.dumps(row, default=str) + "\n" for row in batch.to_pylist())


def _write_sheet(frame: pd.DataFrame, path: Path) -> None:
    import openpyxl  # slow to import, and most tables are not workbooks
    from openpyxl.cell import WriteOnlyCell
    from openpyxl.cell.cell import ILLEGAL_CHARACTERS_RE

    book = openpyxl.Workbook(write_only=True)
    sheet = book.create_sheet()

    def cell(value: object) -> object:
        if not isinstance(value, str | float):
            return value
        made = WriteOnlyCell(sheet, ILLEGAL_CHARACTERS_RE.sub("\ufffd", str(value)))
        # Text is never a formula, and a float keeps the digits that openpyxl would round off.
        made.data_type = "n" if isinstance(value, float) and math.isfinite(value) else "s"
        return made

    sheet.append([cell(name) for name in frame])
    for batch in _arrow(frame).to_batches(_ROWS_AT_ONCE):
        for row in batch.to_pylist():
            sheet.append([cell(value) for value in row.values()])
    book.save(path)


_WRITERS: dict[str, Callable[[pd.DataFrame, Path], None]] = {
    ".parquet": lambda frame, path: pq.write_table(_arrow(frame), path, compression="zstd"),
    ".csv": lambda frame, path: _write_delimited(frame, path, ","),
    ".tsv": lambda frame, path: _write_delimited(frame, path, "\t"),
    ".jsonl": _write_json_lines,
    ".ndjson": _write_json_lines,
    ".arrow": _write_arrow,
    ".feather": _write_arrow,
    ".xlsx": _write_sheet,
}
