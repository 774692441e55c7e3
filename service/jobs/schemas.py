"""Requests and replies about jobs."""

from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, Discriminator, Field, Tag, model_validator

from elman_engine.forecast.settings import ForecastSettings
from elman_engine.sequence.settings import SequenceSettings
from service.jobs import spellings
from service.models.schemas import ModelReference, Task, examples
from service.web.schemas import Label, Moment, Name, Paging, Strict

MAX_TRIALS = 500
SETTINGS: dict[Task, type[ForecastSettings | SequenceSettings]] = {
    "forecast": ForecastSettings,
    "sequence": SequenceSettings,
}

Status = Literal["queued", "running", "succeeded", "failed", "cancelled"]
Promote = bool | Literal["if_better"]
Columns = Annotated[list[Label], Field(max_length=4096)]


class Range(Strict):
    """Whole numbers, where the setting takes only those."""

    low: float = Field(ge=-1e12, le=1e12)
    high: float = Field(ge=-1e12, le=1e12)
    log: bool = False

    @model_validator(mode="after")
    def _ordered(self) -> Self:
        if self.low > self.high or (self.log and self.low <= 0):
            raise ValueError("low must not exceed high, and must be above 0 where log is set")
        return self


class Search(Strict):
    trials: int = Field(20, ge=1, le=MAX_TRIALS, description="The most settings to try.")
    space: dict[Label, Range | Annotated[list[Any], Field(min_length=1, max_length=100)]] | None = Field(
        None, min_length=1, description="For each setting to vary, a range or a list of choices."
    )


class JobFields(Strict):
    """What a request holds besides the columns and the engine's settings."""

    dataset: Name
    model: Name = Field(description="The model to add a version to. It is created if it is new.")
    last_steps: int | None = Field(None, ge=1, le=2**31, description="Read only this many of each series' latest rows.")
    search: Search | None = Field(None, description="Try many settings, and publish the best.")
    init_from: ModelReference | None = Field(None, description="Start from the weights and settings of this version.")
    promote: Promote = Field(False, description="Whether the new version becomes the champion.")


class ForecastColumns(Strict):
    target_col: Label | None = Field(None, description="By default `y`, or else the only other value column.")
    hist_exog_list: Columns = Field([], description="Covariates that are known up to the present.")
    futr_exog_list: Columns = Field([], description="Covariates that are known in advance.")
    stat_exog_list: Columns = Field([], description="Covariates that are constant within a series.")


class SequenceColumns(Strict):
    input_cols: Columns = Field([], description="The columns to read. Required without `init_from`.")
    output_cols: Columns = Field([], description="The columns to learn. Required without `init_from`.")


class ForecastJob(ForecastSettings, ForecastColumns, JobFields):
    model_config = examples({"dataset": "load", "model": "load", "h": 24})

    task: Literal["forecast"] = "forecast"
    h: int | None = Field(None, description="Steps to forecast. Required without `init_from`.")  # type: ignore[assignment]

    @model_validator(mode="before")
    @classmethod
    def _respelled(cls, body: Any) -> Any:
        return spellings.forecast(body) if isinstance(body, dict) else body


class SequenceJob(SequenceSettings, SequenceColumns, JobFields):
    model_config = examples(
        {"dataset": "rig", "model": "valve", "task": "sequence", "input_cols": ["x"], "output_cols": ["y"]}
    )

    task: Literal["sequence"]

    @model_validator(mode="before")
    @classmethod
    def _respelled(cls, body: Any) -> Any:
        return spellings.sequence(body) if isinstance(body, dict) else body


def _task(body: Any) -> Any:
    return "sequence" if isinstance(body, dict) and body.get("task") == "sequence" else "forecast"


JobRequest = Annotated[
    Annotated[ForecastJob, Tag("forecast")] | Annotated[SequenceJob, Tag("sequence")], Discriminator(_task)
]


class Plan(BaseModel):
    """A request, checked against its dataset and settled. It is stored, so a field that is added needs a default."""

    task: Task
    columns: dict[str, Any]  # the fields of ForecastColumns or SequenceColumns
    settings: dict[str, Any]  # only those that were given, since the engine infers the others
    unused_columns: list[str]
    last_steps: int | None
    search: Search | None
    init_from: str | None
    promote: Promote
    # For `if_better`: the clock of the latest row that the champion or the parent had seen at submission.
    seen_through: int | None


class Progress(BaseModel):
    step: int = Field(0, description="Updates made or, for a search, trials finished.")
    max_steps: int | None = Field(None, description="The most that `step` can still reach.")
    phase: str | None = None
    loss: float | None = None
    validation_loss: float | None = None


class Verdict(BaseModel):
    promoted: bool
    reason: str
    champion_score: float | None = None
    challenger_score: float | None = None


class Job(BaseModel):
    model_config = examples(
        {
            "id": 7,
            "status": "succeeded",
            "task": "forecast",
            "dataset": "load",
            "model": "load",
            "settings": {"target_col": "y", "h": 24, "hidden_sizes": [64], "seed": 0},
            "progress": {"step": 1200, "max_steps": 1200, "phase": "refit", "loss": 0.11, "validation_loss": 0.12},
            "error": None,
            "version": 1,
            "champion": True,
            "promotion": {"promoted": True, "reason": "It is the model's first version."},
            "metrics": {"mase": 0.71, "coverage": 0.81, "beats_seasonal_naive": True},
            "unused_columns": ["temperature"],
            "warnings": [],
            "created_at": "2026-03-01T09:12:00Z",
            "started_at": "2026-03-01T09:12:00Z",
            "finished_at": "2026-03-01T09:12:02Z",
        }
    )

    id: int
    status: Status
    task: Task
    dataset: str
    model: str
    settings: dict[str, Any] = Field(description="As requested and, once it has succeeded, every value that it used.")
    progress: Progress
    error: str | None
    version: int | None
    champion: bool | None = Field(description="Whether its version is the champion now.")
    promotion: Verdict | None = Field(description="Whether it made its version the champion, and why.")
    metrics: dict[str, Any] | None = Field(description="Scores on held-out rows, beside the baselines.")
    unused_columns: list[str]
    warnings: list[str]
    created_at: Moment
    started_at: Moment | None
    finished_at: Moment | None


class JobQuery(Paging):
    status: Status | None = None
    model: Name | None = None
    dataset: Name | None = None


class StepMetrics(BaseModel):
    model_config = examples({"step": 25, "phase": "train", "loss": 0.19, "validation_loss": 0.21})

    step: int
    phase: str
    loss: float | None
    validation_loss: float | None


class MetricsQuery(Paging):
    limit: int = Field(10_000, ge=1, le=10_000)
    after: int = Field(0, ge=0, le=2**62, description="Only the steps after this one.")


class Trial(BaseModel):
    model_config = examples(
        {
            "id": 9,
            "number": 2,
            "status": "succeeded",
            "settings": {"learning_rate": 0.005},
            "score": 0.69,
            "error": None,
        }
    )

    id: int = Field(description="The trial's own job, which has its metrics.")
    number: int
    status: Status
    settings: dict[str, Any] = Field(description="Those that it changed.")
    score: float | None = Field(description="The held-out error. Lower is better.")
    error: str | None
