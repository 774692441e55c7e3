"""Commands that need no running service, and leave nothing behind."""

import os
import signal
import time
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from service.cli import options, summaries, terminal
from service.cli.models import deliver_forecast
from service.cli.scratch import scratch_service
from service.cli.wiring import AsJson, command, confirm_overwrite, fail

if TYPE_CHECKING:
    import pandas as pd

    from elman_client import Client

app = typer.Typer()

_DATA = "data"
_DEMO = "temperatures"
_DEMO_STREAMS_FROM = "2013-07-15"


@command(app)
def forecast(
    file: options.File,
    h: Annotated[int, typer.Option(min=1, metavar="STEPS", help="How far to forecast.")],
    training: options.Training,
    upload: options.Upload,
    output: options.Output = None,
    level: options.Levels = None,
    show: options.Shown = None,
    as_json: AsJson = False,
    yes: options.Yes = False,
) -> None:
    """Forecast every series of a file. Needs no server."""
    settings: dict[str, Any] = training.given() | {"dataset": _DATA, "model": _DATA, "h": h}
    if output:
        _check_output(output, file)
        confirm_overwrite(output, yes, forecast=True)
    if any(not 0 < percent < 100 for percent in level or ()):
        raise typer.BadParameter("A level lies between 0 and 100.", param_hint="--level")
    with scratch_service(private=True) as client:
        with terminal.sending(file) as data:
            dataset = client.datasets.upload(_DATA, data, **upload.given())
        terminal.tell(f"Read {summaries.extent(dataset)}.")
        for note in dataset.notes("info"):
            terminal.tell(options.respelled(note), "dim")
        for unique_id in show or ():
            if client.datasets.rows(_DATA, unique_id=unique_id, last=1).empty:
                fail(f'--show: the file has no series "{unique_id}".')
        job = client.train(**settings)
        if job.unused_columns:
            unused = terminal.cell(job.unused_columns)
            terminal.tell(f"Not used: {unused}. --hist-exog-list or --futr-exog-list adds a column.")
        terminal.tell(f"Backtest: {summaries.accuracy(job.metrics)}.")
        about = {"metrics": job.metrics, "settings": job.settings, "report": dataset.report} if as_json else None
        deliver_forecast(client, _DATA, {"dataset": _DATA, "level": level}, output, about, show)


def _check_output(output: Path, file: Path) -> None:
    """Find out before training, since the model is gone afterwards."""
    if output.is_file() and file.is_file() and output.samefile(file):
        fail(f"--output: {output} is the file to read. Give another name.")
    if not (output.exists() and not output.is_file()) and not os.access(output.resolve().parent, os.W_OK):
        fail(f"--output: cannot write in the folder {output.parent}. Check that it exists.")


@command(app)
def demo(
    port: Annotated[int, typer.Option(min=0, max=65535, metavar="N", help="By default, a free one.")] = 0,
    interval: Annotated[float, typer.Option(min=0, max=3600, metavar="SECONDS", help="Time between readings.")] = 1,
) -> None:
    """Train on an example and stream it to the dashboard."""
    with suppress(KeyboardInterrupt), scratch_service(private=False, port=port) as client:
        import pandas as pd

        table = pd.read_csv(_example(), parse_dates=["ds"])
        streamed = table["ds"] >= _DEMO_STREAMS_FROM
        dataset = client.datasets.upload(_DEMO, table[~streamed])
        terminal.say(f"Hourly temperatures at New York's airports: {summaries.extent(dataset)}.")
        terminal.say(f"Backtest of the next 24 hours: {summaries.accuracy(client.train(_DEMO, h=24).metrics)}.")
        session = client.sessions.open_many(_DEMO).rows[0]["session"]
        terminal.console().print()
        terminal.say(f"    Open {client.url}/#/sessions/{session}", "bold")
        terminal.console().print()
        terminal.say(f"Or try: ELMAN_URL={client.url} elman sessions events {session}")
        terminal.say("Ctrl-C stops the demo and deletes its database.")
        _replay(client, table[streamed], interval)
        terminal.say(f"The example has ended. Live: {summaries.live_accuracy(client.models.scores(_DEMO))}.")
        while True:
            signal.pause()


def _example() -> Path:
    package = Path(__file__).parents[1]
    in_wheel = package / "_examples" / "temperatures.csv"
    return in_wheel if in_wheel.exists() else package.parent / "examples" / "temperatures.csv"


def _replay(client: "Client", table: "pd.DataFrame", interval: float) -> None:
    hours = table.groupby("ds")
    with terminal.console(True).status("") as status:
        for done, (hour, readings) in enumerate(hours, 1):
            # A visitor may close a session in the dashboard.
            client.sessions.observe_many(readings, check=False)
            status.update(f"Streaming {terminal.cell(hour)}, hour {done} of {len(hours)}")
            time.sleep(interval)
