"""The true AUC, from the scores of labelled positives and of unlabeled rows.

The *prior* is always the share of the unlabeled rows that is positive. The *observed* AUC ranks
the labelled positives against the unlabeled rows, and the *true* AUC against the negatives alone.
"""

from bandgate.judge.pu.gaussian import achieved_separation
from bandgate.judge.pu.inference import pu_auc_difference, pu_auc_inference
from bandgate.judge.pu.results import Method, PuAuc, PuAucDifference, PuAucStudy, Regime
from bandgate.judge.pu.study import assess
from bandgate.prior import Prior

__all__ = [
    "Method",
    "Prior",
    "PuAuc",
    "PuAucDifference",
    "PuAucStudy",
    "Regime",
    "achieved_separation",
    "assess",
    "pu_auc_difference",
    "pu_auc_inference",
]
