"""The neural learners as scikit-learn classifiers that alert a budget's share of the rows."""

import warnings
from collections.abc import Sequence
from dataclasses import replace
from fractions import Fraction
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import Tags, check_random_state
from sklearn.utils.validation import check_is_fitted

from bandgate.core.budget import Budget
from bandgate.core.checks import Check, Status
from bandgate.core.errors import BandgateError, suggest
from bandgate.core.prior import Prior
from bandgate.learn import arms
from bandgate.learn.contract import Sample, TrainingData, TrainingRecord
from bandgate.learn.estimator_base import TabularClassifier
from bandgate.learn.neural.network import Network
from bandgate.learn.neural.supervised import SupervisedLearner
from bandgate.learn.plugins import Keywords
from bandgate.learn.pu.learners import Dynamic, PUBand, PULearner, TwoStep
from bandgate.metrics import Floats, effective_count, rank_top, share_slots
from bandgate.shift.density_ratio import Domain, density_ratios
from bandgate.shift.overlap import positives_check, support_check
from bandgate.study import Arm

_HELD_OUT_ONE_IN = 5
_POSITIVES_TO_HOLD_OUT = 1000
_WEIGHTS = ("two-step", "dynamic", "none")
_OBJECTIVES = ("auc", "band")
_HALVINGS = 2
_NO_ALERTS = (
    "More rows tie for the top score than the budget holds, so `predict` alerts none. Raise the "
    "budget, add features, or rank by `decision_function`."
)


class BudgetedClassifier(TabularClassifier):
    """A subclass's `fit` trains `network_` and `record_`, and then calls `_set_threshold`."""

    budget: float | str
    network_: Network
    record_: TrainingRecord

    def decision_function(self, X: Any) -> NDArray[np.float64]:
        """Scores that rank the rows, above zero for an alert. They are not log-odds."""
        check_is_fitted(self, "threshold_")
        scores = self.network_.score(self._encoded(X, reset=False))
        return scores.astype(np.float64) - self.threshold_

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.poor_score = True  # Accuracy is poor wherever the budget is tight.
        return tags

    def _share(self) -> Fraction:
        budget = Budget.parse(self.budget)
        if budget.share is None or budget.period:
            raise BandgateError(f"The budget {budget} needs times. Give a share, such as 0.5%.")
        return budget.share

    def _set_threshold(
        self, features: NDArray[np.float32], weights: Floats | None, problems: Sequence[str] = ()
    ) -> None:
        """Cut these rows at the first tie that overflows the budget, and warn of any trouble."""
        scores = self.network_.score(features)
        weights = np.ones(len(scores)) if weights is None else weights
        slots = float(share_slots(self._share(), weights.sum(), weights.min()))
        ranking = rank_top(scores, weights, slots + weights.max())
        left_out = ranking.index[ranking.ahead + ranking.tied > slots]
        self.threshold_ = float(scores[left_out[0]] if len(left_out) else scores.min())
        if scores.max() == self.threshold_:
            problems = (*problems, _NO_ALERTS)
        for problem in (*problems, *self.record_.problems):
            warnings.warn(problem, ConvergenceWarning, stacklevel=3)


class BandClassifier(BudgetedClassifier):
    """A network trained to put the positives in the top `budget` of its scores.

    It takes numbers with gaps, and any table that a study takes. The greater of the two labels
    is the positive one. Neither the order of the rows matters, nor whether a row is repeated or
    weighted. From 1,000 positives up, a fifth of the rows is held out to choose the checkpoint.

    Args:
        budget: The share of rows that can be alerted, such as 0.005 or "0.5%".
        loss: A built-in loss's name, or `module:attribute`.
        settings: What an arm's `with` would hold, such as `{"steps": 600}`.
        random_state: An integer gives the same model every time.

    Attributes:
        threshold_: The raw score that only the budget's share of the training rows exceeds.
        record_: The fit's `TrainingRecord`. Each of its problems is also a warning.
    """

    def __init__(
        self,
        budget: float | str = 0.005,
        *,
        loss: str = "pauc",
        settings: dict[str, Any] | None = None,
        random_state: int | np.random.RandomState | None = None,
    ) -> None:
        self.budget = budget
        self.loss = loss
        self.settings = settings
        self.random_state = random_state

    def fit(self, X: Any, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Train on the rows of `X`. A row of weight 3 counts as three such rows."""
        share, learner = self._share(), self._learner()
        rows = self._training_rows(X, y, sample_weight)
        data = TrainingData(*_split(rows), self._categories, float(share))
        seed = check_random_state(self.random_state).randint(2**31 - 1)
        self.network_, self.record_ = learner.train(data, seed=seed)
        self._set_threshold(rows.features, rows.weights)
        return self

    def _learner(self) -> SupervisedLearner:
        if not isinstance(self.loss, str):
            raise BandgateError(
                f"loss: it is {self.loss!r}. Give a built-in loss's name, or your own as the text "
                "'module:attribute'."
            )
        arm = Arm.model_construct(loss=self.loss, options=dict(self.settings or {}))
        learner = arms.build(arm, arms.trials(arm, 1, seed=0)[0])
        assert isinstance(learner, SupervisedLearner)
        return learner


def _split(rows: Sample) -> tuple[Sample, Sample | None]:
    """The training and validation rows. A few positives are worth more in training."""
    if min(rows.labels.sum(), (~rows.labels).sum()) < _POSITIVES_TO_HOLD_OUT:
        return rows, None
    held = np.arange(len(rows.labels)) % _HELD_OUT_ONE_IN == 0
    return rows.take(~held), rows.take(held)


class ShiftPUClassifier(BudgetedClassifier):
    """Ranks the rows of a target population, from labelled positives and unlabeled source rows.

    The greater label marks the labelled positives, which must be a random sample of the source's.
    Equal rows must be equally likely to be positive in the source and in the target.

    Args:
        weights: "two-step" estimates the density ratio first, "dynamic" learns it along with the
            scorer, and "none" trains for the source.
        hidden: The widths of the hidden layers. With none, the score is linear in the columns,
            once each is made roughly normal.
        objective: "auc", or "band" for coverage within the budget.
        budget: The share of rows that `predict` alerts, such as 0.005 or "0.5%".
        prior: The share of the unlabeled rows that is positive, or a range whose middle is used.
            Only a surrogate that is not symmetric needs it.
        settings: What an arm's `with` would hold, such as `{"surrogate": "ramp"}`.
        random_state: An integer gives the same model every time.

    Attributes:
        threshold_: The raw score that only the budget's share of the target's rows exceeds, or of
            the source's if there is no target.
        checks_: How well the source supports the target. Any that did not pass is also a warning.
        record_: The fit's `TrainingRecord`. Each of its problems is also a warning.
    """

    def __init__(
        self,
        weights: Literal["two-step", "dynamic", "none"] = "two-step",
        *,
        hidden: Sequence[int] = (),
        objective: Literal["auc", "band"] = "auc",
        budget: float | str = 0.005,
        prior: float | str | tuple[float, float] | None = None,
        settings: dict[str, Any] | None = None,
        random_state: int | np.random.RandomState | None = None,
    ) -> None:
        self.weights = weights
        self.hidden = hidden
        self.objective = objective
        self.budget = budget
        self.prior = prior
        self.settings = settings
        self.random_state = random_state

    def fit(
        self, X: Any, y: ArrayLike, sample_weight: ArrayLike | None = None, *, X_target: Any = None
    ) -> Self:
        """Train on the source's rows `X`, for the unlabeled rows `X_target` or else for `X`."""
        share, learner = self._share(), self._learner()
        prior = None if self.prior is None else Prior.parse(self.prior).middle
        rows = self._training_rows(X, y, sample_weight)
        target = None if X_target is None else self._target(X_target)
        seed = check_random_state(self.random_state).randint(2**31 - 1)
        data = TrainingData(rows, None, self._categories, float(share), unlabeled=True, prior=prior)
        self.checks_: list[Check] = []
        if target is not None and self.weights != "none":
            data = self._weighted_for(target, data, np.random.default_rng(seed))
        self.network_, self.record_ = learner.train(data, seed=seed)
        alerted_from = (rows.features, rows.weights) if target is None else (target, None)
        problems = [check.message for check in self.checks_ if check.status is not Status.PASS]
        self._set_threshold(*alerted_from, problems)
        return self

    def _learner(self) -> PULearner:
        for name, choices in (("weights", _WEIGHTS), ("objective", _OBJECTIVES)):
            if (given := getattr(self, name)) not in choices:
                hint = suggest(str(given), choices)
                raise BandgateError(f"{name}: there is no {given!r}. {hint}")
        if (self.weights, self.objective) == ("dynamic", "band"):
            raise BandgateError("The band needs true-scale ratios. Use weights='two-step'.")
        by_auc = Dynamic if self.weights == "dynamic" else TwoStep
        kind: type[PULearner] = PUBand if self.objective == "band" else by_auc
        return kind(**Keywords(kind).checked({"hidden": self.hidden, **(self.settings or {})}))

    def _target(self, rows: Any) -> NDArray[np.float32]:
        try:
            return self._encoded(rows, reset=False)
        except ValueError as error:
            raise BandgateError(f"X_target must have rows, and X's columns. {error}") from error

    def _weighted_for(
        self, target: NDArray[np.float32], data: TrainingData, rng: np.random.Generator
    ) -> TrainingData:
        rows = data.train
        assert rows.weights is not None
        source = Domain(rows.features, rows.weights)
        ratios = density_ratios(source, Domain(target), data.categories, _HALVINGS, rng)
        positives = effective_count((ratios.weights * rows.weights)[rows.labels])
        self.checks_ = [support_check(ratios), positives_check({"training": positives})]
        return replace(data, target=target, importance=ratios.weights)
