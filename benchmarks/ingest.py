"""Readings a second in bulk, beside a bare insert, and on the WebSocket, beside single requests. Needs wrk.

python -m benchmarks.ingest
"""

import argparse
import asyncio
import time

import orjson
import sqlalchemy as sa
import uvloop
from websockets.asyncio.client import connect

from benchmarks.fleet import fleet
from benchmarks.serving import SESSIONS, load_ours
from service.db import Database
from tests.support.databases import KINDS

TICKS, ROUNDS = 100, 3


def bulk(meters, bodies, **params):
    started = time.perf_counter()
    for body in bodies:
        meters.post(body, **params)
    return len(bodies) * SESSIONS / (time.perf_counter() - started)


def bare_insert(url, bodies):
    """The same rows, already parsed, by the driver's executemany into a table keyed by session and time."""
    database = Database(url)
    ticks = [[tuple(row.values()) for row in orjson.loads(body)["observations"]] for body in bodies]
    with database.write() as db:
        db.execute(sa.text("CREATE TABLE IF NOT EXISTS bare (session TEXT, ds TEXT, y FLOAT, UNIQUE (session, ds))"))
    insert = "INSERT INTO bare VALUES " + ("(?, ?, ?)" if database.is_sqlite else "(%s, %s, %s)")
    started = time.perf_counter()
    for rows in ticks:
        with database.write() as db:
            db.exec_driver_sql(insert, rows)
    rate = len(ticks) * SESSIONS / (time.perf_counter() - started)
    database.close()
    return rate


async def socket(meters, ticks, rows_per_message, forecast):
    messages = []
    for _ in range(ticks):
        rows = meters.tick()
        meters.next_step += 1
        for first in range(0, SESSIONS, rows_per_message):
            part = rows[first : first + rows_per_message]
            one = {"session": part[0].pop("session")} if rows_per_message == 1 else {}
            messages.append(orjson.dumps(one | {"observations": part, "forecast": forecast}))
    async with connect(f"ws://127.0.0.1:{meters.server.port}/v1/stream", max_size=None, proxy=None) as connection:

        async def send():
            for message in messages:
                await connection.send(message, text=True)

        started, sending = time.perf_counter(), asyncio.create_task(send())
        accepted = f'"accepted":{rows_per_message},'.encode()
        for _ in messages:
            assert accepted in await connection.recv(decode=False)
        await sending
    return ticks * SESSIONS / (time.perf_counter() - started)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--databases", nargs="*", default=KINDS)
    for kind in parser.parse_args().databases:
        with fleet(kind, SESSIONS) as meters:
            meters.post(*meters.bodies(1), forecast=True)
            rates = {}
            for first in range(0, ROUNDS * TICKS, TICKS):
                bodies, ticks = meters.bodies(TICKS), f"ticks {first + 1} to {first + TICKS}"
                rates[f"Bulk, {ticks}"] = bulk(meters, bodies)
                rates[f"Bare insert, {ticks}"] = bare_insert(meters.server.database_url, bodies)
            rates["Bulk, with forecasts"] = bulk(meters, meters.bodies(20), forecast=True)
            for rows, count in ((1, 15), (100, 30)):
                for forecast in (False, True):
                    name = f"WebSocket, {rows} a message{', with forecasts' * forecast}"
                    rates[name] = uvloop.run(socket(meters, count, rows, forecast))
            rates["Single requests, with forecasts"] = load_ours(meters, 4)[0]
        print(f"| {kind} | Readings/s |\n| --- | --- |")
        print("\n".join(f"| {name} | {rate:,.0f} |" for name, rate in rates.items()), flush=True)


if __name__ == "__main__":
    main()
