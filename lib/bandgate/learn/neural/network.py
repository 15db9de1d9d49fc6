"""The network that every neural arm trains: its scores and its file. It needs no torch."""

import math
from collections.abc import Sequence
from itertools import accumulate, pairwise
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from bandgate.learn.archive import Archive, write_archive
from bandgate.learn.preprocessing import Levels, Numbers

NETWORK_FORMAT = 1
_FILE = "network.npz"
_CHUNK = 2048
_PATH_POINTS = 16

Matrix = NDArray[np.float32]


class Network:
    """A perceptron with SiLU units over prepared numbers and one-hot levels.

    `flat` holds the levels' weights, then each layer's weights and biases.
    """

    def __init__(
        self, numbers: Numbers, levels: Levels, hidden: Sequence[int], flat: Matrix
    ) -> None:
        self.numbers, self.levels, self.hidden, self.flat = numbers, levels, tuple(hidden), flat
        self._of_levels, self._first, *self._later = layers(
            flat, len(numbers.columns), levels.count, hidden
        )

    def __getstate__(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in ("numbers", "levels", "hidden", "flat")}

    def __setstate__(self, state: dict[str, Any]) -> None:
        """Earlier releases pickled `flat` as a tensor."""
        flat = np.asarray(state["flat"])
        Network.__init__(self, state["numbers"], state["levels"], state["hidden"], flat)

    def score(self, features: Matrix) -> Matrix:
        """The scores of encoded rows, in constant memory. Each depends on its own row alone."""
        scores = np.empty(len(features), np.float32)
        for at in range(0, len(features), _CHUNK):
            units = self._first_layer(features[at : at + _CHUNK])
            for layer in self._later:
                units = _affine(_silu(units), layer)
            scores[at : at + _CHUNK] = units[:, 0]
        return scores

    __call__ = score

    def contributions(self, features: Matrix, typical: Matrix) -> NDArray[np.float64]:
        """Integrated gradients (Sundararajan et al., 2017), from the typical row's inputs.

        The first layer is linear in them, so only the later ones are evaluated along the path.
        """
        points, shares = np.polynomial.legendre.leggauss(_PATH_POINTS)
        rows = np.vstack([typical, features])
        units, numbers, levels = self._first_layer(rows), self.numbers(rows), self.levels(rows)
        slope = np.zeros_like(units[1:])
        for point, share in zip(((points + 1) / 2).tolist(), (shares / 2).tolist(), strict=True):
            slope += share * self._slope(units[0] + point * (units[1:] - units[0]))
        found = np.zeros(features.shape)
        found[:, self.numbers.columns] = (numbers[1:] - numbers[0]) * (slope @ self._first[:-1].T)
        for column, own in zip(self.levels.columns, levels.T, strict=True):
            moved = self._of_levels[own[1:]] - self._of_levels[own[0]]
            found[:, column] += (moved * slope).sum(axis=1)
        return found

    def _first_layer(self, features: Matrix) -> Matrix:
        units = _affine(self.numbers(features), self._first)
        for column in self.levels(features).T:
            units += self._of_levels.take(column, axis=0)
        return units

    def _slope(self, units: Matrix) -> Matrix:
        """The score's gradient by the first layer's units."""
        slopes = []
        for layer in self._later:
            sigmoid = (1 + np.tanh(units / 2)) / 2
            slopes.append(sigmoid * (1 + units * (1 - sigmoid)))
            units = units * sigmoid @ layer[:-1] + layer[-1]
        gradient = np.ones_like(units)
        for layer in reversed(self._later):
            gradient = gradient @ layer[:-1].T * slopes.pop()
        return gradient

    def save(self, directory: Path) -> None:
        """Write the weights and the preprocessing as plain arrays."""
        parts = self.__getstate__() | {"hidden": np.array(self.hidden, np.int64)}
        write_archive(directory / _FILE, NETWORK_FORMAT, **parts)

    @classmethod
    def load(cls, directory: Path) -> Self:
        """The network that `save` wrote."""
        stored = Archive(directory / _FILE, NETWORK_FORMAT)
        numbers, levels = stored.part("numbers", Numbers), stored.part("levels", Levels)
        return cls(numbers, levels, stored["hidden"].tolist(), stored["flat"])


def shapes(inputs: int, levels: int, hidden: Sequence[int]) -> list[tuple[int, int]]:
    """That of the levels' weights, then of each layer's, whose last row holds its biases."""
    widths = [inputs, *hidden, 1]
    return [(levels, widths[1]), *((before + 1, units) for before, units in pairwise(widths))]


def layers(flat: Any, inputs: int, levels: int, hidden: Sequence[int]) -> list[Any]:
    """Views of one array or tensor, in those shapes."""
    parts = shapes(inputs, levels, hidden)
    bounds = pairwise(accumulate(map(math.prod, parts), initial=0))
    return [flat[slice(*each)].reshape(shape) for each, shape in zip(bounds, parts, strict=True)]


def _affine(inputs: Matrix, layer: Matrix) -> Matrix:
    """One product for each row: a matrix product rounds a row by its place, and ties must hold."""
    units = (inputs[:, None] @ layer[:-1])[:, 0]
    units += layer[-1]
    return units


def _silu(units: Matrix) -> Matrix:
    """In place. With tanh it cannot overflow."""
    units *= 0.5
    units += units * np.tanh(units)
    return units
