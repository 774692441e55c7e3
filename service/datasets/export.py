"""Write tables as Parquet, or as CSV that is safe to open in a spreadsheet."""

import io
from collections.abc import Iterator, Mapping
from itertools import chain
from typing import Any

# A spreadsheet runs text that starts so as a formula, unless it is a plain number.
_FORMULA = r"^\s*[=+\-@]|^[\t\r]"
_NUMBER = r"^[+-]?\d+(\.\d+)?$"


def csv_bytes(columns: Mapping[str, Any], header: bool = True) -> bytes:
    """Write arrays or lists of one length. NaN and None are empty, and a formula gets a `'` before it."""
    import pyarrow as pa
    import pyarrow.compute as pc

    cells = [_text(values) for values in columns.values()]
    lines = pc.binary_join_element_wise(*cells, ",", null_handling="replace")
    if header:
        lines = pa.concat_arrays([pa.array([",".join(_text(list(columns)).to_pylist())]), lines])
    whole = pc.binary_join(pa.ListArray.from_arrays([0, len(lines)], lines), "\n")
    return bytes(whole[0].as_buffer().to_pybytes() + b"\n") if len(lines) else b""


def _text(values: Any) -> Any:
    import pyarrow as pa
    import pyarrow.compute as pc

    array = values if isinstance(values, pa.Array) else pa.array(values, from_pandas=True)
    if pa.types.is_dictionary(array.type):
        return _text(array.dictionary).take(array.indices)
    text = array.cast(pa.string())
    if not (pa.types.is_string(array.type) or pa.types.is_large_string(array.type)):
        return text
    formula = pc.match_substring_regex(text, _FORMULA)
    if pc.any(formula).as_py():
        formula = pc.and_not(formula, pc.match_substring_regex(text, _NUMBER))
        text = pc.if_else(formula, pc.binary_join_element_wise("'", text, ""), text)
    # Where the separator is a semicolon or a tab, a bare one would start a cell of its own.
    special = pc.match_substring_regex(text, '[",;\t\r\n]')
    if pc.any(special).as_py():
        text = pc.if_else(
            special, pc.binary_join_element_wise('"', pc.replace_substring(text, '"', '""'), '"', ""), text
        )
    return text


def parquet_bytes(tables: Iterator[Any]) -> Iterator[bytes]:
    """Write pyarrow record batches of one schema as one file, piece by piece."""
    import pyarrow.parquet

    first, file = next(tables), io.BytesIO()
    with pyarrow.parquet.ParquetWriter(file, first.schema, compression="zstd") as writer:
        for table in chain([first], tables):
            writer.write_batch(table)
            yield file.getvalue()
            # pyarrow counts the bytes that it has written itself, and never asks the file.
            file.seek(0)
            file.truncate()
    yield file.getvalue()
