"""The methods against which Kumagai et al. (2025) measure theirs.

A classification risk is divided by the prior, which leaves its minimum where it was. Otherwise the
shared penalty would outweigh it whenever positives are rare.
"""

from dataclasses import dataclass
from typing import Annotated, ClassVar

from pydantic import Field

from bandgate.learn.neural.autograd import leaf
from bandgate.learn.neural.network import Matrix
from bandgate.learn.neural.training import NETWORK_SPACE, Objective, Positive, Step
from bandgate.learn.pu import risks
from bandgate.learn.pu.learners import Problem, PULearner, Share
from bandgate.learn.search import searching


def _non_negative_pu(problem: Problem, source_share: float) -> Objective:
    prior = problem.prior
    return problem.between(source_share, lambda p, u: risks.non_negative_pu(p, u, prior) / prior)


class SourceAUC(PULearner):
    """trAUC: the positives should outrank the source's rows."""

    name = "tr-auc"

    def objective(self, problem: Problem) -> Objective:
        return problem.between(1, risks.pair_risk)


class TargetAUC(PULearner):
    """teAUC: the positives should outrank the target's rows."""

    name = "te-auc"

    def objective(self, problem: Problem) -> Objective:
        return problem.between(0, risks.pair_risk)


@searching(**NETWORK_SPACE, mix=[0.5, 0.8, 0.2])
@dataclass(frozen=True, slots=True, kw_only=True)
class MixedAUC(PULearner):
    """trteAUC: `mix` of trAUC, and the rest of teAUC."""

    name: ClassVar[str] = "trte-auc"

    mix: Share = 0.5

    def objective(self, problem: Problem) -> Objective:
        return problem.between(self.mix, risks.pair_risk)


@searching(**NETWORK_SPACE, alignment=[1.0, 0.1, 10.0])
@dataclass(frozen=True, slots=True, kw_only=True)
class AlignedAUC(PULearner):
    """UDAUC: trAUC, plus `alignment` times the distance between the domains' last hidden units.

    A linear scorer has no such units, and is trAUC.
    """

    name: ClassVar[str] = "ud-auc"

    alignment: Annotated[float, Field(ge=0)] = 1.0

    def objective(self, problem: Problem) -> Objective:
        def loss(step: Step) -> tuple[float, Matrix]:
            scored = problem.scored(0.5)
            risk = risks.pair_risk(scored.positives, scored.source)
            if not self.hidden:
                return scored.backward(risk)
            _, source, target = scored.parts(units := leaf(scored.network.last_units()))
            return scored.backward(risk + self.alignment * risks.coral(source, target), units)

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
        return problem.between(
            1, lambda p, u: risks.label_alignment(p, u, prior, self.margin) / prior
        )


class PositiveShift(PULearner):
    """Kumagai et al. (2024), there called PAUC. It assumes that the negatives have not moved."""

    name = "positive-shift"

    def objective(self, problem: Problem) -> Objective:
        def loss(step: Step) -> tuple[float, Matrix]:
            scored = problem.scored(0.5)
            parts = scored.positives, scored.source, scored.target
            return scored.backward(risks.positive_shift_auc(*parts, problem.prior))

        return loss
