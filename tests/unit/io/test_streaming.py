"""A file read in parts gives what the whole file gives: the same values, or the same refusal."""

import json
import re
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from pandas.testing import assert_frame_equal

from bandgate.core.errors import BandgateError
from bandgate.data.features import encode, features_request
from bandgate.io import limits
from bandgate.io import writers as writing
from bandgate.io.chunked import read_in_parts
from bandgate.io.column_types import NumberType, TextType, TimeType
from bandgate.io.request import Request
from bandgate.io.writers import write_table
from bandgate.serving import Model
from bandgate.study import ReadOptions
from tests.tables import payments, read_settled, read_table

MODELS = Path(__file__).parents[2] / "fixtures" / "format-1"

pytestmark = pytest.mark.usefixtures("small_batches")


def in_parts(request):
    frames = read_in_parts(request, lambda parts: [part.frame for part in parts])
    assert len(frames) > 1
    return pd.concat(frames, ignore_index=True)


def column_file(save, values, kind, **options):
    rows = "".join(f'row-{at:05},"{value}"\n' for at, value in enumerate(values))
    path = save(f"id,x\n{rows}")
    known = {"numbers": NumberType(), "times": TimeType(), "text": TextType()}[kind]
    return Request(path, ReadOptions(**options), wanted=["x"], types={"x": known})


def day(text):
    return pd.Timestamp(text)


@pytest.mark.parametrize(
    ("kind", "early", "late", "meaning"),
    [
        ("numbers", "1.234", "1.234,5", 1234),
        ("numbers", "1,234", "0,5", 1.234),
        ("numbers", "1,234", "0.5", 1234),
        ("numbers", "2", "$1,234.50", 2),
        ("times", "01/02/2024", "13/02/2024", day("2024-02-01")),
        ("times", "01/02/2024", "02/13/2024", day("2024-01-02")),
        ("times", "2024-02-01", "13 Feb 2024", day("2024-02-01")),
        ("text", "7", "007", "7"),
    ],
)
@pytest.mark.parametrize("order", [1, -1], ids=["last", "first"])
@pytest.mark.slow
def test_one_far_row_settles_how_every_part_is_read(save, kind, early, late, meaning, order):
    request = column_file(save, ([early] * 30 + [late])[::order], kind)
    frame = in_parts(request)
    assert frame["x"][::order].tolist()[:30] == [meaning] * 30
    assert_frame_equal(frame, read_settled(request).frame[["x"]], check_exact=True)


@pytest.mark.parametrize(
    ("kind", "early", "late", "message"),
    [
        ("numbers", "0.5", "0,5", "line 32: .*'0,5'"),
        ("numbers", "1", "1,234", "line 32: .*`read.decimal`"),
        ("numbers", "$1", "€1", "line 2: .*'\\$1'"),
        ("numbers", "0.5", "lots", "line 32: .*'lots'"),
        ("times", "13/02/2024", "02/13/2024", "line 32: .*'02/13/2024'"),
        ("times", "01/01/2024", "01/02/2024", "line 32: .*which part is the day"),
        ("times", "2024-02-01 10:00", "2024-02-01 10:00Z", "line 2: .*`read.time_zone`"),
        ("times", "45322", "45323", "line 2: .*'45322'.*`read.date_format` to excel"),
    ],
)
@pytest.mark.slow
def test_a_far_row_that_contradicts_is_refused_as_in_a_whole_file(save, kind, early, late, message):
    request = column_file(save, [early] * 30 + [late], kind)
    for read in (in_parts, read_settled):
        with pytest.raises(BandgateError, match=message):
            read(request)


def test_serial_numbers_are_dates_once_that_is_stated_and_never_by_the_time_columns_unit(save):
    request = column_file(save, ["45322.5"] * 30, "times", date_format="excel")
    assert set(in_parts(request)["x"]) == {day("2024-01-31 12:00")}
    with pytest.raises(BandgateError, match="a number where training had a time"):
        in_parts(column_file(save, ["45322"] * 30, "times", date_format="seconds"))


ROWS = "".join(f"{at}.5,shop\n" for at in range(60))
OBJECTS = "".join(json.dumps({"x": at, "k": 1.0}) + "\n" for at in range(30))
LATE_SURPRISES = {
    "windows text": f"x,k\n{ROWS}1,café\n".encode("cp1252"),
    "line break in a cell": f'x,k\n{ROWS}1,"two\nlines"\n',
    "rows of gaps": "x,k\n" + ROWS + ",\n" * 200 + ROWS + ",\n" * 200,
    "new key": OBJECTS.replace(', "k": 1.0', "") + '{"x": 0.5, "k": "new"}\n',
    "new type": OBJECTS + '{"x": "2.5", "k": "web"}\n',
    "long number": '{"k": 9007199254740993}\n' + OBJECTS.replace("1.0", "1") + '{"k": 0.5}\n',
}


@pytest.mark.parametrize("surprise", LATE_SURPRISES)
def test_what_shows_only_at_the_end_of_a_file_holds_for_all_of_it(save, surprise):
    path = save(LATE_SURPRISES[surprise], "table")
    request = Request(path, wanted=["x", "k"], numbers=["x"], text=["k"], gap_rows=True)
    assert_frame_equal(in_parts(request), read_settled(request).frame[["x", "k"]], check_exact=True)


def test_stored_times_and_folder_keys_become_the_same_text_in_every_part(save):
    times = pd.to_datetime(["2024-01-31 00:00"] * 30 + ["2024-01-31 10:00"])
    save(pd.DataFrame({"t": times}), "t/shop=007/part.parquet")
    folder = save(pd.DataFrame({"t": times[:1]}), "t/shop=a%20b/part.parquet").parents[1]
    request = Request(folder, wanted=["t", "shop"], text=["t", "shop"])
    frame = in_parts(request)
    assert frame.iloc[[0, -1]].to_numpy().tolist() == [
        ["2024-01-31 00:00:00", "007"],
        ["2024-01-31 00:00:00", "a b"],
    ]
    assert_frame_equal(frame, read_settled(request).frame)


@pytest.mark.parametrize(
    ("model", "suffix", "out"),
    [
        ("network", ".csv", ".parquet"),
        ("linear", ".parquet", ".csv"),
        ("trees", ".jsonl", ".arrow"),
        ("trees", ".arrow", ".xlsx"),
        ("trees", ".xlsx", ".jsonl"),
    ],
)
@pytest.mark.slow
def test_score_gives_the_whole_files_scores_past_the_row_limit(
    bandgate, monkeypatch, model, suffix, out
):
    rows, file, loaded = payments(25), Path(f"rows{suffix}"), Model.load(MODELS / model)
    write_table(rows, file)
    whole = read_settled(features_request(file, loaded.encoding, ReadOptions()))
    expected = loaded.predict(encode(whole, loaded.encoding))
    with monkeypatch.context() as patch:
        for limit in ("MAX_ROWS", "MAX_CELLS", "MAX_TEXT_BYTES"):
            patch.setattr(limits, limit, 2)
        result = bandgate("score", MODELS / model, file, "--out", f"out{out}", "--keep", "note")

    assert f"25 rows, {expected['alert'].sum()} alerts" in result.out
    scored = read_table(f"out{out}")
    assert scored["note"].tolist() == rows["note"].tolist()
    assert scored["score"].tolist() == expected["score"].tolist()


def test_a_saved_arrow_stream_is_read_in_parts(tmp_path):
    table = pa.table({"other": ["a"] * 60, "x": np.arange(60.0)})
    with pa.ipc.new_stream(tmp_path / "t.arrows", table.schema) as writer:
        writer.write_table(table, max_chunksize=25)
    request = Request(tmp_path / "t.arrows", wanted=["x"], numbers=["x"])
    assert in_parts(request)["x"].tolist() == list(range(60))


@pytest.mark.parametrize(
    ("last", "message"),
    [
        ("1,inf,1,web", "line 44: column 'b' has 'inf'"),
        ("1,2", "line 44: it has 2 cell"),
        ("Total,2,3,", "line 44: .* totals"),
        ('1,"0,5",1,web', "line 44: column 'b' has '0,5'.* `--read missing=...`"),
    ],
)
def test_a_late_error_names_its_line_and_leaves_the_earlier_scores(bandgate, last, message):
    Path("rows.csv").write_text("Title\n\na,b,amt[7d],channel\n" + "1,0.5,2,web\n" * 40 + last)
    Path("out.csv").write_text("score,alert\n")
    result = bandgate("score", MODELS / "trees", "rows.csv", "--out", "out.csv")

    assert result.code == 2
    assert re.search(message, result.err)
    assert Path("out.csv").read_text() == "score,alert\n"
    assert sorted(path.name for path in Path().iterdir()) == ["out.csv", "rows.csv"]


def test_a_file_without_rows_gives_a_table_without_rows(bandgate):
    Path("rows.csv").write_text("a,b,amt[7d],channel\n")
    assert bandgate("score", MODELS / "trees", "rows.csv", "--out", "out.parquet").code == 0
    assert pd.read_parquet("out.parquet").to_dict("list") == {"score": [], "alert": []}


@pytest.mark.parametrize(
    ("keep", "rows", "note"), [([], 3, "Kept 1 empty"), (["--keep", "id"], 2, "Skipped 1 empty")]
)
def test_an_empty_row_is_scored_only_where_its_place_is_all_that_names_a_row(
    bandgate, keep, rows, note
):
    frame = payments(3)[["a", "b", "amt[7d]", "channel"]].assign(id="x").drop(index=1)
    frame.iloc[:, : None if keep else -1].reindex(range(3)).to_csv("rows.csv", index=False)
    result = bandgate("score", MODELS / "trees", "rows.csv", "--out", "out.csv", *keep)
    assert (len(pd.read_csv("out.csv")), note in result.err) == (rows, True)


def test_repeated_marks_of_a_gap_add_up(bandgate):
    Path("rows.csv").write_text(
        "a,b,amt[7d],channel\n1,2,none yet,web\n1,2,unknown,web\n1,2,,web\n"
    )
    flags = ["--read", "missing=none yet", "--read", "missing=unknown"]
    bandgate("score", MODELS / "trees", "rows.csv", "--out", "out.csv", *flags)
    assert pd.read_csv("out.csv")["score"].value_counts().tolist() == [3]


def test_a_mistyped_folder_is_named_and_makes_no_store(bandgate):
    result = bandgate("score", "out/modle", MODELS / "new-rows.csv", "--out", "out.csv")
    assert (result.code, "out/modle: there is no such folder" in result.err) == (2, True)
    assert not list(Path().rglob("mlflow.db"))


def test_more_rows_than_a_sheet_holds_are_refused(bandgate, monkeypatch):
    monkeypatch.setattr(writing, "MAX_SHEET_ROWS", 20)
    write_table(payments(25), "rows.parquet")
    result = bandgate("score", MODELS / "trees", "rows.parquet", "--out", "out.xlsx")
    assert (result.code, "a sheet holds 20 rows" in result.err) == (2, True)
    assert not Path("out.xlsx").exists()


@pytest.mark.parametrize(("model", "warns"), [("linear", True), ("trees", False)])
def test_a_model_that_was_not_adopted_scores_with_a_warning(bandgate, model, warns):
    result = bandgate("score", MODELS / model, MODELS / "new-rows.csv", "--out", "out.csv")
    assert (result.code, "Its verdict was INCONCLUSIVE" in result.err) == (0, warns)


@pytest.mark.parametrize("place", [0, 1, 3])
def test_a_name_that_is_too_long_for_a_file_is_bad_input(bandgate, place):
    arguments = [MODELS / "trees", MODELS / "new-rows.csv", "--out", "out.csv"]
    arguments[place] = "a" * 300 + ".csv"
    result = bandgate("score", *arguments)
    # From Python 3.14, pathlib takes such a name for that of a missing file.
    words = "there is no such" if sys.version_info >= (3, 14) and place < 3 else "too long"
    assert (result.code, words in result.err) == (2, True), result.err


@pytest.mark.parametrize("suffix", [".csv", ".tsv", ".jsonl", ".parquet", ".arrow", ".xlsx"])
@pytest.mark.parametrize("count", [0, 1, 5])
@pytest.mark.slow
def test_earlier_scores_are_replaced(bandgate, suffix, count):
    pd.read_csv(MODELS / "new-rows.csv")[:count].to_parquet("rows.parquet")
    for _ in range(2):
        result = bandgate("score", MODELS / "trees", "rows.parquet", "--out", f"out{suffix}")
        assert result.code == 0, result.err


@pytest.mark.parametrize("mine", [b"id,label\n7,1\n", b"\x80\x04 not a table"])
def test_no_other_file_is_replaced(bandgate, mine):
    Path("mine.csv").write_bytes(mine)
    result = bandgate("score", MODELS / "trees", MODELS / "new-rows.csv", "--out", "mine.csv")
    assert (result.code, Path("mine.csv").read_bytes()) == (2, mine)
    assert "would be lost" in result.err
