"""Very many sessions, and a very old one beside a young one."""

import statistics
from collections.abc import Iterator
from contextlib import closing

import sqlalchemy as sa

from benchmarks.fleet import ROWS_PER_REQUEST, fleet, readings
from benchmarks.measure import MB, api_process, seconds, size, table, wait_for_kernels, watching
from service.db import Database
from tests.support.calls import ok
from tests.support.streaming import forecast, observe, open_session

MANY, OLD, YOUNG = size(100_000, 300), size(1_000_000, 20_000), 2000


def many() -> None:
    with fleet("sqlite", MANY, steps=50) as meters:
        process = api_process(meters.server)
        with watching(lambda: process.memory_info().rss / MB) as held:
            first, *later = (seconds(meters.post, *meters.bodies(1)) for _ in range(3))
    print(f"With {MANY:,} sessions, the first tick takes {first:.1f} s and a later one {statistics.mean(later):.1f} s.")
    print(f"The API process takes at most {max(held):,.0f} MB.")


def database_bytes(url: str) -> int:
    """The size of a SQLite file's pages that are in use."""
    used = "SELECT (page_count - freelist_count) * page_size"
    with closing(Database(url)) as database, database.read() as db:
        return db.scalar(sa.text(f"{used} FROM pragma_page_count, pragma_freelist_count, pragma_page_size"))


def old_and_young() -> Iterator[list[str]]:
    with fleet("sqlite", 20) as meters:
        server, api = meters.server, meters.server.api
        old, before = open_session(api, "load"), database_bytes(server.database_url)
        for start in range(-OLD, 0, ROWS_PER_REQUEST):
            observe(api, old, readings(1, start, start + ROWS_PER_REQUEST))
        print(f"A reading adds {(database_bytes(server.database_url) - before) / OLD:.1f} bytes to the database.\n")
        ages = {old: OLD, open_session(api, "load", history=readings(1, -YOUNG, 0)): YOUNG}
        steps, reloads = {session: [] for session in ages}, {session: [] for session in ages}
        for reading in readings(1, 0, size(500, 50)):
            for session in ages:
                steps[session].append(seconds(observe, api, session, [reading]))
        for restart in range(size(4, 1)):
            server.kill()
            server.start()
            # Other sessions pay for what any first request loads.
            for name in ("m0", "m1"):
                forecast(api, f"/v1/sessions/{name}")
            observe(api, "/v1/sessions/m0", [{"y": 1}] * 300)
            wait_for_kernels(server, 2 * (restart + 2))
            for session in [*ages][:: (-1) ** restart]:
                reloads[session].append(seconds(forecast, api, session))
        for session, age in ages.items():
            times = (f"{1000 * statistics.median(times[session]):.1f}" for times in (steps, reloads))
            yield [f"{age:,}", *times, f"{ok(api.get(session))['scores']['mae']:.3f}"]


def main() -> None:
    many()
    header = ["Age in readings", "A reading, ms", "First forecast after a restart, ms", "Live MAE on the same readings"]
    table(header, list(old_and_young()))


if __name__ == "__main__":
    main()
