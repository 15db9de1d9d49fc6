"""Risks that need no negatives. All are stateless, and take one-dimensional scores.

`positives` are drawn from the labelled positives. `unlabeled` are drawn from all the rows of a
population, positives included, and `prior` is the share of that population that is positive.
"""

from collections.abc import Callable, Mapping

import torch
from torch import Tensor
from torch.nn.functional import softplus

from bandgate.learn.losses.functional import pairwise, weighted_mean
from bandgate.learn.pu import Surrogate
from bandgate.learn.quantiles import NARROWEST

SURROGATES: Mapping[Surrogate, Callable[[Tensor], Tensor]] = {
    "sigmoid": lambda margin: torch.sigmoid(-margin),
    "ramp": lambda margin: ((1 - margin) / 2).clamp(0, 1),
    "unhinged": lambda margin: 1 - margin,
    "logistic": lambda margin: softplus(-margin),
    "hinge": lambda margin: (1 - margin).relu(),
    "squared": lambda margin: (1 - margin).square(),
}


def pair_risk(
    upper: Tensor,
    lower: Tensor,
    surrogate: Surrogate = "sigmoid",
    upper_weights: Tensor | None = None,
    lower_weights: Tensor | None = None,
) -> Tensor:
    """The mean loss of the margins `upper - lower`, with each side's weights scaled to sum to 1."""
    losses = SURROGATES[surrogate](upper[:, None] - lower)
    each = losses.mean(1) if lower_weights is None else losses @ lower_weights / lower_weights.sum()
    return weighted_mean(each, upper_weights)


def positive_pair_risk(
    positives: Tensor, rows: Tensor, surrogate: Surrogate, weights: Tensor | None = None
) -> Tensor:
    """`pair_risk` between positives of different `rows`: what the hidden positives add to it.

    For a symmetric loss it is a constant, which is why such a loss needs no prior.
    """
    pairs = (rows[:, None] != rows).to(positives.dtype)
    if weights is not None:
        pairs = pairs * weights[:, None] * weights
    losses = SURROGATES[surrogate](positives[:, None] - positives)
    return (losses * pairs).sum() / pairs.sum().clamp_min(torch.finfo(pairs.dtype).tiny)


def non_negative_pu(positives: Tensor, unlabeled: Tensor, prior: float) -> Tensor:
    """The sigmoid classification risk, with the negatives' part kept from going below zero.

    This is nnPU (Kiryo et al., 2017).
    """
    alerted = positives.sigmoid().mean()
    return prior * (1 - alerted) + (unlabeled.sigmoid().mean() - prior * alerted).relu()


def positive_shift_auc(positives: Tensor, source: Tensor, target: Tensor, prior: float) -> Tensor:
    """The AUC risk when only the positives have moved (Kumagai et al., 2024).

    The target's rows should outrank the source's negatives: its rows, less its positives.
    """
    return pair_risk(target, source) - prior * pair_risk(target, positives)


def label_alignment(positives: Tensor, unlabeled: Tensor, prior: float, margin: float) -> Tensor:
    """PURA: the expected share of alerts should match the prior, with no score near the cut."""

    def inside_margin(scores: Tensor) -> Tensor:
        return (scores.sigmoid() * (margin - scores).sigmoid()).mean()

    def distance(gap: Tensor) -> Tensor:
        return softplus(gap) + softplus(-gap)

    return (
        2 * prior * (-positives).sigmoid().mean()
        + distance(unlabeled.sigmoid().mean() - prior)
        + prior * inside_margin(positives)
        + distance(inside_margin(-unlabeled) - prior * inside_margin(-positives))
    )


def coral(source: Tensor, target: Tensor) -> Tensor:
    """The squared distance between the covariances of two matrices of rows by units."""
    return (source.T.cov() - target.T.cov()).square().sum() / (4 * source.shape[1] ** 2)


def relative_ratio_risk(on_source: Tensor, on_target: Tensor, alpha: float) -> Tensor:
    """Least where the ratios are `target / (alpha * target + (1 - alpha) * source)`."""
    of_target = (alpha * on_target.square() - 2 * on_target).mean()
    return of_target + (1 - alpha) * on_source.square().mean()


def band_risk(positives: Tensor, band: Tensor, width: float) -> Tensor:
    """The soft chance that a row of the band outranks a positive.

    As `width` shrinks, it tends to one minus the mean coverage over the band's budgets. While most
    positives are below the band, drawing all scores together would lower it too, and a network
    then collapses. So the gradient, though not the value, treats the margins' size as fixed.
    """
    size = (positives - band.mean()).abs().mean() + NARROWEST
    one = size.detach() / size
    return pairwise(positives * one, band * one, width)
