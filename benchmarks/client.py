"""The client beside raw HTTP on large frames, and the command line's start: python -m benchmarks.client PART"""

import argparse
import itertools
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import orjson
import pandas as pd

from elman_client import Client
from tests.support.calls import meters, unique
from tests.support.processes import ELMAN, Server

EXAMPLE = Path(__file__).parents[1] / "examples" / "temperatures.csv"
SERIES, STEPS, TICKS, SINGLES = 2000, 500, 25, 300

Work = Callable[[], object]


def seconds(work: Work) -> float:
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


def cases(server: Server) -> Iterator[tuple[str, Work, Work]]:
    """The raw side gets its bytes made beforehand, and makes no DataFrame of the reply."""
    elman, table = Client(server.url, ""), meters(SERIES, STEPS)

    def raw(method: str, path: str, content: bytes | None = None, kind: str = "application/json") -> object:
        reply = server.api.request(method, path, content=content, headers={"Content-Type": kind})
        return orjson.loads(reply.raise_for_status().content)

    csv = table.to_csv(index=False).encode()
    yield (
        f"Upload {len(table):,} rows",
        lambda: elman.datasets.upload(unique("load"), table),
        lambda: raw("POST", f"/v1/datasets?name={unique('load')}", csv, "text/csv"),
    )
    elman.datasets.upload("load", table)
    elman.train("load", h=24, max_steps=20, progress=False)
    yield "Read them back", lambda: elman.datasets.rows("load"), lambda: raw("GET", "/v1/datasets/load/rows")
    yield (
        f"Forecast {SERIES:,} series",
        lambda: elman.models.forecast("load", dataset="load"),
        lambda: raw("POST", "/v1/models/load/forecast", b'{"dataset": "load"}'),
    )
    for prefix in "a", "b":
        elman.sessions.open_many("load", prefix=prefix)
    hours = pd.date_range(table.ds.max(), periods=10_000, freq="h")[1:]
    first = meters(SERIES, TICKS, start=hours[0])
    ticks = [first.assign(ds=first.ds + pd.Timedelta(hours=TICKS * n)) for n in range(4)]
    rows = (tick.assign(session="b" + tick.unique_id, ds=tick.ds.astype(str))[["session", "ds", "y"]] for tick in ticks)
    bodies = [orjson.dumps({"observations": one.to_dict("records")}) for one in rows]
    yield (
        f"Observe {len(first):,} rows",
        lambda: elman.sessions.observe_many(ticks.pop(0), prefix="a"),
        lambda: raw("POST", "/v1/observations", bodies.pop(0)),
    )
    readings = ({"ds": hour.isoformat(), "y": 10.0} for hour in hours[4 * TICKS :])

    def some() -> Iterator[dict]:
        return itertools.islice(readings, SINGLES)

    def raw_singles() -> object:
        return [raw("POST", "/v1/sessions/am0/observations", orjson.dumps({"observations": [row]})) for row in some()]

    yield f"{SINGLES} single readings", lambda: [elman.sessions.observe("am0", row) for row in some()], raw_singles
    yield (
        "The same with `stream`",
        lambda: list(elman.sessions.stream(row | {"session": "am0"} for row in some())),
        raw_singles,
    )


def client() -> None:
    print("| Call | Client, s | Raw HTTP, s | Ratio |\n| --- | --- | --- | --- |")
    with tempfile.TemporaryDirectory() as folder, Server(f"sqlite:///{folder}/elman.db") as server:
        for name, *sides in cases(server):
            ours, theirs = map(min, zip(*([seconds(side) for side in sides] for _ in range(3)), strict=True))
            print(f"| {name} | {ours:.2f} | {theirs:.2f} | {ours / theirs:.2f} |", flush=True)


def commands() -> None:
    print("| Command | Median, s |\n| --- | --- |")
    for runs, *args in (11, "--help"), (3, "forecast", str(EXAMPLE), "--h", "24"):
        run = lambda: subprocess.run([ELMAN, *args], check=True, capture_output=True)  # noqa: B023, E731
        print(f"| `elman {args[0]}` | {statistics.median(seconds(run) for _ in range(runs)):.2f} |", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=["client", "commands"])
    {"client": client, "commands": commands}[parser.parse_args().part]()
