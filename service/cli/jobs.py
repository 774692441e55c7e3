"""`elman jobs`"""

from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from service.cli import options, summaries, terminal
from service.cli.wiring import Remote, command, confirm

if TYPE_CHECKING:
    from elman_client.replies import Job

app = typer.Typer(no_args_is_help=True, help="Train models, and follow the training.")

Id = Annotated[int, typer.Argument(metavar="JOB")]
Timeout = Annotated[float | None, typer.Option(min=0, metavar="SECONDS", help="The longest to wait. The job goes on.")]
Status = Literal["queued", "running", "succeeded", "failed", "cancelled"]

_PROMOTE = {"false": False, "true": True, "if_better": "if_better"}


@command(app)
def submit(
    dataset: Annotated[str, typer.Argument(metavar="DATASET")],
    training: options.Training,
    remote: Remote,
    h: Annotated[int | None, typer.Option(metavar="STEPS", help="How far to forecast.")] = None,
    model: Annotated[options.Text, typer.Option(metavar="NAME", help="By default, the dataset's name.")] = None,
    init_from: Annotated[options.Text, typer.Option(metavar="MODEL", help="The version to start from.")] = None,
    promote: Annotated[Literal["false", "true", "if_better"], typer.Option(help="Make it the champion.")] = "false",
    trials: Annotated[int | None, typer.Option(metavar="N", help="Search so many settings for the best.")] = None,
    wait: Annotated[bool, typer.Option(help="Wait for the job to end.")] = True,
    timeout: Timeout = None,
) -> None:
    """Train a new version of a model."""
    own = {"model": model, "h": h, "init_from": init_from, "search": None if trials is None else {"trials": trials}}
    settings: dict[str, Any] = {name: value for name, value in own.items() if value is not None}
    settings |= {"dataset": dataset, "promote": _PROMOTE[promote]}
    settings |= training.given()
    if not settings.keys() & {"h", "init_from", "task"}:
        raise typer.BadParameter("Say how many steps to forecast, such as --h 24.", param_hint="--h")
    job = remote.client.jobs.submit(**settings)
    if wait:
        _wait(remote, job.id, timeout)
    else:
        remote.show(job, f"Queued job {job.id}. `elman jobs wait {job.id}` follows it.")


@command(app)
def wait(job: Id, remote: Remote, timeout: Timeout = None) -> None:
    """Wait for a job. Fails unless the job succeeds."""
    _wait(remote, job, timeout)


def _wait(remote: Remote, job: int, timeout: float | None) -> None:
    from elman_client.errors import JobError

    try:
        remote.show(remote.client.jobs.wait(job, timeout=timeout), _describe)
    except KeyboardInterrupt:
        terminal.tell(f"Job {job} goes on. `elman jobs cancel {job}` stops it.")
        raise
    except JobError as error:
        if remote.as_json:
            terminal.print_json(error.job)
        raise


@command(app, "list")
def list_jobs(
    remote: Remote,
    status: Annotated[Status | None, typer.Option(metavar="STATUS", help="Such as running or failed.")] = None,
    model: Annotated[options.Text, typer.Option(metavar="NAME", help="Only this model's.")] = None,
    limit: options.Limit = 20,
) -> None:
    """List jobs, newest first."""
    page = remote.client.jobs.list(status=status, model=model, limit=limit)
    rows = [
        {
            "job": job.id,
            "status": _status(job),
            "dataset": job.dataset,
            "model": _version(job),
            "mase": (job.metrics or {}).get("mase"),
            "submitted": terminal.moment(job.created_at),
        }
        for job in page
    ]
    remote.show(page, lambda _: terminal.table(rows, "No such jobs. `elman jobs submit` starts one.", page.total))


@command(app)
def get(job: Id, remote: Remote) -> None:
    """Describe a job, with its settings."""
    remote.show(remote.client.jobs.get(job), lambda job: _describe(job, Warnings=job.warnings, Settings=job.settings))


@command(app)
def trials(job: Id, remote: Remote) -> None:
    """List a search's trials, best first."""
    remote.show(remote.client.jobs.trials(job), terminal.frame)


@command(app)
def cancel(job: Id, remote: Remote) -> None:
    """Stop a job, so that it publishes nothing."""
    remote.show(remote.client.jobs.cancel(job), f"Job {job} is cancelled.")


@command(app)
def delete(job: Id, remote: Remote, yes: options.Yes = False) -> None:
    """Delete a finished job. Its version stays."""
    confirm(f"This deletes the record of job {job} for good.", yes)
    remote.client.jobs.delete(job)
    remote.show({"deleted": job}, f"Deleted job {job}.")


def _status(job: "Job") -> str:
    most = job.progress.max_steps
    return f"running, {job.progress.step / most:.0%}" if job.status == "running" and most else job.status


def _version(job: "Job") -> str:
    return job.model if job.version is None else f"{job.model}:{job.version}"


def _describe(job: "Job", **more: Any) -> None:
    took = job.started_at and job.finished_at and f" after {(job.finished_at - job.started_at).total_seconds():.1f} s"
    verdict = job.promotion and f"{'Yes' if job.promotion.promoted else 'No'}. {job.promotion.reason}"
    terminal.fields(
        {
            "Job": f"{job.id}, {_status(job)}{took or ''}",
            "Dataset": job.dataset,
            "Model": _version(job),
            "Error": job.error,
            "Backtest": summaries.accuracy(job.metrics),
            "Promoted": verdict,
            "Not used": job.unused_columns,
            **more,
        }
    )
