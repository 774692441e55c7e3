"""Each page's own behaviour."""

import re

import numpy as np
import pandas as pd
import pytest
from playwright.sync_api import expect

from tests.dashboard.steps import click, drop, readout, train
from tests.support import calls
from tests.support.calls import meters, ok, unique, upload
from tests.support.streaming import QUICK

MARKUP = '<img src=x onerror="document.title=1"><b>&amp;</b>'


@pytest.fixture(scope="module")
def job(servers):
    api = servers("sqlite").api
    job = calls.train(api, upload(api, meters(30, 200)), **QUICK)
    ok(api.post("/v1/sessions", json={"model": job["model"], "prefix": f"{job['model']}-"}))
    return job


def test_an_ambiguous_file_is_settled_in_place(tab, sqlite_api):
    name, page = unique("days"), tab.open()
    drop(page, f"{name}.csv", "day,y\n01/02/2024,1\n02/02/2024,2\n03/02/2024,3\n04/02/2024,4\n")
    expect(page.get_by_role("alert")).to_contain_text("dayfirst")
    tab.refused(422)
    expect(page.get_by_label("dayfirst")).to_be_focused()
    page.get_by_label("dayfirst").select_option(label="true")
    click(page, "Upload")
    expect(page.get_by_role("heading", name=name, exact=True)).to_be_visible()
    assert ok(sqlite_api.get(f"/v1/datasets/{name}"))["end"].startswith("2024-02-04")


def test_a_file_is_read_again_and_a_bad_option_loses_nothing(tab, sqlite_api):
    name, page = unique("codes"), tab.open()
    drop(page, f"{name}.csv", "ds,y\n2026-01-01,1\n2026-01-02,-200\n2026-01-03,3\n")
    click(page, "Read it another way")
    page.get_by_text("All reading options").click()
    page.get_by_label("timezone", exact=True).fill("Nowhere/Land")
    click(page, "Upload")
    expect(page.get_by_role("alert")).to_contain_text("Nowhere/Land")
    tab.refused(422)
    assert ok(sqlite_api.get(f"/v1/datasets/{name}/rows"))["y"] == [1, -200, 3]
    page.get_by_label("timezone", exact=True).fill("")
    page.get_by_label("na_values").fill("-200")
    click(page, "Upload")
    expect(page.get_by_role("button", name="Read it another way")).to_be_visible()
    assert ok(sqlite_api.get(f"/v1/datasets/{name}/rows"))["y"] == [1, None, 3]


def test_times_are_shown_as_the_data_has_them_and_a_zoom_fetches_detail(open_tab, servers, sqlite_api):
    ds = pd.date_range("2025-10-01", "2025-10-26 01:00", freq="5min", tz="UTC")
    name = upload(sqlite_api, pd.DataFrame({"ds": ds, "y": range(len(ds))}), timezone="Europe/Berlin")
    tab = open_tab(servers("sqlite"), timezone_id="America/Los_Angeles")
    page = tab.open(f"datasets/{name}")
    assert readout(page, "The series") == ["2025-10-26 02:00 +01:00", "y", "7,212"]
    box = page.locator(".u-over").bounding_box()
    page.mouse.move(box["x"] + 300, box["y"] + 50)
    page.mouse.down()
    page.mouse.move(box["x"] + 360, box["y"] + 50, steps=2)
    page.mouse.up()
    expect(page.get_by_role("button", name="Show all")).to_be_visible()
    tab.settle()
    last, before = (int(readout(page, "The series", back)[2].replace(",", "")) for back in (0, 1))
    assert before + 1 == last < 3000


def test_charts_zoom_without_a_mouse(open_tab, servers, job):
    tab = open_tab(servers("sqlite"), has_touch=True)
    for address, name in (f"datasets/{job['dataset']}", "The series"), (f"sessions/{job['model']}-m1", "History and"):
        page = tab.open(address)
        figure, [end, *_] = page.get_by_role("figure", name=name), readout(page, name)
        figure.press("Home")
        figure.press("+")
        tab.settle()
        half = readout(page, name)[0]
        figure.press("Home")
        figure.get_by_role("button", name="Zoom in").tap()
        tab.settle()
        assert readout(page, name)[0] < half < end
        figure.press("-")
        tab.settle()
        assert readout(page, name)[0] == end


def test_a_new_version_starts_from_the_columns_of_the_one_on_show(tab, sqlite_api):
    table = meters().rename(columns={"y": "kWh"}).assign(heat=lambda t: t.kWh.round())
    first = calls.train(sqlite_api, upload(sqlite_api, table), target_col="heat", futr_exog_list=["kWh"], **QUICK)
    page = tab.open(f"models/{first['model']}?tab=versions")
    click(page, "Train a new version")
    train(page, {})
    second = ok(sqlite_api.get(f"/v1/models/{first['model']}/versions/2"))["settings"]
    assert (second["target_col"], second["futr_exog_list"], second["h"]) == ("heat", ["kWh"], QUICK["h"])


def test_series_of_any_scale_are_drawn(tab, sqlite_api):
    wobble = np.arange(6) % 2
    series = {"zero": 0 * wobble, "level": 0 * wobble + 1e12, "fine": 1e15 + wobble / 8, "tiny": wobble * 1e-30}
    series |= {"empty": wobble * np.nan, "single": [7.0]}
    table = pd.concat(pd.DataFrame({"unique_id": name, "y": y}) for name, y in series.items())
    page, shown = tab.open(f"datasets/{upload(sqlite_api, table)}"), {}
    for name in series:
        click(page, name)
        tab.settle()
        shown[name] = readout(page, "The series")[2:]
    big = {"level": ["1,000,000,000,000"], "fine": ["1.00e+15"]}
    assert shown == big | {"zero": ["0"], "tiny": ["1.00e-30"], "empty": [], "single": ["7"]}


def test_markup_in_names_and_cells_stays_text(tab, sqlite_api):
    table = meters(1).assign(unique_id=f"{MARKUP}/?#%").rename(columns={"y": MARKUP})
    table["__proto__"] = np.resize([MARKUP, "plain"], len(table))
    name, page = upload(sqlite_api, table), tab.page

    def shown(where):
        tab.settle()
        expect(page.locator(where).filter(has_text=MARKUP).first).to_be_visible()
        assert page.locator("main img, main :not(.readout p) > b").count() == 0

    tab.open(f"datasets/{name}")
    shown(".legend")
    assert readout(page, "The series")[1] == MARKUP
    page.get_by_label("Column").select_option("__proto__")
    shown("section:first-of-type td")
    click(page, "Train a model")
    page.get_by_text("Covariates").click()
    shown(".ticks label")
    train(page, {"Horizon": "3"})
    click(page, "View the model")
    shown("h2")
    click(page, "Open sessions")
    click(page, "Open")
    shown("h1")
    shown(".legend")
    page.get_by_label(MARKUP, exact=True).fill(MARKUP)
    click(page, "Send")
    shown("[role=alert]")
    tab.refused(422)
    tab.open(f"sessions?model={name}")
    shown("td a")
    with pytest.raises(Exception, match="TrustedHTML"):
        page.evaluate("document.body.innerHTML = '<b>'")
    tab.errors = [error for error in tab.errors if "TrustedHTML" not in error]


def test_a_version_is_promoted_and_rolled_back(tab, sqlite_api, job):
    model = job["model"]
    calls.train(sqlite_api, job["dataset"], model=model, **QUICK)
    page = tab.open(f"models/{model}?tab=versions")
    click(page, "Promote")
    page.get_by_label("Reason").fill("It looks better.")
    page.keyboard.press("Enter")
    expect(page.get_by_role("row", name="champion v1 → v2 It looks better.")).to_be_visible()
    click(page, "Roll back")
    page.get_by_role("dialog").get_by_role("button", name="Roll back").click()
    expect(page.get_by_role("row", name="champion v2 → v1")).to_be_visible()
    assert ok(sqlite_api.get(f"/v1/models/{model}"))["champion"] == 1


def test_sessions_are_paged_searched_and_ranked(tab, sqlite_api, job):
    model = job["model"]
    ok(sqlite_api.post("/v1/observations", json={"observations": [{"session": f"{model}-m7", "y": 1e4}]}))
    page = tab.open(f"sessions?model={model}")
    rows = page.locator("tbody tr")
    click(page, "Next")
    expect(page.get_by_text("26–30 of 30")).to_be_visible()
    for order, first in [("Worst error", "m7"), ("By name", "m0"), ("Latest anomaly", "m7")]:
        page.get_by_label("Order").select_option(label=order)
        expect(rows.first).to_contain_text(f"{model}-{first}")
    page.get_by_label("Find a session").fill("-m2")
    expect(rows).to_have_count(11)
    page.reload()
    expect(rows).to_have_count(11)
    with tab.open(f"models/{model}?tab=live").expect_download() as saved:
        click(page, "Download live forecasts")
    assert len(pd.read_csv(saved.value.path())) == 30 * QUICK["h"]


def test_a_sequence_model_is_trained_inspected_and_fed(tab, sqlite_api):
    x = np.random.default_rng(0).integers(0, 2, 300)
    name = upload(sqlite_api, pd.DataFrame({"x": x, "state": np.where(np.roll(x, 1), "open", "shut")}))
    page = tab.open(f"train?dataset={name}&task=sequence")
    page.get_by_role("group", name="Inputs").get_by_label("x").check()
    page.get_by_role("group", name="Outputs").get_by_label("state").check()
    train(page, {"hidden_sizes": "4, 3"})
    click(page, "View the model")
    expect(page.get_by_role("region", name="Error by output")).to_contain_text("state")
    click(page, "Inside")
    trace = ok(sqlite_api.post(f"/v1/models/{name}/versions/1/trace", json={"bptt_steps": 2}))
    nodes = page.get_by_role("group", name="Gradient tree").get_by_role("button")
    expect(nodes).to_have_count(len(trace["nodes"]))
    assert len({node.get_attribute("transform") for node in nodes.all()}) == len(trace["nodes"])
    nodes.filter(has_text="W_out").focus()
    expect(page.get_by_text("The output weights")).to_be_visible()
    assert readout(page, "Memory profile")[0].startswith("Steps back")
    click(page, "Open sessions")
    page.get_by_label("Prefix").fill(name)
    click(page, "Open")
    page.get_by_role("textbox", name="x", exact=True).fill("1")
    click(page, "Send")
    expect(page.locator(".stats")).to_have_text(re.compile(r"state(open|shut)Output for 300 · \d+% likely"))
    page.reload()
    expect(page.locator(".stats")).to_contain_text("Output for 300")


def test_every_page_fits_a_phone_and_follows_the_theme(open_tab, servers, job):
    tab = open_tab(servers("sqlite"), viewport={"width": 360, "height": 740}, color_scheme="dark")
    model = f"models/{job['model']}"
    items = [f"datasets/{job['dataset']}", f"jobs/{job['id']}", f"sessions/{job['model']}-m0"]
    tabs = [f"{model}?tab={name}" for name in ("accuracy", "live", "versions", "inside")]
    for address in ["datasets", "train", "jobs", "models", "sessions", *items, *tabs]:
        page = tab.open(address)
        tab.settle()
        assert page.get_by_role("alert").count() == 0, address
        assert page.evaluate("document.documentElement.scrollWidth") <= 360, address
    expect(page.locator("html")).to_have_css("color-scheme", "dark")
    click(page, "Switch between light and dark")
    page.reload()
    expect(page.locator("html")).to_have_css("color-scheme", "light")


def test_what_is_missing_or_out_of_reach_says_so(tab):
    page = tab.open("models/absent")
    expect(page.get_by_role("alert")).to_contain_text("absent")
    tab.refused(404)
    tab.context.set_offline(True)
    click(page, "Sessions")
    expect(page.get_by_role("alert")).to_contain_text("Check that elman serve is running")
    tab.context.set_offline(False)
    click(page, "Try again")
    expect(page.get_by_role("heading", name="Sessions", exact=True)).to_be_visible()
    tab.errors = [error for error in tab.errors if "ERR_INTERNET_DISCONNECTED" not in error]


def test_the_api_reference_works_from_our_own_files(tab):
    page = tab.page
    page.goto(f"{tab.url}/docs")
    page.get_by_role("link", name="/healthz").click()
    click(page, "Try it out")
    click(page, "Execute")
    expect(page.locator(".live-responses-table")).to_contain_text('"status": "ok"')


def test_only_the_static_folder_is_served(sqlite_api):
    assert sqlite_api.get("/static/..%2Froutes.py").status_code == 404
    page = sqlite_api.get("/")
    assert "default-src 'none'" in page.headers["content-security-policy"]
    assert sqlite_api.get("/", headers={"If-None-Match": page.headers["etag"]}).status_code == 304
