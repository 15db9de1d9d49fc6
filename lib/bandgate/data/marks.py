"""Ways to recognise a table's positive rows in a later version of that table."""

from collections.abc import Collection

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


def marks(table: Table, layout: Layout, *, ignore: Collection[str] = ()) -> dict[str, Hashes]:
    """For each kind of mark, one distinct mark for each positive row, in row order.

    Each kind survives what another does not. `content` (every column but the label and `ignore`)
    survives new rows, `keys` (time, group, entity and amount) new columns as well, and `position`
    any change that leaves the labels as they are.
    """
    positions = np.flatnonzero(table.labels)
    positives = table.frame.take(positions)
    found = {}
    if content := [name for name in positives if name != layout.label and name not in ignore]:
        found["content"] = numbered(row_hashes(positives, content))
    if layout.time:
        keys = value_hashes(positives[layout.time])
        for name in filter(None, (layout.group, layout.entity)):
            keys = mix(keys) + identifier_hashes(positives[name].astype("str"))
        if layout.amount:
            keys = mix(keys) + value_hashes(positives[layout.amount])
        found["keys"] = numbered(keys)
    found["position"] = mix(positions.astype(np.uint64) + salt(table.labels.tobytes()))
    return found
