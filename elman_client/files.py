"""Files to send, and files to write."""

import io
import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import IO, TYPE_CHECKING, TypeAlias, TypeGuard

from elman_client import frames
from elman_client.errors import BadArgument

if TYPE_CHECKING:
    import pandas as pd
    from typing_extensions import TypeIs

Source: TypeAlias = "pd.DataFrame | pd.Series | str | os.PathLike[str] | bytes | IO[bytes]"
Target: TypeAlias = str | os.PathLike[str] | IO[bytes]

_PIECE_BYTES = 2**20


def is_source(value: object) -> "TypeIs[Source]":
    return isinstance(value, str | os.PathLike | bytes) or frames.is_frame(value) or hasattr(value, "read")


@contextmanager
def reading(source: Source) -> Iterator[IO[bytes]]:
    """Give a file that can be read again, for each attempt to send it."""
    with ExitStack() as stack:
        if isinstance(source, str | os.PathLike):
            source = stack.enter_context(Path(source).open("rb"))
        elif frames.is_frame(source):
            source = frames.to_parquet(source)
        elif isinstance(source, io.TextIOBase):
            raise BadArgument("The file is open as text. Open it with mode 'rb', or give its path.")
        elif not isinstance(source, bytes) and not source.seekable():
            source = source.read()
        yield io.BytesIO(source) if isinstance(source, bytes) else source


def pieces(file: IO[bytes], start: int, end: int) -> Iterator[bytes]:
    """A file that grows meanwhile is sent as it was."""
    file.seek(start)
    while piece := file.read(min(_PIECE_BYTES, end - file.tell())):
        yield piece


def is_replaceable(target: Target) -> TypeGuard[str | os.PathLike[str]]:
    return isinstance(target, str | os.PathLike) and (Path(target).is_file() or not Path(target).exists())


@contextmanager
def writing(target: Target) -> Iterator[IO[bytes]]:
    """A file at a path gets all of its content or none, so that a failure spoils no earlier copy."""
    if not isinstance(target, str | os.PathLike):
        yield target
    elif not is_replaceable(target):
        with Path(target).open("wb") as device:
            yield device
    else:
        path = Path(target).resolve()
        partial = path.with_name(f".elman-{uuid.uuid4().hex[:8]}.part")
        try:
            with partial.open("xb") as file:
                if path.exists():
                    shutil.copymode(path, partial)
                yield file
            partial.replace(path)
        except OSError as error:
            raise OSError(error.errno, error.strerror, os.fspath(target)) from error
        finally:
            partial.unlink(missing_ok=True)
