"""Commands that run the service."""

from contextlib import suppress
from typing import Annotated

import typer

from service.cli import storage
from service.cli.wiring import command

app = typer.Typer()
app.add_typer(storage.app)


@command(app)
def serve(
    host: Annotated[str, typer.Option(help="Any address but loopback needs API keys.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=0, max=65535)] = 8000,
    workers: Annotated[int, typer.Option(min=0, max=256, help="Training workers to run; 0 for none.")] = 1,
) -> None:
    """Run the API, the dashboard and the training workers."""
    from service.runtime.kernels import limit_library_threads

    limit_library_threads()
    from service.runtime.serving import running
    from service.settings import Settings

    with suppress(KeyboardInterrupt), running(Settings(), host, port, workers) as service:
        service.wait()


@command(app)
def worker(
    check: Annotated[bool, typer.Option("--check", help="Only check that a worker on this host is alive.")] = False,
    supervised: Annotated[bool, typer.Option(hidden=True)] = False,
) -> None:
    """Run one more training worker, on any machine that reaches the database."""
    from service.runtime.kernels import limit_library_threads
    from service.runtime.supervisor import answer_to_parent

    limit_library_threads()
    if supervised:
        answer_to_parent()
    from service.runtime.working import check_heartbeat, work
    from service.settings import Settings

    with suppress(KeyboardInterrupt):
        (check_heartbeat if check else work)(Settings())
