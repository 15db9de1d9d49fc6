"""A linear-fractional metric at a threshold, and the threshold at which it is highest."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from bandgate.metrics.arrays import Floats, Indices
from bandgate.utility import Cells, Utility


@dataclass(frozen=True, slots=True)
class Cut:
    """A threshold, and the metric when every `score >= threshold` is alerted."""

    threshold: float
    value: float


def confusion(
    positive: NDArray[np.bool_], alerted: NDArray[np.bool_], weights: Floats | None = None
) -> Cells:
    """The weight of the rows in each cell."""
    tn, fp, fn, tp = np.bincount(2 * positive + alerted, weights, 4).astype(float)
    return Cells(tp, fp, fn, tn)


def confusions(
    positive: NDArray[np.bool_], alerted: NDArray[np.bool_], weights: Floats, part: Indices
) -> Cells:
    """The same for each part of the rows, as arrays."""
    counts = np.bincount(4 * part + 2 * positive + alerted, weights, 4 * (int(part.max()) + 1))
    tn, fp, fn, tp = counts.reshape(-1, 4).T
    return Cells(tp, fp, fn, tn)


def best_threshold(
    utility: Utility, positive: NDArray[np.bool_], scores: Floats, weights: Floats | None = None
) -> Cut:
    """The cut at which the metric is highest.

    Equal scores stay together, and of equally good cuts the one with the fewest alerts wins. The
    threshold lies midway between two scores, and their own float type holds it exactly.
    """
    order = np.argsort(scores)[::-1]
    ranked, hit = scores[order], positive[order]
    sizes = np.ones(len(order)) if weights is None else weights[order]
    cuts = np.flatnonzero(np.r_[True, ranked[1:] != ranked[:-1], True])
    tp, fp = (np.r_[0, np.cumsum(sizes * members)][cuts] for members in (hit, ~hit))
    values = utility(Cells(tp, fp, tp[-1] - tp, fp[-1] - fp))
    alerts = cuts[np.argmax(values)]
    if alerts == len(ranked):
        return Cut(float(ranked[-1]), float(values.max()))
    above, below = ranked[max(alerts - 1, 0)], ranked[alerts]
    midway = max(above / 2 + below / 2, np.nextafter(below, np.inf))
    return Cut(float(midway), float(values.max()))
