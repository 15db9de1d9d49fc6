"""From a study's files to encoded training, validation and test rows."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd

from bandgate.checks import Check, failures
from bandgate.data import quality
from bandgate.data.cells import is_text, is_time
from bandgate.data.encoding import Encoding
from bandgate.data.hashing import Hashes
from bandgate.data.marks import marks
from bandgate.data.names import name_key
from bandgate.data.reading import Reading
from bandgate.data.source import Request
from bandgate.data.split import Split, take_rows
from bandgate.data.splitting import Positions, split_rows
from bandgate.data.table import Table, check_table, newest_time, read_roles, require_finite
from bandgate.data.twins import copied_rows, twin_groups, twin_hashes
from bandgate.rows import Rows
from bandgate.study import Study

__all__ = ["Dataset", "Split", "build_dataset", "feature_columns", "load_tables", "split_positions"]

WHOLE_TABLE = "table-"
"""What starts the kind of a mark that a split has for every positive of its table."""


@dataclass(frozen=True, slots=True)
class Dataset:
    """The splits "train", "validation" and "test". If a check failed, they have no features.

    `positions` are those of each split's rows in its table.
    """

    splits: dict[str, Split]
    encoding: Encoding
    checks: list[Check]
    positions: dict[str, Positions]


def load_tables(study: Study) -> tuple[Table, ...]:
    """The study's data and, if it has one, its `test:` file with the same column types."""
    scores = _scores(study)
    expected = tuple(study.expect) if isinstance(study.expect, dict) else ()
    named = (*study.exclude, *study.allow)
    compact = not isinstance(study.expect, Path)  # a suite may test any column to its last digit
    request = Request(study.data, wanted=named, optional=expected, numbers=scores, compact=compact)
    readings = [read_roles(request, study)]
    features = feature_columns(study, readings[0])
    readings[0].require_settled(features)
    if study.test:
        readings.append(read_roles(_test_request(study, readings[0].frame, features), study))
        readings[1].require_settled(features)
    newest = newest_time(readings, study)
    data, *tests = (check_table(reading, study, newest, scores=()) for reading in readings)
    return (data, *map(_as_test_file, tests))


def feature_columns(study: Study, reading: Reading) -> list[str]:
    """The columns that a model may see, by name, so that their order in the file has no effect."""
    return sorted(set(reading.frame) - study.never_features, key=lambda n: (name_key(n), n))


def build_dataset(study: Study, tables: Sequence[Table]) -> Dataset:
    """Split, encode and check tables on which no check has failed."""
    data = tables[0]
    features = feature_columns(study, data.reading)
    checks = [quality.check_gaps(tables, study.time)] if study.time else []
    checks.append(quality.check_finite(tables, features))
    twins = _twins(study, tables)
    parts = _parts(study, tables, twins[0])
    if study.test:
        copied = len(data.frame) - sum(map(len, parts[0].values()))
        checks += quality.check_test_file(data, tables[1], copied, study.time)
        checks += quality.check_shared_owners(data, tables[1], study)
    rows: dict[str, Rows] = {}
    for table, part, hashes in zip(tables, parts, twins, strict=True):
        whole = table.rows()
        if hashes is not None:
            whole = replace(whole, groups=twin_groups(hashes, table))
        rows |= {name: take_rows(whole, positions) for name, positions in part.items()}
    checks.append(quality.check_splits(rows, study))
    encoding = Encoding.fit(data.frame[features], parts[0]["train"])
    if len(rows["train"]):
        checks.append(quality.check_features(encoding, data.frame))
    if failures(checks):
        encoding = Encoding((), {})

    splits: dict[str, Split] = {}
    for table, part in zip(tables, parts, strict=True):
        # Another choice of features deals the same rows again, which is no fresh evidence.
        dealt = twins[0] is not None and not study.test
        splits |= _encode(study, table, part, rows, encoding, dealt=dealt)
    return Dataset(splits, encoding, checks, parts[0] | parts[-1])


def split_positions(study: Study, tables: Sequence[Table]) -> list[dict[str, Positions]]:
    """For each table, the positions of its splits' rows."""
    return _parts(study, tables, _twins(study, tables[:1])[0])


def _twins(study: Study, tables: Sequence[Table]) -> list[Hashes | None]:
    """Each table's row hashes, if no role says how to split."""
    features = feature_columns(study, tables[0].reading)
    by_row = not (study.time or study.group or study.entity)
    return [twin_hashes(table, features) if by_row else None for table in tables]


def _parts(
    study: Study, tables: Sequence[Table], twins: Hashes | None
) -> list[dict[str, Positions]]:
    """Rows that are copied in a `test:` file are neither trained nor validated on."""
    data = tables[0]
    part = split_rows(data, study, twins)
    if not study.test:
        return [part]
    test = tables[1].frame
    compared = [*feature_columns(study, data.reading), *filter(None, [study.time])]
    copied = copied_rows(data.frame, test, compared)
    kept = {name: positions[~copied[positions]] for name, positions in part.items()}
    return [kept, {"test": np.arange(len(test))}]


def _encode(
    study: Study,
    table: Table,
    part: Mapping[str, Positions],
    rows: Mapping[str, Rows],
    encoding: Encoding,
    *,
    dealt: bool,
) -> dict[str, Split]:
    """A table's splits. If they are `dealt`, each is also marked by all the table's positives."""
    found = marks(table, study, ignore=_scores(study), scores=_scores(study))
    whole = {WHOLE_TABLE + kind: hashes for kind, hashes in found.items()} if dealt else {}
    positives = np.flatnonzero(table.labels)
    scores = table.frame[study.incumbent].to_numpy(np.float64) if study.incumbent else None
    splits = {}
    for name, positions in part.items():
        if name != "train":  # the live model may be younger than the training rows
            require_finite(table.reading, _scores(study), positions)
        inside = np.searchsorted(positives, positions[rows[name].labels])
        splits[name] = Split(
            features=encoding.transform(table.frame, positions),
            rows=rows[name],
            incumbent=None if scores is None else scores[positions],
            marks={kind: hashes[inside] for kind, hashes in found.items()} | whole,
        )
    return splits


def _scores(study: Study) -> tuple[str, ...]:
    return (study.incumbent,) if study.incumbent else ()


def _test_request(study: Study, data: pd.DataFrame, features: list[str]) -> Request:
    assert study.test is not None
    text = [name for name in features if is_text(data[name])]
    numbers = [name for name in features if data[name].dtype.kind == "f" and data[name].count()]
    return Request(
        study.test,
        wanted=features,
        optional=tuple(data),
        text=text,
        numbers=(*_scores(study), *numbers),
        times=[name for name in features if is_time(data[name])],
    )


def _as_test_file(table: Table) -> Table:
    """The same table, with checks that can be told from the data's."""
    checks = [
        replace(check, name=f"test-{check.name}", message=f"In the `test` file: {check.message}")
        for check in table.checks
    ]
    return replace(table, checks=checks)
