"""A plain row is encoded without the reader, and nobody can tell."""

import warnings
from dataclasses import replace
from datetime import UTC, date, datetime, timedelta, timezone
from decimal import Decimal
from pathlib import Path
from random import Random
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

from bandgate.core.errors import BandgateError
from bandgate.data.encoding import Encoding
from bandgate.data.features import fit_encoding
from bandgate.data.single_row import RowEncoder
from bandgate.serving import Model, load
from bandgate.study import ReadOptions

FIXTURE = Path(__file__).parents[2] / "fixtures" / "encoding-2"
NOON = datetime(2024, 3, 31, 12, 30, 15, 250)
GAPS = [None, float("nan"), np.float64("nan"), pd.NaT, pd.NA, "", "NULL", "NA", "?", "none"]
ODD = {
    "number": [
        *(0, -0.0, 1, True, np.bool_(False), 2, 0.5, 1e-4, -3, -999, -999.0, 40, 1e6, -1e6, 1e39),
        *(float("inf"), 2**53 - 1, 2**53, -(2**70), np.int64(7), np.int8(-128), np.float32(0.1)),
        *(1.7e9, 1.7e12, 1_700_000_000, 2.5e9, "12", "12,5", "5%", "yes", Decimal(3), NOON, [1]),
    ],
    "text": [
        *("web", "WEB", " web", "web\u00a0", "we  b", "we b", "WE B", "new", "007", "7", "7.0"),
        *(7, 7.0, np.int64(12), -999, 2**60, True, np.bool_(False), "true", "Y", "yes", "1", "0"),
        *("unknown", "UNKNOWN", "ja", "caf\u00e9", "cafe\u0301", "CAF\u00c9", "\u0130", "1e1"),
        *("+7", ".5", "0.50", "7.", "12345678901234567", "e", "inf", "a\0", b"web", NOON, ["web"]),
    ],
    "time": [
        *(NOON, NOON.date(), NOON.replace(tzinfo=UTC), pd.Timestamp(NOON), np.datetime64(NOON)),
        *(NOON.replace(tzinfo=z) for z in (timezone(timedelta(hours=2)), ZoneInfo("Asia/Tokyo"))),
        *(pd.Timestamp(NOON, tz="UTC"), pd.Timestamp(NOON) + pd.Timedelta(1), date(1985, 1, 1)),
        *(date(1, 1, 1), date(9999, 1, 1), "2059-12-31T23:30:00-02:00", "1990-01-01T00:10+01:00"),
        *("2024-03-31", "2024-03-31 02:30", "2024-03-31T02:30:01.5", "2024-03-31T01:30:00Z"),
        *("2024-03-31T01:30+00:00", "2024-03-31T01:30:00+05:30", "2024-02-30", "2024-03-31T24:00"),
        *("2024-03-31T10:00:00+24:00", "01/02/2024", "20240331", 1_700_000_000, 45_000.5, "soon"),
    ],
}
READ = [
    {},
    {"missing": ["-999", "none", "7"], "time_zone": "Europe/Berlin"},
    {"decimal": ",", "date_format": "%d/%m/%Y"},
]


@pytest.fixture(scope="module")
def table():
    rng, rows = np.random.default_rng(0), 300
    times = pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.integers(10**7, size=rows), "s")

    def among(*values):
        return [values[at] for at in rng.integers(len(values), size=rows)]

    columns = {
        "amount": rng.lognormal(3, 1, rows),
        "balance": np.where(rng.random(rows) < 0.1, np.nan, rng.normal(0, 50, rows)),
        "count": rng.integers(20, 60, rows),
        "flag": rng.random(rows) < 0.5,
        "ticked": among(1.0, None),
        "rate": among("5%", "12.5%", "30%"),
        "epoch": times.astype("datetime64[s]").astype("int64"),
        "channel": among("web", "we b", "shop", "Shop", "caf\u00e9"),
        "code": [*among("007", "012", "0.5", "10", "true", None)[1:], "rare"],
        "answer": [*among("Y", "N", "unknown", None)[1:], "UNKNOWN"],
        "naive": times.where(rng.random(rows) < 0.9),
        "utc": times.tz_localize("UTC"),
        "local": times.tz_localize("UTC").tz_convert("Europe/Berlin"),
    }
    return pd.DataFrame(columns)


@pytest.fixture(scope="module")
def encoding(table):
    return fit_encoding(table)


class Recorder:
    def __call__(self, features):
        self.features = features.copy()
        return np.nan_to_num(features).clip(-9, 9).sum(axis=1)


def model_of(encoding, names, read):
    def of(parts):
        return {name: part for name, part in parts.items() if name in names}

    features = tuple(each for each in encoding.features if each.name in names)
    card = load(FIXTURE).card.model_copy(update={"read": ReadOptions(**read)})
    return Model(card, Encoding(features, {}, of(encoding.types), of(encoding.counts)), Recorder())


def assert_as_by_the_reader(model, row):
    """Settings of `read`, even none, call for the reader. Says whether the row was plain."""
    if (features := RowEncoder(model.encoding, model.read_options)(row)) is None:
        return False
    with warnings.catch_warnings(action="error"):
        direct, general = model.score(row), model.score(row, read={})
    np.testing.assert_array_equal(features, model.scorer.features, err_msg=repr(row), strict=True)
    assert_frame_equal(direct, general, check_exact=True, check_index_type=True)
    assert direct.attrs == general.attrs
    return True


@pytest.mark.parametrize(("read", "released"), [*((read, False) for read in READ), ({}, True)])
@pytest.mark.slow
def test_whatever_value_is_plain_is_read_so_by_the_reader_without_a_word(encoding, read, released):
    encoding = replace(encoding, types={}, counts={}) if released else encoding
    plain = []
    for feature in encoding.features:
        model = model_of(encoding, [feature.name], read)
        cells = [*GAPS, *ODD[feature.kind]]
        plain += [assert_as_by_the_reader(model, {feature.name: cell}) for cell in cells]
    assert 0.1 < np.mean(plain) < 0.7


def test_random_rows_in_any_order_and_spelling_are_scored_as_by_the_reader(table, encoding):
    random, kinds = Random(0), {each.name: each.kind for each in encoding.features}
    del kinds["rate"], kinds["local"]
    model, plain = model_of(encoding, kinds, {}), []
    extras = [("id", 1), ("id", [1]), ("note", "25/03/2024"), (" amount", 1), (3, 3), ("x", {})]
    for row in table[list(kinds)][:60].to_dict("records"):
        change, name = random.randrange(6), random.choice(list(kinds))
        if change == 0:
            row[name] = random.choice([*GAPS, *ODD[kinds[name]]])
        elif change == 1:
            row[name.upper()] = row.pop(name)
        elif change == 2:
            row.update([random.choice(extras)])
        row = dict(random.sample(list(row.items()), len(row)))
        plain.append(assert_as_by_the_reader(model, [row] if change == 3 else row))
        assert plain[-1] or change in (0, 2)
    assert not all(plain)


@pytest.mark.parametrize("storage", ["numpy", "narrow", "numpy_nullable", "pyarrow"])
def test_a_frames_only_row_is_scored_as_by_the_reader_whatever_holds_it(table, encoding, storage):
    frame = table.drop(columns=["rate", "local"])[:8].set_axis(list("abcdefgh"))
    frame.loc["a", "balance"], model = 0.1, model_of(encoding, list(frame), {"missing": ["0.1"]})
    if storage == "narrow":
        frame = frame.astype(
            {"balance": "f4", "count": "u1", "channel": "category", "code": object}
        )
    elif storage != "numpy":
        frame = frame.convert_dtypes(dtype_backend=storage)
    plain = [assert_as_by_the_reader(model, frame[at : at + 1]) for at in range(8)]
    assert any(plain[1:])
    assert not plain[0]


def test_a_date_that_marks_a_gap_is_a_gap(encoding):
    model = model_of(encoding, ["naive"], {"missing": ["2000-01-01"]})
    assert assert_as_by_the_reader(model, {"naive": "2000-01-01"})
    assert np.isnan(model.scorer.features).all()


def test_any_other_row_gets_the_readers_warning_or_error(encoding):
    model = model_of(encoding, ["amount", "channel"], {})
    with pytest.warns(UserWarning, match="channel"):
        assert model.score({"amount": 20.0, "channel": "new"}).attrs["findings"]
    with pytest.raises(BandgateError, match="channel"):
        model.score({"amount": 20.0})
    with pytest.raises(BandgateError, match="reasons"):
        model.score({"amount": 20.0, "channel": "web"}, reasons=False)


def test_a_result_shares_nothing_with_the_next(encoding):
    model = model_of(encoding, ["amount"], {})
    first = model.score({"amount": 20.0})
    expected = first.copy(deep=True)
    first.columns.name, first.loc[0, "score"] = "mine", -1.0
    first.insert(0, "id", 7)
    first.attrs["findings"].append("mine")
    second = model.score({"amount": 20.0})
    assert_frame_equal(second, expected.rename_axis(columns=None))
    assert second.attrs == {"findings": []}
