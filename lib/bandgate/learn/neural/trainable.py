"""The network while it is trained."""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional

from bandgate.learn.preprocessing import Levels, Numbers

_CHUNK = 2048


@contextmanager
def one_thread() -> Iterator[None]:
    """Makes torch's sums repeat on any number of cores, then restores its thread count."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        with torch.autocast("cpu", enabled=False):
            yield
    finally:
        torch.set_num_threads(threads)


@dataclass(frozen=True, slots=True)
class Prepared:
    """Rows as the network takes them."""

    numbers: Tensor
    levels: Tensor

    def __len__(self) -> int:
        return len(self.numbers)

    def take(self, rows: NDArray[np.int64]) -> "Prepared":
        """The rows at these positions."""
        index = torch.from_numpy(rows).to(self.numbers.device)
        return Prepared(self.numbers.index_select(0, index), self.levels.index_select(0, index))


class Trainable:
    """A perceptron with SiLU units over prepared numbers and one-hot levels.

    `parameters` are views of the one vector `flat`, so that an optimiser's step or a checkpoint
    is a few operations. They are the levels' weights, then each layer's weights and biases.
    """

    def __init__(
        self, numbers: Numbers, levels: Levels, hidden: Sequence[int], flat: Tensor
    ) -> None:
        self.numbers, self.levels, self.hidden, self.flat = numbers, levels, tuple(hidden), flat
        shapes = _shapes(numbers, levels, hidden)
        parts = flat.split([math.prod(shape) for shape in shapes])
        self.parameters = [
            part.view(shape).detach().requires_grad_()
            for part, shape in zip(parts, shapes, strict=True)
        ]

    @classmethod
    def initial(
        cls,
        numbers: Numbers,
        levels: Levels,
        hidden: Sequence[int],
        rng: np.random.Generator,
        device: torch.device,
    ) -> "Trainable":
        """Random weights. A level starts at zero, so one that training never meets adds nothing."""
        of_levels, *shapes = _shapes(numbers, levels, hidden)
        parts = [np.zeros(of_levels).ravel()]
        for weights, biases in zip(shapes[::2], shapes[1::2], strict=True):
            bound = 1 / math.sqrt(max(1, weights[0]))
            parts.append(rng.uniform(-bound, bound, math.prod(weights) + math.prod(biases)))
        flat = torch.tensor(np.concatenate(parts), dtype=torch.float32, device=device)
        return cls(numbers, levels, hidden, flat)

    def prepare(self, features: NDArray[np.float32]) -> Prepared:
        """Encoded rows as inputs, on the network's device."""
        numbers = np.empty((len(features), len(self.numbers.columns)), np.float32)
        levels = np.empty((len(features), len(self.levels.columns)), np.int32)
        for chunk in _chunks(len(features)):
            numbers[chunk], levels[chunk] = (
                self.numbers(features[chunk]),
                self.levels(features[chunk]),
            )
        device = self.flat.device
        return Prepared(torch.from_numpy(numbers).to(device), torch.from_numpy(levels).to(device))

    def forward(self, numbers: Tensor, levels: Tensor) -> Tensor:
        """One score for each row, with gradient."""
        return self._through(self.parameters, numbers, levels).view(-1)

    def last_units(self, numbers: Tensor, levels: Tensor) -> Tensor:
        """What the last layer sees. It needs a hidden layer."""
        return functional.silu(self._through(self.parameters[:-2], numbers, levels))

    @staticmethod
    def _through(layers: Sequence[Tensor], numbers: Tensor, levels: Tensor) -> Tensor:
        of_levels, weights, biases, *later = layers
        units = torch.addmm(biases, numbers, weights)
        if len(of_levels):
            units = units + _SumOfRows.apply(of_levels, levels)
        return _after_first_layer(later, units)

    @torch.no_grad()
    def scan(self, rows: Prepared) -> NDArray[np.float32]:
        """The scores of any number of prepared rows, without gradient."""
        chunks = zip(rows.numbers.split(_CHUNK), rows.levels.split(_CHUNK), strict=True)
        return torch.cat([self.forward(*chunk) for chunk in chunks]).cpu().numpy()


def _after_first_layer(layers: Sequence[Tensor], units: Tensor) -> Tensor:
    for weights, biases in zip(layers[::2], layers[1::2], strict=True):
        units = torch.addmm(biases, functional.silu(units), weights)
    return units


def _shapes(numbers: Numbers, levels: Levels, hidden: Sequence[int]) -> list[tuple[int, ...]]:
    widths = [len(numbers.columns), *hidden, 1]
    layers = [shape for pair in pairwise(widths) for shape in (pair, pair[1:])]
    return [(levels.count, widths[1]), *layers]


def _chunks(rows: int) -> Iterator[slice]:
    return (slice(start, start + _CHUNK) for start in range(0, rows, _CHUNK))


class _SumOfRows(torch.autograd.Function):
    """A one-hot product. Its gradient is the transposed sum, which is far faster than torch's."""

    @staticmethod
    def forward(ctx: Any, table: Tensor, levels: Tensor) -> Tensor:
        ctx.levels, ctx.count = levels, len(table)
        return functional.embedding_bag(levels, table.detach(), mode="sum")

    @staticmethod
    def backward(ctx: Any, upstream: Tensor) -> tuple[Tensor, None]:
        levels = ctx.levels.cpu().numpy().ravel()
        # NumPy sorts narrow integers in linear time.
        order = np.argsort(levels.astype(np.min_scalar_type(ctx.count)), kind="stable")
        counts = np.bincount(levels, minlength=ctx.count)
        rows = torch.from_numpy(order // ctx.levels.shape[1]).to(upstream.device)
        starts = torch.from_numpy(counts.cumsum() - counts).to(upstream.device)
        return functional.embedding_bag(rows, upstream.contiguous(), starts, mode="sum"), None
