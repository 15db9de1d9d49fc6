"""Copies of one case among the rows given to `compare`, in the command and in Python."""

import json

import numpy as np
import pandas as pd
import pytest

from bandgate import compare
from bandgate.data import copies
from tests.simulations.copies import HONEST, World

FLAGS = {"id": "--id", "amounts": "--amount", "times": "--time"}


def command(bandgate, columns, **unnamed):
    pd.DataFrame(columns | unnamed).to_parquet("scores.parquet")
    roles = [part for name, flag in FLAGS.items() if name in columns for part in (flag, name)]
    arms = ("--label", "labels", "--baseline", "baseline", "--challenger", "challenger")
    done = bandgate("compare", "scores.parquet", *arms, "--budget", "10%", *roles, "--json")
    return json.loads(done.out)


def python(columns):
    return json.loads(compare(**columns, budget="10%").to_json())


def width(verdict):
    return verdict["lift"]["high"] - verdict["lift"]["low"]


def messages(verdict):
    return " ".join(check["message"] for check in verdict["checks"] if check["name"] == "copies")


@pytest.mark.parametrize("other", ["id", "amount", "day", "score"])
@pytest.mark.slow
def test_a_join_that_repeats_cases_says_no_more_than_the_cases(bandgate, other):
    columns = World("ten times", other=other, cases=1_000).columns(0)
    in_python, in_command = python(columns), command(bandgate, columns)

    assert in_python["lift"] == in_command["lift"]
    assert width(in_python) > 0.8 * width(python(World(cases=1_000).columns(0)))
    cases = f"{columns['labels'].sum() // 10} cases"
    assert all(part in messages(in_python) for part in (cases, "`id`", "`group`"))
    assert all(part in messages(in_command) for part in (cases, "--id", "--group"))


def test_copies_under_one_id_are_one_unit_however_coarse_the_scores():
    once = World(scores=("0/1",) * 2).columns(0)
    case = np.arange(len(once["labels"])).repeat(10)
    verdict = python({name: column[case] for name, column in once.items()} | {"id": case})
    assert width(verdict) == pytest.approx(width(python(once)), rel=0.15)


@pytest.mark.parametrize("role", ["id", "groups"])
@pytest.mark.parametrize("kind", ["refresh", "auc", "reviewed", "value", "continuous"])
def test_copies_do_not_shrink_the_allowance_for_unseen_positives(kind, role):
    rng, labels = np.random.default_rng(0), np.arange(600) % 10 == 0
    scores, amounts = rng.normal(size=600) + 2 * labels, rng.lognormal(size=600)
    days = (np.arange(600) // 6).astype("datetime64[D]")
    columns, rule = {
        "refresh": ({}, {}),
        "auc": ({}, {"metric": "auc"}),
        "reviewed": ({"reviewed": labels | (scores > 0)}, {}),
        "value": ({"amounts": amounts}, {"metric": "value"}),
        "continuous": (
            {"amounts": amounts, "times": days},
            {"metric": "value", "looks": "continuous"},
        ),
    }[kind]
    columns |= {"labels": labels, "baseline": scores, "challenger": scores, role: np.arange(600)}

    def lowest(times):
        repeated = {name: column.repeat(times) for name, column in columns.items()}
        return compare(**repeated, **rule, budget="10%", non_inferiority="5%").relative_lift.low

    assert lowest(10) == pytest.approx(lowest(1), rel=0.1)


def test_coarse_scores_within_a_group_are_no_copies():
    rng, labels = np.random.default_rng(0), np.arange(3_000) < 600
    answers, shops = 1.0 * (rng.normal(size=3_000) + 2 * labels > 1.2), np.arange(3_000) % 20
    verdict = compare(labels, answers, answers, metric="f1", groups=shops, non_inferiority="5%")
    assert verdict.verdict == "ADOPT"


def test_copies_within_one_day_are_resampled_together_already():
    verdict = python(World("ten times", other="same day").columns(0))
    assert (verdict["resampling"]["unit"], messages(verdict)) == ("day", "")


@pytest.mark.parametrize("world", HONEST.values(), ids=HONEST)
@pytest.mark.slow
def test_coarse_scores_with_honest_ties_still_adopt(bandgate, world):
    columns, rng = world.columns(0), np.random.default_rng(1)
    others = {f"x{levels}": rng.integers(levels, size=world.cases) for levels in (2, 5, 30, 200)}
    for verdict in (python(columns), command(bandgate, columns, **others)):
        assert (verdict["verdict"], verdict["resampling"]["unit"]) == ("ADOPT", "row")


def test_a_few_popular_values_of_a_simple_baseline_are_no_copies():
    columns = World(gain=0.7, cases=4_000).columns(0)
    popular = np.flatnonzero(columns["labels"])[:200]
    columns["baseline"][popular] = np.resize([0.11, 0.23, 0.35, 0.47, 0.59], len(popular))
    assert python(columns)["resampling"]["unit"] == "row"


def test_positives_at_a_few_fixed_scores_are_no_copies_but_one_repeated_case_is():
    rng, labels = np.random.default_rng(0), np.arange(3_000) < 300
    noise = rng.random((2, len(labels)))
    caught = rng.random(noise.shape) < [[0.4], [0.7]]
    old, new = np.where(labels, np.where(caught, 2, 0.5), noise)
    assert python({"labels": labels, "baseline": old, "challenger": new})["verdict"] == "ADOPT"

    columns = World().columns(0)
    gained = np.argmax((columns["challenger"] - columns["baseline"]) * columns["labels"])
    rows = np.r_[np.arange(len(columns["labels"])), np.full(60, gained)]
    verdict = python({name: column[rows] for name, column in columns.items()})
    assert (verdict["verdict"], verdict["resampling"]["unit"]) == ("INCONCLUSIVE", "group")


def test_a_files_other_columns_show_copies_that_coarse_scores_hide(bandgate):
    once, rng = World(scores=("one digit",) * 2).columns(0), np.random.default_rng(1)
    count = len(once["labels"])
    case = np.arange(count).repeat(rng.integers(1, 21, count))
    columns = {name: column[case] for name, column in once.items()}
    others = {
        "total": rng.lognormal(4, 1, count).round(2)[case],
        "placed": pd.to_datetime(rng.integers(10**7, size=count)[case], unit="s"),
        "item": np.arange(len(case)),
        "waited": pd.to_timedelta(rng.permutation(len(case)), unit="s"),
        "tags": [[at] for at in range(len(case))],
        "gift": rng.random(len(case)) < 0.1,
        "note": None,
    }
    verdict = command(bandgate, columns, **others)
    assert width(verdict) > width(python(once)) > 2 * width(python(columns))
    assert "other columns" in messages(verdict)


@pytest.mark.parametrize("scores", ["fine", "two digits", "20 leaves"])
@pytest.mark.parametrize("repeats", ["once", "ten times"])
def test_a_large_tables_sample_of_negatives_gives_the_same_answer(monkeypatch, scores, repeats):
    columns = World(repeats, (scores,) * 2, signal=0.7, cases=10_000).columns(0)
    monkeypatch.setattr(copies, "_MOST_COMPARED", len(columns["labels"]) // 10)
    arms = [columns[arm][None] for arm in ("baseline", "challenger")]
    found = copies.copies_by_scores(arms, columns["labels"], list, None)
    assert (found is None) == (repeats == "once")
