"""Requests a second, one reading and a 24-step forecast each, beside MLServer. Needs wrk.

python -m benchmarks.serving --mlserver PEERS/bin/mlserver
"""

import argparse
import json
import shutil
import subprocess
import tempfile
from contextlib import contextmanager, suppress
from pathlib import Path

import httpx

from benchmarks.fleet import START, fleet
from tests.support.calls import ok
from tests.support.databases import KINDS
from tests.support.processes import free_port, wait_for

SESSIONS, CONNECTIONS = 2000, 64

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


def load(url, parts, seconds, first_step=0):
    """Return the requests answered, their rate, and p50 and p99 in milliseconds."""
    script = SCRIPT
    for name, text in (parts | {"SESSIONS": SESSIONS, "FIRST": int(START.timestamp()) + 3600 * first_step}).items():
        script = script.replace(name, str(text))
    with tempfile.NamedTemporaryFile("w") as file:
        print(script, file=file, flush=True)
        command = ["wrk", "-t1", f"-c{CONNECTIONS}", f"-d{seconds}s", "--timeout=10s", "-s", file.name, url]
        output = subprocess.check_output(command, text=True)
    requests, duration, p50, p99, errors = map(float, output.splitlines()[-1].split())
    assert not errors, output
    return int(requests), requests / duration, p50, p99


def load_ours(meters, seconds):
    def logged():
        page = ok(meters.server.api.get("/v1/sessions", params={"limit": SESSIONS}))
        return sum(session["logged"] for session in page["items"])

    before = logged()
    requests, *figures = load(meters.server.url, OURS, seconds, meters.next_step)
    assert logged() - before >= requests, "every request must log a new reading"
    meters.next_step += (requests + CONNECTIONS) // SESSIONS + 1
    return figures


@contextmanager
def mlserver(command):
    """At its quickest: no worker pool, metrics, compression or access log."""
    port = free_port()
    settings = {"host": "127.0.0.1", "http_port": port, "grpc_port": free_port(), "parallel_workers": 0}
    settings |= {"debug": False, "metrics_endpoint": None, "gzip_enabled": False}

    def ready():
        with suppress(httpx.TransportError):
            return httpx.get(f"http://127.0.0.1:{port}/v2/models/cell/ready").is_success

    with tempfile.TemporaryDirectory() as folder:
        shutil.copy(Path(__file__).with_name("mlserver_cell.py"), folder)
        Path(folder, "settings.json").write_text(json.dumps(settings))
        Path(folder, "model-settings.json").write_text('{"name": "cell", "implementation": "mlserver_cell.Cell"}')
        with subprocess.Popen(
            [command, "start", "."], cwd=folder, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
        ) as process:
            try:
                wait_for(ready)
                yield f"http://127.0.0.1:{port}"
            finally:
                process.kill()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--mlserver", help="the peer's command, from benchmarks/requirements/serving.txt")
    parser.add_argument("--seconds", type=int, default=10)
    parser.add_argument("--databases", nargs="*", default=KINDS)
    args = parser.parse_args()

    def show(name, rate, p50, p99):
        print(f"| {name} | {rate:,.0f} | {p50:.1f} | {p99:.1f} |", flush=True)

    print("| Server | Requests/s | p50, ms | p99, ms |\n| --- | --- | --- | --- |")
    if args.mlserver:
        with mlserver(args.mlserver) as url:
            load(url, THEIRS, 1)
            show("MLServer", *load(url, THEIRS, args.seconds)[1:])
    for kind in args.databases:
        with fleet(kind, SESSIONS) as meters:
            api = meters.server.api
            meters.post(*meters.bodies(1), forecast=True)
            load_ours(meters, 1)
            show(kind, *load_ours(meters, args.seconds))
            long_job = {"dataset": "load", "model": "other", "h": 24, "max_steps": 100_000, "early_stopping": False}
            job = f"/v1/jobs/{ok(api.post('/v1/jobs', json=long_job))['id']}"
            wait_for(lambda: (ok(api.get(job))["progress"] or {}).get("step"))  # noqa: B023
            show(f"{kind}, while a job trains", *load_ours(meters, args.seconds))
            assert ok(api.get(job))["status"] == "running"


if __name__ == "__main__":
    main()
