"""A read can ask its user something with `interrupt()`."""

import pytest
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.types import interrupt
from pydantic import BaseModel
from support.desk import resume, say
from support.library import FAY, LEE, ended, ids, renew, waive

from mentorgraph import AccessDenied, InvalidInput, StaleConfirmation, action
from mentorgraph.events import Question
from mentorgraph.testing import call


class Branch(BaseModel):
    name: str
    floor: int


@pytest.fixture
def asking(stored_library):
    @action(read_only=True)
    def locate() -> str:
        """Say where the book is."""
        branch = interrupt("Which branch?", response_schema=Branch)
        return f"{branch.name}, shelf {interrupt({'ask': 'Which shelf?'})}"

    stored_library.rebuild(actions=[*stored_library.actions, locate])
    return stored_library


NORTH = {"name": "North", "floor": 2}


def test_a_question_comes_with_its_schema_survives_a_reload_and_is_answered_once(asking, do):
    reply = asking.say([call("tag", book="A"), call("locate")], "Found.")
    first = reply.question
    assert (reply.stop_reason, reply.pending, ended(reply)) == ("pending", None, [("A", "done")])
    assert (first.action, first.value, first.schema["required"]) == ("locate", "Which branch?", ["name", "floor"])
    assert asking.chat.question == first
    with pytest.raises(InvalidInput, match="floor"):
        do(asking.chat.answer, first.id, {"name": "North", "floor": "top"})
    with pytest.raises(AccessDenied):
        do(asking.mentor.chat(FAY, "t").answer, first.id, NORTH)

    second = do(asking.chat.answer, first.id, NORTH).question
    assert (second.value, second.schema, second.call_id) == ({"ask": "Which shelf?"}, None, first.call_id)
    with pytest.raises(StaleConfirmation):
        do(asking.chat.answer, first.id, NORTH)
    assert do(asking.chat.answer, second.id, 7).text == "Found."
    assert (asking.last_seen(), asking.chat.question, asking.ran) == ("North, shelf 7", None, ["tagged A"])


def test_a_stream_gives_a_question_and_takes_its_answer(asking):
    asking.model.add(call("locate"))
    *_, question, reply = asking.chat.stream("Where is it?")
    assert isinstance(question, Question) and reply.question == question
    assert list(asking.chat.stream(answer=question.id, value=NORTH))[-1].question.value == {"ask": "Which shelf?"}


def test_a_new_message_sets_a_question_aside(asking):
    question = asking.say(call("locate")).question
    assert (asking.say("Very well.").text, asking.chat.question) == ("Very well.", None)
    with pytest.raises(StaleConfirmation):
        asking.chat.answer(question.id, NORTH)


def test_a_question_inside_a_batch_keeps_the_approvals_behind_it(asking):
    question = asking.chat.approve(ids(asking.say([renew("A"), call("locate"), renew("B")], "Done.").pending)).question
    assert asking.ran == ["A"]
    assert asking.chat.answer(asking.chat.answer(question.id, NORTH).question.id, 7).text == "Done."
    assert asking.ran == ["A", "B"]


def test_on_the_graph_an_answer_is_checked_and_approves_nothing(asking):
    graph = asking.mentor.graph
    asking.model.add([call("locate"), renew("A")])
    say(graph, "Where is it?", LEE)
    with pytest.raises(InvalidInput):
        resume(graph, {"type": "approve"}, LEE)
    resume(graph, NORTH, LEE)
    [pause] = resume(graph, {"type": "approve"}, LEE)["__interrupt__"]
    assert (pause.value["name"], asking.ran) == ("renew", [])


@pytest.mark.parametrize("in_parent", [False, True])
def test_an_answer_never_reaches_another_call_than_the_one_that_asked(library, in_parent):
    known = {}

    @action(read_only=True)
    def ask(topic: str) -> str:
        """Ask, unless the answer is known by now."""
        return known.get(topic) or interrupt(topic)

    library.rebuild(actions=[ask])
    graph = library.mentor.graph
    if in_parent:
        builder = StateGraph(MessagesState).add_node("mentor", library.mentor.compile()).add_edge(START, "mentor")
        graph = builder.compile(InMemorySaver())
    library.model.add([call("ask", topic="branch"), call("ask", topic="shelf")], "Done.")
    [first] = say(graph, "Where is it?", LEE)["__interrupt__"]
    known["branch"] = "North"
    [second] = resume(graph, {first.id: "South"}, LEE)["__interrupt__"]
    assert second.value == "shelf"
    resume(graph, {second.id: "Top"}, LEE)
    assert [message.text for message in library.model.requests[-1].messages[-2:]] == ["North", "Top"]


def test_a_decision_on_a_later_call_leaves_a_question_as_it_stands(asking):
    own, second = ids(asking.say([renew("A"), call("locate"), waive(5)], "Done.").pending)
    shelf = asking.chat.answer(asking.chat.approve(own).question.id, NORTH).question
    assert (asking.mentor.approve(FAY, second), asking.chat.question) == ("approved", shelf)
    assert (asking.chat.answer(shelf.id, 7).text, asking.ran) == ("Done.", ["A", 5])
