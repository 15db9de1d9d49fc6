"""What other tools export gives the clean table, or a message that names the cause."""

import json
import zipfile

import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pandas.testing import assert_frame_equal

from bandgate.core.errors import BandgateError, Unfinished
from bandgate.data.roles import load_table
from bandgate.io.chunked import read_in_parts
from bandgate.io.column_types import fit_type
from bandgate.io.formats import readable
from bandgate.io.reader import digest, read
from bandgate.io.request import Request
from bandgate.io.writers import write_table
from bandgate.study import Layout
from tests.tables import read_table

HEADER, ROWS = "id,kind,y\n", "1,card,0\n2,wire,1\n"


def streamed(request):
    return read_in_parts(request, lambda parts: pd.concat([part.frame for part in parts]))


@pytest.mark.parametrize(
    "again", [HEADER, "\ufeff" + HEADER, '\ufeff"id","kind","y"\n', "id, kind, y\n"]
)
def test_joined_exports_lose_their_repeated_headers(save, small_batches, again):
    reading = read(Request(save(HEADER + ROWS * 9 + (again + ROWS * 9) * 2)))
    assert_frame_equal(reading.frame, read_table(save(HEADER + ROWS * 27, "clean.csv")))
    assert reading.notes == ("Skipped 2 repeated headers.",)
    assert reading.locate(18) == "line 21"


def test_joined_exports_must_agree_in_order(save):
    with pytest.raises(BandgateError, match="in another order"):
        read_table(save(HEADER + ROWS + "y,kind,id\n0,card,3\n"))


@pytest.mark.parametrize(
    "note", ["Total for plan B: 34", "Exported by finance", "2 rows selected."]
)
def test_a_padded_footer_is_named(save, note):
    with pytest.raises(BandgateError, match=r"line 4: .* a footer"):
        read_table(save(f"{HEADER}{ROWS}{note},,\n"))


@pytest.mark.parametrize("below", ["Average,1.5,\n", ",,\nConfidential,,\n"])
def test_totals_are_named_above_other_closing_rows(save, below):
    with pytest.raises(BandgateError, match=r"line 4: .* a row of totals"):
        read_table(save(f"{HEADER}{ROWS}Total,3,1\n{below}"))


def test_a_last_row_with_only_a_name_is_no_footer(save):
    assert len(read_table(save("name,a,b\nAda King,1,2\nAlan Kay,,\n"))) == 2


def test_a_zeek_log_is_named(save):
    with pytest.raises(BandgateError, match="Zeek log"):
        read_table(save("#separator \\x09\n#fields\ta\tb\n#types\tcount\tcount\n1\t2\n", "c.log"))


def test_a_name_may_stand_twice_only_if_it_has_no_use(save):
    path = save("y,s,note,note\n0,1,a,b\n1,2,c,d\n")
    assert load_table(path, Layout(label="y"), numbers=["s"]).labels.tolist() == [False, True]
    with pytest.raises(BandgateError, match="more than one column"):
        load_table(path, Layout(label="y", segments=["Note"]))
    with pytest.raises(BandgateError, match="more than one column"):
        read_table(path)  # both would be features


@pytest.mark.parametrize("name", ["t.csv", "t.parquet"])
@pytest.mark.parametrize(
    ("time", "expected"),
    [
        ("Year,Month,Day", ["2015-01-02", "2015-12-31"]),
        ("year, month, day, clock", ["2015-01-02 08:30", "2015-12-31 23:05"]),
        ("Year,Month", ["2015-01-01", "2015-12-01"]),
        ("Year,named,Day", ["2015-01-02", "2015-12-31"]),
        ("Year,Month,Day,hour", ["2015-01-02 00:00", "2015-12-31 23:00"]),
        ("issued", ["2015-01-01", "2015-12-01"]),
    ],
)
def test_a_time_may_be_spread_over_columns_or_name_a_month(save, name, time, expected):
    frame = pd.DataFrame({"Year": 2015, "Month": [1, 12], "Day": [2, 31], "y": [0, 1]})
    frame = frame.assign(clock=["08:30", "23:05"], issued=["Jan-2015", "Dec-2015"])
    frame = frame.assign(hour=[0.0, 23.0], named=["January", "December"])
    table = load_table(save(frame, name), Layout(label="y", time=time))
    assert table.frame[time].tolist() == pd.to_datetime(expected).tolist()


def test_a_missing_part_of_a_time_is_named(save):
    path = save("Year,Month,Day,y\n2015,1,2,0\n2015,1,,1\n")
    with pytest.raises(BandgateError, match="no column 'Hour'"):
        load_table(path, Layout(label="y", time="Year,Hour"))
    table = load_table(path, Layout(label="y", time="Year,Month,Day"))
    assert table.frame["Year,Month,Day"].isna().tolist() == [False, True]


def test_a_date_with_its_hour_is_not_taken_for_a_unix_time(save):
    path = save("at,y\n2015010200,0\n2015123123,1\n")
    with pytest.raises(BandgateError, match="a number where a time is needed"):
        load_table(path, Layout(label="y", time="at"))
    table = load_table(path, Layout(label="y", time="at", read={"date_format": "%Y%m%d%H"}))
    assert table.frame["at"][1] == pd.Timestamp("2015-12-31 23:00")


@pytest.mark.parametrize(("hour", "warns"), [("%I", True), ("%H", False)])
def test_a_clock_without_am_and_pm_is_suspected(save, hour, warns):
    times = pd.date_range("2024-01-01 08:00", periods=100, freq="5min")
    frame = pd.DataFrame({"at": times.strftime(f"%Y-%m-%d {hour}:%M"), "y": [0, 1] * 50})
    checks = load_table(save(frame), Layout(label="y", time="at")).checks
    assert ("clock" in [check.name for check in checks]) == warns


def test_times_of_day_are_minutes_in_training_and_later(save):
    clocks = pd.date_range("2024-01-01", periods=48, freq="30min").strftime("%H:%M")
    path = save(pd.DataFrame({"clock": clocks}))
    reading = read(Request(path))
    assert reading.frame["clock"].tolist() == list(range(0, 1440, 30))
    assert read(Request(path, raw=True)).frame["clock"].tolist() == clocks.tolist()
    types = {"clock": fit_type(reading.frame["clock"], reading.types["clock"])}
    later = Request(save("clock\n1:21:30 PM\nNA\n00:05\n"), wanted=["clock"], types=types)
    assert streamed(later)["clock"].fillna(-1).tolist() == [801.5, -1, 5]
    save("clock\n00:05\n25:61\n")
    with pytest.raises(BandgateError, match=r"line 3: .* not a time of day"):
        streamed(later)


def test_a_refund_matters_only_on_a_positive(save):
    layout = Layout(label="y", amount="eur")
    assert load_table(save("y,eur\n0,-5\n1,7\n"), layout).rows().amounts.tolist() == [0, 7]
    assert "negative" in load_table(save("y,eur\n0,5\n1,-7\n"), layout).checks[0].message


@pytest.mark.parametrize("form", ["({}.50)", "{}.50-"])
def test_mostly_negative_amounts_in_accounting_form_are_no_categories(save, form):
    reading = read(Request(save(pd.DataFrame({"eur": ["1.50", *map(form.format, range(1, 40))]}))))
    with pytest.raises(BandgateError, match=r"line 3: .* not a number like the others"):
        reading.require_settled(["eur"])


def test_far_dates_in_int96_do_not_wrap_around(tmp_path):
    dates = pd.Series(["9999-12-31", "2024-01-31"], dtype="datetime64[us]")
    path = tmp_path / "spark.parquet"
    pq.write_table(pa.table({"d": dates}), path, use_deprecated_int96_timestamps=True)
    assert read_table(path)["d"].tolist() == dates.tolist()


def test_infinite_dates_and_unknown_zones_are_read(tmp_path):
    ends = pa.array([2**31 - 1, 1], pa.date32())  # DuckDB's infinity
    zoned = pa.array([0, 60], pa.timestamp("s", "W. Europe Standard Time"))
    pq.write_table(pa.table({"ends": ends, "zoned": zoned}), tmp_path / "t.parquet")
    found = read_table(tmp_path / "t.parquet")
    assert found["ends"].tolist() == [pd.Timestamp("9999-12-31"), pd.Timestamp("1970-01-02")]
    assert found["zoned"][1] == pd.Timestamp("1970-01-01 00:01")


@pytest.mark.skipif(pd.__version__.startswith("3.0."), reason="It takes the file for damaged.")
def test_categories_of_intervals_are_named(tmp_path):
    pd.DataFrame({"band": pd.cut([1, 5], 2)}).to_feather(tmp_path / "t")
    with pytest.raises(BandgateError, match="categories of intervals"):
        read_table(tmp_path / "t")


@pytest.mark.parametrize("writer", ["to_parquet", "to_feather"])
def test_periods_are_their_first_instants(tmp_path, writer):
    months = pd.period_range("2024-01", periods=3, freq="M")
    getattr(pd.DataFrame({"month": months}), writer)(tmp_path / "t")
    assert read_table(tmp_path / "t")["month"].tolist() == months.start_time.tolist()


@pytest.mark.parametrize("view", [pa.string_view(), pa.binary_view()])
def test_categories_as_polars_stores_them(tmp_path, view):
    names = pa.array(["web", "shop"], view)
    coded = pa.DictionaryArray.from_arrays(pa.array([1, 0], pa.uint32()), names)
    table = pa.table({"coded": coded, "plain": names})
    with pa.ipc.new_file(tmp_path / "t.arrow", table.schema) as file:
        file.write_table(table)
    found = read_table(tmp_path / "t.arrow").to_dict("list")
    assert found == {"coded": ["shop", "web"], "plain": ["web", "shop"]}


def test_linked_and_underscored_partitions_are_read_once(save, tmp_path):
    save(pd.DataFrame({"x": [1]}), "t/_day=1/a.parquet")
    outside = save(pd.DataFrame({"x": [2]}), "elsewhere/b.parquet")
    folder = tmp_path / "t"
    before = digest(folder)
    (folder / "_day=2").symlink_to(outside.parent)
    (folder / "latest").symlink_to(folder / "_day=1")
    (outside.parent / "loop").symlink_to(folder)
    assert read_table(folder).to_dict("list") == {"x": [1, 2], "_day": [1, 2]}
    assert digest(folder) != before
    (folder / "_day=3").symlink_to(tmp_path / "unmounted")
    with pytest.raises(BandgateError, match="_day=3: it links to nothing"):
        read_table(folder)


@pytest.mark.parametrize(
    ("log", "named", "kind"),
    [
        (".hoodie/hoodie.properties", "", "Hudi"),
        ("_delta_log/0.json", "data/day=1", "Delta"),
        ("metadata/v1.metadata.json", "", "Iceberg"),
        ("metadata/v1.metadata.json", "data/day=1", "Iceberg"),
    ],
)
def test_a_folder_with_a_log_of_its_files_is_refused(save, tmp_path, log, named, kind):
    save(pd.DataFrame({"x": [1]}), "t/data/day=1/a.parquet")
    save("{}", f"t/{log}")
    with pytest.raises(BandgateError, match=f"{kind} table"):
        read_table(tmp_path / "t" / named)


@pytest.mark.parametrize("dense", [0, 3_000])
def test_ever_new_keys_are_left_out_unless_named(save, dense):
    rows = [{"y": at % 2, "s": at} | {f"k{at}": 1} for at in range(2_500)]
    text = "".join(json.dumps(row) + "\n" for row in [{"y": 0, "s": 0}] * dense + rows)
    reading = read(Request(save(text, "t.jsonl"), wanted=["K7"]))
    assert list(reading.frame) == ["y", "s", "K7"]
    assert reading.frame["K7"].count() == 1
    assert reading.notes == ("Left out 2,499 keys that few objects have.",)


@pytest.fixture
def workbook(tmp_path):
    """A workbook with a formula, as a library writes it, and with one change to its XML."""

    def write(old=b"", new=b""):
        book, path = openpyxl.Workbook(), tmp_path / "t.xlsx"
        for row in (["id", "x", "twice"], ["a", 1, "=B2*2"], ["b", 2, "=B3*2"]):
            book.active.append(row)
        book.save(path)
        with zipfile.ZipFile(path) as archive:
            members = {name: archive.read(name) for name in archive.namelist()}
        with zipfile.ZipFile(path, "w") as archive:
            for name, content in members.items():
                content = content.replace(b"<v />", b"<v/>").replace(b"<v></v>", b"<v/>")
                archive.writestr(name, content.replace(old, new))
        return path

    return write


@pytest.mark.parametrize("saved", [b"<v/>", b"<v>0</v>"])
def test_formulas_that_were_never_computed_are_named(workbook, saved):
    path = workbook(b"<v/>", saved)
    assert "'twice' were never computed" in read(Request(path, wanted=["x"])).notes[0]
    with pytest.raises(BandgateError, match="'twice' were never computed"):
        read_table(path, wanted=["twice"])


def test_computed_formulas_give_their_values(workbook):
    assert read_table(workbook(b"<v/>", b"<v>4</v>"), wanted=["twice"])["twice"].tolist() == [4, 4]


def test_a_strict_workbook_is_named(workbook):
    usual = b"schemas.openxmlformats.org/spreadsheetml/2006"
    with pytest.raises(BandgateError, match="Strict Open XML"):
        read_table(workbook(usual, b"purl.oclc.org/ooxml/spreadsheetml"))


def test_cutting_a_cell_to_fit_a_sheet_is_said(tmp_path, monkeypatch):
    said = []
    monkeypatch.setattr("bandgate.io.writers.log.warning", lambda text, *a: said.append(text % a))
    write_table(pd.DataFrame({"id": ["a"], "note": ["x" * 40_000]}), tmp_path / "t.xlsx")
    assert "in 'note' were cut" in said[0]


@pytest.mark.parametrize(
    "error",
    [MemoryError(), pa.ArrowMemoryError("malloc"), OSError("thrift: std::bad_alloc")],
)
def test_a_lack_of_memory_is_not_called_damage(save, error):
    with pytest.raises(Unfinished, match="memory ran out"), readable(save(HEADER)):
        raise error
