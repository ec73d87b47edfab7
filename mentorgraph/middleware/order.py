"""LangChain starts all the tool calls of a message at once. This lets those for the gate through one by one."""

import weakref
from collections.abc import AsyncIterator, Awaitable, Callable, Collection, Container
from concurrent.futures import Future
from contextlib import asynccontextmanager
from dataclasses import dataclass, field

from langchain_core.messages import AIMessage
from langgraph.errors import GraphBubbleUp, GraphInterrupt

from mentorgraph.drivers import Driver, Job, deadline

ARRIVAL_SECONDS = 1.0
"""How long to wait for an earlier call to turn up, as another middleware may have answered it."""


@dataclass
class _Place:
    arrived: Future[None] = field(default_factory=Future)
    left: Future[bool] = field(default_factory=Future)
    """Whether the call got its result, so that the next may go on."""


class Line:
    """The calls of one message, in one run."""

    def __init__(self, ids: Collection[str]) -> None:
        self._places = {id: _Place() for id in ids}
        self.has_read_resume = False

    @asynccontextmanager
    async def turn_of(
        self, id: str, io: Driver, finished_earlier: Callable[[], Awaitable[Container[str]]]
    ) -> AsyncIterator[None]:
        """Wait for the calls in front. `finished_earlier` gives those that ended in another run, and will not come."""
        place, goes_on = self._places.get(id), False
        if place is None or place.arrived.done():  # another middleware has made it up, or is trying it again
            yield
            return
        place.arrived.set_result(None)
        try:
            await self._wait_for_those_before(id, io, finished_earlier)
            yield
            goes_on = True
        except Exception as error:
            goes_on = not isinstance(error, GraphBubbleUp)  # other middleware may turn any other into a result
            raise
        finally:
            place.left.set_result(goes_on)

    async def _wait_for_those_before(
        self, id: str, io: Driver, finished_earlier: Callable[[], Awaitable[Container[str]]]
    ) -> None:
        ids, seconds_left = list(self._places), deadline(ARRIVAL_SECONDS)
        before = {other: self._places[other] for other in ids[: ids.index(id)]}
        finished = () if all(place.arrived.done() for place in before.values()) else await finished_earlier()
        for other, place in before.items():
            if place.arrived.done() or (other not in finished and await io.wait(Job(place.arrived), seconds_left())):
                while not place.left.done():
                    await io.wait(Job(place.left), 3600)
                if not place.left.result():
                    raise GraphInterrupt(())  # it pauses too, and adds nothing to what the person is asked


_lines: dict[int, Line] = {}


def line_of(message: AIMessage, names: Container[str]) -> Line:
    """The tasks of one run share the message object, while every other run reads a copy of its own."""
    if id(message) not in _lines:
        line = Line([call["id"] or "" for call in message.tool_calls if call["name"] in names])
        if _lines.setdefault(id(message), line) is line:
            weakref.finalize(message, _lines.pop, id(message))
    return _lines[id(message)]
