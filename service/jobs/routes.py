"""HTTP routes for jobs."""

import asyncio
from collections.abc import AsyncIterator
from typing import Annotated

from fastapi import APIRouter, Body, Header, Path, Query, Response
from pydantic import TypeAdapter
from sse_starlette import EventSourceResponse, ServerSentEvent
from starlette.concurrency import run_in_threadpool

from service.db import Database
from service.db.tables.jobs import UNFINISHED
from service.errors import NotFound
from service.jobs import operations
from service.jobs.schemas import Job, JobQuery, JobRequest, MetricsQuery, StepMetrics, Trial
from service.web.dependencies import AppDatabase, AppSettings
from service.web.schemas import Page, Paging

router = APIRouter(prefix="/v1/jobs", tags=["jobs"])

JobId = Annotated[str, Path(examples=["7"])]

_POLL_SECONDS = 0.1
_STEPS = TypeAdapter(list[StepMetrics])


@router.post("", status_code=202)
def submit_job(
    request: Annotated[JobRequest, Body()], response: Response, database: AppDatabase, settings: AppSettings
) -> Job:
    """Train a new version of a model. A forecast needs only `dataset`, `model` and `h`."""
    job = operations.submit(database, request, settings.max_queued_jobs)
    response.headers["Location"] = f"/v1/jobs/{job.id}"
    return job


@router.get("")
def list_jobs(query: Annotated[JobQuery, Query()], database: AppDatabase) -> Page[Job]:
    """List jobs, newest first. The trials of a search are listed under it."""
    return operations.list_jobs(database, query)


@router.get("/{id}")
def get_job(id: JobId, database: AppDatabase) -> Job:
    """Read a job's status and progress and, once it has succeeded, its version and scores."""
    return operations.get_job(database, id)


@router.delete("/{id}", status_code=204)
def delete_job(id: JobId, database: AppDatabase) -> None:
    """Delete a finished job with its metrics and trials. Its version stays."""
    operations.delete_job(database, id)


@router.post("/{id}/cancel")
def cancel_job(id: JobId, database: AppDatabase) -> Job:
    """Stop a job, so that it publishes nothing. Repeating this changes nothing."""
    return operations.cancel(database, id)


@router.get("/{id}/metrics")
def list_job_metrics(id: JobId, query: Annotated[MetricsQuery, Query()], database: AppDatabase) -> Page[StepMetrics]:
    """List the loss by step: every one of the first 1,024 steps, then 512 for each doubling."""
    return operations.list_metrics(database, id, query)


@router.get("/{id}/trials")
def list_trials(id: JobId, paging: Annotated[Paging, Query()], database: AppDatabase) -> Page[Trial]:
    """List a search's trials, best first."""
    return operations.list_trials(database, id, paging)


@router.get(
    "/{id}/events",
    response_class=EventSourceResponse,
    status_code=200,
    responses={
        200: {"content": {"text/event-stream": {"example": 'event: job\ndata: {"id": 7, "status": "running"}'}}}
    },
)
def follow_job(
    id: JobId, database: AppDatabase, last_event_id: Annotated[int, Header(ge=0, le=2**62)] = 0
) -> EventSourceResponse:
    """Follow a job until it ends. A `metrics` event holds new steps, and a `job` event the job as it now is."""
    operations.get_job(database, id)
    return EventSourceResponse(_events(database, id, last_event_id))


async def _events(database: Database, job_id: str, after: int) -> AsyncIterator[ServerSentEvent]:
    sent = None
    while sent is None or sent.status in UNFINISHED:
        try:
            # The job is read first, so that the metrics sent ahead of a finished job are complete.
            job = await run_in_threadpool(operations.get_job, database, job_id)
            if job == sent:
                await asyncio.sleep(_POLL_SECONDS)
                continue
            steps = await run_in_threadpool(operations.list_metrics, database, job_id, MetricsQuery(after=after))
        except NotFound:
            return
        if steps.items:
            after = steps.items[-1].step
            yield ServerSentEvent(_STEPS.dump_json(steps.items).decode(), event="metrics", id=str(after))
        yield ServerSentEvent(job.model_dump_json(), event="job")
        sent = job
