"""What a request asks of one session, and what came of it."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from service.errors import ServiceError
from service.models.bands import Bands
from service.sessions.layout import Cell
from service.sessions.live import Live

MAX_SKIPPED_PER_SESSION = 1_000_000
MAX_SKIPPED_PER_REQUEST = 5_000_000


class Wanted:
    """The columns of a forecast. Tasks that share one of these are forecast together."""

    def __init__(self, bands: Bands) -> None:
        self.bands = bands
        self.names = ("ds", *bands.columns)
        self.quantiles = tuple(bands.columns.values())


@dataclass(slots=True)
class Terms:
    """What the tasks of one request share."""

    wanted: Wanted | None  # None: answer with no forecast
    replace: bool = False
    per_row: bool = False  # a bad row fails alone, in place of its whole task
    skips_left: int = MAX_SKIPPED_PER_REQUEST


@dataclass(slots=True)
class Reading:
    """One observation on its way into the log."""

    row: dict[str, Any]
    step: int = 0
    cells: Sequence[Cell] = ()
    # The other step that a repeated local time can mean, until the reading is placed.
    later_step: int | None = None
    status: str = ""  # accepted, late, replaced, too_old or duplicate, unless there is an error
    error: ServiceError | None = None
    skipped: int = 0
    # [anomaly score, anomaly] from a forecaster, or the outputs of a sequence model.
    answer: list[Any] | None = None
    ds: str | int | None = None


@dataclass(slots=True)
class Task:
    session: str
    terms: Terms
    readings: list[Reading] = field(default_factory=list)
    what_if: list[dict[str, Any]] | None = None  # known-future rows for this forecast alone
    after: int | None = None  # also answer with the log's entries after this position
    error: ServiceError | None = None
    reply: dict[str, Any] = field(default_factory=dict)
    reached: int | None = None  # the position after the entries in the reply

    def clear(self) -> None:
        """Forget the outcome of an attempt that was rolled back."""
        self.error, self.reply = None, {}
        for reading in self.readings:
            reading.error = reading.answer = reading.later_step = reading.ds = None
            reading.skipped = 0


Turn = tuple[Task, Live]
