"""A database that is down, frozen, pooled, locked, full or read-only, and a password that must not show."""

import logging
import os
import shutil
import sqlite3
import tempfile
import threading
import traceback
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

import pytest
from bank import FAY, SAM, Payments, build
from fixtures import make_format
from support import workers
from support.desk import outcomes
from support.postgres_server import PASSWORD, Server
from support.refunds import eventually
from support.sql import connect, restore
from support.workers import Site

from mentorgraph import DefinitionError, MentorError, StorageError
from mentorgraph.cli import main
from mentorgraph.storage.opening import open_database
from mentorgraph.testing import ScriptedModel

pytestmark = pytest.mark.slow

site = workers.site


@pytest.fixture(autouse=True)
def short_waits(monkeypatch):
    monkeypatch.setattr("mentorgraph.storage.sqlite.WAIT_SECONDS", 0.1)
    monkeypatch.setattr("mentorgraph.storage.postgres.WAIT_SECONDS", 1)


@contextmanager
def locked(site):
    with connect(site.database) as connection:
        connection.execute("BEGIN; LOCK mentorgraph_calls" if "://" in site.database else "BEGIN EXCLUSIVE")
        yield "lock"


@contextmanager
def full(site):
    """SQLite meets a real limit on its pages. PostgreSQL's error comes from a trigger."""
    with connect(site.database) as connection:
        if "://" in site.database:
            connection.execute(
                "CREATE FUNCTION refuse() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN "
                "RAISE disk_full USING MESSAGE = 'the disk is full'; END $$; "
                "CREATE TRIGGER refuse BEFORE INSERT OR UPDATE ON mentorgraph_calls EXECUTE FUNCTION refuse()"
            )
        else:
            connection.execute("CREATE TABLE ballast (bytes)")
            for change in ("INSERT", "UPDATE"):
                connection.execute(
                    f"CREATE TRIGGER on_{change} BEFORE {change} ON mentorgraph_calls "
                    "BEGIN INSERT INTO ballast VALUES (zeroblob(2000000)); END"
                )
            site.mentor.graph.checkpointer.saver.conn.execute("PRAGMA max_page_count = 200")
        yield "full"
        drops = ["FUNCTION refuse CASCADE"] if "://" in site.database else ["TRIGGER on_insert", "TRIGGER on_update"]
        for what in drops:
            connection.execute(f"DROP {what}")


@pytest.mark.parametrize("fault", [locked, full])
def test_no_write_runs_while_it_cannot_be_recorded(site, do, fault):
    pending = site.chat().send("pay x").pending
    with fault(site) as cause, pytest.raises(StorageError, match=cause):
        do(site.chat().approve, pending.id)
    assert site.payments.made() == []
    assert do(site.chat().approve, pending.id).text == "Paid x."


def test_a_disk_that_fills_during_a_write_loses_no_outcome(site, caplog):
    with ExitStack() as faults, pytest.raises(StorageError, match="full") as raised:
        site.payments.at = lambda moment: moment == "after the write" and faults.enter_context(full(site))
        site.chat().send("tip x")
    assert "ended as done, which cannot be stored yet" in caplog.text and outcomes(raised.value) == [("tip", "done")]
    eventually(lambda: site.outcomes() == ["done"])
    assert outcomes(site.chat().send("Hello?")) == [("tip", "done")]


def test_a_read_only_database_can_be_read_and_runs_nothing(site, do, capsys):
    pending = site.chat().send("refund x").pending
    site.mentor.close()
    if "://" in site.database:
        database = f"{site.database}%20-cdefault_transaction_read_only%3Don"
    else:
        # A file mode would not bind root. This is the header's "write version", which makes SQLite refuse to write.
        with open(database := site.database, "r+b") as file:
            file.seek(18)
            file.write(b"\3")
    with build(database, site.payments) as mentor:
        assert do(mentor.approvals, FAY) == [pending]
        for method, *args in [(mentor.approve, FAY, pending.id), (mentor.chat(SAM).send, "tip y")]:
            with pytest.raises(StorageError, match=r"read-?only"):
                do(method, *args)
    assert site.payments.made() == []
    assert main(["audit", database]) == 0 and "pending" in capsys.readouterr().out


def test_a_file_that_is_no_database_or_has_no_folder_is_named(tmp_path):
    (tmp_path / "notes.txt").write_text("Not a database. " * 100)
    for name in ("notes.txt", "missing/app.db"):
        with pytest.raises(StorageError, match=name):
            build(tmp_path / name, Payments(tmp_path / "payments"))


def test_a_closed_mentor_says_so(site):
    site.mentor.close()
    with pytest.raises(StorageError, match="closed"):
        site.chat().send("tip x")


def test_an_old_sqlite_is_refused_as_the_mentor_is_built(tmp_path, monkeypatch):
    monkeypatch.setattr(sqlite3, "sqlite_version_info", (3, 34, 1))
    monkeypatch.setattr(sqlite3, "sqlite_version", "3.34.1")
    with pytest.raises(StorageError, match=r"needs SQLite 3\.35 or later, and this Python has 3\.34\.1"):
        build(None, Payments(tmp_path / "payments"))


def in_a_child(function):
    """The text of what the function gives or raises in a forked process."""
    reader, writer = os.pipe()
    if not (child := os.fork()):
        try:
            os.write(writer, str(function()).encode())
        except Exception as error:
            os.write(writer, repr(error).encode())
        finally:
            os._exit(0)
    os.close(writer)
    os.waitpid(child, 0)
    with open(reader) as pipe:
        return pipe.read()


@workers.needs_signals
@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_child_refuses_a_ledger_in_memory_once_it_has_been_used(tmp_path):
    payments = Payments(tmp_path / "payments")
    with build(None, payments) as mentor:
        chat = mentor.chat(SAM)
        assert in_a_child(lambda: chat.send("tip x").text) == "Paid x."
        pending = chat.send("pay y").pending
        assert in_a_child(lambda: chat.approve(pending.id)).startswith("StorageError('This Mentor was used before")
        assert chat.approve(pending.id).text == "Paid y."
    assert payments.references() == ["x", "y"]


def test_erasing_raises_for_as_long_as_a_reader_keeps_a_copy(tmp_path):
    path = tmp_path / "app.db"
    with build(path, Payments(tmp_path / "payments")) as mentor, connect(str(path)) as reader:
        mentor.chat(SAM).send("tip confidential")
        reader.execute("BEGIN").execute("SELECT * FROM mentorgraph_calls").fetchall()
        with pytest.raises(StorageError, match=r"still in the files.*Try again"):
            mentor.erase_user(SAM)
        reader.execute("COMMIT")
        mentor.erase_user(SAM)
        assert not [file.name for file in tmp_path.glob("app.db*") if b"confidential" in file.read_bytes()]


@pytest.fixture(scope="module")
def server():
    found = sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"))
    if not (found and os.environ.get("MENTORGRAPH_TEST_POSTGRES")):
        pytest.skip("PostgreSQL: restarts need MENTORGRAPH_TEST_POSTGRES, and a server in /usr/lib/postgresql")
    with tempfile.TemporaryDirectory() as home:
        server = Server(found[-1].parent, Path(home))
        server.start()
        yield server
        server.stop()


def shown(error, caplog):
    return "".join(traceback.format_exception(error)) + repr(error) + caplog.text


def test_the_same_mentor_works_again_after_postgresql_restarts(server, tmp_path, do, caplog, monkeypatch):
    caplog.set_level(logging.DEBUG)
    with closing(Site(server.url, tmp_path)) as site:
        chat = site.mentor.chat(SAM)
        pending = chat.send("pay x").pending
        server.stop()
        for attempt in (lambda: do(chat.approve, pending.id), lambda: build(server.url, site.payments)):
            with pytest.raises(StorageError, match="PostgreSQL") as raised:
                attempt()
            assert PASSWORD not in shown(raised.value, caplog)
        assert site.payments.made() == []
        server.start()
        assert do(chat.approve, pending.id).text == "Paid x."


def test_a_restart_during_a_write_loses_nothing(server, tmp_path, monkeypatch):
    monkeypatch.setattr("mentorgraph.storage.postgres.WAIT_SECONDS", 10)
    starting = threading.Timer(0.2, server.start)
    payments = Payments(tmp_path / "payments", lambda at: at == "after the write" and (server.stop(), starting.start()))
    with build(server.url, payments) as mentor:
        assert outcomes(mentor.chat(SAM).send("tip x")) == [("tip", "done")]
    starting.join()


def test_an_outage_during_a_write_loses_no_outcome_and_leaves_the_thread_free(server, tmp_path):
    payments = Payments(tmp_path / "payments", lambda at: at == "after the write" and server.stop())
    with build(server.url, payments) as mentor:
        chat = mentor.chat(SAM)
        with pytest.raises(StorageError) as raised:
            chat.send("tip x")
        assert outcomes(raised.value) == [("tip", "done")]
        server.start()
        eventually(lambda: mentor.audit(thread_id=chat.thread_id, outcome="done"))
        assert outcomes(chat.send("Hello?")) == [("tip", "done")]


@pytest.mark.parametrize("moment", ["between runs", "at the request", "after the write"])
def test_a_frozen_postgresql_raises_and_works_again_once_it_thaws(server, tmp_path, moment):
    def freeze_at(reached):
        if reached in moments:
            moments.clear()
            server.freeze()

    moments = [moment]
    payments = Payments(tmp_path / "payments", freeze_at)
    with build(server.url, payments) as mentor, ThreadPoolExecutor(1) as pool:
        chat = mentor.chat(SAM)
        try:
            freeze_at("between runs")
            assert isinstance(pool.submit(chat.send, "tip x").exception(30), StorageError)
        finally:
            server.thaw()
        assert workers.once_free(chat.send, "tip y").text == "Paid y."
    assert payments.references() == (["x", "y"] if moment == "after the write" else ["y"])


def test_a_freeze_inside_a_transaction_is_waited_for_once(server, monkeypatch):
    monkeypatch.setattr("mentorgraph.storage.postgres_pool._GRACE_SECONDS", 0.01)
    with closing(open_database(server.url)) as database:
        try:
            with pytest.raises(StorageError, match="not answered"), database.connect(transaction=True):
                server.freeze()
            requests = database._pool.get_stats()["requests_num"]
            with pytest.raises(StorageError, match="not answered"):
                database.time()
            assert database._pool.get_stats()["requests_num"] == requests
        finally:
            server.thaw()


def test_only_a_slow_statement_may_outlast_the_wait(postgres_url, monkeypatch):
    monkeypatch.setattr("mentorgraph.storage.postgres.WAIT_SECONDS", 0.5)
    with closing(open_database(postgres_url)) as database:
        with database.connect(slow=True) as execute:
            assert execute("SELECT 1 FROM pg_sleep(0.7)") == [(1,)]
        with pytest.raises(StorageError, match="not answered"):
            database.run("SELECT 2 FROM pg_sleep(0.7)")
        assert database.run("SELECT 3") == [(3,)]


@pytest.mark.parametrize("data", ["empty", "old"])
def test_workers_start_and_run_behind_pgbouncer_in_transaction_mode(server, tmp_path, monkeypatch, data):
    def work(number):
        with build(url, payments) as mentor:
            for turn in range(3):
                chat = mentor.chat(SAM, f"t{number}")
                assert chat.approve(chat.send(f"pay p{number}{turn}").pending.id).text == f"Paid p{number}{turn}."

    if not (program := shutil.which("pgbouncer") or shutil.which("/usr/sbin/pgbouncer")):
        pytest.skip("PgBouncer: install pgbouncer")
    monkeypatch.setattr("mentorgraph.storage.postgres.WAIT_SECONDS", 10)
    payments = Payments(tmp_path / "payments")
    with connect(server.url) as connection:
        connection.execute(f"CREATE DATABASE {data}")
    with server.pooled(program, data) as url, ThreadPoolExecutor(4) as pool:
        if data == "old":
            restore(url, 1)
        list(pool.map(work, range(4)))
        with connect(url) as other:
            leftovers = (
                "SELECT name FROM pg_settings WHERE source = 'session' AND name <> 'application_name' "
                "UNION SELECT name FROM pg_prepared_statements "
                "UNION SELECT locktype FROM pg_locks WHERE locktype = 'advisory'"
            )
            assert [other.execute(leftovers).fetchall() for _ in range(2)] == [[], []]
    assert len(set(payments.references())) == len(payments.made()) == 12


def test_a_role_that_cannot_migrate_is_told_so_and_keeps_its_rights_after_the_owner_has(server):
    with connect(server.url) as connection:
        connection.execute("CREATE SCHEMA kept; CREATE ROLE \"Work's\" LOGIN PASSWORD 'plain1'")
        owner = restore(f"{server.url}?options=-csearch_path%3Dkept", 1)
        connection.execute(
            'GRANT USAGE ON SCHEMA kept TO "Work\'s"; '
            'GRANT SELECT, INSERT, UPDATE, DELETE ON ALL TABLES IN SCHEMA kept TO "Work\'s"'
        )
    worker = owner.replace(f"app:{PASSWORD}", "Work%27s:plain1")
    with pytest.raises(StorageError, match="a connection that may alter its tables"):
        open_database(worker)
    open_database(owner).close()
    with make_format.build(ScriptedModel(["Hello."]), worker, []) as mentor, connect(worker) as connection:
        assert mentor.chat(SAM).send("Hi").text == "Hello."
        connection.execute("DELETE FROM mentorgraph_usage WHERE day < (SELECT day FROM mentorgraph_clock)")


def test_a_worker_needs_no_right_to_create_tables_that_exist(server, tmp_path):
    payments = Payments(tmp_path / "payments")
    build(server.url, payments).close()
    with connect(server.url) as connection:
        connection.execute(
            "REVOKE CREATE ON SCHEMA public FROM PUBLIC; CREATE ROLE plain LOGIN PASSWORD 'plain1'; "
            "GRANT SELECT, INSERT, UPDATE, DELETE ON ALL TABLES IN SCHEMA public TO plain"
        )
    with build(server.url.replace(f"app:{PASSWORD}", "plain:plain1"), payments) as mentor:
        assert mentor.chat(SAM).send("tip x").text == "Paid x."


@pytest.mark.parametrize(
    "password",
    ["hunter2swordfis", "hunter2@swordfish", "hunter2/swordfish", "hunter2%swordfish", "hunter2%ffswordfish"],
)
def test_a_wrong_or_badly_encoded_password_is_not_shown(server, tmp_path, caplog, password):
    caplog.set_level(logging.DEBUG)
    url, payments = server.url.replace(PASSWORD, password), Payments(tmp_path / "payments")
    with pytest.raises(MentorError, match="password") as raised:
        build(url, payments)
    assert not [part for part in ("hunter2", "swordfis") if part in shown(raised.value, caplog)]


@pytest.mark.parametrize(
    "location",
    [
        f"postgresql+psycopg://app:{PASSWORD}@localhost/app",
        f"host=localhost password={PASSWORD}",
        f"app:{PASSWORD}@localhost/app",
        f" postgresql://app:{PASSWORD}@localhost/app",
        Path(f"postgresql://app:{PASSWORD}@localhost/app"),
    ],
)
def test_a_connection_string_in_another_form_is_neither_shown_nor_made_a_file(tmp_path, monkeypatch, caplog, location):
    payments = Payments(tmp_path / "payments")
    monkeypatch.chdir(tmp_path)
    with pytest.raises(DefinitionError, match="postgresql://") as raised:
        build(location, payments)
    assert PASSWORD not in shown(raised.value, caplog)
    assert os.listdir() == ["payments"]
