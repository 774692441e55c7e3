"""Routes for the calls that come thousands of times a second.

FastAPI's routing and solving of parameters cost more than the rest of such a request. A lean route declares
its query and body in the usual way, which documents them, and validates each with one call to pydantic.
"""

from functools import cached_property, lru_cache
from typing import TypeVar, get_origin, get_type_hints

import orjson
from fastapi import Response
from fastapi.routing import APIRoute
from pydantic import BaseModel, ValidationError
from starlette.datastructures import QueryParams
from starlette.requests import HTTPConnection
from starlette.types import Receive, Scope, Send

from service.web.problems import invalid

SchemaT = TypeVar("SchemaT", bound=BaseModel)


def to_json(content: object) -> bytes:
    return orjson.dumps(content, option=orjson.OPT_SERIALIZE_NUMPY)


def json_response(content: object) -> Response:
    """Write a large reply straight from its arrays. A number that is not finite becomes null."""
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

    @cached_property
    def _schemas(self) -> tuple[type[BaseModel], type[BaseModel] | None]:
        hints = get_type_hints(self.endpoint)
        return hints["query"], hints.get("body")

    async def serve(self, scope: Scope, receive: Receive, send: Send) -> None:
        """The guard has found the route already, and calls this in place of the router."""
        query_schema, body_schema = self._schemas
        matched = self.path_regex.match(scope["path"])
        arguments = matched.groupdict() if matched else {}
        arguments["query"] = _parse_query(query_schema, scope["query_string"])
        if body_schema:
            # The guard has read the body, and hands it over in one piece.
            arguments["body"] = parse(body_schema, (await receive()).get("body", b""))
        body = to_json(await self.endpoint(request=HTTPConnection(scope), **arguments))
        headers = [(b"content-type", b"application/json"), (b"content-length", b"%d" % len(body))]
        await send({"type": "http.response.start", "status": 200, "headers": headers})
        await send({"type": "http.response.body", "body": body})
