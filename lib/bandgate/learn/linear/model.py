"""The linear model: its design matrix, its scores and its file. It needs no scikit-learn."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from bandgate.core.errors import BandgateError
from bandgate.learn.archive import Archive, write_archive
from bandgate.learn.contract import Sample
from bandgate.learn.preprocessing import Levels, Numbers
from bandgate.metrics.linear_fractional import Utility, best_threshold, confusion

Vector = NDArray[np.float64]

FOLDS = 5
LINEAR_FORMAT = 1
_FILE = "linear.npz"
_CHUNK = 2048
_ROUNDING = 1e-9


@dataclass(frozen=True, slots=True)
class Design:
    """A dense or sparse matrix of numbers without gaps, with a label and a weight for each row."""

    matrix: Any
    positive: NDArray[np.bool_]
    weights: Vector

    @property
    def rarer(self) -> int:
        """How many rows the smaller class has."""
        return int(min(self.positive.sum(), (~self.positive).sum()))

    def take(self, chosen: NDArray[np.bool_]) -> "Design":
        """The chosen rows."""
        return Design(self.matrix[chosen], self.positive[chosen], self.weights[chosen])

    def parts(self, count: int, rng: np.random.Generator) -> NDArray[np.int64]:
        """Each row's part, from 0. The parts are stratified by class, and part 0 has both."""
        part = np.empty(len(self.positive), np.int64)
        for members in (self.positive, ~self.positive):
            part[members] = rng.permutation(np.count_nonzero(members)) % count
        return part

    def folds(self, rng: np.random.Generator) -> Iterator[tuple["Design", "Design"]]:
        """Rows to fit and a fifth to judge on, five times over. The first has both classes.

        A class of one row cannot be split, and then all rows serve as both.
        """
        if self.rarer < 2:
            yield self, self
            return
        part = self.parts(FOLDS, rng)
        for fold in range(FOLDS):
            yield self.take(part != fold), self.take(part == fold)


@dataclass(frozen=True, slots=True)
class Linear:
    """`matrix @ slopes + intercept`, where a score above zero says yes."""

    slopes: Vector
    intercept: float

    def __call__(self, matrix: Any) -> Vector:
        return matrix @ self.slopes + self.intercept

    def value(self, utility: Utility, rows: Design) -> float:
        """The metric of its answers."""
        return float(utility(confusion(rows.positive, self(rows.matrix) > 0, rows.weights)))

    def cut_at(self, threshold: float) -> "Linear":
        """The same ranking, saying yes above `threshold`."""
        return replace(self, intercept=self.intercept - threshold)

    def tuned(self, utility: Utility, rows: Design) -> "Linear":
        """The same ranking, cut where the metric on these rows is highest."""
        scores = self(rows.matrix)
        cut = best_threshold(utility, rows.positive, scores, rows.weights).threshold
        # To alert all rows or none, it lies at the last score. Rounding must not decide that tie.
        outwards = int(cut > scores.max()) - int(cut <= scores.min())
        return self.cut_at(cut + outwards * _ROUNDING * max(1.0, float(np.abs(scores).max())))


@dataclass(frozen=True, slots=True)
class Inputs:
    """Encoded rows as the network sees them too: roughly normal numbers, then one-hot levels."""

    numbers: Numbers
    levels: Levels

    @classmethod
    def fit(cls, features: NDArray[np.float32], categories: tuple[int, ...]) -> Self:
        """Fit the numbers' curves, and count the levels."""
        inputs = cls(Numbers.fit(features, categories), Levels.fit(features, categories))
        if not len(inputs.numbers.columns) + inputs.levels.count:
            raise BandgateError("No feature varies in the training rows. Add one that does.")
        return inputs

    def design(self, sample: Sample) -> Design:
        """The sample, ready for a linear model."""
        weights = np.ones(len(sample.labels)) if sample.weights is None else sample.weights
        numbers = self.numbers(sample.features).astype(np.float64)
        return Design(self.levels.one_hot_after(numbers, sample.features), sample.labels, weights)


@dataclass(frozen=True, slots=True)
class LinearScorer:
    """A linear model with the preparation of its inputs."""

    inputs: Inputs
    model: Linear

    def __call__(self, features: NDArray[np.float32]) -> NDArray[np.float64]:
        """Each row is summed by itself, so that its score is the same in any batch."""
        scores = np.full(len(features), float(self.model.intercept))
        for at in range(0, len(features), _CHUNK):
            scores[at : at + _CHUNK] += self._terms(features[at : at + _CHUNK]).sum(axis=1)
        return scores

    def contributions(
        self, features: NDArray[np.float32], typical: NDArray[np.float32]
    ) -> NDArray[np.float64]:
        """Each column's own term, less the typical row's."""
        return self._terms(features) - self._terms(typical[None])

    def _terms(self, features: NDArray[np.float32]) -> NDArray[np.float64]:
        numbers, levels = self.inputs.numbers, self.inputs.levels
        of_numbers, of_levels = np.split(self.model.slopes, [len(numbers.columns)])
        terms = np.zeros(features.shape)
        terms[:, numbers.columns] = numbers(features) * of_numbers
        terms[:, levels.columns] += of_levels[levels(features)]
        return terms

    def save(self, directory: Path) -> None:
        """Write the model and the preprocessing as plain arrays."""
        parts = {"numbers": self.inputs.numbers, "levels": self.inputs.levels, "model": self.model}
        write_archive(directory / _FILE, LINEAR_FORMAT, **parts)

    @classmethod
    def load(cls, directory: Path) -> Self:
        """The scorer that `save` wrote."""
        stored = Archive(directory / _FILE, LINEAR_FORMAT)
        inputs = Inputs(stored.part("numbers", Numbers), stored.part("levels", Levels))
        return cls(inputs, stored.part("model", Linear))
