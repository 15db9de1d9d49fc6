"""The studies, verdicts and model folders that release 0.1.0 wrote."""

import json
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

from bandgate import Verdict
from bandgate.serving import Model
from tests.compatibility.internals import load_study, render, split_sizes
from tests.compatibility.stored import NEW_ROWS, RELEASE, assert_scores, holds, unpack

pytestmark = pytest.mark.usefixtures("workdir")

MODELS = [
    "network",
    "lightgbm",
    "blend",
    "own",
    "surrogate",
    "erm",
    "weighted-erm",
    "plug-in",
    "cv-plug-in",
    "pu-band",
    "two-step",
    "dynamic",
    "tr-auc",
    "te-auc",
    "trte-auc",
    "ud-auc",
    "tr-pu",
    "te-pu",
    "cpu",
    "pura",
    "positive-shift",
]
RUNS = ["shifted", "groups", "f1"]
COMPARISONS = ["adopt", "keep", "roles", "entity", "f1", "auc", "no-labels", "rejected"]


def has_attributes(found, stored):
    """Whether each key of verdict.json is also an attribute or an entry, however deep."""
    if isinstance(stored, dict):
        entries = found if isinstance(found, dict) else {key: getattr(found, key) for key in stored}
        return all(has_attributes(entries[key], value) for key, value in stored.items())
    if isinstance(stored, list):
        return len(found) == len(stored) and all(map(has_attributes, found, stored))
    return found == stored or str(found) == stored


@pytest.mark.parametrize("run", [*RUNS, "rejected", *(f"compare-{name}" for name in COMPARISONS)])
def test_a_verdict_opens_with_every_key_and_still_renders(run):
    unpack("verdicts")
    text = Path(run, "verdict.json").read_text()
    verdict = Verdict.from_json(text, run)

    assert holds(json.loads(verdict.to_json()), json.loads(text))
    assert has_attributes(verdict, json.loads(text))
    assert "orders" in render(verdict)


@pytest.mark.parametrize("run", RUNS)
def test_a_resolved_study_deals_its_rows_as_it_did(run):
    unpack("verdicts")
    stored = json.loads(Path(run, "verdict.json").read_text())

    if run == "f1":  # Its label delay is now a gap of 7 days of 12 rows: see upgrading.md.
        stored["rows"]["train"] -= 7 * 12

    assert split_sizes(load_study(Path(run, "study.yaml"))) == stored["rows"]


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.slow
def test_a_model_scores_files_and_frames_as_it_did(bandgate, model):
    unpack("models")
    typed = RELEASE / "new-rows.parquet"

    for file in (NEW_ROWS, typed):
        assert bandgate("score", model, file, "--out", "now.csv").code == 0
        assert_scores(pd.read_csv("now.csv"), f"{model}.csv")
    for rows in (pd.read_parquet(typed), pd.read_csv(NEW_ROWS, dtype=str, keep_default_na=False)):
        assert_scores(Model.load(Path(model)).score(rows), f"{model}.csv")


@pytest.mark.slow
def test_every_model_scores_and_gives_reasons_without_torch_or_a_service():
    unpack("models")
    program = f"""
import sys, bandgate
from bandgate_flows.cli import main
for model in {MODELS}:
    bandgate.load(model).score(bandgate.read_table({str(NEW_ROWS)!r}), reasons=2, budget="10%")
sys.argv = ["bandgate", "score", "blend", {str(NEW_ROWS)!r}, "--out", "now.csv", "--reasons", "2"]
try:
    main()
finally:
    print(sorted({{"torch", "prefect", "mlflow"}} & set(sys.modules)))
"""
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)

    assert (done.returncode, done.stdout.splitlines()[-1:]) == (0, ["[]"]), done.stderr


def test_bad_rows_raise_the_error_that_a_registered_model_answers_with_400():
    unpack("models")

    with pytest.raises(ValueError, match="activity"):
        Model.load(Path("lightgbm")).score(pd.read_csv(NEW_ROWS).drop(columns="activity"))
