"""`init FILE --label COL` drafts a study that passes the checks as it is written."""

import json
import sys
from pathlib import Path

import jsonschema
import numpy as np
import pandas as pd
import pytest
import yaml

from bandgate.core.checks import failures
from bandgate.data.loading import load_tables
from bandgate.state.store import Store
from bandgate.steps import prepare
from bandgate.steps.load import Tables
from bandgate.study.files import load_study

pytestmark = pytest.mark.slow

ROWS = 3_000


@pytest.fixture
def frame():
    rng = np.random.default_rng(0)
    fraud = rng.random(ROWS) < 0.06
    return pd.DataFrame(
        {"amount": rng.lognormal(fraud).round(2), "x": rng.normal(size=ROWS), "fraud": 1 * fraud}
    )


@pytest.fixture
def hours():
    return pd.Series(pd.date_range("2024", periods=ROWS, freq="h"))


@pytest.fixture
def init(bandgate):
    """Draft a study, require that it passes the checks and the schema, and load it."""

    def init(frame, *flags, file="payments.csv", label="fraud", **saving):
        if file.endswith(".parquet"):
            frame.to_parquet(file)
        else:
            frame.to_csv(file, index=False, **saving)
        result = bandgate("init", file, "--label", label, *flags)
        assert result.code == 0, result.err
        assert result.out.endswith("bandgate check study.yaml\n")
        schema = json.loads(Path("study.schema.json").read_text())
        jsonschema.Draft7Validator(schema).validate(yaml.safe_load(text()))
        study = load_study(Path("study.yaml"))
        assert not failures(checks(study))
        told = ("\nWeight: " in result.out, "\nDropped for blank labels: " in result.out)
        assert told == (bool(study.weight), bool(study.label_delay))
        return study

    return init


def text():
    return Path("study.yaml").read_text(encoding="utf-8")


def checks(study):
    store = Store(Path("home"))
    dataset, checks = prepare.prepare(Tables(study), store)
    found = [*load_tables(study)[0].checks, *checks]
    return found if failures(found) else [*found, *prepare.check_pools(dataset, study)]


def test_an_export_gets_its_roles_and_loses_its_identifiers_and_leaks(init, frame, hours):
    rng = np.random.default_rng(1)
    frame = frame.assign(
        date_of_birth=hours.sample(frac=1, random_state=0).to_numpy() - np.timedelta64(9_999, "D"),
        chargeback_date=hours.where(frame.fraud == 1),
        booked=hours,
        txn_id=np.arange(ROWS) + 10**6,
        merchant_id=rng.integers(900, size=ROWS),
        CustomerID=rng.integers(400, size=ROWS),
        sample_weight=np.where(frame.fraud, 1, 2),
        risk_score=rng.random(ROWS),
        channel=rng.choice(["web", "shop"], ROWS),
        fraud=frame.fraud.map({1: "Bad", 0: "ok"}),
    )
    study = init(frame)

    assert (study.name, study.positive) == ("payments", "Bad")
    assert (study.time, study.group, study.weight) == ("booked", "CustomerID", "sample_weight")
    assert study.exclude == ("merchant_id", "chargeback_date")
    assert (study.id, study.folds) == ("txn_id", 4)
    assert "derived from the outcome: it is not blank" in text()
    for hint in (
        "incumbent: risk_score",
        "amount: amount",
        "segments: channel",
        "label_time: chargeback_date",
    ):
        assert f"# {hint} " in text()
    assert text().startswith("# yaml-language-server: $schema=study.schema.json\n")


@pytest.mark.parametrize(("copies", "budget"), [(1, "5%"), (3, "2%"), (10, "0.5%")])
def test_the_budget_is_the_smallest_that_puts_25_rows_in_each_split(init, frame, copies, budget):
    frame = pd.concat([frame] * copies).assign(x=np.linspace(0, 1, ROWS * copies))
    assert str(init(frame, file="payments.parquet").budget) == budget


@pytest.mark.parametrize(
    ("values", "flags", "positive"),
    [((2, 1), (), "1"), (("no", "yes"), (), "yes"), (("yes", "no"), ("--positive", "NO"), "no")],
)
def test_the_positive_value_is_stated_usual_or_the_rarer(init, frame, values, flags, positive):
    assert init(frame.assign(fraud=np.take(values, frame.fraud)), *flags).positive == positive


@pytest.mark.parametrize(("rows", "folds"), [(900, None), (6_000, 5), (50_000, None)])
def test_folds_are_drafted_where_positives_are_few_but_enough(init, rows, folds):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"x": rng.normal(size=rows), "fraud": rng.random(rows) < 0.07})
    assert init(frame, file="payments.parquet").folds == folds


@pytest.mark.parametrize(
    ("name", "repeats", "is_id"),
    [("uuid", 0, True), ("OrderNo", 90, True), ("user_id", 90, False), ("row_id", 0, False)],
)
def test_the_id_names_a_row_and_is_no_position_or_customer(init, frame, name, repeats, is_id):
    study = init(frame.assign(**{name: np.arange(ROWS) % (ROWS - repeats)}))
    assert (study.id == name, name in study.never_features) == (is_id, True)


def test_numbers_named_like_codes_become_categories_and_others_are_pointed_out(init, frame):
    rng = np.random.default_rng(0)
    codes = {name: rng.integers(9, size=ROWS) for name in ("type_id", "ZipCode", "terminal")}
    others = {name: rng.integers(9, size=ROWS) for name in ("orders_per_zip", "items", "paid")}
    others["clinic"] = rng.choice(rng.choice(10**8, 280), ROWS)
    study = init(frame.assign(**codes, **others), file="payments.parquet")
    assert study.read.text == tuple(codes)
    assert "'clinic' recur like codes" in text()


def test_every_offered_key_can_be_taken_up(init, frame, hours):
    resolved = hours + pd.to_timedelta(np.arange(ROWS) % 5, "D")
    study = init(frame.assign(resolved_at=resolved, at=hours))
    assert (study.time, study.exclude) == ("at", ("resolved_at",))

    drafted = text()
    for key in ("label_time", "as_of", "gate: {min_relative_lift", "gate: {non_inferiority"):
        Path("study.yaml").write_text(drafted.replace(f"# {key}", key))
        changed = load_study(Path("study.yaml"))
        assert changed != study
        assert not failures(checks(changed))


def test_awkward_names_stay_exact_and_stay_out_of_the_keys(init, frame):
    names = [
        "no",
        "007",
        "a: b",
        "x #y",
        'it\'s "q"',
        "a\nseeds: 1",
        "a\u2028b",
        "a\xa0b",
        "~",
        "é\\",
    ]
    names += ["null", "1e3", "- a", "[7d]", "*a", "a\x85b\x1b", "😀", "long " * 40 + "name"]
    leaks = dict.fromkeys(names, frame.fraud)
    strong = {"s\r\ntrials: 1": frame.x + 3.3 * frame.fraud, "score\nseed: 9": frame.x}
    frame = frame.assign(**leaks, **strong).rename(columns={"fraud": "on: #1"})
    study = init(frame, file="a #b: c.parquet", label="on: #1")

    assert sorted(study.exclude) == sorted(yaml.safe_load(text())["exclude"]) == sorted(names)
    assert yaml.safe_load(text()).keys() == {
        "name",
        "data",
        "label",
        "positive",
        "budget",
        "folds",
        "exclude",
    }


def test_unix_times_are_found_and_blank_recent_labels_set_the_delay(init, frame, hours):
    seconds = (hours - pd.Timestamp(0)).dt.total_seconds()
    study = init(frame.assign(ts=seconds, fraud=frame.fraud.where(frame.index < ROWS - 230)))
    assert (study.time, study.label_delay.days) == ("ts", 10)


def test_a_time_that_leaves_a_split_without_positives_is_not_used(init, frame, hours):
    study = init(frame.assign(closed=hours.where(frame.fraud == 1, pd.Timestamp("1900"))))
    assert (study.time, study.exclude) == (None, ("closed",))
    assert "A split by 'closed' fails the checks" in text()


def test_a_time_of_unknown_unit_is_pointed_out_until_the_unit_is_given(init, bandgate, frame):
    frame["created"] = 45_000 + frame.index / 24
    frame.to_csv("serial.csv", index=False)
    assert "'created'" in bandgate("init", "serial.csv", "--label", "fraud", "--out", "a.yml").out
    assert "# time: created\n" in Path("a.yml").read_text()
    assert init(frame, "--read", "date_format=excel").time == "created"


def test_infinite_values_are_read_as_missing(init, frame):
    assert init(frame.assign(x=frame.x.mask(frame.x > 2, np.inf))).read.missing == ("inf",)


def test_a_file_without_a_header_asks_for_names_and_keeps_them(init, bandgate, frame):
    frame.to_csv("payments.csv", header=False, index=False)
    refused = bandgate("init", "payments.csv", "--label", "fraud")
    assert (refused.code, "--columns" in refused.err) == (2, True)
    assert init(frame, "--columns", "a,b,fraud", header=False).columns == ("a", "b", "fraud")


def test_an_ambiguous_date_asks_for_its_format_and_keeps_it(init, bandgate, frame):
    frame["day"] = [f"{row % 12 + 1:02}/{row // 250 + 1:02}/2024" for row in range(ROWS)]
    frame.to_csv("payments.csv", index=False)
    refused = bandgate("init", "payments.csv", "--label", "fraud")
    assert (refused.code, "--read date_format=" in refused.err) == (2, True)
    study = init(frame, "--read", "date_format=%d/%m/%Y", sep=";", decimal=",")
    assert (study.time, study.read.date_format) == ("day", "%d/%m/%Y")


def test_too_little_data_still_gets_a_draft_that_says_so(bandgate, frame):
    frame[:300].to_csv("few.csv", index=False)
    result = bandgate("init", "few.csv", "--label", "fraud")
    (failed,) = failures(checks(load_study(Path("study.yaml"))))
    assert result.code == 0
    assert failed.message in result.out


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["payments.csv"], "--label"),
        (["paymnets.csv"], "--label"),
        (["paymnets.csv", "--label", "fraud"], "Did you mean 'payments.csv'"),
        (
            ["a" * 300 + ".csv", "--label", "fraud"],
            "too long" if sys.version_info < (3, 14) else "no such file",
        ),
        (["payments.csv", "--label", "frod"], "Did you mean 'fraud'"),
        (["payments.csv", "--label", "x"], "needs two"),
        (["payments.csv", "--label", "empty"], "blank in every row"),
        (["payments.csv", "--label", "fraud", "--positive", "7"], "neither is '7'"),
        (["payments.csv", "--label", "fraud", "--out", "payments.csv/a"], "cannot be written"),
    ],
)
def test_a_mistake_is_named_and_leaves_no_file(bandgate, workdir, frame, arguments, message):
    frame.assign(empty=None).to_csv("payments.csv", index=False)
    result = bandgate("init", *arguments)
    assert (result.code, message in result.err) == (2, True), result.err
    assert [path.name for path in workdir.iterdir()] == ["payments.csv"]


def test_no_file_is_replaced_and_the_table_is_found_from_another_folder(bandgate, workdir, frame):
    frame.to_csv("payments.csv", index=False)
    Path("study.yaml").write_text("mine")
    assert bandgate("init", "payments.csv", "--label", "fraud").code == 2
    assert text() == "mine"
    result = bandgate("init", "payments.csv", "--label", "fraud", "--out", "my studies")
    assert "bandgate check 'my studies/study.yaml'" in result.out
    assert "data: ../payments.csv" in Path("my studies/study.yaml").read_text()
    assert load_study(Path("my studies")).data == workdir / "payments.csv"
