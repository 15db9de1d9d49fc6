"""The positive-unlabeled learners that train for the target under importance weights.

`TwoStep` and `Dynamic` minimise the target's AUC risk (Kumagai et al., 2025). It can be estimated
twice: by the weighted positives against the weighted source rows, and against the target's rows.

`PUBand` aims at coverage: the weighted share of the positives above the score that the top `budget`
of the target's rows exceed. That is exact without a prior, since hidden positives use alerts too.
"""

import math
from abc import abstractmethod
from collections.abc import Callable
from dataclasses import asdict, dataclass, replace
from statistics import fmean
from typing import Annotated, ClassVar

import numpy as np
import torch
from numpy.typing import NDArray
from pydantic import Field
from torch import Tensor

from bandgate.learn.checkpoints import Checkpoints
from bandgate.learn.contract import Sample, TrainingData, TrainingRecord
from bandgate.learn.neural.autograd import gradients, leaf, repeatable
from bandgate.learn.neural.network import Matrix, Network
from bandgate.learn.neural.objectives import Gradient
from bandgate.learn.neural.sampler import POSITIVES, Draw, HardNegativeMiner, Mined, Sampler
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
from bandgate.learn.quantiles import score_scale, working_scale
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

    def between(self, source_share: float, risk: Callable[[Tensor, Tensor], Tensor]) -> Objective:
        """The risk of new positives against unlabeled rows, of which this share is the source's."""

        def objective(step: Step) -> tuple[float, Matrix]:
            scored = self.scored(source_share)
            return scored.backward(risk(scored.positives, scored.unlabeled))

        return objective

    def scored(self, source_share: float) -> "Scored":
        """One step's rows, with scores that torch can differentiate a risk by."""
        draw = self.sampler.draw(source_share)
        rows = self.sampler.noisy(draw.positives, draw.source, draw.target)
        return Scored(draw, rows, self.sampler.network)


class Scored:
    """The scores of a draw's `positives`, and of its `unlabeled` rows: `source`, then `target`."""

    def __init__(self, draw: Draw, rows: Prepared, network: Trainable) -> None:
        self.draw, self.rows, self.network = draw, rows, network
        self._scores = leaf(network.forward(rows))
        self.positives, self.source, self.target = self.parts(self._scores)
        self.unlabeled = self._scores[len(draw.positives) :]

    def parts(self, values: Tensor) -> tuple[Tensor, ...]:
        """Of a value for each row, the positives', the source's and the target's."""
        return values.split(
            [len(self.draw.positives), len(self.draw.source), len(self.draw.target)]
        )

    def backward(self, risk: Tensor, *last_units: Tensor) -> tuple[float, Matrix]:
        """A risk of the scores, and perhaps of the last units, with its gradient by the weights."""
        return risk.item(), self.network.backward(*gradients(risk, self._scores, *last_units))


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
        trainer = Trainer(optimiser, sampler.prepare, checkpoints, self._step_count(len(rows)))
        curves: dict[str, list[float]] = {"loss": [], "score_spread": []}
        with repeatable():
            for losses, scores in trainer.run(objective, trainer.stops):
                curves["loss"].append(fmean(losses))
                curves["score_spread"].append(score_scale(scores))
        kept = checkpoints.kept() if data.validation else -1
        return trainer.network_at(kept), checkpoints.record(kept, curves)

    def _problem(self, data: TrainingData, rng: np.random.Generator) -> Problem:
        source = _weighted(data) if self.reweighted else data.train
        rows, target = training_sample(source, rng), data.target
        if target is not None and len(target) > (most := row_limit(len(data.categories))):
            target = target[np.sort(rng.choice(len(target), most, replace=False))]
        prepare, network = self._start(rows, data.categories, rng)
        sampler = Sampler(rows, prepare, network, noise=self.noise, rng=rng, target=target)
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
        def loss(step: Step) -> tuple[float, Matrix]:
            # The other rows come from both domains in the mix's proportion, and so do the pairs.
            scored = problem.scored(self.mix)
            risk = risks.pair_risk(scored.positives, scored.unlabeled, self.surrogate)
            return scored.backward(_without_hidden(risk, scored, self.surrogate, problem.prior))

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

        def loss(step: Step) -> tuple[float, Matrix]:
            scored = problem.scored(0.5)
            positives, source, target = scored.positives, scored.source, scored.target
            of_positives, of_source = head.step(scored, step.progress)
            first = risks.pair_risk(positives, source, self.surrogate, of_positives, of_source)
            second = risks.pair_risk(positives, target, self.surrogate, of_positives)
            risk = self.mix * first + (1 - self.mix) * second
            prior = problem.prior * float(of_positives.mean() / of_source.mean())
            return scored.backward(
                _without_hidden(risk, scored, self.surrogate, prior, of_positives)
            )

        return loss


def _without_hidden(
    risk: Tensor, scored: Scored, surrogate: Surrogate, prior: float, weights: Tensor | None = None
) -> Tensor:
    """The risk less its pairs of two positives, which `prior`, the target's, says are in it."""
    if surrogate in SYMMETRIC:
        return risk
    positives, rows = scored.positives, torch.from_numpy(scored.draw.positives)
    return (risk - prior * risks.positive_pair_risk(positives, rows, surrogate, weights)).relu()


class _RatioHead:
    """A small network over what the scorer's last layer sees. No gradient passes between them."""

    def __init__(self, sampler: Sampler, alpha: float) -> None:
        scorer, self._alpha = sampler.network, alpha
        inputs, sizes = scorer.inputs, scorer.sizes
        if scorer.hidden:
            inputs, sizes = scorer.hidden[-1], sizes[:0]
        self._network = Trainable.initial(inputs, sizes, (_RATIO_UNITS,), sampler.rng)
        no_shares = np.zeros(sizes.sum(), np.float32)
        self._optimiser = Optimiser(
            self._network, no_shares, rate=_RATIO_RATE, penalty=0, positives=1
        )

    def step(self, scored: Scored, progress: float) -> tuple[Tensor, Tensor]:
        """Learn from one draw, and give the ratios of its positives and of its source rows."""
        rows = scored.rows
        if scored.network.hidden:
            units = np.column_stack([scored.network.last_units(), rows.numbers[:, -1]])
            rows = Prepared(units, rows.levels[:, :0])
        logits = leaf(self._network.forward(rows))
        # The offset starts every ratio near 1.
        offset = math.log(self._alpha / (1 - self._alpha))
        positives, source, target = scored.parts((logits + offset).sigmoid() / self._alpha)
        risk = risks.relative_ratio_risk(source, target, self._alpha)
        self._optimiser.step(self._network.backward(*gradients(risk, logits)), progress)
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
        sampler = Sampler(rows, source.prepare, source.network, noise=self.noise, rng=source.rng)
        miner = HardNegativeMiner(sampler, _LOWER_EDGE * problem.budget)

        def loss(step: Step) -> tuple[float, Matrix]:
            if step.progress < self.warmup:
                scores = leaf(sampler.class_scores())
                risk = risks.pair_risk(scores[:POSITIVES], scores[POSITIVES:])
                return risk.item(), sampler.network.backward(*gradients(risk, scores))
            value, by_scores = self._on_band(miner.scores(), step)
            return value, sampler.network.backward(by_scores)

        return loss

    def _on_band(self, mined: Mined, step: Step) -> tuple[float, Matrix]:
        mined = replace(
            mined, band=mined.band[round(len(mined.band) * _UPPER_EDGE / _LOWER_EDGE) :]
        )
        scores, band = mined.scores[: mined.random], mined.scores[mined.band]
        temperature = step.temperature(
            warmup=self.warmup, start=_FIRST_TEMPERATURE, end=self.temperature
        )
        width = temperature * working_scale(scores[POSITIVES:], band[0])
        of_scores, of_band = leaf(scores), leaf(band)
        risk = risks.band_risk(of_scores[:POSITIVES], of_band, width)
        own = Gradient(risk.item(), *gradients(risk, of_scores, of_band))
        return mined.blended(own, self.loss_weight)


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
