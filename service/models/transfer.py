"""A version as one file: export, and import."""

from typing import Any

import numpy as np
import orjson

import elman_engine as ee
from service.datasets.rules import Rules
from service.db import Database
from service.errors import InvalidData
from service.models import operations, store
from service.models.panels import scored_columns
from service.models.publishing import Draft, publish
from service.models.schemas import Provenance, Version
from service.web.bodies import check_json_text

MAX_FILE_BYTES = 256 * 2**20
SUFFIXES = {"safetensors": "safetensors", "onnx": "onnx", "torch": "torch.safetensors"}


def export(database: Database, name: str, number: str, format: str) -> bytes:
    with database.read() as db:
        row = store.stored_version(db, store.by_number(db, name, number).version_id)
    version = store.load(row)
    if format == "safetensors":
        return ee.save(version.model, {"version": str(version), "rules": row.rules, "provenance": row.provenance})
    if version.model.kind != "sequence":
        raise InvalidData(
            f"{version} is a forecaster, and its network means nothing without the feature code around it. "
            "Export it as safetensors, and load that with elman_engine."
        )
    return ee.to_onnx(version.model) if format == "onnx" else ee.to_torch(version.model)


def import_version(database: Database, name: str, data: bytes, by: str | None) -> Version:
    model, extra = ee.load(data), ee.read_extra(data)
    try:
        rules, provenance = _described(model, extra)
    except (LookupError, TypeError, ValueError, AttributeError, ArithmeticError) as error:
        raise InvalidData(
            "The file holds weights, but not the reading rules and lineage of a version. "
            "Export the version as safetensors, and import that file."
        ) from error
    with database.write() as db:
        _, number = publish(db, name, Draft(model, provenance), rules, by)
    return operations.get_version(database, name, str(number))


def _described(model: Any, extra: dict[str, Any]) -> tuple[Rules, Provenance]:
    """Read what travels beside the weights, and try it out, so that nothing is stored that would fail later."""
    check_json_text(orjson.dumps(extra))
    rules = Rules.from_json(extra["rules"])
    hash(rules)
    rules.grid.labels(np.zeros(1, np.int64), rules.phase)
    if misfit := rules.fits(rules, scored_columns(model)):
        raise ValueError(misfit)
    # A job's id means nothing in another database.
    lineage = extra["provenance"]["lineage"] | {"job": None, "imported_from": extra["version"]}
    return rules, Provenance.model_validate(extra["provenance"] | {"lineage": lineage})
