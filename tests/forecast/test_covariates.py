import numpy as np
import pytest

import elman_engine as ee
from tests.forecast.series import daily_wave, fit, forecast

Y, X = ee.Column("y"), ee.Column("x")
FUTURE = ee.Roles("y", futr_exog_list=("x",))


def driven(seed, steps=1500, slope=2):
    x = np.random.default_rng(100 + seed).normal(0, 1, steps)
    return np.column_stack([daily_wave(steps, seed=seed) + slope * x, 1000 + 50 * x])


@pytest.fixture(scope="module")
def priced():
    return fit([driven(0), driven(1, slope=-3)], columns=[Y, X], roles=FUTURE)


def test_a_known_future_column_is_used_whichever_way_it_acts(priced):
    assert all(entry["mae"] < 0.45 for entry in priced.by_series)
    assert priced.metrics["used_future_values"] and "known-future" in priced.metrics["warnings"][-1]


def test_a_step_reads_no_later_future_value(priced):
    rows = driven(2, 506)
    changed = np.concatenate([rows[:503], 2 * rows[503:]])
    first, second = (forecast(priced.model, [rows[:500]], future=table[None, 500:, 1:])[0] for table in (rows, changed))
    np.testing.assert_array_equal(first[:3], second[:3])
    assert (first[3:] != second[3:]).any(axis=1).all()


def test_unknown_future_values_widen_the_band(priced):
    series = np.array([driven(seed, 806) for seed in range(100)])
    bands, truth = forecast(priced.model, list(series[:, :800])), series[:, 800:, 0]
    assert np.mean((bands[..., 0] <= truth) & (truth <= bands[..., 2])) == pytest.approx(0.8, abs=0.1)


def test_a_past_column_that_leads_the_target_is_used():
    rows = driven(0, 4000)
    rows[:, 0] = np.roll(rows[:, 0], 2)
    errors = fit([rows], columns=[Y, X], roles=ee.Roles("y", hist_exog_list=("x",)), h=3).metrics["by_step"]["mae"]
    assert max(errors[:2]) < 0.5 * errors[2]


def test_labels_known_in_advance_are_used():
    labels = np.random.default_rng(0).integers(0, 3, 3000)
    rows = np.column_stack([labels, daily_wave(3000) + np.array([0, 4, -3])[labels]])
    assert fit([rows], columns=[ee.Column("x", ("a", "b", "c")), Y], roles=FUTURE).metrics["mae"] < 0.5


@pytest.mark.parametrize("column", [X, ee.Column("x", ("falls", "rises"))])
def test_a_static_column_is_used_and_remembered(column):
    rng = np.random.default_rng(0)
    series = [np.column_stack([np.cumsum(rng.normal(i % 2 - 0.5, 1, 24)), np.full(24, i % 2)]) for i in range(600)]
    model = fit(series, ee.Calendar(), [Y, column], ee.Roles("y", stat_exog_list=("x",))).model
    start = [0, 1, 0, -1, 0, 1, 0]
    falls, rises = forecast(model, [np.column_stack([start, [kind] + [np.nan] * 6]) for kind in (0, 1)])[:, -1, 1]
    assert rises - falls > 2


def test_a_column_with_two_roles_or_a_target_of_labels_is_refused():
    with pytest.raises(ee.InvalidInput, match='"x" has two roles'):
        fit([driven(0)], columns=[Y, X], roles=ee.Roles("y", ("x",), ("x",)))
    with pytest.raises(ee.InvalidInput, match="holds labels"):
        fit([np.zeros(20)], columns=[ee.Column("y", ("a",))])


def test_hourly_weather_beside_faster_readings_gives_much_the_same_forecast_in_any_mix():
    rng, steps = np.random.default_rng(0), np.arange(96 * 16)

    def meter():
        weather = np.convolve(rng.normal(0, 1, len(steps) + 60), np.hanning(61), "valid")
        return np.column_stack(
            [50 + 3 * np.sin(steps * np.pi / 48) + weather + rng.normal(0, 0.5, len(steps)), weather]
        )

    fine = np.array([meter() for _ in range(16)])
    hourly = fine.copy()
    hourly[:, steps % 4 > 0, 1] = np.nan
    for past in (fine[:, :-24], hourly[:, :-24]):
        model = fit(list(past), ee.Calendar(900), [Y, X], FUTURE, h=24, max_steps=200).model
        blind, *errors = (
            np.abs(forecast(model, list(past), future=future)[..., 1] - fine[:, -24:, 0]).mean()
            for future in (None, fine[:, -24:, 1:], hourly[:, -24:, 1:])
        )
        assert max(errors) < 0.4 * blind
