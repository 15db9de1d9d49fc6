"""The linear learners: the metric's surrogate, and the baselines to which it is compared.

A setting left as None is chosen by the metric on held-out rows.
"""

import math
import warnings
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import Field
from sklearn import config_context
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from sklearn.svm import LinearSVC

from bandgate.learn.contract import Sample, Scorer, TrainingData, require_both_classes
from bandgate.learn.linear.calibration import Calibration
from bandgate.learn.linear.model import Design, Inputs, Linear, LinearScorer, Vector
from bandgate.learn.linear.surrogate import Surrogate, bfgs, default_tau, gradient_ascent
from bandgate.learn.preprocessing import subsample
from bandgate.learn.search import searching
from bandgate.metrics.linear_fractional import Utility, best_threshold

L2_CHOICES = (1e-3, 1e-1, 1e-5)
POSITIVE_WEIGHTS = (0.8, 0.5, 0.65, 0.9, 0.95, 0.99, 0.35, 0.2)
RATES = (0.1, 0.001, 10.0)
_PASSES, _MOST_COLUMNS_FOR_NEWTON = 1_000, 200
_STARTING_WORK = 5_000_000  # Rows visited. A rough start will do, and an exact SVM is slow.
_MOST_POSITIVES, _MOST_NEGATIVES = 20_000, 50_000

Penalty = Annotated[float, Field(gt=0)]


class LinearLearner(ABC):
    """A way to find a linear model for a metric."""

    @abstractmethod
    def solve(self, utility: Utility, rows: Design, rng: np.random.Generator) -> Linear:
        """The model for rows of both classes."""

    def fit(self, data: TrainingData, *, seed: int, out: Path) -> None:
        """Write the model into `out`."""
        rng = np.random.default_rng(seed)
        inputs, rows = prepare(data.train, data.categories, rng)
        scorer = LinearScorer(inputs, self.solve(_metric(data), rows, rng))
        scorer.save(out)
        self.describe(data, rows, scorer, out)

    def describe(self, data: TrainingData, rows: Design, scorer: LinearScorer, out: Path) -> None:  # noqa: B027
        """Write whatever else there is to say about a fit."""

    def load(self, directory: Path) -> Scorer:
        """The model that `fit` wrote."""
        return LinearScorer.load(directory)


def prepare(
    train: Sample, categories: tuple[int, ...], rng: np.random.Generator
) -> tuple[Inputs, Design]:
    """The inputs and the rows to fit. A large table is subsampled, and reweighted."""
    require_both_classes(train)
    kept = subsample(train, _MOST_POSITIVES, _MOST_NEGATIVES, rng)
    inputs = Inputs.fit(kept.features, categories)
    return inputs, inputs.design(kept)


def _metric(data: TrainingData) -> Utility:
    """The study's metric. Under coverage or AUC, which judge only the ranking, it is F1."""
    return data.utility or Utility.parse("f1")


def hinge(rows: Design, l2: float, positive_weight: float = 0.5, passes: int = _PASSES) -> Linear:
    """A linear SVM on the mean hinge loss. A negative weighs `1 - positive_weight`."""
    by_class = 2 * np.where(rows.positive, positive_weight, 1 - positive_weight)
    return _fitted(
        LinearSVC(loss="hinge", C=1 / l2, max_iter=passes, random_state=0), rows, by_class
    )


def logistic(rows: Design, l2: float) -> Linear:
    """Logistic regression on the mean log loss."""
    solver = "newton-cholesky" if rows.matrix.shape[1] <= _MOST_COLUMNS_FOR_NEWTON else "newton-cg"
    return _fitted(LogisticRegression(C=1 / l2, solver=solver), rows, 1.0)


def _fitted(model: Any, rows: Design, by_class: Vector | float) -> Linear:
    """A nearly unpenalised fit to separable rows stops at its limit of steps, which is no fault."""
    shares = by_class * rows.weights / rows.weights.sum()
    with (
        warnings.catch_warnings(action="ignore", category=ConvergenceWarning),
        config_context(assume_finite=True, skip_parameter_validation=True),
    ):
        model.fit(rows.matrix, rows.positive, sample_weight=shares)
    return Linear(model.coef_[0], float(model.intercept_[0]))


def validated(
    fit: Callable[[Design, float], Linear],
    choices: Sequence[float],
    utility: Utility,
    rows: Design,
    rng: np.random.Generator,
) -> Linear:
    """Choose a setting by the metric on a held-out fifth, then fit all the rows with it."""
    if len(choices) == 1:
        return fit(rows, choices[0])
    train, held_out = next(rows.folds(rng))
    return fit(rows, max(choices, key=lambda each: fit(train, each).value(utility, held_out)))


def given_or(setting: float | None, choices: Sequence[float]) -> Sequence[float]:
    """The values to try."""
    return choices if setting is None else [setting]


@searching(l2=L2_CHOICES)
@dataclass(frozen=True, kw_only=True)
class Erm(LinearLearner):
    """A linear SVM, which aims at accuracy whatever the metric."""

    l2: Penalty | None = None

    def solve(self, utility: Utility, rows: Design, rng: np.random.Generator) -> Linear:
        return validated(hinge, given_or(self.l2, L2_CHOICES), utility, rows, rng)


@searching(positive_weight=POSITIVE_WEIGHTS)
@dataclass(frozen=True, kw_only=True)
class WeightedErm(LinearLearner):
    """A linear SVM in which a positive weighs `positive_weight`, and a negative the rest of 1."""

    positive_weight: Annotated[float, Field(gt=0, lt=1)] | None = None
    l2: Penalty = L2_CHOICES[0]

    def solve(self, utility: Utility, rows: Design, rng: np.random.Generator) -> Linear:
        choices = given_or(self.positive_weight, POSITIVE_WEIGHTS)
        return validated(lambda part, k: hinge(part, self.l2, k), choices, utility, rows, rng)


@searching(l2=L2_CHOICES)
@dataclass(frozen=True, kw_only=True)
class PlugIn(LinearLearner):
    """Logistic regression on four fifths of the rows, cut where the last fifth says."""

    l2: Penalty | None = None

    def solve(self, utility: Utility, rows: Design, rng: np.random.Generator) -> Linear:
        train, held_out = next(rows.folds(rng))
        models = [
            logistic(train, l2).tuned(utility, held_out) for l2 in given_or(self.l2, L2_CHOICES)
        ]
        return max(models, key=lambda model: model.value(utility, held_out))


@searching(l2=L2_CHOICES)
@dataclass(frozen=True, kw_only=True)
class CrossValidatedPlugIn(LinearLearner):
    """Logistic regression on all the rows, cut where five folds' held-out scores say."""

    l2: Penalty | None = None

    def solve(self, utility: Utility, rows: Design, rng: np.random.Generator) -> Linear:
        scores: dict[float, list[np.ndarray]] = {l2: [] for l2 in given_or(self.l2, L2_CHOICES)}
        labels, weights = [], []
        for train, held_out in rows.folds(rng):
            labels.append(held_out.positive)
            weights.append(held_out.weights)
            for l2, found in scores.items():
                found.append(logistic(train, l2)(held_out.matrix))
        cuts = {
            l2: best_threshold(utility, *map(np.concatenate, (labels, found, weights)))
            for l2, found in scores.items()
        }
        best = max(cuts, key=lambda l2: cuts[l2].value)
        return logistic(rows, best).cut_at(cuts[best].threshold)


@searching(tau=[None, 1.0, 0.6], steps=[300, 30])
@dataclass(frozen=True, kw_only=True)
class SurrogateLearner(LinearLearner):
    """Maximises the surrogate, from a linear SVM. docs/metrics.md explains each setting."""

    solver: Literal["bfgs", "gd"] = "bfgs"
    tau: Annotated[float, Field(gt=0, le=1)] | None = None
    steps: Annotated[int, Field(ge=1, le=100_000)] = 300
    rate: Annotated[float, Field(gt=0)] | None = None
    split: bool = False

    def solve(self, utility: Utility, rows: Design, rng: np.random.Generator) -> Linear:
        if self.solver == "bfgs":
            return self.path(utility, rows, rng)[-1]

        def ascend(part: Design, rate: float) -> Linear:
            return self.path(utility, part, rng, rate)[-1]

        return validated(ascend, given_or(self.rate, RATES), utility, rows, rng)

    def path(
        self, utility: Utility, rows: Design, rng: np.random.Generator, rate: float = RATES[0]
    ) -> list[Linear]:
        """The model after each step up the ratio. Only gradient ascent has a `rate`."""
        surrogate = Surrogate.of(utility, rows, self._tau(utility), rng if self.split else None)
        size = len(rows.positive)
        start = hinge(rows, l2=1 / size, passes=min(_PASSES, math.ceil(_STARTING_WORK / size)))
        if self.solver == "bfgs":
            return bfgs(surrogate, start, self.steps)
        return gradient_ascent(surrogate, start, self.steps, rate)

    def calibration(
        self, utility: Utility, model: Linear, train: Design, held_out: Design | None
    ) -> Calibration:
        """Whether the calibration condition held for a model that `solve` fitted to `train`."""
        return Calibration.of(utility, self._tau(utility), model, train, held_out)

    def describe(self, data: TrainingData, rows: Design, scorer: LinearScorer, out: Path) -> None:
        """Write whether the calibration condition held."""
        held_out = scorer.inputs.design(data.validation) if data.validation else None
        self.calibration(_metric(data), scorer.model, rows, held_out).save(out)

    def _tau(self, utility: Utility) -> float:
        return default_tau(utility) if self.tau is None else self.tau
