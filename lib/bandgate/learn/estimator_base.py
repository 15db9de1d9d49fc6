"""The base of the scikit-learn classifiers: from `X`, `y` and weights to encoded rows."""

import warnings
from abc import ABCMeta, abstractmethod
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import Tags, check_array, check_consistent_length
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import column_or_1d, validate_data

from bandgate.core.errors import BandgateError, listing
from bandgate.data.encoding import Encoding, Feature
from bandgate.data.features import encode, encode_frame, fit_encoding, read_rows
from bandgate.data.hashing import mix
from bandgate.learn.contract import Sample, require_both_classes
from bandgate.metrics import finite_numbers
from bandgate.study import ReadOptions

_SURELY_THE_NEGATIVES = 0.75
_MOST_COPIES = 50_000  # Of each class.
_ROWS_IN_CACHE = 8192


class TabularClassifier(ClassifierMixin, BaseEstimator, metaclass=ABCMeta):
    """A binary classifier whose greater label is positive.

    Numbers, with or without gaps, are taken as they are, and `encoding_` is None. Any other table
    has its column types inferred at `fit`, as in a study, and later rows are read with those types.
    """

    @abstractmethod
    def decision_function(self, X: Any) -> NDArray[np.float64]:
        """Scores that are above zero for an alert."""

    def predict(self, X: Any) -> NDArray[Any]:
        """The positive label for each row that would be alerted."""
        alerted = self.decision_function(X) > 0
        return self.classes_[alerted.astype(np.intp)]

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = True
        tags.classifier_tags.multi_class = False
        return tags

    @property
    def _categories(self) -> tuple[int, ...]:
        return self.encoding_.categories if self.encoding_ else (0,) * self.n_features_in_

    def _training_rows(self, X: Any, y: ArrayLike, sample_weight: ArrayLike | None) -> Sample:
        """Learn the encoding and the classes, and give the rows in a form free of their order."""
        validate_data(self, X, y, skip_check_array=True)
        self.encoding_ = None if _is_numeric(X) else _fit_encoding(self._frame(X))
        features, labels = self._encoded(X, reset=True), self._labels(y)
        check_consistent_length(features, labels)
        rows = _distinct(features, labels, _weights(sample_weight, len(labels)))
        require_both_classes(rows)
        return _unmerged(rows) if _is_discrete(rows) else rows

    def _encoded(self, X: Any, *, reset: bool) -> NDArray[np.float32]:
        if self.encoding_ is None and _is_numeric(X):
            return validate_data(
                self, X, reset=reset, dtype=np.float32, order="C", ensure_all_finite="allow-nan"
            )
        validate_data(self, X, reset=reset, skip_check_array=True)
        frame = self._frame(X)
        if self.encoding_ is not None:
            return encode_frame(frame, self.encoding_)
        numbers = Encoding(tuple(Feature(name, "number") for name in frame), {})
        return encode(read_rows(frame, numbers, ReadOptions()), numbers)

    def _frame(self, X: Any) -> pd.DataFrame:
        frame = pd.DataFrame(X, columns=getattr(self, "feature_names_in_", None))
        return frame.rename(columns=str).reset_index(drop=True)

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
        if len(self.classes_) < 2:
            raise BandgateError(
                f"y holds one class only: {listing(self.classes_.tolist())}. Give rows of both."
            )
        labels = values == self.classes_[1]
        if isinstance(self.classes_[1], str) and labels.mean() > _SURELY_THE_NEGATIVES:
            rare, common = self.classes_.tolist()
            warnings.warn(
                f"y: {common!r} sorts last and so is the positive label, but {labels.mean():.0%} "
                f"of the rows have it. To find {rare!r}, pass `y == {rare!r}`.",
                stacklevel=4,
            )
        return labels


def _is_numeric(X: Any) -> bool:
    """False for a table that needs column types. scikit-learn validates anything else."""
    if isinstance(X, pd.DataFrame):
        return all(map(pd.api.types.is_numeric_dtype, X.dtypes))
    if (cells := np.asarray(X)).ndim == 2 and cells.dtype.kind in "OU":
        try:
            cells.astype(np.float64)
        except (TypeError, ValueError):
            return False
    return True


def _fit_encoding(frame: pd.DataFrame) -> Encoding:
    """Warns of each column that is dropped, and refuses a table of which nothing is left."""
    # A study takes integers beyond 2**53 for identifiers, but every column of `X` is a feature.
    integers = [name for name, dtype in frame.dtypes.items() if dtype.kind in "iu"]
    encoding = fit_encoding(frame.astype(dict.fromkeys(integers, "float64")))
    dropped = ", ".join(f"{name!r} ({reason})" for name, reason in encoding.dropped.items())
    if not encoding.features:
        raise BandgateError(f"X: no column can be used: {dropped}. Add one that varies.")
    if dropped:
        message = f"X: these columns are dropped: {dropped}. Convert or remove them."
        warnings.warn(message, stacklevel=4)
    return encoding


def _weights(given: ArrayLike | None, rows: int) -> NDArray[np.float64]:
    weights = np.ones(rows) if given is None else finite_numbers(given, "sample_weight", rows)
    if weights.min() < 0 or not weights.any():
        raise BandgateError(
            "sample_weight is negative or all zero. Give at least one non-zero weight, and none "
            "below zero."
        )
    return weights.astype(np.float64, copy=False)


def _distinct(
    features: NDArray[np.float32], labels: NDArray[np.bool_], weights: NDArray[np.float64]
) -> Sample:
    """Each distinct row once, with its total weight, in the order of a 64-bit hash."""
    hashes = _hashes(features, labels)
    order = np.argsort(hashes)
    order = order[weights[order] > 0]
    starts = np.flatnonzero(np.r_[True, np.diff(hashes[order]) != 0])
    kept = order[starts]
    return Sample(
        features.take(kept, axis=0), labels[kept], np.add.reduceat(weights[order], starts)
    )


def _hashes(features: NDArray[np.float32], labels: NDArray[np.bool_]) -> NDArray[np.uint64]:
    hashes = labels.astype(np.uint64)
    for at in range(0, len(hashes), _ROWS_IN_CACHE):
        some = hashes[at : at + _ROWS_IN_CACHE]
        for column in features[at : at + _ROWS_IN_CACHE].view(np.uint32).T:
            some[:] = mix(some ^ (column.astype(np.uint64) << np.uint64(1)))
    return hashes


def _is_discrete(rows: Sample) -> bool:
    """Whether rows repeat by nature, which shows in that most positives equal some negative."""
    assert rows.weights is not None
    if rows.weights.max() < 2:
        return False
    hashes = _hashes(rows.features, np.zeros_like(rows.labels))
    shared = np.isin(hashes[rows.labels], hashes[~rows.labels], assume_unique=True)
    return bool(np.average(shared, weights=rows.weights[rows.labels]) > 0.5)


def _unmerged(rows: Sample) -> Sample:
    """Each row in as many copies as its weight says, so that counts and folds see them all."""
    assert rows.weights is not None
    totals = np.bincount(rows.labels, rows.weights)[rows.labels.astype(np.intp)]
    copies = np.maximum(1, rows.weights // np.maximum(1, totals / _MOST_COPIES)).astype(np.intp)
    index = np.repeat(np.arange(len(copies)), copies)
    return Sample(rows.features[index], rows.labels[index], (rows.weights / copies)[index])
