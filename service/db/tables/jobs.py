"""Training jobs, and the workers that run them."""

import sqlalchemy as sa

from service.db.tables.base import created_column, id_column, metadata

UNFINISHED = ("queued", "running")

jobs = sa.Table(
    "jobs",
    metadata,
    id_column(),
    sa.Column("status", sa.Text, nullable=False, default="queued", index=True),
    sa.Column("dataset", sa.Text, nullable=False),
    sa.Column("model", sa.Text, nullable=False),
    sa.Column("revision_id", sa.ForeignKey("revisions.id", ondelete="SET NULL"), index=True),
    sa.Column("init_version_id", sa.ForeignKey("versions.id", ondelete="SET NULL"), index=True),
    sa.Column("plan", sa.JSON, nullable=False),
    # A trial is a job within a search, and `trial_settings` are those that it changes.
    sa.Column("search_id", sa.ForeignKey("jobs.id", ondelete="CASCADE")),
    sa.Column("trial_number", sa.Integer),
    sa.Column("trial_settings", sa.JSON(none_as_null=True)),
    # `attempt` rises whenever the job is taken from a worker, and every write of a worker depends on it.
    sa.Column("attempt", sa.Integer, nullable=False, default=0),
    sa.Column("worker_id", sa.Text),
    sa.Column("crashes", sa.Integer, nullable=False, default=0),
    sa.Column("progress", sa.JSON, nullable=False, default=dict),
    sa.Column("score", sa.Double),
    sa.Column("error", sa.Text),
    sa.Column("version_id", sa.ForeignKey("versions.id", ondelete="SET NULL"), index=True),
    sa.Column("outcome", sa.JSON, nullable=False, default=dict),
    created_column(),
    sa.Column("started_at", sa.Double),
    sa.Column("finished_at", sa.Double),
    sa.UniqueConstraint("search_id", "trial_number"),
    sa.CheckConstraint("status IN ('queued', 'running', 'succeeded', 'failed', 'cancelled')", name="status"),
    sqlite_autoincrement=True,
)

job_metrics = sa.Table(
    "job_metrics",
    metadata,
    sa.Column("job_id", sa.ForeignKey("jobs.id", ondelete="CASCADE"), primary_key=True),
    sa.Column("step", sa.BigInteger, primary_key=True),
    sa.Column("phase", sa.Text, nullable=False),
    sa.Column("loss", sa.Double),
    sa.Column("validation_loss", sa.Double),
)

# In parts, which count down: a checkpoint is whole once it has a row with none `remaining`.
checkpoints = sa.Table(
    "checkpoints",
    metadata,
    sa.Column("job_id", sa.ForeignKey("jobs.id", ondelete="CASCADE"), primary_key=True),
    sa.Column("step", sa.BigInteger, primary_key=True),
    sa.Column("remaining", sa.Integer, primary_key=True),
    sa.Column("data", sa.LargeBinary, nullable=False),
)

workers = sa.Table(
    "workers",
    metadata,
    sa.Column("id", sa.Text, primary_key=True),
    sa.Column("host", sa.Text, nullable=False),
    # By the database's clock, since the clocks of the machines may differ.
    sa.Column("seen_at", sa.Double, nullable=False),
)
