"""However a log is sealed and merged, it reads back as it was written."""

from contextlib import closing

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from elman_engine.streaming import Column
from service.datasets.grid import Grid
from service.datasets.rules import Rules
from service.db import Database
from service.sessions import live, log
from service.sessions.entries import CELLS, Packed
from service.sessions.layout import Layout

LAYOUT = Layout(Rules(Grid("h"), (Column("y"), Column("tariff", ("day", "night")))))
numbers = st.floats(allow_nan=False, allow_infinity=False)
entries = st.tuples(
    st.integers(-(2**53), 2**53),
    st.none() | st.tuples(numbers, st.booleans()).map(list),
    st.sampled_from([None, [1]]),
    st.none() | numbers,
    st.sampled_from([None, "day", "night", "not in the rules"]),
).map(list)


@given(st.lists(entries, min_size=1))
def test_packed_entries_come_back_whole_and_as_the_same_numbers(written):
    packed = Packed.of(written, LAYOUT)
    assert packed.entries(LAYOUT) == written
    steps, matrix = packed.matrix(LAYOUT)
    assert steps.tolist() == [entry[0] for entry in written]
    np.testing.assert_array_equal(matrix, LAYOUT.matrix([entry[CELLS:] for entry in written]))


def test_any_run_of_appends_reads_back_in_order(server, new_session):
    runs = st.lists(st.tuples(st.sampled_from([1, 30, 90, 700, 2500]), st.integers(-3000, 2)), min_size=1, max_size=25)

    @given(runs, st.integers(0, 4000), st.integers(1, 3000))
    @settings(max_examples=15)
    def check(runs, position, limit):
        name, written = new_session().rpartition("/")[2], []
        with database.write() as db:
            session = live.find(db, name)
            for count, offset in runs:
                first = session.last_step + offset
                run = [[first + i, None, None, float(len(written) + i)] for i in range(count)]
                log.store(db, log.append(session, run))
                written += run
            position = min(position, len(written))
            part = written[position : position + limit]
            assert log.after(db, session, position, limit) == (part, position + len(part))
            for first, last in [(-10_000, 0), (-position - 20, -20)]:
                first, last = session.last_step + first, session.last_step + last
                excerpt = log.Excerpt(db, [(session, first, last)])
                assert excerpt.entries(session, np.arange(first, last + 1)) == [
                    e for e in written if first <= e[0] <= last
                ]
            live.save(db, [session])

    with closing(Database(server.database_url)) as database:
        check()
