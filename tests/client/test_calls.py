"""Each part of the API, through the client."""

import io
import subprocess
import sys
from itertools import islice

import numpy as np
import pandas as pd
import pytest

import elman_client
from elman_client import BadArgument, Client, ElmanWarning, JobFailed, NotFound, RowsRejected, WaitTimeout, transport
from tests.client.support import NEXT_HOURS, TINY
from tests.support.calls import meters, ok, unique


def test_importing_it_loads_neither_the_server_nor_pandas():
    modules = subprocess.check_output(
        [sys.executable, "-c", "import elman_client, sys; print(*sys.modules)"], text=True
    )

    assert not {"service", "elman_engine", "numba", "sqlalchemy", "fastapi", "pandas"} & set(modules.split())


def test_a_dataset_from_upload_to_deletion(elman, tmp_path):
    table, name = meters(2, 30).reset_index(drop=True), unique("my data é")
    early = table.ds < "2026-01-02"

    assert elman.datasets.upload(name, table[early]).end == pd.Timestamp("2026-01-01 23:00")
    appended = elman.datasets.append(name, table)
    elman.datasets.download(name, tmp_path / "all.csv")

    assert (appended.added, appended.duplicates, appended.revision) == (12, 48, 2)
    assert pd.read_csv(tmp_path / "all.csv").y.tolist() == table.y.tolist()
    assert elman.datasets.series(name, search="1").values.tolist() == [["m1", table.ds[0], table.ds[29], 30]]
    assert elman.datasets.rows(name, unique_id="m1", start=table.ds[28]).y.tolist() == table.y[-2:].tolist()
    assert name in [dataset.name for dataset in elman.datasets.list()]
    elman.datasets.delete(name)
    with pytest.raises(NotFound) as caught:
        elman.datasets.get(name)
    assert (caught.value.status, caught.value.code) == (404, "not_found")
    assert name in str(caught.value)


def test_waiting_reports_progress_and_returns_the_finished_job(elman, model):
    seen = []

    job = elman.train(model, unique("watched"), progress=seen.append, **TINY)

    assert seen[-1] == job
    assert (job.status, job.version, job.champion) == ("succeeded", 1, True)
    assert elman.jobs.metrics(job).step.iloc[-1] == job.progress.step
    assert elman.jobs.list(model=job.model) == [job]
    elman.jobs.delete(job)
    assert elman.jobs.list(model=job.model) == []


def test_a_wait_that_ends_early_or_badly_raises_with_the_job(elman, model):
    with pytest.raises(WaitTimeout) as early:
        elman.train(model, unique("long"), h=4, max_steps=10**6, early_stopping=False, timeout=0)
    elman.jobs.cancel(early.value.job)

    with pytest.raises(JobFailed, match="cancelled") as caught:
        elman.jobs.wait(early.value.job.id)
    assert caught.value.job.status == "cancelled"


def test_versions_are_exported_promoted_rolled_back_and_deleted(elman, model):
    models, name, file = elman.models, unique("copy"), io.BytesIO()
    models.export(model, file)
    assert [models.import_version(name, file.getvalue()).version for _ in range(2)] == [1, 2]

    models.promote(name, 2, reason="why not")
    models.promote(name, 1, alias="old")

    assert [models.version(reference).version for reference in (name, f"{name}@old", f"{name}:2")] == [2, 1, 2]
    pd.testing.assert_frame_equal(models.forecast(name, dataset=model), models.forecast(model, dataset=model))
    assert models.rollback(name).version == 1
    assert "why not" in [move.reason for move in models.promotions(name)]
    models.delete(f"{name}@old")
    models.delete(f"{name}:2")
    assert [(version.version, version.aliases) for version in models.versions(name)] == [(1, ["champion"])]
    models.delete(name)
    assert name not in [one.name for one in models.list()]


def test_forecasts_and_backtests_are_those_of_the_api(elman, model, sqlite_api):
    raw = ok(sqlite_api.post(f"/v1/models/{model}/forecast?level=50&level=90&h=2", json={"dataset": model}))["forecast"]

    forecast = elman.models.forecast(model, history=meters(), level=[50, 90], h=2)
    backtest = elman.models.backtest(model, unique_id="m1", n_windows=3)

    assert forecast.drop(columns="ds").to_dict("list") == {name: raw[name] for name in raw if name != "ds"}
    assert forecast.ds.tolist() == NEXT_HOURS[:2].tolist() * 3
    windows = backtest.windows
    assert (windows.ds - windows.cutoff).tolist() == pd.to_timedelta([1, 2, 3, 4] * 3, "h").tolist()
    assert (windows.y - windows.yhat).abs().mean() == pytest.approx(backtest.metrics["mae"])
    assert backtest.series.unique_id.tolist() == ["m1"]
    assert elman.models.series(model, sort="mae", descending=True).unique_id.tolist() == ["m2", "m1", "m0"]
    assert len(elman.models.memory_profile(model, max_lag=5)) == 6
    assert elman.models.weights(model) == ok(sqlite_api.get(f"/v1/models/{model}/versions/1/weights"))
    assert elman.models.trace(model) == ok(sqlite_api.post(f"/v1/models/{model}/versions/1/trace", json={}))


def test_the_services_warnings_point_at_the_callers_line(elman, model):
    with pytest.warns(ElmanWarning, match="short history") as caught:
        elman.models.forecast(model, history=meters(1, 2))
        elman.models.download_forecast(model, io.BytesIO(), history=meters(1, 2))

    assert [warning.filename for warning in caught] == [__file__] * 2


def test_a_sequence_model_answers_alike_with_and_without_a_session(elman):
    table = pd.DataFrame({"x": np.random.default_rng(0).normal(size=200).round(3)}).assign(y=lambda t: t.x.shift())
    name = elman.datasets.upload(unique("sequence"), table).name
    elman.train(name, task="sequence", input_cols=["x"], output_cols=["y"], hidden_sizes=[4], max_steps=20)
    rows = table[["x"]][:6].rename_axis("ds")

    first = elman.models.predict(name, rows[:3], hidden_states=True)
    rest = elman.models.predict(name, rows[3:], state=first.state)
    streamed = elman.sessions.observe(elman.sessions.open(name, model=name).session, rows).outputs

    assert np.shape(first.hidden_states) == (3, 4)
    assert streamed.ds.tolist() == list(range(6))
    assert streamed.y.tolist() == pytest.approx([*first.outputs.y, *rest.outputs.y], abs=1e-5)


def test_known_future_values_are_stored_or_supposed(elman):
    name = elman.datasets.upload(unique("priced"), meters().assign(price=lambda t: t.y.round())).name
    elman.train(name, futr_exog_list=["price"], **TINY)
    elman.sessions.open(name, model=name, unique_id="m0")
    low, high = (pd.DataFrame({"ds": NEXT_HOURS[:4], "price": price}) for price in (5, 15))
    assert elman.sessions.forecast(name).missing_future == {"price": NEXT_HOURS[:4].tolist()}
    supposed = [elman.sessions.forecast(name, future=future).forecast for future in (low, high)]
    assert not supposed[0].equals(supposed[1])

    assert elman.models.store_future(name, low) == elman.models.store_future(name, low.to_dict("records")) == 4
    assert elman.sessions.forecast(name).forecast.equals(supposed[0])
    elman.sessions.store_future(name, high)
    assert elman.sessions.forecast(name).forecast.equals(supposed[1])


@pytest.mark.parametrize("odd", ["a/b", "/a//b/", "a?level=1", "a#b", "a b+c", "100%2F", "..é\\", "a;b&c"])
def test_any_id_reaches_its_own_session(elman, model, odd):
    sessions, name = elman.sessions, unique("odd") + odd

    sessions.open(name, model=model, unique_id=name, history=meters(1, 30).drop(columns="unique_id"))
    sessions.observe(name, {"ds": "2026-01-02T06:00", "y": 1})

    assert [(one.session, one.cutoff.hour) for one in sessions.list(search=name)] == [(name, 6)]
    assert sessions.forecast(name).session == next(sessions.events(name)).session == name
    assert sessions.reset(name).cutoff.hour == 5
    assert elman.datasets.erase_series(name).sessions == [name]


def test_a_name_cannot_reach_what_it_does_not_name(elman, model, session):
    for call in (
        lambda: elman.models.delete(f"{model}/aliases/champion"),
        lambda: elman.datasets.delete(""),
        lambda: elman.datasets.rows(model, unique_id=[]),
        lambda: elman.sessions.get(f"{session}/events"),
    ):
        with pytest.raises(BadArgument):
            call()
    with pytest.raises(NotFound, match=r"\.\."):
        elman.datasets.get("..")


@pytest.mark.parametrize(
    "rows", [{"y": 1}, {"ds": pd.NaT, "y": 1}, pd.DataFrame({"ds": [NEXT_HOURS[0], None], "y": 1})]
)
def test_a_reading_without_a_time_is_not_sent(elman, session, rows):
    with pytest.raises(BadArgument, match="no `ds`"):
        elman.sessions.observe(session, rows)

    assert elman.sessions.get(session).logged == 0


def test_bulk_rows_are_split_and_a_bad_one_fails_alone(elman, model, monkeypatch):
    monkeypatch.setattr(elman_client.sessions, "ROWS_PER_REQUEST", 7)
    prefix = unique("bulk") + "/"
    assert elman.sessions.open_many(model, ["m0", "m1"], prefix=prefix).results.status.tolist() == ["opened"] * 2
    rows = meters(3, 10, start=NEXT_HOURS[0]).sort_values(["ds", "unique_id"], ignore_index=True)

    with pytest.raises(RowsRejected, match=f"10 of the rows failed.*row 3, session '{prefix}m2'") as caught:
        elman.sessions.observe_many(rows, prefix=prefix, forecast=True)
    again = elman.sessions.observe_many(rows, prefix=prefix, check=False)

    reply = caught.value.reply
    assert (reply.accepted, again.accepted, again.duplicates) == (20, 0, 20)
    assert reply.results.code.fillna("").tolist() == ["", "", "session_not_found"] * 10
    latest = reply.forecasts[reply.forecasts.session == f"{prefix}m1"].drop(columns="session").reset_index(drop=True)
    pd.testing.assert_frame_equal(latest, elman.sessions.forecast(f"{prefix}m1").forecast)
    assert elman.datasets.from_sessions(unique("seen"), model=model, prefix=prefix).rows == 2 * 410
    assert elman.sessions.observe_many(rows[:0]).results.empty


def test_rows_in_any_order_are_not_made_late_by_the_split(elman, model, monkeypatch):
    monkeypatch.setattr(elman_client.sessions, "ROWS_PER_REQUEST", 10)
    prefix, rows = unique("newest first"), meters(3, 10, start=NEXT_HOURS[0]).sort_values("ds", ascending=False)
    elman.sessions.open_many(model, prefix=prefix)

    reply = elman.sessions.observe_many(rows, prefix=prefix)

    assert (reply.accepted, reply.late) == (30, 0)
    assert reply.results.session.tolist() == (prefix + rows.unique_id).tolist()


def test_a_table_of_readings_gives_the_forecasts_that_its_rows_give(elman, model):
    sessions, rows = elman.sessions, meters(4, 10, start=NEXT_HOURS[0])
    by_row, by_file = unique("row"), unique("file")
    for prefix in by_row, by_file:
        sessions.open_many(model, prefix=prefix)

    expected = sessions.observe_many(rows, prefix=by_row, level=90, check=False).forecasts
    with pytest.raises(RowsRejected, match=f"10 of the rows failed.*{by_file}m3") as caught:
        sessions.observe_file(model, rows, prefix=by_file)

    assert caught.value.reply.accepted == 30
    found = sessions.forecast_many(model, prefix=by_file, level=90)
    pd.testing.assert_frame_equal(found, expected.assign(session=expected.session.str.replace(by_row, by_file)))
    assert sessions.close_many(model, prefix=by_file) == 3
    assert sessions.forecast_many(model, prefix=by_file).empty


def test_lists_are_read_page_by_page(elman, model, monkeypatch):
    monkeypatch.setattr(transport, "_PAGE_SIZE", 2)
    prefix = unique("paged")
    elman.sessions.open_many(model, prefix=prefix)

    assert [one.unique_id for one in elman.sessions.list(search=prefix)] == ["m0", "m1", "m2"]
    first = elman.sessions.list(search=prefix, limit=1)
    assert (len(first), first.total) == (1, 3)


def test_the_socket_answers_each_row_before_it_asks_for_the_next(elman, session):
    replies = []

    def sensor():
        for sent, ds in enumerate(NEXT_HOURS):
            assert len(replies) == sent
            yield {"session": session, "ds": ds, "y": 10}

    for reply in islice(elman.sessions.stream(sensor(), level=90, h=2), 3):
        replies.append(reply)

    assert replies[-1].forecast.equals(elman.sessions.forecast(session, level=90, h=2).forecast)
    with pytest.raises(NotFound):
        next(elman.sessions.stream([{"session": "absent", "ds": 0, "y": 1}]))


def test_the_environment_names_the_service_and_no_proxy_sees_local_calls(elman, model, monkeypatch):
    monkeypatch.setenv("ELMAN_URL", elman.url + "/")
    monkeypatch.setenv("HTTP_PROXY", "unusable://")
    monkeypatch.delenv("ELMAN_API_KEY", raising=False)

    assert Client().models.get(model).champion == 1
