"""`mentor.compile()` inside a host's own graph."""

from contextlib import nullcontext, suppress
from dataclasses import dataclass

import pytest
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.types import Command, interrupt
from support.desk import APPROVE, CLOSE, CLOSE_2, LIST, REJECT, THREAD, TO_CASES, resume, say

from mentorgraph import (
    AccessDenied,
    ApprovalPending,
    DefinitionError,
    InvalidInput,
    ModelError,
    StaleConfirmation,
    User,
    action,
)
from mentorgraph.demo.cases import ALEX, SAM
from mentorgraph.testing import call
from mentorgraph.testing.strict import problems

AS_SAM = {"context": {"user": SAM}}


def around(node, checkpointer=None, **options):
    builder = StateGraph(MessagesState, **options).add_node("mentor", node).add_edge(START, "mentor")
    return builder.compile(checkpointer)


@pytest.fixture
def parent(desk):
    return around(desk.rebuild(database=":memory:").compile(), InMemorySaver())


def refused_as_bare():
    return pytest.raises(InvalidInput, match="must be keyed")


def paused(desk, parent, *steps):
    desk.model.add(TO_CASES, *steps)
    [pause] = say(parent, "Close them")["__interrupt__"]
    return pause


def test_the_ledgers_home_must_be_named(desk):
    with pytest.raises(DefinitionError, match="database="):
        desk.mentor.compile()
    with pytest.raises(DefinitionError, match="database="):
        say(around(desk.mentor.graph, InMemorySaver()), "Hi")


@pytest.mark.parametrize("durability", ["async", "exit"])
def test_a_confirmation_surfaces_in_the_parent_turn_after_turn(desk, parent, do, durability):
    for turn in (1, 2):
        desk.model.add(TO_CASES, CLOSE, "Closed.")
        [pause] = say(parent, "Close C-1", durability=durability)["__interrupt__"]
        command = Command(resume={pause.id: APPROVE})
        messages = do(parent.invoke, command, THREAD, durability=durability, **AS_SAM)["messages"]
        assert (desk.closes(), len(messages), messages[-1].text) == (turn, 6 * turn, "Closed.")


def test_a_parent_needs_no_checkpointer_for_reads_and_may_have_its_own_context(desk):
    @dataclass
    class HostContext:
        user: User

    desk.model.add(TO_CASES, LIST, "Three.")
    parent = around(desk.rebuild(database=":memory:").compile(), context_schema=HostContext)
    assert parent.invoke({"messages": [("user", "List")]}, context=HostContext(SAM))["messages"][-1].text == "Three."
    assert "close_case" in desk.model.requests[-1].tool_names


@pytest.mark.parametrize("keyed", [True, False])
def test_a_strangers_decision_is_void(desk, parent, do, keyed):
    pause = paused(desk, parent, CLOSE, "Not closed.")
    with pytest.raises(AccessDenied):
        do(parent.invoke, Command(resume={pause.id: APPROVE} if keyed else APPROVE), THREAD, context={"user": ALEX})
    with nullcontext() if keyed else refused_as_bare():
        assert "__interrupt__" in do(parent.invoke, None, THREAD, **AS_SAM)
    assert resume(parent, {pause.id: REJECT})["messages"][-1].text == "Not closed."
    assert (desk.closes(), desk.mentor.audit()[0].decided_by) == (0, SAM)


def test_a_strangers_rejection_is_void_and_a_keyed_approval_still_counts(desk, parent):
    pause = paused(desk, parent, CLOSE, "Closed.")
    with pytest.raises(AccessDenied):
        resume(parent, REJECT, ALEX)
    with refused_as_bare():
        parent.invoke(None, THREAD, **AS_SAM)
    resume(parent, {pause.id: APPROVE})
    assert desk.closes() == 1


@pytest.mark.parametrize("depth", [1, 2])
def test_a_bare_approval_is_refused_and_never_answers_a_later_pause(desk, depth):
    inner = desk.rebuild(database=":memory:").compile()
    parent = around(inner if depth == 1 else around(inner), InMemorySaver())
    pause = paused(desk, parent, [CLOSE, CLOSE_2], "Closed.")
    with refused_as_bare():
        resume(parent, APPROVE)
    [second] = resume(parent, {pause.id: APPROVE})["__interrupt__"]
    with refused_as_bare():
        parent.invoke(None, THREAD, **AS_SAM)
    assert (desk.closes(), desk.closes("C-2")) == (1, 0)
    resume(parent, {second.id: APPROVE})
    assert (desk.closes(), desk.closes("C-2")) == (1, 1)


def test_a_bare_approval_does_not_wait_for_a_call_that_comes_after_a_failure(desk, parent):
    desk.model.add(TO_CASES, RuntimeError("down"), CLOSE)
    with pytest.raises(ModelError):
        say(parent, "Close C-1")
    assert "__interrupt__" in resume(parent, APPROVE)
    with refused_as_bare():
        parent.invoke(None, THREAD, **AS_SAM)
    assert desk.closes() == 0


def test_a_key_that_matches_nothing_is_an_error_unless_it_is_for_another_of_the_parents_nodes(desk):
    builder = StateGraph(MessagesState).add_node("mentor", desk.rebuild(database=":memory:").compile())
    builder.add_node("terms", lambda state: interrupt("Accept?") and None)
    parent = builder.add_edge(START, "mentor").add_edge(START, "terms").compile(InMemorySaver())
    desk.model.add(TO_CASES, CLOSE, "Closed.")
    ours, theirs = sorted(say(parent, "Close C-1")["__interrupt__"], key=lambda pause: pause.value == "Accept?")
    with pytest.raises(StaleConfirmation):
        resume(parent, {"0" * 32: APPROVE})
    assert [pause.id for pause in resume(parent, {theirs.id: "yes"})["__interrupt__"]] == [ours.id]
    resume(parent, {ours.id: APPROVE})
    assert desk.closes() == 1


def test_an_answer_to_the_hosts_own_question_approves_nothing(desk):
    inner = desk.rebuild(database=":memory:").compile()

    def ask_first(state):
        interrupt("Accept the terms?")
        return inner.invoke(state)

    parent = around(ask_first, InMemorySaver())
    paused(desk, parent, CLOSE)
    resume(parent, APPROVE)
    with suppress(InvalidInput):  # the parent still holds that bare answer
        parent.invoke(None, THREAD, **AS_SAM)
    assert desk.closes() == 0 and desk.mentor.audit()[0].outcome == "pending"


def test_a_double_click_does_not_approve_the_next_call(desk, parent):
    first = paused(desk, parent, [CLOSE, CLOSE_2])
    resume(parent, {first.id: APPROVE})
    with pytest.raises(StaleConfirmation):
        resume(parent, {first.id: APPROVE})
    assert (desk.closes(), desk.closes("C-2")) == (1, 0)


@pytest.mark.parametrize("keyed", [True, False])
def test_a_malformed_decision_leaves_the_request_pending(desk, parent, keyed):
    pause = paused(desk, parent, CLOSE, "Closed.")
    with pytest.raises(InvalidInput):
        resume(parent, {pause.id: "yes"} if keyed else "yes")
    resume(parent, {pause.id: {"type": "edit", "edited_action": {"args": CLOSE_2["args"]}}})
    assert (desk.closes(), desk.closes("C-2")) == (0, 1)


def test_an_old_parent_checkpoint_runs_nothing_again(desk, parent):
    pause = paused(desk, parent, CLOSE, *["Closed."] * 3)
    old = parent.get_state(THREAD).config
    for config in (THREAD, old, old):
        resume(parent, {pause.id: APPROVE}, config=config)
    assert desk.closes() == 1


def test_a_new_message_to_a_paused_parent_loses_no_finished_write(desk, parent):
    pause = paused(desk, parent, [CLOSE, CLOSE_2], "Very well.", "Hello.")
    resume(parent, {pause.id: APPROVE})
    for text in ("Never mind", "Hi"):
        messages = say(parent, text)["messages"]
        told = [message.text for message in desk.model.requests[-1].messages]
        assert told.count("Case C-1 closed.") == 1 and told.index("Case C-1 closed.") < told.index("Never mind")
        assert sum("set aside" in line for line in told) == 1
    assert not list(problems(messages[:-1], []))
    assert (desk.closes(), desk.closes("C-2")) == (1, 0)


@pytest.mark.parametrize("next_run", [None, {"messages": [("user", "Any news?")]}])
def test_a_second_persons_decision_takes_effect_on_the_hosts_next_run(desk, next_run):
    ran = []
    pay = action(lambda: ran.append(1), name="pay", description="Pay", approver_roles="Agents")
    mentor = desk.rebuild(database=":memory:", actions=[pay], find_user=lambda id, tenant: SAM)
    parent = around(mentor.compile(), InMemorySaver())
    desk.model.add(call("pay"), "Paid.")
    [pause] = say(parent, "Pay")["__interrupt__"]
    with pytest.raises(AccessDenied):
        resume(parent, {pause.id: APPROVE})
    if next_run:
        with pytest.raises(ApprovalPending):
            say(parent, "Hurry up")
    assert (mentor.approve(ALEX, pause.value["confirmation_id"]), ran) == ("approved", [])
    assert parent.invoke(next_run, THREAD, **AS_SAM)["messages"][-1].text == "Paid."
    assert ran == [1]


@pytest.mark.slow
@pytest.mark.parametrize("runs_between", [0, 1])
def test_a_bare_approval_that_the_hosts_own_node_refused_is_void(desk, do, runs_between):
    inner = desk.rebuild(database=":memory:").compile()

    def guarded(state, runtime):
        if runtime.context["user"] != SAM:
            raise PermissionError
        return inner.invoke(state)

    parent = around(guarded, InMemorySaver())
    pause = paused(desk, parent, CLOSE, "Not closed.")
    with pytest.raises(PermissionError):
        resume(parent, APPROVE, ALEX)
    for _ in range(runs_between):
        with refused_as_bare():
            do(parent.invoke, None, THREAD, **AS_SAM)
    assert resume(parent, {pause.id: REJECT})["messages"][-1].text == "Not closed."
    assert desk.closes() == 0


def test_a_message_that_was_refused_as_too_long_is_not_sent_later(desk, parent):
    with pytest.raises(InvalidInput):
        say(parent, "x" * 100_001)
    desk.model.add("Hello.")
    say(parent, "Hi")
    assert sum(len(message.text) for message in desk.model.requests[0].messages) < 5_000


def test_a_keyed_decision_overrides_a_bare_one_whose_stream_was_dropped(desk, parent):
    pause = paused(desk, parent, CLOSE, "Not closed.")
    dropped = parent.stream(Command(resume=APPROVE), THREAD, stream_mode="values", **AS_SAM)
    next(dropped)
    dropped.close()
    with refused_as_bare():
        parent.invoke(None, THREAD, **AS_SAM)
    resume(parent, {pause.id: REJECT})
    assert (desk.closes(), desk.mentor.audit()[0].outcome) == (0, "rejected")


@pytest.mark.slow
@pytest.mark.parametrize("pauses", [1, 2])
def test_a_new_message_during_a_pause_keeps_the_turns_reads_as_a_chat_does(desk, parent, do, pauses):
    def requests(send):
        desk.model.requests.clear()
        for _ in range(pauses):
            desk.model.add(TO_CASES, LIST, CLOSE)
            send("Close the first")
        for text in ("Never mind", "Which was it?"):
            desk.model.add(TO_CASES, "It was C-1.")
            send(text)
        return [[(message.type, message.text) for message in request.messages] for request in desk.model.requests]

    in_parent = requests(lambda text: do(parent.invoke, {"messages": [("user", text)]}, THREAD, **AS_SAM))
    assert in_parent == requests(desk.mentor.chat(SAM, "other").send) and desk.closes() == 0
    assert sum("C-2" in text for kind, text in in_parent[-1] if kind == "tool") == pauses


def test_the_gate_sends_no_empty_update_to_a_parents_stream(desk, parent):
    pause = paused(desk, parent, CLOSE, "Closed.", "Hello.", "Hello.")
    inputs = [Command(resume={pause.id: APPROVE}), *[{"messages": [("user", "Hi")]}] * 2]
    updates = [update for input in inputs for _, update in parent.stream(input, THREAD, subgraphs=True, **AS_SAM)]
    assert all(value["messages"] for update in updates for value in update.values()), updates
