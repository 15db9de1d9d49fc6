"""The positive-unlabeled learners that train for the target under importance weights.

`TwoStep` and `Dynamic` minimise the target's AUC risk (Kumagai et al., 2025). It can be estimated
twice: by the weighted positives against the weighted source rows, and against the target's rows.

`PUBand` aims at coverage: the weighted share of the positives above the score that the top `budget`
of the target's rows exceed. That is exact without a prior, since hidden positives use alerts too.
"""

import math
from abc import abstractmethod
from dataclasses import asdict, dataclass, replace
from typing import Annotated, ClassVar

import numpy as np
import torch
from numpy.typing import NDArray
from pydantic import Field
from torch import Tensor

from bandgate.learn.checkpoints import Checkpoints
from bandgate.learn.contract import Sample, TrainingData, TrainingRecord
from bandgate.learn.losses.functional import score_scale, working_scale
from bandgate.learn.neural.network import Network
from bandgate.learn.neural.objectives import balanced_log_loss
from bandgate.learn.neural.sampler import Draw, HardNegativeMiner, Sampler
from bandgate.learn.neural.trainable import Prepared, Trainable
from bandgate.learn.neural.training import (
    NETWORK_SPACE,
    LossWeight,
    NetworkLearner,
    Objective,
    Optimiser,
    Positive,
    Step,
    Trainer,
    WarmUp,
)
from bandgate.learn.preprocessing import row_limit, training_sample
from bandgate.learn.pu import SYMMETRIC, Surrogate, require_inputs, risks
from bandgate.learn.search import searching
from bandgate.metrics import effective_count

Share = Annotated[float, Field(ge=0, le=1)]

_RATIO_UNITS, _RATIO_RATE = 32, 0.01
_LIGHTEST = 1e-12
_UPPER_EDGE, _LOWER_EDGE = 0.5, 1.5
_FIRST_TEMPERATURE = 0.5


@dataclass(frozen=True, slots=True)
class Problem:
    """An objective's inputs. `prior` is the source's share of positives, hidden or labelled."""

    sampler: Sampler
    target: NDArray[np.float32] | None
    budget: float
    prior: float

    def scores(self, source_share: float) -> tuple[Tensor, Tensor]:
        """The scores of new positives and unlabeled rows, of which this share is the source's."""
        positives, *others = self.sampler.scores(self.sampler.draw(source_share))
        return positives, torch.cat(others)


class PULearner(NetworkLearner):
    """Trains on a subclass's objective. Without validation rows, the last network is kept."""

    name: ClassVar[str]
    reweighted: ClassVar[bool] = False
    """Whether source rows are drawn in proportion to their frozen importance weights."""

    @abstractmethod
    def objective(self, problem: Problem) -> Objective:
        """The loss of each step of one fit."""

    def _train(
        self, data: TrainingData, rng: np.random.Generator
    ) -> tuple[Network, TrainingRecord]:
        known = data.prior is not None or not data.unlabeled
        require_inputs(self.name, asdict(self), has_target=data.target is not None, has_prior=known)
        problem = self._problem(data, rng)
        objective, sampler = self.objective(problem), problem.sampler
        rows, weights = sampler.positives.rows, sampler.sample.weights
        positives = len(rows) if weights is None else round(effective_count(weights[rows]))
        optimiser = self._optimiser(
            sampler.network, sampler.level_shares(sampler.source), positives
        )
        checkpoints = Checkpoints(replace(data, train=_weighted(data)), rng)
        trainer = Trainer(optimiser, checkpoints, self._step_count(len(rows)))
        curves: dict[str, list[float]] = {"loss": [], "score_spread": []}
        for losses, scores in trainer.run(objective, trainer.stops):
            curves["loss"].append(losses[-1])
            curves["score_spread"].append(score_scale(torch.from_numpy(scores)).item())
        kept = checkpoints.kept() if data.validation else -1
        return trainer.network_at(kept), checkpoints.record(kept, curves)

    def _problem(self, data: TrainingData, rng: np.random.Generator) -> Problem:
        source = _weighted(data) if self.reweighted else data.train
        rows, target, most = (
            training_sample(source, rng),
            data.target,
            row_limit(len(data.categories)),
        )
        if target is not None and len(target) > most:
            target = target[np.sort(rng.choice(len(target), most, replace=False))]
        network = self._initial_network(rows, data.categories, rng)
        sampler = Sampler(rows, network, noise=self.noise, rng=rng, target=target)
        return Problem(sampler, target, data.budget, _prior(data, source))


def _weighted(data: TrainingData) -> Sample:
    """The training rows, weighted to stand for the target."""
    if data.importance is None:
        return data.train
    sizes = data.train.weights
    return replace(data.train, weights=data.importance * (1 if sizes is None else sizes))


def _prior(data: TrainingData, source: Sample) -> float:
    """Labelling is random, so under any weights the same share of the positives is labelled."""
    labelled = np.average(data.train.labels, weights=data.train.weights)
    hidden = (1 - labelled) * (data.prior or 0.0) if data.unlabeled else 0.0
    share = np.average(source.labels, weights=source.weights)
    return min(1.0, float(share * (1 + hidden / labelled)))


@searching(**NETWORK_SPACE, mix=[0.5, 1.0, 0.0])
@dataclass(frozen=True, slots=True, kw_only=True)
class TwoStep(PULearner):
    """Minimises the risk under the frozen weights. `mix` is the share of the first estimate."""

    name: ClassVar[str] = "two-step"
    reweighted: ClassVar[bool] = True

    mix: Share = 0.5
    surrogate: Surrogate = "sigmoid"

    def objective(self, problem: Problem) -> Objective:
        def loss(step: Step) -> Tensor:
            # The other rows come from both domains in the mix's proportion, and so do the pairs.
            draw = problem.sampler.draw(self.mix)
            positives, *others = problem.sampler.scores(draw)
            risk = risks.pair_risk(positives, torch.cat(others), self.surrogate)
            return _without_hidden(risk, positives, draw, self.surrogate, problem.prior)

        return loss


@searching(**NETWORK_SPACE, mix=[0.5, 1.0, 0.0], alpha=[0.5, 0.1])
@dataclass(frozen=True, slots=True, kw_only=True)
class Dynamic(PULearner):
    """Minimises the risk under relative density ratios that are learnt along with the scorer.

    A ratio is at most `1 / alpha`. That steadies it, but aims the scorer at the domains' overlap.
    """

    name: ClassVar[str] = "dynamic"

    mix: Share = 0.5
    surrogate: Surrogate = "sigmoid"
    alpha: Annotated[float, Field(gt=0, lt=1)] = 0.5

    def objective(self, problem: Problem) -> Objective:
        head = _RatioHead(problem.sampler, self.alpha)

        def loss(step: Step) -> Tensor:
            draw = problem.sampler.draw(0.5)
            (positives, source, target), units = problem.sampler.scores_and_units(draw)
            of_positives, of_source = head.step(units, draw, step.progress)
            first = risks.pair_risk(positives, source, self.surrogate, of_positives, of_source)
            second = risks.pair_risk(positives, target, self.surrogate, of_positives)
            risk = self.mix * first + (1 - self.mix) * second
            prior = problem.prior * float(of_positives.mean() / of_source.mean())
            return _without_hidden(risk, positives, draw, self.surrogate, prior, of_positives)

        return loss


def _without_hidden(
    risk: Tensor,
    positives: Tensor,
    draw: Draw,
    surrogate: Surrogate,
    prior: float,
    weights: Tensor | None = None,
) -> Tensor:
    """The risk less its pairs of two positives, which `prior`, the target's, says are in it."""
    if surrogate in SYMMETRIC:
        return risk
    rows = torch.from_numpy(draw.positives)
    return (risk - prior * risks.positive_pair_risk(positives, rows, surrogate, weights)).relu()


class _RatioHead:
    """A small network over what the scorer's last layer sees. No gradient passes between them."""

    def __init__(self, sampler: Sampler, alpha: float) -> None:
        scorer = sampler.network
        numbers, levels, hidden = scorer.numbers, scorer.levels, scorer.hidden
        if hidden:  # A network reads only the sizes of these, since it is given prepared rows.
            numbers = replace(numbers, columns=torch.arange(hidden[-1]).numpy())
            levels = replace(levels, columns=levels.columns[:0], sizes=levels.sizes[:0])
        self._alpha = alpha
        self._network = Trainable.initial(
            numbers, levels, (_RATIO_UNITS,), sampler.rng, scorer.flat.device
        )
        self._optimiser = Optimiser(
            self._network, torch.zeros(levels.count), rate=_RATIO_RATE, penalty=0, positives=1
        )

    def step(self, units: Prepared, draw: Draw, progress: float) -> tuple[Tensor, Tensor]:
        """Learn from one draw, and give the ratios of its positives and of its source rows."""
        # The offset starts every ratio near 1.
        offset = math.log(self._alpha / (1 - self._alpha))
        logits = self._network.forward(units.numbers.detach(), units.levels) + offset
        positives, source, target = (logits.sigmoid() / self._alpha).split(
            [len(draw.positives), len(draw.source), len(draw.target)]
        )
        risk = risks.relative_ratio_risk(source, target, self._alpha)
        self._optimiser.minimise(risk, progress)
        return positives.detach() + _LIGHTEST, source.detach() + _LIGHTEST


@searching(**NETWORK_SPACE, loss_weight=[0.8, 0.5], mix=[0.0, 0.5])
@dataclass(frozen=True, slots=True, kw_only=True)
class PUBand(PULearner):
    """Lifts the positives over the rows that rank between half the budget and one and a half.

    The band leaves out the very top, where the hidden positives gather. Its loss is a sigmoid,
    because a constant scorer would minimise any convex one. It follows a `warmup` on the AUC risk,
    and then has the share `loss_weight` beside cross-entropy. `mix` is the share of the unlabeled
    rows that are weighted source rows, which helps where the target's are few.
    """

    name: ClassVar[str] = "pu-band"
    reweighted: ClassVar[bool] = True

    warmup: WarmUp = 0.3
    loss_weight: LossWeight = 0.8
    mix: Share = 0.0
    temperature: Positive = 0.1

    def objective(self, problem: Problem) -> Objective:
        source = problem.sampler
        rows = _positives_then_unlabeled(source.sample, problem.target, self.mix)
        sampler = Sampler(rows, source.network, noise=self.noise, rng=source.rng)
        miner = HardNegativeMiner(sampler, _LOWER_EDGE * problem.budget)

        def loss(step: Step) -> Tensor:
            if step.progress < self.warmup:
                positives, others = sampler.class_scores()
                return risks.pair_risk(positives, others)
            positives, others, top = miner.scores()
            band = top[round(len(top) * _UPPER_EDGE / _LOWER_EDGE) :]
            temperature = step.temperature(
                warmup=self.warmup, start=_FIRST_TEMPERATURE, end=self.temperature
            )
            width = temperature * working_scale(others, band[0])
            own, rest = risks.band_risk(positives, band, width), 1 - self.loss_weight
            return self.loss_weight * own + rest * balanced_log_loss(positives, others)

        return loss


def _positives_then_unlabeled(
    source: Sample, target: NDArray[np.float32] | None, mix: float
) -> Sample:
    """The labelled positives, then the rows that compete for alerts, labelled as negatives."""
    weights = np.ones(len(source.labels)) if source.weights is None else source.weights
    parts = [(source.features[source.labels], weights[source.labels])]
    of_source = 1.0 if target is None else mix
    if of_source > 0:
        parts.append((source.features, weights * (of_source / weights.sum())))
    if target is not None and of_source < 1:
        parts.append((target, np.full(len(target), (1 - of_source) / len(target))))
    features, weights = (np.concatenate(each) for each in zip(*parts, strict=True))
    return Sample(features, np.arange(len(weights)) < len(parts[0][1]), weights)
