"""HTTP routes for datasets."""

from itertools import chain
from typing import Annotated, Any

import numpy as np
from fastapi import APIRouter, Path, Query, Request, Response
from fastapi.responses import StreamingResponse
from starlette.concurrency import run_in_threadpool

from service.datasets import limits, operations, retention
from service.datasets.export import csv_bytes
from service.datasets.receiving import received
from service.datasets.rows import Selection
from service.datasets.schemas import (
    Appended,
    AppendOptions,
    Dataset,
    DatasetSummary,
    RowsQuery,
    SeriesQuery,
    SeriesSummary,
    Uploaded,
    UploadOptions,
)
from service.errors import InvalidData
from service.web.dependencies import AppDatabase
from service.web.lean import json_response
from service.web.schemas import Page, Paging, Strict

router = APIRouter(tags=["datasets"])

DatasetName = Annotated[str, Path(examples=["load"])]
NoQuery = Annotated[Strict, Query()]

_CSV = "unique_id,ds,y\n" + "".join(f"meter-7,2026-03-01T0{hour}:00:00,4.{hour + 2}\n" for hour in range(3))
_ROWS = {"unique_id": ["meter-7", "meter-7"], "ds": ["2026-03-01T03:00:00", "2026-03-01T04:00:00"], "y": [4.1, 4.3]}
_BINARY = {"type": "string", "format": "binary"}
_FILE: dict[str, Any] = {
    "requestBody": {
        "required": True,
        "description": "CSV, xlsx, Parquet, JSON or JSON Lines, which may be compressed. The content decides.",
        "content": {
            "text/csv": {"schema": {"type": "string"}, "example": _CSV},
            "application/json": {"schema": {"type": ["array", "object"]}, "example": _ROWS},
            "application/octet-stream": {"schema": _BINARY},
            "multipart/form-data": {
                "schema": {"type": "object", "properties": {"file": _BINARY}, "required": ["file"]}
            },
        },
    }
}


@router.post(
    "/v1/datasets",
    status_code=201,
    openapi_extra=_FILE,
    responses={200: {"model": Uploaded, "description": "A dry run."}},
)
async def upload_dataset(
    request: Request, response: Response, options: Annotated[UploadOptions, Query()], database: AppDatabase
) -> Uploaded:
    """Read a file as it was exported, and store it. The report lists all that was inferred, skipped or merged.

    What the file cannot decide is a 422 whose `options` name the way out. A name that is taken is a 409.
    """
    async with received(request) as path:
        if options.dry_run:
            response.status_code = 200
        else:
            await run_in_threadpool(operations.check_free, database, options.name)
        return await run_in_threadpool(operations.upload, database, path, options)


@router.get("/v1/datasets")
def list_datasets(paging: Annotated[Paging, Query()], database: AppDatabase) -> Page[DatasetSummary]:
    """List datasets by name."""
    return operations.list_datasets(database, paging)


@router.get("/v1/datasets/{name}")
def read_dataset(name: DatasetName, _: NoQuery, database: AppDatabase) -> Dataset:
    """Describe a dataset, with the report of its latest upload or append."""
    return operations.describe(database, name)


@router.delete("/v1/datasets/{name}", status_code=204)
def delete_dataset(name: DatasetName, _: NoQuery, database: AppDatabase) -> None:
    """Delete a dataset. Its models keep working. While a session or an unfinished job needs it, this is a 409."""
    retention.delete(database, name)


@router.get("/v1/datasets/{name}/series")
def list_series(
    name: DatasetName, query: Annotated[SeriesQuery, Query()], database: AppDatabase
) -> Page[SeriesSummary]:
    """List a dataset's series by id."""
    return operations.list_series(database, name, query)


@router.get(
    "/v1/datasets/{name}/rows",
    response_model=dict[str, list[str | float | None]],
    responses={
        200: {
            "content": {
                "application/json": {"example": _ROWS},
                "text/csv": {"schema": {"type": "string"}, "example": _CSV},
            }
        }
    },
)
def read_rows(name: DatasetName, query: Annotated[RowsQuery, Query()], database: AppDatabase) -> Response:
    """Return the rows as they were understood: `unique_id`, `ds` and the values, with a row for every step."""
    selection = Selection(database, name, query)
    if query.format == "csv":
        pieces = (csv_bytes(rows, header=i == 0) for i, rows in enumerate(selection.batches()))
        return StreamingResponse(pieces, media_type="text/csv")
    if len(selection) * (len(selection.columns) + 2) > limits.MAX_JSON_CELLS:
        problem = f"These rows are more than the limit of {limits.MAX_JSON_CELLS:,} cells for JSON"
        raise InvalidData(f"{problem}. Set format=csv, or ask for fewer by unique_id, start, last or points.")
    batches = list(selection.batches())
    columns = {
        key: np.concatenate([rows[key] for rows in batches])
        if isinstance(cells, np.ndarray)
        else list(chain.from_iterable(rows[key] for rows in batches))
        for key, cells in batches[0].items()
    }
    return json_response(columns)


@router.post("/v1/datasets/{name}/rows", openapi_extra=_FILE)
async def append_rows(
    name: DatasetName, request: Request, options: Annotated[AppendOptions, Query()], database: AppDatabase
) -> Appended:
    """Add rows under the rules that the upload settled, as a new revision. Jobs and models keep the one they have.

    Rows that are stored already change nothing, so a retry is safe where rows have a `ds`. A changed value is a 409
    unless `on_conflict=replace`.
    """
    async with received(request) as path:
        return await run_in_threadpool(operations.append, database, name, path, options)
