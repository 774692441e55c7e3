"""Train a forecaster: fit, calibrate and backtest on held-out rows, then carry on with every row.

    | training | validation | backtest |        each series, in time order

Nothing that makes the backtest's forecasts reads a backtest row: not the weights, the choice of when to stop,
the seasons, the scaling of covariates, nor the bands.
"""

import math
from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from elman_engine.forecast import generated, preparation
from elman_engine.forecast.backtest import backtest
from elman_engine.forecast.ensemble import Ensemble
from elman_engine.forecast.examples import SNAPSHOT_BYTES, SPACING, Batch, Examples, scored_steps
from elman_engine.forecast.finishing import finish, sample_size
from elman_engine.forecast.layout import FEATURES_VERSION, Layout, hold_steps
from elman_engine.forecast.model import Forecaster
from elman_engine.forecast.readout import Shape
from elman_engine.forecast.settings import ForecastSettings, Roles
from elman_engine.network import Architecture, Array
from elman_engine.progress import Progress, Trained
from elman_engine.streaming import Calendar, Column, Integers, Panel
from elman_engine.training import Fit, Run, resumed

CHECKS = 16  # of the validation loss, in a phase that runs to its end
RAMP = 10  # steps over which the learning rate rises; in the last phase it then falls along a cosine
HOLDOUT_SHARE = 0.5  # of the steps after any prior phase and of the time, where a refit follows
PRIOR_TIME_SHARE = 0.25
CHANCE_GAIN = 1.5  # the factor by which luck may lower the loss on a few validation rows
SEEN_BY_PARENT = (
    "The version in init_from may have trained on the backtest's rows, so these scores can be too good. "
    "Backtest it again on later rows."
)

Draw = Callable[[np.random.Generator], Batch]


def train_forecaster(
    panel: Panel,
    columns: Sequence[Column],
    calendar: Calendar,
    roles: Roles,
    settings: ForecastSettings,
    *,
    init_from: Forecaster | None = None,
    seen: Integers | None = None,
    resume: bytes | None = None,
    on_progress: Callable[[Progress], None] | None = None,
) -> Trained[Forecaster]:
    """`panel` has `columns`, of which `roles` names some. The same arguments always give the same model.

    `seen` counts the first rows of each series that `init_from` may have trained on. The backtest starts after them.
    """
    panel, columns = preparation.select(panel, columns, roles)
    begins, checks, tests, ends = preparation.split(panel, settings.h)
    settings = resumed(preparation.complete(settings, panel, tests, calendar, init_from), settings, resume)
    layout = Layout(settings.season_lengths or (), columns, roles, hold_steps(calendar))
    if init_from:
        preparation.check_parent(init_from, layout, calendar)
    fitted = init_from.fitted if init_from else preparation.standardise(panel, layout, tests, calendar)
    examples, ensemble = Examples(panel, layout, fitted, settings), Ensemble.of(layout, settings)
    most = settings.max_steps or 1
    run, share = Run(settings, most, resume, on_progress, FEATURES_VERSION), HOLDOUT_SHARE if settings.refit else 1.0
    prior_steps, mix = preparation.prior(settings, panel, init_from)
    draw_generated = _generated_batches(examples, settings) if prior_steps else None

    prior = _fit(run, "prior", ensemble, ensemble.start(init_from), draw_generated, None, prior_steps, PRIOR_TIME_SHARE)
    planned = math.ceil(share * (most - prior_steps))
    training = _mixed(_batches(examples, begins, checks, tests, settings), draw_generated, mix)
    validation = examples.region(checks, tests, tests)
    checked = examples.sample(validation, sample_size(settings) // 2) if validation else None
    first = _fit(run, "holdout", ensemble, prior.params, training, checked, planned, share)
    tested = finish(ensemble, first.params, examples, validation, calendar, preparation.floored(panel, tests))
    unseen = seen is not None and (ends - begins - seen >= settings.h).any()
    result = backtest(
        tested, panel, first_origins=np.maximum(tests - begins, seen if seen is not None and unseen else 0)
    )
    if seen is not None and not unseen and (seen > tests - begins).any():
        result.metrics["warnings"].append(SEEN_BY_PARENT)

    # An early best is some evidence that less training is better, but it rests on few rows.
    steps = round((most - prior_steps - planned) * math.sqrt(first.best_step / first.steps if first.steps else 1))
    run.max_steps = prior.steps + first.steps + steps
    if mix and checked and first.validation_loss:
        # Rows that have taught more than chance would, such as those with little noise, are best left to themselves.
        mix *= min(CHANCE_GAIN * first.validation_loss / (ensemble.loss(prior.params, checked) + 1e-30), 1) ** 3
    every_row = _mixed(_batches(examples, begins, ends, ends, settings), draw_generated, mix)
    second = _fit(run, "refit", ensemble, first.params, every_row, None, steps, 1.0)
    held_out, floored = examples.region(checks, ends, ends), preparation.floored(panel, ends)
    model = finish(ensemble, first.params, examples, held_out, calendar, floored, published=second.params)

    metrics = result.metrics | {"refitted": second.steps > 0, "steps": prior.steps + first.steps + second.steps}
    metrics["stopped"] = "time_limit" if second.stopped == "time_limit" else first.stopped
    score = metrics["mae" if metrics["mase"] is None else "mase"]
    return Trained(model, settings.model_dump(mode="json"), metrics, result.by_series, score, tested)


def _batches(
    examples: Examples, lows: Integers, highs: Integers, known: Integers, settings: ForecastSettings
) -> Draw | None:
    region = examples.region(lows, highs, known)
    return partial(examples.draw, region, settings.batch_size) if region else None


def _mixed(own: Draw | None, other: Draw | None, share: float) -> Draw | None:
    if own is None or other is None:
        return own
    return lambda rng: other(rng) if rng.random() < share else own(rng)


def _generated_batches(like: Examples, settings: ForecastSettings) -> Draw | None:
    panel = generated.panel(like.layout.seasons, settings.h, len(like.layout.columns), settings.seed)
    examples, ends = Examples(panel, like.layout, like.fitted, settings), panel.bounds[1:]
    return _batches(examples, panel.bounds[:-1], ends, ends, settings)


def _fit(
    run: Run,
    phase: str,
    ensemble: Ensemble,
    params: Array,
    draw: Draw | None,
    held_out: Batch | None,
    steps: int,
    time_share: float,
) -> Fit:
    if draw is None or not steps:
        return Fit(params, 0, 0, None, "max_steps")
    last = time_share == 1
    return run.fit(
        phase,
        params,
        lambda params, _, rng: ensemble.gradient(params, draw(rng), rng),
        steps,
        validate=partial(ensemble.loss, batch=held_out) if held_out else None,
        validate_every=min(max(steps // CHECKS, 5), 200),
        average=0.99,
        schedule=lambda step: min((step + 1) / RAMP, 1) * (0.5 + 0.5 * math.cos(math.pi * step / steps) if last else 1),
        time_share=time_share,
    )


def peak_memory(rows: int, n_series: int, columns: Sequence[Column], roles: Roles, settings: ForecastSettings) -> int:
    """Return about how many bytes a run needs, its panel included. Unknown seasons count as a week of hours."""
    named = {column.name: column for column in columns}
    seasons = tuple(sorted(set((24, 168) if settings.season_lengths is None else settings.season_lengths)))
    layout, h = Layout(seasons, tuple(named[name] for name in roles.names), roles), settings.h
    members, sizes = preparation.members(settings), settings.hidden_sizes
    shape = Shape(sizes[-1], layout.n_inputs, layout.n_candidates, h)
    own = Architecture(n_inputs=layout.n_inputs, hidden_sizes=sizes, n_outputs=0).n_params
    weights = 12 * members * (own + shape.n_params) + 4 * members**2 * own
    window = 3 * settings.window * (layout.n_inputs + sum(sizes)) + len(scored_steps(settings.window)) * (
        layout.n_candidates + 20
    ) * (h + 8)
    windows = settings.batch_size + sample_size(settings)
    snapshots = min(SNAPSHOT_BYTES, (rows // SPACING + n_series) * layout.size * 8)
    if generated.share(rows, h):
        snapshots += min(SNAPSHOT_BYTES, generated.ROWS // SPACING * layout.size * 8)
        rows += generated.ROWS
    backtesting = min(n_series * (8 * layout.size + 500 * h), 160 << 20) + 2000 * n_series
    data = 8 * rows * (2 * len(roles.names) + 2)
    return data + snapshots + backtesting + np.dtype(settings.dtype).itemsize * (weights + windows * window)
