"""`client.models`. A reference is `load:3`, `load@alias`, or `load`, which means `load@champion`."""

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any, Literal, TypedDict, Unpack

from elman_client import files, frames
from elman_client.errors import warn
from elman_client.replies import Alias, Backtest, Model, Page, Prediction, Promotion, Scores, Stored, Version, reported
from elman_client.transport import Transport, given, segment

if TYPE_CHECKING:
    import pandas as pd

CHAMPION = "champion"


class Bands(TypedDict, total=False):
    level: float | Sequence[float] | None
    quantiles: float | Sequence[float] | None
    h: int | None


class ForecastOptions(Bands, total=False):
    history: "frames.Rows | None"
    dataset: str | None
    unique_ids: Iterable[str] | None
    future: "frames.Rows | None"


class Models:
    def __init__(self, transport: Transport) -> None:
        self._api = transport

    def forecast(self, reference: str, **options: Unpack[ForecastOptions]) -> "pd.DataFrame":
        """Forecast every series of `history` or of `dataset`. Nothing is stored."""
        query, body = _forecast_request(options)
        reply = self._api.call("POST", f"{model_path(reference)}/forecast", query, body=body, repeatable=True)
        return forecast_table(reply)

    def download_forecast(self, reference: str, file: files.Target, **options: Unpack[ForecastOptions]) -> None:
        """Write that forecast as CSV that is safe to open in a spreadsheet."""
        query, body = _forecast_request(options)
        self._api.save(file, "POST", f"{model_path(reference)}/forecast", query | {"format": "csv"}, body)

    def predict(
        self, reference: str, rows: frames.Rows, *, state: Sequence[Any] | None = None, hidden_states: bool = False
    ) -> Prediction:
        """Run a sequence model over rows of inputs, from the `state` of an earlier reply or from the start."""
        body = {"rows": frames.to_table(rows), "state": state, "hidden_states": hidden_states}
        return Prediction.model_validate(self._ask(f"{model_path(reference)}/predict", body))

    def backtest(
        self,
        reference: str,
        dataset: str | None = None,
        *,
        unique_id: str | None = None,
        n_windows: int | None = None,
        level: float | None = None,
    ) -> Backtest:
        """Score a forecaster on a dataset, by default its own. With `unique_id`, each window comes back too."""
        body = given(dataset=dataset, unique_id=frames.to_id(unique_id), n_windows=n_windows, level=level)
        backtest = Backtest.model_validate(self._ask(f"{model_path(reference)}/backtest", body))
        warn(backtest.metrics.get("warnings", ()))
        return backtest

    def get(self, name: str) -> Model:
        return Model.model_validate(self._api.call("GET", model_path(name)))

    def version(self, reference: str) -> Version:
        return Version.model_validate(self._api.call("GET", self._version_path(reference)))

    def versions(self, name: str, *, limit: int | None = None) -> Page[Version]:
        """Newest first."""
        return self._api.page(Version, f"{model_path(name)}/versions", limit)

    def series(
        self, reference: str, *, sort: str = "unique_id", descending: bool = False, limit: int | None = None
    ) -> "pd.DataFrame":
        """The held-out scores of each series that a version learned from."""
        path = f"{self._version_path(reference)}/series"
        return frames.to_frame(self._api.rows(path, limit, sort=sort, descending=descending)[0])

    def scores(self, name: str) -> Scores:
        """The live error of the model's sessions, beside seasonal naive."""
        return Scores.model_validate(self._api.call("GET", f"{model_path(name)}/scores"))

    def store_future(self, name: str, data: "files.Source | frames.Rows", *, prefix: str = "", **options: Any) -> int:
        """Store known-future values, such as a weather forecast, and return the number of rows.

        A row with a `unique_id` is for the session `prefix + unique_id`, and one without is for all of the model's.
        """
        file = data if files.is_source(data) else frames.to_json(frames.to_rows(data))
        reply = self._api.upload(f"{model_path(name)}/future", file, {"prefix": prefix, **options}, repeatable=True)
        return reported(Stored, reply).stored

    def promote(self, name: str, version: int, *, alias: str = CHAMPION, reason: str | None = None) -> Alias:
        """Point an alias at a version. The sessions that follow the alias switch too."""
        body = {"version": version, "reason": reason}
        return Alias.model_validate(self._api.call("PUT", _alias_path(name, alias), body=body))

    def rollback(self, name: str, *, alias: str = CHAMPION) -> Alias:
        """Undo one promotion."""
        return Alias.model_validate(self._api.call("POST", f"{_alias_path(name, alias)}/rollback"))

    def promotions(self, name: str, *, limit: int | None = None) -> Page[Promotion]:
        """Newest first."""
        return self._api.page(Promotion, f"{model_path(name)}/promotions", limit)

    def export(
        self, reference: str, file: files.Target, *, format: Literal["safetensors", "onnx", "torch"] = "safetensors"
    ) -> None:
        self._api.save(file, "GET", f"{self._version_path(reference)}/export", {"format": format})

    def import_version(self, name: str, file: files.Source) -> Version:
        """Add an exported safetensors file as the model's next version."""
        return Version.model_validate(self._api.upload(f"{model_path(name)}/versions", file))

    def weights(self, reference: str) -> dict[str, Any]:
        return self._api.call("GET", f"{self._version_path(reference)}/weights")

    def trace(self, reference: str, rows: "frames.Rows | None" = None, **options: Any) -> dict[str, Any]:
        """One step's error, followed back through the network, as a tree."""
        return self._ask(f"{self._version_path(reference)}/trace", {"rows": frames.to_table(rows), **options})

    def memory_profile(self, reference: str, rows: "frames.Rows | None" = None, **options: Any) -> list[float | None]:
        """The mean size of a step's error after 0, 1, 2... steps back."""
        body = {"rows": frames.to_table(rows), **options}
        return self._ask(f"{self._version_path(reference)}/memory-profile", body)["profile"]

    def delete(self, target: str) -> None:
        """Delete the model `load` with all its versions, the version `load:3`, or only the alias `load@staging`."""
        name, is_alias, alias = target.partition("@")
        path = _alias_path(name, alias) if is_alias else self._version_path(name) if ":" in name else model_path(name)
        self._api.call("DELETE", path)

    def list(self, *, limit: int | None = None) -> Page[Model]:
        return self._api.page(Model, "/v1/models", limit)

    def _ask(self, path: str, body: dict[str, Any]) -> Any:
        return self._api.call("POST", path, body=body, repeatable=True)

    def _version_path(self, reference: str) -> str:
        name, is_numbered, number = reference.partition(":")
        if not is_numbered:
            name, is_alias, alias = reference.partition("@")
            number = self._api.call("GET", _alias_path(name, alias if is_alias else CHAMPION))["version"]
        return f"{model_path(name)}/versions/{segment(number)}"


def forecast_table(reply: dict[str, Any]) -> "pd.DataFrame":
    """The reply's other fields, such as `version`, become the table's `attrs`."""
    warn(reply.pop("warnings"))
    frame = frames.to_frame(reply.pop("forecast"), reply.get("timezone"))
    frame.attrs.update(reply)
    return frame


def model_path(name: str) -> str:
    return f"/v1/models/{segment(name)}"


def _alias_path(name: str, alias: str) -> str:
    return f"{model_path(name)}/aliases/{segment(alias)}"


def _forecast_request(options: ForecastOptions) -> tuple[dict[str, Any], dict[str, Any]]:
    query: dict[str, Any] = dict(options)
    body = given(
        dataset=query.pop("dataset", None),
        unique_ids=frames.to_ids(query.pop("unique_ids", None)),
        history=frames.to_table(query.pop("history", None)),
        future=frames.to_table(query.pop("future", None)),
    )
    return query, body
