"""Assemble the web application."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from importlib.metadata import version

from fastapi import FastAPI

from service.datasets import routes as datasets
from service.db import Database
from service.jobs import routes as jobs
from service.models import routes as models
from service.sessions import routes as sessions
from service.settings import Settings
from service.web import health, problems


def create_app(settings: Settings, *, loopback: bool = True) -> FastAPI:
    """Build the application on a database that is already migrated."""
    database = Database(settings.database_url)

    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        yield
        database.close()

    app = FastAPI(title="elman-service", version=version("elman-service"), lifespan=lifespan)
    app.state.settings = settings
    app.state.database = database
    problems.install(app)
    # Routes are tried in order, and sessions take nearly all the requests.
    for feature in (sessions, datasets, jobs, models, health):
        app.include_router(feature.router)
    return app
