"""HTTP routes for datasets."""

from itertools import chain
from typing import Annotated

import numpy as np
from fastapi import APIRouter, Path, Query, Request, Response
from fastapi.responses import StreamingResponse

from service.datasets import limits, operations, retention
from service.datasets.export import csv_bytes, parquet_bytes
from service.datasets.receiving import BINARY, EXAMPLE_CSV, EXAMPLE_ROWS, FILE_BODY, with_table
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

_PARQUET = "application/vnd.apache.parquet"


@router.post(
    "/v1/datasets",
    status_code=201,
    openapi_extra=FILE_BODY,
    responses={200: {"model": Uploaded, "description": "A dry run."}},
)
async def upload_dataset(
    request: Request, response: Response, options: Annotated[UploadOptions, Query()], database: AppDatabase
) -> Uploaded:
    """Read a file as it was exported, and store it. The report lists all that was inferred, skipped or merged.

    What the file cannot decide is a 422 whose `options` name the way out. A name that is taken is a 409.
    """
    if options.dry_run:
        response.status_code = 200
    return await with_table(request, lambda path: operations.upload(database, path, options))


@router.get("/v1/datasets")
def list_datasets(paging: Annotated[Paging, Query()], database: AppDatabase) -> Page[DatasetSummary]:
    """List datasets by name."""
    return operations.list_datasets(database, paging)


@router.get("/v1/datasets/{name}")
def get_dataset(name: DatasetName, _: NoQuery, database: AppDatabase) -> Dataset:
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
                "application/json": {"example": EXAMPLE_ROWS},
                "text/csv": {"schema": {"type": "string"}, "example": EXAMPLE_CSV},
                _PARQUET: {"schema": BINARY},
            }
        }
    },
)
def get_rows(name: DatasetName, query: Annotated[RowsQuery, Query()], database: AppDatabase) -> Response:
    """Return the rows as they were understood: `unique_id`, `ds` and the values, with a row for every step."""
    selection = Selection(database, name, query)
    if query.format == "csv":
        pieces = (
            csv_bytes(dict(zip(table.column_names, table.columns, strict=True)), header=i == 0)
            for i, table in enumerate(selection.tables(as_text=True))
        )
        return StreamingResponse(pieces, media_type="text/csv")
    if query.format == "parquet":
        return StreamingResponse(parquet_bytes(selection.tables()), media_type=_PARQUET)
    if len(selection) * (len(selection.columns) + 2) > limits.MAX_JSON_CELLS:
        problem = f"These rows are more than the limit of {limits.MAX_JSON_CELLS:,} cells for JSON"
        raise InvalidData(
            f"{problem}. Set format to csv or parquet, or ask for fewer by unique_id, start, last or points."
        )
    batches = list(selection.batches())
    columns = {
        key: np.concatenate([rows[key] for rows in batches])
        if isinstance(cells, np.ndarray)
        else list(chain.from_iterable(rows[key] for rows in batches))
        for key, cells in batches[0].items()
    }
    return json_response(columns)


@router.post("/v1/datasets/{name}/rows", openapi_extra=FILE_BODY)
async def append_rows(
    name: DatasetName, request: Request, options: Annotated[AppendOptions, Query()], database: AppDatabase
) -> Appended:
    """Add rows under the rules that the upload settled, as a new revision. Jobs and models keep the one they have.

    Rows that are stored already change nothing, so a retry is safe where rows have a `ds`. A changed value is a 409
    unless `on_conflict=replace`.
    """
    return await with_table(request, lambda path: operations.append(database, name, path, options))
