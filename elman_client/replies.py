"""What the service answers. The API's own reference, at /docs, describes each field.

A field that a newer service adds is kept as an attribute. `model_dump()` gives the reply as the API wrote it.
"""

from collections.abc import Iterable
from datetime import datetime
from functools import cached_property
from typing import TYPE_CHECKING, Annotated, Any, Literal, TypeVar

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, SkipValidation

from elman_client import frames
from elman_client.errors import RowsRejected, warn

if TYPE_CHECKING:
    import pandas as pd

Status = Literal["queued", "running", "succeeded", "failed", "cancelled"]
Json = dict[str, Any]
Columns = SkipValidation[dict[str, list[Any]]]
Records = SkipValidation[list[Json]]
Ds = Annotated[datetime | int, BeforeValidator(lambda ds: datetime.fromisoformat(ds) if isinstance(ds, str) else ds)]


class Reply(BaseModel):
    model_config = ConfigDict(extra="allow", defer_build=True, serialize_by_alias=True)


ReplyT = TypeVar("ReplyT", bound=Reply)


class Page(list[ReplyT]):
    """A list. `total` counts the items that a limit left out too."""

    def __init__(self, items: Iterable[ReplyT], total: int) -> None:
        super().__init__(items)
        self.total = total


class Note(Reply):
    code: str
    level: str
    message: str
    count: int | None = None
    lines: list[int] = []
    unique_ids: list[str] = []

    def __str__(self) -> str:
        count = [self.count] if self.count else []
        places: dict[str, list[Any]] = {"count": count, "lines": self.lines, "series": self.unique_ids}
        shown = [
            f"{name}: {', '.join(map(str, some[:3]))}{'...' * (len(some) > 3)}" for name, some in places.items() if some
        ]
        return f"{self.message} ({'; '.join(shown)})" if shown else self.message


class Report(Reply):
    notes: list[Note] = []


class Reported(Reply):
    report: Report | None = None  # lists leave it out

    def notes(self, level: str) -> list[str]:
        """What the report says of how the file was read, at the level `info` or `warning`."""
        return [str(note) for note in (self.report.notes if self.report else ()) if note.level == level]


ReportedT = TypeVar("ReportedT", bound=Reported)


def reported(kind: type[ReportedT], reply: Json) -> ReportedT:
    """Read the reply to a file, and pass on its warnings."""
    result = kind.model_validate(reply)
    warn(result.notes("warning"))
    return result


class Stored(Reported):
    stored: int


class Dataset(Reported):
    name: str
    revision: int
    freq: str | None
    timezone: str | None
    n_series: int
    rows: int
    start: Ds | None
    end: Ds | None
    columns: list[str]
    created_at: datetime


class Appended(Dataset):
    added: int
    replaced: int
    duplicates: int


class Progress(Reply):
    step: int
    max_steps: int | None
    phase: str | None
    loss: float | None
    validation_loss: float | None


class Verdict(Reply):
    promoted: bool
    reason: str
    champion_score: float | None
    challenger_score: float | None


class Job(Reply):
    id: int
    status: Status
    dataset: str
    model: str
    version: int | None
    champion: bool | None
    promotion: Verdict | None
    progress: Progress
    settings: Json
    metrics: Json | None
    unused_columns: list[str]
    warnings: list[str]
    error: str | None
    created_at: datetime
    started_at: datetime | None
    finished_at: datetime | None

    @property
    def finished(self) -> bool:
        return self.status not in ("queued", "running")


class Model(Reply):
    name: str
    task: str | None
    champion: int | None
    latest: int | None
    aliases: dict[str, int]
    n_versions: int


class Version(Reply):
    model: str
    version: int
    task: str
    aliases: list[str]
    h: int | None
    freq: str | None
    columns: list[str]
    outputs: list[str]
    trained_through: Ds
    settings: Json
    metrics: Json
    lineage: Json
    created_at: datetime


class Alias(Reply):
    model: str
    alias: str
    version: int


class Promotion(Reply):
    alias: str
    from_version: int | None
    to_version: int
    rollback: bool
    reason: str | None
    by: str | None
    created_at: datetime


class Scores(Reply):
    scored: int
    mae: float | None
    seasonal_naive_mae: float | None
    relative_mae: float | None
    coverage: float | None
    anomalies: int


class Session(Reply):
    session: str
    unique_id: str
    model: str
    alias: str | None
    version: int
    columns: list[str]
    cutoff: Ds | None
    logged: int
    scores: Scores
    active_at: datetime
    anomaly_at: datetime | None


class Erased(Reply):
    datasets: list[str]
    sessions: list[str]
    versions: list[Json]


class Answer(Reply):
    """A version's answer. Its DataFrames are made on first use, which costs more than the call itself."""

    model: str
    version: int
    timezone: str | None = None


class Backtest(Answer):
    metrics: Json
    series_rows: Records = Field(alias="series", repr=False)
    window_columns: Records = Field(alias="windows", repr=False)

    @cached_property
    def series(self) -> "pd.DataFrame":
        return frames.to_frame(self.series_rows)

    @cached_property
    def windows(self) -> "pd.DataFrame":
        return frames.to_frame(frames.stack(self.window_columns), self.timezone, times=("cutoff", "ds"))


class Outputs(Answer):
    """A sequence model's answer."""

    times: list[str | int] | None = Field(None, alias="ds", repr=False)
    output_columns: Columns | None = Field(None, alias="outputs", repr=False)
    probabilities: dict[str, Columns] | None = Field(None, repr=False)

    @cached_property
    def outputs(self) -> "pd.DataFrame":
        ids = {"unique_id": ids} if (ids := getattr(self, "unique_id", None)) else {}
        return frames.to_frame(ids | {"ds": self.times or []} | (self.output_columns or {}), self.timezone)


class Prediction(Outputs):
    hidden_states: SkipValidation[list[list[float]] | None] = Field(repr=False)
    state: list[float | None] | None = Field(repr=False)


class Forecast(Outputs):
    """A session's answer: `forecast` from a forecaster, `outputs` from a sequence model."""

    session: str
    cutoff: Ds | None
    warming_up: bool | None = None
    missing_future: dict[str, list[Ds]] | None = None
    forecast_columns: Columns | None = Field(None, alias="forecast", repr=False)

    @cached_property
    def forecast(self) -> "pd.DataFrame":
        """Empty until the session has a reading."""
        return frames.to_frame(self.forecast_columns or {"ds": [], "yhat": []}, self.timezone)


class Counts(Reply):
    accepted: int
    duplicates: int
    late: int
    replaced: int
    too_old: int
    skipped: int


class Observed(Counts, Forecast):
    anomaly: bool
    anomaly_score: float | None
    anomalies: list[Ds]


class Event(Forecast):
    id: int
    observation_columns: Columns = Field(alias="observations", repr=False)

    @cached_property
    def observations(self) -> "pd.DataFrame":
        """The readings logged since the event before."""
        return frames.to_frame(self.observation_columns, self.timezone)


class Partial(Reply):
    """The reply to a call whose rows succeed or fail alone."""

    errors: int

    def raise_for_errors(self) -> None:
        if self.errors:
            place, failed = self._first_failure()
            raise RowsRejected(
                f"{self.errors:,} of the rows failed, and any others were taken. "
                f"The first is {place}, session {failed['session']!r}: {failed['error']['detail']}",
                self,
            )

    def _first_failure(self) -> tuple[str, Json]:
        raise NotImplementedError


class FileObserved(Counts, Reported, Partial):
    future: int
    failures: Records = Field(repr=False)

    def _first_failure(self) -> tuple[str, Json]:
        return f"at {self.failures[0]['ds']}", self.failures[0]


class Bulk(Partial):
    rows: Records = Field(alias="results", repr=False)

    def _first_failure(self) -> tuple[str, Json]:
        return next((f"row {place:,}", row) for place, row in enumerate(self.rows, 1) if row["status"] == "error")

    def _results(self, names: Iterable[str]) -> "pd.DataFrame":
        faults = {
            name: [row["error"][field] if row.get("error") else None for row in self.rows]
            for name, field in (("code", "code"), ("error", "detail"))
        }
        table = {name: [row.get(name) for row in self.rows] for name in names}
        return frames.to_frame(table | faults).astype(dict.fromkeys(faults, "str"))


class Opened(Bulk):
    opened: int
    existing: int

    @cached_property
    def results(self) -> "pd.DataFrame":
        return self._results(["session", "unique_id", "status"])


class BulkObserved(Counts, Bulk):
    replies: Records = Field(alias="forecasts", repr=False)

    @cached_property
    def results(self) -> "pd.DataFrame":
        """One row for each that was sent, in that order."""
        results = self._results(["session", "status", "anomaly_score", "anomaly"])
        return results.assign(anomaly=results["anomaly"].eq(True))

    @cached_property
    def forecasts(self) -> "pd.DataFrame":
        """Every session's forecast after its last row, where forecasts were asked for."""
        tables = [{"session": reply["session"]} | reply["forecast"] for reply in self.replies if reply.get("forecast")]
        zones = {reply.get("timezone") for reply in self.replies}
        return frames.to_frame(frames.stack(tables), zones.pop() if len(zones) == 1 else None)
