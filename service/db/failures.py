"""Tell a database that is down, full or busy from a bug."""

import errno
import sqlite3

import sqlalchemy as sa

from service.errors import InvalidData, ServiceError, Unavailable

_ADVICE = {
    "disk_full": "The disk is full. Free some space, then send the request again.",
    "disk_error": "The database's disk refused a read or a write. Check its space and permissions, then try again.",
    "database_busy": "The database is busy. Try again in a moment.",
    "database_unreachable": "The database cannot be reached. Try again in a moment.",
    "database_denied": "The database's user lacks a privilege. Make it the owner of the database.",
    "database_damaged": "The database file is damaged or is not a database. Check the path, or restore a backup.",
}
_SQLITE = {
    sqlite3.SQLITE_FULL: "disk_full",
    sqlite3.SQLITE_IOERR: "disk_error",
    sqlite3.SQLITE_CANTOPEN: "disk_error",
    sqlite3.SQLITE_READONLY: "disk_error",
    sqlite3.SQLITE_BUSY: "database_busy",
    sqlite3.SQLITE_LOCKED: "database_busy",
    sqlite3.SQLITE_PROTOCOL: "database_busy",
    sqlite3.SQLITE_CORRUPT: "database_damaged",
    sqlite3.SQLITE_NOTADB: "database_damaged",
}
# By the start of the SQLSTATE, first match first.
_POSTGRESQL = {
    "53100": "disk_full",
    "58": "disk_error",
    "40": "database_busy",  # a deadlock
    "53": "database_busy",  # out of connections or memory
    "55P03": "database_busy",
    "25P03": "database_busy",  # idle in a transaction for too long
    "25006": "database_unreachable",  # a standby, during a failover
    "42501": "database_denied",
    "08": "database_unreachable",
    "57": "database_unreachable",  # shutting down or starting up
}


def unavailable(code: str) -> Unavailable:
    return Unavailable(_ADVICE[code], code=code)


def explain(error: BaseException) -> ServiceError | None:
    """Return what to tell the caller about a failure of storage, and None for any other error."""
    cause = error.orig if isinstance(error, sa.exc.StatementError) and error.orig else error
    overflow = isinstance(cause, OverflowError) and "SQLite" in str(cause)
    if overflow or getattr(cause, "sqlstate", None) == "22003":
        return InvalidData("A number in the request is too large to store. Send a smaller one.")
    code = _code(cause)
    return unavailable(code) if code else None


def is_busy(error: BaseException) -> bool:
    return (known := explain(error)) is not None and known.code == "database_busy"


def _code(error: BaseException) -> str | None:
    if isinstance(error, sa.exc.TimeoutError):
        return "database_busy"
    if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
        return "disk_full"
    if isinstance(error, sqlite3.Error):
        return _SQLITE.get(getattr(error, "sqlite_errorcode", 0) & 0xFF)
    if not hasattr(error, "sqlstate"):
        return None
    if error.sqlstate:
        return next((code for start, code in _POSTGRESQL.items() if error.sqlstate.startswith(start)), None)
    import psycopg

    # Without a SQLSTATE, the server never answered.
    return "database_unreachable" if isinstance(error, psycopg.OperationalError | psycopg.InterfaceError) else None
