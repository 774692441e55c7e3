"""Requests and replies for sessions."""

from typing import Annotated, Any, Literal, TypeGuard

from pydantic import AfterValidator, BaseModel, ConfigDict, Field

from service.datasets.report import Report
from service.datasets.schemas import FileOptions
from service.models.bands import Bands
from service.models.schemas import ForecastQuery, ModelReference
from service.web.problems import Problem
from service.web.schemas import MAX_ROWS_PER_REQUEST, Label, Moment, Name, Paging, Strict

MAX_SESSIONS_PER_REQUEST = 200_000
MAX_HISTORY_ROWS = 1_000_000
_ROUTE_ENDINGS = ("/observations", "/forecast", "/future", "/history", "/events", "/reset")

Row = dict[str, Any]
Rows = Annotated[list[Row], Field(max_length=MAX_ROWS_PER_REQUEST)]
Ds = str | int
Table = dict[str, list[Any]]
Prefix = Annotated[str, Field(max_length=128, pattern=r"^[^\x00]*$")]
OnConflict = Annotated[Literal["error", "replace"], Field(description="What to do with a changed value.")]


def is_session_id(value: object) -> TypeGuard[str]:
    return isinstance(value, str) and "\x00" not in value


def addressable(name: str) -> str:
    """An id may hold slashes, so long as a URL can still reach it."""
    if name.endswith(_ROUTE_ENDINGS) or {".", ".."} & set(name.split("/")) or not name.isprintable():
        raise ValueError(
            f"The id {name!r} could not be reached by URL: an id is printable, has no '.' or '..' between "
            f"slashes, and does not end in {', '.join(_ROUTE_ENDINGS)}"
        )
    return name


SessionId = Annotated[Label, AfterValidator(addressable)]


EXAMPLE_FORECAST = {
    "session": "meter-7",
    "model": "load",
    "version": 1,
    "cutoff": "2026-03-01T10:00:00",
    "forecast": {"ds": ["2026-03-01T11:00:00"], "yhat": [4.4], "lo-80": [3.9], "hi-80": [5.0]},
    "warming_up": False,
}
EXAMPLE_READINGS = {"ds": ["2026-03-01T10:00:00"], "anomaly_score": [0.4], "anomaly": [False], "y": [4.2]}
_SCORES = {"scored": 240, "mae": 0.3, "seasonal_naive_mae": 0.5, "relative_mae": 0.6, "coverage": 0.81, "anomalies": 0}
_COUNTS = {"accepted": 1, "duplicates": 0, "late": 0, "replaced": 0, "too_old": 0, "skipped": 0}


def _examples(*examples: Any) -> ConfigDict:
    return ConfigDict(json_schema_extra={"examples": list(examples)})


class Opening(Strict):
    model_config = _examples({"model": "load", "unique_id": "meter-7"})

    model: ModelReference = Field(description="`load` and `load@alias` follow promotions; `load:3` stays.")
    unique_id: Label | None = Field(None, description="The series to continue. With `history`, only its name.")
    dataset: Name | None = Field(None, description="Where that series is. By default, in the training data.")
    history: Rows | Table | None = Field(None, description="Rows to start from, in place of a dataset's.")


class BulkOpening(Strict):
    model_config = _examples({"model": "load"}, {"model": "load", "unique_ids": ["meter-7"], "prefix": "north/"})

    model: ModelReference
    unique_ids: list[Label] | None = Field(
        None, max_length=MAX_SESSIONS_PER_REQUEST, description="By default, every series."
    )
    prefix: Prefix = Field("", description="A session's id is this + its series'.")
    dataset: Name | None = Field(None, description="Where the series are. By default, in the training data.")


class OpeningResult(BaseModel):
    session: str
    unique_id: str
    status: Literal["opened", "existing", "error"]
    error: Problem | None = None


class Opened(BaseModel):
    model_config = _examples(
        {
            "opened": 1,
            "existing": 0,
            "errors": 0,
            "results": [{"session": "meter-7", "unique_id": "meter-7", "status": "opened"}],
        }
    )

    opened: int
    existing: int
    errors: int
    results: list[OpeningResult]


class LiveScores(BaseModel):
    """One-step errors, as running means over about the last 100 scored readings of a session."""

    scored: int
    mae: float | None
    seasonal_naive_mae: float | None
    relative_mae: float | None = Field(description="`mae` over `seasonal_naive_mae`. Below 1 beats seasonal naive.")
    coverage: float | None = Field(description="The share of readings inside the 80% band.")
    anomalies: int


class Session(BaseModel):
    model_config = _examples(
        {"session": "meter-7", "unique_id": "meter-7", "model": "load", "alias": "champion", "version": 1}
        | {"freq": "h", "columns": ["y"], "cutoff": "2026-03-01T10:00:00", "logged": 240, "scores": _SCORES}
        | {"created_at": "2026-02-19T10:05:00Z", "active_at": "2026-03-01T10:00:02Z"}
    )

    session: str
    unique_id: str
    model: str
    alias: str | None = Field(description="The alias that it follows, or null where it stays on one version.")
    version: int
    freq: str | None
    timezone: str | None
    columns: list[str] = Field(description="What an observation may hold beside `ds`.")
    cutoff: Ds | None = Field(description="The time of the latest step.")
    logged: int = Field(description="Readings and corrections logged since it was opened.")
    scores: LiveScores
    created_at: Moment
    active_at: Moment = Field(description="When it last logged a reading, or was opened.")
    anomaly_at: Moment | None = Field(description="When it last flagged a reading.")


class ModelScores(LiveScores):
    """The mean over a model's sessions, each counted once. `scored` and `anomalies` are sums."""

    model_config = _examples(_SCORES | {"model": "load", "sessions": 1})

    model: str
    sessions: int


class SessionQuery(Paging):
    model: Name | None = None
    search: Label | None = Field(None, description="Text that the id contains.")
    sort: Literal["id", "error", "anomaly", "silence"] = Field(
        "id", description="Worst `relative_mae` first, latest anomaly first, or longest silent first."
    )


class FleetQuery(Strict):
    prefix: Prefix = Field("", description="Only the sessions whose id starts with this.")


class FleetForecastQuery(ForecastQuery, FleetQuery):
    pass


class FileQuery(FileOptions):
    prefix: Prefix = Field("", description="A row's session is this + its id.")


class ObserveFileQuery(FileQuery):
    session: Label | None = Field(None, description="The session for a file of one series.")
    on_conflict: OnConflict = "error"


class RewindQuery(Strict):
    start: Label = Field(description="The first `ds` to delete.", examples=["2026-03-01T10:00:00"])


class HistoryQuery(Strict):
    start: Label | None = Field(None, description="The first `ds` to return.")
    end: Label | None = Field(None, description="The last `ds` to return.")
    last: int = Field(10_000, ge=1, le=MAX_HISTORY_ROWS, description="The most steps, counted back from `end`.")
    raw: bool = Field(False, description="Counters as they were sent, in place of their increments.")


class History(BaseModel):
    model_config = _examples({"session": "meter-7", "history": EXAMPLE_READINGS})

    session: str
    timezone: str | None
    history: Table = Field(description="`ds`, `anomaly_score`, `anomaly` and the value columns.")


class Observations(Strict):
    model_config = _examples({"observations": [{"ds": "2026-03-01T10:00:00", "y": 4.2}]})

    observations: Rows


class BulkObservations(Strict):
    model_config = _examples({"observations": [{"session": "meter-7", "ds": "2026-03-01T10:00:00", "y": 4.2}]})

    observations: Rows


class ObserveQuery(Bands):
    on_conflict: OnConflict = "error"


class BulkQuery(ObserveQuery):
    forecast: bool | None = Field(None, description="Return forecasts. Implied by `level`, `quantiles` or `h`.")


class Message(BulkQuery):
    """A message on the WebSocket. Without `session`, each row names its own."""

    id: str | int | None = None
    session: Label | None = None
    observations: Rows = Field(default_factory=list)


class FutureValues(Strict):
    model_config = _examples({"future": [{"ds": "2026-03-01T11:00:00", "temperature": 7.5}]})

    future: Rows


class Stored(BaseModel):
    model_config = _examples({"stored": 24})

    stored: int = Field(description="The number of rows.")


class FileStored(Stored):
    model_config = _examples({"stored": 24, "report": {"format": "csv"}})

    report: Report


class Closed(BaseModel):
    model_config = _examples({"closed": 2000})

    closed: int


class FleetForecast(BaseModel):
    model_config = _examples(
        {"model": "load", "timezone": None, "warnings": []}
        | {"forecast": {"session": ["meter-7"], "ds": ["2026-03-01T11:00:00"], "yhat": [4.4]}}
    )

    model: str
    timezone: str | None
    forecast: Table = Field(description="Columns: `session`, `ds`, `yhat` and the bands.")
    warnings: list[str]


class Forecast(BaseModel):
    model_config = _examples(EXAMPLE_FORECAST)

    session: str
    model: str
    version: int
    cutoff: Ds | None
    timezone: str | None
    forecast: Table | None = Field(None, description="Null until the session has a reading.")
    warming_up: bool | None = Field(None, description="The session has seen too little for full accuracy.")
    missing_future: dict[str, list[Ds]] | None = Field(None, description="Known-future values that were not there.")
    ds: list[Ds] | None = Field(None, description="Sequence task: the readings that `outputs` answers.")
    outputs: Table | None = Field(None, description="Sequence task: a number or a label for each reading.")
    probabilities: dict[str, Table] | None = Field(None, description="Sequence task: by column, then by class.")


class Counts(BaseModel):
    accepted: int = Field(description="Readings logged, the late, replaced and too old among them.")
    duplicates: int
    late: int
    replaced: int
    too_old: int = Field(description="Logged, but too old to change a forecast.")
    skipped: int = Field(description="Steps passed as missing.")


class Observed(Counts, Forecast):
    model_config = _examples(EXAMPLE_FORECAST | _COUNTS | {"anomaly_score": 0.4, "anomaly": False, "anomalies": []})

    anomaly_score: float | None = Field(description="The highest among these readings.")
    anomaly: bool
    anomalies: list[Ds] = Field(description="The readings that were flagged.")


class RowResult(BaseModel):
    session: str | None
    status: Literal["accepted", "duplicate", "late", "replaced", "too_old", "error"]
    ds: Ds | None = None
    skipped: int | None = None
    anomaly_score: float | None = None
    anomaly: bool | None = None
    error: Problem | None = None


class BulkObserved(Counts):
    model_config = _examples(
        _COUNTS | {"errors": 0, "results": [{"session": "meter-7", "status": "accepted"}], "forecasts": []}
    )

    errors: int
    results: list[RowResult] = Field(description="One for each row, in the order sent.")
    forecasts: list[Forecast] = Field(description="One for each session, where forecasts were asked for.")


class Failure(BaseModel):
    session: str
    ds: Ds
    error: Problem


class FileObserved(Counts):
    model_config = _examples(_COUNTS | {"errors": 0, "failures": [], "future": 0, "report": {"format": "csv"}})

    errors: int = Field(description="Rows that failed.")
    failures: list[Failure] = Field(description="A session's first failed row, for up to 100 sessions.")
    future: int = Field(description="Last rows that were stored as future values.")
    report: Report


class Harvest(FleetQuery):
    model_config = _examples({"name": "load-march"})

    name: Name = Field(description="The name of the new dataset.")
    last_steps: int | None = Field(None, ge=1, le=10**9, description="Only so many of each session's last steps.")


class TrainedOn(BaseModel):
    model: str
    version: int


class Erased(BaseModel):
    model_config = _examples(
        {
            "unique_id": "meter-7",
            "datasets": ["load"],
            "sessions": ["meter-7"],
            "versions": [{"model": "load", "version": 1}],
        }
    )

    unique_id: str
    datasets: list[str] = Field(description="The datasets that held it.")
    sessions: list[str] = Field(description="The sessions that were closed.")
    versions: list[TrainedOn] = Field(description="Trained on it. They hold none of its values, and are kept.")
