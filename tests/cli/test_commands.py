"""The commands that call a running service."""

import io
import json
import os
import re
import shlex
import signal
import subprocess
import sys

import pandas as pd
import pytest
import typer
from hypothesis import given
from hypothesis import strategies as st
from typer.testing import CliRunner

from elman_client import Client
from service.cli import app, terminal
from tests.client.support import NEXT_HOURS, ROOT, TINY, code_blocks
from tests.support.calls import meters, train, unique, upload
from tests.support.processes import ELMAN, free_port

HOSTILE = "[red]x[/b]:fire:\x1b]0;title\x07\x1b[2J\x9b\u202e"
QUICK = ["--h", 4, "--set", "hidden_sizes=[8]", "--set", "max_steps=20"]


@pytest.fixture(autouse=True)
def environment(servers, monkeypatch, tmp_path):
    monkeypatch.setenv("ELMAN_URL", servers("sqlite").url)
    monkeypatch.delenv("ELMAN_API_KEY", raising=False)
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="module")
def model(servers):
    api = servers("sqlite").api
    name = upload(api, meters())
    return train(api, name, model=name, **TINY)["model"]


def elman(*args, status=0, input=None):
    terminal.console.cache_clear()
    result = CliRunner().invoke(app, list(map(str, args)), input=input, catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result


def as_json(*args, **options):
    return json.loads(elman(*args, "--json", **options).stdout)


def test_help_loads_no_heavy_library():
    script = "import atexit, sys; atexit.register(lambda: print(*sys.modules)); from service.cli import main; main()"

    printed = subprocess.check_output([sys.executable, "-c", script, "--help"], text=True)

    assert "Forecast every series" in printed
    assert not {"numpy", "pandas", "pydantic", "httpx", "rich", "sqlalchemy"} & set(printed.split())


def test_the_page_lists_every_command_and_its_session_runs(tmp_path):
    page = (ROOT / "docs/cli.md").read_text()
    for group, listed in re.findall(r"^\| `elman (\w+)` \|(.*)", page, re.MULTILINE):
        assert re.findall(r"[\w-]+", listed) == list(typer.main.get_command(app).commands[group].commands)
    (tmp_path / "examples").symlink_to(ROOT / "examples")

    results = [elman(*shlex.split(line)[1:]) for line in code_blocks("cli.md", "sh")[1].splitlines()]

    assert len(pd.read_csv("forecast.csv")) == 72
    assert [line.split()[:2] for line in results[-1].stdout.splitlines()[1:]] == [["2", "-"], ["1", "champion"]]


def test_datasets_take_reading_options_and_standard_input():
    name, text = unique("cli"), "when;kWh\n01/02/2026;1,5\n02/02/2026;-200\n03/02/2026;3\n"

    assert "Nothing was stored" in elman("datasets", "upload", name, "-", "--dayfirst", "--dry-run", input=text).stderr
    elman("datasets", "upload", name, "-", "--dayfirst", "--na-values", -200, input=text)
    changed = "when;kWh\n03/02/2026;4\n"
    elman("datasets", "append", name, "-", input=changed, status=1)
    assert "1 replaced" in elman("datasets", "append", name, "-", "--on-conflict", "replace", input=changed).stdout

    rows = as_json("datasets", "rows", name)
    assert [(row["ds"][:10], row["kWh"]) for row in rows] == [
        ("2026-02-01", 1.5),
        ("2026-02-02", None),
        ("2026-02-03", 4),
    ]
    assert elman("datasets", "rows", name, "--last", 1).stdout == "unique_id,ds,kWh\nseries,2026-02-03T00:00:00,4\n"
    assert "1 series, 3 rows, freq D" in elman("datasets", "get", name).stdout
    assert name in elman("datasets", "list", "--limit", 10_000).stdout
    assert " \n" not in elman("datasets", "get", name).stdout
    elman("datasets", "delete", "--yes", name)
    elman("datasets", "get", name, status=1)


def test_exit_codes_follow_the_job(model):
    endless = ["--h", 4, "--set", "max_steps=1000000", "--set", "early_stopping=false"]
    job = as_json("jobs", "submit", model, "--model", unique("cli"), *endless, "--no-wait")["id"]

    assert f"elman jobs wait {job}" in elman("jobs", "wait", job, "--timeout", 0, status=4).stderr
    elman("jobs", "cancel", job)

    assert as_json("jobs", "wait", job, status=1)["status"] == "cancelled"
    assert "cancelled" in elman("jobs", "get", job).stdout
    assert re.search(rf"^ *{job} +cancelled", elman("jobs", "list", "--status", "cancelled").stdout, re.MULTILINE)
    elman("jobs", "delete", "--yes", job)
    elman("jobs", "get", job, status=1)


def test_a_search_is_trained_promoted_and_rolled_back(model):
    name = unique("cli")
    elman("models", "export", model, "file.safetensors")
    elman("models", "import-version", name, "file.safetensors")

    job = as_json("jobs", "submit", model, "--model", name, *QUICK, "--trials", 2, "--promote", "true")

    assert (job["version"], job["champion"]) == (2, True)
    assert elman("jobs", "trials", job["id"]).stdout.count("succeeded") == 2
    assert elman("models", "rollback", name).stdout == f"{name}@champion is now version 1.\n"
    elman("models", "promote", name, 2, "--alias", "next", "--reason", "[bold]why")
    assert "[bold]why" in elman("models", "promotions", name).stdout
    assert f"{name}:2" in elman("models", "version", f"{name}@next").stdout
    assert "champion=1, next=2" in elman("models", "list", "--limit", 10_000).stdout
    assert len(re.findall(r"^m\d", elman("models", "backtest", model, "--limit", 2).stdout, re.MULTILINE)) == 2
    elman("models", "delete", "--yes", name)
    elman("models", "versions", name, status=1)


def test_a_pipe_gets_csv_and_the_chart_goes_beside_it(model, monkeypatch):
    args = "models", "forecast", model, "--dataset", model, "--level", 90, "--unique-id", "m1"

    piped, rows = elman(*args), as_json(*args)["forecast"]

    pd.testing.assert_frame_equal(pd.read_csv(io.StringIO(piped.stdout)), pd.DataFrame(rows))
    assert piped.stderr == ""
    monkeypatch.setenv("TTY_COMPATIBLE", "1")
    watched = elman(*args)
    assert watched.stdout == piped.stdout
    assert "90% band" in watched.stderr
    assert re.search("[⠁-⣿]", watched.stderr)


@pytest.mark.parametrize("n_series", [2, 5])
def test_series_without_a_value_do_not_stop_the_chart(model, sqlite_api, monkeypatch, n_series):
    monkeypatch.setenv("TTY_COMPATIBLE", "1")
    table = meters(n_series, 50).assign(y=lambda t: t.y.where(t.unique_id == f"m{n_series - 1}"))

    elman("models", "forecast", model, "--dataset", upload(sqlite_api, table), "--output", "out.csv")

    assert f"m{n_series - 1}" in set(pd.read_csv("out.csv").unique_id)


def test_sessions_are_fed_and_a_refused_row_fails_the_command(model):
    prefix = unique("cli")
    elman("sessions", "open-many", model, "--prefix", prefix)
    text = "unique_id,ds,y\nm0,2026-01-17 16:00,4.5\nm9,2026-01-17 16:00,1\nm0,2026-01-17 17:00,\n"

    sent = elman("sessions", "observe-file", model, "-", "--prefix", prefix, input=text, status=1)
    observed = as_json("sessions", "observe", f"{prefix}m0", "2026-01-17 18:00", "y=-2", "--h", 1)

    assert sent.stdout == "Logged 2 readings.\n"
    assert re.search(f"1 of the rows failed.*16:00.*{prefix}m9", sent.stderr)
    assert observed["forecast"]["ds"] == ["2026-01-17T19:00:00"]
    assert [row["y"] for row in as_json("sessions", "history", f"{prefix}m0", "--last", 3)] == [4.5, None, -2]
    assert "2026-01-17 22:00" in elman("sessions", "forecast", f"{prefix}m0").stdout
    assert "MAE" in elman("models", "scores", model).stdout
    rewound = as_json("sessions", "delete-observations", f"{prefix}m0", "--start", "2026-01-17 17:00", "--yes")
    assert rewound["cutoff"] == "2026-01-17T16:00:00"
    assert as_json("sessions", "reset", "--yes", f"{prefix}m0")["logged"] == 0
    elman("sessions", "close", "--yes", f"{prefix}m0")
    assert elman("sessions", "list", "--search", prefix, "--limit", 1, "--json").stderr.startswith("1 of 2.")
    assert as_json("sessions", "close-many", model, "--prefix", prefix, "--yes") == {"closed": 2}


def test_a_fleet_is_fed_and_forecast_by_files_as_they_are_saved(sqlite_api, tmp_path):
    def save(table, name):
        renamed = table.rename(columns={"unique_id": "Zähler", "ds": "Zeit", "y": "kWh"})
        renamed.to_csv(name, sep=";", decimal=",", date_format="%d.%m.%Y %H:%M", index=False, encoding="cp1252")
        return name

    name, table = unique("fleet"), meters(2, 402).replace({"m0": "007", "m1": "7"}).assign(heat=lambda t: t.ds.dt.hour)
    late, weather = table.ds >= NEXT_HOURS[0], pd.DataFrame({"ds": NEXT_HOURS[2:6], "heat": [18.5, 19, 20, 21]})
    elman("datasets", "upload", name, save(table[~late], "export.csv"))
    elman("jobs", "submit", name, *QUICK, "--target-col", "kWh", "--futr-exog-list", "heat")
    elman("sessions", "open-many", name, "--prefix", name)
    forecast = "sessions", "forecast-many", name, "--level", 90

    elman("sessions", "observe-file", name, save(table[late], "today.csv"), "--prefix", name)
    assert "Warning" in elman(*forecast).stderr
    assert as_json("models", "store-future", name, save(weather, "weather.csv")) == {"stored": 4}
    assert elman(*forecast, "--output", "live.csv").stderr == ""

    logged = as_json("sessions", "history", f"{name}007", "--last", 2)
    assert [row["kWh"] for row in logged] == table[late].y[:2].tolist()
    live, one = pd.read_csv("live.csv"), as_json("sessions", "forecast", f"{name}7", "--level", 90)["forecast"]
    pd.testing.assert_frame_equal(live, pd.DataFrame(as_json(*forecast)))
    pd.testing.assert_frame_equal(live[4:].reset_index(drop=True).drop(columns="session"), pd.DataFrame(one))


def test_events_prints_each_change_until_interrupted(model):
    session = unique("watched")
    elman("sessions", "open", session, model, "--unique-id", "m0")
    with subprocess.Popen([ELMAN, "sessions", "events", session], stdout=subprocess.PIPE, text=True) as watch:
        try:
            assert watch.stdout.readline().startswith("2026-01-17 15:00  next: yhat=")
            elman("sessions", "observe", session, "2026-01-17 16:00", "y=9000")
            assert re.fullmatch(r"2026-01-17 16:00  y=9000 .* ANOMALY\n", watch.stdout.readline())
        finally:
            watch.send_signal(signal.SIGINT)
    assert watch.returncode == 0


def test_errors_are_one_line_with_their_own_exit_code(model):
    for status, cause, *args in [
        (1, '"absent"', "jobs", "submit", "absent", "--h", 4),
        (1, "hiden_sizes", "jobs", "submit", model, "--h", 4, "--set", "hiden_sizes=[8]"),
        (1, "no/folder.csv: No such file", "datasets", "rows", model, "--output", "no/folder.csv"),
        (1, "http://", "models", "list", "--url", "localhost"),
        (3, "elman serve", "models", "list", "--url", f"http://127.0.0.1:{free_port()}"),
    ]:
        result = elman(*args, status=status)

        assert (result.stdout, result.stderr.count("\n")) == ("", 1)
        assert cause in result.stderr


def test_nothing_is_lost_without_a_yes(model, sqlite_api, tmp_path):
    name, session = upload(sqlite_api, meters(1, 50)), unique("kept")
    elman("sessions", "open", session, model)
    (tmp_path / "mine.csv").write_text("unique_id,ds,y\n")
    forecast = "models", "forecast", model, "--dataset", name, "--output"

    for args in [
        ("datasets", "delete", name),
        ("datasets", "erase-series", session),
        ("jobs", "delete", 1),
        ("models", "delete", model),
        ("sessions", "reset", session),
        ("sessions", "close", session),
        ("sessions", "close-many", model),
        ("sessions", "delete-observations", session, "--start", 0),
        ("sessions", "forecast-many", model, "--output", "mine.csv"),
        ("datasets", "rows", name, "--output", "mine.csv"),
        ("models", "export", model, "mine.csv"),
        ("forecast", "-", "--h", 1, "--output", "mine.csv"),
        (*forecast, "mine.csv"),
    ]:
        assert "--yes" in elman(*args, status=2, input="y\n").stderr
    assert (tmp_path / "mine.csv").read_text() == "unique_id,ds,y\n"
    elman(*forecast, "mine.csv", "--yes")
    elman(*forecast, "mine.csv", "--h", 1)
    assert len(pd.read_csv("mine.csv")) == 1

    keyboard, tty = os.openpty()
    for answer, status in (b"\n", 1), (b"y\n", 0):
        os.write(keyboard, answer)
        assert subprocess.run([ELMAN, "datasets", "delete", name], stdin=tty).returncode == status
        assert sqlite_api.get(f"/v1/datasets/{name}").is_success == bool(status)


@pytest.mark.parametrize(
    ("options", "text", "advice"),
    [
        ([], "day,y\n01/02/2024,1\n02/02/2024,2\n03/02/2024,3\n", "Set --dayfirst or --monthfirst."),
        ([], "ds,y\n2024-01-01,1\n2024-01-01,2\n2024-01-02,3\n", "--agg"),
        (["--time-col", "id_col=1"], "ds,y\n2024-01-01,1\n", '"id_col=1"'),
    ],
)
def test_advice_names_the_commands_options_and_leaves_quotations_alone(options, text, advice):
    assert advice in elman("datasets", "upload", unique("cli"), "-", *options, input=text, status=1).stderr


def test_each_command_has_the_name_of_the_clients_method():
    with Client() as client:
        for group in "datasets", "jobs", "models", "sessions":
            names = {name.replace("-", "_") for name in typer.main.get_command(app).commands[group].commands}
            assert names <= set(dir(getattr(client, group)))


def test_hostile_ids_stay_text(model, sqlite_api, monkeypatch):
    monkeypatch.setenv("TTY_COMPATIBLE", "1")
    monkeypatch.setenv("TERM", "dumb")  # a terminal that gets charts, and no styles of ours
    monkeypatch.setenv("COLUMNS", "300")
    name = upload(sqlite_api, meters(2, 50).replace({"m0": HOSTILE}))

    for result in (
        elman("datasets", "series", name),
        elman("datasets", "series", name, "--json"),
        elman("models", "forecast", model, "--dataset", name, "--output", "out.csv"),
        elman("sessions", "open", unique("hostile"), model, "--dataset", name, "--unique-id", HOSTILE),
        elman("datasets", "get", HOSTILE.replace("/", ""), status=1),
    ):
        assert re.search(r"\[red]x\[/?b]:fire:", result.output)
        assert not set("\x1b\x07\x9b\u202e") & set(result.output)


@given(st.text())
def test_no_text_can_move_the_cursor_or_start_a_line(text):
    shown = terminal.plain(text)

    assert len(shown.splitlines()) <= 1
    assert all(ord(char) >= 32 and not 127 <= ord(char) < 160 for char in shown)
    assert shown == text or not text.isprintable()
