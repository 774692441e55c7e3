import numpy as np
import pandas as pd
import pytest

from tests.support.calls import ok, train, upload
from tests.support.streaming import assert_refused, events, observe, open_session, send


def test_a_session_answers_each_input_as_one_pass_would(api):
    x = np.random.default_rng(0).normal(size=(300, 2)).round(3)
    table = pd.DataFrame({"x0": x[:, 0], "x1": x[:, 1], "side": np.where(x[:, 0] > 0, "up", "down")})
    job = train(api, upload(api, table), task="sequence", input_cols=["x0", "x1"], output_cols=["side"], max_steps=60)
    session, rows = open_session(api, job["model"]), [{"ds": i, "x": pair} for i, pair in enumerate(x[:20].tolist())]
    replies = [observe(api, session, [row]) for row in rows]
    whole = ok(api.post(f"/v1/models/{job['model']}/predict", json={"rows": rows}))
    assert [reply["outputs"]["side"][0] for reply in replies] == whole["outputs"]["side"]
    streamed = [reply["probabilities"]["side"]["up"][0] for reply in replies]
    assert streamed == pytest.approx(whole["probabilities"]["side"]["up"])

    with api.stream("GET", f"{session}/events", headers={"Last-Event-ID": "15"}) as stream:
        assert next(events(stream))[2]["outputs"]["side"] == whole["outputs"]["side"][15:]

    retried = observe(api, session, rows[5:6])
    assert (retried["duplicates"], retried["ds"], retried["probabilities"]) == (1, [5], replies[5]["probabilities"])
    assert_refused(api.get(f"{session}/forecast"), 422, "no forecast")
    assert_refused(send(api, session, [rows[0] | {"ds": 200_000}]), 422, "limit")
