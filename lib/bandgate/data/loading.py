"""Reading a study's tables, and which of their columns are features."""

import json
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from bandgate.data.duplicates import with_cases
from bandgate.data.history.training import asking_for_history, define, history_columns, with_history
from bandgate.data.roles import Table, check_tables, read_roles
from bandgate.io.cells import is_text
from bandgate.io.column_names import name_key
from bandgate.io.column_types import fit_type
from bandgate.io.reader import Reading
from bandgate.io.request import Request
from bandgate.study import Study
from bandgate.study.files import read_text


def load_tables(study: Study) -> tuple[Table, ...]:
    """The rows of `read_tables` that can be used, checked, with their history features."""
    readings = read_tables(study)
    if not study.trained_arms:  # so no column is a feature
        return tuple(check_tables(readings, study, score_columns(study)))
    features = feature_columns(study, readings[0])
    history = define(study, readings[0]) if study.history else None
    whole = [r.frame.filter([*history.inputs, *history.outcomes]) for r in readings if history]
    tables = with_cases(check_tables(readings, study, scores=()), features)
    data, *tests = with_history(tables, history, whole) if history else tables
    return (data, *map(_as_test_file, tests))


def read_tables(study: Study) -> list[Reading]:
    """The study's data and, if it has one, its `test:` file with the same column types."""
    scores = score_columns(study)
    expected = _expected_columns(study)
    named = (*study.exclude, *study.allow)
    compact = not isinstance(study.expect, Path)  # a suite may test any column to its last digit
    request = Request(
        Path(study.data), wanted=named, numbers=scores, compact=compact, inspected=expected
    )
    readings = [read_roles(asking_for_history(request, study), study)]
    if not study.trained_arms:
        return readings
    features = list(dict.fromkeys([*feature_columns(study, readings[0]), *history_columns(study)]))
    readings[0].require_settled(features)
    if study.test:
        request = _test_request(study, readings[0], features, expected)
        readings.append(read_roles(asking_for_history(request, study), study))
        readings[1].require_settled(features)
        data, test = (reading.frame for reading in readings)
        for name in features:  # a column without values takes its type from the test file
            if data[name].dtype.kind != test[name].dtype.kind and not data[name].count():
                data[name] = test[name][:0].reindex(data.index)
    return readings


def feature_columns(study: Study, reading: Reading) -> list[str]:
    """The columns that a model may see, by name, so that their order in the file has no effect."""
    names = set(reading.frame) - reading.auxiliary - study.never_features
    return sorted(names, key=lambda n: (name_key(n), n))


def score_columns(study: Study) -> tuple[str, ...]:
    """The columns of the `incumbent` and of the `scores` arms."""
    incumbent = None if study.incumbent_model else study.incumbent
    return tuple(dict.fromkeys(filter(None, [incumbent, *study.score_arms.values()])))


def _expected_columns(study: Study) -> list[str]:
    """The columns that `expect` names. A suite that is not valid is refused where it is run."""
    if not isinstance(study.expect, Path):
        return list(study.expect)
    named: list[object] = []

    def collect(item: dict[str, Any]) -> None:
        named.extend(item.get(key) for key in ("column", "column_A", "column_B"))
        named.extend(several if isinstance(several := item.get("column_list"), list) else ())

    with suppress(ValueError, RecursionError):
        json.loads(read_text(study.expect), object_hook=collect)
    return [name for name in named if isinstance(name, str)]


def _test_request(study: Study, data: Reading, features: list[str], expected: list[str]) -> Request:
    assert study.test is not None
    frame = data.frame
    typed = [name for name in features if is_text(frame[name]) or frame[name].count()]
    return Request(
        Path(study.test),
        wanted=features,
        optional=[name for name in frame if name not in data.auxiliary],
        numbers=score_columns(study),
        types={name: fit_type(frame[name], data.types.get(name)) for name in typed},
        inspected=expected,
    )


def _as_test_file(table: Table) -> Table:
    """The same table, with checks that can be told from the data's."""
    checks = [
        replace(check, name=f"test-{check.name}", message=f"In the `test` file: {check.message}")
        for check in table.checks
    ]
    return replace(table, checks=checks)
