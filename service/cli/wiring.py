"""What every command shares: groups of options, the client, its questions and the way that it fails."""

import dataclasses
import inspect
import sys
import typing
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cached_property, wraps
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, NoReturn

import typer

from service.cli import options, terminal

if TYPE_CHECKING:
    from elman_client import Client

FAILED = 1
WRONG_USE = 2
UNREACHABLE = 3
STILL_RUNNING = 4

# Someone is waiting at a terminal, and can run the command again.
_RETRY_SECONDS = 15

AsJson = Annotated[bool, typer.Option("--json", help="Print JSON, for scripts.")]


@dataclasses.dataclass
class Remote:
    url: Annotated[str | None, typer.Option(help="The service. By default ELMAN_URL, or else this machine's.")] = None
    as_json: AsJson = False

    @cached_property
    def client(self) -> "Client":
        from elman_client import Client

        return Client(self.url, retry_seconds=_RETRY_SECONDS)

    def show(self, reply: Any, for_people: Callable[[Any], object] | str) -> None:
        if self.as_json:
            terminal.print_json(reply)
            # A page of the client's has its total as an attribute, and a DataFrame among its `attrs`.
            if total := reply.attrs.get("total") if hasattr(reply, "attrs") else getattr(reply, "total", 0):
                terminal.tell_rest(len(reply), total)
        elif isinstance(for_people, str):
            terminal.say(for_people)
        else:
            for_people(reply)


def command(app: typer.Typer, name: str | None = None) -> Callable[[Callable[..., None]], None]:
    """Register a command. A parameter whose type is a dataclass stands for one option per field."""

    def register(function: Callable[..., None]) -> None:
        hints = typing.get_type_hints(function)
        groups = {
            name: kind for name, kind in hints.items() if dataclasses.is_dataclass(kind) and isinstance(kind, type)
        }

        @wraps(function)
        def run(**values: Any) -> None:
            for group, kind in groups.items():
                values[group] = kind(**{field.name: values.pop(field.name) for field in dataclasses.fields(kind)})
            with _one_line_errors():
                function(**values)

        parameters = [
            parameter.replace(kind=inspect.Parameter.KEYWORD_ONLY)
            for own in inspect.signature(function).parameters.values()
            for parameter in (inspect.signature(groups[own.name]).parameters.values() if own.name in groups else [own])
        ]
        run.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        run.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
        app.command(name)(run)

    return register


def fail(message: str, status: int = FAILED) -> NoReturn:
    terminal.tell(f"Error: {message}", "red")
    raise typer.Exit(status)


def confirm(loss: str, yes: bool) -> None:
    """Ask before something is lost for good. Where nobody can answer, only --yes will do."""
    if yes:
        return
    if not sys.stdin.isatty():
        fail(f"{loss} Add --yes to go ahead.", WRONG_USE)
    typer.confirm(f"{terminal.plain(loss)} Go ahead?", abort=True, err=True)


def confirm_overwrite(file: Path | None, yes: bool, *, forecast: bool = False) -> None:
    """A forecast takes the place of an earlier one unasked, so that a command can be run again."""
    if file and file.is_file():
        with file.open("rb") as old:
            header = old.readline(1000)
        if header and not (forecast and b",ds,yhat," in header):
            confirm(f"This overwrites {file}.", yes)


@contextmanager
def _one_line_errors() -> Iterator[None]:
    warnings.showwarning = lambda message, *_, **__: terminal.warn(message)
    try:
        yield
    except (BrokenPipeError, typer.Exit, typer.Abort, typer.BadParameter):
        raise  # Typer handles these, and ends quietly for `| head`.
    except Exception as error:
        if known := _of_the_client(error) or _of_this_machine(error):
            fail(*known)
        raise


def _of_the_client(error: Exception) -> tuple[str, int] | None:
    import elman_client

    match error:
        case elman_client.ConnectionFailed() | elman_client.Unavailable():
            return str(error), UNREACHABLE
        case elman_client.WaitTimeout():
            return f"{error} `elman jobs wait {error.job.id}` waits on.", STILL_RUNNING
        case elman_client.Unauthenticated():
            return f"{error} Put the key in ELMAN_API_KEY.", FAILED
        case elman_client.ElmanError():
            return options.respelled(str(error), getattr(error, "problem", {}).get("options", ())), FAILED
    return None


def _of_this_machine(error: Exception) -> tuple[str, int] | None:
    """A file, a setting or the database."""
    import pydantic

    from service.errors import ServiceError

    match error:
        case ServiceError():
            return error.detail, FAILED
        case OSError(filename=str(name)):
            return f"{name}: {error.strerror}.", FAILED
        case pydantic.ValidationError(title="Settings"):
            faults = (f"ELMAN_{str(fault['loc'][0]).upper()}: {fault['msg']}" for fault in error.errors())
            return "; ".join(faults), FAILED
    from service.db.failures import explain

    cause = str(getattr(error, "orig", error)).partition("\n")[0]
    if known := explain(error):
        return f"{known.detail} ({cause})", FAILED
    return (cause, FAILED) if isinstance(error, OSError) else None
