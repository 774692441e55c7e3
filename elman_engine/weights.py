"""The weight format: named arrays and one JSON document in a safetensors file."""

import hashlib
import json
from collections.abc import Mapping
from importlib import import_module
from typing import Any, Protocol

import numpy as np
import safetensors.numpy
from numpy.typing import DTypeLike, NDArray
from safetensors import SafetensorError

from elman_engine.errors import InvalidInput

FORMAT_VERSION = 1  # of the container and the network's arrays; docs/engine.md says how to raise it
Arrays = dict[str, NDArray[Any]]

_CLASSES = {
    "network": ("elman_engine.network", "Network"),
    "sequence": ("elman_engine.sequence.model", "SequenceModel"),
    "forecast": ("elman_engine.forecast.model", "Forecaster"),
}


class Saveable(Protocol):
    """A network or a model of either task. Its class also has `from_arrays(arrays, metadata)`."""

    @property
    def kind(self) -> str: ...

    def to_arrays(self) -> tuple[Arrays, dict[str, Any]]: ...


def pack(arrays: Mapping[str, NDArray[Any]], metadata: Mapping[str, Any]) -> bytes:
    """Return a safetensors file. The same arrays and metadata always give the same bytes."""
    plain = {name: np.asarray(array, order="C") for name, array in arrays.items()}
    document = {"format_version": FORMAT_VERSION, "sha256": _digest(plain, metadata), "metadata": metadata}
    return safetensors.numpy.save(plain, {"elman": json.dumps(document, allow_nan=False)})


def unpack(data: bytes) -> tuple[Arrays, dict[str, Any]]:
    """Undo `pack`. Refuse a file that is damaged, foreign or newer than this code."""
    try:
        arrays = safetensors.numpy.load(bytes(data))
        header = json.loads(data[8 : 8 + int.from_bytes(data[:8], "little")])
        document = json.loads(header["__metadata__"]["elman"], parse_constant=int)  # int refuses NaN and Infinity
        check_version(document, "format_version", FORMAT_VERSION)
        metadata, checksum = {**document["metadata"]}, document["sha256"]
    except InvalidInput:
        raise
    except (SafetensorError, KeyError, TypeError, ValueError, RecursionError) as error:
        raise InvalidInput("The file is not an Elman weight file, or is cut short. Export it again.") from error
    if checksum != _digest(arrays, metadata):
        raise InvalidInput("The weight file is damaged: its checksum does not match. Export it again.")
    return arrays, metadata


def check_version(document: Mapping[str, Any], name: str, newest: int) -> None:
    """Call this before reading anything else of the document, since a newer release may have changed all the rest."""
    version = document[name]
    if type(version) is not int or version < 1:
        raise ValueError(f"{name} is not a version.")
    if version > newest:
        raise InvalidInput(
            f"The weight file comes from a newer release: it has {name} {version!r:.20}, and this release reads up "
            f"to {newest}. Upgrade elman-service."
        )


def _digest(arrays: Arrays, metadata: Mapping[str, Any]) -> str:
    digest = hashlib.sha256(json.dumps(metadata).encode())
    for name, array in sorted(arrays.items()):
        digest.update(f"{name} {array.dtype} {array.shape}".encode() + array.tobytes())
    return digest.hexdigest()


def take(arrays: Mapping[str, Any], name: str, shape: tuple[int, ...], dtype: DTypeLike) -> NDArray[Any]:
    """Return a copy of one array as `dtype`, having checked that it is there, finite and of this shape."""
    if name not in arrays:
        raise InvalidInput(f'The weights lack "{name}". Give an array of shape {shape}.')
    try:
        with np.errstate(over="ignore", invalid="ignore"):
            array = np.array(arrays[name], dtype=dtype, order="C")
    except (TypeError, ValueError, OverflowError) as error:
        raise InvalidInput(f'Weights "{name}" are not a table of numbers. Give an array of shape {shape}.') from error
    if array.shape != tuple(shape):
        raise InvalidInput(f'Weights "{name}" have shape {array.shape}. Give an array of shape {shape}.')
    if not np.isfinite(array).all():
        raise InvalidInput(f'Weights "{name}" hold a value that is not a finite {array.dtype}. Replace it.')
    return array


def save(model: Saveable, extra: Mapping[str, Any] | None = None) -> bytes:
    """Return a network or a model as one safetensors file. `extra` is any JSON object to keep beside it."""
    arrays, metadata = model.to_arrays()
    return pack(arrays, {"kind": model.kind, "model": metadata, "extra": extra or {}})


def load(data: bytes) -> Any:
    """Return the `Network`, `SequenceModel` or `Forecaster` that `save` wrote."""
    arrays, metadata = unpack(data)
    try:
        module, name = _CLASSES[metadata["kind"]]
        return getattr(import_module(module), name).from_arrays(arrays, metadata["model"])
    except InvalidInput:
        raise
    except (LookupError, TypeError, ValueError, AttributeError, OverflowError) as error:
        raise InvalidInput("The weight file does not describe a model. Export it again.") from error


def read_extra(data: bytes) -> dict[str, Any]:
    """Return the `extra` that was given to `save`."""
    extra = unpack(data)[1].get("extra")
    if not isinstance(extra, dict):
        raise InvalidInput("The weight file does not describe a model. Export it again.")
    return extra
