"""The errors that operations raise. Each message names the place, the problem and the remedy."""

from typing import Any


class ServiceError(Exception):
    """`code` is stable, for programs. `extra` holds JSON values that go into the problem document."""

    code = "error"

    def __init__(self, detail: str, *, code: str | None = None, **extra: Any) -> None:
        super().__init__(detail)
        self.detail = detail
        self.code = code or self.code
        self.extra = extra


class InvalidData(ServiceError):
    code = "invalid_data"


class NotFound(ServiceError):
    code = "not_found"


class Conflict(ServiceError):
    code = "conflict"


class Gone(ServiceError):
    code = "gone"


class TooLarge(ServiceError):
    code = "too_large"


class Overloaded(ServiceError):
    """A limit on concurrent work is reached. The same request can succeed later."""

    code = "overloaded"


class Unavailable(ServiceError):
    """Something that the service depends on is down. The same request can succeed later."""

    code = "unavailable"


class Unauthenticated(ServiceError):
    code = "unauthenticated"


class Forbidden(ServiceError):
    code = "forbidden"
