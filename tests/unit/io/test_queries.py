"""Queries on SQLite and DuckDB files give what a file of the same rows gives."""

import json
import signal
import sqlite3
import sys
from contextlib import closing, suppress
from pathlib import Path

import duckdb
import pandas as pd
import pytest
import yaml
from pandas.testing import assert_frame_equal

import bandgate as library
from bandgate import BandgateError, read_table
from bandgate.io import databases, limits
from bandgate.state.home import home
from bandgate.state.store import Store
from bandgate.steps import snapshots
from bandgate.steps.load import Sources
from bandgate.steps.snapshots import fetched
from bandgate.study.files import load_study

MODELS = Path(__file__).parents[2] / "fixtures" / "format-1"
ENDLESS = "with recursive n(x) as (select 1 union all select x + 1 from n)"
ALL = "select * from payments"

pytestmark = pytest.mark.usefixtures("workdir")


def sqlite(script="", **frames):
    with closing(sqlite3.connect("cards.sqlite")) as connection:
        for name, frame in frames.items():
            frame.to_sql(name, connection, index=False)
        connection.executescript(script)
    return "cards.sqlite"


def duck(script="select 1", **frames):
    with duckdb.connect("cards.duckdb") as connection:
        for name, frame in frames.items():
            connection.from_df(frame).create(name)
        connection.execute(script)
    return "cards.duckdb"


@pytest.fixture(params=[sqlite, duck])
def database(request):
    return request.param


@pytest.fixture
def payments(payments):
    payments = payments.astype({"eur": float})
    payments.to_parquet("payments.parquet")
    return payments


def snapshots_kept():
    return [file.name for file in home().glob("cache/v1/remote/*/rows/*")]


def test_a_query_gives_the_table_that_a_file_gives(database, payments):
    found = read_table(database(payments=payments), ALL + "; -- all of it\n")

    assert_frame_equal(found, read_table("payments.parquet"), check_dtype=False)
    assert found["created"].dtype.kind == "M"
    assert snapshots_kept() == []


def test_compare_gives_the_verdict_of_the_file(bandgate, database, payments):
    flags = "--label fraud --baseline live --challenger eur --budget 20% --time created --json"

    queried = bandgate("compare", database(payments=payments), "--query", ALL, *flags.split())
    filed = bandgate("compare", "payments.parquet", *flags.split())

    assert queried.code == filed.code != 2
    assert json.loads(queried.out)["lift"] == json.loads(filed.out)["lift"] is not None


def test_score_gives_the_scores_of_the_file(bandgate, database):
    url = f"{'sqlite' if database is sqlite else 'duckdb'}:///" + database(
        today=pd.read_csv(MODELS / "new-rows.csv")
    )

    bandgate("score", MODELS / "trees", url, "--query", "select * from today", "--out", "a.csv")

    assert_frame_equal(pd.read_csv("a.csv"), pd.read_csv(MODELS / "trees-scores.csv"), atol=1e-5)


@pytest.mark.slow
def test_init_drafts_a_study_that_runs_the_query_from_its_own_folder(bandgate, database, payments):
    file = database(payments=payments)

    assert bandgate("init", file, "--query", ALL, "--label", "fraud", "--out", "cards").code == 0

    written = yaml.safe_load(Path("cards/study.yaml").read_text())
    assert (written["name"], written["time"]) == ("payments", "created")
    assert written["data"] == {"url": f"../{file}", "query": ALL}
    with fetched(load_study("cards")) as study:
        assert len(read_table(Path(study.data))) == len(payments)


@pytest.mark.parametrize(("database", "kind"), [(sqlite, "SQLite"), (duck, "DuckDB")])
def test_a_database_given_as_a_table_is_named_with_how_to_query_it(payments, database, kind):
    with pytest.raises(BandgateError, match=f"{kind} database.*--query.*url: cards"):
        read_table(database(payments=payments))


def test_sqlites_types_may_change_from_row_to_row(monkeypatch):
    monkeypatch.setattr(databases, "_ROWS_FETCHED", 2)
    rows = [(None, 1, 1.5, "12", 2**60 + at) for at in range(4)]
    rows += [(7, 2.5, "", "13", None), (8, 3, "4", "13", 1)]
    values = ", ".join(str(row).replace("None", "null") for row in rows)
    file = sqlite(f"create table t (late, wider, blanks, zip, id); insert into t values {values}")

    found = read_table(file, "select * from t").astype(object).fillna("-")

    assert found.iloc[-3:].to_dict("list") == {
        "late": ["-", 7, 8],
        "wider": [1, 2.5, 3],
        "blanks": [1.5, "-", 4],
        "zip": ["12", "13", "13"],
        "id": [str(2**60 + 3), "-", "1"],
    }


def test_an_imported_csv_file_has_its_numbers_inferred(payments):
    text = payments[["eur", "channel", "fraud"]].astype("str")

    found = read_table(sqlite(payments=text), ALL)

    assert_frame_equal(found, read_table("payments.parquet")[list(text)])


def test_duckdbs_own_types():
    query = """select 1.50 as decimal, 'a'::enum('a') as enum, sum(2) as huge, [1] as list,
        interval 90 minute as age, timestamptz '2026-01-01 12:00:00+02' as zoned"""

    assert read_table("duckdb://", query).to_dict("records") == [
        {"decimal": 1.5, "enum": "a", "huge": 2, "age": 5400, "zoned": pd.Timestamp(2026, 1, 1, 10)}
    ]


@pytest.mark.parametrize(
    ("query", "cause"),
    [
        ("select * from paymnts", "paymnts"),
        ("select live, eur from payments", "'fraud'"),
        ("select *, eur as eur from payments", "eur"),
        ("delete from payments", "read.?only"),
        (" ", "query"),
    ],
)
@pytest.mark.slow
def test_a_bad_query_is_refused_and_changes_nothing(bandgate, database, payments, query, cause):
    if database is duck and "as eur" in query:
        query = "select nothing(eur) from payments"  # DuckDB renames a second column by itself
        cause = "nothing"
    file = database(payments=payments)
    flags = "--label fraud --baseline live --challenger eur --budget 20%"

    result = bandgate("compare", file, "--query", query, *flags.split())

    assert result.code == 2
    assert pd.Series([result.err]).str.contains(cause).item(), result.err
    assert ".bandgate" not in result.err
    assert (len(read_table(file, ALL)), snapshots_kept()) == (len(payments), [])


def test_no_rows_still_have_their_columns(database, payments):
    assert list(read_table(database(payments=payments), ALL + " where false")) == list(payments)


@pytest.mark.parametrize(
    ("location", "query", "cause"),
    [
        ("sqlite:///cards.db", ALL, "no file.*cards.db"),
        ("cards.db", ALL, "neither"),
        ("${NO_SUCH_URL}", ALL, "NO_SUCH_URL is not set"),
        ("sqlite://", None, "needs `query`"),
        ("nosuchbase://", ALL, "nosuchbase needs a driver"),
    ],
)
def test_what_cannot_be_opened_is_refused_and_not_created(location, query, cause):
    with pytest.raises(BandgateError, match=cause):
        read_table(location, query)

    assert not Path("cards.db").exists()


@pytest.mark.parametrize(
    ("url", "module", "extra"),
    [
        ("duckdb://", "duckdb", "duckdb"),
        ("postgresql://127.0.0.1:1/x", "adbc_driver_postgresql.dbapi", "postgres"),
    ],
)
def test_a_missing_driver_names_its_extra(monkeypatch, url, module, extra):
    monkeypatch.setitem(sys.modules, module, None)

    with pytest.raises(BandgateError, match=rf"bandgate\[{extra}\]"):
        read_table(url, ALL)


@pytest.mark.parametrize(("limit", "said"), [("MAX_ROWS", "1,000 rows"), ("MAX_TEXT_BYTES", "GiB")])
def test_an_endless_result_is_refused_at_the_limit(monkeypatch, limit, said):
    monkeypatch.setattr(limits, limit, 1000)

    with pytest.raises(BandgateError, match=said):
        read_table("sqlite://", f"{ENDLESS} select x, 'text' y from n")


def test_ctrl_c_ends_a_query_that_gives_no_row():
    earlier = signal.signal(signal.SIGVTALRM, signal.default_int_handler)
    signal.setitimer(signal.ITIMER_VIRTUAL, 0.2, 5)
    try:
        with pytest.raises(KeyboardInterrupt):
            read_table("sqlite://", f"{ENDLESS} select count(*) from n")
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        signal.signal(signal.SIGVTALRM, earlier)


class TestSnapshots:
    @pytest.fixture(autouse=True)
    def growing(self, workdir):
        data = {"url": sqlite("create table t (x)"), "query": "select * from t"}
        self.study = load_study({"data": data, "label": "x", "budget": "1%"})

    def rows_seen(self, ending=None, **how):
        """Add a row, and start a run that ends in this error."""
        sqlite("insert into t values (1)")
        with suppress(ending or ()), fetched(self.study, **{"run": "one"} | how) as study:
            seen = len(read_table(Path(study.data)))
            if ending:
                raise ending
        return seen

    @pytest.mark.parametrize("ending", [KeyboardInterrupt, MemoryError])
    def test_a_resumed_run_sees_the_same_rows_and_the_next_new_ones(self, ending):
        assert [self.rows_seen(ending), self.rows_seen(), self.rows_seen()] == [1, 1, 3]
        assert snapshots_kept() == []

    @pytest.mark.parametrize("how", [{"fresh": True}, {"run": "two"}, {"run": None}])
    def test_any_other_run_sees_new_rows(self, how):
        assert [self.rows_seen(KeyboardInterrupt), self.rows_seen(**how)] == [1, 2]

    def test_refused_rows_are_read_again(self):
        assert [self.rows_seen(BandgateError), self.rows_seen()] == [1, 2]

    def test_old_rows_are_read_again(self, monkeypatch):
        monkeypatch.setattr(snapshots, "RESUMED_WITHIN", 0)

        assert [self.rows_seen(KeyboardInterrupt), self.rows_seen()] == [1, 2]

    def test_a_live_runs_rows_are_neither_shared_nor_pruned(self):
        with fetched(self.study, run="one") as study:
            before = Sources.of(study)
            assert self.rows_seen() == 1
            Store(home()).prune(float("inf"))
            assert Sources.of(study) == before


@pytest.mark.slow
def test_python_runs_a_query_to_the_frames_verdict_and_hashes_equal_rows_alike(payments):
    study = {"label": "fraud", "budget": "20%", "incumbent": "live", "seeds": 1, "trials": 1}
    study |= {"arms": {"trees": {"learner": "lightgbm"}}, "time": "created"}
    query = {"url": duck(payments=payments), "query": ALL}

    first, of_frame = library.run(study, query), library.run(study, payments)
    again = library.run(study | {"data": query})

    assert first.verdict.lift.value == of_frame.verdict.lift.value
    assert first.verdict.provenance["data_sha256"] == again.verdict.provenance["data_sha256"]
    assert yaml.safe_load((first.folder / "study.yaml").read_text())["data"]["query"] == ALL
