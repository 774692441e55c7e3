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
