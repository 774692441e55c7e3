import json
import threading

from websockets.sync.client import connect

from tests.support.calls import ok
from tests.support.processes import Server
from tests.support.streaming import events, forecast, observe


def socket_to(server):
    return connect(f"ws://127.0.0.1:{server.port}/v1/stream", proxy=None)


def test_one_socket_answers_many_sessions_in_order(server, fleet, new_session):
    names = [new_session().rpartition("/")[2] for _ in range(3)]
    messages = [{"session": name, "observations": [row]} for row in fleet.later[:30] for name in names]
    with socket_to(server) as socket:
        for i, message in enumerate(messages):
            socket.send(json.dumps(message | {"id": i}))
        replies = [json.loads(socket.recv(60)) for _ in messages]
    expected = [(i, message["session"], message["observations"][0]["ds"]) for i, message in enumerate(messages)]
    assert [(reply["id"], reply["session"], reply["cutoff"]) for reply in replies] == expected
    assert replies[-1]["forecast"] == observe(server.api, new_session(), fleet.later[:30])["forecast"]


def test_a_bad_message_is_answered_and_the_socket_goes_on(server, fleet, session):
    name = session.rpartition("/")[2]
    messages = [
        "{",
        json.dumps({"id": "a", "sesion": name}),
        json.dumps({"id": "b", "session": "nobody", "observations": fleet.later[:1]}),
        json.dumps({"observations": [fleet.later[0] | {"session": name}]}),
        json.dumps({"session": name, "level": [50]}),
    ]
    with socket_to(server) as socket:
        for message in messages:
            socket.send(message)
        *refused, bulk, read = (json.loads(socket.recv(60)) for _ in messages)
    assert [(reply["id"], reply["error"]["status"]) for reply in refused] == [(None, 422), ("a", 422), ("b", 404)]
    assert bulk["results"][0]["status"] == "accepted"
    assert read["forecast"] == forecast(server.api, session, level=50)["forecast"]


def test_a_sender_far_ahead_of_its_replies_loses_nothing(server, fleet, session):
    message = json.dumps({"session": session.rpartition("/")[2], "observations": fleet.later[:1000]})
    with socket_to(server) as socket:
        sender = threading.Thread(target=lambda: [socket.send(message) for _ in range(20)])
        sender.start()
        accepted = [json.loads(socket.recv(60))["accepted"] for _ in range(20)]
        sender.join()
    assert accepted == [1000] + [0] * 19


def test_events_show_another_replicas_readings_and_resume(server, fleet, session):
    with Server(server.database_url, workers=0) as replica:
        with replica.api.stream("GET", f"{session}/events") as reply:
            stream = events(reply)
            assert next(stream)[2]["cutoff"] == fleet.past[-1]["ds"]
            observed = observe(server.api, session, fleet.later[:2])
            last_id, kind, data = next(stream)
            assert (kind, data["forecast"]) == ("forecast", observed["forecast"])
            assert data["observations"]["ds"] == [row["ds"] for row in fleet.later[:2]]

        missed = [*fleet.later[3:200], fleet.later[2]]
        observe(server.api, session, missed[:-1])
        observe(server.api, session, missed[-1:])
        with replica.api.stream("GET", f"{session}/events", headers={"Last-Event-ID": last_id}) as reply:
            stream = events(reply)
            assert next(stream)[2]["observations"]["y"] == [row["y"] for row in missed]
            ok(server.api.delete(session))
            assert [(kind, data["status"]) for _, kind, data in stream] == [("problem", 404)]
        assert replica.api.get(f"{session}/events").status_code == 404
