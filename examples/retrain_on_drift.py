"""Keep a model good when its series change: notice it, retrain on the stream, and promote only what is better.

Eight meters follow a daily pattern. After six weeks, a machine behind each starts to cycle every five hours.
"""

import uuid

import numpy as np
import pandas as pd

from elman_client import Client

METERS, WEEK, CHANGE_WEEK, WEEKS = 8, 168, 6, 11
# Retrain when the live error is this many times what it was.
ALARM = 1.5


def meter_readings(rng: np.random.Generator) -> pd.DataFrame:
    hour = np.arange(WEEKS * WEEK)
    ds = pd.date_range("2026-01-05", periods=len(hour), freq="h")
    meters = []
    for number in range(METERS):
        daily = 3 * np.sin(2 * np.pi * (hour - rng.uniform(6, 12)) / 24)
        machine = 3 * ((hour + number) % 5 < 2) * (hour >= CHANGE_WEEK * WEEK)
        y = rng.uniform(1, 5) * (10 + daily + machine + rng.normal(0, 0.3, len(hour)))
        meters.append(pd.DataFrame({"unique_id": f"meter-{number}", "ds": ds, "y": y.round(2), "week": hour // WEEK}))
    return pd.concat(meters).set_index("week")


def main() -> None:
    elman, model = Client(), f"drift-{uuid.uuid4().hex[:6]}"
    readings = meter_readings(np.random.default_rng(0))
    live, control = f"{model}/live/", f"{model}/control/"
    datasets = []

    def rows(first_week: int, last_week: int) -> pd.DataFrame:
        return readings[(readings.index >= first_week) & (readings.index <= last_week)].reset_index(drop=True)

    def stream(first_week: int, last_week: int, prefix: str) -> float:
        """Send some weeks, and return the sessions' live error, which is over their last 100 or so readings."""
        elman.sessions.observe_many(rows(first_week, last_week), prefix=prefix)
        return float(np.mean([session.scores.mae for session in elman.sessions.list(model=model, search=prefix)]))

    def retrain(**settings: object) -> None:
        datasets.append(elman.datasets.from_sessions(f"{model}-{len(datasets)}", model=model, prefix=live).name)
        job = elman.train(datasets[-1], model, promote="if_better", **settings)
        print(f"  Version {job.version} is {'promoted' if job.champion else 'not promoted'}. {job.promotion.reason}")

    datasets.append(elman.datasets.upload(model, rows(0, CHANGE_WEEK - 2)).name)
    elman.train(model, h=6)
    # The live sessions follow the champion. The others stay on version 1, to show what retraining is worth.
    elman.sessions.open_many(model, prefix=live)
    elman.sessions.open_many(f"{model}:1", prefix=control)

    usual = stream(CHANGE_WEEK - 1, CHANGE_WEEK - 1, live)
    print(f"Live error before the change: {usual:.2f}")
    drifted = stream(CHANGE_WEEK, WEEKS - 3, live)
    print(f"Live error after the change: {drifted:.2f}")

    if drifted > ALARM * usual:
        print("Retraining on the stream, from the champion's weights.")
        retrain(init_from=model)
    print(f"Live error after retraining: {stream(WEEKS - 2, WEEKS - 1, live):.2f}")
    print(f"Live error without retraining: {stream(CHANGE_WEEK - 1, WEEKS - 1, control):.2f}")

    print("Challenging it with a network that has had one step of training.")
    retrain(h=6, max_steps=1)
    print(f"Champion: version {elman.models.get(model).champion}")

    elman.sessions.close_many(model)
    elman.models.delete(model)
    for dataset in datasets:
        elman.datasets.delete(dataset)


if __name__ == "__main__":
    main()
