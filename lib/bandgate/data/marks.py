"""Ways to recognise a table's positive rows in a later version of that table."""

from collections.abc import Collection, Iterable, Sequence
from functools import reduce

import numpy as np

from bandgate.data.hashing import (
    Hashes,
    identifier_hashes,
    mix,
    numbered,
    row_hashes,
    salt,
    value_hashes,
)
from bandgate.data.table import Table
from bandgate.study import Layout


def marks(
    table: Table, layout: Layout, *, ignore: Collection[str] = (), scores: Sequence[str] = ()
) -> dict[str, Hashes]:
    """For each kind of mark, one distinct mark for each positive row, in row order.

    Each kind survives what another does not. `content` (every column but the label and `ignore`)
    survives new rows; `keys` (time, group, entity and amount) and `scores` (the values in those
    columns) new columns as well; and `position` any change that leaves the labels as they are.
    `content` and `scores` are left out if they cannot tell most positives apart, since they would
    then match unrelated tables.
    """
    positions = np.flatnonzero(table.labels)
    positives = table.frame.take(positions)
    found = {}
    if content := [name for name in positives if name != layout.label and name not in ignore]:
        found["content"] = row_hashes(positives, content)
    if scores:
        found["scores"] = _in_order(value_hashes(positives[name]) for name in scores)
    found = {kind: hashes for kind, hashes in found.items() if _mostly_distinct(hashes)}
    if layout.time:
        values = [value_hashes(positives[name]) for name in (layout.time, layout.amount) if name]
        owners = [identifier_hashes(positives[n]) for n in (layout.group, layout.entity) if n]
        found["keys"] = _in_order([*values, *owners])
    found["position"] = positions.astype(np.uint64) + salt(table.labels.tobytes())
    return {kind: numbered(hashes) for kind, hashes in found.items()}


def _in_order(columns: Iterable[Hashes]) -> Hashes:
    """One hash for each row, which does not depend on the columns' names."""
    return reduce(lambda so_far, column: mix(so_far) + column, columns)


def _mostly_distinct(hashes: Hashes) -> bool:
    return 2 * len(np.unique(hashes)) >= len(hashes)
