"""The client itself."""

import os
from typing import Any, Self

from elman_client.datasets import Datasets
from elman_client.jobs import Jobs, Watcher
from elman_client.models import Models
from elman_client.replies import Job
from elman_client.sessions import Sessions
from elman_client.transport import Transport

DEFAULT_URL = "http://127.0.0.1:8000"


class Client:
    """A connection to one service. Threads may share it.

    `url` and `api_key` default to ELMAN_URL and ELMAN_API_KEY; an empty key sends none. `timeout` is the longest
    silence within one request, in seconds. A call that is safe to repeat is tried again for `retry_seconds`.
    """

    def __init__(
        self, url: str | None = None, api_key: str | None = None, *, timeout: float = 600, retry_seconds: float = 30
    ) -> None:
        url = url or os.environ.get("ELMAN_URL") or DEFAULT_URL
        api_key = os.environ.get("ELMAN_API_KEY", "") if api_key is None else api_key
        self._api = Transport(url.strip(), api_key.strip(), timeout, retry_seconds)
        self.url = self._api.url
        self.datasets = Datasets(self._api)
        self.jobs = Jobs(self._api)
        self.models = Models(self._api)
        self.sessions = Sessions(self._api)

    def train(
        self,
        dataset: str,
        model: str | None = None,
        *,
        timeout: float | None = None,
        progress: bool | Watcher = True,
        **settings: Any,
    ) -> Job:
        """Submit a job and wait for it: `jobs.submit`, then `jobs.wait`."""
        return self.jobs.wait(self.jobs.submit(dataset, model, **settings), timeout=timeout, progress=progress)

    def close(self) -> None:
        self._api.http.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"Client({self.url!r})"
