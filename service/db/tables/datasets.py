"""Datasets and their revisions."""

import sqlalchemy as sa

from service.db.tables.base import created_column, id_column, metadata

revisions = sa.Table("revisions", metadata, id_column(), created_column(), sqlite_autoincrement=True)
