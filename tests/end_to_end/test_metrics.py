"""Metrics other than coverage, in studies and in `compare`."""

import json

import pandas as pd
import pytest
from sklearn.metrics import f1_score, roc_auc_score

from tests.tables import QUICK_ARMS, payments, write_study


def test_an_f1_study_needs_no_budget_and_ships_the_threshold_that_it_gated(run, bandgate, mlflow):
    test = payments(6000, seed=1)
    test.to_parquet("test.parquet")
    keys = {"budget": None, "arms": None, "incumbent": "live", "gate": {"metric": "f1"}}
    _, verdict = run(write_study(payments(), test="test.parquet", **keys))
    bandgate("score", "out/model", "test.parquet", "--out", "scores.parquet")

    assert (verdict["verdict"], verdict["metric"], verdict["budget"]) == ("ADOPT", "f1", None)
    assert set(verdict["arms"]) == {
        "incumbent",
        "ce",
        "lightgbm",
        "blend",
        "cv-plug-in",
        "surrogate",
    }
    alerts = pd.read_parquet("scores.parquet")["alert"]
    assert verdict["shipped"]["value"] == pytest.approx(f1_score(test["fraud"], alerts))
    live = verdict["arms"]["incumbent"]
    assert live["value"] == pytest.approx(
        f1_score(test["fraud"], test["live"] >= live["thresholds"][0])
    )
    assert "surrogate-calibration" in {check["name"] for check in verdict["checks"]}
    assert "f1/incumbent" in mlflow.client.get_run(verdict["mlflow_run_id"]).data.metrics


def test_an_auc_study_judges_the_whole_ranking_even_without_confirmed_negatives(run):
    test = payments(4000, seed=1)
    test.to_parquet("test.parquet")
    keys = {
        "budget": None,
        "incumbent": "live",
        "negatives": "unlabeled",
        "gate": {"metric": "auc"},
    }
    study = write_study(payments(), test="test.parquet", arms={"ce": QUICK_ARMS["ce"]}, **keys)
    _, verdict = run(study)

    assert (verdict["verdict"], verdict["metric"]) == ("ADOPT", "auc")
    expected = roc_auc_score(test["fraud"], test["live"])
    assert verdict["arms"]["incumbent"]["value"] == pytest.approx(expected)


def test_compare_judges_f1_at_the_thresholds_given(bandgate):
    frame = payments().assign(new=lambda rows: rows["a"] * rows["b"] - 2)
    frame.to_parquet("scores.parquet")
    command = [
        "compare",
        "scores.parquet",
        "--label",
        "fraud",
        "--baseline",
        "live",
        "--challenger",
        "new",
        "--json",
    ]

    result = bandgate(*command, "--metric", "f1", "--threshold", -0.2, "--baseline-threshold", 2)

    old, new = (f1_score(frame["fraud"], y) for y in (frame["live"] >= 2, frame["new"] >= -0.2))
    assert (result.code, json.loads(result.out)["lift"]["value"]) == (0, pytest.approx(new - old))
    assert "threshold" in bandgate(*command, "--metric", "f1").err
    assert "budget is missing" in bandgate(*command).err
    assert bandgate(*command, "--metric", "auc").code == 0
