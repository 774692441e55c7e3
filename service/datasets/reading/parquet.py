"""Read a Parquet file."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet

from service.datasets import limits
from service.datasets.reading import header
from service.datasets.reading.room import check_size, check_width, claim
from service.datasets.reading.table import Cells, Table, tidy
from service.datasets.report import Report
from service.datasets.rules import quoted
from service.datasets.unpacking import too_large
from service.errors import InvalidData


def read(path: Path, report: Report) -> Table:
    report.format = "parquet"
    try:
        metadata = pyarrow.parquet.read_metadata(path)
        _check(metadata)
        # Text stays coded: one long cell, repeated, could otherwise fill the memory.
        coded = [field.name for field in metadata.schema.to_arrow_schema() if _is_text(field.type)]
        table = pyarrow.parquet.ParquetFile(path, read_dictionary=coded).read(use_threads=False)
        table.validate(full=True)
        flat = [
            pair
            for name, cells in zip(table.column_names, table.columns, strict=True)
            for pair in _flatten(name, cells)
        ]
    except (pa.ArrowException, OSError, UnicodeError) as error:
        raise InvalidData("The Parquet file is damaged or cut off. Write it again.") from error
    if not len(table):
        raise header.no_rows()
    names = ["" if name.startswith("__index_level_") else tidy(name) for name, _ in flat]
    return Table(names, [cells for _, cells in flat], np.arange(1, len(table) + 1, dtype=np.int32), "Row")


def _check(metadata: Cells) -> None:
    """Count bytes and cells by the footer."""
    groups = [metadata.row_group(i) for i in range(metadata.num_row_groups)]
    size = sum(group.total_byte_size for group in groups)
    if size > limits.MAX_UNPACKED_BYTES:
        raise too_large(limits.MAX_UNPACKED_BYTES)
    cells = sum(group.column(i).num_values for group in groups for i in range(group.num_columns))
    check_size(max(cells // max(metadata.num_columns, 1), metadata.num_rows), metadata.num_columns)
    claim(size // 16)


def _is_text(kind: Cells) -> bool:
    return bool(pa.types.is_string(kind) or pa.types.is_large_string(kind) or pa.types.is_binary(kind))


def _flatten(name: str, cells: Cells) -> Iterator[tuple[str, Cells]]:
    kind = cells.type
    if pa.types.is_list(kind) or pa.types.is_large_list(kind) or pa.types.is_fixed_size_list(kind):
        lengths = pc.unique(pc.list_value_length(cells)).drop_null().to_pylist()
        if len(lengths) > 1:
            raise InvalidData(f"Column {quoted(name)}: the arrays differ in length. Give all rows one shape.")
        check_width(sum(lengths))
        for i in range(sum(lengths)):
            yield from _flatten(f"{name}{i}", pc.list_element(cells, i))
    elif pa.types.is_struct(kind):
        for field, inner in zip(kind, cells.flatten(), strict=True):
            yield from _flatten(f"{name}.{field.name}", inner)
    elif pa.types.is_dictionary(kind):
        yield name, cells.cast(pa.dictionary(pa.int32(), pa.string()))
    elif pa.types.is_integer(kind) or pa.types.is_float64(kind) or pa.types.is_timestamp(kind):
        yield name, cells
    elif pa.types.is_floating(kind) or pa.types.is_decimal(kind):
        # By way of its shortest spelling, so that a float32 0.1 stays 0.1.
        yield name, cells.cast(pa.string()).cast(pa.float64())
    elif pa.types.is_nested(kind) or isinstance(kind, pa.BaseExtensionType):
        raise InvalidData(f"Column {quoted(name)}: the type {quoted(kind)} is not read. Write times as timestamps.")
    else:
        yield name, cells.cast(pa.string())
