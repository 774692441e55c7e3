from dataclasses import replace

import numpy as np
import pytest

import elman_engine as ee
from tests.engine import reference

XY = ee.Column("x"), ee.Column("y")
MIXED = ee.Column("u"), ee.Column("mode", ("off", "on")), ee.Column("side", ("down", "flat", "up")), ee.Column("level")


def train(*series, columns=XY, inputs=1, init_from=None, resume=None, on_progress=None, **settings):
    names = [column.name for column in columns]
    hooks = {"init_from": init_from, "resume": resume, "on_progress": on_progress}
    panel, settings = ee.Panel.of(series), ee.SequenceSettings(**settings)
    return ee.train_sequence(panel, columns, names[:inputs], names[inputs:], settings, **hooks)


def lagged(lag, rows=3000):
    x = np.random.default_rng(0).normal(size=rows + lag)
    return np.column_stack([x[lag:], x[:rows]])


def mixed_rows(rows, seed):
    rng = np.random.default_rng(seed)
    u, mode = rng.normal(size=rows + 1), rng.integers(2, size=rows)
    values = np.column_stack([1e4 + 50 * u[1:], mode, np.digitize(u[:-1], [-0.5, 0.5]), 7e6 + 1e3 * (u[:-1] + mode)])
    return np.where(rng.random(values.shape) < [0.01, 0.005, 0.2, 0.2], np.nan, values)


@pytest.fixture(scope="module")
def mixed():
    return train(mixed_rows(2000, 0), mixed_rows(900, 1), mixed_rows(0, 2), columns=MIXED, inputs=2, max_steps=500)


def xor_stream(triples, seed):
    bits = np.random.default_rng(seed).integers(2, size=(triples, 3))
    bits[:, 2] = bits[:, 0] ^ bits[:, 1]
    return np.column_stack([bits.ravel()[:-1], bits.ravel()[1:]])


@pytest.mark.parametrize("loss", ["mse", "binary_cross_entropy", "cross_entropy"])
def test_temporal_xor_is_learnt_and_the_random_bits_are_not(loss):
    model, fresh = train(xor_stream(1000, 0), loss=loss).model, xor_stream(3000, 1)
    answers = model.describe(model.predict(ee.Panel.of([fresh[:, 0]])).answers)["outputs"]["y"]
    right = np.round(answers) == fresh[:, 1]
    assert right[1::3].mean() >= 0.99
    assert 0.46 < right[0::3].mean() < 0.54 and 0.46 < right[2::3].mean() < 0.54


def test_only_errors_that_travel_far_enough_learn_a_lag_of_ten():
    scores = {k: train(lagged(10), bptt_steps=k, max_steps=1000).score for k in (0, 3, 10, None)}
    assert max(scores[10], scores[None]) < 0.2 and min(scores[0], scores[3]) > 0.6


def test_a_textbook_step_can_be_checked_by_hand():
    weights = {"layers": [{"W_in": [[0.5]], "W_rec": [[0.25]]}], "W_out": [[2.0]]}
    plain = {"hidden_sizes": [1], "activation": "identity", "hidden_bias": False, "output_bias": False}
    trained = train(np.array([[2, 1], [4, 4]]), preset="textbook", max_steps=1, initial_weights=weights, **plain)
    # h = (1, 2.25), y = (2, 4.5), dz = (1, 0.5), d = (2.25, 1)
    after = {"W_in": [[0.5 - 0.1 * (2 * 2.25 + 4 * 1)]], "W_rec": [[0.25 - 0.1 * 1 * 1]]}
    assert trained.model.weights_json() == {"layers": [after], "W_out": [[2 - 0.1 * (1 * 1 + 2.25 * 0.5)]]}
    assert trained.metrics["held_out"] is False


@pytest.mark.parametrize("k", [0, 2, None])
def test_updates_after_each_sample_use_the_last_k_states_as_they_were(k):
    series = [lagged(1, 7), lagged(2, 4)]
    series[0][3, 1] = np.nan
    net = ee.init(1, [3], 1, dtype="float64")
    trained = train(*series, preset="textbook", update="sample", bptt_steps=k, hidden_sizes=[3], max_steps=20)
    (w_in, w_rec, b), w_out, c = net.layers[0], net.w_out, net.c
    for rows in series * 2:
        h = [np.zeros(3)]
        for t, (x, target) in enumerate(rows):
            h.append(np.tanh(x * w_in[0] + h[-1] @ w_rec + b))
            if np.isnan(target):
                continue
            dz, step = 2 * (h[-1] @ w_out + c - target), net.with_params(0 * net.params)
            step.w_out[:], step.c[:], dh = np.outer(h[-1], dz), dz, w_out @ dz
            for s in range(t, -1 if k is None else max(t - k, 0) - 1, -1):
                d = dh * (1 - h[s + 1] ** 2)
                for part, source in zip(step.layers[0], ([[rows[s, 0]]], h[s][:, None], 1), strict=True):
                    part += source * d
                dh = w_rec @ d
            net.params[:] -= 0.1 * step.params
    np.testing.assert_allclose(trained.model.network.params, net.params, atol=1e-12)


def test_k_step_errors_cross_the_cuts_between_windows():
    rows, rate = lagged(1, 12), 1e-7
    trained = train(rows, preset="textbook", window=4, bptt_steps=6, hidden_sizes=[3], max_steps=3, learning_rate=rate)
    net = ee.init(1, [3], 1, dtype="float64")
    expected = reference.literal_gradient(net, rows[:, None, :1], rows[:, None, 1:], "mse", 6).params
    np.testing.assert_allclose((net.params - trained.model.network.params) / (3 * rate), expected, atol=1e-5)


@pytest.mark.parametrize("settings", [{"bptt_steps": 3}, {"update": "sample", "optimizer": "momentum"}])
def test_the_same_seed_gives_the_same_model_also_across_a_resume(settings):
    checkpoints, series = {}, [lagged(1, 400), lagged(1, 90)]
    keep = lambda at: at.step % 55 == 0 and checkpoints.update({at.step: at.checkpoint()})  # noqa: E731
    whole = train(*series, max_steps=110, on_progress=keep, **settings)
    for resume in (None, checkpoints[55], checkpoints[110]):
        assert ee.save(train(*series, max_steps=110, resume=resume, **settings).model) == ee.save(whole.model)
    assert ee.save(train(*series, **whole.settings).model) == ee.save(whole.model)
    assert ee.save(train(*series, max_steps=110, seed=1, **settings).model) != ee.save(whole.model)


def test_numbers_and_labels_are_learnt_together_through_missing_values(mixed):
    side, level = mixed.metrics["outputs"].values()
    assert side["accuracy"] > 0.9 > 0.5 > side["baseline"]["accuracy"]
    assert level["rmse"] < 0.25 * level["baseline"]["rmse"]
    assert [entry["score"] is None for entry in mixed.by_series] == [False, False, True]
    assert mixed.model.answer_names == ("side=down", "side=flat", "side=up", "level")
    reply = mixed.model.describe(
        mixed.model.predict(ee.Panel.of([np.array([[1e4, 0], [1e4, 1], [10_050, 0], [1e4, 1]])])).answers[3:]
    )
    assert reply["outputs"] == {"side": ["up"], "level": [pytest.approx(7_002_000, abs=300)]}
    assert sum(p for (p,) in reply["probabilities"]["side"].values()) == pytest.approx(1)


def test_streaming_row_by_row_equals_one_call_and_survives_a_save(mixed):
    rows, model = mixed_rows(120, 5)[:, :2], ee.load(ee.save(mixed.model))
    rows[20:70, 0] = np.nan
    states = model.start(3)
    answers = [model.advance(states, np.array([2, 0]), ee.Panel.of([row[None], rows[:2]]))[0] for row in rows]
    whole = mixed.model.predict(ee.Panel.of([rows]))
    np.testing.assert_array_equal(answers, whole.answers)
    np.testing.assert_array_equal(states.hidden[2], whole.hidden[-1])


def test_rows_before_the_warm_up_do_not_show(mixed):
    model, panel, slots = mixed.model, ee.Panel.of([mixed_rows(1000, 5)[:, :2]]), np.array([0])
    whole, short = model.start(1), model.start(1)
    model.absorb(whole, slots, panel)
    model.absorb(short, slots, panel, np.array([1000 - model.warmup_steps]))
    assert model.warmup_steps < 500
    np.testing.assert_array_equal(short.statistics, whole.statistics)
    np.testing.assert_allclose(short.hidden, whole.hidden, atol=1e-5)


def test_held_out_targets_never_reach_the_weights():
    rows, changed = lagged(1, 500), lagged(1, 500)
    changed[450:] *= 1000
    first, second = train(rows, max_steps=100), train(changed, max_steps=100)
    np.testing.assert_array_equal(first.model.network.params, second.model.network.params)
    assert first.score == first.model.score(ee.Panel.of([rows]), np.array([450])) != second.score


def test_short_series_with_one_label_at_the_end_are_held_out_whole():
    series = np.random.default_rng(0).normal(size=(1500, 12, 2))
    series[:, :, 1] = np.nan
    series[:, -1, 1] = series[:, 7, 0] > 0
    trained = train(*series, columns=(XY[0], ee.Column("y", ("no", "yes"))), loss="binary_cross_entropy", max_steps=400)
    assert trained.metrics["outputs"]["y"]["rows"] == 150 and trained.metrics["outputs"]["y"]["accuracy"] > 0.85
    assert trained.model.network.architecture.n_outputs == 1


@pytest.mark.parametrize("output", ["identity", "tanh", "sigmoid", "relu"])
@pytest.mark.parametrize("size", [1e-6, 1e12])
def test_any_output_activation_fits_targets_of_any_size(output, size):
    assert train(size * (lagged(1, 800) + 3), output_activation=output, max_steps=300).score < 0.2


@pytest.mark.parametrize("value", [0, 5, 1e12])
def test_a_constant_target_is_answered_with_that_constant(value):
    model = train(np.column_stack([np.arange(50), np.full(50, value)]), max_steps=50).model
    assert model.predict(ee.Panel.of([np.arange(5.0)])).answers == pytest.approx(value, rel=1e-6, abs=1e-6)


def test_fine_tuning_starts_from_the_parent(mixed):
    options = {"columns": MIXED, "inputs": 2, "init_from": mixed.model}
    child = train(mixed_rows(500, 7), max_steps=1, learning_rate=1e-9, **options).model
    np.testing.assert_allclose(child.network.params, mixed.model.network.params, atol=1e-7)
    with pytest.raises(ee.InvalidInput, match=r"hidden_sizes: the model in init_from has \(32,\)"):
        train(mixed_rows(500, 7), hidden_sizes=[8], **options)
    with pytest.raises(ee.InvalidInput, match='other labels for column "mode"'):
        train(
            mixed_rows(500, 7),
            **options | {"columns": (MIXED[0], replace(MIXED[1], categories=("a", "b")), *MIXED[2:])},
        )


@pytest.mark.parametrize(
    ("rows", "settings", "message"),
    [
        (lagged(1), {"loss": "cross_entropy"}, '"y" cannot be read as classes'),
        (lagged(1), {"loss": "binary_cross_entropy"}, "needs 0 to 1"),
        (lagged(1) * [1, np.nan], {}, "have no values"),
        (lagged(1) * [np.nan, 1], {}, '"x" has no value'),
        (lagged(1) * [np.inf, 1], {}, '"x" holds a value beyond'),
        (lagged(1), {"initial_weights": {"layers": [{"W_in": [[1]]}]}}, r'"layers.0.W_in" have shape \(1, 1\)'),
        (lagged(1), {"initial_weights": {"layers": [], "V": 1}}, 'no weights "V"'),
        (lagged(1), {"batch_size": 4096, "window": 2000, "hidden_sizes": [256]}, "Lower window"),
    ],
)
def test_a_job_that_cannot_work_is_refused_by_name(rows, settings, message):
    with pytest.raises(ee.InvalidInput, match=message):
        train(rows, **settings)


def test_a_huge_learning_rate_fails_with_the_cause():
    with pytest.raises(ee.Diverged, match="learning_rate"):
        train(lagged(1), learning_rate=1e6)
