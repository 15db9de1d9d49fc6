"""A registered model gives the scores that were gated: loaded, served, and without bandgate."""

import json
import os
import signal
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import requests
from mlflow import MlflowClient
from mlflow.exceptions import MlflowException
from mlflow.models import infer_signature

from bandgate.serving import load
from bandgate.state.home import home
from bandgate.steps import judge as judging
from bandgate.steps.judge import shipped_fit
from bandgate_tasks.registry import moves
from tests.end_to_end.stack import PATH, eventually, free_ports
from tests.studies import judge, new_store, rows_of
from tests.tables import payments

pytestmark = pytest.mark.slow

LEARNER = '''
import numpy as np

class Every:
    """Every feature moves the score, and so does its being a gap."""

    def fit(self, data, *, seed, out):
        (out / "fitted").touch()

    def load(self, directory):
        return lambda x: np.sin(np.nan_to_num(x, nan=-0.7) + np.arange(x.shape[1])).sum(axis=1)
'''


def awkward_rows():
    frame, rng = payments(6000), np.random.default_rng(1)
    days = pd.to_timedelta(rng.integers(900, size=len(frame)), "D")
    return frame.assign(
        visits=rng.choice([0, 1, 2, 30, -999, np.nan], len(frame)),
        branch=rng.choice(["007", "7.5", "12", "NA", None], len(frame)),
        opened=(pd.Timestamp("2020-01-01") + days).where(rng.random(len(frame)) > 0.1),
        abroad=rng.random(len(frame)) < 0.3,
        device=np.where(rng.random(len(frame)) < 0.1, frame["note"], frame["channel"]),
    )


@pytest.fixture(scope="module")
def gated(tmp_path_factory):
    """A champion's store, its raw test rows, and the scores that the gate read for them."""
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(tmp_path_factory.mktemp("serving"))
        patch.setattr(sys, "path", list(sys.path))
        Path("every_feature.py").write_text(LEARNER)
        new_store()
        every = {"learner": "every_feature:Every"}
        judged = judge(awkward_rows(), arms={"ce": every, "own": every}, read={"missing": -999})
        judged.record()
        moves.promote(home(), "payments", "", initial=True)
        fit, threshold = shipped_fit(judged.verdict, judged.fits)
        scores = np.load(fit.job.fold.store.path(judging.score_test(fit)) / "scores.npy")
        rows = awkward_rows().loc[rows_of(judged, "test").index]
        expected = pd.DataFrame({"score": scores.astype(float), "alert": scores >= threshold})
        return f"sqlite:///{home()}/mlflow.db", rows.reset_index(drop=True), expected


@pytest.fixture(scope="module")
def folder(gated):
    version = MlflowClient(gated[0], gated[0]).get_model_version_by_alias("payments", "champion")
    return Path(version.source.removeprefix("file://"))


@pytest.fixture(scope="module")
def loaded(folder):
    from mlflow import pyfunc

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(sys, "path", list(sys.path))
        return pyfunc.load_model(str(folder))


@pytest.fixture(scope="module")
def post(gated, tmp_path_factory):
    """`mlflow models serve`, started far from the study and its learner's module."""
    (port,), elsewhere = free_ports(1), tmp_path_factory.mktemp("elsewhere")
    command = "mlflow models serve -m models:/payments@champion --env-manager local --port"
    environment = os.environ | {"MLFLOW_TRACKING_URI": gated[0], "PATH": PATH}
    server = subprocess.Popen(
        [*command.split(), port], env=environment, cwd=elsewhere, start_new_session=True
    )

    def answers():
        assert server.poll() is None
        try:
            return requests.get(f"http://127.0.0.1:{port}/ping", timeout=60).ok
        except requests.ConnectionError:
            return False

    try:
        eventually(answers)
        yield lambda **body: requests.post(f"http://127.0.0.1:{port}/invocations", **body)
    finally:
        os.killpg(server.pid, signal.SIGKILL)
        server.wait()


def records(rows):
    """As a service would send them: null for a gap, 2 for 2.0, and dates as text."""
    rows = rows.assign(
        visits=rows["visits"].astype("Int64"), opened=rows["opened"].dt.strftime("%F")
    )
    return rows.astype(object).where(rows.notna(), None).to_dict("records")


def answered(response):
    assert response.ok, response.text
    return pd.DataFrame(response.json()["predictions"])


def assert_same(found, expected):
    pd.testing.assert_frame_equal(found, expected, check_exact=True)


@pytest.mark.parametrize(
    "dressed",
    [
        lambda rows: rows,
        lambda rows: rows.iloc[:, ::-1].rename(columns=str.upper).convert_dtypes(),
        lambda rows: rows.astype({"branch": "category", "a": "float32", "abroad": int}),
        lambda rows: rows.astype("str"),
        records,
    ],
)
def test_pyfunc_gives_the_gated_scores(gated, loaded, dressed):
    _, rows, expected = gated

    assert_same(loaded.predict(dressed(rows)), expected)


def test_pyfunc_keeps_the_index_and_names_what_it_cannot_read(gated, loaded):
    _, rows, expected = gated

    assert_same(loaded.predict(rows[7:2:-1]), expected[7:2:-1])
    assert loaded.predict(rows[:0]).shape == (0, 2)
    with pytest.raises(MlflowException, match="row 1: column 'a' has 'many'"):
        loaded.predict(rows.assign(a="many"))


def test_the_server_gives_the_gated_scores_in_each_of_its_formats(gated, post):
    _, rows, expected = gated
    given = records(rows)
    split = {"columns": list(rows), "data": [list(record.values()) for record in given]}
    columns = {name: [record[name] for record in given] for name in rows}

    for body in (
        {"dataframe_records": given},
        {"dataframe_split": split},
        {"instances": given},
        {"inputs": columns},
    ):
        assert_same(answered(post(json=body)), expected)
    parquet = {"Content-Type": "application/vnd.apache.parquet"}
    assert_same(answered(post(data=rows.to_parquet(), headers=parquet)), expected)


def test_one_row_at_a_time_scores_as_it_did_among_all(gated, post):
    """Alone, a null is a whole column of nulls, and the code 007 may have become the number 7."""
    _, rows, expected = gated
    for at, record in enumerate(records(rows[:30])):
        record["branch"] = {"007": 7, "7.5": 7.5, "12": 12}.get(record["branch"], record["branch"])
        found = answered(post(json={"dataframe_records": [record]}))
        assert found.iloc[0].tolist() == expected.iloc[at].tolist()


@pytest.mark.usefixtures("loaded")  # which imports the learner's module
def test_the_server_gives_reasons_when_asked_and_null_for_other_rows(gated, folder, post):
    _, rows, _ = gated
    expected = load(folder / "artifacts/pack").score(rows, reasons=2)

    response = post(json={"dataframe_records": records(rows), "params": {"reasons": 2}})

    assert_same(answered(response), expected)
    assert expected["reason_1"].notna().equals(expected["alert"])
    assert "NaN" not in response.text


def test_the_server_answers_a_missing_column_with_400(gated, post):
    response = post(json={"dataframe_records": [{"a": 1}]})

    assert (response.status_code, "no column" in response.text) == (400, True)


def test_the_model_says_what_it_takes_and_gives(gated, loaded):
    _, rows, _ = gated
    inputs = loaded.metadata.metadata["inputs"]
    scored = loaded.predict(rows[list(inputs)])

    assert [inputs[name] for name in ("visits", "opened", "device")] == ["number", "time", "text"]
    assert loaded.metadata.signature.outputs == infer_signature(scored).inputs


def test_the_model_holds_no_pickle_and_needs_no_bandgate_from_an_index(folder):
    names = [file.name for file in folder.rglob("*")]

    assert not [name for name in names if name.endswith(".pkl") or "example" in name]
    assert "bandgate" not in (folder / "requirements.txt").read_text()
    assert "bandgate/serving.py" in zipfile.ZipFile(folder / "artifacts/bandgate.zip").namelist()


def test_the_model_scores_from_its_own_copy_of_the_library(gated, folder, tmp_path):
    script = """
        import json, pathlib, sys
        sys.path[:] = [p for p in sys.path if not pathlib.Path(p, "bandgate/serving.py").exists()]
        import mlflow.pyfunc
        scores = mlflow.pyfunc.load_model(sys.argv[1]).predict(json.load(sys.stdin))["score"]
        print(json.dumps([sys.modules["bandgate"].__file__, scores.tolist()]))
    """
    _, rows, expected = gated
    command = [sys.executable, "-c", "if True:" + script, folder]
    ran = subprocess.check_output(command, input=json.dumps(records(rows)).encode(), cwd=tmp_path)

    library, scores = json.loads(ran)
    assert (".zip" in library, scores) == (True, expected["score"].tolist())
