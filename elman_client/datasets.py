"""`client.datasets`"""

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any, Literal, TypedDict, Unpack

from elman_client import files, frames
from elman_client.models import model_path
from elman_client.replies import Appended, Dataset, Erased, Page, reported
from elman_client.transport import Transport, segment

if TYPE_CHECKING:
    import pandas as pd

OnConflict = Literal["error", "replace"]


class Selection(TypedDict, total=False):
    unique_id: str | Iterable[str] | None
    column: str | Iterable[str] | None
    start: frames.Time | None
    end: frames.Time | None
    last: int | None
    points: int | None
    raw: bool | None


class Datasets:
    def __init__(self, transport: Transport) -> None:
        self._api = transport

    def upload(self, name: str, data: files.Source, **options: Any) -> Dataset:
        """Upload a DataFrame or a file. The options are those of `POST /v1/datasets`, such as `time_col`."""
        return reported(Dataset, self._api.upload("/v1/datasets", data, {"name": name, **options}))

    def append(self, name: str, data: files.Source, *, on_conflict: OnConflict = "error", **options: Any) -> Appended:
        """Add rows. Those that are stored already count as duplicates."""
        query = {"on_conflict": on_conflict, **options}
        return reported(Appended, self._api.upload(f"{_path(name)}/rows", data, query, repeatable=True))

    def get(self, name: str) -> Dataset:
        return Dataset.model_validate(self._api.call("GET", _path(name)))

    def list(self, *, limit: int | None = None) -> Page[Dataset]:
        return self._api.page(Dataset, "/v1/datasets", limit)

    def series(self, name: str, *, search: str | None = None, limit: int | None = None) -> "pd.DataFrame":
        """Each series' `unique_id`, `start`, `end` and `rows`."""
        rows, total = self._api.rows(f"{_path(name)}/series", limit, search=search)
        frame = frames.to_frame(rows, self.get(name).timezone, times=("start", "end"))
        frame.attrs["total"] = total
        return frame

    def rows(self, name: str, **selection: Unpack[Selection]) -> "pd.DataFrame":
        """The data as it was understood: `unique_id`, `ds` and the value columns."""
        return frames.from_parquet(self._api.read("GET", f"{_path(name)}/rows", {"format": "parquet", **selection}))

    def download(self, name: str, file: files.Target, **selection: Unpack[Selection]) -> None:
        """Write the rows as CSV that is safe to open in a spreadsheet."""
        self._api.save(file, "GET", f"{_path(name)}/rows", {"format": "csv", **selection})

    def from_sessions(self, name: str, *, model: str, prefix: str = "") -> Dataset:
        """Make a dataset of all that a model's sessions have seen, to retrain on."""
        body = {"name": name, "prefix": prefix}
        return Dataset.model_validate(self._api.call("POST", f"{model_path(model)}/datasets", body=body))

    def delete(self, name: str) -> None:
        self._api.call("DELETE", _path(name))

    def erase_series(self, unique_id: str) -> Erased:
        """Erase a series from every dataset, session and table of metrics."""
        return Erased.model_validate(self._api.call("DELETE", f"/v1/series/{segment(unique_id, slashes=True)}"))


def _path(name: str) -> str:
    return f"/v1/datasets/{segment(name)}"
