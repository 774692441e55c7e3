import numpy as np

from tests.support.calls import meters, ok, train, unique, upload

QUICK = {"h": 3, "max_steps": 10}
SEQUENCE = {"task": "sequence", "input_cols": ["x"], "output_cols": ["y"], "max_steps": 10}
WEIGHTS = {
    "layers": [{"W_in": [[0.5, 0.1]], "W_rec": [[0.1, 0], [0, 0.1]], "b": [0, 0]}],
    "W_out": [[1], [1]],
    "c": [0],
}


def table():
    return meters(2, 120).assign(x=np.sin(np.arange(240)).round(3), kind=["a", "b", "c"] * 80)


def test_other_spellings_train_the_same_model_as_the_standard_ones(sqlite_api):
    dataset = upload(sqlite_api, table())
    written = {"loss": "pinball", "optimizer": "Adam", "activation": "ReLU", "hidden_sizes": 8, "search": False}
    written |= {"output_activation": "linear", "futr_exog_list": None}
    standard = {"loss": "quantile", "optimizer": "adamw", "weight_decay": 0, "activation": "relu", "hidden_sizes": [8]}
    first, second = (train(sqlite_api, dataset, **QUICK, **settings) for settings in (written, standard))

    assert (first["settings"], first["metrics"]) == (second["settings"], second["metrics"])
    assert train(sqlite_api, dataset, **QUICK, search=1)["settings"]["search"]["trials"] == 1


def test_initial_weights_imply_the_hidden_sizes(sqlite_api):
    job = train(sqlite_api, upload(sqlite_api, table()), **SEQUENCE, initial_weights=WEIGHTS, preset="fast")

    assert job["settings"]["hidden_sizes"] == [2]


def test_a_setting_that_cannot_work_is_refused_at_submission(sqlite_api):
    dataset = upload(sqlite_api, table())
    parent = train(sqlite_api, dataset, **SEQUENCE, hidden_sizes=[2])["model"]
    faults = [
        (SEQUENCE | {"initial_weights": WEIGHTS | {"W_out": [[1, 1]]}}, 'initial_weights: Weights "W_out" have shape'),
        (SEQUENCE | {"initial_weights": WEIGHTS, "input_cols": ["kind"]}, "shape (3, 2)"),
        (SEQUENCE | {"initial_weights": {"layers": [7]}}, "initial_weights: "),
        (SEQUENCE | {"initial_weights": WEIGHTS, "init_from": parent}, "Leave one out"),
        (SEQUENCE | {"loss": "cross_entropy"}, "cannot be read as classes"),
        (SEQUENCE | {"loss": "binary_cross_entropy"}, "needs 0 to 1"),
        (SEQUENCE | {"output_cols": ["kind"], "output_activation": "identity"}, "class labels"),
        (QUICK | {"members": 16, "hidden_sizes": [128]}, "members times hidden_sizes"),
        (QUICK | {"preset": "textbook"}, 'Set task to "sequence"'),
        (QUICK | {"output_activation": "relu"}, 'Set task to "sequence"'),
        (QUICK | {"optimizer": "adam", "weight_decay": 0.1}, "adamw"),
        (QUICK | {"task": "sequnce"}, '"forecast" or "sequence"'),
    ]
    for fault, named in faults:
        reply = sqlite_api.post("/v1/jobs", json={"dataset": dataset, "model": unique("model")} | fault)
        assert (reply.status_code, named in reply.json()["detail"]) == (422, True), reply.text
    assert ok(sqlite_api.get("/v1/jobs", params={"dataset": dataset}))["total"] == 1


def test_a_series_of_future_values_alone_is_listed_as_left_out(api):
    rows = table()
    rows["y"] = rows["y"].where(rows["unique_id"] == "m0")
    model = train(api, upload(api, rows), **QUICK, futr_exog_list=["x"])["model"]
    scored, empty = ok(api.get(f"/v1/models/{model}/versions/1/series"))["items"]

    assert scored["n_windows"] > 0
    assert (empty["unique_id"], empty["n_windows"], "no value" in empty["note"]) == ("m1", 0, True)
