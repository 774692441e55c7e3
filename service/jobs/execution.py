"""Run one attempt at a job, from its data to its published version."""

import logging
from collections.abc import Callable
from functools import partial
from typing import Any

import sqlalchemy as sa

import elman_engine as ee
from service.datasets import store as datasets
from service.db.tables.jobs import jobs
from service.errors import Conflict, ServiceError
from service.jobs import challenge, checkpoints, lifecycle, search
from service.jobs.attempt import Attempt, Interrupted, Reporter
from service.jobs.schemas import Verdict
from service.jobs.training import train
from service.models import aliases, publishing, store
from service.models.publishing import Draft
from service.settings import Settings

log = logging.getLogger(__name__)


def execute(attempt: Attempt, settings: Settings, stopping: Callable[[], bool]) -> None:
    """However this attempt ends, the job's row says so, unless the job is no longer this worker's."""
    reporter = Reporter(attempt, settings.checkpoint_seconds, stopping)
    about = {"job": attempt.job.id, "attempt": attempt.job.attempt}
    log.info("A job starts.", extra=about)
    try:
        try:
            if attempt.plan.search:
                _search(attempt, reporter)
            else:
                _train(attempt, reporter, settings)
        except Interrupted:
            raise
        except Exception as error:
            attempt.write(partial(_fail, attempt, reporter, _reason(error, about)))
    except Interrupted:
        log.info("A job is interrupted.", extra=about)


def _train(attempt: Attempt, reporter: Reporter, settings: Settings) -> None:
    draft, score = train(attempt, reporter, settings.worker_memory_mb)
    if attempt.job.search_id is None:
        _publish(attempt, reporter, draft)
        return
    result = draft.to_bytes()

    def finish_trial(db: sa.Connection) -> None:
        reporter.flush(db)
        lifecycle.finish(db, attempt.itself, "succeeded", score=score, outcome=_outcome(draft))
        search.record_trial(db, attempt.job.search_id, score, result)

    attempt.write(finish_trial)


def _search(attempt: Attempt, reporter: Reporter) -> None:
    """A search comes to a worker twice: to open it for trials, and to publish the best of them."""
    assert attempt.plan.search is not None
    _, best = attempt.read(partial(checkpoints.load, attempt.job.id))
    if best is None:
        progress = {"step": 0, "max_steps": attempt.plan.search.trials, "phase": "search"}
        attempt.write(
            lambda db: db.execute(jobs.update().where(attempt.itself).values(worker_id=None, progress=progress))
        )
        return
    draft = Draft.from_bytes(best)
    draft.provenance.settings["time_limit"] = attempt.plan.settings.get("time_limit")
    _publish(attempt, reporter, draft)


def _publish(attempt: Attempt, reporter: Reporter, draft: Draft) -> None:
    """The version, its promotion and the job's success are one commit, so that no crash can publish twice."""
    job = attempt.job
    revision = attempt.read(lambda db: datasets.revision(db, job.revision_id))

    def commit(compared: challenge.Comparison | None, db: sa.Connection) -> int:
        by = f"job {job.id}"
        version_id, number = publishing.publish(
            db, job.model, draft, revision.rules, by, revision.id, job.init_version_id
        )
        verdict = _promote(db, attempt, number, compared)
        outcome = _outcome(draft) | {"version": number, "promotion": verdict.model_dump()}
        reporter.flush(db)
        lifecycle.finish(db, attempt.itself, "succeeded", version_id=version_id, outcome=outcome)
        return number

    while True:
        compared = challenge.compare(attempt, draft, revision) if attempt.plan.promote == "if_better" else None
        try:
            number = attempt.write(partial(commit, compared))
        except challenge.ChampionChanged:
            continue
        log.info("A job has succeeded.", extra={"job": job.id, "model": job.model, "version": number})
        return


def _outcome(draft: Draft) -> dict[str, Any]:
    """A job keeps its own copy, since it may outlive its version."""
    return draft.provenance.model_dump(mode="json", include={"settings", "metrics"})


def _promote(db: sa.Connection, attempt: Attempt, number: int, compared: challenge.Comparison | None) -> Verdict:
    if number == 1:
        return Verdict(promoted=True, reason=publishing.FIRST_VERSION)
    if compared:
        verdict = compared.verdict_if_current(db, attempt.job.model)
    elif attempt.plan.promote:
        verdict = Verdict(promoted=True, reason="The job asked for it.")
    else:
        verdict = Verdict(promoted=False, reason="The job did not ask for it. Promote the version by moving an alias.")
    if verdict.promoted:
        try:
            aliases.move(db, attempt.job.model, store.CHAMPION, number, verdict.reason, f"job {attempt.job.id}")
        except Conflict as refusal:
            return verdict.model_copy(update={"promoted": False, "reason": refusal.detail})
    return verdict


def _fail(attempt: Attempt, reporter: Reporter, reason: str, db: sa.Connection) -> None:
    reporter.flush(db)
    lifecycle.finish(db, attempt.itself, "failed", error=reason)


def _reason(error: Exception, about: dict[str, int]) -> str:
    if isinstance(error, MemoryError):
        reason = "The job ran out of memory. Lower last_steps, hidden_sizes or batch_size, or give the worker more."
    elif isinstance(error, ServiceError | ee.InvalidInput | ee.Diverged):
        reason = str(error)
    else:
        log.exception("A job has met a fault in the service.", extra=about)
        return f"The service met a fault of its own ({type(error).__name__}). The worker's log has the details."
    log.info("A job has failed.", extra=about | {"reason": reason})
    return reason
