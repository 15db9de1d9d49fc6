"""The rows of each training step: stratified draws by weight, and hard-negative mining."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from bandgate.learn.contract import Sample
from bandgate.learn.losses.functional import tail_quantile
from bandgate.learn.neural.trainable import Prepared, Trainable

Positions = NDArray[np.int64]

# Every arm's step scores as many rows, so that none sees more than another.
_POSITIVES, _OTHERS = 256, 640
_MINED = 256  # Of the others.
_JITTER_ROWS = 4096
_ROWS_FOR_SHARES = 8192
# More would be unbiased for a narrow band, but would let one row fill it.
_MOST_COPIES = 16
_ROWS_AT_ONCE = 16_384
_FEWEST_IN_BAND = 16
_TOP_ROWS_WANTED = 4096
# Scanning this many rows costs about as much as a step.
_SCANNED_PER_STEP = 4096
_FEWEST_STEPS_BETWEEN_SCANS = 5
_MISSES_TOLERATED = 0.1


class Stratum:
    """Rows to draw with replacement, in proportion to their weights.

    Drawing by weight leaves every batch unweighted, so no loss needs to know about weights.
    """

    def __init__(self, rows: Positions, weights: NDArray[np.float64] | None) -> None:
        self.rows = rows
        uneven = weights is not None and np.ptp(own := weights[rows]) > 0
        self._cumulative = np.cumsum(own) if uneven else None

    def draw(self, count: int, rng: np.random.Generator) -> Positions:
        """One random row from each of `count` equal slices of the total weight."""
        points = (np.arange(count) + rng.random(count)) / count
        if self._cumulative is None:
            places = (points * len(self.rows)).astype(np.int64)
        else:
            places = self._cumulative.searchsorted(points * self._cumulative[-1], side="right")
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
        network: Trainable,
        *,
        noise: float,
        rng: np.random.Generator,
        target: NDArray[np.float32] | None = None,
    ) -> None:
        features = sample.features if target is None else np.concatenate([sample.features, target])
        self.sample, self.network, self.rng = sample, network, rng
        self.rows = network.prepare(features)
        self.positives = Stratum(np.flatnonzero(sample.labels), sample.weights)
        # Windows of one block of noise cost far less than fresh draws.
        jitter = rng.standard_normal((_JITTER_ROWS, self.rows.numbers.shape[1]), np.float32)
        self._jitter = torch.from_numpy(jitter).to(network.flat.device) * noise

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
            self.positives.draw(_POSITIVES, self.rng),
            self.source.draw(of_source, self.rng),
            self.target.draw(_OTHERS - of_source, self.rng),
        )

    def class_scores(self) -> tuple[Tensor, ...]:
        """The scores of positives and of random negatives."""
        return self.scores_with_positives(self.negatives.draw(_OTHERS, self.rng))

    def scores_with_positives(self, *parts: Positions) -> tuple[Tensor, ...]:
        """The scores of newly drawn positives, then of each part's rows."""
        return self._scores(self.positives.draw(_POSITIVES, self.rng), *parts)

    def scores(self, draw: Draw) -> tuple[Tensor, ...]:
        """The scores of the draw's positives, source rows and target rows."""
        return self._scores(draw.positives, draw.source, draw.target)

    def scores_and_units(self, draw: Draw) -> tuple[tuple[Tensor, ...], Prepared]:
        """`scores`, and the input of the network's last layer for all the draw's rows."""
        parts = (draw.positives, draw.source, draw.target)
        rows, sizes = self._noisy(*parts), [len(part) for part in parts]
        if not self.network.hidden:
            return self.network.forward(rows.numbers, rows.levels).split(sizes), rows
        units = self.network.last_units(rows.numbers, rows.levels)
        weights, bias = self.network.parameters[-2:]
        scores = torch.addmm(bias, units, weights).view(-1)
        return scores.split(sizes), Prepared(units, rows.levels[:, :0])

    def level_shares(self, others: Stratum) -> Tensor:
        """The share of rows that have each level, if positives and `others` count equally."""
        drawn = [each.draw(_ROWS_FOR_SHARES, self.rng) for each in (self.positives, others)]
        levels = self.rows.take(np.concatenate(drawn)).levels
        return levels.ravel().bincount(minlength=self.network.levels.count).float() / len(levels)

    def _scores(self, *parts: Positions) -> tuple[Tensor, ...]:
        rows = self._noisy(*parts)
        return self.network.forward(rows.numbers, rows.levels).split([len(part) for part in parts])

    def _noisy(self, *parts: Positions) -> Prepared:
        rows = self.rows.take(np.concatenate(parts))
        start = int(self.rng.integers(_JITTER_ROWS - len(rows)))
        rows.numbers.add_(self._jitter[start : start + len(rows)])
        return rows


class HardNegativeMiner:
    """Caches the negatives that last scored in the top `2 * beta`, whose upper half is the band.

    Pushing these down lets uncached ones rise, until the model collapses. Each step's random
    negatives show when that has begun, and then the rows are scanned again. Scans are spaced so
    that they cost no more than the steps, and each reads a different part of a large table.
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
        self._scanned = self._left_out = np.zeros(rows, bool)
        self._steps = self._misses = self._checked = 0

    def scores(self) -> tuple[Tensor, ...]:
        """The scores of positives, of random negatives and, highest first, of the band.

        A random negative that has risen into the band from outside the cache joins it, in as many
        copies as it stands for. So the loss pushes back at once, however stale the cache is.
        """
        random_rows = self._sampler.negatives.draw(_OTHERS - _MINED, self._sampler.rng)
        top_rows = self.draw(_MINED)
        positives, negatives, top = self._sampler.scores_with_positives(random_rows, top_rows)
        edge = top.detach().topk(_MINED // 2).values[-1]
        missed = self.cache_misses(random_rows, (negatives >= edge).cpu().numpy())
        if len(missed):
            stands_for = max(1, round(_MINED / (2 * self.beta) * self._parts / len(random_rows)))
            copies = np.repeat(missed, min(stands_for, _MOST_COPIES))
            top = torch.cat([top, negatives[torch.from_numpy(copies)]])
            top_rows = np.concatenate([top_rows, random_rows[copies]])
        band, places = top.topk(_MINED // 2)
        self._band_rows = top_rows[places.cpu().numpy()]
        return positives, negatives, band

    def draw(self, count: int) -> Positions:
        """`count` of the cached negatives, after a new scan if the cache is stale."""
        stale = self._misses > _MISSES_TOLERATED * self.beta * self._checked
        if self._cache is None or (stale and self._steps >= self._pause):
            self._cache = self._scan()
        self._steps += 1
        return self._cache.draw(count, self._sampler.rng)

    def cache_misses(self, rows: Positions, in_band: NDArray[np.bool_]) -> Positions:
        """Count and find the random negatives that reach the band though the scan left them out."""
        missed = np.flatnonzero(in_band & self._left_out[rows])
        self._misses += len(missed)
        self._checked += int(np.count_nonzero(self._scanned[rows]))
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

    def _scan(self) -> Stratum:
        sampler, weights = self._sampler, self._sampler.sample.weights
        rows = sampler.negatives.rows[self._scans % self._parts :: self._parts]
        chunks = np.array_split(rows, math.ceil(len(rows) / _ROWS_AT_ONCE))
        scores = np.concatenate([sampler.network.scan(sampler.rows.take(each)) for each in chunks])
        shares = None if weights is None or not np.ptp(weights) else torch.from_numpy(weights[rows])
        top = ~(scores < tail_quantile(torch.from_numpy(scores), 2 * self.beta, shares).item())
        self._scanned = np.zeros(len(sampler.rows), bool)
        self._scanned[rows] = True
        self._left_out = self._scanned.copy()
        self._left_out[rows[top]] = False
        self._scans += 1
        self._steps = self._misses = self._checked = 0
        return Stratum(rows[top], weights)
