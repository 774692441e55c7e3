import numpy as np
import pandas as pd
import pytest
import safetensors.numpy

from tests.support.calls import ok, train, upload

SEQUENCE = {"task": "sequence", "input_cols": ["x"], "output_cols": ["y"]}
WEIGHTS = {"layers": [{"W_in": [[0.5]], "W_rec": [[-0.3]], "b": [0.1]}], "W_out": [[2.0]], "c": [0.2]}


def predict(api, job, x, **options):
    return ok(api.post(f"/v1/models/{job['model']}/predict", json={"rows": {"x": list(x)}} | options))


def xor_stream(triples, seed):
    """Every third bit is the XOR of the two before, and `y` is the next bit."""
    pairs = np.random.default_rng(seed).integers(0, 2, (triples, 2))
    bits = np.column_stack([pairs, pairs[:, 0] ^ pairs[:, 1]]).ravel()
    return pd.DataFrame({"x": bits[:-1], "y": bits[1:]})


def recall_stream(steps, seed):
    x = pd.Series(np.random.default_rng(seed).normal(size=steps).round(4))
    return pd.DataFrame({"x": x, "y": x.shift(10)})


def test_temporal_xor_is_learned_and_the_other_bits_stay_at_chance(api):
    job, fresh = train(api, upload(api, xor_stream(2000, 0)), **SEQUENCE), xor_stream(2000, 1)

    right = (np.array(predict(api, job, fresh.x)["outputs"]["y"]) > 0.5) == fresh.y

    xor_bits = fresh.index % 3 == 1
    assert right[xor_bits].mean() >= 0.99
    assert right[~xor_bits].mean() == pytest.approx(0.5, abs=0.04)


def test_recall_from_ten_steps_back_needs_deep_bptt(sqlite_api):
    dataset, fresh = upload(sqlite_api, recall_stream(4000, 0)), recall_stream(1000, 1)
    jobs = [train(sqlite_api, dataset, **SEQUENCE, hidden_sizes=[16], max_steps=500, bptt_steps=k) for k in (0, None)]

    shallow, full = (((predict(sqlite_api, job, fresh.x)["outputs"]["y"] - fresh.y) ** 2).mean() for job in jobs)

    assert full < 0.05 < 0.3 < shallow


@pytest.fixture(scope="module")
def textbook(servers):
    """One step of plain gradient descent on two samples, from given weights."""
    api = servers("sqlite").api
    dataset = upload(api, pd.DataFrame({"x": [1.0, -2.0], "y": [0.5, 1.5]}))
    settings = {"preset": "textbook", "update": "batch", "max_steps": 1, "learning_rate": 0.1, "dtype": "float64"}
    return train(api, dataset, **SEQUENCE, **settings, hidden_sizes=[1], initial_weights=WEIGHTS)


def flat(weights):
    return np.concatenate([np.ravel(part) for part in (*weights["layers"][0].values(), weights["W_out"], weights["c"])])


def by_hand(parameters):
    """The hidden states and the outputs for the two samples."""
    w_in, w_rec, b, w_out, c = parameters
    first = np.tanh(w_in + b)
    hidden = np.array([first, np.tanh(-2 * w_in + first * w_rec + b)])
    return hidden, hidden * w_out + c


def slopes(loss, parameters):
    return np.array([(loss(parameters + nudge) - loss(parameters - nudge)) / 2e-6 for nudge in 1e-6 * np.eye(5)])


def test_a_textbook_step_its_states_and_its_trace_can_be_checked_by_hand(sqlite_api, textbook):
    path = f"/v1/models/{textbook['model']}/versions/1"
    stepped = flat(WEIGHTS) - 0.1 * slopes(lambda p: ((by_hand(p)[1] - [0.5, 1.5]) ** 2).mean(), flat(WEIGHTS))

    assert flat(ok(sqlite_api.get(f"{path}/weights"))) == pytest.approx(stepped)
    reply = predict(sqlite_api, textbook, [1, -2], hidden_states=True)
    assert np.ravel(reply["hidden_states"]) == pytest.approx(by_hand(stepped)[0])
    assert reply["outputs"]["y"] == pytest.approx(by_hand(stepped)[1])
    carried_on = predict(sqlite_api, textbook, [-2], state=predict(sqlite_api, textbook, [1])["state"])
    assert carried_on["outputs"]["y"] == reply["outputs"]["y"][1:]
    nodes = ok(sqlite_api.post(f"{path}/trace", json={}))["nodes"]
    leaves = [
        sum(np.sum(n["gradient"]) for n in nodes if n["name"] == name) for name in ("W_in", "W_rec", "b", "W_out", "c")
    ]
    assert leaves == pytest.approx(slopes(lambda p: (by_hand(p)[1][1] - 1.5) ** 2, stepped))


def test_a_bad_sequence_request_names_its_fault(sqlite_api, textbook):
    faults = [
        ("predict", {"rows": []}, "rows"),
        ("predict", {"rows": [{"x": 1}], "state": [0, 0]}, "state"),
        ("forecast", {"history": [{"x": 1}]}, "predict"),
        ("versions/1/trace", {"rows": [{"x": 1}]}, "targets"),
    ]
    for tail, body, named in faults:
        reply = sqlite_api.post(f"/v1/models/{textbook['model']}/{tail}", json=body)
        assert (reply.status_code, named in reply.json()["detail"]) == (422, True), reply.text
    request = {"dataset": textbook["dataset"], "model": "none"} | SEQUENCE
    for fault in ({"input_cols": []}, {"hidden_sizes": [3], "init_from": textbook["model"]}):
        reply = sqlite_api.post("/v1/jobs", json=request | fault)
        assert (reply.status_code, reply.json()["detail"].split(":")[0]) == (422, next(iter(fault)))


def test_labels_keep_their_meaning_when_a_classifier_is_fine_tuned_and_challenged(sqlite_api):
    x = np.random.default_rng(0).normal(size=900).round(3)
    table = pd.DataFrame({"x": x, "y": np.select([x < -0.5, x > 0.5], ["below", "over"], "near")})
    first = train(sqlite_api, upload(sqlite_api, table[:300]), **SEQUENCE, hidden_sizes=[8], max_steps=5)
    challenge = {"task": "sequence", "model": first["model"], "init_from": first["model"], "promote": "if_better"}

    job = train(sqlite_api, upload(sqlite_api, table), **challenge, max_steps=300, learning_rate=0.02)

    assert job["champion"]
    reply = predict(sqlite_api, job, [-2, 0, 2])
    assert reply["outputs"]["y"] == ["below", "near", "over"]
    assert np.sum(list(reply["probabilities"]["y"].values()), axis=0) == pytest.approx(1, abs=1e-5)


def test_onnx_runtime_and_the_torch_state_dict_agree_with_predict(sqlite_api, textbook):
    onnxruntime = pytest.importorskip("onnxruntime")
    table = recall_stream(300, 0) * 50 + 100
    job = train(sqlite_api, upload(sqlite_api, table), **SEQUENCE, hidden_sizes=[8, 4], max_steps=30)
    expected = predict(sqlite_api, job, table.x)

    graph = onnxruntime.InferenceSession(
        sqlite_api.get(f"/v1/models/{job['model']}/versions/1/export?format=onnx").content
    )
    given = (table.x.to_numpy(np.float32).reshape(-1, 1, 1), np.zeros((1, 12), np.float32))
    outputs, state = graph.run(None, {port.name: value for port, value in zip(graph.get_inputs(), given, strict=True)})

    assert outputs.ravel() == pytest.approx(expected["outputs"]["y"], abs=1e-4)
    assert state.ravel() == pytest.approx(expected["state"], abs=1e-4)
    path = f"/v1/models/{textbook['model']}/versions/1"
    tensors = safetensors.numpy.load(sqlite_api.get(f"{path}/export?format=torch").content)
    names = ("rnn.weight_ih_l0", "rnn.weight_hh_l0", "rnn.bias_ih_l0", "head.weight", "head.bias")
    assert [tensors[name].item() for name in names] == pytest.approx(flat(ok(sqlite_api.get(f"{path}/weights"))))
