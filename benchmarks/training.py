"""The time of default jobs beside NeuralForecast's RNN, and the time and memory of a job on a fleet of meters."""

import os
import tempfile
from collections.abc import Iterator

import httpx
import numpy as np
import pandas as pd

from benchmarks.measure import megabytes, run_peer, seconds, serve, size, table, watching, worker_process
from benchmarks.public_sets import Case, smallest_first, suite
from tests.support.calls import meters, ok, train, upload

METERS, STEPS, DAY = size(2000, 20), 8640, 96


def peer_seconds(case: Case) -> float:
    with tempfile.NamedTemporaryFile(suffix=".csv") as file:
        case.history().to_csv(file.name, index=False)
        return float(run_peer("neuralforecast_fit.py", file.name, case.freq, case.h, size(1000, 2)).split()[-1])


def rows(api: httpx.Client) -> Iterator[list[str]]:
    def cells(ours: float, theirs: float) -> list[str]:
        return [f"{ours:.1f}", f"{theirs:.0f}", f"{theirs / ours:.0f}"]

    names, times = smallest_first(), []
    if not os.environ.get("BENCHMARK_THOROUGH"):
        names = [names[0], names[len(names) // 2], names[-1]]
    for name in names:
        case = Case.read(**suite()[name])
        history = case.history()
        times.append((seconds(train, api, upload(api, history), h=case.h), peer_seconds(case)))
        yield [name, f"{len(history):,}", str(case.h), *cells(*times[-1])]
    yield ["Together", "", "", *cells(*np.sum(times, axis=0))]


def readings() -> bytes:
    """A Parquet file of meters, each with its own size and daily shape."""
    rng, phase = np.random.default_rng(0), np.arange(STEPS) * 2 * np.pi / DAY
    shapes = 3 + np.sin(phase + rng.uniform(0, 6, (METERS, 1))) + 0.5 * np.sin(phase / 7)
    y = rng.lognormal(0, 1, (METERS, 1)) * shapes * rng.lognormal(0, 0.1, shapes.shape)
    ids = pd.Categorical.from_codes(np.repeat(np.arange(METERS), STEPS), [f"m{i}" for i in range(METERS)])
    ds = np.tile(pd.date_range("2026-01-01", periods=STEPS, freq="15min"), METERS)
    return pd.DataFrame({"unique_id": ids, "ds": ds, "y": y.ravel().round(3)}).to_parquet()


def main() -> None:
    with serve() as server:
        api, worker = server.api, worker_process(server)
        train(api, upload(api, meters()), h=24, max_steps=20)  # start-up is timed for neither side
        table(["Set", "Rows", "h", "Ours, s", "NeuralForecast, s", "Times as fast"], rows(api))
        ok(api.post("/v1/datasets", params={"name": "meters"}, content=readings()))
        with watching(lambda: megabytes(worker)) as held:
            took = seconds(train, api, "meters", h=DAY)
    print(f"A default job on {METERS:,} generated meters with three months of 15-minute readings")
    print(f"({METERS * STEPS:,} rows, h = {DAY}) takes **{took:.0f} s**, and the worker at most {max(held):,.0f} MB.")


if __name__ == "__main__":
    main()
