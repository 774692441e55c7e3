"""Time and memory of a default job on 2,000 series of 15-minute readings over three months.

python -m benchmarks.large_training
"""

import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
import psutil

from tests.support.calls import meters, ok, train, upload
from tests.support.databases import empty_database
from tests.support.processes import Server

SERIES, STEPS, DAY = 2000, 8640, 96


def readings():
    """Return a Parquet file of meters, each with its own size and daily shape."""
    rng, phase = np.random.default_rng(0), np.arange(STEPS) * 2 * np.pi / DAY
    shapes = 3 + np.sin(phase + rng.uniform(0, 6, (SERIES, 1))) + 0.5 * np.sin(phase / 7)
    y = rng.lognormal(0, 1, (SERIES, 1)) * shapes * rng.lognormal(0, 0.1, shapes.shape)
    ids = pd.Categorical.from_codes(np.repeat(np.arange(SERIES), STEPS), [f"m{i}" for i in range(SERIES)])
    ds = np.tile(pd.date_range("2026-01-01", periods=STEPS, freq="15min"), SERIES)
    return pd.DataFrame({"unique_id": ids, "ds": ds, "y": y.ravel().round(3)}).to_parquet()


def main():
    with tempfile.TemporaryDirectory() as folder, empty_database("sqlite", Path(folder)) as url, Server(url) as server:
        api, processes = server.api, psutil.Process(server.process.pid)
        train(api, upload(api, meters()), h=24, max_steps=20)
        ok(api.post("/v1/datasets", params={"name": "meters"}, content=readings(), timeout=600))
        started, peak = time.perf_counter(), 0
        job = ok(api.post("/v1/jobs", json={"dataset": "meters", "model": "meters", "h": DAY}))
        while job["status"] in ("queued", "running"):
            time.sleep(0.05)
            peak = max(peak, sum(worker.memory_info().rss for worker in processes.children(recursive=True)))
            job = ok(api.get(f"/v1/jobs/{job['id']}"))
        assert job["status"] == "succeeded", job["error"]
        print(f"{SERIES * STEPS:,} rows: {time.perf_counter() - started:.1f} s, worker at most {peak / 1e6:.0f} MB")
        print({key: job["metrics"][key] for key in ("mase", "relative_mae", "coverage", "steps")})


if __name__ == "__main__":
    main()
