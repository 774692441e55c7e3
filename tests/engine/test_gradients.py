"""The kernels against finite differences and against the equations written out."""

import itertools

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import elman_engine as ee
from tests.engine import reference

HIDDEN = ["tanh", "sigmoid", "relu", "identity"]
HEADS = [
    *itertools.product([*HIDDEN, "softmax"], ["mse", "mae", "huber", "pinball"]),
    *itertools.product(["sigmoid", "softmax"], ["binary_cross_entropy", "cross_entropy"]),
]
KNOBS = {"quantile": reference.QUANTILE, "huber_delta": reference.DELTA}


def problem(net, rng, steps, batch, loss="mse"):
    """Inputs, targets of which some are missing, and a starting state."""
    sizes = net.architecture
    x, y = rng.normal(size=(steps, batch, sizes.n_inputs)), rng.random((steps, batch, sizes.n_outputs))
    missing = rng.random(y.shape[:2] if loss == "cross_entropy" else y.shape) < 0.2
    missing[-1, 0] = False
    y[missing] = np.nan
    return x, y, rng.uniform(-1, 1, (batch, sizes.state_size))


def assert_close(actual, expected, tolerance):
    np.testing.assert_allclose(actual, expected, rtol=0, atol=tolerance * max(np.abs(expected).max(), 0.01))


@pytest.mark.parametrize(("output", "loss"), HEADS)
def test_every_combination_matches_finite_differences_or_the_literal_sum(output, loss):
    rng = np.random.default_rng(0)
    for activation, biases, depth in itertools.product(HIDDEN, itertools.product([True, False], repeat=2), [1, 2, 3]):
        net = ee.init(2, [3, 4, 2][:depth], 3, activation, output, *biases, dtype="float64", seed=rng)
        x, y, state = problem(net, rng, 5, 2, loss)
        value, gradient = ee.gradients(net, x, y, loss, state=state, **KNOBS)
        assert value == pytest.approx(reference.mean_loss(net, x, y, loss, state), rel=1e-12)
        direction = net.with_named({name: rng.normal(size=w.shape) for name, w in net.named().items()}).params
        up, down = (
            reference.mean_loss(net.with_params(net.params + e * direction), x, y, loss, state) for e in (1e-7, -1e-7)
        )
        assert gradient.params @ direction == pytest.approx((up - down) / 2e-7, rel=1e-5, abs=1e-7)
        for k in (0, 2):
            gradient = ee.gradients(net, x, y, loss, k, state=state, **KNOBS)[1]
            assert_close(gradient.params, reference.literal_gradient(net, x, y, loss, k, state).params, 1e-6)


def test_each_weight_matches_its_own_finite_difference():
    net = ee.init(2, [3, 9], 2, dtype="float64")
    x, y, state = problem(net, np.random.default_rng(0), 6, 3)
    loss = lambda params: reference.mean_loss(net.with_params(params), x, y, "mse", state)  # noqa: E731
    differences = [(loss(net.params + e) - loss(net.params - e)) / 2e-6 for e in 1e-6 * np.eye(len(net.params))]
    assert_close(ee.gradients(net, x, y, state=state)[1].params, differences, 1e-7)


@settings(max_examples=30, deadline=None, derandomize=True)
@given(
    sizes=st.lists(st.integers(1, 70), min_size=1, max_size=3),
    ends=st.tuples(st.integers(1, 20), st.integers(1, 19)),
    steps=st.integers(1, 24),
    batch=st.one_of(st.integers(1, 13), st.sampled_from([33, 70, 130, 200])),
    k=st.one_of(st.none(), st.integers(0, 25)),
    activation=st.sampled_from(["tanh", "sigmoid", "identity"]),
    head=st.sampled_from([head for head in HEADS if head[0] != "relu" and head[1] not in ("mae", "pinball")]),
    dtype=st.sampled_from(["float32", "float64"]),
)
def test_any_shape_matches_the_literal_sum(sizes, ends, steps, batch, k, activation, head, dtype):
    net = ee.init(ends[0], sizes, ends[1] + 1, activation, head[0], dtype=dtype)
    x, y, state = problem(net, np.random.default_rng(0), steps, batch, head[1])
    value, gradient = ee.gradients(net, x, y, head[1], k, state=state, **KNOBS)
    expected = reference.literal_gradient(net, x, y, head[1], steps if k is None else k, state)
    assert value == pytest.approx(reference.mean_loss(net, x, y, head[1], state), rel=1e-5)
    assert_close(gradient.params, expected.params, 3e-5 if dtype == "float32" else 1e-6)


@pytest.mark.parametrize("k", [None, 0, 4])
def test_backward_from_the_top_layer_gives_the_hidden_part_of_the_gradient(k):
    net = ee.init(3, [11, 5], 2, dtype="float64")
    x, y, state = problem(net, np.random.default_rng(0), 40, 9)
    tape = ee.forward(net, x, state)
    dz = reference.dz_by_differences(net, tape.top @ net.w_out + net.c, y, "mse")
    expected = ee.gradients(net, x, y, "mse", k, state=state)[1]
    expected.w_out[:] = expected.c[:] = 0
    assert_close(ee.backward(net, tape, dz @ net.w_out.T, k).params, expected.params, 1e-7)


def test_series_of_unequal_length_act_as_if_run_apart():
    net, lengths = ee.init(2, [5], 1, dtype="float64"), [7, 3, 0]
    x, y = np.random.default_rng(0).normal(size=(2, 7, 3, 2))
    x[3:, 1], y = np.nan, y[:, :, :1]
    loss, gradient, state = ee.gradients(net, x, y, lengths=lengths, return_state=True)
    apart = [ee.gradients(net, x[:n, [i]], y[:n, [i]], return_state=True) for i, n in enumerate(lengths[:2])]
    assert loss == pytest.approx(0.7 * apart[0][0] + 0.3 * apart[1][0])
    assert_close(gradient.params, 0.7 * apart[0][1].params + 0.3 * apart[1][1].params, 1e-12)
    np.testing.assert_array_equal(state, [apart[0][2][0], apart[1][2][0], np.zeros(5)])


def test_a_mask_class_numbers_and_nan_say_the_same():
    net, rng = ee.init(2, [5], 3, output_activation="softmax"), np.random.default_rng(0)
    x, labels = rng.normal(size=(9, 4, 2)), rng.integers(-1, 3, (9, 4))
    by_number = ee.gradients(net, x, labels, "cross_entropy")
    by_mask = ee.gradients(net, x, np.eye(3)[labels], "cross_entropy", mask=labels >= 0)
    assert by_number[0] == by_mask[0]
    np.testing.assert_array_equal(by_number[1].params, by_mask[1].params)
    loss, gradient = ee.gradients(net, x, np.full((9, 4), -1), "cross_entropy")
    assert loss == 0 and not gradient.params.any()


def test_groups_of_classes_share_the_output_layer_with_numbers():
    net, rng = ee.init(2, [6], 15, class_outputs=[3, 10], dtype="float64"), np.random.default_rng(0)
    x = rng.normal(size=(5, 2, 2))
    y = np.dstack([rng.normal(size=(5, 2, 2)), *(np.eye(n)[rng.integers(n, size=(5, 2))] for n in (3, 10))])

    def loss(params):
        z = reference.logits(net.with_params(params), x)
        log_p = np.log(np.dstack([reference.softmax(z[..., 2:5]), reference.softmax(z[..., 5:])]))
        return (((z - y)[..., :2] ** 2).sum() - (y[..., 2:] * log_p).sum()) / (5 * 2 * 4)

    value, gradient = ee.gradients(net, x, y)
    assert value == pytest.approx(loss(net.params))
    differences = [(loss(net.params + e) - loss(net.params - e)) / 2e-6 for e in 1e-6 * np.eye(len(net.params))]
    assert_close(gradient.params, differences, 1e-7)


def test_each_output_can_have_its_own_quantile():
    net = ee.init(1, [4], 2, dtype="float64")
    gradient = ee.gradients(net, np.zeros((3, 1, 1)), np.full((3, 1, 2), 9), "pinball", quantile=[0.1, 0.9])[1]
    assert gradient.c == pytest.approx([-0.05, -0.45])


@pytest.mark.parametrize(
    ("output", "loss", "expected"), [("softmax", "cross_entropy", 1000), ("sigmoid", "binary_cross_entropy", 500)]
)
def test_cross_entropy_stays_exact_for_huge_logits(output, loss, expected):
    net = ee.init(1, [1], 2, output_activation=output)
    net.w_out[:], net.c[:] = 0, [500, -500]
    value, gradient = ee.gradients(net, [[[0]]], [[[0, 1]]], loss)
    assert value == pytest.approx(expected)
    assert gradient.c == pytest.approx([expected / 1000, -expected / 1000])


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("activation", ["tanh", "sigmoid"])
def test_activations_are_right_to_a_few_last_bits(activation, dtype):
    net = ee.init(1, [1], 0, activation, hidden_bias=False, dtype=dtype)
    net.layers[0].w_in[:] = 1
    a = np.concatenate([np.linspace(-40, 40, 100_001), np.geomspace(1e-30, 1e30, 1000)]).astype(dtype)
    h = ee.forward(net, a[None, :, None]).top.ravel()
    np.testing.assert_allclose(h, reference.F[activation](a.astype(float)), rtol=5 * np.finfo(dtype).eps)
    assert abs(h).max() == 1


@pytest.mark.parametrize("k", [None, 5])
def test_one_long_series_gives_the_same_gradient_as_a_batch_of_two_copies(k):
    net = ee.init(4, [200, 50], 3)
    x, y, _ = problem(net, np.random.default_rng(0), 500, 1)
    (loss, gradient), twice = ee.gradients(net, x, y, "mse", k), (x.repeat(2, axis=1), y.repeat(2, axis=1))
    expected_loss, expected = ee.gradients(net, *twice, "mse", k)
    assert loss == pytest.approx(expected_loss)
    assert_close(gradient.params, expected.params, 1e-5)


@pytest.mark.parametrize(("units", "steps", "batch"), [(48, 50, 101), (256, 300, 1)])
def test_the_result_does_not_depend_on_the_number_of_threads(units, steps, batch):
    net = ee.init(4, [units], 3)
    x, y, _ = problem(net, np.random.default_rng(0), steps, batch)
    results = []
    for threads in (1, 3, None):
        ee.set_threads(threads)
        loss, gradient = ee.gradients(net, x, y)
        results.append((loss, gradient.params.tobytes()))
    assert results[0] == results[1] == results[2]


X, Y = np.zeros((4, 2, 3)), np.zeros((4, 2, 1))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"x": X[:, :, :2]}, r"x has shape \(4, 2, 2\). Give it shape \(T, B, 3\)"),
        ({"y": Y[:3]}, r"y has shape \(3, 2, 1\)"),
        ({"x": X[:0], "y": Y[:0]}, "at least one step"),
        ({"x": X + np.array([0, np.inf, 0])}, r"x\[0, 0, 1\] is not a finite"),
        ({"x": X + np.nan}, "x.* is not a finite"),
        ({"y": Y - np.inf}, "y.* is not a finite"),
        ({"x": "text"}, "x is not an array"),
        ({"state": np.zeros((2, 4))}, "state has shape"),
        ({"lengths": [4, 5]}, "lengths must lie"),
        ({"mask": np.ones(4)}, "mask has shape"),
        ({"bptt_steps": -1}, "bptt_steps is -1"),
        ({"loss": "l2"}, "no loss 'l2'"),
        ({"loss": "cross_entropy"}, "needs probabilities"),
        ({"loss": "pinball", "quantile": 1}, "quantile must be"),
    ],
)
def test_bad_arguments_are_refused_by_name(change, message):
    with pytest.raises(ee.InvalidInput, match=message):
        ee.gradients(ee.init(3, [5], 1), **{"x": X, "y": Y} | change)


def test_overflow_is_an_error_and_never_a_nan():
    net = ee.init(1, [2], 1, "identity")
    net.layers[0].w_rec[:] = 10
    with pytest.raises(ee.Diverged, match="too large for float32"):
        ee.gradients(net, np.ones((100, 1, 1)), np.ones((100, 1, 1)))
