"""Turn errors into RFC 9457 problem documents."""

import json
from collections.abc import Mapping, Sequence
from http import HTTPStatus
from typing import Any

from fastapi import Response
from fastapi.exceptions import RequestValidationError
from pydantic import BaseModel, ConfigDict
from starlette.exceptions import HTTPException

from elman_engine.errors import InvalidInput
from service import errors
from service.db.failures import explain

MEDIA_TYPE = "application/problem+json"

_STATUS = {
    errors.Unauthenticated: 401,
    errors.Forbidden: 403,
    errors.NotFound: 404,
    errors.Conflict: 409,
    errors.Gone: 410,
    errors.TooLarge: 413,
    errors.InvalidData: 422,
    errors.Overloaded: 429,
    errors.Unavailable: 503,
}
_HEADERS = {401: {"WWW-Authenticate": "Bearer"}, 429: {"Retry-After": "1"}, 503: {"Retry-After": "1"}}
_ROUTER_DETAILS = {
    "Not Found": "No route has this path. /docs lists them all.",
    "Method Not Allowed": "This path does not take this method. /docs lists those that it does.",
}
_FAULTS_SHOWN = 5


class Problem(BaseModel):
    """An error. `code` is stable; `detail` names the place, the problem and the remedy."""

    model_config = ConfigDict(extra="allow")

    title: str
    status: int
    code: str
    detail: str


def problem(error: BaseException) -> dict[str, Any]:
    """Describe any error: the service's, the engine's or the database's. Status 500 means a bug, to be logged."""
    if isinstance(error, HTTPException) and error.status_code != 400:
        http = HTTPStatus(error.status_code)
        return _document(http.value, http.name.lower(), _ROUTER_DETAILS.get(error.detail, error.detail))
    if known := translate(error):
        status = next((status for kind, status in _STATUS.items() if isinstance(known, kind)), 500)
        return _document(status, known.code, known.detail) | known.extra
    return _document(500, "internal_error", "The server failed. Its log has the cause, under this X-Request-ID.")


def translate(error: BaseException) -> errors.ServiceError | None:
    match error:
        case errors.ServiceError():
            return error
        case InvalidInput():
            return errors.InvalidData(str(error))
        case RequestValidationError():
            return invalid(error.errors())
        case HTTPException():
            return errors.InvalidData(f"The body cannot be read: {error.detail}", code="invalid_request")
        case BaseExceptionGroup():
            return translate(error.exceptions[0])
    return explain(error)


def invalid(faults: Sequence[Mapping[str, Any]]) -> errors.InvalidData:
    """Word pydantic's faults without echoing the input, which may be huge or not valid JSON."""
    lines = [f"{_place(fault['loc'])}: {fault['msg']}" for fault in faults[:_FAULTS_SHOWN]]
    return errors.InvalidData("; ".join(lines).rstrip(".") + ".", code="invalid_request")


def problem_response(error: BaseException) -> Response:
    document = problem(error)
    headers = error.headers if isinstance(error, HTTPException) else _HEADERS.get(document["status"])
    return Response(json.dumps(document), document["status"], headers, MEDIA_TYPE)


def _place(location: Sequence[object]) -> str:
    return ".".join(str(part)[:100] for part in location) or "body"


def _document(status: int, code: str, detail: str) -> dict[str, Any]:
    return {"title": HTTPStatus(status).phrase, "status": status, "code": code, "detail": detail}
