"""Receive a request's file on disk, whether it is the body or a part of a form."""

import asyncio
import shutil
import tempfile
from collections.abc import AsyncIterator, Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Any, TypeVar

from fastapi import Request
from starlette.concurrency import run_in_threadpool
from starlette.datastructures import UploadFile

from service.datasets import isolation, limits
from service.errors import InvalidData

ResultT = TypeVar("ResultT")

EXAMPLE_CSV = "unique_id,ds,y\n" + "".join(f"meter-7,2026-03-01T0{hour}:00:00,4.{hour + 2}\n" for hour in range(3))
EXAMPLE_ROWS = {
    "unique_id": ["meter-7", "meter-7"],
    "ds": ["2026-03-01T03:00:00", "2026-03-01T04:00:00"],
    "y": [4.1, 4.3],
}
BINARY = {"type": "string", "format": "binary"}
FILE_BODY: dict[str, Any] = {
    "requestBody": {
        "required": True,
        "description": "CSV, xlsx, Parquet, JSON or JSON Lines, which may be compressed. The content decides.",
        "content": {
            "text/csv": {"schema": {"type": "string"}, "example": EXAMPLE_CSV},
            "application/json": {"schema": {"type": ["array", "object"]}, "example": EXAMPLE_ROWS},
            "application/octet-stream": {"schema": BINARY},
            "multipart/form-data": {"schema": {"type": "object", "properties": {"file": BINARY}, "required": ["file"]}},
        },
    }
}

# Files wait for their turn on threads of their own, so that no number of them holds up other requests.
_threads = ThreadPoolExecutor(16, "file")


async def with_table(request: Request, operation: Callable[[Path], ResultT]) -> ResultT:
    """Receive a file of rows, and hand it to an operation that reads it."""
    if int(request.headers.get("content-length", 0)) > limits.SMALL_BYTES:
        await run_in_threadpool(isolation.warm_up)
    async with received(request) as path:
        return await asyncio.wrap_future(_threads.submit(operation, path))


@asynccontextmanager
async def received(request: Request) -> AsyncIterator[Path]:
    """Yield the path of the whole file, which is deleted afterwards. The guard bounds its size."""
    folder = Path(tempfile.mkdtemp(prefix="elman-upload-"))
    try:
        with (folder / "file").open("wb") as file:
            if request.headers.get("content-type", "").lower().startswith("multipart/form-data"):
                async with request.form(max_files=1, max_fields=20) as form:
                    if list(form) != ["file"] or not isinstance(part := form["file"], UploadFile):
                        raise InvalidData(
                            "A form must have one field, `file`, which holds a file. Put options in the query."
                        )
                    await run_in_threadpool(shutil.copyfileobj, part.file, file)
            else:
                async for piece in request.stream():
                    file.write(piece)
        yield folder / "file"
    finally:
        await run_in_threadpool(shutil.rmtree, folder)
