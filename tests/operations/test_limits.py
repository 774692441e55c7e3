import json
import socket
from contextlib import ExitStack

import pytest
from hypothesis import given
from hypothesis import strategies as st
from prometheus_client.parser import text_string_to_metric_families
from websockets.exceptions import ConnectionClosed, InvalidStatus
from websockets.sync.client import connect

from service.errors import InvalidData
from service.web.bodies import check_json_text
from service.web.request_log import RequestLog
from tests.operations.support import problem, query
from tests.support.processes import Server, wait_for

MB = 2**20
JSON = {"Content-Type": "application/json"}


@pytest.fixture(scope="module")
def small(tmp_path_factory):
    limits = {"max_body_mb": 2, "max_upload_mb": 3, "max_requests": 3, "max_large_requests": 1, "max_streams": 2}
    url = f"sqlite:///{tmp_path_factory.mktemp('small')}/elman.db"
    with Server(url, workers=0, warm_up=0, **limits) as server:
        yield server


def unfinished_request(server, length):
    line = socket.create_connection(("127.0.0.1", server.port), timeout=30)
    line.sendall(b"POST /v1/jobs HTTP/1.1\r\nHost: localhost\r\nContent-Length: %d\r\n\r\n{" % length)
    return line


def samples(server):
    families = text_string_to_metric_families(server.api.get("/metrics").text)
    return {(sample.name, *sample.labels.values()): sample.value for family in families for sample in family.samples}


@pytest.mark.parametrize(("path", "megabytes"), [("/v1/jobs", 2), ("/v1/datasets?name=big", 3)])
def test_a_body_past_the_limit_is_refused_with_or_without_a_stated_length(small, path, megabytes):
    assert problem(small.api.post(path, content=b" " * (megabytes * MB + 1))) == (413, "too_large")
    assert problem(small.api.post(path, content=iter([b" " * MB] * megabytes + [b" "]))) == (413, "too_large")
    assert problem(small.api.post(path, content=b" " * megabytes * MB))[0] == 422


def test_a_huge_body_is_refused_before_it_is_sent(small):
    with unfinished_request(small, 10**12) as line:
        assert line.recv(4096).startswith(b"HTTP/1.1 413")


@pytest.mark.parametrize(("held", "length"), [(3, 100), (1, 2 * MB)])
def test_overload_is_a_429_that_passes(small, held, length):
    def post():
        return small.api.post("/v1/jobs", content=b" " * length)

    with ExitStack() as stack:
        for _ in range(held):
            stack.enter_context(unfinished_request(small, length))
        assert small.api.get("/readyz").status_code == 200
        reply = post()
        assert (*problem(reply), reply.headers["retry-after"]) == (429, "overloaded", "1")
    wait_for(lambda: post().status_code == 422)


def test_a_body_of_unstated_size_counts_as_large_only_if_it_is(small):
    with unfinished_request(small, 2 * MB):
        assert problem(small.api.post("/v1/jobs", content=iter([b"{}"])))[0] == 422
        assert problem(small.api.post("/v1/jobs", content=iter([b" " * MB, b"{}"])))[0] == 429


def test_sockets_and_event_streams_share_one_limit(small):
    address = f"ws://127.0.0.1:{small.port}/v1/stream"
    with connect(address, proxy=None), connect(address, proxy=None) as second:
        assert samples(small)["elman_open_streams",] == 2
        assert problem(small.api.get("/v1/jobs/1/events")) == (429, "overloaded")
        with pytest.raises(InvalidStatus, match="429"):
            connect(address, proxy=None)
        with pytest.raises(ConnectionClosed):
            second.send(" " * (2 * MB + 1))
            second.recv(30)
    wait_for(lambda: samples(small)["elman_open_streams",] == 0)


@given(st.lists(st.sampled_from(["\0", "\ud83d", "\ude00", "😀", "\\", "u0000", "ud83d", "ude00", "é"])), st.booleans())
def test_json_is_refused_exactly_when_it_holds_text_that_cannot_be_stored(pieces, escaped):
    body = json.dumps("".join(pieces), ensure_ascii=escaped).encode(errors="surrogatepass")
    if any(c == "\0" or "\ud800" <= c <= "\udfff" for c in json.loads(body)):
        with pytest.raises(InvalidData):
            check_json_text(body)
    else:
        check_json_text(body)


def test_odd_text_and_numbers_get_a_clear_refusal(api):
    for path in ("/v1/sessions/a%00", "/v1/datasets/a%00", "/v1/jobs?model=a%00", "/v1/sessions/a%0A"):
        assert problem(api.get(path)) == (422, "invalid_request")
    for path in ("/v1/sessions/%ED%A0%80", "/v1/models/%FF", f"/v1/jobs/{10**30}", f"/v1/jobs/{2**40}"):
        assert problem(api.get(path))[0] in (404, 422)
    for body in (rb'{"model": "\ud800"}', rb'{"\u0000": 1}', b'{"a": "\xed\xa0\x80"}', b"[" * 100_000, b"1" * 9999):
        for method, path in (("POST", "/v1/jobs"), ("PUT", "/v1/sessions/a"), ("POST", "/v1/observations")):
            assert problem(api.request(method, path, content=body, headers=JSON))[0] == 422


def test_endless_headers_are_cut_off(small):
    with socket.create_connection(("127.0.0.1", small.port), timeout=30) as line, pytest.raises(ConnectionError):
        line.sendall(b"GET /healthz HTTP/1.1\r\n")
        for _ in range(64):
            line.sendall(b"Filler: " + b"x" * MB + b"\r\n")


@pytest.mark.parametrize("streamed", [False, True])
def test_a_request_that_offers_http2_keeps_its_body(small, streamed):
    body = b'{"model": "absent"}' + b" " * 500_000 * streamed
    offer = JSON | {"Connection": "Upgrade, HTTP2-Settings", "Upgrade": "h2c", "HTTP2-Settings": "AAMAAABk"}
    for _ in range(2):
        reply = small.api.put("/v1/sessions/a", content=iter([body]) if streamed else body, headers=offer)
        assert reply.status_code == 404 and "absent" in reply.text


def test_json_may_start_with_a_byte_order_mark(small):
    body = json.dumps({"observations": [{"y": 1}]}).encode("utf-8-sig")
    assert problem(small.api.post("/v1/sessions/a/observations", content=body)) == (404, "session_not_found")


@pytest.mark.parametrize("label", [{}, {"Content-Type": "application/x-www-form-urlencoded"}])
def test_json_is_read_whatever_its_label(small, label):
    assert small.api.put("/v1/sessions/a", content=b'{"model": "absent"}', headers=label).status_code == 404


def test_a_call_that_takes_no_query_refuses_one(small):
    assert problem(small.api.delete("/v1/datasets/a?dry_run=true")) == (422, "invalid_request")
    assert small.api.head("/readyz?from=monitor").status_code == 200


def test_metrics_count_routes_and_name_no_session(small):
    for number in range(3):
        small.api.get(f"/v1/sessions/private-{number}/forecast")
        small.api.request("PATCH", f"/private-{number}")
    found = samples(small)
    assert found["elman_requests_total", "GET", "/v1/sessions/{session}/forecast", "404"] == 3
    assert found["elman_request_seconds_count", "GET", "/v1/sessions/{session}/forecast"] == 3
    assert (found["elman_database_up",], found["elman_jobs", "queued"], found["elman_workers",]) == (1, 0, 0)
    assert "private" not in str(found)


def test_a_bug_is_a_500_that_the_log_explains_under_the_request_id(small):
    query(small.database_url, "ALTER TABLE models RENAME TO hidden")
    try:
        reply = small.api.get("/v1/models")
    finally:
        query(small.database_url, "ALTER TABLE hidden RENAME TO models")
    assert problem(reply) == (500, "internal_error")
    assert "table" not in reply.text

    def logged():
        events = map(json.loads, small.output().splitlines())
        return next((event for event in events if event.get("request_id") == reply.headers["x-request-id"]), None)

    assert "no such table" in wait_for(logged)["traceback"]


def test_a_flood_of_refusals_does_not_crowd_a_bug_out_of_the_log(caplog):
    log = RequestLog()
    with caplog.at_level("INFO"):
        for _ in range(500):
            log.write({"status": 401}, None)
        log.write({"status": 500}, RuntimeError())
    assert len(caplog.records) < 500 and caplog.records[-1].status == 500


def test_readiness_follows_the_schema_and_liveness_does_not(small):
    [(revision,)] = query(small.database_url, "SELECT version_num FROM alembic_version")
    query(small.database_url, "UPDATE alembic_version SET version_num = '9999'")
    try:
        assert problem(small.api.get("/readyz")) == (503, "wrong_schema")
        assert small.api.get("/healthz").status_code == 200
    finally:
        query(small.database_url, f"UPDATE alembic_version SET version_num = '{revision}'")
    assert small.api.get("/readyz").status_code == 200
