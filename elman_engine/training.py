"""The training loop of both tasks: updates, early stopping, the time limit, checkpoints and divergence."""

import math
import time
from collections.abc import Callable
from dataclasses import asdict, dataclass
from functools import partial
from typing import Any, TypeVar

import numpy as np

from elman_engine import optimizers
from elman_engine.errors import Diverged, InvalidInput
from elman_engine.network import Array
from elman_engine.progress import Progress
from elman_engine.settings import TrainingSettings
from elman_engine.weights import Arrays, pack, unpack

Objective = Callable[[Array, int, np.random.Generator], tuple[float, Array]]
SettingsT = TypeVar("SettingsT", bound=TrainingSettings)
RUNAWAY_STREAK = 20


@dataclass(frozen=True)
class Fit:
    """The outcome of one phase."""

    params: Array  # the best on held-out data with early stopping, else the last; averaged if that was asked
    steps: int
    best_step: int  # the updates that `params` has had
    validation_loss: float | None  # of `params`
    stopped: str  # "max_steps", "early_stopping" or "time_limit"


@dataclass
class _Position:
    """The numbers that say where a phase stands."""

    step: int = 0
    best_step: int = 0
    best_loss: float | None = None
    checks_since_best: int = 0
    first_loss: float = 0.0
    runaway_steps: int = 0
    runaway_streak: int = 0
    stopped: str = ""


def resumed(settings: SettingsT, given: SettingsT, resume: bytes | None) -> SettingsT:
    """Return `settings`, with the checkpoint's value for each that was left open: defaults change between releases."""
    if not resume:
        return settings
    saved, values = unpack(resume)[1].get("settings", {}), settings.model_dump(mode="json")
    left_open = (values.keys() & saved.keys()) - given.model_fields_set
    earlier = {name: saved[name] for name in left_open if saved[name] != values[name]}
    return settings.model_validate(values | earlier) if earlier else settings


class Run:
    """One training run of one or more phases.

    To resume, build it with a checkpoint and make the same calls again: a phase that had finished
    returns its result at once, and the one that had not carries on to the very same weights.
    """

    def __init__(
        self,
        settings: TrainingSettings,
        max_steps: int,
        resume: bytes | None = None,
        on_progress: Callable[[Progress], None] | None = None,
        features_version: int = 0,
    ) -> None:
        self.settings, self.max_steps, self.on_progress = settings, max_steps, on_progress
        self._fits: list[Fit] = []
        self._saved_arrays, self._saved = unpack(resume) if resume else ({}, {})
        self._about: dict[str, Any] = {
            "features_version": features_version,
            "settings": settings.model_dump(mode="json"),
        }
        if resume and self._saved.get("features_version") != features_version:
            raise InvalidInput("The checkpoint comes from a release that trains on other features. Start afresh.")
        saved = self._saved.get("settings", {})
        if any(saved.get(name, value) != value for name, value in settings.model_dump(mode="json").items()):
            raise InvalidInput("The checkpoint comes from a run with other settings. Start afresh, or use those.")
        self._started = time.monotonic() - self._saved.get("seconds", 0.0)

    @property
    def seconds(self) -> float:
        """Time spent so far, including that before the checkpoint."""
        return time.monotonic() - self._started

    def fit(
        self,
        phase: str,
        params: Array,
        objective: Objective,
        steps: int,
        *,
        validate: Callable[[Array], float | None] | None = None,
        validate_every: int = 25,
        average: float = 0.0,
        schedule: Callable[[int], float] | None = None,
        carry: Arrays | None = None,
        time_share: float = 1.0,
        runaway: float = 1e4,
    ) -> Fit:
        """Make up to `steps` updates to a copy of `params`.

        `objective(params, step, rng)` gives a loss and its gradient; `step` counts from 0 in each phase. It may
        keep state in the arrays of `carry`, and nowhere else. `average` is the decay of a running mean of the
        weights, which is what is validated and returned. `schedule(step)` scales the learning rate. The phase
        ends once the run has used `time_share` of its time limit. A loss that stays at `runaway` times the
        first (or times 1, if that is more) counts as divergence.
        """
        rng = np.random.default_rng([self.settings.seed, len(self._fits)])
        arrays = {name: params.copy() for name in ("params", "mean", "best")} | {"moments": optimizers.start(params)}
        arrays |= {f"carry.{name}": array for name, array in (carry or {}).items()}
        at = self._restore(arrays, rng)
        weights, mean = arrays["params"], arrays["mean" if average else "params"]
        done = sum(fit.steps for fit in self._fits)
        while not at.stopped and at.step < steps:
            with np.errstate(all="ignore"):
                loss, gradient = objective(weights, at.step, rng)
                factor = schedule(at.step) if schedule else 1.0
                at.step += 1
                norm = optimizers.update(self.settings, weights, gradient, arrays["moments"], at.step, factor)
                self._watch(at, float(loss), norm, runaway)
                if average:
                    mean += max(1 - average, 9 / (8 + at.step)) * (weights - mean)  # forgets the start quickly
                late = self.seconds >= time_share * (self.settings.time_limit or math.inf)
                at.stopped = "max_steps" if at.step == steps else "time_limit" if late else ""
                held_out = validate(mean) if validate and (at.stopped or at.step % validate_every == 0) else None
            self._keep_best(at, held_out, mean, arrays["best"])
            if self.on_progress:
                checkpoint = partial(self._checkpoint, arrays, at, rng)
                total = max(self.max_steps, done + at.step)
                self.on_progress(Progress(done + at.step, total, phase, float(loss), held_out, checkpoint))
        if not np.isfinite(arrays["best"]).all() or at.runaway_steps >= max(at.step // 2, 1):
            raise self._diverged(at, "the weights grew without bound")
        self._fits.append(Fit(arrays["best"], at.step, at.best_step, at.best_loss, at.stopped or "max_steps"))
        return self._fits[-1]

    def _watch(self, at: _Position, loss: float, gradient_norm: float, runaway: float) -> None:
        if not (math.isfinite(loss) and math.isfinite(gradient_norm)):
            raise self._diverged(at, "the loss or its gradient is no longer a finite number")
        if at.step == 1:
            at.first_loss = loss
        at.runaway_streak = at.runaway_streak + 1 if loss > runaway * max(at.first_loss, 1.0) else 0
        at.runaway_steps += at.runaway_streak > 0
        if at.runaway_streak >= RUNAWAY_STREAK:
            raise self._diverged(at, f"the loss rose from {at.first_loss:.3g} to {loss:.3g}")

    def _diverged(self, at: _Position, symptom: str) -> Diverged:
        rate = self.settings.learning_rate
        return Diverged(f"Training diverged at step {at.step}: {symptom}. Try a learning_rate below {rate:g}.")

    def _keep_best(self, at: _Position, held_out: float | None, mean: Array, best: Array) -> None:
        if held_out is not None and not math.isfinite(held_out):
            raise self._diverged(at, "the held-out loss is no longer a finite number")
        if held_out is None and not (at.stopped and at.best_loss is None):
            return
        if held_out is None or at.best_loss is None or held_out < at.best_loss or not self.settings.early_stopping:
            best[:] = mean
            at.best_step, at.best_loss, at.checks_since_best = at.step, held_out and float(held_out), 0
        else:
            at.checks_since_best += 1
            if at.checks_since_best >= self.settings.patience:
                at.stopped = at.stopped or "early_stopping"

    def _checkpoint(self, arrays: Arrays, at: _Position, rng: np.random.Generator) -> bytes:
        finished = [_Position(fit.steps, fit.best_step, fit.validation_loss, stopped=fit.stopped) for fit in self._fits]
        named = {f"{i}.best": fit.params for i, fit in enumerate(self._fits)}
        named |= {f"{len(finished)}.{name}": array for name, array in arrays.items()}
        metadata = self._about | {"seconds": self.seconds}
        return pack(named, metadata | {"phases": [*map(asdict, [*finished, at])], "rng": rng.bit_generator.state})

    def _restore(self, arrays: Arrays, rng: np.random.Generator) -> _Position:
        """Fill `arrays` and `rng` with what the checkpoint holds of the phase that is starting."""
        index = len(self._fits)
        if index >= len(self._saved.get("phases", ())):
            return _Position()
        for name, array in arrays.items():
            saved = self._saved_arrays.get(f"{index}.{name}", array)
            if saved.shape != array.shape:
                raise InvalidInput("The checkpoint comes from a run on other data. Start afresh, or use that data.")
            array[...] = saved
        rng.bit_generator.state = self._saved["rng"]
        return _Position(**self._saved["phases"][index])
