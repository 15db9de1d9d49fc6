"""Text cells, the spellings of a missing value (a gap), and errors that point at a cell."""

from collections.abc import Callable, Collection, Mapping
from typing import Literal

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import ArrayLike

from bandgate.core.errors import BandgateError, listing

GAPS = frozenset(
    {"", "NULL", "null", "Null", "(null)", "\\N", "NaN", "nan", "NAN", "NaT", "<NA>"}
    | {"N/A", "n/a", "#N/A", "#DIV/0!", "#VALUE!", "#REF!", "#NUM!", "#NAME?", "#NULL!"}
)
"""A gap in any column."""

NON_TEXT_GAPS = GAPS | {"NA", "na", "n.a.", "None", "none", "?", ".", "-", "--", "\u2013", "\u2014"}
"""A gap among numbers, times or labels. Among text, `NA` may be Namibia and `None` an answer."""

STRAY_REMEDY = (
    "Correct it, or list it under `read.missing` if it means missing. "
    "If the column holds codes, list the column under `read.text`."
)

_TYPOGRAPHY = {
    "[ \u00a0\u202f]+": " ",
    "[\u2018\u2019]": "'",
    "[\u201c\u201d]": '"',
    "[\u2013\u2014]": "-",
}
_SHOWN_LENGTH = 40
_SHOWN_PROBLEMS = 3


class CellError(BandgateError):
    """A value that cannot be read, or not in one way only. Callers know where it stands."""

    def __init__(self, value: object, problem: str) -> None:
        super().__init__(value, problem)
        self.value, self.problem = value, problem

    def explain(self, column: pd.Series, locate: Callable[[int], str]) -> str:
        """The message, starting at the first place where `column` holds the value."""
        place = locate(first(column == self.value))
        return f"{place}: column {column.name!r} has {shown(self.value)}, {self.problem}"


class ColumnError(BandgateError):
    """Columns that a table lacks, or that cannot be read. `problems` has a message for each."""

    def __init__(
        self, problems: Mapping[str, str], kind: Literal["missing", "unreadable"] = "unreadable"
    ) -> None:
        super().__init__(problems, kind)
        self.problems, self.kind = problems, kind

    def __str__(self) -> str:
        messages, others = list(self.problems.values()), list(self.problems)[_SHOWN_PROBLEMS:]
        rest = [f"Also {self.kind}: {listing(others)}."] if others else []
        return "\n".join([*messages[:_SHOWN_PROBLEMS], *rest])


def shown(value: object) -> str:
    """A cell as an error quotes it."""
    text = str(value).removesuffix(".0") if isinstance(value, float) else str(value)
    return repr(text if len(text) <= _SHOWN_LENGTH else text[:_SHOWN_LENGTH] + "...")


def counted(count: int | np.integer, noun: str) -> str:
    """`1 row` or `1,200 rows`."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def first(mask: ArrayLike) -> int:
    """The position of the first true entry."""
    return int(np.argmax(mask))


def is_text(column: pd.Series) -> bool:
    """Whether the reader left this column as text."""
    return isinstance(column.dtype, pd.StringDtype)


def is_time(column: pd.Series) -> bool:
    """Whether this column holds times."""
    return bool(column.dtype.kind == "M")


def as_text(column: pd.Series, missing: Collection[str] = GAPS) -> pd.Series:
    """Any column as trimmed text in composed Unicode, with its gaps blank. 12.0 gives `12`."""
    if column.dtype.kind == "f":
        return per_value(column, _number_text)
    cells = pc.utf8_trim(pa.array(column.astype("str")), " \t\r\n\0\u00a0\u200b\ufeff")
    if pc.all(pc.string_is_ascii(cells)).as_py() is False:
        text = per_value(cells.to_pandas(), lambda values: values.str.normalize("NFC"))
    else:
        text = cells.to_pandas()
    gaps = text.isin(missing)
    return (text.mask(gaps) if gaps.any() else text).set_axis(column.index).rename(column.name)


def plain_typography(text: pd.Series) -> pd.Series:
    """Text with single, ordinary spaces, and without the quotes and dashes of autocorrection."""
    for typeset, plain in _TYPOGRAPHY.items():
        text = text.str.replace(typeset, plain, regex=True)
    return text


def per_value(column: pd.Series, convert: Callable[[pd.Series], pd.Series]) -> pd.Series:
    """Convert each distinct value once, and spread the results over the rows. Gaps stay gaps."""
    codes, values = pd.factorize(column)
    converted = convert(pd.Series(values)).array.take(codes, allow_fill=True)
    return pd.Series(converted, index=column.index, name=column.name, copy=False)


def _number_text(numbers: pd.Series) -> pd.Series:
    whole = (numbers == numbers.round()) & (numbers.abs() < 2.0**63)
    digits = pa.array(numbers.where(whole, 0).astype("int64")).cast(pa.string())
    return pc.if_else(pa.array(whole), digits, pa.array(numbers).cast(pa.string())).to_pandas()
