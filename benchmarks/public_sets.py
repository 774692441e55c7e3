"""The public series in the folder given as --data, and how a model is scored on them."""

import json
import os
import time
from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import httpx
import numpy as np
import pandas as pd

from benchmarks.measure import size
from tests.support.calls import ok, unique, upload

ROWS_PER_REQUEST = 10_000


def data_file(name: str) -> Path:
    return Path(os.environ["BENCHMARK_DATA"], name)


def suite() -> dict[str, dict[str, Any]]:
    return json.loads(data_file("suite.json").read_text())


@dataclass(frozen=True)
class Case:
    rows: pd.DataFrame  # unique_id, ds, y and covariates on a full grid; `step` and `length` place a row in its series
    freq: str
    h: int
    mase_lag: int
    is_competition: bool
    future: tuple[str, ...] = ()
    density: int = 1  # multiplies the number of origins

    @classmethod
    def read(cls, file: str, freq: str, h: int, mase_lag: int, rename: dict[str, str] | None = None, **_: Any) -> Self:
        """Takes an entry of the suite."""
        table = pd.read_csv(data_file(file), dtype={"unique_id": str}).rename(columns=rename or {})
        table = table.assign(ds=pd.to_datetime(table.ds), unique_id=table.get("unique_id", "only"))
        rows = pd.concat(
            series.set_index("ds").asfreq(freq).assign(unique_id=name).reset_index()
            for name, series in table.groupby("unique_id", sort=False)
        ).reset_index(names="step")
        rows["length"] = rows.groupby("unique_id").step.transform("size")
        return cls(rows, freq, h, mase_lag, is_competition=rows.unique_id.nunique() > 100)

    def only(self, unique_ids: Iterable[str]) -> Self:
        return replace(self, rows=self.rows[self.rows.unique_id.isin(unique_ids)].reset_index(drop=True))

    def origins(self) -> list[pd.Series]:
        """For each origin, its step in the series of every row. Competition sets have one, at their published split."""
        series, length = self.rows.unique_id.nunique(), self.rows.length
        if self.is_competition:
            return [length - self.h]
        gaps, first = self.density * (60 if series == 1 else 24) - 1, length - length // 5
        return [first + (length - self.h - first) * i // gaps for i in range(gaps + 1)]

    def history(self) -> pd.DataFrame:
        return self.rows.loc[self.rows.step < self.origins()[0], ["unique_id", "ds", "y", *self.future]]

    def train(self, api: httpx.Client, **settings: Any) -> str:
        """Return the name of a model that has seen the rows before the first origin."""
        request = {"dataset": upload(api, self.history()), "model": unique("model"), "h": self.h}
        request |= {"futr_exog_list": self.future} | settings | size({}, {"max_steps": 20})
        path = f"/v1/jobs/{ok(api.post('/v1/jobs', json=request))['id']}"
        # On a shared machine, `best` may take longer than the tests wait for a job.
        while (job := ok(api.get(path)))["status"] in ("queued", "running"):
            time.sleep(0.3)
        assert job["status"] == "succeeded", job["error"]
        return job["model"]

    def score(self, api: httpx.Client, model: str) -> dict[str, float]:
        """The model's MASE, that of seasonal naive, and the share inside the 80% band, as means over the series."""
        scored = self._stream(api, model)
        inside = scored.y.between(scored["lo-80"], scored["hi-80"]).groupby(scored.unique_id).mean().mean()
        return {"mase": self.mase(scored), "seasonal_naive": self.mase(scored, "naive"), "coverage": inside}

    def mase(self, scored: pd.DataFrame, column: str = "yhat") -> float:
        history = self.history()
        scales = history.groupby("unique_id").y.diff(self.mase_lag).abs().groupby(history.unique_id).mean()
        return ((scored.y - scored[column]).abs().groupby(scored.unique_id).mean() / scales[scales > 0]).mean()

    def ahead(self, origin: pd.Series) -> list[pd.DataFrame]:
        """Each series' rows within the horizon of an origin."""
        within = (origin <= self.rows.step) & (self.rows.step < origin + self.h)
        return [rows for _, rows in self.rows[within].groupby("unique_id")]

    def _stream(self, api: httpx.Client, model: str) -> pd.DataFrame:
        """Send the later rows to sessions. Return those that were forecast, with yhat and the 80% band."""
        prefix, origins, scored = f"{unique('run')}/", self.origins(), []
        ok(api.post("/v1/sessions", json={"model": model, "prefix": prefix}))
        rows = self.rows.assign(session=prefix + self.rows.unique_id)
        filled = rows.groupby("unique_id").y.ffill()  # for seasonal naive, which must forecast every step too
        for previous, origin in zip([origins[0], *origins], origins, strict=False):
            news = _records(rows[(previous <= rows.step) & (rows.step < origin)], "session", "ds", "y", *self.future)
            for start in range(0, len(news), ROWS_PER_REQUEST):
                reply = ok(api.post("/v1/observations", json={"observations": news[start : start + ROWS_PER_REQUEST]}))
                assert not reply["errors"], reply["results"]
            for ahead in self.ahead(origin):
                session = prefix + ahead.unique_id.iloc[0]
                if self.future:
                    ok(api.post(f"/v1/sessions/{session}/future", json={"future": _records(ahead, "ds", *self.future)}))
                forecast = ok(api.get(f"/v1/sessions/{session}/forecast", params={"level": 80}))["forecast"]
                assert pd.Timestamp(forecast.pop("ds")[0]) == ahead.ds.iloc[0]
                last_season = filled.iloc[ahead.index[0] - self.mase_lag : ahead.index[0]]
                scored.append(ahead.assign(**forecast, naive=np.resize(last_season, self.h)))
        return pd.concat(scored, ignore_index=True).dropna(subset="y")


def _records(rows: pd.DataFrame, *columns: str) -> list[dict[str, Any]]:
    return json.loads(rows[[*columns]].to_json(orient="records", date_format="iso", date_unit="s", double_precision=15))


def smallest_first() -> list[str]:
    """The suite's sets, by their number of rows."""
    rows = {name: len(pd.read_csv(data_file(entry["file"]), usecols=[0])) for name, entry in suite().items()}
    return sorted(rows, key=rows.__getitem__)
