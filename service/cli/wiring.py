"""What every command shares: groups of options, the client, and the way that it fails."""

import dataclasses
import inspect
import typing
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cached_property, wraps
from typing import TYPE_CHECKING, Annotated, Any, NoReturn

import typer

if TYPE_CHECKING:
    from elman_client import Client

FAILED = 1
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
        from service.cli import terminal

        if self.as_json:
            terminal.print_json(reply)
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
    from service.cli import terminal

    terminal.tell(f"Error: {message}", "red")
    raise typer.Exit(status)


@contextmanager
def _one_line_errors() -> Iterator[None]:
    from service.cli import terminal
    from service.errors import ServiceError

    terminal.show_warnings()
    try:
        yield
    except BrokenPipeError:
        raise  # Typer ends quietly, as `| head` expects.
    except Exception as error:
        # Not imported sooner, since `elman forecast` has a worker to start first.
        import elman_client

        match error:
            case elman_client.ConnectionFailed() | elman_client.Unavailable():
                fail(str(error), UNREACHABLE)
            case elman_client.WaitTimeout():
                fail(f"{error} `elman jobs wait {error.job.id}` waits on.", STILL_RUNNING)
            case elman_client.Unauthenticated():
                fail(f"{error} Put the key in ELMAN_API_KEY.")
            case elman_client.ApiError(problem={"options": [_, *_] as names}):
                fail(f"{error} As options: {', '.join(map(_flag, names))}.")
            case elman_client.Conflict(code="changed_value"):
                fail(f"{error} As an option: --replace.")
            case elman_client.ElmanError() | ServiceError():
                fail(str(error))
            case OSError(filename=str(name)):
                fail(f"{name}: {error.strerror}.")
            case OSError():
                fail(f"{error.strerror or error}.")
        raise


def _flag(option: str) -> str:
    """How the command line spells an option that the API advises."""
    special = {"dayfirst": "--dayfirst or --monthfirst", "on_conflict": "--replace"}
    return special.get(option, "--" + option.replace("_", "-"))
