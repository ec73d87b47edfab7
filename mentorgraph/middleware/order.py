"""LangChain starts all the tool calls of a message at once. This lets those for the gate through one by one."""

import threading
import weakref
from collections.abc import AsyncIterator, Awaitable, Callable, Collection, Container
from concurrent.futures import Future
from contextlib import asynccontextmanager
from dataclasses import dataclass, field

from langchain_core.messages import AIMessage
from langgraph.errors import GraphBubbleUp, GraphInterrupt

from mentorgraph.concurrency.drivers import Driver, Job, deadline
from mentorgraph.gate.gate import Gate
from mentorgraph.storage.records import CallRecord

ARRIVAL_SECONDS = 1.0
"""How long to wait for an earlier call to turn up, as another middleware may have answered it."""

FinishedEarlier = Callable[[], Awaitable[Container[str]]]


@dataclass
class _Place:
    arrived: Future[None] = field(default_factory=Future)
    left: Future[bool] = field(default_factory=Future)
    """Whether the call got its result, so that the next may go on."""


class Line:
    """The calls of one message, in one run. They hand an open gate on, so that the ledger is read once for all."""

    def __init__(self, ids: Collection[str]) -> None:
        self.has_read_resume = False
        self.proposed: list[CallRecord] = []
        """The message's open calls as the gate takes them, worked out once for all."""
        self._finished: Container[str] | None = None
        self._places = {id: _Place() for id in ids}
        self._lock, self._inside = threading.Lock(), 0
        self._gate: Gate | None = None

    @asynccontextmanager
    async def turn_of(self, id: str, io: Driver, finished_earlier: FinishedEarlier) -> AsyncIterator[None]:
        """Wait for the calls in front. `finished_earlier` gives those that ended in another run, and will not come."""
        with self._lock:
            self._inside += 1
            place, goes_on = self._places.get(id), False
            if place and place.arrived.done():  # another middleware is trying the call again
                place = None
            elif place:
                place.arrived.set_result(None)
        try:
            if place:
                await self._wait_for_those_before(id, io, finished_earlier)
            yield
            goes_on = True
        except Exception as error:
            goes_on = not isinstance(error, GraphBubbleUp)  # other middleware may turn any other into a result
            raise
        finally:
            if place:
                place.left.set_result(goes_on)
            await self._leave()

    def take_gate(self) -> Gate | None:
        with self._lock:
            gate, self._gate = self._gate, None
        return gate

    async def hand_on(self, gate: Gate) -> None:
        """Keep an open gate for the next call. The last one to leave closes it."""
        with self._lock:
            if self._inside and self._gate is None:
                self._gate = gate
                return
        await release(gate)

    async def _leave(self) -> None:
        with self._lock:
            self._inside -= 1
            is_last = not self._inside
        if is_last and (gate := self.take_gate()):
            await release(gate)

    async def _wait_for_those_before(self, id: str, io: Driver, finished_earlier: FinishedEarlier) -> None:
        """It is enough to wait for the nearest one that comes, as that has waited for the rest."""
        ids, seconds_left = list(self._places), deadline(ARRIVAL_SECONDS)
        for other in reversed(ids[: ids.index(id)]):
            place = self._places[other]
            if not place.arrived.done():
                self._finished = await finished_earlier() if self._finished is None else self._finished
                if not await io.wait(Job(place.arrived), 0 if other in self._finished else max(seconds_left(), 0)):
                    continue
            while not place.left.done():
                await io.wait(Job(place.left), 3600)
            if not place.left.result():
                raise GraphInterrupt(())  # it pauses too, and adds nothing to what the person is asked
            return


async def release(gate: Gate) -> None:
    """Free the thread. The outcomes that the gate has announced go into the agent's messages."""
    await gate.close(gate.sink.calls)
    await gate.sink.flush()


_lines: dict[int, Line] = {}


def line_of(message: AIMessage, names: Container[str]) -> Line:
    """The tasks of one run share the message object, while every other run reads a copy of its own."""
    if id(message) not in _lines:
        line = Line([call["id"] or "" for call in message.tool_calls if call["name"] in names])
        if _lines.setdefault(id(message), line) is line:
            weakref.finalize(message, _lines.pop, id(message))
    return _lines[id(message)]
