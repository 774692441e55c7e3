"""Requests a second, one reading and a 24-step forecast each, beside MLServer."""

import json
import os
import shutil
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

import httpx
import numpy as np

from benchmarks.fleet import START, Fleet, fleet
from benchmarks.measure import DATABASES, size, table
from tests.support.calls import ok
from tests.support.processes import free_port, wait_for

SESSIONS, CONNECTIONS, SECONDS, ROUNDS = size(2000, 200), 64, size(2, 1), size(5, 1)

SCRIPT = """
local n, headers = -1, {["Content-Type"] = "application/json"}
request = function()
  n = n + 1
  local session, y = n % SESSIONS, 10 + math.random(1000) / 100
  local ds = os.date("!%Y-%m-%dT%H:%M:%S", FIRST + 3600 * math.floor(n / SESSIONS))
  return wrk.format("POST", PATH, headers, BODY)
end
done = function(summary, latency)
  local e = summary.errors
  print(summary.requests, summary.duration / 1e6, latency:percentile(50) / 1e3, latency:percentile(99) / 1e3,
        e.connect + e.read + e.write + e.status + e.timeout)
end
"""
OURS = {
    "PATH": '"/v1/sessions/m" .. session .. "/observations"',
    "BODY": """'{"observations":[{"ds":"' .. ds .. '","y":' .. y .. '}]}'""",
}
THEIRS = {
    "PATH": '"/v2/models/cell/infer"',
    "BODY": """'{"id":"m' .. session .. '","inputs":"""
    """[{"name":"y","shape":[1],"datatype":"FP32","data":[' .. y .. ']}]}'""",
}


class Load(NamedTuple):
    requests: int
    rate: float
    p50_ms: float
    p99_ms: float


def load(url: str, parts: dict[str, str], seconds: int, first_step: int = 0) -> Load:
    script = SCRIPT
    for name, text in (parts | {"SESSIONS": SESSIONS, "FIRST": int(START.timestamp()) + 3600 * first_step}).items():
        script = script.replace(name, str(text))
    with tempfile.NamedTemporaryFile("w") as file:
        print(script, file=file, flush=True)
        command = ["wrk", "-t1", f"-c{CONNECTIONS}", f"-d{seconds}s", "--timeout=10s", "-s", file.name, url]
        output = subprocess.check_output(command, text=True)
    requests, duration, p50, p99, errors = map(float, output.splitlines()[-1].split())
    assert not errors, output
    return Load(int(requests), requests / duration, p50, p99)


def load_ours(meters: Fleet, seconds: int) -> Load:
    def logged() -> int:
        return sum(session["logged"] for session in meters.sessions())

    before = logged()
    result = load(meters.server.url, OURS, seconds, meters.next_step)
    assert logged() - before >= result.requests, "every request must log a new reading"
    meters.next_step += (result.requests + CONNECTIONS) // SESSIONS + 1
    return result


@contextmanager
def mlserver() -> Iterator[str]:
    """At its quickest: no worker pool, metrics, compression or access log."""
    command, port = Path(os.environ["BENCHMARK_PEER"], "bin", "mlserver"), free_port()
    settings = {"host": "127.0.0.1", "http_port": port, "grpc_port": free_port(), "parallel_workers": 0}
    settings |= {"debug": False, "metrics_endpoint": None, "gzip_enabled": False}

    def ready() -> bool:
        assert process.poll() is None, log.read_text()
        with suppress(httpx.TransportError):
            return httpx.get(f"{url}/v2/models/cell/ready", trust_env=False).is_success
        return False

    with tempfile.TemporaryDirectory() as folder:
        url, log = f"http://127.0.0.1:{port}", Path(folder, "log")
        shutil.copy("benchmarks/peers/mlserver_cell.py", folder)
        Path(folder, "settings.json").write_text(json.dumps(settings))
        Path(folder, "model-settings.json").write_text('{"name": "cell", "implementation": "mlserver_cell.Cell"}')
        with (
            log.open("w") as output,
            subprocess.Popen([command, "start", "."], cwd=folder, stdout=output, stderr=output) as process,
        ):
            try:
                wait_for(ready)
                yield url
            finally:
                process.kill()


def in_turns(name: str, meters: Fleet, peer_url: str) -> list[str]:
    """Short rounds, since a virtual machine's speed drifts. Each figure is the median of them."""
    rounds = [(load_ours(meters, SECONDS), load(peer_url, THEIRS, SECONDS)) for _ in range(ROUNDS)]
    ours, theirs = (Load(*np.median(loads, axis=0)) for loads in zip(*rounds, strict=True))
    ratios = [one.rate / other.rate for one, other in rounds]
    ratio = f"**{np.median(ratios):.1f}** ({min(ratios):.1f} to {max(ratios):.1f})"
    return [name, f"{ours.rate:,.0f}", f"{theirs.rate:,.0f}", ratio, f"{ours.p50_ms:.1f}", f"{ours.p99_ms:.1f}"]


def rows(kind: str, peer_url: str) -> Iterator[list[str]]:
    with fleet(kind, SESSIONS) as meters:
        api = meters.server.api
        meters.post(*meters.bodies(1), forecast=True)
        load_ours(meters, 1)
        yield in_turns(DATABASES[kind], meters, peer_url)
        long_job = {"dataset": "load", "model": "other", "h": 24, "max_steps": 100_000, "early_stopping": False}
        job = f"/v1/jobs/{ok(api.post('/v1/jobs', json=long_job))['id']}"
        wait_for(lambda: (ok(api.get(job))["progress"] or {}).get("step"))
        yield in_turns(f"{DATABASES[kind]}, while a job trains", meters, peer_url)
        assert ok(api.get(job))["status"] == "running"


def main() -> None:
    with mlserver() as url:
        load(url, THEIRS, 1)
        header = ["Database", "Requests/s", "MLServer's", "Times as many", "p50, ms", "p99, ms"]
        table(header, (row for kind in DATABASES for row in rows(kind, url)))


if __name__ == "__main__":
    main()
