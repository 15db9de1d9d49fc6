"""Where scores stand among the negatives, and what a share of the rows covers."""

from fractions import Fraction

import numpy as np
from numpy.typing import NDArray

from bandgate.budget import Budget
from bandgate.metrics import Floats


def false_positive_rates(scores: Floats, negatives: Floats, weights: Floats) -> NDArray[np.float64]:
    """For each score, the share of the negatives' weight above it. Ties count half."""
    order = np.argsort(negatives)
    ranked, below = negatives[order], np.concatenate([[0], np.cumsum(weights[order])])
    beaten = (
        below[ranked.searchsorted(scores, "left")] + below[ranked.searchsorted(scores, "right")]
    )
    return 1 - beaten / (2 * below[-1])


def as_budget(share: float) -> Budget:
    """A share of the rows as the fraction that it was written as."""
    return Budget(share=Fraction(share).limit_denominator(10**12))
