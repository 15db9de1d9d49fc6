"""Any input to our parsers gives a result or our own error.

The examples are seeded. For a longer run with new ones, set BANDGATE_FUZZ to their number.
"""

import io
import json
import os
from contextlib import suppress
from datetime import timedelta
from pathlib import Path

import pandas as pd
import pytest
import yaml
from hypothesis import HealthCheck, example, given, settings
from hypothesis import strategies as st

from bandgate.core.budget import Budget
from bandgate.core.errors import BandgateError
from bandgate.core.log import log
from bandgate.core.text import terminal_lines
from bandgate.data.roles import read_labels
from bandgate.io.column_types import NumberType, TimeType, fit_type
from bandgate.io.reader import read, read_frame
from bandgate.io.request import Request
from bandgate.study import Gate, ReadOptions, Study
from bandgate.study.files import dump_study, load_study
from bandgate.study.history import HistoryOptions
from bandgate.study.quantities import format_duration, parse_duration
from bandgate.study.sections import Arm
from bandgate_flows.cli.console import guarded

EXAMPLES = int(os.environ.get("BANDGATE_FUZZ", 0))
fuzzed = settings(
    max_examples=EXAMPLES or 25,
    derandomize=not EXAMPLES,
    database=None,
    deadline=timedelta(seconds=20),
    suppress_health_check=list(HealthCheck),
)

LEAST = {"name": "n", "data": "t.csv", "label": "y", "budget": "1%"}


def spliced(*pieces):
    """Text that is made of these pieces, of digits and of a few other characters."""
    digits = st.text("0123456789", min_size=1, max_size=4) | st.sampled_from(["9" * 20, "٣", "²"])
    piece = st.sampled_from(pieces) | digits | st.characters(codec="utf-8")
    return st.lists(piece, min_size=1, max_size=5).map("".join)


BUDGETS = spliced(".", ",", "%", "bps", "/day", " per week", "e-", " ", "0.5", "500", "-")
DURATIONS = spliced("h", "d", " days", "w", "mo", " months", " ", "-", ".", "28")
CELLS = st.sampled_from(
    [
        *("1,234.5", "1.234,5", "12.500", "12%", "$3", "007", "1e999", "inf", "true", "NA", ""),
        *("31/01/2024", "01/02/24", "09-Jan-61", "Dec-2015", "20240131", "1700000000", "01:21"),
        *("9999-12-31", "0001-01-01", "2024-01-31T23:59:59+14:00", "2024-03-31 02:30", "-1e308"),
    ]
).flatmap(lambda cell: st.just(cell) | spliced(cell, ":", "-", "/", ".", ",", " ", "Z", "%", "PM"))
LINES = st.lists(CELLS | spliced(*'",;\r{}', "Total", "y"), max_size=4).map(",".join)
OPTIONS = st.builds(
    ReadOptions,
    decimal=st.sampled_from([None, ".", ","]),
    date_format=st.sampled_from([None, "excel", "days", "%d/%m/%Y", "%Y-%m-%d %H:%M%z", "%q"]),
    time_zone=st.sampled_from([None, "Europe/Berlin"]),
)
WORDS = st.sampled_from(
    [
        *("y", "x", "t.csv", "", "1%", "28d", "99999mo", "auc", "fbeta:2", "fbeta:inf", "nan", "~"),
        *("continuous", "2026-09-30", "s3://b/k", "sqlite:///t.db", "${X}", "\0", "ce", "²", "~x"),
    ]
)
SCALARS = st.one_of(WORDS, WORDS, BUDGETS, DURATIONS, st.none(), st.booleans(), st.floats())
SECTIONS = {"gate": Gate, "read": ReadOptions, "history": HistoryOptions}
INNER_KEYS = ["url", "query", "test", "validation", "min", "values", "beta", "with", "x"]
VALUES = st.recursive(
    SCALARS | st.integers(),
    lambda inner: (
        st.lists(inner, max_size=2)
        | st.dictionaries(st.sampled_from([*INNER_KEYS, *Arm.model_fields]), inner, max_size=2)
    ),
    max_leaves=4,
)


def keys_of(section):
    return st.dictionaries(st.sampled_from([*section.model_fields]), VALUES, min_size=1, max_size=2)


STUDIES = st.one_of(
    keys_of(Study),
    keys_of(Arm).map(lambda keys: {"arms": {"a": keys}}),
    *(st.fixed_dictionaries({"time": st.just("t"), k: keys_of(s)}) for k, s in SECTIONS.items()),
)
YAML = spliced(*"[]{}:,-?|>#'\"\t\n ", "&a ", "*a", "<<: ", "!!int ", "---\n", '"\\U', "gate: ")


@pytest.fixture
def study_file(tmp_path):
    (tmp_path / "t.csv").touch()

    def write(text):
        (tmp_path / "study.yaml").write_text(text, encoding="utf-8")
        return tmp_path / "study.yaml"

    return write


@fuzzed
@given(BUDGETS | st.floats() | st.integers())
@example(1e-64)
def test_a_budget_is_refused_or_is_written_back_as_itself(value):
    try:
        budget = Budget.parse(value)
    except BandgateError:
        return
    assert budget.count >= 1 if budget.share is None else 0 < budget.share < 1
    assert str(Budget.parse(str(budget))) == str(budget)


@fuzzed
@given(DURATIONS)
@example("99999 months")
def test_a_duration_is_refused_or_is_written_back_as_itself(text):
    try:
        duration = parse_duration(text)
    except BandgateError:
        return
    assert parse_duration(format_duration(duration)) == duration


@pytest.mark.slow
@fuzzed
@given(st.lists(CELLS, min_size=1, max_size=4), st.lists(CELLS, min_size=1, max_size=3), OPTIONS)
def test_a_column_is_refused_or_keeps_its_rows_in_every_type(training, later, options):
    def column(cells, types):
        request = Request(Path("input"), options, wanted=["x"], types=types)
        found = read_frame(pd.DataFrame({"x": cells}, dtype="str"), request).frame["x"]
        assert len(found) == len(cells)
        return found

    for types in ({}, {"x": NumberType()}, {"x": NumberType(clock=True)}, {"x": TimeType()}):
        with suppress(BandgateError):
            column(later, {"x": fit_type(column(training * 20, types), types.get("x"))})


@pytest.mark.slow
@fuzzed
@given(st.sampled_from(["a,b,y\n", "a;a;y\n", "", '{"a": ']), st.lists(LINES, max_size=4))
def test_a_text_file_is_refused_or_has_no_more_rows_than_lines(tmp_path, header, lines):
    (path := tmp_path / "t.csv").write_bytes((text := header + "\n".join(lines)).encode())
    with suppress(BandgateError):
        assert len(read(Request(path)).frame) <= len(text.splitlines())


@fuzzed
@given(st.lists(CELLS | st.none(), min_size=1, max_size=4), *[st.none() | CELLS] * 3)
@example(["a", None, "b", "c"], None, "unknown", None)
def test_no_row_is_both_positive_and_unlabelled(cells, positive, unreviewed, negative):
    labels = read_labels(pd.Series(cells, dtype="str"), positive, str, unreviewed, negative)
    assert not (labels.positive & labels.unknown).any()


@fuzzed
@given(STUDIES.map(lambda keys: yaml.safe_dump(LEAST | keys)) | YAML.map(yaml.dump(LEAST).__add__))
@example('name: "\\U99999999"')
@example("format: " + "9" * 5_000)
def test_a_study_is_refused_or_is_written_back_as_itself(study_file, text):
    try:
        study = load_study(study_file(text))
    except BandgateError:
        return
    assert load_study(study_file(dump_study(study))).model_dump() == study.model_dump()


@pytest.mark.parametrize(
    ("keys", "limit"),
    [
        ({"folds": 21}, "20"),
        ({"label_delay": "20000w"}, "99,999 days"),
        ({"history": {"by": list("abcdefghijk")}}, "limit is 10"),
        ({"history": {"by": [list(map(str, range(21)))]}}, "one key, and the limit is 20"),
        ({"history": {"by": "a", "windows": "3651d"}}, "3650d"),
    ],
)
def test_a_setting_past_its_limit_is_refused(study_file, keys, limit):
    with pytest.raises(BandgateError, match=limit):
        load_study(study_file(yaml.dump(LEAST | {"time": "t"} | keys)))


def test_an_error_shows_a_name_as_text_and_shortened(bandgate, study_file):
    keys = {"arms": {"\x1b[2J" + "x" * 20_000: {}}}
    result = bandgate("check", study_file(yaml.dump(LEAST | keys)))
    assert "\\x1b[2J" in result.err
    assert len(result.err) < 2_000


def test_json_stays_valid_on_a_terminal_that_lacks_its_letters(monkeypatch):
    names, out = ["Z\u00fcrich", "\U0001f4b3"], io.TextIOWrapper(io.BytesIO(), "ascii")
    monkeypatch.setattr("sys.stdout", out)
    monkeypatch.setattr(log, "propagate", log.propagate)  # a command switches it off
    assert guarded(lambda: print(json.dumps(names, ensure_ascii=False), flush=True)) == 0
    assert json.loads(out.buffer.getvalue()) == names


def test_aliases_count_as_the_text_that_they_stand_for(study_file):
    text = f"{yaml.dump(LEAST)}allow: [&a {'x' * 10_000}]\nexclude: [{'*a, ' * 200}]"
    with pytest.raises(BandgateError, match="its aliases stand for more"):
        load_study(study_file(text))


@fuzzed
@given(st.text())
@example("\x1b[2J\x9b\r\u202e")
@example("x" * 900_000)
def test_a_terminal_gets_short_lines_without_control_codes(text):
    shown = terminal_lines(text)
    assert not {*"\x1b\x9b\r\x07\u202e"} & {*shown}
    assert len(shown) < 10_000
