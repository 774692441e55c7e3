"""Routes for the calls that come thousands of times a second.

FastAPI's solving of parameters costs as much as the rest of such a request. A lean route declares its
query and body in the usual way, which documents them, and validates each with one call to pydantic.
"""

from collections.abc import Callable, Coroutine
from functools import lru_cache
from typing import Any, TypeVar, get_origin, get_type_hints

import orjson
from fastapi import Request, Response
from fastapi.routing import APIRoute
from pydantic import BaseModel, ValidationError
from starlette.datastructures import QueryParams

from service.web.problems import invalid

SchemaT = TypeVar("SchemaT", bound=BaseModel)


def to_json(content: object) -> bytes:
    return orjson.dumps(content, option=orjson.OPT_SERIALIZE_NUMPY)


def json_response(content: object) -> Response:
    return Response(to_json(content), media_type="application/json")


def parse(schema: type[SchemaT], text: str | bytes) -> SchemaT:
    try:
        return schema.model_validate_json(text)
    except ValidationError as error:
        raise invalid(error.errors(include_input=False)) from error


@lru_cache(maxsize=256)
def _parse_query(schema: type[SchemaT], text: bytes) -> SchemaT:
    given = QueryParams(text)
    lists = {name for name, field in schema.model_fields.items() if get_origin(field.annotation) is list}
    try:
        return schema.model_validate({name: given.getlist(name) if name in lists else given[name] for name in given})
    except ValidationError as error:
        raise invalid(error.errors(include_input=False)) from error


class LeanRoute(APIRoute):
    """For an endpoint that takes `request`, `query`, its path parameters as text, and perhaps `body`."""

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        endpoint, hints = self.endpoint, get_type_hints(self.endpoint)
        query_schema, body_schema = hints["query"], hints.get("body")

        async def handle(request: Request) -> Response:
            query = _parse_query(query_schema, request.scope["query_string"])
            body = {"body": parse(body_schema, await request.body())} if body_schema else {}
            return json_response(await endpoint(request=request, query=query, **body, **request.scope["path_params"]))

        return handle
