"""A full disk, a damaged cache, and an MLflow that is down."""

import json
import os
import shutil
import signal
import socket
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import pytest
from mlflow import MlflowClient

from bandgate_tasks.locations import Unreachable, require_answer
from tests.end_to_end.faulty import Meddles
from tests.end_to_end.stack import eventually, free_ports
from tests.tables import payments, write_study

ARMS = {"new": {"learner": "tests.end_to_end.faulty:Meddles"}}


@pytest.fixture
def study(workdir, monkeypatch):
    monkeypatch.setattr(Meddles, "at_seed", {})
    return write_study(payments(), incumbent="live", arms=ARMS)


@pytest.fixture
def small_disk(services, workdir):
    """The home, on a file system of 16 MB."""
    home = workdir / ".bandgate"
    store = (home / "mlflow.db").read_bytes()
    mount = ["mount", "-t", "tmpfs", "-o", "size=16m", "tmpfs", home]
    if subprocess.run(mount, capture_output=True).returncode:
        pytest.skip("mounting a file system needs root")
    (home / "mlflow.db").write_bytes(store)
    yield home
    subprocess.run(["umount", "--lazy", home], check=True)


@contextmanager
def mlflow_server(port):
    command = [sys.executable, "-m", "mlflow", "server", "--workers", "1", "--port", port]
    command += ["--backend-store-uri", "sqlite:///.bandgate/mlflow.db"]
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    environment = os.environ | {"MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"}

    def answers():
        with suppress(Unreachable):
            return require_answer(f"http://127.0.0.1:{port}") is None

    def kill():
        with suppress(ProcessLookupError):
            os.killpg(server.pid, signal.SIGKILL)

    with subprocess.Popen(command, env=environment, start_new_session=True, **quiet) as server:
        try:
            eventually(answers)
            yield kill
        finally:
            kill()


def test_a_full_disk_is_named_and_the_run_resumes_once_there_is_room(
    bandgate, run, study, small_disk, mlflow
):
    def fill():
        (small_disk / "filler").write_bytes(bytes(shutil.disk_usage(small_disk).free - 8192))

    Meddles.at_seed[501] = fill
    full = bandgate("run", study, "--out", "out")
    assert (full.code, "the disk is full" in full.err) == (1, True), full.err
    assert json.loads(Path("out/verdict.json").read_text())["verdict"] == "INCONCLUSIVE"

    (small_disk / "filler").unlink()
    result, verdict = run(study)

    assert (result.err.count("(reused)"), verdict["verdict"]) == (2, "ADOPT")
    assert mlflow.where("attributes.status = 'RUNNING'") == []


def test_a_write_that_finds_no_room_is_no_failed_seed(bandgate, services, study):
    Meddles.at_seed[500] = lambda: Path("/dev/full").write_text("weights")
    result = bandgate("run", study)

    assert (result.code, "the disk is full" in result.err) == (1, True)
    assert bandgate("run", study).code == 0


def test_damaged_cache_entries_are_made_again(run, study):
    _, expected = run(study)
    files = sorted(path for path in Path(".bandgate/cache").rglob("*.npy"))
    for number, path in enumerate(files):
        content = path.read_bytes()
        damaged = [content[: len(content) // 2], content[:-8] + b"\x01" * 8, None][number % 3]
        path.write_bytes(damaged) if damaged else path.unlink()
    for manifest in Path(".bandgate/cache/v1/validate").rglob("manifest.json"):
        manifest.write_text("[")
    result, verdict = run(study)

    assert "(reused)" not in result.err
    assert (verdict["lift"], verdict["looks"]) == (expected["lift"], expected["looks"])


def test_pruning_keeps_what_was_used_lately_and_never_the_record(bandgate, run, study, mlflow):
    run(study)
    month_ago = time.time() - 31 * 86_400
    for manifest in Path(".bandgate/cache").rglob("manifest.json"):
        os.utime(manifest, (month_ago, month_ago))
    run(write_study(incumbent="live", seeds=2, arms=ARMS))

    assert bandgate("prune", "--dry-run").out.startswith("Would remove 2 cache entries")
    assert bandgate("prune").out.startswith("Removed 2 cache entries")
    assert bandgate("prune", "--older-than", "soon").code == 2
    assert "leaving 0 " in bandgate("prune", "--all").out
    assert [path for path in Path(".bandgate/cache").rglob("*") if path.is_file()] == []
    assert len(mlflow.where("tags.stage = 'study'")) == 2
    assert len(list(Path(".bandgate/ledger").glob("*.npz"))) == 2


@pytest.mark.parametrize("scheme", ["http", "postgresql"])
def test_mlflow_down_at_the_start_stops_the_run_before_any_work(
    bandgate, study, monkeypatch, scheme
):
    [port] = free_ports(1)
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"{scheme}://me:hunter2@127.0.0.1:{port}/runs")
    result = bandgate("run", study)

    assert result.code == 2
    assert result.err.startswith(f"error: MLflow at {scheme}://127.0.0.1:{port}/runs cannot")
    assert "hunter2" not in result.err


def test_a_server_that_accepts_and_never_answers_counts_as_down():
    with socket.create_server(("127.0.0.1", 0)) as hung, pytest.raises(Unreachable, match="Timeo"):
        require_answer(f"http://127.0.0.1:{hung.getsockname()[1]}")


def test_mlflow_down_midway_keeps_the_verdict_and_a_rerun_completes_the_record(
    bandgate, run, study, monkeypatch
):
    [port] = free_ports(1)
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"http://127.0.0.1:{port}")
    with mlflow_server(port) as kill:
        Meddles.at_seed[501] = kill
        cut_off = bandgate("run", study, "--out", "out")
    kept = json.loads(Path("out/verdict.json").read_text())
    assert (cut_off.code, kept["verdict"]) == (1, "ADOPT")
    assert "The verdict is ADOPT, and is kept in" in cut_off.err
    assert Path("out/report.html").is_file()

    with mlflow_server(port):
        result, verdict = run(study)
        client = MlflowClient(f"http://127.0.0.1:{port}")
        parent = client.get_run(verdict["mlflow_run_id"]).info
        runs = client.search_runs([parent.experiment_id])
        files = {artifact.path for artifact in client.list_artifacts(parent.run_id)}
        candidate = client.get_model_version_by_alias("payments", "candidate")

    assert (result.code, result.err.count("(reused)")) == (0, 4)
    assert (verdict["lift"], verdict["looks"]) == (kept["lift"], kept["looks"])
    assert {each.info.status for each in runs} == {"FINISHED", "KILLED"}
    assert sum(each.data.tags.get("mlflow.parentRunId") == parent.run_id for each in runs) == 4
    assert files == {"verdict.json", "report.html", "study.yaml", "model"}
    assert candidate.run_id == parent.run_id
