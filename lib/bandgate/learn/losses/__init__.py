"""Ranking losses: stateless formulas, and torch modules over them for a user's own loop."""

from bandgate.learn.losses.diagnostics import Diagnostics
from bandgate.learn.losses.health import LossWarning
from bandgate.learn.losses.pauc import PAUCAtBudgetLoss
from bandgate.learn.losses.ranking import RecallAtQuantileLoss, SmoothAPLoss
from bandgate.learn.losses.warmup import LossWarmupWrapper

__all__ = [
    "Diagnostics",
    "LossWarmupWrapper",
    "LossWarning",
    "PAUCAtBudgetLoss",
    "RecallAtQuantileLoss",
    "SmoothAPLoss",
]
