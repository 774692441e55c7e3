import shutil
import subprocess
import sys
from contextlib import ExitStack

import httpx
import pytest
import yaml

from tests.operations.support import ROOT, bearer, small_model
from tests.support.calls import ok
from tests.support.databases import empty_database
from tests.support.processes import ELMAN, Process, free_port, wait_for

COMPOSE = yaml.safe_load((ROOT / "docker-compose.yml").read_text())
SERVICES = COMPOSE["services"]


def test_nothing_is_published_beyond_loopback():
    published = {name: service["ports"] for name, service in SERVICES.items() if "ports" in service}
    assert published == {"api": ["127.0.0.1:${ELMAN_PORT:-8000}:8000"]}
    assert SERVICES["postgres"]["network_mode"] == "none"


def test_lasting_services_are_checked_and_restarted():
    for name in ("postgres", "api", "worker"):
        assert SERVICES[name]["restart"] == "unless-stopped"
        assert SERVICES[name]["healthcheck"]["test"][0] == "CMD"
    assert all(service["read_only"] for service in SERVICES.values() if "build" in service)


def test_compose_accepts_the_file():
    if not shutil.which("docker-compose") or subprocess.getoutput("docker-compose version --short").startswith("1."):
        pytest.skip("docker-compose 2 is not installed.")
    subprocess.run(["docker-compose", "--profile", "tools", "config", "--quiet"], cwd=ROOT, check=True)


def test_the_files_own_commands_and_settings_do_the_main_job(tmp_path):
    """Only the database's address and the port differ from what Compose would run."""
    port = free_port()

    def process(name, command=None):
        service = SERVICES[name]
        program, *args = (word.replace("8000", str(port)) for word in command or service["command"])
        assert service["environment"]["ELMAN_DATABASE_URL"].startswith("postgresql://")
        made = Process(url, *args, command={"elman": ELMAN, "python": sys.executable}[program])
        made.env = made.env | service["environment"] | {"ELMAN_DATABASE_URL": url}
        return made

    def run(name, command=None):
        made = process(name, command)
        return subprocess.run(made.args, env=made.env, capture_output=True, text=True)

    def healthy(name):
        return run(name, SERVICES[name]["healthcheck"]["test"][1:]).returncode == 0

    with empty_database("postgresql", tmp_path) as url, ExitStack() as stack:
        assert run("migrate").returncode == 0
        assert not healthy("api") and not healthy("worker")
        for name in ("api", "worker"):
            stack.enter_context(process(name))
        key = run("key").stdout.strip()
        wait_for(lambda: healthy("api"))
        api = stack.enter_context(httpx.Client(base_url=f"http://127.0.0.1:{port}", trust_env=False, timeout=120))
        assert api.get("/v1/jobs").status_code == 401
        api.headers.update(bearer(key))
        ok(api.put("/v1/sessions/s", json={"model": small_model(api), "unique_id": "m0"}))
        reply = ok(api.post("/v1/sessions/s/observations", json={"observations": [{"y": 10}]}))
        assert reply["forecast"]["ds"] == [401, 402, 403, 404]
        assert healthy("worker")
