"""Networks that are trained apart on the same batches, and then served as one.

Side by side in each layer, with no weights between them and their readouts averaged, they are one wider network.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from elman_engine import bptt
from elman_engine.forecast.examples import Batch
from elman_engine.forecast.layout import Layout
from elman_engine.forecast.model import Forecaster
from elman_engine.forecast.readout import Readout, Shape, score
from elman_engine.forecast.settings import ForecastSettings
from elman_engine.network import Architecture, Array, Network, init


@dataclass(frozen=True)
class Ensemble:
    """Works on one flat vector: for each member, the weights of its network and then of its readout."""

    architecture: Architecture
    shape: Shape
    settings: ForecastSettings

    @classmethod
    def of(cls, layout: Layout, settings: ForecastSettings) -> Self:
        chosen = settings.model_dump(include={"hidden_sizes", "activation", "hidden_bias", "dtype"})
        shape = Shape(settings.hidden_sizes[-1], layout.n_inputs, layout.n_candidates, settings.h)
        return cls(Architecture(n_inputs=layout.n_inputs, n_outputs=0, **chosen), shape, settings)

    def members(self, params: Array) -> list[tuple[Network, Readout]]:
        """Return views of `params`."""
        size = self.architecture.n_params
        rows = params.reshape(-1, size + self.shape.n_params)
        return [(Network(self.architecture, row[:size]), Readout.over(row[size:], self.shape)) for row in rows]

    def start(self, parent: Forecaster | None) -> Array:
        """Return random networks with readouts of zero, which forecast the experts' blend, or the parent's weights."""
        count, rng = self.settings.members or 1, np.random.default_rng(self.settings.seed)
        params = np.zeros(count * (self.architecture.n_params + self.shape.n_params), self.architecture.dtype)
        for m, (network, readout) in enumerate(self.members(params)):
            if parent is None:
                network.params[:] = init(**self.architecture.model_dump(), seed=rng).params
                network.layers[0].w_in[:] *= 2  # most inputs are well under 1
                continue
            for whole, part in _blocks(parent.network, network, m):
                part[:] = whole
            readout.heads[:] = count * np.split(parent.readout.heads, count)[m]
            readout.shortcut[:], readout.constants[:] = parent.readout.shortcut, parent.readout.constants
        return params

    def merged(self, params: Array) -> tuple[Network, Readout]:
        return merge(self.members(params))

    def predict(self, params: Array, batch: Batch) -> Array:
        """Return what the merged network would: see `Readout.forward`."""
        members = self.members(params)
        top = np.hstack([batch.at_origins(bptt.forward(network, batch.x).top) for network, _ in members])
        return _averaged([readout for _, readout in members]).forward(top, batch.at_origins(batch.x), batch.options)

    def loss(self, params: Array, batch: Batch) -> float:
        return score(self.predict(params, batch), batch.targets, batch.weights, self.settings.loss)[0]

    def gradient(self, params: Array, batch: Batch, rng: np.random.Generator) -> tuple[float, Array]:
        """Return the mean of the members' own losses, and its gradient. Each sees the inputs with noise of its own."""
        members, gradient, total = self.members(params), np.zeros_like(params), 0.0
        weights = batch.weights / len(members)
        for member, gradients in zip(members, self.members(gradient), strict=True):
            # The same all through a window, or the recurrence would learn to average it away.
            noise = self.settings.input_noise * rng.standard_normal(batch.x.shape[1:], params.dtype)
            total += self._backpropagate(*member, replace(batch, x=batch.x + noise, weights=weights), *gradients)
        return total, gradient

    def _backpropagate(
        self, network: Network, readout: Readout, batch: Batch, d_network: Network, d_readout: Readout
    ) -> float:
        tape = bptt.forward(network, batch.x)
        top, x = batch.at_origins(tape.top), batch.at_origins(batch.x)
        out = readout.forward(top, x, batch.options)
        loss, slopes = score(out, batch.targets, batch.weights, self.settings.loss)
        dh = np.zeros(tape.top.shape, out.dtype)
        dh[batch.scored] = readout.backward(top, x, batch.options, out, slopes, d_readout).reshape(-1, *dh.shape[1:])
        d_network.params[:] = bptt.backward(network, tape, dh, self.settings.bptt_steps).params
        d_readout.constants[-1] *= self.settings.output_bias
        return loss


def merge(members: Sequence[tuple[Network, Readout]]) -> tuple[Network, Readout]:
    networks, readouts = zip(*members, strict=True)
    one = networks[0].architecture
    sizes = tuple(len(members) * size for size in one.hidden_sizes)
    architecture = Architecture(**one.model_dump() | {"hidden_sizes": sizes})
    wide = Network(architecture, np.zeros(architecture.n_params, architecture.dtype))
    for m, network in enumerate(networks):
        for whole, part in _blocks(wide, network, m):
            whole[:] = part
    return wide, _averaged(readouts)


def _blocks(wide: Network, network: Network, m: int) -> Iterator[tuple[Array, Array]]:
    """Yield each array of member number m, after its place in the wide network."""
    below = slice(None)
    for whole, part in zip(wide.layers, network.layers, strict=True):
        own = slice(m * len(part.b), (m + 1) * len(part.b))
        yield from zip((whole.w_in[below, own], whole.w_rec[own, own], whole.b[own]), part, strict=True)
        below = own


def _averaged(readouts: Sequence[Readout]) -> Readout:
    return Readout(
        np.concatenate([readout.heads for readout in readouts]) / len(readouts),
        np.mean([readout.shortcut for readout in readouts], axis=0),
        np.mean([readout.constants for readout in readouts], axis=0),
    )
