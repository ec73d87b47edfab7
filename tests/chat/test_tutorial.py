"""The Cases tutorial, and what each way of routing costs in model calls."""

import pytest
from support.desk import CLOSE, CLOSE_2, LIST, TO_CASES, outcomes

from mentorgraph import ModelRouter, agent
from mentorgraph.demo.cases import ALEX, CaseSpecialist
from mentorgraph.testing import call, route


@agent(name="CaseSpecialist", follow_ups=True)
class Staying(CaseSpecialist):
    """Handles support cases"""


def test_a_question_is_answered_by_the_specialist_in_three_calls(stored_desk, do):
    stored_desk.model.add(TO_CASES, call("list_cases", status="Open"), "C-1 and C-2")
    reply = do(stored_desk.chat().send, "Which cases are open?")
    assert (reply.text, reply.agent, reply.stop_reason) == ("C-1 and C-2", "CaseSpecialist", "answered")
    assert (reply.usage.model_calls, outcomes(reply)) == (3, [("list_cases", "done")])
    assert "Cannot sign in" in stored_desk.last_seen() and "C-3" not in stored_desk.last_seen()


def test_closing_a_case_waits_for_confirmation(stored_desk, do):
    desk, chat = stored_desk, stored_desk.chat()
    desk.model.add(TO_CASES, CLOSE, "Closed.")
    asked = do(chat.send, "Close C-1")
    assert (asked.stop_reason, asked.pending.action, asked.pending.args) == ("pending", "close_case", CLOSE["args"])
    assert desk.closes() == 0 and chat.pending == asked.pending
    reply = do(chat.approve, asked.pending.id)
    assert (reply.text, outcomes(reply), desk.closes()) == ("Closed.", [("close_case", "done")], 1)
    assert asked.usage.model_calls + reply.usage.model_calls == 3
    assert [(m.type, m.text) for m in do(chat.history)] == [("human", "Close C-1"), ("ai", "Closed.")]


def test_alex_is_refused_and_not_asked(stored_desk, do):
    stored_desk.model.add(TO_CASES, CLOSE_2, "You may not.")
    reply = do(stored_desk.chat(ALEX).send, "Close C-2")
    assert (reply.pending, outcomes(reply), stored_desk.closes("C-2")) == (None, [("close_case", "refused")], 0)
    offered = stored_desk.model.requests[1]
    assert "close_case" not in offered.tool_names and "close_case" in offered.messages[0].text
    assert "Supervisors" not in repr([message.text for message in stored_desk.model.requests[-1].messages])


@pytest.mark.parametrize("replies", ["specialist", "coordinator"])
def test_the_agent_that_replies_hears_of_a_rejection(desk, do, replies):
    desk.rebuild(replies=replies)
    pending = desk.pause("Fine.", "Fine.")
    reply = do(desk.chat().reject, pending.id, reason="wrong case")
    assert (outcomes(reply), desk.closes()) == ([("close_case", "rejected")], 0)
    assert all(words in desk.last_seen() for words in ("user declined", "one sentence", "wrong case"))


@pytest.mark.parametrize(
    ("options", "steps"),
    [
        ({}, [TO_CASES, route("coordinator", "not about cases")]),
        ({"router": ModelRouter()}, [route(None, "a pizza"), route("none", "a pizza")]),
        ({"router": ModelRouter()}, [route(None, "a pizza"), "no idea"]),
        ({"router": ModelRouter()}, [route(None, "a pizza"), call("CaseSpecialist")]),
    ],
)
def test_the_coordinator_hears_of_a_request_that_nobody_takes(desk, options, steps):
    desk.rebuild(**options)
    desk.model.add(*steps, "I cannot order food.")
    reply = desk.chat().send("Order a pizza")
    assert (reply.agent, reply.text) == ("coordinator", "I cannot order food.")
    assert "say that you cannot" in desk.last_seen()


def test_a_follow_up_takes_two_calls(desk):
    desk.rebuild(agents=[Staying])
    desk.model.add(TO_CASES, LIST, "Three.", call("get_case", case_number="C-1"), "High.")
    desk.chat().send("Which cases are there?")
    reply = desk.chat().send("And the first one's priority?")
    assert (reply.text, reply.usage.model_calls) == ("High.", 2)


def test_a_follow_up_that_belongs_elsewhere_is_handed_back(desk):
    desk.rebuild(agents=[Staying])
    desk.model.add(TO_CASES, "Three.", route("coordinator", "the weather"), "I cannot tell.")
    desk.chat().send("How many cases?")
    assert desk.chat().send("Will it rain?").agent == "coordinator"
    assert "CaseSpecialist handed this back" in desk.last_seen()


@pytest.mark.parametrize(
    ("options", "routing", "calls"),
    [({}, [TO_CASES], 4), ({"router": ModelRouter()}, [route(None, "list them"), TO_CASES], 5)],
)
def test_the_coordinator_can_write_every_reply(desk, options, routing, calls):
    desk.rebuild(agents=[Staying], replies="coordinator", **options)
    for _ in range(2):
        desk.model.add(*routing, LIST, "Three cases.", "There are three.")
        reply = desk.chat().send("How many cases?")
        assert (reply.agent, reply.text, reply.usage.model_calls) == ("coordinator", "There are three.", calls)
        assert desk.last_seen() == "Three cases."


def test_with_a_model_router_only_the_router_sees_the_enum(desk):
    desk.rebuild(router=ModelRouter())
    desk.model.add(route(None, "list them"), TO_CASES, "Three.")
    desk.chat().send("How many cases?")
    first, second, _ = (request.tools[-1]["function"]["parameters"]["properties"] for request in desk.model.requests)
    assert list(first) == ["request"]
    assert second["specialist"]["enum"] == ["CaseSpecialist", "none"]
