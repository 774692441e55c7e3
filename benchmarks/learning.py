"""What a sequence job learns at default settings: temporal XOR, and recall from 10 steps back by depth of BPTT."""

from collections.abc import Iterator

import httpx
import numpy as np
import pandas as pd

from benchmarks.measure import serve, size, table
from tests.models.test_sequences import SEQUENCE, recall_stream, xor_stream
from tests.support.calls import ok, train, upload

SEEDS = range(size(3, 1))


def outputs(api: httpx.Client, dataset: str, fresh: pd.DataFrame, **settings: object) -> Iterator[np.ndarray]:
    """For each seed, what its model makes of a fresh stream."""
    for seed in SEEDS:
        model = train(api, dataset, seed=seed, **SEQUENCE, **settings, **size({}, {"max_steps": 20}))["model"]
        reply = ok(api.post(f"/v1/models/{model}/predict", json={"rows": {"x": fresh.x.tolist()}}))
        yield np.array(reply["outputs"]["y"])


def rows(api: httpx.Client) -> Iterator[list[str]]:
    dataset, fresh = upload(api, xor_stream(2000, 0)), xor_stream(2000, 1)
    right, third = [(y > 0.5) == fresh.y for y in outputs(api, dataset, fresh)], fresh.index % 3 == 1
    for name, bits in {"XOR bits": third, "other bits": ~third}.items():
        yield [f"Temporal XOR, right on the {name}", *(f"{hits[bits].mean():.1%}" for hits in right)]
    dataset, fresh = upload(api, recall_stream(6000, 0)), recall_stream(3000, 1)
    for name, k in {"`bptt_steps` 0": 0, "`bptt_steps` 3": 3, "full BPTT": None}.items():
        errors = (((y - fresh.y) ** 2).mean() for y in outputs(api, dataset, fresh, bptt_steps=k))
        yield [f"Recall, mean squared error, {name}", *(f"{error:.2g}" for error in errors)]


def main() -> None:
    with serve() as server:
        table(["Task", *(f"Seed {seed}" for seed in SEEDS)], rows(server.api))


if __name__ == "__main__":
    main()
