"""The PU band loss, which aims at coverage within the budget on the target.

Coverage is the weighted share of the positives above the score that the top `budget` of all the
target's rows exceed. That is exact without a prior, since hidden positives use up alerts too.
"""

from dataclasses import dataclass
from typing import Annotated, ClassVar

import numpy as np
from numpy.typing import NDArray
from pydantic import Field
from torch import Tensor

from bandgate.learn.contract import Sample
from bandgate.learn.losses import surrogates
from bandgate.learn.losses.band import NARROWEST, working_scale
from bandgate.learn.losses.schedule import annealed
from bandgate.learn.objectives import balanced_log_loss
from bandgate.learn.pu import risks
from bandgate.learn.pu.learner import NETWORK_SPACE, Objective, Problem, PULearner, Share
from bandgate.learn.recipe import Positive
from bandgate.learn.sampling import Sampler
from bandgate.learn.search import searching

_UPPER_EDGE, _LOWER_EDGE = 0.5, 1.5
_FIRST_TEMPERATURE = 0.5


@searching(**NETWORK_SPACE, loss_weight=[0.8, 0.5], mix=[0.0, 0.5])
@dataclass(frozen=True, slots=True, kw_only=True)
class PUBand(PULearner):
    """Lifts the positives over the rows that rank between half the budget and one and a half.

    The band leaves out the very top, where the hidden positives gather. Its loss is a sigmoid,
    because a constant scorer would minimise any convex one. It follows a `warmup` on the AUC risk,
    and then has the share `loss_weight` beside cross-entropy. `mix` is the share of the rivals
    that are weighted source rows, which helps where the target's rows are few.
    """

    name: ClassVar[str] = "pu-band"
    reweighted: ClassVar[bool] = True

    warmup: Annotated[float, Field(ge=0, le=0.6)] = 0.3
    loss_weight: Annotated[float, Field(gt=0, le=1)] = 0.8
    mix: Share = 0.0
    temperature: Positive = 0.1

    def objective(self, problem: Problem) -> Objective:
        sampler = Sampler(
            _contest(problem.source, problem.target, self.mix),
            problem.pools.network,
            beta=_LOWER_EDGE * problem.budget,
            noise=self.noise,
            rng=problem.pools.rng,
        )

        def loss(progress: float) -> Tensor:
            if progress < self.warmup:
                positives, others = sampler.plain_scores()
                return risks.pair_risk(positives, others)
            positives, others, top = sampler.mined_scores()
            band = top[round(len(top) * _UPPER_EDGE / _LOWER_EDGE) :]
            cooled = (progress - self.warmup) / (1 - self.warmup)
            start = max(_FIRST_TEMPERATURE, self.temperature)
            temperature = annealed(cooled, start=start, end=self.temperature)
            width = temperature * working_scale(others, band[0])
            own, rest = band_risk(positives, band, width), 1 - self.loss_weight
            return self.loss_weight * own + rest * balanced_log_loss(positives, others)

        return loss


def band_risk(positives: Tensor, band: Tensor, width: float) -> Tensor:
    """The soft chance that a row of the band outranks a positive.

    As `width` shrinks, it tends to one minus the mean coverage over the band's budgets. While most
    positives are below the band, drawing all scores together would lower it too, and a network
    then collapses. So the gradient, though not the value, treats the margins' size as fixed.
    """
    size = (positives - band.mean()).abs().mean() + NARROWEST
    one = size.detach() / size
    return surrogates.pairwise(positives * one, band * one, width)


def _contest(source: Sample, target: NDArray[np.float32] | None, mix: float) -> Sample:
    """The labelled positives, then the rows that compete for alerts, which pose as negatives."""
    weights = np.ones(len(source.labels)) if source.weights is None else source.weights
    parts = [(source.features[source.labels], weights[source.labels])]
    of_source = 1.0 if target is None else mix
    if of_source > 0:
        parts.append((source.features, weights * (of_source / weights.sum())))
    if target is not None and of_source < 1:
        parts.append((target, np.full(len(target), (1 - of_source) / len(target))))
    features, weights = (np.concatenate(each) for each in zip(*parts, strict=True))
    return Sample(features, np.arange(len(weights)) < len(parts[0][1]), weights)
