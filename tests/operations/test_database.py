import sqlite3
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import pytest
import sqlalchemy as sa
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from alembic.script import ScriptDirectory

from service.db import Database, keys, wal
from service.db import database as connections
from service.db.migrate import alembic_config, known_revisions, migrate
from service.db.tables import metadata
from service.errors import InvalidData, Unavailable
from service.settings import Settings
from service.web.problems import problem
from tests.operations.support import elman, query
from tests.support.databases import empty_database
from tests.support.processes import free_port


@pytest.fixture
def sqlite(tmp_path):
    with closing(Database(f"sqlite:///{tmp_path}/elman.db")) as database:
        migrate(database)
        with database.write() as db:
            db.exec_driver_sql("CREATE TABLE filler (data BLOB)")
        yield database


def fill(database):
    with database.write() as db:
        db.exec_driver_sql("INSERT INTO filler VALUES (zeroblob(500000))")


def test_migrations_build_exactly_the_tables(database_url):
    with closing(Database(database_url)) as database:
        migrate(database)
        with database.read() as db:
            assert compare_metadata(MigrationContext.configure(db), metadata) == []


def test_file_names_give_the_order_of_the_migrations():
    newest_first = [script.revision for script in ScriptDirectory.from_config(alembic_config()).walk_revisions()]
    assert known_revisions() == newest_first[::-1]


def test_processes_can_migrate_at_once(database_url):
    with ThreadPoolExecutor() as pool:
        runs = list(pool.map(lambda _: elman(database_url, "migrate"), range(2)))
    assert [(run.returncode, run.stderr) for run in runs] == [(0, "")] * 2


def test_a_newer_database_is_refused_untouched(database_url):
    query(database_url, "CREATE TABLE alembic_version AS SELECT '9999' AS version_num")

    def contents():
        with closing(Database(database_url)) as database:
            if database.is_sqlite:
                return Path(database.location).read_bytes()
            return sa.inspect(database.engine).get_table_names(), sa.inspect(database.engine).get_schema_names()

    before = contents()
    command = ("serve", "--port", 0) if database_url.startswith("sqlite") else ("worker",)
    run = elman(database_url, *command)
    assert run.returncode == 1
    assert "newer release" in run.stderr and "Traceback" not in run.stderr
    assert contents() == before


@pytest.mark.parametrize("password", ["a@hunter2", "a@b/hunter2", "a@b?hunter2=c"])
def test_a_password_with_an_at_sign_is_not_taken_for_the_host(password):
    with pytest.raises(InvalidData, match="%40") as refusal:
        Database(f"postgresql://elman:{password}@127.0.0.1/elman")
    assert "hunter2" not in str(refusal.value)


def test_an_unreachable_database_is_one_line_without_its_password():
    run = elman(f"postgresql://elman:hunter2@127.0.0.1:{free_port()}/elman", "migrate")
    assert run.returncode == 1
    assert run.stderr.startswith("Error: The database cannot be reached") and run.stderr.count("\n") == 1
    assert "hunter2" not in run.stderr


def test_a_bad_setting_is_named():
    assert elman("sqlite:///unused.db", "migrate", max_streams="many").stderr.startswith("Error: ELMAN_MAX_STREAMS")


def test_a_misspelt_setting_is_refused(monkeypatch):
    monkeypatch.setenv("ELMAN_SERVICE_HOST", "as Kubernetes sets it")
    Settings()
    monkeypatch.setenv("ELMAN_DATABASE_URI", "postgresql://db/elman")
    with pytest.raises(InvalidData, match="Did you mean ELMAN_DATABASE_URL"):
        Settings()


def test_no_sqlite_connection_checkpoints_by_itself(sqlite):
    stranger = sa.create_engine(sqlite.url, poolclass=sa.NullPool)
    for engine in (sqlite.engine, stranger):
        with engine.connect() as db:
            assert db.exec_driver_sql("PRAGMA wal_autocheckpoint").scalar() == 0


def test_nobody_can_write_during_a_checkpoint(sqlite, monkeypatch):
    locked = []

    def try_to_write(statement):
        if "wal_checkpoint" in statement:
            with closing(sqlite3.connect(sqlite.location, timeout=0)) as other:
                try:
                    other.execute("BEGIN IMMEDIATE")
                    locked.append(False)
                except sqlite3.OperationalError:
                    locked.append(True)

    def traced(_):
        connection = sqlite3.connect(sqlite.location, isolation_level=None)
        connection.set_trace_callback(try_to_write)
        return connection

    monkeypatch.setattr(wal.Checkpointer, "_connect", traced)
    for _ in range(40):
        fill(sqlite)
    assert len(locked) >= 2 and all(locked)
    assert sqlite.checkpointer.log_bytes() < wal.WAL_BYTES + 2**20


def test_the_log_shrinks_again_after_a_long_reader(sqlite, monkeypatch):
    monkeypatch.setattr(wal, "_RETRY_SECONDS", 0)
    monkeypatch.setattr(wal, "_READER_WAIT_SECONDS", 0)
    with sqlite.read() as db:
        db.exec_driver_sql("SELECT count(*) FROM filler").all()
        for _ in range(40):
            fill(sqlite)
    assert sqlite.checkpointer.log_bytes() > 2 * wal.WAL_BYTES
    fill(sqlite)
    fill(sqlite)
    assert sqlite.checkpointer.log_bytes() <= wal.WAL_BYTES


def test_a_locked_database_and_an_empty_pool_are_503(sqlite, monkeypatch):
    monkeypatch.setattr(connections, "BUSY_SECONDS", 0.05)
    with closing(Database(sqlite.url)) as other:
        with sqlite.write(), pytest.raises(Unavailable) as locked:
            fill(other)
        held = []
        with pytest.raises(sa.exc.TimeoutError) as exhausted:
            held.extend(other.engine.connect() for _ in range(100))
        for db in held:
            db.close()
        fill(other)
    for failure in (locked, exhausted):
        assert problem(failure.value).items() >= {"status": 503, "code": "database_busy"}.items()


def test_a_read_sees_one_moment(database_url):
    count = sa.text("SELECT count(*) FROM api_keys")
    with closing(Database(database_url)) as database:
        migrate(database)
        with database.read() as db:
            before = db.scalar(count)
            keys.create(database, "meanwhile", "read")
            assert before == db.scalar(count) == 0


def test_a_servers_defaults_do_not_change_what_a_write_means(tmp_path):
    with empty_database("postgresql", tmp_path) as url:
        for setting in ("synchronous_commit = off", "default_transaction_isolation = serializable"):
            query(url, f"ALTER DATABASE {sa.make_url(url).database} SET {setting}")
        with closing(Database(url)) as database:
            with database.read() as db:
                db.exec_driver_sql("SELECT 1")
            with database.write() as db:
                names = ("synchronous_commit", "transaction_isolation", "idle_in_transaction_session_timeout")
                assert [db.scalar(sa.text(f"SHOW {name}")) for name in names] == ["on", "read committed", "15s"]


def test_only_their_owner_can_read_the_files(sqlite, tmp_path):
    modes = {path.name: path.stat().st_mode & 0o777 for path in tmp_path.iterdir()}
    assert modes == dict.fromkeys(["elman.db", "elman.db-wal", "elman.db-shm"], 0o600)


@pytest.mark.parametrize("behind_a_read", [False, True])
def test_a_purge_leaves_no_copy_of_deleted_rows(sqlite, tmp_path, monkeypatch, behind_a_read):
    monkeypatch.setattr(connections, "_PURGE_SECONDS", 0)
    monkeypatch.setattr(wal, "_RETRY_SECONDS", 0)
    with sqlite.write() as db:
        db.exec_driver_sql("INSERT INTO filler VALUES (?)", (b"customer-7" * 5000,))
    with sqlite.read() as reader:
        if behind_a_read:
            reader.exec_driver_sql("SELECT count(*) FROM filler").all()
        with sqlite.write() as db:
            db.exec_driver_sql("DELETE FROM filler")
        sqlite.purge()
    if behind_a_read:
        keys.create(sqlite, "a later write", "read")
    assert [path.name for path in tmp_path.iterdir() if b"customer-7" in path.read_bytes()] == []


@pytest.mark.parametrize("shares_the_pool", [True, False])
def test_writing_back_to_back_does_not_shut_others_out(sqlite, shares_the_pool):
    holding, commits = threading.Event(), []

    def hog():
        while len(commits) < 40 and "other" not in commits:
            with sqlite.write():
                holding.set()
                time.sleep(0.1)
                commits.append("hog")

    with closing(Database(sqlite.url)) as apart, ThreadPoolExecutor() as pool:
        pool.submit(hog)
        holding.wait()
        with (sqlite if shares_the_pool else apart).write():
            commits.append("other")
    assert commits.index("other") < 10
