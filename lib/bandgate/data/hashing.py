"""Hashes of values and rows that hold across formats, orders, processes and releases.

Splits, stored models and the record of earlier looks depend on them, so none may ever change.
"""

from collections.abc import Iterable
from functools import reduce
from hashlib import blake2b

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from bandgate.io.cells import NON_TEXT_GAPS, is_text, is_time
from bandgate.io.column_names import name_key
from bandgate.io.numbers import number_or_gap
from bandgate.io.times import TIME

Hashes = NDArray[np.uint64]

_TEXTS_AT_ONCE = 500_000


def mix(values: Hashes) -> Hashes:
    """Scatter 64-bit values one to one (the SplitMix64 finaliser). Zero stays zero."""
    values = values ^ (values >> np.uint64(30))
    values *= np.uint64(0xBF58476D1CE4E5B9)
    values ^= values >> np.uint64(27)
    values *= np.uint64(0x94D049BB133111EB)
    values ^= values >> np.uint64(31)
    return values


def salt(content: bytes) -> np.uint64:
    """A 64-bit digest."""
    return np.uint64(int.from_bytes(blake2b(content, digest_size=8).digest(), "little"))


def identifier_hashes(identifiers: pd.Series) -> Hashes:
    """One hash for each row's identifier. `12.0` is `12`, as pandas writes it beside a gap."""
    codes, values = pd.factorize(identifiers, use_na_sentinel=False)
    return text_hashes(plain_identifiers(pd.Series(values).astype("str")).fillna(""))[codes]


def plain_identifiers(values: pd.Series) -> pd.Series:
    """Identifiers without the `.0` that a trip through floats adds."""
    return values.str.replace(r"^(-?\d+)\.0$", r"\1", regex=True)


def row_hashes(frame: pd.DataFrame, names: Iterable[str]) -> Hashes:
    """One hash for each row's values in these columns. A gap counts as an absent column."""
    total = np.zeros(len(frame), np.uint64)
    for name in names:
        total += mix(value_hashes(frame[name]) * (salt(name_key(name).encode()) | np.uint64(1)))
    return total


def value_hashes(column: pd.Series) -> Hashes:
    """One hash for each cell, zero for a gap. A number is the same as text or in float32."""
    if is_time(column):
        ticks = column.to_numpy(TIME).view(np.uint64)
        return np.where(column.isna(), np.uint64(0), mix(ticks + np.uint64(1)))
    if not is_text(column):
        return _number_hashes(column)
    codes, distinct = pd.factorize(column)
    values = pd.Series(distinct)
    numbers = number_or_gap(values)
    hashes = _number_hashes(numbers)
    words = (numbers.isna() & ~values.isin(NON_TEXT_GAPS)).to_numpy()
    hashes[words] = text_hashes(values[words])
    return np.append(hashes, np.uint64(0))[codes]


def numbered(hashes: Hashes) -> Hashes:
    """Make equal hashes distinct by mixing in how often each has occurred before."""
    order = np.argsort(hashes, kind="stable")
    ranked, position = hashes[order], np.arange(len(hashes), dtype=np.uint64)
    starts = np.where(ranked != np.roll(ranked, 1), position, np.uint64(0))
    earlier = np.empty_like(position)
    earlier[order] = position - np.maximum.accumulate(starts)
    return mix(hashes + mix(earlier + np.uint64(1)))


def in_order(columns: Iterable[Hashes]) -> Hashes:
    """One hash for each row, which does not depend on the columns' names."""
    return reduce(lambda so_far, column: mix(so_far) + column, columns)


def joined(hashes: Hashes, links: Hashes | None) -> Hashes:
    """The hashes, where all that meet in rows with one link are replaced by one of them.

    That one is not the lowest, which would draw the joined rows towards the test split.
    """
    if links is None:
        return hashes
    from scipy.sparse import coo_array  # slow to import, and scoring does not need it
    from scipy.sparse.csgraph import connected_components

    (left, values), (right, linked) = pd.factorize(hashes), pd.factorize(links)
    nodes = len(values) + len(linked)
    graph = coo_array((np.ones(len(left), bool), (left, len(values) + right)), shape=(nodes, nodes))
    count, parts = connected_components(graph, directed=False)
    order, chosen = np.argsort(mix(values)), np.empty(count, np.uint64)
    chosen[parts[order]] = values[order]
    return chosen[parts[left]]


def _number_hashes(numbers: pd.Series) -> Hashes:
    with np.errstate(over="ignore"):
        single = numbers.to_numpy(np.float32) + np.float32(0)  # -0.0 becomes 0.0
    hashes = mix(single.view(np.uint32) + np.uint64(1))
    hashes[np.isnan(single)] = 0
    return hashes


def text_hashes(values: pd.Series | NDArray[np.object_]) -> Hashes:
    """One hash for each text, exactly as it is written."""
    hashes = np.empty(len(values), np.uint64)
    for start in range(0, len(values), _TEXTS_AT_ONCE):
        some = slice(start, start + _TEXTS_AT_ONCE)
        hashes[some] = pd.util.hash_array(np.asarray(values[some], object), categorize=False)
    return hashes
