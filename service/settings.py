"""Settings, read from `ELMAN_*` environment variables."""

import os
from difflib import get_close_matches
from typing import Literal, Self

from platformdirs import user_data_path
from pydantic import Field, model_validator
from pydantic_settings import BaseSettings, SettingsConfigDict

from service.errors import InvalidData


def _default_database_url() -> str:
    return f"sqlite:///{user_data_path('elman-service') / 'elman.db'}"


class Settings(BaseSettings):
    model_config = SettingsConfigDict(env_prefix="ELMAN_", env_ignore_empty=True, frozen=True)

    database_url: str = Field(
        default_factory=_default_database_url,
        description="`sqlite:///path` or `postgresql://...`. By default, a SQLite file in the user's data folder.",
    )
    session_cache_mb: int = Field(400, ge=0, description="Memory for session states, per API process.")
    session_expiry_seconds: float | None = Field(
        None, gt=0, description="Expire a session after this long without a reading. By default, never."
    )
    reading_retention_seconds: float | None = Field(
        None, gt=0, description="Delete readings this long after they arrived, once no forecast depends on them."
    )
    worker_timeout_seconds: float = Field(15, gt=0, description="Replace a worker that is silent for this long.")
    checkpoint_seconds: float = Field(2, gt=0, description="Time between the checkpoints of a running job.")
    worker_threads: int | None = Field(
        None, ge=1, description="Threads per worker. By default, its share of the host's cores."
    )
    worker_memory_mb: int | None = Field(
        None, ge=1, description="Memory that a job may need. By default, what the machine or container has."
    )
    max_queued_jobs: int = Field(100, ge=1, description="Jobs that may wait for a worker.")
    max_body_mb: int = Field(64, ge=1, description="The largest JSON body or WebSocket message.")
    max_upload_mb: int = Field(4096, ge=1, le=4096, description="The largest uploaded file.")
    max_requests: int = Field(4096, ge=1, description="Requests in progress at once, per API process.")
    max_large_requests: int = Field(16, ge=1, description="Those of them with a body over 1 MB.")
    max_streams: int = Field(4096, ge=1, description="Open SSE streams and WebSockets, per API process.")
    require_keys: bool = Field(False, description="Require API keys on loopback too. Other addresses always do.")
    allowed_hosts: str = Field(
        "", description="Host names to answer to besides loopback's, with commas between. Makes API keys required."
    )
    allowed_origins: str = Field(
        "",
        description="Other sites whose pages may call the API, such as `https://app.example.com`, with commas between.",
    )
    warm_up: bool = Field(True, description="Load and compile the kernels at start instead of at first use.")
    log_level: Literal["debug", "info", "warning", "error"] = Field(
        "info", description="`debug` adds a line for every successful read and observation."
    )
    log_format: Literal["auto", "json", "text"] = Field(
        "auto", description="`auto` is text on a terminal and JSON elsewhere."
    )

    @model_validator(mode="after")
    def _refuse_misspellings(self) -> Self:
        """Otherwise ELMAN_DATABASE_URI would put the data in the default file. Unlike names are other programs'."""
        for variable in os.environ:
            prefix, _, name = variable.lower().partition("_")
            close = get_close_matches(name, type(self).model_fields, n=1, cutoff=0.85) if prefix == "elman" else []
            if close and close != [name]:
                raise InvalidData(f"{variable} is not a setting. Did you mean ELMAN_{close[0].upper()}?")
        return self

    def as_environment(self) -> dict[str, str]:
        """The variables that give a child process these settings."""
        return {f"ELMAN_{name.upper()}": "" if value is None else str(value) for name, value in self}
