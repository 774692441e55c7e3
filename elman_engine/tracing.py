"""The gradient trace and the memory profile. Both read their errors from the backward pass that trains."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from elman_engine.bptt import Tape, checked, forward, lags, propagate
from elman_engine.errors import InvalidInput
from elman_engine.network import Array, Network
from elman_engine.plan import plan_of
from elman_engine.settings import Loss
from elman_engine.supervised import Criterion, logits, outputs

MAX_TRACE_NUMBERS = 2_000_000
DEFAULT_MAX_LAG = 64


@dataclass(frozen=True)
class Node:
    """A quantity at one step, and the loss's derivative with respect to it."""

    name: str
    layer: int | None
    step: int
    value: Any
    gradient: Any
    children: tuple[str, ...] = ()

    @property
    def id(self) -> str:
        return _id(self.name, self.layer, self.step)

    @property
    def norm(self) -> float:
        return float(np.sqrt(np.square(self.gradient, dtype=np.float64).sum()))


def _id(name: str, layer: int | None, step: int) -> str:
    return f"{name}{'' if layer is None else layer}[{step}]"


@dataclass(frozen=True)
class Trace:
    """The derivation of one step's gradient, root first. A weight has one leaf for each step that used it."""

    step: int
    bptt_steps: int | None
    nodes: tuple[Node, ...]

    def to_json(self) -> dict[str, Any]:
        nodes = [
            {"id": node.id, "name": node.name, "layer": node.layer, "step": node.step, "children": list(node.children)}
            | {"value": _plain(node.value), "gradient": _plain(node.gradient), "norm": _plain(node.norm)}
            for node in self.nodes
        ]
        return {"step": self.step, "bptt_steps": self.bptt_steps, "loss": nodes[0]["value"], "nodes": nodes}

    def to_dot(self) -> str:
        """Return Graphviz text. Weights are boxes, and an array of over four numbers shows as its shape and length."""
        lines = ["digraph trace {"]
        for node in self.nodes:
            label = f"{node.id}\\nvalue {_short(node.value)}\\ngradient {_short(node.gradient)}"
            shape = "ellipse" if node.name in "Jyzhax" else "box"
            lines.append(f'  "{node.id}" [shape={shape}, label="{label}"];')
            lines += [f'  "{node.id}" -> "{child}";' for child in node.children]
        return "\n".join([*lines, "}\n"])


def _plain(value: Any) -> Any:
    return np.where(np.isfinite(value), np.asarray(value, np.float64), np.array(None)).tolist()


def _short(value: Any) -> str:
    if np.size(value) <= 4:
        return ", ".join(f"{number:.4g}" for number in np.ravel(value))
    return f"{'×'.join(map(str, np.shape(value)))}, length {np.linalg.norm(np.asarray(value, np.float64)):.4g}"


def trace(
    net: Network,
    x: ArrayLike,
    y: ArrayLike,
    step: int = -1,
    bptt_steps: int | None = None,
    loss: Loss = "mse",
    **knobs: Any,
) -> Trace:
    """Trace the loss of one step of one series: x is (T, N), y is (T, M). `knobs` are as for `gradients`."""
    criterion = Criterion(plan_of(net.architecture), loss, **knobs)
    tape, step = _run_to(net, x, step)
    target = checked("y", y, net.dtype, np.shape(x)[0], net.architecture.n_outputs)[step : step + 1]
    h = tape.top[-1]
    z = logits(net, h)
    summed, count, dz = criterion.errors(z, target)
    if not count:
        raise InvalidInput(f"Step {step} has no target, and so no loss to trace. Choose another step.")
    output, dz = outputs(net, z), dz[0] / count
    dy = criterion.errors(output, target, of_outputs=True)[2][0] / count
    leaves = [Node("W_out", None, step, net.w_out, np.outer(h, dz))]
    leaves += [Node("c", None, step, net.c, dz)] * net.architecture.output_bias
    below = _hidden_nodes(net, tape, net.w_out @ dz, bptt_steps)
    head = (
        Node("J", None, step, summed / count, 1.0, (_id("y", None, step),)),
        Node("y", None, step, output[0], dy, (_id("z", None, step),)),
        Node("z", None, step, z[0], dz, (*(leaf.id for leaf in leaves), below[0].id)),
    )
    return Trace(step, bptt_steps, (*head, *leaves, *below))


def trace_hidden(
    net: Network, x: ArrayLike, dh: ArrayLike, step: int = -1, bptt_steps: int | None = None, loss: float = np.nan
) -> Trace:
    """As `trace` under any readout, given that step's dJ/dh of the top layer, (L,), and if known its loss."""
    tape, step = _run_to(net, x, step)
    below = _hidden_nodes(net, tape, checked("dh", dh, net.dtype, len(net.w_out)), bptt_steps)
    return Trace(step, bptt_steps, (Node("J", None, step, loss, 1.0, (below[0].id,)), *below))


def _run_to(net: Network, x: ArrayLike, step: int) -> tuple[Tape, int]:
    x = checked("x", x, net.dtype, "T", net.architecture.n_inputs)
    if not -len(x) <= step < len(x):
        raise InvalidInput(f"There is no step {step} in {len(x)} rows. Choose one from 0 to {len(x) - 1}.")
    return forward(net, x[: step % len(x) + 1, None]), step % len(x)


def _hidden_nodes(net: Network, tape: Tape, dh: Array, bptt_steps: int | None) -> list[Node]:
    """The nodes below the top layer's last state, which comes first."""
    length, layers = len(tape.x), net.layers
    first = 0 if (k := lags(bptt_steps, length)) < 0 else length - 1 - k
    if (per_step := 2 * net.architecture.offsets[-3]) * (length - first) > MAX_TRACE_NUMBERS:
        most = MAX_TRACE_NUMBERS // per_step - 1
        remedy = f"Set bptt_steps to {most} or less." if most >= 0 else "Use the memory profile for so large a network."
        raise InvalidInput(f"The trace would hold over {MAX_TRACE_NUMBERS:,} numbers. {remedy}")
    tape = Tape(tape.plan, tape.x[first:], tape.states[first:])
    seeds, deltas = np.zeros_like(tape.top, order="C"), np.zeros_like(tape.states[1:])
    seeds[-1] = dh
    propagate(net, tape, seeds, -1, deltas=deltas)
    cuts = np.cumsum(net.architecture.hidden_sizes)[:-1]
    states, errors = (np.hsplit(array[:, 0, tape.plan.columns], cuts) for array in (tape.states, deltas))
    nodes = []
    for t in range(length - first - 1, -2, -1):  # -1 is the state that the trace stops at
        step = first + t
        for i in reversed(range(len(layers))):
            w_in, w_rec, b = layers[i]
            from_later = w_rec @ errors[i][t + 1] if step < length - 1 else 0 * b
            from_above = 0 if t < 0 else layers[i + 1].w_in @ errors[i + 1][t] if i + 1 < len(layers) else seeds[t, 0]
            nodes.append(Node("h", i, step, states[i][t + 1], from_later + from_above, (_id("a", i, step),) * (t >= 0)))
            if t < 0:
                continue
            d, below, before = errors[i][t], states[i - 1][t + 1] if i else tape.x[t, 0], states[i][t]
            leaves = [
                Node("W_in", i, step, w_in, np.outer(below, d)),
                Node("W_rec", i, step, w_rec, np.outer(before, d)),
            ]
            leaves += [Node("b", i, step, b, d)] * net.architecture.hidden_bias
            source = _id("h", i - 1, step) if i else _id("x", None, step)
            children = (leaves[0].id, source, leaves[1].id, _id("h", i, step - 1), *(leaf.id for leaf in leaves[2:]))
            nodes += [Node("a", i, step, below @ w_in + before @ w_rec + b, d, children), *leaves]
            nodes += [] if i else [Node("x", None, step, below, w_in @ d)]
    return nodes


def memory_profile(
    net: Network, x: ArrayLike, y: ArrayLike, max_lag: int | None = None, loss: Loss = "mse", **knobs: Any
) -> list[float | None]:
    """Return the mean length of d[t, j] for j = 0, 1, ..., where x is (T, B, N) and y is (T, B, M).

    Each step's error is that of its own loss. The mean is over the steps that have a target and reach j back.
    """
    criterion, tape = Criterion(plan_of(net.architecture), loss, **knobs), forward(net, x)
    length, batch, units = tape.top.shape
    targets = checked("y", y, net.dtype, length, batch, net.architecture.n_outputs).reshape(length * batch, -1)
    _, count, dz = criterion.errors(logits(net, tape.top.reshape(-1, units)), targets)
    known = ~np.isnan(targets).all(axis=1)
    dh = dz @ net.w_out.T * (known.sum() / max(count, 1))
    return _profile(net, tape, dh.reshape(length, batch, units), known.reshape(length, batch), max_lag)


def profile_hidden(net: Network, x: ArrayLike, dh: ArrayLike, max_lag: int | None = None) -> list[float | None]:
    """As `memory_profile` under any readout, given dJ/dh of the top layer, (T, B, L). A row of zeros has no target."""
    tape = forward(net, x)
    dh = checked("dh", dh, net.dtype, *tape.top.shape)
    return _profile(net, tape, dh, np.count_nonzero(dh, axis=2) > 0, max_lag)


def _profile(net: Network, tape: Tape, dh: Array, known: Array, max_lag: int | None) -> list[float | None]:
    if max_lag is not None and max_lag < 0:
        raise InvalidInput(f"max_lag is {max_lag}. Give a whole number from 0.")
    reaching = known.sum(axis=1)[::-1].cumsum()[::-1][: 1 + (DEFAULT_MAX_LAG if max_lag is None else max_lag)]
    lengths = np.zeros(np.count_nonzero(reaching))
    if len(lengths):
        propagate(net, tape, dh, len(lengths) - 1, profile=lengths)
    return _plain(lengths / reaching[: len(lengths)])
