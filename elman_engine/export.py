"""The plain network for other runtimes: an ONNX graph, or a PyTorch state dict."""

import json
from typing import Any

import numpy as np
import safetensors.numpy

from elman_engine.errors import InvalidInput
from elman_engine.network import Array, Network
from elman_engine.sequence.model import SequenceModel

OPSET, IR_VERSION = 17, 8
_OPERATORS = {"tanh": "Tanh", "sigmoid": "Sigmoid", "relu": "Relu", "identity": "Identity", "softmax": "Softmax"}


def _network(model: Network | SequenceModel) -> Network:
    net = model.network if isinstance(model, SequenceModel) else model
    if not isinstance(net, Network) or not net.architecture.n_outputs:
        raise InvalidInput("Only a sequence model or a network with outputs can be exported so. Use safetensors.")
    return net


def _description(model: Network | SequenceModel) -> dict[str, Any]:
    if isinstance(model, Network):
        return {}
    inputs = [{"name": column.name, "categories": column.categories} for column in model.columns]
    return {"inputs": inputs, "answers": model.answer_names}


class _Graph:
    """Collects ONNX nodes. An argument is the name of a value, or an array that becomes a constant."""

    def __init__(self) -> None:
        try:
            import onnx
        except ImportError as error:
            raise InvalidInput('ONNX export needs a further package. Install "elman-service[onnx]".') from error
        self.onnx = onnx
        self.nodes: list[Any] = []
        self.constants: list[Any] = []

    def add(self, operator: str, *arguments: Any, outputs: Any = None, **attributes: Any) -> Any:
        names = [argument if isinstance(argument, str) else self._constant(argument) for argument in arguments]
        outputs = outputs or [f"{operator}_{len(self.nodes)}"]
        self.nodes.append(self.onnx.helper.make_node(operator, names, outputs, **attributes))
        return outputs[0]

    def _constant(self, values: Any) -> str:
        array = np.asarray(values)
        array = array.astype(np.float32 if array.dtype.kind == "f" else np.int64)
        self.constants.append(self.onnx.numpy_helper.from_array(array, f"constant_{len(self.constants)}"))
        return self.constants[-1].name

    def file(self, inputs: dict[str, Any], outputs: dict[str, Any], description: dict[str, Any]) -> bytes:
        helper = self.onnx.helper
        ends = [
            [helper.make_tensor_value_info(name, self.onnx.TensorProto.FLOAT, shape) for name, shape in shapes.items()]
            for shapes in (inputs, outputs)
        ]
        graph = helper.make_graph(self.nodes, "elman", ends[0], ends[1], self.constants)
        model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", OPSET)], ir_version=IR_VERSION)
        helper.set_model_props(model, {name: json.dumps(value) for name, value in description.items()})
        return model.SerializeToString()


def to_onnx(model: Network | SequenceModel) -> bytes:
    """Return a float32 graph from `x` (T, B, inputs) and `state` (B, state_size) to `y` and `next_state`.

    For a model, `x` has its columns in their own units, none missing, and `y` has its answers.
    """
    net, graph, below = _network(model), _Graph(), "x"
    inputs, answers = net.architecture.n_inputs, net.architecture.n_outputs
    if isinstance(model, SequenceModel):
        source, centre, gain, code = model.encoding.input_map
        raw = graph.add("Gather", "x", source, axis=2)
        labels = graph.add("Cast", graph.add("Equal", raw, code), to=graph.onnx.TensorProto.FLOAT)
        below = graph.add("Add", graph.add("Mul", graph.add("Sub", raw, centre), gain), labels)
    y = _add_output_layer(graph, net, _add_hidden_layers(graph, net, below))
    if isinstance(model, SequenceModel):
        source, gain, shift = model.encoding.answer_map
        y = graph.add("Add", graph.add("Mul", graph.add("Gather", y, source, axis=2), gain), shift)
        inputs, answers = len(model.columns), len(source)
    graph.add("Identity", y, outputs=["y"])
    state = ["batch", net.architecture.state_size]
    ends = {"x": ["steps", "batch", inputs], "state": state}, {"y": ["steps", "batch", answers], "next_state": state}
    return graph.file(*ends, _description(model))


def _add_hidden_layers(graph: _Graph, net: Network, below: str) -> str:
    activation: dict[str, Any] = {"activations": [_OPERATORS[net.architecture.activation]]}
    if net.architecture.activation == "identity":
        activation = {"activations": ["Affine"], "activation_alpha": [1.0], "activation_beta": [0.0]}
    start, last = 0, []
    for i, (w_in, w_rec, b) in enumerate(net.layers):
        first = graph.add("Unsqueeze", graph.add("Slice", "state", [start], [start + len(b)], [1]), [0])
        weights = w_in.T[None], w_rec.T[None], np.concatenate([b, 0 * b])[None]
        graph.add("RNN", below, *weights, "", first, outputs=[f"h{i}", f"last{i}"], hidden_size=len(b), **activation)
        below, start = graph.add("Squeeze", f"h{i}", [1]), start + len(b)
        last.append(graph.add("Squeeze", f"last{i}", [0]))
    graph.add("Concat", *last, axis=1, outputs=["next_state"])
    return below


def _add_output_layer(graph: _Graph, net: Network, top: str) -> str:
    z, classes = graph.add("Add", graph.add("MatMul", top, net.w_out), net.c), net.architecture.class_outputs
    edges = np.cumsum([0, net.architecture.n_outputs - sum(classes), *classes])
    activations = [net.architecture.output_activation, *["softmax"] * len(classes)]
    groups = [
        graph.add(_OPERATORS[activation], graph.add("Slice", z, [start], [end], [2]))
        for start, end, activation in zip(edges, edges[1:], activations, strict=False)
        if end > start
    ]
    return graph.add("Concat", *groups, axis=2)


def to_torch(model: Network | SequenceModel) -> bytes:
    """Return the state dict of a module with `rnn` and `head`, as a file for `safetensors.torch.load`.

    A model's scaling is folded into the weights, so they take its columns in their own units, with a label
    as one input per category. The file's metadata says how to turn g(head(...)) into the answers.
    """
    net, description = _network(model), _description(model)
    arrays: dict[str, Array] = {name: array.astype(np.float64) for name, array in net.state_dict().items()}
    if isinstance(model, SequenceModel):
        description["answer_map"] = _fold_scaling(model, arrays)
    description["architecture"] = net.architecture.model_dump() | {"n_inputs": arrays["rnn.weight_ih_l0"].shape[1]}
    plain = {name: np.ascontiguousarray(array, net.dtype) for name, array in arrays.items()}
    return safetensors.numpy.save(plain, {name: json.dumps(value) for name, value in description.items()})


def _fold_scaling(model: SequenceModel, arrays: dict[str, Array]) -> dict[str, Any]:
    """Fold what can be into `arrays`. Return what is left to do: answer = y[source] * gain + shift."""
    _, centre, gain, code = model.encoding.input_map
    is_label, architecture = ~np.isnan(code), model.network.architecture
    weights = arrays["rnn.weight_ih_l0"] * (gain + is_label)
    arrays["rnn.weight_ih_l0"] = weights[:, is_label | (gain != 0)]  # without the flags for missing values
    if architecture.hidden_bias:
        arrays["rnn.bias_ih_l0"] -= weights @ centre
    source, gain, shift = model.encoding.answer_map
    if architecture.output_activation == "identity":
        arrays["head.weight"][source] *= gain[:, None]
        if architecture.output_bias:
            arrays["head.bias"][source] = arrays["head.bias"][source] * gain + shift
        gain, shift = np.ones_like(gain), np.zeros_like(shift)
    return {"source": source.tolist(), "gain": gain.tolist(), "shift": shift.tolist()}
