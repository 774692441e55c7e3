"""Receive a request's file on disk, whether it is the body or a part of a form."""

import shutil
import tempfile
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path

from fastapi import Request
from starlette.concurrency import run_in_threadpool
from starlette.datastructures import UploadFile

from service.errors import InvalidData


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
