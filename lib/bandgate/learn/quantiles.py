"""Quantiles of scores, counted from the top, and the scale that a sigmoid's width follows."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

QUARTILES = (0.25, 0.75)
NARROWEST = 1e-6

# Keeps a product that is whole on paper, such as 0.29 * 100, from rounding down a rank.
_ROUNDING = 1 + 1e-12

Scores = NDArray[np.floating[Any]]


def tail_quantiles(scores: Scores, rates: Sequence[float], weights: Scores | None = None) -> Scores:
    """For each rate, the score that has that share of the weight above it.

    Of n equally weighted scores it is number `floor(rate * (n - 1)) + 1` from the top, which is
    the quantile at `1 - rate` with "higher" interpolation. Weights are above zero and count in
    units of the lightest row, so their scale is irrelevant and a row of weight 3 acts as three.
    """
    if weights is not None:
        order = np.argsort(-scores)
        through = np.cumsum(weights[order].astype(np.float64) / weights.min())
        allowed = np.multiply(rates, (through[-1] - 1) * _ROUNDING)
        return scores[order[np.searchsorted(through[:-1], allowed, side="right")]]
    values, ranks, settled = scores.copy(), tail_ranks(len(scores), rates), 0
    # One rank at a time, because NumPy vectorises a partition only then.
    for rank in sorted(set(ranks)):
        values[settled:].partition(rank - settled)
        settled = rank + 1
    return values[ranks]


def tail_ranks(count: int, rates: Sequence[float]) -> list[int]:
    """Where those quantiles stand among so many equally weighted scores, from the lowest."""
    return [count - 1 - math.floor(rate * (count - 1) * _ROUNDING) for rate in rates]


def score_scale(negatives: Scores, weights: Scores | None = None) -> float:
    """The negatives' interquartile range. It is zero when most of them tie."""
    upper, lower = tail_quantiles(negatives, QUARTILES, weights)
    return float(upper - lower)


def working_scale(negatives: Scores, top: float) -> float:
    """`score_scale` or, where most rows are alike, the range up to `top`. At least `NARROWEST`."""
    if (scale := score_scale(negatives)) < NARROWEST:
        scale = float(max(top, negatives.max()) - negatives.min())
    return max(scale, NARROWEST)
