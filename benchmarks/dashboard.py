"""How long the dashboard's pages take with 2,000 series, 100,000 sessions and a series of a million points.

python -m benchmarks.dashboard [--database postgresql]
"""

import argparse
import statistics

import numpy as np
import pandas as pd

from benchmarks.fleet import START, fleet, value
from tests.dashboard.browser import Tab, chromium
from tests.support.calls import meters, ok, train, upload

REPEATS = 5
PAGES = {
    "Dataset of 2,000 series": "datasets/meters",
    "Model of 2,000 series, with a backtest": "models/meters",
    "Dataset of a million points": "datasets/long",
    "Model of a million points, with a backtest": "models/long",
    "Its memory profile and gradient tree": "models/long?tab=inside",
    "Session with a million points of history": "sessions/series",
    "100,000 sessions by name": "sessions",
    "By worst error": "sessions?sort=error",
    "By latest anomaly": "sessions?sort=anomaly",
    "By longest silence": "sessions?sort=silence",
    "Searched": "sessions?search=9999",
    "Live scores of 100,000 sessions": "models/load?tab=live",
    "Model of 100,000 series, with a backtest": "models/load",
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


def stock(sessions):
    api, steps = sessions.server.api, np.arange(1_000_000)
    for body in sessions.bodies(1):
        sessions.post(body)
    long = pd.DataFrame({"ds": START + pd.to_timedelta(steps, "min"), "y": value(1, steps)})
    for name, table in {"meters": meters(2000, 500), "long": long}.items():
        train(api, upload(api, table, name=name), model=name, h=24, max_steps=50)
    ok(api.post("/v1/sessions", json={"model": "long"}))


def visit(tab, address):
    tab.page.evaluate(VISIT, "#/models")
    return tab.page.evaluate(VISIT, f"#/{address}")


def measure(url):
    with chromium() as browser:
        tab = Tab(browser, url)
        tab.open("jobs")
        tab.settle()
        print(f"First page, with nothing cached: {tab.page.evaluate('performance.now()'):.0f} ms")
        print("| Page | Median, ms | Slowest, ms |\n| --- | ---: | ---: |")
        for name, address in PAGES.items():
            times = [visit(tab, address) for _ in range(REPEATS)]
            print(f"| {name} | {statistics.median(times):,.0f} | {max(times):,.0f} |", flush=True)
        assert not tab.errors, tab.errors


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--database", choices=["sqlite", "postgresql"], default="sqlite")
    with fleet(parser.parse_args().database, 100_000, steps=50) as sessions:
        stock(sessions)
        measure(sessions.server.url)
