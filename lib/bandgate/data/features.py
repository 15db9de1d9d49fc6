"""Files that hold a model's features and need no label: rows to score, and target rows."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from bandgate.data.encoding import Encoding
from bandgate.data.reading import Reading, read
from bandgate.data.source import Request
from bandgate.errors import BandgateError
from bandgate.study import ReadOptions


def read_features(
    path: Path,
    encoding: Encoding,
    options: ReadOptions,
    columns: Sequence[str] = (),
    keep: Sequence[str] = (),
) -> Reading:
    """Read the encoding's columns with the types that they had in training, and `keep` as typed."""
    wanted = tuple(dict.fromkeys([*encoding.names, *keep]))
    text = (*encoding.text_columns, *(name for name in keep if name not in encoding.names))
    reading = read(
        Request(path, options, columns, wanted, (), text, encoding.number_columns, gap_rows=True)
    )
    reading.require_settled(wanted)
    return reading


def encode(reading: Reading, encoding: Encoding) -> NDArray[np.float32]:
    """The file's rows as learners see them."""
    try:
        return encoding.transform(reading.frame)
    except BandgateError as error:
        raise BandgateError(f"{reading.path}: {error}") from None
