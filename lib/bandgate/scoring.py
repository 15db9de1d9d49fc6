"""Scoring a file with a model folder."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

import pandas as pd

from bandgate.data.features import encode, read_features
from bandgate.data.writing import check_writable, write_table
from bandgate.errors import BandgateError
from bandgate.progress import log
from bandgate.serving import Model
from bandgate.study import ReadOptions
from bandgate.study.files import validate


def score_file(
    model: Model,
    file: Path,
    out: Path,
    *,
    keep: Sequence[str] = (),
    columns: Sequence[str] = (),
    read: Mapping[str, str] | None = None,
) -> pd.DataFrame:
    """Write the columns in `keep`, `score` and `alert` for each row, and return them.

    The file is read with the study's `read` settings, except those that `read` replaces.
    """
    if taken := {"score", "alert"}.intersection(keep):
        raise BandgateError(f"--keep: the output has its own {taken.pop()!r}. Rename that column.")
    check_writable(out)
    settings = model.card.read.model_dump() | dict(read or {})
    options = validate(ReadOptions, settings, lambda _: "--read")
    _require_replaceable(out, file, model, options)
    reading = read_features(file, model.encoding, options, tuple(columns), keep)
    for note in reading.notes:
        log.info("%s", note)
    if len(reading.frame) > 1:
        for name in (name for name in model.encoding.names if not reading.frame[name].count()):
            log.warning("warning: %r is blank in every row. Check the export that fills it.", name)
    kept = reading.frame[list(dict.fromkeys(keep))].reset_index(drop=True)
    scored = pd.concat([kept, model.predict(encode(reading, model.encoding))], axis=1)
    write_table(scored, out)
    return scored


def _require_replaceable(out: Path, file: Path, model: Model, options: ReadOptions) -> None:
    """Earlier scores may be replaced, but not a table of the user's rows."""
    if not out.exists():
        return
    is_data = file.exists() and out.samefile(file)
    with suppress(BandgateError):
        columns = list(read_features(out, model.encoding, options).frame)
        is_data |= columns[-2:] != ["score", "alert"]
    if is_data:
        raise BandgateError(
            f"--out {out} holds rows of data, which would be lost. Name a new file."
        )
