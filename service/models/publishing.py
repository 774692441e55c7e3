"""Add a version to a model."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import sqlalchemy as sa

import elman_engine as ee
from elman_engine.weights import pack, unpack
from service.datasets.rules import Rules
from service.db import rows
from service.db.tables.models import SERIES_SCORES, models, series_metrics, versions
from service.models import aliases, store
from service.models.schemas import Provenance, SeriesMetrics, Signature

if TYPE_CHECKING:
    from elman_engine.forecast.model import Forecaster
    from elman_engine.sequence.model import SequenceModel

FIRST_VERSION = "It is the model's first version."
_SERIES_FIELDS = ("unique_id", "n_windows", "first_origin", *SERIES_SCORES, "note")
_INHERITED = "Not in this version's data, but in that of a version that it started from."


@dataclass(frozen=True)
class Draft:
    """A version before it has a number."""

    model: Forecaster | SequenceModel
    provenance: Provenance
    series: Sequence[dict[str, Any]] = ()  # the columns of `series_metrics`
    tested: Forecaster | None = None

    def to_bytes(self) -> bytes:
        """How a search keeps its best trial: a weight file for each model, as the arrays of another."""
        kept = {name: model for name in ("model", "tested") if (model := getattr(self, name))}
        files = {name: np.frombuffer(ee.save(model), np.uint8) for name, model in kept.items()}
        return pack(files, {"provenance": self.provenance.model_dump(mode="json"), "series": self.series})

    @classmethod
    def from_bytes(cls, data: bytes) -> Self:
        files, about = unpack(data)
        loaded = {name: ee.load(file.tobytes()) for name, file in files.items()}
        return cls(provenance=Provenance.model_validate(about["provenance"]), series=about["series"], **loaded)


def series_rows(ids: Sequence[str], by_series: Sequence[dict[str, Any]]) -> list[dict[str, Any]]:
    """The engine's scores for each series, in the shape of `SeriesMetrics`."""
    return [
        {name: scores.get(name) for name in SeriesMetrics.model_fields}
        | {"unique_id": unique_id, "note": scores.get("left_out") or scores.get("mase_reason")}
        for unique_id, scores in zip(ids, by_series, strict=True)
    ]


def publish(
    db: sa.Connection,
    name: str,
    draft: Draft,
    rules: Rules,
    by: str | None,
    revision_id: int | None = None,
    parent_id: int | None = None,
) -> tuple[int, int]:
    """Store the next version of a model, and return its id and number. The model stays locked until the commit."""
    counted = rows.insert(db.dialect.name, models).values(name=name, last_number=1)
    counted = counted.on_conflict_do_update(index_elements=["name"], set_={"last_number": models.c.last_number + 1})
    model_id, number = db.execute(counted.returning(models.c.id, models.c.last_number)).one()
    version = versions.insert().values(
        model_id=model_id,
        number=number,
        revision_id=revision_id,
        rules=rules.to_json(),
        signature=signature(draft.model).model_dump(mode="json"),
        provenance=draft.provenance.model_dump(mode="json"),
        weights=ee.save(draft.model),
        tested_weights=draft.tested and ee.save(draft.tested),
    )
    version_id = db.execute(version.returning(versions.c.id)).scalar_one()
    _ADD_SERIES.run(db, [[version_id, *map(row.get, _SERIES_FIELDS)] for row in draft.series])
    if parent_id is not None:
        _inherit_series(db, version_id, parent_id)
    if number == 1:
        aliases.move(db, name, store.CHAMPION, number, FIRST_VERSION, by)
    return version_id, number


def signature(model: Any) -> Signature:
    h, outputs = (model.h, model.columns[:1]) if model.kind == "forecast" else (None, model.outputs)
    return Signature(task=model.kind, h=h, columns=model.columns, outputs=outputs, warmup_steps=model.warmup_steps)


_ADD_SERIES = rows.ManyRows(
    [series_metrics.c[name] for name in ("version_id", *_SERIES_FIELDS)],
    lambda given: series_metrics.insert().from_select(given.c.keys(), given.select()),
)


def _inherit_series(db: sa.Connection, version_id: int, parent_id: int) -> None:
    """Fine-tuned weights still hold what the parent learned, so erasing one of its series must list them too."""
    theirs = sa.select(sa.literal(version_id, sa.BigInteger), series_metrics.c.unique_id, sa.literal(_INHERITED))
    statement = rows.insert(db.dialect.name, series_metrics).from_select(
        ["version_id", "unique_id", "note"], theirs.where(series_metrics.c.version_id == parent_id)
    )
    db.execute(statement.on_conflict_do_nothing())
