"""Estimators, losses and models that a user pickled under an earlier release."""

import json
import lzma
import pickle
from pathlib import Path

import pandas as pd
import pytest
import torch
from sklearn.base import clone

import bandgate
from tests.compatibility.stored import FIXTURES, ORDERS, RELEASE, assert_scores, holds, unpack

ESTIMATORS = [
    "band.array",
    "band.numbers",
    "band.frame",
    "shift-two-step.array",
    "shift-two-step.frame",
    "shift-dynamic.frame",
    "shift-band.frame",
    "utility-bfgs.array",
    "utility-bfgs.frame",
    "utility-cv-plug-in.frame",
]
LOSSES = {
    "pauc": lambda: bandgate.PAUCAtBudgetLoss(beta=0.1, surrogate="pairwise", queue_size=256),
    "smooth-ap": lambda: bandgate.SmoothAPLoss(queue_size=256),
    "recall": lambda: bandgate.RecallAtQuantileLoss(quantile=0.1, queue_size=256),
    "warm-up": lambda: bandgate.LossWarmupWrapper(
        torch.nn.BCEWithLogitsLoss(),
        bandgate.PAUCAtBudgetLoss(beta=0.1, queue_size=256),
        warmup_steps=1,
        blend_steps=4,
    ),
}


@pytest.fixture
def expected(workdir):
    unpack("pickles")
    return json.loads(Path("expected.json").read_text())


def new_rows(form):
    rows = pd.read_parquet(RELEASE / "new-rows.parquet").astype({"channel": "category"})
    numbers = rows[["activity", "amount", "usual"]]
    return {"array": numbers.to_numpy(), "numbers": numbers, "frame": rows}[form]


@pytest.mark.parametrize("name", ESTIMATORS)
def test_an_estimator_opens_whole_and_can_be_pickled_again(expected, name):
    then, rows = expected[name], new_rows(name.partition(".")[2])
    opened = pickle.loads(Path(f"{name}.pkl").read_bytes())

    for model in (opened, pickle.loads(pickle.dumps(opened))):
        assert type(model) is getattr(bandgate, then["type"])
        assert model.decision_function(rows) == pytest.approx(then["scores"], abs=1e-4)
        assert model.predict(rows).tolist() == then["predictions"]
        assert model.threshold_ == then["threshold"]
        assert holds(clone(model).get_params(), then["params"])
        if "curves" in then:
            assert model.record_.curves == then["curves"]
        if "checks" in then:
            assert [[c.name, c.status, c.message] for c in model.checks_] == then["checks"]
        if "held" in then:
            assert (model.calibration_ and model.calibration_.held) == then["held"]


def test_a_loaded_model_opens_whole_and_can_be_pickled_again(workdir):
    unpack("models")
    stored = (FIXTURES / "pickled-model-1" / "blend.pkl.xz").read_bytes()
    opened = pickle.loads(lzma.decompress(stored))

    for model in (opened, pickle.loads(pickle.dumps(opened))):
        assert_scores(model.score(pd.read_parquet(RELEASE / "new-rows.parquet")), "blend.csv")


@pytest.mark.parametrize("name", LOSSES)
def test_a_loss_resumes_from_the_whole_module_or_from_its_state(expected, name):
    rows = pd.read_parquet(ORDERS)[1500:2000]
    batch = [torch.tensor(rows[[column]].to_numpy("f4")) for column in ("new", "fraud")]
    whole, rebuilt = torch.load(f"{name}.pt", weights_only=False), LOSSES[name]()
    rebuilt.load_state_dict(torch.load(f"{name}.state.pt"))

    assert type(whole) is type(rebuilt)
    for loss in (whole, rebuilt):
        assert loss(*batch).item() == pytest.approx(expected[name], abs=1e-6)
    assert LOSSES[name]()(*batch).item() != pytest.approx(expected[name], abs=1e-6)
