"""`client.jobs`"""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from elman_client import frames
from elman_client.errors import JobFailed, WaitTimeout, warn
from elman_client.replies import Job, Page, Status
from elman_client.transport import Transport, segment

if TYPE_CHECKING:
    import pandas as pd

Watcher = Callable[[Job], object]

# A wait asks again after this share of the time so far, so that short jobs are not held up and long ones cost little.
_POLL_SHARE = 0.02
_POLL_SECONDS = (0.05, 1.0)


class Jobs:
    def __init__(self, transport: Transport) -> None:
        self._api = transport

    def submit(self, dataset: str, model: str | None = None, **settings: Any) -> Job:
        """Queue a job, with the fields of `POST /v1/jobs`. The model has the dataset's name unless it is given one."""
        body = {"dataset": dataset, "model": dataset if model is None else model, **settings}
        return Job.model_validate(self._api.call("POST", "/v1/jobs", body=body))

    def wait(self, job: Job | int, *, timeout: float | None = None, progress: bool | Watcher = True) -> Job:
        """Return the job once it has succeeded. `progress` draws a bar on a terminal, or is called with each change."""
        started, seen = time.monotonic(), None
        with _watching(progress) as watcher:
            while True:
                if (current := self.get(job)) != seen:
                    watcher(seen := current)
                if current.finished:
                    break
                waited = time.monotonic() - started
                if timeout is not None and waited >= timeout:
                    raise WaitTimeout(f"Job {current.id} is still {current.status} after {timeout:g} s.", current)
                time.sleep(min(max(_POLL_SECONDS[0], _POLL_SHARE * waited), _POLL_SECONDS[1]))
        return _succeeded(current)

    def get(self, job: Job | int) -> Job:
        return Job.model_validate(self._api.call("GET", _path(job)))

    def list(
        self,
        *,
        status: Status | None = None,
        model: str | None = None,
        dataset: str | None = None,
        limit: int | None = None,
    ) -> Page[Job]:
        """Newest first."""
        return self._api.page(Job, "/v1/jobs", limit, status=status, model=model, dataset=dataset)

    def metrics(self, job: Job | int) -> "pd.DataFrame":
        """`step`, `phase`, `loss` and `validation_loss`, so far."""
        return frames.to_frame(self._api.rows(f"{_path(job)}/metrics")[0])

    def trials(self, job: Job | int) -> "pd.DataFrame":
        """A search's trials, best first."""
        return frames.to_frame(self._api.rows(f"{_path(job)}/trials")[0])

    def cancel(self, job: Job | int) -> Job:
        return Job.model_validate(self._api.call("POST", f"{_path(job)}/cancel", repeatable=True))

    def delete(self, job: Job | int) -> None:
        self._api.call("DELETE", _path(job))


def _path(job: Job | int) -> str:
    return f"/v1/jobs/{segment(job.id if isinstance(job, Job) else job)}"


def _succeeded(job: Job) -> Job:
    if job.status == "cancelled":
        raise JobFailed(f"Job {job.id} was cancelled.", job)
    if job.status == "failed":
        raise JobFailed(f"Job {job.id} failed: {job.error}", job)
    warn(job.warnings)
    return job


@contextmanager
def _watching(progress: bool | Watcher) -> Iterator[Watcher]:
    if not isinstance(progress, bool):
        yield progress
        return
    from rich import progress as bars
    from rich.console import Console

    console = Console(stderr=True)
    if not (progress and (console.is_terminal or console.is_jupyter)):
        yield lambda job: None
        return
    label, losses = (bars.TextColumn(text, markup=False) for text in ("{task.description}", "{task.fields[losses]}"))
    columns = bars.SpinnerColumn(), label, bars.BarColumn(30), bars.TaskProgressColumn(), bars.TimeElapsedColumn()
    with bars.Progress(*columns, losses, console=console, transient=True, redirect_stdout=False) as bar:
        task = bar.add_task("", total=None, losses="")

        def show(job: Job) -> None:
            now = job.progress
            label = "Waiting for a worker" if job.status == "queued" else "Training"
            losses = "" if now.loss is None else f"loss {now.loss:.4g}"
            bar.update(task, description=label, completed=now.step, total=now.max_steps, losses=losses)

        yield show
