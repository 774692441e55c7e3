"""Compile ahead of need."""

import numpy as np

from elman_engine.forecast.settings import ForecastSettings, Roles
from elman_engine.forecast.training import train_forecaster
from elman_engine.sequence.settings import SequenceSettings
from elman_engine.sequence.training import train_sequence
from elman_engine.streaming import Calendar, Column, Panel


def warm_up() -> None:
    """Compile, or load from the cache, the float32 kernels of training and serving, by running both briefly."""
    values, slots = np.random.default_rng(0).normal(size=(200, 2)), np.zeros(1, np.int64)
    columns, one_column = (Column("y"), Column("x")), Panel.of([values[:, 0]])
    settings = ForecastSettings(h=2, max_steps=2, hidden_sizes=(8,))
    forecaster = train_forecaster(one_column, columns[:1], Calendar(3600), Roles("y"), settings).model
    states = forecaster.start(1)
    forecaster.absorb(states, slots, one_column)
    forecaster.advance(states, slots, one_column)
    forecaster.forecast(states, slots, np.array([[400, 401]]), None, [0.1, 0.5])
    train_sequence(Panel.of([values]), columns, ["x"], ["y"], SequenceSettings(max_steps=2))
