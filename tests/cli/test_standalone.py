"""`elman forecast` and `elman demo`, which bring their own service."""

import json
import os
import re
import shlex
import signal
import subprocess
from contextlib import contextmanager, suppress

import httpx
import numpy as np
import pandas as pd
import psutil
import pytest

from tests.client.support import ROOT, code_blocks
from tests.support.calls import meters, ok
from tests.support.processes import ELMAN, wait_for


@contextmanager
def elman(folder, *args):
    """Run in a process group of its own, as from a shell, and check that it leaves no file and no process."""
    private = folder / "private"
    private.mkdir()
    elsewhere = {"ELMAN_DATABASE_URL": f"sqlite:///{private}/real.db", "ELMAN_API_KEY": "other", "ELMAN_URL": "unused"}
    env = os.environ | elsewhere | {"TMPDIR": str(private), "XDG_DATA_HOME": str(private)}
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen([ELMAN, *map(str, args)], cwd=folder, env=env, start_new_session=True, **pipes) as process:
        try:
            yield process
            process.wait()
            wait_for(lambda: not group_of(process), 10)
            assert list(private.iterdir()) == []
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)


def group_of(leader):
    members = []
    for process in psutil.process_iter():
        with suppress(psutil.Error, OSError):
            if os.getpgid(process.pid) == leader.pid and process.status() != psutil.STATUS_ZOMBIE:
                members.append(process)
    return members


def test_the_pages_forecast_is_written_and_drawn(tmp_path):
    (tmp_path / "examples").symlink_to(ROOT / "examples")

    with elman(tmp_path, *shlex.split(code_blocks("cli.md", "sh")[0])[1:]) as process:
        drawn, told = process.communicate()

    assert process.returncode == 0, told
    forecast = pd.read_csv(tmp_path / "forecast.csv")
    assert forecast.groupby("unique_id").ds.agg(["first", "size"]).values.tolist() == [["2013-08-01T00:00:00", 24]] * 3
    assert forecast.yhat.between(15, 35).all()
    assert re.findall(r"(\w+): y", drawn) == ["jfk", "laguardia", "newark"]
    assert "seasonal naive" in told
    assert sorted(path.name for path in tmp_path.iterdir()) == ["examples", "forecast.csv", "private"]


def test_the_target_and_a_known_future_column_come_from_the_file(tmp_path):
    offer = np.random.default_rng(0).integers(0, 2, 604)
    sales = np.where(np.arange(604) < 600, 10 + 5 * offer, np.nan)
    table = pd.DataFrame({"day": pd.date_range("2024-01-01", periods=604), "sales": sales, "offer": offer})
    table.to_csv(tmp_path / "shop.csv", index=False, sep=";", decimal=",", date_format="%d.%m.%Y")

    with elman(
        tmp_path, "forecast", "shop.csv", "--h", 4, "--target-col", "sales", "--futr-exog-list", "offer", "--json"
    ) as run:
        printed, told = run.communicate()

    assert run.returncode == 0, told
    assert [row["yhat"] for row in json.loads(printed)["forecast"]] == pytest.approx(10 + 5 * offer[600:], abs=1)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--target-col", "absent"], '"absent"'),
        (["-o", "in.csv"], "the file to read"),
        (["-o", "no/out.csv"], "folder"),
    ],
)
def test_an_error_is_one_line_and_leaves_nothing(tmp_path, options, cause):
    meters().to_csv(tmp_path / "in.csv", index=False)

    with elman(tmp_path, "forecast", "in.csv", "--h", 4, *options) as process:
        printed, told = process.communicate()

    assert (process.returncode, printed) == (1, "")
    assert told.splitlines()[-1].startswith("Error: ")
    assert cause in told.splitlines()[-1]
    assert "Traceback" not in told


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGHUP])
def test_nobody_else_gets_in_and_an_interruption_leaves_nothing(tmp_path, ending):
    meters().to_csv(tmp_path / "in.csv", index=False)
    endless = "--set", "max_steps=1000000", "--set", "early_stopping=false"

    with elman(tmp_path, "forecast", "in.csv", "--h", 4, "-o", "out.csv", *endless) as process:
        assert process.stderr.readline().startswith("Read 3 series")
        [address] = [one.laddr for one in psutil.Process(process.pid).net_connections() if one.status == "LISTEN"]
        [folder] = (tmp_path / "private").iterdir()
        assert (address.ip, folder.stat().st_mode & 0o077) == ("127.0.0.1", 0)
        assert httpx.get(f"http://127.0.0.1:{address.port}/v1/datasets", trust_env=False).status_code == 401
        os.killpg(process.pid, ending)
        _, told = process.communicate()

    assert (process.returncode, told) == (130, "")
    assert not (tmp_path / "out.csv").exists()


def test_the_demo_streams_to_the_page_that_it_prints(tmp_path):
    with elman(tmp_path, "demo", "--interval", 0.05) as process:
        url, session = next(
            found for line in process.stdout if (found := re.findall(r"Open (\S+)/#/sessions/(\w+)", line))
        )[0]
        with httpx.Client(base_url=url, trust_env=False) as api:
            assert "<html" in api.get("/").text
            assert wait_for(lambda: ok(api.get(f"/v1/sessions/{session}"))["scores"]["scored"] >= 3)
        process.terminate()
        _, told = process.communicate()

    assert (process.returncode, told) == (0, "")
