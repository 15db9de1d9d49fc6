"""The PU band loss, which aims at coverage within the budget on the target.

Coverage is the weighted share of the positives above the score that the top `budget` of all the
target's rows exceed. That is exact without a prior, since hidden positives use up alerts too.
"""

from dataclasses import dataclass
from typing import Annotated, ClassVar

import numpy as np
import torch
from pydantic import Field
from torch import Tensor

from bandgate.learn.contract import Sample
from bandgate.learn.losses import surrogates
from bandgate.learn.losses.band import score_scale
from bandgate.learn.losses.schedule import annealed
from bandgate.learn.pu import risks
from bandgate.learn.pu.learner import NETWORK_SPACE, Objective, Problem, PULearner, Share
from bandgate.learn.pu.pools import OTHERS, POSITIVES, Pools
from bandgate.learn.recipe import Positive
from bandgate.learn.sampling import TopNegatives, Urn
from bandgate.learn.search import searching

_LOWER_EDGE = 1.5
_TOP = 256
_FIRST_TEMPERATURE = 0.5
_NARROWEST = 1e-6


@searching(**NETWORK_SPACE, loss_weight=[0.8, 0.5, 1.0], mix=[0.0, 0.5])
@dataclass(frozen=True, slots=True, kw_only=True)
class PUBand(PULearner):
    """Lifts the positives over the rows that rank between half the budget and one and a half.

    The band leaves out the very top, where the hidden positives gather. Its loss is a sigmoid,
    because a constant scorer would minimise any convex one. It follows a `warmup` on the AUC risk,
    and then has the share `loss_weight` beside that risk. `mix` is the share of the rivals that
    are weighted source rows, which helps where the target's rows are few.
    """

    name: ClassVar[str] = "pu-band"
    reweighted: ClassVar[bool] = True

    warmup: Annotated[float, Field(ge=0, le=0.6)] = 0.3
    loss_weight: Annotated[float, Field(gt=0, le=1)] = 0.8
    mix: Share = 0.0
    temperature: Positive = 0.1

    def objective(self, problem: Problem) -> Objective:
        pools = problem.pools
        rivals = _Rivals(pools, self.mix, _LOWER_EDGE * problem.budget)

        def loss(progress: float) -> Tensor:
            if progress < self.warmup:
                return risks.pair_risk(*rivals.plain_scores())
            positives, others, band = rivals.mined_scores()
            cooled = (progress - self.warmup) / (1 - self.warmup)
            start = max(_FIRST_TEMPERATURE, self.temperature)
            width = annealed(cooled, start=start, end=self.temperature) * _spread(others, band)
            own, rest = surrogates.pairwise(positives, band, width), 1 - self.loss_weight
            return self.loss_weight * own + rest * risks.pair_risk(positives, others)

        return loss


class _Rivals:
    """The rows that compete for alerts, and those among them down to the rank `edge`."""

    def __init__(self, pools: Pools, mix: float, edge: float) -> None:
        weights = np.zeros(len(pools.rows))
        for share, urn in ((mix, pools.source), (1 - mix, pools.target)):
            weights[urn.rows] += share * pools.weights[urn.rows] / pools.weights[urn.rows].sum()
        self._pools, self._places = pools, np.flatnonzero(weights)
        rows, weights = pools.rows.take(self._places), weights[self._places]
        self._urn = Urn(np.arange(len(rows)), weights)
        pool = Sample(rows.numbers.numpy(), np.zeros(len(rows), bool), weights)
        self._top = TopNegatives(pool, rows, edge)

    def plain_scores(self) -> tuple[Tensor, Tensor]:
        """The scores of positives and of random rivals."""
        positives, others = self._scores(self._urn.draw(OTHERS, self._pools.rng))
        return positives, others

    def mined_scores(self) -> tuple[Tensor, Tensor, Tensor]:
        """The scores of positives, of random rivals and, highest first, of the band."""
        pools = self._pools
        random_rows = self._urn.draw(OTHERS - _TOP, pools.rng)
        top_rows = self._top.draw(_TOP, pools.network, pools.rng)
        positives, others, top = self._scores(random_rows, top_rows)
        above_edge = top.topk(_TOP // 2).values
        self._top.watch(random_rows, (others >= above_edge[-1]).numpy())
        return positives, others, above_edge[len(above_edge) // 3 :]

    def _scores(self, *rivals: np.ndarray) -> tuple[Tensor, ...]:
        positives = self._pools.positives.draw(POSITIVES, self._pools.rng)
        return self._pools.scores(positives, *(self._places[rows] for rows in rivals))


def _spread(others: Tensor, band: Tensor) -> float:
    """The interquartile range or, where most rows are alike, the whole range."""
    spread = score_scale(others).item()
    if spread < _NARROWEST:
        spread = (torch.maximum(band[0], others.max()) - others.min()).item()
    return max(spread, _NARROWEST)
