"""The pipeline's neural learner as a scikit-learn classifier."""

import warnings
from fractions import Fraction
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import Tags, check_random_state
from sklearn.utils.validation import check_is_fitted

from bandgate.budget import Budget
from bandgate.errors import BandgateError
from bandgate.learn import arms
from bandgate.learn.contract import Sample, TrainingData
from bandgate.learn.neural import NeuralLearner
from bandgate.learn.tabular import TabularClassifier
from bandgate.metrics import Floats, rank_top, share_slots
from bandgate.study import Arm

_HELD_OUT_ONE_IN = 5
_POSITIVES_TO_HOLD_OUT = 1000


class BandClassifier(TabularClassifier):
    """A network trained to put the positives in the top `budget` of its scores.

    It takes numbers with gaps, and DataFrames with text and times. The greater of the two labels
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
        budget, learner = Budget.parse(self.budget), self._learner()
        if budget.share is None or budget.period:
            raise BandgateError(f"The budget {budget} needs times. Give a share, such as 0.5%.")
        rows = self._training_rows(X, y, sample_weight)
        data = TrainingData(*_split(rows), self._categories, float(budget.share))
        seed = check_random_state(self.random_state).randint(2**31 - 1)
        self.network_, self.record_ = learner.train(data, seed=seed)
        self.threshold_ = _threshold(self.network_.score(rows.features), rows.weights, budget.share)
        for problem in self.record_.problems:
            warnings.warn(problem, ConvergenceWarning, stacklevel=2)
        return self

    def decision_function(self, X: Any) -> NDArray[np.float64]:
        """Scores that rank the rows, above zero for an alert. They are not log-odds."""
        check_is_fitted(self, "threshold_")
        scores = self.network_.score(self._encoded(X, reset=False))
        return scores.astype(np.float64) - self.threshold_

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.poor_score = True  # Accuracy is poor wherever the budget is tight.
        return tags

    def _learner(self) -> NeuralLearner:
        arm = Arm.model_construct(loss=self.loss, options=dict(self.settings or {}))
        learner = arms.build(arm, arms.trials(arm, 1, seed=0)[0])
        assert isinstance(learner, NeuralLearner)
        return learner


def _split(rows: Sample) -> tuple[Sample, Sample | None]:
    """The training and validation rows. A few positives are worth more in training."""
    if min(rows.labels.sum(), (~rows.labels).sum()) < _POSITIVES_TO_HOLD_OUT:
        return rows, None
    assert rows.weights is not None
    held = np.arange(len(rows.labels)) % _HELD_OUT_ONE_IN == 0
    return (
        Sample(rows.features[~held], rows.labels[~held], rows.weights[~held]),
        Sample(rows.features[held], rows.labels[held], rows.weights[held]),
    )


def _threshold(scores: NDArray[np.float32], weights: Floats | None, share: Fraction) -> float:
    """The highest score whose tie does not fit in the budget, or else the lowest score."""
    assert weights is not None
    slots = float(share_slots(share, weights.sum(), weights.min()))
    ranking = rank_top(scores, weights, slots + weights.max())
    left_out = ranking.index[ranking.ahead + ranking.tied > slots]
    return float(scores[left_out[0]] if len(left_out) else scores.min())
