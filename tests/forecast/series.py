"""Made-up series, and short ways to train on them and forecast them."""

import numpy as np

import elman_engine as ee

HOURLY = ee.Calendar(3600)
BAND = (0.1, 0.5, 0.9)


def daily_wave(steps=800, noise=0.3, seed=0):
    return (
        10 + 3 * np.sin(np.arange(steps) * 2 * np.pi / 24 + seed) + np.random.default_rng(seed).normal(0, noise, steps)
    )


def fit(series, calendar=HOURLY, columns=None, roles=None, init_from=None, resume=None, on_progress=None, **settings):
    chosen = ee.ForecastSettings(**{"h": 6, "hidden_sizes": (16,)} | settings)
    options = {"init_from": init_from, "resume": resume, "on_progress": on_progress}
    panel, columns = ee.Panel.of(series), columns or [ee.Column("y")]
    return ee.train_forecaster(panel, columns, calendar, roles or ee.Roles("y"), chosen, **options)


def after(model, series, clocks=None):
    """The states of streams that have seen `series`, and their slots."""
    states, slots = model.start(len(series)), np.arange(len(series))
    model.absorb(states, slots, ee.Panel.of(series, clocks))
    return states, slots


def forecast(model, series, quantiles=BAND, future=None, clocks=None):
    ends = [len(values) for values in series] if clocks is None else [clock[-1] + 1 for clock in clocks]
    return model.forecast(*after(model, series, clocks), np.add.outer(ends, np.arange(model.h)), future, quantiles)
