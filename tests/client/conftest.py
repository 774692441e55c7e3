import pytest

from elman_client import Client
from tests.client.support import TINY
from tests.support.calls import meters, unique


@pytest.fixture(scope="session")
def elman(servers):
    with Client(servers("sqlite").url, "") as client:
        yield client


@pytest.fixture(scope="session")
def model(elman):
    """A model, and a dataset of the same name: `m0`, `m1` and `m2`, hourly through 2026-01-17 15:00."""
    name = elman.datasets.upload(unique("client"), meters()).name
    elman.train(name, **TINY)
    return name


@pytest.fixture
def session(elman, model):
    return elman.sessions.open(unique("session"), model=model, unique_id="m0").session
