"""Which training rows a step sees: positives, random negatives and the top negatives."""

import math

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from bandgate.learn.contract import Sample
from bandgate.learn.drawing import OTHERS, POSITIVES, NoisyRows, Urn
from bandgate.learn.losses.band import tail_quantile
from bandgate.learn.network import Network, Prepared

_TOP = 256
# More would be unbiased for a narrow band, but would let one row fill it.
_MOST_COPIES = 16
_ROWS_AT_ONCE = 16_384
_FEWEST_IN_BAND = 16
_TOP_ROWS_WANTED = 4096
# Scanning this many rows costs about as much as a step.
_SCANNED_PER_STEP = 4096
_FEWEST_STEPS_BETWEEN_SCANS = 5
_ESCAPES_TOLERATED = 0.1


class Sampler:
    """Draws each step's rows from `pool` and scores them, with `noise` added to their numbers.

    A step has as many rows with a band as without, so no arm sees more rows than another.
    """

    def __init__(
        self, pool: Sample, network: Network, *, beta: float, noise: float, rng: np.random.Generator
    ) -> None:
        self._network, self._rng = network, rng
        self._noisy = NoisyRows(pool.features, network, noise, rng)
        self._positives = Urn(np.flatnonzero(pool.labels), pool.weights)
        self._negatives = Urn(np.flatnonzero(~pool.labels), pool.weights)
        self._band_rows = np.empty(0, np.int64)
        self.top = TopNegatives(pool, self._noisy.rows, beta)
        self.prevalence = float(np.average(pool.labels, weights=pool.weights))

    def plain_scores(self) -> tuple[Tensor, ...]:
        """The scores of positives and of random negatives."""
        return self._scores(self._negatives.draw(OTHERS, self._rng))

    def mined_scores(self) -> tuple[Tensor, ...]:
        """The scores of positives, of random negatives and, highest first, of the band.

        A random negative that has risen into the band from outside the cache joins it, in as many
        copies as it is worth. So the loss pushes back at once, however stale the cache is.
        """
        random_rows = self._negatives.draw(OTHERS - _TOP, self._rng)
        top_rows = self.top.draw(_TOP, self._network, self._rng)
        positives, negatives, top = self._scores(random_rows, top_rows)
        edge = top.detach().topk(_TOP // 2).values[-1]
        escaped = self.top.watch(random_rows, (negatives >= edge).cpu().numpy())
        if len(escaped):
            copies = np.repeat(escaped, min(self.top.worth(len(random_rows), _TOP), _MOST_COPIES))
            top = torch.cat([top, negatives[torch.from_numpy(copies)]])
            top_rows = np.concatenate([top_rows, random_rows[copies]])
        band, places = top.topk(_TOP // 2)
        self._band_rows = top_rows[places.cpu().numpy()]
        return positives, negatives, band

    def rows_in_band(self) -> int:
        """How many distinct negatives the latest band held."""
        return len(np.unique(self._band_rows))

    def level_shares(self) -> Tensor:
        """For each level, the share of rows that have it when the classes count equally."""
        return self._noisy.level_shares(self._positives, self._negatives)

    def _scores(self, *negatives: NDArray[np.int64]) -> tuple[Tensor, ...]:
        return self._noisy.scores(self._positives.draw(POSITIVES, self._rng), *negatives)


class TopNegatives:
    """The negatives that last scored in the top `2 * beta`, whose upper half is the band.

    Pushing these down lets others rise unseen, until the model collapses. Each step's random
    negatives show when that has begun, and then the rows are scanned again. Scans are spaced so
    that they cost no more than the steps, and each reads a different part of a large table.
    `beta` is raised where it would leave fewer than 16 negatives in the band.
    """

    def __init__(self, pool: Sample, rows: Prepared, beta: float) -> None:
        negatives = int(np.count_nonzero(~pool.labels))
        self.beta = min(0.5, max(beta, _FEWEST_IN_BAND / negatives))
        self._asked, self._negatives, self._scans = beta, negatives, 0
        self._pool, self._rows = pool, rows
        self._standing_for = 0 if pool.weights is None else pool.weights[~pool.labels].sum()
        self._parts = max(1, math.floor(2 * self.beta * negatives / _TOP_ROWS_WANTED))
        self._pause = max(_FEWEST_STEPS_BETWEEN_SCANS, len(rows) / self._parts / _SCANNED_PER_STEP)
        self._urn: Urn | None = None
        self._scanned = self._passed_over = np.zeros(len(rows), bool)
        self._steps = self._escapes = self._watched = 0

    def draw(self, count: int, network: Network, rng: np.random.Generator) -> NDArray[np.int64]:
        """`count` of the top negatives, found anew if too many others have passed them."""
        escaping = self._escapes > _ESCAPES_TOLERATED * self.beta * self._watched
        if self._urn is None or (escaping and self._steps >= self._pause):
            self._urn = self._scan(network)
        self._steps += 1
        return self._urn.draw(count, rng)

    def watch(self, rows: NDArray[np.int64], in_band: NDArray[np.bool_]) -> NDArray[np.int64]:
        """Note which of these random negatives reach the band, though the scan left them out."""
        escaped = np.flatnonzero(in_band & self._passed_over[rows])
        self._escapes += len(escaped)
        self._watched += int(np.count_nonzero(self._scanned[rows]))
        return escaped

    def worth(self, random: int, drawn: int) -> int:
        """For how many of `drawn` top negatives one of `random` negatives stands."""
        return max(1, round(drawn / (2 * self.beta) * self._parts / random))

    def problems(self) -> list[str]:
        """A sentence if the band that was asked for would hold no negative at all."""
        if self._asked * max(self._negatives, self._standing_for) >= 1:
            return []
        needed = math.ceil(_FEWEST_IN_BAND / self._asked)
        return [
            f"The band is empty: the top {100 * self._asked:g}% of {self._negatives:,} training "
            f"negatives is less than one row. It takes {needed:,} negatives to fill it, "
            "or a larger budget."
        ]

    def _scan(self, network: Network) -> Urn:
        rows = np.flatnonzero(~self._pool.labels)[self._scans % self._parts :: self._parts]
        chunks = np.array_split(rows, math.ceil(len(rows) / _ROWS_AT_ONCE))
        scores = np.concatenate([network.scan(self._rows.take(chunk)) for chunk in chunks])
        weights = self._pool.weights
        shares = None if weights is None or not np.ptp(weights) else torch.from_numpy(weights[rows])
        top = ~(scores < tail_quantile(torch.from_numpy(scores), 2 * self.beta, shares).item())
        self._scanned = np.zeros(len(self._rows), bool)
        self._scanned[rows] = True
        self._passed_over = self._scanned.copy()
        self._passed_over[rows[top]] = False
        self._scans += 1
        self._steps = self._escapes = self._watched = 0
        return Urn(rows[top], weights)
