import asyncio
import threading

import pytest
from support.desk import CLOSE, LIST, TO_CASES, outcomes

from mentorgraph import AccessDenied, InvalidInput, ModelRouter, action
from mentorgraph.demo.cases import ALEX
from mentorgraph.events import CallStarted, Text
from mentorgraph.testing import call, route


@pytest.fixture(params=["sync", "async"])
def stream(request):
    async def collect(events):
        return [event async for event in events]

    if request.param == "sync":
        return lambda chat, *args, **options: list(chat.stream(*args, **options))
    return lambda chat, *args, **options: asyncio.run(collect(chat.astream(*args, **options)))


def kinds(events):
    return [(type(event).__name__, event.agent) for event in events]


def spoken(events):
    return "".join(event.text for event in events if isinstance(event, Text))


@pytest.mark.slow
def test_a_message_and_a_decision_give_typed_events_that_name_their_agent(desk, stream):
    desk.model.add(TO_CASES, CLOSE, "Now closed.")
    asking = stream(desk.chat(), "Close C-1")
    cases = "CaseSpecialist"
    assert kinds(asking) == [("Handoff", "coordinator"), ("Confirmation", cases), ("Reply", cases)]
    doing = stream(desk.chat(), approve=asking[1].id)
    assert kinds(doing) == [(kind, cases) for kind in ("CallStarted", "Call", "Text", "Reply")]
    assert doing[0].id == doing[1].id == asking[1].call_id and spoken(doing) == doing[-1].text == "Now closed."
    assert outcomes(stream(desk.chat(), reject=desk.pause("Fine.").id)[-1]) == [("close_case", "rejected")]


def test_only_what_the_user_gets_is_streamed(desk, stream):
    desk.rebuild(replies="coordinator", router=ModelRouter())
    desk.model.add(route(None, "list"), ["Router talk.", TO_CASES], LIST, "Specialist talk.", "The reply.")
    assert spoken(stream(desk.chat(), "List")) == "The reply."


@pytest.mark.parametrize("steps", [['{"name": "route_to_specialist"}', "Hello."], ["[1] Hello."], ["", ""]])
def test_the_streamed_text_is_the_reply_even_after_a_retry(desk, stream, steps):
    desk.model.add(*steps)
    events = stream(desk.chat(), "Hi")
    assert spoken(events) == events[-1].text != ""


def test_a_message_id_is_sent_once_and_replaces_nothing(desk, stream):
    desk.model.add("Hello.")
    stream(desk.chat(), "Hi", message_id="m1")
    before = desk.chat().history()
    for seen in before:
        assert stream(desk.chat(), "Other", message_id=seen.id)[-1].stop_reason == "answered"
    assert desk.chat().history() == before


def test_a_stream_is_refused_before_it_starts(desk, stream):
    pending, started = desk.pause(), []
    with pytest.raises(AccessDenied):
        stream(desk.chat(ALEX), "Hi", on_start=lambda: started.append(1))
    for options in ({}, {"text": "Hi", "approve": pending.id}, {"reject": pending.id, "args": {}}, {"reason": "x"}):
        with pytest.raises(InvalidInput):
            stream(desk.chat(), **options)
    assert not started


@pytest.fixture
def slow_write(stored_desk):
    """A write that goes on until it is released."""
    state = {"release": threading.Event(), "ran": 0}

    def pay():
        """Pay."""
        assert state["release"].wait(20)
        state["ran"] += 1

    stored_desk.rebuild(actions=[action(pay, requires_confirmation=False)])
    stored_desk.model.add(call("pay"), "Hello.", "Hello.")
    return state


def test_a_reader_who_leaves_frees_the_thread_and_the_write_ends(stored_desk, slow_write):
    chat = stored_desk.chat()
    for event in chat.stream("Pay"):
        assert isinstance(event, CallStarted)
        threading.Timer(0.05, slow_write["release"].set).start()
        break
    assert (outcomes(chat.send("Hi")), slow_write["ran"]) == ([("pay", "done")], 1)


@pytest.mark.slow
@pytest.mark.parametrize("closes", [True, False])
async def test_an_async_reader_who_leaves_does_too(stored_desk, slow_write, closes):
    chat = stored_desk.chat()
    events = chat.astream("Pay")
    assert isinstance(await anext(events), CallStarted)
    asyncio.get_running_loop().call_later(0.05, slow_write["release"].set)
    if closes:
        await events.aclose()
    del events
    assert (outcomes(await chat.asend("Hi")), slow_write["ran"]) == ([("pay", "done")], 1)
    assert (await chat.ahistory())[0].text == "Pay"


def test_a_message_sent_again_after_its_checkpoint_was_lost_pauses_on_the_same_call(desk, stream):
    desk.model.add(TO_CASES, CLOSE, "Closed.")
    pending = stream(desk.chat(), "Close C-1", message_id="m1")[-1].pending
    desk.mentor.graph.checkpointer.delete_thread("t")
    assert stream(desk.chat(), "Close C-1", message_id="m1")[-1].pending == pending
    assert (desk.chat().approve(pending.id).text, desk.closes()) == ("Closed.", 1)
