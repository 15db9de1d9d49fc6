"""One class against the rest of a pool, and what a loss makes of it."""

from dataclasses import dataclass

from torch import Tensor


@dataclass(frozen=True, slots=True)
class Contest:
    """A pool's scores for one class. Rows before `first_live` come from the queue.

    `weights` is None when they are all equal.
    """

    scores: Tensor
    positive: Tensor
    iid: Tensor
    weights: Tensor | None
    first_live: int

    def side(self, mask: Tensor) -> "Side":
        """The rows that `mask` marks."""
        rows = mask.nonzero()[:, 0]
        weights = None if self.weights is None else self.weights.index_select(0, rows)
        live = int(mask[self.first_live :].count_nonzero())
        return Side(self.scores.index_select(0, rows), weights, live)


@dataclass(frozen=True, slots=True)
class Side:
    """Some rows of a contest. The last `live` of them are this step's, and so carry gradient."""

    scores: Tensor
    weights: Tensor | None
    live: int

    def __len__(self) -> int:
        return len(self.scores)

    def only_live(self) -> "Side":
        """These rows without the queued ones."""
        first = len(self) - self.live
        weights = None if self.weights is None else self.weights[first:]
        return Side(self.scores[first:], weights, self.live)

    def effective_size(self, edge: Tensor, rate: float) -> float:
        """How many equally weighted rows would place `edge`, their quantile at `rate`, as well.

        Only the weights from the edge upwards decide that, so Kish's formula is applied to them.
        """
        if self.weights is None:
            return len(self)
        tail = self.weights[self.scores >= edge]
        tail = tail / tail.max()
        return min(len(self), float(tail.sum().square() / tail.square().sum()) / rate)


@dataclass(frozen=True, slots=True)
class Term:
    """One class's loss, or None where the pool lacks the rows to define it.

    `signal` says whether it depends on any live row. `edge_rows` is the effective number of rows
    that placed its threshold, if it has one.
    """

    loss: Tensor | None = None
    signal: bool = False
    edge_rows: float = 0.0
