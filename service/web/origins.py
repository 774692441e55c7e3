"""Keep other people's web pages away from the API.

A page can send requests to loopback from its own origin, which the Origin header shows, or rebind its own name to
127.0.0.1, which the Host header shows.
"""

import re
from functools import lru_cache

from starlette.types import Scope

from service.errors import Forbidden
from service.settings import Settings

_HOST = re.compile(r"(\[[0-9a-f:.]+\]|[\w.-]+)(?::\d+)?")
_LOOPBACK = re.compile(r"localhost\.?|127(\.\d{1,3}){3}|\[::1\]")
_PROXY_HEADERS = (b"forwarded", b"via", b"x-forwarded-for", b"x-forwarded-host", b"x-forwarded-proto", b"x-real-ip")


def is_forwarded(scope: Scope, headers: dict[bytes, bytes]) -> bool:
    """What a proxy passes on did not start on this machine, though it arrives over loopback."""
    # A bare `proxy_pass` in nginx adds no header and rewrites Host. Only its way of speaking shows.
    is_nginx = scope.get("http_version") == "1.0" and headers.get(b"connection") == b"close"
    return is_nginx or not headers.keys().isdisjoint(_PROXY_HEADERS)


def split_list(setting: str) -> list[str]:
    return [item.rstrip("/") for item in setting.lower().replace(",", " ").split()]


class OriginCheck:
    def __init__(self, settings: Settings, *, keys_required: bool) -> None:
        self._hosts = split_list(settings.allowed_hosts)
        self._origins = split_list(settings.allowed_origins)
        # A rebound page has no key, so where keys are required the host needs no list.
        self._any_host = keys_required and not self._hosts
        self.check = lru_cache(maxsize=256)(self._check)

    def _check(self, host_header: bytes, origin_header: bytes | None) -> None:
        host = host_header.decode("latin-1").lower()
        name = match[1] if (match := _HOST.fullmatch(host)) else ""
        if not (self._any_host or _LOOPBACK.fullmatch(name) or name in self._hosts or host in self._hosts):
            raise Forbidden(
                f"The Host header {host[:100]!r} does not name this server. Use localhost, or add the name to "
                "ELMAN_ALLOWED_HOSTS, which also makes API keys required.",
                code="foreign_host",
            )
        if origin_header is None:
            return
        origin = origin_header.decode("latin-1").lower()
        if origin not in (f"http://{host}", f"https://{host}", *self._origins):
            raise Forbidden(
                f"A page at {origin[:100]!r} may not call this server. To let it, add it to ELMAN_ALLOWED_ORIGINS.",
                code="foreign_origin",
            )
