"""Write the files of docs/guide.md into fleet/: generated meters, as a utility would export them.

Usage: python examples/make_fleet.py [METERS [DAYS]]
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd

LIVE = pd.Timestamp("2025-11-03", tz="Europe/Berlin")  # A week after the clocks went back.
DAY = pd.Timedelta(days=1)


def readings(n_meters: int, temperature: pd.Series, rng: np.random.Generator) -> pd.DataFrame:
    """Homes with a morning peak, an evening peak and some electric heating. A few readings never arrive."""
    ds = pd.DatetimeIndex(temperature.index)
    hour, cold = ds.hour.to_numpy() + ds.minute.to_numpy() / 60, np.maximum(16 - temperature.to_numpy(), 0)
    written = pd.DataFrame({"Date": ds.strftime("%d.%m.%Y"), "Time": ds.strftime("%H:%M")}, index=ds, dtype="category")
    meters = []
    for number in range(1, n_meters + 1):
        own_hour = hour + rng.normal()
        use = 0.4 + 0.6 * np.exp(-((own_hour - 7) ** 2) / 2) + np.exp(-((own_hour - 19) ** 2) / 5)
        kwh = rng.lognormal(-1, 0.5) * (use + rng.uniform(0, 0.15) * cold) * rng.lognormal(0, 0.1, len(ds))
        arrives = rng.random(len(ds)) > 0.003
        if number % 5 == 0:  # Installed later.
            arrives[: len(ds) // 2] = False
        meters.append(written.assign(Meter=f"{number:08d}", kWh=kwh.round(3))[arrives])
    return pd.concat(meters)[["Meter", "Date", "Time", "kWh"]]


def export(path: Path, rows: pd.DataFrame) -> None:
    path.write_text("Load profile export\n\n")
    repeated = pd.concat([rows, rows.tail(4)])
    repeated.to_csv(path, mode="a", sep=";", decimal=",", index=False)


def main(n_meters: int = 10, days: int = 28) -> None:
    rng, folder = np.random.default_rng(0), Path("fleet")
    folder.mkdir(exist_ok=True)
    midnights = pd.date_range(LIVE - days * DAY, LIVE + 5 * DAY, freq="24h")
    temperature = pd.Series(rng.normal(8, 4, len(midnights)), midnights).resample("15min").interpolate().round(1)

    rows = readings(n_meters, temperature, rng)
    day = (rows.index - LIVE) // DAY
    late = (day == 1) & (rows.Meter == "00000002")
    export(folder / "export.csv", rows[day < 0])
    export(folder / "new.csv", rows[(day >= 0) & (day < 3) & ~late])
    export(folder / "late.csv", rows[late])
    export(folder / "actual.csv", rows[day == 3])

    hourly = temperature.iloc[::4].tz_convert("UTC").rename_axis("time").rename("temperature")
    hourly[hourly.index < LIVE].to_csv(folder / "weather.csv")
    outlook = hourly.mask(hourly.index >= LIVE + 3 * DAY, hourly + 6)  # Too warm from the fourth day, until revised.
    outlook[LIVE:].round(1).to_csv(folder / "outlook.csv")
    hourly[LIVE + 3 * DAY :].to_csv(folder / "outlook-revised.csv")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
