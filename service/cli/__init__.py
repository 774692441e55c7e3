"""The `elman` command. Commands import what they need when they run, so that `--help` stays quick."""

import typer

from service.cli import server

app = typer.Typer(no_args_is_help=True, pretty_exceptions_enable=False)
app.add_typer(server.app)


def main() -> None:
    app()
