"""`elman datasets`"""

import sys
from typing import TYPE_CHECKING, Annotated

import typer

from service.cli import options, summaries, terminal
from service.cli.wiring import Remote, command, confirm, confirm_overwrite

if TYPE_CHECKING:
    from elman_client.datasets import Selection
    from elman_client.replies import Dataset

app = typer.Typer(no_args_is_help=True, help="Upload, read and delete data.")

Name = Annotated[str, typer.Argument(metavar="DATASET")]
DryRun = Annotated[bool, typer.Option("--dry-run", help="Report how the file is read, and store nothing.")]

_ROWS_ON_A_TERMINAL = 20
_DRY_RUN = "This was a dry run. Nothing was stored."


@command(app)
def upload(name: Name, file: options.File, reading: options.Upload, remote: Remote, dry_run: DryRun = False) -> None:
    """Make a dataset of a file."""
    with terminal.sending(file) as data:
        dataset = remote.client.datasets.upload(name, data, dry_run=dry_run, **reading.given())
    remote.show(dataset, _describe)
    if dry_run:
        terminal.tell(_DRY_RUN)


@command(app)
def append(
    name: Name,
    file: options.File,
    reading: options.Reading,
    remote: Remote,
    on_conflict: options.OnConflict = "error",
    add_col: Annotated[options.Texts, typer.Option(metavar="COLUMN", help="A column that is new. Repeatable.")] = None,
    dry_run: DryRun = False,
) -> None:
    """Add a file's rows to a dataset."""
    with terminal.sending(file) as data:
        new = remote.client.datasets.append(
            name, data, on_conflict=on_conflict, add_col=add_col, dry_run=dry_run, **reading.given()
        )
    changes = f"{new.added:,} added, {new.replaced:,} replaced, {new.duplicates:,} there already"
    remote.show(new, f"Rows: {changes}. {new.name} now has {summaries.extent(new)}.")
    if dry_run:
        terminal.tell(_DRY_RUN)


@command(app, "from-sessions")
def from_sessions(
    name: Name,
    model: Annotated[str, typer.Option(metavar="NAME", help="The model whose sessions to take.")],
    remote: Remote,
    prefix: options.Starting = "",
) -> None:
    """Make a dataset of what sessions have seen, to retrain on."""
    remote.show(remote.client.datasets.from_sessions(name, model=model, prefix=prefix), _describe)


@command(app, "list")
def list_datasets(remote: Remote, limit: options.Limit = 50) -> None:
    """List datasets."""
    page = remote.client.datasets.list(limit=limit)
    rows = [
        {
            "name": one.name,
            "series": one.n_series,
            "rows": one.rows,
            "freq": one.freq,
            "start": one.start,
            "end": one.end,
        }
        for one in page
    ]
    remote.show(page, lambda _: terminal.table(rows, "No datasets. `elman datasets upload` makes one.", page.total))


@command(app)
def get(name: Name, remote: Remote) -> None:
    """Describe a dataset, and how its file was read."""
    dataset = remote.client.datasets.get(name)
    remote.show(dataset, _describe)
    for message in dataset.notes("warning"):
        terminal.warn(message)


@command(app)
def series(
    name: Name,
    remote: Remote,
    search: Annotated[options.Text, typer.Option(metavar="TEXT", help="Part of an id.")] = None,
    limit: options.Limit = 50,
) -> None:
    """List a dataset's series."""
    remote.show(remote.client.datasets.series(name, search=search, limit=limit), terminal.frame)


@command(app)
def rows(
    name: Name,
    remote: Remote,
    output: options.Output = None,
    unique_id: options.Series = None,
    start: Annotated[options.Text, typer.Option(metavar="DS", help="The earliest time.")] = None,
    end: Annotated[options.Text, typer.Option(metavar="DS", help="The latest time.")] = None,
    last: Annotated[int | None, typer.Option(metavar="STEPS", help="Only the end of each series.")] = None,
    yes: options.Yes = False,
) -> None:
    """Write the data as CSV. A terminal is shown its end."""
    confirm_overwrite(output, yes)
    datasets = remote.client.datasets
    chosen: Selection = {"unique_id": unique_id or None, "start": start, "end": end, "last": last}
    if output or not (remote.as_json or sys.stdout.isatty()):
        datasets.download(name, output or sys.stdout.buffer, **chosen)
        return
    if not (remote.as_json or last):
        chosen["last"] = _ROWS_ON_A_TERMINAL
        chosen["unique_id"] = unique_id or datasets.series(name, limit=1).get("unique_id")
        terminal.tell("The end of the series. --output FILE or a pipe gets every row.", "dim")
    remote.show(datasets.rows(name, **chosen), terminal.frame)


@command(app)
def delete(name: Name, remote: Remote, yes: options.Yes = False) -> None:
    """Delete a dataset."""
    confirm(f"This deletes the dataset {name} for good.", yes)
    remote.client.datasets.delete(name)
    remote.show({"deleted": name}, f"Deleted the dataset {name}.")


@command(app, "erase-series")
def erase_series(
    unique_id: Annotated[str, typer.Argument(metavar="ID")], remote: Remote, yes: options.Yes = False
) -> None:
    """Erase a series from every dataset, session and table of metrics."""
    confirm(f"This erases {unique_id} from every dataset, and closes its sessions.", yes)
    erased = remote.client.datasets.erase_series(unique_id)
    versions = [f"{one['model']}:{one['version']}" for one in erased.versions]
    places = f"{terminal.count(len(erased.datasets), 'dataset')} and {terminal.count(len(erased.sessions), 'session')}"
    remote.show(
        erased, f"Erased it from {places}. Versions trained on it, which are kept: {', '.join(versions) or 'none'}."
    )


def _describe(dataset: "Dataset") -> None:
    terminal.fields(
        {
            "Dataset": f"{dataset.name} (revision {dataset.revision})",
            "Holds": summaries.extent(dataset),
            "Time zone": dataset.timezone,
            "Columns": dataset.columns,
        }
    )
    for note in dataset.notes("info"):
        terminal.say(options.respelled(note), "dim")
