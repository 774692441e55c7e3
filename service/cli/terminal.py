"""Write to the terminal. Results go to standard output, all else to standard error, and users' text stays text."""

import json
import math
import re
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from datetime import datetime
from functools import cache
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any

from service.cli.options import respelled

if TYPE_CHECKING:
    import pandas as pd
    from rich.console import Console
    from rich.table import Table

# Control characters, those that break or reorder a line, and halves of surrogate pairs.
_UNSAFE = re.compile("[\x00-\x1f\x7f-\x9f\u061c\u200e\u200f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
_PIPE_WIDTH = 10_000


@cache
def console(stderr: bool = False) -> "Console":
    from rich.console import Console

    stream = sys.stderr if stderr else sys.stdout
    stream.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    width = None if stream.isatty() else _PIPE_WIDTH
    return Console(stderr=stderr, width=width, markup=False, emoji=False, highlight=False)


def plain(text: object) -> str:
    """Spell out the characters that a terminal would act on."""
    return _UNSAFE.sub(lambda match: ascii(match[0])[1:-1], str(text))


def say(text: str, style: str | None = None, *, stderr: bool = False) -> None:
    console(stderr).print(plain(text), style=style, soft_wrap=not console(stderr).is_terminal)


def tell(text: str, style: str | None = None) -> None:
    say(text, style, stderr=True)


def warn(message: object) -> None:
    tell(f"Warning: {respelled(str(message))}", "yellow")


def print_json(reply: Any, *, one_line: bool = False) -> None:
    """Indented for a terminal only, since that makes a long table several times slower to write."""
    indent = 2 if sys.stdout.isatty() and not one_line else None
    print(json.dumps(reply, default=_as_json, indent=indent), flush=True)


def _as_json(part: Any) -> Any:
    """A reply of the client's, or a DataFrame, which becomes a list of rows."""
    from elman_client import frames

    return json.loads(frames.to_json(frames.to_rows(part))) if frames.is_frame(part) else part.model_dump(mode="json")


def cell(value: Any) -> str:
    match value:
        case None | [] | "":
            return "-"
        case bool():
            return "yes" if value else "no"
        case float():
            return "-" if math.isnan(value) else f"{value:.0f}" if 1e4 <= abs(value) < 1e15 else f"{value:.4g}"
        case datetime():
            return value.isoformat(" ", "auto" if value.second or value.microsecond else "minutes")
        case Mapping():
            return ", ".join(f"{name}={cell(item)}" for name, item in value.items() if item not in (None, [])) or "-"
        case list():
            return ", ".join(map(cell, value))
    return str(value)


def moment(when: datetime) -> str:
    """When something happened, on this machine's clock."""
    return f"{when.astimezone():%Y-%m-%d %H:%M:%S}"


def count(number: int, noun: str, plural: str | None = None) -> str:
    return f"{number:,} {noun if number == 1 else plural or noun + 's'}"


def table(rows: Sequence[Mapping[str, Any]], empty: str = "Nothing to show.", total: int = 0) -> None:
    from rich.table import Table

    if not rows:
        tell(empty)
        return
    grid = Table(box=None, pad_edge=False, header_style="bold")
    decimals = {}
    for name in rows[0]:
        numbers = [row[name] for row in rows if type(row[name]) in (int, float)]
        grid.add_column(plain(name), justify="right" if numbers else "left", overflow="fold")
        decimals[name] = _decimals(numbers)
    for row in rows:
        grid.add_row(*(plain(_aligned(row[name], decimals[name])) for name in rows[0]))
    _print(grid)
    tell_rest(len(rows), total)


def tell_rest(shown: int, total: int) -> None:
    if total > shown:
        tell(f"{shown:,} of {total:,}. --limit shows more.", "dim")


def frame(rows: "pd.DataFrame", total: int = 0) -> None:
    table(
        [dict(zip(rows.columns, row, strict=True)) for row in rows.itertuples(index=False)],
        total=total or rows.attrs.get("total", 0),
    )


def _decimals(numbers: Iterable[float]) -> int | None:
    """Enough for four digits of a column's largest number and two of its range. None where that makes long cells."""
    finite = [number for number in numbers if math.isfinite(number)]
    largest = max(map(abs, finite), default=0)
    if not 1e-4 <= largest < 1e15:
        return None
    spread = max(max(finite) - min(finite), largest * 1e-6) if len(set(finite)) > 1 else largest
    return max(0, 3 - math.floor(math.log10(largest)) - (largest < 1), 1 - math.floor(math.log10(spread)))


def _aligned(value: Any, decimals: int | None) -> str:
    return (
        f"{value:.{decimals}f}" if isinstance(value, float) and value == value and decimals is not None else cell(value)
    )


def fields(values: Mapping[str, Any]) -> None:
    """Names and values, one to a line. Those without a value are left out."""
    from rich.table import Table

    grid = Table.grid(padding=(0, 2))
    grid.add_column(style="bold", no_wrap=True)
    grid.add_column(overflow="fold")
    for name, value in values.items():
        if (text := cell(value)) != "-":
            grid.add_row(name, plain(text))
    _print(grid)


def _print(grid: "Table") -> None:
    """Rich pads every line to the longest."""
    with console().capture() as drawn:
        console().print(grid)
    print(*(line.rstrip() for line in drawn.get().splitlines()), sep="\n", flush=True)


@contextmanager
def working(text: str) -> Iterator[None]:
    from rich.text import Text

    with console(True).status(Text(plain(text))):
        yield


@contextmanager
def sending(path: Path) -> Iterator[IO[bytes]]:
    """Open a file, with a bar that shows how much of it has gone."""
    from rich import progress

    columns = progress.SpinnerColumn(finished_text=" "), "Reading", progress.BarColumn(30), progress.DownloadColumn()
    errors = console(True)
    with progress.Progress(
        *columns, progress.TimeElapsedColumn(), console=errors, transient=True, disable=not errors.is_terminal
    ) as bar:
        if str(path) == "-":
            yield sys.stdin.buffer
            return
        with path.open("rb") as file:
            # One byte more than there is keeps the bar alive while the service reads.
            yield bar.wrap_file(file, path.stat().st_size + 1) if path.is_file() else file
