"""The hidden layers, forwards and backwards through time."""

from dataclasses import dataclass

import numpy as np

from elman_engine.network import Array, Network
from elman_engine.product import matmul
from elman_engine.streaming import Integers

_F = {
    "tanh": np.tanh,
    "sigmoid": lambda a: 0.5 + 0.5 * np.tanh(a / 2),
    "relu": lambda a: np.maximum(a, 0),
    "identity": lambda a: a,
}
_SLOPE = {
    "tanh": lambda h: 1 - h * h,
    "sigmoid": lambda h: h * (1 - h),
    "relu": lambda h: h > 0,
    "identity": np.ones_like,
}


@dataclass(frozen=True)
class Tape:
    x: Array
    hidden: list[Array]

    @property
    def top(self) -> Array:
        return self.hidden[-1][1:]

    @property
    def state(self) -> Array:
        return np.concatenate([h[-1] for h in self.hidden], axis=1)


def forward(net: Network, x: Array, state: Array | None = None) -> Tape:
    x = below = np.ascontiguousarray(x, net.dtype)
    f, hidden, at = _F[net.architecture.activation], [], 0
    for w_in, w_rec, b in net.layers:
        h = np.empty((len(x) + 1, x.shape[1], len(b)), net.dtype)
        h[0] = 0 if state is None else state[:, at : at + len(b)]
        a = (below.reshape(-1, len(w_in)) @ w_in + b).reshape(h[1:].shape)
        for t in range(len(x)):
            h[t + 1] = f(a[t] + h[t] @ w_rec)
        hidden.append(h)
        below, at = h[1:], at + len(b)
    return Tape(x, hidden)


def backward(net: Network, tape: Tape, dh: Array, bptt_steps: int | None = None) -> Network:
    grads = net.with_params(np.zeros_like(net.params))
    for i in reversed(range(len(tape.hidden))):
        (w_in, w_rec, b), h, g = net.layers[i], tape.hidden[i], grads.layers[i]
        slope = _SLOPE[net.architecture.activation](h[1:])
        d = (dh * slope).astype(net.dtype, copy=False)
        for t in range(len(d) - 2, -1, -1):
            d[t] += (d[t + 1] @ w_rec.T) * slope[t]
        flat = d.reshape(-1, len(b))
        g.w_in[:] = (tape.hidden[i - 1][1:] if i else tape.x).reshape(len(flat), -1).T @ flat
        g.w_rec[:] = h[:-1].reshape(flat.shape).T @ flat
        g.b[:] = flat.sum(0) * net.architecture.hidden_bias
        if i:
            dh = d @ w_in.T
    return grads


def stream(net: Network, x: Array, bounds: Integers, hidden: Array, slots: Integers) -> Array:
    x = np.ascontiguousarray(x, net.dtype)
    lengths, f, layers = np.diff(bounds), _F[net.architecture.activation], net.layers
    top = np.empty((len(x), net.architecture.hidden_sizes[-1]), net.dtype)
    for t in range(lengths.max(initial=0)):
        live = np.flatnonzero(lengths > t)
        below, at = x[bounds[live] + t], 0
        for w_in, w_rec, b in layers:
            a = np.tile(b, (len(live), 1))
            matmul(below, w_in, a, True)
            matmul(np.ascontiguousarray(hidden[slots[live], at : at + len(b)], net.dtype), w_rec, a, True)
            hidden[slots[live], at : at + len(b)] = below = f(a)
            at += len(b)
        top[bounds[live] + t] = below
    return top
