import signal
import subprocess
import sys
from contextlib import ExitStack
from functools import cache

import pytest
from hypothesis import HealthCheck, settings

from tests.support.databases import KINDS, empty_database
from tests.support.processes import Server

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")

# A background job starts with SIGINT ignored, and nohup with SIGHUP. The processes under test would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)
if signal.getsignal(signal.SIGHUP) == signal.SIG_IGN:
    signal.signal(signal.SIGHUP, lambda *_: None)


def pytest_sessionstart(session):
    """Compile the kernels once, before every test process and server would do so at the same time."""
    if not hasattr(session.config, "workerinput") and not session.config.option.collectonly:
        subprocess.run([sys.executable, "-c", "import elman_engine; elman_engine.warm_up()"], check=True)


@pytest.fixture(params=KINDS)
def database_url(request, tmp_path):
    """An empty database of each kind, for a test that starts processes of its own."""
    with empty_database(request.param, tmp_path) as url:
        yield url


@pytest.fixture(scope="session")
def servers(tmp_path_factory):
    """Give the one server of a kind that all tests share, with a worker. It starts on first use."""
    with ExitStack() as stack:

        @cache
        def of_kind(kind):
            url = stack.enter_context(empty_database(kind, tmp_path_factory.mktemp("server")))
            return stack.enter_context(Server(url))

        yield of_kind


@pytest.fixture(params=KINDS)
def server(request, servers):
    return servers(request.param)


@pytest.fixture
def api(server):
    """An HTTP client for the shared server on each database."""
    return server.api


@pytest.fixture
def sqlite_api(servers):
    """For behaviour that does not depend on the database."""
    return servers("sqlite").api
