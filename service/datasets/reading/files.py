"""Turn an unpacked file into a table of cells."""

import codecs
import re
from pathlib import Path

import chardet

from service.datasets import limits
from service.datasets.reading import delimited, header, parquet, records, workbook
from service.datasets.reading.table import Table
from service.datasets.report import Report
from service.datasets.rules import quoted
from service.datasets.schemas import FileOptions
from service.datasets.unpacking import Container, too_large
from service.errors import InvalidData

# Those that spreadsheets and meters write. A table has too little text to choose among more.
_ENCODINGS = (
    *("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"),
    *("cp1252", "cp1250", "cp1251", "gb18030", "cp932", "cp949", "big5"),
)
_JSON = re.compile(rb'\s*(\{\s*["}]|\[\s*([\[{"\]]|(-?[\d.eE+-]+|null|NaN)\s*[,\]]))')
_MARKUP = re.compile(rb"\s*<(!doctype|html|\?xml|table)", re.IGNORECASE)


def read(path: Path, container: Container, options: FileOptions, report: Report) -> Table:
    if container == "workbook":
        return workbook.read(path, options, report)
    if container == "parquet":
        return parquet.read(path, report)
    data = _as_utf8(path.read_bytes(), options.encoding, report)
    if _MARKUP.match(data):
        raise InvalidData("The file is HTML or XML, not a table. Send CSV, xlsx, Parquet or JSON.")
    if not _JSON.match(data):
        return delimited.read(data, options, report)
    if len(data) > limits.MAX_DOCUMENT_BYTES:
        raise too_large(limits.MAX_DOCUMENT_BYTES)
    return records.read_json(data, options.header_row, report)


def _as_utf8(data: bytes, encoding: str | None, report: Report) -> bytes:
    if not data:
        raise header.no_rows()
    name = encoding or chardet.detect(data, max_bytes=len(data), include_encodings=_ENCODINGS)["encoding"]
    if name is None:
        raise InvalidData("The file is not text. Send CSV, xlsx, Parquet or JSON, or name its encoding.")
    try:
        report.encoding = codecs.lookup(name).name
        ready = not encoding and report.encoding in ("ascii", "utf-8", "utf-8-sig")
        return (data if ready else data.decode(name).encode()).removeprefix(codecs.BOM_UTF8)
    except (LookupError, ValueError) as error:
        raise InvalidData(
            f"encoding: the file is not text in {quoted(name)}. Name another, such as utf-8 or cp1252."
        ) from error
