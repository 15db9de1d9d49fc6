"""An audit: a blind random sample of the unreviewed rows on which two arms disagree.

The sample follows from the rows' ids, the arms' alerts and its size alone. So drawing it again
gives the same rows, and a file that is read back is checked, and weighted, by drawing it again.
"""

import math
import re
from bisect import bisect_left
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd
from scipy.special import ndtr

from bandgate.core.errors import BandgateError
from bandgate.core.rows import Rows
from bandgate.data.hashing import Hashes, identifier_hashes, mix
from bandgate.data.reviews import Mask, Reviews
from bandgate.gate.arms import Arms
from bandgate.gate.catches import Alerted, Tally
from bandgate.gate.planning import POWER
from bandgate.gate.rule import alpha_per_look
from bandgate.io.cells import counted, first, shown
from bandgate.metrics import Floats, Indices
from bandgate.study import Gate

FEWEST_REVIEWS = 30
_PLANNED_POWER = 0.85
"""Above the 80% that is promised, since the forecast rests on an estimated precision."""
_USUAL_PRECISION = 0.2
"""Of a baseline's alerts before any is labelled. Those that it alone raises get half of it."""
_GAINS = [percent / 100 for percent in range(1, 1_000)]
_LONGEST_ID = 24
_ROUNDED = re.compile(r"[\d.,]+[eE]\+?\d+|\d{15,}0")
_BY_CHANCE = 1e-6


def disagreement(alerted: Alerted, arms: Arms) -> Floats:
    """For each row, how much a label could move a difference in catches, over pairs of seeds."""
    old = np.vstack([alerted.shares[name] for name in arms.baselines])
    squares = sum(((seed - old) ** 2).mean(axis=0) for seed in alerted.shares[arms.challenger])
    return np.sqrt(squares) * alerted.rows.weigh()


@dataclass(frozen=True, slots=True)
class Frame:
    """The alerted rows at `index`, to be sampled in proportion to their `sizes`."""

    index: Indices
    ids: Hashes
    sizes: Floats

    @classmethod
    def of(cls, alerted: Alerted, arms: Arms, eligible: Mask) -> Self:
        """The `eligible` rows on which the arms disagree."""
        sizes = disagreement(alerted, arms)
        index = np.flatnonzero(eligible & (sizes > 0))
        assert alerted.rows.ids is not None
        ids = alerted.rows.ids[index]
        if copies := len(ids) - len(np.unique(ids)):
            raise BandgateError(
                f"The `id` repeats in {counted(copies, 'row')} on which the models disagree, so an "
                "audit could not name them. Remove the copies, or name a column that is unique."
            )
        return cls(index, ids, sizes[index])

    def propensities(self, count: int) -> Floats:
        """Each row's chance of being among `count` reviews."""
        if count >= len(self.sizes):
            return np.ones(len(self.sizes))
        falling = np.sort(self.sizes)[::-1]
        scales = (count - np.arange(count)) / falling[::-1].cumsum()[::-1][:count]
        scale = scales[np.argmax(scales * falling[:count] <= 1)]
        return np.minimum(1, scale * self.sizes)

    def order(self, count: int) -> Indices:
        """The rows, of which the first `count` are drawn: sequential Poisson sampling.

        A larger audit of the same frame thus holds the smaller one, or with unequal sizes nearly.
        """
        uniform = mix(self.ids ^ mix(self.ids.sum(keepdims=True))) / 2.0**64
        return np.argsort(np.where(self.propensities(count) == 1, 0, uniform / self.sizes))

    def draw(self, count: int) -> Indices:
        """The sample, shuffled so that its order says nothing of a row."""
        drawn = self.order(count)[:count]
        return drawn[np.argsort(mix(self.ids[drawn]))]


@dataclass(frozen=True, slots=True)
class Plan:
    """An audit of `size` rows, and its `power` if the challenger catches `extra` positives more.

    `detectable` is the smallest gain that it would show with the usual power, unless none would be.
    """

    size: int
    extra: float
    power: float
    detectable: float | None

    @property
    def is_weak(self) -> bool:
        """Whether that is less than the usual power."""
        return self.power < POWER


def plan(
    alerted: Alerted, arms: Arms, frame: Frame, rule: Gate, gain: float, size: int | None
) -> Plan:
    """The fewest reviews that would show a `gain`, as a share of the first baseline's catches.

    It takes the rows to be independent and the seeds to be steady.
    """
    rows, weights = alerted.rows, alerted.rows.weigh()
    new, old = (alerted.shares[arm].mean(axis=0) for arm in (arms.challenger, arms.baselines[0]))
    ours, theirs = np.maximum(new - old, 0) * weights, np.maximum(old - new, 0) * weights
    lost = _expected(rows, theirs, _USUAL_PRECISION / 2)
    caught = max(_expected(rows, old * weights, _USUAL_PRECISION), lost)
    margin = caught * (rule.min_lift if rule.relative_margin is None else rule.relative_margin)

    def power(count: int, gain: float = gain) -> float:
        chances = np.ones(len(rows))
        chances[frame.index] = frame.propensities(count)

        def tally(side: Floats, total: float) -> Tally:
            known, open_ = side * rows.labels, side[frame.index]
            rate = min(max(total - known.sum(), 0) / (open_.sum() or 1), 1)
            variance = float(known @ known + rate * open_ @ (open_ / chances[frame.index]))
            return Tally(known.sum() + rate * open_.sum(), variance, (side / chances).max() or 1)

        gained, other = tally(ours, lost + gain * caught), tally(theirs, lost)
        excess = gained.total - other.total - margin
        beyond = excess - gained.shortfall(other, alpha_per_look(rule))
        return float(ndtr(beyond / math.sqrt(gained.variance + other.variance or 1)))

    most = len(frame.index)
    if size is None:
        tried = range(min(FEWEST_REVIEWS, most), most)
        size = tried.start + bisect_left(tried, True, key=lambda n: power(n) >= _PLANNED_POWER)
    size = min(size, most)
    shown = bisect_left(_GAINS, True, key=lambda each: power(size, each) >= POWER)
    return Plan(size, gain * caught, power(size), _GAINS[shown] if shown < len(_GAINS) else None)


def _expected(rows: Rows, shares: Floats, precision: float) -> float:
    """The positives among some alerts: as among the reviewed ones, or else as known, or a guess."""
    assert rows.reviewed is not None
    known, reviewed = float(shares @ rows.labels), shares * rows.reviewed
    if rows.labelled and (reviewed * ~rows.labels).any():
        return max(known, (reviewed @ rows.labels + 0.5) / (reviewed.sum() + 1) * shares.sum())
    return known or precision * float(shares.sum())


@dataclass(frozen=True, slots=True)
class Answers:
    """An audit as it came back: the file's `name`, and each row's id as typed and its label."""

    name: str
    ids: pd.Series
    positive: Mask
    answered: Mask
    locate: Callable[[int], str]

    def error(self, row: int, problem: str) -> BandgateError:
        return BandgateError(
            f"{self.name}, {self.locate(row)}: the id {shown(self.ids.iloc[row])} {problem}"
        )


def audited(folds: Sequence[Rows], alerted: Alerted, arms: Arms, answers: Answers) -> list[Rows]:
    """Each fold's rows with the audit's labels, and its propensities in place of any logged ones.

    Given what was reviewed before, the audit is a sample of all the rest.
    """
    rows = alerted.rows
    found = _matched(answers, Frame.of(alerted, arms, np.ones(len(rows), bool)), folds)
    frame = _drawn_from(alerted, arms, found, answers.name)
    whole = Rows.joined(folds)
    assert whole.reviewed is not None
    labels, reviewed = whole.labels, whole.reviewed
    sampled, chances = np.ones(len(whole), bool), np.ones(len(whole))
    sampled[alerted.positions[frame.index]] = False
    chances[alerted.positions[frame.index]] = frame.propensities(len(found))
    drawn = alerted.positions[found]
    sampled[drawn] = reviewed[drawn[answers.answered]] = True
    labels[drawn[answers.answered]] = answers.positive[answers.answered]
    whole = Reviews(reviewed, sampled, chances).on(replace(whole, labels=labels, labelled=True))
    ends = np.cumsum([len(fold) for fold in folds])[:-1]
    return [whole.take(part) for part in np.split(np.arange(len(whole)), ends)]


def _matched(answers: Answers, disputed: Frame, folds: Sequence[Rows]) -> Indices:
    """Each answer's place among the alerted rows."""
    known, places = pd.Index(disputed.ids), np.full(len(answers.ids), -1)
    for spelling in _spellings(answers.ids):
        if (open_ := places < 0).any():
            places[open_] = known.get_indexer(identifier_hashes(spelling[open_]))
    if (open_ := places < 0).any():
        row, others = first(open_), f"{counted(open_.sum(), 'such id')} in all"
        hashed = identifier_hashes(answers.ids.iloc[[row]])
        if any(np.any(fold.ids == hashed) for fold in folds):
            raise answers.error(row, f"is no row on which the models disagree ({others}). {_OTHER}")
        remedy = "Correct it, or check that the audit was drawn from this table."
        if _ROUNDED.fullmatch(answers.ids.iloc[row]):
            remedy = (
                "A spreadsheet seems to have rounded it. Draw the audit again as .xlsx, which "
                "gives the same rows in the same order, and copy the labels over."
            )
        raise answers.error(row, f"is not among the test rows ({others}). {remedy}")
    if (again := pd.Series(places).duplicated().to_numpy()).any():
        earlier = answers.locate(first(places == places[first(again)]))
        raise answers.error(first(again), f"is repeated from {earlier}. Keep one row for each id.")
    return np.asarray(disputed.index[places])


_OTHER = (
    "The audit was drawn for other scores, rows, labels or another budget. Use the table and the "
    "settings that it was drawn with, or draw a new one."
)


def _spellings(ids: pd.Series) -> Iterator[pd.Series]:
    """As typed, then without a spreadsheet's mark for text, then with the zeros that one drops."""
    yield ids
    yield ids.str.replace(r"""^'|^="(.*)"$""", r"\1", regex=True)
    for width in range(2, _LONGEST_ID + 1):
        yield ids.mask(ids.str.isdecimal(), ids.str.zfill(width))


def _drawn_from(alerted: Alerted, arms: Arms, found: Indices, name: str) -> Frame:
    """The frame whose sample is exactly these rows. The audit may have been given fewer labels."""
    rows, returned = alerted.rows, np.zeros(len(alerted.rows), bool)
    returned[found] = True
    for eligible in (rows.unknown(), ~rows.labels, np.ones(len(rows), bool)):
        frame = Frame.of(alerted, arms, eligible | returned)
        depth = 1 + int(np.flatnonzero(returned[frame.index[frame.order(len(found))]])[-1])
        if depth == len(found):
            return frame
        if (depth / len(frame.index)) ** len(found) < _BY_CHANCE:
            raise BandgateError(
                f"{name}: it has {len(found):,} rows, and lacks at least {depth - len(found):,} "
                "that were drawn. Put them back, with a blank label if they were not reviewed."
            )
    raise BandgateError(
        f"{name}: these {len(found):,} rows are not the sample that this comparison draws. If rows "
        f"were deleted, put them back, with a blank label if need be. Otherwise: {_OTHER}"
    )
