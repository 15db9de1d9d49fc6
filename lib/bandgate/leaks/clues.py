"""The ways in which one column could give the label away, each a yes or no about a cell."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from enum import Enum, auto

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from bandgate.data.cells import is_text
from bandgate.data.encoding import MIN_CATEGORY_ROWS
from bandgate.leaks.labelled import Labelled, Mask

LEAST_SHARE = 0.1
"""A clue that marks fewer of the positives than this is not looked into."""

FEW_VALUES = 50
_NEIGHBOURS = 50


class Kind(Enum):
    """What a clue rests on. The easier it is for an honest column, the more it must show."""

    GAP = auto()  # whether the cell is filled
    SENTINEL = auto()  # one value among many, which may stand for a gap
    CATEGORY = auto()  # one or a few values among few
    CODES = auto()  # many texts, which may be customers
    TREND = auto()  # a range of numbers


@dataclass(frozen=True, slots=True)
class Clue:
    """`holds` marks the cells that fit `wording`. A `learnt` clue is judged on validation only."""

    kind: Kind
    wording: str
    holds: Callable[[pd.Series], pd.Series]
    learnt: bool = False


GAP_CLUES = (
    Clue(Kind.GAP, "is blank", pd.Series.isna),
    Clue(Kind.GAP, "is not blank", pd.Series.notna),
)


@dataclass(frozen=True, slots=True)
class _Values:
    """A column's distinct values, with their rows and each class's weight. Numbers are sorted."""

    values: pd.Index
    rows: NDArray[np.intp]
    positive: NDArray[np.float64]
    negative: NDArray[np.float64]

    @classmethod
    def of(cls, column: pd.Series, rows: Labelled) -> "_Values":
        codes, values = pd.factorize(column, sort=not is_text(column))

        def totals(weights: NDArray[np.float64] | None) -> np.ndarray:
            return np.bincount(codes + 1, weights, len(values) + 1)[1:]

        positive = rows.weights * rows.labels
        return cls(values, totals(None), totals(positive), totals(rows.weights - positive))

    @property
    def leaning(self) -> NDArray[np.float64]:
        """Each value's share of the positives, less its share of the other rows."""
        return _shares(self.positive) - _shares(self.negative)


def value_clues(column: pd.Series, rows: Labelled) -> Iterator[Clue]:
    """The clues among a column's values that are worth measuring, going by these rows."""
    found = _Values.of(column, rows)
    if len(found.values) < 2:
        return
    text, few = is_text(column), len(found.values) <= FEW_VALUES
    kind = Kind.CATEGORY if few else Kind.SENTINEL
    frequent = found.positive >= LEAST_SHARE * found.positive.sum()
    for at in np.flatnonzero(frequent & (found.leaning > 0)).tolist():
        apart = text or _stands_apart(found, at)
        yield _among(kind if apart else Kind.TREND, "has one value", found.values[[at]])
    usual = found.values[found.negative.argmax()]
    yield Clue(kind, "differs from its usual value", lambda cells: cells.notna() & (cells != usual))
    if not text:
        yield from _cuts(found)
    elif few:
        only_positive = (found.negative == 0) & (found.rows >= MIN_CATEGORY_ROWS)
        yield _among(kind, "has one of a few values", found.values[only_positive])
    else:
        yield _learnt(Kind.CODES, "starts with certain words", column, rows, _first_word)
    yield _learnt(Kind.CODES if text else Kind.TREND, "has certain values", column, rows)


def marked(clue: Clue, column: pd.Series) -> Mask:
    """The cells for which the clue holds."""
    return np.asarray(clue.holds(column), bool)


def _among(kind: Kind, wording: str, values: pd.Index) -> Clue:
    return Clue(kind, wording, lambda cells: cells.isin(values))


def _stands_apart(found: _Values, at: int) -> bool:
    """Whether the rows on each side of a number are mostly negative, unlike those in a tail."""
    for side in (np.arange(at + 1, len(found.rows)), np.arange(at - 1, -1, -1)):
        near = side[: np.searchsorted(found.rows[side].cumsum(), _NEIGHBOURS) + 1]
        if found.positive[near].sum() > found.negative[near].sum():
            return False
    return True


def _cuts(found: _Values) -> Iterator[Clue]:
    """On each side, the cut with the fewest errors and the one that best parts the classes."""

    def beyond(at: int, high: bool) -> Clue:
        cut = found.values[at]
        if high:
            return Clue(Kind.TREND, "is above some value", lambda cells: cells > cut)
        return Clue(Kind.TREND, "is below some value", lambda cells: cells <= cut)

    for gains in (found.positive - found.negative, found.leaning):
        below = gains.cumsum()[:-1]
        yield beyond(int(below.argmin()), high=True)
        yield beyond(int(below.argmax()), high=False)


def _learnt(
    kind: Kind,
    wording: str,
    column: pd.Series,
    rows: Labelled,
    view: Callable[[pd.Series], pd.Series] = lambda cells: cells,
) -> Clue:
    """The values that lean positive in training. Those seen once speak for all unseen ones."""
    training = ~rows.validation
    found = _Values.of(view(column[training]), rows.where(training))
    leaning, once = found.leaning, found.rows == 1
    unseen = bool(leaning[once].sum() > LEAST_SHARE)
    listed = found.values[(leaning > 0) != unseen]

    def holds(cells: pd.Series) -> pd.Series:
        return cells.notna() & (view(cells).isin(listed) != unseen)

    return Clue(kind, wording, holds, learnt=True)


def _first_word(text: pd.Series) -> pd.Series:
    return text.str.replace(r"[^A-Za-z][\s\S]*", "", regex=True)


def _shares(weights: NDArray[np.float64]) -> NDArray[np.float64]:
    return weights / (weights.sum() or 1)
