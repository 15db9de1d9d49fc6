from dataclasses import replace

import numpy as np
import pytest
from scipy import stats
from sklearn.metrics import f1_score, roc_auc_score

from bandgate.core.budget import Budget
from bandgate.core.checks import Status
from bandgate.core.errors import BandgateError
from bandgate.core.rows import Rows, Segmentation
from bandgate.gate.arms import Arms, ScoredFold
from bandgate.gate.decision import gate, gate_folds
from bandgate.gate.planning import folds_check, power_check
from bandgate.gate.reweighting import Reweighting
from bandgate.gate.rule import seeds_per_fold
from bandgate.gate.verdict import Decision, Shipped, Verdict
from bandgate.metrics import coverage
from bandgate.study import Gate

BUDGET, START = Budget.parse("10%"), np.datetime64("2026-01-05")
ORACLES = {
    "coverage": lambda labels, scores, cut: coverage(labels, scores, BUDGET),
    "auc": lambda labels, scores, cut: roc_auc_score(labels, scores),
    "f1": lambda labels, scores, cut: f1_score(labels, scores >= cut),
}


def fold(number, positives=100, gain=0.8, seeds=2, days=0, luck=0.0, size=1_500):
    """Each fold's scores lie on a scale of their own, so that no one cut would suit them all."""
    rng = np.random.default_rng(number)
    labels = np.arange(size) < positives
    common = rng.normal(size=size) + 1.5 * labels + 10 * number
    old, new = common + 0.3 * rng.normal(size=(2, seeds, size))
    new += labels * rng.normal(gain, luck, (seeds, 1))
    times = START + number * days + rng.integers(days, size=size) if days else None
    scores = {"baseline": old, "challenger": new}
    cuts = {arm: [10 * number + 1.5] * seeds for arm in scores}
    return ScoredFold(Rows(labels, times=times), Arms(scores, shipped=Shipped(0), thresholds=cuts))


def judged(folds, **rule):
    return gate_folds(folds, Gate(**rule), budget=BUDGET)


def with_rows(one, **roles):
    return one._replace(rows=replace(one.rows, **roles))


def with_scores(one, **scores):
    return one._replace(arms=replace(one.arms, scores={**one.arms.scores, **scores}))


def half_width(verdict):
    return verdict.lift.high - verdict.lift.value


@pytest.mark.parametrize("days", [0, 20])
@pytest.mark.parametrize("metric", ORACLES)
def test_each_fold_is_judged_on_its_own_scale_and_counts_by_its_positives(metric, days):
    counts = (60, 100, 140)
    folds = [fold(number, count, days=days) for number, count in enumerate(counts)]
    lifts = [
        np.mean([ORACLES[metric](rows.labels, s, 10 * at + 1.5) for s in arms.scores["challenger"]])
        - np.mean([ORACLES[metric](rows.labels, s, 10 * at + 1.5) for s in arms.scores["baseline"]])
        for at, (rows, arms, _) in enumerate(folds)
    ]
    verdict = Verdict.from_json(judged(folds, metric=metric).to_json(), "verdict.json")
    assert verdict.lift.value == pytest.approx(np.average(lifts, weights=counts))
    assert [one.lift.value for one in verdict.folds] == pytest.approx(lifts)
    assert tuple(one.positives for one in verdict.folds) == counts
    old, new = (arm.value for arm in verdict.arms.values())
    assert verdict.relative_lift.value == pytest.approx(new / old - 1)
    assert (verdict.rows, verdict.positives) == ({"test": 4_500}, {"test": 300})
    assert (verdict.shipped.fold, verdict.fixed_models) == (2, ())
    assert sum(period.positives for period in verdict.periods) == (300 if days else 0)
    assert len({period.start for period in verdict.periods}) == len(verdict.periods)
    assert verdict.verdict in str(verdict)


def test_with_one_seed_a_fold_the_spread_of_the_folds_sets_the_interval():
    verdict = judged([fold(number, seeds=1, luck=1.0) for number in range(5)])
    expected = stats.ttest_1samp([one.lift.value for one in verdict.folds], 0).confidence_interval()
    assert (verdict.lift.low, verdict.lift.high) == pytest.approx(expected)
    assert verdict.fixed_models == ()


def test_a_few_cross_fitted_folds_double_the_row_variance_and_pool_their_seeds():
    folds = [fold(number, luck=0.5) for number in range(3)]
    verdict = judged(folds)
    own = (np.reshape(arm.seeds, (3, 2)).var(axis=1, ddof=1) for arm in verdict.arms.values())
    seeds = np.array([variances.sum() / 2 / 9 for variances in own])
    degrees = 3 * seeds.sum() ** 2 / (seeds @ seeds)
    widths = np.array([one.lift.high - one.lift.value for one in verdict.folds])
    rows = ((widths / stats.t.isf(0.025, 99)) ** 2 - 1e-4).sum() / 9
    squared = (
        2 * stats.t.isf(0.025, 299) ** 2 * rows + stats.t.isf(0.025, degrees) ** 2 * seeds.sum()
    )
    assert half_width(verdict) == pytest.approx(np.sqrt(squared), rel=0.02)


def test_groups_that_recur_in_every_window_are_counted_once():
    first = with_rows(fold(0, seeds=1, days=1), groups=np.arange(1_500))
    again = [with_rows(first, times=first.rows.times + day) for day in range(4)]
    fresh = [with_rows(one, groups=one.rows.groups + 1_500 * at) for at, one in enumerate(again)]
    alone = half_width(gate(first.rows, first.arms, Gate(), budget=BUDGET))
    assert half_width(judged(again)) > 0.9 * alone
    assert half_width(judged(fresh)) < 0.7 * alone
    assert judged(again).resampling.effective_units == pytest.approx(100)


def test_entities_that_recur_in_cross_fitted_groups_are_counted_once():
    each = np.arange(1_500)
    first = with_rows(fold(0, seeds=1), groups=each, entities=each)
    again = [with_rows(first, groups=each + 1_500 * at) for at in range(5)]
    assert half_width(judged(again)) > 0.9 * half_width(judged([first]))


def test_windows_of_one_day_still_show_how_days_differ():
    folds = [fold(number, gain=gain, days=1) for number, gain in enumerate([2, -1, 2, 0.5])]
    verdict = judged(folds)
    lifts = [one.lift.value for one in verdict.folds]
    assert half_width(verdict) >= stats.t.isf(0.025, 3) * stats.sem(lifts)


def test_segments_are_matched_by_name_and_value_by_amount():
    codes, rng = np.arange(1_500) % 2, np.random.default_rng(0)
    folds = [
        with_rows(fold(at), segments={"shop": Segmentation(codes, names)}, amounts=amounts)
        for at, (names, amounts) in enumerate(
            [(("a", "b"), rng.random(1_500)), (("b", "c"), 9 * rng.random(1_500))]
        )
    ]
    first, second = (gate(rows, arms, Gate(), budget=BUDGET) for rows, arms, _ in folds)
    verdict = judged(folds)
    assert {one.name: one.positives for one in verdict.segments} == {"a": 50, "b": 100, "c": 50}
    shared = (first.segments[1].lift.value + second.segments[0].lift.value) / 2
    assert verdict.segments[1].lift.value == pytest.approx(shared)
    totals = [one.rows.amounts[:100].sum() for one in folds]
    lift = np.average([first.value_lift.value, second.value_lift.value], weights=totals)
    old, new = (arm.value_caught for arm in verdict.arms.values())
    assert (verdict.value_lift.value, new - old) == pytest.approx((lift, lift))


def test_the_shipped_model_must_be_ahead_on_its_own_fold():
    folds = [fold(number, gain=1.5, seeds=3) for number in range(4)]
    assert judged(folds).verdict is Decision.ADOPT
    old, new = folds[-1].arms.scores.values()
    folds[-1] = with_scores(
        folds[-1], challenger=np.r_[old[:1] - 0.2 * folds[-1].rows.labels, new[1:]]
    )
    verdict = judged(folds)
    assert verdict.lift.low > 0.01 > verdict.shipped.lift.value
    assert (verdict.verdict, verdict.settle) == (Decision.INCONCLUSIVE, None)


def test_one_column_over_all_folds_is_a_fixed_baseline_and_the_hardest_decides():
    folds = [fold(number) for number in range(3)]
    folds = [
        with_scores(f, incumbent=f.arms.scores["challenger"][:1] + f.rows.labels) for f in folds
    ]
    folds = [f._replace(arms=replace(f.arms, baselines=("baseline", "incumbent"))) for f in folds]
    verdict = judged(folds)
    assert [one.verdict for one in verdict.comparisons] == ["ADOPT", "KEEP"]
    assert verdict.fixed_models == ("incumbent",)
    assert [len(arm.seeds) for arm in verdict.arms.values()] == [6, 6, 1]


def test_a_thin_fold_does_not_void_a_sound_baseline_but_noise_does():
    folds = [fold(0), fold(1), fold(2, positives=2)]
    assert gate(*folds[-1][:2], Gate(), budget=BUDGET).is_void
    assert not judged(folds).is_void
    noise = np.random.default_rng(9).normal(size=(2, 1_500))
    assert judged([with_scores(one, baseline=noise) for one in folds]).is_void


def test_a_failed_seed_in_any_fold_decides_nothing():
    verdict = judged([with_scores(fold(0), challenger=np.full((2, 1_500), np.nan)), fold(1)])
    assert (verdict.verdict, verdict.lift, len(verdict.folds)) == ("INCONCLUSIVE", None, 2)


def test_estimated_weights_widen_the_pooled_interval():
    folds = [fold(number) for number in range(2)]
    weights = Reweighting(np.random.default_rng(0).lognormal(0, 0.5, (4, 1_500)), 0.05)
    weighted = [one._replace(reweighting=weights) for one in folds]
    assert half_width(judged(weighted)) > half_width(judged(folds)) + 0.03


def test_folds_without_positives_or_with_other_arms_are_refused():
    assert judged([fold(0), fold(1, positives=0)]).verdict is Decision.DATA_REJECTED
    with pytest.raises(BandgateError, match="seeds"):
        judged([fold(0), fold(1, seeds=3)])


def test_planning_shows_what_folds_would_buy():
    folds = [fold(number).rows for number in range(4)]
    (check,) = folds_check(folds[0], folds, BUDGET, Gate())
    error = np.sqrt(0.2 / 400)
    assert check.observed == pytest.approx(0.01 + (1.97 * np.sqrt(2) + 0.84) * error, rel=0.01)
    assert check.required == power_check(folds[0], BUDGET, Gate())[0].observed > check.observed
    (pooled,) = power_check(folds, BUDGET, Gate())
    assert (pooled.status, pooled.observed) == (Status.PASS, check.observed)


def test_seeds_are_shared_among_the_folds():
    assert [seeds_per_fold(5, folds) for folds in (1, 2, 3, 4, 5, 9)] == [5, 3, 2, 2, 1, 1]
    assert seeds_per_fold(1, 4) == 2


def uneven_windows(rng, swing, counts=(40, 30, 1, 1)):
    """Four windows of a few dates, some nearly without positives. The mean lift is zero."""
    for number in range(4):
        date = np.repeat(np.arange(len(counts)), 300)
        labels = np.tile(np.arange(300), len(counts)) < np.array(counts)[date]
        noise = rng.normal(size=len(date)) + 0.4 * rng.normal(size=(2, 1, len(date)))
        old, new = noise + labels * rng.normal(1.5, swing, (2, 1, len(counts)))[..., date]
        times = START + 30 * (number * len(counts) + date)
        yield ScoredFold(Rows(labels, times=times), Arms({"baseline": old, "challenger": new}))


def test_a_date_with_one_positive_does_not_swamp_the_variance_of_the_folds():
    def typical(counts):
        tables = (uneven_windows(np.random.default_rng(seed), 0, counts) for seed in range(6))
        return np.mean([half_width(judged([*folds])) for folds in tables])

    assert typical((40, 30, 1, 1)) < 1.25 * typical((40, 30))
