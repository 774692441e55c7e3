"""`elman models`"""

import sys
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from service.cli import options, summaries, terminal
from service.cli.wiring import Remote, command, confirm, confirm_overwrite

if TYPE_CHECKING:
    import pandas as pd

    from elman_client import Client
    from elman_client.replies import Alias, Version

app = typer.Typer(no_args_is_help=True, help="Forecast with models, compare them and promote them.")

AliasName = Annotated[str, typer.Option(metavar="NAME", help="The alias to move.")]

_ROWS_ON_A_TERMINAL = 24
_SERIES_SCORES = ["unique_id", "n_windows", "mase", "seasonal_naive_mase", "mae", "coverage"]


@command(app)
def forecast(
    model: options.Reference,
    dataset: Annotated[str, typer.Option(metavar="NAME", help="The data to continue.")],
    bands: options.Bands,
    remote: Remote,
    output: options.Output = None,
    unique_id: options.Series = None,
    yes: options.Yes = False,
) -> None:
    """Forecast every series of a dataset."""
    confirm_overwrite(output, yes, forecast=True)
    request = {"dataset": dataset, "unique_ids": unique_id or None, **bands.given()}
    # Drawing takes longer than all the rest, and a script's log has no use for it.
    watched = terminal.console(stderr=not output).is_terminal
    deliver_forecast(remote.client, model, request, output, {} if remote.as_json else None, unique_id, draw=watched)


def deliver_forecast(
    client: "Client",
    model: str,
    request: dict[str, Any],
    output: Path | None,
    json_fields: dict[str, Any] | None,
    shown: Sequence[str] | None,
    draw: bool = True,
) -> None:
    """Write a dataset's forecast to the file, or as JSON, or else to a pipe, and draw it where it is not in the way."""
    from elman_client import ElmanWarning

    version = client.models.version(model)
    pinned = f"{version.model}:{version.version}"
    piped = not (output or sys.stdout.isatty() or json_fields is not None)
    if output or piped:
        client.models.download_forecast(pinned, output or sys.stdout.buffer, **request)
        sys.stdout.flush()
        # What is asked for below would repeat its warnings.
        warnings.simplefilter("ignore", ElmanWarning)
    if json_fields is not None:
        table = client.models.forecast(pinned, **request)
        terminal.print_json({"version": version.version, "forecast": table} | json_fields)
    elif draw or not (output or piped):
        table, whole = _draw(client, version, request, shown, stderr=piped)
        if not (output or piped) and whole and len(table) <= _ROWS_ON_A_TERMINAL:
            terminal.frame(table.drop(columns="unique_id") if table["unique_id"].nunique() == 1 else table)
        elif not (output or piped):
            terminal.tell("--output FILE or a pipe gets every row.", "dim")
    if output:
        terminal.tell(f"Wrote the forecast to {output}.")


def _draw(
    client: "Client", version: "Version", request: dict[str, Any], shown: Sequence[str] | None, stderr: bool
) -> tuple["pd.DataFrame", bool]:
    """Forecast and draw a few series. Return their table, and whether it is all that was asked for."""
    from service.cli import chart

    first = client.datasets.series(request["dataset"], limit=chart.SERIES_DRAWN)
    ids, total = list(shown or first["unique_id"]), first.attrs["total"]
    few: dict[str, Any] = request | {"unique_ids": ids}
    table = client.models.forecast(f"{version.model}:{version.version}", **few)
    chart.draw_dataset(client, request["dataset"], version.outputs[0], table, stderr)
    if not (whole := bool(request.get("unique_ids")) or len(ids) == total):
        terminal.tell(f"Drawn: {len(ids)} of {total:,} series.", "dim")
    return table, whole


@command(app)
def backtest(
    model: options.Reference,
    remote: Remote,
    dataset: Annotated[options.Text, typer.Option(metavar="NAME", help="By default, its training data.")] = None,
    n_windows: Annotated[int | None, typer.Option(metavar="N", help="The most forecasts for each series.")] = None,
    limit: options.Limit = 10,
) -> None:
    """Score a model on a dataset, and list its worst series."""
    with terminal.working("Scoring"):
        result = remote.client.models.backtest(model, dataset, n_windows=n_windows)

    def for_people(_: object) -> None:
        terminal.say(f"{result.model}:{result.version}: {summaries.accuracy(result.metrics)}.")
        worst = result.series.sort_values(["mase", "mae"], ascending=False)[_SERIES_SCORES]
        terminal.frame(worst.head(limit), len(worst))

    remote.show(result, for_people)


@command(app, "list")
def list_models(remote: Remote, limit: options.Limit = 50) -> None:
    """List models."""
    page = remote.client.models.list(limit=limit)
    rows = [{"name": one.name, "task": one.task, "latest": one.latest, "aliases": one.aliases} for one in page]
    remote.show(page, lambda _: terminal.table(rows, "No models. `elman jobs submit` trains one.", page.total))


@command(app)
def version(model: options.Reference, remote: Remote) -> None:
    """Describe a version: its scores, settings and lineage."""
    remote.show(remote.client.models.version(model), _describe)


@command(app)
def versions(name: options.Model, remote: Remote, limit: options.Limit = 20) -> None:
    """List a model's versions, newest first."""
    page = remote.client.models.versions(name, limit=limit)
    rows = [
        {
            "version": one.version,
            "aliases": one.aliases,
            "mase": one.metrics.get("mase"),
            "dataset": one.lineage.get("dataset"),
            "trained through": one.trained_through,
            "made": terminal.moment(one.created_at),
        }
        for one in page
    ]
    remote.show(page, lambda _: terminal.table(rows, "It has no versions.", page.total))


@command(app)
def scores(name: options.Model, remote: Remote) -> None:
    """Show the live error of a model's sessions."""
    live = remote.client.models.scores(name)
    remote.show(live, f"{name}: {summaries.live_accuracy(live)}.")


@command(app, "store-future")
def store_future(
    name: options.Model, file: options.File, reading: options.Reading, remote: Remote, prefix: options.Prefix = ""
) -> None:
    """Store known-future values, such as tomorrow's weather, for sessions."""
    with terminal.sending(file) as data:
        stored = remote.client.models.store_future(name, data, prefix=prefix, **reading.given())
    remote.show({"stored": stored}, f"Stored {terminal.count(stored, 'row')} of future values.")


@command(app)
def promote(
    name: options.Model,
    version: Annotated[int, typer.Argument(metavar="VERSION")],
    remote: Remote,
    alias: AliasName = "champion",
    reason: Annotated[options.Text, typer.Option(metavar="TEXT", help="Kept with the promotion.")] = None,
) -> None:
    """Point an alias, and the sessions that follow it, at a version."""
    remote.show(remote.client.models.promote(name, version, alias=alias, reason=reason), _moved)


@command(app)
def rollback(name: options.Model, remote: Remote, alias: AliasName = "champion") -> None:
    """Undo one promotion."""
    remote.show(remote.client.models.rollback(name, alias=alias), _moved)


@command(app)
def promotions(name: options.Model, remote: Remote, limit: options.Limit = 20) -> None:
    """List the moves of a model's aliases, newest first."""
    page = remote.client.models.promotions(name, limit=limit)
    rows = [
        {
            "when": terminal.moment(one.created_at),
            "alias": one.alias,
            "from": one.from_version,
            "to": one.to_version,
            "by": one.by,
            "reason": "Rollback." if one.rollback else one.reason,
        }
        for one in page
    ]
    remote.show(page, lambda _: terminal.table(rows, "None of its aliases has moved.", page.total))


@command(app)
def export(
    model: options.Reference,
    file: Annotated[Path, typer.Argument(dir_okay=False, metavar="FILE")],
    remote: Remote,
    format: Annotated[Literal["safetensors", "onnx", "torch"], typer.Option(help="The kind of file.")] = "safetensors",
    yes: options.Yes = False,
) -> None:
    """Write a version to one file."""
    confirm_overwrite(file, yes)
    remote.client.models.export(model, file, format=format)
    remote.show({"file": str(file)}, f"Wrote {model} to {file}.")


@command(app, "import-version")
def import_version(
    name: options.Model,
    file: Annotated[Path, typer.Argument(exists=True, dir_okay=False, metavar="FILE")],
    remote: Remote,
) -> None:
    """Add an exported file as a model's next version."""
    remote.show(remote.client.models.import_version(name, file), _describe)


@command(app)
def delete(target: options.Model, remote: Remote, yes: options.Yes = False) -> None:
    """Delete a whole model (load), a version (load:3) or an alias (load@name)."""
    what = "the alias" if "@" in target else "the version" if ":" in target else "every version of"
    confirm(f"This deletes {what} {target} for good.", yes)
    remote.client.models.delete(target)
    remote.show({"deleted": target}, f"Deleted {target}.")


def _moved(alias: "Alias") -> None:
    terminal.say(f"{alias.model}@{alias.alias} is now version {alias.version}.")


def _describe(version: "Version") -> None:
    terminal.fields(
        {
            "Version": f"{version.model}:{version.version}",
            "Aliases": version.aliases,
            "Reads": version.columns,
            "Answers": terminal.cell(version.outputs)
            + (f", {terminal.count(version.h, 'step')} ahead" if version.h else ""),
            "Freq": version.freq,
            "Backtest": summaries.accuracy(version.metrics),
            "Trained through": version.trained_through,
            "Lineage": {name: value for name, value in version.lineage.items() if name != "libraries"},
            "Settings": version.settings,
        }
    )
