"""Probes for a process manager, and the page that Prometheus reads."""

import asyncio
from collections.abc import Iterable
from dataclasses import dataclass

from fastapi import APIRouter, Request
from fastapi.responses import PlainTextResponse
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, REGISTRY, Metric, generate_latest

from service.db.failures import unavailable
from service.db.migrate import is_current
from service.errors import Conflict, Unavailable
from service.web import metrics
from service.web.dependencies import AppDatabase

_PROBE_SECONDS = 3

router = APIRouter(tags=["health"])


@dataclass
class _Collected:
    families: list[Metric]

    def collect(self) -> Iterable[Metric]:
        return self.families


@router.get("/healthz")
async def healthz() -> dict[str, str]:
    """The process is alive. This asks nothing of the database."""
    return {"status": "ok"}


@router.get("/readyz")
async def readyz(database: AppDatabase) -> dict[str, str]:
    """The database answers, and has this release's schema."""
    try:
        current = await asyncio.wait_for(asyncio.to_thread(is_current, database), _PROBE_SECONDS)
    except TimeoutError:
        raise unavailable("database_unreachable") from None
    except Conflict:
        current = False
    if not current:
        raise Unavailable("The database has another release's schema. `elman migrate` says more.", code="wrong_schema")
    return {"status": "ok"}


@router.get("/metrics", response_class=PlainTextResponse)
async def prometheus_metrics(request: Request, database: AppDatabase) -> PlainTextResponse:
    """Metrics of this API process and of the database, in Prometheus's text format."""
    stored = await asyncio.to_thread(metrics.storage, database)
    families = [*metrics.traffic(request.app.state.gate), *stored, *REGISTRY.collect()]
    return PlainTextResponse(generate_latest(_Collected(families)), media_type=CONTENT_TYPE_PLAIN_0_0_4)
