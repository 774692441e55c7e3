"""DataFrames to what the API takes, and back. pandas is imported only where a DataFrame is asked for."""

from __future__ import annotations

import io
import math
import sys
from collections.abc import Container, Iterable, Mapping
from datetime import date
from decimal import Decimal
from typing import TYPE_CHECKING, Any, TypeAlias

import orjson

from elman_client.errors import BadArgument

if TYPE_CHECKING:
    import pandas as pd
    from typing_extensions import TypeIs

Row: TypeAlias = Mapping[str, Any]
Rows: TypeAlias = "pd.DataFrame | pd.Series | Iterable[Row] | Row"
Time: TypeAlias = date | str | int

IDS = ("unique_id", "session")


def is_frame(value: object) -> TypeIs[pd.DataFrame | pd.Series]:
    if "pandas" not in sys.modules:
        return False
    import pandas as pd  # waits, should another thread be half-way through importing it

    return isinstance(value, pd.DataFrame | pd.Series)


def to_json(body: Any) -> bytes:
    try:
        return orjson.dumps(body, default=_plain, option=orjson.OPT_NON_STR_KEYS)
    except TypeError as error:
        raise BadArgument(f"This cannot be sent as JSON: {error.__cause__ or error}.") from error


def to_parameter(name: str, value: Any) -> Any:
    if name == "unique_id" and not (value := to_ids(value)):
        raise BadArgument("`unique_id` is empty, and would select every series. Name some, or leave it out.")
    if isinstance(value, date):
        return value.isoformat()
    return value if isinstance(value, str) or not isinstance(value, Iterable) else list(value)


def _plain(value: Any) -> Any:
    """Stand in for the values of NumPy and pandas, and for those that a database driver gives."""
    if isinstance(value, Decimal):
        return _cell(float(value))
    if type(value).__module__.partition(".")[0] not in ("numpy", "pandas"):
        raise TypeError(f"it holds a {type(value).__name__}")
    import numpy as np
    import pandas as pd

    if value is pd.NaT or value is pd.NA:
        return None
    if isinstance(value, pd.Timestamp):
        return value.isoformat()
    if isinstance(value, pd.Period | np.datetime64):
        return value.start_time if isinstance(value, pd.Period) else pd.Timestamp(value)
    return _cell(float(str(value)) if isinstance(value, np.float16 | np.float32) else value.tolist())


def _cell(value: Any) -> Any:
    """JSON would turn infinity into a missing value. As text, it is the service's to judge."""
    return str(value) if isinstance(value, float) and math.isinf(value) else value


def to_rows(rows: Rows) -> list[dict[str, Any]]:
    """A DataFrame, a list of rows, or one row."""
    if is_frame(rows):
        columns = to_columns(rows)
        return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]
    return [
        {name: to_id(value) if name in IDS else _cell(value) for name, value in row.items()}
        for row in ([rows] if isinstance(rows, Mapping) else rows)
    ]


def to_table(rows: Rows | None) -> list[dict[str, Any]] | dict[str, list[Any]] | None:
    """For the routes that also take an object of columns, which is smaller and quicker."""
    return None if rows is None else to_columns(rows) if is_frame(rows) else to_rows(rows)


def to_id(value: Any) -> str | None:
    """pandas makes floats of whole numbers beside a gap or in a row, so 7.0 is the id 7, as it is in an upload."""
    if is_missing(value):
        return None
    return str(int(value) if isinstance(value, float) and value.is_integer() else value)


def to_ids(ids: object) -> list[str | None] | None:
    if ids is None:
        return None
    return [to_id(one) for one in (ids if isinstance(ids, Iterable) and not isinstance(ids, str) else [ids])]


def to_columns(data: pd.DataFrame | pd.Series) -> dict[str, list[Any]]:
    import pandas as pd

    columns = {}
    values: list[Any]
    for name, column in _flat(data).items():
        if name in IDS or column.dtype.kind == "M":
            # Rows share their ids and times, so each is written once. A missing one has the code -1.
            codes, distinct = pd.factorize(column)
            if name in IDS:
                labels = [to_id(one) for one in distinct.tolist()]
            else:
                labels = [time.isoformat() for time in pd.DatetimeIndex(distinct).to_pydatetime()]
            labels.append(None)
            values = [labels[code] for code in codes.tolist()]
        else:
            # By its shortest spelling, as an upload reads it, so that a float32 0.1 is 0.1 either way.
            narrow = column.dtype.kind == "f" and getattr(column.dtype, "itemsize", 8) < 8
            values = column.tolist()
            if narrow:
                values = column.to_numpy("float32", na_value=math.nan).astype(str).astype(float).tolist()
            if column.isin([math.inf, -math.inf]).any():
                values = [_cell(value) for value in values]
        columns[str(name)] = values
    return columns


def to_parquet(data: pd.DataFrame | pd.Series) -> bytes:
    """Parquet keeps types and the time zone, so the service has nothing to guess."""
    import pandas as pd

    frame = _flat(data)
    for name, column in frame.items():
        if column.dtype == object and pd.api.types.infer_dtype(column).startswith("mixed"):
            frame[name] = column.map(lambda cell: str(cell) if pd.api.types.is_scalar(cell) else cell, "ignore")
    return frame.to_parquet(index=False)


def from_parquet(content: bytes) -> pd.DataFrame:
    import pandas as pd

    return pd.read_parquet(io.BytesIO(content))


def _flat(data: pd.DataFrame | pd.Series) -> pd.DataFrame:
    """Make columns of an index that has a name or holds times. Any other index only numbers the rows."""
    import pandas as pd

    if isinstance(data, pd.Series):
        # A row of a table has the names of columns as its index.
        is_row = "ds" in data.index[:1000].tolist()
        data = pd.DataFrame([data.to_dict()]) if is_row else data.to_frame("y" if data.name is None else data.name)
    frame = data.rename(columns=str)
    if repeated := frame.columns[frame.columns.duplicated()].tolist():
        raise BadArgument(f"The DataFrame has two columns named {repeated[0]!r}. Rename or drop one.")
    for level in reversed(range(frame.index.nlevels)):
        values = frame.index.get_level_values(level)
        name = "ds" if values.name is None and isinstance(values, pd.DatetimeIndex | pd.PeriodIndex) else values.name
        if name is not None and str(name) not in frame:
            frame.insert(0, str(name), values)
    for name, column in frame.items():
        if isinstance(column.dtype, pd.PeriodDtype):
            frame[name] = column.dt.to_timestamp()
    return frame


def is_missing(value: Any) -> bool:
    """Whether it would be sent as null: None, NaN, NaT or NA."""
    return not isinstance(value, str) and to_json(value) == b"null"


def to_frame(
    table: Mapping[str, Any] | list[dict[str, Any]], timezone: str | None = None, times: Container[str] = ("ds",)
) -> pd.DataFrame:
    """The columns in `times` become timestamps, unless they count steps. Null becomes NaN."""
    import pandas as pd

    frame = pd.DataFrame(table)
    for name, column in frame.items():
        if name in times:
            frame[name] = to_times(column, timezone)
        elif name in IDS:
            frame[name] = column.astype("str")
        elif column.dtype == object and column.isna().all():
            frame[name] = column.astype(float)
    return frame


def to_times(labels: pd.Series, timezone: str | None) -> pd.Series:
    import pandas as pd

    codes, distinct = pd.factorize(labels)
    if not len(distinct) or not isinstance(distinct[0], str):
        return labels
    zoned = pd.Timestamp(distinct[0]).tzinfo is not None
    times = pd.to_datetime(distinct, format="ISO8601", utc=zoned)
    if zoned and timezone:
        times = times.tz_convert(timezone)
    return pd.Series(times.array.take(codes, allow_fill=True), labels.index)


def stack(tables: Iterable[Mapping[str, Any]]) -> dict[str, list[Any]]:
    """Join objects of columns end to end. A field that is not a list holds for each of its table's rows."""
    stacked: dict[str, list[Any]] = {}
    for table in tables:
        for name, values in table.items():
            stacked.setdefault(name, []).extend(values if isinstance(values, list) else [values] * len(table["ds"]))
    return stacked
