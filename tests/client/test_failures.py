"""Lost replies, busy servers, wrong keys and wrong addresses."""

import pickle
import time
from contextlib import closing
from types import SimpleNamespace

import pandas as pd
import pytest

from elman_client import (
    BadArgument,
    Client,
    ConnectionFailed,
    Forbidden,
    NotFound,
    Unauthenticated,
    Unavailable,
    transport,
)
from service.db import Database, keys
from tests.client.support import NEXT_HOURS, TINY, Relay
from tests.support.calls import meters, unique
from tests.support.processes import Server, free_port

LOST = b""


def busy(retry_after):
    return b"HTTP/1.1 503 Service Unavailable\r\nRetry-After: %d\r\nConnection: close\r\n\r\n<html>" % retry_after


@pytest.fixture
def relay(servers):
    with Relay(servers("sqlite")) as relay, Client(relay.url, "") as relay.client:
        relay.client.jobs.list(limit=1)
        yield relay


@pytest.fixture
def pauses(monkeypatch):
    """Time passes for the client only as it sleeps."""
    slept = []
    clock = SimpleNamespace(sleep=slept.append, monotonic=lambda: 1 + sum(slept), time=time.time)
    monkeypatch.setattr(transport, "time", clock)
    return slept


def test_a_reading_whose_reply_is_lost_is_sent_again_and_logged_once(elman, relay, session, pauses):
    relay.faults += [LOST, LOST]

    reply = relay.client.sessions.observe(session, {"ds": NEXT_HOURS[0], "y": 9})

    assert (relay.sent.count(b"POST"), reply.duplicates, elman.sessions.get(session).logged) == (3, 1, 1)


def test_an_append_is_sent_again_from_the_start_of_its_file(elman, relay, pauses):
    name = elman.datasets.upload(unique("appended"), meters(1, 10)).name
    relay.faults.append(LOST)

    assert relay.client.datasets.append(name, meters(1, 20)).duplicates == 20


@pytest.mark.parametrize(("fault", "error"), [(LOST, ConnectionFailed), (busy(0), Unavailable)], ids=["lost", "busy"])
def test_a_job_is_never_submitted_twice(elman, relay, model, fault, error):
    name = unique("once")
    relay.faults.append(fault)

    with pytest.raises(error):
        relay.client.jobs.submit(model, name, **TINY)

    assert len(elman.jobs.list(model=name)) == 1


@pytest.mark.parametrize(
    "call",
    [
        lambda client: client.models.rollback("absent"),
        lambda client: client.models.import_version("absent", b"x"),
        lambda client: client.datasets.upload("absent", b"x"),
        lambda client: client.datasets.from_sessions("absent", model="absent"),
        lambda client: client.sessions.reset("absent"),
        lambda client: client.sessions.close("absent"),
    ],
)
def test_what_could_happen_twice_is_not_repeated(relay, call):
    relay.faults.append(LOST)

    with pytest.raises(ConnectionFailed, match="may have been carried out"):
        call(relay.client)

    assert relay.sent.count(b"HTTP/1.1") == 2


def test_retry_after_is_honoured_within_the_clients_patience(relay, model, pauses):
    relay.faults += [busy(7), busy(9)]
    assert relay.client.models.get(model).name == model
    assert pauses == [7, 9]

    relay.faults += [busy(20), busy(20)]
    with pytest.raises(Unavailable, match="503") as caught:
        relay.client.models.get(model)
    assert (pauses[2:], caught.value.retry_after) == ([20], 20)


def test_a_download_that_breaks_leaves_the_earlier_file(relay, model, tmp_path):
    file = tmp_path / "rows.csv"
    file.write_text("earlier")
    cut_short = b"HTTP/1.1 200 OK\r\nContent-Length: 100\r\n\r\nunique_id"
    relay.faults += [cut_short]
    with pytest.raises(ConnectionFailed):
        Client(relay.url, "", retry_seconds=0).datasets.download(model, file)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["earlier"]

    relay.faults += [cut_short]
    relay.client.datasets.download(model, file)
    assert len(pd.read_csv(file)) == 1200


def test_events_resume_without_a_gap_or_a_repeat(elman, relay, session):
    events, seen = relay.client.sessions.events(session), []
    assert next(events).observations.empty

    for hour in range(3):
        relay.cut()
        elman.sessions.observe(session, {"ds": NEXT_HOURS[hour], "y": hour})
        seen.append(next(events))

    assert [event.observations.y.tolist() for event in seen] == [[0], [1], [2]]
    assert next(elman.sessions.events(session, after=seen[0].id)).observations.y.tolist() == [1, 2]
    elman.sessions.close(session)
    with pytest.raises(NotFound):
        next(events)


def test_the_socket_sends_an_unanswered_row_again(elman, relay, session):
    replies = relay.client.sessions.stream({"session": session, "ds": ds, "y": 9} for ds in NEXT_HOURS[:3])
    first = next(replies)
    relay.faults.append(LOST)

    assert [(reply.accepted, reply.duplicates) for reply in (first, *replies)] == [(1, 0), (0, 1), (1, 0)]
    assert elman.sessions.get(session).logged == 3


def test_an_address_that_never_answered_fails_soon_and_says_what_to_do(pauses):
    with pytest.raises(ConnectionFailed, match="Start `elman serve`"):
        Client(f"http://127.0.0.1:{free_port()}").datasets.list()

    assert 0 < sum(pauses) <= 1
    with pytest.raises(BadArgument, match="http://"):
        Client("localhost:8000")


@pytest.mark.parametrize("url", ["http://me:secret@127.0.0.1", "http://127.0.0.1/?key=secret"])
def test_a_secret_in_the_url_is_refused_and_not_shown(url):
    with pytest.raises(BadArgument, match="ELMAN_API_KEY") as refused:
        Client(url)
    assert "secret" not in str(refused.value)


def test_keys_and_the_limit_on_a_body(tmp_path, monkeypatch):
    url = f"sqlite:///{tmp_path}/elman.db"
    with Server(url, workers=0, require_keys=1, max_body_mb=1) as server, closing(Database(url)) as database:
        monkeypatch.setenv("ELMAN_API_KEY", keys.create(database, "feeder", "ingest") + "\n")
        feeder, stranger = Client(server.url), Client(server.url, "wrong")
        rows = [{"session": f"{n:0500}", "ds": 0, "y": 1} for n in range(5000)]

        reply = feeder.sessions.observe_many(rows, check=False)

        assert reply.results.session.tolist() == [row["session"] for row in rows]
        with pytest.raises(Forbidden, match="admin") as caught:
            feeder.datasets.upload("large", bytes(2**23))
        assert pickle.loads(pickle.dumps(caught.value)).code == "insufficient_scope"
        for call in stranger.jobs.list, lambda: next(stranger.sessions.stream(rows)):
            with pytest.raises(Unauthenticated, match="unknown or revoked"):
                call()
    with pytest.raises(BadArgument) as refused:
        Client(server.url, "secret\npart")
    assert "secret" not in str(refused.value)
