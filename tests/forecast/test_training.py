import json
from collections import Counter

import numpy as np
import pytest

import elman_engine as ee
from elman_engine import weights
from elman_engine.forecast import examples, generated, seasons
from elman_engine.forecast.calibration import NORMAL_REACH, Calibration
from tests.forecast.series import daily_wave, fit, forecast

DAY = 86_400


def test_a_learnable_series_is_forecast_almost_to_its_noise(trained):
    metrics = trained.metrics
    assert metrics["mae"] < 1.1 * 0.3 * np.sqrt(2 / np.pi)
    assert metrics["beats_naive"] and metrics["beats_seasonal_naive"] and metrics["refitted"]
    assert not metrics["warnings"]
    json.dumps([metrics, trained.by_series, trained.settings], allow_nan=False)


def test_the_network_learns_what_no_expert_knows():
    values = [0.3]
    for _ in range(3000):
        values.append(3.9 * values[-1] * (1 - values[-1]))
    metrics = fit([np.array(values)], ee.Calendar(), h=1, hidden_sizes=(64,)).metrics
    assert metrics["mae"] < 0.25 * metrics["naive"]["mae"]


@pytest.mark.parametrize("constant", [0, 5, 1e12])
def test_a_constant_series_forecasts_that_constant(constant):
    result = fit([np.full(300, constant)])
    assert (forecast(result.model, [np.full(300, constant)]) == constant).all()
    assert result.metrics["mase"] is None and "is 0" in result.metrics["mase_reason"] and result.score == 0


@pytest.mark.parametrize("row", [10, 340, 399])
def test_zeros_and_one_huge_spike_stay_finite(row):
    values = np.zeros(400)
    values[row] = 1e15
    bands = forecast(ee.load(ee.save(fit([values]).model)), [values, values[: row + 1]])
    assert np.isfinite(bands).all() and (bands >= 0).all()


def test_series_of_any_size_are_as_accurate_as_on_one_scale():
    series = [daily_wave(400, seed=seed) for seed in range(4)]
    mixed = fit([values * scale for values, scale in zip(series, [1e-3, 1, 1e4, 1e9], strict=True)])
    expected = [entry["mase"] for entry in fit(series).by_series]
    assert [entry["mase"] for entry in mixed.by_series] == pytest.approx(expected, rel=0.01)


def test_short_and_empty_series_are_listed_and_left_out():
    result = fit([daily_wave(3), daily_wave(300), np.empty(0), np.full(50, np.nan), daily_wave(12)], max_steps=10)
    assert ["left_out" in entry for entry in result.by_series] == [True, False, True, True, False]
    assert (result.metrics["series_scored"], result.metrics["series_left_out"]) == (2, 3)


@pytest.mark.parametrize("steps", [1, 3, 9])
def test_a_table_of_a_few_rows_still_gives_a_forecast(steps):
    result = fit([daily_wave(steps)])
    assert np.isfinite(forecast(result.model, [daily_wave(steps)])).all()
    assert steps > 8 or "not scored" in result.metrics["warnings"][0]


def test_counts_get_no_negative_band_and_other_series_can():
    rng = np.random.default_rng(0)
    series = [*rng.poisson(0.4, (5, 400)), rng.normal(0, 1, 400)]
    lows = forecast(fit(series).model, series, [0.001])
    assert (lows[:5] == 0).all() and (lows[5] < -1).all()


def test_mse_forecasts_the_mean_and_the_default_the_median():
    series = list(10.0 * (np.random.default_rng(0).random((40, 400)) < 0.2))
    assert forecast(fit(series, loss="mse").model, series)[..., 1].mean() == pytest.approx(2, abs=0.3)
    assert forecast(fit(series).model, series)[..., 1].mean() < 0.3


def test_a_trend_is_carried_on():
    values = 0.5 * np.arange(126) + np.random.default_rng(0).normal(0, 0.3, 126)
    model = fit([values[:120]], ee.Calendar(365.2425 / 12 * DAY)).model
    np.testing.assert_allclose(forecast(model, [values[:120]])[0, :, 1], values[120:], atol=1)


def test_a_wild_learning_rate_fails_with_its_cause():
    with pytest.raises(ee.Diverged, match="learning_rate"):
        fit([daily_wave()], learning_rate=1e6)


def test_a_resumed_run_gives_the_same_model_as_does_its_reported_settings():
    series, saved = [daily_wave(500)], {}
    whole = fit(series, on_progress=lambda progress: saved.update({progress.step: progress.checkpoint()}))
    assert sorted(saved) == list(range(1, whole.metrics["steps"] + 1))
    for step in (7, generated.PRIOR_STEPS + 7, len(saved) - 3):
        assert ee.save(fit(series, resume=saved[step]).model) == ee.save(whole.model)
    assert ee.save(fit(series, **whole.settings).model) == ee.save(whole.model)
    assert ee.save(fit(series, seed=1).model) != ee.save(whole.model)


def phases_of(series, **settings):
    phases = Counter()
    fit(series, on_progress=lambda progress: phases.update([progress.phase]), early_stopping=False, **settings)
    return phases


def test_only_a_small_table_with_steps_to_spare_starts_on_generated_series(model):
    small = [daily_wave(100)]
    assert phases_of(small) == {"prior": 300, "holdout": 90, "refit": 90}
    assert phases_of(small, max_steps=100) == {"prior": 20, "holdout": 40, "refit": 40}
    assert phases_of(small, max_steps=80) == {"holdout": 40, "refit": 40}
    assert "prior" not in phases_of(small, init_from=model)
    assert "prior" not in phases_of([daily_wave(100, seed=seed) for seed in range(8)])


def test_a_short_random_walk_is_forecast_about_as_well_as_by_its_last_value():
    errors = []
    for seed in range(6):
        walk = 1000 + np.random.default_rng(seed).normal(size=600).cumsum()
        model = fit([walk[:60]], ee.Calendar(30.436875 * DAY), h=12).model
        metrics = ee.backtest(model, ee.Panel.of([walk]), first_origins=np.array([60])).metrics
        errors.append(metrics["mae"] / metrics["naive"]["mae"])
    assert np.mean(errors) < 1.15


@pytest.mark.parametrize(("cycles", "h"), [((), 1), ((2,), 3), ((7, 364), 28), ((1440, 10_080), 1000)])
def test_generated_series_are_finite_and_bounded_in_size(cycles, h):
    panel = generated.panel(cycles, h, 2, seed=h)
    assert len(panel) >= 4 and len(panel.clock) == len(panel.values) == panel.bounds[-1] <= generated.ROWS
    assert np.isfinite(panel.values[:, 0]).all() and np.isnan(panel.values[:, 1]).all()


def test_limits_on_steps_and_time_are_kept():
    assert fit([daily_wave()], max_steps=31, early_stopping=False).metrics["steps"] == 31
    hurried = fit([daily_wave()], max_steps=10**7, early_stopping=False, time_limit=0.2).metrics
    assert hurried["stopped"] == "time_limit" and hurried["refitted"]


def test_fine_tuning_starts_from_the_parent(model):
    series = [daily_wave(500, seed=9)]
    child = fit(series, init_from=model, max_steps=2, learning_rate=1e-9).model
    np.testing.assert_allclose(forecast(child, series, [0.5]), forecast(model, series, [0.5]), rtol=1e-5)
    with pytest.raises(ee.InvalidInput, match="h is 7"):
        fit(series, init_from=model, h=7)


def test_snapshots_are_bounded_for_large_data(monkeypatch):
    monkeypatch.setattr(examples, "SNAPSHOT_BYTES", 1)
    series = [daily_wave(3000, seed=seed) for seed in range(10)]
    assert fit(series, max_steps=100).metrics["beats_seasonal_naive"]


def test_statistics_do_not_depend_on_the_run(model):
    assert fit([daily_wave(60)], h=2, hidden_sizes=(4,), max_steps=2).model.statistics_key == model.statistics_key
    assert fit([daily_wave(60)], season_lengths=(24,), max_steps=2).model.statistics_key != model.statistics_key


@pytest.mark.parametrize(
    ("calendar", "steps", "expected"),
    [
        (ee.Calendar(60), 100, (60, 1440)),
        (ee.Calendar(900), 100, (96, 672)),
        (ee.Calendar(3600), 100, (24, 168)),
        (ee.Calendar(DAY), 300, (7,)),
        (ee.Calendar(DAY), 900, (7, 364)),
        (ee.Calendar(DAY, 5), 900, (5, 260)),
        (ee.Calendar(7 * DAY), 200, (52,)),
        (ee.Calendar(365.2425 / 4 * DAY), 40, (4,)),
        (ee.Calendar(365.2425 * DAY), 40, ()),
        (ee.Calendar(), 2000, ()),
    ],
)
def test_seasons_come_from_the_frequency(calendar, steps, expected):
    for seed in range(5):
        walk = np.random.default_rng(seed).normal(size=steps).cumsum()
        assert seasons.infer(ee.Panel.of([walk]), np.array([steps]), calendar) == expected


@pytest.mark.parametrize(("calendar", "expected"), [(ee.Calendar(), (37,)), (ee.Calendar(3600), (24, 37))])
def test_a_cycle_that_no_calendar_has_comes_from_the_data(calendar, expected):
    values = np.arange(2000) % 37 + np.random.default_rng(0).normal(0, 2, 2000)
    assert seasons.infer(ee.Panel.of([values]), np.array([2000]), calendar) == expected


def test_bands_from_few_rows_widen_with_the_step():
    errors = np.random.default_rng(0).normal(0, 1 / NORMAL_REACH, (200, 20, 12)).cumsum(axis=2)
    factors = np.median([Calibration.fit(rows, 20).steps for rows in errors], axis=0)
    assert factors[0] == pytest.approx(1, abs=0.1) and 0.5 * np.sqrt(12) < factors[-1] < np.sqrt(12)


def test_a_checkpoint_resumes_after_a_release_has_added_a_setting_and_changed_a_default():
    series, saved = [daily_wave(300)], {}
    whole = fit(series, input_noise=0.1, on_progress=lambda at: saved.update({at.step: at.checkpoint()}))
    arrays, metadata = weights.unpack(saved[20])
    del metadata["settings"]["patience"]
    assert ee.save(fit(series, resume=weights.pack(arrays, metadata)).model) == ee.save(whole.model)
    with pytest.raises(ee.InvalidInput, match="other features"):
        fit(series, resume=weights.pack(arrays, metadata | {"features_version": 2}))
