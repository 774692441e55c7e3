"""What the guard knows of each route."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field

from fastapi.dependencies.models import Dependant
from fastapi.routing import iter_route_contexts
from starlette.routing import BaseRoute, Mount
from starlette.types import ASGIApp

from service.web.access import scope_needed
from service.web.lean import LeanRoute
from service.web.metrics import Tally

_UPLOAD = re.compile(r"POST /v1/(datasets|datasets/\{\w+\}/rows|models/\{\w+\}/(versions|observations|future))")


@dataclass(slots=True)
class Endpoint:
    method: str
    template: str
    needed: str | None
    is_stream: bool = False
    # An upload is a file of any kind, which its route reads piece by piece. Every other body is JSON.
    is_upload: bool = False
    # FastAPI would ignore it, and carry out `DELETE ...?dry_run=true`.
    refuses_query: bool = False
    # Serves the route, where the router is not needed.
    app: ASGIApp | None = None
    tally: Tally = field(default_factory=Tally)


class Endpoints:
    """Finds the route that the router will choose, by trying the same patterns in the same order."""

    def __init__(self, routes: Sequence[BaseRoute]) -> None:
        self._unknown = Endpoint("other", "unmatched", "admin")
        self._unknown_get = Endpoint("GET", "unmatched", "read")
        self.all = [self._unknown, self._unknown_get]
        self._by_method: dict[str, list[tuple[re.Pattern[str], Endpoint]]] = {}
        for route in iter_route_contexts(routes):
            methods = {"GET"} if isinstance(route.original_route, Mount) else route.methods or {"WEBSOCKET"}
            for method in methods | {"HEAD"} if "GET" in methods else methods:
                endpoint = _endpoint(method, str(route.path_format))
                if endpoint.template.startswith("/v1/"):
                    endpoint.refuses_query = not _takes_query(route.dependant)
                if isinstance(route.original_route, LeanRoute):
                    endpoint.app = route.original_route.serve
                self.all.append(endpoint)
                self._by_method.setdefault(method, []).append((route.path_regex, endpoint))

    def find(self, method: str, path: str) -> Endpoint:
        for pattern, endpoint in self._by_method.get(method, ()):
            if pattern.match(path):
                return endpoint
        return self._unknown_get if method == "GET" else self._unknown


def _takes_query(dependant: Dependant) -> bool:
    return bool(dependant.query_params) or any(map(_takes_query, dependant.dependencies))


def _endpoint(method: str, template: str) -> Endpoint:
    return Endpoint(
        method,
        template,
        scope_needed(method, template),
        is_stream=method == "WEBSOCKET" or (method == "GET" and template.endswith("/events")),
        is_upload=bool(_UPLOAD.fullmatch(f"{method} {template}")),
    )
