"""The network while it is trained: its inputs, and its forward and backward passes in NumPy.

The network is so small that automatic differentiation would take longer than the arithmetic.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from bandgate.learn.neural.network import Matrix, layers, shapes
from bandgate.learn.preprocessing import Levels, Numbers

_CHUNK = 2048


@dataclass(frozen=True, slots=True)
class Prepared:
    """Rows as the network takes them.

    `numbers` ends in a column of ones, for the biases. In `levels`, 0 stands for the first level of
    any column. That is the commonest, so a sum over the others is short.
    """

    numbers: Matrix
    levels: NDArray[np.unsignedinteger[Any]]

    def __len__(self) -> int:
        return len(self.numbers)

    def take(self, rows: NDArray[np.int64]) -> "Prepared":
        """A copy of the rows at these positions."""
        return Prepared(self.numbers.take(rows, axis=0), self.levels.take(rows, axis=0))


@dataclass(frozen=True, slots=True)
class Preparation:
    """Turns encoded rows into the network's inputs."""

    numbers: Numbers
    levels: Levels

    def __call__(self, features: Matrix) -> Prepared:
        numbers = np.ones((len(features), len(self.numbers.columns) + 1), np.float32)
        narrowest = np.min_scalar_type(self.levels.count)
        levels = np.empty((len(features), len(self.levels.columns)), narrowest)
        firsts = self.levels.firsts
        for at in range(0, len(features), _CHUNK):
            chunk = slice(at, at + _CHUNK)
            numbers[chunk, :-1], found = self.numbers(features[chunk]), self.levels(features[chunk])
            levels[chunk] = found * (found != firsts)
        return Prepared(numbers, levels)


class Trainable:
    """`Network`'s perceptron, with the gradient of its latest `forward`.

    `flat` may be changed in place. `sizes` counts the levels of each column that has any. Each
    layer is computed at half its value, since `silu(2 * h)` is `h * (1 + tanh(h))`.
    """

    def __init__(
        self, inputs: int, sizes: NDArray[np.int64], hidden: Sequence[int], flat: Matrix
    ) -> None:
        self.inputs, self.sizes, self.hidden, self.flat = inputs, sizes, tuple(hidden), flat
        self.firsts = np.cumsum(sizes) - sizes
        self._halved, self._gradient = np.empty_like(flat), np.zeros_like(flat)
        self._halves, self._gradients = self.layers(self._halved), self.layers(self._gradient)

    @classmethod
    def initial(
        cls, inputs: int, sizes: NDArray[np.int64], hidden: Sequence[int], rng: np.random.Generator
    ) -> Self:
        """Random weights. A level starts at zero, so one that training never meets adds nothing."""
        of_levels, *others = shapes(inputs, int(sizes.sum()), hidden)
        parts = [np.zeros(of_levels).ravel()]
        for rows, units in others:
            bound = 1 / math.sqrt(max(1, rows - 1))
            parts.append(rng.uniform(-bound, bound, rows * units))
        return cls(inputs, sizes, hidden, np.concatenate(parts, dtype=np.float32))

    def layers(self, flat: Any) -> list[Any]:
        """Views of a vector like `flat`: the levels' part, then each layer's."""
        return layers(flat, self.inputs, int(self.sizes.sum()), self.hidden)

    def forward(self, rows: Prepared) -> Matrix:
        """One score for each row."""
        self._halve()
        return self._forward(rows)

    def scan(self, rows: Prepared) -> Matrix:
        """The scores of any number of rows. No `backward` may follow."""
        self._halve()
        chunks = (slice(at, at + _CHUNK) for at in range(0, len(rows), _CHUNK))
        parts = (Prepared(rows.numbers[chunk], rows.levels[chunk]) for chunk in chunks)
        return np.concatenate([self._forward(part) for part in parts])

    def last_units(self) -> Matrix:
        """What the last layer saw. It needs a hidden layer."""
        return self._hidden[-1][0]

    def backward(self, by_scores: Matrix, by_last_units: Matrix | None = None) -> Matrix:
        """A loss's gradient by `flat`, from that by the scores. The next call overwrites it."""
        by_units, ones = by_scores[:, None], np.ones_like(by_scores)
        later = zip(self._hidden, self._halves[2:], self._gradients[2:], strict=True)
        for (units, gates), layer, gradient in reversed(list(later)):
            np.dot(units.T, by_units, out=gradient[:-1])
            np.dot(ones, by_units, out=gradient[-1])
            by_units = np.dot(by_units, layer[:-1].T)
            if by_last_units is not None:
                by_units, by_last_units = by_units + by_last_units / 2, None
            slopes = 2 - gates
            slopes *= units
            slopes += gates
            by_units *= slopes
        of_levels, first = self._gradients[:2]
        np.dot(self._numbers.T, by_units, out=first)
        if len(of_levels):
            of_levels[:] = self._one_hot.T @ by_units
            of_levels[self.firsts] = first[-1] - np.add.reduceat(of_levels, self.firsts)
        return self._gradient

    def _halve(self) -> None:
        """Also moves the weights of each column's first level into the biases."""
        np.multiply(self.flat, 0.5, out=self._halved)
        of_levels, first = self._halves[:2]
        if len(of_levels):
            of_firsts = of_levels[self.firsts]
            first[-1] += of_firsts.sum(axis=0)
            of_levels -= of_firsts.repeat(self.sizes, axis=0)

    def _forward(self, rows: Prepared) -> Matrix:
        of_levels, first, *later = self._halves
        self._numbers, self._hidden = rows.numbers, list[tuple[Matrix, Matrix]]()
        units = np.dot(rows.numbers, first)
        if len(of_levels):
            self._one_hot = _one_hot(rows.levels, len(of_levels))
            units += self._one_hot @ of_levels
        for layer in later:
            gates = np.tanh(units)
            gates += 1
            units *= gates
            self._hidden.append((units, gates))
            units = np.dot(units, layer[:-1])
            units += layer[-1]
        return 2 * units[:, 0]


def _one_hot(levels: NDArray[np.unsignedinteger[Any]], count: int) -> sparse.csr_array:
    cells = np.flatnonzero(levels != 0)
    starts = cells.searchsorted(np.arange(0, levels.size + 1, levels.shape[1])).astype(np.int32)
    ones = np.ones(len(cells), np.float32)
    return sparse.csr_array(
        (ones, levels.take(cells).astype(np.int32), starts), (len(levels), count)
    )
