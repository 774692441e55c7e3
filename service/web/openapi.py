"""Add to the OpenAPI document what the guard does for every route: keys, scopes and problems."""

from typing import Any

from fastapi import FastAPI

from service.web.access import scope_needed
from service.web.problems import MEDIA_TYPE, Problem

_EVERYWHERE = {
    "403": "A foreign Host or Origin, or a key without the scope.",
    "422": "The request is not valid.",
    "503": "The database is down, full or busy. See `Retry-After`.",
}
_WITH_A_KEY = {
    "401": "The API key is missing, unknown or revoked.",
    "404": "Something that the request names does not exist.",
    "409": "The request conflicts with what is stored.",
    "429": "A limit on concurrent work is reached. See `Retry-After`.",
}
_WITH_A_BODY = {"408": "The body stopped arriving.", "413": "The request is larger than a stated limit."}
_WITH_A_SESSION = {"410": "The session has expired."}
_SCHEME = {"type": "http", "scheme": "bearer", "description": "From `elman keys create`. Not needed on loopback."}


def install(app: FastAPI) -> None:
    generate = app.openapi

    def openapi() -> dict[str, Any]:
        document = generate()
        components = document.setdefault("components", {})
        if "securitySchemes" not in components:
            _complete(document, components)
        return document

    app.openapi = openapi  # type: ignore[method-assign]


def _complete(document: dict[str, Any], components: dict[str, Any]) -> None:
    components["securitySchemes"] = {"key": _SCHEME}
    schemas = components.setdefault("schemas", {})
    schemas["Problem"] = Problem.model_json_schema()
    for replaced in ("HTTPValidationError", "ValidationError"):
        schemas.pop(replaced, None)
    for schema in schemas.values():
        for example in schema.get("examples", ()):
            # FastAPI drops every null from the document, also those that an example needs.
            for name in schema.get("required", ()):
                example.setdefault(name, None)
    for template, operations in document["paths"].items():
        for method, operation in operations.items():
            _describe(method.upper(), template, operation)


def _describe(method: str, template: str, operation: dict[str, Any]) -> None:
    problems = dict(_EVERYWHERE)
    if needed := scope_needed(method, template):
        operation["security"] = [{"key": [needed]}]
        problems |= _WITH_A_KEY | (_WITH_A_BODY if method in ("POST", "PUT", "PATCH") else {})
    if template.startswith("/v1/sessions"):
        problems |= _WITH_A_SESSION
    content = {MEDIA_TYPE: {"schema": {"$ref": "#/components/schemas/Problem"}}}
    operation["responses"] |= {
        status: {"description": problems[status], "content": content} for status in sorted(problems)
    }
