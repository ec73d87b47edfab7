"""mentorgraph's CPU for a turn through each way in, on a new thread and on a long one.

    python benchmarks/ways_in.py [--postgres URL]

Every way runs the support desk of overhead.py on disk, against the same scripted server, and they take turns. A figure
is the mean over READ, WRITE and FOLLOW of each one's median. PostgreSQL gets a schema of its own, which is dropped
afterwards; the database server's CPU is not counted.
"""

import argparse
import asyncio
import contextvars
import os
import tempfile
import time
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path

from bank import postgres_schema
from harness.apps import cases
from harness.frameworks.ours import USER, agent_class
from harness.judge import is_right
from harness.measures import WARM_UP_ROUNDS, WINDOW, kind_of_turn, typical
from harness.scripted_server import ScriptedServer
from harness.table import print_table
from langchain_core.messages import AIMessage, ToolMessage
from langchain_openai import ChatOpenAI
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.types import Command

from mentorgraph import Mentor

WAYS = ["sync", "async", "stream", "async-stream", "graph", "parent-graph", "bare-parent", "postgres", "postgres-async"]

Send = Callable[[str, str], str]


def through_chat(mentor: Mentor, send, approve) -> Send:
    def turn(thread: str, text: str) -> str:
        chat = mentor.chat(USER, thread)
        reply = send(chat, text)
        return (approve(chat, reply.pending.id) if reply.pending else reply).text

    return turn


def through_graph(graph) -> Send:
    def turn(thread: str, text: str) -> str:
        config, context = {"configurable": {"thread_id": thread}}, {"user": USER}
        state = graph.invoke({"messages": [("user", text)]}, config, context=context)
        for pause in state.get("__interrupt__", []):
            state = graph.invoke(Command(resume={pause.id: {"type": "approve"}}), config, context=context)
        return state["messages"][-1].text

    return turn


def chat_node(mentor: Mentor):
    """A chat whose turn's messages go into a parent's state. What this costs beyond the chat is the parent's own."""

    def node(state, config):
        def talk():
            chat = mentor.chat(USER, config["configurable"]["thread_id"])
            reply = chat.send(state["messages"][-1].text)
            return chat.approve(reply.pending.id) if reply.pending else reply

        reply = contextvars.Context().run(talk)
        [made] = reply.calls
        asking = AIMessage("", tool_calls=[{"name": made.action, "args": made.args, "id": made.id}])
        return {"messages": [asking, ToolMessage(reply.text, tool_call_id=made.id), AIMessage(reply.text)]}

    return node


async def last(events):
    return [event async for event in events][-1]


def way_in(way: str, mentor: Mentor, loop: asyncio.Runner, folder: Path, stack: ExitStack) -> Send:
    match way:
        case "sync" | "postgres":
            return through_chat(mentor, lambda chat, text: chat.send(text), lambda chat, id: chat.approve(id))
        case "async" | "postgres-async":
            return through_chat(
                mentor, lambda chat, text: loop.run(chat.asend(text)), lambda chat, id: loop.run(chat.aapprove(id))
            )
        case "stream":
            return through_chat(
                mentor, lambda chat, text: [*chat.stream(text)][-1], lambda chat, id: [*chat.stream(approve=id)][-1]
            )
        case "async-stream":
            return through_chat(
                mentor,
                lambda chat, text: loop.run(last(chat.astream(text))),
                lambda chat, id: loop.run(last(chat.astream(approve=id))),
            )
        case "graph":
            return through_graph(mentor.graph)
        case _:
            node = mentor.compile() if way == "parent-graph" else chat_node(mentor)
            parent = StateGraph(MessagesState).add_node("mentor", node).add_edge(START, "mentor")
            saver = stack.enter_context(SqliteSaver.from_conn_string(str(folder / f"{way}-state.db")))
            return through_graph(parent.compile(checkpointer=saver))


def parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--ways", nargs="+", choices=WAYS, default=WAYS)
    parser.add_argument("--turns", type=int, default=100)
    parser.add_argument("--postgres", default=os.environ.get("MENTORGRAPH_TEST_POSTGRES"), help="a server's URL")
    options = parser.parse_args()
    if options.turns < WINDOW:
        parser.error(f"--turns must be at least {WINDOW}")
    if not options.postgres:
        print("PostgreSQL is left out: give --postgres, or set MENTORGRAPH_TEST_POSTGRES.")
        options.ways = [way for way in options.ways if not way.startswith("postgres")]
    return options


def main() -> None:
    options, app = parse(), cases.build()

    def measure(ways: dict[str, Send], threads: list[str]) -> dict[str, float]:
        times: dict[str, list[float]] = {way: [] for way in ways}
        for index, thread in enumerate(threads):
            turn = cases.TURNS[kind_of_turn(index)]
            for way, send in ways.items():
                app.journal.clear()
                started = time.process_time()
                reply = send(thread, turn.text)
                times[way].append((time.process_time() - started) * 1000)
                if not is_right(turn, {"reply": reply, "writes": app.journal, "error": None}):
                    raise SystemExit(f"{way} got {turn.text!r} wrong: {reply!r}, {app.journal}")
        return {way: typical(ms) for way, ms in times.items()}

    with ExitStack() as stack:
        server, loop = stack.enter_context(ScriptedServer()), stack.enter_context(asyncio.Runner())
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        model = ChatOpenAI(model="scripted", base_url=server.url, api_key="unused")
        ways = {}
        for way in options.ways:
            is_postgres = way.startswith("postgres")
            database = stack.enter_context(postgres_schema(options.postgres)) if is_postgres else folder / f"{way}.db"
            mentor = stack.enter_context(Mentor(model, agents=map(agent_class, app.specialists), database=database))
            ways[way] = way_in(way, mentor, loop, folder, stack)
        first = measure(ways, [f"new-{number}" for number in range(WINDOW + WARM_UP_ROUNDS * len(cases.TURNS))])
        late = measure(ways, ["long"] * options.turns)
    rows = [[way, f"{first[way]:.1f}", f"{late[way]:.1f}"] for way in ways]
    print_table("CPU ms for a turn", ["Way in", "Turn 1", f"Turn {options.turns}"], rows)


if __name__ == "__main__":
    main()
