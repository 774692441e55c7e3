"""Make, list and revoke API keys."""

import hashlib
import secrets
from dataclasses import dataclass

import sqlalchemy as sa

from service.db.database import Database
from service.db.tables.keys import api_keys
from service.errors import Conflict, InvalidData, NotFound

_PREFIX = "elman_"
_HINT_LENGTH = len(_PREFIX) + 6
_LONGEST_NAME = 128


@dataclass(frozen=True)
class Key:
    id: int
    name: str
    scope: str
    digest: str
    hint: str
    created_at: float


def digest(secret: bytes) -> str:
    return hashlib.sha256(secret).hexdigest()


def create(database: Database, name: str, scope: str) -> str:
    """Return the secret, which is stored nowhere."""
    if not (name.isprintable() and 0 < len(name) <= _LONGEST_NAME):
        raise InvalidData(f"A key's name is 1 to {_LONGEST_NAME} printable characters.")
    secret = _PREFIX + secrets.token_urlsafe(32)
    row = {"name": name, "scope": scope, "digest": digest(secret.encode()), "hint": secret[:_HINT_LENGTH]}
    with database.write() as db:
        db.execute(sa.insert(api_keys), row)
    return secret


def load(database: Database) -> list[Key]:
    with database.read() as db:
        return [Key(**row) for row in db.execute(sa.select(api_keys).order_by(api_keys.c.id)).mappings()]


def revoke(database: Database, which: str) -> Key:
    """Delete the one key that has this id, name or hint."""
    found = [key for key in load(database) if which in (str(key.id), key.name, key.hint)]
    if not found:
        raise NotFound("No key has that id, name or hint. `elman keys list` shows them.")
    if len(found) > 1:
        hints = ", ".join(key.hint for key in found)
        raise Conflict(f"{len(found)} keys answer to {which!r}. Name one by its hint: {hints}.")
    with database.write() as db:
        db.execute(sa.delete(api_keys).where(api_keys.c.id == found[0].id))
    return found[0]
