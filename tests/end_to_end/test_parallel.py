"""Fits side by side, in worker processes and on a real Dask cluster."""

import os
import signal
import subprocess
import sys
import threading
from contextlib import ExitStack
from pathlib import Path

import psutil
import pytest

from tests.end_to_end.faulty import stalled
from tests.end_to_end.stack import eventually, free_ports
from tests.tables import QUICK_ARMS, payments, write_study

ARMS = QUICK_ARMS | {"lightgbm": {"learner": "lightgbm"}}
MINE = "from tests.end_to_end.faulty import Noisy\n\nclass Mine(Noisy):\n    {}"


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    """A scheduler's address, once two single-threaded worker processes have joined it."""
    from distributed import Client

    folder, [port] = tmp_path_factory.mktemp("dask"), free_ports(1)
    address, dask = f"tcp://127.0.0.1:{port}", str(Path(sys.executable).with_name("dask"))
    local = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
    worker = [dask, "worker", address, "--nthreads", "1", "--no-nanny", *local]
    with ExitStack() as running, (folder / "log").open("wb") as log:
        for command in ([dask, "scheduler", "--port", port, *local], worker, worker):
            process = subprocess.Popen(command, cwd=folder, stdout=log, stderr=log)
            running.callback(running.enter_context(process).kill)
        with Client(address, timeout=120, set_as_default=False) as client:
            client.wait_for_workers(2, timeout=120)
        yield address


def numbers(verdict):
    arms = {name: (arm["seeds"], arm["settings"]) for name, arm in verdict["arms"].items()}
    return [arms, *(verdict[key] for key in ("verdict", "lift", "shipped", "looks"))]


def fitting_processes():
    family = psutil.Process().children(recursive=True)
    living = [each for each in family if each.status() != psutil.STATUS_ZOMBIE]
    ours = psutil.Process().cmdline()  # which a forked worker keeps
    return [e for e in living if "bandgate_tasks.workers" in e.cmdline() or e.cmdline() == ours]


def stalling_study(folder):
    Path("stall").touch()
    arms = {"new": {"learner": "tests.end_to_end.faulty:Stalls", "with": {"folder": str(folder)}}}
    return write_study(payments(), incumbent="live", arms=arms)


def once_two_fits_stall(folder, kill):
    def meddle():
        try:
            eventually(lambda: len(stalled(folder)) == 2)
            kill(psutil.Process(stalled(folder)[0]))
        finally:
            (folder / "stall").unlink()

    threading.Thread(target=meddle, daemon=True).start()


def test_workers_and_dask_give_a_sequential_runs_numbers(run, mlflow, cluster):
    study = write_study(payments(), arms=ARMS, seeds=2)
    _, expected = run(study, "--workers", 1)

    for flags in (["--workers", 2], ["--dask", cluster]):
        result, verdict = run(study, "--fresh", *flags)

        assert "(reused)" not in result.err
        assert numbers(verdict) == numbers(expected)
        assert len(mlflow.children(verdict["mlflow_run_id"])) == 9
        assert fitting_processes() == []


def test_the_fit_of_a_worker_that_dies_goes_to_another(run, workdir):
    study = stalling_study(workdir)
    once_two_fits_stall(workdir, psutil.Process.kill)
    result, verdict = run(study, "--workers", 2)

    assert "warning: the worker on fit new seed" in result.err
    assert numbers(verdict) == numbers(run(study, "--fresh")[1])


@pytest.mark.parametrize(
    ("learner", "message"),
    [
        ("tests.end_to_end.faulty:Dies", "error: fit new trial 1 ended its worker 3 times"),
        ("tests.learners:Broken", "crash: RuntimeError: cannot fit"),
    ],
)
def test_a_fit_that_cannot_end_well_fails_the_run(
    with_prefect, bandgate, services, mlflow, learner, message
):
    study = write_study(payments(), incumbent="live", arms={"new": {"learner": learner}})
    result = bandgate("run", study, "--workers", 2)

    assert (result.code, message in result.err) == (1, True), result.err
    assert [each.info.status for each in mlflow.where("tags.stage = 'study'")] == ["FAILED"]
    assert fitting_processes() == []


def test_dask_workers_use_todays_code_of_a_module_beside_the_study(run, cluster):
    study = write_study(payments(), incumbent="live", arms={"new": {"learner": "edited:Mine"}})
    Path("edited.py").write_text(MINE.format("pass"))
    assert run(study, "--dask", cluster)[1]["verdict"] == "ADOPT"

    Path("edited.py").write_text(MINE.format("load = lambda *_: lambda rows: rows[:, 0] * 0"))
    assert run(study, "--dask", cluster)[1]["verdict"] != "ADOPT"


def test_the_fit_of_a_dask_worker_that_dies_goes_to_the_other(with_prefect, run, cluster, workdir):
    study = stalling_study(workdir)
    once_two_fits_stall(workdir, lambda fit: os.kill(fit.ppid(), signal.SIGKILL))
    _, verdict = run(study, "--dask", cluster)

    assert len(stalled(workdir)) == 2
    assert numbers(verdict) == numbers(run(study, "--fresh")[1])


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--workers", 0], "--workers is '0'"),
        (["--workers", 2, "--dask", "tcp://127.0.0.1:1"], "Leave out --workers"),
        (["--dask", "nonsense://127.0.0.1:1"], "No Dask scheduler answers"),
    ],
)
def test_a_bad_choice_of_workers_is_refused(bandgate, services, flags, message):
    result = bandgate("run", write_study(payments()), *flags)

    assert (result.code, message in result.err) == (2, True), result.err
