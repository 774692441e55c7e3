from tests.support.calls import meters, ok, train, unique, upload


def test_bands_in_the_body_and_an_import_from_a_form_give_the_same_forecast(sqlite_api):
    dataset = upload(sqlite_api, meters(1, 120))
    model, copy = train(sqlite_api, dataset, h=3, max_steps=10)["model"], unique("copy")
    file = sqlite_api.get(f"/v1/models/{model}/versions/1/export").content
    ok(sqlite_api.post(f"/v1/models/{copy}/versions", files={"file": file}))
    bands = {"level": [50, 95], "h": 2}
    by_query = ok(sqlite_api.post(f"/v1/models/{model}/forecast", params=bands, json={"dataset": dataset}))
    by_body = ok(sqlite_api.post(f"/v1/models/{copy}/forecast", json={"dataset": dataset} | bands))

    assert by_body["forecast"] == by_query["forecast"]
    assert len(by_body["forecast"]["hi-95"]) == 2
    assert "names a version" in sqlite_api.get(f"/v1/models/{model}:1").json()["detail"]


def test_a_sequence_model_of_timed_data_predicts_from_rows_without_times(sqlite_api):
    dataset = upload(sqlite_api, meters(1, 120).assign(x=[0.5, 1.5, 4.0] * 40), timezone="Europe/Berlin")
    model = train(sqlite_api, dataset, task="sequence", input_cols=["x"], output_cols=["y"], max_steps=10)["model"]
    timed = [{"ds": "2026-05-01T10:00:00", "x": 1.5}, {"ds": "2026-05-01T11:00:00", "x": 4.0}]
    expected, *untimed = (
        ok(sqlite_api.post(f"/v1/models/{model}/predict", json={"rows": rows}))
        for rows in (timed, [{"x": 1.5}, {"x": 4.0}], {"x": [1.5, 4.0]})
    )

    assert [(reply["ds"], reply["outputs"]) for reply in untimed] == [([0, 1], expected["outputs"])] * 2
    absent = sqlite_api.post(f"/v1/models/{model}/predict", json={"rows": [{"y": 1.5}]})
    assert (absent.status_code, 'the input "x"' in absent.json()["detail"]) == (422, True)
    assert ok(sqlite_api.post(f"/v1/models/{model}/predict", json={"rows": [{"x": None, "y": 1.5}]}))["ds"] == [0]
