"""The command, Python and the served model give one answer, and name what does not fit.

The model is a stored fixture of encoding format 2, trained on a European CSV file.
"""

import json
import warnings
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pandas.testing import assert_frame_equal

from bandgate.data.findings import ColumnWarning, check_rows
from bandgate.io.writers import write_table
from bandgate.serving import load
from bandgate.study import ReadOptions

FIXTURE = Path(__file__).parents[1] / "fixtures" / "encoding-2"
NEW_ROWS = FIXTURE / "new-rows.csv"

pytestmark = [
    pytest.mark.usefixtures("workdir"),
    pytest.mark.filterwarnings("error::bandgate.data.findings.ColumnWarning"),
]


@pytest.fixture
def model():
    return load(str(FIXTURE))


@pytest.fixture
def written():
    return pd.read_csv(NEW_ROWS, sep=";", dtype=str)


@pytest.fixture
def typed(written):
    """The same rows as a warehouse holds them."""

    def numbers(name):
        return written[name].str.replace(r"[^\d,]", "", regex=True).str.replace(",", ".")

    return written.assign(
        secured=written["secured"] == "Y",
        interest=numbers("interest").astype(float) / 100,
        principal=numbers("principal").astype(int),
        fee=numbers("fee").astype(float),
        signed=pd.to_datetime(written["signed"], dayfirst=True),
        online=written["online"].map({"true": "yes", "false": "no"}),
    )


def assert_stored_scores(scored, rows=slice(None)):
    expected = pd.read_csv(FIXTURE / "scores.csv")[rows]
    assert_frame_equal(scored.set_axis(expected.index), expected, atol=1e-4)


def test_the_command_gives_the_stored_scores_and_no_warning(bandgate, typed):
    typed.to_parquet("rows.parquet")
    typed.to_csv("rows.csv", index=False)
    for file in (NEW_ROWS, "rows.parquet", "rows.csv"):
        result = bandgate("score", FIXTURE / "model", file, "--out", "out.csv", "--json")
        assert (result.code, result.err) == (0, "")
        assert json.loads(result.out) == {"rows": 24, "alerts": 1, "findings": [], "notes": []}
        assert_stored_scores(pd.read_csv("out.csv"))


@pytest.mark.parametrize("form", [None, "records", "list", "series"])
def test_rows_in_any_form_give_the_stored_scores(model, written, typed, form):
    for rows in (written, typed):
        scored = model.score(rows.to_dict(form) if form else rows)
        assert_stored_scores(scored)
        assert scored.attrs["findings"] == []


def test_one_row_scores_as_it_does_among_all(model, written):
    for at, row in enumerate(written[:6].to_dict("records")):
        assert_stored_scores(model.score(row), slice(at, at + 1))
    assert model.score([]).to_dict("list") == {"score": [], "alert": []}


def test_python_takes_the_read_settings_that_a_refusal_names(model, written, typed):
    reordered = written.assign(signed=typed["signed"].dt.strftime("%y-%m-%d"), born=None)[:1]
    expected = written.assign(born=None)[:1]
    with warnings.catch_warnings(action="ignore"):
        found = model.score(reordered, read={"date_format": "%y-%m-%d"})
        assert_frame_equal(found, model.score(expected))
    with pytest.raises(ValueError, match=r"read: .*date_format"):
        model.score(reordered, read={"dateformat": "%y-%m-%d"})


@pytest.fixture
def broken(typed):
    return typed.assign(fee=typed["fee"] * 100, branch="east", born=None)


BROKEN = [("born", "blank"), ("branch", "unseen"), ("fee", "out-of-range")]


def kinds(findings):
    return [(finding["column"], finding["kind"]) for finding in findings]


def test_the_command_names_what_does_not_fit_and_still_scores(bandgate, broken):
    broken.to_parquet("rows.parquet")
    result = bandgate("score", FIXTURE / "model", "rows.parquet", "--out", "out.csv", "--json")

    findings = json.loads(result.out)["findings"]
    assert (result.code, kinds(findings), len(pd.read_csv("out.csv"))) == (0, BROKEN, 24)
    assert all(f["message"] in result.err and f["column"] in f["message"] for f in findings)


def test_a_refusal_names_each_column_in_the_json_too(bandgate, written):
    written.assign(interest="9,5", last_seen=1_750_000_000_000).to_csv("rows.csv", sep=";")
    result = bandgate("score", FIXTURE / "model", "rows.csv", "--out", "out.csv", "--json")

    found = kinds(json.loads(result.out)["findings"])
    assert found == [("interest", "unreadable"), ("last_seen", "unreadable")]
    assert (result.code, "'last_seen'" in result.err, Path("out.csv").exists()) == (2, True, False)


def test_python_warns_of_each_finding(model, broken):
    with pytest.warns(ColumnWarning) as caught:
        findings = model.score(broken).attrs["findings"]
    assert kinds(findings) == BROKEN
    assert [str(warning.message) for warning in caught] == [f["message"] for f in findings]


def test_the_served_model_logs_each_finding(model, broken, written, monkeypatch):
    from bandgate_tasks import pyfunc

    logged, served = [], pyfunc.GatedModel()
    served.load_context(SimpleNamespace(artifacts={"library": "", "pack": FIXTURE}))
    monkeypatch.setattr("bandgate.core.log.log.handle", logged.append)
    with warnings.catch_warnings(action="ignore"):
        findings = served.predict(None, broken).attrs["findings"]

    assert [record.getMessage() for record in logged] == [f["message"] for f in findings] != []
    one_row = {name: np.array(value) for name, value in written.iloc[0].items()}
    assert_stored_scores(served.predict(None, one_row), slice(1))


def test_a_later_studys_file_is_read_in_the_models_own_way(model, written):
    rows = written.assign(card="007", branch="north")[["card", *written]]
    rows.to_csv("rows.txt", sep=":", index=False, header=False)
    read = ReadOptions(separator=":", missing=["north"], text=["fee"])
    reading = model.read(Path("rows.txt"), columns=list(rows), read=read, optional=["card", "gone"])

    assert set(reading.frame["card"]) == {"007"}
    assert check_rows(model.encoding, reading.frame) == []
    assert_frame_equal(model.predict(model.encoding.transform(reading.frame)), model.score(rows))


@pytest.mark.parametrize("suffix", [".csv", ".tsv", ".parquet", ".jsonl", ".arrow", ".xlsx"])
def test_earlier_scores_are_replaced_whatever_they_kept(bandgate, suffix):
    out = f"scores{suffix}"
    assert bandgate("score", FIXTURE, NEW_ROWS, "--out", out, "--keep", "fee").code == 0
    assert bandgate("score", FIXTURE, NEW_ROWS, "--out", out).code == 0


@pytest.mark.parametrize(
    ("name", "write"),
    [
        ("own.csv", lambda frame, path: frame.to_csv(path, index=False)),
        ("own.csv", lambda frame, path: frame.astype({"alert": int}).to_csv(path, quoting=2)),
        ("own.parquet", lambda frame, path: frame.to_parquet(path)),
        ("own.parquet", lambda frame, path: pq.write_table(pa.table(dict(frame)), path)),
        ("own.feather", lambda frame, path: frame.to_feather(path)),
        ("own.jsonl", lambda frame, path: frame.to_json(path, orient="records", lines=True)),
        ("own.xlsx", lambda frame, path: frame.to_excel(path, index=False, sheet_name="Sheet")),
        ("own.xlsx", lambda frame, path: write_table(frame.rename(columns={"fee": "note"}), path)),
    ],
)
def test_the_users_own_scores_are_not_replaced(bandgate, name, write):
    write(pd.DataFrame({"fee": [1, 2], "score": [0.1, 0.9], "alert": [False, True]}), name)
    before = Path(name).read_bytes()
    result = bandgate("score", FIXTURE, NEW_ROWS, "--out", name)
    assert (result.code, Path(name).read_bytes()) == (2, before)
    assert "would be lost" in result.err


def test_kept_text_is_copied_even_if_it_is_a_feature(bandgate, written):
    written.loc[:1, "secured"] = ["N/A", "yes"]
    written.assign(note="NULL").to_csv("rows.csv", sep=";", index=False)
    assert (
        bandgate("score", FIXTURE, "rows.csv", "--out", "o.csv", "--keep", "note,secured").code == 0
    )
    kept = pd.read_csv("o.csv", keep_default_na=False)
    assert kept.loc[:1, ["note", "secured"]].values.tolist() == [["NULL", "N/A"], ["NULL", "yes"]]
