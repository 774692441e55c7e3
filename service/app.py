"""Assemble the web application."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from importlib.metadata import version

from fastapi import FastAPI
from fastapi.middleware.asyncexitstack import AsyncExitStackMiddleware
from fastapi.middleware.cors import CORSMiddleware

from service.dashboard import routes as dashboard
from service.datasets import routes as datasets
from service.db import Database
from service.jobs import routes as jobs
from service.models import routes as models
from service.sessions import routes as sessions
from service.settings import Settings
from service.web import health, openapi
from service.web.guard import Gate, Guard
from service.web.origins import split_list


def create_app(settings: Settings, *, loopback: bool = True) -> FastAPI:
    """Build the application on a database that is already migrated. Off loopback, it requires API keys."""
    database = Database(settings.database_url)

    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        yield
        database.close()

    app = FastAPI(
        title="elman-service",
        version=version("elman-service"),
        lifespan=lifespan,
        docs_url=None,
        redoc_url=None,
        swagger_ui_oauth2_redirect_url=None,
        redirect_slashes=False,
        generate_unique_id_function=lambda route: "_".join(map(str, [*route.tags, route.name])),
        # Left on, these look for an OpenTelemetry provider at every request.
        telemetry={"tracing": False, "metrics": False, "logs": False},
    )
    app.state.settings = settings
    app.state.database = database
    # Routes are tried in order, and sessions take nearly all the requests.
    for feature in (sessions, datasets, jobs, models, health, dashboard):
        app.include_router(feature.router)
    openapi.install(app)
    app.state.gate = Gate(app, loopback=loopback)
    # In place of FastAPI's own stack, whose other layers handle errors: every error rises to the guard.
    app.middleware_stack = Guard(AsyncExitStackMiddleware(app.router), app.state.gate)
    if origins := split_list(settings.allowed_origins):
        app.middleware_stack = CORSMiddleware(
            app.middleware_stack, allow_origins=origins, allow_methods=["*"], allow_headers=["*"], expose_headers=["*"]
        )
    return app
