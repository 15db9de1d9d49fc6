"""A model that tells target rows from source rows. Its odds are the density ratio."""

import math
import warnings
from dataclasses import dataclass
from typing import Self

import lightgbm
import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression

from bandgate.learn.contract import Sample
from bandgate.learn.inputs import Levels, Numbers

Features = NDArray[np.float32]

_PRIOR_VARIANCE = 25.0
_CHUNK = 20_000
_MOST_ROUNDS, _PATIENCE = 150, 4
_TREES = {
    "objective": "binary",
    "learning_rate": 0.3,
    "num_leaves": 8,
    "lambda_l2": 1.0,
    "max_delta_step": 2.0,
    "max_bin": 63,
    "min_data_per_group": 20,
    "deterministic": True,
    "force_row_wise": True,
    "num_threads": 1,
    "verbosity": -1,
}


@dataclass(frozen=True, slots=True)
class Terms:
    """The regression's inputs: each number made roughly normal, its square, and each level."""

    numbers: Numbers
    levels: Levels
    categories: tuple[int, ...]

    @classmethod
    def fit(cls, features: Features, categories: tuple[int, ...]) -> Self:
        """The terms of rows from both domains."""
        return cls(Numbers.fit(features, categories), Levels.fit(features, categories), categories)

    def __call__(self, features: Features) -> NDArray[np.float64] | sparse.csr_array:
        numbers = self.numbers(features).astype(np.float64)
        # The column of zeros keeps the matrix from being empty when nothing varies.
        dense = np.hstack([numbers, (numbers**2 - 1) / 2, np.zeros((len(features), 1))])
        if not self.levels.count:
            return dense
        levels = self.levels(features)
        starts = np.arange(len(levels) + 1, dtype=np.int32) * levels.shape[1]
        shape = (len(levels), self.levels.count)
        one_hot = sparse.csr_array((np.ones(levels.size), levels.ravel(), starts), shape=shape)
        return sparse.hstack([sparse.csr_array(dense), one_hot], format="csr")


@dataclass(frozen=True, slots=True)
class DomainModel:
    """A logistic regression, then boosted trees on what it leaves unexplained.

    Shrinking a ratio towards 1 leaves part of the source's lift in the target's, and no interval
    can see that. So the regression has only a weak prior, and its noise is measured instead.
    """

    terms: Terms
    regression: LogisticRegression
    trees: lightgbm.Booster | None
    log_size_ratio: float

    @classmethod
    def fit(cls, terms: Terms, rows: Sample, held_out: Sample) -> Self:
        """Learn from `rows`, whose label marks the target. `held_out` only stops the trees."""
        precision = max(1, len(terms.categories)) / _PRIOR_VARIANCE
        regression = LogisticRegression(C=1 / precision, tol=3e-5, max_iter=200)
        with warnings.catch_warnings():  # Domains that do not overlap have no best fit.
            warnings.simplefilter("ignore", ConvergenceWarning)
            regression.fit(terms(rows.features), rows.labels, rows.weights)
        share = float(np.average(rows.labels, weights=rows.weights))
        trees = _boost(terms, regression, rows, held_out)
        return cls(terms, regression, trees, math.log(share / (1 - share)))

    def log_ratios(self, features: Features) -> NDArray[np.float64]:
        """The logarithm of the target's density over the source's, at each row."""
        parts = [features[start : start + _CHUNK] for start in range(0, len(features), _CHUNK)]
        return np.concatenate([self._log_odds(part) for part in parts]) - self.log_size_ratio

    def _log_odds(self, features: Features) -> NDArray[np.float64]:
        odds = self.regression.decision_function(self.terms(features))
        if self.trees is not None:
            odds += self.trees.predict(features, raw_score=True, num_threads=1)
        return odds


def _boost(
    terms: Terms, regression: LogisticRegression, rows: Sample, held_out: Sample
) -> lightgbm.Booster | None:
    """Trees that start from the regression, or None if it cannot be improved."""

    def dataset(sample: Sample) -> lightgbm.Dataset:
        return lightgbm.Dataset(
            sample.features,
            sample.labels,
            weight=sample.weights,
            init_score=regression.decision_function(terms(sample.features)),
            categorical_feature=[at for at, codes in enumerate(terms.categories) if codes],
        )

    trees = lightgbm.train(
        _TREES,
        dataset(rows),
        _MOST_ROUNDS,
        valid_sets=[dataset(held_out)],
        callbacks=[lightgbm.early_stopping(_PATIENCE, verbose=False)],
    )
    return trees if trees.best_iteration > 1 else None
