"""A chat's work, for either driver: running the graph."""

import asyncio
import functools
from collections.abc import AsyncGenerator, Callable, Generator, Mapping
from dataclasses import dataclass
from typing import Any

from langchain_core.messages import HumanMessage
from langchain_core.runnables import RunnableConfig
from langgraph.types import Command

from mentorgraph.concurrency.drivers import Driver, call_soon
from mentorgraph.concurrency.relay import Relay
from mentorgraph.errors import InvalidInput
from mentorgraph.graph.hosts.guarded import GuardedGraph
from mentorgraph.graph.hosts.inputs import COORDINATES
from mentorgraph.graph.run import RUN_KEY, Watcher
from mentorgraph.hosting.resumes import Answer, Decisions
from mentorgraph.reply import Event, Reply
from mentorgraph.user import User

Input = HumanMessage | Decisions | Answer
OnStart = Callable[[], object] | None
Config = RunnableConfig | None


@dataclass(frozen=True)
class Conversation:
    graph: GuardedGraph
    user: User | None
    thread_id: str
    visitor: str | None = None
    """Tells an anonymous visitor of a web page from the others."""

    async def run(self, io: Driver, input: Input, config: Config = None) -> Reply:
        watcher = Watcher()
        await io.either(self.graph.invoke, self.graph.ainvoke, **self._request(input, config, watcher))
        assert watcher.run
        return watcher.run.reply()

    def stream(self, input: Input, config: Config, on_start: OnStart) -> Generator[Event, None, None]:
        relay = Relay()
        watcher = Watcher(relay, relay.put, on_start and functools.partial(relay.on_readers_thread, on_start))
        yield from relay.stream(functools.partial(self.graph.invoke, **self._request(input, config, watcher)))

    async def astream(self, input: Input, config: Config, on_start: OnStart) -> AsyncGenerator[Event, None]:
        loop, events = asyncio.get_running_loop(), asyncio.Queue[Event | None]()

        def put(event: Event | None) -> None:
            call_soon(loop, functools.partial(events.put_nowait, event))

        watcher = Watcher(on_event=put, on_start=on_start, visitor=self.visitor)
        run = loop.create_task(self.graph.ainvoke(**self._request(input, config, watcher)))
        run.add_done_callback(lambda _: put(None))
        try:
            while event := await events.get():
                yield event
        except BaseException as error:
            watcher.is_closing = isinstance(error, GeneratorExit)
            run.cancel()
            await asyncio.shield(asyncio.gather(run, return_exceptions=True))
            raise
        await run

    def _request(self, input: Input, config: Config, watcher: Watcher) -> dict[str, Any]:
        if not isinstance(config, Mapping | None):
            raise InvalidInput(f"config must be a LangChain config, which is a dict, not a {type(config).__name__}.")
        given: Any = config or {}
        configurable = given.get("configurable") or {}
        if named := next((key for key in COORDINATES if key in given or key in configurable), None):
            raise InvalidInput(f"A chat has its own thread, so its config cannot name a {named}.")
        return {
            "input": {"messages": [input]} if isinstance(input, HumanMessage) else Command(resume=input),
            "config": {**given, "configurable": {**configurable, "thread_id": self.thread_id}},
            "context": {"user": self.user, RUN_KEY: watcher},
            "stream_mode": [],
        }
