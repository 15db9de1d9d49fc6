import numpy as np
import pytest
from scipy.stats import norm

from bandgate.core.checks import Status, failures
from bandgate.core.errors import BandgateError
from bandgate.shift.density_ratio import estimate_importance
from bandgate.shift.overlap import shift_checks
from bandgate.validation.quality import assumptions


def normals(count, moved_by=0.0, seed=0):
    rows = np.random.default_rng(seed).standard_normal((count, 3), np.float32)
    rows[:, 0] += moved_by
    return rows


def estimate(source, target, categories=(0, 0, 0), seed=0, **more):
    splits = source if isinstance(source, dict) else {"test": source}
    return estimate_importance(splits, target, categories, names="abc", seed=seed, **more)


def checks_on(importance, one_in=10):
    labels = np.arange(len(importance.weights["test"])) % one_in == 0
    return {check.name: check for check in shift_checks(importance, {"test": labels})}


def test_the_weights_are_the_density_ratio_of_two_normals():
    source = normals(5000)
    importance = estimate(source, normals(5000, 1, seed=1))
    weights, central = importance.weights["test"], np.abs(source[:, 0] - 0.5) < 2

    assert np.abs(np.log(weights) - (source[:, 0] - 0.5))[central].mean() < 0.1
    assert np.average(source[:, 0], weights=weights) == pytest.approx(1, abs=0.1)
    assert weights.mean() == pytest.approx(1)
    assert importance.splits["test"].domain_auc == pytest.approx(norm.cdf(0.5**0.5), abs=0.02)
    assert {check.status for check in checks_on(importance).values()} == {Status.PASS}


def test_the_unsupported_and_unreached_shares_are_those_of_theory():
    ratios = estimate(normals(8000), normals(8000, 2, seed=1)).splits["test"]
    edge = (np.log(ratios.cap) + 2) / 2

    assert ratios.unsupported == pytest.approx(norm.sf(edge - 2), abs=0.08)
    lost = norm.sf(edge - 2) - ratios.cap * norm.sf(edge)
    assert ratios.unreached == pytest.approx(lost, abs=0.04)


def test_a_part_of_the_target_far_from_every_source_row_is_unreached_in_full():
    target = normals(1000, seed=1)
    target[:200, 0] += 10
    assert estimate(normals(3000), target).splits["test"].unreached == pytest.approx(0.2, abs=0.01)


def test_categories_and_gaps_are_reweighted_to_the_targets_shares():
    def table(of_codes, of_gaps, seed):
        rng, rows = np.random.default_rng(seed), normals(3000, seed=seed)
        rows[:, 1] = rng.choice(3, len(rows), p=of_codes)
        rows[rng.random(len(rows)) < of_gaps, 2] = np.nan
        return rows

    source = table([0.7, 0.2, 0.1], 0.1, seed=1)
    weights = estimate(source, table([0.2, 0.3, 0.5], 0.4, seed=2), (0, 3, 0)).weights["test"]

    assert np.average(source[:, 1] == 2, weights=weights) == pytest.approx(0.5, abs=0.05)
    assert np.average(np.isnan(source[:, 2]), weights=weights) == pytest.approx(0.4, abs=0.05)


def test_a_shift_in_correlation_alone_is_found():
    source, target = normals(3000), normals(1000, seed=1)
    target[:, 1] = 0.6 * target[:, 0] + 0.8 * target[:, 1]
    weights = estimate(source, target).weights["test"]
    assert np.average(source[:, 0] * source[:, 1], weights=weights) > 0.4


def test_sampling_weights_that_already_give_the_target_leave_nothing_to_correct():
    source = normals(4000)
    sizes = {"test": np.exp(0.7 * source[:, 0].astype(float))}
    importance = estimate(source, normals(4000, 0.7, seed=1), sampling_weights=sizes)

    assert np.median(np.abs(np.log(importance.weights["test"]))) < 0.1
    assert np.average(importance.weights["test"], weights=sizes["test"]) == pytest.approx(1)


def test_each_split_is_carried_to_the_target_from_where_it_lies():
    splits = {"train": normals(3000, -0.5), "test": normals(3000, 0.2, seed=2)}
    weights = estimate(splits, normals(3000, 0.5, seed=1)).weights
    for name, rows in splits.items():
        assert np.average(rows[:, 0], weights=weights[name]) == pytest.approx(0.5, abs=0.12)


def test_training_weights_depend_on_the_seed_and_not_on_the_test_rows():
    def weights(test, seed):
        splits = {"test": test, "train": normals(300)}
        return estimate(splits, normals(300, 1, seed=1), seed=seed).weights["train"]

    first = weights(normals(100, seed=2), seed=0)
    assert np.array_equal(first, weights(normals(200, 1, seed=3), seed=0))
    assert not np.array_equal(first, weights(normals(100, seed=2), seed=1))


@pytest.mark.slow
def test_days_that_share_their_features_are_not_mistaken_for_a_shift():
    days = np.arange(3000) // 100
    source, target = normals(30)[days], normals(30, seed=1)[days]

    def domain_auc(codes):
        found = estimate(source, target, clusters={"test": codes, "target": codes})
        return found.splits["test"].domain_auc

    assert domain_auc(days) < 0.7
    assert domain_auc(None) == domain_auc(days // 15) > 0.95


def test_replicate_weights_vary_more_when_the_target_is_small():
    source = normals(3000)

    def straying(rows):
        replicates = estimate(source, normals(rows, 0.5, seed=1)).splits["test"].replicates
        return (replicates @ source / len(source)).std(axis=0).mean()

    assert straying(60) > 3 * straying(3000)


def test_domains_that_do_not_overlap_fail_and_name_the_column():
    importance = estimate(normals(1000), normals(1000, 101, seed=1))
    checks = checks_on(importance)

    assert checks["unsupported-share"].status is Status.FAIL
    assert checks["domain-auc"].status is Status.WARN
    assert "'a'" in checks["domain-columns"].message
    assert "'b'" not in checks["domain-columns"].message
    assert importance.weights["test"].min() > 0


@pytest.mark.parametrize(
    ("in_source", "in_target", "codes"), [(0, np.nan, 1), (0, 1, 0), (1, 0, 0), (np.nan, 7, 0)]
)
def test_a_marker_of_any_kind_identifies_the_domain(in_source, in_target, codes):
    source, target = normals(400), normals(400, seed=1)
    source[:, 2], target[:, 2] = in_source, in_target
    checks = checks_on(estimate(source, target, (0, 0, codes)))
    assert "'c'" in checks["domain-columns"].message
    assert checks["unsupported-share"].status is Status.FAIL


def test_effective_positives_warn_and_then_fail():
    importance = estimate(normals(600), normals(600, seed=1))
    found = [checks_on(importance, one_in)["effective-positives"] for one_in in (10, 50, 200)]
    assert [check.status for check in found] == [Status.PASS, Status.WARN, Status.FAIL]
    assert failures(shift_checks(importance, {"test": np.zeros(600, bool)}))


def test_tables_in_which_nothing_varies_get_equal_weights():
    same = np.ones((40, 3), np.float32)
    assert estimate(same, same).weights["test"] == pytest.approx(1, abs=1e-3)


def test_a_handful_of_target_rows_is_refused():
    with pytest.raises(BandgateError, match=r"5 target rows.*20"):
        estimate(normals(100), normals(5))


def test_a_study_states_just_the_assumptions_that_it_makes():
    assert assumptions(unlabeled=False, target=False) == []
    for unlabeled, target in [(True, False), (False, True), (True, True)]:
        (check,) = assumptions(unlabeled=unlabeled, target=target)
        assert ("random sample" in check.message) == unlabeled
        assert ("covariate shift" in check.message) == target
