"""The training recipe published with the band loss, for any main loss.

A 20-64-64-1 network takes 15 epochs of Adam on batches of 4,096. Class-weighted cross-entropy
runs alone for 30% of the steps and hands over during the next 15%. From the start of the
handover, the main loss's temperature falls from 0.5 to 0.1.
"""

import copy
import math
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from bandgate.learn.contract import Scorer
from bandgate.learn.schedules import annealed, blend_weight
from tests.simulations.contested_top import BUDGET

Loss = Callable[[Tensor, Tensor], Tensor]

BATCH = 4096
QUEUE = 8192
EPOCHS = 15
LEARNING_RATE = 0.001
HIDDEN = 64
WARMUP, BLEND = 0.3, 0.15
FIRST_TEMPERATURE, LAST_TEMPERATURE = 0.5, 0.1


def band_loss(loss_class: Callable[..., nn.Module], **changes: Any) -> nn.Module:
    """The peer's `PAUCAtBudgetLoss` or ours, with the recipe's settings."""
    settings = {"alpha": 0.0, "beta": BUDGET, "surrogate": "pairwise", "queue_size": QUEUE}
    return loss_class(num_classes=1, **settings | changes)


def fit(
    features: NDArray[np.float32],
    labels: NDArray[np.bool_],
    loss: Loss | None = None,
    *,
    seed: int,
    learning_rate: float = LEARNING_RATE,
) -> Scorer:
    """Train from scratch with `loss` as the main loss, or with cross-entropy throughout."""
    return WarmUp(features, labels, seed=seed, learning_rate=learning_rate).finish(loss)


class WarmUp:
    """A network trained up to the handover, from which any number of losses can go on.

    Cross-entropy weights a positive by the class ratio to the power `balance`: 1 gives the
    classes equal weight, as published, and 0 leaves the rows unweighted.
    """

    def __init__(
        self,
        features: NDArray[np.float32],
        labels: NDArray[np.bool_],
        *,
        seed: int,
        learning_rate: float = LEARNING_RATE,
        balance: float = 1.0,
    ) -> None:
        self._features, self._targets = torch.from_numpy(features), torch.from_numpy(labels).long()
        ratio = float((~labels).sum() / labels.sum())
        self._positive_weight = torch.tensor(ratio**balance)
        with torch.random.fork_rng(devices=[]):
            torch.manual_seed(seed)
            self._network = _network(features.shape[1])
            orders = [torch.randperm(len(labels)) for _ in range(EPOCHS)]
        self._batches = [batch for order in orders for batch in order.split(BATCH)]
        self._handover = math.ceil(WARMUP * len(self._batches))
        self._optimiser = torch.optim.Adam(self._network.parameters(), lr=learning_rate)
        self._train(self._network, self._optimiser, None, range(self._handover))

    def cross_entropy(self, logits: Tensor, targets: Tensor) -> Tensor:
        """The class-weighted loss of the warm-up."""
        return nn.functional.binary_cross_entropy_with_logits(
            logits[:, 0], targets.float(), pos_weight=self._positive_weight
        )

    def finish(self, loss: Loss | None = None) -> Scorer:
        """Train a copy to the end, with `loss` as the main loss or with cross-entropy alone."""
        network, optimiser = copy.deepcopy((self._network, self._optimiser))
        self._train(network, optimiser, loss, range(self._handover, len(self._batches)))
        return _scorer(network)

    def _train(
        self, network: nn.Module, optimiser: torch.optim.Optimizer, loss: Loss | None, steps: range
    ) -> None:
        for step in steps:
            rows = self._batches[step]
            logits, targets = network(self._features.index_select(0, rows)), self._targets[rows]
            optimiser.zero_grad()
            self._objective(logits, targets, loss, step / len(self._batches)).backward()
            optimiser.step()

    def _objective(
        self, logits: Tensor, targets: Tensor, loss: Loss | None, progress: float
    ) -> Tensor:
        if loss is None:
            return self.cross_entropy(logits, targets)
        if hasattr(loss, "temperature"):
            cooled = (progress - WARMUP) / (1 - WARMUP)
            loss.temperature = annealed(cooled, start=FIRST_TEMPERATURE, end=LAST_TEMPERATURE)
        weight = blend_weight(progress, warmup=WARMUP, blend=BLEND)
        if weight == 1:
            return loss(logits, targets)
        return torch.lerp(self.cross_entropy(logits, targets), loss(logits, targets), weight)


def _network(inputs: int) -> nn.Module:
    return nn.Sequential(
        nn.Linear(inputs, HIDDEN),
        nn.ReLU(),
        nn.Linear(HIDDEN, HIDDEN),
        nn.ReLU(),
        nn.Linear(HIDDEN, 1),
    )


def _scorer(network: nn.Module) -> Scorer:
    @torch.no_grad()
    def score(features: NDArray[np.float32]) -> NDArray[np.float32]:
        batches = torch.from_numpy(features).split(BATCH)
        return torch.cat([network(batch)[:, 0] for batch in batches]).numpy()

    return score
