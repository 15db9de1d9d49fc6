"""Tables that hold a model's features and need no label, read with the model's column types."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from bandgate.data.encoding import MAX_CODES, MIN_CATEGORY_ROWS, Encoding
from bandgate.io.arrow import from_arrow, to_arrow
from bandgate.io.cells import CellError, ColumnError, is_text
from bandgate.io.chunked import read_in_parts
from bandgate.io.column_types import TimeType, infer_type, is_whole
from bandgate.io.numbers import Notation, compacted
from bandgate.io.reader import Reading, read_frame
from bandgate.io.request import Request
from bandgate.io.times import to_times
from bandgate.study import ReadOptions, Study

IN_MEMORY = Path("The input")


@dataclass(frozen=True, slots=True)
class Target:
    """A study's `target` rows, and codes for their group or else their day, if the file has it."""

    features: NDArray[np.float32]
    clusters: NDArray[np.intp] | None


def read_target(study: Study, encoding: Encoding) -> Target:
    """Read and encode the target rows. Any label that they carry is never looked at."""
    assert study.target is not None
    together = study.group or study.time
    optional = [together] if together else []
    request = features_request(
        Path(study.target), encoding, study.read, study.columns, optional=optional
    )
    reading = read_features(request, encoding)
    features = encode(reading, encoding)
    if together not in reading.frame:
        return Target(features, None)
    column = reading.frame[together]
    try:
        keys = column if study.group else to_times(column, study.read).dt.floor("D")
    except CellError as error:
        raise reading.error(column.name, error) from None
    return Target(features, pd.factorize(keys, use_na_sentinel=False)[0])


def features_request(
    path: Path,
    encoding: Encoding,
    options: ReadOptions,
    columns: Sequence[str] = (),
    keep: Sequence[str] = (),
    optional: Sequence[str] = (),
) -> Request:
    """Ask for the encoding's columns with the types that they had in training, and others as typed.

    The columns in `keep` must exist, and those in `optional` need not.
    """
    types = encoding.inputs
    wanted = tuple(dict.fromkeys([*types, *keep]))
    text = [name for name in (*keep, *optional) if name not in types]
    gap_rows = len(wanted) == len(types)  # a row with no identifier either is only layout
    return Request(
        path, options, columns, wanted, optional, text, (), types, gap_rows, verbatim=text
    )


def read_features(request: Request, encoding: Encoding) -> Reading:
    """The requested columns whole. Numbers that go straight to a learner are held in float32."""
    exact = {name for stage in encoding.transforms for name in stage.inputs} | {*request.optional}

    def held(name: str, column: pd.Series) -> pd.Series:
        compact = column.dtype == "float64" and name not in exact
        return pd.Series(compacted(column.to_numpy()), copy=False) if compact else column

    def join(parts: Iterator[Reading]) -> Reading:
        pieces: dict[str, list[pd.Series]] = {}
        rows = 0
        for part in parts:
            rows += len(part.frame)
            request.require_shape(rows, part.frame.shape[1])
            for name, column in part.frame.items():
                pieces.setdefault(name, []).append(held(name, column))
        whole = {name: pd.concat(pieces.pop(name), ignore_index=True) for name in list(pieces)}
        start, last = rows - len(part.frame), part.locate
        frame = pd.DataFrame(whole, copy=False)
        return replace(part, frame=frame, locate=lambda row: last(row - start))

    return read_in_parts(request, join)


def read_rows(rows: pd.DataFrame, encoding: Encoding, options: ReadOptions) -> Reading:
    """The encoding's columns of a DataFrame, read as a file's would be."""
    return read_frame(rows, features_request(IN_MEMORY, encoding, options))


def read_times(rows: pd.DataFrame, name: str, options: ReadOptions) -> pd.DataFrame:
    """One column of a DataFrame, as times."""
    return read_frame(
        rows, Request(IN_MEMORY, options, wanted=[name], types={name: TimeType()})
    ).frame


def fit_encoding(frame: pd.DataFrame) -> Encoding:
    """The encoding of a DataFrame of features, typed as a study would type it.

    Repeated values stay categories in a categorical column, and in text of a few whole numbers.
    """
    table, options = to_arrow(frame), ReadOptions()
    columns, types, nested = {}, {}, {}
    for name, array, dtype in zip(table.column_names, table.columns, frame.dtypes, strict=True):
        if (column := from_arrow(array, options, text=False)) is None:
            nested[name] = "not one value in each row"
            continue
        found = infer_type(column, array.type, Notation(), options)
        columns[name], types[name] = found.values, found.type
        if _holds_codes(found.values, isinstance(dtype, pd.CategoricalDtype), is_text(column)):
            columns[name] = from_arrow(array, options, text=True)
    encoding = Encoding.fit(pd.DataFrame(columns, copy=False), types=types)
    return replace(encoding, dropped={**encoding.dropped, **nested})


def _holds_codes(values: pd.Series, categorical: bool, spelt_out: bool) -> bool:
    if not (categorical or spelt_out) or is_text(values):
        return False
    counts = values.value_counts()
    whole, few = is_whole(values.dropna()), len(counts) <= MAX_CODES
    return counts.max() >= MIN_CATEGORY_ROWS and (whole or few if categorical else whole and few)


def encode_frame(frame: pd.DataFrame, encoding: Encoding) -> NDArray[np.float32]:
    """A DataFrame's rows as learners see them, by the result of `fit_encoding`."""
    if not encoding.types:  # pickled by release 0.1.0, or without any feature
        return encoding.transform(frame)
    return encode(read_rows(frame, encoding, ReadOptions()), encoding)


def encode(reading: Reading, encoding: Encoding) -> NDArray[np.float32]:
    """The table's rows as learners see them."""
    try:
        return encoding.transform(reading.frame, locate=reading.locate)
    except ColumnError as error:
        problems = {name: f"{reading.path}: {text}" for name, text in error.problems.items()}
        raise ColumnError(problems) from None
