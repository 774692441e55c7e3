"""Tell a file's format by its first bytes, and unpack it within the limits."""

import bz2
import codecs
import gzip
import lzma
import re
import zipfile
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import IO, Any, Literal

from service.datasets import limits
from service.errors import InvalidData, TooLarge

Container = Literal["text", "workbook", "parquet"]

_PACKERS: dict[bytes, Callable[[IO[bytes]], Any]] = {b"\x1f\x8b": gzip.open, b"\xfd7zXZ": lzma.open}
_PACKERS |= {b"BZh%d1AY&" % level: bz2.open for level in range(1, 10)}
_DAMAGE = (OSError, EOFError, zlib.error, lzma.LZMAError, zipfile.BadZipFile, RuntimeError, ValueError)
# JSON below a comment or a code fence is not valid, but must be refused as JSON and not read as CSV.
_JSON = re.compile(rb'(?:(?://|```|#).*\n)*\s*(\{\s*["}]|\[\s*([\[{"\]]|(-?[\d.eE+-]+|null|NaN)\s*[,\]]))')
_ANY_RATIO_BYTES = 64 * 2**20


def too_large(limit: int) -> TooLarge:
    return TooLarge(
        f"Unpacked, the file is larger than the limit of {limit >> 20} MB. Upload a part, and append the rest."
    )


def unpack(path: Path) -> Container:
    """Replace a compressed file, or an archive of one file, by what it holds. Say what that is."""
    sent = path.stat().st_size
    try:
        for _ in range(3):
            with path.open("rb") as file:
                magic = file.read(8)
            opener = next((opener for start, opener in _PACKERS.items() if magic.startswith(start)), None)
            if opener:
                with path.open("rb") as file:
                    _replace(path, opener(file), lambda: min(file.tell(), sent))
            elif not magic.startswith(b"PK\x03\x04"):
                return "parquet" if magic[:4] == b"PAR1" else "workbook" if magic[:4] == b"\xd0\xcf\x11\xe0" else "text"
            elif _is_workbook_else_unzip(path, sent):
                return "workbook"
    except _DAMAGE as error:
        if isinstance(error, OSError) and error.errno not in (None, 22):
            raise  # the disk's fault, not the file's
        raise InvalidData("The compressed file is damaged, cut off or has a password. Send it again.") from error
    raise InvalidData("The file is compressed several times over. Unpack it first.")


def is_json(path: Path) -> bool:
    with path.open("rb") as file:
        return bool(_JSON.match(file.read(4096).removeprefix(codecs.BOM_UTF8)))


def _is_workbook_else_unzip(path: Path, sent: int) -> bool:
    with zipfile.ZipFile(path) as archive:
        members = [member for member in archive.infolist() if not member.is_dir() and "__MACOSX" not in member.filename]
        if any(member.filename.startswith(("xl/", "content.xml")) for member in members):
            if sum(member.file_size for member in members) > limits.MAX_DOCUMENT_BYTES:
                raise too_large(limits.MAX_DOCUMENT_BYTES)
            return True
        if len(members) != 1:
            remedy = "Upload the one with the table, and append any others"
            raise InvalidData(f"The archive holds {len(members)} files. {remedy}.")
        _check_size(members[0].file_size, sent)
        _replace(path, archive.open(members[0]), lambda: sent)
    return False


def _check_size(size: int, packed: int) -> None:
    if size > limits.MAX_UNPACKED_BYTES:
        raise too_large(limits.MAX_UNPACKED_BYTES)
    if size > max(limits.MAX_PACKING_RATIO * packed, _ANY_RATIO_BYTES):
        problem = f"The file unpacks to more than the limit of {limits.MAX_PACKING_RATIO} times its size"
        raise TooLarge(f"{problem}. Send it without compression.")


def _replace(path: Path, packed: IO[bytes], consumed: Callable[[], int]) -> None:
    unpacked = path.with_suffix(".unpacked")
    with packed, unpacked.open("wb") as file:
        while piece := packed.read(2**20):
            file.write(piece)
            _check_size(file.tell(), consumed())
    unpacked.replace(path)
