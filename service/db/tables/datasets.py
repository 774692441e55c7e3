"""Datasets, their revisions, and the chunks that hold their values."""

import sqlalchemy as sa

from service.db.tables.base import created_column, id_column, metadata

# A dataset without a name is still being written.
datasets = sa.Table(
    "datasets",
    metadata,
    id_column(),
    sa.Column("name", sa.Text, unique=True),
    created_column(),
    sqlite_autoincrement=True,
)

# A revision without a number is still being written. Numbers and ids rise together within a dataset.
revisions = sa.Table(
    "revisions",
    metadata,
    id_column(),
    sa.Column("dataset_id", sa.ForeignKey("datasets.id", ondelete="CASCADE"), nullable=False),
    sa.Column("number", sa.Integer),
    sa.Column("n_series", sa.Integer, nullable=False, default=0),
    sa.Column("rows", sa.BigInteger, nullable=False, default=0),
    sa.Column("span", sa.JSON),
    created_column(),
    sa.Column("rules", sa.JSON, nullable=False),
    sa.Column("report", sa.JSON, nullable=False),
    sa.UniqueConstraint("dataset_id", "number"),
    sqlite_autoincrement=True,
)

# One block of steps of one series. A revision sees, of each block, the newest chunk that is not newer than itself.
chunks = sa.Table(
    "chunks",
    metadata,
    id_column(),
    sa.Column("dataset_id", sa.ForeignKey("datasets.id", ondelete="CASCADE"), nullable=False),
    sa.Column("revision_id", sa.ForeignKey("revisions.id", ondelete="CASCADE"), nullable=False, index=True),
    sa.Column("unique_id", sa.Text().with_variant(sa.Text(collation="C"), "postgresql"), nullable=False),
    sa.Column("block", sa.BigInteger, nullable=False),
    sa.Column("phase", sa.BigInteger, nullable=False),
    sa.Column("first_step", sa.BigInteger, nullable=False),
    sa.Column("length", sa.Integer, nullable=False),
    sa.Column("data", sa.LargeBinary, nullable=False),
    # It holds all but the values, so listing series reads none.
    sa.Index("ix_chunks_series", "dataset_id", "unique_id", "block", "revision_id", "phase", "first_step", "length"),
    sqlite_autoincrement=True,
)
