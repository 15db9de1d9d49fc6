"""Studies with `negatives: unlabeled`, with `target:`, and with both; and `bandgate pu-auc`."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

from bandgate import pu_auc_inference
from tests.tables import QUICK_ARMS, payments, write_study

PRODUCT = {"learner": "tests.learners:Product"}


def half_hidden(frame):
    return frame.assign(fraud=frame["fraud"] * (frame.index % 2))


def write_target(keep, file="target.parquet"):
    """Other payments, thinned by the chance that `keep` gives each row, without their labels."""
    frame = payments(16_000, seed=2)
    kept = frame[np.random.default_rng(0).random(len(frame)) < keep(frame)]
    kept.drop(columns="fraud").to_parquet(file)
    return file


def checks(verdict):
    return {check["name"]: check for check in verdict["checks"]}


def test_each_arms_interval_holds_the_auc_that_the_hidden_labels_give(run, mlflow):
    test = payments(8000, seed=1)
    half_hidden(test).to_parquet("test.parquet")
    study = write_study(
        half_hidden(payments()),
        test="test.parquet",
        negatives="unlabeled",
        prior=["1%", "3%"],
        incumbent="live",
        arms={"rule": PRODUCT, "nnpu": {"learner": "tr-pu", "with": {"steps": 30}}},
    )
    _, verdict = run(study)

    arms = verdict["pu_auc"]["arms"]
    assert (verdict["verdict"], set(arms)) == ("ADOPT", {"incumbent", "rule", "nnpu"})
    for name, scores in {"incumbent": test["live"], "rule": test["a"] * test["b"]}.items():
        assert arms[name]["low"] <= roc_auc_score(test["fraud"], scores) <= arms[name]["high"]
    assert "random" in checks(verdict)["assumptions"]["message"]
    assert "True AUC" in Path("out/report.html").read_text()
    logged = mlflow.client.get_run(verdict["mlflow_run_id"]).data.metrics
    assert logged["pu_auc_low/rule"] == arms["rule"]["low"]


def test_with_confirmed_negatives_the_true_auc_is_the_observed_one(run):
    test = payments(4000, seed=1)
    test.to_parquet("test.parquet")
    keys = {"test": "test.parquet", "incumbent": "live", "arms": {"rule": PRODUCT}}
    _, verdict = run(write_study(payments(), **keys))

    live = verdict["pu_auc"]["arms"]["incumbent"]
    assert live["estimate"] == pytest.approx(roc_auc_score(test["fraud"], test["live"]))
    assert "assumptions" not in checks(verdict)


def test_the_verdict_follows_the_target_where_the_source_would_say_otherwise(run):
    frame = payments(40_000)
    frame["live"] = frame["a"] * frame["b"] * (frame["a"] < 0) + 0.01 * frame["live"]
    keys = {"incumbent": "live", "arms": {"rule": PRODUCT}}
    _, on_source = run(write_study(frame, **keys))
    target = write_target(lambda rows: rows["a"] < 0)
    _, on_target = run(write_study(target=target, **keys))

    assert on_source["verdict"] == "ADOPT"
    assert on_target["verdict"] != "ADOPT"
    assert abs(on_target["lift"]["value"]) < 0.05 < 0.2 < on_source["lift"]["value"]
    assert "target_sha256" in on_target["provenance"]


def test_both_facts_together_add_their_arms_and_checks(run):
    target = write_target(lambda rows: np.where(rows["a"] > 0, 1, 0.4))
    frame = half_hidden(payments(16_000))
    study = write_study(frame, negatives="unlabeled", target=target, arms=None, seeds=1)
    _, verdict = run(study)

    assert {"ce", "lightgbm", "two-step", "pu-band"} <= set(verdict["arms"])
    assert all(arm["value"] > 0.3 for arm in verdict["arms"].values())
    added = {"domain-auc", "effective-positives", "unsupported-share", "domain-columns"}
    assert added <= set(checks(verdict))


def test_a_target_without_overlap_is_inconclusive_and_names_the_column(run, bandgate, mlflow):
    payments(4000, seed=2).assign(b=lambda rows: rows["b"] + 101).to_parquet("target.parquet")
    study = write_study(payments(), target="target.parquet")
    result, verdict = run(study)

    assert (verdict["verdict"], result.code) == ("INCONCLUSIVE", 4)
    assert "overlap" in " ".join(verdict["reasons"])
    assert "'b'" in checks(verdict)["domain-columns"]["message"]
    assert mlflow.children(verdict["mlflow_run_id"]) == []
    assert bandgate("check", study).code == 4


def test_a_target_with_other_columns_is_refused(bandgate, services):
    payments(500).rename(columns={"channel": "chanel"}).to_parquet("target.parquet")
    result = bandgate("check", write_study(payments(), target="target.parquet"))

    assert result.code == 2
    assert all(word in result.err for word in ("target.parquet", "'channel'", "'chanel'"))


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ({"negatives": "unlabeled", "prior": 1}, "[0, 1)"),
        ({"prior": 0.1}, "negatives: unlabeled"),
        ({"negatives": "unlabeled", "arms": {"x": {"learner": "tr-pu"}}}, "`prior`"),
        ({"arms": {"ce": QUICK_ARMS["ce"], "x": {"learner": "te-auc"}}}, "`target`"),
        ({"negatives": "unlabeled", "gate": {"metric": "f1"}}, "confirmed negatives"),
    ],
)
def test_a_study_that_lacks_what_it_needs_is_refused(bandgate, keys, words):
    result = bandgate("run", write_study(payments(500), **keys))

    assert (result.code, words in result.err) == (2, True), result.err


def test_the_pu_auc_command_agrees_with_the_function(bandgate):
    frame = half_hidden(payments())
    frame.to_csv("scores.csv", index=False)
    command = ["pu-auc", "scores.csv", "--label", "fraud", "--score", "live"]
    known = frame["fraud"] == 1

    expected = pu_auc_inference(frame["live"][known], frame["live"][~known], prior=0.02)
    assert json.loads(bandgate(*command, "--prior", "2%", "--json").out) == json.loads(
        expected.to_json()
    )
    assert f"{expected.low:.3f}" in bandgate(*command, "--prior", "0.02").out
    assert bandgate(*command, "--prior", "1.5").code == 2
    frame.assign(fraud=0).to_csv("scores.csv", index=False)
    assert bandgate(*command).code == 2


def test_a_daily_count_keeps_its_size_under_importance_weights(run):
    frame = payments(20_000).assign(at=pd.date_range("2025-01-01", periods=20_000, freq="432s"))
    target = write_target(lambda rows: np.where(rows["a"] > 0, 1, 0.4))
    keys = {"time": "at", "incumbent": "live", "arms": {"rule": PRODUCT}}
    _, verdict = run(write_study(frame, budget="8/day", target=target, **keys))

    assert (verdict["verdict"], verdict["queue"]["alerts"]) == ("ADOPT", 8 * 20)
