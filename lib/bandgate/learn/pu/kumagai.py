"""The target's AUC risk from positive and unlabeled source rows (Kumagai et al., 2025).

With `w` the density ratio, the risk can be estimated twice: by the weighted positives against the
weighted source rows, and by the weighted positives against the target's rows.
"""

import math
from dataclasses import dataclass, replace
from typing import Annotated, ClassVar

import torch
from pydantic import Field
from torch import Tensor

from bandgate.learn.descent import gradients
from bandgate.learn.network import Network, Prepared
from bandgate.learn.optimiser import Optimiser
from bandgate.learn.pu import risks
from bandgate.learn.pu.catalogue import SYMMETRIC, Surrogate
from bandgate.learn.pu.learner import NETWORK_SPACE, Objective, Problem, PULearner, Share
from bandgate.learn.pu.pools import Draw, Pools
from bandgate.learn.search import searching

_RATIO_UNITS, _RATIO_RATE = 32, 0.01
_LIGHTEST = 1e-12


@searching(**NETWORK_SPACE, mix=[0.5, 1.0, 0.0])
@dataclass(frozen=True, slots=True, kw_only=True)
class TwoStep(PULearner):
    """Minimises the risk under the frozen weights. `mix` is the share of the first estimate."""

    name: ClassVar[str] = "two-step"
    reweighted: ClassVar[bool] = True

    mix: Share = 0.5
    surrogate: Surrogate = "sigmoid"

    def objective(self, problem: Problem) -> Objective:
        def loss(progress: float) -> Tensor:
            # The other rows come from the two pools in the mix's proportion, and so do the pairs.
            draw = problem.pools.draw(self.mix)
            positives, *others = problem.pools.scores(draw.positives, draw.source, draw.target)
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
        head = _RatioHead(problem.pools, self.alpha)

        def loss(progress: float) -> Tensor:
            draw = problem.pools.draw(0.5)
            (positives, source, target), units = problem.pools.scores_and_units(draw)
            of_positives, of_source = head.step(units, draw, progress)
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

    def __init__(self, pools: Pools, alpha: float) -> None:
        numbers, levels, hidden = pools.network.numbers, pools.network.levels, pools.network.hidden
        if hidden:  # A network reads only the sizes of these, since it is given prepared rows.
            numbers = replace(numbers, columns=torch.arange(hidden[-1]).numpy())
            levels = replace(levels, columns=levels.columns[:0], sizes=levels.sizes[:0])
        self._alpha = alpha
        self._network = Network.initial(
            numbers, levels, (_RATIO_UNITS,), pools.rng, pools.network.flat.device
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
        self._optimiser.step(gradients(risk, self._network), progress)
        return positives.detach() + _LIGHTEST, source.detach() + _LIGHTEST
