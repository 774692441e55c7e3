"""Training. Every job makes the same number of updates, so what grows is reading, preparing and scoring the rows."""

from collections.abc import Callable
from typing import Any

import numpy as np
import orjson

import elman_engine as ee
from benchmarks.interfaces import meters
from benchmarks.interfaces.features import Calls, feature
from benchmarks.interfaces.site import UPDATES, Site
from tests.support.calls import unique


def _job(site: Site, dataset: str, settings: dict[str, Any], engine: Callable[[], ee.Trained] | None = None) -> Calls:
    settings = {"model": unique("model")} | settings
    return Calls(
        site.fleet_size,
        "succeeded",
        rest=lambda: site.train(dataset=dataset, **settings)["status"],
        client=lambda: site.client.train(dataset, progress=False, **settings).status,
        command=lambda: site.command("jobs", "submit", dataset, *_options(settings))["status"],
        engine=engine and (lambda: engine().metrics and "succeeded"),
    )


def _options(settings: dict[str, Any]) -> list[str]:
    return [f"--set={name}={orjson.dumps(value).decode()}" for name, value in settings.items()]


def _forecaster(site: Site, parent: ee.Forecaster | None = None) -> Callable[[], ee.Trained]:
    data = site.panel, meters.COLUMNS, meters.CALENDAR, meters.ROLES
    return lambda: ee.train_forecaster(*data, ee.ForecastSettings(h=site.h, max_steps=UPDATES), init_from=parent)


@feature("Train a forecaster", needs=10, runs=1)
def train(site: Site) -> Calls:
    return _job(site, site.dataset, site.forecasting, _forecaster(site))


@feature("Fine-tune", needs=10, runs=1)
def fine_tune(site: Site) -> Calls:
    return _job(site, site.dataset, site.forecasting | {"init_from": site.model}, _forecaster(site, site.forecaster))


@feature("Search, 2 trials", needs=10, runs=1)
def search(site: Site) -> Calls:
    return _job(site, site.dataset, site.forecasting | {"search": {"trials": 2}})


@feature("Train a sequence model", needs=10, runs=1)
def train_sequence(site: Site) -> Calls:
    columns, panel = {"input_cols": ["temperature"], "output_cols": ["y"]}, site.panel
    settings = ee.SequenceSettings(max_steps=UPDATES)
    return _job(
        site,
        site.dataset,
        {"task": "sequence", "max_steps": UPDATES} | columns,
        lambda: ee.train_sequence(panel, meters.COLUMNS, *columns.values(), settings),
    )


@feature("Make a dataset of the sessions", needs=10, runs=1)
def from_sessions(site: Site) -> Calls:
    name, model = unique("data"), site.model
    return Calls(
        site.fleet_size,
        len(site.next_steps),
        rest=lambda: site.rest("POST", f"models/{model}/datasets", {"name": name})["n_series"],
        client=lambda: site.client.datasets.from_sessions(name, model=model).n_series,
        command=lambda: site.command("datasets", "from-sessions", name, "--model", model)["n_series"],
    )


@feature("Retrain on it, and promote if better", needs=10, runs=1)
def retrain(site: Site) -> Calls:
    model = unique("model")
    site.client.models.import_version(model, site.weights)
    settings = {"model": model, "init_from": model, "promote": "if_better"}
    return _job(site, site.streamed, site.forecasting | settings)


@feature("Forecast a file, with no server", needs=10)
def forecast_file(site: Site) -> Calls:
    options = site.csv, "--timezone", meters.ZONE, *_options(site.forecasting)
    return Calls(
        site.fleet_size,
        site.n_meters * site.h + 1,
        command=lambda: site.run("forecast", "--h", site.h, *options).count(b"\n"),
    )


@feature("Gradients, 97 steps of 53 units", needs=10, runs=7)
def gradients(site: Site) -> Calls:
    batch, net = 37 * site.scale, ee.init(n_inputs=7, hidden_sizes=[53], n_outputs=3, seed=0)
    x, y = np.split(np.random.default_rng(0).normal(size=(97, batch, 10)).astype(np.float32), [7], axis=2)
    return Calls(f"{batch:,} series", True, engine=lambda: ee.gradients(net, x, y)[0] > 0)
