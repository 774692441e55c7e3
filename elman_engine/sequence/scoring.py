"""Scores of a sequence model's answers, beside a baseline that ignores the inputs."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from elman_engine.sequence.encoding import Encoding, Variable
from elman_engine.streaming import Floats, Integers

LEAST_PROBABILITY = 1e-12


def baseline(encoding: Encoding, targets: Floats) -> Floats:
    """One row of answers: each numeric target's mean, and the frequency of each label."""
    answers = []
    for target, column in zip(encoding.targets, targets.T, strict=True):
        known = column[~np.isnan(column)]
        counts = (known[:, None] == target.codes).sum(axis=0) + 0.5
        answers.append(counts / counts.sum() if target.labels else [known.mean() if len(known) else target.centre])
    return np.concatenate(answers)[None]


def scores(encoding: Encoding, answers: Floats, targets: Floats, groups: Integers, count: int) -> list[float | None]:
    """For each of `count` groups of rows, the mean over targets of log loss, or of RMSE over the target's deviation."""
    by_target = []
    for target, answer, column in zip(encoding.targets, encoding.split(answers), targets.T, strict=True):
        if (known := ~np.isnan(column)).any():
            truth, rows = column[known], np.bincount(groups[known], minlength=count)
            errors = _log_loss(target, answer[known], truth) if target.labels else (answer[known, 0] - truth) ** 2
            mean = np.bincount(groups[known], errors, count) / np.where(rows, rows, np.nan)
            by_target.append(mean if target.labels else np.sqrt(mean) / (truth.std() or 1.0))
    table = np.array(by_target).reshape(-1, count)
    scored = (~np.isnan(table)).sum(axis=0)
    return [_plain(value) for value in np.nansum(table, axis=0) / np.where(scored, scored, np.nan)]


def score(encoding: Encoding, answers: Floats, targets: Floats) -> float | None:
    return scores(encoding, answers, targets, np.zeros(len(answers), np.int64), 1)[0]


def report(encoding: Encoding, answers: Floats, trivial: Floats, targets: Floats) -> dict[str, Any]:
    """The metrics of a run, from the answers and the baseline's for the same rows."""
    ours, theirs, outputs = score(encoding, answers, targets), score(encoding, trivial, targets), {}
    parts: Sequence[Any] = encoding.targets, encoding.split(answers), encoding.split(trivial), targets.T
    for target, answer, guess, column in zip(*parts, strict=True):
        known = ~np.isnan(column)
        own, trivially = (_measures(target, rows[known], column[known]) for rows in (answer, guess))
        outputs[target.name] = {"rows": int(known.sum()), **own, "baseline": trivially}
    beats = None if ours is None or theirs is None else ours < theirs
    return {"score": ours, "baseline_score": theirs, "beats_baseline": beats, "outputs": outputs}


def _measures(target: Variable, answer: Floats, truth: Floats) -> dict[str, float | None]:
    if not len(truth):
        return {}
    if target.labels:
        right = target.codes[answer.argmax(axis=1)] == truth
        return {"accuracy": _plain(right.mean()), "log_loss": _plain(_log_loss(target, answer, truth).mean())}
    miss = answer[:, 0] - truth
    measures = {"mae": abs(miss).mean(), "rmse": np.sqrt((miss**2).mean())}
    measures["r2"] = 1 - (miss**2).mean() / (truth.var() or np.nan)
    if np.isin(truth, (0, 1)).all():
        measures["accuracy"] = ((answer[:, 0] > 0.5) == truth).mean()
    return {name: _plain(value) for name, value in measures.items()}


def _log_loss(target: Variable, probabilities: Floats, truth: Floats) -> Floats:
    given = (probabilities * (truth[:, None] == target.codes)).sum(axis=1)
    return -np.log(np.maximum(given, LEAST_PROBABILITY))


def _plain(value: Any) -> float | None:
    return float(value) if np.isfinite(value) else None
