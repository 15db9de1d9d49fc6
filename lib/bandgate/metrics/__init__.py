"""Coverage within a budget, and the ranking and the checked arrays that it rests on."""

from bandgate.metrics.arrays import (
    Floats,
    Indices,
    binary_labels,
    effective_count,
    finite_numbers,
    require_one_order,
    row_weights,
)
from bandgate.metrics.ranking import Ranking, alerted_share, coverage, rank_top, share_slots

__all__ = [
    "Floats",
    "Indices",
    "Ranking",
    "alerted_share",
    "binary_labels",
    "coverage",
    "effective_count",
    "finite_numbers",
    "rank_top",
    "require_one_order",
    "row_weights",
    "share_slots",
]
