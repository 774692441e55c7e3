"""Shapes that meters, markets, statistics offices and monitoring systems write."""

import json

import pandas as pd
import pytest

from service.datasets import limits
from tests.support.tables import csv, days, iso, read, refusal


@pytest.mark.parametrize(
    "series",
    [
        lambda name, y: {"metric": {"host": name}, "values": [[1704067200 + 86400 * i, str(y + i)] for i in range(4)]},
        lambda name, y: {"Label": name, "Timestamps": days(4), "Values": [y + i for i in range(4)], "Messages": []},
        lambda name, y: {"id": name, "readings": [{"time": day, "kwh": y + i} for i, day in enumerate(days(4))]},
    ],
)
def test_json_records_that_each_hold_a_series_are_spread(series):
    found = read(json.dumps({"result": [series("a", 1), series("b", 7)]}))
    assert found.y == [1, 2, 3, 4, 7, 8, 9, 10]
    assert list(found.rows.unique_id) == list("aaaabbbb")
    assert [ds[:10] for ds in found.ds] == days(4) * 2


@pytest.mark.parametrize(
    ("zone", "start"),
    [("Europe/Madrid", "2024-10-26"), ("Europe/Madrid", "2024-03-30"), ("Europe/London", "2024-10-26")],
)
@pytest.mark.parametrize(("name", "freq"), [("Hora", "h"), ("Period", "30min")])
def test_numbered_intervals_run_on_through_a_clock_change(zone, start, name, freq):
    end = pd.Timestamp(start) + pd.Timedelta(days=3)
    starts = pd.date_range(start, end, freq=freq, tz=zone, inclusive="left")
    numbers = pd.Series(starts.date).groupby(starts.date).cumcount() + 1
    data = csv([f"{day},{number}" for day, number in zip(starts.date, numbers, strict=True)], header=f"Date,{name},y")
    found = read(data, timezone=zone)
    assert found.y == list(range(len(starts)))
    assert found.ds == iso(starts + pd.Timedelta(hours=int(name == "Hora")))
    assert read(data).y[-30:] == found.y[-30:]


def test_a_date_that_is_written_once_is_filled_down():
    hours = pd.date_range("2024-01-01", periods=50, freq="h")
    found = read(csv([f"{'' if hour.hour else hour.date()},{hour:%H:%M}" for hour in hours], header="Date,Time,y"))
    assert (found.ds, found.y) == (iso(hours), list(range(50)))


def test_cells_that_are_kept_from_a_spreadsheet_are_read():
    found = read("Date,Time,y\n" + "".join(f'="20.03.2024",="0{hour}:00",="{hour}.5"\n' for hour in range(3)))
    assert (found.rules.grid.freq, found.y) == ("h", [0.5, 1.5, 2.5])


def test_a_count_of_periods_is_steps_unless_it_has_a_gap():
    months = [f"{year}-{month:02}" for year in (1, 2) for month in range(1, 13)]
    found = read(csv(months, header="Month,y"))
    assert found.ds == found.y == list(range(24))
    assert found.rules.names == ("y",)
    assert "time_col" in refusal(csv(months[:5] + months[6:], header="Month,y"))


def test_flags_are_taken_off_figures():
    found = read("geo\t2020 \t2021 \t2022 \nAT\t1.5 \t2.5 b\t: c\nBE\t: \t4 \t5.5 ep\n")
    assert (found.y, found.notes["flags"].count) == ([1.5, 2.5, None, None, 4, 5.5], 3)


def test_a_row_of_field_widths_is_no_data():
    assert read("datetime,flow\n20d,14n\n2024-01-01,3\n2024-01-02,4\n").rows["flow"].tolist() == [3, 4]


def test_an_interval_may_name_its_clock():
    cells = [f"27/10/2024 0{hour}:00 (CET) - 27/10/2024 0{hour + 1}:00 (CET)" for hour in (4, 5)]
    assert read(csv(cells)).ds == ["2024-10-27T04:00:00", "2024-10-27T05:00:00"]


def test_a_comma_between_semicolons_is_decimal_beside_day_first_dates():
    assert read("Datum;Stand\n29.10.22;381,000\n30.10.22;381,950\n").y == [381, 381.95]


def test_numbers_in_several_units_do_not_become_labels():
    assert "is not a number" in refusal(csv(days(4), ["1.5", "12 %", "$3.10", "4"]))


def test_a_few_sorted_dates_do_not_decide_the_order():
    assert "dayfirst" in refusal(csv(["01/01/2024", "02/01/2024", "01/02/2024", "02/02/2024"]))


def test_a_missing_code_is_pointed_out_in_a_few_rows():
    assert read(csv(days(4), [2.5, 3, -200, 4])).notes["likely_missing_code"].lines == [4]


def test_rows_of_another_length_have_a_limit(monkeypatch):
    monkeypatch.setattr(limits, "MAX_RAGGED_ROWS", 2)
    assert "limit of 2 rows" in refusal(csv(days(20)) + "2024-02-01\n" * 3)


QUARTERS = pd.date_range("2024-03-13", periods=193, freq="15min")


def test_meters_may_head_their_columns_by_number():
    found = read(csv(QUARTERS.strftime("%d.%m.%Y %H:%M"), ["1,5;2,25"] * 193, "Zeit;10001;10002", ";"), layout="wide")
    assert found.rows.groupby("unique_id")["y"].mean().to_dict() == {"10001": 1.5, "10002": 2.25}


@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.parametrize("shift", [0, 1])
def test_midnight_ends_the_date_whose_last_row_it_is(order, shift):
    times = QUARTERS[shift:][:192]
    cells = [f"{start:%d.%m.%Y},{time:%H:%M}" for start, time in zip(QUARTERS, times, strict=False)]
    found = read(csv(cells[::order], range(192)[::order], "Date,Time,y"))
    assert (found.ds, found.y) == (iso(times), list(range(192)))


@pytest.mark.parametrize(
    ("labels", "first"),
    [
        (QUARTERS[1:97].strftime("%H:%M"), "00:15"),
        ([f"HH{i}" for i in range(1, 49)], "00:00"),
        ([str(i) for i in range(96)], "00:00"),
        ([f"Hour_{i:02}" for i in range(1, 25)], "01:00"),
    ],
)
def test_the_intervals_of_a_day_in_the_header(labels, first):
    cells = [",".join(map(str, range(day * len(labels), (day + 1) * len(labels)))) for day in range(3)]
    found = read(csv(days(3), cells, ",".join(["date", *labels])))
    assert (found.ds[0], found.y) == (f"2024-01-01T{first}:00", list(range(3 * len(labels))))


@pytest.mark.parametrize(("start", "periods"), [("2024-03-30", 46), ("2024-10-26", 50)])
def test_spare_columns_hold_the_day_of_a_clock_change(start, periods):
    numbers = iter(range(200))
    cells = [",".join(str(next(numbers)) if i < count else "" for i in range(50)) for count in (48, periods, 48)]
    header = ",".join(["date", *(f"P{i}" for i in range(1, 51))])
    found = read(csv(pd.date_range(start, periods=3).date, cells, header), timezone="Europe/London")
    assert found.y == list(range(96 + periods))


def test_numbered_columns_beside_named_rows_are_steps():
    def table(stem):
        return csv(["tea", "jam"], [",".join(map(str, range(i, i + 20))) for i in (20, 0)], "item" + stem * 20).format(
            *range(1, 21)
        )

    found = read(table(",d_{}"))
    assert (found.ds, found.y) == (list(range(1, 21)) * 2, list(range(40)))
    assert "layout" in refusal(table(",V{}"))
    assert read(table(",V{}"), layout="transposed").y == found.y


@pytest.mark.parametrize(
    "document",
    [
        lambda rows: [[{"entity_id": own, "state": str(y), "last_changed": day} for day, y in rows] for own in "ab"],
        lambda rows: {
            "results": [{"series": [{"name": own, "columns": ["time", "state"], "values": rows} for own in "ab"]}]
        },
    ],
)
def test_json_that_nests_its_series_once_more(document):
    found = read(json.dumps(document(list(zip(days(3), [4, 5, 6], strict=True)))))
    assert found.rows[["unique_id", "state"]].values.tolist() == [[own, y] for own in "ab" for y in (4, 5, 6)]


def test_a_second_table_in_a_document_is_pointed_out():
    rows = [{"ts": day, "value": 1} for day in days(3)]
    assert read(json.dumps({"heat": rows, "power": rows})).notes["json_path"].level == "warning"


def test_annotations_between_tables_are_skipped():
    tables = (
        "#group,false,false,true\n,_time,_value,_field\n"
        + csv([f",{day}" for day in days(3)], [f"1,{own}"] * 3, "")[1:]
        for own in "ab"
    )
    assert list(read("\n".join(tables)).rows["unique_id"]) == list("aaabbb")


def test_a_column_of_row_numbers_may_be_headed_by_a_hash():
    found = read("#,Date,y,Event\n" + "".join(f"{i + 1},{day},{i},\n" for i, day in enumerate(days(5))))
    assert (found.rules.names[0], found.y) == ("y", [0, 1, 2, 3, 4])


@pytest.mark.parametrize("spelling", ["%d-%b-%y %I.%M.%S.000000000 %p", "%b %d, %Y @ %H:%M:%S.000"])
def test_times_as_databases_and_dashboards_print_them(spelling):
    assert read(csv(QUARTERS.strftime(spelling), header="ds;y", separator=";")).ds == iso(QUARTERS)


def test_an_epoch_as_dotnet_wraps_it():
    assert read(csv(["/Date(1704067200000)/", "/Date(1704153600000)/"])).ds[1] == "2024-01-02T00:00:00+00:00"


def test_an_accountants_dash_is_zero():
    assert read(csv(days(3), ['" $ 1,200.50 "', '" $   -   "', "-"])).y == [1200.5, 0, None]


def test_a_refusal_lists_the_other_words_among_numbers():
    assert '"Bad Input"' in refusal(csv(days(6), [1, "<1", 2, "Bad Input", 3, 4]))


def test_totals_without_an_id_fill_no_meters_gap():
    rows = [f"{own},{day},{y}" for day in days(3) for own, y in (("a", "1,9"), ("b", "2,9"), ("", "3,"))]
    assert '"kwh"' in refusal("meter,date,kwh,t\n" + "\n".join(rows))
