"""How long the dashboard's pages take with 2,000 series, 100,000 sessions and a series of a million points."""

import statistics

import numpy as np
import pandas as pd

from benchmarks.fleet import START, Fleet, fleet, value
from benchmarks.measure import size, table
from tests.dashboard.browser import Tab, chromium
from tests.support.calls import meters, ok, train, upload

REPEATS = size(5, 1)
PAGES = {
    "2,000 series: dataset, model with a backtest": ["datasets/meters", "models/meters"],
    "A million points: dataset, model, gradient tree, session": [
        *("datasets/long", "models/long", "models/long?tab=inside", "sessions/series")
    ],
    "100,000 sessions: by name, error, anomaly, silence; searched": [
        *("sessions", "sessions?sort=error", "sessions?sort=anomaly", "sessions?sort=silence", "sessions?search=99")
    ],
    "100,000 series: model with a backtest, live scores": ["models/load", "models/load?tab=live"],
}
# Go to an address. Give the milliseconds until the frame after all is loaded and every chart is drawn.
VISIT = """async (address) => {
    const frame = () => new Promise(requestAnimationFrame);
    const [before, started] = [document.querySelector(".page"), performance.now()];
    location.hash = address;
    do await frame();
    while (before.isConnected || document.querySelector("[aria-busy], elman-chart:not(:has(canvas))"));
    await frame();
    return performance.now() - started;
}"""


def stock(sessions: Fleet) -> None:
    api, steps = sessions.server.api, np.arange(size(1_000_000, 5000))
    sessions.post(*sessions.bodies(1))
    long = pd.DataFrame({"ds": START + pd.to_timedelta(steps, "min"), "y": value(1, steps)})
    for name, rows in {"meters": meters(size(2000, 5), 500), "long": long}.items():
        train(api, upload(api, rows, name=name), model=name, h=24, max_steps=50)
    ok(api.post("/v1/sessions", json={"model": "long"}))


def visit(tab: Tab, address: str) -> float:
    tab.page.evaluate(VISIT, "#/models")
    return tab.page.evaluate(VISIT, f"#/{address}")


def row(tab: Tab, name: str) -> list[str]:
    times = [[visit(tab, address) for _ in range(REPEATS)] for address in PAGES[name]]
    return [name, ", ".join(f"{statistics.median(own):.0f}" for own in times), f"{np.max(times):.0f}"]


def main() -> None:
    with fleet("sqlite", size(100_000, 200), steps=50) as sessions, chromium() as browser:
        stock(sessions)
        tab = Tab(browser, sessions.server.url)
        tab.open("jobs")
        tab.settle()
        first = f"{tab.page.evaluate('performance.now()'):.0f}"
        pages = [["The first page, with nothing cached", first, first], *(row(tab, name) for name in PAGES)]
        table(["Pages", "Median of each, ms", "Slowest, ms"], pages)
        assert not tab.errors, tab.errors


if __name__ == "__main__":
    main()
