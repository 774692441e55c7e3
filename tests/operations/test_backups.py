from contextlib import closing

import pytest

from service.db import Database, backups
from service.db.migrate import migrate
from service.db.tables import jobs, metadata
from service.errors import Conflict, InvalidData, NotFound
from tests.operations.support import TINY, Feeder, bearer, elman, new_key, query, small_model
from tests.support.calls import finished, meters, ok, upload
from tests.support.databases import empty_database
from tests.support.processes import Server, wait_for


def contents(url):
    tables = [table for table in metadata.sorted_tables if table is not jobs.workers]
    with closing(Database(url)) as database, database.read() as db:
        return {table.name: sorted(map(repr, db.execute(table.select()))) for table in tables}


def succeed(url, *args):
    run = elman(url, *args)
    assert run.returncode == 0, run.stderr


def test_a_live_sqlite_service_moves_to_postgresql_and_back(tmp_path):
    sqlite_url, first, second = f"sqlite:///{tmp_path}/elman.db", tmp_path / "first.db", tmp_path / "second.db"
    with Server(sqlite_url) as old:
        key, model, dataset = new_key(sqlite_url, "read"), small_model(old.api), upload(old.api, meters())
        with Feeder(old.url, "s", model, pause=0) as feeder:
            wait_for(lambda: feeder.acknowledged > 100)
        forecast = ok(old.api.get("/v1/sessions/s/forecast"))
        request = {"dataset": dataset, "model": "moved", "early_stopping": False} | TINY
        running, queued, deleted = (
            ok(old.api.post("/v1/jobs", json=request | {"max_steps": steps})) for steps in (1000, 20, 20)
        )
        ok(old.api.post(f"/v1/jobs/{deleted['id']}/cancel"))
        ok(old.api.delete(f"/v1/jobs/{deleted['id']}"))
        wait_for(lambda: ok(old.api.get(f"/v1/jobs/{running['id']}"))["status"] == "running")
        with closing(Database(sqlite_url)) as database:
            backups.back_up(database, first)
    assert query(f"sqlite:///{first}", "SELECT status FROM jobs WHERE model = 'moved'") == [("running",), ("queued",)]
    assert first.stat().st_mode & 0o077 == 0

    with empty_database("postgresql", tmp_path) as url:
        succeed(url, "restore", first)
        assert contents(url) == contents(f"sqlite:///{first}")
        with Server(url) as new:
            assert ok(new.api.get("/v1/sessions/s/forecast", headers=bearer(key))) == forecast
            feeder.assert_nothing_lost(new.api)
            assert [finished(new.api, job)["status"] for job in (running, queued)] == ["succeeded"] * 2
            last = finished(new.api, ok(new.api.post("/v1/jobs", json=request)))
            assert (last["id"], last["version"]) == (deleted["id"] + 1, 3)
            succeed(url, "backup", second)
        back = f"sqlite:///{tmp_path}/back.db"
        with closing(Database(back)) as database:
            backups.restore(second, database)
        assert contents(back) == contents(url)


@pytest.fixture
def backup(tmp_path):
    with closing(Database(f"sqlite:///{tmp_path}/source.db")) as database:
        migrate(database)
        new_key(database.url, "read", "saved")
        backups.back_up(database, tmp_path / "backup.db")
    return tmp_path / "backup.db"


def test_nothing_is_ever_overwritten(backup, database_url):
    saved = backup.read_bytes()
    with closing(Database(database_url)) as database:
        migrate(database)
        new_key(database_url, "admin", "present")
        with pytest.raises(Conflict, match="has been used"):
            backups.restore(backup, database)
        with pytest.raises(Conflict, match="exists already"):
            backups.back_up(database, backup)
    assert query(database_url, "SELECT name FROM api_keys") == [("present",)]
    assert backup.read_bytes() == saved


def test_what_is_not_a_usable_backup_is_refused(backup, tmp_path):
    target = f"sqlite:///{tmp_path}/target.db"
    (tmp_path / "cut.db").write_bytes(backup.read_bytes()[:20_000])
    assert "damaged" in elman(target, "restore", tmp_path / "cut.db").stderr
    (tmp_path / "empty.db").touch()
    query(f"sqlite:///{backup}", "UPDATE alembic_version SET version_num = '9999'")
    for name, error in (("absent.db", NotFound), ("empty.db", InvalidData), ("backup.db", Conflict)):
        with closing(Database(target)) as database, pytest.raises(error):
            backups.restore(tmp_path / name, database)
    assert not (tmp_path / "target.db").exists() and not (tmp_path / "absent.db").exists()


def test_a_backup_that_has_lost_rows_is_refused(backup, tmp_path):
    [(page,)] = query(f"sqlite:///{backup}", "SELECT rootpage FROM sqlite_master WHERE name = 'api_keys'")
    with backup.open("r+b") as file:
        file.seek((page - 1) * 4096 + 3)  # the page's count of rows
        file.write(bytes(2))
    with closing(Database(f"sqlite:///{tmp_path}/new.db")) as database, pytest.raises(InvalidData, match="damaged"):
        backups.restore(backup, database)


def test_a_database_that_was_emptied_is_not_new(backup, database_url):
    with closing(Database(database_url)) as database:
        migrate(database)
        new_key(database_url, "admin")
        query(database_url, "DELETE FROM api_keys")
        with pytest.raises(Conflict, match="has been used"):
            backups.restore(backup, database)
