"""The Python names of release 0.1.0. Names and optional parameters may be added, never taken."""

import inspect
import json
import warnings
from importlib import import_module
from pkgutil import resolve_name

import numpy as np
import pandas as pd
import pytest
import torch

import bandgate
from tests.compatibility.stored import ORDERS

LOSSES = ["PAUCAtBudgetLoss", "SmoothAPLoss", "RecallAtQuantileLoss"]
ESTIMATORS = ["BandClassifier", "ShiftPUClassifier", "UtilityClassifier"]
PUBLIC = [
    *LOSSES,
    *ESTIMATORS,
    "BandgateError",
    "Decision",
    "LossWarmupWrapper",
    "Verdict",
    "achieved_separation",
    "compare",
    "coverage",
    "pu_auc_difference",
    "pu_auc_inference",
]

SHARED = "reduction='mean', ignore_index=-100, gather_distributed=None"
CALL = "self, logits, targets, iid_mask=None, *, sample_weight=None"
FIT = "self, X, y, sample_weight=None"
SIGNATURES = {
    "bandgate:coverage": "labels, scores, budget, *, weights=None",
    "bandgate:compare": (
        "labels, baseline, challenger, *, budget=None, metric='coverage', min_lift=0.01, "
        "confidence=0.95, groups=None, seed=0, times=None, entities=None, weights=None, "
        "amounts=None, segments=None, max_drop=0.05, shipped=None, threshold=None, "
        "baseline_threshold=None, looks=None, look=1"
    ),
    "bandgate:Verdict.from_json": "text, where",
    "bandgate:Verdict.to_json": "self",
    "bandgate:pu_auc_inference": (
        "positive_scores, unlabeled_scores, *, method='bounds', prior=None, confidence=0.95, "
        "negatives=None, seed=0"
    ),
    "bandgate:pu_auc_difference": "baseline, challenger, *, prior=None, confidence=0.95",
    "bandgate:achieved_separation": "separation, *, features, positives, unlabeled, prior, penalty",
    "bandgate:BandClassifier": "budget=0.005, *, loss='pauc', settings=None, random_state=None",
    "bandgate:BandClassifier.fit": FIT,
    "bandgate:ShiftPUClassifier": (
        "weights='two-step', *, hidden=(), objective='auc', budget=0.005, prior=None, "
        "settings=None, random_state=None"
    ),
    "bandgate:ShiftPUClassifier.fit": f"{FIT}, *, X_target=None",
    "bandgate:UtilityClassifier": (
        "metric='f1', *, solver='bfgs', retune='auto', settings=None, random_state=None"
    ),
    "bandgate:UtilityClassifier.fit": FIT,
    **{f"bandgate:{name}.predict": "self, X" for name in ESTIMATORS},
    **{f"bandgate:{name}.decision_function": "self, X" for name in ESTIMATORS},
    "bandgate:PAUCAtBudgetLoss": (
        "num_classes=1, alpha=0.0, beta=0.005, surrogate='trapezoid', *, n_knots=2, "
        f"tau_scale='iqr', pos_numerator='pool', queue_size=1024, temperature=0.1, {SHARED}"
    ),
    "bandgate:PAUCAtBudgetLoss.forward": f"{CALL}, return_diagnostics=False",
    "bandgate:SmoothAPLoss": f"num_classes=1, queue_size=1024, temperature=0.01, *, {SHARED}",
    "bandgate:SmoothAPLoss.forward": CALL,
    "bandgate:RecallAtQuantileLoss": (
        f"num_classes=1, quantile=0.005, queue_size=1024, temperature=0.01, *, {SHARED}"
    ),
    "bandgate:RecallAtQuantileLoss.forward": CALL,
    **{f"bandgate:{name}.checks": "self" for name in LOSSES},
    **{f"bandgate:{name}.reset_queue": "self" for name in LOSSES},
    "bandgate:LossWarmupWrapper": (
        "warmup_loss, main_loss, warmup_epochs=0, temp_start=0.05, temp_end=0.005, "
        "temp_decay_steps=10000, *, blend_epochs=0, warmup_steps=None, blend_steps=None, "
        "final_main_weight=1.0, reset_queue_each_epoch=False"
    ),
    "bandgate:LossWarmupWrapper.forward": "self, logits, targets, **options",
    "bandgate:LossWarmupWrapper.on_train_epoch_start": "self, epoch",
    "bandgate:LossWarmupWrapper.on_train_batch_start": "self, global_step",
    # The example studies' scripts, which users copy, import this.
    "bandgate.data.example:flights": "",
    # Every registered model holds a pyfunc.py that calls these.
    "bandgate.serving:Model.load": "folder",
    "bandgate.serving:Model.score": "self, rows",
    "bandgate.io.arrow:to_frame": "rows",
    # Deployments on users' servers name this flow and its parameters.
    "bandgate_flows.deployed:deployed.fn": (
        "study, study_file, home, working_folder, mlflow=None, fresh=False"
    ),
    # Installed `bandgate` scripts call this.
    "bandgate_flows.cli:main": "",
}


@pytest.fixture(scope="module")
def orders():
    return pd.read_parquet(ORDERS)


@pytest.fixture
def batch(orders):
    return torch.tensor(orders[["new"]].to_numpy("f4")), torch.tensor(
        orders[["fraud"]].to_numpy("f4")
    )


def test_the_public_names_are_exported():
    assert set(PUBLIC) <= set(bandgate.__all__) & set(dir(bandgate))
    assert issubclass(bandgate.BandgateError, ValueError)
    for name in ("ADOPT", "KEEP", "INCONCLUSIVE", "DATA_REJECTED"):
        assert bandgate.Decision[name] == name


@pytest.mark.parametrize("name", SIGNATURES)
def test_every_call_that_was_valid_still_means_the_same(name):
    then = inspect.signature(eval(f"lambda {SIGNATURES[name]}: None")).parameters
    now = inspect.signature(resolve_name(name)).parameters

    for place, old in enumerate(then.values()):
        new = now[old.name]
        assert new.kind in (old.kind, new.POSITIONAL_OR_KEYWORD), old.name
        assert old.default is old.empty or new.default == old.default, old.name
        assert old.kind != old.POSITIONAL_OR_KEYWORD or list(now)[place] == old.name
    for new in (now[added] for added in now.keys() - then.keys()):
        assert new.default is not new.empty or new.kind in (new.VAR_POSITIONAL, new.VAR_KEYWORD)


def test_the_deployed_flow_keeps_its_name():
    assert resolve_name("bandgate_flows.deployed:deployed").name == "adoption"


@pytest.mark.parametrize("name", [*LOSSES, "LossWarmupWrapper"])
def test_a_loss_is_the_same_class_by_either_path(name):
    assert getattr(import_module("bandgate.learn.losses"), name) is getattr(bandgate, name)


def test_the_band_loss_gives_its_diagnostics_and_checks(batch):
    from bandgate.learn.losses import Diagnostics

    loss = bandgate.PAUCAtBudgetLoss(beta=0.1)
    _, seen = loss(*batch, return_diagnostics=True)

    assert isinstance(seen, Diagnostics)
    for field in [
        "t_alpha",
        "t_beta",
        "tau_eff",
        "zero_scale",
        "band_neg_count",
        "grad_pos_count",
        "pauc_var",
    ]:
        assert seen[field].tolist() == getattr(seen, field).tolist()
    assert {("signal", "pass"), ("pool-size", "pass")} <= {
        (c.name, c.status) for c in loss.checks()
    }
    assert loss.steps_without_signal == 0


def test_a_loss_warning_can_be_made_fatal(batch):
    from bandgate.learn.losses import LossWarning

    with warnings.catch_warnings(), pytest.raises(LossWarning):
        warnings.simplefilter("error", LossWarning)
        bandgate.PAUCAtBudgetLoss(beta=0.1)(torch.zeros_like(batch[0]), batch[1])


def test_the_warm_up_says_where_it_stands():
    main = bandgate.SmoothAPLoss()
    loss = bandgate.LossWarmupWrapper(
        torch.nn.BCEWithLogitsLoss(), main, warmup_steps=2, blend_steps=3
    )
    assert (loss.in_warmup, loss.in_blend, loss.main_weight) == (True, False, 0)

    loss.on_train_batch_start(2)
    assert (loss.in_warmup, loss.in_blend, loss.main_weight) == (False, True, 0.25)
    assert (loss.main_loss, loss.current_temperature) == (main, 0.05)


def test_arrays_give_the_coverage_and_the_verdict(orders):
    result = bandgate.compare(orders.fraud, orders.live, orders.new, budget="10%")
    old, new = (bandgate.coverage(orders.fraud, orders[c], "10%") for c in ("live", "new"))

    assert isinstance(result, bandgate.Verdict)
    assert result.verdict is bandgate.Decision.ADOPT
    assert result.lift.low < result.lift.value == pytest.approx(new - old)
    assert result.reasons


@pytest.mark.parametrize(
    "metric",
    [
        "coverage",
        "auc",
        "f1",
        "f2",
        "f0.5",
        "fbeta:2",
        "jaccard",
        "accuracy",
        "weighted-accuracy:0.8",
        "balanced-accuracy",
        "balanced-error",
        "gower-legendre:0.5",
        "3tp/(3tp+fp+2fn)",
    ],
)
def test_every_metric_is_judged(orders, metric):
    old, new = (orders.live > 2) * 1.0, (orders.new > 3) * 1.0
    budget = "10%" if metric == "coverage" else None

    assert bandgate.compare(orders.fraud, old, new, metric=metric, budget=budget).lift.low > 0


@pytest.mark.parametrize("budget", [0.005, "0.005", "0.5%", "50bps"])
def test_every_spelling_of_a_share_is_read(budget):
    assert bandgate.coverage(np.arange(1000) >= 990, np.arange(1000), budget) == 0.5


@pytest.mark.parametrize("method", ["bounds", "patra-sen", "closed-form", "bootstrap", "tail"])
def test_the_true_auc_has_its_keys_and_attributes(orders, method):
    known = {"negatives": (0, 1)} if method == "closed-form" else {}
    result = bandgate.pu_auc_inference(
        orders.new[orders.fraud == 1], orders.new[orders.fraud == 0], method=method, **known
    )
    written = json.loads(result.to_json())

    assert (written["format"], result.method) == (1, method)
    for key in [
        "observed",
        "estimate",
        "low",
        "high",
        "clipped",
        "floor",
        "regime",
        "method",
        "confidence",
        "positives",
        "unlabeled",
        "prior",
        "prior_bound",
        "conflict",
    ]:
        assert getattr(result, key) == written[key]
    assert list(result.notes) == written["notes"]


def test_the_manuals_figures_for_the_true_auc():
    better, worse = (range(801, 1000, 2), range(1, 1001)), (range(601, 800, 2), range(1, 1001))
    gain = bandgate.pu_auc_difference(worse, better)
    shape = {"features": 60, "positives": 200, "unlabeled": 400, "prior": 0.3, "penalty": 0.1}
    prior = bandgate.pu_auc_inference(*better, prior=(0.02, 0.08)).prior

    assert bandgate.pu_auc_inference(*better).low == pytest.approx(0.863, abs=1e-3)
    assert (prior.low, prior.high) == (0.02, 0.08)
    assert 0 < gain.low < 0.2 < gain.high
    assert bandgate.achieved_separation(2.0, **shape) == pytest.approx(1.53, abs=0.005)


CALLS = []


def own_loss(scores, batch, *, gamma: float = 2):
    CALLS.append((scores, batch, gamma))
    return scores[~batch.positive].sigmoid().mean() - scores[batch.positive].sigmoid().mean()


def test_a_users_loss_gets_its_settings_and_the_whole_batch(orders):
    settings = {"gamma": 3, "steps": 20}
    model = bandgate.BandClassifier("10%", loss=f"{__name__}:own_loss", settings=settings)
    model.fit(orders[["new"]], orders.fraud)
    scores, batch, gamma = CALLS[-1]

    assert (gamma, batch.positive.shape, batch.positive.dtype) == (3, scores.shape, torch.bool)
    assert batch.band.requires_grad
    assert len(batch.queued) and not batch.queued.requires_grad
    assert (batch.beta, batch.budget) == (0.1, 0.1)
    assert batch.prevalence == pytest.approx(orders.fraud.mean())
    assert batch.width > 0
    assert 0.9 < batch.progress <= 1


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_a_fitted_estimator_has_its_attributes(orders):
    X, y, quick = orders[["new", "live"]], orders.fraud, {"settings": {"steps": 20}}
    band = bandgate.BandClassifier("10%", **quick).fit(X, y)
    shift = bandgate.ShiftPUClassifier(budget=0.1, **quick).fit(X, y, X_target=X[:500])
    utility = bandgate.UtilityClassifier(random_state=0).fit(X, y)

    assert all(np.isfinite(model.threshold_) for model in (band, shift, utility))
    assert band.record_.curves and shift.record_.curves
    assert "unsupported-share" in [check.name for check in shift.checks_]
    assert utility.calibration_.held is False
