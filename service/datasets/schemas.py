"""Requests and replies for datasets."""

from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field

from service.datasets.numbers import Mark
from service.datasets.report import Report
from service.datasets.rules import Aggregate
from service.web.schemas import Label, Moment, Name, Paging, Strict

Ds = str | int
Labels = Annotated[list[Label], Field(max_length=100)]
Word = Annotated[str, Field(min_length=1, max_length=100, pattern=r"^[^\x00]*$")]


class FileOptions(Strict):
    """How to take a file apart. Each is inferred where it is left out."""

    time_col: Labels = Field([], description="The column of times, or each of its parts. `none`: rows in order.")
    id_col: Labels = Field(
        [], description="The column that tells series apart, or each of several. `none`: one series."
    )
    skip_col: Labels = Field([], description="Columns to leave out.")
    layout: Literal["long", "wide", "transposed"] | None = Field(
        None, description="`long`: a row per reading. `wide`: a column per series. `transposed`: times in the header."
    )
    time_format: Word | None = Field(
        None, description="A `strptime` format, or `epoch_s`, `epoch_ms`, `epoch_us`, `epoch_ns`, `excel` or `steps`."
    )
    dayfirst: bool | None = Field(None, description="Whether 03/04/2024 is in April.")
    decimal: Mark | None = Field(None, description="The decimal mark.")
    na_values: list[Word] = Field([], max_length=100, description="More codes for a missing value, such as `-200`.")
    agg: Aggregate | None = Field(None, description="How to merge the readings of one step.")
    encoding: Word | None = Field(None, description="The text encoding, such as `cp1252`.")
    separator: Word | None = Field(None, description="One character, `tab` or `space`.")
    header_row: int | None = Field(None, ge=0, le=1000, description="The line that names the columns. 0: none does.")
    sheet: Label | None = Field(None, description="A workbook's sheet, by name or by number from 1.")
    dry_run: bool = Field(False, description="Answer with the report and a preview, and store nothing.")


class UploadOptions(FileOptions):
    name: Name = Field(description="The new dataset's name.", examples=["load"])
    freq: Word | None = Field(None, description="The step, such as `15min`, `h`, `D`, `B`, `W` or `MS`.")
    timezone: Word | None = Field(None, description="The zone of local times, such as `Europe/Berlin`.")
    text_col: Labels = Field([], description="Columns to read as categories, even where they hold numbers.")
    cumulative: Labels = Field(
        [], description="Columns that are running totals, or `true` for every column of numbers."
    )


class AppendOptions(FileOptions):
    add_col: Labels = Field([], description="Columns that the dataset lacks so far, such as the temperature.")
    on_conflict: Literal["error", "replace"] = Field("error", description="What to do about a changed value.")


_EXAMPLE: dict[str, Any] = {
    "name": "load",
    "revision": 1,
    "freq": "h",
    "timezone": None,
    "n_series": 1,
    "rows": 3,
    "start": "2026-03-01T00:00:00",
    "end": "2026-03-01T02:00:00",
    "columns": ["y"],
    "categories": {},
    "counters": [],
    "created_at": "2026-03-01T09:30:00Z",
    "report": {"format": "csv", "time_columns": ["ds"], "id_columns": ["unique_id"], "rows_read": 3, "notes": []},
}


def _example(example: dict[str, Any]) -> ConfigDict:
    return ConfigDict(json_schema_extra={"examples": [example]})


class DatasetSummary(BaseModel):
    model_config = _example({key: value for key, value in _EXAMPLE.items() if key not in ("categories", "report")})

    name: str
    revision: int = Field(description="1 after the upload, and one more with each append that changes something.")
    freq: str | None = Field(description="Null for rows without times.")
    timezone: str | None
    n_series: int
    rows: int = Field(description="Steps in all series, gaps included.")
    start: Ds | None
    end: Ds | None
    columns: list[str] = Field(description="The value columns.")
    counters: list[str] = Field(description="The columns that are cumulative counters.")
    created_at: Moment = Field(description="When this revision was made.")


class Dataset(DatasetSummary):
    model_config = _example(_EXAMPLE)

    categories: dict[str, list[str]] = Field(description="The labels of each column of text.")
    report: Report


class Uploaded(Dataset):
    preview: list[dict[str, Any]] | None = Field(None, description="In a dry run, the first rows as understood.")


class Appended(Uploaded):
    model_config = _example(_EXAMPLE | {"revision": 2, "added": 2, "replaced": 0, "duplicates": 0})

    added: int = Field(description="Rows that brought something new.")
    replaced: int = Field(description="Rows that changed a stored value.")
    duplicates: int = Field(description="Rows that were stored already.")


class SeriesQuery(Paging):
    search: str = Field("", max_length=512, pattern=r"^[^\x00]*$", description="Part of an id, in any letter case.")


class SeriesSummary(BaseModel):
    model_config = _example({"unique_id": "meter-7", "start": _EXAMPLE["start"], "end": _EXAMPLE["end"], "rows": 3})

    unique_id: str
    start: Ds
    end: Ds
    rows: int = Field(description="Steps, gaps included.")


class RowsQuery(Strict):
    format: Literal["json", "csv", "parquet"] = Field("json", description="JSON is an object of columns.")
    unique_id: list[Label] = Field([], description="Only these series.")
    column: Labels = Field([], description="Only these value columns.")
    start: Word | None = Field(None, description="The earliest `ds`.")
    end: Word | None = Field(None, description="The latest `ds`.")
    last: int | None = Field(None, ge=1, le=2**31, description="Only so many steps from the end of each series.")
    points: int | None = Field(
        None, ge=4, le=100_000, description="Thin each series to so many rows, keeping the first column's extremes."
    )
    raw: bool = Field(False, description="Give counters as they were read, not as increments.")
