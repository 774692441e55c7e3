"""Requests and replies about models."""

from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, model_validator

from elman_engine.streaming import Column
from service.models.bands import DEFAULT_LEVEL, Bands, Level
from service.web.schemas import MAX_ROWS_PER_REQUEST, NAME_PATTERN, Label, Moment, Name, Paging, Strict

Task = Literal["forecast", "sequence"]
Time = str | int
ModelReference = Annotated[
    str,
    Field(
        max_length=257,
        pattern=rf"^{NAME_PATTERN}(:[0-9]{{1,9}}|@{NAME_PATTERN})?$",
        description="`load:3`, `load@alias`, or `load`, which means `load@champion`.",
        examples=["load"],
    ),
]
Rows = Annotated[
    Annotated[list[dict[str, Any]], Field(max_length=MAX_ROWS_PER_REQUEST)]
    | dict[str, Annotated[list[Any], Field(max_length=MAX_ROWS_PER_REQUEST)]],
    Field(description="A list of rows, or an object of columns, under the names of the training data."),
]


def examples(*values: dict[str, Any]) -> ConfigDict:
    return ConfigDict(json_schema_extra={"examples": [*values]})


class Signature(BaseModel):
    """What a version reads and answers."""

    task: Task
    h: int | None
    columns: tuple[Column, ...]
    outputs: tuple[Column, ...]
    warmup_steps: int


class Lineage(Strict):
    dataset: Label | None = None
    revision: int | None = Field(None, description="The dataset's revision.")
    job: int | None = None
    parent: Label | None = Field(None, description="The version that training started from.")
    seed: int | None = None
    libraries: dict[str, str] = Field({}, description="The version of each library that trained it.")
    imported_from: Label | None = Field(None, description="The version that the file was exported from.")


class Provenance(Strict):
    """How a version came to be. It names no series, and travels in an exported file."""

    settings: dict[str, Any]
    metrics: dict[str, Any]
    lineage: Lineage
    trained_through: Time
    trained_through_clock: int = Field(gt=-(2**62), lt=2**62)


class Version(BaseModel):
    model_config = examples(
        {
            "model": "load",
            "version": 2,
            "task": "forecast",
            "aliases": ["champion"],
            "h": 24,
            "freq": "h",
            "timezone": "Europe/Berlin",
            "columns": ["y", "temperature"],
            "outputs": ["y"],
            "warmup_steps": 48,
            "trained_through": "2026-03-01T09:00:00+01:00",
            "settings": {"h": 24, "hidden_sizes": [64], "seed": 0},
            "metrics": {"mase": 0.71, "coverage": 0.81, "beats_seasonal_naive": True},
            "lineage": {"dataset": "load", "revision": 3, "job": 7, "parent": "load:1", "seed": 0},
            "created_at": "2026-03-01T09:12:00Z",
        }
    )

    model: str
    version: int
    task: Task
    aliases: list[str]
    h: int | None
    freq: str | None
    timezone: str | None
    columns: list[str] = Field(description="The columns that it reads.")
    outputs: list[str] = Field(description="The columns that it forecasts or predicts.")
    warmup_steps: int = Field(description="Steps after which the starting hidden state no longer shows.")
    trained_through: Time = Field(description="The latest row that it, or a version that it started from, has seen.")
    settings: dict[str, Any]
    metrics: dict[str, Any] = Field(description="Scores on held-out rows, beside the baselines.")
    lineage: Lineage
    created_at: Moment


class Model(BaseModel):
    model_config = examples(
        {
            "name": "load",
            "task": "forecast",
            "champion": 2,
            "aliases": {"champion": 2},
            "n_versions": 3,
            "latest": 3,
            "created_at": "2026-02-01T08:00:00Z",
        }
    )

    name: str
    task: Task | None = Field(description="That of the champion, or else of the latest version.")
    champion: int | None
    aliases: dict[str, int]
    n_versions: int
    latest: int | None
    created_at: Moment


class Alias(BaseModel):
    model_config = examples({"model": "load", "alias": "champion", "version": 2})

    model: str
    alias: str
    version: int


class AliasMove(Strict):
    model_config = examples({"version": 2, "reason": "Retrained with February's readings."})

    version: int = Field(ge=1, le=2**31 - 1)
    reason: Label | None = None


class Promotion(BaseModel):
    model_config = examples(
        {
            "alias": "champion",
            "from_version": 1,
            "to_version": 2,
            "rollback": False,
            "reason": "Retrained with February's readings.",
            "by": "key deploy",
            "created_at": "2026-03-01T09:15:00Z",
        }
    )

    alias: str
    from_version: int | None
    to_version: int
    rollback: bool
    reason: str | None
    by: str | None = Field(description="The job or the API key that moved the alias.")
    created_at: Moment


class SeriesMetrics(BaseModel):
    model_config = examples({"unique_id": "meter-7", "n_windows": 24, "mase": 0.68, "mae": 0.21, "coverage": 0.79})

    unique_id: str
    n_windows: int | None = None
    mase: float | None = None
    mae: float | None = None
    rmse: float | None = None
    smape: float | None = None
    pinball: float | None = None
    coverage: float | None = None
    naive_mase: float | None = None
    seasonal_naive_mase: float | None = None
    score: float | None = Field(None, description="The held-out error of a sequence model.")
    note: str | None = Field(None, description="Why the series was left out, or has no MASE.")


class SeriesQuery(Paging):
    sort: Literal[
        "unique_id", "mase", "mae", "rmse", "smape", "pinball", "coverage", "naive_mase", "seasonal_naive_mase", "score"
    ] = "unique_id"
    descending: bool = False


class ForecastQuery(Bands):
    format: Literal["json", "csv"] = "json"


class ForecastRequest(Bands):
    """`level`, `quantiles` and `h` may stand here or in the query. Those given here win."""

    model_config = examples(
        {"dataset": "load"},
        {"history": [{"ds": "2026-03-01T09:00:00", "y": 4.0}, {"ds": "2026-03-01T10:00:00", "y": 4.2}]},
    )

    history: Rows | None = None
    dataset: Name | None = None
    unique_ids: list[Label] | None = Field(
        None, min_length=1, max_length=MAX_ROWS_PER_REQUEST, description="Only these series."
    )
    future: Rows | None = Field(
        None, description="Known-future values by `ds`. A row without `unique_id` applies to every series."
    )

    @model_validator(mode="after")
    def _one_source(self) -> Self:
        if (self.history is None) == (self.dataset is None):
            raise ValueError("Give either history or dataset")
        return self


class ForecastTable(BaseModel):
    model_config = examples(
        {
            "model": "load",
            "version": 2,
            "timezone": None,
            "forecast": {
                "unique_id": ["meter-7"],
                "ds": ["2026-03-01T11:00:00"],
                "yhat": [4.4],
                "lo-80": [3.9],
                "hi-80": [5.0],
            },
            "warnings": [],
        }
    )

    model: str
    version: int
    timezone: str | None
    forecast: dict[str, list[Any]] = Field(description="Columns: `unique_id`, `ds`, `yhat` and the bands.")
    warnings: list[str]


class BacktestRequest(Strict):
    model_config = examples({"dataset": "load-march", "n_windows": 10}, {"unique_id": "meter-7"})

    dataset: Name | None = Field(None, description="By default, the rows that the version's job held out.")
    unique_id: Label | None = Field(None, description="Score this series alone, and return its windows.")
    n_windows: int | None = Field(None, ge=1, le=1000, description="The most forecasts to make for each series.")
    level: Level = DEFAULT_LEVEL


class Backtest(BaseModel):
    model_config = examples(
        {
            "model": "load",
            "version": 2,
            "timezone": None,
            "before_refit": False,
            "metrics": {"mase": 0.68, "coverage": 0.79, "seen_in_training": False, "warnings": []},
            "series": [{"unique_id": "meter-7", "n_windows": 1, "mase": 0.68}],
            "windows": [
                {
                    "cutoff": "2026-03-01T10:00:00",
                    "ds": ["2026-03-01T11:00:00"],
                    "y": [4.5],
                    "yhat": [4.4],
                    "lo-80": [3.9],
                    "hi-80": [5.0],
                }
            ],
        }
    )

    model: str
    version: int
    timezone: str | None
    before_refit: bool = Field(description="Whether this repeats the job's own backtest, with the weights of then.")
    metrics: dict[str, Any]
    series: list[SeriesMetrics]
    windows: list[dict[str, Any]] = Field(description="With `unique_id`: each forecast beside what happened.")


class PredictRequest(Strict):
    model_config = examples({"rows": [{"x": 1}, {"x": 0}], "hidden_states": True})

    rows: Rows
    state: list[float] | None = Field(
        None, max_length=100_000, description="The `state` of an earlier reply, to carry on from it."
    )
    hidden_states: bool = Field(False, description="Return the hidden state after each row.")


class Prediction(BaseModel):
    model_config = examples(
        {
            "model": "valve",
            "version": 1,
            "timezone": None,
            "unique_id": ["series", "series"],
            "ds": [0, 1],
            "outputs": {"y": [0.48, 0.97]},
            "probabilities": {},
            "hidden_states": [[0.76, -0.2], [0.11, 0.53]],
            "state": [0.11, 0.53],
        }
    )

    model: str
    version: int
    timezone: str | None
    unique_id: list[str]
    ds: list[Time]
    outputs: dict[str, list[Any]] = Field(description="A number or a label for each step.")
    probabilities: dict[str, dict[str, list[float | None]]] = Field(description="By class output, then by label.")
    hidden_states: list[list[float | None]] | None
    state: list[float | None] | None = Field(description="The state after the last row, for a single series.")


class Sample(Strict):
    """One series to run a version on. By default, the longest of its training data."""

    rows: Rows | None = None
    dataset: Name | None = None
    unique_id: Label | None = None

    @model_validator(mode="after")
    def _one_source(self) -> Self:
        if self.rows is not None and self.dataset is not None:
            raise ValueError("Give rows or dataset, not both")
        return self


class TraceRequest(Sample):
    model_config = examples({"unique_id": "meter-7", "bptt_steps": 3})

    bptt_steps: int = Field(3, ge=0, le=100, description="Steps to follow the last row's error back.")


class ProfileRequest(Sample):
    model_config = examples({"unique_id": "meter-7", "max_lag": 48})

    max_lag: int = Field(64, ge=0, le=1000)


class MemoryProfile(BaseModel):
    model_config = examples({"model": "load", "version": 2, "profile": [0.021, 0.013, 0.007]})

    model: str
    version: int
    profile: list[float | None] = Field(description="The mean size of a step's error after 0, 1, 2... steps back.")


class TraceQuery(Strict):
    format: Literal["json", "dot"] = "json"


class ExportQuery(Strict):
    format: Literal["safetensors", "onnx", "torch"] = "safetensors"
