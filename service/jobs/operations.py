"""Submit, read, cancel and delete jobs."""

import time
from typing import Any

import sqlalchemy as sa

from service.datasets import store as datasets
from service.db import Database
from service.db.tables.datasets import revisions
from service.db.tables.jobs import UNFINISHED, job_metrics, jobs, workers
from service.db.tables.models import aliases
from service.errors import Conflict, NotFound, Overloaded
from service.jobs import lifecycle
from service.jobs.planning import make_plan
from service.jobs.rehearsal import rehearse
from service.jobs.schemas import ForecastJob, Job, JobQuery, MetricsQuery, SequenceJob, StepMetrics, Trial
from service.models import store
from service.web.schemas import Page, Paging

_IS_CHAMPION = sa.exists().where(aliases.c.version_id == jobs.c.version_id, aliases.c.name == store.CHAMPION)
_LAST_HEARTBEAT = sa.select(sa.func.max(workers.c.seen_at)).scalar_subquery()
_JOBS = sa.select(jobs, _IS_CHAMPION.label("champion"), _LAST_HEARTBEAT.label("last_heartbeat"))
_UNATTENDED_SECONDS = 60


def submit(database: Database, request: ForecastJob | SequenceJob, max_queued: int) -> Job:
    # Apart from the write, since it may read the data, and other writers must not wait for that.
    with database.read() as db:
        revision = datasets.latest(db, request.dataset)
        parent_id = store.resolve(db, request.init_from).version_id if request.init_from else None
        rehearse(db, make_plan(db, request, revision, parent_id), revision)
    with database.write() as db:
        revision_id = datasets.latest(db, request.dataset).id
        # Read again under the lock, which keeps the dataset from being deleted until the job holds it.
        db.execute(sa.select(revisions.c.id).where(revisions.c.id == revision_id).with_for_update(read=True))
        revision = datasets.revision(db, revision_id)
        parent_id = store.resolve(db, request.init_from, lock=True).version_id if request.init_from else None
        plan = make_plan(db, request, revision, parent_id)
        queued = sa.select(sa.func.count()).where(jobs.c.status == "queued", jobs.c.search_id.is_(None))
        if db.execute(queued).scalar_one() >= max_queued:
            raise Overloaded(
                f"{max_queued} jobs are already waiting for a worker. Try again later, cancel some, or add workers.",
                code="queue_full",
            )
        job = jobs.insert().values(
            dataset=request.dataset,
            model=request.model,
            revision_id=revision.id,
            init_version_id=parent_id,
            plan=plan.model_dump(mode="json"),
        )
        return _job(_find(db, str(db.execute(job.returning(jobs.c.id)).scalar_one())))


def list_jobs(database: Database, query: JobQuery) -> Page[Job]:
    filters = query.model_dump(include={"status", "model", "dataset"}, exclude_none=True)
    chosen = _JOBS.where(jobs.c.search_id.is_(None), *(jobs.c[name] == value for name, value in filters.items()))
    with database.read() as db:
        rows, total = query.fetch(db, chosen.order_by(jobs.c.id.desc()))
    return Page(items=[_job(row) for row in rows], total=total)


def get_job(database: Database, job_id: str) -> Job:
    with database.read() as db:
        return _job(_find(db, job_id))


def cancel(database: Database, job_id: str) -> Job:
    """A worker that has the job stops at its next report, and can publish nothing from now on."""
    with database.write() as db:
        itself = _find(db, job_id)["id"]
        lifecycle.finish(db, jobs.c.id == itself, "cancelled")
        lifecycle.finish(db, jobs.c.search_id == itself, "cancelled")
        job = _job(_find(db, job_id))
    if job.status != "cancelled":
        raise Conflict(f"Job {job.id} has already {job.status}, so there is nothing to cancel.", code="job_finished")
    return job


def delete_job(database: Database, job_id: str) -> None:
    with database.write() as db:
        job = _find(db, job_id)
        if job["search_id"]:
            raise Conflict(f"Job {job_id} is a trial. Delete its search, job {job['search_id']}.", code="in_use")
        if job["status"] in UNFINISHED:
            raise Conflict(f"Job {job_id} is {job['status']}. Cancel it first, or wait for it.", code="in_use")
        db.execute(jobs.delete().where(jobs.c.id == job["id"]))


def list_metrics(database: Database, job_id: str, query: MetricsQuery) -> Page[StepMetrics]:
    with database.read() as db:
        own = job_metrics.select().where(job_metrics.c.job_id == _find(db, job_id)["id"])
        rows, total = query.fetch(db, own.where(job_metrics.c.step > query.after).order_by(job_metrics.c.step))
    return Page(items=[StepMetrics.model_validate(row) for row in rows], total=total)


def list_trials(database: Database, job_id: str, paging: Paging) -> Page[Trial]:
    columns = sa.select(
        *jobs.c["id", "status", "score", "error"],
        jobs.c.trial_number.label("number"),
        jobs.c.trial_settings.label("settings"),
    )
    with database.read() as db:
        own = columns.where(jobs.c.search_id == _find(db, job_id)["id"])
        rows, total = paging.fetch(db, own.order_by(jobs.c.score.asc().nulls_last(), jobs.c.trial_number))
    return Page(items=[Trial.model_validate(row) for row in rows], total=total)


def _find(db: sa.Connection, job_id: str) -> sa.RowMapping:
    number = int(job_id) if job_id.isdecimal() and len(job_id) <= 18 else 0
    row = db.execute(_JOBS.where(jobs.c.id == number)).mappings().first()
    if row is None:
        raise NotFound(f'There is no job "{job_id}". List the jobs to see their ids.')
    return row


def _job(row: sa.RowMapping) -> Job:
    plan, outcome = row["plan"], row["outcome"]
    settings: dict[str, Any] = plan["columns"] | plan["settings"] | outcome.get("settings", {})
    return Job.model_validate(
        {
            **row,
            "task": plan["task"],
            "settings": settings
            | {name: plan[name] for name in ("task", "last_steps", "search", "init_from", "promote")},
            "champion": row["champion"] if "version" in outcome else None,
            "unused_columns": plan["unused_columns"],
            "warnings": _warnings(row),
            **{name: outcome.get(name) for name in ("version", "promotion", "metrics")},
        }
    )


def _warnings(row: sa.RowMapping) -> list[str]:
    last_sign = max(row["last_heartbeat"] or 0, row["created_at"])
    if row["status"] in UNFINISHED and time.time() - last_sign > _UNATTENDED_SECONDS:
        return ["No worker has been running for over a minute. Start one with `elman worker`."]
    return row["outcome"].get("metrics", {}).get("warnings", [])
