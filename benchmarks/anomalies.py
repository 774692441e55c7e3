"""The default anomaly flag beside a rolling z-score, on the Numenta Anomaly Benchmark's labelled windows."""

import json
from collections.abc import Iterator

import numpy as np
import pandas as pd

import elman_engine as ee
from benchmarks.measure import size, table
from benchmarks.public_sets import data_file

TRAINING_SHARE = 0.15  # which the benchmark leaves unscored
Z_WINDOWS = (48, 288, 1000)


def anomaly_scores(series: list[pd.Series], step_seconds: int) -> list[pd.Series]:
    """Return each series' scores after its training rows, over the threshold."""
    clocks = [values.index.as_unit("s").asi8 // step_seconds for values in series]
    cuts = [int(TRAINING_SHARE * len(values)) for values in series]
    early = [[array[:cut] for array, cut in zip(arrays, cuts, strict=True)] for arrays in (series, clocks)]
    task = (
        [ee.Column("y")],
        ee.Calendar(step_seconds),
        ee.Roles("y"),
        ee.ForecastSettings(h=24, max_steps=size(None, 20)),
    )
    model, panel = ee.train_forecaster(ee.Panel.of(*early), *task).model, ee.Panel.of(series, clocks)
    scores = model.advance(model.start(len(series)), np.arange(len(series)), panel)[:, -1] / model.anomaly_threshold
    parts = zip(np.split(scores, panel.bounds[1:-1]), series, cuts, strict=True)
    return [pd.Series(part, values.index).iloc[cut:] for part, values, cut in parts]


def z_scores(values: pd.Series, window: int) -> pd.Series:
    past = values.shift().rolling(window, min_periods=10)
    return ((values - past.mean()) / past.std()).abs().iloc[int(TRAINING_SHARE * len(values)) :]


def peaks_and_rest(scores: list[pd.Series], windows: list[list[list[str]]]) -> tuple[np.ndarray, np.ndarray]:
    """Return the highest score in each window, and the scores outside them all, highest first."""
    peaks, rest = [], []
    for series, spans in zip(scores, windows, strict=True):
        inside = [series.loc[start:end] for start, end in spans]
        peaks += [part.max() for part in inside if len(part)]
        rest.append(series.drop([time for part in inside for time in part.index]).dropna())
    return np.array(peaks), np.sort(np.concatenate(rest))[::-1]


def rows() -> Iterator[list[object]]:
    labelled = json.loads(data_file("nab_windows.json").read_text())
    for name, step in {"nab_aws": 300, "nyc_taxi": 1800}.items():
        readings = pd.read_csv(data_file(f"{name}.csv.gz"), parse_dates=["ds"], index_col="ds")
        series = {key: own.y.resample(f"{step}s").mean() for key, own in readings.groupby("unique_id")}
        windows = [labelled[key] for key in series]
        peaks, rest = peaks_and_rest(anomaly_scores(list(series.values()), step), windows)
        alarms = np.sum(rest > 1)
        row = [name, len(peaks), f"{alarms} in {len(rest):,}", np.sum(peaks > 1)]
        for window in Z_WINDOWS:
            peaks, rest = peaks_and_rest([z_scores(values, window) for values in series.values()], windows)
            row.append(np.sum(peaks > rest[alarms]))
        yield row


def main() -> None:
    table(
        ["Set", "Windows", "False alarms", "Found by the flag", *(f"z-score, {n:,} steps" for n in Z_WINDOWS)], rows()
    )
    times, rng, shares = pd.date_range("2026-01-01", periods=5000, freq="h"), np.random.default_rng(0), []
    for name, noise in {"normal": rng.normal, "Laplace": rng.laplace}.items():
        waves = [pd.Series(10 * np.sin(times.hour * np.pi / 12) + noise(size=len(times)), times) for _ in range(40)]
        shares.append(f"{(pd.concat(anomaly_scores(waves, 3600)) > 1).mean():.3%} of readings with {name} noise")
    print(f"On a clean daily wave it flags {' and '.join(shares)}.")


if __name__ == "__main__":
    main()
