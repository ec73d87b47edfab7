"""What is stored: its version, and that it is only data."""

from pathlib import Path

import ormsgpack
import pytest
from fixtures.make_format import FAY, SAM, build
from support.desk import outcomes
from support.sql import connect, everything

from mentorgraph import StorageError, User
from mentorgraph.cli import main
from mentorgraph.storage.database import FORMAT
from mentorgraph.testing import ScriptedModel, call, route


def restore(version, path):
    with connect(str(path)) as connection:
        connection.executescript((Path(__file__).parents[1] / f"fixtures/format-{version}.sql").read_text("utf-8"))
    return str(path)


@pytest.mark.parametrize("version", [1])
def test_a_database_of_every_format_opens_and_its_confirmations_finish(tmp_path, version, do):
    model, ran = ScriptedModel(["A-2 has left.", "A-3 is refunded."]), []
    with build(model, restore(version, tmp_path / "app.db"), ran) as mentor:
        chat = mentor.chat(SAM, "own")
        assert outcomes(do(chat.approve, chat.pending.id)) == [("ship", "done")]
        assert [message.text for message in chat.history()] == [
            "Ship A-1",
            "A-1 has left.",
            "Ship A-2",
            "A-2 has left.",
        ]

        [request] = mentor.approvals(FAY)
        assert (request.message, request.verdict.reason) == ("Refund A-3", "It arrived broken.")
        assert do(mentor.approve, FAY, request.id) == "done"
        assert mentor.chat(SAM, "second").history()[-1].text == "A-3 is refunded."
        assert [(record.outcome, record.decided_by) for record in mentor.audit()] == [
            ("done", user) for user in (SAM, SAM, FAY)
        ]
    assert ran == [("ship", "A-2"), ("refund", "A-3")]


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
