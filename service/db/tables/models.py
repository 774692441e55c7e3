"""Models, their versions and their aliases."""

import sqlalchemy as sa

from service.db.tables.base import created_column, id_column, metadata

SERIES_SCORES = ("mase", "mae", "rmse", "smape", "pinball", "coverage", "naive_mase", "seasonal_naive_mase", "score")

models = sa.Table(
    "models",
    metadata,
    id_column(),
    sa.Column("name", sa.Text, nullable=False, unique=True),
    # Counted here, so that a deleted version's number is never given out again.
    sa.Column("last_number", sa.Integer, nullable=False, default=0),
    created_column(),
    sqlite_autoincrement=True,
)

versions = sa.Table(
    "versions",
    metadata,
    id_column(),
    sa.Column("model_id", sa.ForeignKey("models.id", ondelete="CASCADE"), nullable=False),
    sa.Column("number", sa.Integer, nullable=False),
    sa.Column("revision_id", sa.ForeignKey("revisions.id", ondelete="SET NULL"), index=True),
    sa.Column("rules", sa.JSON, nullable=False),
    # What the weights read and answer, so that describing a version needs neither them nor the engine.
    sa.Column("signature", sa.JSON, nullable=False),
    sa.Column("provenance", sa.JSON, nullable=False),
    created_column(),
    sa.Column("weights", sa.LargeBinary, nullable=False),
    # A forecaster as its job backtested it. From these, any held-out window can be made again.
    sa.Column("tested_weights", sa.LargeBinary),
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

# Every move of an alias. Versions are given by number, since the record outlives them.
promotions = sa.Table(
    "promotions",
    metadata,
    id_column(),
    sa.Column("model_id", sa.ForeignKey("models.id", ondelete="CASCADE"), nullable=False, index=True),
    sa.Column("alias", sa.Text, nullable=False),
    sa.Column("from_version", sa.Integer),
    sa.Column("to_version", sa.Integer, nullable=False),
    sa.Column("rollback", sa.Boolean, nullable=False),
    sa.Column("reason", sa.Text),
    sa.Column("by", sa.Text),
    created_column(),
    sqlite_autoincrement=True,
)

# One row for each series that a version learned from: the only place where a version names a series.
series_metrics = sa.Table(
    "series_metrics",
    metadata,
    sa.Column("version_id", sa.ForeignKey("versions.id", ondelete="CASCADE"), primary_key=True),
    sa.Column("unique_id", sa.Text, primary_key=True, index=True),
    sa.Column("n_windows", sa.Integer),
    # How many of the rows that the job read came before the series' first window.
    sa.Column("first_origin", sa.Integer),
    *(sa.Column(name, sa.Double) for name in SERIES_SCORES),
    sa.Column("note", sa.Text),
)
