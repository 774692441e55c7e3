"""Draw a series and its forecast in the terminal."""

import math
import shutil

import numpy as np
import pandas as pd
import plotext
from rich.text import Text

from elman_client import Client
from service.cli import terminal

SERIES_DRAWN = 3
_WIDEST = 120
_HISTORY, _FORECAST, _BAND = "default", "cyan+", "gray"


def history_steps(h: int) -> int:
    return min(max(4 * h, 48), 1000)


def draw_dataset(client: Client, dataset: str, target: str, forecast: pd.DataFrame, stderr: bool) -> None:
    """Draw each series of a forecast, after its history in the dataset."""
    series = forecast.groupby("unique_id", sort=False)
    for unique_id, ahead in series:
        first, steps = ahead["ds"].iloc[0], history_steps(len(ahead))
        rows = client.datasets.rows(dataset, unique_id=str(unique_id), column=target, end=first, last=steps)
        history = rows[rows["ds"] < first].set_index("ds")[target]
        draw(f"{unique_id}: {target}", history, ahead, 16 if len(series) == 1 else 11, stderr)


def draw(title: str, history: pd.Series, forecast: pd.DataFrame, height: int, stderr: bool = False) -> None:
    """`history` has `ds` as its index. No text of the user's goes through plotext."""
    width = min(shutil.get_terminal_size((100, 24)).columns, _WIDEST)
    times = history.index.append(pd.Index(forecast["ds"]))
    # By time and not by row, since a session's history leaves out the steps that have no reading.
    x = np.asarray((times - times[0]) / (times[-1] - times[0]) if len(times) > 1 else [0.0], dtype=float)
    past, ahead = x[: len(history)], x[len(history) :]
    bounds = [name for name in forecast.columns if name.startswith(("lo-", "hi-"))]
    figure = plotext.figure
    figure.clear()
    plotext.terminal.limit(False, False)
    figure.theme("colorless").plot_size(width, height)
    lines = [(past, history, _HISTORY), *((ahead, forecast[name], _BAND) for name in bounds)]
    for at, values, colour in [*lines, (ahead, forecast["yhat"], _FORECAST)]:
        _line(at, values.to_numpy(float), colour)
    figure.line(float(ahead[0]), "vertical", pixel=plotext.pixel(_BAND), style="dotted")
    ticks, labels = _ticks(times, max(2, width // 15))
    figure.ruler("x").ticks(x[ticks].tolist(), labels)
    figure.ruler("y").frequency(5 if height > 12 else 3)
    levels = ", ".join(f"{name[3:]}%" for name in bounds if name.startswith("lo-"))
    heading = Text.assemble("\n", (terminal.plain(title), "bold"), "   ━ history  ", ("━ forecast", "bright_cyan"))
    terminal.console(stderr).print(heading, Text(f" ━ {levels} band", "bright_black"), soft_wrap=True)
    terminal.console(stderr).print(Text.from_ansi(figure.build().string().rstrip("\n")), soft_wrap=True)


def _line(x: np.ndarray, y: np.ndarray, colour: str | int) -> None:
    """A line that breaks where values are missing."""
    known = np.isfinite(y).nonzero()[0]
    if len(known):
        marker = plotext.marker("braille", plotext.pixel(colour))
        signal = plotext.figure.signal(x[known].tolist(), y[known].tolist(), marker=marker).lines()
        for gap in (np.diff(known) > 1).nonzero()[0].tolist():
            signal.line(gap + 1, False)
        plotext.figure.draw(signal)


def _ticks(times: pd.Index, most: int) -> tuple[np.ndarray, list[str]]:
    """Mark the first step of each year, month, day, hour or minute: the largest of them that gives two marks."""
    at, labels = np.arange(len(times)), times.astype(str)
    if isinstance(times, pd.DatetimeIndex):
        for form in "%Y", "%b %Y", "%d %b", "%d %b %H:00", "%H:%M", "%H:%M:%S":
            labels = times.strftime(form)
            at = (labels[1:] != labels[:-1]).nonzero()[0] + 1
            if len(at) >= 2:
                break
    at = at[:: max(1, math.ceil(len(at) / most))]
    return at, labels[at].tolist()
