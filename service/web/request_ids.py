"""The id that ties a reply to its lines in the log."""

from contextvars import ContextVar

request_id: ContextVar[str] = ContextVar("request_id", default="")
