"""Bound the size of what a request brings, and refuse text that no database can store."""

import asyncio
import re
from codecs import BOM_UTF8
from collections.abc import Callable

from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect
from starlette.types import Message, Receive

from service.errors import InvalidData, TooLarge

LARGE_BYTES = 2**20
STALL_SECONDS = 60

_SUSPECT_ESCAPE = re.compile(rb"\\u(?:0000|[dD][89a-fA-F])")
_SOUND_ESCAPE = re.compile(rb"\\\\|\\u[dD][89abAB]..\\u[dD][c-fC-F]..")


def check_url(path: str, query: bytes) -> None:
    # The router's patterns overlook a newline at the end of a path.
    if "\0" in path or "\n" in path or b"%00" in query:
        raise InvalidData("The URL holds a NUL or a line break. Remove it.", code="invalid_request")


def check_json_text(text: bytes) -> None:
    """Refuse JSON that is not UTF-8, or that would decode to a NUL or to half of a surrogate pair."""
    if b"\\u" in text and _SUSPECT_ESCAPE.search(text) and _SUSPECT_ESCAPE.search(_SOUND_ESCAPE.sub(b"_", text)):
        raise InvalidData(r"The body holds \u0000 or half of a surrogate pair. Remove it.", code="invalid_request")
    try:
        is_text = "\0" not in text.decode()
    except UnicodeDecodeError:
        is_text = False
    if not is_text:
        raise InvalidData("The body is not UTF-8 text. Send JSON, encoded as UTF-8.", code="invalid_request")


def too_large(limit: int) -> TooLarge:
    return TooLarge(f"The body is larger than the limit of {limit >> 20:,} MB. Send it in several requests.")


def bounded(receive: Receive, limit: int, on_large: Callable[[], object] = lambda: None) -> Receive:
    """Pass a body on piece by piece, and give up on a sender that exceeds the limit or falls silent."""
    size, complete = 0, False

    async def next_piece() -> Message:
        nonlocal size, complete
        message = await (receive() if complete else _unless_stalled(receive))
        before, size = size, size + len(message.get("body", b""))
        complete = not message.get("more_body")
        if size > limit:
            raise too_large(limit)
        if before <= LARGE_BYTES < size:
            on_large()
        return message

    return next_piece


async def checked_json(receive: Receive) -> Receive:
    """Read and check a whole body, and return a channel that delivers it again."""
    message = await receive()
    if message.get("more_body"):
        pieces = [message["body"]]
        while message.get("more_body"):
            message = await _unless_stalled(receive)
            pieces.append(message.get("body", b""))
        message["body"] = b"".join(pieces)
    if message["type"] != "http.request":
        raise ClientDisconnect
    message["body"] = message["body"].removeprefix(BOM_UTF8)
    check_json_text(message["body"])
    waiting = [message]

    async def again() -> Message:
        return waiting.pop() if waiting else await receive()

    return again


async def _unless_stalled(receive: Receive) -> Message:
    try:
        async with asyncio.timeout(STALL_SECONDS):
            return await receive()
    except TimeoutError:
        raise HTTPException(408, f"No part of the body came for {STALL_SECONDS} s. Send it again.") from None
