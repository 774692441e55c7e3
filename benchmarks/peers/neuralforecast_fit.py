"""Print the seconds that NeuralForecast's RNN takes to fit. This runs in the peer's environment.

python neuralforecast_fit.py FILE.csv FREQ H STEPS
"""

import sys
import time

import pandas as pd
from neuralforecast import NeuralForecast
from neuralforecast.losses.pytorch import MQLoss
from neuralforecast.models import RNN

if __name__ == "__main__":
    path, freq, h, steps = sys.argv[1:]
    rows = pd.read_csv(path, dtype={"unique_id": str}, parse_dates=["ds"])
    rows["y"] = rows.groupby("unique_id").y.ffill()  # it refuses missing values
    quiet = {"enable_progress_bar": False, "enable_checkpointing": False, "logger": False}
    own = {"max_steps": int(steps)}
    own["start_padding_enabled"] = bool(rows.groupby("unique_id").size().min() < 4 * int(h))  # else it refuses them
    model = RNN(h=int(h), input_size=3 * int(h), loss=MQLoss(level=[80]), scaler_type="robust", **quiet, **own)
    started = time.perf_counter()
    NeuralForecast([model], freq=freq).fit(rows)
    print(time.perf_counter() - started)
