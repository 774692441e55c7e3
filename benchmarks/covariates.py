"""Forecast error with and without known-future columns, with noise in their place, and on intermittent demand."""

from collections.abc import Iterator
from dataclasses import replace

import httpx
import numpy as np

from benchmarks.measure import serve, size, table
from benchmarks.public_sets import Case

CALENDAR = ("holiday", "workingday")
COLUMNS = {
    "epf_short_exog": [(), ("Exogenous1", "Exogenous2"), ("noise",)],
    "bike_hourly": [(), CALENDAR, (*CALENDAR, "weathersit", "temp", "hum", "windspeed"), ("noise",)],
}


def rows(api: httpx.Client) -> Iterator[list[str]]:
    for name, choices in COLUMNS.items():
        plain = Case.read(f"{name}.csv.gz", "h", 24, 24)
        plain.rows["noise"] = np.random.default_rng(0).normal(size=len(plain.rows))
        for future in size(choices, choices[-1:]):
            case = replace(plain, future=future)
            model = case.train(api)
            usual, dense = (replace(case, density=density).score(api, model) for density in (1, size(4, 1)))
            errors = [f"{scores['mase']:.3f}" for scores in (usual, dense)]
            yield [name, ", ".join(future) or "none", *errors, f"{usual['coverage']:.0%}"]


def main() -> None:
    with serve() as server:
        api = server.api
        table(["Set", "Known-future columns", "MASE", "At four times the origins", "80% band"], rows(api))
        parts = Case.read("carparts.csv.gz", "MS", 12, 12)
        scores = parts.score(api, parts.train(api))
    print(f"On carparts (h = 12), MASE is {scores['mase']:.3f}, and {scores['seasonal_naive']:.3f} for seasonal naive.")


if __name__ == "__main__":
    main()
