"""Turn errors into RFC 9457 problem documents."""

from collections.abc import Mapping, Sequence
from http import HTTPStatus
from typing import Any

from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from pydantic import BaseModel, ConfigDict
from starlette.exceptions import HTTPException

from elman_engine.errors import InvalidInput
from service import errors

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
_FAULTS_SHOWN = 5


class Problem(BaseModel):
    """An error. `code` is stable; `detail` names the place, the problem and the remedy."""

    model_config = ConfigDict(extra="allow")

    title: str
    status: int
    code: str
    detail: str


def problem(error: errors.ServiceError) -> dict[str, Any]:
    status = next(status for kind, status in _STATUS.items() if isinstance(error, kind))
    return _document(status, error.code, error.detail) | error.extra


def problem_response(error: errors.ServiceError) -> JSONResponse:
    return _response(problem(error))


def invalid(faults: Sequence[Mapping[str, Any]]) -> errors.InvalidData:
    """Word pydantic's faults without echoing the input, which may be huge or not valid JSON."""
    lines = [f"{'.'.join(map(str, fault['loc'])) or 'body'}: {fault['msg']}" for fault in faults[:_FAULTS_SHOWN]]
    return errors.InvalidData("; ".join(lines).rstrip(".") + ".", code="invalid_request")


def _document(status: int, code: str, detail: str) -> dict[str, Any]:
    return {"title": HTTPStatus(status).phrase, "status": status, "code": code, "detail": detail}


def _response(document: dict[str, Any], headers: Mapping[str, str] | None = None) -> JSONResponse:
    retry = {"Retry-After": "1"} if document["status"] in (429, 503) else {}
    return JSONResponse(document, document["status"], {**retry, **(headers or {})}, "application/problem+json")


def install(app: FastAPI) -> None:
    @app.exception_handler(errors.ServiceError)
    async def service_error(_: Request, error: errors.ServiceError) -> JSONResponse:
        return problem_response(error)

    @app.exception_handler(InvalidInput)
    async def engine_error(_: Request, error: InvalidInput) -> JSONResponse:
        return problem_response(errors.InvalidData(str(error)))

    @app.exception_handler(RequestValidationError)
    async def validation_error(_: Request, error: RequestValidationError) -> JSONResponse:
        return problem_response(invalid(error.errors()))

    @app.exception_handler(HTTPException)
    async def http_error(_: Request, error: HTTPException) -> JSONResponse:
        code = HTTPStatus(error.status_code).name.lower()
        return _response(_document(error.status_code, code, error.detail), error.headers)
