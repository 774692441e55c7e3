"""The loss of one network with its readout on a batch, and its gradient by backpropagation through time."""

from dataclasses import dataclass

import numpy as np

from elman_engine import bptt
from elman_engine.forecast.examples import SCORED, Batch
from elman_engine.forecast.kernels import mixing
from elman_engine.forecast.readout import Readout, Shape
from elman_engine.forecast.settings import ForecastSettings
from elman_engine.network import Array, Network

_KNEES = {"quantile": 0.02, "mae": 0.02, "huber": 1.0, "mse": 1e6}  # where Huber's loss turns from square to line


@dataclass(frozen=True)
class Objective:
    """Works on one flat vector: the weights of a network like `network`, then those of the readout."""

    network: Network
    shape: Shape
    settings: ForecastSettings

    def split(self, params: Array) -> tuple[Network, Readout]:
        size = len(self.network.params)
        return self.network.with_params(params[:size]), Readout.over(params[size:], self.shape)

    def predict(self, params: Array, batch: Batch) -> Array:
        network, readout = self.split(params)
        return readout.forward(_scored(bptt.forward(network, batch.x).top), _scored(batch.x), batch.options)

    def loss(self, params: Array, batch: Batch) -> float:
        out = self.predict(params, batch)
        return mixing.score(out, batch.targets, batch.weights, _KNEES[self.settings.loss], np.empty_like(out))

    def gradient(self, params: Array, batch: Batch) -> tuple[float, Array]:
        (network, readout), gradient = self.split(params), np.zeros_like(params)
        d_network, d_readout = self.split(gradient)
        tape = bptt.forward(network, batch.x)
        top, x = _scored(tape.top), _scored(batch.x)
        out = readout.forward(top, x, batch.options)
        slopes, dh = np.empty_like(out), np.zeros(tape.top.shape, out.dtype)
        loss = mixing.score(out, batch.targets, batch.weights, _KNEES[self.settings.loss], slopes)
        dh[SCORED] = readout.backward(top, x, batch.options, out, slopes, d_readout).reshape(-1, *dh.shape[1:])
        d_network.params[:] = bptt.backward(network, tape, dh, self.settings.bptt_steps).params
        d_readout.constants[-1] *= self.settings.output_bias
        return loss, gradient


def _scored(steps: Array) -> Array:
    return steps[SCORED].reshape(-1, steps.shape[2])
