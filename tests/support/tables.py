"""Read files as an upload does, without a server."""

import tempfile
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

from service.datasets.chunks import encode
from service.datasets.reading import upload
from service.datasets.rows import as_rows, joined
from service.datasets.schemas import UploadOptions
from service.datasets.unpacking import unpack
from service.errors import ServiceError


def read(data, **options):
    """Return the `rules`, the `report` with its `notes` by code, and the `rows` as understood, also as `ds` and `y`."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "file")
        path.write_bytes(data.encode() if isinstance(data, str) else data)
        rules, series, report = upload.read(path, unpack(path), UploadOptions(name="test", **options))
    understood = joined((chunk for one in series for chunk in encode(one)), rules, increments=True)
    rows = pd.DataFrame(as_rows(rules, rules.columns, [(one, np.arange(len(one.values))) for one in understood]))
    y = [None if value != value else value for value in rows["y" if "y" in rows else rules.names[0]]]
    notes = {note.code: note for note in report.notes}
    return SimpleNamespace(rules=rules, report=report, notes=notes, rows=rows, ds=list(rows["ds"]), y=y)


def refusal(data, **options):
    with pytest.raises(ServiceError) as caught:
        read(data, **options)
    return caught.value.detail


def csv(times, values=None, header="ds,y", separator=","):
    """Write a column of times beside `values`, which by default count from 0."""
    values = range(len(times)) if values is None else values
    return header + "\n" + "".join(f"{time}{separator}{value}\n" for time, value in zip(times, values, strict=True))


def iso(times):
    return [time.isoformat() for time in times]


def days(count):
    return list(pd.date_range("2024-01-01", periods=count).strftime("%Y-%m-%d"))
