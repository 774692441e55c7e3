"""The weight format and the exports."""

import json
import pickle

import numpy as np
import onnx
import onnxruntime
import pytest
import safetensors.numpy

import elman_engine as ee
from elman_engine import weights
from tests.engine.test_sequence import MIXED, mixed_rows, train

NET = ee.init(3, [4, 5], 2, output_bias=False)


@pytest.fixture(scope="module")
def model():
    return train(mixed_rows(500, 0), columns=MIXED, inputs=2, max_steps=50, hidden_sizes=[7, 5]).model


def test_a_file_holds_the_weights_and_the_extra():
    data = ee.save(NET, {"note": "é", "n": [1, 2.5, None]})
    assert ee.load(data).architecture == NET.architecture
    np.testing.assert_array_equal(ee.load(data).params, NET.params)
    np.testing.assert_array_equal(safetensors.numpy.load(data)["layers.1.W_rec"], NET.layers[1].w_rec)
    assert ee.read_extra(data) == {"note": "é", "n": [1, 2.5, None]}


def test_weights_go_out_and_in_as_json():
    document = json.loads(json.dumps(NET.to_json()))
    assert set(document) == {"layers", "W_out"}
    np.testing.assert_array_equal(
        ee.init(3, [4, 5], 2, output_bias=False, seed=1).with_json(document).params, NET.params
    )


def test_the_state_dict_has_pytorch_names_and_shapes():
    shapes = {name: array.shape for name, array in ee.init(3, [4], 2).state_dict().items()}
    rnn = {"rnn.weight_ih_l0": (4, 3), "rnn.weight_hh_l0": (4, 4), "rnn.bias_ih_l0": (4,), "rnn.bias_hh_l0": (4,)}
    assert shapes == rnn | {"head.weight": (2, 4), "head.bias": (2,)}


def test_no_cut_or_changed_byte_goes_unnoticed():
    data = ee.save(NET, {"a": 1})
    for at in range(0, len(data), 3):
        for damaged in (data[:at], data[:at] + bytes([data[at] ^ 1]) + data[at + 1 :]):
            with pytest.raises(ee.InvalidInput):
                ee.load(damaged)


@pytest.mark.parametrize(
    "data",
    [b"", pickle.dumps(NET.params), safetensors.numpy.save({"a": NET.params}), ee.to_torch(NET), weights.pack({}, {})],
    ids=["empty", "pickle", "bare safetensors", "state dict", "checkpoint"],
)
def test_a_foreign_file_is_refused(data):
    with pytest.raises(ee.InvalidInput, match="Export it again"):
        ee.load(data)


def test_a_newer_file_asks_for_an_upgrade():
    with pytest.raises(ee.InvalidInput, match=r"newer release.*format_version 2.*Upgrade"):
        ee.load(ee.save(NET).replace(rb"version\": 1", rb"version\": 2"))


def test_a_model_with_newer_features_asks_for_an_upgrade_whatever_else_has_changed():
    for kind in ("forecast", "sequence"):
        with pytest.raises(ee.InvalidInput, match=r"newer release.*features_version 2.*Upgrade"):
            ee.load(weights.pack({}, {"kind": kind, "model": {"features_version": 2, "new": 1}}))


@pytest.mark.parametrize(
    "spoil",
    [
        lambda arrays, about: arrays.pop("W_out"),
        lambda arrays, about: arrays.update(W_out=arrays["W_out"][1:]),
        lambda arrays, about: arrays.update(c=arrays["c"] * np.nan),
        lambda arrays, about: about["network"].update(hidden_sizes=[10**9]),
        lambda arrays, about: about["network"].update(class_outputs=[99]),
        lambda arrays, about: about["encoding"]["inputs"].pop(),
        lambda arrays, about: about["encoding"]["inputs"][0].update(spread=0),
        lambda arrays, about: about["encoding"]["targets"][0].update(categories=[]),
        lambda arrays, about: about.update(warmup_steps=-1),
        lambda arrays, about: about.update(objective=None),
    ],
)
def test_a_well_formed_file_with_a_model_that_does_not_fit_is_refused(model, spoil):
    arrays, metadata = weights.unpack(ee.save(model))
    spoil(arrays, metadata["model"])
    with pytest.raises(ee.InvalidInput):
        ee.load(weights.pack(arrays, metadata))


def run_onnx(data, x, state):
    onnx.checker.check_model(onnx.load_from_string(data), full_check=True)
    session = onnxruntime.InferenceSession(data, providers=["CPUExecutionProvider"])
    return session.run(["y", "next_state"], {"x": np.float32(x), "state": np.float32(state)})


@pytest.mark.parametrize("activation", ["tanh", "sigmoid", "relu", "identity"])
@pytest.mark.parametrize("output", ["identity", "tanh", "sigmoid", "relu", "softmax"])
def test_onnx_runtime_gives_our_outputs_and_state(activation, output):
    net = ee.init(3, [6, 4], 5, activation, output, hidden_bias=output != "tanh")
    x, state = np.random.default_rng(0).normal(size=(12, 2, 3)), np.random.default_rng(1).normal(size=(2, 10))
    for theirs, ours in zip(run_onnx(ee.to_onnx(net), x, state), ee.predict(net, x, state), strict=True):
        np.testing.assert_allclose(theirs, ours, atol=1e-5)


def complete_rows():
    rows = np.float32(mixed_rows(60, 3)[:, :2])
    return rows[~np.isnan(rows).any(axis=1)]


def test_onnx_of_a_model_goes_from_raw_columns_to_its_answers(model):
    rows = complete_rows()
    y, _ = run_onnx(ee.to_onnx(model), rows[:, None], np.zeros((1, 12)))
    np.testing.assert_allclose(y[:, 0], model.predict(ee.Panel.of([rows])).answers, rtol=1e-6, atol=1e-5)


def test_the_exported_state_dict_takes_raw_columns(model):
    rows, data = complete_rows(), ee.to_torch(model)
    net = ee.init(3, [7, 5], 4, class_outputs=[3])
    for name, array in safetensors.numpy.load(data).items():
        net.state_dict()[name][...] = array
    y = ee.predict(net, np.column_stack([rows[:, 0], 1 - rows[:, 1], rows[:, 1]])[:, None])[0][:, 0]
    np.testing.assert_allclose(y[:, [1, 2, 3, 0]], model.predict(ee.Panel.of([rows])).answers, rtol=1e-6, atol=1e-4)
