"""Drawing a step's rows by weight, and scoring them with noise on their numbers."""

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from bandgate.learn.network import Network, Prepared

Positions = NDArray[np.int64]

POSITIVES, OTHERS = 256, 640
"""How many rows a step scores, in every arm."""

_JITTER_ROWS = 4096
_ROWS_FOR_SHARES = 8192


class Urn:
    """Rows to draw with replacement, in proportion to their weights.

    Drawing by weight leaves every batch unweighted, so no loss needs to know about weights.
    """

    def __init__(self, rows: Positions, weights: NDArray[np.float64] | None) -> None:
        self.rows = rows
        uneven = weights is not None and np.ptp(own := weights[rows]) > 0
        self._through = np.cumsum(own) if uneven else None

    def draw(self, count: int, rng: np.random.Generator) -> Positions:
        """One random row from each of `count` equal stretches of the total weight."""
        points = (np.arange(count) + rng.random(count)) / count
        if self._through is None:
            places = (points * len(self.rows)).astype(np.int64)
        else:
            places = self._through.searchsorted(points * self._through[-1], side="right")
        return self.rows.take(places, mode="clip")


class NoisyRows:
    """Prepared `rows`, whose numbers get `noise` whenever a step takes them."""

    def __init__(
        self,
        features: NDArray[np.float32],
        network: Network,
        noise: float,
        rng: np.random.Generator,
    ) -> None:
        self.network, self.rng, self.rows = network, rng, network.prepare(features)
        # Windows of one block of noise cost far less than fresh draws.
        jitter = rng.standard_normal((_JITTER_ROWS, self.rows.numbers.shape[1]), np.float32)
        self._jitter = torch.from_numpy(jitter).to(network.flat.device) * noise

    def take(self, *parts: Positions) -> Prepared:
        """The rows of all the parts, in order."""
        rows = self.rows.take(np.concatenate(parts))
        start = int(self.rng.integers(_JITTER_ROWS - len(rows)))
        rows.numbers.add_(self._jitter[start : start + len(rows)])
        return rows

    def scores(self, *parts: Positions) -> tuple[Tensor, ...]:
        """The scores of each part's rows, with gradient."""
        rows = self.take(*parts)
        return self.network.forward(rows.numbers, rows.levels).split([len(part) for part in parts])

    def level_shares(self, *urns: Urn) -> Tensor:
        """For each level, the share of rows that have it when these urns count equally."""
        rows = np.concatenate([urn.draw(_ROWS_FOR_SHARES, self.rng) for urn in urns])
        levels = self.rows.take(rows).levels.ravel()
        return levels.bincount(minlength=self.network.levels.count).float() / len(rows)
