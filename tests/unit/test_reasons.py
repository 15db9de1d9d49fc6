"""`score --reasons` and `--budget`, on models of a table whose causes are known."""

import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

import bandgate as library
from bandgate.io import limits
from tests.versions import OLD_SKLEARN

FIXTURES = Path(__file__).parents[1] / "fixtures"
AMOUNT = "Amount (EUR)"
ARMS = {
    "trees": {"learner": "lightgbm"},
    "network": {"loss": "cross-entropy", "with": {"steps": 150}},
    "linear": {"learner": "plug-in"},
    "blend": {"learner": "blend", "with": {"members": 1, "tree_share": 0.5}},
    "estimator": {
        "estimator": "sklearn.ensemble:ExtraTreesClassifier",
        "with": {"n_estimators": 15},
    },
}

pytestmark = [pytest.mark.usefixtures("workdir"), pytest.mark.slow]


def cards(rows, seed):
    """Each fraud has one of three causes, and `why` is the reason that it should get."""
    rng = np.random.default_rng(seed)
    cause = rng.choice(4, rows, p=[0.94, 0.02, 0.02, 0.02])
    amount = np.where(cause == 1, rng.uniform(900, 2000, rows), rng.uniform(1, 200, rows)).round(2)
    frame = pd.DataFrame(
        {
            "at": pd.Timestamp("2026-01-05") + pd.to_timedelta(np.arange(rows) * 10, "min"),
            AMOUNT: amount,
            "country": np.where(cause == 2, "Île X", rng.choice(["DE", "FR", "NL"], rows)),
            "device_age": np.where(cause == 3, np.nan, rng.integers(1, 900, rows)),
            "noise": rng.normal(size=rows),
            "seldom": np.where(rng.random(rows) < 0.9, np.nan, rng.normal(size=rows)),
            "fraud": (cause > 0).astype(int),
        }
    )
    large = [f"{AMOUNT} = {value:.2f}".rstrip("0").rstrip(".") for value in amount]
    why = np.select([cause == 1, cause == 2], [large, "country = Île X"], "device_age is blank")
    return frame, pd.Series(why).where(cause > 0)


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    """The folder of an arm's model."""
    folder = tmp_path_factory.mktemp("reasons")

    def train(name):
        if not (folder / name).exists():
            study = {"label": "fraud", "time": "at", "budget": "5%", "seeds": 1, "trials": 1}
            study |= {"incumbent": "live", "arms": {name: ARMS[name]}}
            study["allow"] = [AMOUNT, "country", "device_age"]  # or they are taken for leaks
            frame = cards(8000, 0)[0].assign(live=np.random.default_rng(0).random(8000))
            with pytest.MonkeyPatch.context() as patch:
                patch.setenv("BANDGATE_HOME", str(folder / f"{name}-home"))
                patch.setattr(sys, "path", list(sys.path))
                assert library.run(study, frame, out=folder / name).model
        return folder / name / "model"

    return train


@pytest.fixture
def today():
    frame, why = cards(1500, 1)
    frame.drop(columns="fraud").to_csv("today.csv", index=False)
    return frame, why


def scored_by(bandgate, model, *flags, out="alerts.parquet"):
    result = bandgate("score", model, "today.csv", "--out", out, *flags)
    assert result.code == 0, result.err
    return pd.read_parquet(out)


@pytest.mark.parametrize("arm", ARMS)
def test_the_first_reason_is_the_true_cause_with_its_value(bandgate, trained, today, arm):
    frame, why = today

    scored = scored_by(bandgate, trained(arm), "--reasons", 2)

    caught = scored["alert"] & why.notna()
    too_few = 4 if OLD_SKLEARN and arm == "estimator" else 8
    assert why[caught].str[:6].value_counts().gt(too_few).sum() == 3
    assert (scored["reason_1"] == why)[caught].all()
    assert scored.loc[~scored["alert"], ["reason_1", "reason_2"]].isna().all(axis=None)
    model = library.load(trained(arm))
    assert_frame_equal(model.score(frame, reasons=2), scored)
    assert_frame_equal(model.score(frame), scored[["score", "alert"]])
    one = caught.idxmax()
    assert model.score(frame.loc[one].to_dict(), reasons=1)["reason_1"].item() == why[one]


def test_only_columns_that_raised_the_score_are_reasons(trained, today):
    scored = library.load(trained("linear")).score(today[0], reasons=7)

    given = scored[scored["alert"]].filter(like="reason_")
    assert given["reason_1"].notna().all()
    assert given[["reason_6", "reason_7"]].isna().all(axis=None)
    assert not given.isin(["seldom is blank"]).any(axis=None)  # which is typical


@pytest.mark.parametrize("flags", [(), ("--budget", "3/day")])
def test_a_file_in_many_parts_gives_the_same_output(bandgate, trained, today, monkeypatch, flags):
    flags = ("--reasons", 2, "--keep", "at", *flags)
    whole = scored_by(bandgate, trained("trees"), *flags)
    monkeypatch.setattr(limits, "BATCH_CELLS", 300)
    monkeypatch.setattr(limits, "BATCH_CHARACTERS", 4000)

    assert_frame_equal(scored_by(bandgate, trained("trees"), *flags), whole)  # and replaces it


@pytest.mark.parametrize("kind", ["trees", "network", "linear", "pu"])
def test_a_model_without_a_typical_row_still_gives_reasons(bandgate, kind):
    old = FIXTURES / "format-1"
    flags = ("--reasons", 1, "--budget", "3/file", "--out", "alerts.csv")

    assert bandgate("score", old / kind, old / "new-rows.csv", *flags).code == 0

    named = (
        pd.read_csv("alerts.csv")["reason_1"]
        .dropna()
        .str.replace(r" (=|is blank).*", "", regex=True)
    )
    assert 0 < len(named) <= 3
    assert set(named) <= set(library.load(old / kind).encoding.names)


@pytest.mark.parametrize(
    ("budget", "period", "slots"),
    [
        ("7%", None, lambda rows: 105),
        ("12/file", None, lambda rows: 12),
        ("3/day", "D", lambda rows: 3),
        ("1%/week", "W", lambda rows: -(-rows // 100)),
    ],
)
def test_a_budget_alerts_the_files_own_top_rows(bandgate, trained, today, budget, period, slots):
    frame, _ = today

    scored = scored_by(bandgate, trained("network"), "--budget", budget, "--reasons", 1)

    for _, rows in scored.groupby(frame["at"].dt.to_period(period) if period else np.zeros(1500)):
        assert set(rows.index[rows["alert"]]) == set(rows["score"].nlargest(slots(len(rows))).index)
    assert scored["reason_1"].notna().equals(scored["alert"])
    assert_frame_equal(
        library.load(trained("network")).score(frame, budget=budget, reasons=1), scored
    )


def test_a_tie_at_the_cut_keeps_to_the_budget_and_says_so(bandgate, trained, today):
    today[0].iloc[[0] * 10].to_csv("today.csv", index=False)

    result = bandgate("score", trained("trees"), "today.csv", "--budget", "30%", "--out", "a.csv")

    assert pd.read_csv("a.csv")["alert"].tolist() == [True] * 3 + [False] * 7
    assert "7 rows" in result.err


def test_a_file_without_rows_has_every_column(bandgate, trained, today):
    today[0][:0].to_csv("today.csv", index=False)

    scored = scored_by(bandgate, trained("trees"), "--budget", "3/day", "--reasons", 1)

    assert (len(scored), list(scored)) == (0, ["score", "alert", "reason_1"])


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (("--reasons", 101), "up to 100"),
        (("--reasons=-1",), "-1"),
        (("--reasons", 1, "--keep", "reason_1"), "'reason_1'"),
        (("--budget", 100), "100/file"),
        (("--time", "when"), "`--budget` per period"),
        (("--budget", "1%", "--time", "when"), "`--budget` per period"),
        (("--budget", "3/day", "--time", "when"), "'when'"),
        (("--budget", "3/day", "--time", "country"), "'country'"),
    ],
)
def test_what_cannot_be_done_is_refused(bandgate, trained, today, flags, cause):
    result = bandgate("score", trained("trees"), "today.csv", "--out", "a.csv", *flags)

    assert (result.code, cause in result.err, Path("a.csv").exists()) == (2, True, False)


def test_a_daily_budget_asks_for_the_time_if_the_model_names_none(bandgate):
    old = FIXTURES / "format-1"

    result = bandgate(
        "score", old / "trees", old / "new-rows.csv", "--budget", "3/day", "--out", "a.csv"
    )

    assert (result.code, "--time" in result.err) == (2, True)
