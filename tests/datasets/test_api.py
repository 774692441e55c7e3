import gzip
import io
import socket
from concurrent.futures import ThreadPoolExecutor
from unittest.mock import Mock

import numpy as np
import openpyxl
import pandas as pd
import pytest

from elman_engine.streaming import Column
from service.datasets import limits, operations
from service.datasets.chunks import Extent
from service.datasets.grid import Grid
from service.datasets.report import Report
from service.datasets.rules import Rules
from service.datasets.schemas import FileOptions
from service.errors import InvalidData
from tests.support.calls import meters, ok, train, unique, upload
from tests.support.streaming import QUICK, open_session
from tests.support.tables import csv, days, iso

BERLIN = "Europe/Berlin"


def post(api, data, **options):
    return api.post("/v1/datasets", params={"name": unique("data")} | options, content=data)


def append(api, name, data, **options):
    return api.post(f"/v1/datasets/{name}/rows", params=options, content=data)


def rows(api, name, **query):
    return ok(api.get(f"/v1/datasets/{name}/rows", params=query))


def test_a_dataset_is_read_back_listed_and_deleted(api):
    table, name = meters(steps=3000), unique("data")
    reply = api.post("/v1/datasets", params={"name": name}, files={"file": table.to_csv(index=False).encode()})
    assert reply.status_code == 201
    facts = {"freq": "h", "n_series": 3, "rows": 9000, "columns": ["y"], "start": "2026-01-01T00:00:00"}
    assert facts.items() <= ok(api.get(f"/v1/datasets/{name}")).items()
    back = pd.read_csv(io.BytesIO(api.get(f"/v1/datasets/{name}/rows?format=csv").content))
    assert back.to_dict("list") == rows(api, name) == table.assign(ds=iso(table["ds"])).to_dict("list")
    assert name in [item["name"] for item in ok(api.get("/v1/datasets?limit=10000"))["items"]]
    assert post(api, "y\n1\n", name=name).status_code == 409
    assert api.delete(f"/v1/datasets/{name}").status_code == 204
    assert api.get(f"/v1/datasets/{name}/rows").status_code == 404


def test_series_are_paged_and_searched(api):
    name = ok(post(api, csv([f"{own},1" for own in ("b", "Ä1", "ä%", "B")], header="unique_id,ds,y")))["name"]
    page = ok(api.get(f"/v1/datasets/{name}/series?limit=2&offset=1"))
    assert (page["total"], [item["unique_id"] for item in page["items"]]) == (4, ["b", "Ä1"])
    assert ok(api.get(f"/v1/datasets/{name}/series?search=ä"))["total"] == 2


def test_rows_by_range_and_thinned(sqlite_api):
    table = meters(2, 5000)
    table.iloc[[6234, 9000], 2] = [1000, -1000]
    name = upload(sqlite_api, table)
    ranged = rows(sqlite_api, name, unique_id="m1", start="2026-04-01T00:30", end="2026-04-01T02:00")
    assert ranged["ds"] == ["2026-04-01T01:00:00", "2026-04-01T02:00:00"]
    assert rows(sqlite_api, name, last=1)["y"] == list(table["y"].iloc[[4999, 9999]])
    thinned = rows(sqlite_api, name, unique_id="m1", points=50)["y"]
    assert (len(thinned) <= 50, min(thinned), max(thinned)) == (True, -1000, 1000)


def test_formulas_stay_text_and_numbers_stay_numbers(sqlite_api):
    name = ok(post(sqlite_api, 'unique_id,ds,=1+1,k\n@a,1,-2.5,"x;=B1"\n@a,2,,+b\n'))["name"]
    text = sqlite_api.get(f"/v1/datasets/{name}/rows?format=csv").text
    assert text == "unique_id,ds,'=1+1,k\n'@a,1,-2.5,\"x;=B1\"\n'@a,2,,'+b\n"


def test_a_dry_run_previews_and_stores_nothing(sqlite_api):
    reply = post(sqlite_api, csv(days(2), ["", 2]), dry_run=True)
    assert (reply.status_code, [row["y"] for row in reply.json()["preview"]]) == (200, [None, 2])
    assert sqlite_api.get(f"/v1/datasets/{reply.json()['name']}").status_code == 404


def test_a_refusal_lists_the_options_that_it_advises(sqlite_api):
    assert post(sqlite_api, csv(["01/02/2024", "01/03/2024"])).json()["options"] == ["dayfirst"]
    assert post(sqlite_api, "y\n1\n", colour="red").status_code == 422


def test_an_append_adds_repeats_and_replaces(api):
    name = ok(
        post(api, "Tag;Zähler;kWh;Art\n13.01.2024;a;1,5;x\n14.01.2024;a;-200;x\n13.01.2024;b;2;x\n", na_values="-200")
    )["name"]
    more = "Tag;Zähler;kWh;Art\n13.01.2024;a;1,5;x\n14.01.2024;a;1.234;x\n16.01.2024;a;-200;w\n12.01.2024;c;4;x\n"
    counts = [ok(append(api, name, more)) for _ in range(2)]
    assert [(own["revision"], own["added"], own["duplicates"]) for own in counts] == [(2, 3, 1), (2, 0, 4)]
    changed = '[{"unique_id": "b", "ds": "2024-01-13", "kWh": 9}]'
    assert append(api, name, changed).status_code == 409
    assert ok(append(api, name, changed, on_conflict="replace"))["replaced"] == 1
    found = rows(api, name)
    assert (found["kWh"], found["Art"]) == ([1.5, 1234, None, None, 9, 4], ["x", "x", None, "w", "x", "x"])


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        ("ds,y\n2024-01-04T10:00,1\n", "off the grid of D"),
        ("ds,y\n2099-01-01,1\n", "Line 2"),
        ("ds,y,z\n2024-01-04,1,2\n", '"z"'),
        ("y\n1\n", "time_col"),
    ],
)
def test_an_append_that_does_not_fit_changes_nothing(sqlite_api, data, cause):
    name = ok(post(sqlite_api, csv(days(3))))["name"]
    reply = append(sqlite_api, name, data)
    assert (reply.status_code, cause in reply.json()["detail"], rows(sqlite_api, name)["y"]) == (422, True, [0, 1, 2])


def test_appends_follow_the_layout_of_the_upload(sqlite_api):
    wide = ok(post(sqlite_api, "date,a,b\n2024-01-01,1,4\n2024-01-02,2,5\n", layout="wide"))["name"]
    ok(append(sqlite_api, wide, "date,b,a\n2024-01-03,6,3\n"))
    plain = ok(post(sqlite_api, "y\n1\n2\n3\n"))["name"]
    ok(append(sqlite_api, plain, '{"y": [4, 5, 6]}'))
    assert rows(sqlite_api, wide)["y"] == rows(sqlite_api, plain)["y"] == [1, 2, 3, 4, 5, 6]


def test_appended_rows_without_an_id_reach_every_series(sqlite_api):
    name = ok(post(sqlite_api, "unique_id,ds,y,t\na,1,1,\na,2,2,\nb,2,3,\n"))["name"]
    ok(append(sqlite_api, name, "ds,t\n2,8\n3,9\n"))
    assert rows(sqlite_api, name)["t"] == [None, 8, 9, 8, 9]


@pytest.mark.parametrize("cut", [9, 12, 14])
def test_an_append_goes_on_through_a_repeated_hour(sqlite_api, cut):
    local = pd.date_range("2025-10-26", periods=24, freq="15min", tz=BERLIN).tz_localize(None)
    name = ok(post(sqlite_api, csv(local[:cut]), timezone=BERLIN))["name"]
    for start, end in ((cut, cut + 1), (cut, cut + 1), (cut + 1, 24), (0, 24)):
        ok(append(sqlite_api, name, csv(local[start:end], range(start, end))))
    assert rows(sqlite_api, name)["y"] == list(range(24))


def test_appends_at_once_all_land(api):
    name = ok(post(api, csv(days(2))))["name"]
    with ThreadPoolExecutor(6) as pool:
        list(pool.map(lambda i: ok(append(api, name, csv(days(8)[i : i + 1], [i]))), range(2, 8)))
    assert rows(api, name)["y"] == list(range(8))


def test_a_large_file_is_uploaded_and_appended(sqlite_api):
    table = meters(4, 40_000)
    name = upload(sqlite_api, table.iloc[:80_000])
    assert (
        ok(append(sqlite_api, name, table.iloc[79_000:].to_json(orient="records", date_format="iso")))["added"]
        == 80_000
    )
    assert rows(sqlite_api, name)["y"] == list(table["y"])


def test_a_cut_off_upload_stores_nothing(servers):
    server, name, data = servers("sqlite"), unique("data"), csv(days(500)).encode()
    with socket.create_connection(("127.0.0.1", server.port)) as connection:
        head = f"POST /v1/datasets?name={name} HTTP/1.1\r\nHost: 127.0.0.1\r\nContent-Length: {len(data) + 1}\r\n\r\n"
        connection.sendall(head.encode() + data)
    assert post(server.api, gzip.compress(data)[:-20], name=name).status_code == 422
    assert ok(post(server.api, csv(days(3)), name=name))["rows"] == 3


def far_corners():
    book, file = openpyxl.Workbook(), io.BytesIO()
    book.active["A1"], book.active["XFD1048576"] = 1, 2
    book.save(file)
    return file.getvalue()


@pytest.mark.parametrize(
    "make",
    [
        lambda: ("1," * limits.MAX_FILE_COLUMNS + "1\n") * 3,
        lambda: "unique_id,y\n" + "".join(f"s{i},1\n" for i in range(limits.MAX_SERIES + 1)),
        lambda: csv([f"{year}-01-01 00:00:0{second}" for year in (2000, 2010, 2020) for second in range(9)]),
        far_corners,
    ],
)
def test_past_a_limit_the_refusal_names_it(sqlite_api, make):
    assert post(sqlite_api, make()).json()["code"] == "limit_exceeded"


def test_a_model_keeps_its_revision_and_outlives_its_dataset(api):
    table = meters(1, 300)
    name = upload(api, table.iloc[:200])
    model = train(api, name, **QUICK)["model"]

    def forecast_when_opened():
        session = open_session(api, model, unique_id="m0")
        forecast = ok(api.get(f"{session}/forecast"))["forecast"]
        assert api.delete(f"/v1/datasets/{name}").status_code == 409
        ok(api.delete(session))
        return forecast

    before = forecast_when_opened()
    ok(append(api, name, table.assign(y=0).to_csv(index=False), on_conflict="replace"))
    assert forecast_when_opened() == before
    ok(api.delete(f"/v1/datasets/{name}"))
    history = table.iloc[:200].astype({"ds": str}).to_dict("records")
    assert ok(api.post(f"/v1/models/{model}/forecast", json={"history": history}))


@pytest.mark.parametrize("start", ["2025-10-20", "2025-03-24"])
def test_streaming_a_jittery_counter_across_a_clock_change_equals_uploading_it(sqlite_api, start):
    api, rng = sqlite_api, np.random.default_rng(0)
    times = pd.date_range(start, periods=700, freq="15min", tz=BERLIN) + pd.to_timedelta(rng.integers(-9, 10, 700), "s")
    readings = (2 + np.sin(np.arange(700) / 15) + rng.random(700)).cumsum()
    readings[[540, 620]], readings[650:] = (0, -1), readings[650:] - readings[650]
    table = pd.DataFrame(
        {"Zeit": times.strftime("%d.%m.%Y %H:%M:%S"), "Stand": [f"{y:.2f}".replace(".", ",") for y in readings]}
    )
    table = table.drop(range(560, 570))
    options = {"timezone": BERLIN, "cumulative": "Stand", "na_values": "-1"}
    head, whole = (ok(post(api, own.to_csv(sep=";", index=False), **options))["name"] for own in (table[:500], table))
    model = train(api, head, **QUICK)["model"]
    streamed = open_session(api, model, unique_id="series")
    for row in table[500:].rename(columns={"Zeit": "ds"}).to_dict("records"):
        reply = ok(api.post(f"{streamed}/observations", json={"observations": [row]}))
    uploaded = ok(api.get(f"{open_session(api, model, unique_id='series', dataset=whole)}/forecast"))
    assert reply["forecast"]["ds"] == uploaded["forecast"]["ds"]
    assert reply["forecast"]["yhat"] == pytest.approx(uploaded["forecast"]["yhat"], rel=1e-3)


def test_rows_as_parquet_keep_ids_zones_and_labels(sqlite_api):
    times = pd.date_range("2025-10-01", periods=15_000, freq="15min", tz=BERLIN, unit="us")
    table = pd.concat([pd.DataFrame({"unique_id": own, "ds": times, "y": 1.5, "sky": "=a"}) for own in ("007", "=7")])
    table.iloc[5, 2:] = None
    reply = sqlite_api.get(
        f"/v1/datasets/{ok(post(sqlite_api, table.to_parquet(index=False)))['name']}/rows?format=parquet"
    )
    pd.testing.assert_frame_equal(pd.read_parquet(io.BytesIO(reply.content)), table.reset_index(drop=True))


def quarter_hours(api):
    times = pd.date_range("2026-01-01", periods=12, freq="15min")
    table = pd.concat(
        [pd.DataFrame({"meter": own, "time": times, "kwh": np.arange(12) + i}) for i, own in enumerate("ab")]
    )
    return ok(post(api, table.to_csv(index=False)))["name"]


def test_hourly_weather_becomes_a_column_of_every_series(api):
    name, hours = quarter_hours(api), pd.date_range("2026-01-01 01:00", periods=3, freq="h")
    weather = csv(hours, ["1,5;rain", "2;sun", ";rain"], "Datum;Temp;Sky", ";")
    assert "add_col" in append(api, name, weather).json()["options"]
    assert ok(append(api, name, weather, add_col=["temp", "Sky"]))["columns"] == ["kwh", "Temp", "Sky"]
    again = ok(append(api, name, weather, add_col=["temp", "Sky"]))
    assert (again["revision"], again["report"]["gaps"]) == (2, 0)
    found = rows(api, name, unique_id="b")
    assert found["kwh"] == [*range(1, 13), *[None] * 4]
    assert found["Temp"] == np.repeat([None, 1.5, 2, None], 4).tolist()
    assert found["Sky"] == np.repeat([None, "rain", "sun", "rain"], 4).tolist()


def test_weather_that_comes_more_often_is_merged(sqlite_api):
    name, weather = quarter_hours(sqlite_api), csv(pd.date_range("2026-01-01", periods=6, freq="10min"), header="ds,t")
    assert "agg" in append(sqlite_api, name, weather, add_col="t").json()["options"]
    ok(append(sqlite_api, name, weather, add_col="t", agg="mean"))
    assert rows(sqlite_api, name, unique_id="a")["t"][:5] == [0.5, 2, 3.5, 5, None]


def test_one_meters_rows_without_its_id_do_not_reach_the_others(sqlite_api):
    name = quarter_hours(sqlite_api)
    ok(append(sqlite_api, name, "time,t\n2026-01-01 00:00,4\n", add_col="t"))
    own = "time,kwh\n2026-01-01 03:00,7\n"
    assert '"kwh"' in append(sqlite_api, name, own).json()["detail"]
    assert ok(append(sqlite_api, name, own, id_col="none"))["added"] == 2


def test_a_small_file_that_stands_for_many_cells_is_read_in_another_process(tmp_path, monkeypatch):
    path, rules = tmp_path / "file", Rules(Grid(None), tuple(Column(f"c{i}") for i in range(10)))
    path.write_text("ds,c0\n0,1\n1,2\n500000,3\n")
    monkeypatch.setattr(operations, "isolated", isolated := Mock(wraps=operations.isolated))
    _, (found,), _ = operations.read_file(path, FileOptions(), rules, Report(), {}, "a")
    assert (found.values.shape, found.values[-1, 0]) == ((500_001, 10), 3)
    assert isolated.call_count == 1


def test_a_file_that_starts_in_a_repeated_hour_is_not_guessed(tmp_path):
    path, rules = tmp_path / "file", Rules(Grid("15min", BERLIN), (Column("y"),))
    times = pd.date_range("2025-10-26 01:00", periods=16, freq="15min", tz=BERLIN)
    first = int(times[0].timestamp()) // 900

    def read(start, end):
        path.write_text(csv(times[start:end].tz_localize(None)))
        return operations.read_file(path, FileOptions(), rules, Report(), {"a": Extent("a", 0, first, 16)}, "a")[1][0]

    assert [(read(start, 16).first_step - first, len(read(start, 16).values)) for start in (0, 6)] == [(0, 16), (6, 10)]
    with pytest.raises(InvalidData, match="twice"):
        read(9, 11)
