"""What the tests of running the service share."""

import os
import pwd
import shutil
import subprocess
import tempfile
import threading
from collections import Counter
from contextlib import closing, contextmanager
from pathlib import Path

import httpx
import sqlalchemy as sa

from service.db import Database, keys
from tests.support.calls import meters, ok, train, upload
from tests.support.databases import missing
from tests.support.processes import ELMAN, Process, Server, free_port

ROOT = Path(__file__).parents[2]
TINY = {"h": 4, "hidden_sizes": [8], "max_steps": 20}


def elman(database_url, *args, **settings):
    """Run a command to its end."""
    env = Process(database_url, **settings).env
    return subprocess.run([ELMAN, *map(str, args)], env=env, capture_output=True, text=True, timeout=120)


def public_server(database_url, **options):
    """A server that listens on every address, and so needs keys. Tests still reach it over loopback."""
    server = Server(database_url, **options)
    server.args += ["--host", "0.0.0.0"]
    return server


def bearer(secret):
    return {"Authorization": f"Bearer {secret}"}


def new_key(database_url, scope, name="test"):
    with closing(Database(database_url)) as database:
        return keys.create(database, name, scope)


def query(database_url, sql):
    with closing(Database(database_url)) as database, database.write() as db:
        result = db.execute(sa.text(sql))
        return result.all() if result.returns_rows else None


def problem(reply):
    assert reply.headers["content-type"] == "application/problem+json", reply.text
    return reply.status_code, reply.json()["code"]


def small_model(api, **settings):
    """A model of series that have no time column, so that a reading's `ds` is its number."""
    return train(api, upload(api, meters().drop(columns="ds")), **TINY | settings)["model"]


class Feeder:
    """Streams reading n with the value n to a session, and sends each again until it is acknowledged."""

    def __init__(self, url, session, model, headers=None, pause=0.01):
        self.api = httpx.Client(base_url=url, headers=headers, timeout=60, trust_env=False)
        self.path = f"/v1/sessions/{session}"
        ok(self.api.put(self.path, json={"model": model}))
        self.acknowledged, self.errors = 0, Counter()
        self._pause, self._stop = pause, threading.Event()
        self._thread = threading.Thread(target=self._feed)

    def _feed(self):
        while not self._stop.wait(self._pause):
            reading = {"ds": self.acknowledged, "y": self.acknowledged}
            try:
                reply = self.api.post(f"{self.path}/observations", json={"observations": [reading]})
            except httpx.TransportError as error:
                self.errors[type(error).__name__] += 1
                continue
            if reply.is_success:
                self.acknowledged += 1
            else:
                self.errors[reply.status_code, reply.json()["code"], reply.headers.get("retry-after")] += 1

    def __enter__(self):
        self._thread.start()
        return self

    def __exit__(self, *_):
        self._stop.set()
        self._thread.join()
        self.api.close()

    def assert_nothing_lost(self, api):
        stored = ok(api.get(f"{self.path}/history"))["history"]["y"]
        assert stored[: self.acknowledged] == list(range(self.acknowledged))
        assert len(stored) <= self.acknowledged + 1


class Cluster:
    """A PostgreSQL server of the test's own, which it may crash."""

    def __init__(self, folder, host, prefix):
        found = sorted(Path("/usr/lib/postgresql").glob("*/bin/pg_ctl")) or [shutil.which("pg_ctl")]
        if not found[-1]:
            missing("PostgreSQL's server programs are not installed.")
        self._data, port = str(folder / "data"), free_port()
        self._options = f"-p {port} -k {folder} -c listen_addresses={host} -c shared_buffers=16MB"
        self._command = [*prefix, str(found[-1])]
        if os.geteuid() == 0:  # PostgreSQL refuses to run as root
            user = pwd.getpwnam("nobody")
            os.chown(folder, user.pw_uid, user.pw_gid)
            self._command[-1:-1] = ["setpriv", f"--reuid={user.pw_uid}", f"--regid={user.pw_gid}", "--clear-groups"]
        self.url = f"postgresql://elman@{host}:{port}/postgres"
        self._control("initdb", "-o", "--username elman --auth trust --no-sync --encoding UTF8 --locale C")
        with Path(self._data, "pg_hba.conf").open("a") as rules:
            rules.write("host all all samenet trust\n")

    def _control(self, *args, check=True):
        subprocess.run([*self._command, *args, "-s", "-D", self._data], check=check, cwd="/", capture_output=True)

    def start(self):
        self._control("start", "-o", self._options, "-l", f"{self._data}/log")

    def crash(self):
        self._control("stop", "-m", "immediate", check=False)


@contextmanager
def own_postgresql(host="127.0.0.1", prefix=()):
    with tempfile.TemporaryDirectory() as folder:
        cluster = Cluster(Path(folder), host, prefix)
        try:
            cluster.start()
            yield cluster
        finally:
            cluster.crash()
