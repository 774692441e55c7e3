"""What the reader found in a file, and what it did about it."""

from collections.abc import Iterable
from itertools import islice
from typing import Any, Literal

from pydantic import BaseModel, Field

EXAMPLES = 10


class Note(BaseModel):
    """One thing that was inferred, skipped or merged."""

    code: str = Field(description="Stable, for programs.")
    level: Literal["info", "warning"] = Field(description="A warning is worth checking before you train.")
    message: str
    count: int | None = Field(None, description="How many rows, steps or series it concerns.")
    column: str | None = None
    lines: list[int] = Field([], description="The first few lines of the file that it concerns, counted from 1.")
    unique_ids: list[str] = Field([], description="The series that it concerns most.")
    counts: list[int] = Field([], description="How much of `count` falls to each of `unique_ids`.")


class Report(BaseModel):
    """How the latest upload or append was read."""

    format: str | None = None
    encoding: str | None = None
    separator: str | None = None
    sheet: str | None = None
    header_row: int | None = None
    layout: str | None = None
    time_columns: list[str] = []
    id_columns: list[str] = []
    skipped_columns: list[str] = []
    rows_read: int = Field(0, description="Rows of data in the file.")
    observations: int = Field(0, description="Readings in those rows, before any merging or resampling.")
    first_time: str | int | None = Field(None, description="The earliest time in the file, before it met the grid.")
    last_time: str | int | None = None
    repeated_times: int = Field(0, description="Readings at a time that their series already had.")
    duplicates: int = Field(0, description="Rows repeated exactly, and kept once.")
    gaps: int = Field(0, description="Steps that have no row.")
    missing: dict[str, int] = Field({}, description="Readings without a value, by column.")
    notes: list[Note] = []

    def note(self, code: str, message: str, *, warn: bool = False, lines: Iterable[int] = (), **more: Any) -> None:
        shown = [int(line) for line in islice(lines, EXAMPLES)]
        self.notes.append(Note(code=code, level="warning" if warn else "info", message=message, lines=shown, **more))


def without_series(stored: dict[str, Any], unique_id: str) -> dict[str, Any]:
    """Remove a series from a stored report. Messages never hold ids."""
    report = Report.model_validate(stored)
    report.notes = [note for note in report.notes if note.column != unique_id and note.unique_ids != [unique_id]]
    report.skipped_columns = [name for name in report.skipped_columns if name != unique_id]
    for note in report.notes:
        if unique_id in note.unique_ids:
            at = note.unique_ids.index(unique_id)
            del note.unique_ids[at], note.counts[at : at + 1]
    return report.model_dump()
