"""Train on past temperatures, then send the last day hour by hour, as a sensor would."""

import uuid
from pathlib import Path

import pandas as pd

from elman_client import Client

table = pd.read_csv(Path(__file__).with_name("temperatures.csv"), parse_dates=["ds"])
past, last_day = table[table.ds < "2013-07-31"], table[(table.ds >= "2013-07-31") & (table.unique_id == "jfk")]
name = f"stream-{uuid.uuid4().hex[:6]}"

elman = Client()
elman.datasets.upload(name, past)
elman.train(name, h=24)
elman.sessions.open(name, model=name, unique_id="jfk")

reply = elman.sessions.forecast(name)
print("hour   forecast  80% band      reading")
for ds, y in zip(last_day.ds, last_day.y, strict=True):
    expected = reply.forecast.iloc[0]
    print(f"{ds:%H:%M}  {expected.yhat:8.1f}  {expected['lo-80']:.1f} to {expected['hi-80']:.1f}  {y:7.1f}")
    reply = elman.sessions.observe(name, {"ds": ds, "y": y})

elman.sessions.close(name)
elman.models.delete(name)
elman.datasets.delete(name)
