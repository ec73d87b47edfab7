"""What is stored: that every release's data opens whole, and that it is only data."""

import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from types import SimpleNamespace

import ormsgpack
import pytest
from fixtures.make_format import FAY, SAM, build
from support.desk import outcomes
from support.sql import connect, everything, restore

from mentorgraph import StorageError, User
from mentorgraph.cli import main
from mentorgraph.storage import migrations
from mentorgraph.storage.database import FORMAT
from mentorgraph.storage.opening import open_database
from mentorgraph.testing import ScriptedModel, call, route


@pytest.fixture
def old(database):
    return restore(database, 1)


@pytest.fixture(params=range(1, FORMAT + 1))
def released(database, request):
    return restore(database, request.param)


def texts(chat):
    return [message.text for message in chat.history()]


def test_old_threads_and_their_audit_open_whole(released):
    with build(ScriptedModel(["Hello."]), released, []) as mentor:
        assert len(mentor.threads(SAM)) == 6
        done, edited, rejected, denied = mentor.audit(thread_id="finished")
        assert (done.outcome, done.args, done.requester, done.decided_by) == ("done", {"order": "A-1"}, SAM, SAM)
        assert (edited.outcome, edited.args, edited.original_args) == ("done", {"order": "B-2"}, {"order": "B-1"})
        assert (rejected.outcome, rejected.reason) == ("rejected", "Not yet")
        assert (denied.verdict.approved, denied.verdict.reason) == (False, "It is too late.")
        chat = mentor.chat(SAM, "finished")
        assert chat.send("Hi").calls == []
        assert texts(chat) == [
            *("Ship A-1", "A-1 has left.", "Ship B-1", "B-2 has left.", "Ship C-1", "C-1 stays."),
            *("Refund D-1", "No refund for D-1.", "Hi", "Hello."),
        ]


def test_old_confirmations_finish(released, do):
    model, ran = ScriptedModel(["It has left.", "A-3 is refunded."]), []
    with build(model, released, ran) as mentor:
        chat = mentor.chat(SAM, "waiting")
        assert outcomes(do(chat.approve, chat.pending.id)) == [("ship", "done")]
        assert texts(chat) == ["Ship É-2", "It has left."]

        [request] = mentor.approvals(FAY)
        assert (request.message, request.verdict.reason) == ("Refund A-3", "It arrived broken.")
        assert do(mentor.approve, FAY, request.id) == "done"
        assert texts(mentor.chat(SAM, "second person")) == ["Refund A-3", "A-3 is refunded."]
        assert [record.decided_by for record in mentor.audit(thread_id="second person")] == [FAY]
    assert ran == [("ship", "É-2\0"), ("refund", "A-3")]


def test_an_old_message_with_several_writes_asks_for_each(released):
    ran = []
    with build(ScriptedModel(["All three have left."]), released, ran) as mentor:
        chat = mentor.chat(SAM, "several")
        for approved in (1, 2, 3):
            reply = chat.approve(chat.pending.id)
            assert ran == [("ship", f"S-{number + 1}") for number in range(approved)]
        assert reply.text == "All three have left."
        assert [record.outcome for record in mentor.audit(thread_id="several")] == ["done"] * 3


def test_old_writes_of_unknown_outcome_never_run_again_and_can_be_resolved(released):
    ran = []
    with build(ScriptedModel(["Hello."] * 2), released, ran) as mentor:
        unknown = mentor.audit(outcome="unknown")
        assert [record.thread_id for record in unknown] == ["unknown", "dead worker"]
        assert outcomes(mentor.chat(SAM, "dead worker").send("Hi")) == [("ship", "unknown")]
        assert [mentor.resolve(record.id, "done", by=FAY).outcome for record in unknown] == ["done", "done"]
    assert ran == []


def test_the_new_columns_are_filled_from_each_old_record(old, monkeypatch):
    monkeypatch.setattr(migrations, "_PAGE", 4)
    with connect(old) as connection:
        odd = """replace(details, '"turn_id":"', '"turn_id":"\\u0000\\ud800')"""
        connection.execute(f"UPDATE mentorgraph_calls SET details = {odd} WHERE thread_id = 'unknown'")
    with closing(open_database(old)) as database:
        rows = database.run(
            "SELECT thread_id, turn_id, batch, approvers, running_until, details FROM mentorgraph_calls"
        )
    assert len({row[1] for row in rows}) == len(rows) == 9
    for thread_id, turn_id, batch, approvers, running_until, details in rows:
        assert f'"message_key":"{batch}"' in details
        assert f'"turn_id":"{turn_id}"' in details or (thread_id, len(turn_id)) == ("unknown", 64)
        assert approvers == ('[["Finance"]]' if thread_id == "second person" else "")
        assert running_until == (1 if thread_id == "dead worker" else 0)


def test_new_tables_are_the_same_as_migrated_ones(tmp_path):
    def tables(path):
        with closing(open_database(path)) as database:
            return sorted(database.run("SELECT name, sql FROM sqlite_master WHERE name LIKE 'mentorgraph%'"))

    assert tables(tmp_path / "new.db") == tables(restore(str(tmp_path / "old.db"), 1))


def test_workers_may_start_together_on_old_data(old):
    together = threading.Barrier(6)

    def start(_):
        together.wait()
        with build(ScriptedModel(), old, []) as mentor:
            return len(mentor.audit()), len(mentor.approvals(FAY))

    with ThreadPoolExecutor(6) as pool:
        assert list(pool.map(start, range(6))) == [(9, 1)] * 6


def test_a_migration_that_fails_changes_nothing(old):
    with connect(old) as connection:
        connection.execute("CREATE TABLE mentorgraph_usage (in_the_way INTEGER)")
    before = everything(old)
    with pytest.raises(StorageError, match=rf"from format 1 to {FORMAT}, and is unchanged.*already exists"):
        build(ScriptedModel(), old, [])
    assert everything(old) == before


def test_the_record_command_does_not_migrate(old, capsys, tmp_path, monkeypatch):
    before = everything(old)
    monkeypatch.setitem(sys.modules, "shop", SimpleNamespace(mentor=build(ScriptedModel(), None, [])))
    assert main(["record", "shop:mentor", "finished", str(tmp_path / "r.json"), "--database", old]) == 1
    assert "Start your app once" in capsys.readouterr().err and everything(old) == before


def test_the_audit_command_reads_an_old_database_and_does_not_migrate_it(old, capsys):
    def printed(*options):
        assert main(["audit", old, "--json", *options]) == 0
        return capsys.readouterr().out.splitlines()

    before, whole, unknown = everything(old), printed(), printed("--outcome", "unknown")
    assert everything(old) == before and len(whole) > len(unknown) > 0
    build(ScriptedModel(), old, []).close()
    assert (printed(), printed("--outcome", "unknown")) == (whole, unknown)


@pytest.mark.parametrize(
    "statement",
    [
        "INSERT INTO mentorgraph_threads AS t VALUES ('new', '', '', '', 0, 0, 1, '0123456789abcdef', 9)",
        "INSERT INTO mentorgraph_threads AS t VALUES ('waiting', '', '', '', 0, 0, 1, '0123456789abcdef', 9) "
        "ON CONFLICT (id) DO UPDATE SET lease = excluded.lease",
        "UPDATE mentorgraph_threads SET lease_until = 9 WHERE id = 'dead worker'",
    ],
    ids=["a new thread", "an old thread", "a run under way"],
)
def test_the_leases_of_a_running_0_1_worker_are_refused(old, statement):
    with closing(open_database(old)) as database, pytest.raises(StorageError, match=r"newer format\. Upgrade"):
        database.run(statement)


def test_a_running_worker_stops_when_the_format_moves_on(database):
    def migrate_meanwhile(_):
        with connect(database) as connection:
            connection.execute("UPDATE mentorgraph_format SET version = version + 1")
        return call("ship", order="A-2")

    ran = []
    model = ScriptedModel([route("Orders"), call("ship", order="A-1"), route("Orders"), migrate_meanwhile])
    with build(model, database, ran) as mentor:
        chat = mentor.chat(SAM)
        pending = chat.send("Ship A-1").pending
        for attempt in (lambda: mentor.chat(SAM).send("Ship A-2"), lambda: chat.approve(pending.id)):
            with pytest.raises(StorageError, match=rf"format {FORMAT + 1}.*Upgrade"):
                attempt()
        assert ran == [] and len(mentor.audit()) == 1


def test_a_newer_format_is_refused_and_left_alone(database, capsys):
    build(ScriptedModel(), database, []).close()
    with connect(database) as connection:
        connection.execute("UPDATE mentorgraph_format SET version = version + 1")
    before = everything(database)
    with pytest.raises(StorageError, match=rf"format {FORMAT + 1}.*Upgrade"):
        build(ScriptedModel(), database, [])
    assert main(["audit", database]) == 1 and "Upgrade" in capsys.readouterr().err
    assert everything(database) == before


def test_no_class_of_ours_and_no_users_data_is_stored(database):
    model = ScriptedModel([route("Orders"), call("ship", order="A-1"), "Gone."])
    with build(model, database, []) as mentor:
        chat = mentor.chat(User("sam", {"Agents"}, data={"token": "private"}))
        chat.approve(chat.send("Ship it").pending.id)
    stored = everything(database)
    assert "Ship it" in stored and "mentorgraph." not in stored and "private" not in stored


def test_a_tampered_checkpoint_runs_no_code(database, tmp_path):
    with build(ScriptedModel(["Hello."]), database, []) as mentor:
        mentor.chat(SAM, "t").send("Hi")
    # LangGraph's extension type 0 names a module, a callable and its argument.
    named = ormsgpack.packb(ormsgpack.Ext(0, ormsgpack.packb(["os", "mkdir", str(tmp_path / "made")])))
    change = "UPDATE checkpoint_writes SET blob = %s" if "://" in database else "UPDATE writes SET value = ?"
    with connect(database) as connection:
        assert connection.execute(f"{change} WHERE channel = 'messages'", [named]).rowcount
    with build(ScriptedModel(), database, []) as mentor:
        assert list(mentor.graph.checkpointer.list({"configurable": {"thread_id": "t"}}))
    assert not (tmp_path / "made").exists()
