"""How soon a job goes on after its worker dies or freezes, and what a second worker gives a search."""

import signal
import time
from contextlib import ExitStack

from benchmarks.measure import DATABASES, seconds, serve, size, table, wait_for_kernels, worker_process
from tests.operations.support import TINY, query
from tests.support.calls import meters, ok, train, upload
from tests.support.processes import Process, Server, wait_for


def seconds_to_resume(server: Server, fault: signal.Signals) -> float:
    request = {"dataset": upload(server.api, meters()), "model": "m", "max_steps": 10**6, "early_stopping": False}
    path = f"/v1/jobs/{ok(server.api.post('/v1/jobs', json=TINY | request))['id']}"

    def step() -> int:
        return ok(server.api.get(path))["progress"].get("step") or 0

    def resumed() -> None:
        time.sleep(0.5)
        reached = step()
        wait_for(lambda: step() > reached)

    wait_for(lambda: step() and query(server.database_url, "SELECT 1 FROM checkpoints"))
    worker_process(server).send_signal(fault)
    took = seconds(resumed)
    ok(server.api.post(f"{path}/cancel"))
    wait_for(lambda: ok(server.api.get(path))["status"] == "cancelled")
    return took


def recovery(kind: str) -> list[str]:
    with serve(kind, worker_threads=1) as server:
        faults = (signal.SIGKILL, signal.SIGSTOP)
        return [DATABASES[kind], *(f"{seconds_to_resume(server, fault):.0f}" for fault in faults)]


def search() -> None:
    # Only the learning rate varies, so both searches do the same work whichever trials they pick.
    trials = {"trials": 8, "space": {"learning_rate": {"low": 1e-3, "high": 1e-2, "log": True}}}
    with serve("postgresql", workers=0) as server, ExitStack() as stack:
        api, url, times = server.api, server.database_url, []
        dataset = upload(api, meters(50, 2000))
        for count in (1, 2):
            wait_for_kernels(stack.enter_context(Process(url, "worker", worker_threads=1, warm_up=1)), 1)
            wait_for(lambda count=count: query(url, "SELECT count(*) FROM workers") == [(count,)])
            job = {"h": 24, "max_steps": size(400, 10), "early_stopping": False, "search": trials}
            times.append(seconds(train, api, dataset, **job))
    one, two = times
    print(f"The search takes {one:.1f} s on one worker and {two:.1f} s on two: {one / two:.2f} times as fast.")


if __name__ == "__main__":
    table(["Job goes on after", "SIGKILL, s", "SIGSTOP, s"], map(recovery, DATABASES))
    search()
