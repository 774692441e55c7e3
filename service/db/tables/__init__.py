"""Every table, by feature. Importing this package fills `metadata`."""

from service.db.tables import datasets, jobs, keys, models, sessions
from service.db.tables.base import metadata

__all__ = ["datasets", "jobs", "keys", "metadata", "models", "sessions"]
