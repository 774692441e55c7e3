"""The equations of docs/mathematics.md, written out literally in NumPy as an independent truth."""

import numpy as np


def softmax(z):
    e = np.exp(z - z.max(axis=-1, keepdims=True))
    return e / e.sum(axis=-1, keepdims=True)


F = {
    "tanh": np.tanh,
    "sigmoid": lambda a: 1 / (1 + np.exp(-a)),
    "relu": lambda a: np.maximum(a, 0),
    "identity": lambda a: a,
    "softmax": softmax,
}
SLOPE = {
    "tanh": lambda h: 1 - h * h,
    "sigmoid": lambda h: h * (1 - h),
    "relu": lambda h: h > 0,
    "identity": np.ones_like,
}
QUANTILE, DELTA = 0.3, 0.7
LOSS = {
    "mse": lambda y, t: (y - t) ** 2,
    "mae": lambda y, t: abs(y - t),
    "huber": lambda y, t: np.where(abs(y - t) < DELTA, (y - t) ** 2 / 2, DELTA * (abs(y - t) - DELTA / 2)),
    "pinball": lambda y, t: np.maximum(QUANTILE * (t - y), (QUANTILE - 1) * (t - y)),
    "binary_cross_entropy": lambda y, t: -t * np.log(y) - (1 - t) * np.log(1 - y),
    "cross_entropy": lambda y, t: -(t * np.log(y)).sum(axis=-1),
}


def states(net, x, state=None):
    """Each layer's states, (T + 1, B, L), from the one before the first step."""
    sizes = net.architecture.hidden_sizes
    state = np.zeros((x.shape[1], sum(sizes))) if state is None else state
    layers, below = [], x
    for (w_in, w_rec, b), first in zip(net.layers, np.split(state, np.cumsum(sizes)[:-1], axis=1), strict=True):
        h = [first]
        for row in below:
            h.append(F[net.architecture.activation](row @ w_in + h[-1] @ w_rec + b))
        layers.append(np.array(h))
        below = layers[-1][1:]
    return layers


def logits(net, x, state=None):
    return states(net, x, state)[-1][1:] @ net.w_out + net.c


def loss_terms(net, z, y, loss):
    return LOSS[loss](F[net.architecture.output_activation](z), y)


def mean_loss(net, x, y, loss, state=None):
    return np.nanmean(loss_terms(net, logits(net, x, state), y, loss))


def dz_by_differences(net, z, y, loss):
    count = np.isfinite(loss_terms(net, z, y, loss)).sum()
    dz = np.empty_like(z)
    for m, step in enumerate(1e-6 * np.eye(z.shape[2])):
        change = loss_terms(net, z + step, y, loss) - loss_terms(net, z - step, y, loss)
        dz[:, :, m] = np.nansum(change.reshape(*z.shape[:2], -1), axis=2) / 2e-6 / count
    return dz


def errors_by_lag(net, h, dh, k):
    """Yield (t, j, each layer's d[t, j])."""
    slope, layers = SLOPE[net.architecture.activation], net.layers
    for t in range(len(dh)):
        d = [np.zeros_like(layer[0]) for layer in h]
        for j in range(min(k, t) + 1):
            from_above = dh[t] if j == 0 else 0
            for i in reversed(range(len(h))):
                d[i] = (from_above + d[i] @ layers[i].w_rec.T) * slope(h[i][t - j + 1])
                from_above = d[i] @ layers[i].w_in.T
            yield t, j, list(d)


def literal_gradient(net, x, y, loss, k, state=None):
    h = states(net, x, state)
    dz = dz_by_differences(net, logits(net, x, state), y, loss)
    gradient = net.with_params(np.zeros_like(net.params))
    gradient.w_out[:], gradient.c[:] = np.einsum("tbl,tbm->lm", h[-1][1:], dz), dz.sum(axis=(0, 1))
    parts = gradient.layers
    for t, j, d in errors_by_lag(net, h, dz @ net.w_out.T, k):
        for i, (dw_in, dw_rec, db) in enumerate(parts):
            dw_in += (h[i - 1][t - j + 1] if i else x[t - j]).T @ d[i]
            dw_rec += h[i][t - j].T @ d[i]
            db += d[i].sum(axis=0)
    return gradient.with_named(gradient.named())
