"""The Python client of elman-service. The types of its replies are in `elman_client.replies`."""

from elman_client.client import Client
from elman_client.errors import (
    ApiError,
    BadArgument,
    Conflict,
    ConnectionFailed,
    ElmanError,
    ElmanWarning,
    Forbidden,
    Gone,
    InvalidData,
    JobFailed,
    NotFound,
    RowsRejected,
    TooLarge,
    Unauthenticated,
    Unavailable,
    WaitTimeout,
)

__all__ = [
    "ApiError",
    "BadArgument",
    "Client",
    "Conflict",
    "ConnectionFailed",
    "ElmanError",
    "ElmanWarning",
    "Forbidden",
    "Gone",
    "InvalidData",
    "JobFailed",
    "NotFound",
    "RowsRejected",
    "TooLarge",
    "Unauthenticated",
    "Unavailable",
    "WaitTimeout",
]
