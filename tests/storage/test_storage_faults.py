"""A database that is down, locked, full or read-only, and a password that must not show."""

import logging
import os
import shutil
import socket
import subprocess
import tempfile
import threading
import traceback
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

import pytest
from bank import FAY, SAM, Payments, build
from support import workers
from support.desk import outcomes
from support.sql import connect
from support.workers import Site

from mentorgraph import DefinitionError, MentorError, StorageError
from mentorgraph.cli import main

site = workers.site

PASSWORD = "hunter2swordfish"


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


def test_a_disk_that_fills_during_a_write_leaves_it_unknown(site, caplog):
    with ExitStack() as faults, pytest.raises(StorageError, match="full"):
        site.payments.at = lambda moment: moment == "after the write" and faults.enter_context(full(site))
        site.chat().send("tip x")
    assert "ended as done, which could not be stored" in caplog.text
    assert outcomes(site.chat().send("Hello?")) == [("tip", "unknown")]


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


class Server:
    """A PostgreSQL of this module's own, which asks for a password and may be stopped."""

    def __init__(self, programs, home):
        self._programs, self._home = programs, home
        self._user = "postgres" if os.geteuid() == 0 else None
        (home / "password").write_text(PASSWORD)
        if self._user:
            shutil.chown(home, self._user)
        with socket.create_server(("127.0.0.1", 0)) as probe:
            self.port = probe.getsockname()[1]
        self.url = f"postgresql://app:{PASSWORD}@127.0.0.1:{self.port}/postgres"
        self._run("initdb", "-U", "app", "-A", "scram-sha-256", "--pwfile", "password", "--no-sync")

    def _run(self, program, *args):
        command = [self._programs / program, "-D", "data", *args]
        subprocess.run(command, cwd=self._home, user=self._user, check=True, stdout=subprocess.DEVNULL)

    def start(self):
        self._run("pg_ctl", "-w", "-l", "log", "-o", f"-p {self.port} -h 127.0.0.1 -k '' -F", "start")

    def stop(self):
        self._run("pg_ctl", "-w", "-m", "immediate", "stop")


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


def test_an_outage_during_a_write_leaves_it_unknown_and_the_thread_free(server, tmp_path):
    payments = Payments(tmp_path / "payments", lambda at: at == "after the write" and server.stop())
    with build(server.url, payments) as mentor:
        chat = mentor.chat(SAM)
        with pytest.raises(StorageError):
            chat.send("tip x")
        server.start()
        assert outcomes(chat.send("Hello?")) == [("tip", "unknown")]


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
