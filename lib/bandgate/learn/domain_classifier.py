"""A model that tells target rows from source rows. Its odds are the density ratio."""

import math
import warnings
from dataclasses import dataclass, replace
from typing import Self

import lightgbm
import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from scipy.special import ndtri
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression

from bandgate.learn.contract import Sample
from bandgate.learn.preprocessing import Levels, Numbers

Features = NDArray[np.float32]

_PRIOR_VARIANCE = 25.0
_MOST_PAIRS, _CHANCE_PAIRS = 30, 0.1
_TINY = 1e-12
_CHUNK = 20_000
_MOST_ROUNDS, _PATIENCE = 100, 8
_LEAF_SHARE, _SMALLEST_LEAF, _LARGEST_LEAF = 0.03, 20, 200
_TREES = {
    "objective": "binary",
    "learning_rate": 0.5,
    "num_leaves": 16,
    "lambda_l2": 1.0,
    "max_delta_step": 2.0,
    "max_bin": 63,
    "bin_construct_sample_cnt": 20_000,
    "min_data_per_group": 20,
    "deterministic": True,
    "force_row_wise": True,
    "num_threads": 1,
    "verbosity": -1,
}


@dataclass(frozen=True, slots=True)
class Terms:
    """The regression's inputs: products, numbers made roughly normal, their squares, and levels.

    `pairs` has two rows, which give the numbers to multiply.
    """

    numbers: Numbers
    levels: Levels
    categories: tuple[int, ...]
    pairs: NDArray[np.intp]

    @classmethod
    def fit(cls, features: Features, categories: tuple[int, ...]) -> Self:
        """The terms of rows from both domains, as yet without products."""
        inputs = Numbers.fit(features, categories), Levels.fit(features, categories)
        return cls(*inputs, categories, np.empty((2, 0), np.intp))

    def with_products(self, rows: Sample) -> Self:
        """Adds the pairs whose covariance differs between the domains by more than chance.

        Trees are slow to find these, since neither column need have moved on its own.
        """
        squashed = np.tanh(self.numbers(rows.features))
        first, second = np.triu_indices(squashed.shape[1], 1)
        gaps, variances = np.zeros(len(first)), np.full(len(first), _TINY)
        for sign, side in ((1, rows.labels), (-1, ~rows.labels)):
            centred = squashed[side] - squashed[side].mean(axis=0)
            gaps += sign * (centred.T @ centred)[first, second] / len(centred)
            variances += (centred.T**2 @ centred**2)[first, second] / len(centred) ** 2
        errors = np.abs(gaps) / np.sqrt(variances)
        best = np.argsort(-errors)[:_MOST_PAIRS]
        best = best[errors[best] > -ndtri(_CHANCE_PAIRS / (2 * max(1, len(first))))]
        return replace(self, pairs=np.stack([first[best], second[best]]))

    def __call__(self, features: Features) -> NDArray[np.float64] | sparse.csr_array:
        numbers = self.numbers(features).astype(np.float64)
        products = 2 * np.tanh(numbers[:, self.pairs[0]]) * np.tanh(numbers[:, self.pairs[1]])
        # The column of zeros keeps the matrix from being empty when nothing varies.
        dense = np.hstack([products, numbers, (numbers**2 - 1) / 2, np.zeros((len(features), 1))])
        return self.levels.one_hot_after(dense, features)


@dataclass(frozen=True, slots=True)
class LogRatios:
    """Each row's `whole` log ratio, and the `nonlinear` part of it: the products and the trees."""

    whole: NDArray[np.float64]
    nonlinear: NDArray[np.float64]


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
        terms = terms.with_products(rows)
        precision = max(1, len(terms.categories)) / _PRIOR_VARIANCE
        regression = LogisticRegression(C=1 / precision, tol=3e-5, max_iter=200)
        with warnings.catch_warnings():  # Domains that do not overlap have no best fit.
            warnings.simplefilter("ignore", ConvergenceWarning)
            regression.fit(terms(rows.features), rows.labels, rows.weights)
        share = float(np.average(rows.labels, weights=rows.weights))
        trees = _boost(terms, regression, rows, held_out)
        return cls(terms, regression, trees, math.log(share / (1 - share)))

    def log_ratios(self, features: Features) -> LogRatios:
        """The logarithm of the target's density over the source's, at each row."""
        whole, nonlinear = np.empty(len(features)), np.empty(len(features))
        for start in range(0, len(features), _CHUNK):
            chunk = slice(start, start + _CHUNK)
            whole[chunk], nonlinear[chunk] = self._log_odds(features[chunk])
        return LogRatios(whole - self.log_size_ratio, nonlinear)

    def _log_odds(self, features: Features) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
        terms, pairs = self.terms(features), self.terms.pairs.shape[1]
        of_pairs = terms[:, :pairs] @ self.regression.coef_[0, :pairs]
        of_trees = np.zeros(len(features))
        if self.trees is not None:
            of_trees += self.trees.predict(features, raw_score=True, num_threads=1)
        return self.regression.decision_function(terms) + of_trees, of_pairs + of_trees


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

    leaf = int(np.clip(_LEAF_SHARE * len(rows.labels), _SMALLEST_LEAF, _LARGEST_LEAF))
    trees = lightgbm.train(
        {"min_data_in_leaf": leaf, **_TREES},
        dataset(rows),
        _MOST_ROUNDS,
        valid_sets=[dataset(held_out)],
        callbacks=[lightgbm.early_stopping(_PATIENCE, verbose=False)],
    )
    return trees if trees.best_iteration > 1 else None
