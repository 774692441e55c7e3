"""The metadata and the column kinds that the tables share."""

import time

import sqlalchemy as sa

metadata = sa.MetaData(
    naming_convention={
        "pk": "pk_%(table_name)s",
        "fk": "fk_%(table_name)s_%(column_0_name)s",
        "uq": "uq_%(table_name)s_%(column_0_N_name)s",
        "ix": "ix_%(table_name)s_%(column_0_N_name)s",
        "ck": "ck_%(table_name)s_%(constraint_name)s",
    }
)


def id_column() -> sa.Column[int]:
    """A generated key. Caches rely on its never being reused, so give the table `sqlite_autoincrement=True`."""
    return sa.Column("id", sa.BigInteger().with_variant(sa.Integer, "sqlite"), primary_key=True)


def created_column() -> sa.Column[float]:
    """Like every moment in the database, seconds since 1970 in UTC."""
    return sa.Column("created_at", sa.Double, nullable=False, default=time.time)
