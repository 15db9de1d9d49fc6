"""The settings, optimiser and training loop of every neural learner, supervised or PU."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Annotated, Any

import numpy as np
from pydantic import Field
from threadpoolctl import ThreadpoolController

from bandgate.learn.checkpoints import Checkpoints
from bandgate.learn.contract import (
    FitFailed,
    Sample,
    Scorer,
    TrainingData,
    TrainingRecord,
    require_both_classes,
)
from bandgate.learn.neural.network import Matrix, Network
from bandgate.learn.neural.trainable import Preparation, Trainable
from bandgate.learn.preprocessing import Levels, Numbers, typical_rows
from bandgate.learn.schedules import annealed, blend_weight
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


@cache
def _thread_pools() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="blas")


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
        """Fit in memory, on one thread, so that its sums repeat on any number of cores."""
        require_both_classes(data.train)
        # The trainer refuses a loss or a score that is not finite, so NumPy need not warn of one.
        with _thread_pools().limit(limits=1), np.errstate(all="ignore"):
            return self._train(data, np.random.default_rng(seed))

    @abstractmethod
    def _train(
        self, data: TrainingData, rng: np.random.Generator
    ) -> tuple[Network, TrainingRecord]:
        """Run a `Trainer` on the learner's objective, and choose the checkpoint to keep."""

    def _start(
        self, rows: Sample, categories: tuple[int, ...], rng: np.random.Generator
    ) -> tuple[Preparation, Trainable]:
        """Preprocessing that is fitted to a sample of `rows`, and random weights."""
        typical = typical_rows(rows, rng)
        numbers, levels = Numbers.fit(typical, categories), Levels.fit(typical, categories)
        network = Trainable.initial(len(numbers.columns), levels.sizes, self.hidden, rng)
        return Preparation(numbers, levels), network

    def _optimiser(self, network: Trainable, level_shares: Matrix, positives: int) -> "Optimiser":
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


Objective = Callable[[Step], tuple[float, Matrix]]
"""Draws one step's rows, and gives their loss and its gradient by the network's weights."""


class Trainer:
    """The training loop. It saves a checkpoint after each of the evenly spaced steps `stops`."""

    def __init__(
        self, optimiser: "Optimiser", prepare: Preparation, checkpoints: Checkpoints, steps: int
    ) -> None:
        self.network, self.prepare, self.checkpoints = optimiser.network, prepare, checkpoints
        self.stops = [steps * (at + 1) // _CHECKPOINTS for at in range(_CHECKPOINTS)]
        self._optimiser, self._steps = optimiser, steps
        self._validation_rows = prepare(checkpoints.sample.features)
        self._states: list[Matrix] = []

    def progress(self, step: int) -> float:
        """The share of the steps that are done before this one, which counts from 1."""
        return (step - 1) / self._steps

    def run(
        self, objective: Objective, stops: Sequence[int]
    ) -> Iterator[tuple[list[float], Matrix]]:
        """Train on to each stop, and yield the losses since the last with the validation scores."""
        for stop in stops:
            first = max(self.checkpoints.steps, default=0) + 1
            losses = [self._step(objective, step, stop) for step in range(first, stop + 1)]
            scores = self.network.scan(self._validation_rows)
            self.checkpoints.observe(stop, scores)
            self._states.append(self.network.flat.copy())
            yield losses, scores

    def restore(self, at: int) -> None:
        """Go back to the checkpoint at this position."""
        self.network.flat[:] = self._states[at]

    def network_at(self, at: int) -> Network:
        """The network of the checkpoint at this position."""
        numbers, levels = self.prepare.numbers, self.prepare.levels
        return Network(numbers, levels, self.network.hidden, self._states[at])

    def _step(self, objective: Objective, step: int, stop: int) -> float:
        progress = self.progress(step)
        value, gradient = objective(Step(progress, before_checkpoint=step == stop))
        if not math.isfinite(value):
            raise FitFailed(
                f"The loss was {value} at step {step:,} of {self._steps:,}. "
                "Lower `learning_rate`, or guard the loss's logarithms and divisions."
            )
        self._optimiser.step(gradient, progress)
        return value


class Optimiser:
    """Adam with a sparsity penalty.

    The penalty is a group lasso over each input's weights in the first layer. Like the noise in
    an input's gradient, it falls with the root of the number of positives, and for a level it is
    in proportion to that level's standard deviation. It eases on numbers that have proved strong,
    so that it selects them without shrinking them much.
    """

    def __init__(
        self,
        network: Trainable,
        level_shares: Matrix,
        *,
        rate: float,
        penalty: float,
        positives: int,
    ) -> None:
        self.network, self._rate, self._steps = network, rate, 0
        self._penalty = penalty * _PENALTY_AT_ONE_POSITIVE / math.sqrt(positives)
        self._level_deviations = np.sqrt(level_shares * (1 - level_shares) + 1e-4)
        self._mean, self._square = np.zeros_like(network.flat), np.zeros_like(network.flat)
        # The levels' weights and then the numbers' begin `flat`, with a row for each input.
        of_levels, first = network.layers(network.flat)[:2]
        self._of_inputs = network.flat[: of_levels.size + first[:-1].size].reshape(
            -1, first.shape[1]
        )

    def step(self, gradient: Matrix, progress: float) -> None:
        """Move against the gradient, and overwrite it. The rate is zero as `progress` nears 1."""
        if share := blend_weight(progress, warmup=_PENALTY_FROM, blend=_PENALTY_RAMP):
            pulls = self._pulls() * (share * self._penalty)
            gradient[: self._of_inputs.size] += (self._of_inputs * pulls[:, None]).ravel()
        self._steps += 1
        # Both moments are kept as decaying sums, which `of_mean` and `of_square` turn into means.
        self._mean *= _MOMENTUM
        self._mean += gradient
        self._square *= _SQUARE_MOMENTUM
        self._square += np.square(gradient, out=gradient)
        of_mean, of_square = ((1 - m) / (1 - m**self._steps) for m in (_MOMENTUM, _SQUARE_MOMENTUM))
        rate = self._rate * min(1, (1 - progress) / (1 - _DECAY_FROM))
        move = np.sqrt(self._square, out=gradient)
        move += _EPSILON / math.sqrt(of_square)
        np.divide(self._mean, move, out=move)
        move *= rate * of_mean / math.sqrt(of_square)
        self.network.flat -= move

    def _pulls(self) -> Matrix:
        """For each input, the penalty's gradient as a multiple of its weights."""
        lengths = np.sqrt(np.einsum("ij,ij->i", self._of_inputs, self._of_inputs)) + _SMOOTHING
        of_numbers = lengths[len(self._level_deviations) :]
        relative = (
            of_numbers * (len(of_numbers) / of_numbers.sum()) if len(of_numbers) else of_numbers
        )
        eased = (1 + _RELIEF) / (1 + _RELIEF * relative)
        return np.concatenate([self._level_deviations, eased]) / lengths
