"""Erase the labels that only one series has, such as its customer's name."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np
import sqlalchemy as sa

from service.datasets.chunks import decode
from service.datasets.rules import Rules
from service.db.tables.datasets import chunks

Label = tuple[int, int]  # a column, and a position among its categories

_CHUNKS_PER_READ = 200


def only_of(db: sa.Connection, dataset_id: int, rules: Rules, unique_id: str) -> set[Label]:
    """Find the labels that no other series has in any revision."""
    if all(column.categories is None for column in rules.columns):
        return set()
    within = chunks.c.dataset_id == dataset_id
    query = sa.select(chunks.c.data, chunks.c.length)
    own = _used(db.execute(query.where(within, chunks.c.unique_id == unique_id)), rules)
    others = db.scalars(sa.select(chunks.c.id).where(within, chunks.c.unique_id != unique_id)).all()
    for i in range(0, len(others), _CHUNKS_PER_READ):
        if own:
            own -= _used(db.execute(query.where(chunks.c.id.in_(others[i : i + _CHUNKS_PER_READ]))), rules)
    return own


def _used(stored: Iterable[sa.Row[bytes, int]], rules: Rules) -> set[Label]:
    labelled = [i for i, column in enumerate(rules.columns) if column.categories is not None]
    used: set[Label] = set()
    for data, length in stored:
        values = decode(data, length)
        used.update((i, int(code)) for i in labelled for code in np.unique(values[:, i : i + 1]) if not np.isnan(code))
    return used


def without(rules: Rules, erased: set[Label]) -> Rules:
    """Stored rows name a label by its position, so a placeholder takes its place."""
    columns = list(rules.columns)
    for i, at in erased:
        if i < len(columns) and at < len(labels := columns[i].categories or ()):
            columns[i] = replace(columns[i], categories=(*labels[:at], f"(erased {at})", *labels[at + 1 :]))
    return replace(rules, columns=tuple(columns))
