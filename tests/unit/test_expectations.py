"""Real Great Expectations suites, and the cases that the library passes in silence."""

import json
from datetime import datetime
from pathlib import Path

import great_expectations as gx
import numpy as np
import pandas as pd
import pytest
from great_expectations import expectations as gxe
from great_expectations.expectations.row_conditions import Column

import bandgate
from bandgate import BandgateError
from bandgate.data.loading import load_tables
from bandgate.study.files import load_study
from bandgate_tasks.expectations import inspect
from tests.tables import payments, write_study

pytestmark = pytest.mark.usefixtures("workdir")


def findings(expect, **keys):
    frame = payments(400).assign(empty=np.nan, code=np.float32(0.1), count=[1, 2, None, 4] * 100)
    study = load_study(write_study(frame, expect=expect, **keys))
    checks = inspect(study, load_tables(study)[0])
    return [(check.status, check.message) for check in checks if check.status != "pass"]


def suite(*expectations, **parameters):
    stored = {"name": "mine", "expectations": expectations, "suite_parameters": parameters}
    Path("suite.json").write_text(json.dumps(stored))
    return "suite.json"


def between(column="a", severity="critical", **kwargs):
    arguments = {"column": column, "min_value": 0} | kwargs
    return {"type": "expect_column_values_to_be_between", "kwargs": arguments, "severity": severity}


@pytest.mark.parametrize("data", ["payments.csv", "payments.parquet"])
def test_rules_that_hold_pass_in_both_formats(data):
    expect = {
        "amt[7d]": {"min": 0, "not_null": True, "mostly": 0.8},
        "count": {"values": [1, 2, 4], "max": 4},
        "code": {"values": [0.1]},
        "channel": {"values": ["web", "shop", "a/b (x)"]},
        "note": {"unique": True},
    }
    assert findings(expect, data=data) == []


@pytest.mark.parametrize(
    ("expect", "words"),
    [
        ({"count": {"max": 3}}, "100 of 400 rows"),
        ({"count": {"not_null": True}}, "100 of 400 rows"),
        ({"note": {"values": ["x"]}}, "400 of 400 rows"),
        ({"channel": {"unique": True}}, "400 of 400 rows"),
        ({"channel": {"min": 0}}, "holds text"),
        ({"chanel": {"min": 0, "not_null": True}}, "Did you mean 'channel'"),
        ({"empty": {"min": 0}}, "blank throughout"),
        ({"empty": {"values": [1]}}, "blank throughout"),
    ],
)
@pytest.mark.slow
def test_an_unmet_rule_fails_once_without_quoting_a_cell(expect, words):
    [(status, message)] = findings(expect)

    assert status == "fail"
    assert words in message
    assert "secret" not in message


def test_a_fault_that_the_table_explains_is_told_once():
    [(status, message)] = findings({}, weight="count")

    assert (status, "100 row" in message) == ("fail", True)


def test_a_users_suite_keeps_its_severities_and_conditions():
    def where(parameter):
        column = {"name": "a"}
        return {"type": "comparison", "column": column, "operator": ">", "parameter": parameter}

    found = findings(
        suite(
            between(row_condition=where(0)),
            between("b", severity="warning"),
            between("count", row_condition=where(99)),
            between("live"),
        )
    )

    assert [status for status, _ in found] == ["warn", "warn", "fail"]
    assert "applied to no row" in found[1][1]


@pytest.mark.parametrize(
    ("expectations", "message"),
    [
        ([], "empty"),
        ([between(), {"type": "expect_magic", "kwargs": {}}], "expectation 2"),
        ([between(mostly=7)], "expectation 1"),
        ([between(max_value={"$PARAMETER": "most"})], "suite_parameters"),
        (["text"], "not a Great Expectations suite"),
        ([between(row_condition="a > 0", condition_parser="pandas")], "run as code"),
        ([between(row_condition={"type": "pass_through", "pass_through_filter": "a"})], "as code"),
    ],
)
def test_a_suite_that_would_pass_in_silence_or_run_code_is_refused(expectations, message):
    with pytest.raises(BandgateError, match=message):
        findings(suite(*expectations))


def test_a_parameter_cannot_bring_in_a_condition_as_text():
    hidden = between(row_condition={"$PARAMETER": "where"}, condition_parser="pandas")
    with pytest.raises(BandgateError, match="as code"):
        findings(suite(hidden, where="a > 0"))


def orders():
    row = np.arange(400)
    return payments(400).assign(
        index=row,
        day=pd.date_range("2024-01-01", periods=400).strftime("%Y-%m-%d"),
        customer=row + 1000,
        region=row % 3,
        items=row % 5,
        abroad=row % 2 == 0,
        fraud=row % 10 == 0,
        size=np.where(row % 4, "big", " small"),
    )


ROLES = {"time": "day", "label_delay": "30d", "group": "customer", "segments": ["region"]}


@pytest.mark.slow
@pytest.mark.parametrize("data", ["payments.csv", "payments.parquet"])
def test_a_users_suite_gives_what_great_expectations_gives_on_their_own_frame(data):
    frame, most = orders(), {"$PARAMETER": "most"}
    in_region = {"column": "items", "row_condition": Column("region") == 1}
    mine = [
        gxe.ExpectTableRowCountToEqual(value=400),
        gxe.ExpectTableColumnsToMatchOrderedList(column_list=list(frame)),
        gxe.ExpectColumnValuesToBeOfType(column="items", type_="int64"),
        gxe.ExpectColumnValuesToBeOfType(column="abroad", type_="bool"),
        gxe.ExpectColumnValuesToBeInSet(column="fraud", value_set=[True, False]),
        gxe.ExpectColumnValuesToBeInSet(column="region", value_set=[0, 1, 2]),
        gxe.ExpectColumnValuesToBeBetween(column="customer", min_value=1000),
        gxe.ExpectColumnValuesToMatchStrftimeFormat(column="day", strftime_format="%Y-%m-%d"),
        gxe.ExpectColumnValuesToMatchRegex(column="day", regex=r"^\d{4}-\d\d-\d\d$"),
        gxe.ExpectColumnValuesToBeBetween(max_value=most, **in_region),
        gxe.ExpectColumnValuesToBeBetween(max_value=3, **in_region),
        gxe.ExpectColumnValuesToBeOfType(column="items", type_="float64"),
        gxe.ExpectColumnValuesToBeInSet(column="size", value_set=["big", "small"]),
    ]
    theirs = gx.ExpectationSuite("mine", mine, suite_parameters={"most": 4})
    Path("suite.json").write_text(json.dumps(theirs.to_json_dict()))
    study = load_study(write_study(frame, data=data, expect="suite.json", **ROLES))
    checks = inspect(study, load_tables(study)[0])

    own = pd.read_csv(data) if data.endswith("csv") else pd.read_parquet(data)
    batch = gx.get_context(mode="ephemeral").data_sources.pandas_default.read_dataframe(own)
    results = batch.validate(theirs, expectation_parameters={"most": 4}).results
    unmet = [each for each in results if not each.success]
    told = [check.message for check in checks if check.name == "expect"]
    assert len(told) == len(unmet) == 3, told
    for each in unmet:
        config, count = each.expectation_config, each.result.get("unexpected_count")
        words = [config.type.replace("_", " "), config.kwargs["column"], f"but {count or 'the'} "]
        assert any(all(word in message for word in words) for message in told)


@pytest.mark.slow
def test_a_suite_for_a_csv_may_take_its_dates_as_parsed_and_its_notation_as_known():
    dates = gxe.ExpectColumnValuesToBeBetween(column="day", min_value=datetime(2023, 1, 1))
    typed = gxe.ExpectColumnValuesToBeOfType(column="day", type_="datetime64")
    numbers = gxe.ExpectColumnValuesToBeOfType(column="a", type_="float64")
    stored = gx.ExpectationSuite("mine", [dates, typed, numbers]).to_json_dict()
    orders().to_csv("payments.csv", sep=";", decimal=",", index=False, encoding="utf-16")
    study = load_study(write_study(data="payments.csv", expect=suite(*stored["expectations"])))

    assert [c.message for c in inspect(study, load_tables(study)[0]) if c.name == "expect"] == []


@pytest.mark.slow
def test_a_suite_runs_on_a_dataframe_with_its_own_types():
    grades = pd.CategoricalDtype(["low", "mid", "high"], ordered=True)
    plain = payments(400).assign(grade=["low", "high"] * 200, count=[1, None] * 200)
    typed = plain.astype({"grade": grades, "channel": "category", "count": "Int64"})
    mine = [
        gxe.ExpectColumnValuesToBeOfType(column="channel", type_="CategoricalDtypeType"),
        gxe.ExpectColumnValuesToBeOfType(column="count", type_="int64"),
        gxe.ExpectColumnValuesToBeInSet(column="grade", value_set=["low", "high"]),
        gxe.ExpectColumnValuesToBeOfType(column="grade", type_="CategoricalDtypeType"),
        gxe.ExpectTableRowCountToEqual(value=1),  # so that nothing is trained
    ]
    theirs = gx.ExpectationSuite("mine", mine)
    study = write_study(plain, expect=suite(*theirs.to_json_dict()["expectations"]))

    def unmet(frame):
        batch = gx.get_context(mode="ephemeral").data_sources.pandas_default.read_dataframe(frame)
        told = [each for each in bandgate.run(study, frame).verdict.checks if each.name == "expect"]
        return len(told), sum(not each.success for each in batch.validate(theirs).results)

    assert unmet(typed) == (1, 1)
    assert unmet(typed.astype({"grade": "str"})) == (2, 2)  # the same cells, so the same snapshot
    assert unmet(plain) == (4, 4)
