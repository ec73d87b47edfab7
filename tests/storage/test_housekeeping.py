"""Listing, deleting and pruning threads, and erasing a user."""

from datetime import timedelta
from pathlib import Path

import pytest
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import Command
from support import refunds
from support.desk import THREAD, outcomes
from support.refunds import FAY, OPS, SAM, SOUTHERN_SAM, pass_time
from support.sql import everything

from mentorgraph import AccessDenied, InvalidInput, StaleConfirmation, ThreadBusy, User

app = refunds.app


def ids(threads):
    return [thread.id for thread in threads]


def test_a_users_threads_are_listed_with_the_last_used_first(app, do):
    for text, user, thread_id in [("First", SAM, "a"), ("Second", SAM, "b"), ("Again", SAM, "a")]:
        app.say(text, user=user, thread_id=thread_id)
    app.say(user=SOUTHERN_SAM, thread_id="south")
    app.say(user=None, thread_id="anonymous")
    with pytest.raises(StaleConfirmation):
        app.chat(thread_id="never used").approve("nothing")
    assert [(thread.id, thread.title) for thread in do(app.mentor.threads, SAM)] == [("a", "First"), ("b", "Second")]
    assert do(app.mentor.threads, None) == []


def test_a_deleted_thread_leaves_only_its_audit_records(app, do):
    app.pay()
    app.say("A secret")
    app.say(thread_id="kept")
    before = app.mentor.audit()
    do(app.mentor.delete_thread, "t")
    do(app.mentor.delete_thread, "t")
    assert app.chat().history() == [] and ids(app.mentor.threads(SAM)) == ["kept"]
    assert app.mentor.audit() == before
    assert not any(text in everything(app.database) for text in ("A secret", "my customer", "Paid 900"))


def test_whoever_next_uses_a_deleted_threads_id_hears_nothing_of_it(app):
    [unknown] = app.pay(note="break").calls
    app.ask()
    app.mentor.delete_thread("t")
    app.mentor.resolve(unknown.id, "done", by=OPS)
    assert app.say(user=SOUTHERN_SAM).calls == []
    assert len(app.model.requests[-1].messages) == 2


REMOVALS = {
    "delete": lambda mentor: mentor.delete_thread("t"),
    "erase": lambda mentor: mentor.erase_user(SAM),
    "prune": lambda mentor: mentor.prune(timedelta()),
}


@pytest.mark.parametrize("remove", REMOVALS)
def test_no_removal_makes_an_old_approval_usable_again(app, remove):
    pending, graph = app.ask("pay"), app.mentor.graph
    paused = graph.get_state(THREAD).values
    app.model.add("Done.")
    app.chat().approve(pending.id)
    REMOVALS[remove](app.mentor)
    assert app.mentor.threads(SAM) == []
    with pytest.raises(StaleConfirmation):
        app.chat().approve(pending.id)

    # Even with the old transcript put back, as from a backup.
    app.model.add("Done before.")
    assert "__interrupt__" not in graph.invoke(Command(update=paused, goto="gate"), THREAD, context={"user": SAM})
    assert len(app.paid) == 1


@pytest.mark.parametrize("remove", ["delete", "erase"])
def test_a_removed_threads_request_leaves_the_inbox(app, remove):
    pending = app.ask()
    REMOVALS[remove](app.mentor)
    assert app.mentor.approvals(FAY) == [] and app.outcomes() == ["rejected"]
    with pytest.raises(StaleConfirmation):
        app.mentor.approve(FAY, pending.id)


def test_a_running_thread_is_not_removed(app):
    def meanwhile(request):
        for remove in ("delete", "erase"):
            with pytest.raises(ThreadBusy):
                REMOVALS[remove](app.mentor)
        return f"Pruned {app.mentor.prune(timedelta())}."

    app.model.add(meanwhile)
    assert app.chat().send("Hi").text == "Pruned 0."


def test_pruning_spares_what_is_recent_or_pending(app, do):
    app.pay(thread_id="old")
    app.say(user=None, thread_id="anonymous")
    own, second = app.ask("pay", thread_id="own"), app.ask(thread_id="second")
    pass_time(app.database, days=2)
    app.say(thread_id="recent")
    assert do(app.mentor.prune, timedelta(days=1)) == 2
    assert ids(app.mentor.threads(SAM)) == ["recent", "second", "own"]
    assert ids(app.mentor.approvals(FAY)) == [second.id]
    app.model.add("Done.")
    assert outcomes(app.chat(thread_id="own").approve(own.id)) == [("pay", "done")]
    pass_time(app.database, days=2)
    assert app.mentor.prune(timedelta(days=3)) == 1
    assert app.outcomes() == ["done", "done", "expired"]


@pytest.mark.slow
def test_erasing_a_requester_blanks_them_and_nobody_else(app, do):
    app.pay(user=SOUTHERN_SAM, thread_id="south", amount=1)
    pending = app.ask("pay", note="first note")
    app.model.add("Done.")
    app.chat().approve(pending.id, {"amount": 2, "note": "second note"})
    app.mentor.delete_thread("t")
    pending = app.ask(thread_id="sams-thread", note="third note")
    app.model.add("No.")
    app.mentor.reject(FAY, pending.id, reason="Sam Stone again")
    namesake = app.mentor.audit()[0]
    assert "Sam Stone" in everything(app.database)

    do(app.mentor.erase_user, SAM)
    kept, edited, rejected = app.mentor.audit()
    assert kept == namesake and ids(app.mentor.threads(SOUTHERN_SAM)) == ["south"]
    assert (edited.requester.id, edited.decided_by.id, edited.args, edited.original_args) == (
        *["[erased]"] * 2,
        {},
        None,
    )
    assert (rejected.action, rejected.outcome, rejected.decided_by) == ("refund", "rejected", FAY)
    assert app.mentor.audit(user=SAM) == [] and len(app.mentor.audit(tenant="north")) == 2
    stored = everything(app.database)
    if "://" not in app.database:
        path = Path(app.database)
        stored = b"".join(file.read_bytes() for file in path.parent.glob(f"{path.name}*")).decode("latin-1")
    assert not [text for text in ("Sam Stone", "first note", "second note", "third note", "sams-") if text in stored]


def test_erasing_an_approver_or_operator_keeps_the_requesters_record(app):
    pending = app.ask(note="break")
    app.model.add("Unsure.")
    assert app.mentor.approve(FAY, pending.id) == "unknown"
    app.mentor.resolve(app.mentor.audit()[0].id, "done", by=OPS)
    app.mentor.erase_user(FAY)
    app.mentor.erase_user(OPS)
    [record] = app.mentor.audit()
    assert (record.requester, record.args["amount"]) == (SAM, 900)
    assert record.decided_by == record.resolved_by == User("[erased]", tenant="north")
    assert outcomes(app.say()) == [("refund", "done")]
    assert not [name for name in ("Fay Field", "Olga Otter") if name in everything(app.database)]


def test_any_id_can_be_erased(app):
    user = User('Zoë "100%" \\_😀', {"Agents"})
    app.pay(user=user)
    app.mentor.erase_user(user)
    assert app.mentor.audit()[0].requester == User("[erased]")


def test_the_hosts_checkpoints_are_deleted_even_if_the_ledger_has_forgotten_them(app):
    saver = InMemorySaver()
    app.mentor = app.build(checkpointer=saver, database=":memory:")
    app.say()
    restarted = app.build(checkpointer=saver)
    with pytest.raises(AccessDenied):
        restarted.chat(FAY, "t").history()
    restarted.delete_thread("t")
    assert saver.get_tuple(THREAD) is None


def test_a_bad_argument_removes_nothing(app):
    app.say()
    mentor = app.mentor
    for method, argument in [
        (mentor.prune, 90),
        (mentor.prune, timedelta(days=-1)),
        (mentor.erase_user, "sam"),
        (mentor.erase_user, None),
        (mentor.delete_thread, None),
        (mentor.threads, "sam"),
    ]:
        with pytest.raises(InvalidInput):
            method(argument)
    assert mentor.prune(timedelta.max) == 0 and ids(mentor.threads(SAM)) == ["t"]
