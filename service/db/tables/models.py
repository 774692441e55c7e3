"""Models, their versions and their aliases."""

import sqlalchemy as sa

from service.db.tables.base import created_column, id_column, metadata

models = sa.Table(
    "models",
    metadata,
    id_column(),
    sa.Column("name", sa.Text, nullable=False, unique=True),
    created_column(),
    sqlite_autoincrement=True,
)

versions = sa.Table(
    "versions",
    metadata,
    id_column(),
    sa.Column("model_id", sa.ForeignKey("models.id", ondelete="CASCADE"), nullable=False),
    sa.Column("number", sa.Integer, nullable=False),
    sa.Column("revision_id", sa.ForeignKey("revisions.id", ondelete="SET NULL")),
    sa.Column("rules", sa.JSON, nullable=False),
    created_column(),
    sa.Column("weights", sa.LargeBinary, nullable=False),
    sa.UniqueConstraint("model_id", "number"),
    sqlite_autoincrement=True,
)

aliases = sa.Table(
    "aliases",
    metadata,
    id_column(),
    sa.Column("model_id", sa.ForeignKey("models.id", ondelete="CASCADE"), nullable=False),
    sa.Column("name", sa.Text, nullable=False),
    sa.Column("version_id", sa.ForeignKey("versions.id"), nullable=False),
    sa.UniqueConstraint("model_id", "name"),
    sqlite_autoincrement=True,
)
