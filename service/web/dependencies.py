"""What routes ask for by annotation."""

from typing import Annotated

from fastapi import Depends
from starlette.requests import HTTPConnection

from service.db import Database
from service.settings import Settings


async def _database(connection: HTTPConnection) -> Database:
    return connection.app.state.database


async def _settings(connection: HTTPConnection) -> Settings:
    return connection.app.state.settings


AppDatabase = Annotated[Database, Depends(_database)]
AppSettings = Annotated[Settings, Depends(_settings)]
