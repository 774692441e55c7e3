"""The default anomaly flag beside a rolling z-score, on the Numenta Anomaly Benchmark's labelled windows.

python -m benchmarks.anomalies FOLDER

The model is trained on the first 15% of each series, which the benchmark leaves unscored. A false alarm is a flagged
reading outside every window. Each z-score gets the lowest threshold that gives it no more false alarms than the flag.
"""

import json
import sys
from pathlib import Path

import numpy as np
import pandas as pd

import elman_engine as ee

TRAINING_SHARE = 0.15
Z_WINDOWS = (48, 288, 1000)


def anomaly_scores(series, step_seconds):
    """Return each series' scores after its training rows, over the threshold."""
    clocks = [values.index.as_unit("s").asi8 // step_seconds for values in series]
    cuts = [int(TRAINING_SHARE * len(values)) for values in series]
    early = [[array[:cut] for array, cut in zip(arrays, cuts, strict=True)] for arrays in (series, clocks)]
    task = [ee.Column("y")], ee.Calendar(step_seconds), ee.Roles("y"), ee.ForecastSettings(h=24)
    model, panel = ee.train_forecaster(ee.Panel.of(*early), *task).model, ee.Panel.of(series, clocks)
    scores = model.advance(model.start(len(series)), np.arange(len(series)), panel)[:, -1] / model.anomaly_threshold
    parts = zip(np.split(scores, panel.bounds[1:-1]), series, cuts, strict=True)
    return [pd.Series(part, values.index).iloc[cut:] for part, values, cut in parts]


def z_scores(values, window):
    past = values.shift().rolling(window, min_periods=10)
    return ((values - past.mean()) / past.std()).abs().iloc[int(TRAINING_SHARE * len(values)) :]


def peaks_and_rest(scores, windows):
    """Return the highest score in each window, and the scores outside them all, highest first."""
    peaks, rest = [], []
    for series, spans in zip(scores, windows, strict=True):
        inside = [series.loc[start:end] for start, end in spans]
        peaks += [part.max() for part in inside if len(part)]
        rest.append(series.drop([time for part in inside for time in part.index]).dropna())
    return np.array(peaks), np.sort(np.concatenate(rest))[::-1]


def main(folder):
    labelled = json.loads((folder / "nab_windows.json").read_text())
    for name, step in {"nab_aws": 300, "nyc_taxi": 1800}.items():
        table = pd.read_csv(folder / f"{name}.csv.gz", parse_dates=["ds"], index_col="ds")
        series = {key: rows.y.resample(f"{step}s").mean() for key, rows in table.groupby("unique_id")}
        windows = [labelled[key] for key in series]
        peaks, rest = peaks_and_rest(anomaly_scores(list(series.values()), step), windows)
        alarms = np.sum(rest > 1)
        print(f"{name}: {np.sum(peaks > 1)} of {len(peaks)} windows, {alarms} false alarms in {len(rest)} readings")
        for window in Z_WINDOWS:
            peaks, rest = peaks_and_rest([z_scores(values, window) for values in series.values()], windows)
            print(f"  z-score over {window} steps: {np.sum(peaks > rest[alarms])} windows")
    times, rng = pd.date_range("2026-01-01", periods=5000, freq="h"), np.random.default_rng(0)
    for name, noise in {"normal": rng.normal, "Laplace": rng.laplace}.items():
        waves = [pd.Series(10 * np.sin(times.hour * np.pi / 12) + noise(size=len(times)), times) for _ in range(40)]
        print(f"a daily wave with {name} noise: {(pd.concat(anomaly_scores(waves, 3600)) > 1).mean():.3%} flagged")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
