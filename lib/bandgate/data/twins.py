"""Rows that no model can tell apart.

A few equal rows are probably copies, from a join or from oversampling. A model that met one copy
in training would be rewarded on test for its memory, and copies are no independent evidence. Many
equal rows are just a common kind of row.
"""

from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd

from bandgate.checks import Check, Status
from bandgate.data.hashing import Hashes, numbered, row_hashes
from bandgate.data.table import Table
from bandgate.study import Layout

MOST_COPIES = 100
_MOST_COPIED = 0.1


def twin_hashes(table: Table, features: Sequence[str]) -> Hashes:
    """One hash for each row, which it shares with its copies and with no other row."""
    hashes = row_hashes(table.frame, features)
    common = _counts(hashes) > MOST_COPIES
    # Numbered within each class, so that the rows' order does not decide where a positive goes.
    for members in (common & table.labels, common & ~table.labels):
        hashes[members] = numbered(hashes[members])
    return hashes


def twin_groups(hashes: Hashes, table: Table) -> np.ndarray | None:
    """Codes that put copies in one group, or None if no positive has a copy that is positive."""
    if pd.Series(hashes[table.labels]).is_unique:
        return None
    return np.unique(hashes, return_inverse=True)[1].astype(np.int64)


def _counts(hashes: Hashes) -> np.ndarray:
    _, kind, counts = np.unique(hashes, return_inverse=True, return_counts=True)
    return counts[kind]


def check_copies(table: Table, layout: Layout) -> Iterator[Check]:
    """Warn if many positives repeat a whole row, and nothing says to resample them together."""
    if layout.time or layout.group or layout.entity:
        return
    hashes = twin_hashes(table, list(table.frame))[table.labels]
    if (copies := len(hashes) - len(np.unique(hashes))) > _MOST_COPIED * len(hashes):
        message = (
            f"{copies:,} of the {len(hashes):,} positives repeat another row in every column. If "
            "they are copies, the interval is too narrow: remove them, or name an identifier as "
            "the group."
        )
        yield Check("copies", Status.WARN, message, observed=copies)
