"""What `features_version` 1 means. A failure here is a broken promise: see docs/engine.md, and keep the numbers."""

import numpy as np
import pytest

import elman_engine as ee
from elman_engine import weights

STEPS, H = 700, 5
NETWORK = {"hidden_sizes": [4], "n_outputs": 0, "activation": "tanh", "output_activation": "identity"}
NETWORK |= {"hidden_bias": True, "output_bias": True, "dtype": "float32", "class_outputs": []}
CATEGORIES = {"y": None, "past": None, "weather": None, "day": ["work", "rest"], "site": ["a", "b", "c"]}
ROLES = {"target_col": "y", "hist_exog_list": ["past"], "futr_exog_list": ["weather", "day"]}
# By seasons: the inputs, the candidates, the forecasts, and the mean of each answer.
RECORDED = {
    (): (
        63,
        18,
        [74.63564, 79.50025, 83.01055, 73.65669, 79.98068, 84.54407],
        [37.83188, 35.04646, 40.88816, 37.48108, 2.070019, 1.365385],
    ),
    (12,): (
        83,
        22,
        [79.80024, 81.26776, 82.31052, 79.39206, 81.29984, 82.65541],
        [36.86727, 35.67897, 38.58467, 36.88042, 1.373565, 1.471168],
    ),
    (6, 42): (
        80,
        27,
        [79.53341, 81.25274, 82.2701, 79.13615, 81.37128, 82.69384],
        [37.5029, 36.47722, 39.04679, 37.23336, 1.176931, 1.216746],
    ),
}


def scatter(*shape):
    """Numbers within ±1 that depend on no library's generator."""
    return (np.arange(np.prod(shape)) ** 2 * 7919 % 1009 / 504.5 - 1).reshape(shape)


def weight_file(seasons, inputs, candidates):
    shapes = {"layers.0.W_in": (inputs, 4), "layers.0.W_rec": (4, 4), "layers.0.b": (4,)}
    shapes |= {"readout.heads": (4, 4 * (candidates + 2) + H), "readout.shortcut": (inputs, H)}
    shapes["readout.constants"] = candidates + 3, H
    arrays = {name: np.float32(0.2 * scatter(*shape)) for name, shape in shapes.items()}
    arrays |= {"bands.steps": np.linspace(1, 2, H), "bands.shape": np.outer([1, 1.2], np.arange(16) / 8)}
    arrays["covariates"] = np.array([[0.1, 3, 0, 0, 0, 0], [0.5, 2, 1, 1, 1, 1], [0, 0, 1, 1, 1, 1]])
    model = {"features_version": 1, "h": H, "seasons": list(seasons), "roles": ROLES | {"stat_exog_list": ["site"]}}
    model["columns"] = [{"name": name, "categories": labels} for name, labels in CATEGORIES.items()]
    model |= {"calendar": {"step_seconds": 3600, "days_per_week": None}, "network": NETWORK | {"n_inputs": inputs}}
    model |= {"floored": True, "warmup_steps": 20, "members": 1, "loss": "quantile", "hold_steps": 2}
    model |= {"blind_widening": 0.3, "year_steps": 300}
    return weights.pack(arrays, {"kind": "forecast", "model": model, "extra": {}})


def eventful_rows():
    """A trend and two seasons, with zeros, a glitch, a gap, a jump, a negative value and two changes of clocks."""
    t, noise = np.arange(STEPS + H), scatter(STEPS + H, 3)
    weather, rest = 3 + 2 * np.sin(t / 9), t % 97 < 6
    y = 10 + t / 100 + 3 * np.sin(t * np.pi / 3) + (t % 42 < 12) + weather / 4 - rest + noise[:, 0] + 60 * (t >= 430)
    y[40:43], y[200], y[250:270], y[600] = 0, 500, np.nan, -1
    weather[(t % 3 > 0) & (t > 300)] = noise[100:120, 1] = np.nan
    return np.column_stack([y, noise[:, 1], weather, rest, 0 * t + 2]), t + (t > 150) - (t > 520)


def answers(seasons, inputs, candidates):
    model, (rows, clock) = ee.load(weight_file(seasons, inputs, candidates)), eventful_rows()
    states, slots = model.start(1), np.array([0])
    table = model.advance(states, slots, ee.Panel.of([rows[:STEPS]], [clock[:STEPS]]))
    ahead = [
        model.forecast(states, slots, clock[None, STEPS:], future, [0.03, 0.5, 0.75])[0, -1]
        for future in (rows[None, STEPS:, 2:4], None)
    ]
    return np.concatenate(ahead), np.nanmean(table, axis=0)


@pytest.mark.parametrize("seasons", RECORDED, ids=str)
def test_a_file_of_version_1_gives_the_recorded_answers(seasons):
    *sizes, forecasts, means = RECORDED[seasons]
    np.testing.assert_allclose(np.concatenate(answers(seasons, *sizes)), forecasts + means, rtol=2e-5)
