"""The `elman` command. Commands import what they need when they run, so that `--help` stays quick."""

import gc
from typing import Annotated

import typer

from service.cli import datasets, jobs, models, server, sessions, standalone

# Rich's help pages take longer to load than all the rest.
app = typer.Typer(
    help="Forecast time series with small Elman networks. Start with `elman demo`.",
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"max_content_width": 110},
)
app.add_typer(standalone.app)
app.add_typer(datasets.app, name="datasets")
app.add_typer(jobs.app, name="jobs")
app.add_typer(models.app, name="models")
app.add_typer(sessions.app, name="sessions")
app.add_typer(server.app)


def _print_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        typer.echo(f"elman-service {version('elman-service')}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[bool, typer.Option("--version", callback=_print_version, help="Show the version.")] = False,
) -> None:
    pass


def main() -> None:
    # Most of a command's time goes on imports, whose objects the collector would scan in vain, and again at exit.
    gc.set_threshold(50_000)
    try:
        app()
    finally:
        gc.freeze()
