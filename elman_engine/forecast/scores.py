"""The error measures of a backtest. Each is a mean within a series, and then over the series."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np

from elman_engine.forecast.kernels import baselines
from elman_engine.network import Array
from elman_engine.streaming import Floats, Integers, Panel

_METHODS = ("", "naive_", "seasonal_naive_")
_POINT = ("mase", "mae", "rmse", "smape")
_SUMS = ("count", "pinball", "coverage", *(method + name for method in _METHODS for name in _POINT))
_REPORTED = (*_POINT, "pinball", "coverage", "naive_mase", "seasonal_naive_mase")
NO_SCALE = "MASE divides by the error of seasonal naive before the backtest, which is 0 here. Read mae instead."


def naive_scales(panel: Panel, ends: Integers, season: int) -> Floats:
    """Return MASE's divisor from the rows before `ends`: the mean change over a season, or else over a step."""
    seasonal, stepwise = np.empty((2, len(panel)))
    baselines.mean_changes(panel.values, panel.bounds[:-1], ends, season, seasonal)
    baselines.mean_changes(panel.values, panel.bounds[:-1], ends, 1, stepwise)
    return np.where(np.isnan(seasonal), stepwise, seasonal)


class Scores:
    """Sums of errors by series and by step. `rmse` is kept as a sum of squares."""

    def __init__(self, scales: Floats, h: int, level: float) -> None:
        self.scales, self.level = np.where(scales > 0, scales, np.nan), level
        self.series = np.zeros((len(_SUMS), len(scales)))
        self.steps, self.step_counts = np.zeros((2, len(_SUMS), h))
        self.windows = np.zeros(len(scales), np.int64)

    @classmethod
    def pooled(cls, parts: Sequence[Self]) -> Self:
        whole = cls(np.concatenate([part.scales for part in parts]), parts[0].steps.shape[1], parts[0].level)
        whole.series = np.hstack([part.series for part in parts])
        whole.windows = np.concatenate([part.windows for part in parts])
        for part in parts:
            whole.steps += part.steps
            whole.step_counts += part.step_counts
        return whole

    def add(self, series: Integers, truth: Floats, bands: Floats, naive: Floats, seasonal: Floats) -> None:
        """Count one window for each of `series`."""
        low, middle, high = np.moveaxis(bands, -1, 0)
        quantiles, misses = np.array([0.5 - self.level / 200, 0.5, 0.5 + self.level / 200]), truth[..., None] - bands
        pinball = np.maximum(quantiles * misses, (quantiles - 1) * misses).mean(axis=-1)
        terms = [np.ones_like(truth), pinball, (low <= truth) & (truth <= high)]
        for forecast in (middle, naive, seasonal):
            error, size = np.abs(truth - forecast), np.abs(truth) + np.abs(forecast)
            terms += [error / self.scales[series, None], error, error**2, 200 * error / np.where(size > 0, size, 1)]
        stack = np.stack(terms)
        known = np.isfinite(truth - middle) & ~np.isnan(stack)
        stack[~known] = 0
        self.series[:, series] += stack.sum(axis=2)
        self.steps += stack.sum(axis=1)
        self.step_counts += known.sum(axis=1)
        self.windows[series] += known[0].any(axis=1)

    def _means(self) -> dict[str, Floats]:
        means = _finish(self.series, self.series[0])
        return {name: mean + 0 * self.scales if name.endswith("mase") else mean for name, mean in means.items()}

    def overall(self) -> dict[str, Any]:
        mean = {name: _mean(values) for name, values in self._means().items()}
        by_step, key = _finish(self.steps, self.step_counts), "mae" if mean["mase"] is None else "mase"
        windows, scored, own = int(self.windows.sum()), int(np.count_nonzero(self.windows)), mean[key]
        metrics: dict[str, Any] = {name: mean[name] for name in _REPORTED[:6]} | {"level": self.level}
        metrics["mase_reason"] = None if key == "mase" else NO_SCALE if windows else "There is no window to score."
        for method in ("naive", "seasonal_naive"):
            other = mean[f"{method}_{key}"]
            metrics[method] = {name: mean[f"{method}_{name}"] for name in _POINT}
            metrics[f"beats_{method}"] = None if own is None or other is None else own < other or own == 0
        rival = mean["seasonal_naive_mae"]
        metrics["relative_mae"] = mean["mae"] / rival if rival and mean["mae"] is not None else None
        metrics["by_step"] = {name: _plain(by_step[name]) for name in _REPORTED}
        return metrics | {"n_windows": windows, "series_scored": scored, "series_left_out": len(self.scales) - scored}

    def by_series(self, planned: Integers) -> list[dict[str, Any]]:
        means, entries = self._means(), []
        for i, row in enumerate(zip(*(_plain(means[name]) for name in _REPORTED), strict=True)):
            entry: dict[str, Any] = {"n_windows": int(self.windows[i])}
            if not entry["n_windows"]:
                entry["left_out"] = "It has no values to score." if planned[i] else "It has too few rows to score."
            else:
                entry |= dict(zip(_REPORTED, row, strict=True)) | ({"mase_reason": NO_SCALE} if row[0] is None else {})
            entries.append(entry)
        return entries


def _finish(sums: Floats, counts: Floats) -> dict[str, Floats]:
    means = dict(zip(_SUMS, sums / np.where(counts > 0, counts, np.nan), strict=True))
    return {name: np.sqrt(mean) if name.endswith("rmse") else mean for name, mean in means.items()}


def _mean(values: Floats) -> float | None:
    known = np.isfinite(values)
    return float(values[known].mean()) if known.any() else None


def _plain(values: Array) -> list[float | None]:
    return np.where(np.isfinite(values), values, np.array(None)).tolist()
