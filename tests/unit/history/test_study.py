"""History in a study: what is refused, what the folds hold, and what the verdict says."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import bandgate
from bandgate import BandgateError
from bandgate.data.arm_columns import arm_encoding
from bandgate.data.dataset import build_folds
from bandgate.data.loading import load_tables
from bandgate.report.opening import opening
from bandgate.steps.features import history_features
from bandgate.study.files import dump_study, load_study
from bandgate.validation.fold_checks import leak_checks
from bandgate_flows.cli import main
from tests.simulations.events import same_bits
from tests.unit.history.cards import TREES, cards, write

pytestmark = pytest.mark.usefixtures("workdir")


def folds_of(frame, **keys):
    study = load_study(write(frame, **keys))
    return study, build_folds(study, load_tables(study))


def checks_of(frame, **keys):
    study, [fold] = folds_of(frame, **keys)
    return {check.name: check for check in reversed(leak_checks(study, fold))}


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ({"label_delay": None, "history": {"labels": True}}, "label_delay"),
        ({"label_delay": None, "history": {"late": "channel", "of": []}}, "label_delay"),
        ({"time": None, "label_delay": None}, "`time`"),
        ({"history": {"by": ["crad"]}}, "'crad'.*'card'"),
        ({"history": {"by": []}}, "empty"),
        ({"history": {"by": ["fraud"]}}, "'fraud' is the `label`"),
        ({"history": {"of": ["fraud"]}}, "'fraud' is the `label`"),
        ({"history": {"of": ["Fraud"]}}, "(?i)'fraud'"),
        ({"reviewed": "channel"}, "'channel' is the `reviewed`"),
        ({"history": {"late": ["amount"]}}, "'amount' is under `late`"),
        ({"history": {"late": ["channel"], "of": []}}, "'channel'"),
        ({"history": {"windows": ["4000d"]}}, "3650d"),
        ({"history": {"windows": ["0d"]}}, "1h"),
        ({"history": {"windows": [f"{n}d" for n in range(1, 10)]}}, "limit is 8"),
        ({"history": {"lookback": "2d"}}, "lookback"),
        ({"history": {"keep": "channel"}}, "'channel'"),
        ({"history": None, "arms": {"old": TREES, "new": TREES | {"history": True}}}, "arms.new"),
        ({"target": "payments.parquet"}, "target"),
    ],
)
def test_a_mistake_is_refused_before_any_work(keys, cause):
    with pytest.raises(BandgateError, match=cause):
        load_tables(load_study(write(cards(300), **keys)))


def test_a_resolved_study_loads_as_it_was():
    study = load_study(write(cards(50), history={"by": ["card", ["card", "terminal"]]}))
    Path("again.yaml").write_text(dump_study(study))
    assert load_study("again.yaml") == study


@pytest.mark.parametrize(("delay", "counted"), [(None, False), ("0d", True), ("1d", True)])
def test_labels_count_by_default_only_with_a_stated_delay(delay, counted):
    features = history_features(load_study(write(cards(300), label_delay=delay)))
    assert ("card: positives in 7d" in features) == counted


@pytest.mark.parametrize(("exclude", "seen"), [(None, True), ("amount", False)])
def test_the_amount_is_summarised_by_default_unless_it_is_excluded(exclude, seen):
    _, [fold] = folds_of(cards(300), amount="amount", exclude=exclude, history={"of": None})
    assert any("amount" in name for name in fold.encoding.names) == seen


def test_keys_and_late_columns_are_no_features_unless_a_key_is_kept():
    frame = cards(2000).assign(grade=np.arange(2000) % 7)
    history = {"by": ["card", "channel"], "keep": "channel", "late": "grade"}
    _, [fold] = folds_of(frame, history=history)
    names = set(fold.encoding.names)
    assert {"channel", "card: mean grade in 7d"} <= names and not {"card", "grade"} & names


@pytest.mark.parametrize("keys", [{}, {"folds": 3}, {"label_time": "known_at"}])
@pytest.mark.slow
def test_every_split_holds_the_features_that_the_command_writes(keys):
    frame = cards(3000).sample(frac=1, random_state=0, ignore_index=True)
    if "label_time" in keys:
        frame["known_at"] = (frame["at"] + pd.Timedelta(hours=30)).where(frame["fraud"] == 1)
    _, folds = folds_of(frame, label_delay="3d", **keys)
    assert main(["features", "study.yaml", "--out", "features.parquet"]) == 0
    written = pd.read_parquet("features.parquet")

    assert written["id"].tolist() == frame["id"].tolist()
    for fold in folds:
        for split in fold.splits.values():
            held = pd.DataFrame(split.features, columns=fold.encoding.names).filter(like=": ")
            same_bits(held, written[list(held)].take(split.file_rows))


def test_rows_in_the_gap_count_as_behaviour_and_their_labels_only_after_the_delay():
    def tested(frame):
        _, [fold] = folds_of(frame, label_delay="5d")
        test = fold.splits["test"]
        first_day = test.rows.times < test.rows.times.min() + np.timedelta64(1, "D")
        return fold.assignment, pd.DataFrame(test.features[first_day], columns=fold.encoding.names)

    frame = cards(3000)
    assignment, features = tested(frame)
    recent = (frame["at"] >= assignment.start - np.timedelta64(4, "D")) & (
        frame["at"] < assignment.start
    )
    assert set(np.flatnonzero(recent)) <= set(assignment.gap)

    same_bits(tested(frame.assign(fraud=frame["fraud"].mask(recent, 1)))[1], features)
    doubled = tested(frame.assign(amount=frame["amount"].mask(recent, 1e6)))[1]
    assert doubled["card: mean amount in 7d"].median() > 1e5


def test_a_test_file_follows_on_from_the_data_and_its_immature_rows():
    frame = cards(3000)
    whole = history_features(load_study(write(frame)))
    frame[2400:].to_csv("later.csv", index=False)
    _, [fold] = folds_of(frame[:2400], test="later.csv")
    test = fold.splits["test"]

    held = pd.DataFrame(test.features, columns=fold.encoding.names).filter(like=": ")
    same_bits(held, whole[list(held)].take(2400 + test.file_rows))


def test_the_command_replaces_earlier_features_and_no_other_file(capsys):
    write(cards(100))
    assert [main(["features", "study.yaml", "--out", "f.csv"]) for _ in range(2)] == [0, 0]
    assert main(["features", "study.yaml", "--out", "payments.parquet"]) == 2
    assert len(pd.read_parquet("payments.parquet").columns) == 7
    write(None, history=None)
    assert main(["features", "study.yaml", "--out", "f.csv"]) == 2
    assert "`history`" in capsys.readouterr().err


def test_the_command_takes_no_unreadable_amount_for_a_blank(capsys):
    frame = cards(100).astype({"amount": str})
    frame.loc[3, "amount"] = "about 12"
    write(frame, data="payments.csv", amount="amount")
    assert main(["features", "study.yaml", "--out", "f.csv"]) == 2
    assert "line 5: the amount 'amount' is not a finite number" in capsys.readouterr().err


def test_one_outcome_that_labels_all_rows_of_a_key_draws_a_warning():
    frame = cards(4000)
    assert "history-labels" not in checks_of(frame)
    frame["fraud"] = frame["card"].isin([f"secret-card-{n}" for n in range(8)]).astype(int)
    checks = checks_of(frame)
    assert (
        checks["history-labels"].status == "warn" and "'card'" in checks["history-labels"].message
    )
    assert checks["leaks"].status == "pass"


def test_a_leak_is_found_in_a_column_that_only_history_reads():
    frame = cards(4000)
    blank = checks_of(frame.assign(card=frame["card"].fillna("x").mask(frame["fraud"] == 1)))
    copied = checks_of(frame.assign(loss=frame["fraud"]), exclude="loss", history={"of": "loss"})
    for found, name in ((blank, "'card'"), (copied, "'loss'")):
        assert found["leaks"].status == "fail" and name in found["leaks"].message


def test_a_sampled_table_is_told_that_its_counts_are_not_productions():
    assert "history-sample" not in checks_of(cards(2000))
    assert checks_of(cards(2000).assign(w=2.0), weight="w")["history-sample"].status == "warn"


@pytest.mark.slow
def test_the_verdict_says_what_history_gave_and_nothing_stored_names_a_key():
    verdict = bandgate.run(write(cards()), out="out").verdict

    assert verdict.verdict == "ADOPT"
    assert {name: arm.history for name, arm in verdict.arms.items()} == {
        "old": False,
        "new": True,
        "new without history": False,
    }
    [gain] = verdict.contrasts  # without history, the challenger is the baseline
    assert gain.lift.value == pytest.approx(verdict.lift.value) and gain.lift.low > 0.1
    assert "History" in [item.label for item in opening(verdict).results]
    stored = b"".join(path.read_bytes() for path in Path("out").rglob("*") if path.is_file())
    assert b"card: amount over its mean" in stored
    assert b"secret-card" not in stored and b"40000000000000" not in stored


@pytest.mark.slow
def test_validation_drops_history_where_it_hurts_and_that_model_needs_none():
    frame = cards()
    frame["fraud"] = (frame["amount"] * np.random.default_rng(0).random(9000) > 200).astype(int)
    learner = {"learner": "tests.unit.history.own:FirstOrLast"}
    result = bandgate.run(write(frame, arms={"old": learner | {"history": True}, "new": learner}))

    assert {name: arm.history for name, arm in result.verdict.arms.items()} == {
        "old": True,
        "new": False,
    }
    assert len(result.model.score(frame[["amount", "channel"]])) == 9000


@pytest.mark.slow
def test_a_table_of_keys_and_labels_alone_reaches_a_verdict():
    frame = cards()[["id", "at", "terminal", "fraud"]]
    arms = {"old": TREES | {"exclude": "terminal: positives in 1d"}, "new": TREES}
    study = write(frame, history={"by": "terminal", "of": []}, arms=arms, folds=2, refit=True)
    assert max(bandgate.run(study).verdict.arms["new"].seeds) > 0.1  # chance is 0.04


def test_an_arm_that_excludes_a_column_sees_none_of_its_history():
    study, [fold] = folds_of(
        cards(2000), arms={"old": TREES | {"exclude": ["Amount", "card"]}, "new": TREES}
    )
    own = arm_encoding(study.arms["old"], fold.encoding)

    assert "terminal: distinct channel in 7d" in own.names
    assert not [name for name in (*own.names, *own.inputs) if "amount" in name or "card" in name]
