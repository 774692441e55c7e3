"""Sessions, their logs, and the snapshots that shorten a replay."""

import sqlalchemy as sa

from service.db.tables.base import created_column, id_column, metadata

# The reading rules that sessions were opened under, stored once however many share them.
rule_sets = sa.Table(
    "rule_sets",
    metadata,
    id_column(),
    sa.Column("digest", sa.Text, nullable=False, unique=True),
    sa.Column("rules", sa.JSON, nullable=False),
    sqlite_autoincrement=True,
)

sessions = sa.Table(
    "sessions",
    metadata,
    id_column(),
    sa.Column("name", sa.Text, nullable=False, unique=True),
    sa.Column("model_id", sa.ForeignKey("models.id"), nullable=False, index=True),
    sa.Column("alias_id", sa.ForeignKey("aliases.id")),
    sa.Column("version_id", sa.ForeignKey("versions.id")),
    sa.Column("rule_set_id", sa.ForeignKey("rule_sets.id"), nullable=False),
    sa.Column("revision_id", sa.ForeignKey("revisions.id"), index=True),
    sa.Column("unique_id", sa.Text, nullable=False, index=True),
    created_column(),
    sa.CheckConstraint("(alias_id IS NULL) <> (version_id IS NULL)", name="follows_one"),
    sqlite_autoincrement=True,
)
