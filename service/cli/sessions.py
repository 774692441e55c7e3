"""`elman sessions`"""

import sys
from contextlib import suppress
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from service.cli import options, summaries, terminal
from service.cli.wiring import Remote, command, confirm, confirm_overwrite

if TYPE_CHECKING:
    from elman_client.replies import Event, Forecast, Session

app = typer.Typer(no_args_is_help=True, help="Open sessions, feed them and watch their forecasts.")

Id = Annotated[str, typer.Argument(metavar="SESSION")]
Dataset = Annotated[
    options.Text, typer.Option(metavar="NAME", help="Where the series is. By default, the training data.")
]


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
def open_many(
    model: options.Reference,
    remote: Remote,
    unique_id: options.Series = None,
    dataset: Dataset = None,
    prefix: options.Prefix = "",
) -> None:
    """Open a session for each series of a model's data."""
    with terminal.working("Opening"):
        reply = remote.client.sessions.open_many(model, unique_id or None, dataset=dataset, prefix=prefix, check=False)
    existing = f"; {reply.existing:,} open already" if reply.existing else ""
    remote.show(reply, f"Opened {terminal.count(reply.opened, 'session')}{existing}.")
    reply.raise_for_errors()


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


@command(app, "observe-file")
def observe_file(
    model: options.Model,
    file: options.File,
    reading: options.Reading,
    remote: Remote,
    prefix: options.Prefix = "",
    session: Annotated[options.Text, typer.Option(metavar="ID", help="The session, for a file without ids.")] = None,
    on_conflict: options.OnConflict = "error",
) -> None:
    """Log a file of readings, read as the model's training data was."""
    with terminal.sending(file) as data:
        reply = remote.client.sessions.observe_file(
            model, data, prefix=prefix, session=session, on_conflict=on_conflict, check=False, **reading.given()
        )
    future = f" Stored {terminal.count(reply.future, 'row')} of future values." if reply.future else ""
    remote.show(reply, summaries.counts(reply) + future)
    reply.raise_for_errors()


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


@command(app, "forecast-many")
def forecast_many(
    model: options.Model,
    bands: options.Bands,
    remote: Remote,
    output: options.Output = None,
    prefix: options.Starting = "",
    yes: options.Yes = False,
) -> None:
    """Write the forecasts of a model's sessions as one table of CSV."""
    confirm_overwrite(output, yes, forecast=True)
    sessions = remote.client.sessions
    if output or not remote.as_json:
        sessions.download_forecasts(model, output or sys.stdout.buffer, prefix=prefix, **bands.given())
    if output:
        remote.show({"file": str(output)}, f"Wrote the forecasts to {output}.")
    elif remote.as_json:
        terminal.print_json(sessions.forecast_many(model, prefix=prefix, **bands.given()))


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


@command(app, "delete-observations")
def delete_observations(
    session: Id,
    start: Annotated[str, typer.Option(metavar="DS", help="The first time to delete.")],
    remote: Remote,
    yes: options.Yes = False,
) -> None:
    """Delete a session's readings from a time on."""
    confirm(f"This deletes the readings of {session} from {start} on for good.", yes)
    remote.show(remote.client.sessions.delete_observations(session, start=start), _describe)


@command(app)
def close(session: Id, remote: Remote, yes: options.Yes = False) -> None:
    """Close a session, and delete its log."""
    confirm(f"This closes {session}, and deletes its readings for good.", yes)
    remote.client.sessions.close(session)
    remote.show({"closed": session}, f"Closed the session {session}.")


@command(app, "close-many")
def close_many(model: options.Model, remote: Remote, prefix: options.Starting = "", yes: options.Yes = False) -> None:
    """Close a model's sessions, and delete their logs."""
    which = f" whose id starts with {prefix}" if prefix else ""
    confirm(f"This closes every session of {model}{which}, and deletes their readings for good.", yes)
    closed = remote.client.sessions.close_many(model, prefix=prefix)
    remote.show({"closed": closed}, f"Closed {terminal.count(closed, 'session')}.")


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
    outputs = {name: cells[-1] for name, cells in (event.output_columns or {}).items() if cells}
    parts += [f"outputs: {terminal.cell(outputs)}"] if outputs else []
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
