"""Commands that work on the database itself, named by ELMAN_DATABASE_URL, whether or not a server is running."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from service.cli import terminal
from service.cli.wiring import command

if TYPE_CHECKING:
    from service.db import Database

app = typer.Typer()
keys_app = typer.Typer(no_args_is_help=True, help="Make, list and revoke API keys.")
app.add_typer(keys_app, name="keys")


Scope = Literal["read", "ingest", "admin"]


@contextmanager
def _database(*, migrated: bool = True) -> Iterator["Database"]:
    from service.db import Database, migrate
    from service.settings import Settings

    with closing(Database(Settings().database_url)) as database:
        if migrated:
            migrate.migrate(database)
        yield database


@command(app)
def migrate() -> None:
    """Bring the database to this release's schema. `elman serve` and `elman worker` do this too."""
    with _database() as database:
        terminal.say(f"{database.location} is up to date.")


@command(app)
def backup(file: Annotated[Path, typer.Argument(help="A file that does not exist yet.")]) -> None:
    """Write the whole database to one file, while the service goes on running."""
    from service.db.backups import back_up

    with _database(migrated=False) as database:
        back_up(database, file)
        terminal.say(f"Backed up {database.location} to {file} ({file.stat().st_size / 2**20:.1f} MB).")


@command(app)
def restore(file: Annotated[Path, typer.Argument(help="A backup, or the SQLite file of a stopped service.")]) -> None:
    """Fill an empty database, SQLite or PostgreSQL, from a backup of either."""
    from service.db import backups

    with _database(migrated=False) as database:
        rows = backups.restore(file, database)
        counts = ", ".join(f"{name}: {rows[name]}" for name in ("datasets", "models", "sessions", "jobs"))
        terminal.say(f"Restored {file} to {database.location} ({counts}).")


@command(keys_app, "create")
def create_key(
    name: Annotated[str, typer.Argument(help="Who holds the key. It appears in the log.")],
    scope: Annotated[Scope, typer.Option(help="read; ingest, which also feeds sessions; or admin.")] = "read",
) -> None:
    """Print a new key. It cannot be shown again."""
    from service.db import keys

    with _database() as database:
        secret = keys.create(database, name, scope)
        terminal.tell(f"A new {scope} key for {database.location}. It is shown only this once:")
        typer.echo(secret)


@command(keys_app, "list")
def list_keys() -> None:
    """Show each key's id, first characters, scope, date and name."""
    from service.db import keys

    with _database() as database:
        for key in keys.load(database):
            made = datetime.fromtimestamp(key.created_at, UTC)
            terminal.say(f"{key.id:>3}  {key.hint}  {key.scope:<6}  {made:%Y-%m-%d}  {key.name}")


@command(keys_app, "revoke")
def revoke_key(key: Annotated[str, typer.Argument(help="The key's id, name or first characters, as listed.")]) -> None:
    """Revoke a key. Within 5 s, every server refuses it and closes its streams."""
    from service.db import keys

    with _database() as database:
        revoked = keys.revoke(database, key)
        terminal.say(f"Revoked {revoked.hint} ({revoked.name}).")
