"""Splits stay put, see no future, and say what is wrong with the data."""

from dataclasses import asdict
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_equal

from bandgate.core.checks import failures
from bandgate.core.errors import BandgateError
from bandgate.data.dataset import Split, build_folds
from bandgate.data.hashing import identifier_hashes, numbered, row_hashes
from bandgate.data.loading import load_tables
from bandgate.init.example import write_flights
from bandgate.study import Study
from bandgate.validation.quality import _seem_measured, check_fold
from tests.tables import read_table

DAY = np.timedelta64(1, "D")


@pytest.fixture
def study(save):
    def study(frame, name="data.parquet", **keys):
        keys = {"label": "fraud", "incumbent": "live", "budget": "5%", **keys}
        return Study(name="payments", data=save(frame, name), **keys)

    return study


@pytest.fixture
def build(study):
    def build(*args, **keys):
        made = study(*args, **keys)
        tables = load_tables(made)
        assert not failures(check for table in tables for check in table.checks)
        [fold] = build_folds(made, tables)
        checks = check_fold(made, fold)
        live = {
            name: tables[-1 if name == "test" else 0].frame.live.to_numpy()[at]
            for name, at in fold.positions.items()
        }
        splits = None if failures(checks) else fold.splits
        return SimpleNamespace(splits=splits, encoding=fold.encoding, checks=checks, live=live)

    return build


def members(dataset):
    """Each split's rows, known by the incumbent's scores."""
    return {name: set(scores) for name, scores in dataset.live.items()}


def check(dataset, name):
    (found,) = (check for check in dataset.checks if check.name == name)
    return found


@pytest.mark.parametrize("keys", [{}, {"group": "customer"}, {"time": "created"}], ids=str)
def test_csv_and_parquet_give_the_same_dataset(build, payments, keys):
    ours, theirs = build(payments, **keys), build(payments, "data.csv", **keys)
    assert ours.checks == theirs.checks
    for name, split in ours.splits.items():
        assert_equal(asdict(split), asdict(theirs.splits[name]))
    sizes = [len(split.rows) / len(payments) for split in ours.splits.values()]
    assert sizes == pytest.approx([0.6, 0.2, 0.2], abs=0.06)
    assert set.union(*members(ours).values()) == set(payments.live)


@pytest.mark.parametrize(
    ("change", "keys"),
    [
        (lambda old: old.sample(frac=1, random_state=0), {}),
        (lambda old: old.iloc[:, ::-1].rename(columns=str.upper), {}),
        (lambda old: old.assign(fraud=old.fraud.map({1: "bad", 0: "ok"})), {"positive": "bad"}),
        (lambda old: old.assign(fraud=old.fraud.to_numpy()[::-1]), {}),
        (lambda old: old.assign(visits=old.visits.astype("float64"), new=None), {}),
        (lambda old: old.assign(late=old.index), {"exclude": ["late"]}),
        (lambda old: old, {"segments": ["visits", "abroad"], "seed": 7}),
    ],
    ids=["order", "columns", "label's spelling", "new labels", "types", "excluded", "settings"],
)
@pytest.mark.slow
def test_the_row_hash_ignores(build, payments, change, keys):
    assert members(build(change(payments), "data.csv", **keys)) == members(build(payments))


def test_the_row_hash_ignores_the_incumbents_values(build, payments):
    negated = members(build(payments.assign(live=-payments.live)))
    assert {-score for score in negated["test"]} == members(build(payments))["test"]


@pytest.mark.parametrize("keys", [{}, {"group": "customer"}], ids=str)
def test_appending_rows_moves_no_old_row(build, payments, keys):
    payments = payments[["customer", "channel", "live", "fraud"]]
    old, new = members(build(payments.head(1_000), **keys)), members(build(payments, **keys))
    assert all(old[name] < new[name] for name in old)


def test_hashes_are_the_same_in_every_process_and_release():
    frame = pd.DataFrame({"a": [1.5], "b": ["text"], "c": pd.to_datetime(["2024-01-31"])})
    assert numbered(row_hashes(frame, "abc")).tolist() == [6184071691095977971]
    assert identifier_hashes(frame["b"]).tolist() == [8173160333690656986]


def test_identical_rows_spread_over_the_splits(build, payments):
    dataset = build(payments[["abroad", "live", "fraud"]])
    sizes = [len(split.rows) / len(payments) for split in dataset.splits.values()]
    assert sizes == pytest.approx([0.6, 0.2, 0.2], abs=0.03)


@pytest.mark.parametrize("role", ["group", "entity"])
def test_a_group_stays_in_one_split(build, payments, role):
    splits = members(build(payments, **{role: "customer"})).values()
    customers = [set(payments.customer[payments.live.isin(rows)]) for rows in splits]
    assert sum(map(len, customers)) == payments.customer.nunique()


@pytest.mark.parametrize(("squeeze", "unit"), [(1, "D"), (200, "h")])
def test_a_time_split_cuts_between_days_or_else_between_times(build, payments, squeeze, unit):
    start = payments.created.min().normalize()
    times = (start + (payments.created - start) / squeeze).dt.floor("h")
    dataset = build(payments.assign(created=times).sample(frac=1, random_state=0), time="created")
    train, validation, test = (s.rows.times.astype(f"M8[{unit}]") for s in dataset.splits.values())
    assert train.max() < validation.min()
    assert validation.max() < test.min()
    assert len(test) == pytest.approx(400, abs=90)


def test_durations_hold_out_whole_days_of_mature_rows(build, payments):
    split = {"validation": "2w", "test": "28d"}
    dataset = build(payments, time="created", split=split, label_delay="10d")
    days = [np.unique(split.rows.times.astype("M8[D]")) for split in dataset.splits.values()]
    assert [len(some) for some in days] == [38, 14, 28]  # and a gap of 10 days before the test
    assert days[-1].max() == np.datetime64("2024-03-30")


def test_a_split_without_rows_or_positives_fails(build, payments):
    assert check(build(payments, time="created", split={"test": "999d"}), "split").status == "fail"
    assert (
        check(build(payments.assign(created=payments.created[0]), time="created"), "split").status
        == "fail"
    )
    early = payments.assign(fraud=payments.fraud * (payments.index < 1_500))
    assert "rows and 0 positives" in failures(build(early, time="created").checks)[0].message


def test_the_encoding_sees_training_rows_and_features_only(build, payments):
    payments.loc[1_500:, "channel"] = "app"
    dataset = build(payments, time="created", group="customer", amount="eur", exclude=["visits"])
    assert dataset.encoding.names == ("abroad", "channel", "eur")
    assert np.isnan(dataset.splits["test"].features[:, 1]).all()
    for split in dataset.splits.values():
        rows = payments.iloc[split.file_rows]
        assert_equal(split.features[:, 2], rows.eur.to_numpy())
        assert_equal(split.rows.labels, rows.fraud.to_numpy(bool))
        assert {len(marks) for marks in split.fingerprints.values()} == {split.rows.positives}


def test_a_month_without_positives_is_flagged(build, payments):
    quarter = payments[payments.created < "2024-04-01"]
    assert check(build(quarter, time="created"), "gaps").status == "pass"
    chosen = quarter[quarter.created.dt.month != 2].groupby(quarter.created.dt.month).head(20)
    gap = check(
        build(quarter.assign(fraud=quarter.index.isin(chosen.index)), time="created"), "gaps"
    )
    assert gap.status == "warn"
    assert "1 month had no positives" in gap.message
    assert "'2024-02'" in gap.message


@pytest.mark.parametrize("value", [np.inf, -1e300])
def test_an_infinite_feature_fails_unless_it_is_excluded_or_declared_a_gap(build, payments, value):
    payments["ratio"] = payments.live.mask(payments.index == 4, value)
    assert "'ratio', first at row 5" in failures(build(payments).checks)[0].message
    assert not failures(build(payments, exclude=["ratio"]).checks)
    assert not failures(build(payments, read={"missing": [str(value)]}).checks)


def test_dropped_columns_are_reported_and_none_left_fails(build, payments):
    found = check(
        build(payments.assign(same=1, price=payments.visits.astype(str) + ".5")), "features"
    )
    assert found.status == "warn"
    assert "'same' (constant" in found.message
    assert "'price', decimals are stored as text" in found.message
    assert check(build(payments[["live", "fraud"]].assign(same=1)), "features").status == "fail"


def test_quantities_and_times_that_stay_text_are_reported_but_codes_are_not(build, payments):
    unread = ["USD {}.50", "{} months", "{}:30:00", "{} days 02:00:00", "Jan-{}", "20{}Q1", "{}h30"]
    codes = ["V{}", "0{}", "851{}A", "10.0.0.{}", "SW{} 1AA", "user{}@example.com", "Marker {}"]
    numbers = np.arange(len(payments)) % 40 + 30
    table = payments.assign(**{form: list(map(form.format, numbers)) for form in unread + codes})
    assert [form for form in unread + codes if _seem_measured(table[form])] == unread
    table = payments.assign(fee=table[unread[0]])
    assert "In 'fee', the values look like quantities" in check(build(table), "features").message
    assert "'fee'" not in check(build(table, read={"text": ["Fee"]}), "features").message


@pytest.mark.parametrize(("first", "warns"), [("1950", True), ("1990", False)])
def test_two_digit_years_that_land_in_the_far_future_are_reported(build, payments, first, warns):
    born = pd.date_range(first, f"{int(first) + 40}", periods=len(payments)).strftime("%d-%b-%y")
    message = check(build(payments.assign(born=born)), "features").message
    assert ("In 'born', two-digit years" in message) == warns


@pytest.mark.parametrize(
    ("other", "status"), [("gift\u00a0card", "warn"), ("Gift Card", "warn"), ("giftcard", "pass")]
)
def test_a_category_with_two_spellings_is_reported(build, payments, other, status):
    kind = np.where(payments.index % 3, "gift card", other)
    found = check(build(payments[["live", "fraud"]].assign(kind=kind)), "features")
    assert (found.status, "In 'kind'" in found.message) == (status, status == "warn")
    assert "card" not in found.message


def test_a_doubtful_column_matters_only_as_a_feature(build, payments):
    payments["opened"] = "01/02/2024"
    with pytest.raises(BandgateError, match=r"'opened'.*`read.date_format`"):
        build(payments, "data.csv")
    assert not failures(build(payments, "data.csv", exclude=["opened"]).checks)


def test_a_misspelt_exclusion_is_refused(build, payments):
    with pytest.raises(BandgateError, match="Did you mean 'visits'"):
        build(payments, exclude=["vists"])


def test_a_test_file_is_read_with_the_datas_types(build, save, payments):
    payments["channel"] = np.where(payments.index < 1_000, "007", "12")
    test = save(payments[1_500:].drop(columns="customer").rename(columns=str.upper), "test.csv")
    dataset = build(payments[:1_500], "data.csv", test=test, time="created", exclude=["customer"])
    assert {check.status for check in dataset.checks} == {"pass"}
    assert members(dataset)["test"] == set(payments.live[1_500:])
    assert set(dataset.splits["test"].features[:, dataset.encoding.names.index("channel")]) == {1}


def test_label_delay_counts_from_the_newest_time_of_both_files(study, save, payments):
    test = save(payments[1_500:], "test.csv")
    data, test = load_tables(study(payments[:1_500], test=test, time="created", label_delay="5d"))
    assert len(data.frame) == 1_500
    assert test.frame.created.max() <= payments.created.max() - 5 * DAY


def test_a_test_file_that_repeats_or_precedes_the_data_is_flagged(build, save, payments):
    dataset = build(payments, test=save(payments[:300], "test.csv"), time="created")
    assert check(dataset, "test-overlap").status == "warn"
    assert check(dataset, "test-order").status == "warn"
    coarse = payments[["channel", "live", "fraud"]]
    dataset = build(coarse[:1_500], test=save(coarse[1_500:], "test.csv"))
    assert check(dataset, "test-overlap").status == "pass"


@pytest.mark.parametrize("copied", ["a third", "the positives", "all", "coarse rows"])
def test_no_model_meets_a_row_that_is_copied_in_the_test_file(build, save, payments, copied):
    if copied == "coarse rows":
        payments = payments[["customer", "channel", "visits", "live", "fraud"]]
    data = payments[:1_500]
    copies = {"the positives": data[data.fraud == 1], "all": data}.get(copied, data[:500])
    dataset = build(data, test=save(pd.concat([copies, payments[1_500:]]), "test.csv"))
    found = members(dataset)
    assert not (found["train"] | found["validation"]) & found["test"]
    assert len(found["test"]) == len(copies) + 500
    assert check(dataset, "test-overlap").status == "warn"
    assert bool(failures(dataset.checks)) == (copied in ("the positives", "all"))


def test_a_stored_split_loads_as_it_was(build, payments, tmp_path):
    roles = {"time": "created", "group": "customer", "weight": "eur", "segments": ["channel"]}
    split = build(payments, **roles).splits["test"]
    split.save(tmp_path / "split")
    loaded = Split.load(tmp_path / "split")
    assert isinstance(loaded.features, np.memmap)
    assert_equal(asdict(loaded), asdict(split))


def test_the_example_has_the_published_counts_local_hours_and_no_leak(tmp_path):
    write_flights(tmp_path / "flights.parquet")
    frame = read_table(tmp_path / "flights.parquet")
    assert (len(frame), frame.cancelled.sum()) == (336_776, 8_255)
    assert (frame.time_hour.dt.hour == frame.sched_dep_time // 100).all()
    assert frame.temp.notna().mean() > 0.99
    assert not {"dep_time", "dep_delay", "arr_time", "arr_delay", "air_time", "tailnum"} & set(
        frame
    )
