"""The rows of each training step: stratified draws by weight, and hard-negative mining."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from bandgate.learn.contract import Sample
from bandgate.learn.neural.network import Matrix
from bandgate.learn.neural.objectives import Gradient, log_loss
from bandgate.learn.neural.trainable import Preparation, Prepared, Trainable
from bandgate.learn.quantiles import tail_quantiles

Positions = NDArray[np.int64]

# Every arm's step scores as many rows, so that none sees more than another.
POSITIVES, _OTHERS = 256, 640
_MINED = 256  # Of the others.
_JITTER_ROWS = 4096
_ROWS_FOR_SHARES = _DRAWN_AT_ONCE = 8192
# More would be unbiased for a narrow band, but would let one row fill it.
_MOST_COPIES = 16
_ROWS_AT_ONCE = 4096
_FEWEST_IN_BAND = 16
_TOP_ROWS_WANTED = 4096
# Scanning this many rows costs about as much as a step.
_SCANNED_PER_STEP = 4096
_FEWEST_STEPS_BETWEEN_SCANS = 5
_MISSES_TOLERATED = 0.1
_SHORTLIST = 16  # times beta
_NOT_SCANNED, _CACHED, _SHORTLISTED, _LEFT_OUT = range(4)


class Stratum:
    """Rows to draw with replacement, in proportion to `weights`, which are None if all are equal.

    Drawing by weight leaves every batch unweighted, so no loss needs to know about weights.
    """

    def __init__(self, rows: Positions, weights: NDArray[np.float64] | None) -> None:
        self.rows = rows
        uneven = weights is not None and np.ptp(weights[rows]) > 0
        self.weights = weights if uneven else None
        self._cumulative = None if self.weights is None else np.cumsum(self.weights[rows])
        self._ready: dict[int, list[Positions]] = {}

    def draw(self, count: int, rng: np.random.Generator) -> Positions:
        """One random row from each of `count` equal slices of the total weight."""
        if not (ready := self._ready.setdefault(count, [])):
            ready.extend(self._draws(count, rng))
        return ready.pop()

    def _draws(self, count: int, rng: np.random.Generator) -> Positions:
        """Those of several steps, which cost little more than one's."""
        steps, slices = max(1, _DRAWN_AT_ONCE // max(1, count)), max(1, count)
        points = rng.random((steps, count))
        points += np.arange(count)
        if self._cumulative is None:
            places = (points * (len(self.rows) / slices)).astype(np.int64)
        else:
            places = self._cumulative.searchsorted(
                points * (self._cumulative[-1] / slices), "right"
            )
        return self.rows.take(places, mode="clip")


@dataclass(frozen=True, slots=True)
class Draw:
    """The rows of one positive-unlabeled step, as positions in the sampler's `rows`."""

    positives: Positions
    source: Positions
    target: Positions


class Sampler:
    """Draws each step's rows, and scores them with Gaussian `noise` added to their numbers.

    `rows` holds those of `sample`, then the target's. The strata are `positives`, `negatives`,
    `source` and `target`. The source includes the labelled positives, since a PU risk needs a
    sample of all rows. Without target rows, the source is the target too.
    """

    def __init__(
        self,
        sample: Sample,
        prepare: Preparation,
        network: Trainable,
        *,
        noise: float,
        rng: np.random.Generator,
        target: NDArray[np.float32] | None = None,
    ) -> None:
        features = sample.features if target is None else np.concatenate([sample.features, target])
        self.sample, self.prepare, self.network, self.rng = sample, prepare, network, rng
        self.rows = prepare(features)
        self.positives = Stratum(np.flatnonzero(sample.labels), sample.weights)
        # Windows of one block of noise cost far less than fresh draws.
        jitter = rng.standard_normal((_JITTER_ROWS, network.inputs), np.float32)
        self._jitter = np.pad(jitter * noise, ((0, 0), (0, 1)))

    @cached_property
    def negatives(self) -> Stratum:
        return Stratum(np.flatnonzero(~self.sample.labels), self.sample.weights)

    @cached_property
    def source(self) -> Stratum:
        return Stratum(np.arange(len(self.sample.labels)), self.sample.weights)

    @cached_property
    def target(self) -> Stratum:
        rows = np.arange(len(self.sample.labels), len(self.rows))
        return Stratum(rows, None) if len(rows) else self.source

    def draw(self, source_share: float) -> Draw:
        """Positives, and unlabeled rows of which this share is from the source."""
        of_source = round(_OTHERS * source_share)
        return Draw(
            self.positives.draw(POSITIVES, self.rng),
            self.source.draw(of_source, self.rng),
            self.target.draw(_OTHERS - of_source, self.rng),
        )

    def class_scores(self) -> Matrix:
        """The scores of `POSITIVES` positives, then of random negatives."""
        return self.scores_with_positives(self.negatives.draw(_OTHERS, self.rng))

    def scores_with_positives(self, *parts: Positions) -> Matrix:
        """The scores of newly drawn positives, then of each part's rows."""
        return self.network.forward(self.noisy(self.positives.draw(POSITIVES, self.rng), *parts))

    def noisy(self, *parts: Positions) -> Prepared:
        """The parts' rows, in order, with noise."""
        rows = self.rows.take(np.concatenate(parts))
        start = int(self.rng.integers(_JITTER_ROWS - len(rows)))
        np.add(rows.numbers, self._jitter[start : start + len(rows)], out=rows.numbers)
        return rows

    def level_shares(self, others: Stratum) -> Matrix:
        """The share of rows that have each level, if positives and `others` count equally."""
        drawn = [each.draw(_ROWS_FOR_SHARES, self.rng) for each in (self.positives, others)]
        levels = np.maximum(self.rows.levels[np.concatenate(drawn)], self.network.firsts)
        counts = np.bincount(levels.ravel(), minlength=self.prepare.levels.count)
        return (counts / len(levels)).astype(np.float32)


@dataclass(frozen=True, slots=True)
class Mined:
    """A step's scores: the positives', the random negatives' up to `random`, then cached ones'.

    `band` holds places among them, highest score first, and may hold one several times.
    """

    scores: Matrix
    random: int
    band: Positions

    def blended(self, own: Gradient, weight: float) -> tuple[float, Matrix]:
        """`weight` of a loss and the rest of cross-entropy, with the gradient by all the scores."""
        plain, by_plain = log_loss(self.scores[: self.random], POSITIVES)
        by_scores = np.bincount(self.band, weight * own.by_band, len(self.scores))
        by_scores[: self.random] += weight * own.by_scores + (1 - weight) * by_plain
        return weight * own.value + (1 - weight) * plain, by_scores.astype(np.float32)


class HardNegativeMiner:
    """Caches the negatives that last scored in the top `2 * beta`, whose upper half is the band.

    Pushing these down lets uncached ones rise, until the model collapses. Each step's random
    negatives show when that has begun, and then the rows are scanned again. Scans are spaced so
    that they cost no more than the steps, and each reads a different part of a large table.
    A scan reads only a shortlist, the part's top `16 * beta`, until rows rise from below that too.
    `beta` is raised where it would leave fewer than 16 negatives in the band.
    """

    def __init__(self, sampler: Sampler, beta: float) -> None:
        negatives, rows = len(sampler.negatives.rows), len(sampler.rows)
        self.beta = min(0.5, max(beta, _FEWEST_IN_BAND / negatives))
        self._sampler, self._asked, self._scans = sampler, beta, 0
        self._parts = max(1, math.floor(2 * self.beta * negatives / _TOP_ROWS_WANTED))
        self._pause = max(_FEWEST_STEPS_BETWEEN_SCANS, rows / self._parts / _SCANNED_PER_STEP)
        self._cache: Stratum | None = None
        self._band_rows = np.empty(0, np.int64)
        self._shortlists: dict[int, Positions] = {}
        self._standing = np.full(rows, _NOT_SCANNED, np.int8)
        self._steps = self._misses = self._far_misses = self._checked = 0

    def scores(self) -> Mined:
        """Draw and score one step's rows, and find the band among them.

        A random negative that has risen into the band from outside the cache joins it, in as many
        copies as it stands for. So the loss pushes back at once, however stale the cache is.
        """
        random_rows = self._sampler.negatives.draw(_OTHERS - _MINED, self._sampler.rng)
        top_rows = self.draw(_MINED)
        scores = self._sampler.scores_with_positives(random_rows, top_rows)
        random = POSITIVES + len(random_rows)
        band = _highest(np.arange(random, len(scores)), scores)
        missed = self.cache_misses(random_rows, scores[POSITIVES:random] >= scores[band[-1]])
        if len(missed):
            stands_for = max(1, round(_MINED / (2 * self.beta) * self._parts / len(random_rows)))
            copies = np.repeat(POSITIVES + missed, min(stands_for, _MOST_COPIES))
            band = _highest(np.concatenate([band, copies]), scores)
        self._band_rows = np.concatenate([random_rows, top_rows])[band - POSITIVES]
        return Mined(scores, random, band)

    def draw(self, count: int) -> Positions:
        """`count` of the cached negatives, after a new scan if the cache is stale."""
        if self._cache is None or (self._steps >= self._pause and self._too_many(self._misses)):
            self._cache = self._scan()
        self._steps += 1
        return self._cache.draw(count, self._sampler.rng)

    def cache_misses(self, rows: Positions, in_band: NDArray[np.bool_]) -> Positions:
        """Count and find the random negatives that reach the band though the scan left them out."""
        standing = self._standing[rows]
        missed = np.flatnonzero(in_band & (standing > _CACHED))
        self._misses += len(missed)
        self._far_misses += int(np.count_nonzero(standing[missed] == _LEFT_OUT))
        self._checked += int(np.count_nonzero(standing))
        return missed

    def rows_in_band(self) -> int:
        """How many distinct negatives the latest band held."""
        return len(np.unique(self._band_rows))

    def problems(self) -> list[str]:
        """A sentence if the band that was asked for would hold no negative at all."""
        rows, weights = self._sampler.negatives.rows, self._sampler.sample.weights
        if self._asked * max(len(rows), 0 if weights is None else weights[rows].sum()) >= 1:
            return []
        needed = math.ceil(_FEWEST_IN_BAND / self._asked)
        return [
            f"The band is empty: the top {100 * self._asked:g}% of {len(rows):,} training "
            f"negatives is less than one row. It takes {needed:,} negatives to fill it, "
            "or a larger budget."
        ]

    def _too_many(self, misses: int) -> bool:
        return misses > _MISSES_TOLERATED * self.beta * self._checked

    def _scan(self) -> Stratum:
        if self._too_many(self._far_misses):
            self._shortlists.clear()
        sampler, part = self._sampler, self._scans % self._parts
        whole, weights = sampler.negatives.rows[part :: self._parts], sampler.negatives.weights
        rows = self._shortlists.get(part, whole)
        chunks = np.array_split(rows, math.ceil(len(rows) / _ROWS_AT_ONCE))
        scores = np.concatenate([sampler.network.scan(sampler.rows.take(each)) for each in chunks])
        sizes, share = None, len(rows) / len(whole)
        if weights is not None:
            sizes, share = weights[rows], weights[rows].sum() / weights[whole].sum()
        rates = np.minimum(1, np.array([2, _SHORTLIST]) * self.beta / share).tolist()
        top, near = (rows[~(scores < edge)] for edge in tail_quantiles(scores, rates, sizes))
        self._standing[:] = _NOT_SCANNED
        self._standing[whole] = _LEFT_OUT
        self._standing[self._shortlists.setdefault(part, near)] = _SHORTLISTED
        self._standing[top] = _CACHED
        self._scans += 1
        self._steps = self._misses = self._far_misses = self._checked = 0
        return Stratum(top, weights)


def _highest(places: Positions, scores: Matrix) -> Positions:
    return places[np.argsort(-scores[places])[: _MINED // 2]]
