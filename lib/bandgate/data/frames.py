"""Rows that arrive in memory, as a served model gets them, in the reader's types."""

from pathlib import Path

import pandas as pd
import pyarrow as pa

from bandgate.data.cells import CellError, is_text
from bandgate.data.columns import from_arrow, inferred
from bandgate.data.encoding import Encoding, Feature
from bandgate.data.names import final_names
from bandgate.data.numbers import Notation
from bandgate.data.source import row_number
from bandgate.errors import BandgateError
from bandgate.study import ReadOptions

_WHERE = Path("The input")


def settled(rows: pd.DataFrame, encoding: Encoding, options: ReadOptions) -> pd.DataFrame:
    """The encoding's columns, matched despite case and spacing, under the study's `read`."""
    names = final_names(_WHERE, [str(name) for name in rows], encoding.names, ())
    columns = {
        feature.name: _column(rows.iloc[:, names.index(feature.name)], feature, options)
        for feature in encoding.features
    }
    return pd.DataFrame(columns, copy=False)


def _column(given: pd.Series, feature: Feature, options: ReadOptions) -> pd.Series:
    try:
        array = pa.array(given, from_pandas=True)
    except (pa.ArrowException, OverflowError):  # JSON may mix numbers and text in one column
        array = pa.array(given.astype("str"), from_pandas=True)
    chunks = array if isinstance(array, pa.ChunkedArray) else pa.chunked_array([array])
    column = from_arrow(chunks, options, text=feature.kind == "text")
    if column is None:
        raise BandgateError(
            f"{_WHERE}: column {feature.name!r} holds {array.type}. Give one value in each row."
        )
    if feature.kind == "text" or not is_text(column):
        return column
    try:
        notation = Notation.of(options.decimal) if feature.kind == "number" else None
        return inferred(column, notation, options)
    except CellError as error:
        place = error.explain(column.rename(feature.name), row_number)
        raise BandgateError(f"{_WHERE}, {place}") from None
