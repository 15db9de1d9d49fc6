import json
import shutil
from dataclasses import replace
from pathlib import Path

import lightgbm
import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

from bandgate.core.errors import BandgateError
from bandgate.learn.blend import BlendLearner, related_pairs
from bandgate.learn.contract import Sample, TrainingData, TrainingRecord
from bandgate.learn.mixture import with_ratios
from bandgate.learn.neural.network import Network
from bandgate.metrics import coverage

pytestmark = pytest.mark.slow

STORED = Path(__file__).parents[2] / "fixtures" / "blend-1"


def spending(rows, seed):
    """Positives spend 5% more than their usual amount, which spans orders of magnitude."""
    rng = np.random.default_rng(seed)
    usual, labels = rng.lognormal(0, 2, rows), rng.random(rows) < 0.04
    amount = usual * (1 + 0.05 * labels + rng.normal(0, 0.01, rows))
    return Sample(np.c_[amount, rng.normal(size=rows), usual].astype(np.float32), labels)


SPENDING = TrainingData(spending(3000, 0), spending(2000, 1), (0, 0, 0), 0.04)


def fitted(data, folder, seed=0, **settings):
    BlendLearner(**{"members": 1} | settings).fit(data, seed=seed, out=folder)
    return BlendLearner().load(folder), json.loads((folder / "blend.json").read_text())


@pytest.fixture(scope="module")
def mixed(tmp_path_factory):
    folder = tmp_path_factory.mktemp("blend")
    return *fitted(SPENDING, folder, members=2, tree_share=0.7), folder


def test_the_score_is_the_stated_sum_of_the_members_own_scores(mixed):
    scorer, mixture, folder = mixed
    rows, expected = spending(500, 2).features, 0
    for member in mixture["members"]:
        if member["kind"] == "trees":
            booster = lightgbm.Booster(model_file=folder / member["name"] / "trees.txt")
            own = booster.predict(np.c_[rows, rows[:, 0] / rows[:, 2]], raw_score=True)
        else:
            own = Network.load(folder / member["name"]).score(rows).astype(float)
        expected += member["weight"] * (own - member["centre"]) / member["spread"]
    assert scorer(rows) == pytest.approx(expected)
    assert [each["weight"] for each in mixture["members"]] == pytest.approx([0.35, 0.15] * 2)
    assert {path.suffix for path in folder.rglob("*.*")} == {".json", ".txt", ".npz"}


def test_a_rows_score_ignores_the_other_rows(mixed):
    scorer, rows = mixed[0], spending(40_000, 2).features
    together = scorer(rows)
    assert np.array_equal(scorer(rows[:-50:-1].copy()), together[:-50:-1])
    assert scorer(rows[7:8]).item() == together[7]
    assert len(scorer(rows[:0])) == 0
    assert np.isfinite(scorer(np.float32([[np.nan, 0, 1], [3e38, 0, 1e-30], [0, 0, 0]]))).all()


def test_a_ratio_finds_what_plain_trees_miss(fit, tmp_path):
    test, (scorer, mixture) = spending(10_000, 2), fitted(SPENDING, tmp_path)
    plain = fit(SPENDING, "lightgbm")[0]
    assert mixture["pairs"] == [[0, 2]]
    assert coverage(test.labels, scorer(test.features), 0.04) > 0.85
    assert coverage(test.labels, plain(test.features), 0.04) < 0.5


def test_validation_gives_the_weight_to_the_kind_that_is_clearly_better(tmp_path):
    def comb(seed):
        features = np.random.default_rng(seed).integers(60, size=(4000, 1)).astype(np.float32)
        return Sample(features, features[:, 0] % 7 == 3)

    scorer, mixture = fitted(TrainingData(comb(0), comb(1), (0,), 0.15), tmp_path)
    assert roc_auc_score(comb(2).labels, scorer(comb(2).features)) > 0.99
    assert mixture["members"][0]["weight"] > 0.6
    assert {path.name for path in tmp_path.iterdir() if path.is_dir()} == {
        member["name"] for member in mixture["members"]
    }


def test_a_seed_repeats_exactly_and_weights_count(tmp_path_factory, shifted):
    rows = shifted(3000, 0, prevalence=0.1, shift=0)
    upper = rows.features[:, 0] > 0
    train = replace(rows, weights=np.where(rows.labels == upper, 20.0, 1.0))
    data = TrainingData(train, train, (0,) * 4, 0.05)
    first, again = (fitted(data, tmp_path_factory.mktemp("fit"))[0] for _ in range(2))
    assert np.array_equal(first(rows.features), again(rows.features))
    assert roc_auc_score(upper, first(rows.features)) > 0.95


def test_a_member_with_a_problem_is_left_out(tmp_path, shifted):
    tiny = shifted(150, 0, prevalence=0.3)  # The band of the first network is empty.
    _, mixture = fitted(TrainingData(tiny, None, (0,) * 4, 0.005), tmp_path)
    assert [(each["name"], each["weight"]) for each in mixture["members"]] == [("trees-1", 1)]
    assert not (tmp_path / "network-1").exists()


def test_constant_features_are_a_problem(tmp_path, data):
    flat = Sample(np.ones_like(data.train.features), data.train.labels)
    fitted(replace(data, train=flat, validation=flat), tmp_path)
    assert "degenerate" in TrainingRecord.load(tmp_path).problems[0]


def test_only_numbers_that_move_together_are_paired():
    rng = np.random.default_rng(0)
    base, other = rng.normal(size=(2, 2000))
    codes, gappy = (base > 0) * 1.0, np.where(rng.random(2000) < 0.2, np.nan, -np.exp(base))
    features = np.c_[codes, base, other, np.ones(2000), gappy].astype(np.float32)
    assert related_pairs(features, (2, 0, 0, 0, 0)) == [(1, 4)]
    assert (
        len(related_pairs(np.float32(base[:, None] + rng.random((2000, 200))), (0,) * 200)) == 128
    )


def test_a_ratio_that_is_not_finite_is_a_gap():
    rows = np.float32([[6, 3], [1, 0], [0, 0], [3e38, 1e-9]])
    np.testing.assert_array_equal(with_ratios(rows, [(0, 1)])[:, 2], [2, np.nan, np.nan, np.nan])


def test_a_stored_blend_gives_the_scores_that_it_gave_and_a_newer_one_is_refused(tmp_path):
    then = pd.read_csv(STORED / "scores.csv")
    rows = then.drop(columns="score").to_numpy(np.float32)
    assert BlendLearner().load(STORED)(rows) == pytest.approx(then["score"], abs=1e-4)
    path = Path(shutil.copytree(STORED, tmp_path / "newer"), "blend.json")
    path.write_text(path.read_text().replace('"format":1', '"format":2'))
    with pytest.raises(BandgateError, match=r"blend\.json.*2"):
        BlendLearner().load(path.parent)
