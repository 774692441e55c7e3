"""The `elman` command. Commands import what they need when they run, so that `--help` stays quick."""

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


def main() -> None:
    app()
