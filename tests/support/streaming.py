"""Short ways to open sessions, feed them and compare their forecasts."""

import json

import numpy as np

from tests.support.calls import ok, unique

QUICK = {"h": 6, "max_steps": 40}


def rows_of(table):
    """A DataFrame's rows as observations."""
    table = table.drop(columns="unique_id", errors="ignore")
    return json.loads(table.assign(ds=table["ds"].map(lambda ds: ds.isoformat())).to_json(orient="records"))


def open_session(api, model, **body):
    """Return the new session's path."""
    path = f"/v1/sessions/{unique('session')}"
    ok(api.put(path, json={"model": model} | body))
    return path


def send(api, session, rows, **params):
    return api.post(f"{session}/observations", params=params, json={"observations": rows})


def observe(api, session, rows, **params):
    return ok(send(api, session, rows, **params))


def forecast(api, session, **params):
    return ok(api.get(f"{session}/forecast", params=params))


def assert_same_forecast(actual, expected, scale=1):
    """Two replies agree within 1e-4 of the series' scale. The test meters' scale is above 1."""
    actual, expected = actual["forecast"], expected["forecast"]
    assert list(actual["ds"]) == list(expected["ds"])
    for name in ("yhat", "lo-80", "hi-80"):
        np.testing.assert_allclose(actual[name], expected[name], rtol=0, atol=1e-4 * scale)


def assert_refused(reply, status, *words):
    assert reply.status_code == status, reply.text
    assert all(word in reply.json()["detail"] for word in words), reply.text


def events(reply):
    """Yield (id, name, data) from a streamed reply."""
    fields = {}
    for line in reply.iter_lines():
        if line:
            name, _, value = line.partition(": ")
            fields[name] = value
        elif "data" in fields:
            yield fields.get("id"), fields["event"], json.loads(fields["data"])
            fields = {}
