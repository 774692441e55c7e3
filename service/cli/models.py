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
    from elman_client import Client
    from elman_client.replies import Alias, Version

app = typer.Typer(no_args_is_help=True, help="Forecast with models, compare them and promote them.")

Name = Annotated[str, typer.Argument(metavar="MODEL")]
AliasName = Annotated[str, typer.Option(metavar="NAME", help="The alias to move.")]

_ROWS_ON_A_TERMINAL = 24
_SERIES_SCORES = ["unique_id", "windows", "mase", "seasonal_naive_mase", "mae", "coverage"]


@command(app)
def forecast(
    model: options.Reference,
    dataset: Annotated[str, typer.Option(metavar="NAME", help="The data to continue.")],
    bands: options.Bands,
    remote: Remote,
    output: options.Output = None,
    unique_id: Annotated[options.Texts, typer.Option(metavar="ID", help="Only this series. Repeatable.")] = None,
    yes: options.Yes = False,
) -> None:
    """Forecast every series of a dataset."""
    confirm_overwrite(output, yes, forecast=True)
    request = {"dataset": dataset, "unique_ids": unique_id or None, **bands.given()}
    deliver_forecast(remote.client, model, request, output, unique_id, {} if remote.as_json else None)


def deliver_forecast(
    client: "Client",
    model: str,
    request: dict[str, Any],
    output: Path | None,
    shown: Sequence[str] | None,
    json_fields: dict[str, Any] | None,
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
        return
    from service.cli import chart

    first = client.datasets.series(request["dataset"], limit=chart.SERIES_DRAWN)
    table = client.models.forecast(pinned, **request | {"unique_ids": shown or first["unique_id"]})
    chart.draw_dataset(client, request["dataset"], version.outputs[0], table, stderr=piped)
    whole = request.get("unique_ids") or table["unique_id"].nunique() == first.attrs["total"]
    if not (whole or shown):
        terminal.tell(f"Drawn: the first {len(first)} of {first.attrs['total']:,} series.", "dim")
    if output:
        terminal.tell(f"Wrote the forecast to {output}.")
    elif not piped and whole and len(table) <= _ROWS_ON_A_TERMINAL:
        terminal.frame(table.drop(columns="unique_id") if table["unique_id"].nunique() == 1 else table)
    elif not piped:
        terminal.tell("--output FILE or a pipe gets every row.", "dim")


@command(app)
def backtest(
    model: options.Reference,
    remote: Remote,
    dataset: Annotated[options.Text, typer.Option(metavar="NAME", help="By default, its training data.")] = None,
    windows: Annotated[int | None, typer.Option(metavar="N", help="The most forecasts for each series.")] = None,
    limit: options.Limit = 10,
) -> None:
    """Score a model on a dataset, and list its worst series."""
    with terminal.working("Scoring"):
        result = remote.client.models.backtest(model, dataset, windows=windows)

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
def versions(name: Name, remote: Remote, limit: options.Limit = 20) -> None:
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
def scores(name: Name, remote: Remote) -> None:
    """Show the live error of a model's sessions."""
    live = remote.client.models.scores(name)
    remote.show(live, f"{name}: {summaries.live_accuracy(live)}.")


@command(app)
def promote(
    name: Name,
    version: Annotated[int, typer.Argument(metavar="VERSION")],
    remote: Remote,
    alias: AliasName = "champion",
    reason: Annotated[options.Text, typer.Option(metavar="TEXT", help="Kept with the promotion.")] = None,
) -> None:
    """Point an alias, and the sessions that follow it, at a version."""
    remote.show(remote.client.models.promote(name, version, alias=alias, reason=reason), _moved)


@command(app)
def rollback(name: Name, remote: Remote, alias: AliasName = "champion") -> None:
    """Undo one promotion."""
    remote.show(remote.client.models.rollback(name, alias=alias), _moved)


@command(app)
def promotions(name: Name, remote: Remote, limit: options.Limit = 20) -> None:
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
    name: Name, file: Annotated[Path, typer.Argument(exists=True, dir_okay=False, metavar="FILE")], remote: Remote
) -> None:
    """Add an exported file as a model's next version."""
    remote.show(remote.client.models.import_version(name, file), _describe)


@command(app)
def delete(target: Name, remote: Remote, yes: options.Yes = False) -> None:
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
