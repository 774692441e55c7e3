"""Rolling backtests, made by the same calls that serve live streams."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from elman_engine.errors import InvalidInput
from elman_engine.forecast.kernels import baselines
from elman_engine.forecast.model import Forecaster, contiguous
from elman_engine.forecast.scores import Scores, naive_scales
from elman_engine.streaming import Floats, Integers, Panel

MIN_HISTORY = 4  # values before the first origin
ALL_WINDOWS = 8192  # shared among the series, unless `n_windows` is given
MAX_WINDOWS = 100
STATE_BYTES = 64 << 20


class Forecasts(NamedTuple):
    series: Integers  # (windows,)
    origins: Integers  # (windows,): the offset in its series of the first row forecast
    values: Floats  # (windows, h, 3): low, yhat, high
    truth: Floats  # (windows, h)


@dataclass(frozen=True)
class Backtest:
    metrics: dict[str, Any]
    by_series: list[dict[str, Any]]
    forecasts: Forecasts | None
    sums: Scores


def backtest(
    model: Forecaster,
    panel: Panel,
    *,
    first_origins: Integers | None = None,
    n_windows: int | None = None,
    level: float = 80,
    h: int | None = None,
    season: int | None = None,
    keep_forecasts: bool = False,
) -> Backtest:
    """Forecast from up to `n_windows` origins per series, evenly spread from `first_origins` (the last fifth) on.

    The origins depend on the lengths and the arguments alone, so two models can be scored on the same windows.
    `season` is the lag of seasonal naive, and so of MASE's scale.
    """
    panel, h = contiguous(panel, len(model.columns)), model.h if h is None else h
    if not 0 < level < 100 or (n_windows is not None and n_windows < 1) or not 1 <= h <= model.h:
        raise InvalidInput(f"Give a level between 0 and 100, at least one window, and h from 1 to {model.h}.")
    begins, lengths, season = panel.bounds[:-1], np.diff(panel.bounds), max(season or model.season, 1)
    firsts = lengths - np.maximum(lengths // 5, np.minimum(h, lengths // 2)) if first_origins is None else first_origins
    firsts = np.minimum(np.maximum(firsts, MIN_HISTORY), lengths).astype(np.int64)
    most = n_windows or default_windows(len(panel))
    spans = np.maximum(lengths - h - firsts, 0)
    counts = np.where(firsts < lengths, np.minimum(spans + 1, most), 0)
    scores, kept = Scores(naive_scales(panel, begins + firsts, season), h, level), []
    for found, naives in _roll(model, panel, firsts, spans, counts, h, level, season):
        scores.add(found.series, found.truth, found.values, *naives)
        kept += [found] * keep_forecasts
    metrics = _metrics(scores, season, bool(model.roles.futr_exog_list))
    by_series = [
        row | {"first_origin": first} for row, first in zip(scores.by_series(counts), firsts.tolist(), strict=True)
    ]
    return Backtest(metrics, by_series, _joined(kept, h) if keep_forecasts else None, scores)


def default_windows(n_series: int) -> int:
    return min(max(ALL_WINDOWS // max(n_series, 1), 1), MAX_WINDOWS)


def pooled_metrics(parts: Sequence[Backtest]) -> dict[str, Any]:
    """Return the metrics of one backtest over the series of all these, which had the same model and options."""
    first = parts[0].metrics
    return _metrics(Scores.pooled([part.sums for part in parts]), first["season"], first["used_future_values"])


def _metrics(scores: Scores, season: int, used_future_values: bool) -> dict[str, Any]:
    metrics = scores.overall() | {"season": season, "used_future_values": used_future_values}
    return metrics | {"warnings": _warnings(metrics)}


def _roll(
    model: Forecaster,
    panel: Panel,
    firsts: Integers,
    spans: Integers,
    counts: Integers,
    h: int,
    level: float,
    season: int,
) -> Iterator[tuple[Forecasts, tuple[Floats, Floats]]]:
    """Yield the forecasts of a group of series at one origin each, with naive and seasonal naive."""
    scored, quantiles = np.flatnonzero(counts), (0.5 - level / 200, 0.5, 0.5 + level / 200)
    group = max(min(STATE_BYTES // (8 * model.layout.size), 200_000 // h), 1)
    for start in range(0, len(scored), group):
        series = scored[start : start + group]
        states, begins = model.start(len(series)), panel.bounds[series]
        done, latest = begins.copy(), _Latest(len(series), season)
        for window in range(counts[series].max()):
            slots = np.flatnonzero(counts[series] > window)
            chosen = series[slots]
            offsets = firsts[chosen] + window * spans[chosen] // np.maximum(counts[chosen] - 1, 1)
            origins = begins[slots] + offsets
            warm = np.maximum(origins - model.warmup_steps, done[slots])
            model.absorb_statistics(states.statistics, slots, panel, done[slots], warm)
            model.absorb_rows(states, slots, panel, warm, origins)
            latest.absorb(slots, panel, done[slots], origins)
            done[slots] = origins
            wanted = origins[:, None] + np.arange(h)
            ahead = np.minimum(wanted, panel.bounds[chosen + 1, None] - 1)
            rows = np.where((wanted == ahead)[..., None], panel.values[ahead], np.nan)
            clock, future = panel.clock[ahead] + wanted - ahead, rows[..., model.layout.future_columns]
            values = model.forecast(states, slots, clock, future, quantiles, h)
            yield Forecasts(chosen, offsets, values, rows[..., 0]), latest.forecasts(slots, wanted)


class _Latest:
    """The latest value of each series at each phase of the season and, in the last column, at any."""

    def __init__(self, series: int, season: int) -> None:
        self.table = np.full((series, season + 1), np.nan)

    def absorb(self, slots: Integers, panel: Panel, starts: Integers, ends: Integers) -> None:
        baselines.keep_latest(self.table, slots, panel.values, starts, ends)

    def forecasts(self, slots: Integers, rows: Integers) -> tuple[Floats, Floats]:
        naive, seasonal = self.table[slots, -1:], self.table[slots[:, None], rows % (self.table.shape[1] - 1)]
        return naive, np.where(np.isnan(seasonal), naive, seasonal)


def _joined(parts: list[Forecasts], h: int) -> Forecasts:
    empty = Forecasts(np.empty(0, np.int64), np.empty(0, np.int64), np.empty((0, h, 3)), np.empty((0, h)))
    whole = Forecasts._make(map(np.concatenate, zip(empty, *parts, strict=True)))
    order = np.lexsort((whole.origins, whole.series))
    return Forecasts._make(array[order] for array in whole)


def _warnings(metrics: dict[str, Any]) -> list[str]:
    if not metrics["n_windows"]:
        return ["No series has rows enough for a backtest, so the model is not scored. Supply longer series."]
    names = {"naive": "repeating the last value", "seasonal_naive": "repeating the last season"}
    warnings = [
        f"The model does no better than {words} on the backtest. Supply more history, or add covariates."
        for name, words in names.items()
        if not metrics[f"beats_{name}"] and (name == "naive" or metrics["season"] > 1)
    ]
    if metrics["used_future_values"]:
        warnings.append(
            "The backtest used the recorded values of the known-future columns. Where those are forecasts in live "
            "use, such as the weather, expect larger errors."
        )
    return warnings
