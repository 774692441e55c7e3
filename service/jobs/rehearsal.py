"""Make the engine's own first checks at submission, so that a bad setting is a 422 and not a failed job."""

from typing import Any

import numpy as np
import sqlalchemy as sa

import elman_engine as ee
from elman_engine.streaming import Column, Panel
from service.datasets.store import Revision
from service.errors import InvalidData
from service.jobs.planning import checked
from service.jobs.schemas import SETTINGS, Plan
from service.jobs.training import columns_of, roles_of, training_rows

# A request reads no more than this. What only a larger dataset's values can show is left to the worker.
MAX_VALUES = 2_000_000


def rehearse(db: sa.Connection, plan: Plan, revision: Revision) -> None:
    from elman_engine.forecast.layout import Layout
    from elman_engine.forecast.preparation import members

    settings: Any = checked(SETTINGS[plan.task], plan.settings)
    if plan.init_from:
        if plan.settings.get("initial_weights") is not None:
            raise InvalidData("initial_weights: init_from gives weights to start from too. Leave one out.")
        return
    columns = columns_of(plan, revision, None)
    if plan.task == "forecast":
        members(settings)
        Layout((), columns, roles_of(plan))
    elif revision.rows * len(revision.rules.columns) <= MAX_VALUES:
        panel = training_rows(db, plan, revision, columns).panel
        _rehearse_sequence(panel, columns, len(plan.columns["input_cols"]), settings)


def _rehearse_sequence(panel: Panel, columns: tuple[Column, ...], n_inputs: int, settings: Any) -> None:
    """The values decide whether the loss suits, and how many inputs and outputs the network has."""
    from elman_engine.sequence.holdout import TRAINING, parts_of
    from elman_engine.sequence.inference import infer

    if (np.abs(panel.values) > 1e100).any():
        return  # Such values have no scale, and the worker names their column.
    training = panel.values[parts_of(panel.bounds, panel.values[:, n_inputs:], settings.holdout) == TRAINING]
    encoding, _ = infer(columns[:n_inputs], columns[n_inputs:], panel.values, training, settings)
    if settings.initial_weights is not None:
        shape = settings.model_dump(include={"hidden_sizes", "hidden_bias", "output_bias", "dtype"})
        network = ee.init(n_inputs=encoding.sizes[0], n_outputs=encoding.sizes[1], **shape)
        try:
            network.with_json(settings.initial_weights)
        except ee.InvalidInput as error:
            raise InvalidData(f"initial_weights: {error}") from error
