"""What a sequence job leaves unsaid: its loss, its output activation, and each column's encoding."""

from collections.abc import Sequence

import numpy as np

from elman_engine.errors import InvalidInput
from elman_engine.sequence.encoding import Encoding, Variable
from elman_engine.sequence.settings import SequenceSettings
from elman_engine.settings import check_loss
from elman_engine.streaming import Column, Floats

MAX_LABELS = 1000
_RANGES = {"sigmoid": (0.0, 1.0), "tanh": (-1.0, 1.0)}


def infer(
    inputs: Sequence[Column], outputs: Sequence[Column], values: Floats, training: Floats, settings: SequenceSettings
) -> tuple[Encoding, SequenceSettings]:
    """`values` has the inputs, then the outputs. Scales come from the `training` rows alone."""
    for column in (*inputs, *outputs):
        if len(column.categories or ()) > MAX_LABELS:
            raise InvalidInput(f'Column "{column.name}" has over {MAX_LABELS:,} labels. Merge some, or leave it out.')
    targets = _labelled(outputs, values[:, len(inputs) :], settings)
    settings = _with_loss(targets, settings)
    if settings.output_activation == "sigmoid":
        targets = [target.model_copy(update={"binary": len(target.codes) == 2}) for target in targets]
    _check_classes(targets, settings)
    seen, known = training.T[: len(inputs)], training.T[len(inputs) :]
    encoding = Encoding(
        inputs=tuple(
            _input(column, column_values, settings) for column, column_values in zip(inputs, seen, strict=True)
        ),
        targets=tuple(
            _target(target, row[~np.isnan(row)], settings) for target, row in zip(targets, known, strict=True)
        ),
    )
    return encoding, settings


def _labelled(outputs: Sequence[Column], values: Floats, settings: SequenceSettings) -> list[Variable]:
    """Under softmax, numbers are either the shares of one whole or, column by column, class labels."""
    targets = [Variable(name=column.name, categories=column.categories) for column in outputs]
    numeric = [i for i, column in enumerate(outputs) if column.categories is None]
    if (settings.output_activation or (settings.loss == "cross_entropy" and "softmax")) != "softmax":
        return targets
    if (
        len(numeric) > 1
        and not (values[:, numeric] < 0).any()
        and not (abs(values[:, numeric].sum(axis=1) - 1) > 0.02).any()
    ):
        return targets
    for i in numeric:
        distinct = np.unique(values[~np.isnan(values[:, i]), i])
        if len(distinct) > MAX_LABELS or (distinct % 1).any():
            raise InvalidInput(
                f'Column "{outputs[i].name}" cannot be read as classes, which softmax and cross_entropy need. '
                f"Give it up to {MAX_LABELS:,} labels or whole numbers, or choose a loss such as mse."
            )
        targets[i] = Variable(name=outputs[i].name, class_values=tuple(map(int, distinct)))
    return targets


def _with_loss(targets: Sequence[Variable], settings: SequenceSettings) -> SequenceSettings:
    all_classes = all(target.labels for target in targets)
    by_loss = {"binary_cross_entropy": "sigmoid", "cross_entropy": "softmax"}.get(settings.loss or "")
    activation = settings.output_activation or by_loss or ("softmax" if all_classes else "identity")
    by_activation = "binary_cross_entropy" if activation == "sigmoid" and all_classes else "mse"
    loss = settings.loss or ("cross_entropy" if activation == "softmax" else by_activation)
    check_loss(loss, activation)
    if (loss, activation) == ("cross_entropy", "sigmoid"):
        raise InvalidInput("cross_entropy never lowers a sigmoid output. Use binary_cross_entropy, or softmax.")
    return settings.model_copy(update={"loss": loss, "output_activation": activation})


def _check_classes(targets: Sequence[Variable], settings: SequenceSettings) -> None:
    if not all(target.is_softmax for target in targets):
        return
    if settings.output_activation != "softmax" or (len(targets) > 1 and settings.loss != "cross_entropy"):
        raise InvalidInput(
            f'Column "{targets[0].name}" holds {len(targets[0].codes)} class labels, which do not suit '
            f"output_activation {settings.output_activation} with loss {settings.loss}. Leave both out."
        )


def _standardised(known: Floats, centred: bool) -> tuple[float, float]:
    """A layer without a bias gets none by the back door, so its values are not centred."""
    centre = float(known.mean()) if centred else 0.0
    spread = float(np.sqrt(np.mean((known - centre) ** 2)))
    return centre, spread if spread > max(1e-13 * abs(centre), 1e-300) else max(abs(centre), 1.0)


def _input(column: Column, values: Floats, settings: SequenceSettings) -> Variable:
    known = values[~np.isnan(values)]
    if not len(known):
        raise InvalidInput(f'Input column "{column.name}" has no value in the rows that train. Leave it out.')
    if column.categories is not None or not settings.scale:
        return Variable(name=column.name, categories=column.categories)
    centre, spread = _standardised(known, settings.hidden_bias)
    return Variable(name=column.name, centre=centre, spread=spread, flagged=len(known) < len(values))


def _target(target: Variable, known: Floats, settings: SequenceSettings) -> Variable:
    if not len(known):
        raise InvalidInput(f'Output column "{target.name}" has no value in the rows that train. Leave it out.')
    activation, low, high = settings.output_activation or "", float(known.min()), float(known.max())
    if target.labels:
        return target
    if settings.loss == "binary_cross_entropy" and not 0 <= low <= high <= 1:
        raise InvalidInput(
            f'Column "{target.name}" runs from {low:g} to {high:g}, and binary_cross_entropy needs 0 to 1. '
            "For class numbers use cross_entropy, and for other numbers mse."
        )
    floor, ceiling = _RANGES.get(activation, (np.inf, np.inf))
    fills_the_range = floor <= low and high <= ceiling and high - low >= (ceiling - floor) / 2
    if not settings.scale or fills_the_range or activation == "softmax" or settings.loss == "binary_cross_entropy":
        return target
    if activation in _RANGES:  # the middle 80% of the range, since its ends are never reached
        spread = (high - low or 1.0) / (0.8 * (ceiling - floor))
        centre = (low + high) / 2 - spread * (floor + ceiling) / 2
    elif activation == "relu":
        centre, spread = min(low, 0.0), _standardised(known - min(low, 0.0), centred=False)[1]
    else:
        centre, spread = _standardised(known, settings.output_bias)
        if low == high == centre:  # so that a constant comes out as itself
            spread *= 1e-9
    return Variable(name=target.name, centre=centre, spread=spread)
