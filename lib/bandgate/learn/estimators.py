"""The pipeline's neural learner as a scikit-learn classifier."""

import warnings
from fractions import Fraction
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import Tags, check_array, check_consistent_length, check_random_state
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, column_or_1d, validate_data

from bandgate.budget import Budget
from bandgate.data.encoding import Encoding
from bandgate.data.hashing import mix
from bandgate.errors import BandgateError, listing
from bandgate.learn import arms
from bandgate.learn.contract import Sample, TrainingData, require_both_classes
from bandgate.learn.neural import NeuralLearner
from bandgate.metrics import Floats, rank_top, share_slots
from bandgate.study import Arm

_HELD_OUT_ONE_IN = 5
_POSITIVES_TO_HOLD_OUT = 1000


class BandClassifier(ClassifierMixin, BaseEstimator):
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
        validate_data(self, X, y, skip_check_array=True)
        self.encoding_ = Encoding.fit(_named(X)) if _has_text_or_times(X) else None
        features, labels = self._encoded(X, reset=True), self._labels(y)
        check_consistent_length(features, labels)
        rows = _distinct(features, labels, _weights(sample_weight, len(labels)))
        require_both_classes(rows)
        categories = self.encoding_.categories if self.encoding_ else (0,) * features.shape[1]
        data = TrainingData(*_split(rows), categories, float(budget.share))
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

    def predict(self, X: Any) -> NDArray[Any]:
        """The positive label for each row that would be alerted."""
        alerted = self.decision_function(X) > 0
        return self.classes_[alerted.astype(np.intp)]

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        tags.classifier_tags.multi_class = False
        tags.classifier_tags.poor_score = True  # Accuracy is poor wherever the budget is tight.
        return tags

    def _learner(self) -> NeuralLearner:
        arm = Arm.model_construct(loss=self.loss, options=dict(self.settings or {}))
        learner = arms.build(arm, arms.trials(arm, 1, seed=0)[0])
        assert isinstance(learner, NeuralLearner)
        return learner

    def _encoded(self, X: Any, *, reset: bool) -> NDArray[np.float32]:
        if self.encoding_ is None:
            return validate_data(
                self, X, reset=reset, dtype=np.float32, order="C", ensure_all_finite="allow-nan"
            )
        validate_data(self, X, reset=reset, skip_check_array=True)
        frame = pd.DataFrame(X, columns=getattr(self, "feature_names_in_", None))
        return self.encoding_.transform(_named(frame))

    def _labels(self, y: ArrayLike) -> NDArray[np.bool_]:
        values = column_or_1d(y, warn=True)
        if blank := np.count_nonzero(pd.isna(values)):
            raise BandgateError(f"y: {blank:,} labels are blank (NaN). Drop or label those rows.")
        check_classification_targets(
            check_array(values, ensure_2d=False, dtype=None, input_name="y")
        )
        self.classes_ = np.unique(values)
        if len(self.classes_) > 2:
            raise BandgateError(
                "Only binary classification is supported. "
                f"y holds {listing(self.classes_.tolist())}. Mark one class against the rest."
            )
        return values == self.classes_[-1]


def _has_text_or_times(X: Any) -> bool:
    return isinstance(X, pd.DataFrame) and not all(map(pd.api.types.is_numeric_dtype, X.dtypes))


def _named(frame: pd.DataFrame) -> pd.DataFrame:
    return frame.rename(columns=str).reset_index(drop=True)


def _weights(given: ArrayLike | None, rows: int) -> NDArray[np.float64]:
    weights = np.ones(rows) if given is None else np.asarray(given, np.float64)
    if weights.shape != (rows,):
        raise BandgateError(
            f"sample_weight has shape {weights.shape}. Give one for each of {rows:,} rows."
        )
    if not (np.isfinite(weights).all() and weights.min() >= 0 and weights.any()):
        raise BandgateError(
            "sample_weight is negative, not finite or all zero. Give at least one non-zero weight, "
            "and none below zero."
        )
    return weights


def _distinct(
    features: NDArray[np.float32], labels: NDArray[np.bool_], weights: NDArray[np.float64]
) -> Sample:
    """Each distinct row once, with its total weight, in the order of a 64-bit hash."""
    hashes = labels.astype(np.uint64)
    for column in features.view(np.uint32).T:
        hashes = mix(hashes ^ (column.astype(np.uint64) << np.uint64(1)))
    order = np.argsort(hashes)
    order = order[weights[order] > 0]
    starts = np.flatnonzero(np.r_[True, np.diff(hashes[order]) != 0])
    kept = order[starts]
    return Sample(
        features.take(kept, axis=0), labels[kept], np.add.reduceat(weights[order], starts)
    )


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
