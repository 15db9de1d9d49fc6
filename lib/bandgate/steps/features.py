"""Writing a study's history features, for checking them or for use elsewhere."""

from pathlib import Path

import numpy as np
import pandas as pd

from bandgate.core.errors import BandgateError
from bandgate.data.history.tables import require_times
from bandgate.data.history.training import define, study_features
from bandgate.data.loading import read_tables
from bandgate.io.cells import first
from bandgate.io.formats import open_source, readable
from bandgate.io.request import Request
from bandgate.io.writers import check_writable, is_as_written, write_table
from bandgate.study import Study


def history_features(study: Study) -> pd.DataFrame:
    """The `id` and the history features of every row, in the order of `data` and then of `test`."""
    if study.history is None:
        raise BandgateError(
            f"The study {study.name!r} has no `history`. Add one, as in `history: {{by: [card]}}`."
        )
    readings = read_tables(study)
    history = define(study, readings[0])
    if history.label and not any(history.label_values.values()) and len(history.label_values) > 1:
        raise BandgateError(
            f"{readings[0].path}: no value of the label {study.label!r} is the positive one. Set "
            "`positive` to the value that you want to catch."
        )
    for reading in readings:
        require_times(reading, history)
        if study.amount in history.numbers and (bad := np.isinf(reading.frame[study.amount])).any():
            raise BandgateError(
                f"{reading.path}, {reading.locate(first(bad))}: the amount {study.amount!r} is "
                "not a finite number. Correct it, or list it under `read.missing`."
            )
    frames = [reading.frame for reading in readings]
    features = pd.concat(study_features(history, frames), ignore_index=True)
    if study.id:
        ids = pd.concat([frame[study.id] for frame in frames], ignore_index=True)
        features.insert(0, study.id, ids)
    return features


def write_features(study: Study, out: Path) -> tuple[int, int]:
    """Write `history_features`, and give the number of rows and of features."""
    check_writable(out)
    if out.exists() and out.stat().st_size and not _holds_features(out):
        raise BandgateError(
            f"--out {out} holds more than earlier features, and would be lost. Name a new file."
        )
    features = history_features(study)
    write_table(features, out)
    return len(features), features.shape[1] - bool(study.id)


def _holds_features(path: Path) -> bool:
    """It is as it was written, and every column but the first is named as "key: feature"."""
    try:
        names = open_source(Request(path, streamed=True)).names
        with readable(path):
            if not is_as_written(path):
                return False
    except BandgateError:
        return False
    return any(": rows in " in name for name in names) and all(": " in name for name in names[1:])
