from tests.support.calls import meters, ok, train, upload


def test_a_fine_tuned_backtest_starts_after_what_the_parent_saw_or_says_that_it_cannot(sqlite_api):
    api, table = sqlite_api, meters(1, 410)
    earlier = upload(api, table[:400])
    parent = train(api, earlier, h=6, max_steps=20)["model"]

    later = train(api, upload(api, table), init_from=parent, max_steps=20)
    assert later["metrics"]["n_windows"] == 10 - 6 + 1
    assert not any("init_from" in warning for warning in later["warnings"])

    same = train(api, earlier, init_from=parent, max_steps=20)
    assert any("init_from" in warning for warning in same["warnings"])
    again = [ok(api.post(f"/v1/models/{job['model']}/backtest", json={}))["metrics"] for job in (later, same)]
    assert [(one["mae"], one["seen_in_training"]) for one in again] == [
        (later["metrics"]["mae"], False),
        (same["metrics"]["mae"], True),
    ]
