"""HTTP: addresses, keys, errors and the rule for trying again."""

import io
import random
import re
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing, contextmanager, suppress
from email.utils import parsedate_to_datetime
from typing import IO, Any, TypeVar
from urllib.parse import quote, unquote

import httpx
import orjson

from elman_client import files, frames
from elman_client.errors import ApiError, BadArgument, ConnectionFailed, Unavailable, from_problem, warn
from elman_client.replies import Page, ReplyT

T = TypeVar("T")
Query = Mapping[str, Any]

_CONNECT_SECONDS = 5
# An address that has never answered is more often wrong than restarting.
_FIRST_CONTACT_SECONDS = 1
_LONGEST_PAUSE_SECONDS = 2
_PAGE_SIZE = 10_000
_LOOPBACK = re.compile(r"localhost|127(\.\d+){3}|::1")
_NEVER_SENT = (httpx.ConnectError, httpx.ConnectTimeout, httpx.PoolTimeout)


def segment(value: object, *, slashes: bool = False) -> str:
    """Escape a name for a path. The server unescapes before it routes, so only an id may hold slashes."""
    text = str(value)
    if not text or ("/" in text and not slashes):
        raise BadArgument(f"{text!r} names nothing: a name is not empty, and has no slash.")
    return text.replace(".", "%2E") if text in (".", "..") else quote(text, safe="", errors="replace")


def given(**fields: Any) -> dict[str, Any]:
    return {name: value for name, value in fields.items() if value is not None}


class Transport:
    def __init__(self, url: str, api_key: str, timeout: float, retry_seconds: float) -> None:
        address = _address(url)
        self.url = str(address).rstrip("/")
        if not re.fullmatch(r"[!-~]*", api_key):
            raise BadArgument("The API key holds a space or a character that no key has. Copy it again.")
        self.headers = {"Authorization": f"Bearer {api_key}"} if api_key else {}
        self.timeout, self.retry_seconds = timeout, retry_seconds
        secure = address.scheme == "https"
        # A proxy in the environment must not be handed the key and the data of a local service.
        self.direct = not secure and bool(_LOOPBACK.fullmatch(address.host))
        self.http = httpx.Client(
            base_url=address,
            headers=self.headers,
            trust_env=not self.direct,
            verify=secure,  # loading the certificates takes longer than most calls
        )
        self.reached = False

    def read(
        self, method: str, path: str, query: Query | None = None, *, repeatable: bool = False, **request: Any
    ) -> bytes:
        """Return the reply's body. The other arguments are those of `open`."""

        def attempt() -> bytes:
            with self.open(method, path, query, **request) as response:
                return response.read()

        return self.retrying(attempt, repeatable or method in ("GET", "PUT"))

    def call(self, method: str, path: str, query: Query | None = None, **request: Any) -> Any:
        """Return the reply's JSON. The arguments are those of `read`."""
        content = self.read(method, path, query, **request)
        try:
            return orjson.loads(content or b"null")
        except orjson.JSONDecodeError:
            raise ConnectionFailed(f"What answers at {self.url} is not elman-service. Check the URL.") from None

    def upload(self, path: str, source: files.Source, query: Query | None = None, *, repeatable: bool = False) -> Any:
        with files.reading(source) as file:
            part = file, file.tell(), file.seek(0, io.SEEK_END)
            return self.call("POST", path, query, repeatable=repeatable, part=part)

    def save(self, target: files.Target, method: str, path: str, query: Query, body: Any = None) -> None:
        """Write the reply to a request that changes nothing to a file, piece by piece, and pass on its warnings."""

        def attempt() -> httpx.Headers:
            with self.open(method, path, query, body=body) as response, files.writing(target) as file:
                file.writelines(response.iter_bytes())
                return response.headers

        # What has gone to an open file or a pipe cannot be taken back.
        headers = self.retrying(attempt, files.is_replaceable(target))
        warn(map(unquote, headers.get_list("elman-warnings")))

    def page(self, kind: type[ReplyT], path: str, limit: int | None = None, **query: Any) -> Page[ReplyT]:
        rows, total = self.rows(path, limit, **query)
        return Page(map(kind.model_validate, rows), total)

    def rows(self, path: str, limit: int | None = None, **query: Any) -> tuple[list[dict[str, Any]], int]:
        """Return the first `limit` items of a list, or all, and how many there are."""
        rows: list[dict[str, Any]] = []
        while True:
            size = _PAGE_SIZE if limit is None else min(_PAGE_SIZE, limit - len(rows))
            reply = self.call("GET", path, query | {"limit": size, "offset": len(rows)})
            rows += reply["items"]
            if not reply["items"] or len(rows) in (limit, reply["total"]):
                return rows, reply["total"]

    @contextmanager
    def open(
        self,
        method: str,
        path: str,
        query: Query | None = None,
        *,
        body: Any = None,
        part: tuple[IO[bytes], int, int] | None = None,
        headers: Mapping[str, str] | None = None,
        silence_seconds: float | None = None,
    ) -> Iterator[httpx.Response]:
        """Send one request, and give its successful reply unread."""
        headers = dict(headers or {})
        content: bytes | Iterator[bytes] | None = None
        if part:
            file, start, end = part
            content = files.pieces(file, start, end)
            headers |= {"Content-Type": "application/octet-stream", "Content-Length": str(end - start)}
        elif body is not None:
            content, headers["Content-Type"] = frames.to_json(body), "application/json"
        params = {name: frames.to_parameter(name, value) for name, value in given(**query or {}).items()}
        timeout = httpx.Timeout(silence_seconds or self.timeout, connect=_CONNECT_SECONDS)
        request = self.http.build_request(
            method, path, params=params, content=content, headers=headers, timeout=timeout
        )
        with closing(self.http.send(request, stream=True)) as response:
            self.reached = True
            if not response.is_success:
                raise self.refusal(response.status_code, response.headers, response.read())
            yield response

    def refusal(self, status: int, headers: Mapping[str, str], content: bytes) -> ApiError:
        """A proxy's error page becomes a problem too."""
        detail = f"{self.url} answered {status} {httpx.codes.get_reason_phrase(status)}, and not as elman-service does."
        problem = {"code": "http_error", "detail": detail}
        if headers.get("content-type", "").startswith("application/problem+json"):
            problem |= orjson.loads(content)
        wait = _seconds(headers.get("retry-after", "0"))
        return from_problem(problem | {"status": status}, headers.get("x-request-id"), wait)

    def retrying(self, attempt: Callable[[], T], repeatable: bool = True) -> T:
        """What is not repeatable is tried again only where no connection was made, so nothing was sent."""
        pause, first_failure = 0.1, None
        while True:
            try:
                return attempt()
            except (httpx.TransportError, Unavailable) as error:
                now = time.monotonic()
                first_failure = first_failure or now
                wait = max(pause * random.uniform(0.5, 1), getattr(error, "retry_after", 0))
                patience = self.retry_seconds if self.reached else min(self.retry_seconds, _FIRST_CONTACT_SECONDS)
                if (repeatable or isinstance(error, _NEVER_SENT)) and now + wait - first_failure <= patience:
                    time.sleep(wait)
                    pause = min(2 * pause, _LONGEST_PAUSE_SECONDS)
                elif isinstance(error, Unavailable):
                    raise
                else:
                    raise self._failure(error, repeatable) from error

    def _failure(self, error: httpx.TransportError, repeatable: bool) -> ConnectionFailed:
        cause = re.sub(r"^\[Errno -?\d+\] ", "", str(error)).rstrip(".") or type(error).__name__
        if isinstance(error, _NEVER_SENT):
            return ConnectionFailed(f"Cannot reach {self.url} ({cause}). Start `elman serve`, or set ELMAN_URL.")
        advice = "Try again." if repeatable else "The request may have been carried out: check before repeating it."
        return ConnectionFailed(f"No complete reply came from {self.url} ({cause}). {advice}")


def _address(url: str) -> httpx.URL:
    with suppress(httpx.InvalidURL):
        address = httpx.URL(url)
        if address.userinfo or address.query:
            # httpx would send the password in place of the key, and messages show the URL.
            raise BadArgument("The service's URL cannot hold a password or a query. A key goes in ELMAN_API_KEY.")
        if address.scheme in ("http", "https") and address.host and (address.port or 0) < 2**16:
            return address
    raise BadArgument("The service's URL must look like http://127.0.0.1:8000 or https://elman.example.com.")


def _seconds(retry_after: str) -> float:
    """Retry-After is a number of seconds or a date."""
    with suppress(ValueError):
        return (
            int(retry_after) if retry_after.isdigit() else parsedate_to_datetime(retry_after).timestamp() - time.time()
        )
    return 0
