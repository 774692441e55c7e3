import pandas as pd

from tests.support.calls import meters, ok, train, upload
from tests.support.processes import Server, wait_for
from tests.support.streaming import QUICK, assert_refused, assert_same_forecast, forecast, observe, open_session


def test_old_logs_are_cut_and_silent_sessions_expire_when_asked(database_url):
    table = meters(1, 200).drop(columns="ds")
    with Server(database_url, reading_retention_seconds=1) as server:
        api = server.api
        model = train(api, upload(api, table), **QUICK)["model"]
        session, rows = open_session(api, model), [{"ds": i, "y": 10 + i % 7} for i in range(40_000)]
        for start in range(0, len(rows), 2000):
            before = observe(api, session, rows[start : start + 2000])

        def kept():
            return pd.DataFrame(ok(api.get(f"{session}/history", params={"last": len(rows)}))["history"])

        wait_for(lambda: len(kept()) < len(rows) / 2)
        steps = kept()["ds"].tolist()
        assert steps == list(range(steps[0], len(rows)))
        # A correction this far back is older than every snapshot, so the state is rebuilt from what was kept.
        observe(api, session, [rows[-5000] | {"y": 0}], on_conflict="replace")
        assert_same_forecast(observe(api, session, [rows[-5000]], on_conflict="replace"), before)

    with Server(database_url, workers=0, session_expiry_seconds=1) as server:
        api = server.api
        wait_for(lambda: api.get(session).status_code != 200)
        assert_refused(api.get(f"{session}/forecast"), 410, "expired")
        ok(api.put(session, json={"model": model}))
        assert forecast(api, session)["cutoff"] is None
