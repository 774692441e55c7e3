"""Sessions, their logs, and the snapshots that shorten a replay."""

import sqlalchemy as sa

from service.db.tables.base import created_column, id_column, metadata


def _owner() -> sa.Column[int]:
    return sa.Column("session_id", sa.ForeignKey("sessions.id", ondelete="CASCADE"), primary_key=True)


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
    sa.Column("unique_id", sa.Text, nullable=False, index=True),
    sa.Column("model_id", sa.ForeignKey("models.id"), nullable=False, index=True),
    sa.Column("alias_id", sa.ForeignKey("aliases.id")),
    sa.Column("version_id", sa.ForeignKey("versions.id")),
    sa.Column("rule_set_id", sa.ForeignKey("rule_sets.id"), nullable=False),
    # The opening rows end at `opening_step`. They are the series `unique_id` of a dataset revision,
    # or else the first `opening_entries` of the log.
    sa.Column("revision_id", sa.ForeignKey("revisions.id"), index=True),
    sa.Column("opening_step", sa.BigInteger),
    sa.Column("opening_entries", sa.Integer, nullable=False, default=0),
    sa.Column("opening_digest", sa.Text, nullable=False),
    created_column(),
    # The rest changes with every reading, so none of it is indexed.
    sa.Column("entries", sa.BigInteger, nullable=False, default=0),
    sa.Column("phase", sa.BigInteger, nullable=False),  # settled by the first reading
    sa.Column("last_step", sa.BigInteger),
    sa.Column("active_at", sa.Double, nullable=False),
    sa.Column("scored", sa.BigInteger, nullable=False, default=0),
    sa.Column("mae", sa.Double, nullable=False, default=0),
    sa.Column("seasonal_naive_mae", sa.Double, nullable=False, default=0),
    sa.Column("coverage", sa.Double, nullable=False, default=0),
    sa.Column("anomalies", sa.BigInteger, nullable=False, default=0),
    sa.Column("anomaly_at", sa.Double),
    sa.Column("tail", sa.Text, nullable=False, default=""),
    sa.CheckConstraint("(alias_id IS NULL) <> (version_id IS NULL)", name="follows_one"),
    sqlite_autoincrement=True,
)

# Sealed stretches of a log. `high_step` is the latest step of the session so far, so it never falls
# from one segment to the next; `entries` is the length of the log at the segment's end.
segments = sa.Table(
    "segments",
    metadata,
    _owner(),
    sa.Column("high_step", sa.BigInteger, primary_key=True),
    sa.Column("entries", sa.BigInteger, primary_key=True),
    sa.Column("low_step", sa.BigInteger, nullable=False),
    created_column(),
    # `service.sessions.entries.Packed` describes these.
    sa.Column("length", sa.Integer, nullable=False),
    sa.Column("labels", sa.LargeBinary, nullable=False),
    sa.Column("numbers", sa.LargeBinary, nullable=False),
    sa.Column("notes", sa.LargeBinary, nullable=False),
)

# A cache: deleting any of these rows loses nothing. So `version_id` holds no version back.
# Without one, the row holds the statistics alone.
snapshots = sa.Table(
    "snapshots",
    metadata,
    _owner(),
    sa.Column("step", sa.BigInteger, primary_key=True),
    sa.Column("version_id", sa.BigInteger),
    sa.Column("statistics_key", sa.Text, nullable=False),
    sa.Column("carry", sa.LargeBinary, nullable=False),
    sa.Column("hidden", sa.LargeBinary, nullable=False),
    sa.Column("statistics", sa.LargeBinary, nullable=False),
)

# `cells` is JSON: for each column, its [step, value] pairs. Those that are not `own` came as the last rows of data.
session_futures = sa.Table(
    "session_futures",
    metadata,
    _owner(),
    sa.Column("block", sa.BigInteger, primary_key=True),
    sa.Column("own", sa.Boolean, primary_key=True),
    sa.Column("cells", sa.Text, nullable=False),
)

# Keyed by moment and not by step, since each session has its own phase on the grid. `value` is JSON.
model_futures = sa.Table(
    "model_futures",
    metadata,
    sa.Column("model_id", sa.ForeignKey("models.id", ondelete="CASCADE"), primary_key=True),
    sa.Column("moment", sa.BigInteger, primary_key=True),
    sa.Column("name", sa.Text, primary_key=True),
    sa.Column("value", sa.Text, nullable=False),
    sqlite_with_rowid=False,
)

expired_sessions = sa.Table(
    "expired_sessions",
    metadata,
    sa.Column("name", sa.Text, primary_key=True),
    sa.Column("unique_id", sa.Text, nullable=False),
    created_column(),
)
