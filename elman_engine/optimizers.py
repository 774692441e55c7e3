"""SGD, momentum and AdamW over a flat vector of weights, with clipping by the gradient's length."""

import math

import numpy as np

from elman_engine.kernels.compiling import kernel
from elman_engine.network import Array
from elman_engine.settings import TrainingSettings

SQUARE_DECAY = 0.999
EPSILON = 1e-8


def start(params: Array) -> Array:
    """Return an optimiser's first state: the running gradient and the running squared gradient."""
    return np.zeros((2, len(params)), params.dtype)


def update(
    settings: TrainingSettings, params: Array, gradient: Array, moments: Array, step: int, rate_factor: float = 1.0
) -> float:
    """Make update number `step`, from 1, to `params` and `moments` in place. Return the gradient's length.

    A gradient that is not finite changes nothing. Momentum is v = momentum * v + gradient, and AdamW
    is Adam with the weight decay applied to the weights directly, both as in PyTorch.
    """
    if not params.shape == gradient.shape == moments.shape[1:]:
        raise ValueError(f"The weights have shape {params.shape}, and their gradient {gradient.shape}.")
    norm = math.sqrt(np.square(gradient, dtype=np.float64).sum())
    if not math.isfinite(norm):
        return norm
    clip = settings.clip_norm / norm if settings.clip_norm and norm > settings.clip_norm else 1.0
    rate, real = settings.learning_rate * rate_factor, params.dtype.type
    shrink = real(1 - rate * settings.weight_decay)
    gradient = gradient.astype(real, copy=False)
    if settings.optimizer == "adamw":
        spread = math.sqrt(1 - SQUARE_DECAY**step)
        rate *= spread / (1 - settings.momentum**step)
        _adamw(params, gradient, moments, real(clip), shrink, real(rate), settings.momentum, real(EPSILON * spread))
    else:
        moments[0] *= settings.momentum if settings.optimizer == "momentum" else 0.0
        moments[0] += real(clip) * gradient
        params *= shrink
        params -= real(rate) * moments[0]
    return norm


@kernel
def _adamw(
    params: Array, gradient: Array, moments: Array, clip: float, shrink: float, rate: float, decay: float, eps: float
) -> None:
    real, mean, square = params.dtype.type, moments[0], moments[1]
    for i in range(len(params)):
        g = clip * gradient[i]
        mean[i] += real(1 - decay) * (g - mean[i])
        square[i] += real(1 - SQUARE_DECAY) * (g * g - square[i])
        params[i] = shrink * params[i] - rate * mean[i] / (np.sqrt(square[i]) + eps)
