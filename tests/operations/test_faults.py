import os
import signal
import subprocess
from contextlib import contextmanager, suppress

import psutil
import pytest
from websockets.exceptions import ConnectionClosed
from websockets.sync.client import connect

from tests.operations.support import TINY, Feeder, elman, own_postgresql, problem, query, small_model
from tests.support.calls import finished, meters, ok, upload
from tests.support.databases import missing
from tests.support.processes import Server, wait_for

LONG = TINY | {"max_steps": 1500, "early_stopping": False}


def start_job(api):
    """Return a job that is under way."""
    job = ok(api.post("/v1/jobs", json={"dataset": upload(api, meters()), "model": "long"} | LONG))
    wait_for(lambda: step(api, job))
    return job


def step(api, job):
    return ok(api.get(f"/v1/jobs/{job['id']}"))["progress"].get("step") or 0


def assert_one_version(api, job):
    ended = finished(api, job)
    assert ended["status"] == "succeeded", ended["error"]
    assert ok(api.get("/v1/models/long/versions"))["total"] == 1


def workers(server):
    children = psutil.Process(server.process.pid).children()
    with suppress(psutil.NoSuchProcess):
        return [child for child in children if "worker" in child.cmdline()]


def is_gone(process):
    with suppress(psutil.NoSuchProcess):
        return process.status() == psutil.STATUS_ZOMBIE
    return True


def grows(count, by):
    goal = count() + by
    wait_for(lambda: count() >= goal)


@contextmanager
def small_disk(folder):
    if os.geteuid() or subprocess.run(["mount", "-t", "tmpfs", "-o", "size=32m", "tmpfs", folder]).returncode:
        missing("Mounting a small disk needs root.")
    try:
        yield
    finally:
        subprocess.run(["umount", "--lazy", folder], check=True)


def test_serve_replaces_a_frozen_worker_and_then_a_killed_one(tmp_path):
    with Server(f"sqlite:///{tmp_path}/elman.db", worker_timeout_seconds=3, checkpoint_seconds=0.1) as server:
        job = start_job(server.api)
        for fault in (signal.SIGSTOP, signal.SIGKILL):
            [worker] = workers(server)
            worker.send_signal(fault)
            wait_for(lambda worker=worker: is_gone(worker))
            grows(lambda: step(server.api, job), 1)
        assert_one_version(server.api, job)
        wait_for(lambda: query(server.database_url, "SELECT count(*) FROM workflow_status") == [(0,)])
        assert query(server.database_url, "SELECT count(*) FROM checkpoints") == [(0,)]

        [worker] = workers(server)
        server.process.kill()
        wait_for(lambda: is_gone(worker), 30)


def test_sigterm_closes_streams_and_hands_the_job_back(tmp_path):
    with Server(f"sqlite:///{tmp_path}/elman.db") as server:
        job, [worker] = start_job(server.api), workers(server)
        with (
            server.api.stream("GET", f"/v1/jobs/{job['id']}/events") as events,
            connect(f"ws://127.0.0.1:{server.port}/v1/stream", proxy=None) as socket,
        ):
            server.process.terminate()
            assert b"event: job" in events.read()
            with pytest.raises(ConnectionClosed, match="1012"):
                socket.recv(30)
        assert server.process.wait(60) == 0
        assert is_gone(worker)
        assert query(server.database_url, "SELECT status, crashes FROM jobs") == [("queued", 0)]
        assert query(server.database_url, "SELECT count(*) FROM checkpoints") == [(1,)]
        assert '"level": "error"' not in server.output()
        assert f"Database: {tmp_path}/elman.db" in server.output()


def test_a_port_in_use_is_one_line(servers, tmp_path):
    run = elman(f"sqlite:///{tmp_path}/elman.db", "serve", "--port", servers("sqlite").port)
    assert (run.returncode, run.stderr.count("\n")) == (1, 1)
    assert "--port" in run.stderr


def test_a_postgresql_crash_under_load_loses_nothing_and_heals():
    with own_postgresql() as cluster, Server(cluster.url) as server:
        with Feeder(server.url, "s", small_model(server.api)) as feeder:
            grows(lambda: feeder.acknowledged, 20)
            job = start_job(server.api)
            cluster.crash()
            grows(feeder.errors.total, 20)
            assert problem(server.api.get("/readyz")) == (503, "database_unreachable")
            assert problem(server.api.get("/v1/jobs")) == (503, "database_unreachable")
            assert "elman_database_up 0" in server.api.get("/metrics").text
            cluster.start()
            grows(lambda: feeder.acknowledged, 20)
        assert set(feeder.errors) == {(503, "database_unreachable", "1")}
        feeder.assert_nothing_lost(server.api)
        assert_one_version(server.api, job)


def test_a_full_disk_under_load_loses_nothing_and_heals(tmp_path):
    with small_disk(tmp_path), Server(f"sqlite:///{tmp_path}/elman.db") as server:
        with Feeder(server.url, "s", small_model(server.api)) as feeder:
            grows(lambda: feeder.acknowledged, 20)
            job = start_job(server.api)
            with pytest.raises(OSError, match="No space"):
                (tmp_path / "filler").write_bytes(bytes(32 * 2**20))
            grows(feeder.errors.total, 20)
            assert ok(server.api.get(f"/v1/jobs/{job['id']}"))["status"] == "running"
            refused = server.api.post("/v1/datasets?name=late", content=meters(100).to_csv(index=False))
            assert problem(refused) == (503, "disk_full")
            assert server.api.get("/v1/sessions/s/forecast").status_code == 200
            (tmp_path / "filler").unlink()
            grows(lambda: feeder.acknowledged, 20)
        assert set(feeder.errors) == {(503, "disk_full", "1")}
        feeder.assert_nothing_lost(server.api)
        assert_one_version(server.api, job)
        upload(server.api, meters(), name="late")
        assert query(server.database_url, "PRAGMA integrity_check") == [("ok",)]
