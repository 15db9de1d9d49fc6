"""The queue of past scores that enlarges a batch's pool."""

import torch
from torch import Tensor, nn

from bandgate.learn.losses.batch import Batch, joined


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
            self.to(rows.scores)
        for slots, column in zip(self._slots().columns(), rows.columns(), strict=True):
            slots[: len(rows)] = column
        self.filled.fill_(len(rows))
