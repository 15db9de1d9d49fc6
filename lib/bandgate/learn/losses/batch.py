"""A loss module's rows: validated, gathered from all ranks, and joined to the queue."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor, distributed, nn

from bandgate.core.errors import BandgateError, listing
from bandgate.learn.losses.functional import upcast

_REFUSED = -1


@dataclass(frozen=True, slots=True)
class Batch:
    """Finite scores, rows by classes, with each row's class, iid flag and positive weight."""

    scores: Tensor
    targets: Tensor
    iid: Tensor
    weights: Tensor

    def __len__(self) -> int:
        return len(self.targets)

    def __getitem__(self, rows: slice | Tensor) -> "Batch":
        return Batch(*(column[rows] for column in self.columns()))

    def columns(self) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        """The fields, in order."""
        return self.scores, self.targets, self.iid, self.weights


def joined(batches: Sequence[Batch]) -> Batch:
    """The rows of all the batches, in order."""
    return Batch(*map(torch.cat, zip(*(batch.columns() for batch in batches), strict=True)))


def read_batch(
    logits: Tensor,
    targets: Tensor,
    iid_mask: Tensor | None,
    sample_weight: Tensor | None,
    *,
    num_classes: int,
    ignore_index: int,
) -> Batch:
    """Refuse what cannot be ranked, and drop the rows that are ignored or have no weight."""
    scores = _scores(logits, num_classes)
    labels = _per_row("targets", targets, scores)
    if not labels.is_floating_point():
        labels = labels.long()
    batch = Batch(scores, labels, _iid(iid_mask, scores), _weights(sample_weight, scores))
    counted = labels != ignore_index
    if sample_weight is not None:
        counted &= batch.weights > 0
    if not counted.all():
        batch = batch[counted]
    _require_finite(batch.scores.detach())
    return Batch(batch.scores, _classes(batch.targets, num_classes), batch.iid, batch.weights)


def _scores(logits: Tensor, num_classes: int) -> Tensor:
    _require_tensor("logits", logits)
    scores = logits[:, None] if logits.ndim == 1 else logits
    if scores.shape[1:] != (num_classes,):
        raise BandgateError(
            f"logits has shape {list(logits.shape)}, but num_classes={num_classes} needs "
            f"[rows, {num_classes}]. Give one column per class, or one in all for a binary "
            "problem, and flatten any other dimensions into rows."
        )
    return upcast(scores)


def _per_row(name: str, values: Tensor, scores: Tensor) -> Tensor:
    _require_tensor(name, values)
    rows = len(scores)
    if values.shape not in ((rows,), (rows, 1)):
        raise BandgateError(
            f"{name} has shape {list(values.shape)}, but logits has {rows:,} rows. "
            "Give one value per row."
        )
    return values.detach().reshape(rows).to(scores.device)


def _iid(iid_mask: Tensor | None, scores: Tensor) -> Tensor:
    if iid_mask is None:
        return scores.new_ones(len(scores), dtype=torch.bool)
    flags = _per_row("iid_mask", iid_mask, scores)
    if flags.dtype is not torch.bool:
        raise BandgateError(
            f"iid_mask holds {flags.dtype}. Give booleans, True for the rows drawn at random."
        )
    return flags


def _weights(sample_weight: Tensor | None, scores: Tensor) -> Tensor:
    if sample_weight is None:
        return scores.new_ones(len(scores))
    weights = _per_row("sample_weight", sample_weight, scores).to(scores.dtype)
    if unusable := int((~weights.isfinite() | (weights < 0)).sum()):
        raise BandgateError(
            f"sample_weight is negative, NaN or infinite in {unusable:,} of {len(weights):,} "
            "rows. Give each row the number of rows that it stands for, or 0 to leave it out."
        )
    return weights


def _classes(labels: Tensor, num_classes: int) -> Tensor:
    highest = max(1, num_classes - 1)
    classes = labels.long().clamp(0, highest)
    if (unknown := classes != labels).any():
        found = listing(dict.fromkeys(map(str, labels[unknown].unique().tolist())))
        expected = "0 for a negative and 1 for a positive"
        if num_classes > 1:
            expected = f"class numbers from 0 to {highest}"
        raise BandgateError(
            f"targets holds {found}, but num_classes={num_classes} needs {expected}. Recode the "
            "labels, or set ignore_index to the one that marks padding."
        )
    return classes


def _require_finite(scores: Tensor) -> None:
    if len(scores) and not all(map(math.isfinite, scores.aminmax())):
        raise BandgateError(
            f"logits is NaN or infinite in {int((~scores.isfinite()).any(dim=1).sum()):,} of "
            f"{len(scores):,} rows. Check the features for gaps; if there are none, training has "
            "diverged, so lower the learning rate."
        )


def _require_tensor(name: str, value: object) -> None:
    if not isinstance(value, Tensor):
        raise BandgateError(
            f"{name} is a {type(value).__name__}, not a tensor. Convert it with torch.as_tensor."
        )


class ScoreQueue(nn.Module):
    """The latest `size` training rows, detached. It follows the scores' device and precision."""

    scores: Tensor
    targets: Tensor
    iid: Tensor
    weights: Tensor
    filled: Tensor

    def __init__(self, size: int, num_classes: int) -> None:
        super().__init__()
        self.size = size
        self.register_buffer("scores", torch.zeros(size, num_classes))
        self.register_buffer("targets", torch.zeros(size, dtype=torch.long))
        self.register_buffer("iid", torch.zeros(size, dtype=torch.bool))
        self.register_buffer("weights", torch.zeros(size))
        self.register_buffer("filled", torch.tensor(0))

    def forward(self, live: Batch) -> Batch:
        """The queued rows and then the live ones, which join the queue in training mode."""
        if not self.size:
            return live
        past = self._slots()[: int(self.filled)]
        pairs = zip(past.columns(), live.columns(), strict=True)
        pool = joined([Batch(*(old.to(new) for old, new in pairs)), live])
        if self.training:
            self._keep(pool[-self.size :])
        return pool

    def clear(self) -> None:
        """Forget every row."""
        self.filled.zero_()

    def _slots(self) -> Batch:
        return Batch(self.scores, self.targets, self.iid, self.weights)

    @torch.no_grad()
    def _keep(self, rows: Batch) -> None:
        if (self.scores.device, self.scores.dtype) != (rows.scores.device, rows.scores.dtype):
            with torch.inference_mode(False):  # Or no later training step could write to them.
                self.to(rows.scores)
        for slots, column in zip(self._slots().columns(), rows.columns(), strict=True):
            slots[: len(rows)] = column
        self.filled.fill_(len(rows))


def several_ranks() -> bool:
    """Whether this process is one of several in a process group."""
    running = distributed.is_available() and distributed.is_initialized()
    return running and distributed.get_world_size() > 1


def gathered(read: Callable[[], Batch]) -> Batch:
    """Every rank's rows, in rank order. If `read` refuses on any rank, all of them raise.

    Only this rank's rows carry gradient, multiplied by the number of ranks. DDP averages over
    ranks, so the parameters get the gradient that one process would give them on all the rows.
    """
    try:
        own = read()
    except BandgateError:
        _exchange_counts(_REFUSED)
        raise
    counts = _exchange_counts(len(own))
    if _REFUSED in counts:
        raise BandgateError(
            f"Rank {counts.index(_REFUSED)} could not use its batch, so every rank stops at this "
            "step. The error on that rank gives the cause."
        )
    tables = _exchange(_packed(own, max(1, *counts)))
    batches = [_unpacked(table[:count], own) for table, count in zip(tables, counts, strict=True)]
    fixed = own.scores.detach()
    amplified = fixed + len(counts) * (own.scores - fixed)
    batches[distributed.get_rank()] = Batch(amplified, own.targets, own.iid, own.weights)
    return joined(batches)


def _exchange(own: Tensor) -> list[Tensor]:
    sent = own.cuda() if distributed.get_backend() == "nccl" and not own.is_cuda else own
    received = [torch.empty_like(sent) for _ in range(distributed.get_world_size())]
    distributed.all_gather(received, sent)
    return received


def _exchange_counts(own: int) -> list[int]:
    return [int(count) for count in _exchange(torch.tensor([own]))]


def _packed(batch: Batch, rows: int) -> Tensor:
    """One table padded to `rows`, in float64 so that every rank sends the same type."""
    table = torch.column_stack([column.detach().double() for column in batch.columns()])
    return torch.nn.functional.pad(table, (0, 0, 0, rows - len(batch)))


def _unpacked(table: Tensor, like: Batch) -> Batch:
    columns = (table[:, :-3], *table[:, -3:].unbind(dim=1))
    return Batch(*(column.to(own) for column, own in zip(columns, like.columns(), strict=True)))
