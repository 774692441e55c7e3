"""What the engine alone makes of a weight file, on fixed inputs."""

import numpy as np

import elman_engine as ee


def answers_of(data):
    model, steps = ee.load(data), np.arange(300)
    columns = [
        steps % len(column.categories) if column.categories else 5 + np.sin(steps * np.pi / 12 + i) + steps**2 % 7 / 10
        for i, column in enumerate(model.columns)
    ]
    values = np.column_stack(columns)
    values[100:110] = np.nan
    states, slots = model.start(1), np.arange(1)
    answers = {"last": model.advance(states, slots, ee.Panel.of([values]))[-3:].tolist()}
    if model.kind == "forecast":
        ahead = len(steps) + np.arange(model.h)
        answers["forecast"] = model.forecast(states, slots, ahead[None], None, [0.1, 0.5, 0.9]).tolist()
    return answers
