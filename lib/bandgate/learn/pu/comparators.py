"""The methods against which Kumagai et al. (2025) measure theirs.

A classification risk is divided by the prior, which leaves its minimum where it was. Otherwise the
shared penalty would outweigh it whenever positives are rare.
"""

from dataclasses import dataclass
from typing import Annotated, ClassVar

import torch
from pydantic import Field
from torch import Tensor

from bandgate.learn.pu import risks
from bandgate.learn.pu.learner import NETWORK_SPACE, Objective, Problem, PULearner, Share
from bandgate.learn.recipe import Positive
from bandgate.learn.search import searching


def _against(problem: Problem, source_share: float) -> tuple[Tensor, Tensor]:
    """The scores of positives and of other rows, of which this share is from the source."""
    draw = problem.pools.draw(source_share)
    positives, *others = problem.pools.scores(draw.positives, draw.source, draw.target)
    return positives, torch.cat(others)


def _non_negative_pu(problem: Problem, source_share: float) -> Objective:
    prior = problem.prior
    return lambda _: risks.non_negative_pu(*_against(problem, source_share), prior) / prior


class SourceAUC(PULearner):
    """trAUC: the positives should outrank the source's rows."""

    name = "tr-auc"

    def objective(self, problem: Problem) -> Objective:
        return lambda _: risks.pair_risk(*_against(problem, 1))


class TargetAUC(PULearner):
    """teAUC: the positives should outrank the target's rows."""

    name = "te-auc"

    def objective(self, problem: Problem) -> Objective:
        return lambda _: risks.pair_risk(*_against(problem, 0))


@searching(**NETWORK_SPACE, mix=[0.5, 0.8, 0.2])
@dataclass(frozen=True, slots=True, kw_only=True)
class MixedAUC(PULearner):
    """trteAUC: `mix` of trAUC, and the rest of teAUC."""

    name: ClassVar[str] = "trte-auc"

    mix: Share = 0.5

    def objective(self, problem: Problem) -> Objective:
        return lambda _: risks.pair_risk(*_against(problem, self.mix))


@searching(**NETWORK_SPACE, alignment=[1.0, 0.1, 10.0])
@dataclass(frozen=True, slots=True, kw_only=True)
class AlignedAUC(PULearner):
    """UDAUC: trAUC, plus `alignment` times the distance between the domains' last hidden units.

    A linear scorer has no such units, and is trAUC.
    """

    name: ClassVar[str] = "ud-auc"

    alignment: Annotated[float, Field(ge=0)] = 1.0

    def objective(self, problem: Problem) -> Objective:
        def loss(progress: float) -> Tensor:
            draw = problem.pools.draw(0.5)
            scores, units = problem.pools.scores_and_units(draw)
            risk = risks.pair_risk(scores[0], scores[1])
            if not self.hidden:
                return risk
            _, source, target = units.numbers.split([len(part) for part in scores])
            return risk + self.alignment * risks.coral(source, target)

        return loss


class SourcePU(PULearner):
    """trPU: nnPU on the positives and the source's rows."""

    name = "tr-pu"

    def objective(self, problem: Problem) -> Objective:
        return _non_negative_pu(problem, 1)


class TargetPU(PULearner):
    """tePU: nnPU on the positives and the target's rows, with the source's prior."""

    name = "te-pu"

    def objective(self, problem: Problem) -> Objective:
        return _non_negative_pu(problem, 0)


class ReweightedPU(SourcePU):
    """CPU: trPU under the frozen importance weights (Sakai and Shimizu, 2019)."""

    name = "cpu"
    reweighted = True


@searching(**NETWORK_SPACE, margin=[1.0, 0.1, 10.0])
@dataclass(frozen=True, slots=True, kw_only=True)
class LabelAlignment(PULearner):
    """PURA, on the source's rows alone."""

    name: ClassVar[str] = "pura"

    margin: Positive = 1.0

    def objective(self, problem: Problem) -> Objective:
        prior = problem.prior
        return lambda _: risks.label_alignment(*_against(problem, 1), prior, self.margin) / prior


class PositiveShift(PULearner):
    """Kumagai et al. (2024), there called PAUC. It assumes that the negatives have not moved."""

    name = "positive-shift"

    def objective(self, problem: Problem) -> Objective:
        def loss(progress: float) -> Tensor:
            draw = problem.pools.draw(0.5)
            positives, source, target = problem.pools.scores(
                draw.positives, draw.source, draw.target
            )
            return risks.positive_shift_auc(positives, source, target, problem.prior)

        return loss
