"""What is settled before training: the columns, the held-out rows, the settings left open, and the scales."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from elman_engine.errors import InvalidInput
from elman_engine.forecast import generated, seasons
from elman_engine.forecast.kernels.features import BINARY, CENTRE, WIDTH
from elman_engine.forecast.layout import Layout
from elman_engine.forecast.model import Forecaster, contiguous
from elman_engine.forecast.settings import ForecastSettings, Roles
from elman_engine.settings import MAX_UNITS
from elman_engine.streaming import Calendar, Column, Floats, Integers, Panel

MIN_VALUES = 8  # a series with fewer is trained on, and has no rows held out
SAMPLE = 100_000  # rows that a covariate's mean and spread come from

# By preset: the networks in the ensemble, the steps per square root of the rows, and the most steps.
_PRESETS = {"fast": (3, 7.0, 1500), "best": (8, 10.0, 5000)}


def select(panel: Panel, columns: Sequence[Column], roles: Roles) -> tuple[Panel, tuple[Column, ...]]:
    """Return the panel and the columns in the order of `roles.names`."""
    panel, names = contiguous(panel, len(columns)), [column.name for column in columns]
    if unknown := [name for name in roles.names if name not in names]:
        raise InvalidInput(f'There is no column "{unknown[0]}". Choose among {", ".join(names)}.')
    picks = [names.index(name) for name in roles.names]
    if picks != list(range(len(names))):
        panel = replace(panel, values=np.ascontiguousarray(panel.values[:, picks]))
    if not np.isfinite(panel.values[:, 0]).any():
        raise InvalidInput(f'Column "{roles.target_col}" has no value to learn from. Add some.')
    return panel, tuple(columns[i] for i in picks)


def split(panel: Panel, h: int) -> tuple[Integers, Integers, Integers, Integers]:
    """Return where each series starts, where its validation and its backtest start, and where it ends."""
    begins, ends, known = panel.bounds[:-1], panel.bounds[1:], np.flatnonzero(~np.isnan(panel.values[:, 0]))
    last = np.searchsorted(known, ends)
    counts = last - np.searchsorted(known, begins)
    held = np.where(counts >= MIN_VALUES, np.maximum(counts // 10, np.minimum(h, counts // 4)), 0)
    checks, tests = (np.where(held > 0, known.take(last - parts * held, mode="clip"), ends) for parts in (2, 1))
    return begins, checks, tests, ends


def members(settings: ForecastSettings) -> int:
    """Return the size of the ensemble. Its networks are served side by side, as one."""
    room = MAX_UNITS // max(settings.hidden_sizes)
    if settings.members and settings.members > room:
        raise InvalidInput(f"members times hidden_sizes may be at most {MAX_UNITS:,}. Lower one of them.")
    return settings.members or min(_PRESETS[settings.preset][0], room)


def complete(
    settings: ForecastSettings, panel: Panel, ends: Integers, calendar: Calendar, parent: Forecaster | None
) -> ForecastSettings:
    """Return the settings with nothing left open."""
    if settings.season_lengths is not None:
        settings = settings.model_copy(update={"season_lengths": tuple(sorted(set(settings.season_lengths)))})
    if parent:
        settings = settings.model_copy(update=_inherited(settings, parent))
    added = generated.ADDED_STEPS if _generated_share(settings, panel, parent) else 0
    steps = settings.max_steps or _steps_for_rows(settings, panel) + added
    cycles = seasons.infer(panel, ends, calendar) if settings.season_lengths is None else settings.season_lengths
    return settings.model_copy(update={"members": members(settings), "max_steps": steps, "season_lengths": cycles})


def prior(settings: ForecastSettings, panel: Panel, parent: Forecaster | None) -> tuple[int, float]:
    """Return the steps on generated series, and their share of later batches. The table's own steps come first."""
    share = _generated_share(settings, panel, parent)
    spare = (settings.max_steps or 0) - _steps_for_rows(settings, panel)
    return (min(spare, generated.PRIOR_STEPS), share) if share and spare > 0 else (0, 0.0)


def _generated_share(settings: ForecastSettings, panel: Panel, parent: Forecaster | None) -> float:
    return 0.0 if parent else generated.share(int(np.count_nonzero(~np.isnan(panel.values[:, 0]))), settings.h)


def _steps_for_rows(settings: ForecastSettings, panel: Panel) -> int:
    _, rate, most = _PRESETS[settings.preset]
    return min(round(rate * np.sqrt(len(panel.values))) + 10, most)


def _inherited(settings: ForecastSettings, parent: Forecaster) -> dict[str, Any]:
    shape = parent.network.architecture
    kept = {name: getattr(shape, name) for name in ("activation", "hidden_bias", "dtype")}
    kept |= {"h": parent.h, "season_lengths": parent.seasons, "members": parent.members}
    kept["hidden_sizes"] = tuple(size // parent.members for size in shape.hidden_sizes)
    for name in sorted(settings.model_fields_set & kept.keys()):
        if getattr(settings, name) not in (None, kept[name]):
            raise InvalidInput(
                f"{name} is {getattr(settings, name)}, and the model in init_from has {kept[name]}. "
                f"Use its {name}, or train without init_from."
            )
    return kept


def check_parent(parent: Forecaster, layout: Layout, calendar: Calendar) -> None:
    if parent.layout != layout or parent.calendar != calendar:
        raise InvalidInput(
            f"The model in init_from reads {', '.join(parent.roles.names)}, and this job has other columns, roles or "
            "another frequency. Use the same ones, or train without init_from."
        )


def floored(panel: Panel, ends: Integers) -> bool:
    """Return whether some series has no negative value before its entry of `ends`."""
    begins, negatives = panel.bounds[:-1], np.flatnonzero(panel.values[:, 0] < 0)
    return bool(((np.searchsorted(negatives, begins) == np.searchsorted(negatives, ends)) & (ends > begins)).any())


def standardise(panel: Panel, layout: Layout, ends: Integers, calendar: Calendar) -> Floats:
    """Return `Forecaster.fitted`, from the rows before `ends`."""
    lengths = ends - panel.bounds[:-1]
    totals = np.cumsum(lengths)
    picks = np.random.default_rng(0).integers(totals[-1], size=SAMPLE) if totals[-1] > SAMPLE else np.arange(totals[-1])
    rows = picks + (ends - totals)[np.searchsorted(totals, picks, "right")]
    fitted = np.zeros((3, len(layout.channels)))
    for c, (column, _, labels) in enumerate(layout.channels[1:], 1):
        values = panel.values[rows, column]
        values = values[np.abs(values) < 1e150]
        if labels or np.isin(values, (0, 1)).all():
            fitted[[WIDTH, BINARY], c] = 1
        else:
            fitted[[CENTRE, WIDTH], c] = values.mean(), values.std() if np.ptp(values) else abs(values[0])
    # The time of year is an input once it has come round twice, unless a season already stands for it.
    year = seasons.steps_per_year(calendar)
    tracked = any(abs(season - year) < 0.05 * year for season in layout.seasons)
    fitted[WIDTH, 0] = year if 4 <= year <= lengths.max() / 2 and not tracked else 0
    return fitted
