"""Real `elman` processes, and waiting for them."""

import os
import signal
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import httpx
import psutil

ELMAN = str(Path(sys.executable).with_name("elman"))


def wait_for(condition, seconds=120):
    """Return the first true result of `condition`."""
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, f"{condition} was still false after {seconds} s"
        time.sleep(0.05)
    return result


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


class Process:
    """`elman ARGS` on a database. Keywords are settings: `session_cache_mb=1` sets ELMAN_SESSION_CACHE_MB."""

    def __init__(self, database_url, *args, command=ELMAN, **settings):
        inherited = {name: value for name, value in os.environ.items() if not name.startswith("ELMAN_")}
        own = {f"ELMAN_{name.upper()}": str(value) for name, value in ({"warm_up": 0} | settings).items()}
        self.env = inherited | own | {"ELMAN_DATABASE_URL": database_url}
        self.database_url = database_url
        self.args = [command, *map(str, args)]
        self._log = tempfile.TemporaryFile("a+b")  # noqa: SIM115 (closed on exit)

    def start(self):
        self.process = subprocess.Popen(
            self.args, env=self.env, stdout=self._log, stderr=self._log, cwd="/", start_new_session=True
        )

    def kill(self):
        """kill -9 the process and all that it started."""
        children = []
        with suppress(psutil.NoSuchProcess):
            children = psutil.Process(self.process.pid).children(recursive=True) if self.process.poll() is None else []
        with suppress(ProcessLookupError):
            os.killpg(self.process.pid, signal.SIGKILL)
        for child in children:
            with suppress(psutil.NoSuchProcess):
                child.kill()
        self.process.wait()

    def output(self):
        self._log.seek(0)
        return self._log.read().decode()

    def __enter__(self):
        try:
            self.start()
        except BaseException:
            self.kill()
            raise
        return self

    def __exit__(self, failure, *_):
        self.kill()
        if failure:
            print(self.output()[-5000:])
        self._log.close()


class Server(Process):
    """`elman serve`, with an HTTP client as `api`. It can be killed and started again on the same port."""

    def __init__(self, database_url, workers=1, **options):
        self.port = free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self.api = httpx.Client(base_url=self.url, timeout=120, trust_env=False, verify=False)
        super().__init__(database_url, "serve", "--port", self.port, "--workers", workers, **options)

    def start(self):
        super().start()
        wait_for(self._ready)

    def _ready(self):
        assert self.process.poll() is None, self.output()
        with suppress(httpx.TransportError):
            return self.api.get("/readyz").is_success

    def __exit__(self, *failure):
        self.api.close()
        super().__exit__(*failure)
