"""Forecast accuracy and training time on real series, through the public API.

python -m benchmarks.accuracy FOLDER [SET ...] [--seeds 3] [--job JSON] [--peer PYTHON]
python -m benchmarks.accuracy FOLDER --covariates [--density 4]

FOLDER holds the series and `suite.json`, which gives each set's file, freq, h, mase_lag and published peer scores.
A model is trained on the rows before the first origin, and the rest are streamed into sessions. With --peer, an
interpreter that has benchmarks/requirements/accuracy.txt, NeuralForecast's RNN is fitted after each job.
"""

import argparse
import json
import subprocess
import tempfile
import time
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd

from tests.support.calls import meters, ok, train, upload
from tests.support.databases import empty_database
from tests.support.processes import Server

ROWS_PER_REQUEST = 10_000


@dataclass(frozen=True)
class Case:
    rows: pd.DataFrame  # unique_id, ds, y and covariates on a full grid; `step` and `length` place a row in its series
    freq: str
    h: int
    lag: int
    future: tuple[str, ...] = ()
    density: int = 1  # multiplies the number of origins

    @classmethod
    def read(cls, path, freq, h, lag, rename=None):
        table = pd.read_csv(path, dtype={"unique_id": str}).rename(columns=rename or {})
        table = table.assign(ds=pd.to_datetime(table.ds), unique_id=table.get("unique_id", "only"))
        rows = pd.concat(
            series.set_index("ds").asfreq(freq).assign(unique_id=name).reset_index()
            for name, series in table.groupby("unique_id", sort=False)
        ).reset_index(names="step")
        return cls(rows.assign(length=rows.groupby("unique_id").step.transform("size")), freq, h, lag)

    def origins(self):
        """For each origin, its step in the series of every row. Competition sets have one, at their published split."""
        series, length = self.rows.unique_id.nunique(), self.rows.length
        if series > 100:
            return [length - self.h]
        gaps, first = self.density * (60 if series == 1 else 24) - 1, length - length // 5
        return [first + (length - self.h - first) * i // gaps for i in range(gaps + 1)]

    def history(self):
        return self.rows.loc[self.rows.step < self.origins()[0], ["unique_id", "ds", "y", *self.future]]


def records(table):
    return json.loads(table.to_json(orient="records", date_format="iso", date_unit="s", double_precision=15))


def stream(api, model, case):
    """Return the rows that were forecast, with yhat and the 80% band."""
    ok(api.post("/v1/sessions", json={"model": model, "prefix": f"{model}/"}))
    rows, origins, scored = case.rows.assign(session=f"{model}/" + case.rows.unique_id), case.origins(), []
    for previous, origin in zip([origins[0], *origins], origins, strict=False):
        news = records(rows.loc[(previous <= rows.step) & (rows.step < origin), ["session", "ds", "y", *case.future]])
        for start in range(0, len(news), ROWS_PER_REQUEST):
            reply = ok(api.post("/v1/observations", json={"observations": news[start : start + ROWS_PER_REQUEST]}))
            assert not reply["errors"], reply["results"]
        for session, ahead in rows[(origin <= rows.step) & (rows.step < origin + case.h)].groupby("session"):
            if case.future:
                ok(api.post(f"/v1/sessions/{session}/future", json={"future": records(ahead[["ds", *case.future]])}))
            forecast = ok(api.get(f"/v1/sessions/{session}/forecast", params={"level": 80}))["forecast"]
            assert pd.Timestamp(forecast.pop("ds")[0]) == ahead.ds.iloc[0]
            last_season = rows.y.iloc[ahead.index[0] - case.lag : ahead.index[0]]
            scored.append(ahead.assign(**forecast, naive=np.resize(last_season, case.h)))
    return pd.concat(scored, ignore_index=True).dropna(subset="y")


def evaluate(api, case, job):
    history = case.history()
    dataset, started = upload(api, history), time.perf_counter()
    model = train(api, dataset, h=case.h, futr_exog_list=case.future, **job)["model"]
    seconds, scored = time.perf_counter() - started, stream(api, model, case)
    scales = history.groupby("unique_id").y.diff(case.lag).abs().groupby(history.unique_id).mean()
    errors = pd.DataFrame({"mase": scored.y - scored.yhat, "seasonal_naive": scored.y - scored.naive}).abs()
    scores = errors.groupby(scored.unique_id).mean().div(scales[scales > 0], axis=0).mean()
    inside = scored.y.between(scored["lo-80"], scored["hi-80"]).groupby(scored.unique_id).mean().mean()
    return {**scores, "coverage": inside, "seconds": seconds}


def peer_seconds(python, case):
    with tempfile.NamedTemporaryFile(suffix=".csv") as file:
        case.history().to_csv(file.name, index=False)
        command = [python, Path(__file__).with_name("neuralforecast_fit.py"), file.name, case.freq, str(case.h)]
        return float(subprocess.run(command, check=True, capture_output=True, text=True).stdout.split()[-1])


def suite(api, options):
    specs, results = json.loads((options.folder / "suite.json").read_text()), {}
    for name in options.sets or specs:
        spec = specs[name]
        case = Case.read(options.folder / spec["file"], spec["freq"], spec["h"], spec["mase_lag"], spec.get("rename"))
        runs = pd.DataFrame(evaluate(api, case, {"seed": seed} | options.job) for seed in range(options.seeds))
        scores = spec["mase"] | {"elman": runs.mase.mean()}
        results[name] = {method: mase / spec["mase"]["seasonal_naive"] for method, mase in scores.items()}
        results[name] |= runs[["coverage", "seconds"]].mean().to_dict()
        results[name] |= {"peer_seconds": peer_seconds(options.peer, case)} if options.peer else {}
        print(name, {key: round(float(value), 3) for key, value in results[name].items()}, flush=True)
    table = pd.DataFrame(results).T.drop(columns="seasonal_naive")
    overall = {"coverage": table.coverage.mean(), **table.filter(like="seconds").sum()}
    table.loc["all"] = {**np.exp(np.log(table).mean()), **overall}
    return table


def covariates(api, options):
    """MASE from the target alone, with known-future columns, and with a column of noise in their place."""
    sets = {"epf_short_exog": ("Exogenous1", "Exogenous2"), "bike_hourly": ("holiday", "workingday")}
    cases = {}
    for name, columns in sets.items():
        case = Case.read(options.folder / f"{name}.csv.gz", "h", 24, 24)
        case.rows["noise"] = np.random.default_rng(0).normal(size=len(case.rows))
        for label, future in {"alone": (), "covariates": columns, "noise": ("noise",)}.items():
            cases[name, label] = replace(case, future=future, density=options.density)
    weather = (*sets["bike_hourly"], "weathersit", "temp", "hum", "windspeed")
    cases["bike_hourly", "and weather"] = replace(cases["bike_hourly", "alone"], future=weather)
    cases["carparts", "alone"] = Case.read(options.folder / "carparts.csv.gz", "MS", 12, 12)
    jobs = [{"seed": seed} | options.job for seed in range(options.seeds)]
    return pd.DataFrame(
        {key: pd.DataFrame(evaluate(api, case, job) for job in jobs).mean() for key, case in cases.items()}
    ).T


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("sets", nargs="*")
    parser.add_argument("--seeds", type=int, default=1)
    parser.add_argument("--job", type=json.loads, default={}, help="more job settings, as JSON")
    parser.add_argument("--peer", help="the Python interpreter that has NeuralForecast")
    parser.add_argument("--covariates", action="store_true")
    parser.add_argument("--density", type=int, default=1, help="with --covariates, so many times the origins")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder, empty_database("sqlite", Path(folder)) as url, Server(url) as server:
        train(server.api, upload(server.api, meters()), h=24, max_steps=20)  # start-up is timed for neither side
        print((covariates if options.covariates else suite)(server.api, options).round(3).to_string())


if __name__ == "__main__":
    main()
