"""What the kernels need beside the data: a network's padded layout, and working memory."""

import math
import threading
from functools import lru_cache
from typing import Any

import numpy as np

from elman_engine.kernels import activations, backward, layout, losses
from elman_engine.kernels.compiling import link
from elman_engine.kernels.recurrence import BLOCK_ROWS
from elman_engine.kernels.simd import VECTOR_BYTES
from elman_engine.network import Architecture, Array

CACHE_LINE_BYTES = 64
KEPT_BYTES = 256 * 2**20
_thread = threading.local()


class Plan:
    """The layout of one architecture. Building it compiles or loads the routines of its precision."""

    def __init__(self, architecture: Architecture) -> None:
        self.architecture, self.dtype = architecture, np.dtype(architecture.dtype)
        self.lanes, self.line = VECTOR_BYTES // self.dtype.itemsize, CACHE_LINE_BYTES // self.dtype.itemsize
        link(self.dtype)
        sizes = np.array([architecture.n_inputs, *architecture.hidden_sizes, architecture.n_outputs])
        padded = -(-sizes // self.lanes) * self.lanes
        self.layers = layers = np.zeros(len(sizes) - 1, layout.LAYER)
        layers["inputs"], layers["units"], layers["width"] = sizes[:-1], sizes[1:], padded[1:]
        layers["context"][:-1], layers["column"][1:] = sizes[1:-1], padded[1:-1].cumsum()
        layers["has_bias"][:-1], layers["has_bias"][-1] = architecture.hidden_bias, architecture.output_bias
        layers["activation"], layers["flat"] = activations.CODES[architecture.activation], architecture.offsets[:-1:3]
        forwards = (layers["inputs"] + layers["context"] + 1) * layers["width"]
        areas = np.concatenate([forwards, (sizes[1:] + 1) * padded[:-1], (layers["context"] + 1) * padded[1:]])
        layers["padded"], layers["back_in"], layers["back_rec"] = (areas.cumsum() - areas).reshape(3, -1)
        self.sums_size, self.packed_size = int(forwards.sum()), int(areas.sum())
        self.columns = np.concatenate([layer["column"] + np.arange(layer["units"]) for layer in layers[:-1]])
        self.top = slice(int(layers["column"][-2]), int(self.columns[-1]) + 1)
        self.stride = int(layers["column"][-1])
        if self.stride % (4 * self.line) == 0:  # such rows would compete for a few sets of the cache
            self.stride += self.line
        self.output_room = int(padded[-1]) + self.lanes
        self.widest = max(self.stride, int(padded[0]), self.output_room)
        self.groups = {loss: self._groups(code) for loss, code in losses.CODES.items()}

    def _groups(self, loss: int) -> Array:
        """Rows of (first output, outputs, activation, loss)."""
        classes, rows = self.architecture.class_outputs, []
        if start := self.architecture.n_outputs - sum(classes):
            rows.append((0, start, activations.CODES[self.architecture.output_activation], loss))
        for size in classes:
            rows.append((start, size, activations.SOFTMAX, losses.CATEGORICAL))
            start += size
        return np.array(rows, np.int64).reshape(-1, 4)

    def work_shape(self, streams: int) -> tuple[int, int]:
        return backward.WORK_AREAS, (max(BLOCK_ROWS, streams) + streams) * self.widest

    def empty(self, *shape: int) -> Array:
        """Return a new array that starts on a cache line."""
        return _aligned(math.prod(shape) * self.dtype.itemsize).view(self.dtype).reshape(shape)

    def borrow(self, *shapes: tuple[int, ...]) -> list[Array]:
        """Return working arrays that last until this thread borrows again. Fresh memory would cost page faults."""
        key = (self.dtype, shapes)
        if getattr(_thread, "key", None) == key:
            return _thread.arrays
        sizes = [-(-math.prod(shape) // self.line) * CACHE_LINE_BYTES for shape in shapes]
        memory = getattr(_thread, "memory", None)
        if memory is None or len(memory) < sum(sizes):
            memory = _aligned(sum(sizes))
        arrays, start = [], 0
        for shape, size in zip(shapes, sizes, strict=True):
            arrays.append(np.ndarray(shape, self.dtype, memory, start))
            start += size
        if len(memory) <= KEPT_BYTES:
            _thread.key, _thread.memory, _thread.arrays = key, memory, arrays
        return arrays


def _aligned(size: int) -> Any:
    memory = np.empty(size + CACHE_LINE_BYTES, np.uint8)
    start = -memory.ctypes.data % CACHE_LINE_BYTES
    return memory[start : start + size]


plan_of = lru_cache(maxsize=256)(Plan)
