"""How control moves between agents, and what each of them is shown."""

import pytest
from support.desk import CLOSE, LIST, THREAD, TO_CASES, outcomes

from mentorgraph import InvalidInput, Limits, MentorError, User, action, agent
from mentorgraph.demo.cases import SAM, CaseSpecialist
from mentorgraph.testing import ScriptedModel, call, route

CLOCK = action(lambda: "noon", name="clock", description="Tell the time", read_only=True)
TO_SHIPPING = route("Shipping", "where is the parcel?")


@agent(name="CaseSpecialist", handoff_to=["Shipping"])
class Cases(CaseSpecialist):
    """Handles support cases"""


@agent(instructions="Only {parcels}.", handoff_to=["CaseSpecialist"])
class Shipping:
    """Tracks parcels"""

    @action(read_only=True)
    def track(self, size: int = 7) -> str:
        """Track the parcel."""
        return "In Oslo".ljust(size, ".")


@pytest.fixture
def desk(desk):
    desk.rebuild(agents=[Cases, Shipping])
    return desk


def texts(request):
    return [message.text for message in request.messages[1:]]


def enum(request):
    return request.tools[-1]["function"]["parameters"]["properties"]["specialist"]["enum"]


def test_a_specialist_hands_on_and_the_next_sees_results_but_no_handoffs(desk, do):
    desk.model.add(TO_CASES, [TO_SHIPPING, call("get_case", case_number="C-3")], call("track"), "In Oslo.")
    reply = do(desk.chat().send, "Parcel of C-3?")
    assert (reply.agent, outcomes(reply)) == ("Shipping", [("get_case", "done"), ("track", "done")])
    coordinator, cases, shipping, _ = desk.model.requests
    assert (enum(coordinator), enum(cases)) == (["CaseSpecialist", "Shipping"], ["Shipping", "coordinator"])
    assert texts(cases)[0] == "Parcel of C-3?" and "the user's request" in texts(cases)[1]
    assert "Parcel has not arrived" in texts(shipping)[2] and "where is the parcel?" in texts(shipping)[3]
    assert "route_to_specialist" not in repr([getattr(m, "tool_calls", "") for m in shipping.messages])
    assert shipping.messages[0].text.startswith("Only {parcels}.\n")


def test_several_requests_run_in_order_and_the_coordinator_replies(desk, do):
    desk.model.add([TO_CASES, TO_SHIPPING], CLOSE, "C-1 is closed.", call("track"), "In Oslo.", "Both done.")
    chat = desk.chat()
    reply = do(chat.approve, do(chat.send, "Close C-1, and where is my parcel?").pending.id)
    assert (reply.agent, reply.text, desk.closes()) == ("coordinator", "Both done.", 1)
    assert texts(desk.model.requests[-1])[-2:] == ["C-1 is closed.", "In Oslo."]
    assert "where is the parcel?" in texts(desk.model.requests[3])[-1]
    assert [message.text for message in chat.history()][1:] == ["Both done."]


def test_a_specialist_takes_only_its_first_handoff(desk):
    desk.model.add(TO_CASES, [TO_SHIPPING, route("coordinator")], "In Oslo.")
    assert desk.chat().send("Parcel?").agent == "Shipping"


@pytest.mark.parametrize("target", ["Billing", "gate", "coordinator", "__end__", None, ["Shipping"]])
def test_an_invented_specialist_gets_the_valid_names(desk, target):
    desk.model.add(call("route_to_specialist", specialist=target, request="x"), TO_SHIPPING, "In Oslo.")
    assert desk.chat().send("Parcel?").text == "In Oslo."
    assert "CaseSpecialist, Shipping" in texts(desk.model.requests[1])[-1]
    assert len(texts(desk.model.requests[2])) == 2


def test_a_handoff_loop_ends_readably_and_the_thread_goes_on(desk):
    desk.model.add(*[TO_CASES, TO_SHIPPING] * 4, TO_CASES, "Hello.")
    reply = desk.chat().send("Parcel?")
    assert (reply.stop_reason, reply.usage.model_calls) == ("limit", 9) and "too many steps" in reply.text
    assert desk.chat().send("Hi").text == "Hello."


def test_the_same_job_is_not_delegated_twice(desk):
    desk.rebuild(agents=[Cases, Shipping], replies="coordinator")
    desk.model.add(TO_SHIPPING, "In Oslo.", TO_SHIPPING, "It is in Oslo.")
    assert desk.chat().send("Parcel?").agent == "coordinator"
    assert "already had this request" in desk.last_seen()


def test_the_limit_on_model_calls_spans_a_pause(desk):
    desk.rebuild(limits=Limits(model_calls=4))
    reply = desk.chat().approve(desk.pause(LIST, LIST).id)
    assert (reply.stop_reason, reply.usage.model_calls, len(reply.calls)) == ("limit", 2, 3)


def test_the_default_limit_is_reached_before_langgraphs_own(desk):
    desk.model.add(TO_CASES, *[LIST] * 49)
    assert desk.chat().send("List").stop_reason == "limit"


def test_an_agent_may_have_a_model_of_its_own(desk):
    own = ScriptedModel(["From my own model."])
    desk.rebuild(agents=[agent(name="Shipping", description="Parcels", model=own)(type("S", (), {}))])
    desk.model.add(TO_SHIPPING)
    assert desk.chat().send("Parcel?").text == "From my own model."


def test_prompt_context_reaches_every_agent_and_may_be_async(desk, do):
    async def context(user):
        return f"The user is {user.name}."

    desk.rebuild(prompt_context=context, instructions="Be brief.")
    desk.model.add(TO_CASES, "Hello.")
    do(desk.chat().send, "Hi")
    assert [request.messages[0].text.endswith("The user is Sam.") for request in desk.model.requests] == [True, True]
    assert desk.model.requests[0].messages[0].text.startswith("Be brief.")

    desk.rebuild(prompt_context=lambda user: user.data["secret-key"])
    with pytest.raises(MentorError, match="prompt_context raised KeyError"):
        do(desk.chat().send, "Hi")
    assert "secret-key" not in repr(list(desk.mentor.graph.checkpointer.list(THREAD)))


@pytest.mark.parametrize("text", ["", " \n", None, 5, "x" * 100_001, "\ud83d"])
def test_a_bad_message_is_refused_and_changes_nothing(desk, text):
    pending = desk.pause()
    with pytest.raises(InvalidInput):
        desk.chat().send(text)
    assert desk.chat().pending == pending


def test_odd_characters_stay_text(stored_desk):
    odd = "a\0b {x} %s '; -- \U0001f600 \x1b[2J"
    stored_desk.model.add(TO_CASES, call("close_case", case_number="C-1", resolution=odd), odd + "\ud83d")
    chat = stored_desk.chat(User("o'brien %", ["Supervisors"]), "a b/?%")
    assert chat.approve(chat.send(odd).pending.id).text == odd + "\ufffd"
    assert stored_desk.store.cases["C-1"].notes[-1] == chat.history()[0].text == odd


def test_a_long_result_is_cut_for_the_model_and_in_storage(desk):
    desk.model.add(TO_SHIPPING, call("track", size=60_000), "Long.")
    desk.chat().send("Parcel?")
    assert len(desk.last_seen()) < 50_100 and "10,000 more characters" in desk.last_seen()
    assert desk.mentor.graph.get_state(THREAD).values["messages"][-2].text == desk.last_seen()


def test_each_model_message_records_what_a_replay_needs(desk):
    desk.pause()
    mark = desk.mentor.graph.get_state(THREAD).values["messages"][-1].response_metadata["mentorgraph"]
    assert (mark["agent"], mark["user"]["id"]) == ("CaseSpecialist", "sam")
    assert mark["tools"] == desk.model.requests[-1].tool_names and mark["prompt"] and mark["rules"]


def test_a_chat_sees_what_other_workers_and_the_hosts_edits_did_to_its_thread(stored_desk):
    desk, other = stored_desk, stored_desk.build()
    desk.model.add(*"abcde")
    for number, mentor in enumerate([desk.mentor, desk.mentor, other, desk.mentor]):
        mentor.chat(SAM, "t").send(str(number))
    first = other.graph.get_state(THREAD).values["messages"][0]
    other.graph.update_state(THREAD, {"messages": [first.model_copy(update={"content": "edited"})]}, as_node="gate")
    desk.chat().send("4")
    assert texts(desk.model.requests[-1]) == ["edited", *"a1b2c3d4"]


def test_a_message_that_the_provider_cannot_take_does_not_spoil_the_thread(desk):
    def small_window(request):
        return RuntimeError("too long") if len("".join(texts(request))) > 20_000 else "Hello."

    desk.model.add(*[small_window] * 3)
    for text in ("x" * 60_000, "Hi"):
        with pytest.raises(MentorError, match="too long"):
            desk.chat().send(text)
    assert desk.chat().send("Hi").text == "Hello."
