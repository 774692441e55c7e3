from functools import cache
from types import SimpleNamespace

import pytest

from tests.support.calls import meters, train, upload
from tests.support.streaming import QUICK, open_session, rows_of

TRAINED_STEPS = 400


@pytest.fixture(scope="session")
def fleets():
    @cache
    def on(server):
        table = meters(steps=TRAINED_STEPS + 1500)
        dataset = upload(server.api, table.groupby("unique_id").head(TRAINED_STEPS))
        rows = rows_of(table[table["unique_id"] == "m1"])
        model = train(server.api, dataset, **QUICK)["model"]
        return SimpleNamespace(model=model, dataset=dataset, past=rows[:TRAINED_STEPS], later=rows[TRAINED_STEPS:])

    return on


@pytest.fixture
def fleet(fleets, server):
    """A model of three hourly meters, with the `past` rows of meter m1 that it trained on, and its `later` ones."""
    return fleets(server)


@pytest.fixture
def new_session(api, fleet):
    return lambda: open_session(api, fleet.model, unique_id="m1")


@pytest.fixture
def session(new_session):
    return new_session()
