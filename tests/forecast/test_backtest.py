import numpy as np
import pytest

import elman_engine as ee
from elman_engine.forecast import training
from tests.forecast.series import daily_wave, fit, forecast


def test_scores_match_a_direct_calculation(model):
    values = daily_wave(600, seed=5)
    result = ee.backtest(model, ee.Panel.of([values]), first_origins=np.array([500]), n_windows=3, keep_forecasts=True)
    origins = [500, 547, 594]
    bands, rows = forecast(model, [values[:origin] for origin in origins]), np.add.outer(origins, np.arange(6))
    assert result.forecasts.origins.tolist() == origins
    np.testing.assert_allclose(result.forecasts.values, bands, atol=1e-5)
    truth, scale, metrics = values[rows], np.abs(values[24:500] - values[:476]).mean(), result.metrics
    errors, misses, levels = np.abs(truth - bands[..., 1]), truth[..., None] - bands, np.array([0.1, 0.5, 0.9])
    expected = {
        "mae": errors.mean(),
        "mase": errors.mean() / scale,
        "rmse": np.sqrt(np.mean(errors**2)),
        "smape": np.mean(200 * errors / (truth + bands[..., 1])),
        "pinball": np.mean(misses * (levels - (misses < 0))),
        "coverage": np.mean((misses[..., 0] >= 0) & (misses[..., 2] <= 0)),
    }
    assert {name: metrics[name] for name in expected} == pytest.approx(expected, rel=1e-4)
    assert metrics["by_step"]["mae"] == pytest.approx(errors.mean(axis=0), rel=1e-3)
    assert metrics["seasonal_naive"]["mae"] == pytest.approx(np.abs(truth - values[rows - 24]).mean())
    assert metrics["naive"]["mae"] == pytest.approx(np.abs(truth - values[rows[:, :1] - 1]).mean())
    assert result.by_series[0]["mase"] == metrics["mase"]


def test_backtests_of_parts_pool_into_that_of_the_whole(model):
    series = [daily_wave(300 + 70 * i, seed=i) * 10**i for i in range(3)] + [np.ones(200), np.ones(2)]
    whole = ee.backtest(model, ee.Panel.of(series), n_windows=5).metrics
    pooled = ee.pooled_metrics(
        [ee.backtest(model, ee.Panel.of(part), n_windows=5) for part in (series[:1], series[1:])]
    )
    by_step = pooled.pop("by_step")
    np.testing.assert_allclose(list(by_step.values()), list(whole.pop("by_step").values()), rtol=1e-5)
    assert pooled == {name: value and pytest.approx(value, rel=1e-5) for name, value in whole.items()}


def test_later_rows_change_no_earlier_backtest_forecast(monkeypatch):
    kept = []

    def keeping(*arguments, **options):
        kept.append(ee.backtest(*arguments, **options, keep_forecasts=True))
        return kept[-1]

    monkeypatch.setattr(training, "backtest", keeping)
    rows = np.column_stack([daily_wave(1000), daily_wave(1000, seed=1)])
    changed = np.concatenate([rows[:930], -50 * rows[930:]])
    for table in (rows, changed):
        fit([table], columns=[ee.Column("y"), ee.Column("x")], roles=ee.Roles("y", hist_exog_list=("x",)))
    first, second = (result.forecasts for result in kept)
    early = first.origins <= 930
    assert early.sum() > 20 and (first.values[~early] != second.values[~early]).any()
    np.testing.assert_array_equal(first.values[early], second.values[early])


def test_a_model_that_loses_says_so(model):
    steps = np.repeat(np.random.default_rng(0).normal(0, 1, 20), 50)
    metrics = ee.backtest(model, ee.Panel.of([steps])).metrics
    assert metrics["beats_naive"] is False and "repeating the last value" in metrics["warnings"][0]


def test_missing_rows_are_not_scored_and_no_window_is_no_error(model):
    values = daily_wave(500)
    values[::5] = np.nan
    assert ee.backtest(model, ee.Panel.of([values])).metrics["mae"] < 0.35
    none = ee.backtest(model, ee.Panel.of([values]), first_origins=np.array([500]), keep_forecasts=True)
    assert (none.metrics["n_windows"], none.metrics["mae"], len(none.forecasts.origins)) == (0, None, 0)
