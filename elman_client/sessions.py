"""`client.sessions`"""

from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import closing
from typing import TYPE_CHECKING, Any, Literal, Unpack

from elman_client import files, frames, streams
from elman_client.datasets import OnConflict
from elman_client.errors import BadArgument, TooLarge
from elman_client.models import Bands, forecast_table, model_path
from elman_client.replies import (
    BulkObserved,
    Counts,
    Event,
    FileObserved,
    Forecast,
    Observed,
    Opened,
    Page,
    Session,
    reported,
)
from elman_client.transport import Transport, given, segment

if TYPE_CHECKING:
    import pandas as pd

Order = Literal["id", "error", "anomaly", "silence"]

# Well under the service's 100,000 rows, so that other callers are not kept waiting behind one request.
ROWS_PER_REQUEST = 20_000
_ROUTE_ENDINGS = ("/observations", "/forecast", "/future", "/history", "/events", "/reset")


class Sessions:
    def __init__(self, transport: Transport) -> None:
        self._api = transport

    def open(
        self,
        session: str,
        *,
        model: str,
        unique_id: str | None = None,
        dataset: str | None = None,
        history: "frames.Rows | None" = None,
    ) -> Session:
        """Continue the series `unique_id`, start from `history`, or start from nothing. Repeating it is harmless."""
        body = given(model=model, unique_id=frames.to_id(unique_id), dataset=dataset, history=frames.to_table(history))
        return Session.model_validate(self._api.call("PUT", _path(session), body=body))

    def open_many(
        self,
        model: str,
        unique_ids: Iterable[str] | None = None,
        *,
        prefix: str = "",
        dataset: str | None = None,
        check: bool = True,
    ) -> Opened:
        """Open a session named `prefix + unique_id` for these series, or for all. `check` raises if any failed."""
        body = given(model=model, unique_ids=frames.to_ids(unique_ids), prefix=prefix, dataset=dataset)
        opened = Opened.model_validate(self._api.call("POST", "/v1/sessions", body=body, repeatable=True))
        if check:
            opened.raise_for_errors()
        return opened

    def observe(
        self, session: str, rows: frames.Rows, *, on_conflict: OnConflict = "error", **bands: Unpack[Bands]
    ) -> Observed:
        """Log one reading or several, all or none, and return the new forecast."""
        path, query = f"{_path(session)}/observations", {"on_conflict": on_conflict, **bands}
        body = {"observations": _readings(rows)}
        return Observed.model_validate(self._api.call("POST", path, query, body=body, repeatable=True))

    def observe_many(
        self,
        rows: frames.Rows,
        *,
        prefix: str = "",
        forecast: bool | None = None,
        on_conflict: OnConflict = "error",
        check: bool = True,
        **bands: Unpack[Bands],
    ) -> BulkObserved:
        """Log any number of rows, each for the session named by its `session`, or else by `prefix + unique_id`.

        A bad row fails alone. `check` raises, after all rows were sent, if any failed.
        """
        readings = _addressed(_readings(rows), prefix)
        query = {"forecast": forecast, "on_conflict": on_conflict, **bands}
        totals = Counter(dict.fromkeys([*Counts.model_fields, "errors"], 0))
        results: list[dict[str, Any]] = []
        latest: dict[str, Any] = {}
        # A session's rows go together, so that none is late for being in a later part, and it is rebuilt once.
        order = sorted(range(len(readings)), key=lambda place: readings[place]["session"])
        for reply in self._send_in_parts([readings[place] for place in order], query):
            results += reply.pop("results")
            latest |= {one["session"]: one for one in reply.pop("forecasts")}
            totals.update({name: reply[name] for name in totals})
        results = [results[sent] for sent in sorted(range(len(order)), key=order.__getitem__)]
        observed = BulkObserved.model_validate({**totals, "results": results, "forecasts": [*latest.values()]})
        if check:
            observed.raise_for_errors()
        return observed

    def observe_file(
        self,
        model: str,
        data: files.Source,
        *,
        prefix: str = "",
        session: str | None = None,
        on_conflict: OnConflict = "error",
        check: bool = True,
        **options: Any,
    ) -> FileObserved:
        """Log a file or a DataFrame, read as `datasets.append` reads it, to the sessions `prefix + unique_id`.

        `session` takes a file that has no ids. `check` raises if any row failed.
        """
        query = {"prefix": prefix, "session": session, "on_conflict": on_conflict, **options}
        reply = self._api.upload(f"{model_path(model)}/observations", data, query, repeatable=True)
        observed = reported(FileObserved, reply)
        if check:
            observed.raise_for_errors()
        return observed

    def _send_in_parts(self, readings: list[dict[str, Any]], query: dict[str, Any]) -> Iterator[dict[str, Any]]:
        """The limit on a body's size is a setting of the service, so a part that it refuses is halved."""
        sent, size = 0, ROWS_PER_REQUEST
        while part := readings[sent : sent + size]:
            try:
                yield self._api.call("POST", "/v1/observations", query, body={"observations": part}, repeatable=True)
                sent += len(part)
            except TooLarge:
                if not (size := len(part) // 2):
                    raise

    def stream(
        self, rows: Iterable[frames.Row], *, prefix: str = "", on_conflict: OnConflict = "error", **bands: Unpack[Bands]
    ) -> Iterator[Observed]:
        """Send rows over one WebSocket as they come, and yield the answer to each. Rows are as for `observe_many`."""
        terms = {"on_conflict": on_conflict} | {
            name: value if name == "h" or isinstance(value, Iterable) else [value]
            for name, value in given(**bands).items()
        }
        with closing(streams.Socket(self._api)) as socket:
            for row in frames.to_rows(rows) if frames.is_frame(rows) else rows:
                [reading] = _addressed(_readings(row), prefix)
                message = {"session": reading.pop("session"), "observations": [reading]}
                yield Observed.model_validate(socket.ask(message | terms))

    def forecast(self, session: str, *, future: "frames.Rows | None" = None, **bands: Unpack[Bands]) -> Forecast:
        """The latest forecast, or what it would be if known-future columns took the values in `future`."""
        method, body = ("GET", None) if future is None else ("POST", {"future": frames.to_rows(future)})
        reply = self._api.call(method, f"{_path(session)}/forecast", bands, body=body, repeatable=True)
        return Forecast.model_validate(reply)

    def forecast_many(self, model: str, *, prefix: str = "", **bands: Unpack[Bands]) -> "pd.DataFrame":
        """The latest forecast of each of a model's sessions whose id starts with `prefix`, as one table."""
        return forecast_table(self._api.call("GET", f"{model_path(model)}/forecasts", {"prefix": prefix, **bands}))

    def download_forecasts(self, model: str, file: files.Target, *, prefix: str = "", **bands: Unpack[Bands]) -> None:
        """Write that table as CSV that is safe to open in a spreadsheet."""
        self._api.save(file, "GET", f"{model_path(model)}/forecasts", {"prefix": prefix, "format": "csv", **bands})

    def events(self, session: str, *, after: int | None = None, **bands: Unpack[Bands]) -> Iterator[Event]:
        """Yield the forecast now and after each change, without end. `after` is the `id` of the last event seen."""
        seen = None
        for data in streams.follow(self._api, f"{_path(session)}/events", bands, after):
            # A new connection starts by repeating the present state.
            if seen != (state := (data["id"], data["version"], data["cutoff"])):
                seen = state
                yield Event.model_validate(data)

    def history(
        self,
        session: str,
        *,
        start: frames.Time | None = None,
        end: frames.Time | None = None,
        last: int = 1_000_000,
        raw: bool = False,
    ) -> "pd.DataFrame":
        """The opening rows and the readings since, with `anomaly_score` and `anomaly`."""
        query = {"start": start, "end": end, "last": last, "raw": raw}
        reply = self._api.call("GET", f"{_path(session)}/history", query)
        return frames.to_frame(reply["history"], reply.get("timezone"))

    def store_future(self, session: str, rows: frames.Rows) -> int:
        """Store known-future values for this session, which come before the model's. Return the number of rows."""
        body = {"future": frames.to_rows(rows)}
        return self._api.call("POST", f"{_path(session)}/future", body=body, repeatable=True)["stored"]

    def get(self, session: str) -> Session:
        return Session.model_validate(self._api.call("GET", _path(session)))

    def reset(self, session: str) -> Session:
        """Delete every reading since the session was opened."""
        return Session.model_validate(self._api.call("POST", f"{_path(session)}/reset"))

    def delete_observations(self, session: str, *, start: frames.Time) -> Session:
        """Delete the readings from `start` on, such as those of a clock that ran ahead."""
        return Session.model_validate(self._api.call("DELETE", f"{_path(session)}/observations", {"start": start}))

    def close(self, session: str) -> None:
        """Close the session, and delete its log."""
        self._api.call("DELETE", _path(session))

    def close_many(self, model: str, *, prefix: str = "") -> int:
        """Close a model's sessions whose id starts with `prefix`, delete their logs, and return their number."""
        return self._api.call("DELETE", f"{model_path(model)}/sessions", {"prefix": prefix})["closed"]

    def list(
        self, *, model: str | None = None, search: str | None = None, sort: Order = "id", limit: int | None = None
    ) -> Page[Session]:
        """By id, or with the worst error, the latest anomaly or the longest silence first."""
        return self._api.page(Session, "/v1/sessions", limit, model=model, search=search, sort=sort)


def _path(session: str) -> str:
    if str(session).endswith(_ROUTE_ENDINGS):
        raise BadArgument(f"{session!r} is not a session's id, which cannot end in {', '.join(_ROUTE_ENDINGS)}.")
    return f"/v1/sessions/{segment(session, slashes=True)}"


def _readings(rows: frames.Rows) -> list[dict[str, Any]]:
    readings = frames.to_rows(rows)
    for place, reading in enumerate(readings, 1):
        if frames.is_missing(reading.get("ds")):
            raise BadArgument(
                f"Row {place:,} has no `ds`, so a retry would count it twice. Give its time, or the number of its step."
            )
    return readings


def _addressed(readings: list[dict[str, Any]], prefix: str) -> list[dict[str, Any]]:
    for place, reading in enumerate(readings, 1):
        if reading.get("session") is None:
            if reading.get("unique_id") is None:
                raise BadArgument(f"Row {place:,} has neither `session` nor `unique_id`. Give one of them.")
            reading["session"] = prefix + reading.pop("unique_id")
    return readings
