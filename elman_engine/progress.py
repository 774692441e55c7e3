"""How a training run talks to its caller."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

ModelT = TypeVar("ModelT")


@dataclass(frozen=True)
class Progress:
    """Given to the caller's callback after each update. Raise from the callback to stop the run."""

    step: int  # rises by one per update through all phases
    max_steps: int  # the most that `step` can still reach
    phase: str
    loss: float
    validation_loss: float | None  # set on the steps that measured it
    checkpoint: Callable[[], bytes]  # pass the result as `resume` to carry on after this step


@dataclass(frozen=True)
class Trained(Generic[ModelT]):
    """A finished run. The dictionaries hold plain JSON values, with None in place of NaN."""

    model: ModelT
    settings: dict[str, Any]  # every value that the run used, the inferred ones too
    metrics: dict[str, Any]  # nothing here names a series
    by_series: list[dict[str, Any]]  # one entry per series of the panel, in order
    score: float | None  # the held-out error that a search minimises
    tested: ModelT | None = None  # a forecaster as it was backtested, before the refit
