"""Nothing that the app's own code does can hold a thread for ever, or stop other people's work."""

import asyncio
import gc
import sqlite3
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest
from support.desk import THREAD
from support.library import LEE, ended
from support.refunds import eventually
from support.workers import once_free

from mentorgraph import Limits, Mentor, ModelError, ThreadBusy, User, action
from mentorgraph.events import Call, CallStarted
from mentorgraph.testing import ScriptedModel, call

BRIEF = timedelta(seconds=0.05)
UNCONFIRMED = {"description": "Work", "name": "work", "requires_confirmation": False}


@pytest.fixture
def release():
    event = threading.Event()
    yield event
    event.set()


async def hang():
    await asyncio.Event().wait()


@pytest.mark.parametrize(("read_only", "outcome"), [(True, "failed"), (False, "unknown")])
def test_an_async_action_that_hangs_is_cancelled(library, do, read_only, outcome):
    library.rebuild(actions=[action(hang, read_only=read_only, timeout=BRIEF, **UNCONFIRMED)])
    library.model.add(call("work"), "Sorry.")
    assert ended(do(library.chat.send, "Work")) == [(outcome,)]
    assert library.audit() == ([] if read_only else [("unknown",)])


@pytest.mark.parametrize("hook", ["check", "enabled", "prompt_context"])
def test_a_check_or_a_hook_that_hangs_lets_nothing_run(library, do, hook):
    async def hanging(*args):
        await hang()

    library.rebuild(limits=Limits(action_timeout=BRIEF), **{hook: hanging})
    library.model.add(call("tag", book="A"), "Sorry.")
    if hook == "prompt_context":
        with pytest.raises(ModelError, match="TimeoutError"):
            do(library.chat.send, "Tag A")
    else:
        assert ended(do(library.chat.send, "Tag A")) == [("A", "refused")]
    assert library.ran == []


async def test_a_sync_write_that_hangs_is_left_behind_and_its_outcome_still_comes(library, release):
    library.rebuild(actions=[action(lambda: release.wait(30), timeout=BRIEF, **UNCONFIRMED)])
    library.model.add(call("work"), "It needs checking.", "It went through.")
    assert ended(await library.chat.asend("Work")) == [("unknown",)]
    assert library.audit() == [("running",)]
    release.set()
    eventually(lambda: library.audit() == [("done",)])
    assert ended(await library.chat.asend("Well?")) == [("done",)]


@pytest.mark.parametrize("in_chat", [False, True])
async def test_a_late_outcome_reaches_the_listener_once(library, release, in_chat):
    heard, work = [], action(lambda: release.wait(30), timeout=BRIEF, **UNCONFIRMED)
    library.rebuild(actions=[work], on_event=lambda event: isinstance(event, Call) and heard.append(event))
    library.model.add(call("work"), "It needs checking.", "It went through.")
    await (library.chat.asend("Work") if in_chat else library.mentor.arun(LEE, "work"))
    release.set()
    eventually(lambda: len(heard) == 2)
    if in_chat:
        assert ended(await library.chat.asend("Well?")) == [("done",)]
    await library.mentor.aclose()
    assert [(call.outcome, call.user) for call in heard] == [("unknown", LEE), ("done", LEE)]


@pytest.mark.parametrize("way", [lambda chat: chat.send("Work"), lambda chat: list(chat.stream("Work"))])
def test_a_sync_action_on_its_callers_thread_lets_go_of_the_chat_thread(library, release, way):
    library.rebuild(actions=[action(lambda: release.wait(30), timeout=BRIEF, **UNCONFIRMED)])
    library.model.add(call("work"))
    with ThreadPoolExecutor() as pool:
        pool.submit(way, library.chat)
        eventually(library.audit)
        once_free(library.mentor.erase_user, LEE)
        assert library.audit() == [("running",)]
        release.set()
    assert library.audit() == [("done",)]


@pytest.mark.slow
def test_a_slow_sync_action_that_nobody_took_the_thread_from_just_goes_on(library, release):
    library.rebuild(actions=[action(lambda: release.wait(0.2), timeout=BRIEF, **UNCONFIRMED)])
    assert (ended(reply := library.say(call("work"), "Done.")), reply.text) == ([("done",)], "Done.")


@pytest.mark.slow
async def test_hung_reads_do_not_starve_other_peoples_actions(release):
    entered = []
    stuck = action(lambda: entered.append(1) or release.wait(60), name="stuck", description="Hang", read_only=True)
    healthy = action(lambda: "Fine.", name="healthy", description="Work", read_only=True)
    async with Mentor(ScriptedModel(), actions=[stuck, healthy]) as mentor:
        hung = [asyncio.create_task(mentor.arun(LEE, "stuck")) for _ in range(300)]
        await asyncio.to_thread(eventually, lambda: len(entered) == 300)
        assert (await asyncio.wait_for(mentor.arun(User("kim"), "healthy"), 20)).result == "Fine."
        release.set()
        await asyncio.gather(*hung)


@pytest.mark.parametrize("in_a_task", [False, True])
@pytest.mark.parametrize(("read_only", "outcome"), [(True, "failed"), (False, "unknown")])
def test_an_async_action_that_exits_ends_only_its_own_call(library, read_only, outcome, in_a_task):
    async def leave():
        raise SystemExit(3)

    async def work():
        await (asyncio.create_task(leave()) if in_a_task else leave())

    async def fine():
        return "Fine."

    library.rebuild(
        actions=[action(work, read_only=read_only, **UNCONFIRMED), action(fine, description="A", read_only=True)]
    )
    assert ended(library.say(call("work"), call("fine"), "One of them ended.")) == [(outcome,), ("done",)]


async def test_a_read_that_swallows_its_cancellation_does_not_carry_the_run_on(library):
    entered = asyncio.Event()

    async def stubborn():
        entered.set()
        try:
            await hang()
        except asyncio.CancelledError:
            return "Still here."

    library.rebuild(actions=[*library.actions, action(stubborn, description="Look", read_only=True)])
    library.model.add([call("stubborn"), call("tag", book="A")], "Done.")
    task = asyncio.create_task(library.chat.asend("Look, then tag"))
    await entered.wait()
    task.cancel()
    with pytest.raises(asyncio.CancelledError):
        await task
    await asyncio.sleep(0.05)
    assert (library.ran, library.model.remaining) == ([], 1)


@pytest.mark.parametrize(
    "way",
    [
        lambda mentor: mentor.chat(LEE).send("Note it"),
        lambda mentor: list(mentor.chat(LEE).stream("Note it")),
        lambda mentor: list(
            mentor.graph.stream({"messages": ["Note it"]}, THREAD, context={"user": LEE}, stream_mode="messages")
        ),
    ],
)
def test_a_sync_callers_actions_and_checks_run_on_its_thread(library, way):
    def note(connection: sqlite3.Connection) -> None:
        connection.execute("INSERT INTO notes VALUES (1)")

    connection = sqlite3.connect(":memory:")
    connection.execute("CREATE TABLE notes (n)")
    library.rebuild(actions=[action(note, check=note, **UNCONFIRMED)], services={sqlite3.Connection: connection})
    library.model.add(call("work"), "Noted.")
    way(library.mentor)
    assert (library.audit(), connection.execute("SELECT count(*) FROM notes").fetchone()) == ([("done",)], (2,))
    connection.close()


def test_a_sync_reader_hears_that_a_call_has_started_before_it_runs(library):
    library.model.add(call("tag", book="A"), "Tagged.")
    seen = [list(library.ran) for event in library.chat.stream("Tag A") if isinstance(event, CallStarted)]
    assert (seen, library.ran) == ([[]], ["tagged A"])


@pytest.mark.slow
def test_a_silent_model_frees_the_thread(library, do, release):
    library.rebuild(limits=Limits(model_timeout=BRIEF))
    library.model.add(call("tag", book="A"), lambda request: release.wait(0.5) or "Too late.")
    with pytest.raises(ModelError, match="silent") as raised:
        do(library.chat.send, "Tag A")
    assert ended(raised.value) == [("A", "done")]
    library.mentor.erase_user(LEE)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning")
def test_a_write_whose_event_loop_was_closed_under_it_does_not_read_running_for_ever(library):
    loop = asyncio.new_event_loop()

    @action(requires_confirmation=False, timeout=timedelta(seconds=0.5))
    async def hang() -> None:
        """Hang."""
        run.cancel()
        await asyncio.Event().wait()

    library.rebuild(actions=[hang])
    with pytest.raises(asyncio.CancelledError):
        loop.run_until_complete(run := loop.create_task(library.mentor.arun(LEE, "hang")))
    loop.close()
    eventually(lambda: library.audit() == [("unknown",)])


async def test_a_sync_close_does_not_wait_for_a_write_on_the_loop_that_it_blocks(library, caplog):
    release = asyncio.Event()

    @action(requires_confirmation=False)
    async def hang() -> None:
        """Hang."""
        run.cancel()
        await release.wait()

    library.rebuild(actions=[hang])
    with pytest.raises(asyncio.CancelledError):
        await (run := asyncio.create_task(library.mentor.arun(LEE, "hang")))
    library.mentor.close()
    assert "Use aclose()" in caplog.text
    release.set()


@pytest.mark.slow
def test_a_stream_that_is_collected_in_the_middle_of_a_transaction_holds_up_nobody(library):
    library.model.add(call("tag", book="A"), "Tagged.")
    circle = [library.chat.stream("Tag A")]
    circle.append(circle)
    next(circle[0])
    with library.mentor._database.connect(transaction=True):
        del circle
        gc.collect()
    eventually(lambda: library.audit() == [("A", "done")])


@pytest.mark.parametrize("mode", ["chat", "values", "messages"])
def test_a_stream_that_is_neither_read_nor_closed_lets_go_of_its_thread(library, mode):
    library.rebuild(limits=Limits(action_timeout=BRIEF))
    library.model.add(["One moment. ", call("tag", book="A")])
    graph, start = library.mentor.graph, {"messages": "Tag A"}
    stream = (
        library.chat.stream("Tag A")
        if mode == "chat"
        else graph.stream(start, THREAD, context={"user": LEE}, stream_mode=mode)
    )
    next(stream)
    once_free(lambda: library.mentor.delete_thread("t"))
    with pytest.raises(ThreadBusy):
        list(stream)
    assert library.ran == []


LEFT_OPEN = """
import asyncio
from mentorgraph import CallContext, Mentor, action
from mentorgraph.testing import ScriptedModel, call

@action(description="Tag", requires_confirmation=False)
async def tag(book: str, context: CallContext):
    context.progress("Tagging")
    await asyncio.sleep(0.3)
    print(book)

graph = Mentor(ScriptedModel([[call("tag", book="A"), call("tag", book="B")]]), actions=[tag]).graph
stream = graph.stream({"messages": "Tag them"}, {"configurable": {"thread_id": "t"}}, stream_mode="custom")
next(stream)
"""


@pytest.mark.slow
def test_a_stream_that_is_left_open_finishes_its_write_and_does_not_keep_the_process():
    assert subprocess.check_output([sys.executable, "-c", LEFT_OPEN], timeout=60, text=True).startswith("A\n")
