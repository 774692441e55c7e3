"""Workers that are frozen, killed, stopped and cut off from the database in mid-job."""

import signal
from contextlib import closing

import numpy as np
import psutil
import psycopg
import pytest
import safetensors.numpy
import sqlalchemy as sa

from service.db import Database
from service.db.tables.jobs import checkpoints, jobs, workers
from tests.support.calls import finished, meters, ok, train, upload
from tests.support.databases import POSTGRES_URL, empty_database
from tests.support.processes import Process, Server, wait_for

BRISK = {"worker_timeout_seconds": 2, "worker_threads": 1}
SMALL = {"h": 6, "hidden_sizes": [8], "early_stopping": False}


@pytest.fixture
def database(database_url):
    with closing(Database(database_url)) as database:
        yield database


def scalar(database, query):
    with database.read() as db:
        return db.scalar(query)


def count(database, table):
    return scalar(database, sa.select(sa.func.count()).select_from(table))


def owner(database, job):
    """The process id of the worker that runs a job."""
    worker_id = scalar(database, sa.select(jobs.c.worker_id).where(jobs.c.id == job["id"]))
    return worker_id and int(worker_id.split("-")[-2])


def checkpointed_step(database):
    return scalar(database, sa.select(checkpoints.c.step)) or 0


def freeze(database, process):
    # Frozen inside a write, it would hold SQLite's one lock, which only `elman serve` can end by killing it.
    with database.write():
        process.send_signal(signal.SIGSTOP)
        wait_for(lambda: psutil.Process(process.pid).status() == psutil.STATUS_STOPPED)


def cut_connections(database, until):
    with psycopg.connect(POSTGRES_URL, autocommit=True) as admin:
        admin.execute(f"ALTER DATABASE {database.url.database} ALLOW_CONNECTIONS false")
        admin.execute(
            "SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE datname = %s", [database.url.database]
        )
        wait_for(until)
        admin.execute(f"ALTER DATABASE {database.url.database} ALLOW_CONNECTIONS true")


def test_a_job_outlives_its_workers_and_publishes_the_same_version_once(database_url, database):
    options = BRISK | {"checkpoint_seconds": 0.1}
    with (
        Server(database_url, workers=0) as server,
        Process(database_url, "worker", **options) as one,
        Process(database_url, "worker", **options) as two,
    ):
        api, by_pid = server.api, {worker.process.pid: worker for worker in (one, two)}
        dataset = upload(api, meters())
        settings = SMALL | {"max_steps": 3000, "refit": False}
        undisturbed = train(api, dataset, **settings)
        wait_for(lambda: count(database, workers) == 2)
        sockets = [socket for pid in by_pid for socket in psutil.Process(pid).net_connections()]
        assert {socket.raddr and socket.raddr.port for socket in sockets} <= {database.url.port or 5432}
        job = ok(api.post("/v1/jobs", json={"dataset": dataset, "model": "disturbed"} | settings))

        before = wait_for(lambda: checkpointed_step(database))
        first = by_pid.pop(owner(database, job))
        (second,) = by_pid.values()
        freeze(database, first.process)
        wait_for(lambda: owner(database, job) == second.process.pid)
        assert checkpointed_step(database) >= before
        before = checkpointed_step(database)
        first.process.send_signal(signal.SIGCONT)
        wait_for(lambda: checkpointed_step(database) > before)
        assert owner(database, job) == second.process.pid
        second.kill()
        wait_for(lambda: owner(database, job) == first.process.pid)
        if not database.is_sqlite:
            cut_connections(database, until=lambda: "cannot use the database" in first.output())
        job = finished(api, job)

        assert (job["status"], job["metrics"]) == ("succeeded", undisturbed["metrics"])
        assert ok(api.get("/v1/models/disturbed"))["n_versions"] == 1
        assert ok(api.get(f"/v1/jobs/{job['id']}/metrics")) == ok(api.get(f"/v1/jobs/{undisturbed['id']}/metrics"))
        paths = [f"/v1/models/{each['model']}/versions/1/export" for each in (job, undisturbed)]
        ours, theirs = (safetensors.numpy.load(api.get(path).content) for path in paths)
        np.testing.assert_equal(ours, theirs)
        assert count(database, checkpoints) == 0
        for name in ("workflow_status", "workflow_input", "workflow_output", "operation_outputs"):
            table = sa.table(name, schema=None if database.is_sqlite else "dbos")
            wait_for(lambda table=table: count(database, table) == 0)


def test_sigterm_hands_a_job_back_but_three_deaths_fail_it(tmp_path):
    options = BRISK | {"checkpoint_seconds": 3600, "max_queued_jobs": 1, "worker_memory_mb": 1000}
    with (
        empty_database("sqlite", tmp_path) as url,
        closing(Database(url)) as database,
        Server(url, **options) as server,
    ):
        api = server.api
        dataset = upload(api, meters().assign(x=1.5))
        request = {"dataset": dataset, "model": "load"} | SMALL
        job = ok(api.post("/v1/jobs", json=request | {"max_steps": 50_000_000}))
        step = wait_for(lambda: ok(api.get(f"/v1/jobs/{job['id']}"))["progress"]["step"])
        huge = {"task": "sequence", "input_cols": ["x"], "output_cols": ["y"], "hidden_sizes": [1024] * 8}
        huge = ok(api.post("/v1/jobs", json={"dataset": dataset, "model": "load", "batch_size": 4096} | huge))
        refused = api.post("/v1/jobs", json=request)
        assert (refused.status_code, refused.headers["retry-after"]) == (429, "1")

        ended = [owner(database, job)]
        psutil.Process(ended[0]).send_signal(signal.SIGTSTP)
        psutil.Process(ended[0]).terminate()
        assert wait_for(lambda: checkpointed_step(database)) >= step
        for _ in range(3):
            wait_for(lambda: owner(database, job) not in (None, *ended))
            ended.append(owner(database, job))
            psutil.Process(ended[-1]).kill()

        job, huge = finished(api, job), finished(api, huge)
        assert (job["status"], huge["status"]) == ("failed", "failed")
        assert "died 3 times" in job["error"]
        assert "its worker has 1,000 MB" in huge["error"]
        assert count(database, checkpoints) == 0
        assert api.get("/v1/models/load").status_code == 404
