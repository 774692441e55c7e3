import bz2
import gzip
import io
import json
import lzma
import zipfile

import pandas as pd
import pytest

from tests.support.tables import csv, days, iso, read, refusal

HOURS = pd.date_range("2024-03-12", periods=48, freq="h")
TABLE = pd.DataFrame({"unique_id": ["007"] * 3, "ds": HOURS[:3], "y": [1.234, None, 5.678], "sky": ["a", "b", "a"]})


def workbook():
    file = io.BytesIO()
    with pd.ExcelWriter(file, engine="openpyxl") as writer:
        pd.DataFrame(["About"]).to_excel(writer, sheet_name="Cover", index=False, header=False)
        TABLE.to_excel(writer, sheet_name="Data", index=False, startrow=2, startcol=1)
    return file.getvalue()


def zipped():
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w") as archive:
        archive.writestr("export.csv", TABLE.to_csv())
    return file.getvalue()


FORMATS = {
    "gzip": lambda: gzip.compress(TABLE.to_csv().encode()),
    "bzip2": lambda: bz2.compress(TABLE.to_csv().encode(), 1),
    "xz": lambda: lzma.compress(TABLE.to_csv().encode()),
    "zip": zipped,
    "xlsx": workbook,
    "parquet": TABLE.to_parquet,
    "jsonl": lambda: TABLE.to_json(orient="records", lines=True, date_format="iso"),
    "json object of lists": lambda: json.dumps({"about": {}, "hourly": TABLE.astype({"ds": str}).to_dict("list")}),
    **{
        f"json {orient}": lambda orient=orient: TABLE.to_json(orient=orient, date_format="iso")
        for orient in ("records", "columns", "split", "index", "table")
    },
}


@pytest.mark.parametrize("name", FORMATS)
def test_every_format_gives_the_same_rows(name):
    expected = TABLE.assign(ds=iso(HOURS[:3]))
    pd.testing.assert_frame_equal(read(FORMATS[name]()).rows, expected)


def test_a_sheet_is_picked_by_name():
    assert '"Cover", "Data"' in refusal(workbook(), sheet="Other")
    assert read(workbook(), sheet="Data").report.header_row == 3


def test_json_below_a_comment_is_not_taken_for_csv():
    assert refusal('// exported\n{"x":1,"y":2}\n{"x":3,"y":4}\n').startswith("Line 1: the JSON is not valid")


def test_an_array_stands_for_numbered_columns():
    rows = [{"x": [1, 2], "y": 3}, {"x": [4, 5], "y": 6}]
    for data in (json.dumps(rows), pd.DataFrame(rows).to_parquet()):
        assert read(data).rows[["x0", "x1", "y"]].values.tolist() == [[1, 2, 3], [4, 5, 6]]
    assert refusal(json.dumps([*rows, {"x": [1]}])).startswith('Row 3, column "x"')


@pytest.mark.parametrize(
    ("header", "encoding"),
    [
        ("Datum;Zähler °C", "cp1252"),
        ("Дата;Значение", "cp1251"),
        ("年月日;平均気温(℃)", "cp932"),
        ("일시;평균기온", "cp949"),
        ("日期;销量", "gbk"),
        ("ημέρα;τιμή", "utf-16"),
    ],
)
def test_a_header_survives_its_encoding(header, encoding):
    assert read(csv(days(300), header=header, separator=";").encode(encoding)).rules.names == (header.split(";")[1],)


@pytest.mark.parametrize(
    "header",
    [
        "Export, made by a meter\n\ndate,load",
        "latitude,longitude,height\n52.5,13.4,38\n\ndate,load",
        "Station,Berlin\ndate,load\n,kW",
        "date,load\n[ISO],[kW]",
        "# notes, and more, and more\n# date,load",
        "sep=,\n,Group\n date , load ",
    ],
)
def test_titles_units_and_footers_are_skipped(header):
    found = read(csv(days(5), header=header) + "\nTotal,10\nSource: a meter\n,\n")
    assert (found.rules.names, found.y) == (("load",), [0, 1, 2, 3, 4])
    assert found.notes["total_rows"].lines == [header.count("\n") + 8]


@pytest.mark.parametrize(
    ("header", "spelling"),
    [
        ("Date,Time", "%d/%m/%Y,%H.%M.%S"),
        ("Tag,von,bis", "%d.%m.%Y,%H:%M,23:59"),
        ("Hour,Date", "%H,%Y-%m-%d"),
        ("year,month,day,hour", "%Y,%b,%d,%H"),
        ("YYYY,MM,DD,hh,mm", "%Y,%m,%d,%H,%M"),
        ("date,time", "%Y%m%d,%H%M"),
        ("date,sunrise,stamp", "%Y-%m-%d,06:10,%Y-%m-%d %H:%M"),
    ],
)
def test_a_time_is_joined_from_its_columns(header, spelling):
    found = read(csv(HOURS.strftime(spelling), header=f"{header},y"))
    assert (found.ds, found.y) == (iso(HOURS), list(range(48)))


@pytest.mark.parametrize("label", ["{0:02}:00", "{0:02}:00-{1:02}:00", "{0}"])
def test_hours_in_the_header(label):
    header = ",".join(["day", *(label.format(hour, hour + 1) for hour in range(24)), "Total"])
    found = read(csv(["2024-03-12", "2024-03-13"], [",".join(map(str, range(i, i + 25))) for i in (0, 24)], header))
    assert (found.ds, found.y) == (iso(HOURS), list(range(48)))


def test_months_and_years_in_the_header():
    months = read(
        "Year,Jan,Feb,Mar,Apr,May,Jun,Jul,Aug,Sep,Oct,Nov,Dec,Mean\n2020,1,2,3,4,5,6,7,8,9,10,11,12,6.5\n2021,13\n"
    )
    assert (months.ds[12], months.y[:14]) == ("2021-01-01T00:00:00", [*range(1, 14), None])
    years = read("Title\n\nCountry,1990,1991,1992\nChad,1,,3\nPeru,4,5,6\nNotes follow,,,\n")
    assert (list(years.rows["unique_id"].unique()), years.y) == (["Chad", "Peru"], [1, None, 3, 4, 5, 6])


def test_a_column_per_series():
    found = read(csv(days(2), ["1,3", "2,4"], "date,b,a"), layout="wide")
    assert found.rows[["unique_id", "y"]].values.tolist() == [["a", 3], ["a", 4], ["b", 1], ["b", 2]]


def test_ids_are_the_columns_that_tell_rows_of_one_time_apart():
    rows = [(store, item, day) for store in (1, 2) for item in ("tea", "jam") for day in days(20)]
    data = "id,date,a,b,promo,sales\n" + "".join(
        f"{i},{day},{a},{b},{i % 3},{i}\n" for i, (a, b, day) in enumerate(rows)
    )
    found = read(data)
    assert list(found.rows["unique_id"].unique()) == ["1/jam", "1/tea", "2/jam", "2/tea"]
    assert found.rules.names == ("promo", "sales")


@pytest.mark.parametrize(
    ("rows", "start"),
    [
        ("2024-01-01,1,a\n2024-01-02,2,5,a\n2024-01-03,3,a\n", "Line 3 has more fields"),
        ("2024-01-01,1,5,a\n2024-01-02,2,5,a\n", "Line 2 has more fields"),
        ('2024-01-01,1,a\n2024-01-02,2,"a\n2024-01-03,3,a\n', "Line 3: a quote"),
        ('2024-01-01,1,"a\nb"\n\n2024-01-02,2,a\n2024-01-03,x,a\n', 'Line 6, column "y"'),
        ("2024-01-01,1,a\n,2,a\n2024-01-03,3,a\n", 'Line 3, column "ds"'),
    ],
)
def test_a_broken_row_is_refused_by_its_true_line(rows, start):
    assert refusal("ds,y,note\n" + rows).startswith(start)
