"""A chat's work, for either driver: running the graph, and reading a run or a thread back."""

import json
from collections.abc import AsyncGenerator, Callable, Generator, Iterator
from contextlib import aclosing, closing
from dataclasses import dataclass
from typing import Any, cast

from langchain_core.messages import AIMessage, HumanMessage
from langchain_core.runnables import RunnableConfig
from langgraph.types import Command

from mentorgraph.catalog.entries import COORDINATOR
from mentorgraph.drivers import Driver
from mentorgraph.events import Event, Text
from mentorgraph.gate.decisions import Decision
from mentorgraph.graph.asking import SPEAKER
from mentorgraph.graph.guarded import GuardedGraph
from mentorgraph.graph.identity import check_transcript
from mentorgraph.graph.run import RUN_KEY, Watcher
from mentorgraph.graph.state import stamp
from mentorgraph.graph.turn import turns
from mentorgraph.reply import Confirmation, Reply
from mentorgraph.text import storable
from mentorgraph.user import User

Move = HumanMessage | Decision
OnStart = Callable[[], object] | None


@dataclass(frozen=True)
class Conversation:
    """A chat's work, for either driver."""

    graph: GuardedGraph
    user: User | None
    thread_id: str

    @property
    def config(self) -> RunnableConfig:
        return {"configurable": {"thread_id": self.thread_id}}

    def _request(self, move: Move, watcher: Watcher) -> dict[str, Any]:
        return {
            "input": Command(resume=move) if isinstance(move, Decision) else {"messages": [move]},
            "config": self.config,
            "context": {"user": self.user, RUN_KEY: watcher},
            "stream_mode": ["messages", "custom"] if watcher.streaming else [],
        }

    async def run(self, io: Driver, move: Move) -> Reply:
        watcher = Watcher()
        await io.either(self.graph.invoke, self.graph.ainvoke, **self._request(move, watcher))
        return _reply(watcher)

    def stream(self, move: Move, on_start: OnStart) -> Generator[Event, None, None]:
        events = _Events(on_start)
        with closing(cast(Any, self.graph.stream(**self._request(move, events.watcher)))) as chunks:
            for chunk in chunks:
                yield from events.of(*chunk)
        yield from events.last()

    async def astream(self, move: Move, on_start: OnStart) -> AsyncGenerator[Event, None]:
        events = _Events(on_start)
        async with aclosing(cast(Any, self.graph.astream(**self._request(move, events.watcher)))) as chunks:
            async for chunk in chunks:
                for event in events.of(*chunk):
                    yield event
        for event in events.last():
            yield event

    async def pending(self, io: Driver) -> Confirmation | None:
        record = await io.storage(self.graph.app.ledger.pending, self.thread_id, self.user)
        return record.as_confirmation() if record else None

    async def history(self, io: Driver) -> list[HumanMessage | AIMessage]:
        is_known = await io.storage(self.graph.app.ledger.check_owner, self.thread_id, self.user)
        messages = await self.graph.stored_messages(io, self.thread_id)
        if not is_known:
            check_transcript(messages, self.user, self.thread_id)
        said: list[HumanMessage | AIMessage] = []
        for turn in turns(messages):
            if turn.message:
                said.append(HumanMessage(turn.message.content, id=turn.id))
            if reply := turn.reply:
                said.append(AIMessage(str(reply.message.text), id=reply.message.id, name=reply.agent))
        return said


def _reply(watcher: Watcher) -> Reply:
    run = watcher.run
    assert run
    pending = run.pending.as_confirmation() if run.pending else None
    text, mark = (str(run.said.text), stamp(run.said)) if run.said else ("", {})
    return Reply(
        text=text,
        agent=pending.agent if pending else mark.get("agent", COORDINATOR),
        stop_reason="pending" if run.is_paused else mark.get("stop", "answered"),
        pending=pending,
        calls=run.calls,
        usage=run.usage,
        data=json.loads(text) if mark.get("json") else mark.get("data"),
        verdicts=run.verdicts,
    )


class _Events:
    """Turns LangGraph's stream into a chat's events."""

    def __init__(self, on_start: OnStart) -> None:
        self.watcher = Watcher(streaming=True, on_start=on_start)
        self._message_id, self._text, self._sent = "", "", 0

    def of(self, mode: str, chunk: Any) -> Iterator[Event]:
        if mode == "custom":
            if isinstance(chunk, Event):
                yield chunk
            return
        message, metadata = chunk
        if SPEAKER not in metadata or not message.text:
            return
        if message.id != self._message_id:
            self._message_id, self._text, self._sent = message.id, "", 0
        self._text += storable(str(message.text))
        # What starts like a tool call written as text may be thrown away, so it waits for the end.
        if self._sent or self._text.lstrip()[:1] not in "{[<`":
            yield Text(metadata[SPEAKER], self._text[self._sent :], self._message_id)
            self._sent = len(self._text)

    def last(self) -> Iterator[Event]:
        reply, run = _reply(self.watcher), self.watcher.run
        if reply.text and run and run.said and self._text[: self._sent] != reply.text:
            yield Text(reply.agent, reply.text, run.said.id or "")
        if reply.pending:
            yield reply.pending
        yield reply
