"""The stateless parts of the losses: quantiles of scores, and smooth surrogates.

Scores are one-dimensional, and `width`, the sigmoid's width in units of score, is a positive
constant. Half-precision scores are compared in float32. Memory grows with the number of scores,
not of pairs, and the price is that there is no second derivative.
"""

from collections.abc import Iterator, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

from bandgate.core.errors import BandgateError
from bandgate.learn import quantiles

# Half a megabyte of float32, so that a block's several passes stay in the processor's cache.
_CPU_BLOCK_PAIRS = 2**17
_GPU_BLOCK_PAIRS = 2**24
# Far below this a sigmoid turns subnormal, which slows a CPU severalfold. Here it is 4e-18.
_LOWEST_MARGIN = -40.0


def upcast(scores: Tensor) -> Tensor:
    """The scores in float32, or in float64 if they already are. Gradient still flows."""
    return scores if scores.dtype is torch.float64 else scores.float()


def tail_quantile(scores: Tensor, rate: float, weights: Tensor | None = None) -> Tensor:
    """`tail_quantiles` at one rate."""
    return tail_quantiles(scores, [rate], weights)[0]


def tail_quantiles(scores: Tensor, rates: Sequence[float], weights: Tensor | None = None) -> Tensor:
    """`quantiles.tail_quantiles`, detached and on the scores' device. A weight may be zero."""
    scores = upcast(scores.detach())
    if weights is not None:
        counted = weights > 0
        scores, weights = scores[counted], weights.detach()[counted]
    if not len(scores):
        raise BandgateError("A quantile needs at least one score whose weight is above zero.")
    if weights is None and scores.device.type != "cpu":
        return scores.sort().values[quantiles.tail_ranks(len(scores), rates)]
    sizes = None if weights is None else weights.cpu().double().numpy()
    found = quantiles.tail_quantiles(scores.cpu().numpy(), rates, sizes)
    return torch.from_numpy(found).to(scores.device)


def pairwise(
    positives: Tensor,
    band: Tensor,
    width: Tensor | float,
    *,
    positive_weights: Tensor | None = None,
    band_weights: Tensor | None = None,
) -> Tensor:
    """One minus the soft partial AUC: the mean of `sigmoid((band - positive) / width)`.

    Gradient lifts the positives and lowers the band's negatives.
    """
    return weighted_mean(share_above(positives, band, width, band_weights), positive_weights)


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
    missed = share_above(positives, thresholds.detach(), width, trapezoid_rule(thresholds))
    return weighted_mean(missed, positive_weights)


def smooth_ap(
    positives: Tensor,
    negatives: Tensor,
    width: Tensor | float,
    *,
    positive_weights: Tensor | None = None,
    negative_weights: Tensor | None = None,
) -> Tensor:
    """One minus average precision, with a sigmoid for each comparison (Brown et al., 2020)."""
    own, of_negatives = _weights(positives, positive_weights), _weights(negatives, negative_weights)
    false_alerts = _weight_above(positives, negatives, of_negatives, width)
    # A positive's comparison with itself gives a half, where it should count in full.
    true_alerts = _weight_above(positives, positives, own, width) + own / 2
    return weighted_mean(false_alerts / (true_alerts + false_alerts), positive_weights)


def share_above(
    scores: Tensor, others: Tensor, width: Tensor | float, other_weights: Tensor | None = None
) -> Tensor:
    """For each score, the soft share of the others' weight that outranks it."""
    weights = _weights(others, other_weights)
    return _weight_above(scores, others, weights / weights.sum(), width)


def trapezoid_rule(knots: Tensor) -> Tensor:
    """The relative weights of evenly spaced knots."""
    rule = torch.ones_like(knots)
    rule[0] = rule[-1] = 0.5
    return rule


def weighted_mean(values: Tensor, weights: Tensor | None) -> Tensor:
    """The mean, with no gradient through the weights."""
    if weights is None:
        return values.mean()
    weights = _weights(values, weights)
    return (values * (weights / weights.sum())).sum()


def _weights(scores: Tensor, weights: Tensor | None) -> Tensor:
    scores = upcast(scores)
    return torch.ones_like(scores) if weights is None else weights.detach().to(scores.dtype)


def _weight_above(scores: Tensor, others: Tensor, weights: Tensor, width: Tensor | float) -> Tensor:
    if not (len(scores) and len(others)):
        raise BandgateError(
            f"{len(scores):,} scores cannot be ranked against {len(others):,}. Give at least one "
            "on each side, or count the step as one without signal."
        )
    # An infinite width would turn a margin that overflows into NaN.
    width = min(float(width), torch.finfo(weights.dtype).max)
    return _WeightAbove.apply(upcast(scores), upcast(others), weights, width)


def _blocks(scores: Tensor, others: Tensor, width: float) -> Iterator[tuple[slice, Tensor]]:
    """Slices of `scores`, each with the soft chance that each of `others` outranks its scores."""
    pairs = _CPU_BLOCK_PAIRS if scores.device.type == "cpu" else _GPU_BLOCK_PAIRS
    step = max(1, pairs // len(others))
    for start in range(0, len(scores), step):
        run = slice(start, start + step)
        margins = (others - scores[run, None]).div_(width)
        yield run, margins.clamp_min_(_LOWEST_MARGIN).sigmoid_()


class _WeightAbove(torch.autograd.Function):
    """Keeps the pairs for the backward pass only if they fit one block, and else redoes them.

    Its products are in place or use `out=`, which autocast leaves in full precision.
    """

    @staticmethod
    def forward(ctx: Any, scores: Tensor, others: Tensor, weights: Tensor, width: float) -> Tensor:
        above = torch.empty_like(scores)
        for run, chances in _blocks(scores, others, width):
            torch.mv(chances, weights, out=above[run])
        ctx.save_for_backward(scores, others, weights, chances if run.start == 0 else None)
        ctx.width = width
        return above

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, upstream: Tensor) -> tuple[Tensor, Tensor, None, None]:
        scores, others, weights, kept = ctx.saved_tensors
        blocks = _blocks(scores, others, ctx.width) if kept is None else [(slice(None), kept)]
        upstream = upstream / ctx.width
        by_score, by_other = torch.empty_like(scores), torch.zeros_like(others)
        for run, chances in blocks:
            slopes = chances.addcmul(chances, chances, value=-1)
            torch.mv(slopes, weights, out=by_score[run])
            by_other.addmv_(slopes.T, upstream[run])
        return by_score.mul_(upstream).neg_(), by_other.mul_(weights), None, None
