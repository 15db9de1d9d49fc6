"""Extra catches from partly reviewed rows, against direct sums and Poisson limits."""

import numpy as np
import pandas as pd
import pytest
from scipy.stats import chi2

from bandgate import BandgateError, Verdict, compare
from bandgate.core.budget import Budget
from bandgate.core.rows import Rows
from bandgate.data.hashing import identifier_hashes
from bandgate.data.reviews import Reviews
from bandgate.gate.arms import Arms, ScoredFold
from bandgate.gate.audit import Answers, Frame
from bandgate.gate.decision import gate_folds
from bandgate.gate.verdict import Shipped
from bandgate.report.html import render
from bandgate.steps.reviews import alerted, with_answers
from bandgate.study import Gate
from tests.simulations.partial_labels import alert_log

LOG = alert_log(20_000, budget=0.03, prevalence=0.03)
TRUTH, SEEN = LOG["truth"].to_numpy() == 1, LOG["seen"].to_numpy() == 1
OURS = (LOG["new"].rank(ascending=False) <= 600).to_numpy()
GAINED, LOST = OURS & ~SEEN, SEEN & ~OURS
CHANCES = np.where(SEEN, 1, np.where(LOG["new"] > 2.6, 0.6, 0.3))
PICKED = np.random.default_rng(5).random(len(LOG)) < CHANCES


def judge(reviewed, live=LOG["live"], new=LOG["new"], **keys):
    return compare(TRUTH & reviewed, live, new, budget="3%", reviewed=reviewed, **keys)


def poisson_limits(count):
    return chi2.ppf(0.025, 2 * count) / 2 if count else 0, chi2.ppf(0.975, 2 * count + 2) / 2


def interval(gained, lost):
    """Exact Poisson limits for each count, combined in quadrature."""
    (a, b), (c, d) = poisson_limits(gained), poisson_limits(lost)
    return gained - lost - np.hypot(gained - a, d - lost), gained - lost + np.hypot(
        b - gained, lost - c
    )


def test_with_every_disagreement_reviewed_the_count_is_exact_and_coverage_unknown():
    verdict, gained, lost = judge(SEEN | OURS), TRUTH[GAINED].sum(), TRUTH[LOST].sum()
    extra = verdict.extra_catches
    assert (verdict.verdict, extra.value) == ("ADOPT", gained - lost)
    assert (extra.low, extra.high) == pytest.approx(interval(gained, lost))
    assert verdict.arms["challenger"].caught == TRUTH[OURS].sum()
    assert verdict.relative_lift.value == pytest.approx(TRUTH[OURS].sum() / TRUTH[SEEN].sum() - 1)
    assert [arm.value for arm in verdict.arms.values()] == [None, None]
    assert (verdict.lift, verdict.queue.positives, verdict.queue.size) == (None, None, len(LOG))
    assert Verdict.from_json(verdict.to_json(), "").to_json() == verdict.to_json()


def test_with_every_label_the_extra_catches_are_the_lift_in_positives():
    verdict = compare(TRUTH, LOG["live"], LOG["new"], budget="3%")
    assert verdict.extra_catches.value == pytest.approx(TRUTH[OURS].sum() - TRUTH[SEEN].sum())
    assert verdict.extra_catches.low == pytest.approx(verdict.lift.low * TRUTH.sum())
    assert judge(np.ones(len(LOG), bool)).lift == verdict.lift


def test_without_a_sample_each_end_takes_the_worst_case():
    verdict, lost = judge(SEEN), TRUTH[LOST].sum()
    extra = verdict.extra_catches
    assert (verdict.verdict, extra.value, verdict.reviews.method) == (
        "INCONCLUSIVE",
        None,
        "bounds",
    )
    assert extra.low == pytest.approx(interval(0, lost)[0])
    assert extra.high == pytest.approx(interval(GAINED.sum(), lost)[1])
    assert verdict.arms["challenger"].caught is None
    assert "bandgate audit" in str(verdict) and "unknown" in str(verdict)
    assert "failed" not in str(verdict) and 'id="catches"' in render(verdict)


def test_bounds_decide_once_the_missing_labels_cannot_matter():
    nearly = (SEEN | OURS) & (np.arange(len(LOG)) % 50 > 0)
    assert judge(nearly).verdict == "ADOPT"
    assert judge(nearly, LOG["new"], LOG["live"]).verdict == "KEEP"
    assert judge(OURS).verdict == "INCONCLUSIVE"  # Only the challenger's alerts were reviewed.


def test_a_sampled_positive_counts_for_the_inverse_of_its_propensity():
    verdict = judge(PICKED, propensity=CHANCES)
    expected = (TRUTH * PICKED / CHANCES) @ (1.0 * GAINED - LOST)
    assert verdict.extra_catches.value == pytest.approx(expected)
    assert (verdict.verdict, verdict.reviews.method) == ("ADOPT", "weighted")
    mirrored = judge(PICKED, LOG["new"], LOG["live"], propensity=CHANCES)
    assert mirrored.verdict == "KEEP"
    assert mirrored.extra_catches.high == pytest.approx(-verdict.extra_catches.low)


def test_a_positive_that_was_reported_and_not_sampled_is_not_counted_twice():
    keys = {"budget": "3%", "reviewed": PICKED, "propensity": CHANCES}
    reported = compare(TRUTH, LOG["live"], LOG["new"], **keys)
    assert reported.extra_catches == judge(PICKED, propensity=CHANCES).extra_catches


def test_every_way_to_mark_unreviewed_rows_gives_one_answer():
    words = pd.Series(np.where(SEEN, np.where(TRUTH, "yes", "no"), "Unknown"))
    ways = [
        (LOG["outcome"], {"unreviewed": "blank"}),
        (words, {"unreviewed": "unknown"}),
        (np.where(SEEN, TRUTH, -1), {"unreviewed": -1}),
        (LOG["fraud"], {"reviewed": np.where(SEEN, "Y", "")}),
    ]
    for labels, keys in ways:
        verdict = compare(labels, LOG["live"], LOG["new"], budget="3%", **keys)
        assert verdict.extra_catches == judge(SEEN).extra_catches


@pytest.mark.parametrize(
    "propensity",
    [CHANCES / 3, np.where(PICKED, CHANCES, np.nan), CHANCES * 100],
    ids=["too low", "logged for reviewed rows only", "percentages"],
)
def test_propensities_that_do_not_describe_the_sample_reject_the_data(propensity):
    verdict = judge(PICKED, propensity=propensity)
    assert verdict.verdict == "DATA_REJECTED" and "propensity" in verdict.reasons[0]


def test_reported_positives_that_pass_for_a_random_sample_decide_nothing():
    chances = np.where(SEEN, 1, 0.02)
    picked = np.random.default_rng(5).random(len(LOG)) < chances
    verdict = judge(picked | (TRUTH & (LOG.index % 6 == 0)), propensity=chances)
    assert verdict.verdict == "INCONCLUSIVE" and "only reported" in verdict.reasons[0]
    assert "new alerts and live does not" in verdict.reasons[0]
    assert "fail" not in [check.status for check in judge(picked, propensity=chances).checks]


def test_a_relative_margin_is_passed_exactly_below_the_relative_lifts_interval():
    low = judge(PICKED, propensity=CHANCES).relative_lift.low
    found = [judge(PICKED, propensity=CHANCES, min_relative_lift=low + by) for by in (-0.01, 0.01)]
    assert [each.verdict for each in found] == ["ADOPT", "INCONCLUSIVE"]


def test_a_refresh_passes_only_if_the_shared_alerts_show_what_may_be_lost():
    close = LOG["live"] + np.random.default_rng(2).normal(size=len(LOG)) / 100
    alerts = SEEN | (close.rank(ascending=False) <= 600).to_numpy()
    assert judge(alerts, new=close, non_inferiority="10%").verdict == "ADOPT"
    few = alerts & ((LOG["live"].rank(ascending=False) > 500).to_numpy())
    assert judge(few, new=close, non_inferiority="10%").verdict == "INCONCLUSIVE"


def test_a_gain_in_a_few_groups_or_weeks_is_not_shown():
    reviewed, rows = SEEN | OURS, np.arange(len(LOG))
    in_rings = np.where(GAINED & TRUTH, rows % 2, rows + 2)
    days = np.where(GAINED & TRUTH, rows % 7, rows % 70).astype("datetime64[D]")
    assert judge(reviewed, groups=in_rings).verdict == "INCONCLUSIVE"
    assert judge(reviewed, times=days).verdict == "INCONCLUSIVE"
    assert judge(reviewed, groups=rows // 5).verdict == "ADOPT"
    assert judge(reviewed, times=(rows % 70).astype("datetime64[D]")).verdict == "ADOPT"


def test_unsteady_seeds_and_a_poor_shipped_model_hold_back_adopt():
    reviewed, new, live = SEEN | OURS, LOG["new"], LOG["live"]
    assert judge(reviewed, new=np.stack([new] * 3), shipped=0).verdict == "ADOPT"
    assert judge(reviewed, new=np.stack([new, live, live])).verdict == "INCONCLUSIVE"
    seeds = np.stack([live, *[new] * 11])
    assert judge(reviewed, new=seeds, shipped=1).verdict == "ADOPT"
    assert judge(reviewed, new=seeds, shipped=0).verdict == "INCONCLUSIVE"


def test_a_refresh_that_is_the_champion_is_kept_for_that_reason():
    rows = Reviews(PICKED, PICKED, CHANCES).on(Rows(TRUTH & PICKED))
    scores = dict.fromkeys(("baseline", "challenger"), LOG["live"].to_numpy()[None])
    folds = [ScoredFold(rows, Arms(scores, shipped=Shipped(0), champion="baseline"))]
    verdict = gate_folds(folds, Gate(non_inferiority=0.1), budget=Budget.parse("3%"))
    assert verdict.verdict == "KEEP" and "ADOPT" not in verdict.to_json()
    assert "nothing new" in verdict.reasons[0]


def test_a_baseline_without_skill_is_not_beaten():
    noise = np.random.default_rng(1).normal(size=len(LOG))
    verdict = judge(OURS | (noise > np.quantile(noise, 0.969)), live=noise)
    assert verdict.verdict == "INCONCLUSIVE" and "chance" in verdict.reasons[0]


def test_folds_add_up_their_catches_with_a_wider_interval():
    rows = Reviews(PICKED, PICKED, CHANCES).on(Rows(TRUTH & PICKED))
    scores = {"baseline": LOG["live"].to_numpy()[None], "challenger": LOG["new"].to_numpy()[None]}
    parts = [
        ScoredFold(rows.take(at), Arms({arm: own[:, at] for arm, own in scores.items()}))
        for at in np.split(np.arange(len(LOG)), 5)
    ]
    pooled, *each = (
        gate_folds(folds, Gate(), budget=Budget.parse("3%")).extra_catches
        for folds in (parts, *([part] for part in parts))
    )
    whole = judge(PICKED, propensity=CHANCES).extra_catches
    assert pooled.value == pytest.approx(sum(one.value for one in each))
    assert pooled.value - pooled.low > 1.15 * (whole.value - whole.low)


def test_an_audit_may_take_no_row_of_a_fold():
    ids, budget = LOG["case_id"].astype(str), Budget.parse("3%")
    rows = Rows(TRUTH & SEEN, ids=identifier_hashes(ids))
    rows = Reviews(SEEN, np.ones(len(LOG), bool), np.ones(len(LOG))).on(rows)
    live = LOG["live"].to_numpy()[None]
    new = np.where(LOG.index < 10_000, LOG["new"], live)
    folds = [
        ScoredFold(rows.take(at), Arms({"baseline": live[:, at], "challenger": new[:, at]}))
        for at in np.split(np.arange(len(LOG)), 2)
    ]
    top = alerted(folds, budget)
    frame = Frame.of(top, folds[0].arms, top.rows.unknown())
    drawn = top.positions[frame.index[frame.draw(40)]]
    answers = Answers("audit", ids[drawn], TRUTH[drawn], np.ones(40, bool), str)
    verdict = gate_folds(with_answers(folds, budget, answers), Gate(), budget=budget)
    assert verdict.reviews.method == "weighted" and verdict.extra_catches.value > 0


@pytest.mark.parametrize(
    ("keys", "named"),
    [
        ({"metric": "auc"}, "auc"),
        ({"segments": LOG["seen"]}, "segments"),
        ({"amounts": np.ones(len(LOG))}, "amount"),
        ({"entities": LOG["case_id"]}, "entity"),
        ({"looks": "continuous", "times": np.zeros(len(LOG), "datetime64[D]")}, "continuous"),
    ],
)
def test_what_needs_every_label_is_refused(keys, named):
    with pytest.raises(BandgateError, match=f"{named}.*`reviewed`"):
        judge(SEEN, **keys)
