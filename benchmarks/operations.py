"""Time what an operator waits for, with real processes and default settings.

python -m benchmarks.operations recovery   from a worker's death or freeze to its job's next step
python -m benchmarks.operations search     one worker against two, each in a network namespace (needs root)
python -m benchmarks.operations guard      what the guard adds to a request
"""

import argparse
import asyncio
import signal
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

import psutil
from starlette.types import Message, Receive, Scope, Send

from service.app import create_app
from service.settings import Settings
from service.web.guard import Guard
from tests.operations.hosts import HUB, private_network
from tests.operations.support import TINY, elman, new_key, own_postgresql, query
from tests.support.calls import meters, ok, train, upload
from tests.support.databases import KINDS, empty_database
from tests.support.processes import Server, wait_for


def recovery(folder: Path) -> None:
    for kind in KINDS:
        with empty_database(kind, folder) as url, Server(url, warm_up=1, worker_threads=1) as server:
            for fault in (signal.SIGKILL, signal.SIGSTOP):
                print(f"{kind}, {fault.name}: {_seconds_to_resume(server, fault):.1f} s")


def _seconds_to_resume(server: Server, fault: signal.Signals) -> float:
    request = {"dataset": upload(server.api, meters()), "model": "m", "max_steps": 10**6, "early_stopping": False}
    path = f"/v1/jobs/{ok(server.api.post('/v1/jobs', json=TINY | request))['id']}"

    def step() -> int:
        return ok(server.api.get(path))["progress"].get("step") or 0

    wait_for(lambda: query(server.database_url, "SELECT 1 FROM checkpoints"))
    [worker] = (child for child in psutil.Process(server.process.pid).children() if "worker" in child.cmdline())
    worker.send_signal(fault)
    started = time.monotonic()
    time.sleep(0.5)
    reached = step()
    wait_for(lambda: step() > reached)
    seconds = time.monotonic() - started
    ok(server.api.post(f"{path}/cancel"))
    return seconds


def search(_: Path) -> None:
    with private_network(4) as hosts, own_postgresql(HUB) as cluster, ExitStack() as stack:
        key = elman(cluster.url, "keys", "create", "benchmark", "--scope", "admin").stdout.strip()
        first, second = (stack.enter_context(host.api(cluster.url, key)) for host in hosts[:2])
        dataset, seconds = upload(first.api, meters(50, 2000)), []
        # Only the learning rate varies, so both searches do the same work whichever trials they pick.
        trials = {"trials": 8, "space": {"learning_rate": {"low": 1e-3, "high": 1e-2, "log": True}}}
        for count, host in enumerate(hosts[2:], 1):
            stack.enter_context(host.worker(cluster.url, warm_up=1))
            wait_for(lambda count=count: query(cluster.url, "SELECT count(*) FROM workers") == [(count,)])
            started = time.monotonic()
            train(second.api, dataset, h=24, max_steps=400, early_stopping=False, search=trials)
            seconds.append(time.monotonic() - started)
        print(f"One worker: {seconds[0]:.1f} s. Two: {seconds[1]:.1f} s. Ratio: {seconds[0] / seconds[1]:.2f}")


def guard(folder: Path) -> None:
    url = f"sqlite:///{folder}/elman.db"
    elman(url, "migrate")
    body = b'{"observations": [{"ds": "2026-03-01T10:00:00", "y": 4.2}]}'
    headers = [(b"host", b"localhost"), (b"content-type", b"application/json"), (b"content-length", b"%d" % len(body))]
    request = {"type": "http", "method": "POST", "path": "/v1/sessions/meter-7/observations", "query_string": b""}

    async def route(_: Scope, receive: Receive, send: Send) -> None:
        await receive()
        await send({"type": "http.response.start", "status": 200, "headers": []})
        await send({"type": "http.response.body"})

    async def receive() -> Message:
        return {"type": "http.request", "body": body}

    async def send(message: Message) -> None:
        assert message.get("status", 200) == 200

    async def microseconds(app: Guard, scope: Scope) -> float:
        started = time.thread_time()
        for _ in range(10_000):
            await app(scope, receive, send)
        return (time.thread_time() - started) * 100

    gate = create_app(Settings(database_url=url)).state.gate
    gate.endpoints.find("POST", request["path"]).app = route
    for name, extra in (("no key", []), ("a key", [(b"authorization", f"Bearer {new_key(url, 'ingest')}".encode())])):
        best = min(
            asyncio.run(microseconds(Guard(route, gate), request | {"headers": headers + extra})) for _ in range(5)
        )
        print(f"With {name}: {best:.1f} microseconds, an empty route included")


def main() -> None:
    parts = {part.__name__: part for part in (recovery, search, guard)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("part", choices=parts)
    with tempfile.TemporaryDirectory() as folder:
        parts[parser.parse_args().part](Path(folder))


if __name__ == "__main__":
    main()
