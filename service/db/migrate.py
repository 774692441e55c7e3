"""Bring a database to this release's schema."""

from pathlib import Path

import sqlalchemy as sa
from alembic import command
from alembic.config import Config

from service.db.database import Database

_ADVISORY_LOCK = 0x656C6D616E  # "elman"


def alembic_config(db: sa.Connection | None = None) -> Config:
    package = Path(__file__).parents[1]
    installed = package / "_migrations"
    config = Config(attributes={"connection": db})
    scripts = installed if installed.exists() else package.parent / "migrations"
    config.set_main_option("script_location", str(scripts).replace("%", "%%"))
    return config


def migrate(database: Database) -> None:
    """Apply what is missing in one transaction. Safe to run from several processes at once."""
    with database.engine.connect() as db:
        # Closed rather than pooled afterwards, so that the settings below reach nobody else.
        db.detach()
        if database.is_sqlite:
            db.exec_driver_sql("PRAGMA journal_mode = WAL")
            # Rebuilding a table with foreign keys on would delete the rows that cascade from it.
            db.exec_driver_sql("PRAGMA foreign_keys = OFF")
            db.exec_driver_sql("BEGIN IMMEDIATE")
        else:
            db.execute(sa.select(sa.func.pg_advisory_xact_lock(_ADVISORY_LOCK)))
        command.upgrade(alembic_config(db), "head")
        db.commit()
