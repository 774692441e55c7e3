"""Look inside a forecaster: how the error of its forecasts travels back through the hidden layers."""

import numpy as np

from elman_engine import bptt
from elman_engine.errors import InvalidInput
from elman_engine.forecast.examples import Windows
from elman_engine.forecast.model import Forecaster, contiguous
from elman_engine.forecast.readout import Readout, score
from elman_engine.network import Array
from elman_engine.streaming import Panel
from elman_engine.tracing import Trace, profile_hidden, trace_hidden

ORIGINS = 128  # that a memory profile averages over
DEFAULT_STEPS = 8  # of a trace


def trace(model: Forecaster, panel: Panel, bptt_steps: int | None) -> Trace:
    x, dh, loss = _errors(model, panel, 1)
    steps = DEFAULT_STEPS if bptt_steps is None else bptt_steps
    return trace_hidden(model.network, x[:, 0], dh[-1, 0], bptt_steps=steps, loss=loss)


def memory_profile(model: Forecaster, panel: Panel, max_lag: int | None) -> list[float | None]:
    x, dh, _ = _errors(model, panel, ORIGINS)
    return profile_hidden(model.network, x, dh, max_lag)


def _errors(model: Forecaster, panel: Panel, origins: int) -> tuple[Array, Array, float]:
    """Return the inputs, dJ/dh at each step, and J, which sums the loss of the latest forecasts that can be checked."""
    panel = contiguous(panel, len(model.columns))
    known = np.flatnonzero(np.isfinite(panel.values[:, 0]))
    if len(panel) != 1 or len(known) < 3:
        raise InvalidInput("A forecast's error needs one series with at least three values. Send more rows.")
    end = int(known[-1]) + 1
    steps = max(end - model.h, int(known[1]) + 1)
    windows = Windows(panel, model.layout, model.fitted, model.h, model.network.dtype.name)
    scored = np.arange(max(steps - origins, 0), steps)
    batch = windows.replay(model.start(1).statistics, np.array([[0, 0, 0, 0, end]]), scored)
    top, x = np.ascontiguousarray(bptt.forward(model.network, batch.x).top), batch.at_origins(batch.x)
    out = model.readout.forward(batch.at_origins(top), x, batch.options)
    loss, slopes = score(out, batch.targets, np.full(len(out), 1 / model.h, out.dtype), model.loss)
    dh, unused = np.zeros_like(top), Readout(*map(np.zeros_like, vars(model.readout).values()))
    dh[scored, 0] = model.readout.backward(batch.at_origins(top), x, batch.options, out, slopes, unused)
    return batch.x, dh, loss
