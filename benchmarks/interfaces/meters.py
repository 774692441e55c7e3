"""Made-up meters: 15-minute readings in Berlin across a change of clocks, with gaps and a known-future temperature."""

from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv

import elman_engine as ee

ZONE = "Europe/Berlin"
START = pd.Timestamp("2021-03-19 05:45", tz=ZONE)
STEP = pd.Timedelta(minutes=15)
DAY = 96
CALENDAR = ee.Calendar(STEP.total_seconds())
COLUMNS = [ee.Column("y"), ee.Column("temperature")]
ROLES = ee.Roles("y", futr_exog_list=("temperature",))


def name(meter: int) -> str:
    return f"DE-{meter:05}"


def readings(meters: np.ndarray, first: np.ndarray | int, steps: int) -> pd.DataFrame:
    """So many steps of each meter, from its `first` on. A value depends on its meter and step alone."""
    place = np.repeat(np.arange(len(meters)), steps)
    meter = meters[place]
    step = (np.broadcast_to(first, meters.shape)[:, None] + np.arange(steps)).ravel()
    temperature = 6 + 5 * np.sin(step / 15.3) + 4 * np.sin(step / 211)
    noise = np.sin(meter * 12.9898 + step * 78.233) * 43758.5453 % 1
    y = (1 + meter % 37) * (3 + np.sin(step * np.pi / 48 + meter) - 0.07 * temperature + noise)
    ids = pd.array([name(one) for one in meters], dtype="str")[place]
    ds = START + pd.TimedeltaIndex(step * STEP)
    return pd.DataFrame({"unique_id": ids, "ds": ds, "y": y.round(3), "temperature": temperature.round(1)})


def history(meters: int, steps: int, h: int) -> pd.DataFrame:
    """Every step, with no value in the gaps, and `h` last rows that hold the temperature alone."""
    table = readings(np.arange(meters), 0, steps + h)
    meter, step = np.divmod(np.arange(len(table)), steps + h)
    table.loc[((step + 61 * meter) % 463 < 11) & (step > 0) & (step < steps - 1), ["y", "temperature"]] = np.nan
    table.loc[step >= steps, "y"] = np.nan
    return table


def panel(table: pd.DataFrame) -> ee.Panel:
    clock = (table.ds.dt.tz_localize(None) - pd.Timestamp(0)) // STEP
    starts = np.flatnonzero(table.unique_id != table.unique_id.shift())
    values = np.ascontiguousarray(table[["y", "temperature"]])
    return ee.Panel(values, np.array(clock, np.int64), np.append(starts, len(table)))


def as_text(table: pd.DataFrame) -> pd.DataFrame:
    """With times as a file holds them."""
    codes, times = pd.factorize(table.ds)
    return table.assign(ds=pd.array([time.isoformat() for time in times], dtype="str")[codes])


def as_rows(table: pd.DataFrame) -> list[dict[str, Any]]:
    return pa.Table.from_pandas(as_text(table), preserve_index=False).to_pylist()


def as_csv(table: pd.DataFrame) -> bytes:
    sink = pa.BufferOutputStream()
    options = pyarrow.csv.WriteOptions(quoting_style="none")
    pyarrow.csv.write_csv(pa.Table.from_pandas(as_text(table), preserve_index=False), sink, options)
    return sink.getvalue().to_pybytes()
