"""However readings are delivered, a session ends where clean delivery in order would leave it."""

from contextlib import ExitStack

from fastapi.testclient import TestClient
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, rule, run_state_machine_as_test

from service.app import create_app
from service.settings import Settings
from tests.support.calls import ok
from tests.support.streaming import assert_same_forecast, forecast, observe, open_session

replica = st.integers(0, 1)


class Replica:
    """An API process in all but name: its own connections, thread and cache. Starting anew loses all of them."""

    def __init__(self, database_url, cache_mb):
        self.app, self.running = create_app(Settings(database_url=database_url, session_cache_mb=cache_mb)), ExitStack()
        self.restart()

    def restart(self):
        self.running.close()
        self.api = self.running.enter_context(TestClient(self.app, base_url="http://127.0.0.1"))


def test_any_mix_of_faults_ends_at_the_in_order_forecast(server, fleet):
    replicas = [Replica(server.database_url, 64) for _ in range(2)]

    class Delivery(RuleBasedStateMachine):
        @initialize(opening=st.sampled_from([{"unique_id": "m1"}, {"history": fleet.past[-90:]}, {}]))
        def open(self, opening):
            self.opening, self.delivered, self.logged, self.head = opening, {}, 0, 0
            self.session = open_session(replicas[0].api, fleet.model, **opening)

        def deliver(self, to, positions, bulk=False):
            positions = [i for i in positions if 0 <= i < len(fleet.later)]
            rows = [self.delivered.get(i, fleet.later[i]) for i in positions]
            if bulk:
                named = [row | {"session": self.session.rpartition("/")[2]} for row in rows]
                reply = ok(replicas[to].api.post("/v1/observations", json={"observations": named}))
            else:
                reply = observe(replicas[to].api, self.session, rows)
            new = len(set(positions) - self.delivered.keys())
            assert (reply["accepted"], reply["duplicates"]) == (new, len(rows) - new)
            self.delivered |= dict(zip(positions, rows, strict=True))
            self.head, self.logged = max([self.head, *positions]), self.logged + new

        @rule(to=replica, gap=st.sampled_from([0, 0, 1, 30]), count=st.sampled_from([1, 1, 3, 70, 300]))
        def go_on(self, to, gap, count):
            self.deliver(to, range(self.head + 1 + gap, self.head + 1 + gap + count))

        @rule(to=replica, offsets=st.lists(st.integers(-900, 5) | st.integers(-30, 5), max_size=8), bulk=st.booleans())
        def retry_and_reorder(self, to, offsets, bulk):
            self.deliver(to, [self.head + offset for offset in offsets], bulk)

        @rule(to=replica, back=st.integers(0, 400))
        def correct(self, to, back):
            if row := self.delivered.get(self.head - back):
                self.delivered[self.head - back] = row = row | {"y": row["y"] + 3}
                assert observe(replicas[to].api, self.session, [row], on_conflict="replace")["replaced"] == 1
                self.logged += 1

        @rule(which=replica)
        def restart(self, which):
            before = forecast(replicas[which].api, self.session)
            replicas[which].restart()
            assert forecast(replicas[which].api, self.session) == before

        @invariant()
        def nothing_is_logged_twice(self):
            assert ok(replicas[1].api.get(self.session))["logged"] == self.logged

        def teardown(self):
            if getattr(self, "delivered", None):
                clean = open_session(replicas[0].api, fleet.model, **self.opening)
                expected = observe(replicas[0].api, clean, [self.delivered[i] for i in sorted(self.delivered)])
                for one in replicas:
                    assert_same_forecast(forecast(one.api, self.session), expected)

    try:
        run_state_machine_as_test(Delivery, settings=settings(max_examples=20, stateful_step_count=20))
    finally:
        for one in replicas:
            one.running.close()


def test_a_cache_with_no_room_gives_the_same_answers(server, fleet, new_session):
    forgetful, session, twin = Replica(server.database_url, 0), new_session(), new_session()
    with forgetful.running:
        for start in range(0, 600, 50):
            rows = fleet.later[start : start + 50]
            assert_same_forecast(observe(forgetful.api, session, rows), observe(server.api, twin, rows))
