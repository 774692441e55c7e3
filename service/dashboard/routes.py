"""Serve the dashboard and the API's reference. They are static files that call the public API."""

from pathlib import Path

from fastapi import APIRouter, Request, Response
from starlette.staticfiles import StaticFiles

_OWN_FILES_ONLY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; font-src 'self'; connect-src 'self'; "
    "base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
)
# With no trusted type to be had, the browser refuses to turn any string into markup or code.
_DASHBOARD_POLICY = f"{_OWN_FILES_ONLY}; img-src 'self'; require-trusted-types-for 'script'; trusted-types 'none'"
# Swagger UI renders Markdown, and its style sheet holds its icons.
_DOCS_POLICY = f"{_OWN_FILES_ONLY}; img-src 'self' data:"

_files = StaticFiles(directory=Path(__file__).with_name("static"))

router = APIRouter(include_in_schema=False)


@router.api_route("/", methods=["GET", "HEAD"])
async def dashboard(request: Request) -> Response:
    return await _serve(request, "index.html")


@router.api_route("/docs", methods=["GET", "HEAD"])
async def docs(request: Request) -> Response:
    return await _serve(request, "docs.html", _DOCS_POLICY)


@router.api_route("/static/{path:path}", methods=["GET", "HEAD"])
async def static(request: Request, path: str) -> Response:
    return await _serve(request, path)


async def _serve(request: Request, path: str, policy: str = _DASHBOARD_POLICY) -> Response:
    response = await _files.get_response(path, request.scope)
    # Browsers check their copy each time, so an upgrade never mixes old modules with new.
    response.headers.update({"Cache-Control": "no-cache", "Content-Security-Policy": policy})
    return response
