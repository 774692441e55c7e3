import re
from socket import create_connection

import pytest
from websockets.exceptions import ConnectionClosed, InvalidStatus
from websockets.sync.client import connect

from service.app import create_app
from service.settings import Settings
from service.web.access import scope_needed
from tests.operations.support import bearer, elman, new_key, problem, public_server, query
from tests.support.calls import meters, ok
from tests.support.processes import Server, wait_for

SCOPES = ["read", "ingest", "admin"]
PUBLIC = {"/", "/docs", "/openapi.json", "/healthz", "/readyz", "/v1/access"}
# Any other GET needs `read`, and anything else `admin`.
EXCEPTIONS = {
    "POST /v1/models/1/forecast": "read",
    "POST /v1/models/1/predict": "read",
    "POST /v1/models/1/backtest": "read",
    "POST /v1/models/1/versions/1/trace": "read",
    "POST /v1/models/1/versions/1/memory-profile": "read",
    "POST /v1/sessions/1/forecast": "read",
    "POST /v1/sessions/1/observations": "ingest",
    "POST /v1/sessions/1/future": "ingest",
    "POST /v1/models/1/future": "ingest",
    "POST /v1/models/1/observations": "ingest",
    "POST /v1/observations": "ingest",
    "POST /v1/sessions": "ingest",
    "PUT /v1/sessions/1": "ingest",
    "WEBSOCKET /v1/stream": "ingest",
}


@pytest.fixture(scope="module")
def keyed(tmp_path_factory):
    url = f"sqlite:///{tmp_path_factory.mktemp('keyed')}/elman.db"
    with public_server(url, workers=0, warm_up=0, log_level="debug", allowed_origins="https://app.example") as server:
        server.keys = {scope: new_key(url, scope, f"for-{scope}") for scope in SCOPES}
        yield server


def open_socket(server, headers):
    return connect(f"ws://127.0.0.1:{server.port}/v1/stream", additional_headers=headers, proxy=None)


def status(server, method, path, headers):
    if method != "WEBSOCKET":
        return server.api.request(method, path, headers=headers).status_code
    try:
        with open_socket(server, headers):
            return 101
    except InvalidStatus as refusal:
        return refusal.response.status_code


def test_every_route_needs_its_scope(keyed):
    endpoints = create_app(Settings(database_url=keyed.database_url)).state.gate.endpoints.all
    calls = {(e.method, re.sub(r"\{.*?\}", "1", e.template)) for e in endpoints if e.template != "unmatched"}
    documented = {
        (method.upper(), re.sub(r"\{.*?\}", "1", path))
        for path, operations in ok(keyed.api.get("/openapi.json"))["paths"].items()
        for method in operations
    }
    assert documented <= calls
    assert set(EXCEPTIONS) <= {" ".join(call) for call in calls}
    for method, path in sorted(calls):
        if path in PUBLIC or path.startswith("/static/"):
            assert status(keyed, method, path, {}) in (200, 404), path
            continue
        needed = EXCEPTIONS.get(f"{method} {path}", "read" if method in ("GET", "HEAD") else "admin")
        assert status(keyed, method, path, {}) == status(keyed, method, path, bearer("wrong")) == 401, (method, path)
        for scope in SCOPES:
            answer = status(keyed, method, path, bearer(keyed.keys[scope]))
            assert answer != 401 and answer < 500, (method, path, scope)
            assert (answer == 403) == (SCOPES.index(scope) < SCOPES.index(needed)), (method, path, scope)


def test_a_caller_can_ask_what_it_may_do(keyed, sqlite_api):
    assert ok(sqlite_api.get("/v1/access")) == {"key_required": False, "key": None}
    assert ok(keyed.api.get("/v1/access", headers=bearer("wrong"))) == {"key_required": True, "key": None}
    known = ok(keyed.api.get("/v1/access", headers=bearer(keyed.keys["ingest"])))
    assert known["key"] == {"name": "for-ingest", "scope": "ingest"}


def test_a_route_that_no_rule_names_needs_admin():
    assert scope_needed("POST", "/v1/new") == scope_needed("GET", "/new") == scope_needed("WEBSOCKET", "/") == "admin"


@pytest.mark.parametrize(
    ("method", "path"),
    [
        ("POST", "/v1/sessions/a/forecast/observations"),
        ("POST", "/v1/sessions/a/forecast/reset"),
        ("POST", "/v1/sessions/a/reset%0A"),
        ("PUT", "/v1/sessions/a/forecast"),
        ("DELETE", "/v1/sessions/a%2Fforecast"),
        ("POST", "/v1/models/forecast/versions"),
    ],
)
def test_a_name_cannot_pass_for_a_weaker_route(keyed, method, path):
    reply = keyed.api.request(method, path, headers=bearer(keyed.keys["read"]))
    assert problem(reply) == (403, "insufficient_scope")


def test_a_key_works_until_it_is_revoked_and_then_its_socket_closes(keyed):
    secret = elman(keyed.database_url, "keys", "create", "gateway", "--scope", "ingest").stdout.strip()
    assert keyed.api.get("/v1/jobs", headers=bearer(secret)).status_code == 200
    listed = elman(keyed.database_url, "keys", "list").stdout
    assert re.search(rf"{re.escape(secret[:12])} +ingest .* gateway", listed)
    assert secret[12:] not in listed + str(query(keyed.database_url, "SELECT * FROM api_keys"))
    with open_socket(keyed, bearer(secret)) as socket:
        assert elman(keyed.database_url, "keys", "revoke", "gateway").returncode == 0
        with pytest.raises(ConnectionClosed, match="1008"):
            socket.recv(30)
    reply = keyed.api.get("/v1/jobs", headers=bearer(secret))
    assert problem(reply) == (401, "unauthenticated")
    assert reply.headers["www-authenticate"] == "Bearer"


def test_revoking_a_key_ends_its_event_stream(keyed):
    admin, secret = bearer(keyed.keys["admin"]), new_key(keyed.database_url, "read", "watcher")
    ok(keyed.api.post("/v1/datasets?name=d", content=meters().to_csv(index=False), headers=admin))
    job = ok(keyed.api.post("/v1/jobs", json={"dataset": "d", "model": "m", "h": 4}, headers=admin))
    with keyed.api.stream("GET", f"/v1/jobs/{job['id']}/events", headers=bearer(secret)) as events:
        query(keyed.database_url, "DELETE FROM api_keys WHERE name = 'watcher'")
        assert '"queued"' in events.read().decode()
    assert ok(keyed.api.get(f"/v1/jobs/{job['id']}", headers=admin))["status"] == "queued"


def test_the_log_names_the_key_and_never_holds_it(keyed):
    secret = keyed.keys["read"]
    keyed.api.get("/v1/jobs", params={"key": secret}, headers=bearer(secret) | {"X-Request-ID": "trace-7"})
    keyed.api.get("/v1/jobs", headers={"Authorization": secret})
    line = wait_for(lambda: next((line for line in keyed.output().splitlines() if "trace-7" in line), None))
    assert '"key": "for-read"' in line
    assert not any(secret in keyed.output() for secret in keyed.keys.values())


def test_with_keys_any_host_name_works_but_only_listed_origins(keyed):
    headers = bearer(keyed.keys["read"]) | {"Host": "forecasts.example"}
    assert keyed.api.get("/v1/jobs", headers=headers | {"Origin": "https://forecasts.example"}).status_code == 200
    assert problem(keyed.api.get("/v1/jobs", headers=headers | {"Origin": "https://other.example"}))[0] == 403
    listed = keyed.api.get("/v1/jobs", headers=headers | {"Origin": "https://app.example"})
    assert (listed.status_code, listed.headers["access-control-allow-origin"]) == (200, "https://app.example")


@pytest.mark.parametrize("host", ["other.example", "localhost.other.example", "127.0.0.1.other.example:80", ""])
def test_loopback_refuses_a_foreign_host(sqlite_api, host):
    assert problem(sqlite_api.get("/v1/jobs", headers={"Host": host})) == (403, "foreign_host")


@pytest.mark.parametrize("origin", ["https://other.example", "null", "http://127.0.0.1:1"])
def test_loopback_refuses_a_foreign_origin(servers, origin):
    server = servers("sqlite")
    reply = server.api.post("/v1/datasets?name=planted", content="y\n1\n2\n", headers={"Origin": origin})
    assert problem(reply) == (403, "foreign_origin")
    assert server.api.get("/v1/datasets/planted").status_code == 404
    assert status(server, "WEBSOCKET", "/v1/stream", {"Origin": origin}) == 403


@pytest.mark.parametrize("host", ["localhost:9000", "127.0.0.1:8000", "[::1]:8000"])
def test_loopback_serves_its_own_pages_without_a_key(sqlite_api, host):
    assert sqlite_api.get("/v1/jobs", headers={"Host": host, "Origin": f"http://{host}"}).status_code == 200


def test_a_request_that_a_proxy_forwards_to_loopback_needs_a_key(sqlite_api):
    assert problem(sqlite_api.get("/v1/jobs", headers={"X-Forwarded-For": "192.0.2.1"}))[0] == 401


def test_what_a_bare_nginx_passes_on_needs_a_key(servers):
    with create_connection(("127.0.0.1", servers("sqlite").port), timeout=30) as line:
        line.sendall(b"GET /v1/jobs HTTP/1.0\r\nHost: 127.0.0.1:8000\r\nConnection: close\r\n\r\n")
        assert line.recv(4096).startswith(b"HTTP/1.1 401")


def test_naming_a_public_host_makes_keys_required_on_loopback(tmp_path):
    with Server(f"sqlite:///{tmp_path}/elman.db", workers=0, warm_up=0, allowed_hosts="forecasts.example") as server:
        key = bearer(new_key(server.database_url, "read"))
        assert server.api.get("/v1/jobs").status_code == 401
        assert server.api.get("/v1/jobs", headers=key | {"Host": "forecasts.example"}).status_code == 200
        assert server.api.get("/v1/jobs", headers=key | {"Host": "other.example"}).status_code == 403
