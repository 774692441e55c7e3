"""A trained sequence model: the plain network, and the encoding of its columns."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar, Literal, NamedTuple, Self

import numpy as np
from pydantic import BaseModel, ConfigDict, Field

from elman_engine import tracing
from elman_engine.bptt import checked, stream
from elman_engine.errors import InvalidInput
from elman_engine.network import Array, Network
from elman_engine.sequence import scoring
from elman_engine.sequence.encoding import HOLD_STEPS, Encoding
from elman_engine.settings import Loss, check_loss
from elman_engine.streaming import Column, Floats, Integers, Panel, States
from elman_engine.supervised import logits, outputs
from elman_engine.weights import Arrays, check_version

FEATURES_VERSION = 1  # of the encoding of columns and answers; docs/engine.md says how to raise it
MAX_WARMUP = 4096


class Objective(BaseModel):
    """The loss that a model was trained on, as keywords for `gradients`."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    loss: Loss
    quantile: float = Field(gt=0, lt=1)
    huber_delta: float = Field(gt=0)


class Prediction(NamedTuple):
    answers: Floats  # (rows, answers)
    hidden: Array  # (rows, state_size): every layer after each row
    state: Array  # (series, state_size): to carry on from


@dataclass(frozen=True, eq=False)
class SequenceModel:
    """Answers each row of inputs with a number for each numeric target, and a probability for each label."""

    network: Network
    encoding: Encoding
    objective: Objective
    warmup_steps: int = MAX_WARMUP
    kind: ClassVar[Literal["sequence"]] = "sequence"

    @cached_property
    def columns(self) -> tuple[Column, ...]:
        return tuple(variable.column for variable in self.encoding.inputs)

    @cached_property
    def outputs(self) -> tuple[Column, ...]:
        return tuple(target.column for target in self.encoding.targets)

    @cached_property
    def answer_names(self) -> tuple[str, ...]:
        """One per column of the answers: a numeric target's name, or `name=label`."""
        by_target = ([f"{t.name}={label}" for label in t.labels or ()] or [t.name] for t in self.encoding.targets)
        return tuple(name for names in by_target for name in names)

    @property
    def history_steps(self) -> int:
        return self.warmup_steps + HOLD_STEPS

    @property
    def statistics_key(self) -> str:
        return f"sequence {FEATURES_VERSION} {[(v.name, v.labels is None) for v in self.encoding.inputs]}"

    def start(self, streams: int) -> States:
        hidden = np.zeros((streams, self.network.architecture.state_size), self.network.dtype)
        return States(np.zeros((streams, 2 * len(self.columns))), hidden)

    def absorb(self, states: States, slots: Integers, panel: Panel, skip: Integers | None = None) -> None:
        x, bounds = self._inputs(states, slots, panel), panel.bounds
        if skip is not None:
            lengths = np.diff(bounds)
            skip = np.clip(skip, 0, lengths)
            x = x[np.arange(len(x)) >= np.repeat(bounds[:-1] + skip, lengths)]
            bounds = np.cumsum([0, *(lengths - skip)])
        stream(self.network, x, bounds, states.hidden, slots)

    def advance(self, states: States, slots: Integers, panel: Panel) -> Floats:
        x = self._inputs(states, slots, panel)
        return self._answers(stream(self.network, x, panel.bounds, states.hidden, slots))

    def predict(self, panel: Panel, state: Array | None = None) -> Prediction:
        """Answer every row, with each series starting from its row of `state` or from zeros."""
        states, slots = self.start(len(panel)), np.arange(len(panel))
        if state is not None:
            states.hidden[:] = checked("state", state, np.float64, *states.hidden.shape).clip(-1e30, 1e30)
        x = self._inputs(states, slots, panel)
        hidden = stream(self.network, x, panel.bounds, states.hidden, slots, all_layers=True)
        return Prediction(self._answers(hidden[:, -len(self.network.w_out) :]), hidden, states.hidden)

    def _inputs(self, states: States, slots: Integers, panel: Panel) -> Array:
        held = checked("statistics", states.statistics[slots], np.float64, len(panel), 2 * len(self.columns))
        x = self.encoding.x(panel.values, panel.bounds, self.network.dtype, held)
        states.statistics[slots] = held
        return x

    def _answers(self, top: Array) -> Floats:
        return self.encoding.answers(outputs(self.network, logits(self.network, top)))

    def describe(self, answers: Floats) -> dict[str, Any]:
        """Return answers as JSON: each target's number or likeliest label by row, and each label's probability."""
        values, probabilities = {}, {}
        for target, part in zip(self.encoding.targets, self.encoding.split(answers), strict=True):
            columns = np.where(np.isfinite(part), part, np.array(None)).T.tolist()
            if labels := target.labels:
                values[target.name] = [
                    labels[i] if np.isfinite(p) else None for i, p in zip(part.argmax(1), part.max(1), strict=True)
                ]
                probabilities[target.name] = dict(zip(map(str, labels), columns, strict=True))
            else:
                values[target.name] = columns[0]
        return {"outputs": values} | ({"probabilities": probabilities} if probabilities else {})

    def score(self, panel: Panel, first_rows: Integers) -> float | None:
        """Score series i from row `first_rows[i]` on. The panel has the input columns, then the outputs."""
        inputs, targets = np.hsplit(panel.values, [len(self.columns)])
        answers = self.advance(self.start(len(panel)), np.arange(len(panel)), Panel(inputs, panel.clock, panel.bounds))
        scored = np.arange(len(inputs)) >= np.repeat(panel.bounds[:-1] + first_rows, np.diff(panel.bounds))
        return scoring.score(self.encoding, answers[scored], targets[scored])

    def trace(self, inputs: Floats, targets: Floats, step: int = -1, bptt_steps: int | None = None) -> tracing.Trace:
        """The derivation of one step's gradient for one series, in the network's own, scaled, units."""
        return tracing.trace(self.network, *self._encoded(inputs, targets), step, bptt_steps, **dict(self.objective))

    def memory_profile(self, inputs: Floats, targets: Floats, max_lag: int | None = None) -> list[float | None]:
        """The mean size of a step's error after 0, 1, 2... steps back, over one series."""
        x, y = self._encoded(inputs, targets)
        return tracing.memory_profile(self.network, x[:, None], y[:, None], max_lag, **dict(self.objective))

    def _encoded(self, inputs: Floats, targets: Floats) -> tuple[Array, Array]:
        dtype = self.network.dtype
        return self.encoding.x(inputs, np.array([0, len(inputs)]), dtype), self.encoding.y(np.asarray(targets), dtype)

    def weights_json(self) -> dict[str, Any]:
        """The network's weights, in the form that the setting `initial_weights` takes."""
        return self.network.to_json()

    def to_arrays(self) -> tuple[Arrays, dict[str, Any]]:
        arrays, network = self.network.to_arrays()
        parts = {"encoding": self.encoding.model_dump(mode="json"), "objective": self.objective.model_dump()}
        return arrays, {
            "features_version": FEATURES_VERSION,
            "network": network,
            **parts,
            "warmup_steps": self.warmup_steps,
        }

    @classmethod
    def from_arrays(cls, arrays: Arrays, metadata: dict[str, Any]) -> Self:
        check_version(metadata, "features_version", FEATURES_VERSION)
        network = Network.from_arrays(arrays, metadata["network"])
        encoding, objective = Encoding(**metadata["encoding"]), Objective(**metadata["objective"])
        check_loss(objective.loss, network.architecture.output_activation)
        sizes, warmup = (network.architecture.n_inputs, network.architecture.n_outputs), int(metadata["warmup_steps"])
        if sizes != encoding.sizes or not 0 <= warmup <= MAX_WARMUP or any(v.class_values for v in encoding.inputs):
            raise InvalidInput("The weight file's columns do not fit its network. Export it again.")
        return cls(network, encoding, objective, warmup)
