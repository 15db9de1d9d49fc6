"""The three pools that a step draws from: labelled positives, all source rows and target rows."""

from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from bandgate.learn.contract import Sample
from bandgate.learn.drawing import OTHERS, POSITIVES, NoisyRows, Positions, Urn
from bandgate.learn.network import Network, Prepared


@dataclass(frozen=True, slots=True)
class Draw:
    """One step's positions among the pools' rows."""

    positives: Positions
    source: Positions
    target: Positions


class Pools(NoisyRows):
    """Draws rows in proportion to their weights, and scores them with `noise` on their numbers.

    The source pool includes the labelled positives: the risks want a sample of all rows, and a
    table's unlabeled rows are what is left without them. With no target it is the target pool too.

    Attributes:
        rows: The source's rows, then the target's.
        weights: The weight of each of `rows`.
    """

    def __init__(
        self,
        source: Sample,
        target: NDArray[np.float32] | None,
        network: Network,
        *,
        noise: float,
        rng: np.random.Generator,
    ) -> None:
        count = len(source.labels)
        features = source.features if target is None else np.concatenate([source.features, target])
        super().__init__(features, network, noise, rng)
        self.weights = np.ones(len(features))
        if source.weights is not None:
            self.weights[:count] = source.weights
        self.positives = Urn(np.flatnonzero(source.labels), self.weights)
        self.source = Urn(np.arange(count), self.weights)
        self.target = self.source if target is None else Urn(np.arange(count, len(features)), None)

    def draw(self, source_share: float) -> Draw:
        """Positives, and other rows of which this share is from the source."""
        of_source = round(OTHERS * source_share)
        return Draw(
            self.positives.draw(POSITIVES, self.rng),
            self.source.draw(of_source, self.rng),
            self.target.draw(OTHERS - of_source, self.rng),
        )

    def scores_and_units(self, draw: Draw) -> tuple[tuple[Tensor, ...], Prepared]:
        """Each pool's scores, and for all the draw's rows what the network's last layer sees."""
        parts = (draw.positives, draw.source, draw.target)
        rows, sizes = self.take(*parts), [len(part) for part in parts]
        if not self.network.hidden:
            return self.network.forward(rows.numbers, rows.levels).split(sizes), rows
        units = self.network.last_units(rows.numbers, rows.levels)
        weights, bias = self.network.parameters[-2:]
        scores = torch.addmm(bias, units, weights).view(-1)
        return scores.split(sizes), Prepared(units, rows.levels[:, :0])
