"""Every arm that names a `loss`: a cross-entropy warm-up, then a blend with that loss."""

from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from statistics import fmean
from typing import Annotated

import numpy as np
from pydantic import Field

from bandgate.learn.checkpoints import Checkpoints
from bandgate.learn.contract import CPU, FitFailed, TrainingData, TrainingRecord
from bandgate.learn.neural.network import Matrix, Network
from bandgate.learn.neural.objectives import (
    BUILT_IN,
    Batch,
    Gradient,
    Loss,
    cross_entropy,
    log_loss,
)
from bandgate.learn.neural.sampler import POSITIVES, HardNegativeMiner, Sampler
from bandgate.learn.neural.training import (
    LossWeight,
    NetworkLearner,
    Positive,
    Step,
    Trainer,
    WarmUp,
)
from bandgate.learn.preprocessing import training_sample
from bandgate.learn.quantiles import NARROWEST, working_scale
from bandgate.learn.schedules import blend_weight

_FIRST_TEMPERATURE = 0.2
_NEGLIGIBLE_GRADIENT = 1e-3
_CURVES = ("band_weight", "temperature", "band_neg_count", "grad_pos_count")
_COLLAPSED = (
    "The model collapsed once the loss took over: it ranks even its training rows far worse than "
    "after the warm-up. Lower `loss_weight`, or check the loss's sign."
)
_REVERSED = (
    "The model ranks even its training positives below the negatives. Check the loss's sign: it is "
    "minimised, and a higher score means more likely positive."
)


@dataclass(frozen=True, slots=True, kw_only=True)
class SupervisedLearner(NetworkLearner):
    """Trains on `loss`, on the data's `device`. Equal seeds share their start and warm-up."""

    loss: Loss = field(kw_only=False)
    warmup: WarmUp = 0.0
    loss_weight: LossWeight = 1.0
    beta: Annotated[float, Field(gt=0, le=0.5)] | None = None
    temperature: Positive = 0.05

    @property
    def has_built_in_loss(self) -> bool:
        """Whether `loss` takes arrays and gives its gradient. A user's needs torch."""
        return getattr(self.loss, "func", self.loss) in BUILT_IN

    def _train(
        self, data: TrainingData, rng: np.random.Generator
    ) -> tuple[Network, TrainingRecord]:
        seed, loss = int(rng.integers(2**63)), self.loss
        rows = training_sample(data.train, rng)
        prepare, network = self._start(rows, data.categories, rng)
        with ExitStack() as stack:
            is_users = not self.has_built_in_loss
            if is_users or data.device != CPU:
                from bandgate.learn.neural import autograd  # torch takes longer than a fit

                stack.enter_context(autograd.repeatable(seed, data.device))
                loss = autograd.differentiated(loss, data.device) if is_users else loss
                network = network if data.device == CPU else autograd.OnDevice(network, data.device)
            checkpoints = Checkpoints(data, rng)
            sampler = Sampler(rows, prepare, network, noise=self.noise, rng=rng)
            positives = len(sampler.positives.rows)
            optimiser = self._optimiser(network, sampler.level_shares(sampler.negatives), positives)
            trainer = Trainer(optimiser, prepare, checkpoints, self._step_count(positives))
            objective = _BlendedLoss(replace(self, loss=loss), sampler, data.budget)
            return _run(trainer, objective, data, rng)


def _run(
    trainer: Trainer, objective: "_BlendedLoss", data: TrainingData, rng: np.random.Generator
) -> tuple[Network, TrainingRecord]:
    """Warm up, go on from the warm-up's best checkpoint, and keep the best one after that.

    A checkpoint of the warm-up is never the result, or the arm's own loss would go untested.
    """
    stops, checkpoints = trainer.stops, trainer.checkpoints

    def on_training_rows(*positions: int) -> Checkpoints:
        """Faults are judged there, because drift and overfitting lower validation too."""
        if not checkpoints.held_out:
            return checkpoints.only(positions)
        found = Checkpoints(replace(data, validation=None), rng)
        rows = trainer.prepare(found.sample.features)
        for at in positions:
            trainer.restore(at)
            found.observe(stops[at], trainer.network.scan(rows))
        return found

    warm = sum(objective.warming_up(trainer.progress(stop)) for stop in stops)
    losses = [fmean(each) for each, _ in trainer.run(objective, stops[:warm])]
    if warm:
        trainer.restore(start := checkpoints.kept())
    losses += [fmean(each) for each, _ in trainer.run(objective, stops[warm:])]
    objective.require_signal()
    kept = checkpoints.kept(first=warm)
    problems = objective.problems()
    if warm and on_training_rows(start, kept).collapsed():
        problems.append(_COLLAPSED)
    if not warm and objective.has_own_loss and on_training_rows(kept).reversed():
        problems.append(_REVERSED)
    curves = {"loss": losses, **objective.curves()}
    return trainer.network_at(kept), checkpoints.record(kept, curves, problems)


class _BlendedLoss:
    """Cross-entropy, mixed with a rising share of the arm's loss, whose health it tracks."""

    def __init__(self, learner: SupervisedLearner, sampler: Sampler, budget: float) -> None:
        self._learner, self._sampler, self._budget = learner, sampler, budget
        self._miner = HardNegativeMiner(sampler, learner.beta or budget)
        self._prevalence = float(np.average(sampler.sample.labels, weights=sampler.sample.weights))
        self._queued = np.empty(0, np.float32)
        self._band_steps = self._flat_steps = 0
        self._logged: list[tuple[float | None, ...]] = []  # `_CURVES` at each checkpoint
        self.has_own_loss = learner.loss is not cross_entropy
        # A built-in loss lacks a gradient only where the classes are far apart.
        self._had_signal = learner.has_built_in_loss

    def __call__(self, step: Step) -> tuple[float, Matrix]:
        if self.has_own_loss and (weight := self._weight(step.progress)):
            value, by_scores = self._blended(step, weight)
        else:
            value, by_scores = log_loss(self._sampler.class_scores(), POSITIVES)
            if step.before_checkpoint:
                self._logged.append((0.0, None, None, None))
        return value, self._sampler.network.backward(by_scores)

    def warming_up(self, progress: float) -> bool:
        """Whether the arm's own loss has yet to start."""
        return self.has_own_loss and not self._weight(progress)

    def require_signal(self) -> None:
        """Refuse a fit in which a user's loss never moved a score."""
        if not self._had_signal:
            raise FitFailed(
                f"The loss gave no gradient in any of its {self._band_steps:,} steps. "
                "It must depend on `scores` or on `batch.band`, without detaching them."
            )

    def problems(self) -> list[str]:
        """A sentence each for an empty band and for a missing scale."""
        problems = self._miner.problems() if self._band_steps else []
        if self._flat_steps > self._band_steps / 2:
            problems.append(
                f"The scores had no spread in {self._flat_steps:,} of {self._band_steps:,} steps, "
                "so the loss had no scale. Add features that vary."
            )
        return problems

    def curves(self) -> dict[str, tuple[float | None, ...]]:
        """What was logged at the checkpoints. The band's entries are None in the warm-up."""
        curves = zip(_CURVES, zip(*self._logged, strict=True), strict=True)
        return {name: curve for name, curve in curves if set(curve) != {None}}

    def _weight(self, progress: float) -> float:
        warmup = self._learner.warmup
        return self._learner.loss_weight * blend_weight(progress, warmup=warmup, blend=warmup / 2)

    def _blended(self, step: Step, weight: float) -> tuple[float, Matrix]:
        mined = self._miner.scores()
        scores, band = mined.scores[: mined.random], mined.scores[mined.band]
        temperature = step.temperature(
            warmup=self._learner.warmup, start=_FIRST_TEMPERATURE, end=self._learner.temperature
        )
        scale = working_scale(scores[POSITIVES:], band[0])
        batch = Batch(
            positive=np.arange(len(scores)) < POSITIVES,
            band=band,
            queued=self._queued,
            width=temperature * scale,
            beta=self._miner.beta,
            budget=self._budget,
            prevalence=self._prevalence,
            progress=step.progress,
        )
        own: Gradient = self._learner.loss(scores, batch)
        self._queued = scores[:POSITIVES]
        self._band_steps += 1
        self._flat_steps += scale <= NARROWEST
        self._had_signal = self._had_signal or bool(own.by_scores.any() or own.by_band.any())
        if step.before_checkpoint:
            sizes = np.abs(own.by_scores[:POSITIVES])
            moved = int(np.count_nonzero(sizes > _NEGLIGIBLE_GRADIENT * sizes.max()))
            self._logged.append((weight, temperature, self._miner.rows_in_band(), moved))
        return mined.blended(own, weight)
