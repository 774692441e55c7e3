"""Loss plus gradients beside PyTorch and jitted JAX, once all three are seen to agree."""

import os
import site
import statistics
import sysconfig
import time
import tracemalloc
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cache, partial
from typing import Any

import numpy as np

import elman_engine as ee
from benchmarks import measure

# The peers come last on the path, so the engine runs on the project's own NumPy and Numba.
site.addsitedir(sysconfig.get_path("purelib", "venv", {"base": os.environ["BENCHMARK_PEER"]}))

import jax
import jax.numpy as jnp
import torch
from torch.nn import functional

TURN_SECONDS = measure.size(0.1, 0.001)
SHAPES = [  # B, T, N, L, M
    (1, 32, 1, 16, 1),
    (1, 256, 1, 16, 1),
    (1, 256, 8, 64, 1),
    (1, 32, 8, 256, 1),
    (1, 512, 8, 256, 4),
    (3, 77, 5, 37, 2),
    (8, 128, 8, 100, 12),
    (16, 512, 4, 24, 1),
    (32, 96, 8, 32, 24),
    (32, 96, 8, 64, 24),
    (50, 200, 11, 150, 7),
    (128, 32, 4, 16, 1),
    (128, 168, 16, 128, 48),
    (128, 32, 8, 256, 1),
    (64, 96, 16, 256, 24),
    (128, 512, 16, 256, 24),
]


@dataclass(frozen=True)
class Case:
    shape: tuple[int, int, int, int, int] = (32, 96, 8, 64, 24)
    activation: Any = "tanh"
    output_activation: Any = "identity"
    loss: Any = "mse"
    depth: int = 1
    dtype: str = "float32"
    bptt_steps: int | None = None

    @property
    def flops(self) -> int:
        """Multiplications and additions in the matrix products that the equations call for."""
        b, t, n, size, m = self.shape
        between = (2 * self.depth - 1) * size * size
        backward = between if self.bptt_steps is None else between * self.bptt_steps + (self.depth - 1) * size * size
        return 2 * b * t * (2 * n * size + 2 * between + backward + 3 * size * m)


VARIANTS = {
    "sigmoid": Case(activation="sigmoid"),
    "ReLU": Case(activation="relu"),
    "identity": Case(activation="identity"),
    "tanh output": Case(output_activation="tanh"),
    "MAE": Case(loss="mae"),
    "Huber": Case(loss="huber"),
    "pinball": Case(loss="pinball"),
    "binary cross-entropy": Case(output_activation="sigmoid", loss="binary_cross_entropy"),
    "cross-entropy": Case(output_activation="softmax", loss="cross_entropy"),
    "softmax with MSE": Case(output_activation="softmax"),
    "2 layers": Case(depth=2),
    "3 layers": Case(depth=3),
    "float64": Case(dtype="float64"),
    "k = 0": Case(bptt_steps=0),
    "k = 3": Case(bptt_steps=3),
    "k = 16": Case(bptt_steps=16),
    "k = 3 in 2 layers": Case(bptt_steps=3, depth=2),
}


def problem(case: Case) -> tuple[ee.Network, np.ndarray, np.ndarray]:
    b, t, n, size, m = case.shape
    rng = np.random.default_rng(0)
    net = ee.init(n, [size] * case.depth, m, case.activation, case.output_activation, dtype=case.dtype)
    y = np.eye(m)[rng.integers(m, size=(t, b))] if "entropy" in case.loss else rng.normal(size=(t, b, m))
    return net, rng.normal(size=(t, b, n)).astype(case.dtype), y.astype(case.dtype)


def torch_call(case: Case, net: ee.Network, x: np.ndarray, y: np.ndarray) -> Callable[[], Any] | None:
    """Return a call that gives (loss, gradients by name), or None where nn.RNN cannot do the case."""
    if case.activation not in ("tanh", "relu") or case.bptt_steps is not None:
        return None
    _, _, n, size, m = case.shape
    rnn = torch.nn.RNN(n, size, case.depth, nonlinearity=case.activation)
    module = torch.nn.ModuleDict({"rnn": rnn, "head": torch.nn.Linear(size, m)}).to(getattr(torch, case.dtype))
    module.load_state_dict({name: torch.tensor(array) for name, array in net.state_dict().items()})
    inputs, targets = torch.from_numpy(x), torch.from_numpy(y)
    output = {"tanh": torch.tanh, "sigmoid": torch.sigmoid, "softmax": partial(torch.softmax, dim=-1)}
    g = output.get(case.output_activation, lambda z: z)
    with torch.no_grad():
        np.testing.assert_allclose(ee.predict(net, x)[0], g(module["head"](rnn(inputs)[0])), atol=1e-5)
    loss = {
        "mse": lambda z: functional.mse_loss(g(z), targets),
        "mae": lambda z: functional.l1_loss(z, targets),
        "huber": lambda z: functional.huber_loss(z, targets),
        "pinball": lambda z: torch.maximum(0.5 * (targets - z), 0.5 * (z - targets)).mean(),
        "binary_cross_entropy": lambda z: functional.binary_cross_entropy_with_logits(z, targets),
        "cross_entropy": lambda z: functional.cross_entropy(z.flatten(0, 1), targets.flatten(0, 1)),
    }[case.loss]
    names, weights = zip(*module.named_parameters(), strict=True)

    def call() -> Any:
        value = loss(module["head"](rnn(inputs)[0]))
        return value.item(), dict(zip(names, torch.autograd.grad(value, weights), strict=True))

    return call


def jax_call(case: Case, net: ee.Network, x: np.ndarray, y: np.ndarray, hoist: bool) -> Callable[[], Any]:
    """Return the same for JAX, with x @ W_in either inside the scan or hoisted out of it."""
    jax.config.update("jax_enable_x64", case.dtype == "float64")
    functions = {"tanh": jnp.tanh, "sigmoid": jax.nn.sigmoid, "relu": jax.nn.relu, "softmax": jax.nn.softmax}
    f, g = (functions.get(name, lambda a: a) for name in (case.activation, case.output_activation))
    loss = {
        "mse": lambda z, y: (g(z) - y) ** 2,
        "mae": lambda z, y: abs(z - y),
        "huber": lambda z, y: jnp.where(abs(z - y) < 1, (z - y) ** 2 / 2, abs(z - y) - 0.5),
        "pinball": lambda z, y: jnp.maximum(0.5 * (y - z), 0.5 * (z - y)),
        "binary_cross_entropy": lambda z, y: jax.nn.softplus(z) - y * z,
        "cross_entropy": lambda z, y: -(y * jax.nn.log_softmax(z)).sum(-1),
    }[case.loss]

    def layer(w: Any, i: int, below: Any) -> Any:
        w_in, w_rec, b = (w[f"layers.{i}.{name}"] for name in ("W_in", "W_rec", "b"))

        def step(h: Any, row: Any) -> Any:
            return (f((row if hoist else row @ w_in + b) + h @ w_rec),) * 2

        return jax.lax.scan(step, jnp.zeros((x.shape[1], len(b)), x.dtype), below @ w_in + b if hoist else below)[1]

    def objective(w: Any, x: Any, y: Any) -> Any:
        states = [x]
        for i in range(case.depth):
            states.append(layer(w, i, states[-1]))
        if case.bptt_steps is not None:  # redo the last k + 1 steps of every t at once, from constant states
            live = constant = jax.lax.stop_gradient(states)
            for _ in range(case.bptt_steps + 1):
                before, live = live, constant[:1]
                for i, h in enumerate(before[1:]):
                    a = live[-1] @ w[f"layers.{i}.W_in"] + w[f"layers.{i}.b"]
                    live.append(f(a + jnp.concatenate([jnp.zeros_like(h[:1]), h[:-1]]) @ w[f"layers.{i}.W_rec"]))
            states = live
        return loss(states[-1] @ w["W_out"] + w["c"], y).mean()

    compiled, arguments = jax.jit(jax.value_and_grad(objective)), jax.device_put((net.named(), x, y))
    return lambda: jax.block_until_ready(compiled(*arguments))


def check(ours: tuple[float, ee.Network], theirs: tuple[Any, Any]) -> None:
    np.testing.assert_allclose(ours[0], theirs[0], rtol=1e-4)
    for name, gradient in (ours[1].named() | ours[1].state_dict()).items():
        if name in theirs[1] and "bias_hh" not in name:
            np.testing.assert_allclose(gradient, theirs[1][name], atol=1e-3 * abs(gradient).max(), err_msg=name)


def median_seconds(call: Callable[[], Any]) -> float:
    time.sleep(0.03)  # lets the threads of the library before this one stop spinning
    times: list[float] = []
    while sum(times) < TURN_SECONDS or len(times) < 2:
        times.append(measure.seconds(call))
    return statistics.median_low(times)


def peak_flops() -> float:
    """The best rate of a large float32 product through NumPy's BLAS, on every core."""
    a = np.ones((1536, 1536), np.float32)
    rate = 2 * len(a) ** 3 / min(median_seconds(lambda: a @ a) for _ in range(4))
    time.sleep(0.3)
    return rate


@cache
def race(case: Case) -> tuple[float, float, float]:
    """Return the seconds of the engine, PyTorch (infinite where it cannot do the case) and the faster form in JAX."""
    data = problem(case)
    ours = partial(ee.gradients, *data, loss=case.loss, bptt_steps=case.bptt_steps)
    calls = [ours, torch_call(case, *data), jax_call(case, *data, hoist=True), jax_call(case, *data, hoist=False)]
    for peer in filter(None, calls[1:]):
        check(ours(), peer())
    turns = [[median_seconds(call) if call else np.inf for call in calls] for _ in range(measure.size(3, 1))]
    own, by_torch, *by_jax = np.min(turns, axis=0)
    return own, by_torch, min(by_jax)


def lead(case: Case) -> float:
    own, *peers = race(case)
    return min(peers) / own


def peak_megabytes(case: Case) -> float:
    call = partial(ee.gradients, *problem(case), bptt_steps=case.bptt_steps)
    call()
    tracemalloc.start()
    with ThreadPoolExecutor(1) as fresh:  # a new thread has no working memory to reuse
        fresh.submit(call).result()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak / measure.MB


def row(case: Case, peak: float) -> list[str]:
    times = race(case)
    share = case.flops / times[0] / peak
    return [", ".join(map(str, case.shape)), *(f"{1e3 * s:.3g}" for s in times), f"{lead(case):.1f}", f"{share:.0%}"]


def main() -> None:
    cases, peak = [Case(shape) for shape in SHAPES[: measure.size(None, 2)]], peak_flops()
    header = ["B, T, N, L, M", "Ours, ms", "PyTorch, ms", "JAX, ms", "Times the faster", "Share of peak"]
    measure.table(header, (row(case, peak) for case in cases))
    mean = statistics.geometric_mean(map(lead, cases))
    print(f"The geometric mean is **{mean:.1f} times** the faster peer. The peak is {peak / 1e9:.0f} GFLOP/s.\n")
    leads = [f"{name} {lead(case):.1f}" for name, case in [*VARIANTS.items()][:: measure.size(1, 6)]]
    print(f"Times the faster peer with other settings, at {Case().shape}:\n{'; '.join(leads)}.\n")
    lengths = (500, 2000, 8000)
    full, short = (
        ", ".join(f"{peak_megabytes(Case((32, steps, 8, 64, 24), bptt_steps=k)):.0f}" for steps in lengths)
        for k in (None, 16)
    )
    print(f"Working memory at that shape for T = {lengths}: {full} MB with full BPTT, and {short} MB with k = 16.")


if __name__ == "__main__":
    main()
