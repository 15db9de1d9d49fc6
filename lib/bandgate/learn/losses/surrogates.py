"""Smooth stand-ins for the share of positives that a ranking misses. All are stateless.

Scores are one-dimensional, no set is empty, and `width`, the sigmoid's width in units of score,
is a positive constant. Half-precision scores are compared in float32.
"""

from typing import Any

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

from bandgate.learn.losses.band import widened

# Half a megabyte of float32, so that a block's several passes stay in the processor's cache.
_CPU_BLOCK_PAIRS = 2**17
_GPU_BLOCK_PAIRS = 2**24
# Far below this a sigmoid turns subnormal, which slows a CPU severalfold. Here it is 4e-18.
_LOWEST_MARGIN = -40.0


def pairwise(
    positives: Tensor,
    band: Tensor,
    width: Tensor | float,
    *,
    positive_weights: Tensor | None = None,
    band_weights: Tensor | None = None,
) -> Tensor:
    """One minus the soft partial AUC: the mean of `sigmoid((band - positive) / width)`.

    Gradient lifts the positives and lowers the band's negatives. Memory grows with the number of
    scores, not of pairs, and the price is that there is no second derivative.
    """
    positives, band = widened(positives), widened(band)
    return _MeanOverPairs.apply(
        positives,
        band,
        shares(positives, positive_weights),
        shares(band, band_weights),
        float(width),
    )


def trapezoid(
    positives: Tensor,
    thresholds: Tensor,
    width: Tensor | float,
    *,
    positive_weights: Tensor | None = None,
) -> Tensor:
    """One minus the soft recall, averaged over `thresholds` by the trapezoid rule.

    The thresholds lie at evenly spaced false-positive rates, in order; a single one gives the
    soft recall there. They are detached, so gradient only lifts the positives.
    """
    rule = torch.ones_like(thresholds)
    rule[0] = rule[-1] = 0.5
    return pairwise(
        positives, thresholds.detach(), width, positive_weights=positive_weights, band_weights=rule
    )


def shares(scores: Tensor, weights: Tensor | None) -> Tensor:
    """Each score's share of the total weight."""
    if weights is None:
        return torch.full_like(scores, 1 / len(scores))
    weights = widened(weights.detach())
    return (weights / weights.sum()).to(scores.dtype)


def _blocks(rows: Tensor, columns: Tensor) -> list[slice]:
    """Runs of `rows`, each short enough to be compared with every column at once."""
    pairs = _CPU_BLOCK_PAIRS if rows.device.type == "cpu" else _GPU_BLOCK_PAIRS
    step = max(1, pairs // len(columns))
    return [slice(start, start + step) for start in range(0, len(rows), step)]


def _outranked(rows: Tensor, columns: Tensor, width: float) -> Tensor:
    """The soft chance that each column outranks each row."""
    return (columns - rows[:, None]).div_(width).clamp_min_(_LOWEST_MARGIN).sigmoid_()


class _MeanOverPairs(torch.autograd.Function):
    """Takes the slopes while each block of pairs is at hand, so that no pair is kept."""

    @staticmethod
    def forward(
        ctx: Any,
        rows: Tensor,
        columns: Tensor,
        row_shares: Tensor,
        column_shares: Tensor,
        width: float,
    ) -> Tensor:
        means, row_slopes = torch.empty_like(rows), torch.empty_like(rows)
        column_slopes = torch.zeros_like(columns)
        # Autocast leaves in-place and `out=` products in full precision.
        for block in _blocks(rows, columns):
            chances = _outranked(rows[block], columns, width)
            torch.mv(chances, column_shares, out=means[block])
            slopes = chances.addcmul_(chances, chances, value=-1)
            torch.mv(slopes, column_shares, out=row_slopes[block])
            column_slopes.addmv_(slopes.T, row_shares[block])
        ctx.save_for_backward(row_slopes.mul_(row_shares), column_slopes.mul_(column_shares))
        ctx.width = width
        return means.mul_(row_shares).sum()

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, upstream: Tensor) -> tuple[Tensor | None, ...]:
        row_slopes, column_slopes = ctx.saved_tensors
        upstream = upstream / ctx.width
        return row_slopes * -upstream, column_slopes * upstream, None, None, None
