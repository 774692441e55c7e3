"""What the client raises. Every error is an `ElmanError`."""

import inspect
import warnings
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from elman_client.replies import Job


class ElmanError(Exception):
    def __str__(self) -> str:
        """Further arguments are there so that an error can be pickled."""
        return str(self.args[0])


class ElmanWarning(UserWarning):
    """Something that the service did, or could not do, that may change how you read a result."""


def warn(messages: Iterable[str]) -> None:
    """Pass on the service's warnings, as from the line that called the client."""
    frame, level = inspect.currentframe(), 1
    while frame and frame.f_globals.get("__package__") == __package__:
        frame, level = frame.f_back, level + 1
    for message in messages:
        warnings.warn(message, ElmanWarning, stacklevel=level)


class BadArgument(ElmanError, ValueError):
    """The call was refused before anything was sent."""


class ConnectionFailed(ElmanError):
    """No reply came. The message says whether the request may have been carried out."""


class ApiError(ElmanError):
    """The service refused. `code` is stable, and `problem` is the whole problem document."""

    def __init__(self, problem: Mapping[str, Any], request_id: str | None = None, retry_after: float = 0) -> None:
        super().__init__(problem, request_id, retry_after)
        self.problem, self.request_id, self.retry_after = dict(problem), request_id, retry_after
        self.status: int = problem["status"]
        self.code: str = problem["code"]
        self.detail: str = problem["detail"]

    def __str__(self) -> str:
        return f"{self.detail} (request {self.request_id})" if self.status == 500 and self.request_id else self.detail


class Unauthenticated(ApiError):
    """401: the key is missing, unknown or revoked."""


class Forbidden(ApiError):
    """403: the key's scope is too narrow."""


class NotFound(ApiError):
    """404"""


class Conflict(ApiError):
    """409: a name is taken, a value differs from the stored one, or something is in use."""


class Gone(ApiError):
    """410: the session has expired."""


class TooLarge(ApiError):
    """413"""


class InvalidData(ApiError):
    """422"""


class Unavailable(ApiError):
    """429, 502, 503 or 504: the same request can succeed later."""


_BY_STATUS: dict[int, type[ApiError]] = {
    401: Unauthenticated,
    403: Forbidden,
    404: NotFound,
    409: Conflict,
    410: Gone,
    413: TooLarge,
    422: InvalidData,
    **dict.fromkeys((429, 502, 503, 504), Unavailable),
}


def from_problem(problem: Mapping[str, Any], request_id: str | None = None, retry_after: float = 0) -> ApiError:
    return _BY_STATUS.get(problem["status"], ApiError)(problem, request_id, retry_after)


class JobError(ElmanError):
    def __init__(self, message: str, job: "Job") -> None:
        super().__init__(message, job)
        self.job = job


class JobFailed(JobError):
    """The job failed or was cancelled."""


class WaitTimeout(JobError, TimeoutError):
    """The wait ended. The job goes on."""


class RowsRejected(ElmanError):
    """Some rows of a bulk call failed, and all the others were taken. `reply` says which."""

    def __init__(self, message: str, reply: Any) -> None:
        super().__init__(message, reply)
        self.reply = reply
