"""From a file to a live session, as a person does it."""

from contextlib import closing

import pandas as pd
import pytest
from playwright.sync_api import expect

from service.db import Database, keys
from tests.dashboard.steps import click, drop, readout, train
from tests.support.calls import meters, ok, unique
from tests.support.processes import Server
from tests.support.streaming import forecast, observe

LOOKING = {"m0", "m1", "m2", "Zoom in", "Download CSV", "Download forecast", "Export v1", "View the model"}


@pytest.fixture(scope="module")
def locked(tmp_path_factory):
    """A server that requires keys, with its database."""
    url = f"sqlite:///{tmp_path_factory.mktemp('locked') / 'elman.db'}"
    with Server(url, require_keys=1) as server, closing(Database(url)) as database:
        yield server, database


def enter_key(page, key):
    page.get_by_label("API key", exact=True).fill(key)
    page.keyboard.press("Enter")


def upload_and_train(tab, name):
    page, table = tab.page, meters()
    drop(page, f"{name}.csv", table.to_csv(index=False))
    expect(page.get_by_role("heading", name="How it was read")).to_be_visible()
    tab.settle()
    assert readout(page, "The series") == ["2026-01-17 15:00", "y", f"{table['y'].iloc[399]:.4g}"]
    click(page, "Train a model")
    train(page, {"Horizon": "6"})
    assert readout(page, "Loss by step")[0].startswith("Step ")
    click(page, "View the model")
    expect(page.get_by_role("heading", name="Backtest of m0")).to_be_visible()
    tab.settle()
    assert readout(page, "Backtest")[1::2] == ["Actual", "Forecast", "80% band"]
    assert readout(page, "Error by step ahead")[1::2] == ["Model", "Seasonal naive", "Naive"]


def go_live(tab, api, name):
    page, session = tab.page, f"/v1/sessions/{name}/m0"
    click(page, "Open sessions")
    page.get_by_label("Prefix").fill(f"{name}/")
    click(page, "Open")
    click(page, f"{name}/m0")
    expect(page.get_by_label("Time", exact=True)).to_have_value("2026-01-17T16:00:00")
    page.get_by_label("y", exact=True).fill("7.5")
    click(page, "Send")
    expect(page.get_by_text("latest step 2026-01-17 16:00")).to_be_visible()
    # A device's reading moves the page too.
    observe(api, session, [{"ds": "2026-01-17T17:00:00", "y": 500}])
    expect(page.get_by_role("row", name="2026-01-17 17:00 500 anomaly")).to_be_visible()
    shown, sent = readout(page, "History and forecast"), forecast(api, session)["forecast"]
    assert shown[0] == "2026-01-17 23:00"
    assert float(shown[2]) == pytest.approx(sent["yhat"][-1], rel=1e-3)
    assert readout(page, "History and forecast", back=6)[-2:] == ["Anomaly", "500"]


def test_from_a_file_to_a_live_session(tab, sqlite_api):
    name = unique("load")
    page = tab.open()
    upload_and_train(tab, name)
    with page.expect_download() as saved:
        click(page, "Download forecast")
    assert len(pd.read_csv(saved.value.path())) == 3 * 6
    go_live(tab, sqlite_api, name)
    click(page, "Close session")
    page.get_by_role("dialog").get_by_role("button", name="Close session").click()
    expect(page.get_by_role("heading", name="Sessions", exact=True)).to_be_visible()
    assert ok(sqlite_api.get("/v1/sessions", params={"model": name}))["total"] == 2


def test_the_same_with_a_key_which_stays_out_of_addresses(open_tab, locked):
    server, database = locked
    key = keys.create(database, "browser", "admin")
    server.api.headers["Authorization"] = f"Bearer {key}"
    tab = open_tab(server)
    page = tab.open()
    enter_key(page, "wrong")
    expect(page.get_by_role("alert")).to_contain_text("unknown or revoked")
    enter_key(page, key)
    expect(page.get_by_text("Upload a file")).to_be_visible()
    upload_and_train(tab, "load")
    page.reload()
    go_live(tab, server.api, "load")
    assert not any(key in url for url in tab.requested)
    assert page.evaluate("localStorage.length") == 0
    assert tab.context.cookies() == []
    click(page, "Forget key")
    expect(page.get_by_role("dialog", name="Enter an API key")).to_be_visible()

    for scope, offered in ("read", set()), ("ingest", {"Open sessions", "Send"}):
        enter_key(page, keys.create(database, scope, scope))
        buttons = set()
        for address in "datasets/load", "train", "jobs/1", "models/load?tab=versions", "sessions/load%2Fm0":
            tab.open(address)
            tab.settle()
            buttons |= set(page.locator("main :is(button, .button):visible").all_text_contents())
        assert buttons - LOOKING == offered
        click(page, "Forget key")


def test_a_revoked_key_is_asked_for_again_and_the_call_goes_on(open_tab, locked):
    server, database = locked
    first = keys.create(database, "first", "read")
    tab = open_tab(server)
    page = tab.open()
    enter_key(page, first)
    tab.settle()
    keys.revoke(database, "first")
    # This list is read again every few seconds.
    click(page, "Jobs")
    expect(page.get_by_role("dialog", name="Enter an API key")).to_be_visible()
    enter_key(page, keys.create(database, "second", "read"))
    tab.settle()
    expect(page.get_by_role("alert")).to_have_count(0)
    expect(page.get_by_role("button", name="Forget key")).to_have_attribute("title", "second (read)")
    tab.refused(401)
