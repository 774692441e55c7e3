"""The network as a value: an architecture, and one flat vector that holds every weight."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
from numpy.typing import DTypeLike, NDArray
from pydantic import BaseModel, ConfigDict, Field, PositiveInt, ValidationError, ValidationInfo, field_validator

from elman_engine.errors import InvalidInput
from elman_engine.settings import Activation, HiddenSizes, OutputActivation, Precision
from elman_engine.weights import Arrays, take

MAX_FEATURES = 16_384
Array = NDArray[Any]
_DTYPES = {"float32": np.dtype(np.float32), "float64": np.dtype(np.float64)}


class Architecture(BaseModel):
    """All that defines a network but its weights. With no outputs it is the hidden layers alone."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    n_inputs: int = Field(ge=1, le=MAX_FEATURES)
    hidden_sizes: HiddenSizes
    n_outputs: int = Field(ge=0, le=MAX_FEATURES)
    activation: Activation = "tanh"
    output_activation: OutputActivation = "identity"
    hidden_bias: bool = True
    output_bias: bool = True
    dtype: Precision = "float32"
    # The last outputs may form groups of these sizes, each with softmax and cross-entropy whatever the others have.
    class_outputs: tuple[PositiveInt, ...] = ()

    @field_validator("class_outputs")
    @classmethod
    def _fit_the_outputs(cls, sizes: tuple[int, ...], info: ValidationInfo) -> tuple[int, ...]:
        if sum(sizes) > info.data.get("n_outputs", 0):
            raise ValueError("the sizes should add up to n_outputs at most")
        return sizes

    @cached_property
    def state_size(self) -> int:
        """The length of a state: the hidden units of every layer, lowest first."""
        return sum(self.hidden_sizes)

    @cached_property
    def shapes(self) -> tuple[tuple[int, ...], ...]:
        """The parts of the flat vector: W_in, W_rec and b of each layer, then W_out and c."""
        sizes = (self.n_inputs, *self.hidden_sizes)
        layers = [((below, size), (size, size), (size,)) for below, size in pairwise(sizes)]
        return (*(shape for layer in layers for shape in layer), (sizes[-1], self.n_outputs), (self.n_outputs,))

    @cached_property
    def offsets(self) -> tuple[int, ...]:
        """Where each part starts, and where the last one ends."""
        return tuple(np.cumsum([0, *map(np.prod, self.shapes)]).tolist())

    @cached_property
    def n_params(self) -> int:
        """The length of the flat vector. A bias that is turned off keeps its place, and stays zero."""
        return self.offsets[-1]


class Layer(NamedTuple):
    """a[t] = x[t] @ w_in + h[t-1] @ w_rec + b."""

    w_in: Array
    w_rec: Array
    b: Array


@dataclass(frozen=True, eq=False)
class Network:
    """Weights, or the gradient with respect to them. Every array that it hands out is a view of `params`."""

    architecture: Architecture
    params: Array
    kind: ClassVar[str] = "network"

    def __post_init__(self) -> None:
        params, size, dtype = self.params, self.architecture.n_params, self.architecture.dtype
        if params.shape != (size,) or params.dtype != _DTYPES[dtype] or not params.flags.c_contiguous:
            raise InvalidInput(f"params must be a contiguous {dtype} vector of length {size}.")

    @property
    def dtype(self) -> np.dtype[Any]:
        return self.params.dtype

    @property
    def layers(self) -> list[Layer]:
        return [Layer(*map(self._part, range(i, i + 3))) for i in range(0, len(self.architecture.shapes) - 2, 3)]

    @property
    def w_out(self) -> Array:
        return self._part(len(self.architecture.shapes) - 2)

    @property
    def c(self) -> Array:
        return self._part(len(self.architecture.shapes) - 1)

    def _part(self, index: int) -> Array:
        start, end = self.architecture.offsets[index : index + 2]
        return self.params[start:end].reshape(self.architecture.shapes[index])

    def with_params(self, params: Array) -> Self:
        """Return the same architecture over another flat vector, which is not copied."""
        return type(self)(self.architecture, params)

    def named(self) -> Arrays:
        """Return the weights under the names of the equations, leaving out a bias that is turned off."""
        named: Arrays = {}
        for i, layer in enumerate(self.layers):
            named |= {f"layers.{i}.W_in": layer.w_in, f"layers.{i}.W_rec": layer.w_rec}
            if self.architecture.hidden_bias:
                named[f"layers.{i}.b"] = layer.b
        if self.architecture.n_outputs:
            named["W_out"] = self.w_out
            if self.architecture.output_bias:
                named["c"] = self.c
        return named

    def with_named(self, arrays: Mapping[str, Any]) -> Self:
        """Return the same architecture with these weights, named as `named` names them."""
        network = self.with_params(np.zeros_like(self.params))
        for name, view in network.named().items():
            view[...] = take(arrays, name, view.shape, self.dtype)
        return network

    def state_dict(self) -> Arrays:
        """Return the weights as PyTorch names those of a module with `rnn` (nn.RNN) and `head` (nn.Linear)."""
        named: Arrays = {}
        for i, layer in enumerate(self.layers):
            named |= {f"rnn.weight_ih_l{i}": layer.w_in.T, f"rnn.weight_hh_l{i}": layer.w_rec.T}
            if self.architecture.hidden_bias:
                named |= {f"rnn.bias_ih_l{i}": layer.b, f"rnn.bias_hh_l{i}": np.zeros_like(layer.b)}
        if self.architecture.n_outputs:
            named["head.weight"] = self.w_out.T
            if self.architecture.output_bias:
                named["head.bias"] = self.c
        return named

    def to_json(self) -> dict[str, Any]:
        """Return {"layers": [{"W_in", "W_rec", "b"}], "W_out", "c"} as nested lists."""
        document: dict[str, Any] = {"layers": [{} for _ in self.architecture.hidden_sizes]}
        for name, array in self.named().items():
            *layer, key = name.split(".")
            (document["layers"][int(layer[1])] if layer else document)[key] = array.tolist()
        return document

    def with_json(self, document: Mapping[str, Any]) -> Self:
        """Return the same architecture with weights in the form of `to_json`."""
        layers = document.get("layers")
        if not isinstance(layers, Sequence) or not all(isinstance(layer, Mapping) for layer in layers):
            raise InvalidInput('The weights lack "layers". Give a list with W_in, W_rec and b for each hidden layer.')
        flat = {f"layers.{i}.{key}": value for i, layer in enumerate(layers) for key, value in layer.items()}
        flat |= {key: value for key, value in document.items() if key != "layers"}
        if unknown := sorted(name for name in flat.keys() - self.named().keys() if flat[name] is not None):
            raise InvalidInput(f'The network has no weights "{unknown[0]}". Give just {", ".join(self.named())}.')
        return self.with_named(flat)

    def to_arrays(self) -> tuple[Arrays, dict[str, Any]]:
        return self.named(), self.architecture.model_dump(mode="json")

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, Any], metadata: Mapping[str, Any]) -> Self:
        architecture = _architecture(**metadata)
        return cls(architecture, np.empty(architecture.n_params, architecture.dtype)).with_named(arrays)


def _architecture(**fields: Any) -> Architecture:
    try:
        return Architecture(**fields)
    except ValidationError as error:
        first = error.errors()[0]
        raise InvalidInput(f"Network setting {first['loc'][0]}: {first['msg']}, not {first['input']!r:.40}.") from error


def init(
    n_inputs: int,
    hidden_sizes: Sequence[int],
    n_outputs: int,
    activation: Activation = "tanh",
    output_activation: OutputActivation = "identity",
    hidden_bias: bool = True,
    output_bias: bool = True,
    dtype: DTypeLike = "float32",
    seed: int | np.random.Generator = 0,
    class_outputs: Sequence[int] = (),
) -> Network:
    """Return a network whose weights are uniform within ±1/√(units of the hidden layer), as PyTorch's are."""
    architecture = _architecture(
        n_inputs=n_inputs,
        hidden_sizes=hidden_sizes,
        n_outputs=n_outputs,
        activation=activation,
        output_activation=output_activation,
        hidden_bias=hidden_bias,
        output_bias=output_bias,
        dtype=np.dtype(dtype).name,
        class_outputs=class_outputs,
    )
    network = Network(architecture, np.zeros(architecture.n_params, architecture.dtype))
    rng = np.random.default_rng(seed)
    for name, view in network.named().items():
        units = view.shape[-1] if name.startswith("layers") else architecture.hidden_sizes[-1]
        view[...] = rng.uniform(-1, 1, view.shape) / np.sqrt(units)
    return network
