"""Short ways to make the API calls that many tests start with."""

import uuid

import numpy as np
import pandas as pd

from tests.support.processes import wait_for


def ok(reply):
    assert reply.is_success, f"{reply.status_code} {reply.text[:1000]}"
    return reply.json() if reply.content else None


def unique(prefix):
    """A name of its own, since tests share servers."""
    return f"{prefix}-{uuid.uuid4().hex[:8]}"


def meters(n_series=3, steps=400, freq="h", start="2026-01-01", seed=0):
    """Noisy series `m0`, `m1`... that repeat every 24 steps, each on its own scale."""
    rng = np.random.default_rng(seed)
    ds, wave = pd.date_range(start, periods=steps, freq=freq), np.arange(steps) * 2 * np.pi / 24
    ys = [(i + 1) * (10 + 3 * np.sin(wave + i) + rng.normal(0, 0.3, steps)) for i in range(n_series)]
    return pd.concat([pd.DataFrame({"unique_id": f"m{i}", "ds": ds, "y": y.round(3)}) for i, y in enumerate(ys)])


def upload(api, table, **options):
    """Upload a DataFrame, and return the dataset's name."""
    params = {"name": unique("data")} | options
    return ok(api.post("/v1/datasets", params=params, content=table.to_csv(index=False)))["name"]


def finished(api, job):
    def ended():
        current = ok(api.get(f"/v1/jobs/{job['id']}"))
        return current["status"] not in ("queued", "running") and current

    return wait_for(ended, 240)


def train(api, dataset, **settings):
    """Run a job to success, and return it. The model is `job["model"]`."""
    job = finished(api, ok(api.post("/v1/jobs", json={"dataset": dataset, "model": unique("model")} | settings)))
    assert job["status"] == "succeeded", job["error"]
    return job
