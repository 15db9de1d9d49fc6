"""Numbers as people and spreadsheets write them."""

import re
from collections.abc import Collection, Iterable
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from bandgate.io.cells import NON_TEXT_GAPS, STRAY_REMEDY, CellError

EXACT_BELOW = 2**53
"""Whole numbers from here on lose digits as floats, so they are identifiers."""

AMBIGUOUS_MARK = (
    "where the mark could set off decimals or thousands. Set `read.decimal` to the "
    'file\'s decimal mark, "." or ",".'
)

_EXACT_IN_FLOAT32 = 2**24
_THOUSANDS = {".": ", '\u2019", ",": ". '\u2019"}
_CURRENCY = "[$€£¥₹]"
_CODE = r"0\d"
_LETTERED_CODE = r"[A-Z]\d[\dA-Z][\dA-Z.]*"  # V57 beside 250.83, as in a list of diagnoses
_UNIT = rf"{_CURRENCY}| [^\d\s]{{1,4}}$"
_ACCOUNTING = r"\(?[\d.,]+[)-]?"  # (12.50), 12.50- or 1,23,456
_NEGATIVE_DECIMAL = r"\([\d.,]+[.,]\d+\)|[\d.,]+[.,]\d+-"
_TRUTH = {"true": "1", "false": "0"}
_MAX_STRAYS = 10
_MAX_CODES = 20
_PROBED = 200


@dataclass(frozen=True, slots=True)
class Notation:
    """What a file shows about its decimal mark.

    `decimal` is None if nothing does. `1.234` is then a decimal unless `doubt_points`, and
    `1,234` is ambiguous. A `stated` mark is the user's, and no other is tried. `continued` says
    that these rows follow others of the same file.
    """

    decimal: str | None = None
    stated: bool = False
    doubt_points: bool = False
    continued: bool = False

    @classmethod
    def of(cls, stated: str | None, cells: Iterable[str] = (), separator: str = ",") -> "Notation":
        """The stated notation, or else the one that a sample of a file's cells agrees on."""
        if stated:
            return cls(stated, stated=True)
        if not (sample := list(cells)):
            return cls(doubt_points=separator == ";")
        values = pd.Series(sample, dtype="str").str.strip()
        point, comma = _fits(values, "."), _fits(values, ",")
        points, commas = bool((point & ~comma).any()), bool((comma & ~point).any())
        if points == commas:
            return cls(doubt_points=commas or separator == ";")
        return cls("." if points else ",")

    def write(self, number: str) -> str:
        """A number that the file stores as one, as text that this notation reads correctly."""
        if self.decimal != "," and self.doubt_points and re.fullmatch(r"-?\d+\.\d{3}", number):
            return number + "0"
        return number.replace(".", self.decimal or ".")


@dataclass(frozen=True, slots=True)
class ParsedNumbers:
    """Text read as numbers, and what it showed about how they are written.

    `decimal` is the mark that the cells prove, if they do. Otherwise, `alternatives` holds what
    each cell such as `12.500` would be under the other mark. `percent` marks the rows with a `%`.
    """

    values: pd.Series
    alternatives: pd.Series
    percent: pd.Series
    decimal: str | None
    currency: str | None


def plain_numbers(cells: pa.Array, notation: Notation, missing: Collection[str]) -> pa.Array | None:
    """The quick way for cells that are all bare numbers or gaps; None if they need more care."""
    gaps = pc.is_in(cells, pa.array([*NON_TEXT_GAPS, *missing]))
    if gaps.true_count:
        cells = pc.if_else(gaps, None, cells)
    if (notation.decimal == "," or notation.doubt_points) and holds(cells, "."):
        return None
    if notation.decimal == ",":
        cells = pc.replace_substring(cells, ",", ".")
    try:
        cells[:_PROBED].cast(pa.float64())  # Arrow is slow to fail on many cells
        numbers = cells.cast(pa.float64())
    except pa.ArrowInvalid:
        return None
    padded = pc.and_(pc.greater_equal(cells, "00"), pc.less(cells, "0:"))
    too_long = pc.greater_equal(pc.abs(numbers), float(EXACT_BELOW))
    return None if padded.true_count or too_long.true_count else numbers


def to_numbers(text: pd.Series, notation: Notation, *, lenient: bool = False) -> pd.Series:
    """Text that must be numbers, as float64.

    Raises CellError if they are ambiguous, or at a value that is none. If `lenient`, such a value
    becomes minus infinity, for the caller's check of the range to find.
    """
    return parse_numbers(text, notation, lenient=lenient).values


def parse_numbers(text: pd.Series, notation: Notation, *, lenient: bool = False) -> ParsedNumbers:
    """As `to_numbers`, with what the cells showed."""
    codes, distinct = pd.factorize(text)
    parsed = _parse(pd.Series(distinct), notation, lenient)

    def spread(values: pd.Series, gap: object) -> pd.Series:
        rows = np.append(values.to_numpy(), [gap])[codes]
        return pd.Series(rows, index=text.index, name=text.name, copy=False)

    return replace(
        parsed,
        values=spread(parsed.values, np.nan),
        alternatives=spread(parsed.alternatives, np.nan),
        percent=spread(parsed.percent, False),
    )


def infer_numbers(text: pd.Series, notation: Notation) -> ParsedNumbers | None:
    """The column as numbers, or None if it is words or codes (`007`, a 19-digit identifier).

    Raises CellError if it seems to hold quantities but cannot be read as such with certainty.
    """
    probe = _tidy(pd.Series(text.iloc[: _PROBED * 10].dropna().unique()))
    if (~probe.dropna().str.contains(r"^.?.?\d")).sum() > _MAX_STRAYS:
        return None
    values = _tidy(pd.Series(text.dropna().unique())).dropna()
    if values.str.match(_CODE).any():
        return None
    if not any(_fits(values, mark).all() for mark in ".,") and not _seem_quantities(values):
        return None
    numbers = parse_numbers(text, notation)
    if (numbers.values.abs() >= EXACT_BELOW).any() and values.str.fullmatch(r"[+-]?\d+").all():
        return None
    return numbers


def number_kinds(text: pd.Series) -> list[pd.Series]:
    """All that `to_numbers` learns from one value about how to read the others."""
    typed = text.mask(text.isin(NON_TEXT_GAPS)).str.normalize("NFKC")
    bare = _tidy(typed.str.replace(f" ?{_CURRENCY} ?", "", regex=True))
    return [
        typed.str.replace(f"[^{_CURRENCY[1:]}", "", regex=True),
        typed.str.lower().isin(_TRUTH),
        typed.str.endswith("%"),
        *(_fits(bare, mark) for mark in ".,"),
        *(bare.str.contains(mark, regex=False) for mark in ".,"),
    ]


def plain_number_kinds(text: pd.Series, notation: Notation) -> list[pd.Series]:
    """The same, more quickly, for cells that `plain_numbers` accepts."""
    return [text.isin(NON_TEXT_GAPS), _fits(text, "." if notation.decimal == "," else ",")]


def compacted(numbers: NDArray[np.floating]) -> NDArray[np.floating]:
    """The numbers in float32. Large ones may be identifiers, so they keep every digit."""
    large = np.abs(numbers) >= _EXACT_IN_FLOAT32
    with np.errstate(over="ignore"):
        single = numbers.astype(np.float32)
    return np.where(large, numbers, single) if large.any() else single


def number_or_gap(values: pd.Series) -> pd.Series:
    """Each value that is a bare number, true or false as a float, and any other as NaN."""
    values = values.str.lower().replace(_TRUTH)
    return _cast(values.where(values.str.fullmatch(_pattern(r"\.", "[0-9]+"))))


def loose_keys(values: pd.Series) -> pd.Series:
    """Keys that are equal for values that differ only in case or in how a number is written."""
    numbers = number_or_gap(values)
    exact = numbers.abs() < EXACT_BELOW
    return values.str.lower().mask(exact, (numbers[exact] + 0.0).astype("str"))


def _tidy(values: pd.Series) -> pd.Series:
    """Undo what is only typography: gaps' spellings, wide digits, one shared currency sign."""
    values = values.mask(values.isin(NON_TEXT_GAPS))
    if not values.str.isascii().all():
        values = values.str.normalize("NFKC").str.replace("\u2212", "-")
    if values.dropna().str.lower().isin(_TRUTH).all():
        return values.str.lower().replace(_TRUTH)
    signed = values[values.str.contains(_CURRENCY)]
    if signed.str.replace(f"[^{_CURRENCY[1:]}", "", regex=True).nunique() == 1:
        values = values.str.replace(f" ?{_CURRENCY} ?", "", regex=True)
    return values


def _pattern(mark: str, whole: str) -> str:
    return rf"[+-]?(?:(?:{whole})(?:{mark}[0-9]*)?|{mark}[0-9]+)(?:[eE][+-]?[0-9]+)?"


def _fits(values: pd.Series, mark: str) -> pd.Series:
    whole = f"[0-9]+|[1-9][0-9]{{0,2}}(?:[{_THOUSANDS[mark]}][0-9]{{3}})+"
    number = _pattern(f"[{mark}]", whole)
    return values.str.fullmatch(f"(?:{number}(?: ?%)?|[+-]?inf(?:inity)?)", case=False)


def _seem_quantities(values: pd.Series) -> bool:
    """Whether all but a few values are numbers, too varied to be a list of codes."""
    bare = values.str.replace(_UNIT, "", regex=True).str.strip()
    measures = _fits(bare, ".") | _fits(bare, ",")
    measures |= bare.str.fullmatch(_NEGATIVE_DECIMAL)
    if 2 * measures.sum() >= len(values):
        measures |= bare.str.fullmatch(_ACCOUNTING)
    if values[~measures].str.fullmatch(_LETTERED_CODE).any():
        return False
    found, strays = int(measures.sum()), int((~measures).sum())
    varied = found > _MAX_CODES or values[measures].str.contains(r"\d[.,]\d").any()
    return bool(varied and strays <= min(_MAX_STRAYS, found))


def _parse(typed: pd.Series, notation: Notation, lenient: bool) -> ParsedNumbers:
    values = _tidy(typed)
    marks = [notation.decimal or "."]
    if not notation.stated:
        marks.append("," if marks[0] == "." else ".")
    misfits = {mark: values.notna() & ~_fits(values, mark) for mark in marks}
    mark = min(marks, key=lambda mark: misfits[mark].sum())
    if misfits[mark].any() and not lenient:
        stray = typed[misfits[mark]].iloc[0]
        raise CellError(stray, f"which is not a number like the others. {STRAY_REMEDY}")
    values = values.mask(misfits[mark])
    proven = notation.stated or not misfits["."].equals(misfits[","])
    if notation.decimal is None and not proven:
        unclear = values.str.contains("[.,]" if notation.doubt_points else ",")
        if unclear.any():
            raise CellError(typed[unclear].iloc[0], AMBIGUOUS_MARK)
    percent = values.str.endswith("%")
    numbers = _numbers(values, mark, percent).mask(misfits[mark], -np.inf)
    alternatives = pd.Series(np.nan, index=values.index)
    if not proven and (marked := values.str.contains("[.,]")).any():
        alternatives = _numbers(values.where(marked), marks[1], percent)
    signs = typed[typed.str.contains(_CURRENCY)].head(1).str.extract(f"({_CURRENCY})")[0]
    currency = signs.iloc[0] if len(signs) else None
    return ParsedNumbers(numbers, alternatives, percent, mark if proven else None, currency)


def _numbers(values: pd.Series, mark: str, percent: pd.Series) -> pd.Series:
    bare = values.str.replace(f"[{_THOUSANDS[mark]}%]", "", regex=True).str.replace(",", ".")
    numbers = _cast(bare)
    return numbers.mask(percent, numbers / 100)


def _cast(values: pd.Series) -> pd.Series:
    """Correctly rounded, which pandas' own parser is not."""
    return pa.array(values, pa.large_string()).cast(pa.float64()).to_pandas().set_axis(values.index)


def holds(cells: pa.Array, text: str) -> bool:
    """Whether any cell contains the text."""
    return bool(pc.match_substring(cells, text).true_count)
