"""What the ranking losses share: a pool of live, gathered and queued rows, class by class."""

import sys
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial, wraps
from typing import Literal, ParamSpec, TypeVar, get_args

import torch
from torch import Tensor, nn

from bandgate.core.checks import Check
from bandgate.core.errors import BandgateError
from bandgate.learn.losses.batch import ScoreQueue, gathered, read_batch, several_ranks
from bandgate.learn.losses.checks import Health, require_choice, require_count, require_positive

P = ParamSpec("P")
R = TypeVar("R")
Reduction = Literal["mean", "sum", "none"]

QUEUE_SIZE = 1024
IGNORE_INDEX = -100


def uncompiled(function: Callable[P, R]) -> Callable[P, R]:
    """Run `function` eagerly, as its shapes depend on the data and NumPy selects its quantiles.

    This is `torch.compiler.disable` without the second that importing the compiler takes.
    """

    @wraps(function)
    def call(*args: P.args, **kwargs: P.kwargs) -> R:
        eager = torch.compiler.disable(function) if "torch._dynamo" in sys.modules else function
        return eager(*args, **kwargs)

    return call


@dataclass(frozen=True, slots=True)
class OneVsRest:
    """A pool's scores for one class. Rows before `first_live` come from the queue.

    `weights` is None when they are all equal.
    """

    scores: Tensor
    positive: Tensor
    iid: Tensor
    weights: Tensor | None
    first_live: int

    def subset(self, mask: Tensor) -> "Subset":
        """The rows that `mask` marks."""
        rows = mask.nonzero()[:, 0]
        weights = None if self.weights is None else self.weights.index_select(0, rows)
        live = int(mask[self.first_live :].count_nonzero())
        return Subset(self.scores.index_select(0, rows), weights, live)


@dataclass(frozen=True, slots=True)
class Subset:
    """Some rows of a pool. The last `live` of them are this step's, and so carry gradient."""

    scores: Tensor
    weights: Tensor | None
    live: int

    def __len__(self) -> int:
        return len(self.scores)

    def only_live(self) -> "Subset":
        """These rows without the queued ones."""
        first = len(self) - self.live
        weights = None if self.weights is None else self.weights[first:]
        return Subset(self.scores[first:], weights, self.live)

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


class PooledLoss(nn.Module, ABC):
    """A loss that ranks each class against the rest, within the batch and a queue of past rows.

    `rate` is the share of rows above the loss's threshold, or None if it has no threshold.
    """

    def __init__(
        self,
        num_classes: int,
        *,
        rate: float | None,
        queue_size: int,
        temperature: float,
        reduction: Reduction,
        ignore_index: int,
        gather_distributed: bool | None,
    ) -> None:
        super().__init__()
        require_count("num_classes", num_classes, least=1)
        require_count("queue_size", queue_size, least=0)
        if ignore_index is None:
            raise BandgateError("ignore_index=None cannot be used. Give a label that no row has.")
        require_choice("reduction", reduction, get_args(Reduction))
        self.num_classes = num_classes
        self.temperature = temperature
        self.reduction = reduction
        self.ignore_index = ignore_index
        self.gather_distributed = gather_distributed
        self._queue = ScoreQueue(queue_size, num_classes)
        self._health = Health(rate)

    @property
    def temperature(self) -> float:
        """How soft the comparisons are. It may be set between steps."""
        return self._temperature

    @temperature.setter
    def temperature(self, value: float) -> None:
        require_positive("temperature", value)
        self._temperature = float(value)

    @property
    def queue_size(self) -> int:
        """How many past rows the queue holds when it is full."""
        return self._queue.size

    @property
    def steps_without_signal(self) -> int:
        """How many training steps had no row to which the loss could give a gradient."""
        return self._health.steps_without_signal

    def checks(self) -> list[Check]:
        """Whether the training steps so far gave a gradient, and had a large enough pool."""
        return self._health.checks()

    def reset_queue(self) -> None:
        """Forget the queued rows."""
        self._queue.clear()

    @uncompiled
    def forward(
        self,
        logits: Tensor,
        targets: Tensor,
        iid_mask: Tensor | None = None,
        *,
        sample_weight: Tensor | None = None,
    ) -> Tensor:
        """The loss of `logits`, rows by classes, given each row's class in `targets`.

        `iid_mask` marks the rows drawn at random, which alone place thresholds. `sample_weight`
        is the number of rows that each one stands for.
        """
        pools = self._pools(logits, targets, iid_mask, sample_weight)
        return self._reduce(pools, [self._term(pool) for pool in pools])

    @abstractmethod
    def _term(self, pool: OneVsRest) -> Term:
        """One class's part of the loss."""

    def _pools(
        self, logits: Tensor, targets: Tensor, iid_mask: Tensor | None, weights: Tensor | None
    ) -> list[OneVsRest]:
        read = partial(read_batch, num_classes=self.num_classes, ignore_index=self.ignore_index)
        read = partial(read, logits, targets, iid_mask, weights)
        live = (
            gathered(read) if self.gather_distributed is not False and several_ranks() else read()
        )
        rows = self._queue(live)
        uneven = rows.weights if len(rows) and torch.ne(*rows.weights.aminmax()) else None
        classes = range(self.num_classes) if self.num_classes > 1 else [1]
        return [
            OneVsRest(scores, rows.targets == label, rows.iid, uneven, len(rows) - len(live))
            for label, scores in zip(classes, rows.scores.unbind(dim=1), strict=True)
        ]

    def _reduce(self, pools: Sequence[OneVsRest], terms: Sequence[Term]) -> Tensor:
        if self.training:
            self._record(pools, terms)
        # Part of the graph, so that backward works, and DDP stays in step, with nothing to rank.
        zero = pools[0].scores[:0].sum
        if self.reduction == "none":
            return torch.stack([zero() + torch.nan if t.loss is None else t.loss for t in terms])
        losses = torch.stack([term.loss for term in terms if term.loss is not None] or [zero()])
        return losses.mean() if self.reduction == "mean" else losses.sum()

    def _record(self, pools: Sequence[OneVsRest], terms: Sequence[Term]) -> None:
        rows, queued = len(pools[0].scores), pools[0].first_live
        if rows and any(pool.positive.all() for pool in pools):
            self._health.warn_once(
                "negatives",
                f"All {rows:,} rows in the pool are positives of one class, so there is nothing "
                "to rank them against. Shuffle the rows, and label binary negatives 0.",
            )
        # The pool is judged at the size that it will have once the queue is full.
        growth = (rows - queued + self.queue_size) / max(rows, 1)
        self._health.record(
            signal=any(term.signal for term in terms),
            edge_rows=growth * min(term.edge_rows for term in terms),
        )
