import numpy as np
import pandas as pd
import pytest
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import roc_auc_score
from sklearn.utils.estimator_checks import parametrize_with_checks

from bandgate import BandClassifier
from bandgate.core.errors import BandgateError


def quick(budget="2%", steps=60):
    return BandClassifier(budget, settings={"steps": steps}, random_state=0)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@parametrize_with_checks([BandClassifier(settings={"steps": 10})])
@pytest.mark.slow
def test_scikit_learns_checks_pass(estimator, check):
    check(estimator)


@pytest.mark.slow
def test_it_alerts_the_budget_however_the_labels_are_written(shifted):
    rows = shifted(5000, 0)
    alerts = quick().fit(rows.features, rows.labels).predict(rows.features)
    assert alerts.sum() == 100
    assert rows.labels[alerts].mean() > 0.6
    for negative, positive in [(-1, 1), (1, 2), ("no", "yes")]:
        model = quick().fit(rows.features, np.where(rows.labels, positive, negative))
        assert np.array_equal(model.predict(rows.features) == positive, alerts)


def test_it_learns_from_text_and_gaps_in_a_frame():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"shop": rng.choice([*"abcdefghij"], 3000), "amt[7d]": rng.random(3000)})
    frame.loc[::50, "amt[7d]"] = None
    labels = (frame["shop"] == "e") | frame["amt[7d]"].isna()
    model = quick("10%").fit(frame, labels)
    assert roc_auc_score(labels, model.decision_function(frame)) > 0.99
    assert np.isfinite(model.decision_function(frame.assign(shop="unseen"))).all()
    with pytest.raises(ValueError, match="feature names"):
        model.predict(frame[["shop"]])


def test_rows_are_held_out_only_where_positives_are_many(shifted):
    for prevalence, curve in [(0.05, "training_coverage"), (0.3, "validation_coverage")]:
        rows = shifted(5000, 0, prevalence)
        assert curve in quick(steps=10).fit(rows.features, rows.labels).record_.curves


def test_too_few_rows_for_the_budget_is_a_warning(shifted):
    rows = shifted(64, 0, prevalence=0.2)
    with pytest.warns(ConvergenceWarning, match="3,200 negatives"):
        quick("0.5%", steps=10).fit(rows.features, rows.labels)


@pytest.mark.parametrize(("budget", "message"), [("500/day", "500/day"), (5, "5")])
def test_a_budget_that_is_no_share_is_refused(shifted, budget, message):
    rows = shifted(100, 0)
    with pytest.raises(BandgateError, match=message):
        quick(budget).fit(rows.features, rows.labels)


def test_a_text_label_that_makes_the_common_class_positive_is_a_warning(shifted):
    rows = shifted(3000, 0)
    with pytest.warns(UserWarning, match="`y == 'fraud'`"):
        quick(steps=10).fit(rows.features, np.where(rows.labels, "fraud", "legit"))


def test_one_class_is_refused_by_its_label(shifted):
    with pytest.raises(BandgateError, match=r"^y .*: 0"):
        quick().fit(shifted(100, 0).features, np.zeros(100, int))


@pytest.mark.parametrize("weight", ["heavy", np.nan, -1, 0])
def test_an_unusable_weight_is_refused(weight):
    with pytest.raises(BandgateError, match="sample_weight"):
        quick().fit([[0], [1]], [0, 1], sample_weight=[weight] * 2)


def test_a_function_as_the_loss_is_refused(shifted):
    rows = shifted(100, 0)
    with pytest.raises(BandgateError, match="module:attribute"):
        BandClassifier(loss=len).fit(rows.features, rows.labels)


def test_a_top_tie_wider_than_the_budget_is_a_warning():
    flag = np.arange(4000) % 5 == 0
    with pytest.warns(ConvergenceWarning) as caught:
        model = quick().fit(flag[:, None] * 1.0, np.arange(4000) % 50 == 0)
    assert any("`predict`" in str(each.message) for each in caught)
    assert not model.predict(flag[:, None] * 1.0).any()
