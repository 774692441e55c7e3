"""Getting tables in and out."""

from functools import cache
from io import BytesIO
from pathlib import Path

import numpy as np
import orjson
import pandas as pd

from benchmarks.interfaces import meters
from benchmarks.interfaces.features import Calls, feature
from benchmarks.interfaces.meters import ZONE
from benchmarks.interfaces.site import Site
from tests.support.calls import unique


def _upload(site: Site, source: Path | pd.DataFrame, table: pd.DataFrame) -> Calls:
    name = unique("data")
    calls = Calls(
        f"{len(table):,} rows",
        table.unique_id.nunique(),
        client=lambda: site.client.datasets.upload(name, source, timezone=ZONE).n_series,
    )
    if isinstance(source, Path):
        calls.rest = lambda: site.send("datasets", source, name=name, timezone=ZONE)["n_series"]
        calls.command = lambda: site.command("datasets", "upload", name, source, "--timezone", ZONE)["n_series"]
    return calls


@feature("Upload CSV", needs=10, runs=1)
def upload_csv(site: Site) -> Calls:
    return _upload(site, site.csv, site.export)


@feature("Upload Parquet", needs=10, runs=1)
def upload_parquet(site: Site) -> Calls:
    return _upload(site, site.file(site.export.to_parquet(index=False)), site.export)


@feature("Upload a DataFrame", needs=10, runs=1)
def upload_frame(site: Site) -> Calls:
    return _upload(site, site.export, site.export)


@feature("Upload JSON", needs=10, runs=1)
def upload_json(site: Site) -> Calls:
    table = site.export[: 19_001 * site.scale]
    return _upload(site, site.file(orjson.dumps(meters.as_rows(table))), table)


@feature("Upload a workbook", needs=10, runs=1)
def upload_workbook(site: Site) -> Calls:
    table, workbook = _workbook(3 * site.scale, site.steps)
    return _upload(site, site.file(workbook), table)


@cache
def _workbook(n_meters: int, steps: int) -> tuple[pd.DataFrame, bytes]:
    table, sink = meters.history(n_meters, steps, 0).dropna(), BytesIO()
    table.assign(ds=table.ds.dt.tz_localize(None)).to_excel(sink, index=False)
    return table, sink.getvalue()


def _append(site: Site, n_meters: int) -> Calls:
    name, days = site.growing
    table = meters.readings(np.arange(n_meters), next(days), meters.DAY)
    file = site.file(meters.as_csv(table))
    return Calls(
        site.fleet_size,
        len(table),
        rest=lambda: site.send(f"datasets/{name}/rows", file)["added"],
        client=lambda: site.client.datasets.append(name, table).added,
        command=lambda: site.command("datasets", "append", name, file)["added"],
    )


@feature("Append a day of every meter", needs=10, runs=1)
def append(site: Site) -> Calls:
    return _append(site, site.n_meters)


@feature("Append a day of one meter", needs=1, runs=5)
def append_one(site: Site) -> Calls:
    return _append(site, 1)


@feature("Export rows as CSV", needs=10, runs=1)
def export_csv(site: Site) -> Calls:
    name, sink = site.dataset, BytesIO()
    return Calls(
        f"{len(site.table):,} rows",
        len(site.table) + 1,
        rest=lambda: site.fetch("GET", f"datasets/{name}/rows", format="csv").count(b"\n"),
        client=lambda: site.client.datasets.download(name, sink) or sink.getvalue().count(b"\n"),
        command=lambda: site.run("datasets", "rows", name).count(b"\n"),
    )


@feature("Read rows as JSON or a DataFrame", needs=10, runs=1)
def read_rows(site: Site) -> Calls:
    name, rows = site.dataset, 211 * site.n_meters
    return Calls(
        f"{rows:,} rows",
        rows,
        rest=lambda: len(site.rest("GET", f"datasets/{name}/rows", last=211)["ds"]),
        client=lambda: len(site.client.datasets.rows(name, last=211)),
        command=lambda: len(site.command("datasets", "rows", name, "--last", 211)),
    )


@feature("Read one series", needs=1, runs=7)
def read_series(site: Site) -> Calls:
    name, one = site.dataset, meters.name(7)
    return Calls(
        site.fleet_size,
        site.steps + site.h,
        rest=lambda: len(site.rest("GET", f"datasets/{name}/rows", unique_id=one)["ds"]),
        client=lambda: len(site.client.datasets.rows(name, unique_id=one)),
        command=lambda: site.run("datasets", "rows", name, "--unique-id", one).count(b"\n") - 1,
    )


@feature("List 50 series", needs=1, runs=7)
def list_series(site: Site) -> Calls:
    name = site.dataset
    return Calls(
        site.fleet_size,
        50,
        rest=lambda: len(site.rest("GET", f"datasets/{name}/series", limit=50)["items"]),
        client=lambda: len(site.client.datasets.series(name, limit=50)),
        command=lambda: len(site.command("datasets", "series", name, "--limit", 50)),
    )


@feature("Delete a dataset", needs=10, runs=1)
def delete_dataset(site: Site) -> Calls:
    name = site.upload(site.csv)
    return Calls(
        f"{len(site.table):,} rows",
        None,
        rest=lambda: site.rest("DELETE", f"datasets/{name}"),
        client=lambda: site.client.datasets.delete(name),
        command=lambda: site.run("datasets", "delete", name, "--yes") and None,
    )
