import numpy as np
import pandas as pd
import pytest
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import roc_auc_score
from sklearn.utils.estimator_checks import parametrize_with_checks

from bandgate import ShiftPUClassifier
from bandgate.core.errors import BandgateError
from tests.simulations.rotation import Rotation

QUICK = {"settings": {"steps": 10}, "random_state": 0}


@pytest.fixture(scope="module")
def pools():
    problem, rng = Rotation(), np.random.default_rng(0)
    X = np.concatenate([problem.positives(200, rng), problem.rows("source", 3000, rng)])
    return X, (np.arange(len(X)) < 200).astype(int), problem.rows("target", 3000, rng)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@parametrize_with_checks([ShiftPUClassifier(settings={"steps": 10})])
@pytest.mark.slow
def test_scikit_learns_checks_pass(estimator, check):
    check(estimator)


@pytest.mark.slow
def test_either_kind_of_weights_beats_none_on_the_target(pools):
    X, y, target = pools
    rng = np.random.default_rng(1)
    test = Rotation().rows("target", 20_000, rng)
    labels = rng.random(len(test)) < Rotation().chances(test)

    def auc(weights):
        model = ShiftPUClassifier(weights=weights, hidden=(), random_state=0)
        return roc_auc_score(labels, model.fit(X, y, X_target=target).decision_function(test))

    assert min(auc("two-step"), auc("dynamic")) > auc("none") + 0.04


def test_it_alerts_the_budgets_share_of_the_target(pools):
    X, y, target = pools
    model = ShiftPUClassifier(objective="band", budget="2%", **QUICK).fit(X, y, X_target=target)
    assert model.predict(target).sum() == 60


@pytest.mark.slow
def test_a_target_with_a_new_category_is_read_like_the_source(pools):
    X, y, target = pools
    frame = pd.DataFrame({"x": X[:, 1], "shop": np.where(X[:, 0] > 0, "web", "till")})
    new = pd.DataFrame({"x": target[:, 1], "shop": np.where(target[:, 0] > 2, "app", "web")})
    model = ShiftPUClassifier(random_state=0).fit(frame, y, X_target=new)
    assert model.checks_[0].observed == pytest.approx(np.mean(new["shop"] == "app"), abs=0.02)


@pytest.mark.parametrize("weights", ["two-step", "dynamic"])
def test_domains_that_do_not_overlap_are_not_passed_in_silence(weights, pools):
    X, y, target = pools
    with pytest.warns(ConvergenceWarning, match="do not overlap"):
        ShiftPUClassifier(weights, **QUICK).fit(X[:600], y[:600], X_target=target[:300] + 101)


@pytest.mark.parametrize(
    ("keywords", "complaint"),
    [
        ({"weights": "twostep"}, "'twostep'.*'two-step'"),
        ({"objective": "f1"}, "objective.*'f1'"),
        ({"weights": "dynamic", "objective": "band"}, "weights="),
        ({"prior": 1.0}, "1.0.*prior"),
        ({"hidden": (0,)}, "hidden"),
        ({"budget": "5/day"}, "5/day"),
        ({"settings": {"surrogate": "hinge"}}, "`prior`"),
    ],
)
def test_bad_settings_are_refused(keywords, complaint, pools):
    with pytest.raises(BandgateError, match=complaint):
        ShiftPUClassifier(**keywords).fit(*pools[:2])


def test_a_prior_is_written_as_in_a_study(pools):
    settings = {"steps": 10, "surrogate": "logistic"}
    models = (
        ShiftPUClassifier(prior=prior, settings=settings, random_state=0).fit(*pools[:2])
        for prior in (0.25, "25%", (0.125, 0.375))
    )
    assert len({model.threshold_ for model in models}) == 1


@pytest.mark.parametrize("part", [np.s_[:, :5], np.s_[:0]])
def test_a_target_with_other_columns_or_no_rows_is_refused(part, pools):
    X, y, target = pools
    with pytest.raises(BandgateError, match="X_target"):
        ShiftPUClassifier(**QUICK).fit(X, y, X_target=target[part])
