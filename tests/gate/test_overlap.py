"""Neighbouring reads wait at the same time. Nothing else does, and all ends in the message's order."""

import asyncio
import threading
import time
from datetime import timedelta

import pytest
from langchain_core.tools import tool
from langchain_core.tracers.run_collector import RunCollectorCallbackHandler
from langgraph import types
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph
from support.desk import THREAD, resume, say
from support.library import LEE, ended

from mentorgraph import ActionError, CallContext, Confirm, DefinitionError, Limits, Mentor, action
from mentorgraph.events import Call, Progress
from mentorgraph.testing import Recording, call, replay

ASK = {"messages": [("user", "Go")]}
pause = types.interrupt  # under this name, the gate cannot see that a read may ask


class Shelves:
    """A read of a book ends only once its steps in `after` are in the log, so it cannot pass without overlapping."""

    def __init__(self, library, kind):
        self.library, self.log, self.after = library, [], {}

        def is_due(book):
            return all(step in self.log for step in self.after.get(book, ()))

        def end(book):
            self.log.append(f"-{book}" if is_due(book) else f"gave up {book}")
            if book == "lost":
                raise ActionError("It is lost.")
            return f"{book} is in."

        def look(book: str, context: CallContext) -> str:
            self.log.append(f"+{book}")
            context.progress(book)
            for _ in range(5000):
                if not is_due(book):
                    time.sleep(0.001)
            return pause(book) if book.startswith("?") else end(book)

        async def alook(book: str, context: CallContext) -> str:
            self.log.append(f"+{book}")
            context.progress(book)
            try:
                for _ in range(5000):
                    if not is_due(book):
                        await asyncio.sleep(0.001)
            except asyncio.CancelledError:
                self.log.append(f"cancelled {book}")
                raise
            return pause(book) if book.startswith("?") else end(book)

        @action(requires_confirmation=False)
        def move(book: str) -> None:
            """Move a book."""
            self.log.append(f"moved {book}")

        self.kind, self._look, self._move = kind, look if kind == "sync" else alook, move
        self.build()

    def build(self, *others, limits=None, **options):
        options = {"overlap": True, **options}
        look = action(self._look, name="look", description="Look for a book.", read_only=True, **options)
        self.library.rebuild(actions=[look, self._move, *others], limits=limits)

    def wait_for(self, *steps):
        for _ in range(5000):
            if all(step in self.log for step in steps):
                return
            time.sleep(0.001)
        raise AssertionError(self.log)

    def ends(self):
        return [step for step in self.log if step[0] != "+"]

    def results(self):
        return [message.text for message in self.library.model.requests[-1].messages if message.type == "tool"]


@pytest.fixture(params=["sync", "async"])
def shelves(library, request):
    return Shelves(library, request.param)


def looks(*books):
    return [call("look", book=book) for book in books]


async def drain(events):
    return [event async for event in events]


WAYS = {
    "send": lambda it: it.chat.send("Go"),
    "asend": lambda it: asyncio.run(it.chat.asend("Go")),
    "stream": lambda it: list(it.chat.stream("Go")),
    "astream": lambda it: asyncio.run(drain(it.chat.astream("Go"))),
    "invoke": lambda it: say(it.mentor.graph, "Go", LEE),
    "ainvoke": lambda it: asyncio.run(it.mentor.graph.ainvoke(ASK, THREAD, context={"user": LEE})),
    "tokens": lambda it: list(it.mentor.graph.stream(ASK, THREAD, context={"user": LEE}, stream_mode="messages")),
}


@pytest.mark.parametrize("way", WAYS)
def test_reads_that_end_backwards_are_told_in_the_messages_order(library, shelves, way):
    heard = []
    library.mentor = library.mentor.replace(on_event=heard.append)
    shelves.after = {"A": ["-lost"], "lost": ["-C"]}
    library.model.add(looks("A", "lost", "C"), "Found.")
    with library.mentor:
        WAYS[way](library)
    assert shelves.ends() == ["-C", "-lost", "-A"]
    assert [(e.args["book"], e.outcome) for e in heard if isinstance(e, Call)] == [
        ("A", "done"),
        ("lost", "failed"),
        ("C", "done"),
    ]
    first, second, third = shelves.results()
    assert (first, "It is lost." in second, third) == ("A is in.", True, "C is in.")


def test_no_read_overlaps_or_passes_a_write(library, shelves, do):
    shelves.after = {"A": ["-B"], "C": ["-D"]}
    library.model.add([*looks("A", "B"), call("move", book="A"), *looks("C", "D")], "Done.")
    do(library.chat.send, "Go")
    assert shelves.ends() == ["-B", "-A", "moved A", "-D", "-C"]
    assert shelves.log[4] == "moved A"


def test_no_read_passes_one_that_needs_a_person_and_a_refused_one_holds_up_none(library, shelves, do):
    def rule(book):
        if book == "banned":
            raise ActionError("No.")
        return Confirm("It is rare.") if book == "rare" else None

    shelves.build(check=rule)
    shelves.after = {"A": ["-B"], "C": ["-D"]}
    library.model.add([*looks("A", "banned", 7, "B", "rare", "C", "D")], "Done.")
    reply = do(library.chat.send, "Go")
    assert ended(reply) == [("A", "done"), ("banned", "refused"), (7, "invalid"), ("B", "done")]
    assert sorted(shelves.log) == ["+A", "+B", "-A", "-B"]
    assert ended(do(library.chat.approve, reply.pending.id)) == [("rare", "done"), ("C", "done"), ("D", "done")]
    assert (shelves.log[4:6], shelves.ends()[-2:]) == (["+rare", "-rare"], ["-D", "-C"])


@pytest.mark.parametrize("limit", [1, 3])
def test_no_more_run_at_once_than_the_limit(library, shelves, limit):
    shelves.build(limits=Limits(reads_at_once=limit))
    shelves.after = {str(n): [f"+{min(n + limit - 1, 7)}"] for n in range(8)}
    library.say(looks(*"01234567"), "Done.")
    steps = [{"+": 1, "-": -1}[step[0]] for step in shelves.log]
    assert max(sum(steps[:end]) for end in range(17)) == limit


def test_overlap_false_has_a_read_run_alone(library, shelves):
    shelves.build(overlap=False)
    library.say(looks("A", "B", "C"), "Done.")
    assert shelves.log == ["+A", "-A", "+B", "-B", "+C", "-C"]


def test_a_write_cannot_be_told_to_overlap():
    with pytest.raises(DefinitionError, match="writes never overlap"):
        Mentor(actions=[action(lambda: None, name="pay", description="Pay.", overlap=True)])


def test_each_read_has_its_own_time_though_it_waits_for_its_turn(library, shelves, do):
    @action(read_only=True)
    def slow() -> str:
        """Outlast the others' time."""
        time.sleep(0.15)
        shelves.log.append("slow")
        return "At last."

    shelves.build(action(slow, read_only=True, overlap=True), timeout=timedelta(seconds=0.1))
    shelves.after = {"late": ["slow"], "hung": ["released"]}
    library.model.add([call("slow"), *looks("late", "hung", "lost", "A")], "Done.")
    reply = do(library.chat.send, "Go")
    assert [call.cause for call in reply.calls] == [None, "timeout", "timeout", "action_error", None]
    assert shelves.kind == "sync" or {"cancelled late", "cancelled hung"} <= set(shelves.log)
    shelves.log.append("released")


def test_progress_is_streamed_while_all_run_and_closing_the_stream_ends_them(library, shelves):
    shelves.after = dict.fromkeys("AB", ("released",))
    library.model.add([*looks("A", "B"), call("move", book="A")], "Hello.")
    events = library.chat.stream("Go")
    progress = (event.text for event in events if isinstance(event, Progress))
    assert {next(progress), next(progress)} == {"A", "B"}
    events.close()
    shelves.wait_for(*(["cancelled A", "cancelled B"] if shelves.kind == "async" else []))
    shelves.log.append("released")
    assert (library.chat.send("Hello").text, "moved A" in shelves.log) == ("Hello.", False)


async def test_a_cancelled_run_ends_its_reads_and_their_traces(library, shelves):
    shelves.after, collector = dict.fromkeys("AB", ("released",)), RunCollectorCallbackHandler()
    library.model.add([*looks("A", "B"), call("move", book="A")])
    run = asyncio.create_task(library.chat.asend("Go", config={"callbacks": [collector]}))
    await asyncio.to_thread(shelves.wait_for, "+A", "+B")
    run.cancel()
    with pytest.raises(asyncio.CancelledError):
        await run
    await asyncio.to_thread(shelves.wait_for, *(["cancelled A", "cancelled B"] if shelves.kind == "async" else []))
    shelves.log.append("released")
    assert "moved A" not in shelves.log
    assert [(run.inputs["book"], bool(run.end_time)) for run in tool_runs(collector.traced_runs)] == [
        ("A", True),
        ("B", True),
    ]


def tool_runs(runs):
    return [found for run in runs for found in ([run] if run.run_type == "tool" else tool_runs(run.child_runs))]


def test_each_read_is_traced_with_its_own_result(library, shelves, do):
    shelves.after, collector = {"A": ["-B"]}, RunCollectorCallbackHandler()
    library.model.add(looks("A", "B"), "Done.")
    do(library.chat.send, "Go", config={"callbacks": [collector]})
    traced = [(run.inputs["book"], run.outputs["output"].text) for run in tool_runs(collector.traced_runs)]
    assert traced == [("A", "A is in."), ("B", "B is in.")]


def test_a_read_that_is_seen_to_ask_is_passed_by_none(library, shelves):
    @action(read_only=True)
    def ask() -> str:
        """Ask."""
        return types.interrupt("Which?")

    shelves.build(ask)
    question = library.say([call("ask"), *looks("A", "B")], "Done.").question
    assert shelves.log == []
    shelves.after = {"A": ["-B"]}
    library.chat.answer(question.id, "That one.")
    assert (shelves.results(), shelves.ends()[-2:]) == (["That one.", "A is in.", "B is in."], ["-B", "-A"])


@pytest.mark.parametrize("in_parent", [False, True])
def test_unforeseen_questions_come_in_order_and_each_gets_its_own_answer(library, shelves, in_parent):
    graph = library.mentor.graph
    if in_parent:
        builder = StateGraph(MessagesState).add_node("mentor", library.mentor.compile()).add_edge(START, "mentor")
        graph = builder.compile(InMemorySaver())
    shelves.after = {"?1": ["+?2"]}
    library.model.add(looks("A", "?1", "?2", "B"), "Done.")
    [first] = say(graph, "Go", LEE)["__interrupt__"]
    [second] = resume(graph, "one", LEE)["__interrupt__"]
    resume(graph, "two", LEE)
    assert (first.value, second.value, shelves.results()) == ("?1", "?2", ["A is in.", "one", "two", "B is in."])
    assert shelves.log.count("+A") == 1


@pytest.mark.parametrize("real_actions", [False, True])
def test_a_thread_whose_reads_overlapped_replays(library, shelves, real_actions):
    shelves.after = {"A": ["-lost"]}
    library.say(looks("A", "lost", "C"), "Done.")
    report = replay(Recording.from_thread(library.mentor, "t"), library.mentor, real_actions=real_actions)
    assert report.ok, report


def test_langchain_tools_overlap(library, do):
    meeting = threading.Barrier(2, timeout=5)

    @tool
    def meet(book: str) -> int:
        """Wait for the other."""
        return meeting.wait()

    library.rebuild(actions=[action(meet, read_only=True)])
    library.model.add([call("meet", book="A"), call("meet", book="B")], "Done.")
    assert ended(do(library.chat.send, "Go")) == [("A", "done"), ("B", "done")]
