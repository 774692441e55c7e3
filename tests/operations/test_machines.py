from contextlib import ExitStack

from tests.operations.hosts import HUB, private_network
from tests.operations.support import TINY, elman, own_postgresql, query, small_model
from tests.support.calls import finished, meters, ok, upload
from tests.support.processes import wait_for


def observe(server, number):
    return ok(server.api.post("/v1/sessions/s/observations", json={"observations": [{"ds": number, "y": number}]}))


def test_two_replicas_and_two_workers_share_the_work_and_survive_losing_one_of_each():
    with private_network(4) as hosts, own_postgresql(HUB) as cluster, ExitStack() as stack:
        url = cluster.url
        key = elman(url, "keys", "create", "test", "--scope", "admin").stdout.strip()
        stack.enter_context(hosts[2].worker(url, worker_timeout_seconds=4))
        stack.enter_context(hosts[3].worker(url, worker_timeout_seconds=4))
        first, second = (stack.enter_context(host.api(url, key)) for host in hosts[:2])

        ok(first.api.put("/v1/sessions/s", json={"model": small_model(second.api)}))
        for number in range(10):
            sender, retrier = (first, second) if number % 2 else (second, first)
            sent, again = observe(sender, number), observe(retrier, number)
            assert (sent["accepted"], again["duplicates"], again["forecast"]) == (1, 1, sent["forecast"])

        wait_for(lambda: query(url, "SELECT count(*) FROM workers") == [(2,)])
        request = {"dataset": upload(first.api, meters()), "model": "searched", "search": {"trials": 6}}
        search = ok(first.api.post("/v1/jobs", json=request | TINY | {"max_steps": 300, "early_stopping": False}))
        busy = "SELECT count(DISTINCT worker_id) FROM jobs WHERE status = 'running' AND search_id IS NOT NULL"
        wait_for(lambda: query(url, busy) == [(2,)])
        hosts[0].cut_off()
        hosts[2].cut_off()

        latest = [observe(second, number) for number in range(10, 20)][-1]
        assert finished(second.api, search)["status"] == "succeeded"
        trials = ok(second.api.get(f"/v1/jobs/{search['id']}/trials"))["items"]
        assert len(trials) == 6 and all(trial["status"] != "failed" for trial in trials)
        wait_for(lambda: query(url, "SELECT count(*) FROM workers") == [(1,)])

        hosts[0].reconnect()
        hosts[2].reconnect()
        wait_for(lambda: first.api.get("/readyz").is_success)
        assert ok(first.api.get("/v1/sessions/s/forecast"))["forecast"] == latest["forecast"]
        wait_for(lambda: query(url, "SELECT count(*) FROM workers") == [(2,)])
        assert ok(first.api.get("/v1/models/searched/versions"))["total"] == 1
