"""Using a trained model without a session."""

from collections.abc import Callable
from io import BytesIO

import numpy as np
import orjson

import elman_engine as ee
from benchmarks.interfaces import meters
from benchmarks.interfaces.features import Calls, feature
from benchmarks.interfaces.site import Site
from tests.support.calls import unique


@feature("Forecast a dataset", needs=10)
def batch_forecast(site: Site) -> Calls:
    model, dataset, forecaster = site.model, site.dataset, site.forecaster
    ahead = site.ahead(site.n_meters)
    return Calls(
        site.fleet_size,
        site.n_meters * site.h,
        rest=lambda: len(site.rest("POST", f"models/{model}/forecast", {"dataset": dataset})["forecast"]["yhat"]),
        client=lambda: len(site.client.models.forecast(model, dataset=dataset)),
        command=lambda: site.run("models", "forecast", model, "--dataset", dataset).count(b"\n") - 1,
        engine=lambda: forecaster.forecast(site.absorbed(), np.arange(site.n_meters), *ahead)[..., 1].size,
    )


@feature("Forecast from rows sent", needs=10)
def forecast_rows(site: Site) -> Calls:
    model, table = site.model, meters.history(5 * site.scale, 1409, site.h).dropna(subset="temperature")
    body = orjson.dumps({"history": meters.as_rows(table)})
    return Calls(
        f"{len(table):,} rows",
        5 * site.scale * site.h,
        rest=lambda: len(site.rest("POST", f"models/{model}/forecast", body)["forecast"]["yhat"]),
        client=lambda: len(site.client.models.forecast(model, history=table)),
    )


@feature("Backtest, 19 windows a meter", needs=10, runs=1)
def backtest(site: Site) -> Calls:
    model, forecaster, panel = site.model, site.forecaster, site.panel
    return Calls(
        site.fleet_size,
        19 * site.n_meters,
        rest=lambda: site.rest("POST", f"models/{model}/backtest", {"n_windows": 19})["metrics"]["n_windows"],
        client=lambda: site.client.models.backtest(model, n_windows=19).metrics["n_windows"],
        command=lambda: site.command("models", "backtest", model, "--n-windows", 19)["metrics"]["n_windows"],
        engine=lambda: ee.backtest(forecaster, panel, n_windows=19).metrics["n_windows"],
    )


@feature("List the 50 worst backtest scores", needs=1, runs=7)
def series_scores(site: Site) -> Calls:
    model, order = site.model, {"sort": "mase", "descending": True, "limit": 50}
    return Calls(
        site.fleet_size,
        50,
        rest=lambda: len(site.rest("GET", f"models/{model}/versions/1/series", **order)["items"]),
        client=lambda: len(site.client.models.series(f"{model}:1", **order)),
    )


@feature("Predict with a sequence model", needs=10)
def predict(site: Site) -> Calls:
    model, network = site.sequence_model(53)
    table = site.weather(4703 * site.scale)
    body, panel = orjson.dumps({"rows": meters.as_rows(table)}), ee.Panel.of([table.temperature.to_numpy()])
    return Calls(
        f"{len(table):,} rows",
        len(table),
        rest=lambda: len(site.rest("POST", f"models/{model}/predict", body)["outputs"]["y"]),
        client=lambda: len(site.client.models.predict(model, table).outputs),
        engine=lambda: len(network.predict(panel).answers),
    )


@feature("Trace a gradient", needs=1)
def trace(site: Site) -> Calls:
    model = site.model
    return Calls(
        site.fleet_size,
        True,
        rest=lambda: bool(site.rest("POST", f"models/{model}/versions/1/trace", {})["nodes"]),
        client=lambda: bool(site.client.models.trace(f"{model}:1")["nodes"]),
    )


@feature("Memory profile", needs=1)
def memory_profile(site: Site) -> Calls:
    model = site.model
    return Calls(
        site.fleet_size,
        48,
        rest=lambda: len(site.rest("POST", f"models/{model}/versions/1/memory-profile", {"max_lag": 47})["profile"]),
        client=lambda: len(site.client.models.memory_profile(f"{model}:1", max_lag=47)),
    )


def _wide_model(site: Site) -> tuple[str, ee.SequenceModel, str]:
    units = round(293 * site.scale**0.5)
    return *site.sequence_model(units), f"{units * (units + 3) + 1:,} weights"


def _export(site: Site, format: str, convert: Callable[[ee.SequenceModel], bytes]) -> Calls:
    (model, network, size), sink, file = _wide_model(site), BytesIO(), site.file()
    least = 4 * 293**2 * site.scale
    return Calls(
        size,
        True,
        rest=lambda: len(site.fetch("GET", f"models/{model}/versions/1/export", format=format)) > least,
        client=lambda: site.client.models.export(f"{model}:1", sink, format=format) or sink.tell() > least,
        command=lambda: site.run("models", "export", model, file, "--format", format) and file.stat().st_size > least,
        engine=lambda: len(convert(network)) > least,
    )


@feature("Export weights", needs=10, runs=5)
def export_weights(site: Site) -> Calls:
    return _export(site, "safetensors", ee.save)


@feature("Export ONNX", needs=10, runs=5)
def export_onnx(site: Site) -> Calls:
    return _export(site, "onnx", ee.to_onnx)


@feature("Import weights", needs=10)
def import_weights(site: Site) -> Calls:
    (model, _, size), name = _wide_model(site), unique("model")
    file = site.file(site.fetch("GET", f"models/{model}/versions/1/export"))
    return Calls(
        size,
        1,
        rest=lambda: site.send(f"models/{name}/versions", file)["version"],
        client=lambda: site.client.models.import_version(name, file).version,
        command=lambda: site.command("models", "import-version", name, file)["version"],
        engine=lambda: len(ee.load(file.read_bytes()).answer_names),
    )
