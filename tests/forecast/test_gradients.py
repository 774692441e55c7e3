from dataclasses import replace

import numpy as np
import pytest

import elman_engine as ee
from elman_engine.forecast import preparation
from elman_engine.forecast.ensemble import Ensemble
from elman_engine.forecast.examples import Batch, Windows
from elman_engine.forecast.layout import Layout
from tests.forecast.series import after, daily_wave


def ensemble_and_batch(**settings):
    rng, layout = np.random.default_rng(0), Layout((4,), (ee.Column("y"),), ee.Roles("y"))
    chosen = ee.ForecastSettings(h=5, hidden_sizes=(4, 3), members=2, dtype="float64", **settings)
    ensemble = Ensemble.of(layout, chosen)
    params = ensemble.start(None)
    targets = np.where(rng.random((6, 5)) < 0.2, np.nan, rng.normal(size=(6, 5)))
    options = rng.uniform(0.2, 1, (6, layout.n_candidates + 1, 5))
    batch = Batch(rng.normal(size=(6, 3, layout.n_inputs)), options, targets, rng.random(6), np.array([2, 5]))
    return ensemble, params + rng.normal(0, 0.1, params.shape), batch


@pytest.mark.parametrize("loss", ["quantile", "mse", "huber"])
def test_gradient_matches_finite_differences(loss):
    ensemble, params, batch = ensemble_and_batch(loss=loss)

    def at(point):
        return ensemble.gradient(point, batch, np.random.default_rng(1))

    chosen = np.random.default_rng(2).choice(len(params), 400, replace=False)
    steps = 1e-6 * np.eye(len(params))[chosen]
    measured = [(at(params + step)[0] - at(params - step)[0]) / 2e-6 for step in steps]
    np.testing.assert_allclose(at(params)[1][chosen], measured, rtol=1e-4, atol=1e-7)


def test_merged_network_forecasts_as_its_members_do():
    ensemble, params, batch = ensemble_and_batch()
    network, readout = ensemble.merged(params)
    top = batch.at_origins(ee.forward(network, batch.x).top)
    centre = readout.forward(top, batch.at_origins(batch.x), batch.options)[:, 0]
    own = [ensemble.predict(member, batch)[:, 0] for member in np.split(params, 2)]
    np.testing.assert_allclose(centre, np.mean(own, axis=0), rtol=1e-9)


def test_training_windows_see_what_serving_sees(model):
    values = daily_wave(400)
    values[[5, 200, 201, 399]] = np.nan
    panel, _ = preparation.select(ee.Panel.of([values]), model.columns, model.roles)
    windows = Windows(panel, model.layout, model.fitted, model.h, "float32")
    batch = windows.replay(model.start(1).statistics, np.array([[0, 0, 0, 0, 400]]), np.array([389]))
    top = batch.at_origins(ee.forward(model.network, batch.x).top)
    centre = model.readout.forward(top, batch.at_origins(batch.x), batch.options)[0, 0]
    served = model.forecast(*after(model, [values[:390]]), np.arange(390, 396)[None], None, [0.5])[0, :, 0]
    np.testing.assert_allclose((batch.targets[0] - centre) * batch.weights[0], values[390:396] - served, atol=1e-5)


def test_trace_and_memory_profile_follow_the_forecast_error(model):
    panel = ee.Panel.of([daily_wave(300)])
    trace = model.trace(panel, bptt_steps=2)
    assert {node.step for node in trace.nodes if node.name == "x"} == {291, 292, 293}
    profile = model.memory_profile(panel, max_lag=20)
    assert len(profile) == 21 and 0 < profile[20] < profile[0]
    with pytest.raises(ee.InvalidInput, match="three values"):
        model.trace(replace(panel, values=panel.values * np.nan))
