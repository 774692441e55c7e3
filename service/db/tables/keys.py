"""API keys. A key is 256 random bits, so one round of SHA-256 is enough to keep it secret at rest."""

import sqlalchemy as sa

from service.db.tables.base import created_column, id_column, metadata

api_keys = sa.Table(
    "api_keys",
    metadata,
    id_column(),
    sa.Column("name", sa.Text, nullable=False),
    sa.Column("scope", sa.Text, nullable=False),
    sa.Column("digest", sa.Text, nullable=False, unique=True),
    # The key's first characters, by which its holder can tell it in a list.
    sa.Column("hint", sa.Text, nullable=False),
    created_column(),
    sa.CheckConstraint("scope IN ('read', 'ingest', 'admin')", name="scope"),
    sqlite_autoincrement=True,
)
