import json

import numpy as np
import pytest

import elman_engine as ee
from elman_engine.tracing import profile_hidden
from tests.engine import reference

X, Y = np.random.default_rng(0).random((2, 9, 3))


@pytest.mark.parametrize("k", [None, 0, 3])
@pytest.mark.parametrize("sizes", [[4], [4, 9, 2]])
@pytest.mark.parametrize(("output", "loss", "bias"), [("tanh", "mse", True), ("softmax", "cross_entropy", False)])
def test_the_weight_leaves_add_up_to_the_gradient(k, sizes, output, loss, bias):
    net = ee.init(3, sizes, 3, "tanh", output, bias, bias, dtype="float64")
    sums, losses = dict.fromkeys(net.named(), 0), []
    for step in range(9):
        trace = json.loads(json.dumps(ee.trace(net, X, Y, step, k, loss).to_json(), allow_nan=False))
        ids = [node["id"] for node in trace["nodes"]]
        assert len(set(ids)) == len(ids)
        assert {child for node in trace["nodes"] for child in node["children"]} == set(ids[1:])
        losses.append(trace["loss"])
        for node in trace["nodes"]:
            name = node["name"] if node["layer"] is None else f"layers.{node['layer']}.{node['name']}"
            if name in sums:
                sums[name] += np.array(node["gradient"]) / 9
    value, gradient = ee.gradients(net, X[:, None], Y[:, None], loss, k)
    assert np.mean(losses) == pytest.approx(value)
    np.testing.assert_allclose(net.with_named(sums).params, gradient.params, atol=1e-13)


def test_the_other_nodes_hold_their_values_and_derivatives():
    net = ee.init(3, [4, 2], 3, output_activation="sigmoid", dtype="float64")
    nodes = {node.id: node for node in ee.trace(net, X, Y, 5).nodes}

    def loss(x, state):
        return reference.loss_terms(net, reference.logits(net, x[:, None], state[None])[-1, 0], Y[5], "mse").mean()

    state, x = np.concatenate([nodes["h0[-1]"].value, nodes["h1[-1]"].value]), X[:6]
    by_state = [(loss(x, state + e) - loss(x, state - e)) / 2e-6 for e in 1e-6 * np.eye(6)]
    by_input = [(loss(x + e, state) - loss(x - e, state)) / 2e-6 for e in 1e-6 * np.eye(18).reshape(18, 6, 3)]
    np.testing.assert_allclose([*nodes["h0[-1]"].gradient, *nodes["h1[-1]"].gradient], by_state, atol=1e-9)
    np.testing.assert_allclose(np.ravel([nodes[f"x[{t}]"].gradient for t in range(6)]), by_input, atol=1e-9)
    np.testing.assert_allclose(nodes["y[5]"].gradient, 2 * (nodes["y[5]"].value - Y[5]) / 3)
    for name in ("0[3]", "1[3]", "0[5]", "1[5]"):
        a, h = nodes["a" + name], nodes["h" + name]
        np.testing.assert_allclose([np.tanh(a.value), a.gradient], [h.value, h.gradient * (1 - h.value**2)])


def test_graphviz_text_has_every_node_and_edge():
    trace = ee.trace(ee.init(3, [8], 3), X, Y, bptt_steps=1)
    text = trace.to_dot()
    assert text.startswith("digraph") and '"a0[8]" -> "h0[7]";' in text
    assert (text.count("label="), text.count("->")) == (len(trace.nodes), len(trace.nodes) - 1)


def test_a_trace_that_is_too_large_names_the_remedy():
    with pytest.raises(ee.InvalidInput, match="Set bptt_steps to 2 or less"):
        ee.trace(ee.init(3, [512], 3), X, Y)


def test_the_memory_profile_is_the_mean_size_of_the_errors_by_lag():
    net, (x, y) = ee.init(3, [5, 9], 3, dtype="float64"), np.random.default_rng(0).normal(size=(2, 30, 20, 3))
    dh = 2 * (reference.logits(net, x) - y) / 3 @ net.w_out.T
    sizes = [[] for _ in range(13)]
    for _, lag, d in reference.errors_by_lag(net, reference.states(net, x), dh, 12):
        sizes[lag] += list(np.linalg.norm(np.hstack(d), axis=1))
    np.testing.assert_allclose(ee.memory_profile(net, x, y, 12), [np.mean(lag) for lag in sizes])
    np.testing.assert_allclose(profile_hidden(net, x, dh, 12), [np.mean(lag) for lag in sizes])


@pytest.mark.parametrize("weight", [0.5, 1.5])
def test_the_profile_shows_errors_vanish_or_explode(weight):
    net = ee.init(1, [1], 1, "identity", hidden_bias=False, output_bias=False)
    net.layers[0].w_rec[:] = weight
    profile = np.array(ee.memory_profile(net, np.zeros((6, 1, 1)), np.ones((6, 1, 1))))
    np.testing.assert_allclose(profile / profile[0], weight ** np.arange(6), rtol=1e-5)
