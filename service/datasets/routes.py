"""HTTP routes for datasets."""

import io
from typing import Annotated

from fastapi import APIRouter, Query, Request

from service.datasets import operations, store
from service.datasets.schemas import Dataset, UploadOptions
from service.web.dependencies import AppDatabase

router = APIRouter(tags=["datasets"])


@router.post("/v1/datasets", status_code=201)
async def upload(request: Request, options: Annotated[UploadOptions, Query()], database: AppDatabase) -> Dataset:
    from service.datasets.reading import plain

    store.create(database, options.name, *plain.read(io.BytesIO(await request.body()), options))
    return operations.describe(database, options.name)


@router.get("/v1/datasets/{name}")
def read(name: str, database: AppDatabase) -> Dataset:
    return operations.describe(database, name)
