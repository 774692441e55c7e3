import numpy as np
import pandas as pd
import pytest

from tests.support.tables import csv, iso, read, refusal

BERLIN = "Europe/Berlin"
NIGHT = pd.date_range("2025-10-26 00:00", periods=24, freq="15min", tz=BERLIN)
LOCAL = NIGHT.tz_localize(None)


def test_offsets_give_consecutive_steps():
    times = ["2025-10-26T01:00+02:00", "2025-10-26T02:00+02:00", "2025-10-26T02:00+01:00", "2025-10-26T03:00+01:00"]
    found = read(csv(times))
    assert (found.ds, found.y) == (iso(map(pd.Timestamp, times)), [0, 1, 2, 3])


@pytest.mark.parametrize("order", [np.arange(24), np.argsort(LOCAL, kind="stable"), np.arange(24)[::-1]])
def test_a_repeated_hour_is_summer_time_and_then_winter_time(order):
    found = read(csv(LOCAL[order], order), timezone=BERLIN)
    assert (found.ds, found.y) == (iso(NIGHT), list(range(24)))


@pytest.mark.parametrize("lost", [9, 13])
def test_a_gap_in_either_pass_stays_where_it_is(lost):
    kept = np.delete(np.arange(24), lost)
    assert read(csv(LOCAL[kept], kept), timezone=BERLIN).y == [None if i == lost else i for i in range(24)]


def test_without_a_zone_the_hour_is_merged_and_the_report_says_so():
    found = read(csv(LOCAL))
    assert (found.rules.grid.timezone, found.y[7:13]) == (None, [7, 10, 11, 12, 13, 16])
    assert "timezone" in found.notes["repeated_hour"].message


@pytest.mark.parametrize("start", ["2025-03-29", "2025-10-25"])
@pytest.mark.parametrize("step", ["1h", "15min"])
def test_times_that_label_the_end_of_an_interval(start, step):
    starts = pd.date_range(start, periods=200, freq=step, tz=BERLIN)
    found = read(csv(starts.tz_localize(None) + pd.Timedelta(step)), timezone=BERLIN)
    assert (found.ds, found.y) == (iso(starts + pd.Timedelta(step)), list(range(200)))
    assert found.rules.times.interval_end


@pytest.mark.parametrize("start", ["2025-03-29", "2025-10-25"])
@pytest.mark.parametrize("step", ["1h", "15min"])
@pytest.mark.parametrize("by_own_clock", [True, False])
@pytest.mark.parametrize("seed", range(4))
def test_jitter_across_a_change(start, step, by_own_clock, seed):
    times = pd.date_range(start, periods=200, freq=step, tz=BERLIN)
    jitter = pd.to_timedelta(np.random.default_rng(seed).integers(-9, 10, 200), "s")
    written = (times + jitter).tz_localize(None) if by_own_clock else times.tz_localize(None) + jitter
    found = read(csv(written), timezone=BERLIN)
    assert (found.ds, found.y) == (iso(times), list(range(200)))


@pytest.mark.parametrize("freq", ["D", "6h"])
@pytest.mark.parametrize("offsets", [True, False])
def test_long_steps_keep_their_local_time(freq, offsets):
    local = pd.date_range("2025-03-27", periods=24, freq=freq)
    times = local.tz_localize(BERLIN)
    found = read(csv(times)) if offsets else read(csv(local), timezone=BERLIN)
    assert (found.rules.grid.freq, found.ds) == (freq, iso(times))


def test_times_that_ignore_daylight_saving_are_refused_with_advice_that_works():
    data = csv(pd.date_range("2025-03-30", periods=8, freq="h"))
    assert refusal(data, timezone=BERLIN).startswith("Line 4: the clocks of Europe/Berlin skip")
    assert read(data, timezone="+01:00").y == list(range(8))


def test_the_clock_counts_local_hours():
    rules = read(csv(pd.date_range("2025-10-26", periods=5, freq="h", tz=BERLIN))).rules
    (first,), phase = rules.place("2025-10-26T00:00:00", None)
    assert list(rules.grid.clock(first + np.arange(5), phase) % 24) == [0, 1, 2, 2, 3]
    assert rules.place("2025-10-26 02:00", phase)[0] == (first + 2, first + 3)


def test_many_times_are_placed_as_each_is_alone():
    rules = read(csv(["2025-03-01T00:00", "2025-03-01T01:00"]), timezone="Europe/Berlin").rules
    sure = ["2025-10-26T01:00:00", "2025-10-26T02:00:00+01:00", "26.10.2025 24:00", "2025-10-26 24:00:00"]
    unsure = ["2025-10-26T02:00:00", "2025-03-30T02:00:00", "2025-10-26T05:10:00", "soon"]
    assert rules.steps_of([*unsure, *sure], 0) == [None] * 4 + [rules.place(ds, 0)[0][0] for ds in sure]
    assert rules.steps_of(["soon"], 0) == [None]
