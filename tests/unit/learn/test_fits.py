from dataclasses import replace

import numpy as np
import pytest
import torch
from sklearn.metrics import roc_auc_score

from bandgate.core.errors import BandgateError
from bandgate.learn import arms
from bandgate.learn.contract import FitFailed, Sample, TrainingData
from bandgate.metrics import coverage
from tests.simulations.contested_top import BUDGET, TEST_ROWS, TRAIN_ROWS, draw

BOTH = ["pauc", "lightgbm"]


@pytest.mark.parametrize("name", [*arms.LOSSES, "lightgbm"])
@pytest.mark.slow
def test_every_built_in_arm_nears_the_best_ranking(fit, data, shifted, name):
    scorer, record = fit(data, name)
    test = shifted(10_000, 2)
    best = coverage(test.labels, test.features[:, 0], data.budget)
    assert coverage(test.labels, scorer(test.features), data.budget) > 0.85 * best
    assert record.problems == []


@pytest.mark.slow
def test_the_band_loss_nears_the_ceiling_among_hard_negatives(fit):
    train, test = draw("radial", TRAIN_ROWS, 77), draw("radial", TEST_ROWS, 78)
    data = TrainingData(Sample(train.features, train.labels), None, (0,) * 20, BUDGET)
    scorer, _ = fit(data, "pairwise-pauc", steps=None)
    ceiling = coverage(test.labels, test.bayes, BUDGET)
    assert coverage(test.labels, scorer(test.features), BUDGET) > 0.95 * ceiling


@pytest.mark.parametrize("name", BOTH)
def test_a_seed_repeats_exactly_in_silence_and_another_differs(fit, data, name, capfd):
    first, again, other = (fit(data, name, seed)[0](data.train.features) for seed in (1, 1, 2))
    assert np.array_equal(first, again)
    assert not np.array_equal(first, other)
    assert capfd.readouterr() == ("", "")


def test_a_random_loss_repeats_and_torchs_global_state_is_left_alone(fit, data, plug_in):
    plug_in("import torch\ndef loss(s, b): return (s * torch.rand_like(s)).square().mean()")
    threads = torch.get_num_threads()
    torch.set_num_threads(2)
    first = fit(data, "acme:loss", steps=10)[0](data.train.features)
    torch.rand(1)
    state = torch.get_rng_state()
    with torch.no_grad():
        again = fit(data, "acme:loss", steps=10)[0](data.train.features)
    left = torch.get_num_threads()
    torch.set_num_threads(threads)
    assert np.array_equal(first, again)
    assert torch.equal(state, torch.get_rng_state())
    assert left == 2


@pytest.mark.parametrize("name", ["pauc", "acme:loss"])
def test_the_path_of_a_gpu_gives_the_same_ranking_within_rounding(fit, data, plug_in, name):
    """Any device but `cpu` takes it, and torch has another name for the CPU."""
    plug_in("def loss(s, b): return (b.band[None] - s[b.positive, None]).sigmoid().mean()")
    here, there = (fit(replace(data, device=each), name, steps=10)[0] for each in ("cpu", "cpu:0"))
    assert np.ptp(there(data.train.features) - here(data.train.features)) < 1e-3
    assert not np.array_equal(there.flat, here.flat)


def test_arms_of_one_seed_share_a_warm_up_and_never_ship_it(fit, data):
    ce, band = (fit(data, name)[1] for name in ("cross-entropy", "pauc"))
    assert ce.curves["loss"][:3] == band.curves["loss"][:3]
    assert band.curves["band_weight"][band.steps.index(band.best_step)] > 0
    assert band.curves["band_neg_count"][:3] == [None] * 3
    assert min(band.curves["band_neg_count"][3:] + band.curves["grad_pos_count"][3:]) > 10
    assert band.curves["temperature"][-1] == pytest.approx(0.05, rel=0.1)


@pytest.mark.parametrize("name", BOTH)
def test_a_rows_score_ignores_the_other_rows(fit, data, name):
    scorer, rows = fit(data, name)[0], data.train.features
    together = scorer(rows)
    assert np.array_equal(scorer(rows[::-1].copy()), together[::-1])
    assert [scorer(rows[at : at + 1]).item() for at in range(0, 4000, 400)] == list(together[::400])
    assert len(scorer(rows[:0])) == 0


@pytest.mark.parametrize("name", BOTH)
@pytest.mark.slow
def test_weights_decide_between_rows_that_disagree(fit, shifted, name):
    rows = shifted(6000, 0, prevalence=0.1, shift=0)
    upper = rows.features[:, 0] > 0
    for heavy in (upper, ~upper):
        train = replace(rows, weights=np.where(rows.labels == heavy, 20.0, 1.0))
        scorer, _ = fit(TrainingData(train, train, (0,) * 4, 0.05), name)
        assert roc_auc_score(heavy, scorer(rows.features)) > 0.95


@pytest.mark.parametrize("name", BOTH)
def test_categories_and_gaps_are_learnt_from_a_read_only_file(fit, tmp_path, name):
    rng = np.random.default_rng(0)
    features = np.c_[rng.integers(30, size=6000), rng.normal(size=6000), np.full(6000, np.nan)]
    features[rng.random(6000) < 0.02, 1] = np.nan
    labels = np.isin(features[:, 0], (7, 19)) | np.isnan(features[:, 1])
    np.save(tmp_path / "rows.npy", features.astype(np.float32))
    rows = Sample(np.load(tmp_path / "rows.npy", mmap_mode="r"), labels)
    scorer, _ = fit(TrainingData(rows, rows, (30, 0, 0), 0.1), name)
    assert roc_auc_score(labels, scorer(rows.features)) > 0.99
    assert np.isfinite(scorer(np.array([[np.nan, 3e38, -3e38]], np.float32))).all()


@pytest.mark.parametrize("name", BOTH)
def test_constant_features_are_a_problem_and_one_class_is_refused(fit, data, name):
    flat = Sample(np.ones_like(data.train.features), data.train.labels)
    problems = fit(replace(data, train=flat, validation=flat), name)[1].problems
    assert "degenerate" in problems[0]
    assert ("no spread" in problems[-1]) == (name == "pauc")
    with pytest.raises(BandgateError, match="0 of 4,000"):
        fit(replace(data, train=replace(flat, labels=np.zeros(4000, bool))), name)


def test_trees_on_forty_positives_do_not_saturate(fit, shifted):
    train, validation, test = (shifted(20_000, seed, prevalence=0.002) for seed in range(3))
    scorer, record = fit(TrainingData(train, validation, (0,) * 4, 0.005), "lightgbm")
    margins = scorer(test.features)
    assert margins.max() < 5
    assert margins.min() > -15
    assert roc_auc_score(test.labels, margins) > 0.85
    assert record.problems == []


def test_trees_on_subsampled_negatives_still_give_the_true_odds(fit, shifted):
    train, test = shifted(100_000, 0, prevalence=0.01), shifted(20_000, 1, prevalence=0.01)
    scorer, _ = fit(TrainingData(train, test, (0,) * 4, 0.05), "lightgbm")
    assert np.mean(1 / (1 + np.exp(-scorer(test.features)))) == pytest.approx(0.01, rel=0.15)


def test_a_band_of_less_than_one_row_says_how_many_it_takes(fit, shifted):
    small = TrainingData(shifted(64, 0, prevalence=0.2), None, (0,) * 4, 0.005)
    (problem,) = fit(small, "pauc", steps=10)[1].problems
    assert "3,200 negatives" in problem


@pytest.mark.parametrize(
    ("body", "error", "message"),
    [
        ("scores.mean() * float('nan')", FitFailed, "nan.*step 1 "),
        ("(scores * 0).sum().sqrt()", FitFailed, "at step 2 |no longer finite"),
        ("scores.detach().mean()", FitFailed, "gradient.* 20 steps"),
        ("scores.mean() * 0", FitFailed, "no gradient"),
        ("scores", BandgateError, r"\[640\]"),
        ("0.5", BandgateError, "float"),
    ],
)
def test_a_broken_loss_fails_the_fit(fit, data, plug_in, body, error, message):
    plug_in(f"def loss(scores, batch): return {body}")
    with pytest.raises(error, match=message):
        fit(data, "acme:loss", steps=20)


def test_a_loss_that_ruins_the_warm_up_is_reported(fit, data, plug_in):
    plug_in("def loss(s, b): return s[b.positive].mean() - s[~b.positive].mean()")
    (problem,) = fit(data, "acme:loss", steps=300, warmup=0.3)[1].problems
    assert "collapsed" in problem


def test_a_loss_of_the_wrong_sign_is_reported_without_a_warm_up(fit, data, plug_in):
    plug_in("""
        def wrong(s, b): return s[b.positive].mean() - s[~b.positive].mean()
        def right(s, b): return -wrong(s, b)
    """)
    (problem,) = fit(data, "acme:wrong")[1].problems
    assert "sign" in problem
    assert fit(data, "acme:right")[1].problems == []


def test_a_loss_that_expects_targets_is_told_where_they_are(fit, data):
    with pytest.raises(BandgateError, match=r"batch\.positive\.float"):
        fit(data, "torch.nn.functional:binary_cross_entropy_with_logits")


def test_drift_in_validation_is_not_called_a_collapse(fit, data, shifted):
    drifted = replace(data, validation=shifted(3000, 1, shift=-2.5))
    assert fit(drifted, "pauc")[1].problems == []


def test_a_users_loss_sees_unbiased_negatives_and_the_true_band(fit, data, plug_in):
    plug_in("""
        seen = []
        def loss(scores, batch):
            seen.append((scores[~batch.positive] >= batch.band[-1]).float().mean().item())
            return (batch.band[None] - scores[batch.positive, None]).sigmoid().mean()
    """)
    fit(data, "acme:loss", steps=200, warmup=0.3, loss_weight=0.5)
    assert np.mean(__import__("acme").seen) == pytest.approx(data.budget, rel=0.15)
