"""Runs that are interrupted or killed, and runs that race."""

import json
import os
import signal
import time
from pathlib import Path

import numpy as np
import pytest

from tests.end_to_end.faulty import stalled
from tests.end_to_end.processes import OUR_WORDS, processes_in, started, without_prefect
from tests.end_to_end.stack import eventually
from tests.tables import payments, write_study

RUNNING = "attributes.status = 'RUNNING'"


@pytest.fixture
def study(workdir):
    arms = {"new": {"learner": "tests.end_to_end.faulty:Stalls", "with": {"folder": str(workdir)}}}
    return write_study(payments(), name=workdir.name, incumbent="live", arms=arms)


def decision(verdict):
    return [verdict[key] for key in ("verdict", "lift", "shipped", "looks")]


def unfinished_flow_runs(study_name):
    from prefect import get_client

    with get_client(sync_client=True) as client:
        runs = [run for run in client.read_flow_runs() if study_name in run.name]
    assert runs
    return [run.name for run in runs if not run.state.is_final()]


def test_a_run_killed_at_each_stage_in_turn_resumes_to_the_same_verdict(
    with_prefect, run, mlflow, workdir
):
    rows = np.arange(12_000)
    table = payments().assign(card=rows % 300, at=np.datetime64("2026-01-01") + rows // 100)
    arms = {"new": {"learner": "tests.end_to_end.faulty:Noisy", "history": True}}
    keys = {"time": "at", "folds": 2, "history": {"by": "card", "windows": "7d"}, "seeds": 1}
    study = write_study(table, name=workdir.name, incumbent="live", arms=arms, **keys)
    for stage in ("Validating", "Splitting", "[3/8] new", "Scoring the test", "Writing"):
        with started("run", study, "--out", "out") as command:
            next(line for line in command.stderr if line.startswith(stage))
            command.kill()
        assert command.returncode == -signal.SIGKILL
    assert mlflow.where(RUNNING)
    assert unfinished_flow_runs(workdir.name)

    result, resumed = run(study)

    assert result.err.count("(reused)") == 9
    assert mlflow.where(RUNNING) == []
    assert unfinished_flow_runs(workdir.name) == []
    assert len(mlflow.where("tags.stage = 'study' and attributes.status = 'KILLED'")) == 5
    assert list(Path(".bandgate/running").glob("*.run")) == []
    assert decision(resumed) == decision(run(study, "--fresh")[1])
    assert (resumed["verdict"], resumed["looks"]["number"]) == ("ADOPT", 1)


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_no_busy_worker_outlives_the_run(bandgate, services, study, mlflow, workdir, ending):
    Path("stall").touch()
    with started("run", study, "--out", "out", "--workers", 2, env=without_prefect()) as command:
        eventually(lambda: len(stalled(workdir)) == 2 or command.poll() is not None)
        # From Python 3.14, multiprocessing starts a tracker for any library's lock.
        assert sum("resource_tracker" not in each[-1] for each in processes_in(workdir)) == 3
        assert bandgate("prune", "--all").code == 0
        assert len(list(Path(".bandgate/cache/v1/fit").glob("*/manifest.json"))) == 1
        assert [each.info.status for each in mlflow.where("tags.stage = 'study'")] == ["RUNNING"]
        os.killpg(command.pid, ending)
        said = [line for line in command.stderr if not line.startswith(OUR_WORDS)]
        command.wait()

    if ending == signal.SIGKILL:
        eventually(lambda: processes_in(workdir) == [], seconds=20)
        assert bandgate("prune").code == 0
    else:
        assert processes_in(workdir) == []
        assert (command.returncode, [line.split(".")[0] for line in said]) == (130, ["Interrupted"])
        assert '"verdict": "INCONCLUSIVE"' in Path("out/verdict.json").read_text()
    assert [each.info.status for each in mlflow.where("tags.stage = 'study'")] == ["KILLED"]


def test_two_runs_share_a_new_home_its_fits_and_one_look(study, mlflow):
    with (
        started("run", study, "--json", env=without_prefect()) as first,
        started("run", study, "--json", env=without_prefect()) as second,
    ):
        outputs = [first.communicate(), second.communicate()]

    assert (first.returncode, second.returncode) == (0, 0), outputs
    verdicts = [json.loads(out) for out, _ in outputs]
    assert decision(verdicts[0]) == decision(verdicts[1])
    assert sum(err.count("(reused)") for _, err in outputs) == 4
    assert [each.info.status for each in mlflow.where("tags.stage = 'study'")] == ["FINISHED"] * 2


def test_a_run_of_another_home_is_ended_once_it_has_long_been_silent(run, study, mlflow):
    experiment = mlflow.client.get_run(run(study)[1]["mlflow_run_id"]).info.experiment_id
    now, tags = time.time(), {"silent": {}, "beating": {"heartbeat": str(int(time.time()))}}
    for name, own in tags.items():
        own = own | {"prefect_flow_run": name}
        mlflow.client.create_run(experiment, int((now - 3600) * 1000), own, name)
    mlflow.client.create_run(experiment, int((now - 3600) * 1000), run_name="the user's own")
    run(study)

    assert {each.info.run_name for each in mlflow.where(RUNNING)} == {"beating", "the user's own"}
