"""Settings, read from `ELMAN_*` environment variables."""

from platformdirs import user_data_path
from pydantic import Field
from pydantic_settings import BaseSettings, SettingsConfigDict


def _default_database_url() -> str:
    return f"sqlite:///{user_data_path('elman-service') / 'elman.db'}"


class Settings(BaseSettings):
    model_config = SettingsConfigDict(env_prefix="ELMAN_", env_ignore_empty=True, frozen=True)

    database_url: str = Field(
        default_factory=_default_database_url,
        description="`sqlite:///path` or `postgresql://...`. By default, a SQLite file in the user's data folder.",
    )
    session_cache_mb: int = Field(512, ge=0, description="Memory for session states, per API process.")
    session_expiry_seconds: float | None = Field(
        None, gt=0, description="Expire a session after this long without a reading. By default, never."
    )
    log_retention_seconds: float | None = Field(
        None, gt=0, description="Delete readings this long after they arrived, once no forecast depends on them."
    )
