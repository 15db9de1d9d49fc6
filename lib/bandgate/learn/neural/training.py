"""The settings, optimiser and training loop of every neural learner, supervised or PU."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import torch
from numpy.typing import NDArray
from pydantic import Field
from torch import Tensor

from bandgate.learn.checkpoints import Checkpoints
from bandgate.learn.contract import (
    FitFailed,
    Sample,
    Scorer,
    TrainingData,
    TrainingRecord,
    require_both_classes,
)
from bandgate.learn.losses.functional import annealed, blend_weight
from bandgate.learn.neural.network import Network
from bandgate.learn.neural.trainable import Trainable, one_thread
from bandgate.learn.preprocessing import Levels, Numbers, typical_rows
from bandgate.learn.search import searching

Positive = Annotated[float, Field(gt=0)]
Penalty = Annotated[float, Field(ge=0)]
WarmUp = Annotated[float, Field(ge=0, le=0.6)]
LossWeight = Annotated[float, Field(gt=0, le=1)]
Widths = Annotated[tuple[Annotated[int, Field(ge=1, le=4096)], ...], Field(max_length=16)]

NETWORK_SPACE: dict[str, list[Any]] = {
    "penalty": [1.0, 0.5, 0.15, 2.0],
    "noise": [0.25, 0.1],
    "learning_rate": [0.01, 0.02, 0.005],
    "hidden": [[32, 32], [64, 64]],
}

_CHECKPOINTS = 10
_FEWEST_STEPS, _MOST_STEPS = 300, 3000
_POSITIVES_AT_FEWEST_STEPS = 1000
_MOMENTUM, _SQUARE_MOMENTUM, _EPSILON = 0.9, 0.99, 1e-8
# Early or all at once, the penalty can remove a feature whose use is not yet discovered.
_PENALTY_FROM, _PENALTY_RAMP = 0.3, 0.3
_DECAY_FROM = 0.5
_PENALTY_AT_ONE_POSITIVE = 0.18
_RELIEF = 2.0
_SMOOTHING = 1e-3


@searching(**NETWORK_SPACE)
@dataclass(frozen=True, slots=True, kw_only=True)
class NetworkLearner(ABC):
    """A `Learner` whose model is the network. docs/training.md explains each setting."""

    hidden: Widths = (32, 32)
    steps: Annotated[int, Field(ge=10, le=10_000_000)] | None = None
    learning_rate: Positive = 0.01
    penalty: Penalty = 1.0
    noise: Annotated[float, Field(ge=0, le=10)] = 0.25

    def fit(self, data: TrainingData, *, seed: int, out: Path) -> None:
        """Write the network and its training record into `out`."""
        network, record = self.train(data, seed=seed)
        network.save(out)
        record.save(out)

    def load(self, directory: Path) -> Scorer:
        """The network that `fit` wrote."""
        return Network.load(directory)

    def train(self, data: TrainingData, *, seed: int) -> tuple[Network, TrainingRecord]:
        """Fit in memory. The network comes back on the CPU."""
        require_both_classes(data.train)
        with one_thread(), torch.inference_mode(False):
            return self._train(data, np.random.default_rng(seed))

    @abstractmethod
    def _train(
        self, data: TrainingData, rng: np.random.Generator
    ) -> tuple[Network, TrainingRecord]:
        """Run a `Trainer` on the learner's objective, and choose the checkpoint to keep."""

    def _initial_network(
        self,
        rows: Sample,
        categories: tuple[int, ...],
        rng: np.random.Generator,
        device: str = "cpu",
    ) -> Trainable:
        """Random weights, with preprocessing fitted to a sample of `rows`."""
        typical = typical_rows(rows, rng)
        inputs = Numbers.fit(typical, categories), Levels.fit(typical, categories)
        return Trainable.initial(*inputs, self.hidden, rng, torch.device(device))

    def _optimiser(self, network: Trainable, level_shares: Tensor, positives: int) -> "Optimiser":
        return Optimiser(
            network,
            level_shares,
            rate=self.learning_rate,
            penalty=self.penalty,
            positives=positives,
        )

    def _step_count(self, positives: int) -> int:
        """`steps` if it is set, and otherwise a number that grows with the root of `positives`."""
        growth = math.sqrt(max(1, positives / _POSITIVES_AT_FEWEST_STEPS))
        return self.steps or min(_MOST_STEPS, round(_FEWEST_STEPS * growth))


@dataclass(frozen=True, slots=True)
class Step:
    """The share of a fit's steps that precede this one, and whether a checkpoint follows."""

    progress: float
    before_checkpoint: bool

    def temperature(self, *, warmup: float, start: float, end: float) -> float:
        """Annealed from `start`, at the end of the warm-up, down to `end` at the last step."""
        return annealed((self.progress - warmup) / (1 - warmup), start=max(start, end), end=end)


Objective = Callable[[Step], Tensor]
"""Draws one step's rows and gives their loss."""


class Trainer:
    """The training loop. It saves a checkpoint after each of the evenly spaced steps `stops`."""

    def __init__(self, optimiser: "Optimiser", checkpoints: Checkpoints, steps: int) -> None:
        self.network, self.checkpoints = optimiser.network, checkpoints
        self.stops = [steps * (at + 1) // _CHECKPOINTS for at in range(_CHECKPOINTS)]
        self._optimiser, self._steps = optimiser, steps
        self._validation_rows = self.network.prepare(checkpoints.sample.features)
        self._states: list[Tensor] = []

    def progress(self, step: int) -> float:
        """The share of the steps that are done before this one, which counts from 1."""
        return (step - 1) / self._steps

    def run(
        self, objective: Objective, stops: Sequence[int]
    ) -> Iterator[tuple[list[float], NDArray[np.float32]]]:
        """Train on to each stop, and yield the losses since the last with the validation scores."""
        for stop in stops:
            first = max(self.checkpoints.steps, default=0) + 1
            losses = [self._step(objective, step, stop) for step in range(first, stop + 1)]
            scores = self.network.scan(self._validation_rows)
            self.checkpoints.observe(stop, scores)
            self._states.append(self.network.flat.to("cpu", copy=True))
            yield losses, scores

    def restore(self, at: int) -> None:
        """Go back to the checkpoint at this position."""
        self.network.flat.copy_(self._states[at])

    def network_at(self, at: int) -> Network:
        """The network of the checkpoint at this position, on the CPU."""
        last = self.network
        return Network(last.numbers, last.levels, last.hidden, self._states[at].numpy())

    def _step(self, objective: Objective, step: int, stop: int) -> float:
        progress = self.progress(step)
        loss = objective(Step(progress, before_checkpoint=step == stop))
        if not math.isfinite(value := loss.item()):
            raise FitFailed(
                f"The loss was {value} at step {step:,} of {self._steps:,}. "
                "Lower `learning_rate`, or guard the loss's logarithms and divisions."
            )
        if loss.requires_grad:
            self._optimiser.minimise(loss, progress)
        return value


class Optimiser:
    """Adam with a sparsity penalty. (`torch.optim` takes longer to import than a fit takes.)

    The penalty is a group lasso over each input's weights in the first layer. Like the noise in
    an input's gradient, it falls with the root of the number of positives, and for a level it is
    in proportion to that level's standard deviation. It eases on numbers that have proved strong,
    so that it selects them without shrinking them much.
    """

    def __init__(
        self,
        network: Trainable,
        level_shares: Tensor,
        *,
        rate: float,
        penalty: float,
        positives: int,
    ) -> None:
        self.network, self._rate, self._steps = network, rate, 0
        self._penalty = penalty * _PENALTY_AT_ONE_POSITIVE / math.sqrt(positives)
        self._level_deviations = (level_shares * (1 - level_shares) + 1e-4).sqrt()[:, None]
        self._mean, self._square = torch.zeros_like(network.flat), torch.zeros_like(network.flat)

    def minimise(self, loss: Tensor, progress: float) -> None:
        """Take one step against the gradient of `loss`."""
        gradients = torch.autograd.grad(loss, self.network.parameters, materialize_grads=True)
        self.step(gradients, progress)

    @torch.no_grad()
    def step(self, gradients: Sequence[Tensor], progress: float) -> None:
        """Apply one gradient per parameter. The rate falls to zero as `progress` nears 1."""
        if share := blend_weight(progress, warmup=_PENALTY_FROM, blend=_PENALTY_RAMP):
            self._penalise(gradients[0], gradients[1], share * self._penalty)
        gradient = torch.cat([each.reshape(-1) for each in gradients])
        self._steps += 1
        self._mean.lerp_(gradient, 1 - _MOMENTUM)
        self._square.lerp_(gradient.square_(), 1 - _SQUARE_MOMENTUM)
        size = (self._square / (1 - _SQUARE_MOMENTUM**self._steps)).sqrt_().add_(_EPSILON)
        rate = self._rate * min(1, (1 - progress) / (1 - _DECAY_FROM))
        self.network.flat.addcdiv_(self._mean, size, value=-rate / (1 - _MOMENTUM**self._steps))

    def _penalise(self, level_gradient: Tensor, number_gradient: Tensor, penalty: float) -> None:
        of_levels, of_numbers = self.network.parameters[:2]
        if len(of_levels):
            pull = self._level_deviations / _lengths(of_levels)
            level_gradient.addcmul_(of_levels, pull, value=penalty)
        if len(of_numbers):
            lengths = _lengths(of_numbers)
            eased = lengths * (1 + lengths * (_RELIEF / lengths.mean()))
            number_gradient.addcdiv_(of_numbers, eased, value=penalty * (1 + _RELIEF))


def _lengths(weights: Tensor) -> Tensor:
    return torch.linalg.vector_norm(weights, dim=1, keepdim=True).add_(_SMOOTHING)
