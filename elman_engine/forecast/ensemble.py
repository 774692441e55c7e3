"""Several networks as one: side by side in each layer, with no weights between them, and their readouts averaged."""

from collections.abc import Sequence

import numpy as np

from elman_engine.forecast.readout import Readout
from elman_engine.network import Network


def merge(members: Sequence[tuple[Network, Readout]]) -> tuple[Network, Readout]:
    networks, readouts = zip(*members, strict=True)
    one, count = networks[0].architecture, len(members)
    sizes = tuple(count * size for size in one.hidden_sizes)
    architecture = type(one)(**one.model_dump() | {"hidden_sizes": sizes})
    wide = Network(architecture, np.zeros(architecture.n_params, architecture.dtype))
    for m, network in enumerate(networks):
        below = slice(None)
        for whole, part in zip(wide.layers, network.layers, strict=True):
            own = slice(m * len(part.b), (m + 1) * len(part.b))
            whole.w_in[below, own], whole.w_rec[own, own], whole.b[own] = part
            below = own
    return wide, Readout(
        np.concatenate([readout.heads for readout in readouts]) / count,
        np.mean([readout.shortcut for readout in readouts], axis=0),
        np.mean([readout.constants for readout in readouts], axis=0),
    )
