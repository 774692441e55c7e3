import numpy as np
import pandas as pd
import pytest

from service.errors import InvalidData
from tests.support.tables import csv, days, iso, read, refusal

SPELLINGS = {
    "D": ["%d/%m/%Y", "%m/%d/%y", "%y-%m-%d", "%d-%b-%y", '"%A, %B %d, %Y"', "%Y%m%d", "%Y年%m月%d日", "%Y-%j"],
    "MS": ["%Y-%m", "%Y%m", "%b-%y", "%Y %b", "%m/%Y", "%m.%Y", "%YM%m", "%Y年%m月", "%d/%m/%Y", "%m/%d/%Y"],
    "YS": ["%Y"],
    "W-MON": ["%G-W%V"],
    "h": [
        *("%d.%m.%Y %H:%M", "%m/%d/%Y %I:%M:%S %p", "%Y%m%d%H", "%Y%m%dT%H%M%S", "%Y%m%d:%H%M", "%Y-%m-%d %I-%p"),
        *("%a %b %d %H:%M:%S %Y", "%d%b%Y:%H:%M:%S", "%Y-%m-%d_%H-%M-%S", "%d.%m.%Y %H.%M", '"%d/%m/%Y, %H:%M"'),
    ],
}


@pytest.mark.parametrize(("freq", "spelling"), [(freq, own) for freq, many in SPELLINGS.items() for own in many])
def test_a_spelling_is_read_alike_in_a_file_and_in_a_stream(freq, spelling):
    times = pd.date_range("2001-01-01", periods=40, freq=freq)
    found = read(csv(times.strftime(spelling), header="date,y"))
    assert (found.rules.grid.freq, found.ds) == (freq, iso(times))
    steps, phase = found.rules.place(times[3].strftime(spelling).strip('"'), None)
    assert found.rules.grid.labels(np.array(steps), phase) == iso(times[3:4])


@pytest.mark.parametrize(
    ("cells", "first", "freq"),
    [
        ([1709251200, 1709254800, 1709258400], "2024-03-01T00:00:00+00:00", "h"),
        ([1709251200000, 1709251200500, 1709251201000], "2024-03-01T00:00:00.000+00:00", "500ms"),
        (["2024Q1", "2024Q2", "2024Q3"], "2024-01-01T00:00:00", "QS"),
        (["Q4 2023", "Q1 2024", "Q2 2024"], "2023-10-01T00:00:00", "QS"),
        (["2016.09", "2016.1", "2016.11"], "2016-09-01T00:00:00", "MS"),
        (["2016.3", "2016.4", "2017.1", "2017.2"], "2016-07-01T00:00:00", "QS"),
        ([1749, 1749.083, 1749.167], "1749-01-01T00:00:00", "MS"),
        ([45352, 45352.5, 45353], "2024-03-01T00:00:00", "12h"),
        (["1. März 2024", "1. April 2024", "1. Mai 2024"], "2024-03-01T00:00:00", "MS"),
        (["2024-03-01 23:00", "2024-03-01 24:00", "2024-03-02 01:00"], "2024-03-01T23:00:00", "h"),
        (["2024-03-01 00:00-05:00", "2024-03-01 01:00-05:00"], "2024-03-01T00:00:00-05:00", "h"),
        ([f"2024-03-01 0{hour}:00-0{hour + 1}:00" for hour in range(3)], "2024-03-01T00:00:00", "h"),
        (["1/3/2024 00:00-05:00", "1/3/2024 01:00-05:00", "13/3/2024 01:00-05:00"], "2024-03-01T00:00:00-05:00", "h"),
    ],
)
def test_numbers_and_periods_are_times(cells, first, freq):
    found = read(csv(cells))
    assert (found.ds[0], found.rules.grid.freq, found.report.observations) == (first, freq, len(cells))


@pytest.mark.parametrize("freq", ["ME", "BME", "BMS", "QE", "YE", "SMS", "SME", "W-SAT", "2W-SUN", "30D", "B", "7min"])
def test_the_grid_goes_on_as_the_calendar_does(freq):
    times = pd.date_range("2019-01-01", periods=60, freq=freq)
    rules = read(csv(iso(times[:30]))).rules
    (start,), phase = rules.place(times[0].isoformat(), None)
    assert (rules.grid.freq, rules.grid.labels(start + np.arange(60), phase)) == (freq, iso(times))


def test_months_on_the_30th_keep_their_anchor_through_february():
    rules = read(csv(["2023-02-28", "2023-03-30", "2023-04-30", "2023-05-30"])).rules
    (january,), phase = rules.place("2024-01-30", rules.phase)
    assert [ds[:10] for ds in rules.grid.labels(january + np.arange(3), phase)] == [
        "2024-01-30",
        "2024-02-29",
        "2024-03-30",
    ]


def test_a_holiday_is_missing_and_a_weekend_is_no_step():
    found = read(csv(pd.bdate_range("2024-01-01", periods=15).delete(6)))
    assert (found.rules.grid.freq, len(found.y), found.y[5:8]) == ("B", 15, [5, None, 6])


def test_another_week_mask_is_kept():
    times = pd.bdate_range("2024-01-01", periods=20, freq="C", weekmask="Mon Wed Sat")
    found = read(csv(times))
    assert (found.rules.grid.freq, found.ds) == ("C-MON-WED-SAT", iso(times))


def test_dates_that_fit_both_orders_need_dayfirst():
    data = csv([f"01/{month:02}/2024" for month in range(1, 13)])
    assert "dayfirst" in refusal(data)
    assert [read(data, dayfirst=choice).rules.grid.freq for choice in (True, False)] == ["MS", "D"]


def test_jitter_is_put_on_the_grid_and_reported():
    times = pd.date_range("2024-01-01", periods=200, freq="5min")
    found = read(csv(times + pd.to_timedelta(np.random.default_rng(0).integers(-6, 7, 200), "s")))
    assert (found.ds, found.y) == (iso(times), list(range(200)))
    assert "6 s" in found.notes["jitter"].message
    assert found.rules.place("2024-01-02T00:04:51", 0) == found.rules.place("2024-01-02T00:05:00", 0)
    with pytest.raises(InvalidData, match="5min"):
        found.rules.place("2024-01-02T00:07:00", 0)


def test_each_series_has_its_own_phase():
    rows = [f"{name},2024-01-01 0{hour}:{minute}" for name, minute in (("a", "00"), ("b", "20")) for hour in range(3)]
    assert [ds[11:16] for ds in read(csv(rows, header="unique_id,ds,y")).ds[2:5]] == ["02:00", "00:20", "01:20"]


@pytest.mark.parametrize("agg", ["mean", "sum", "min", "max", "first", "last", "median"])
def test_an_unsteady_rate_is_refused_and_then_resampled(agg):
    rng = np.random.default_rng(1)
    times = pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.integers(1, 1800, 200).cumsum(), "s")
    values = pd.Series(rng.integers(100, size=200), times)
    assert {"freq", "agg"} <= set(refusal(csv(times, values)).split())
    expected = values.resample("h").agg(agg)
    found = read(csv(times, values), freq="1h", agg=agg)
    assert (found.ds, found.y) == (iso(expected.index), pytest.approx(list(expected)))


def test_days_resample_to_the_months_that_hold_them():
    found = read(csv(days(60), [1] * 60), freq="ME", agg="sum")
    assert (found.ds, found.y) == (["2024-01-31T00:00:00", "2024-02-29T00:00:00"], [31, 29])


@pytest.mark.parametrize("freq", ["min", "h", "D"])
def test_a_row_dated_2099_is_refused_by_its_line(freq):
    times = iso(pd.date_range("2024-01-01", periods=50, freq=freq))
    times[20] = "2099-01-01T00:00:00"
    assert refusal(csv(times)).startswith('Line 22: "2099')


def test_a_stray_reading_between_two_steps_is_not_dropped():
    times = [*iso(pd.date_range("2024-01-01", periods=500, freq="h")), "2024-01-02T10:20:00"]
    assert refusal(csv(times)).startswith("Lines 36 and 502 fall in the same step")


def test_rows_without_times_are_steps_even_when_empty():
    found = read("x,y\n1,5\n,\n3,7\n")
    assert (found.rules.grid.freq, found.ds, found.y) == (None, [0, 1, 2], [5, None, 7])
    assert read("ds,y\n1,5\n2,6\n4,7\n").ds == [1, 2, 3, 4]


@pytest.mark.parametrize(
    "cells", [["1-01", "1-02", "1-03"], ["05-Jan", "06-Jan", "07-Jan"], ["2024-01-01", "2024-02-31"]]
)
def test_a_time_that_cannot_be_read_is_refused_and_does_not_become_a_label(cells):
    assert "time_format" in refusal(csv(cells, header="date,y"))


def test_time_format_reads_what_nothing_else_does():
    assert read(csv(["01|2024", "02|2024"]), time_format="%m|%Y", separator=",").ds[1] == "2024-02-01T00:00:00"
