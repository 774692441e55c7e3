"""Forecast error on the public sets, through the API, beside the peers."""

import json
import statistics
from collections.abc import Iterator
from typing import Any

import httpx
import numpy as np
import pandas as pd

from benchmarks.measure import run_peer, serve, size, table
from benchmarks.public_sets import Case, smallest_first, suite

RECORDED = {
    "neuralforecast_rnn": "NeuralForecast RNN",
    "statsforecast": "StatsForecast",
    "chronos_bolt_small": "Chronos-Bolt small",
}
PRETRAINED = {"amazon/chronos-2": "Chronos-2"}
CONTEXT = 2048
ALONE = size(30, 2)


def pretrained_mase(case: Case, model: str) -> float:
    windows = [ahead for origin in case.origins() for ahead in case.ahead(origin)]
    windows.sort(key=lambda ahead: ahead.step.iloc[0])  # a batch is padded to its longest history
    ends = [(ahead.index[0], min(ahead.step.iloc[0], CONTEXT)) for ahead in windows]
    histories = json.dumps([case.rows.y.iloc[end - length : end].tolist() for end, length in ends])
    medians = json.loads(run_peer("chronos_medians.py", model, case.h, given=histories))
    return case.mase(pd.concat(windows, ignore_index=True).assign(yhat=np.ravel(medians)))


def compare(api: httpx.Client, case: Case, recorded: dict[str, float]) -> tuple[dict[str, float], float]:
    """Return each method's MASE over that of seasonal naive, and the default's coverage."""
    ours = case.score(api, case.train(api))
    naive = ours["seasonal_naive"]
    assert np.isclose(recorded.get("seasonal_naive", naive), naive, rtol=1e-3), "the peers were scored on other rows"
    scores = {name: recorded.get(key, np.nan) for key, name in RECORDED.items()}
    scores |= {name: pretrained_mase(case, model) for model, name in PRETRAINED.items()}
    scores |= {"ours": ours["mase"]}
    return {name: mase / naive for name, mase in scores.items()}, ours["coverage"]


def cells(scores: dict[str, float], coverage: float) -> list[str]:
    lowest = np.nanmin([*scores.values()])
    return [
        *(f"**{score:.3f}**" if score == lowest else f"{score:.3f}" for score in scores.values()),
        f"{coverage:.0%}",
    ]


def rows(api: httpx.Client) -> Iterator[list[Any]]:
    entries, results = suite(), []
    for name in smallest_first()[: size(None, 2)]:
        case = Case.read(**entries[name])
        results.append(compare(api, case, entries[name].get("mase", {})))
        yield [name, case.rows.unique_id.nunique(), f"{case.freq}, {case.h}, {case.mase_lag}", *cells(*results[-1])]
    scores, coverages = zip(*results, strict=True)
    overall = np.exp(np.log(pd.DataFrame(scores)).mean(skipna=False))
    yield ["Geometric mean", "", "", *cells(overall.to_dict(), statistics.mean(coverages))]


def rows_alone(api: httpx.Client) -> Iterator[list[Any]]:
    """Some series of each competition, with a model for each that has seen no other."""
    cases = {name: Case.read(**suite()[name]) for name in smallest_first()}
    for name in [name for name, case in cases.items() if case.is_competition][: size(None, 1)]:
        ids = cases[name].rows.unique_id.drop_duplicates().sample(ALONE, random_state=0)
        together, alone = cases[name].only(ids), [cases[name].only([one]) for one in ids]
        ours = pd.DataFrame([case.score(api, case.train(api)) for case in alone]).mean()
        scores = {peer: pretrained_mase(together, model) for model, peer in PRETRAINED.items()} | {"ours": ours.mase}
        relative = {method: mase / ours.seasonal_naive for method, mase in scores.items()}
        yield [name, f"{together.history().groupby('unique_id').size().median():.0f}", *cells(relative, ours.coverage)]


def main() -> None:
    with serve() as server:
        table(
            ["Set", "Series", "freq, h, lag", *RECORDED.values(), *PRETRAINED.values(), "Ours", "80% band"],
            rows(server.api),
        )
        header = [f"{ALONE} series of", "Median rows", *PRETRAINED.values(), "Ours, each alone", "80% band"]
        table(header, rows_alone(server.api))


if __name__ == "__main__":
    main()
