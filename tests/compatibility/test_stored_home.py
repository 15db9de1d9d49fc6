"""A home of release 0.1.0 after two looks: version 1 is champion, and version 2 the candidate."""

import json
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import mlflow
import pandas as pd
import pytest

from tests.compatibility.stored import NEW_ROWS, ORDERS, RELEASE, assert_scores, keys, unpack
from tests.versions import QUESTION_MARK

pytestmark = pytest.mark.slow


@pytest.fixture
def client(workdir):
    unpack("home")
    with closing(sqlite3.connect(".bandgate/mlflow.db")) as store:
        store.execute("PRAGMA synchronous = OFF")
        store.executescript(Path("mlflow.sql").read_text())
    uri = f"sqlite:///{workdir}/.bandgate/mlflow.db"
    return mlflow.MlflowClient(uri, registry_uri=uri)


def champions_scores(bandgate):
    result = bandgate("score", "orders", NEW_ROWS, "--out", "now.csv")
    assert result.code == 0, result.err
    return pd.read_csv("now.csv")


def test_the_champion_scores_as_it_did_by_name_and_through_mlflow(bandgate, client):
    served = mlflow.pyfunc.load_model(
        client.get_model_version_by_alias("orders", "champion").source
    )

    assert_scores(champions_scores(bandgate), "champion.csv")
    assert_scores(served.predict(pd.read_parquet(RELEASE / "new-rows.parquet")), "champion.csv")


def test_the_environment_names_the_registry(bandgate, client, monkeypatch):
    monkeypatch.setenv("BANDGATE_HOME", "empty")
    monkeypatch.setenv("MLFLOW_TRACKING_URI", client.tracking_uri)

    assert_scores(champions_scores(bandgate), "champion.csv")


@pytest.mark.parametrize("how", [shutil.move, shutil.copytree])
def test_the_home_works_in_another_place(bandgate, client, monkeypatch, how):
    how(".bandgate", place := f"else where{QUESTION_MARK}")
    monkeypatch.setenv("BANDGATE_HOME", place)
    assert bandgate("promote", "orders").code == 0
    shutil.rmtree(".bandgate", ignore_errors=True)

    assert_scores(champions_scores(bandgate), "candidate.csv")


def test_the_candidate_is_promoted_and_rolled_back(bandgate, client, monkeypatch):
    monkeypatch.setenv("LOGNAME", "grace")

    assert bandgate("promote", "orders", "--reason", "better").code == 0
    assert_scores(champions_scores(bandgate), "candidate.csv")
    assert bandgate("rollback", "orders", "--reason", "worse").code == 0
    assert_scores(champions_scores(bandgate), "champion.csv")

    tags = client.get_registered_model("orders").tags
    moves = [json.loads(tags[f"history.0000{number}"]) for number in (1, 2, 3)]
    assert [(m["action"], m["version"], m["previous"], m["who"], m["why"]) for m in moves] == [
        ("promote", 1, None, "ada", "signed off"),
        ("promote", 2, 1, "grace", "better"),
        ("rollback", 1, 2, "grace", "worse"),
    ]
    assert all(move["when"] for move in moves)
    for version, verb in (("2", "promoted"), ("1", "restored")):
        tags = client.get_model_version("orders", version).tags
        assert (tags[f"{verb}_by"], f"{verb}_at" in tags, f"{verb}_because" in tags) == (
            "grace",
            True,
            True,
        )


@pytest.mark.parametrize(("rows", "number"), [(slice(-1000, None), 3), (slice(1000), 1)])
def test_the_ledger_counts_its_looks_against_the_same_rows_only(bandgate, client, rows, number):
    pd.read_parquet(ORDERS)[rows].to_parquet("rows.parquet")
    flags = "--label fraud --baseline live --challenger new --budget 10% --json"

    assert (
        json.loads(bandgate("compare", "rows.parquet", *flags.split()).out)["looks"]["number"]
        == number
    )


def test_the_study_runs_again_as_a_replay_into_its_old_folder(client):
    then = json.loads(Path("out/verdict.json").read_text())
    command = [Path(sys.executable).with_name("bandgate"), "run", "study.yaml", "--out", "out"]
    done = subprocess.run(command, capture_output=True, text=True, timeout=300)
    now = json.loads(Path("out/verdict.json").read_text())

    assert done.returncode == 0, done.stderr
    assert (now["looks"]["number"], now["champion_version"]) == (2, 1)
    for key in ("verdict", "baseline", "challenger", "rows", "positives", "spans"):
        assert now[key] == then[key]
    assert now["lift"] == pytest.approx(then["lift"], abs=0.005)
    assert keys(then) <= keys(now)
    for name in ("report.html", "study.yaml", "model/model.json", "model/encoding.json"):
        assert Path("out", name).is_file()

    old, new = (client.get_run(verdict["mlflow_run_id"]) for verdict in (then, now))
    assert old.info.run_id != new.info.run_id
    assert old.data.metrics.keys() <= new.data.metrics.keys()
    assert {"stage", "verdict", "check/leaks", "prefect_flow_run"} <= new.data.tags.keys()
    tags = client.get_model_version_by_alias("orders", "candidate").tags
    assert {"gated", "arm", "threshold", "baselines"} <= tags.keys()
    assert tags["verdict_run_id"] == now["mlflow_run_id"]
