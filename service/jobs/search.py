"""Hyperparameter search. It has no coordinator: any idle worker asks Optuna for the next trial and queues it."""

import logging
from collections.abc import Iterator, Sequence
from typing import Any

import sqlalchemy as sa

from service.db import Database, rows
from service.db.tables.jobs import UNFINISHED, job_metrics, jobs
from service.jobs import checkpoints, lifecycle
from service.jobs.planning import checked
from service.jobs.schemas import SETTINGS, Plan, Range

_RANDOM_TRIALS = 6
_GUIDED_ASKS, _RANDOM_ASKS = 3, 300
# Of the search's time limit: the most that one trial may take, and the least that is worth a trial.
_LONGEST_TRIAL, _SHORTEST_TRIAL = 1 / 3, 1 / 20

log = logging.getLogger(__name__)


def advance(database: Database, search_id: int) -> bool:
    """Queue a search's next trial or, when all have ended, its publication. Return whether there was such a thing."""
    waiting = (jobs.c.id == search_id) & (jobs.c.status == "running") & jobs.c.worker_id.is_(None)
    with database.read() as db:
        search = db.execute(jobs.select().where(waiting)).first()
        trials, now = _trials(db, search_id), lifecycle.now(db)
    if search is None:
        return False
    try:
        trial = _next_trial(search, trials, now)
    except Exception:
        # Left waiting, this search would hold up every later one.
        log.exception("A search could not choose its next trial, and ends with those that it has.")
        trial = None
    if trial is None and _any_unfinished(trials):
        return False
    with database.write() as db:
        if db.scalar(sa.select(jobs.c.id).where(waiting).with_for_update(key_share=True)) is None:
            return False
        if trial:
            # Another worker may have asked for this number too. One of the two is kept.
            db.execute(rows.insert(db.dialect.name, jobs).values(trial).on_conflict_do_nothing())
        else:
            _conclude(db, search_id)
    return True


def record_trial(db: sa.Connection, search_id: int, score: float | None, result: bytes) -> None:
    """Count a trial that has just succeeded, and keep its result if it is the best. The search must be locked."""
    search = db.execute(sa.select(jobs.c.score, jobs.c.progress).where(jobs.c.id == search_id)).one()
    best, ended = search.score, sum(trial.status not in UNFINISHED for trial in _trials(db, search_id))
    if not search.progress["step"] or (score is not None and (best is None or score < best)):
        for part in checkpoints.split(search_id, ended, result):
            checkpoints.save(part, db)
        best = score
    point = {"step": ended, "phase": "search", "loss": score, "validation_loss": best}
    db.execute(job_metrics.insert().values(job_id=search_id, **point))
    db.execute(jobs.update().where(jobs.c.id == search_id).values(score=best, progress=search.progress | point))


def _trials(db: sa.Connection, search_id: int) -> Sequence[sa.Row]:
    query = sa.select(*jobs.c["status", "trial_settings", "score", "error", "started_at"])
    return db.execute(query.where(jobs.c.search_id == search_id).order_by(jobs.c.trial_number)).all()


def _any_unfinished(trials: Sequence[sa.Row]) -> bool:
    return any(trial.status in UNFINISHED for trial in trials)


def _conclude(db: sa.Connection, search_id: int) -> None:
    trials, itself = _trials(db, search_id), jobs.c.id == search_id
    if _any_unfinished(trials):
        return
    if any(trial.status == "succeeded" for trial in trials):
        progress = db.execute(sa.select(jobs.c.progress).where(itself)).scalar_one()
        lifecycle.requeue(db, itself, progress=progress | {"step": len(trials), "max_steps": len(trials)})
    else:
        error = f"None of the {len(trials)} trials succeeded. The first: {trials[0].error or 'cancelled.'}"
        lifecycle.finish(db, itself, "failed", error=error)


def _next_trial(search: sa.Row, trials: Sequence[sa.Row], now: float) -> dict[str, Any] | None:
    """The first trial takes the settings as given, so that a search never scores worse than a plain job."""
    plan = Plan.model_validate(search.plan)
    assert plan.search is not None
    nothing_to_score = any(trial.status == "succeeded" and trial.score is None for trial in trials)
    if len(trials) >= plan.search.trials or nothing_to_score:
        return None
    budget = {}
    if limit := plan.settings.get("time_limit"):
        # Counted from the first trial, since an earlier search may have kept every worker until then.
        left = limit - (now - min((trial.started_at for trial in trials if trial.started_at), default=now))
        if trials and left < _SHORTEST_TRIAL * limit:
            return None
        budget["time_limit"] = min(max(left, _SHORTEST_TRIAL * limit), _LONGEST_TRIAL * limit)
    # The same settings give the same model, so a trial is never repeated, and a small space ends the search early.
    tried = [trial.trial_settings for trial in trials]
    changes = next((asked for asked in _suggestions(plan, trials) if asked not in tried), None) if trials else {}
    if changes is None:
        return None
    own_plan = plan.model_copy(update={"search": None, "settings": plan.settings | changes | budget})
    shared = {name: getattr(search, name) for name in ("dataset", "model", "revision_id", "init_version_id")}
    own = {"search_id": search.id, "trial_number": len(trials) + 1, "trial_settings": changes}
    return shared | own | {"plan": own_plan.model_dump(mode="json")}


def _suggestions(plan: Plan, trials: Sequence[sa.Row]) -> Iterator[dict[str, Any]]:
    """Tell a fresh study what the scored trials found, and ask it for settings: its favourites, then any."""
    import optuna

    optuna.logging.set_verbosity(optuna.logging.WARNING)
    assert plan.search is not None and plan.search.space is not None
    space: dict[str, Any] = plan.search.space
    # Optuna's choices must be plain values, so it is given their positions.
    distributions = {
        name: _distribution(plan, name, values)
        if isinstance(values, Range)
        else optuna.distributions.CategoricalDistribution(range(len(values)))
        for name, values in space.items()
    }
    seed = (plan.settings.get("seed", 0) * 1009 + len(trials)) % 2**32
    study = optuna.create_study(sampler=optuna.samplers.TPESampler(n_startup_trials=_RANDOM_TRIALS, seed=seed))
    for trial in trials:
        if (own := trial.trial_settings) and trial.status in ("succeeded", "failed"):
            params = {
                name: own[name] if isinstance(values, Range) else values.index(own[name])
                for name, values in space.items()
            }
            # A failure counts as the worst score, which steers later trials away from it.
            score = float("inf") if trial.score is None else trial.score
            study.add_trial(optuna.trial.create_trial(params=params, distributions=distributions, value=score))
    for sampler, asks in ((study.sampler, _GUIDED_ASKS), (optuna.samplers.RandomSampler(seed), _RANDOM_ASKS)):
        study.sampler = sampler
        for _ in range(asks):
            asked = study.ask(distributions).params
            yield {
                name: value if isinstance(space[name], Range) else space[name][value] for name, value in asked.items()
            }


def _distribution(plan: Plan, name: str, values: Range) -> Any:
    from optuna.distributions import FloatDistribution, IntDistribution

    if isinstance(getattr(checked(SETTINGS[plan.task], plan.settings | {name: values.low}), name), int):
        return IntDistribution(int(values.low), int(values.high), log=values.log)
    return FloatDistribution(values.low, values.high, log=values.log)
