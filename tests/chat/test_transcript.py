"""`chat.transcript()`: a stored thread, as the events that its streams gave."""

from dataclasses import replace

import pytest
from fixtures import make_format
from langchain_core.messages import AIMessage, RemoveMessage
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import interrupt
from support.desk import CLOSE, CLOSE_2, LIST, THREAD, TO_CASES, Desk
from support.sql import restore

from mentorgraph import AccessDenied, InvalidInput, Mentor, ModelError, User, action, agent
from mentorgraph.demo.cases import ALEX, SAM
from mentorgraph.events import Call, CallStarted, Confirmation, Handoff, Remark, Reply, Text, UserMessage, Verdict
from mentorgraph.graph.state import MESSAGES
from mentorgraph.storage.checkpoints import Checkpointer
from mentorgraph.testing import ScriptedModel, call, route


def only(kind, events):
    return [event for event in events if isinstance(event, kind)]


def lasting(events):
    """The events that stay true after their run, with the pieces of each text put together."""
    kept = []
    for event in events:
        if isinstance(event, Text) and kept and getattr(kept[-1], "message_id", None) == event.message_id:
            kept[-1] = replace(event, text=kept[-1].text + event.text)
        elif not isinstance(event, CallStarted | Confirmation | Reply | UserMessage):
            kept.append(event)
    return kept


@agent(description="Handles orders")
class Orders:
    @action(read_only=True, show_result=True)
    def find(self) -> dict:
        """Find an order."""
        return {"order": interrupt("Which one?", response_schema={"type": "string"})}

    @action(requires_confirmation=False)
    def ship(self, order: str) -> str:
        """Ship an order."""
        raise TimeoutError


def test_it_gives_what_the_streams_gave_with_the_arguments_that_ran(stored_desk, do):
    desk, chat = stored_desk, stored_desk.chat()
    aside = AIMessage("Let me look.", tool_calls=[{"name": "list_cases", "args": {}, "id": "1"}])
    desk.model.add(TO_CASES, aside, [CLOSE, CLOSE_2], "One is closed.")
    streamed = list(chat.stream("Close both"))
    first, second = streamed[-1].pending.batch
    waiting = do(chat.transcript)
    assert waiting.pending.batch == [first, second] and waiting[-2:] == [first, waiting[-1]]
    assert (waiting[-1].stop_reason, waiting[-1].pending) == ("pending", first)

    edit = {"case_number": "C-1", "resolution": "replaced"}
    streamed += chat.stream(approve=first.id, args=edit, reject=second.id, reason="Not yet")
    page = do(desk.build().chat(SAM, "t").transcript)
    assert lasting(page) == lasting(streamed) and len(lasting(page)) == 6
    assert (page[0].text, page[0].user, page.pending, page.earlier) == ("Close both", SAM, None, None)
    _, done, rejected = only(Call, page)
    assert (done.args, done.decided_by, rejected.outcome, rejected.reason) == (edit, SAM, "rejected", "Not yet")
    assert done.original_args == first.args
    assert (page[-1].text, page[-1].notices) == ("One is closed.", streamed[-1].notices) and page[-1].notices


def test_reviews_come_before_their_call_and_the_ledger_names_the_second_person():
    yes = call("give_verdict", approved=True, reason="Broken.")
    model = ScriptedModel([route("Orders", "Refund"), call("refund", order="A-1"), "It looks right.", yes, "No."])
    with make_format.build(model, ":memory:", []) as mentor:
        chat = mentor.chat(make_format.SAM)
        mentor.reject(make_format.FAY, chat.send("Refund A-1").pending.id, "Too much")
        page = chat.transcript()
        assert list(map(type, page)) == [UserMessage, Handoff, Remark, Verdict, Call, Text, Reply]
        assert page[3] == Verdict("Review", True, "Broken.", [page[2]])
        assert (page[4].decided_by, page[4].reason, page[4].cause) == (make_format.FAY, "Too much", "declined")
        mentor.erase_user(make_format.FAY)
        assert chat.transcript()[4].decided_by.id == "[erased]"


def test_an_outcome_that_is_known_later_replaces_the_old_one_and_its_notice():
    with Mentor(ScriptedModel([route("Orders", "x"), call("ship", order="A"), "Unsure."]), agents=[Orders]) as mentor:
        chat = mentor.chat(SAM)
        reply = chat.send("Ship A")
        assert chat.transcript()[-1].notices == reply.notices != []
        mentor.resolve(reply.calls[0].id, "done", by=ALEX)
        assert ([c.outcome for c in only(Call, chat.transcript())], chat.transcript()[-1].notices) == (["done"], [])


def test_a_question_and_then_a_result_for_the_screen(database, do):
    model = ScriptedModel([route("Orders", "x"), call("find"), "Found."])
    with Mentor(model, agents=[Orders], database=database) as mentor:
        chat = mentor.chat(SAM)
        question = chat.send("Find it").question
        assert do(chat.transcript).question == chat.question == question and question.schema == {"type": "string"}
        chat.answer(question.id, "A-1")
        assert only(Call, do(chat.transcript))[0].result == {"order": "A-1"}
        assert chat.transcript().question is chat.question is None


def test_calls_that_were_set_aside_or_have_expired(desk):
    desk.pause("Hello.")
    reply = desk.chat().send("Never mind")
    page = desk.chat().transcript()
    assert list(map(type, page)) == [UserMessage, Handoff, Call, UserMessage, Text, Reply]
    assert (page[2].cause, page[-1].notices) == ("set_aside", reply.notices)

    desk.rebuild()._app.ledger.amend(desk.pause().call_id, lambda record: replace(record, expires_at=1.0))
    page = desk.chat().transcript()
    assert (page.pending, [call.outcome for call in only(Call, page)]) == (None, ["expired"])


def test_a_turn_that_broke_off_keeps_its_notices(desk):
    pending = desk.pause(RuntimeError("down"))
    with pytest.raises(ModelError) as raised:
        desk.chat().reject(pending.id)
    last = desk.chat().transcript()[-1]
    assert (last.stop_reason, last.notices) == ("model_failed", raised.value.notices) and last.notices


def test_threads_of_the_first_release_open_with_what_only_their_ledger_has(database):
    with make_format.build(ScriptedModel(), restore(database, 1), []) as mentor:

        def read(thread_id):
            return mentor.chat(make_format.SAM, thread_id).transcript()

        finished = read("finished")
        assert [(call.args["order"], call.outcome, call.reason) for call in only(Call, finished)][:3] == [
            ("A-1", "done", None),
            ("B-2", "done", None),
            ("C-1", "rejected", "Not yet"),
        ]
        assert [len(reply.notices) for reply in only(Reply, finished)] == [0, 0, 1, 1]
        assert [verdict.reason for verdict in only(Verdict, finished)] == ["It is too late."]
        assert read("second person").pending.approver_roles == {"Finance"}
        assert [call.outcome for call in only(Call, read("dead worker"))] == ["unknown"]


def test_a_turn_whose_checkpoint_was_lost_is_told_from_the_ledger():
    saver = InMemorySaver()
    with Desk(checkpointer=saver, database=":memory:") as desk:
        pending = desk.pause()
        saver.delete_thread("t")
        page = desk.chat().transcript()
        assert (list(map(type, page)), page[0].text) == ([UserMessage, Confirmation, Reply], "Close C-1")
        assert page.pending == pending


@pytest.fixture
def long_chat(desk):
    for number in range(40):
        if number % 3:
            desk.model.add(TO_CASES, LIST, f"Answer {number}")
            desk.chat().send(f"Message {number}")
        else:
            desk.pause()  # the next message sets it aside
    return desk.chat()


def pages(chat, turns):
    found = [chat.transcript(turns=turns)]
    while found[0].earlier:
        found.insert(0, chat.transcript(turns=turns, before=found[0].earlier))
    return found


@pytest.mark.slow
def test_pages_add_up_to_the_thread_and_each_reads_only_its_own_part(long_chat, monkeypatch):
    whole = long_chat.transcript()
    assert len(only(UserMessage, whole)) == 40
    for turns in (1, 7, 40):
        assert [event for page in pages(long_chat, turns) for event in page] == whole

    reads, get_tuple = [], Checkpointer.get_tuple
    monkeypatch.setattr(Checkpointer, "get_tuple", lambda *args: reads.append(1) or get_tuple(*args))
    assert len(pages(long_chat, 2)) == 20 and len(reads) <= 20 * 8
    reads.clear()
    assert long_chat.question is None and len(reads) <= 6


@pytest.mark.parametrize("at_once", [1, 4])
def test_pages_add_up_across_snapshots_and_do_not_all_read_them(monkeypatch, at_once):
    monkeypatch.setattr(MESSAGES, "snapshot_frequency", 25)
    with Desk() as desk:
        for _ in range(20):
            desk.model.add("Yes.")
            desk.mentor.graph.invoke({"messages": [("user", "Hi")] * at_once}, THREAD, context={"user": SAM})
        whole, read, get_tuple = desk.chat().transcript(turns=80), [], Checkpointer.get_tuple
        monkeypatch.setattr(Checkpointer, "get_tuple", lambda *args: read.append(get_tuple(*args)) or read[-1])
        assert [event for page in pages(desk.chat(), 2) for event in page] == whole
        assert 0 < sum("messages" in one.checkpoint["channel_values"] for one in read) <= 4 * at_once


@pytest.mark.slow
def test_a_removed_message_is_on_no_page(desk, long_chat):
    removed = only(Text, long_chat.transcript())[0]
    desk.mentor.graph.update_state(THREAD, {"messages": [RemoveMessage(removed.message_id)]})
    assert removed not in [event for page in pages(long_chat, 7) for event in page]


def test_only_the_owner_reads_it_even_where_the_ledger_has_forgotten_them(do):
    saver = InMemorySaver()
    with Desk(checkpointer=saver, database=":memory:") as desk:
        desk.pause()
        for mentor in (desk.mentor, desk.build()):
            for stranger in (ALEX, None, User(SAM.id, tenant="other")):
                with pytest.raises(AccessDenied):
                    do(mentor.chat(stranger, "t").transcript)
            assert do(mentor.chat(SAM, "t").transcript)[0].text == "Close C-1"
        assert do(desk.chat(thread_id="new").transcript) == []


@pytest.mark.parametrize(
    "options",
    [{"turns": 0}, {"turns": "5"}, {"turns": 1001}, {"before": 3}, {"before": "\0"}, {"before": "a." + "0" * 32}],
)
def test_a_bad_page_is_refused(desk, options):
    desk.pause()
    with pytest.raises(InvalidInput, match=next(iter(options))):
        desk.chat().transcript(**options)
