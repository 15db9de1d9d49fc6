"""The one minibatch training loop, which every neural arm shares."""

import math
from dataclasses import dataclass, fields, replace
from pathlib import Path
from statistics import fmean

import numpy as np
import torch
from torch import Tensor

from bandgate.errors import BandgateError
from bandgate.learn.checkpoints import Checkpoints
from bandgate.learn.contract import Sample, Scorer, TrainingData, require_both_classes
from bandgate.learn.inputs import Levels, Numbers
from bandgate.learn.losses.band import score_scale
from bandgate.learn.losses.schedule import annealed, blend_weight
from bandgate.learn.minibatch import Batch, Loss
from bandgate.learn.network import Network, one_thread
from bandgate.learn.objectives import balanced_log_loss, cross_entropy
from bandgate.learn.optimiser import Optimiser
from bandgate.learn.recipe import Recipe
from bandgate.learn.record import FitFailed, TrainingRecord
from bandgate.learn.sampling import Sampler
from bandgate.learn.thinning import thinned

_CHECKPOINTS = 10
_FIRST_TEMPERATURE = 0.5
_NARROWEST = 1e-6
_NEGLIGIBLE_GRADIENT = 1e-3
_POOL_CELLS, _FEWEST_POOLED, _MOST_POOLED = 2**26, 50_000, 2_000_000
_ROWS_FOR_INPUTS = 10_000


@dataclass(frozen=True, slots=True)
class NeuralLearner:
    """Trains the shared network on `loss`. Equal seeds share their initial weights and warm-up."""

    loss: Loss
    recipe: Recipe

    def fit(self, data: TrainingData, *, seed: int, out: Path) -> None:
        """Write the network and its training record into `out`."""
        network, record = self.train(data, seed=seed)
        network.save(out)
        record.save(out)

    def load(self, directory: Path) -> Scorer:
        """The network that `fit` wrote."""
        return Network.load(directory).score

    def train(self, data: TrainingData, *, seed: int) -> tuple[Network, TrainingRecord]:
        """Fit in memory, on a GPU if there is one. The network comes back on the CPU."""
        require_both_classes(data.train)
        gpus = [torch.cuda.current_device()] if torch.cuda.is_available() else []
        device = torch.device("cuda", gpus[0]) if gpus else torch.device("cpu")
        rng = np.random.default_rng(seed)
        with one_thread(), torch.inference_mode(False), torch.random.fork_rng(gpus):
            _seed_torch(int(rng.integers(2**63)), gpus)
            return _Fit(self, data, rng, device).run()


def _seed_torch(seed: int, gpus: list[int]) -> None:
    """Only a user's loss draws from torch's generators."""
    torch.default_generator.manual_seed(seed)
    if gpus:
        torch.cuda.manual_seed(seed)


@dataclass(frozen=True, slots=True)
class _Reading:
    """One step, as the training record shows it. The band's entries are None in the warm-up."""

    loss: float
    band_weight: float
    temperature: float | None = None
    band_neg_count: float | None = None
    grad_pos_count: float | None = None


class _Fit:
    """The state of one fit."""

    def __init__(
        self,
        learner: NeuralLearner,
        data: TrainingData,
        rng: np.random.Generator,
        device: torch.device,
    ) -> None:
        self.loss, self.recipe, self.data, self.rng = learner.loss, learner.recipe, data, rng
        pool = _pool(data.train, rng)
        positives = int(np.count_nonzero(pool.labels))
        typical = thinned(pool, _ROWS_FOR_INPUTS // 4, _ROWS_FOR_INPUTS, rng).features
        inputs = Numbers.fit(typical, data.categories), Levels.fit(typical, data.categories)
        self.network = Network.initial(*inputs, self.recipe.hidden, rng, device)
        self.steps = self.recipe.steps_for(positives)
        self.checkpoints = Checkpoints(data, rng)
        beta = self.recipe.beta or data.budget
        self.sampler = Sampler(pool, self.network, beta=beta, noise=self.recipe.noise, rng=rng)
        self.optimiser = Optimiser(
            self.network,
            self.sampler.level_shares(),
            rate=self.recipe.learning_rate,
            penalty=self.recipe.penalty,
            positives=positives,
        )
        self.watched = self.network.prepare(self.checkpoints.sample.features)
        self.states: list[Tensor] = []
        self.readings: list[_Reading] = []
        self.queued = torch.empty(0, dtype=torch.float32, device=device)
        self.band_steps = self.flat_steps = 0
        self.had_signal = self.loss is cross_entropy

    def run(self) -> tuple[Network, TrainingRecord]:
        """Warm up, go on from the warm-up's best state, and keep the best state after that.

        A state of the warm-up is never the result, or the arm's own loss would go untested.
        """
        stops = [self.steps * (at + 1) // _CHECKPOINTS for at in range(_CHECKPOINTS)]
        warm = 0 if self.loss is cross_entropy else sum(not self._weight(stop) for stop in stops)
        self._train_to(stops[:warm])
        if warm:
            self._restore(start := self.checkpoints.kept())
        self._train_to(stops[warm:])
        if not self.had_signal:
            raise FitFailed(
                f"The loss gave no gradient in any of its {self.band_steps:,} steps. "
                "It must depend on `scores` or on `batch.band`, without detaching them."
            )
        kept = self.checkpoints.kept(first=warm)
        problems = [*self.checkpoints.problems(kept), *self._band_problems()]
        if warm and self._collapsed(start, kept):
            problems.append(
                "The model collapsed once the loss took over: it ranks even its training rows far "
                "worse than after the warm-up. Lower `loss_weight`, or check the loss's sign."
            )
        last = self.network
        network = Network(last.numbers, last.levels, last.hidden, self.states[kept])
        return network, self._record(kept, problems)

    def _train_to(self, stops: list[int]) -> None:
        for stop in stops:
            done = max(self.checkpoints.steps, default=0)
            readings = [
                self._step(step, measure=step == stop) for step in range(done + 1, stop + 1)
            ]
            self.checkpoints.observe(stop, self.network.scan(self.watched))
            self.states.append(self.network.flat.to("cpu", copy=True))
            self.readings.append(replace(readings[-1], loss=fmean(each.loss for each in readings)))

    def _restore(self, checkpoint: int) -> None:
        self.network.flat.copy_(self.states[checkpoint])

    def _collapsed(self, before: int, after: int) -> bool:
        """Judged on training rows, because drift and overfitting lower validation too."""
        watch = Checkpoints(replace(self.data, validation=None), self.rng)
        rows = self.network.prepare(watch.sample.features)
        for at in (before, after):
            self._restore(at)
            watch.observe(self.checkpoints.steps[at], self.network.scan(rows))
        return watch.collapsed()

    def _weight(self, step: int) -> float:
        """The share of the objective that is the arm's own loss."""
        progress, warmup = (step - 1) / self.steps, self.recipe.warmup
        return self.recipe.loss_weight * blend_weight(progress, warmup=warmup, blend=warmup / 2)

    def _step(self, step: int, *, measure: bool) -> _Reading:
        progress, weight = (step - 1) / self.steps, self._weight(step)
        if self.loss is cross_entropy or not weight:
            loss = balanced_log_loss(*self.sampler.plain_scores())
            reading = _Reading(loss.item(), 0.0)
        else:
            loss, reading = self._blended(progress, weight, measure=measure)
        if not math.isfinite(reading.loss):
            raise FitFailed(
                f"The loss was {reading.loss} at step {step:,} of {self.steps:,}. "
                "Lower `learning_rate`, or guard the loss's logarithms and divisions."
            )
        if loss.requires_grad:
            gradients = torch.autograd.grad(loss, self.network.parameters, materialize_grads=True)
            self.optimiser.step(gradients, progress)
        return reading

    def _blended(self, progress: float, weight: float, *, measure: bool) -> tuple[Tensor, _Reading]:
        positives, negatives, band = self.sampler.mined_scores()
        cooled = (progress - self.recipe.warmup) / (1 - self.recipe.warmup)
        end = self.recipe.temperature
        temperature = annealed(cooled, start=max(_FIRST_TEMPERATURE, end), end=end)
        scores = torch.cat([positives, negatives])
        batch = Batch(
            positive=torch.arange(len(scores), device=scores.device) < len(positives),
            band=band,
            queued=self.queued,
            width=temperature * self._scale(negatives, band),
            beta=self.sampler.top.beta,
            budget=self.data.budget,
            prevalence=self.sampler.prevalence,
            progress=progress,
        )
        own = _scalar(self.loss(scores, batch))
        self.queued = positives.detach()
        self.band_steps += 1
        pushed = lifted = None
        if measure or not self.had_signal:
            lifted, pushed = self._count_moved(own, positives, negatives, band)
        loss = weight * own
        if weight < 1:
            loss = loss + (1 - weight) * balanced_log_loss(positives, negatives)
        return loss, _Reading(loss.item(), weight, temperature, pushed, lifted)

    def _scale(self, negatives: Tensor, band: Tensor) -> float:
        """The interquartile range or, where most rows are alike, the whole range."""
        scale = score_scale(negatives).item()
        if scale < _NARROWEST:
            scale = (torch.maximum(band[0], negatives.max()) - negatives.min()).item()
        self.flat_steps += scale < _NARROWEST
        return max(scale, _NARROWEST)

    def _count_moved(
        self, own: Tensor, positives: Tensor, negatives: Tensor, band: Tensor
    ) -> tuple[int, int]:
        """How many positives the loss pulls on, and how many distinct rows the band holds."""
        lifted = 0
        if own.requires_grad:
            pulls = torch.autograd.grad(
                own, (positives, negatives, band), retain_graph=True, materialize_grads=True
            )
            self.had_signal |= any(bool(pull.any()) for pull in pulls)
            sizes = pulls[0].abs()
            lifted = int((sizes > _NEGLIGIBLE_GRADIENT * sizes.max()).sum())
        return lifted, self.sampler.rows_in_band()

    def _record(self, kept: int, problems: list[str]) -> TrainingRecord:
        curves = {self.checkpoints.curve_name: self.checkpoints.coverages}
        for field in fields(_Reading):
            curve = [getattr(reading, field.name) for reading in self.readings]
            if any(value is not None for value in curve):
                curves[field.name] = curve
        steps = self.checkpoints.steps
        return TrainingRecord(steps, curves, best_step=steps[kept], problems=problems)

    def _band_problems(self) -> list[str]:
        problems = self.sampler.top.problems() if self.band_steps else []
        if self.flat_steps > self.band_steps / 2:
            problems.append(
                f"The scores had no spread in {self.flat_steps:,} of {self.band_steps:,} steps, so "
                "the loss had no scale. Add features that vary."
            )
        return problems


def _pool(train: Sample, rng: np.random.Generator) -> Sample:
    """The rows held in memory: all of them, unless there are more than the steps could use."""
    fitting = _POOL_CELLS // max(1, train.features.shape[1])
    rows = min(max(fitting, _FEWEST_POOLED), _MOST_POOLED)
    return thinned(train, rows // 4, rows, rng)


def _scalar(loss: object) -> Tensor:
    if isinstance(loss, Tensor) and loss.numel() == 1:
        return loss.reshape(())
    found = f"shape {list(loss.shape)}" if isinstance(loss, Tensor) else f"a {type(loss).__name__}"
    raise BandgateError(
        f"The loss returned {found}. Return one number as a tensor, such as a mean."
    )
