"""Empty databases of both kinds."""

import os
import uuid
from contextlib import contextmanager

import psycopg
import pytest
import sqlalchemy as sa

KINDS = ["sqlite", "postgresql"]
POSTGRES_URL = os.environ.get("ELMAN_TEST_POSTGRES_URL", "postgresql://127.0.0.1:5432/postgres")


def missing(reason):
    """Skip a test whose real part is not on this machine, or fail it where all are required."""
    if os.environ.get("ELMAN_TEST_REQUIRE_ALL"):
        pytest.fail(reason)
    pytest.skip(reason)


@contextmanager
def empty_database(kind, folder):
    """Yield the URL of a new database, and drop it afterwards."""
    name = f"elman_test_{uuid.uuid4().hex}"
    if kind == "sqlite":
        yield f"sqlite:///{folder / name}.db"
        return
    try:
        admin = psycopg.connect(POSTGRES_URL, autocommit=True, connect_timeout=5)
    except psycopg.OperationalError as error:
        missing(f"No PostgreSQL at ELMAN_TEST_POSTGRES_URL: {error}")
    with admin:
        admin.execute(f"CREATE DATABASE {name}")
        try:
            yield sa.make_url(POSTGRES_URL).set(database=name).render_as_string(hide_password=False)
        finally:
            admin.execute(f"DROP DATABASE {name} WITH (FORCE)")
