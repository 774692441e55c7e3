from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import elman_engine as ee
from elman_engine.forecast.model import ANSWERS, PIECE
from tests.forecast.series import BAND, after, daily_wave, forecast

SCORE = ANSWERS.index("anomaly_score")


def answers(model, values):
    return model.advance(model.start(1), np.array([0]), ee.Panel.of([values]))


@settings(max_examples=20)
@given(st.lists(st.tuples(st.integers(0, 400), st.integers(0, 400)), max_size=5))
def test_any_split_and_batching_gives_the_same_bits(model, cuts):
    series = [daily_wave(400, seed=1), daily_wave(400, seed=2) * 1e3]
    series[0][100:130] = np.nan
    edges = np.sort([(0, 0), *cuts, (400, 400)], axis=0)
    states, slots, parts = model.start(5), np.array([3, 1]), []
    for starts, ends in pairwise(edges):
        rows = [np.arange(start, end) for start, end in zip(starts, ends, strict=True)]
        panel = ee.Panel.of([values[own] for values, own in zip(series, rows, strict=True)], rows)
        parts.append(np.split(model.advance(states, slots, panel), [len(rows[0])]))
    for i, values in enumerate(series):
        alone, _ = after(model, [values])
        np.testing.assert_array_equal(states.statistics[slots[i]], alone.statistics[0])
        np.testing.assert_array_equal(states.hidden[slots[i]], alone.hidden[0])
        np.testing.assert_array_equal(np.concatenate([part[i] for part in parts]), answers(model, values))
    together = model.forecast(states, slots, np.tile(np.arange(400, 406), (2, 1)), None, BAND)
    np.testing.assert_array_equal(together[1], forecast(model, series[1:])[0])


def test_each_row_is_answered_by_the_forecast_made_before_it(model):
    values = daily_wave(PIECE + 50)
    table = answers(model, values)
    for row in (1, 30, PIECE, PIECE + 49):
        np.testing.assert_array_equal(table[row, [1, 0, 2]], forecast(model, [values[:row]])[0, 0])
    np.testing.assert_array_equal(table[24:, ANSWERS.index("seasonal_naive")], values[:-24])
    assert np.isnan(table[0]).all()


def test_forecasting_changes_no_state_and_shorter_horizons_agree(model):
    states, slots = after(model, [daily_wave(300)])
    before, clock = states.statistics.copy(), np.arange(300, 306)[None]
    whole, part = model.forecast(states, slots, clock, None, BAND), model.forecast(states, slots, clock, None, BAND, 2)
    np.testing.assert_array_equal(part, whole[:, :2])
    np.testing.assert_array_equal(states.statistics, before)


@given(st.lists(st.floats(1e-9, 1 - 1e-9), min_size=1, max_size=8))
def test_quantiles_are_nested_and_do_not_depend_on_each_other(model, quantiles):
    values = [daily_wave(60)]
    bands = forecast(model, values, sorted(quantiles))
    assert (np.diff(bands) >= 0).all()
    np.testing.assert_array_equal(bands[..., -1:], forecast(model, values, [max(quantiles)]))


@pytest.mark.parametrize("level", [0.5, 0.8, 0.95])
def test_bands_hold_their_level_on_new_series(model, level):
    series = [daily_wave(1506, seed=seed) for seed in range(10, 310)]
    bands = forecast(model, [values[:-6] for values in series], [0.5 - level / 2, 0.5 + level / 2])
    truth = np.array(series)[:, -6:]
    assert np.mean((bands[..., 0] <= truth) & (truth <= bands[..., 1])) == pytest.approx(level, abs=0.04)


def test_a_new_stream_works_at_once_on_its_own_scale(model):
    states, slots = after(model, [np.full(3, np.nan), daily_wave(5), daily_wave(100)])
    assert model.seen(states, slots).tolist() == [0, 5, 100]
    assert model.warming_up(states, slots).tolist() == [True, True, False]
    assert np.isnan(forecast(model, [np.full(3, np.nan)])).all()
    for steps in (1, 2, 5, 30, 200):
        small, large = forecast(model, [daily_wave(steps), 1e9 * daily_wave(steps)])
        np.testing.assert_allclose(large, 1e9 * small, rtol=1e-5)


def test_history_older_than_the_stated_steps_does_not_show(model):
    values = daily_wave(model.history_steps + 20_000)
    values[:20_000] = 5 + 1.5 * np.roll(values[:20_000], 7)
    clock = np.arange(len(values))
    whole, tail = forecast(model, [values, values[20_000:]], clocks=[clock, clock[20_000:]])
    np.testing.assert_allclose(tail, whole, atol=1e-4 * values[20_000:].std())


def test_the_network_needs_only_its_warm_up(model):
    values, states, slots = daily_wave(1000), model.start(1), np.array([0])
    model.absorb(states, slots, ee.Panel.of([values]), np.array([1000 - model.warmup_steps]))
    warmed = model.forecast(states, slots, np.arange(1000, 1006)[None], None, BAND)
    assert model.warmup_steps < 512
    np.testing.assert_allclose(warmed, forecast(model, [values]), atol=1e-5)


@pytest.mark.parametrize("past", ["old", "gap", "spike"])
def test_age_gaps_and_spikes_leave_no_mark(model, past):
    values = daily_wave(1_000_000 if past == "old" else 12_000, noise=0.3)
    if past == "gap":
        values[1000:-200] = np.nan
    if past == "spike":
        values[1000] = 1e6
    states, slots = model.start(1), np.array([0])
    model.absorb(states, slots, ee.Panel.of([values[:-150]]), np.array([len(values) - 700]))
    last = ee.Panel.of([values[-150:]], [np.arange(len(values) - 150, len(values))])
    assert np.abs(model.advance(states, slots, last)[:, 0] - values[-150:]).mean() < 0.3


@pytest.mark.parametrize("shift", [1, -1])
def test_forecasts_follow_local_time_when_the_clocks_change(model, shift):
    clock = np.arange(1006) + shift * (np.arange(1006) >= 995)
    values = 10 + 8 * (clock % 24 == 18) + np.random.default_rng(0).normal(0, 0.3, 1006)
    assert (clock[1000:] % 24 == 18).any()
    np.testing.assert_allclose(
        forecast(model, [values[:1000]], clocks=[clock[:1000]])[0, :, 1], values[1000:], atol=1.5
    )


def test_anomalies_are_flagged_and_clean_readings_are_not(model):
    values = daily_wave(30_000, seed=7)
    values[20_000] += 2.5  # well inside the series' range
    flagged = np.flatnonzero(answers(model, values)[:, SCORE] > model.anomaly_threshold)
    assert 20_000 in flagged and len(flagged) < 15


def test_a_saved_model_forecasts_the_same(model):
    copy, values = ee.load(ee.save(model)), [daily_wave(200)]
    np.testing.assert_array_equal(forecast(copy, values), forecast(model, values))
    assert (copy.statistics_key, copy.warmup_steps) == (model.statistics_key, model.warmup_steps)


@pytest.mark.parametrize("name", ["readout.heads", "covariates", "bands.shape"])
def test_arrays_of_the_wrong_shape_are_refused(model, name):
    arrays, metadata = model.to_arrays()
    with pytest.raises(ee.InvalidInput, match=name):
        ee.Forecaster.from_arrays(arrays | {name: arrays[name][1:]}, metadata)


def test_arguments_that_do_not_fit_are_refused(model):
    states, panel, clock = model.start(2), ee.Panel.of([daily_wave(5)]), np.arange(6)[None]
    for call in (
        lambda: model.absorb(states, np.array([2]), panel),
        lambda: model.absorb(states, np.array([0, 1]), panel),
        lambda: model.advance(states, np.array([0]), ee.Panel.of([np.ones((5, 2))])),
        lambda: model.advance(states, np.array([0]), ee.Panel(panel.values, panel.clock, np.array([0, 9]))),
        lambda: model.forecast(states, np.array([0]), clock[:, :3], None, BAND),
        lambda: model.forecast(states, np.array([0]), clock, None, [1.0]),
        lambda: model.forecast(ee.States(states.statistics[:, 1:], states.hidden), np.array([0]), clock, None, BAND),
    ):
        with pytest.raises(ee.InvalidInput):
            call()


def test_one_glitch_hardly_moves_the_forecast_but_a_shift_does(model):
    values, steps = daily_wave(1000), np.arange(1000)
    usual, glitch, shift = forecast(model, [values, values - 1e4 * (steps == 978), values + 50 * (steps > 900)], [0.5])
    np.testing.assert_allclose(glitch, usual, atol=0.3)
    np.testing.assert_allclose(shift, usual + 50, atol=0.3)


@pytest.mark.parametrize("jump", [-5, 5, 1e4])
def test_a_jump_in_level_is_followed_in_full_after_one_season_and_leaves_no_mark(model, jump):
    values = daily_wave(1400)
    ends = range(1025, 1400, 25)
    usual = forecast(model, [values[:end] for end in ends])
    moved = forecast(model, [(values + jump * (np.arange(1400) >= 1000))[:end] for end in ends])
    np.testing.assert_allclose(moved - jump, usual, atol=0.4)


def test_statistics_do_not_depend_on_the_threads(model):
    series, slots = [daily_wave(9000, seed=seed) for seed in range(7)], np.arange(7)[::-1]
    together = model.start(7)
    model.absorb(together, slots, ee.Panel.of(series), np.full(7, 8990))
    np.testing.assert_array_equal(together.statistics[slots], after(model, series)[0].statistics)
