"""The audit trail, its command, and the settling of unknown outcomes."""

import json
import sqlite3
import subprocess
import sys
from contextlib import closing

import pytest
from support import refunds
from support.desk import outcomes
from support.refunds import FAY, OPS, SAM, SOUTHERN_SAM

from mentorgraph import AccessDenied, InvalidInput, Member, User, action, team
from mentorgraph.cli import main
from mentorgraph.testing import call

app = refunds.app


def test_a_record_names_both_people_and_the_times(app, do):
    pending = app.ask()
    assert app.outcomes() == ["pending"]
    app.model.add("Done.")
    app.mentor.approve(FAY, pending.id)
    [record] = do(app.build().audit)
    assert (record.thread_id, record.action, record.args["amount"], record.outcome) == ("t", "refund", 900, "done")
    assert (record.requester, record.decided_by, record.original_args) == (SAM, FAY, None)
    assert record.created_at <= record.decided_at <= record.finished_at
    assert record.created_at.utcoffset().total_seconds() == 0


def test_an_edit_keeps_the_arguments_from_before(app):
    pending = app.ask("pay")
    app.model.add("Done.")
    app.chat().approve(pending.id, {"amount": 5})
    [record] = app.mentor.audit()
    assert (record.original_args["amount"], record.args["amount"]) == (900, 5)


@pytest.mark.slow
def test_every_write_and_refusal_is_there_but_no_plain_read(app):
    @action(read_only=True)
    def look():
        """Look."""

    @action(read_only=True, required_roles=["Spies"])
    def peek():
        """Peek."""

    @action(requires_confirmation=False)
    def note():
        """Note."""

    app.model.add([call("look"), call("peek"), call("note"), call("made_up")], "Done.")
    app.build(actions=[look, peek, note]).chat(None).send("Go")
    app.model.add([call("pay", amount=-1), call("pay", amount="lots")], "No.")
    app.chat().send("Pay")
    app.pay(note="break")
    pending = app.ask("pay")
    app.model.add("Fine.")
    app.chat().reject(pending.id, "Not now")
    app.ask("pay")
    app.say()
    assert [(r.action, r.outcome, r.reason) for r in app.mentor.audit()] == [
        ("peek", "refused", "roles"),
        ("note", "done", None),
        ("made_up", "invalid", "no_such_action"),
        ("pay", "refused", "An amount must be positive."),
        ("pay", "invalid", "arguments"),
        ("pay", "unknown", "exception"),
        ("pay", "rejected", "Not now"),
        ("pay", "rejected", "set_aside"),
    ]


@pytest.mark.slow
def test_each_filter_narrows_and_pages_cover_all(app):
    app.pay(amount=1)
    app.pay(amount=2, user=SOUTHERN_SAM, thread_id="south")
    app.pay(amount=3, user=User("kim", {"Agents"}), thread_id="kim", note="break")
    app.ask(amount=4)

    def amounts(**filters):
        return [record.args["amount"] for record in app.mentor.audit(**filters)]

    first, second, third, last = app.mentor.audit()
    assert amounts(thread_id="t") == amounts(user=SAM) == amounts(tenant="north") == [1, 4]
    assert amounts(user="sam") == [1, 2, 4] and amounts(user=User("kim")) == amounts(outcome="unknown") == [3]
    assert amounts(action="refund") == amounts(outcome="pending") == [4]
    assert amounts(since=second.created_at, until=last.created_at) == [2, 3]
    assert amounts(user="sam", outcome="done", after=first.id) == [2]
    assert [amounts(limit=3), amounts(limit=3, after=third.id), amounts(after=last.id)] == [[1, 2, 3], [4], []]
    assert amounts(action="' OR 1=1 -- ?%") == []


def test_a_bad_filter_is_refused_by_name(app):
    bad = {"limit": 0, "outcome": "Done", "since": "yesterday", "after": "nothing", "tenant": 5, "thread_id": "\0"}
    for name, value in bad.items():
        with pytest.raises(InvalidInput, match=name):
            app.mentor.audit(**{name: value})


def test_a_review_is_on_record_until_its_requester_is_erased(app):
    @team(description="Reviews")
    class Review:
        clerk = Member("Look.")
        lead = Member("Decide.")

    @action(reviewed_by="Review")
    def wire():
        """Wire."""

    app.model.add(call("wire"), "Sam seems honest.", call("give_verdict", approved=False, reason="Risky"), "No.")
    app.build(actions=[wire], toolbox=[Review]).chat(SAM).send("Wire it")
    [record] = app.mentor.audit()
    assert (record.outcome, record.verdict.approved, record.verdict.reason) == ("refused", False, "Risky")
    assert record.verdict.remarks[0].text == "Sam seems honest."
    app.mentor.erase_user(SAM)
    assert app.mentor.audit()[0].verdict is None


@pytest.mark.parametrize(("outcome", "told"), [("done", "did take effect"), ("failed", "did not take effect")])
def test_an_operator_settles_an_unknown_and_the_next_run_hears_of_it_once(app, do, outcome, told):
    [unknown] = app.pay(note="break").calls
    record = do(app.build().resolve, unknown.id, outcome, by=OPS)
    assert (record.outcome, record.resolved_by, record.decided_by) == (outcome, OPS, SAM)
    assert app.mentor.audit() == [record]
    assert outcomes(app.say()) == [("pay", outcome)]
    assert told in app.seen() and "Outcome unknown" not in app.seen()
    assert app.say().calls == [] and len(app.paid) == 1


@pytest.mark.slow
def test_resolving_leaves_a_later_confirmation_as_it_was(app):
    [unknown] = app.pay(note="break").calls
    pending = app.ask("pay", amount=1)
    app.mentor.resolve(unknown.id, "done", by=OPS)
    app.model.add("Done.")
    assert [(c.args["amount"], c.outcome) for c in app.chat().approve(pending.id).calls] == [(900, "done"), (1, "done")]
    assert len(app.paid) == 2


def test_only_an_unknown_is_resolved_and_only_once(app):
    [done], [unknown] = app.pay().calls, app.pay(note="break").calls
    with pytest.raises(AccessDenied):
        app.mentor.resolve(unknown.id, "done", by=None)
    with pytest.raises(InvalidInput, match="pending"):
        app.mentor.resolve(unknown.id, "pending", by=OPS)
    app.mentor.resolve(unknown.id, "done", by=OPS)
    for id in (done.id, unknown.id, "nothing"):
        with pytest.raises(InvalidInput, match="Only an unknown"):
            app.mentor.resolve(id, "failed", by=OPS)
    assert app.outcomes() == ["done", "done"]


def test_the_command_prints_a_table_in_which_text_stays_text(app, capsys):
    app.pay(note="\x1b[2J\x9b\nforged line")
    app.model.add(call("x\nforged line"), "No.")
    app.chat().send("Go")
    assert main(["audit", app.database]) == 0
    heading, paid, _ = (printed := capsys.readouterr().out).splitlines()
    assert paid[heading.index("ACTION") :].split()[:4] == ["pay", "done", "north/sam", "north/sam"]
    assert "\x1b" not in printed and "\x9b" not in printed


@pytest.mark.slow
def test_the_command_filters_and_prints_json_lines(app, capsys, monkeypatch):
    app.pay(amount=1)
    app.pay(amount=2, user=SOUTHERN_SAM, thread_id="south")
    app.pay(amount=3)
    monkeypatch.setenv("MENTORGRAPH_DATABASE", app.database)

    def lines(*options):
        assert main(["audit", "--json", *options]) == 0
        return [json.loads(line) for line in capsys.readouterr().out.splitlines()]

    first, second, third = lines("--since", "2020-01-01")
    assert first["requester"] == {"id": "sam", "roles": ["Agents"], "name": "Sam Stone", "tenant": "north"}
    assert lines("--tenant", "north", "--user", "sam", "--action", "pay", "--outcome", "done") == [first, third]
    assert lines("--thread", "south") == lines("--after", first["id"], "--limit", "1") == [second]
    assert lines("--until", second["created_at"]) == [first]


def test_the_command_creates_nothing(database, tmp_path, capsys):
    for _ in range(2):
        assert main(["audit", database]) == 1
        assert "no " in capsys.readouterr().err
    assert list(tmp_path.iterdir()) == []


def test_the_command_leaves_another_programs_file_alone(tmp_path, capsys):
    path = tmp_path / "other.db"
    with closing(sqlite3.connect(path)) as connection:
        connection.execute("CREATE TABLE theirs (x)")
    before = path.read_bytes()
    assert main(["audit", str(path)]) == 1
    assert "no mentorgraph tables" in capsys.readouterr().err
    assert path.read_bytes() == before


@pytest.mark.slow
@pytest.mark.parametrize("database", ["sqlite"], indirect=True)
def test_the_command_stops_quietly_when_its_reader_does(app):
    app.pay()
    script = "import sys, mentorgraph.cli as cli; sys.exit(cli.main())"
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", script, "audit", app.database], **pipes) as process:
        process.stdout.close()
        assert (process.stderr.read(), process.wait()) == (b"", 0)


@pytest.mark.parametrize("name", ["nul\0", "half\ud800", "long" * 5000], ids=["nul", "surrogate", "long"])
def test_any_text_from_a_model_or_user_can_be_recorded(app, name):
    app.model.add([call(name), call("refund", amount=1, note="\0")])
    pending = app.chat().send("Go \0").pending
    app.model.add("No.")
    assert app.mentor.reject(FAY, pending.id, reason="\0") == "rejected"
    assert app.outcomes() == ["invalid", "rejected"]
