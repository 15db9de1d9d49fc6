from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import f1_score
from sklearn.utils.estimator_checks import check_estimator

from bandgate.core.errors import BandgateError
from bandgate.learn import arms
from bandgate.learn.contract import Sample, TrainingData
from bandgate.learn.linear import LEARNERS
from bandgate.learn.linear.calibration import Calibration
from bandgate.learn.linear.estimator import UtilityClassifier
from bandgate.metrics.linear_fractional import Utility
from bandgate.study import Arm
from tests.simulations.fractional_sets import outcomes, problems

SOLVERS = ["bfgs", "gd", "erm", "weighted-erm", "plug-in", "cv-plug-in"]


def sample(seed, rows=600):
    """A number with gaps and a category, which both tell of the label."""
    rng = np.random.default_rng(seed)
    labels = rng.random(rows) < 0.2
    number = np.where(rng.random(rows) < 0.05, np.nan, rng.normal(2.5 * labels, 1))
    category = np.where(labels & (rng.random(rows) < 0.6), 2, rng.integers(2, size=rows))
    return Sample(np.c_[number, category].astype(np.float32), labels)


DATA = TrainingData(sample(0), sample(1), (0, 3), 0.2, utility=Utility.parse("f1"))


def fitted(name, data, folder):
    arm = Arm(learner=LEARNERS[name])
    settings = arms.trials(arm, 1, seed=0)[0]
    arms.build(arm, settings).fit(data, seed=3, out=folder)
    return arms.load(arm, settings, folder)


@pytest.mark.parametrize("name", LEARNERS)
def test_a_reloaded_learner_says_yes_to_the_positives(name, tmp_path):
    arms.check_arm(name, Arm(learner=LEARNERS[name]))
    test, scorer = sample(2), fitted(name, DATA, tmp_path)
    assert f1_score(test.labels, scorer(test.features) > 0) > 0.8
    assert np.array_equal(scorer(test.features), fitted(name, DATA, tmp_path)(test.features))
    assert scorer(test.features[:0]).shape == (0,)
    assert (Calibration.load(tmp_path) is not None) == (name == "surrogate")


@pytest.mark.parametrize("name", LEARNERS)
def test_one_class_is_refused(name, tmp_path):
    train = replace(DATA.train, labels=np.zeros(600, bool))
    with pytest.raises(BandgateError, match="0 of 600"):
        fitted(name, replace(DATA, train=train), tmp_path)


@pytest.mark.slow
def test_it_passes_scikit_learns_checks():
    results = check_estimator(UtilityClassifier(), on_skip=None, on_fail=None)
    assert {
        one["check_name"]: one["exception"] for one in results if one["status"] == "failed"
    } == {}


@pytest.mark.parametrize("solver", [name for name in SOLVERS if name != "erm"])
def test_a_metric_that_prizes_recall_alerts_more(solver):
    rng = np.random.default_rng(0)
    labels = rng.random(500) < 0.2
    features = rng.normal(1.5 * labels, 1)[:, None]
    cautious, eager = (
        UtilityClassifier(name, solver=solver, random_state=0).fit(features, labels)
        for name in ("f0.5", "f3")
    )
    assert 0 < 1.5 * cautious.predict(features).sum() < eager.predict(features).sum()


@pytest.mark.filterwarnings("error::UserWarning")
@pytest.mark.parametrize("solver", SOLVERS)
def test_one_positive_in_a_table_with_text_is_enough(solver):
    frame = pd.DataFrame({"amount": [9.0, 1, 2, 1, np.nan, 3], "shop": list("abbbbb")})
    labels = np.array(["yes", *["no"] * 5])
    model = UtilityClassifier(solver=solver, random_state=0).fit(frame, labels)
    assert model.predict(frame).tolist() == labels.tolist()
    assert model.threshold_ == 0


def test_twenty_cancer_rows_give_an_f1_of_86_percent():
    assert outcomes(problems()["Cancer, 20 rows"], UtilityClassifier(), 30)[0].mean() >= 0.86


def test_retuning_saves_a_rare_event_queue_from_flooding():
    problem = problems()["Gaussian 1%, 5,000 rows"]
    value, flagged = outcomes(problem, UtilityClassifier(), 4).mean(axis=1)
    assert value >= 0.3 and flagged < 0.02
    assert outcomes(problem, UtilityClassifier(retune=False), 2)[1].mean() > 0.05


@pytest.mark.parametrize(
    ("gap", "rows", "held"), [(1, 200, False), (20, 200, True), (20, 40, None)]
)
def test_calibration_is_claimed_only_where_held_out_rows_show_it(gap, rows, held):
    labels = np.arange(rows) % 2
    features = np.random.default_rng(0).normal(gap * labels, 1)[:, None]
    assert UtilityClassifier(random_state=0).fit(features, labels).calibration_.held is held


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"metric": "auc"}, "'auc'"),
        ({"metric": "tp/(tp+fp+2fn)"}, r"tp\+fp\+2fn"),
        ({"solver": "bgfs"}, "'bgfs'.*'bfgs'"),
        ({"retune": "never"}, "retune.*'never'"),
        ({"settings": {"tau": 2}}, "tau.*2"),
    ],
)
def test_a_wrong_setting_is_explained(settings, message):
    with pytest.raises(BandgateError, match=message):
        UtilityClassifier(**settings).fit(DATA.train.features, DATA.train.labels)


@pytest.mark.parametrize("solver", ["bfgs", "cv-plug-in"])
def test_a_few_flags_that_repeat_in_many_rows_reach_the_best_f1(solver):
    rng = np.random.default_rng(0)
    flags = (rng.random((20_000, 3)) < 0.2) * 1.0
    risk = flags @ [3, 2, 1]
    labels = rng.random(len(risk)) < 1 / (1 + np.exp(7.5 - risk))
    best = max(f1_score(labels, risk >= cut) for cut in range(7))
    model = UtilityClassifier(solver=solver, random_state=0).fit(flags, labels)
    assert f1_score(labels, model.predict(flags)) > best - 0.02


def test_a_table_of_counts_gives_the_model_of_the_rows_that_it_counts():
    flags, labels = np.array([[0.0], [0], [1], [1]]), np.array([0, 1, 0, 1])
    counts = [900, 10, 60, 30]
    model = UtilityClassifier(solver="cv-plug-in", random_state=0)
    counted = model.fit(flags, labels, sample_weight=counts).decision_function(flags)
    model.fit(flags.repeat(counts, axis=0), labels.repeat(counts))
    assert counted == pytest.approx(model.decision_function(flags))
    assert model.predict(flags).tolist() == [0, 0, 1, 1]


def test_the_lowest_score_is_alerted_too_where_alerting_all_is_best():
    flag, labels = np.repeat([[0.0], [1]], 100, axis=0), np.arange(200) % 100 < 70
    labels[170:190] = True
    assert UtilityClassifier(random_state=0).fit(flag, labels).predict(flag).all()
