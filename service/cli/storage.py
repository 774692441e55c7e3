"""Commands that work on the database itself, named by ELMAN_DATABASE_URL, whether or not a server is running."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from datetime import UTC, datetime
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

if TYPE_CHECKING:
    from service.db import Database

app = typer.Typer()
keys_app = typer.Typer(no_args_is_help=True, help="Make, list and revoke API keys.")
app.add_typer(keys_app, name="keys")


class Scope(StrEnum):
    read = "read"
    ingest = "ingest"
    admin = "admin"


@contextmanager
def reporting_errors() -> Iterator[None]:
    """End a command that meets a bad setting or a failing database with one line, not a traceback."""
    import pydantic

    from service.errors import ServiceError

    try:
        yield
    except pydantic.ValidationError as error:
        message = "; ".join(f"ELMAN_{str(fault['loc'][0]).upper()}: {fault['msg']}" for fault in error.errors())
    except ServiceError as error:
        message = error.detail
    except Exception as error:
        from service.db.failures import explain

        known = explain(error)
        if not (known or isinstance(error, OSError)):
            raise
        cause = str(getattr(error, "orig", error)).partition("\n")[0]
        message = f"{known.detail} ({cause})" if known else cause
    else:
        return
    typer.echo(f"Error: {message}", err=True)
    raise typer.Exit(1)


@contextmanager
def _database(*, migrated: bool = True) -> Iterator["Database"]:
    from service.db import Database, migrate
    from service.settings import Settings

    with reporting_errors(), closing(Database(Settings().database_url)) as database:
        if migrated:
            migrate.migrate(database)
        yield database


@app.command()
def migrate() -> None:
    """Bring the database to this release's schema. `elman serve` and `elman worker` do this too."""
    with _database() as database:
        typer.echo(f"{database.location} is up to date.")


@app.command()
def backup(file: Annotated[Path, typer.Argument(help="A file that does not exist yet.")]) -> None:
    """Write the whole database to one file, while the service goes on running."""
    from service.db.backups import back_up

    with _database(migrated=False) as database:
        back_up(database, file)
        typer.echo(f"Backed up {database.location} to {file} ({file.stat().st_size / 2**20:.1f} MB).")


@app.command()
def restore(file: Annotated[Path, typer.Argument(help="A backup, or the SQLite file of a stopped service.")]) -> None:
    """Fill an empty database, SQLite or PostgreSQL, from a backup of either."""
    from service.db import backups

    with _database(migrated=False) as database:
        rows = backups.restore(file, database)
        counts = ", ".join(f"{name}: {rows[name]}" for name in ("datasets", "models", "sessions", "jobs"))
        typer.echo(f"Restored {file} to {database.location} ({counts}).")


@keys_app.command("create")
def create_key(
    name: Annotated[str, typer.Argument(help="Who holds the key. It appears in the log.")],
    scope: Annotated[Scope, typer.Option(help="read; ingest, which also feeds sessions; or admin.")] = Scope.read,
) -> None:
    """Print a new key. It cannot be shown again."""
    from service.db import keys

    with _database() as database:
        secret = keys.create(database, name, scope.value)
        typer.echo(f"A new {scope.value} key for {database.location}. It is shown only this once:", err=True)
        typer.echo(secret)


@keys_app.command("list")
def list_keys() -> None:
    """Show each key's id, first characters, scope, date and name."""
    from service.db import keys

    with _database() as database:
        for key in keys.load(database):
            made = datetime.fromtimestamp(key.created_at, UTC)
            typer.echo(f"{key.id:>3}  {key.hint}  {key.scope:<6}  {made:%Y-%m-%d}  {key.name}")


@keys_app.command("revoke")
def revoke_key(key: Annotated[str, typer.Argument(help="The key's id, name or first characters, as listed.")]) -> None:
    """Revoke a key. Within 5 s, every server refuses it and closes its streams."""
    from service.db import keys

    with _database() as database:
        revoked = keys.revoke(database, key)
        typer.echo(f"Revoked {revoked.hint} ({revoked.name}).")
