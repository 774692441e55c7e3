"""HTTP routes for models."""

from typing import Annotated, Any
from urllib.parse import quote

from fastapi import APIRouter, Depends, Path, Query, Request, Response
from starlette.concurrency import run_in_threadpool

from service.datasets.receiving import received
from service.models import aliases, backtests, forecasting, inspection, operations, schemas, transfer
from service.models.bands import Bands
from service.models.replies import CSV_REPLY, table_response
from service.models.store import AppVersions
from service.web.bodies import bounded
from service.web.dependencies import AppDatabase
from service.web.lean import json_response
from service.web.schemas import Name, Page, Paging

router = APIRouter(prefix="/v1/models", tags=["models"])


async def _caller(request: Request) -> str | None:
    return f"key {key.name}" if (key := request.scope.get("auth")) else None


Caller = Annotated[str | None, Depends(_caller)]
AnyPage = Annotated[Paging, Query()]
ModelName = Annotated[str, Path(examples=["load"])]
AliasName = Annotated[str, Path(examples=["champion"])]
Number = Annotated[str, Path(examples=["1"], description="The version's number.")]
Reference = Annotated[str, Path(examples=["load"], description="`load`, `load@alias` or `load:3`.")]

_BINARY = {"application/octet-stream": {"schema": {"type": "string", "format": "binary"}}}
_ROOT = {"id": "J[3]", "name": "J", "step": 3, "value": 0.04, "gradient": 1.0, "norm": 1.0, "children": ["y[3]"]}
_TRACE = {
    "application/json": {"example": {"step": 3, "bptt_steps": 3, "loss": 0.04, "nodes": [_ROOT]}},
    "text/vnd.graphviz": {"example": 'digraph trace { "J[3]" -> "y[3]"; }'},
}
_WEIGHTS = {"layers": [{"W_in": [[0.5]], "W_rec": [[0.1]], "b": [0.0]}], "W_out": [[1.2]], "c": [0.0]}


@router.get("")
def list_models(paging: AnyPage, database: AppDatabase) -> Page[schemas.Model]:
    """List models by name."""
    return operations.list_models(database, paging)


@router.get("/{name}")
def get_model(name: ModelName, database: AppDatabase) -> schemas.Model:
    """Read a model's champion, aliases and latest version."""
    return operations.get_model(database, name)


@router.delete("/{name}", status_code=204)
def delete_model(name: ModelName, database: AppDatabase) -> None:
    """Delete a model and all its versions, unless a session or an unfinished job needs it."""
    operations.delete_model(database, name)


@router.post("/{name}/forecast", response_model=schemas.ForecastTable, responses={200: {"content": CSV_REPLY}})
def forecast(
    name: Reference,
    request: schemas.ForecastRequest,
    query: Annotated[schemas.ForecastQuery, Query()],
    database: AppDatabase,
    cache: AppVersions,
) -> Response:
    """Forecast every series of a dataset or of `history`, as one table. Nothing is stored."""
    bands = query.model_copy(update=request.model_dump(include=set(Bands.model_fields), exclude_defaults=True))
    return table_response(forecasting.forecast(database, cache, name, request, bands), query.format)


@router.post("/{name}/predict", response_model=schemas.Prediction)
def predict(name: Reference, request: schemas.PredictRequest, database: AppDatabase, cache: AppVersions) -> Response:
    """Run a sequence model over rows of inputs. Nothing is stored."""
    return json_response(inspection.predict(database, cache, name, request))


@router.post("/{name}/backtest", response_model=schemas.Backtest)
def backtest(name: Reference, request: schemas.BacktestRequest, database: AppDatabase, cache: AppVersions) -> Response:
    """Score a forecaster on rolling windows of any dataset, beside the naive forecasts. Nothing is stored."""
    return json_response(backtests.backtest(database, cache, name, request))


@router.get("/{name}/versions")
def list_versions(name: ModelName, paging: AnyPage, database: AppDatabase) -> Page[schemas.Version]:
    """List a model's versions, newest first."""
    return operations.list_versions(database, name, paging)


@router.post("/{name}/versions", status_code=201, openapi_extra={"requestBody": {"required": True, "content": _BINARY}})
async def import_version(
    name: Annotated[Name, Path(examples=["load"])], request: Request, database: AppDatabase, by: Caller
) -> schemas.Version:
    """Add an exported safetensors file, sent as the body or as the form field `file`, as the model's next version."""
    async with received(Request(request.scope, bounded(request.receive, transfer.MAX_FILE_BYTES))) as path:
        data = await run_in_threadpool(path.read_bytes)
    return await run_in_threadpool(transfer.import_version, database, name, data, by)


@router.get("/{name}/versions/{number}")
def get_version(name: ModelName, number: Number, database: AppDatabase) -> schemas.Version:
    """Read a version's columns, settings, scores and lineage."""
    return operations.get_version(database, name, number)


@router.delete("/{name}/versions/{number}", status_code=204)
def delete_version(name: ModelName, number: Number, database: AppDatabase) -> None:
    """Delete a version, unless an alias, a session or an unfinished job needs it. Its number is not used again."""
    operations.delete_version(database, name, number)


@router.get("/{name}/versions/{number}/series")
def list_series_metrics(
    name: ModelName, number: Number, query: Annotated[schemas.SeriesQuery, Query()], database: AppDatabase
) -> Page[schemas.SeriesMetrics]:
    """List the held-out scores of each series that a version learned from."""
    return operations.list_series(database, name, number, query)


@router.get(
    "/{name}/versions/{number}/weights",
    response_model=dict[str, Any],
    responses={200: {"content": {"application/json": {"example": _WEIGHTS}}}},
)
def get_weights(name: ModelName, number: Number, database: AppDatabase, cache: AppVersions) -> Response:
    """Read the weights. A sequence job takes them back as `initial_weights`."""
    return json_response(inspection.weights(database, cache, name, number))


@router.get("/{name}/versions/{number}/export", response_class=Response, responses={200: {"content": _BINARY}})
def export_version(
    name: ModelName, number: Number, query: Annotated[schemas.ExportQuery, Query()], database: AppDatabase
) -> Response:
    """Download a version as one file: safetensors or, for a sequence model, ONNX or a PyTorch state dict."""
    data = transfer.export(database, name, number, query.format)
    filename = quote(f"{name}-{number}.{transfer.SUFFIXES[query.format]}")
    headers = {"Content-Disposition": f"attachment; filename*=UTF-8''{filename}"}
    return Response(data, headers=headers, media_type="application/octet-stream")


@router.post(
    "/{name}/versions/{number}/trace",
    response_model=dict[str, Any],
    responses={200: {"content": _TRACE}},
)
def trace_gradient(
    name: ModelName,
    number: Number,
    request: schemas.TraceRequest,
    query: Annotated[schemas.TraceQuery, Query()],
    database: AppDatabase,
    cache: AppVersions,
) -> Response:
    """Follow one step's error back through the network, as a tree in JSON or in Graphviz text."""
    trace = inspection.trace(database, cache, name, number, request)
    return (
        json_response(trace.to_json())
        if query.format == "json"
        else Response(trace.to_dot(), media_type="text/vnd.graphviz")
    )


@router.post("/{name}/versions/{number}/memory-profile")
def profile_memory(
    name: ModelName, number: Number, request: schemas.ProfileRequest, database: AppDatabase, cache: AppVersions
) -> schemas.MemoryProfile:
    """Measure how far back the network looks, and whether its gradients vanish or explode."""
    return inspection.memory_profile(database, cache, name, number, request)


@router.get("/{name}/aliases")
def list_aliases(name: ModelName, paging: AnyPage, database: AppDatabase) -> Page[schemas.Alias]:
    """List a model's aliases."""
    return aliases.list_aliases(database, name, paging)


@router.get("/{name}/aliases/{alias}")
def get_alias(name: ModelName, alias: AliasName, database: AppDatabase) -> schemas.Alias:
    """Read which version an alias points to."""
    return aliases.get_alias(database, name, alias)


@router.put("/{name}/aliases/{alias}")
def put_alias(
    name: ModelName,
    alias: Annotated[Name, Path(examples=["champion"])],
    request: schemas.AliasMove,
    database: AppDatabase,
    by: Caller,
) -> schemas.Alias:
    """Point an alias at a version. The sessions that follow it switch too, so the version must fit them."""
    return aliases.put_alias(database, name, alias, request, by)


@router.delete("/{name}/aliases/{alias}", status_code=204)
def delete_alias(name: ModelName, alias: AliasName, database: AppDatabase) -> None:
    """Delete an alias that no session follows."""
    aliases.delete_alias(database, name, alias)


@router.post("/{name}/aliases/{alias}/rollback")
def roll_back_alias(name: ModelName, alias: AliasName, database: AppDatabase, by: Caller) -> schemas.Alias:
    """Undo the alias's last promotion. Each call goes one promotion further back."""
    return aliases.roll_back(database, name, alias, by)


@router.get("/{name}/promotions")
def list_promotions(name: ModelName, paging: AnyPage, database: AppDatabase) -> Page[schemas.Promotion]:
    """List every move of the model's aliases, newest first, with who made it and why."""
    return aliases.list_promotions(database, name, paging)
