"""What a loss is told about the scores of one training step."""

from collections.abc import Callable
from dataclasses import dataclass

from torch import Tensor


@dataclass(frozen=True, slots=True, kw_only=True)
class Batch:
    """Comes with `scores`, which are those of some positives and of randomly drawn negatives.

    Both classes are always present, and rows are drawn in proportion to their sampling weights.

    Attributes:
        positive: Marks the positives among `scores`.
        band: Further scores, with gradient: a random draw from the top `beta` of all the training
            negatives, highest first. They are kept apart so that they bias no mean or quantile.
        queued: The positives' scores from the step before, detached.
        width: A sigmoid's width in units of score: the annealed temperature times the random
            negatives' interquartile range. It is above zero.
        beta: The false-positive rate at the band's lower edge.
        budget: The share of rows that can be alerted.
        prevalence: The share of all training rows that are positive.
        progress: The share of the fit's steps that are done.
    """

    positive: Tensor
    band: Tensor
    queued: Tensor
    width: float
    beta: float
    budget: float
    prevalence: float
    progress: float


Loss = Callable[[Tensor, Batch], Tensor]
