"""Find a version by its reference, and keep loaded weights in memory."""

from __future__ import annotations

import threading
from collections import OrderedDict
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated

import sqlalchemy as sa
from fastapi import Depends
from starlette.applications import Starlette
from starlette.requests import HTTPConnection

import elman_engine as ee
from service.datasets.rules import Rules
from service.db.tables.models import aliases, models, versions
from service.errors import InvalidData, NotFound
from service.models.schemas import Provenance

if TYPE_CHECKING:
    from elman_engine.forecast.model import Forecaster
    from elman_engine.sequence.model import SequenceModel

CHAMPION = "champion"
CACHE_BYTES = 256 * 2**20
_LARGEST_NUMBER = 2**31 - 1
DESCRIBED = sa.select(*(c for c in versions.c if not isinstance(c.type, sa.LargeBinary)), models.c.name).join(models)


@dataclass(frozen=True)
class Reference:
    """What `load`, `load@alias` or `load:3` stood for when it was resolved."""

    model_id: int
    name: str
    alias_id: int | None
    alias: str | None
    version_id: int


@dataclass(frozen=True)
class LoadedVersion:
    id: int
    model_id: int
    name: str
    number: int
    revision_id: int | None  # as it was at loading: the dataset may have been deleted since
    rules: Rules
    model: Forecaster | SequenceModel

    def __str__(self) -> str:
        return f"{self.name}:{self.number}"


def find_model(db: sa.Connection, name: str, lock: bool = False) -> int:
    """Return a model's id. Whoever changes its versions or aliases takes the lock first."""
    query = sa.select(models.c.id).where(models.c.name == name)
    # This lock (FOR NO KEY UPDATE) does not hold up the rows that refer to the model, such as new sessions.
    model_id = db.scalar(query.with_for_update(key_share=True) if lock else query)
    if model_id is None:
        raise unknown_model(name)
    return model_id


def unknown_model(name: str) -> NotFound:
    if ":" in name or "@" in name:
        return NotFound(f'"{name}" names a version, and a model is wanted here. Give the name alone.')
    return NotFound(f'There is no model "{name}". Train it, or list the models to see their names.')


def resolve(db: sa.Connection, reference: str, lock: bool = False) -> Reference:
    """With `lock`, the alias stays where it is, and the version in being, until the transaction ends."""
    name, colon, number = reference.partition(":")
    if colon:
        return by_number(db, name, number, lock)
    name, at, alias = reference.partition("@")
    return by_alias(db, name, alias if at else CHAMPION, lock)


def by_number(db: sa.Connection, name: str, number: str, lock: bool = False) -> Reference:
    model_id = find_model(db, name)
    valid = number.isdecimal() and len(number) <= 10 and int(number) <= _LARGEST_NUMBER
    query = sa.select(versions.c.id).where(
        versions.c.model_id == model_id, versions.c.number == (int(number) if valid else 0)
    )
    version_id = db.scalar(query.with_for_update(read=True) if lock else query)
    if version_id is None:
        raise NotFound(f'Model "{name}" has no version {number}. List its versions to see their numbers.')
    return Reference(model_id, name, None, None, version_id)


def by_alias(db: sa.Connection, name: str, alias: str, lock: bool = False) -> Reference:
    model_id = find_model(db, name)
    query = sa.select(aliases.c.id, aliases.c.version_id).where(aliases.c.model_id == model_id, aliases.c.name == alias)
    row = db.execute(query.with_for_update(read=True) if lock else query).first()
    if row is None:
        raise NotFound(f'Model "{name}" has no alias "{alias}". Point that alias at a version first.')
    return Reference(model_id, name, row.id, alias, row.version_id)


def champion_id(db: sa.Connection, name: str) -> int | None:
    query = sa.select(aliases.c.version_id).join(models)
    return db.scalar(query.where(models.c.name == name, aliases.c.name == CHAMPION))


def stored_version(db: sa.Connection, version_id: int, weights: bool = True) -> sa.Row:
    """A version's row, with its model's `name`."""
    query = DESCRIBED.add_columns(versions.c.weights) if weights else DESCRIBED
    row = db.execute(query.where(versions.c.id == version_id)).first()
    if row is None:
        raise NotFound("That version was deleted a moment ago. Choose another.")
    return row


def provenance(db: sa.Connection, version_id: int) -> Provenance:
    return Provenance.model_validate(stored_version(db, version_id, weights=False).provenance)


def load(row: sa.Row) -> LoadedVersion:
    rules = Rules.from_json(row.rules)
    return LoadedVersion(row.id, row.model_id, row.name, row.number, row.revision_id, rules, ee.load(row.weights))


def forecaster(version: LoadedVersion) -> Forecaster:
    if version.model.kind != "forecast":
        raise InvalidData(f"{version} maps one sequence to another, and does not forecast. Use predict instead.")
    return version.model


def sequence_model(version: LoadedVersion) -> SequenceModel:
    if version.model.kind != "sequence":
        raise InvalidData(f"{version} is a forecaster. Use forecast instead.")
    return version.model


class VersionCache:
    """The versions used last, up to a total size. Versions never change and ids are never reused."""

    def __init__(self, max_bytes: int = CACHE_BYTES) -> None:
        self._max_bytes = max_bytes
        self._entries: OrderedDict[int, tuple[LoadedVersion, int]] = OrderedDict()
        self._lock = threading.Lock()

    def peek(self, version_id: int) -> LoadedVersion | None:
        with self._lock:
            if version_id not in self._entries:
                return None
            self._entries.move_to_end(version_id)
            return self._entries[version_id][0]

    def get(self, db: sa.Connection, version_id: int) -> LoadedVersion:
        if cached := self.peek(version_id):
            return cached
        row = stored_version(db, version_id)
        entry = load(row), len(row.weights)
        with self._lock:
            version, _ = self._entries.setdefault(version_id, entry)
            while len(self._entries) > 1 and sum(size for _, size in self._entries.values()) > self._max_bytes:
                self._entries.popitem(last=False)
        return version


def cache_of(app: Starlette) -> VersionCache:
    """The application's one cache. Call it on the event loop, or before the application serves."""
    if not hasattr(app.state, "versions"):
        app.state.versions = VersionCache()
    return app.state.versions


async def _cache(connection: HTTPConnection) -> VersionCache:
    return cache_of(connection.app)


AppVersions = Annotated[VersionCache, Depends(_cache)]
