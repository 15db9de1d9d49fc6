"""Tables in a real PostgreSQL and an S3-compatible server, and where their credentials go."""

import json
import logging
import os
import socket
import traceback
from pathlib import Path
from urllib.parse import quote

import pandas as pd
import pytest
import sqlalchemy
import yaml
from moto.server import ThreadedMotoServer
from pandas.testing import assert_frame_equal
from pyarrow import fs

from bandgate import BandgateError, read_table
from bandgate.core.log import log
from tests.end_to_end import stack as compose
from tests.programs import require
from tests.tables import payments

MODELS = Path(__file__).parents[1] / "fixtures" / "format-1"
KEY, SECRET, REGION = "dummy-key-id", "dummy-passw0rd", "us-east-1"
ALL = "select * from payments order by note"
COMPARED = (
    "--label",
    "fraud",
    "--baseline",
    "live",
    "--challenger",
    "a",
    "--budget",
    "5%",
    "--json",
)

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("workdir")]


@pytest.fixture(scope="module")
def rows():
    return payments(4000).sort_values("note", ignore_index=True)


@pytest.fixture(scope="module")
def warehouse(tmp_path_factory, rows):
    """The URL of a database that holds the rows. Its password holds `@`, `/` and `passw0rd`."""
    require(compose.POSTGRES, "PostgreSQL was not found. Install Debian's `postgresql`.")
    stack = compose.Stack(tmp_path_factory.mktemp("warehouse"))
    login = f"bandgate:{quote(compose.DATABASE_PASSWORD, safe='')}"
    url = f"postgresql://{login}@127.0.0.1:{stack.ports['5432']}/postgres"
    with stack.postgres():
        rows.to_sql("payments", writer(url), index=False, method="multi")
        yield url


def writer(url):
    return sqlalchemy.create_engine(
        url.replace(":", "+psycopg2:", 1), poolclass=sqlalchemy.NullPool
    )


@pytest.fixture(scope="module")
def put():
    """Stores an object. Every client is held to this server, with dummy keys."""
    server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    endpoint = f"http://127.0.0.1:{server.get_host_and_port()[1]}"
    with pytest.MonkeyPatch.context() as patch:
        for name in [name for name in os.environ if name.startswith("AWS_")]:
            patch.delenv(name)
        for name, value in {
            "ACCESS_KEY_ID": KEY,
            "SECRET_ACCESS_KEY": SECRET,
            "REGION": REGION,
            "DEFAULT_REGION": REGION,
            "ENDPOINT_URL": endpoint,
            "EC2_METADATA_DISABLED": "true",
            "CONFIG_FILE": os.devnull,
            "SHARED_CREDENTIALS_FILE": os.devnull,
        }.items():
            patch.setenv(f"AWS_{name}", value)
        store = fs.S3FileSystem(
            access_key=KEY,
            secret_key=SECRET,
            region=REGION,
            endpoint_override=endpoint,
            allow_bucket_creation=True,
        )
        store.create_dir("lake")

        def put(key, content):
            with store.open_output_stream(f"lake/{key}", compression=None) as stored:
                stored.write(content)
            return f"s3://lake/{key}"

        try:
            yield put
        finally:
            server.stop()


@pytest.fixture
def closed_port():
    """A loopback port that is ours, and on which nothing listens."""
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield held.getsockname()[1]


@pytest.mark.parametrize("scheme", ["postgresql", "postgres", "postgresql+psycopg2"])
def test_postgresql_gives_the_table_of_a_file(warehouse, rows, scheme):
    rows.to_parquet("rows.parquet")
    query = "select * from payments where note like 's%' and ':x' <> '' order by note; -- all"

    found = read_table(warehouse.replace("postgresql", scheme), query)

    assert_frame_equal(found, read_table("rows.parquet"), check_exact=True)


@pytest.mark.parametrize("scheme", ["postgresql", "postgresql+psycopg2"])
def test_postgresqls_own_types(warehouse, scheme):
    query = """select 1.500::numeric as amount, 12345678901234567890::numeric as id, '007' as code,
        12::numeric as whole, null::numeric as empty, true as flag, array[1] as list,
        'a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11'::uuid as uuid, interval '1 day 1 hour' as age,
        timestamptz '2026-01-01 12:00+02' as zoned, date '2026-01-02' as day"""

    [found] = read_table(warehouse.replace("postgresql", scheme), query).to_dict("records")

    assert pd.isna(found.pop("empty"))
    assert found == {
        "amount": 1.5,
        "id": "12345678901234567890",
        "code": "007",
        "whole": 12,
        "flag": 1,
        "uuid": "a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11",
        "age": 90_000,
        "zoned": pd.Timestamp(2026, 1, 1, 10),
        "day": pd.Timestamp(2026, 1, 2),
    }


@pytest.mark.parametrize("scheme", ["postgresql", "postgresql+psycopg2"])
@pytest.mark.parametrize(
    ("query", "cause"),
    [
        ("select nope from payments", "nope"),
        ("select 1 / (90000 - n) from generate_series(1, 99999) n", "division by zero"),
        (
            "with gone as (delete from payments returning *) select * from gone",
            "read-only|data-mod",
        ),
    ],
)
def test_a_failing_query_gives_no_rows_and_changes_none(warehouse, rows, scheme, query, cause):
    with pytest.raises(BandgateError, match=cause):
        read_table(warehouse.replace("postgresql", scheme), query)

    assert read_table(warehouse, "select count(*) from payments").squeeze() == len(rows)


def test_money_is_not_taken_for_cents(warehouse):
    with pytest.raises(BandgateError, match=r"'fee'.*numeric"):
        read_table(warehouse, "select 1.5::money as fee")


@pytest.mark.parametrize("scheme", ["postgresql", "postgresql+psycopg2"])
def test_no_refusal_or_its_traceback_holds_the_password(warehouse, closed_port, scheme):
    url = warehouse.replace("postgresql", scheme)
    port = str(sqlalchemy.make_url(url).port)
    for wrong, cause in (
        (url.replace("db%40", ""), "authentication failed"),
        (url.replace(port, str(closed_port)), "refused"),
        (url.replace(port, "port"), "port"),
    ):
        with pytest.raises(BandgateError, match=cause) as refused:
            read_table(wrong, ALL)
        assert refused.value.__context__ is None
        assert "passw0rd" not in "".join(traceback.format_exception(refused.value))


def test_an_object_and_a_partitioned_prefix_give_the_tables_of_files(put, rows):
    rows.to_csv("rows.csv.gz", index=False)
    for fraud, part in rows.groupby("fraud"):
        file = Path(f"parts/fraud={fraud}/part 0.parquet")
        file.parent.mkdir(parents=True)
        part.drop(columns="fraud").to_parquet(file, index=False)
        put(file.as_posix(), file.read_bytes())
    put("parts/_SUCCESS", b"")
    put("parts-old/other.csv", b"a\n1\n")

    url = put("an export.csv.gz", Path("rows.csv.gz").read_bytes())

    assert_frame_equal(read_table(url), read_table("rows.csv.gz"))
    for prefix in ("s3://lake/parts", "s3://lake/parts/"):
        assert_frame_equal(read_table(prefix), read_table("parts"))


def test_what_a_store_lacks_or_cannot_give_is_named_by_its_url(put, rows, closed_port, monkeypatch):
    put("delta/_delta_log/0.json", b"{}")
    put("delta/0.parquet", rows.to_parquet())
    put("texts/a.csv", b"a\n1\n")
    for url, cause in (
        ("s3://lake/nothing.csv", "no such object"),
        ("s3://pond/nothing.csv", "no such object"),
        ("s3://lake/delta", "Delta"),
        ("s3://lake/texts", "only Parquet"),
        (put("cut.parquet", rows.to_parquet()[:999]), "damaged"),
    ):
        with pytest.raises(BandgateError, match=f"^{url}: .*{cause}"):
            read_table(url)
    monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{closed_port}")
    with pytest.raises(BandgateError, match="endpoint") as refused:
        read_table(f"s3://{KEY}:{SECRET}@lake/cut.parquet")
    assert "dummy" not in str(refused.value)


def test_score_reads_an_object_and_writes_none(bandgate, put):
    url = put("today.csv", (MODELS / "new-rows.csv").read_bytes())

    assert bandgate("score", MODELS / "trees", url, "--out", "a.csv").code == 0
    assert bandgate("score", MODELS / "trees", url, "--out", "s3://lake/a.csv").code == 2

    assert_frame_equal(pd.read_csv("a.csv"), pd.read_csv(MODELS / "trees-scores.csv"), atol=1e-5)


def test_init_names_the_variable_that_held_the_url(bandgate, warehouse, monkeypatch):
    monkeypatch.setenv("WAREHOUSE_URL", warehouse)

    assert bandgate("init", warehouse, "--query", ALL, "--label", "fraud").code == 0

    written = yaml.safe_load(Path("study.yaml").read_text())
    assert written["data"] == {"url": "${WAREHOUSE_URL}", "query": ALL}


def test_every_command_works_and_nothing_that_it_leaves_holds_a_credential(
    bandgate,
    services,
    warehouse,
    put,
    workdir,
    with_prefect,
    prefect_home,
    mlflow,
    monkeypatch,
    tmp_path_factory,
    capfd,
):
    from bandgate_flows.deployed import deployed

    tested = put("test.parquet", payments(2000, seed=1).to_parquet())
    study = tmp_path_factory.mktemp("own") / "study.yaml"  # the one file that may hold them
    keys = {"name": "cards", "label": "fraud", "budget": "4%", "seeds": 1, "trials": 1}
    keys |= {"incumbent": "live", "exclude": "note", "arms": {"trees": {"learner": "lightgbm"}}}
    keys |= {
        "data": {"url": warehouse, "query": ALL},
        "test": tested.replace("//", f"//{KEY}:{SECRET}@"),
    }
    study.write_text(yaml.safe_dump(keys))
    queried = (warehouse, "--query", ALL)

    results = [
        bandgate("init", *queried, "--label", "fraud"),
        bandgate("check", study),
        bandgate("run", study, "--out", "out", "--json"),
        bandgate("score", "out", *queried, "--out", "alerts.csv", "--reasons", 1),
        bandgate("compare", *queried, *COMPARED, "--out", "compared"),
    ]
    assert [result.code for result in results[:4]] == [0, 0, 0, 0], results
    assert json.loads(results[4].out)["lift"]

    # A scheduled run sees the rows that came since, and a failed one logs why.
    payments(500, seed=2).to_sql("payments", writer(warehouse), index=False, if_exists="append")
    monkeypatch.setenv("BANDGATE_HOME", str(workdir / ".bandgate"))
    monkeypatch.setenv("WAREHOUSE_URL", warehouse)
    monkeypatch.setattr(log, "handlers", list[logging.Handler]())
    study.write_text(yaml.safe_dump(keys | {"data": {"url": "${WAREHOUSE_URL}", "query": ALL}}))
    parameters = ("cards", str(study), str(workdir / ".bandgate"), str(workdir))
    later = deployed(*parameters, return_state=True).result().verdict
    monkeypatch.setenv("WAREHOUSE_URL", warehouse.replace("db%40", ""))
    failed = deployed(*parameters, return_state=True)
    assert sum(later.rows.values()) == sum(json.loads(results[2].out)["rows"].values()) + 500
    assert "authentication failed" in failed.message

    files = [file for folder in (workdir, prefect_home) for file in folder.rglob("*")]
    stored = {file: file.read_bytes() for file in files if file.is_file()}
    stored["printed"] = repr([results, capfd.readouterr()]).encode()
    for place, shown in (
        ("mlflow.db", b"${URL_PASSWORD}"),
        ("prefect.db", b"authentication failed"),
    ):
        assert any(shown in content for file, content in stored.items() if place in str(file))
    for secret in (b"passw0rd", KEY.encode()):
        assert [place for place, content in stored.items() if secret in content] == []
    assert mlflow.where("tags.stage = 'study'")[0].inputs.dataset_inputs
    assert not list(workdir.glob(".bandgate/cache/v1/remote/*/rows"))
