"""What is measured of a sequence model once it is trained: how fast it forgets, and its scores."""

from typing import Any

import numpy as np

from elman_engine.bptt import forward, stream
from elman_engine.errors import Diverged
from elman_engine.network import Array, Network
from elman_engine.sequence import scoring
from elman_engine.sequence.holdout import SCORED, TRAINING
from elman_engine.sequence.model import MAX_WARMUP, SequenceModel
from elman_engine.streaming import Floats, Panel
from elman_engine.supervised import logits, outputs


def warmup_steps(net: Network, x: Array, pairs: int = 16, block: int = 64) -> int:
    """Twice the steps after which streams from a used state and from zeros agree, given the same inputs."""
    starts = np.random.default_rng(0).integers(len(x), size=pairs)

    def inputs(first: int, steps: int) -> Array:
        return x.take(starts + np.arange(first, first + steps)[:, None], axis=0, mode="wrap")

    used = forward(net, inputs(-4 * block, 4 * block)).state
    state, steps = np.concatenate([used, np.zeros_like(used)]), 0
    reach_out = max(float(abs(net.w_out).sum(axis=0).max()), 1.0)
    for first in range(0, MAX_WARMUP // 2, block):
        tape = forward(net, np.tile(inputs(first, block), (1, 2, 1)), state)
        with np.errstate(all="ignore"):
            gap = abs(np.subtract(*np.split(tape.hidden, 2, axis=1))).max(axis=(1, 2))
        if not len(apart := np.flatnonzero(~(gap < max(1e-4 / reach_out, 1e-5)))):
            return 2 * steps + 8
        state, steps = tape.state, first + int(apart[-1]) + 1
    return MAX_WARMUP


def assess(
    model: SequenceModel, x: Array, truth: Floats, panel: Panel, parts: Array
) -> tuple[dict[str, Any], list[Any]]:
    """Score the held-out rows, or if there are none the training rows, and say which."""
    net, encoding = model.network, model.encoding
    held_out = bool((parts == SCORED).any())
    scored = (parts == (SCORED if held_out else TRAINING)) & ~np.isnan(truth).all(axis=1)
    hidden, slots, pieces = model.start(len(panel)).hidden, np.arange(len(panel)), []
    for first in range(0, len(x), piece := 2**22 // len(net.w_out)):
        rows = slice(first, first + piece)
        top = stream(net, x[rows], (panel.bounds - first).clip(0, len(x[rows])), hidden, slots)
        pieces.append(encoding.answers(outputs(net, logits(net, top[scored[rows]]))))
    answers = np.concatenate(pieces)
    if not (abs(answers) < 1e150).all():
        raise Diverged(
            "The trained network's state grows without bound. Use activation tanh, or a lower learning_rate."
        )
    trivial = np.broadcast_to(scoring.baseline(encoding, truth[parts == TRAINING]), answers.shape)
    metrics: dict[str, Any] = scoring.report(encoding, answers, trivial, truth[scored]) | {"held_out": held_out}
    warnings = metrics["warnings"] = (
        [] if held_out else ["No rows were held out, so the scores are of rows that trained."]
    )
    if not metrics["beats_baseline"]:
        warnings.append("The network does no better than a baseline that ignores the inputs.")
    series = np.repeat(slots, np.diff(panel.bounds))[scored]
    by_series = scoring.scores(encoding, answers, truth[scored], series, len(panel))
    return metrics, [
        {"score": s} if s is not None else {"score": None, "left_out": "no held-out targets"} for s in by_series
    ]
