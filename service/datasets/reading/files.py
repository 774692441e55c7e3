"""Turn an unpacked file into a table of cells."""

import codecs
import re
import shutil
from pathlib import Path

import chardet

from service.datasets import limits
from service.datasets.reading import delimited, parquet, records, workbook
from service.datasets.reading.table import Table
from service.datasets.report import Report
from service.datasets.rules import quoted
from service.datasets.schemas import FileOptions
from service.datasets.unpacking import Container, is_json, too_large
from service.errors import InvalidData

# Those that spreadsheets and meters write. A table has too little text to choose among more.
_ENCODINGS = (
    *("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"),
    *("cp1252", "cp1250", "cp1251", "gb18030", "cp932", "cp949", "big5"),
)
_MARKUP = re.compile(rb"\s*<(!doctype|html|\?xml|table)", re.IGNORECASE)


def read(path: Path, container: Container, options: FileOptions, report: Report) -> Table:
    if container == "workbook":
        return workbook.read(path, options, report)
    if container == "parquet":
        return parquet.read(path, report)
    path = _as_utf8(path, options.encoding, report)
    with path.open("rb") as file:
        start = file.read(4096)
    if _MARKUP.match(start):
        raise InvalidData("The file is HTML or XML, not a table. Send CSV, xlsx, Parquet or JSON.")
    if not is_json(path):
        return delimited.read(path, options, report)
    if path.stat().st_size > limits.MAX_DOCUMENT_BYTES:
        raise too_large(limits.MAX_DOCUMENT_BYTES)
    return records.read_json(path.read_bytes(), options.header_row, report)


def _as_utf8(path: Path, encoding: str | None, report: Report) -> Path:
    wording = _wording(path)
    if not wording and not encoding:
        report.encoding = "ascii"
        return path
    name = encoding or chardet.detect(wording, include_encodings=_ENCODINGS)["encoding"]
    if name is None:
        raise InvalidData("The file is not text. Send CSV, xlsx, Parquet or JSON, or name its encoding.")
    try:
        report.encoding = codecs.lookup(name).name
        with (
            path.open(encoding=name, newline="") as text,
            path.with_suffix(".utf8").open("w", encoding="utf-8", newline="") as copy,
        ):
            copy.write(text.read(1).removeprefix("\ufeff"))
            shutil.copyfileobj(text, copy, 2**20)
    except (LookupError, ValueError) as error:
        remedy = "Name another, such as utf-8 or cp1252"
        raise InvalidData(f"encoding: the file is not all text in {quoted(name)}. {remedy}.") from error
    return path.with_suffix(".utf8")


def _wording(path: Path) -> bytes:
    """The lines that are more than ASCII. Among thousands of lines of digits, chardet would not see them."""
    with path.open("rb") as file:
        while piece := file.read(2**18):
            if b"\0" in piece[:64] or piece.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
                return piece[:4096]
            if not piece.isascii():
                piece += file.read(2**20) + file.readline(2**16)
                return b"\n".join(line for line in piece.splitlines() if not line.isascii())
    return b""
