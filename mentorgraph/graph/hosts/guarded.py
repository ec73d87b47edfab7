"""A compiled graph that every run must be admitted to."""

import copy
from collections.abc import AsyncIterator, Generator, Iterator
from contextlib import aclosing, closing
from typing import Any, cast

from langchain_core.messages import AnyMessage
from langchain_core.runnables import RunnableConfig
from langgraph.graph.state import CompiledStateGraph

from mentorgraph.concurrency.drivers import ASYNC, SYNC, Driver, complete
from mentorgraph.concurrency.relay import Relay
from mentorgraph.graph import picture
from mentorgraph.graph.app import App
from mentorgraph.graph.attachments import Attachments
from mentorgraph.graph.hosts.admission import Admission
from mentorgraph.graph.state import Context, State
from mentorgraph.storage.checkpoints import Checkpointer

# In these modes LangGraph runs each node on a thread of its own, so the host's code is sent back to the caller's.
_LIVE_MODES = frozenset({"messages", "custom", "tools"})


class GuardedGraph(CompiledStateGraph[State, Context, Any, State]):
    """`invoke`, `batch`, `astream_events` and the rest all come through `stream` or `astream`."""

    def __init__(self, *, app: App, **attributes: Any) -> None:
        super().__init__(**attributes)
        self.app = app

    async def stored_messages(self, io: Driver, thread_id: str, *, with_files: bool = False) -> list[AnyMessage]:
        """A thread's whole transcript. It checks no owner."""
        graph = copy.copy(self)
        graph.checkpointer = Checkpointer.for_run(cast(Any, self.checkpointer), None, is_for_chat=False)
        state = await io.either(graph.get_state, graph.aget_state, {"configurable": {"thread_id": thread_id}})
        messages = list(state.values.get("messages", []))
        return await Attachments(io, self.app.ledger.database, thread_id).put_back(messages) if with_files else messages

    def _repr_mimebundle_(self, **options: Any) -> dict[str, Any]:
        # LangGraph's own picture would send the graph to a web service.
        return {"text/plain": repr(self), "image/svg+xml": picture.svg(self.builder, self.app.catalog)}

    def stream(self, input: Any, config: RunnableConfig | None = None, **options: Any) -> Iterator[Any]:
        modes = options.get("stream_mode") or ()
        if not (options.get("subgraphs") or _LIVE_MODES.intersection([modes] if isinstance(modes, str) else modes)):
            return self._stream(SYNC, input, config, options)
        relay = Relay()

        def run() -> None:
            with closing(self._stream(relay, input, config, options)) as chunks:
                for chunk in chunks:
                    relay.put(chunk)
                    complete(relay.keep_up())

        return relay.stream(run)

    def _stream(
        self, io: Driver, input: Any, config: RunnableConfig | None, options: dict[str, Any]
    ) -> Generator[Any, None, None]:
        door = Admission(self, self.app, io, input, config, options)
        complete(door.enter())
        try:
            chunks = CompiledStateGraph.stream(door.graph, door.input, door.config, **door.options)
            with closing(cast(Any, chunks)):
                for chunk in chunks:
                    with door.run.gate.waiting_for_reader():
                        yield chunk
        except BaseException as error:
            complete(door.leave(error))
            raise
        complete(door.leave(None))

    async def astream(self, input: Any, config: RunnableConfig | None = None, **options: Any) -> AsyncIterator[Any]:
        door = Admission(self, self.app, ASYNC, input, config, options)
        await door.enter()
        try:
            chunks = CompiledStateGraph.astream(door.graph, door.input, door.config, **door.options)
            async with aclosing(cast(Any, chunks)):
                async for chunk in chunks:
                    with door.run.gate.waiting_for_reader():
                        yield chunk
        except BaseException as error:
            await door.leave(error)
            raise
        await door.leave(None)
