"""From trained weights to a forecaster: its bands, and how long its hidden state remembers."""

from dataclasses import replace

import numpy as np

from elman_engine import bptt
from elman_engine.forecast.calibration import NOMINAL, Calibration
from elman_engine.forecast.ensemble import Ensemble
from elman_engine.forecast.examples import Batch, Examples, Region
from elman_engine.forecast.kernels import places as at
from elman_engine.forecast.kernels.features import CENTRE
from elman_engine.forecast.model import MAX_WARMUP, Forecaster
from elman_engine.forecast.settings import ForecastSettings
from elman_engine.network import Array, Network
from elman_engine.streaming import Calendar


def sample_size(settings: ForecastSettings) -> int:
    """Return how many windows stand for the held-out rows."""
    return min(max(1_000_000 // (settings.h * settings.window), 16), 2048)


def finish(
    ensemble: Ensemble,
    params: Array,
    examples: Examples,
    unseen: Region | None,
    calendar: Calendar,
    floored: bool,
    published: Array | None = None,
) -> Forecaster:
    """Calibrate `params` on rows that they have not seen. The `published` weights, if any, inherit the result."""
    layout, settings, fitted = examples.layout, ensemble.settings, examples.fitted.copy()
    network, readout = ensemble.merged(params if published is None else published)
    calibration = Calibration.prior(settings.h)
    x = np.random.default_rng(0).normal(0, 0.5, (settings.window, 64, layout.n_inputs))
    if unseen:
        batch = examples.sample(unseen, sample_size(settings))
        errors, x = _errors(ensemble.predict(params, batch), batch), batch.x
        calibration = Calibration.fit(errors, unseen.rows)
        if layout.roles.futr_exog_list and np.isfinite(errors).any():
            blind = ensemble.predict(params, _blinded(batch, layout.counts[1]))
            fitted[CENTRE, 0] = _blindness(errors, _errors(blind, batch))
    facts = floored, _warmup_steps(network, x), len(ensemble.members(params)), settings.loss
    return Forecaster(layout, calendar, fitted, network, readout, calibration, *facts)


def _errors(out: Array, batch: Batch) -> Array:
    """Return (origins, h): each error as a multiple of the reach on its side."""
    errors = batch.targets - out[:, 0]
    return errors / np.where(errors < 0, out[:, 1], out[:, 2])


def _blinded(batch: Batch, channels: int) -> Batch:
    """Return the batch as it would be without its known-future values."""
    options = batch.options.copy()
    options[:, -1 - channels * at.CHANNEL_CANDIDATES : -1] = 0
    return replace(batch, options=options)


def _blindness(errors: Array, blind: Array) -> float:
    """Return by what share a band has to widen when the known-future values are not known."""
    usual, wider = (np.nanquantile(np.abs(sizes), NOMINAL) for sizes in (errors, blind))
    return float(np.clip(wider / usual - 1, 0, 100)) if usual > 0 else 0.0


def _warmup_steps(network: Network, windows: Array) -> int:
    """Run the same inputs from zero and from a state in use. Return, with a margin, when the two have met."""
    x = np.resize(windows.swapaxes(0, 1), (4, MAX_WARMUP, windows.shape[2])).swapaxes(0, 1)
    with np.errstate(all="ignore"):
        tape = bptt.forward(network, x)
        fresh, used = tape.top.copy(), bptt.forward(network, x, tape.state.copy()).top
        apart = ~(np.abs(fresh - used) <= 1e-5 * np.maximum(np.abs(used), 1)).all(axis=(1, 2))
    return min(2 * int(np.flatnonzero(apart).max(initial=0)) + 8, MAX_WARMUP)
