"""The WebSocket: any number of sessions, answered in the order asked."""

import asyncio
from collections.abc import Awaitable
from contextlib import suppress
from typing import Any

import orjson
from fastapi import WebSocket

from service.errors import ServiceError
from service.sessions import observing
from service.sessions.committer import Committer
from service.sessions.schemas import Message
from service.sessions.tasks import Task
from service.web.bodies import check_json_text
from service.web.lean import parse, to_json
from service.web.problems import problem

# With this many readings unanswered the socket is not read, so TCP slows the sender down.
MAX_UNANSWERED_ROWS = 4096


class Conversation:
    def __init__(self, socket: WebSocket, committer: Committer) -> None:
        self._socket, self._committer = socket, committer
        self._pending: asyncio.Queue[tuple[object, int, Awaitable[observing.Reply]]] = asyncio.Queue()
        self._unanswered = 0
        self._room = asyncio.Event()

    async def run(self) -> None:
        await self._socket.accept()
        try:
            async with asyncio.TaskGroup() as group:
                answering = group.create_task(self._answer())
                await self._listen()
                answering.cancel()
        except ExceptionGroup as errors:
            raise errors.exceptions[0] from None
        finally:
            # What was queued is carried out all the same. Its sender, who got no reply, may send it again.
            left = [self._pending.get_nowait()[2] for _ in range(self._pending.qsize())]
            await asyncio.gather(*left, return_exceptions=True)

    async def _listen(self) -> None:
        while (frame := await self._socket.receive())["type"] == "websocket.receive":
            text = frame.get("bytes") or (frame.get("text") or "").encode()
            try:
                check_json_text(text)
                message = parse(Message, text)
                tag, rows, reply = message.id, len(message.observations) or 1, self._start(message)
            except ServiceError as error:
                tag, rows, reply = _tag(text), 1, _refusal(error)
            self._unanswered += rows
            self._pending.put_nowait((tag, rows, reply))
            while self._unanswered >= MAX_UNANSWERED_ROWS:
                self._room.clear()
                await self._room.wait()

    def _start(self, message: Message) -> Awaitable[observing.Reply]:
        if message.session is None:
            return observing.observe_many(self._committer, message.observations, observing.bulk_terms(message))
        terms = observing.terms(message, message.on_conflict, forecast=message.forecast is not False)
        if message.observations or terms.wanted is None:
            return observing.observe(self._committer, message.session, message.observations, terms)
        return observing.read(self._committer, Task(message.session, terms))

    async def _answer(self) -> None:
        while True:
            tag, rows, awaited = await self._pending.get()
            try:
                reply = await awaited
            except Exception as error:
                reply = {"error": problem(error)}
                if reply["error"]["status"] == 500:
                    raise
            await self._socket.send_text(to_json({"id": tag} | reply).decode())
            self._unanswered -= rows
            self._room.set()


async def _refusal(error: ServiceError) -> observing.Reply:
    raise error


def _tag(text: bytes) -> Any:
    """The id of a message that was refused, if it has one."""
    with suppress(orjson.JSONDecodeError, AttributeError):
        return tag if isinstance(tag := orjson.loads(text).get("id"), str | int) else None
    return None
