"""Train a forecaster: fit, calibrate and backtest on held-out rows, then fit again on everything.

    | training | validation | backtest |        each series, in time order

Nothing that makes the backtest's forecasts reads a backtest row: not the weights, the choice of when to stop,
the seasons, the scaling of covariates, nor the bands.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from elman_engine import network as networks
from elman_engine.errors import InvalidInput
from elman_engine.forecast import seasons
from elman_engine.forecast.backtest import backtest
from elman_engine.forecast.calibration import NORMAL_REACH, Calibration
from elman_engine.forecast.ensemble import merge
from elman_engine.forecast.examples import SNAPSHOT_BYTES, SPACING, Examples, Region
from elman_engine.forecast.layout import Layout
from elman_engine.forecast.model import MAX_WARMUP, Forecaster, contiguous
from elman_engine.forecast.objective import Objective
from elman_engine.forecast.readout import Shape
from elman_engine.forecast.scores import naive_scales
from elman_engine.forecast.settings import ForecastSettings, Roles
from elman_engine.progress import Progress, Trained
from elman_engine.streaming import Calendar, Column, Floats, Integers, Panel
from elman_engine.training import Run


def train_forecaster(
    panel: Panel,
    columns: Sequence[Column],
    calendar: Calendar,
    roles: Roles,
    settings: ForecastSettings,
    *,
    init_from: Forecaster | None = None,
    resume: bytes | None = None,
    on_progress: Callable[[Progress], None] | None = None,
) -> Trained[Forecaster]:
    names = [column.name for column in columns]
    picks = [names.index(name) for name in roles.names]
    panel = contiguous(panel, len(columns))
    if picks != list(range(len(columns))):
        panel = replace(panel, values=np.ascontiguousarray(panel.values[:, picks]))
    begins, ends, h = panel.bounds[:-1], panel.bounds[1:], settings.h
    lengths = ends - begins
    hold = np.where(lengths >= 8, np.maximum(lengths // 10, np.minimum(h, lengths // 4)), 0)
    tests, checks = ends - hold, ends - 2 * hold
    cycles = settings.season_lengths if settings.season_lengths is not None else seasons.infer(panel, tests, calendar)
    layout = (
        init_from.layout if init_from else Layout(tuple(sorted(set(cycles))), tuple(columns[i] for i in picks), roles)
    )
    fitted = init_from.fitted if init_from else _standardise(panel, layout, tests, calendar)
    examples = Examples(panel, layout, fitted, h, settings.dtype, settings.seed)
    cycle = (*layout.seasons, 1)[0]
    scales = naive_scales(panel, tests, cycle)
    scales = np.where(scales > 0, scales, naive_scales(panel, tests, 1))
    net = (
        init_from.network
        if init_from
        else networks.init(
            layout.n_inputs,
            settings.hidden_sizes,
            0,
            settings.activation,
            hidden_bias=settings.hidden_bias,
            dtype=settings.dtype,
            seed=settings.seed,
        )
    )
    shape = Shape(net.architecture.hidden_sizes[-1], layout.n_inputs, layout.n_candidates, h)
    objective = Objective(net, shape, settings)
    params = np.concatenate(
        [net.params, init_from.readout.flat() if init_from else np.zeros(shape.n_params, net.dtype)]
    )
    run = Run(settings, settings.max_steps, resume, on_progress)
    rng = np.random.default_rng(settings.seed)

    def fit(phase, region, params, steps, share):
        if region is None:
            return params
        return run.fit(
            phase,
            params,
            lambda p, _, rng: objective.gradient(p, examples.draw(region, settings.batch_size, rng)),
            steps,
            average=0.99,
            time_share=share,
        ).params

    def calibrate(params, low, high):
        region = examples.region(low, high, scales)
        if region is None:
            return Calibration.prior(h)
        batch = examples.draw(region, 512, rng)
        out = objective.predict(params, batch)
        error = batch.targets - out[:, 0]
        return Calibration.fit(error / np.where(error < 0, out[:, 1], out[:, 2]), int((high - low).sum()))

    half = settings.max_steps // 2 if settings.refit else 0
    params = fit("holdout", examples.region(begins, checks, scales), params, settings.max_steps - half, 0.5)
    model = Forecaster(
        layout,
        calendar,
        fitted,
        *objective.split(params),
        calibrate(params, checks, tests),
        _floored(panel, tests),
        warmup_steps=64,
    )
    result = backtest(model, panel, first_origins=tests - begins)
    calibration = calibrate(params, checks, ends)
    if half:
        params = fit("refit", examples.region(begins, ends, scales), params, half, 1.0)
    model = Forecaster(
        layout, calendar, fitted, *objective.split(params), calibration, _floored(panel, ends), warmup_steps=64
    )
    used = settings.model_dump(mode="json") | {"season_lengths": list(layout.seasons), "members": 1}
    metrics = result.metrics | {"refitted": bool(half)}
    return Trained(model, used, metrics, result.by_series, metrics["mae" if metrics["mase"] is None else "mase"])


def peak_memory(rows: int, n_series: int, columns: Sequence[Column], roles: Roles, settings: ForecastSettings) -> int:
    return (300 << 20) + SNAPSHOT_BYTES + rows * 8 * (2 * len(roles.names) + 2) + n_series * 2000


def _floored(panel: Panel, ends: Integers) -> bool:
    return any(end > start and not (panel.values[start:end, 0] < 0).any() for start, end in zip(panel.bounds, ends))


def _standardise(panel: Panel, layout: Layout, ends: Integers, calendar: Calendar) -> Floats:
    fitted, year = np.zeros((3, len(layout.channels))), seasons.steps_per_year(calendar)
    lengths = ends - panel.bounds[:-1]
    picks = np.linspace(0, lengths.sum() - 1, min(lengths.sum(), 100_000)).astype(np.int64)
    series = np.searchsorted(np.cumsum(lengths), picks, "right")
    rows = ends[series] - (np.cumsum(lengths)[series] - picks)
    for c, (column, _, labels) in enumerate(layout.channels):
        values = panel.values[rows, column]
        values = values[np.abs(values) < 1e150]
        binary = labels > 0 or np.isin(values, (0, 1)).all()
        fitted[:, c] = (0, 1, 1) if binary else (values.mean(), values.std() or abs(values[0]), 0)
    tracked = any(abs(season - year) < 0.05 * year for season in layout.seasons)
    fitted[:, 0] = 0, year if 4 <= year <= lengths.max() / 2 and not tracked else 0, 0
    return fitted
