"""Training for the sequence task."""

import math
from collections.abc import Callable, Sequence
from itertools import pairwise

import numpy as np

from elman_engine.errors import InvalidInput
from elman_engine.network import Array, Network, init
from elman_engine.plan import plan_of
from elman_engine.progress import Progress, Trained
from elman_engine.sequence.assessment import assess, warmup_steps
from elman_engine.sequence.batches import Rows, Samples, Windows, reach
from elman_engine.sequence.encoding import Encoding
from elman_engine.sequence.holdout import MANY_SERIES, TRAINING, VALIDATION, Stretches, parts_of
from elman_engine.sequence.inference import infer
from elman_engine.sequence.model import FEATURES_VERSION, Objective, SequenceModel
from elman_engine.sequence.settings import SequenceSettings
from elman_engine.streaming import Column, Floats, Panel
from elman_engine.supervised import Criterion
from elman_engine.training import Run, resumed

SHORT_SERIES = 256  # many series of at most this length are not cut into windows unless that is asked
MAX_UPDATE_VALUES = 2**29
_SHAPE_SETTINGS = {"hidden_sizes", "activation", "hidden_bias", "output_bias", "dtype"}


def train_sequence(
    panel: Panel,
    columns: Sequence[Column],
    input_cols: Sequence[str],
    output_cols: Sequence[str],
    settings: SequenceSettings | None = None,
    *,
    init_from: SequenceModel | None = None,
    resume: bytes | None = None,
    on_progress: Callable[[Progress], None] | None = None,
) -> Trained[SequenceModel]:
    """Learn `output_cols` from `input_cols`, row by row. `columns` describes the panel's columns."""
    settings = asked = settings or SequenceSettings()
    inputs, targets = _named(columns, input_cols, "input_cols"), _named(columns, output_cols, "output_cols")
    values = _selected(panel, columns, (*inputs, *targets), init_from)
    given, truth = np.hsplit(values, [len(inputs)])
    parts = parts_of(panel.bounds, truth, settings.holdout)
    if init_from:
        encoding, settings, net = init_from.encoding, _inherited(settings, init_from), init_from.network
        settings = resumed(settings, asked, resume)
    else:
        encoding, settings = infer(inputs, targets, values, values[parts == TRAINING], settings)
        settings = resumed(settings, asked, resume)
        net = _first_network(encoding, settings)
    x, y = encoding.x(given, panel.bounds, net.dtype), encoding.y(truth, net.dtype)
    rows = _training_rows(x, np.where((parts == TRAINING)[:, None], y, np.nan), panel)
    if "window" not in settings.model_fields_set and rows.longest <= SHORT_SERIES and len(panel) >= MANY_SERIES:
        settings = settings.model_copy(update={"window": None})
    _check_update_size(settings, rows.longest, len(rows.starts), encoding.sizes)

    objective = Objective(**settings.model_dump(include=set(Objective.model_fields)))
    criterion = Criterion(plan_of(net.architecture), **dict(objective))
    walk = (Samples if settings.update == "sample" else Windows)(net, criterion, rows, settings)
    validation = Stretches.of(x, y, panel.bounds, parts == VALIDATION)
    fit = Run(settings, settings.max_steps, resume, on_progress, FEATURES_VERSION).fit(
        "train",
        net.params,
        walk,
        settings.max_steps,
        validate=(lambda params: validation.loss(net.with_params(params), criterion)) if validation else None,
        validate_every=1000 if settings.update == "sample" else 50,
        average=settings.average,
        schedule=_cosine(settings.max_steps) if settings.schedule == "cosine" else None,
        carry=walk.carry,
        runaway=1e4 if settings.scale else 1e12,
    )
    net = net.with_params(fit.params)
    model = SequenceModel(net, encoding, objective, warmup_steps(net, x))
    metrics, by_series = assess(model, x, truth, panel, parts)
    metrics |= {"steps": fit.steps, "best_step": fit.best_step, "stopped": fit.stopped}
    return Trained(model, settings.model_dump(mode="json"), metrics, by_series, metrics["score"])


def _named(columns: Sequence[Column], names: Sequence[str], field: str) -> list[Column]:
    by_name = {column.name: column for column in columns}
    if unknown := [name for name in names if name not in by_name]:
        raise InvalidInput(f'{field}: there is no column "{unknown[0]}". Choose from {", ".join(by_name)}.')
    if not names or len(set(names)) < len(names):
        raise InvalidInput(f"{field}: name at least one column, and each just once.")
    return [by_name[name] for name in names]


def _selected(
    panel: Panel, columns: Sequence[Column], chosen: Sequence[Column], parent: SequenceModel | None
) -> Floats:
    """The chosen columns' values, checked against what the parent reads and answers."""
    if panel.values.shape[1] != len(columns):
        raise InvalidInput(f"The panel has {panel.values.shape[1]} columns, and {len(columns)} are described.")
    values = panel.values.take([columns.index(column) for column in chosen], axis=1)
    if len(huge := np.flatnonzero((abs(values) > 1e100).any(axis=0))):
        raise InvalidInput(
            f'Column "{chosen[huge[0]].name}" holds a value beyond ±1e100. Correct it, or leave it empty.'
        )
    if not parent:
        return values
    theirs = (*parent.encoding.inputs, *parent.encoding.targets)
    if [variable.name for variable in theirs] != [column.name for column in chosen]:
        raise InvalidInput("init_from: that model has other input_cols or output_cols. Use its own, or train afresh.")
    for variable, column, cells in zip(theirs, chosen, values.T, strict=True):
        known = cells[~np.isnan(cells)]
        if variable.column != column or (variable.class_values and not np.isin(known, variable.codes).all()):
            raise InvalidInput(f'init_from: that model has other labels for column "{column.name}". Train afresh.')
    return values


def _inherited(settings: SequenceSettings, parent: SequenceModel) -> SequenceSettings:
    fixed = parent.network.architecture.model_dump(include=_SHAPE_SETTINGS | {"output_activation"})
    for name in settings.model_fields_set & fixed.keys():
        if getattr(settings, name) not in (None, fixed[name]):
            raise InvalidInput(f"{name}: the model in init_from has {fixed[name]}. Leave it out, or train afresh.")
    if settings.initial_weights is not None:
        raise InvalidInput("Both init_from and initial_weights give weights to start from. Leave one out.")
    unsaid = {name: value for name, value in parent.objective if name not in settings.model_fields_set}
    return settings.model_copy(update=fixed | unsaid | {"loss": settings.loss or parent.objective.loss})


def _first_network(encoding: Encoding, settings: SequenceSettings) -> Network:
    classes = [target.units for target in encoding.targets if target.is_softmax]
    net = init(
        n_inputs=encoding.sizes[0],
        n_outputs=encoding.sizes[1],
        class_outputs=classes if len(encoding.targets) > 1 else (),
        **settings.model_dump(include=_SHAPE_SETTINGS | {"output_activation", "seed"}),
    )
    if settings.initial_weights is not None:
        return net.with_json(settings.initial_weights)
    if settings.output_activation == "relu" and settings.output_bias:
        net.c[: encoding.sizes[1] - sum(classes)] = 1  # an output that starts below zero has no gradient
    return net


def _training_rows(x: Array, y: Array, panel: Panel) -> Rows:
    labelled = np.flatnonzero(~np.isnan(y).all(axis=1))
    before = labelled.searchsorted(panel.bounds)
    used = np.diff(before) > 0
    x, y = np.pad(x, [(0, 1), (0, 0)]), np.pad(y, [(0, 1), (0, 0)], constant_values=np.nan)
    return Rows(x, y, panel.bounds[:-1][used], labelled[before[1:][used] - 1] + 1)


def _cosine(steps: int) -> Callable[[int], float]:
    return lambda step: (1 + math.cos(math.pi * step / steps)) / 2


def _update_values(settings: SequenceSettings, longest: int, series: int, sizes: tuple[int, int]) -> int:
    memory, window = reach(settings, longest)
    lanes = settings.batch_size if window < longest else min(settings.batch_size, series)
    return (memory + window) * lanes * (sum(sizes) + sum(settings.hidden_sizes))


def _check_update_size(settings: SequenceSettings, longest: int, series: int, sizes: tuple[int, int]) -> None:
    if (values := _update_values(settings, longest, series, sizes)) > MAX_UPDATE_VALUES:
        raise InvalidInput(
            f"One update would hold {values:,} numbers, and the limit is {MAX_UPDATE_VALUES:,}. "
            "Lower window, bptt_steps, batch_size or hidden_sizes."
        )


def peak_memory(
    rows: int,
    longest_series: int,
    columns: Sequence[Column],
    input_cols: Sequence[str],
    output_cols: Sequence[str],
    settings: SequenceSettings,
) -> int:
    """Bytes that `train_sequence` adds to the process at its peak, roughly."""
    n, m = (sum(len(c.categories or "..") for c in columns if c.name in names) for names in (input_cols, output_cols))
    below = (n, *settings.hidden_sizes)
    weights = sum((inputs + units) * units for inputs, units in pairwise(below)) + below[-1] * m
    update = min(_update_values(settings, max(longest_series, 1), rows, (n, m)), MAX_UPDATE_VALUES)
    reals = 2 * rows * (n + 2 * m) + 2 * update + (14 + min(settings.batch_size // 32 + 2, 16)) * weights
    return reals * np.dtype(settings.dtype).itemsize + 8 * rows * (3 * (len(input_cols) + len(output_cols)) + 3 * m + 4)
