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
