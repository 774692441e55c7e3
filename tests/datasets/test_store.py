import gzip
import json
import struct
from dataclasses import replace

import numpy as np
import pytest
import sqlalchemy as sa

from elman_engine.streaming import Column
from service.datasets import limits, retention, store
from service.datasets.chunks import Chunk, Series, encode, join
from service.datasets.grid import Grid
from service.datasets.report import Report
from service.datasets.rules import Rules
from service.db import Database
from service.db.migrate import migrate
from service.db.tables.datasets import chunks, datasets
from service.db.tables.jobs import jobs
from service.errors import Conflict, InvalidData
from tests.support.tables import refusal

RULES = Rules(Grid("h"), (Column("y"),))


@pytest.fixture
def database(database_url):
    database = Database(database_url)
    migrate(database)
    yield database
    database.close()


def series(name, value, length=3):
    return Series(name, 0, -1, np.full((length, 1), float(value)))


def extend(database, base, one):
    return store.extend(database, base, RULES, encode(one), Report())


def held(database, revision):
    with database.read() as db:
        return {one.unique_id: one.values[-1, 0] for one in store.read_series(db, revision)}


def count(database, table):
    with database.read() as db:
        return db.scalar(sa.select(sa.func.count()).select_from(table))


def test_the_loser_of_two_appends_leaves_nothing(database):
    base = store.create(database, "d", RULES, [series("a", 1)])
    winner = extend(database, base, series("b", 2))
    with pytest.raises(store.Superseded):
        extend(database, base, series("a", 3))
    assert (held(database, base), held(database, winner), count(database, chunks)) == ({"a": 1}, {"a": 1, "b": 2}, 4)


def test_a_failed_write_stores_nothing(database):
    def failing():
        yield from (series(str(i), i) for i in range(1500))
        raise InvalidData("Stop.")

    with pytest.raises(InvalidData):
        store.create(database, "d", RULES, failing())
    assert count(database, datasets) == count(database, chunks) == 0


def test_pruning_and_deleting_spare_what_a_job_needs(database, monkeypatch):
    first = store.create(database, "d", RULES, [series("a", 1), series("b", 1)])
    pinned = extend(database, first, series("a", 2))
    last = extend(database, extend(database, pinned, series("a", 3)), series("a", 4))
    with database.write() as db:
        db.execute(sa.insert(jobs).values(dataset="d", model="m", plan={}, revision_id=pinned.id))
    monkeypatch.setattr(retention, "GRACE_SECONDS", -1)
    retention.prune(database, first.dataset_id)
    assert (held(database, pinned), held(database, last)) == ({"a": 2, "b": 1}, {"a": 4, "b": 1})
    assert count(database, chunks) == 6
    with pytest.raises(Conflict):
        retention.delete(database, "d")


def test_a_series_is_erased_from_every_revision_and_report(database):
    note = {"code": "gaps", "level": "info", "message": "", "unique_ids": ["a", "b"], "counts": [5, 2]}
    first = store.create(database, "d", RULES, [series("a", 1, 9), series("b", 1)], {"notes": [note]})
    second = extend(database, first, series("c", 2))
    with database.write() as db:
        assert sorted(store.erase_series(db, "a")) == [first.id, second.id]
        assert (store.latest(db, "d").n_series, store.latest(db, "d").rows) == (2, 6)
        assert (store.revision(db, first.id).n_series, store.revision(db, first.id).rows) == (1, 3)
        assert store.first_report(db, first).notes[0].unique_ids == ["b"]
    assert held(database, first) == {"b": 1}


def test_history_is_read_by_the_rules():
    (found,) = store.read_history(RULES, [{"ds": "1970-01-01T02:00", "y": "3"}, {"ds": "1970-01-01T00:00", "y": 1}])
    np.testing.assert_array_equal(found.values, [[1], [np.nan], [3]])
    for rows in ([{"y": 1}], [{"ds": "1970-01-01", "z": 1}], [{"ds": "soon", "y": 1}]):
        with pytest.raises(InvalidData):
            store.read_history(RULES, rows)


def test_unpacking_stops_at_the_limit(monkeypatch):
    monkeypatch.setattr(limits, "MAX_UNPACKED_BYTES", 2**20)
    assert "limit of 1 MB" in refusal(gzip.compress(b"1\n" * 2**21))


def test_a_file_that_unpacks_to_hundreds_of_times_its_size_is_refused():
    assert "300 times" in refusal(gzip.compress(b"1\n" * 2**19) * 4000)


def test_a_chunk_is_a_header_and_a_zstandard_frame():
    # The frame is one raw block, as RFC 8878 lays it out.
    data = bytes.fromhex("01 0200 28b52ffd 2020 010100") + struct.pack("<4d", 1, 2, 3, np.nan)
    values = join([Chunk("a", 0, 0, 5, 2, data)], columns=3).values
    np.testing.assert_array_equal(values, [[1, 3, np.nan], [2, np.nan, np.nan]])
    assert next(encode(Series("a", 0, 5, values[:, :2]))).data[:7] == data[:7]


def test_rules_are_stored_under_these_keys():
    stored = {
        "grid": {"freq": "15min", "timezone": "Europe/Berlin", "wall": False},
        "columns": [{"name": "y", "categories": None}, {"name": "sky", "categories": ["rain"]}],
        "phase": 0,
        "tolerance": 90_000_000,
        "resampled": False,
        "agg": "mean",
        "times": {"format": None, "order": "dmy", "numbering": None, "intervals": False, "interval_end": True},
        "numbers": [{"decimal": ",", "unit": "kWh"}, {"decimal": ".", "unit": ""}],
        "na_values": ["-200"],
        "counters": ["y"],
    }
    assert json.loads(json.dumps(Rules.from_json(stored).to_json())) == stored


def test_erasing_a_series_erases_the_labels_that_only_it_has(database):
    rules = replace(RULES, columns=(Column("customer", ("Ada", "Bo", "shared")),))
    both = [store.Series(name, 0, 0, np.array([[code], [2.0]])) for code, name in enumerate("ab")]
    store.create(database, "d", rules, both, {})
    with database.write() as db:
        store.erase_series(db, "a")
        assert store.latest(db, "d").rules.columns[0].categories == ("(erased 0)", "Bo", "shared")
