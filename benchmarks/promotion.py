"""How long a tick waits when old sessions follow a promotion, to new weights and to other covariates."""

import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import sqlalchemy as sa

from benchmarks.fleet import Fleet, fleet, readings
from benchmarks.measure import DATABASES, seconds, size, table
from service.db import Database
from service.db.tables.sessions import segments, sessions, snapshots
from tests.support.calls import ok, train
from tests.support.streaming import assert_same_forecast, forecast, observe

SESSIONS, AGE, TICKS = size(2000, 50), 20_000, 8
VERSIONS = {"New weights": {"seed": 1}, "Other covariates": {"hist_exog_list": ["temperature"]}}


def age(meters: Fleet) -> None:
    """Stream to one session, and copy what it has stored to the others: streaming to each would take too long."""
    api, first = meters.server.api, meters.next_step
    for start in range(first, first + AGE, 20):
        observe(api, "/v1/sessions/m0", [row | {"temperature": row["y"]} for row in readings(0, start, start + 20)])
    meters.next_step += AGE
    with closing(Database(meters.server.database_url)) as database, database.write() as db:
        original = db.execute(sa.select(sessions).where(sessions.c.name == "m0")).one()
        others = sessions.c.id != original.id
        shared = {key: value for key, value in original._asdict().items() if key not in ("id", "name", "unique_id")}
        db.execute(sa.update(sessions).where(others).values(shared))
        for part in (segments, snapshots):
            db.execute(sa.delete(part).where(part.c.session_id != original.id))
            columns = [sessions.c.id if column is part.c.session_id else column for column in part.c]
            copies = sa.select(*columns).join_from(sessions, part, part.c.session_id == original.id).where(others)
            db.execute(sa.insert(part).from_select(part.c, copies))
    assert_same_forecast(forecast(api, f"/v1/sessions/m{SESSIONS - 1}"), forecast(api, "/v1/sessions/m0"))


def slowest_tick(meters: Fleet, version: int) -> float:
    """Promote while ticks are being sent, and check that every session has moved and has every reading."""
    logged = meters.sessions()[0]["logged"] + TICKS + 1
    with ThreadPoolExecutor(1) as pool:
        ticks = [pool.submit(seconds, meters.post, body, forecast=True) for body in meters.bodies(TICKS)]
        ticks[0].result()
        time.sleep(0.01)
        ok(meters.server.api.put("/v1/models/load/aliases/champion", json={"version": version}))
    last = seconds(meters.post, *meters.bodies(1), forecast=True)
    assert {(session["version"], session["logged"]) for session in meters.sessions()} == {(version, logged)}
    return max(last, *(tick.result() for tick in ticks))


def rows() -> Iterator[list[str]]:
    for kind, name in DATABASES.items():
        with fleet(kind, SESSIONS, steps=1000, temperature=True) as meters:
            for settings in VERSIONS.values():
                train(meters.server.api, "load", model="load", h=24, max_steps=100, **settings)
            age(meters)
            meters.post(*meters.bodies(1))
            usual = seconds(meters.post, *meters.bodies(1), forecast=True)
            yield [name, f"{usual:.2f}", *(f"{slowest_tick(meters, version):.2f}" for version in (2, 3))]


if __name__ == "__main__":
    table([f"{SESSIONS:,} sessions of {AGE:,} readings", "Usual tick, s", *(f"{name}, s" for name in VERSIONS)], rows())
