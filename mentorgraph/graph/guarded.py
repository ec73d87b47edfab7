"""A compiled graph that every run must be admitted to."""

import copy
from collections.abc import AsyncIterator, Iterator
from contextlib import aclosing
from typing import Any, cast

from langchain_core.messages import AnyMessage
from langchain_core.runnables import RunnableConfig
from langgraph.graph.state import CompiledStateGraph

from mentorgraph.drivers import SYNC, AsyncDriver, Driver, complete
from mentorgraph.graph.admission import Admission
from mentorgraph.graph.run import App
from mentorgraph.graph.state import Context, State
from mentorgraph.storage.checkpoints import Checkpointer
from mentorgraph.text import draw


class GuardedGraph(CompiledStateGraph[State, Context, Any, State]):
    """`invoke`, `batch`, `astream_events` and the rest all come through `stream` or `astream`."""

    def __init__(self, *, app: App, **attributes: Any) -> None:
        super().__init__(**attributes)
        self.app = app

    async def stored_messages(self, io: Driver, thread_id: str) -> list[AnyMessage]:
        """A thread's whole transcript. It checks no owner."""
        graph = copy.copy(self)
        graph.checkpointer = Checkpointer.for_run(cast(Any, self.checkpointer), None, is_for_chat=False)
        state = await io.either(graph.get_state, graph.aget_state, {"configurable": {"thread_id": thread_id}})
        return list(state.values.get("messages", []))

    def _repr_mimebundle_(self, **options: Any) -> dict[str, Any]:
        # LangGraph's own picture would send the graph to a web service.
        return {"text/plain": repr(self), "image/svg+xml": draw("graph_svg", self)}

    def stream(self, input: Any, config: RunnableConfig | None = None, **options: Any) -> Iterator[Any]:
        door = Admission(self, self.app, SYNC, input, config, options)
        complete(door.enter())
        try:
            yield from CompiledStateGraph.stream(door.graph, door.input, door.config, **door.options)
        except BaseException as error:
            complete(door.leave(error))
            raise
        complete(door.leave(None))

    async def astream(self, input: Any, config: RunnableConfig | None = None, **options: Any) -> AsyncIterator[Any]:
        door = Admission(self, self.app, AsyncDriver(), input, config, options)
        await door.enter()
        try:
            chunks = CompiledStateGraph.astream(door.graph, door.input, door.config, **door.options)
            async with aclosing(cast(Any, chunks)):
                async for chunk in chunks:
                    yield chunk
        except BaseException as error:
            await door.leave(error)
            raise
        await door.leave(None)
