"""Validating a fit's checkpoints, and choosing the one to keep."""

import copy
import math
from collections.abc import Mapping, Sequence
from fractions import Fraction
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from bandgate.core.budget import Budget
from bandgate.learn.contract import FitFailed, TrainingData, TrainingRecord
from bandgate.learn.preprocessing import subsample
from bandgate.metrics import Floats, coverage, effective_count

_CHANCE_ERRORS = 3
_ROUNDING = 1e-5  # by which a matrix product may part equal rows
_MOST_POSITIVES = 5_000
_IN_BUDGET_TO_CHOOSE, _IN_BUDGET_TO_MONITOR = 150, 50
_FEWEST_NEGATIVES, _MOST_NEGATIVES = 10_000, 300_000


class _Evaluation(NamedTuple):
    """One checkpoint. `tied` is the share of the negatives that tie for the top."""

    coverage: float
    smoothed: NDArray[np.float64]
    auc: float
    tied: float


class Checkpoints:
    """Evaluates a model's successive states on a sample of the validation rows.

    Coverage is a count of a few positives, and its highest value is mostly noise. So states are
    compared by smoothed coverage, to which each positive adds
    `1 / (1 + false-positive rate above it / budget)`, paired positive by positive. Without
    validation rows of both classes the training rows are used, which shows a collapse but not
    overfitting.
    """

    def __init__(self, data: TrainingData, rng: np.random.Generator) -> None:
        sample, self._curve_name, in_budget = data.train, "training_coverage", _IN_BUDGET_TO_MONITOR
        if data.validation and data.validation.labels.any() and not data.validation.labels.all():
            sample, self._curve_name = data.validation, "validation_coverage"
            in_budget = _IN_BUDGET_TO_CHOOSE
        negatives = math.ceil(in_budget / data.budget)
        negatives = min(max(negatives, _FEWEST_NEGATIVES), _MOST_NEGATIVES)
        self.sample = subsample(sample, _MOST_POSITIVES, negatives, rng)
        self._budget, self.held_out = data.budget, sample is not data.train
        weights = self.sample.weights
        self._weights = np.ones(len(self.sample.labels)) if weights is None else weights
        self._shares = self._weights[self.sample.labels] / self._weights[self.sample.labels].sum()
        self.steps: list[int] = []
        self._evaluations: list[_Evaluation] = []

    def only(self, positions: Sequence[int]) -> Self:
        """A copy on the same rows, with just the checkpoints at these positions."""
        some = copy.copy(self)
        some.steps = [self.steps[at] for at in positions]
        some._evaluations = [self._evaluations[at] for at in positions]
        return some

    def observe(self, step: int, scores: NDArray[np.floating]) -> None:
        """Note the scores that the model gives to `sample` after `step`."""
        if not np.isfinite(scores).all():
            raise FitFailed(f"The scores were no longer finite after step {step}.")
        labels, weights = self.sample.labels, self._weights
        negatives = scores[~labels]
        rates = false_positive_rates(scores[labels], negatives, weights[~labels])
        top = float(scores.max())
        evaluation = _Evaluation(
            coverage(labels, scores, as_budget(self._budget), weights=self.sample.weights),
            smoothed=1 / (1 + rates / self._budget),
            auc=float(1 - self._shares @ rates),
            tied=float(np.mean(negatives >= top - _ROUNDING * max(1, abs(top)))),
        )
        self._evaluations.append(evaluation)
        self.steps.append(step)

    def best(self, first: int = 0) -> int:
        """The position with the highest smoothed coverage, from position `first` on."""
        smoothed = [self._shares @ each.smoothed for each in self._evaluations[first:]]
        return first + int(np.argmax(smoothed))

    def kept(self, first: int = 0) -> int:
        """The position of the latest checkpoint within one standard error of that best one.

        Training rows favour an overfitted state, so on them it is the last unless that collapsed.
        """
        if not self.held_out and not self.collapsed():
            return len(self.steps) - 1
        best = self.best(first)
        return max(at for at in range(len(self.steps)) if not self._trails(at, best, errors=1))

    def collapsed(self) -> bool:
        """Whether the last checkpoint is a third worse than the best one, and significantly so."""
        best = self.best()
        left, most = (self._shares @ self._evaluations[at].smoothed for at in (-1, best))
        return bool(left < most * 2 / 3) and self._trails(-1, best, errors=3)

    def reversed(self) -> bool:
        """Whether the last checkpoint's AUC is significantly below one half."""
        return self._evaluations[-1].auc < 0.5 - chance_margin(self.sample.labels, self._weights)

    def record(
        self,
        kept: int,
        curves: Mapping[str, Sequence[float | None]] | None = None,
        problems: Sequence[str] = (),
    ) -> TrainingRecord:
        """The fit's record, with the checkpoint at position `kept` as the result."""
        if (tied := self._evaluations[kept].tied) > 0.5:
            degenerate = (
                f"The scores are degenerate: {tied:.0%} of the negatives tie for the top. "
                "Add features that vary, or loosen the regularisation."
            )
            problems = [degenerate, *problems]
        every = {self._curve_name: [each.coverage for each in self._evaluations], **(curves or {})}
        lists = {name: list(curve) for name, curve in every.items()}
        return TrainingRecord(self.steps, lists, self.steps[kept], list(dict.fromkeys(problems)))

    def _trails(self, at: int, best: int, *, errors: float) -> bool:
        gaps = self._evaluations[best].smoothed - self._evaluations[at].smoothed
        gap = self._shares @ gaps
        return bool(gap > errors * np.linalg.norm(self._shares * (gaps - gap)))


def false_positive_rates(scores: Floats, negatives: Floats, weights: Floats) -> NDArray[np.float64]:
    """For each score, the share of the negatives' weight above it. Ties count half."""
    order = np.argsort(negatives)
    ranked, below = negatives[order], np.concatenate([[0], np.cumsum(weights[order])])
    beaten = (
        below[ranked.searchsorted(scores, "left")] + below[ranked.searchsorted(scores, "right")]
    )
    return 1 - beaten / (2 * below[-1])


def chance_margin(positive: NDArray[np.bool_], weights: Floats) -> float:
    """How far from one half an AUC on these rows must be to be significant."""
    variance = sum(1 / effective_count(weights[side]) for side in (positive, ~positive)) / 12
    return _CHANCE_ERRORS * math.sqrt(variance)


def as_budget(share: float) -> Budget:
    """A share of the rows as the fraction that it was written as."""
    return Budget(share=Fraction(share).limit_denominator(10**12))
