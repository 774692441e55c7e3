"""A stream's result is the same to the last bit however it is split or batched."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import elman_engine as ee
from elman_engine.product import matmul
from tests.engine import reference

quick = settings(max_examples=40, deadline=None, derandomize=True)


@quick
@given(
    sizes=st.lists(st.integers(1, 80), min_size=1, max_size=3),
    lengths=st.lists(st.sampled_from([0, 1, 2, 9, 40, 230]), min_size=1, max_size=60),
    activation=st.sampled_from(["tanh", "sigmoid", "relu"]),
    dtype=st.sampled_from(["float32", "float64"]),
)
def test_ragged_series_in_two_calls_equal_each_one_alone(sizes, lengths, activation, dtype):
    net, rng = ee.init(5, sizes, 0, activation, dtype=dtype), np.random.default_rng(0)
    series = [rng.normal(size=(n, 5)) for n in lengths]
    halves = zip(*(np.split(x, [rng.integers(len(x) + 1)]) for x in series), strict=True)
    hidden, slots, tops = np.zeros((99, sum(sizes)), dtype), rng.permutation(99)[: len(series)], []
    for half in halves:
        bounds = np.cumsum([0, *map(len, half)])
        tops.append(np.split(ee.stream(net, np.concatenate(half), bounds, hidden, slots), bounds[1:-1]))
    for x, slot, *parts in zip(series, slots, *tops, strict=True):
        alone = ee.forward(net, x[:, None])
        np.testing.assert_array_equal(np.concatenate(parts), alone.top[:, 0])
        np.testing.assert_array_equal(hidden[slot], alone.state[0])
    assert not np.delete(hidden, slots, axis=0).any()


@quick
@given(st.integers(0, 30), st.sampled_from([0, 1, 7, 64, 300]), st.integers(0, 150), st.booleans())
def test_a_product_is_right_and_ignores_the_other_rows(rows, depth, columns, add):
    rng = np.random.default_rng(0)
    a, b = rng.normal(size=(depth, rows)).astype("f").T, rng.normal(size=(depth, columns)).astype("f")
    framed = np.ones((rows + 1, columns + 20), "f")
    out = framed[:rows, :columns]
    matmul(a, b, out, add)
    np.testing.assert_allclose(out, a.astype(float) @ b + add, atol=1e-4)
    assert (framed[rows] == 1).all() and (framed[:, columns:] == 1).all()
    for i in range(rows):
        alone = np.ones((1, columns), "f")
        matmul(a[i : i + 1].copy(), b, alone, add)
        np.testing.assert_array_equal(alone[0], out[i])


@pytest.mark.parametrize("output", ["identity", "tanh", "sigmoid", "relu", "softmax"])
def test_predictions_follow_the_equations_and_carry_on_from_a_state(output):
    net, x = ee.init(3, [9, 20], 11, output_activation=output), np.random.default_rng(0).normal(size=(30, 4, 3))
    y, _ = ee.predict(net, x)
    np.testing.assert_allclose(y, reference.F[output](reference.logits(net, x)), atol=1e-6)
    np.testing.assert_array_equal(ee.predict(net, x[12:, :1], ee.predict(net, x[:12])[1][:1])[0], y[12:, :1])


def test_threads_can_share_a_network():
    net, inputs = ee.init(3, [40], 2), np.random.default_rng(0).normal(size=(24, 60, 50, 3))
    run = lambda x: ee.gradients(net, x, x[:, :, :2])[1].params.tobytes()  # noqa: E731
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(run, inputs)) == list(map(run, inputs))


@pytest.mark.parametrize("bounds", [[0, 2, 9], [1, 2, 4], [0, 5, 4], [0, 4]])
def test_bounds_that_do_not_fit_the_rows_are_refused(bounds):
    with pytest.raises(ee.InvalidInput):
        ee.stream(ee.init(1, [2], 0), np.zeros((4, 1)), np.array(bounds), np.zeros((2, 2), "f"), np.arange(2))
