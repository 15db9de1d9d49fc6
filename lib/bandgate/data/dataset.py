"""From a study's files to encoded training, validation and test rows."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from bandgate.checks import Check, failures
from bandgate.data import quality
from bandgate.data.cells import is_text, is_time
from bandgate.data.encoding import Encoding
from bandgate.data.marks import marks
from bandgate.data.names import name_key
from bandgate.data.reading import Reading
from bandgate.data.source import Request
from bandgate.data.split import Split, take_rows
from bandgate.data.splitting import split_rows
from bandgate.data.table import Table, check_table, newest_time, read_roles
from bandgate.study import Study

__all__ = ["Dataset", "Split", "build_dataset", "feature_columns", "load_tables"]


@dataclass(frozen=True, slots=True)
class Dataset:
    """The splits "train", "validation" and "test". If a check failed, they have no features."""

    splits: dict[str, Split]
    encoding: Encoding
    checks: list[Check]


def load_tables(study: Study) -> tuple[Table, ...]:
    """The study's data and, if it has one, its `test:` file with the same column types."""
    scores = _scores(study)
    expected = tuple(study.expect)
    request = Request(study.data, wanted=study.exclude, optional=expected, numbers=scores)
    readings = [read_roles(request, study)]
    if study.test:
        readings.append(_read_test(readings[0], study))
    newest = newest_time(readings, study)
    return tuple(check_table(reading, study, newest, scores) for reading in readings)


def feature_columns(study: Study, reading: Reading) -> list[str]:
    """The columns that a model may see, by name, so that their order in the file has no effect."""
    return sorted(set(reading.frame) - study.never_features, key=lambda n: (name_key(n), n))


def build_dataset(study: Study, tables: Sequence[Table]) -> Dataset:
    """Split, encode and check tables on which no check has failed."""
    data = tables[0]
    features = feature_columns(study, data.reading)
    for table in tables:
        table.reading.require_settled(features)
    checks = [quality.check_gaps(tables, study.time)] if study.time else []
    checks.append(quality.check_finite(tables, features))
    parts = [split_rows(data, study)]
    if study.test:
        parts.append({"test": np.arange(len(tables[1].frame))})
        checks += quality.check_test_file(data, tables[1], features, study.time)
    rows = {}
    for table, part in zip(tables, parts, strict=True):
        whole = table.rows()
        rows |= {name: take_rows(whole, positions) for name, positions in part.items()}
    checks.append(quality.check_splits(rows, study))
    encoding = Encoding.fit(data.frame[features], parts[0]["train"])
    if len(rows["train"]):
        checks.append(quality.check_features(encoding))
    if failures(checks):
        encoding = Encoding((), {})

    splits = {}
    for table, part in zip(tables, parts, strict=True):
        found = marks(table, study, ignore=_scores(study))
        scores = table.frame[study.incumbent].to_numpy(np.float64) if study.incumbent else None
        for name, positions in part.items():
            inside = np.isin(np.flatnonzero(table.labels), positions[rows[name].labels])
            splits[name] = Split(
                features=encoding.transform(table.frame, positions),
                rows=rows[name],
                incumbent=None if scores is None else scores[positions],
                marks={kind: hashes[inside] for kind, hashes in found.items()},
            )
    return Dataset(splits, encoding, checks)


def _scores(study: Study) -> tuple[str, ...]:
    return (study.incumbent,) if study.incumbent else ()


def _read_test(data: Reading, study: Study) -> Reading:
    assert study.test is not None
    features = feature_columns(study, data)
    data.require_settled(features)
    text = [name for name in features if is_text(data.frame[name])]
    numbers = [
        name
        for name in features
        if not (name in text or is_time(data.frame[name])) and data.frame[name].count()
    ]
    request = Request(
        study.test,
        wanted=features,
        optional=tuple(data.frame),
        text=text,
        numbers=(*_scores(study), *numbers),
    )
    return read_roles(request, study)
