"""What each release stored opens whole, and gives what it gave then. `record.py` adds a release."""

import json
import lzma
import sqlite3
import subprocess
from contextlib import closing
from importlib.metadata import version
from pathlib import Path

import pytest
import sqlalchemy as sa

from tests.compatibility.weights import answers_of
from tests.support.calls import finished, ok, unique
from tests.support.processes import Process, Server

RELEASES = sorted(path.parent for path in Path(__file__).parent.glob("*/elman.db.xz"))
releases = pytest.mark.parametrize("release", RELEASES, ids=lambda folder: folder.name)


def recorded(release):
    return json.loads(lzma.decompress((release / "recorded.json.xz").read_bytes()))


def assert_holds(actual, expected, where):
    """A reply may gain fields, and its numbers may differ as they do between processors."""
    if isinstance(expected, dict):
        for key, value in expected.items():
            assert_holds(actual[key], value, f"{where} {key}")
    elif isinstance(expected, list):
        for i, pair in enumerate(zip(actual, expected, strict=True)):
            assert_holds(*pair, f"{where} {i}")
    elif isinstance(expected, float):
        # An anomaly score is rounded to two decimals.
        assert actual == pytest.approx(expected, rel=0, abs=0.011 if "anomaly_score" in where else 1e-3), where
    else:
        assert actual == expected, where


def install(release, database_url, folder):
    """On SQLite the file is opened where it lies. PostgreSQL gets it by a restore."""
    url = sa.make_url(database_url)
    path = Path(url.database) if url.drivername == "sqlite" else folder / "elman.db"
    path.write_bytes(lzma.decompress((release / "elman.db.xz").read_bytes()))
    if url.drivername != "sqlite":
        restore = Process(database_url, "restore", path)
        subprocess.run(restore.args, env=restore.env, check=True)


def test_this_release_is_recorded():
    assert version("elman-service") in [folder.name for folder in RELEASES]


@releases
def test_its_database_gives_the_same_replies_and_its_sessions_and_its_job_go_on(release, database_url, tmp_path):
    install(release, database_url, tmp_path)
    then = recorded(release)
    job = f"/v1/jobs/{then['job']['id']}"
    with Server(database_url, workers=0) as server:
        api = server.api
        for method, path, body, reply in then["calls"]:
            assert_holds(ok(api.request(method, f"/v1/{path}", json=body)), reply, path)
        assert ok(api.get("/v1/access", headers={"Authorization": f"Bearer {then['key']}"}))["key"]["scope"] == "ingest"
        interrupted = ok(api.get(job))
        assert interrupted["status"] == "running"
        assert interrupted["progress"]["step"] >= then["job"]["checkpoint_step"]

        with Process(database_url, "worker", worker_timeout_seconds=2) as worker:
            resumed = finished(api, then["job"])
            assert "starts again from its first step" not in worker.output()
        assert (resumed["status"], resumed["version"]) == ("succeeded", 1)
        assert resumed["metrics"]["mase"] < 1


@releases
def test_its_snapshots_can_be_rebuilt_from_its_logs(release, tmp_path):
    url = f"sqlite:///{tmp_path / 'elman.db'}"
    install(release, url, tmp_path)
    with closing(sqlite3.connect(tmp_path / "elman.db")) as db, db:
        assert db.execute("DELETE FROM snapshots").rowcount
    with Server(url, workers=0) as server:
        for method, path, _, reply in recorded(release)["calls"]:
            if method == "GET" and "/forecast" in path:
                assert_holds(ok(server.api.get(f"/v1/{path}")), reply, path)


@releases
def test_its_weight_files_load_and_import(release, sqlite_api):
    for name, answers in recorded(release)["weights"].items():
        data, model = (release / f"{name}.safetensors").read_bytes(), unique(name)
        assert_holds(answers_of(data), answers, name)
        ok(sqlite_api.post(f"/v1/models/{model}/versions", content=data))
        assert_holds(answers_of(sqlite_api.get(f"/v1/models/{model}/versions/1/export").content), answers, name)
