"""Readings a second in bulk beside a bare insert, and on the WebSocket beside single requests."""

import asyncio
from contextlib import closing

import orjson
import sqlalchemy as sa
import uvloop
from websockets.asyncio.client import connect

from benchmarks.fleet import Fleet, fleet
from benchmarks.measure import DATABASES, seconds, size, table
from benchmarks.serving import SESSIONS, load_ours
from service.db import Database

TICKS, ROUNDS, FEW_TICKS = size(100, 2), 3, size(20, 2)


def bulk(meters: Fleet, bodies: list[bytes], **params: object) -> float:
    return len(bodies) * SESSIONS / seconds(meters.post, *bodies, **params)


def bare_insert(url: str, bodies: list[bytes]) -> float:
    """The same rows, already parsed, by the driver's executemany into a table keyed by session and time."""
    ticks = [[tuple(row.values()) for row in orjson.loads(body)["observations"]] for body in bodies]

    def insert(rows: list[tuple]) -> None:
        with database.write() as db:
            db.exec_driver_sql(f"INSERT INTO bare VALUES ({'?, ?, ?' if database.is_sqlite else '%s, %s, %s'})", rows)

    with closing(Database(url)) as database:
        with database.write() as db:
            db.execute(sa.text("CREATE TABLE IF NOT EXISTS bare (name TEXT, ds TEXT, y FLOAT, UNIQUE (name, ds))"))
        return len(ticks) * SESSIONS / sum(seconds(insert, rows) for rows in ticks)


def socket(meters: Fleet, rows_per_message: int) -> float:
    messages = []
    for rows in (meters.tick() for _ in range(FEW_TICKS)):
        for first in range(0, SESSIONS, rows_per_message):
            part = rows[first : first + rows_per_message]
            one = {"session": part[0].pop("session")} if rows_per_message == 1 else {}
            messages.append(orjson.dumps(one | {"observations": part, "forecast": True}))

    async def exchange() -> None:
        async with connect(f"ws://127.0.0.1:{meters.server.port}/v1/stream", max_size=None, proxy=None) as connection:

            async def send() -> None:
                for message in messages:
                    await connection.send(message, text=True)

            sending, accepted = asyncio.create_task(send()), f'"accepted":{rows_per_message},'.encode()
            for _ in messages:
                assert accepted in await connection.recv(decode=False)
            await sending

    return FEW_TICKS * SESSIONS / seconds(uvloop.run, exchange())


def rates(kind: str) -> dict[str, str]:
    def beside(rate: float, other: float) -> str:
        return f"{rate:,.0f} ({rate / other:.2f})"

    with fleet(kind, SESSIONS) as meters:
        meters.post(*meters.bodies(1), forecast=True)
        cells = {}
        for first in range(0, ROUNDS * TICKS, TICKS):
            bodies = meters.bodies(TICKS)
            rate, bare = bulk(meters, bodies), bare_insert(meters.server.database_url, bodies)
            cells[f"Bulk, ticks {first + 1} to {first + TICKS} (times a bare insert)"] = beside(rate, bare)
        with_forecasts = {
            "Bulk": bulk(meters, meters.bodies(FEW_TICKS), forecast=True),
            "WebSocket, one reading a message": socket(meters, 1),
            "WebSocket, 100 readings a message": socket(meters, 100),
        }
        single = load_ours(meters, size(4, 1)).rate
    return cells | {
        f"{name}, with forecasts (times single requests)": beside(rate, single) for name, rate in with_forecasts.items()
    }


def main() -> None:
    columns = [rates(kind) for kind in DATABASES]
    table(["Readings a second", *DATABASES.values()], ([name, *(own[name] for own in columns)] for name in columns[0]))


if __name__ == "__main__":
    main()
