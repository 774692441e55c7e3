"""HTTP routes for sessions. An id may hold slashes, so the routes that end in one come last."""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from functools import partial
from typing import Annotated, Any

from fastapi import APIRouter, FastAPI, Header, Path, Query, Request, Response, WebSocket
from pydantic import BaseModel
from sse_starlette import EventSourceResponse
from starlette.requests import HTTPConnection

from service.datasets import operations as datasets
from service.datasets.receiving import FILE_BODY, with_table
from service.datasets.schemas import Dataset
from service.models.bands import Bands
from service.models.replies import CSV_REPLY, table_response
from service.models.store import AppVersions, cache_of
from service.sessions import (
    erasure,
    events,
    files,
    fleet,
    harvest,
    observing,
    opening,
    operations,
    overview,
    rewinding,
    schemas,
    upkeep,
)
from service.sessions.committer import Committer
from service.sessions.socket import Conversation
from service.sessions.tasks import Task
from service.web.dependencies import AppDatabase
from service.web.lean import LeanRoute, json_response, to_json
from service.web.schemas import Page

SESSION = "/v1/sessions/{session:path}"
Id = Annotated[str, Path(examples=["meter-7"])]
ModelName = Annotated[str, Path(examples=["load"])]
_EVENT_DATA = to_json(schemas.EXAMPLE_FORECAST | {"observations": schemas.EXAMPLE_READINGS}).decode()
_EVENT = f"id: 240\nevent: forecast\ndata: {_EVENT_DATA}\n\n"


@asynccontextmanager
async def _lifespan(app: FastAPI) -> AsyncIterator[None]:
    database, settings, versions = app.state.database, app.state.settings, cache_of(app)
    app.state.committer = Committer(database, versions, settings.session_cache_mb << 20)
    app.state.watcher = events.Watcher(database)
    keeping_up = asyncio.create_task(upkeep.keep_up(database, versions, settings))
    yield
    keeping_up.cancel()
    await app.state.committer.close()


router = APIRouter(tags=["sessions"], lifespan=_lifespan)


def _lean(method: str, path: str, reply: type[BaseModel]) -> Callable[[Callable[..., Any]], None]:
    return partial(router.add_api_route, path, methods=[method], response_model=reply, route_class_override=LeanRoute)


@_lean("POST", f"{SESSION}/observations", schemas.Observed)
async def observe(
    request: HTTPConnection, session: Id, query: Annotated[schemas.ObserveQuery, Query()], body: schemas.Observations
) -> Any:
    """Log readings, all or none, and answer with the new forecast. Sending them again changes nothing."""
    terms = observing.terms(query, query.on_conflict)
    return await observing.observe(request.app.state.committer, session, body.observations, terms)


@_lean("GET", f"{SESSION}/forecast", schemas.Forecast)
async def forecast(request: HTTPConnection, session: Id, query: Annotated[Bands, Query()]) -> Any:
    """The forecast after the latest reading. It changes nothing."""
    return await observing.read(request.app.state.committer, Task(session, observing.terms(query)))


@_lean("POST", "/v1/observations", schemas.BulkObserved)
async def observe_many(
    request: HTTPConnection, query: Annotated[schemas.BulkQuery, Query()], body: schemas.BulkObservations
) -> Any:
    """Log readings for any number of sessions. Each row succeeds or fails alone."""
    return await observing.observe_many(request.app.state.committer, body.observations, observing.bulk_terms(query))


@_lean("POST", f"{SESSION}/forecast", schemas.Forecast)
async def what_if(
    request: HTTPConnection, session: Id, query: Annotated[Bands, Query()], body: schemas.FutureValues
) -> Any:
    """The forecast if known-future columns took these values. It changes nothing."""
    return await observing.read(request.app.state.committer, Task(session, observing.terms(query), what_if=body.future))


@router.websocket("/v1/stream")
async def stream(socket: WebSocket) -> None:
    await Conversation(socket, socket.app.state.committer).run()


@router.get(
    f"{SESSION}/events",
    response_class=EventSourceResponse,
    responses={200: {"content": {"text/event-stream": {"example": _EVENT}}}},
)
async def session_events(
    request: Request,
    session: Id,
    query: Annotated[Bands, Query()],
    last_event_id: Annotated[int | None, Header(ge=0, lt=2**62)] = None,
) -> Response:
    """A `forecast` event now and after each change, with the readings logged since the event before."""
    state, terms = request.app.state, observing.terms(query)
    return EventSourceResponse(await events.open_stream(state.committer, state.watcher, session, terms, last_event_id))


@router.get(f"{SESSION}/history", response_model=schemas.History)
def get_history(database: AppDatabase, session: Id, query: Annotated[schemas.HistoryQuery, Query()]) -> Response:
    """The opening rows and the readings since, in order of time."""
    return json_response(operations.history(database, session, query))


@router.post(f"{SESSION}/future")
def store_future(
    database: AppDatabase, versions: AppVersions, session: Id, body: schemas.FutureValues
) -> schemas.Stored:
    """Store known-future values for this session. They replace earlier ones, and come before the model's."""
    operations.store_future(database, versions, session, body.future)
    return schemas.Stored(stored=len(body.future))


@router.post(f"{SESSION}/reset")
def reset_session(database: AppDatabase, session: Id) -> schemas.Session:
    """Delete every reading since the session was opened, and go back to its opening rows."""
    rewinding.delete_readings(database, session, None)
    return operations.describe(database, session)


@router.delete(f"{SESSION}/observations")
def delete_observations(
    database: AppDatabase, session: Id, query: Annotated[schemas.RewindQuery, Query()]
) -> schemas.Session:
    """Delete the readings from a time on, such as those of a clock that ran ahead. The cutoff moves back."""
    rewinding.delete_readings(database, session, query.start)
    return operations.describe(database, session)


@router.get("/v1/sessions")
def list_sessions(database: AppDatabase, query: Annotated[schemas.SessionQuery, Query()]) -> Page[schemas.Session]:
    """List sessions by id, by worst error, by latest anomaly or by longest silence."""
    return operations.list_sessions(database, query)


@router.post("/v1/sessions", response_model=schemas.Opened)
def open_many(database: AppDatabase, versions: AppVersions, body: schemas.BulkOpening) -> Response:
    """Open a session for each series of a model's data. Repeating it changes nothing."""
    return json_response(opening.open_many(database, versions, body))


@router.put(SESSION, status_code=201, responses={200: {"model": schemas.Session, "description": "Already open."}})
def open_session(
    database: AppDatabase,
    versions: AppVersions,
    response: Response,
    session: Annotated[schemas.SessionId, Path(examples=["meter-7"])],
    body: schemas.Opening,
) -> schemas.Session:
    """Open a session that continues a series, starts from `history`, or starts from nothing."""
    if not opening.open_one(database, versions, session, body):
        response.status_code = 200
    return operations.describe(database, session)


@router.get(SESSION)
def get_session(database: AppDatabase, session: Id) -> schemas.Session:
    """A session's model, latest step and live scores."""
    return operations.describe(database, session)


@router.delete(SESSION, status_code=204)
def close_session(database: AppDatabase, session: Id) -> None:
    """Close a session and delete its log."""
    operations.close(database, session)


@router.post("/v1/models/{name}/observations", openapi_extra=FILE_BODY)
async def observe_file(
    request: Request,
    database: AppDatabase,
    versions: AppVersions,
    name: ModelName,
    query: Annotated[schemas.ObserveFileQuery, Query()],
) -> schemas.FileObserved:
    """Log a file's readings in a model's sessions. It is read as an append is, and each row succeeds or fails alone."""
    file = await with_table(request, partial(files.read_readings, database, versions, name, query))
    return await files.observe(request.app.state.committer, file, query)


@router.post("/v1/models/{name}/future", openapi_extra=FILE_BODY)
async def store_future_file(
    request: Request,
    database: AppDatabase,
    versions: AppVersions,
    name: ModelName,
    query: Annotated[schemas.FileQuery, Query()],
) -> schemas.FileStored:
    """Store known-future values, such as a weather forecast. Rows without an id are for all of a model's sessions."""
    return await with_table(request, partial(files.store_future, database, versions, name, query))


@router.get(
    "/v1/models/{name}/forecasts", response_model=schemas.FleetForecast, responses={200: {"content": CSV_REPLY}}
)
async def forecast_many(
    request: Request, database: AppDatabase, name: ModelName, query: Annotated[schemas.FleetForecastQuery, Query()]
) -> Response:
    """The forecast of each of a model's sessions, as one table. It changes nothing."""
    table = await overview.forecasts(database, request.app.state.committer, name, query)
    return await asyncio.to_thread(table_response, table, query.format)


@router.delete("/v1/models/{name}/sessions")
def close_many(database: AppDatabase, name: ModelName, query: Annotated[schemas.FleetQuery, Query()]) -> schemas.Closed:
    """Close a model's sessions and delete their logs."""
    return schemas.Closed(closed=fleet.close(database, name, query.prefix))


@router.get("/v1/models/{name}/scores")
def get_scores(database: AppDatabase, name: ModelName) -> schemas.ModelScores:
    """The live error and band coverage of a model's sessions, beside seasonal naive."""
    return operations.model_scores(database, name)


@router.post("/v1/models/{name}/datasets", status_code=201)
def harvest_dataset(database: AppDatabase, name: ModelName, body: schemas.Harvest) -> Dataset:
    """Make a dataset of all that a model's sessions have seen, to retrain on."""
    harvest.harvest(database, name, body)
    return datasets.describe(database, body.name)


@router.delete("/v1/series/{unique_id:path}")
def erase_series(database: AppDatabase, unique_id: Id) -> schemas.Erased:
    """Erase a series from every dataset, session and table of metrics, and list the versions trained on it."""
    return erasure.erase(database, unique_id)
