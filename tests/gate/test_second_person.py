"""A second person's decisions, and the expiry of confirmations."""

from dataclasses import replace
from datetime import UTC, datetime, timedelta

import pytest
from langchain_core.runnables import RunnableLambda
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph
from support import refunds
from support.desk import APPROVE, THREAD, outcomes, resume, say
from support.refunds import FAY, OPS, SAM, SOUTHERN_FAY, eventually, pass_time

from mentorgraph import (
    AccessDenied,
    ApprovalPending,
    DefinitionError,
    InvalidInput,
    Limits,
    StaleConfirmation,
    User,
)
from mentorgraph.testing import call

app = refunds.app


def test_another_worker_lists_and_approves_and_the_conversation_carries_on(app, do):
    pending, other = app.ask(), app.build()
    [shown] = do(other.approvals, FAY)
    assert shown == pending
    assert (shown.message, shown.args["amount"], shown.requester) == ("Please refund my customer", 900, SAM)

    app.model.add("It is refunded.")
    assert do(other.approve, FAY, shown.id) == "done"
    assert app.paid == [(900, SAM)]
    assert [message.text for message in app.chat().history()] == ["Please refund my customer", "It is refunded."]
    assert other.approvals(FAY) == [] and app.chat().pending is None
    with pytest.raises(StaleConfirmation):
        do(other.approve, FAY, shown.id)
    assert len(app.paid) == 1


def test_a_rejection_and_its_reason_reach_the_model(app, do):
    pending = app.ask()
    app.model.add("Finance said no.")
    assert do(app.mentor.reject, FAY, pending.id, reason="Too much") == "rejected"
    assert "An approver declined" in app.seen() and "Too much" in app.seen()
    assert app.paid == []


def test_the_requester_never_approves_even_with_the_role(app):
    both = replace(SAM, roles={"Agents", "Finance"})
    pending = app.ask(user=both)
    assert app.mentor.approvals(both) == []
    for attempt in (
        lambda: app.mentor.approve(both, pending.id),
        lambda: app.chat(both).approve(pending.id),
        lambda: app.chat(both).approve(pending.id, {"amount": 1}),
        lambda: resume(app.mentor.graph, APPROVE, both),
    ):
        with pytest.raises(AccessDenied, match="second person"):
            attempt()
    assert app.paid == [] and app.chat().pending == pending


def test_another_tenant_or_role_neither_sees_nor_decides(app):
    pending = app.ask()
    for user in (SOUTHERN_FAY, replace(FAY, tenant=None), replace(FAY, roles={"finance"}), OPS):
        assert app.mentor.approvals(user) == []
    for user in (SOUTHERN_FAY, replace(FAY, tenant=None), OPS, None, "fay"):
        for decide in (app.mentor.approve, app.mentor.reject):
            with pytest.raises(AccessDenied):
                decide(user, pending.id)
    assert app.paid == [] and app.mentor.approvals(FAY) == [pending]


def test_an_approver_gets_nothing_else_of_the_thread(app):
    pending, chat = app.ask(), app.chat(FAY)
    for attempt in (chat.history, lambda: chat.pending, lambda: chat.send("Hi"), lambda: chat.approve(pending.id)):
        with pytest.raises(AccessDenied):
            attempt()


def test_the_requesters_own_confirmation_is_not_an_approvers(app):
    pending = app.ask("pay")
    assert app.mentor.approvals(FAY) == [] and app.notified == []
    with pytest.raises(AccessDenied):
        app.mentor.approve(FAY, pending.id)


def test_a_check_adds_roles_and_the_approver_must_satisfy_both_lists(app):
    app.extra_roles = ["Legal"]
    pending, lawyer = app.ask(), replace(FAY, roles={"Legal"})
    assert pending.approver_roles == {"Finance", "Legal"}
    assert app.mentor.approvals(FAY) == app.mentor.approvals(lawyer) == []
    app.model.add("Done.")
    assert app.mentor.approve(replace(FAY, roles={"Finance", "Legal"}), pending.id) == "done"


def test_a_rule_that_has_grown_stricter_asks_again(app):
    pending = app.ask()
    app.extra_roles = ["Legal"]
    assert app.mentor.approve(FAY, pending.id) == "pending"
    assert app.paid == []
    assert app.notified == [pending, app.chat().pending] and app.chat().pending.id != pending.id


def test_the_action_runs_as_the_requester_is_now(app, do):
    pending = app.ask()

    async def find_user(id, tenant):
        return User(id, {"Agents"}, tenant=tenant, data={"fresh": True})

    app.model.add("Done.")
    do(app.build(find_user=find_user).approve, FAY, pending.id)
    assert [(user.id, user.data) for _, user in app.paid] == [("sam", {"fresh": True})]


@pytest.mark.parametrize("now", [None, replace(SAM, roles=())], ids=["gone", "demoted"])
def test_nothing_runs_for_a_requester_who_may_no_longer_ask(app, now):
    pending = app.ask()
    app.directory["sam", "north"] = now
    app.model.add(*["You may not."] * bool(now))
    assert app.mentor.approve(FAY, pending.id) == "refused"
    app.say()
    assert app.paid == [] and "not allowed" in app.seen()


def test_a_faulty_lookup_leaves_the_request_pending(app):
    pending = app.ask()
    with pytest.raises(DefinitionError, match="find_user"):
        app.build(find_user=lambda id, tenant: FAY).approve(FAY, pending.id)
    with pytest.raises(ZeroDivisionError):
        app.build(find_user=lambda id, tenant: 1 / 0).approve(FAY, pending.id)
    with pytest.raises(InvalidInput, match="reason"):
        app.mentor.reject(FAY, pending.id, reason=5)
    assert app.mentor.approvals(FAY) == [pending]


def test_approver_roles_need_find_user(app):
    with pytest.raises(DefinitionError, match="find_user"):
        app.build(find_user=None)


def test_a_message_waits_for_the_second_person_but_the_requester_may_withdraw(app, do):
    pending = app.ask()
    with pytest.raises(ApprovalPending):
        do(app.chat().send, "Just do it")
    app.model.add("Withdrawn.")
    assert outcomes(do(app.chat().reject, pending.id)) == [("refund", "rejected")]
    assert [message.text for message in app.chat().history()] == ["Please refund my customer", "Withdrawn."]
    with pytest.raises(StaleConfirmation):
        app.mentor.approve(FAY, pending.id)


def test_the_hook_hears_of_each_request_once_and_may_decide_it_at_once(app, do):
    heard = []

    def hook(request):
        heard.append(mentor.approve(FAY, request.id))

    mentor = app.build(on_approval_request=hook)
    app.model.add(call("refund", amount=1), "Done.")
    do(mentor.chat(SAM).send, "Refund")
    assert eventually(lambda: heard) == ["done"]

    pending = app.ask()
    app.mentor.graph.invoke(None, THREAD, context={"user": SAM})
    assert app.notified == [pending]


def test_a_failing_hook_loses_no_request(app, caplog):
    app.mentor = app.build(on_approval_request=lambda request: 1 / 0)
    assert [app.ask()] == app.mentor.approvals(FAY)
    assert "on_approval_request failed" in caplog.text


def test_a_model_that_fails_afterwards_does_not_hide_the_outcome(app, do):
    pending = app.ask()
    app.model.add(ConnectionError("down"))
    assert do(app.mentor.approve, FAY, pending.id) == "done"
    app.say()
    assert "Paid 900." in app.seen() and len(app.paid) == 1


async def test_approving_from_inside_a_streamed_run_shows_it_nothing_of_the_conversation(app):
    pending = app.ask()
    app.model.add("Private reply.")

    async def inbox_tool(id):
        return await app.mentor.aapprove(FAY, id)

    events = [event async for event in RunnableLambda(inbox_tool).astream_events(pending.id)]
    assert events[-1]["data"]["output"] == "done"
    assert "Private" not in repr(events)


def test_under_a_parent_graph_the_decision_takes_effect_on_the_hosts_next_run(app):
    builder = StateGraph(MessagesState).add_node("mentor", app.mentor.compile()).add_edge(START, "mentor")
    parent = builder.compile(InMemorySaver())
    app.model.add(call("refund", amount=900), "Done.")
    say(parent, "Refund", SAM)
    [request] = app.mentor.approvals(FAY)
    assert app.mentor.approve(FAY, request.id) == "approved"
    assert app.paid == []
    assert parent.invoke(None, THREAD, context={"user": SAM})["messages"][-1].text == "Done."
    assert app.paid == [(900, SAM)]


def test_a_confirmation_lasts_72_hours_or_what_the_limits_say(app):
    for hours in (72, 1):
        left = app.ask(thread_id=str(hours)).expires_at - datetime.now(UTC)
        assert round(left / timedelta(hours=1)) == hours
        app.mentor = app.build(limits=Limits(confirmation_ttl=timedelta(hours=1)))


@pytest.mark.parametrize("name", ["pay", "refund"])
def test_an_expired_confirmation_never_runs_and_frees_the_conversation(app, do, name):
    pending = app.ask(name)
    pass_time(app.database, hours=71)
    assert app.chat().pending.id == pending.id
    pass_time(app.database, hours=2)
    assert app.chat().pending is None and app.mentor.approvals(FAY) == []
    assert app.outcomes() == app.outcomes(outcome="expired") == ["expired"]
    with pytest.raises(StaleConfirmation):
        do(app.chat().approve, pending.id) if name == "pay" else do(app.mentor.approve, FAY, pending.id)
    assert outcomes(app.say()) == [(name, "expired")]
    assert "expired" in app.seen() and app.paid == []
