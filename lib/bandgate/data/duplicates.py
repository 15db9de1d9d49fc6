"""Copies of one case: rows that share an `id`, that are equal, or that were found to be copies.

A model that met one copy in training would be rewarded on test for its memory, and copies are no
independent evidence. So they stay in one split, and are resampled as one unit.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from bandgate.core.checks import Check, Status, failures
from bandgate.core.rows import Rows
from bandgate.data.copies import (
    MOST_DUPLICATES,
    chances_of,
    copies_by_features,
    copies_by_scores,
    told_apart,
)
from bandgate.data.hashing import Hashes, identifier_hashes, joined, mix, row_hashes
from bandgate.data.roles import Table
from bandgate.data.rows import RoleColumns
from bandgate.io.cells import counted
from bandgate.metrics import Floats

_MOST_DUPLICATED = 0.1
_BY_CHANCE = 0.001


def with_cases(tables: Sequence[Table], features: Sequence[str]) -> Sequence[Table]:
    """A study's tables, with the copies that their ids and features show, within and across."""
    if any(failures(table.checks) for table in tables):
        return tables

    def whole(name: str) -> pd.Series:
        columns = [table.frame[name] for table in tables]
        return pd.concat(columns, ignore_index=True) if len(columns) > 1 else columns[0]

    positive, layout = np.concatenate([table.labels for table in tables]), tables[0].layout
    by_id, checks = _repeated_ids(whole(layout.id) if layout.id else None)
    frame = pd.DataFrame({name: whole(name) for name in features}, copy=False)
    times = whole(layout.time).to_numpy() if layout.time else None
    copies = copies_by_features(frame, positive, times)
    cases, found = _merged(by_id, copies, positive, "most features")
    if cases is None:
        return tables
    parts = np.split(cases, np.cumsum([len(table.frame) for table in tables[:-1]]))
    data, *tests = (replace(table, cases=part) for table, part in zip(tables, parts, strict=True))
    return [replace(data, checks=[*data.checks, *checks, *found]), *tests]


def scored_rows(
    columns: RoleColumns,
    positive: NDArray[np.bool_],
    scores: Sequence[Floats],
    others: pd.DataFrame | None = None,
) -> tuple[Rows, list[Check]]:
    """Labelled rows, grouped by the copies that their ids and each arm's scores show.

    Where the scores are too coarse, or differ between copies, a file's `others` columns may tell.
    """
    by_id, checks = _repeated_ids(columns.id)
    rows = columns.rows(positive, labelled=True, cases=by_id)

    def units() -> list[NDArray[np.int64]]:
        codes = [each for each in (rows.groups, rows.entities) if each is not None]
        if rows.times is None or rows.groups is not None:
            return codes
        return [*codes, rows.times.astype("datetime64[D]").view(np.int64)]

    def spans_units(copies: Hashes) -> bool:
        own = mix(copies[positive])
        counts = (len(pd.unique(own + unit[positive].astype(np.uint64))) for unit in units())
        return len(pd.unique(own)) not in counts

    copies, evidence = copies_by_scores(scores, positive, units, rows.amounts), "their scores"
    if copies is None and others is not None:
        alike = copies_by_features(others, positive, rows.times)
        if alike is not None and spans_units(alike):
            copies, evidence = alike, "most other columns"
    cases, found = _merged(by_id, copies, positive, evidence)
    if found:
        rows = columns.rows(positive, labelled=True, cases=cases)
    return rows, [*checks, *found]


def _repeated_ids(ids: pd.Series | None) -> tuple[Hashes | None, list[Check]]:
    if ids is None or not (count := int(ids.duplicated().sum())):
        return None, []
    message = (
        f"The `id` {ids.name!r} repeats an earlier one in {counted(count, 'row')}. Rows with one "
        "id are copies, and count as one unit. If they are different events of one entity, name "
        "that column as `group` instead."
    )
    return identifier_hashes(ids), [Check("repeated-ids", Status.WARN, message, observed=count)]


def _merged(
    by_id: Hashes | None, found: Hashes | None, positive: NDArray[np.bool_], evidence: str
) -> tuple[Hashes | None, list[Check]]:
    """The cases by both kinds of evidence, and a warning if the ids did not show them all."""
    if found is None:
        return by_id, []
    cases = found if by_id is None else joined(by_id, found)
    if by_id is not None and np.array_equal(cases, by_id):
        return by_id, []
    total, distinct = int(positive.sum()), len(pd.unique(cases[positive]))
    message = (
        f"The {total:,} positives seem to be copies of {counted(distinct, 'case')}: they agree in "
        f"{evidence} and in the label far more often than chance explains. Each case counts as "
        "one unit. Remove the copies, or name the column that identifies a case as `id` or `group`."
    )
    return cases, [Check("copies", Status.WARN, message, observed=total - distinct)]


def duplicate_hashes(table: Table, features: Sequence[str]) -> Hashes:
    """One hash of the features for each row, which it shares with its copies and no other row."""
    hashes = row_hashes(table.frame, features)
    return joined(told_apart(hashes, _counts(hashes) > MOST_DUPLICATES, table.labels), table.cases)


def split_hashes(table: Table, features: Sequence[str]) -> Hashes:
    """The hashes that place the rows of a table without a time. Copies of a case share one."""
    layout = table.layout
    if owner := layout.group or layout.entity:
        return joined(identifier_hashes(table.frame[owner]), table.cases)
    if layout.id:
        by_id = joined(identifier_hashes(table.frame[layout.id]), table.cases)
        return joined(by_id, _exact_copies(table, features))
    return duplicate_hashes(table, features)


def _exact_copies(table: Table, features: Sequence[str]) -> Hashes | None:
    """A hash that only equal rows share, and only those too particular to recur by chance.

    Rows that are merely alike keep their ids' places, whatever the features.
    """
    hashes = row_hashes(table.frame, features)
    counts = _counts(hashes)
    equal = np.flatnonzero((counts > 1) & (counts <= MOST_DUPLICATES))
    copies = equal[len(hashes) * chances_of(table.frame, equal, features) < _BY_CHANCE]
    if not len(copies):
        return None
    alike = counts > 1
    alike[copies] = False
    return told_apart(hashes, alike, table.labels)


def repeated_rows(
    data: Table, earlier: NDArray[np.intp], test: Table, later: NDArray[np.intp]
) -> NDArray[np.bool_]:
    """Which of the rows `later` of `test` are copies of one of the rows `earlier` of `data`."""
    if data.cases is None or test.cases is None:
        return np.zeros(len(later), bool)
    return np.isin(test.cases[later], data.cases[earlier])


def duplicate_groups(hashes: Hashes, table: Table) -> np.ndarray | None:
    """Codes that put copies in one group, or None if no positive has a copy that is positive."""
    if pd.Series(hashes[table.labels]).is_unique:
        return None
    return np.unique(hashes, return_inverse=True)[1].astype(np.int64)


def duplicated_in_test(
    data: pd.DataFrame, test: pd.DataFrame, names: Sequence[str]
) -> NDArray[np.bool_]:
    """The rows of `data` that are in `test` too, unless coarse features explain it.

    They do not if the row is too particular to recur by chance, or if the test's rows repeat the
    data's far more often than the data's repeat each other.
    """
    known, tested = (pd.Series(row_hashes(frame, names)) for frame in (data, test))
    shared = np.flatnonzero(known.isin(tested))
    shared = shared[_counts(known.to_numpy()[shared]) <= MOST_DUPLICATES]
    excess = tested.isin(known).mean() - known.duplicated(keep=False).mean()
    if len(shared) and excess <= _MOST_DUPLICATED:
        shared = shared[len(test) * chances_of(data, shared, names) < _BY_CHANCE]
    copied = np.zeros(len(data), bool)
    copied[shared] = True
    return copied


def _counts(hashes: Hashes) -> np.ndarray:
    _, kind, counts = np.unique(hashes, return_inverse=True, return_counts=True)
    return counts[kind]


def check_duplicates(rows: Rows, positives: Callable[[], pd.DataFrame]) -> Iterator[Check]:
    """Warn if many positives repeat a whole row, and nothing says to resample them together.

    `positives` gives every column of the positive rows.
    """
    if any(role is not None for role in (rows.times, rows.groups, rows.entities)):
        return
    frame = positives()
    _, counts = np.unique(row_hashes(frame, list(frame)), return_counts=True)
    copies = int((counts[counts <= MOST_DUPLICATES] - 1).sum())
    if copies > _MOST_DUPLICATED * len(frame):
        message = (
            f"{copies:,} of the {len(frame):,} positives repeat another row. If they are copies, "
            "and the scores are not merely coarse, the interval is too narrow: remove them, or "
            "name the column that identifies a case as `id` or `group`."
        )
        yield Check("copies", Status.WARN, message, observed=copies)
