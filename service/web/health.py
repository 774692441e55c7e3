"""Probes for a process manager, the page that Prometheus reads, and what a caller may do."""

import asyncio
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass

from fastapi import APIRouter, Request
from fastapi.responses import PlainTextResponse
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, REGISTRY, Metric, generate_latest
from pydantic import BaseModel, ConfigDict, Field

from service.db.failures import unavailable
from service.db.migrate import is_current
from service.errors import Conflict, Unauthenticated, Unavailable
from service.web import metrics
from service.web.dependencies import AppDatabase

_PROBE_SECONDS = 3

router = APIRouter(tags=["service"])


class Health(BaseModel):
    model_config = ConfigDict(json_schema_extra={"examples": [{"status": "ok"}]})

    status: str


class KeyHolder(BaseModel):
    name: str
    scope: str


class Access(BaseModel):
    model_config = ConfigDict(
        json_schema_extra={"examples": [{"key_required": True, "key": {"name": "gateway", "scope": "ingest"}}]}
    )

    key_required: bool
    key: KeyHolder | None = Field(description="Null if the request has no key, or one that is unknown or revoked.")


@dataclass
class _Collected:
    families: list[Metric]

    def collect(self) -> Iterable[Metric]:
        return self.families


@router.head("/healthz", include_in_schema=False)
@router.get("/healthz")
async def healthz() -> Health:
    """The process is alive. This asks nothing of the database."""
    return Health(status="ok")


@router.head("/readyz", include_in_schema=False)
@router.get("/readyz")
async def readyz(request: Request, database: AppDatabase) -> Health:
    """The database answers, and has this release's schema."""
    # Callers share one check, so that probes do not pile up on a database that hangs.
    state = request.app.state
    if not hasattr(state, "probe") or state.probe.done():
        state.probe = asyncio.create_task(asyncio.to_thread(is_current, database))
    try:
        current = await asyncio.wait_for(asyncio.shield(state.probe), _PROBE_SECONDS)
    except TimeoutError:
        raise unavailable("database_unreachable") from None
    except Conflict:
        current = False
    if not current:
        raise Unavailable("The database has another release's schema. `elman migrate` says more.", code="wrong_schema")
    return Health(status="ok")


@router.get(
    "/metrics",
    response_class=PlainTextResponse,
    responses={200: {"content": {"text/plain": {"example": "elman_workers 1.0\n"}}}},
)
async def get_metrics(request: Request, database: AppDatabase) -> PlainTextResponse:
    """Metrics of this API process and of the database, in Prometheus's text format."""
    stored = await asyncio.to_thread(metrics.storage, database)
    families = [*metrics.traffic(request.app.state.gate), *stored, *REGISTRY.collect()]
    return PlainTextResponse(generate_latest(_Collected(families)), media_type=CONTENT_TYPE_PLAIN_0_0_4)


@router.get("/v1/access")
async def get_access(request: Request) -> Access:
    """Whether this caller needs a key, and what the key that it sent may do."""
    gate, headers, holder = request.app.state.gate, dict(request.headers.raw), None
    with suppress(Unauthenticated):
        key = await gate.keyring.admit(headers.get(b"authorization"), "read")
        holder = KeyHolder(name=key.name, scope=key.scope)
    return Access(key_required=gate.requires_key(request.scope, headers), key=holder)
