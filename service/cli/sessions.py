"""`elman sessions`"""

import csv
import io
from contextlib import suppress
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from service.cli import options, summaries, terminal
from service.cli.wiring import Remote, command, confirm, fail

if TYPE_CHECKING:
    from elman_client.replies import BulkObserved, Event, Forecast, Opened, Session

app = typer.Typer(no_args_is_help=True, help="Open sessions, feed them and watch their forecasts.")

Id = Annotated[str, typer.Argument(metavar="SESSION")]
Dataset = Annotated[
    options.Text, typer.Option(metavar="NAME", help="Where the series is. By default, the training data.")
]
Prefix = Annotated[str, typer.Option(metavar="TEXT", help="A session's id is this and its series' id.")]


@command(app, "open")
def open_one(
    session: Id,
    model: options.Reference,
    remote: Remote,
    unique_id: Annotated[options.Text, typer.Option(metavar="ID", help="The series to continue.")] = None,
    dataset: Dataset = None,
) -> None:
    """Open a session that continues a series, or starts from nothing."""
    remote.show(remote.client.sessions.open(session, model=model, unique_id=unique_id, dataset=dataset), _describe)


@command(app, "open-many")
def open_many(model: options.Reference, remote: Remote, dataset: Dataset = None, prefix: Prefix = "") -> None:
    """Open a session for each series of a model's data."""
    with terminal.working("Opening"):
        reply = remote.client.sessions.open_many(model, dataset=dataset, prefix=prefix, check=False)
    existing = f"; {reply.existing:,} open already" if reply.existing else ""
    remote.show(reply, f"Opened {terminal.count(reply.opened, 'session')}{existing}.")
    _check(reply)


@command(app)
def observe(
    session: Id,
    ds: Annotated[str, typer.Argument(metavar="DS", help="The reading's time.")],
    values: Annotated[list[str], typer.Argument(metavar="COLUMN=VALUE...", help="Such as y=4.2.")],
    bands: options.Bands,
    remote: Remote,
    on_conflict: options.OnConflict = "error",
) -> None:
    """Log one reading, and print the new forecast."""
    reading = {"ds": ds} | options.assignments(values)
    reply = remote.client.sessions.observe(session, reading, on_conflict=on_conflict, **bands.given())
    terminal.tell(
        summaries.counts(reply) + (f" It is an anomaly, of score {reply.anomaly_score:.1f}." if reply.anomaly else "")
    )
    remote.show(reply, _answer)


@command(app, "observe-many")
def observe_many(
    file: options.File, remote: Remote, prefix: Prefix = "", on_conflict: options.OnConflict = "error"
) -> None:
    """Log a CSV file of readings: session or unique_id, ds, and values."""
    with terminal.sending(file) as data:
        rows = _read_csv(data.read(), str(file))
    with terminal.working(f"Sending {terminal.count(len(rows), 'reading')}"):
        reply = remote.client.sessions.observe_many(rows, prefix=prefix, on_conflict=on_conflict, check=False)
    remote.show(reply, summaries.counts(reply))
    _check(reply)


def _read_csv(content: bytes, name: str) -> list[dict[str, Any]]:
    """Cells stay text, for the service to read by the session's own rules."""
    try:
        # Commas only: between semicolons 1,234 may be a decimal, which the session's rules could read as thousands.
        reader = csv.reader(io.StringIO(content.decode("utf-8-sig"), newline=""), strict=True, skipinitialspace=True)
        names = [column.strip() for column in next(filter(any, reader), [])]
        header = [column.lower() if column.lower() in ("session", "unique_id", "ds") else column for column in names]
        if "ds" not in header or len(set(header)) < len(header):
            fail(f"{name}: the first line must name each column once, with commas between, such as session,ds,y.")
        rows = []
        for cells in filter(any, reader):
            if len(cells) != len(header):
                fail(f"{name}, line {reader.line_num}: {len(cells)} cells under {len(header)} columns. Fix the line.")
            rows.append({column: cell or None for column, cell in zip(header, cells, strict=True) if column or cell})
    except (UnicodeDecodeError, csv.Error) as error:
        fail(f"{name} is not CSV in UTF-8 ({error}). Save it as that.")
    return rows


@command(app)
def forecast(session: Id, bands: options.Bands, remote: Remote) -> None:
    """Draw and print a session's forecast."""
    sessions = remote.client.sessions
    reply = sessions.forecast(session, **bands.given())
    if reply.forecast_columns and not remote.as_json:
        from service.cli import chart

        target = remote.client.models.version(f"{reply.model}:{reply.version}").outputs[0]
        history = sessions.history(session, end=reply.cutoff, last=chart.history_steps(len(reply.forecast)))
        chart.draw(f"{session}: {target}", history.set_index("ds")[target], reply.forecast, 16)
    remote.show(reply, _answer)


@command(app)
def events(session: Id, bands: options.Bands, remote: Remote) -> None:
    """Print a line for each change of a session, until Ctrl-C."""
    with suppress(KeyboardInterrupt):
        for event in remote.client.sessions.events(session, **bands.given()):
            if remote.as_json:
                terminal.print_json(event, one_line=True)
            else:
                _change(event)


@command(app)
def history(
    session: Id, remote: Remote, last: Annotated[int, typer.Option(metavar="STEPS", help="How far back.")] = 20
) -> None:
    """List a session's latest readings."""
    remote.show(remote.client.sessions.history(session, last=last), terminal.frame)


@command(app, "list")
def list_sessions(
    remote: Remote,
    model: Annotated[options.Text, typer.Option(metavar="NAME", help="Only this model's.")] = None,
    search: Annotated[options.Text, typer.Option(metavar="TEXT", help="Part of an id.")] = None,
    sort: Annotated[Literal["id", "error", "anomaly", "silence"], typer.Option(help="What comes first.")] = "id",
    limit: options.Limit = 50,
) -> None:
    """List sessions, with their live error."""
    page = remote.client.sessions.list(model=model, search=search, sort=sort, limit=limit)
    rows = [
        {
            "session": one.session,
            "model": f"{one.model}:{one.version}",
            "cutoff": one.cutoff,
            "logged": one.logged,
            "relative mae": one.scores.relative_mae,
            "anomalies": one.scores.anomalies,
        }
        for one in page
    ]
    remote.show(
        page, lambda _: terminal.table(rows, "No such sessions. `elman sessions open-many` opens some.", page.total)
    )


@command(app)
def get(session: Id, remote: Remote) -> None:
    """Describe a session."""
    remote.show(remote.client.sessions.get(session), _describe)


@command(app)
def reset(session: Id, remote: Remote, yes: options.Yes = False) -> None:
    """Delete every reading since a session was opened."""
    confirm(f"This deletes the readings of {session} for good.", yes)
    remote.show(remote.client.sessions.reset(session), _describe)


@command(app)
def close(session: Id, remote: Remote, yes: options.Yes = False) -> None:
    """Close a session, and delete its log."""
    confirm(f"This closes {session}, and deletes its readings for good.", yes)
    remote.client.sessions.close(session)
    remote.show({"closed": session}, f"Closed the session {session}.")


def _check(reply: "Opened | BulkObserved") -> None:
    from elman_client import RowsRejected

    if reply.errors:
        raise RowsRejected(reply)


def _answer(reply: "Forecast") -> None:
    terminal.frame(reply.outputs if reply.output_columns else reply.forecast)
    if reply.warming_up:
        terminal.warn("The session has seen too few readings for an accurate forecast.")
    if reply.missing_future:
        terminal.warn(f"Future values are missing for {', '.join(reply.missing_future)}.")


def _change(event: "Event") -> None:
    readings = event.observation_columns
    values = {
        name: cells[-1] for name, cells in readings.items() if cells and name not in ("ds", "anomaly", "anomaly_score")
    }
    upcoming = {name: cells[0] for name, cells in (event.forecast_columns or {}).items() if name != "ds"}
    parts = [terminal.cell(part) for part in (event.cutoff, values) if part is not None and part != {}]
    parts += [f"next: {terminal.cell(upcoming)}"] if upcoming else []
    flagged = any(readings["anomaly"])
    terminal.say("  ".join([*parts, f"v{event.version}", *["ANOMALY"] * flagged]), "red" if flagged else None)


def _describe(session: "Session") -> None:
    terminal.fields(
        {
            "Session": session.session,
            "Series": session.unique_id,
            "Model": f"{session.model}:{session.version}" + (f", following @{session.alias}" if session.alias else ""),
            "Columns": session.columns,
            "Cutoff": session.cutoff,
            "Logged": terminal.count(session.logged, "reading"),
            "Active": terminal.moment(session.active_at),
            "Live": summaries.live_accuracy(session.scores),
        }
    )
