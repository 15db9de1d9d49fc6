"""Scoring a file with a model folder."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import pandas as pd

from bandgate.data.reading import read_table
from bandgate.data.writing import check_writable, write_table
from bandgate.errors import BandgateError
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
    if out.exists() and file.exists() and out.samefile(file):
        raise BandgateError(f"--out {out} is the file to be scored. Name a new file.")
    if taken := {"score", "alert"}.intersection(keep):
        raise BandgateError(f"--keep: the output has its own {taken.pop()!r}. Rename that column.")
    check_writable(out)
    settings = model.card.read.model_dump() | dict(read or {})
    features = model.encoding.names
    frame = read_table(
        file,
        options=validate(ReadOptions, settings, lambda _: "--read"),
        columns=tuple(columns),
        wanted=tuple(dict.fromkeys([*features, *keep])),
        text=(*model.encoding.text_columns, *(name for name in keep if name not in features)),
    )
    try:
        predicted = model.predict(frame)
    except BandgateError as error:
        raise BandgateError(f"{file}: {error}") from None
    scored = pd.concat([frame[list(dict.fromkeys(keep))].reset_index(drop=True), predicted], axis=1)
    write_table(scored, out)
    return scored
