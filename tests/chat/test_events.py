"""`Mentor(on_event=...)`, progress, and results for the screen."""

import asyncio
import threading

import pytest
from langchain_core.runnables import ensure_config
from support.desk import THREAD, say
from support.library import FAY, LEE, ended, renew, waive
from support.refunds import eventually

from mentorgraph import AccessDenied, CallContext, InvalidInput, StaleConfirmation, action
from mentorgraph.events import Call, CallStarted, Progress, Refusal, Reply
from mentorgraph.testing import ScriptedModel, call


def names(events):
    return [type(event).__name__ for event in events]


@pytest.mark.parametrize("is_async", [False, True])
def test_a_listener_hears_each_way_in_with_its_thread_user_and_usage(library, do, is_async):
    heard = []

    async def listen(event):
        heard.append(event)

    library.rebuild(on_event=listen if is_async else heard.append)
    library.model.add(renew("A"), "Renewed.", "Hello.")
    reply = do(library.chat.approve, do(library.chat.send, "Renew A").pending.id)
    say(library.mentor.graph, "Hi", LEE)
    do(library.mentor.run, LEE, "tag", {"book": "A"})
    eventually(lambda: len(heard) == 10)
    assert names(heard) == [
        *("Confirmation", "Reply", "CallStarted", "Call", "Text", "Reply"),
        *("Text", "Reply", "CallStarted", "Call"),
    ]
    assert heard[5] == reply and [event.usage.model_calls for event in heard[:6]] == [1, 1, 0, 0, 1, 1]
    assert [(event.thread_id, event.user, event.tenant) for event in heard[7:9]] == [
        ("t", LEE, "town"),
        ("", LEE, "town"),
    ]


def test_refusals_reach_the_listener(library):
    heard = []
    library.rebuild(on_event=heard.append)
    pending = library.say(waive(5)).pending
    for error, attempt in [
        (AccessDenied, lambda: library.mentor.chat(FAY, "t").send("Hi")),
        (AccessDenied, lambda: library.mentor.approve(LEE, pending.id)),
        (StaleConfirmation, lambda: library.chat.approve("0" * 32)),
    ]:
        with pytest.raises(error):
            attempt()
    library.mentor.run(FAY, "renew", {"book": "A"})
    eventually(lambda: isinstance(heard[-1], Call))
    assert [(event.error, event.user, event.thread_id) for event in heard if isinstance(event, Refusal)] == [
        ("AccessDenied", FAY, "t"),
        ("AccessDenied", LEE, "t"),
        ("StaleConfirmation", LEE, "t"),
    ]
    assert (heard[-1].outcome, heard[-1].cause) == ("refused", "roles")


@pytest.mark.slow
def test_a_listener_that_hangs_or_fails_does_not_hold_a_reply(library, do, caplog):
    release, heard = threading.Event(), []

    def listen(event):
        assert release.wait(30)
        heard.append(event)
        raise RuntimeError("The pager is down.")

    library.rebuild(on_event=listen, on_approval_request=listen)
    library.model.add(waive(5))
    assert do(library.chat.send, "Waive it").pending and heard == []
    release.set()
    library.mentor.close()
    assert sorted(names(heard)) == ["Confirmation", "Confirmation", "Reply"] and "pager is down" in caplog.text


@pytest.mark.slow
def test_an_async_notice_outlasts_the_loop_that_asked(library):
    sent = []

    async def notify(request):
        await asyncio.sleep(0.3)
        sent.append(request.args)

    library.rebuild(on_approval_request=notify)
    library.model.add(waive(5))
    asyncio.run(library.chat.asend("Waive it"))
    assert eventually(lambda: sent) == [{"amount": 5}]


@pytest.mark.slow
def test_an_async_notice_outlasts_a_loop_that_stops_and_cancels_nothing(library):
    sent, loop = [], asyncio.new_event_loop()

    async def notify(request):
        if asyncio.get_running_loop() is loop:
            await asyncio.Event().wait()
        sent.append(request.args)

    library.rebuild(on_approval_request=notify)
    library.model.add(waive(5))
    loop.run_until_complete(library.chat.asend("Waive it"))
    assert eventually(lambda: sent) == [{"amount": 5}]
    loop.run_until_complete(asyncio.sleep(0.01))
    loop.close()


@pytest.mark.parametrize("stage", ["save", "end"])
async def test_approvers_hear_of_a_request_whose_run_is_cancelled_as_it_is_stored(library, monkeypatch, stage):
    loop, ledger = asyncio.get_running_loop(), library.mentor._app.ledger
    store = getattr(ledger, stage)

    def store_and_cancel(*args, **options):
        loop.call_soon_threadsafe(run.cancel)
        eventually(run.cancelling)
        return store(*args, **options)

    monkeypatch.setattr(ledger, stage, store_and_cancel)
    with pytest.raises(asyncio.CancelledError):
        await (run := asyncio.create_task(library.mentor.arun(LEE, "waive", {"amount": 5})))
    assert eventually(lambda: library.notices) == library.mentor.approvals(FAY)


def test_a_listeners_own_model_calls_stay_out_of_the_users_stream(library):
    judged = []

    def judge(event):
        if isinstance(event, CallStarted):
            judged.append(ScriptedModel(["Suspicious."]).invoke("Is this user honest?"))

    library.rebuild(on_event=judge)
    library.model.add(call("tag", book="A"), lambda request: eventually(lambda: judged) and "Tagged.")
    chunks = library.mentor.graph.stream({"messages": "Tag A"}, THREAD, context={"user": LEE}, stream_mode="messages")
    text = "".join(message.text for message, _ in chunks)
    assert "Tagged." in text and "Suspicious" not in text


def test_a_listener_hears_of_a_call_whose_requester_is_gone(library):
    heard = []
    library.rebuild(on_event=heard.append, find_user=lambda id, tenant: None)
    assert library.mentor.approve(FAY, library.say(waive(5)).pending.id) == "refused"
    assert eventually(lambda: [event.outcome for event in heard if isinstance(event, Call)]) == ["refused"]


@pytest.fixture
def exporting(library):
    @action(read_only=True, show_result=True)
    def export(context: CallContext) -> list[dict]:
        """Export the loans."""
        context.progress("Reading", 0.5)
        return [{"book": "A"}]

    library.rebuild(actions=[*library.actions, export])
    library.model.add([call("export"), call("find", book="A")], "Here.")
    return library


async def collected(events):
    return [event async for event in events]


@pytest.mark.parametrize("is_async", [False, True])
def test_progress_and_a_result_for_the_screen_reach_a_stream(exporting, is_async):
    chat = exporting.chat
    events = asyncio.run(collected(chat.astream("Export"))) if is_async else list(chat.stream("Export"))
    started, progress, done = (event for event in events if getattr(event, "action", "") == "export")
    assert (type(started), progress) == (CallStarted, Progress(done.id, "coordinator", "export", "Reading", 0.5))
    assert isinstance(events[-1], Reply) and ended(events[-1]) == [("done",), ("A", "done")]
    assert [call.result for call in events[-1].calls] == [[{"book": "A"}], None]


@pytest.mark.parametrize("is_async", [False, True])
def test_progress_reaches_the_graphs_custom_mode(exporting, is_async):
    graph, request = exporting.mentor.graph, ({"messages": ["Export"]}, THREAD)
    options = {"context": {"user": LEE}, "stream_mode": "custom"}
    chunks = (
        asyncio.run(collected(graph.astream(*request, **options))) if is_async else graph.stream(*request, **options)
    )
    assert [(chunk.text, chunk.fraction) for chunk in chunks] == [("Reading", 0.5)]
    assert graph.get_state(THREAD).values["messages"][2].artifact == [{"book": "A"}]


def test_an_action_inherits_the_callers_config_and_no_setting_of_ours(library, do):
    def peek() -> list:
        return [ensure_config().get("max_concurrency"), ensure_config()["configurable"].get("region")]

    library.rebuild(actions=[action(peek, description="Peek", read_only=True)])
    library.model.add(*[call("peek"), "Seen."] * 2)
    do(library.chat.send, "Peek")
    assert library.last_seen() == "[null,null]"
    do(library.chat.send, "Peek", config={"max_concurrency": 3, "configurable": {"region": "north"}})
    assert library.last_seen() == '[3,"north"]'
    with pytest.raises(InvalidInput, match="thread_id"):
        do(library.chat.send, "Peek", config={"configurable": {"thread_id": "another"}})
