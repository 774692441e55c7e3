"""The night of 26 October 2025 in Berlin, when 02:00 to 03:00 happens twice."""

import pandas as pd
import pytest

from tests.support.calls import meters, ok, train, upload
from tests.support.streaming import QUICK, assert_refused, observe, open_session, rows_of, send

TABLE = meters(1, 620, "15min", pd.Timestamp("2025-10-19 19:00", tz="Europe/Berlin"))
TRAINED, FIRST_PASS = 600, 604
WITH_OFFSETS = rows_of(TABLE)
LOCAL = [row | {"ds": row["ds"][:19]} for row in WITH_OFFSETS]


@pytest.fixture(scope="module")
def model(servers):
    api = servers("sqlite").api
    assert [WITH_OFFSETS[FIRST_PASS + i]["ds"][11:] for i in (0, 4)] == ["02:00:00+02:00", "02:00:00+01:00"]
    return train(api, upload(api, TABLE[:TRAINED], timezone="Europe/Berlin"), **QUICK)["model"]


@pytest.mark.parametrize("size", [1, 3, 20])
def test_local_times_are_placed_by_what_the_session_has_seen(sqlite_api, model, size):
    session, twin = (open_session(sqlite_api, model, unique_id="m0") for _ in range(2))
    for start in range(TRAINED, len(LOCAL), size):
        reply = observe(sqlite_api, session, LOCAL[start : start + size])
        assert (reply["duplicates"], reply["late"], reply["skipped"]) == (0, 0, 0)
    assert reply["forecast"] == observe(sqlite_api, twin, WITH_OFFSETS[TRAINED:])["forecast"]
    assert all(observe(sqlite_api, session, [row])["duplicates"] for row in LOCAL[TRAINED:])


def test_a_second_reading_with_the_same_value_is_not_dropped_as_a_retry(sqlite_api, model):
    session = open_session(sqlite_api, model, unique_id="m0")
    observe(sqlite_api, session, LOCAL[TRAINED : FIRST_PASS + 4])
    assert_refused(send(sqlite_api, session, [LOCAL[FIRST_PASS]]), 422, "offset")
    assert ok(sqlite_api.get(session))["cutoff"] == "2025-10-26T02:45:00+02:00"


def test_a_backlog_is_read_in_the_order_that_it_runs_in(sqlite_api, model):
    session, twin = (open_session(sqlite_api, model, unique_id="m0") for _ in range(2))
    backlog = LOCAL[TRAINED:]
    assert_refused(send(sqlite_api, session, backlog[::2] + backlog[1::2]), 422, "offset")
    newest_first = observe(sqlite_api, session, backlog[::-1])
    assert newest_first["forecast"] == observe(sqlite_api, twin, WITH_OFFSETS[TRAINED:])["forecast"]


def test_a_correction_is_not_taken_for_the_second_reading(sqlite_api, model):
    session = open_session(sqlite_api, model, unique_id="m0")
    observe(sqlite_api, session, LOCAL[TRAINED : FIRST_PASS + 4])
    assert_refused(send(sqlite_api, session, [LOCAL[FIRST_PASS] | {"y": 1}], on_conflict="replace"), 422, "offset")


def test_a_device_that_starts_with_its_clock_at_1970_recovers(sqlite_api, model):
    session, twin = (open_session(sqlite_api, model) for _ in range(2))
    observe(sqlite_api, session, [{"ds": "1970-01-01T00:00:00Z", "y": 500}])
    reply = observe(sqlite_api, session, WITH_OFFSETS[:50])
    assert reply["skipped"] > 1_000_000
    assert reply["forecast"] == observe(sqlite_api, twin, WITH_OFFSETS[:50])["forecast"]
