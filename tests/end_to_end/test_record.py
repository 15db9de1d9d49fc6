"""What a run leaves: its files, its MLflow runs, its Prefect runs and its cache."""

import json
import shutil
from pathlib import Path

import pandas as pd
import pytest

from bandgate import coverage
from tests.tables import QUICK_ARMS, payments, write_study

pytestmark = pytest.mark.usefixtures("with_prefect")

FILES = {"verdict.json", "report.html", "study.yaml"}


def results(verdict):
    return verdict["lift"], {name: arm["seeds"] for name, arm in verdict["arms"].items()}


def assert_no_row_leaked():
    record = [Path(".bandgate/mlflow.db"), *Path(".bandgate/mlartifacts").rglob("*")]
    for path in filter(Path.is_file, [*record, *Path("out").rglob("*")]):
        assert b"secret-" not in path.read_bytes(), path


def test_mlflow_holds_a_parent_with_the_files_and_a_child_for_every_fit(run, mlflow):
    arms = {"ce": QUICK_ARMS["ce"], "pauc@4%": QUICK_ARMS["pauc"]}
    frame = payments().assign(card=lambda rows: rows["note"].str[:10])
    study = write_study(frame, trials=2, arms=arms, segments=["channel"], exclude=["live"])
    _, verdict = run(study)

    parent = mlflow.client.get_run(verdict["mlflow_run_id"])
    assert (parent.info.status, parent.data.tags["verdict"]) == ("FINISHED", verdict["verdict"])
    assert parent.data.metrics["lift_low"] == verdict["lift"]["low"]
    assert parent.data.params["gate.min_lift"] == "0.01"
    assert parent.data.tags["check/expectations"] == "pass"
    assert parent.data.tags["data_sha256"].startswith(
        parent.inputs.dataset_inputs[0].dataset.digest
    )
    assert {"pauc@4%", "channel: a/b (x)"} <= set(parent.data.tags.values())
    assert mlflow.artifacts(parent.info.run_id) == FILES | {"model"}

    children = {child.info.run_name: child.data for child in mlflow.children(parent.info.run_id)}
    stages = ["trial 1", "trial 2", "seed 1", "seed 2", "seed 3"]
    assert set(children) == {f"{arm} {stage}" for arm in arms for stage in stages}
    assert len({children[f"ce {stage}"].params["seed"] for stage in stages}) == len(stages)
    assert children["ce seed 2"].metrics["test_coverage"] == verdict["arms"]["ce"]["seeds"][1]
    assert "test_coverage" not in children["ce trial 1"].metrics
    assert "curve/band_neg_count" in children["pauc@4% seed 1"].metrics
    assert_no_row_leaked()


def test_prefect_holds_a_completed_flow_named_for_its_verdict(run):
    from prefect import get_client

    _, verdict = run(write_study(payments()))

    with get_client(sync_client=True) as client:
        runs = client.read_flow_runs()
    [adoption] = [each for each in runs if each.state.message == verdict["mlflow_run_id"]]
    assert (adoption.state.is_completed(), adoption.state.name) == (True, verdict["verdict"])
    assert any(each.parent_task_run_id and each.name == "check payments" for each in runs)
    assert "secret-" not in repr([each.parameters for each in runs])


def test_python_gives_the_commands_verdict_as_a_replay_of_its_look(run):
    import bandgate

    frame = payments()
    _, verdict = run(write_study(frame, segments=["channel"]))
    again = json.loads(bandgate.run("study.yaml", data=frame, fresh=True).verdict.to_json())

    assert results(again) == results(verdict)
    for key in ("verdict", "reasons", "looks", "segments", "shipped", "drivers", "pu_auc"):
        assert again[key] == verdict[key]


def test_fits_are_reused_by_content_and_repeat_exactly(run):
    first, expected = run(write_study(payments()))
    assert first.err.count("(reused)") == 0

    shutil.copy("payments.parquet", "moved.parquet")
    moved, verdict = run(write_study(data="moved.parquet", gate={"min_lift": 0.02}))
    assert moved.err.count("(reused)") == 8
    assert results(verdict)[1] == results(expected)[1]
    assert verdict["looks"]["number"] == 2

    fresh, verdict = run(write_study(), "--fresh")
    assert fresh.err.count("(reused)") == 0
    assert (results(verdict), verdict["looks"]["number"]) == (results(expected), 1)

    changed, _ = run(write_study(payments(seed=1)))
    assert changed.err.count("(reused)") == 0


def test_the_resolved_study_replays_the_run(run):
    _, expected = run(write_study(payments()))
    replay, verdict = run("out/study.yaml")

    assert results(verdict) == results(expected)
    assert (replay.err.count("(reused)"), verdict["looks"]["number"]) == (8, 1)


def test_editing_a_plugin_beside_the_study_refits_its_arm_alone(run):
    Path("project").mkdir()
    Path("project/my_models.py").write_text(
        "from tests.learners import Product\nfrom my_cfg import N"
    )
    Path("project/my_cfg.py").write_text("N = 1")
    arms = {"ce": QUICK_ARMS["ce"], "mine": {"learner": "my_models:Product"}}
    study = write_study(payments(), "project/study.yaml", arms=arms)
    run(study)
    Path("project/my_cfg.py").write_text("N = 2")
    result, _ = run(study)

    assert {line.split()[1] for line in result.err.splitlines() if "(reused)" in line} == {"ce"}


@pytest.mark.parametrize("challenger", [QUICK_ARMS["pauc"], {"learner": "lightgbm"}])
def test_the_model_folder_gives_the_scores_that_were_gated(run, bandgate, challenger):
    test = payments(4000, seed=1)
    test.loc[:9, "channel"] = "never seen"
    test.to_parquet("test.parquet")
    _, verdict = run(
        write_study(payments(), test="test.parquet", incumbent="live", arms={"new": challenger})
    )
    shutil.move("out/model", "deployed")
    shutil.rmtree(".bandgate/cache")
    test[["channel", "note", "amt[7d]", "b", "a"]].to_csv("today.csv", index=False)

    result = bandgate("score", "deployed", "today.csv", "--out", "scores.csv", "--keep", "note")

    scored = pd.read_csv("scores.csv")
    assert (result.code, list(scored)) == (0, ["note", "score", "alert"])
    assert scored["note"].tolist() == test["note"].tolist()
    shipped = verdict["shipped"]
    assert coverage(test["fraud"], scored["score"], "4%") == pytest.approx(shipped["value"])
    assert scored["alert"].sum() == shipped["volume"]["alerts"]
    assert scored["alert"].equals(scored["score"] >= shipped["threshold"])
    assert bandgate("score", "deployed", "today.csv", "--out", "scores.csv").code == 0
    assert bandgate("score", "deployed", "today.csv", "--out", "payments.parquet").code == 2


def test_rejected_data_replaces_an_earlier_verdict_and_is_recorded(run, mlflow):
    run(write_study(payments()))
    result, verdict = run(write_study(expect={"note": {"values": ["none"]}}))

    assert (verdict["verdict"], result.code, verdict["lift"]) == ("DATA_REJECTED", 5, None)
    assert "12,000 of 12,000 rows" in verdict["reasons"][0]
    assert {path.name for path in Path("out").iterdir()} == FILES
    assert mlflow.artifacts(verdict["mlflow_run_id"]) == FILES
    assert mlflow.client.get_run(verdict["mlflow_run_id"]).data.tags["verdict"] == "DATA_REJECTED"
    assert_no_row_leaked()


def test_a_crash_exits_1_and_is_recorded(bandgate, services, mlflow):
    study = write_study(payments(), arms={"mine": {"learner": "tests.learners:Broken"}}, trials=1)
    result = bandgate("run", study, "--out", "out", "--json")

    assert (result.code, result.out) == (1, "")
    assert "RuntimeError: cannot fit" in result.err
    verdict = json.loads(Path("out/verdict.json").read_text())
    parent = mlflow.client.get_run(verdict["mlflow_run_id"])
    assert verdict["verdict"] == "INCONCLUSIVE"
    assert (parent.info.status, parent.data.tags["error"]) == ("FAILED", "RuntimeError")
    assert mlflow.where("attributes.status = 'RUNNING'") == []
    assert_no_row_leaked()


def test_a_long_feature_list_is_kept_whole(run, mlflow):
    names = [f"{'x' * 200}{number}" for number in range(35)]
    frame = payments(300).assign(**dict.fromkeys(names, 1))
    _, verdict = run(write_study(frame, exclude=names))

    stored = mlflow.client.download_artifacts(verdict["mlflow_run_id"], "study.yaml", ".")
    assert all(name in Path(stored).read_text() for name in names)
    assert "study.yaml" in mlflow.client.get_run(verdict["mlflow_run_id"]).data.params["exclude"]
