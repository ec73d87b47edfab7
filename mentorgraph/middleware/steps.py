"""What the gate does in each step of a LangChain agent. It holds the thread only while it is at work."""

import asyncio
import time
from collections import Counter
from collections.abc import AsyncIterator, Container, Mapping, Sequence
from contextlib import asynccontextmanager
from dataclasses import replace
from functools import cached_property
from typing import Any

from langchain_core.messages import AIMessage, AnyMessage, RemoveMessage, ToolCall, ToolMessage
from langgraph.checkpoint.base import BaseCheckpointSaver
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.config import get_config
from langgraph.graph.message import REMOVE_ALL_MESSAGES

from mentorgraph import direct
from mentorgraph.concurrency.drivers import Driver, deadline
from mentorgraph.errors import NEEDS_DATABASE, DefinitionError, InvalidInput, MentorError, ThreadBusy
from mentorgraph.gate.decisions import stale
from mentorgraph.gate.gate import Gate
from mentorgraph.hosting.identity import identify
from mentorgraph.hosting.interrupts import wait_for_person
from mentorgraph.hosting.resumes import keyed_resume, take_parents_resume
from mentorgraph.llm import prompts
from mentorgraph.llm.calling import usage_of
from mentorgraph.middleware import messages as reading
from mentorgraph.middleware.order import Line, line_of
from mentorgraph.reply import Usage
from mentorgraph.storage.ledger import in_batches
from mentorgraph.storage.records import CallRecord
from mentorgraph.text import storable
from mentorgraph.transcript.marks import ResultMark, call_id, digest, tool_result
from mentorgraph.transcript.provenance import trace
from mentorgraph.transcript.sources import Passage
from mentorgraph.user import identifier

TURN = "mentorgraph_turn"
"""In the agent's state, the id and the words of the user's message, which a summary may since have replaced."""

_BUSY_SECONDS = 2.0
_RETRY_SECONDS = 0.02


class AgentStep:
    """Made inside a node of the agent's graph, from that node's state and the run's context."""

    def __init__(self, app: direct.App, io: Driver, state: Any, context: Any) -> None:
        self._app, self._io, self._configurable = app, io, get_config().get("configurable", {})
        savers = [value for value in self._configurable.values() if isinstance(value, BaseCheckpointSaver)]
        if not savers:
            raise DefinitionError("GateMiddleware needs a checkpointer: create_agent(..., checkpointer=...).")
        if not (app.has_named_database or isinstance(savers[0], InMemorySaver)):
            raise DefinitionError(NEEDS_DATABASE)
        self._saver, self._user = savers[0], identify(context, self._configurable)
        self._thread_id = identifier(str(self._configurable.get("thread_id", "")), "A thread_id")
        self._messages: list[AnyMessage] = state["messages"]
        self._turn: Mapping[str, str] = state.get(TURN) or {"id": "", "text": ""}
        self._position = reading.last_asking(self._messages)

    @property
    def message(self) -> AIMessage:
        """The model's last message."""
        message = None if self._position is None else self._messages[self._position]
        if not isinstance(message, AIMessage):
            raise InvalidInput("An action can be called only by a message of the model's.")
        return message

    async def check_owner(self) -> None:
        """A run that resumes a thread enters it in the middle, so every step asks."""
        try:
            await self._io.storage(self._app.ledger.check_owner, self._thread_id, self._user)
        except Exception as error:
            self._gate().sink.refused(error, self._user)
            raise

    async def offered(self) -> Container[str]:
        return await direct.offered(self._gate())

    async def count_usage(self, answers: Sequence[Any]) -> None:
        used = sum((usage_of(answer) for answer in answers if isinstance(answer, AIMessage)), Usage())
        gate = Gate(self._app.policy, self._io, self._user)
        gate.sink.usage = replace(used, agents={"agent": used})
        await gate.close()

    async def begin_turn(self) -> dict[str, Any]:
        """Admit a new message, and end the calls that it moves past. Gives the update to the agent's state."""
        said = next(filter(reading.is_from_user, reversed(self._messages)), None)
        turn = {"id": said.id or "", "text": storable(str(said.text))} if said else dict(self._turn)
        async with self._holding(Line(()), turn["text"]) as gate:
            gate.refuse_message_while_awaiting()
            if any(call.confirmation_id in keyed_resume(self._configurable) for call in gate.pending):
                raise stale()  # this run came to decide, and finds a message of another run's in the pause's place
            await gate.count_message()
            unanswered = [] if self._position is None else reading.open_calls(self._messages, self._position)
            calls, actions = self._proposals(unanswered[: self._app.limits.calls], gate), self._app.catalog.actions
            proposed = [call for call in calls if call.version or not actions[call.action].read_only]
            left = {**gate.records, **{call.id: call for call in proposed}}
            for batch in in_batches(list(left.values())):
                await gate.leave_behind(batch, turn["id"])
        if not calls or self._position is None:
            return {TURN: turn}
        # Providers refuse a call with no result. Reads and the agent's other tools have lost theirs with the pause.
        ended = {call.tool_call_id: gate.records[call.id] for call in proposed}
        results = [
            self._result(ended[id]) if id in ended else ToolMessage(prompts.NO_RESULT, tool_call_id=id, status="error")
            for id in (call["id"] or "" for call in unanswered)
        ]
        before, after = self._messages[: self._position + 1], self._messages[self._position + 1 :]
        return {TURN: turn, "messages": [RemoveMessage(REMOVE_ALL_MESSAGES), *before, *results, *after]}

    async def make_call(self, id: str, name: str, args: dict[str, Any]) -> ToolMessage:
        """Take one call through the gate. If a person is asked, the message's later calls are put to them too."""
        names = self._app.catalog.requestable
        calls = [c for c in reading.open_calls(self._messages, self._position or 0) if c["name"] in names]
        position = next((position for position, call in enumerate(calls) if call["id"] == id), len(calls))
        room = self._app.limits.calls - reading.calls_since(self._messages, self._turn["id"])
        if position >= room:
            return tool_result(self.message, id, prompts.TOO_MANY_CALLS, ResultMark(limit=True), ok=False)
        async with self._holding(line := line_of(self.message, names)) as gate:
            await self._take_decisions(gate, line)
            line.proposed = line.proposed or self._traced(calls[:room], gate)
            [call] = self._traced([ToolCall(name=name, args=args, id=id)], gate)  # as other middleware has left it
            call = await direct.carry_on(self._app, gate, call, line.proposed[position + 1 :])
            waiting = gate.pending
        return self._result(call) if call.has_outcome else wait_for_person(waiting, [])

    async def finished_earlier(self) -> set[str]:
        """The calls that have an outcome, and those in front of the first that a person was asked about."""
        around = await self._io.storage(self._app.ledger.of_batches, self._thread_id, [self._key])
        stored = [record for record in around if record.message_key == self._key]
        first_asked = min((record.index for record in stored if record.confirmation_id), default=0)
        ended = {record.tool_call_id for record in stored if record.has_outcome}
        return ended | {call["id"] or "" for call in self.message.tool_calls[:first_asked]}

    async def _take_decisions(self, gate: Gate, line: Line) -> None:
        """Once for each message in a run. A keyed value stays in the run's config, where later messages see it too."""
        if line.has_read_resume:
            return
        if keyed := keyed_resume(self._configurable):
            for record in await self._io.storage(self._app.ledger.find_confirmations, keyed):
                if record.message_key == self._key and record.status != "pending":
                    raise stale(expired=record.status == "expired")
        if any(record.message_key == self._key for record in gate.pending):
            await take_parents_resume(gate, self._saver, self._configurable)
        line.has_read_resume = True

    @asynccontextmanager
    async def _holding(self, line: Line, title: str = "") -> AsyncIterator[Gate]:
        gate = self._gate()
        try:
            gate = await self._opened(gate, line, title)
            yield gate
        except BaseException as error:
            gate.sink.refused(error, self._user)
            await gate.close(unused=isinstance(error, MentorError) and not gate.records)
            await gate.sink.flush()
            raise
        await line.hand_on(gate)

    async def _opened(self, gate: Gate, line: Line, title: str) -> Gate:
        """A run that has lost a race holds the thread for a moment, which must not end the run that won."""
        seconds_left = deadline(_BUSY_SECONDS)
        while not (handed_on := line.take_gate()):
            try:
                await gate.open(title)
                return gate
            except ThreadBusy:
                if seconds_left() <= 0:
                    raise
                await self._io.either(time.sleep, asyncio.sleep, _RETRY_SECONDS)
        return handed_on

    def _gate(self) -> Gate:
        return Gate(self._app.policy, self._io, self._user, self._thread_id)

    @cached_property
    def _id_counts(self) -> Counter[str | None]:
        return Counter(call["id"] for call in self.message.tool_calls)

    @cached_property
    def _key(self) -> str:
        """Names the model's message, and is the same from any checkpoint."""
        return digest(self._thread_id, self._turn["id"], self.message.id or "")

    def _traced(self, calls: Sequence[ToolCall], gate: Gate) -> list[CallRecord]:
        seen = self._messages[: self._position]
        thread = [Passage(reading.user_texts(seen), reading.data_texts(seen))]
        return trace(gate, self._proposals(calls, gate), thread, reading.untrusted_actions(seen, self._app.catalog))

    def _proposals(self, calls: Sequence[ToolCall], gate: Gate) -> list[CallRecord]:
        """Those of the calls that are for the gate, each as it knows them if it does."""
        names = self._app.catalog.requestable
        if not (calls := [call for call in calls if call["name"] in names]):
            return []
        key, positions = self._key, {call["id"]: index for index, call in enumerate(self.message.tool_calls)}
        ids = [call_id(self._thread_id, key, call["id"] or "") for call in calls]
        return [
            gate.records.get(id) or self._proposal(call, id, positions.get(call["id"], len(positions)))
            for id, call in zip(ids, calls, strict=True)
        ]

    def _proposal(self, call: ToolCall, id: str, index: int) -> CallRecord:
        try:
            if self._id_counts[call["id"]] > 1:  # one result would stand for them all
                raise InvalidInput("Each call of a message needs an id of its own.")
            proposed = direct.proposal(self._app, self._user, call["name"], call["args"])
        except InvalidInput as error:
            proposed = direct.proposal(self._app, self._user, call["name"], {})
            proposed = proposed.ended("invalid", "arguments", str(error))
        return replace(
            proposed,
            id=id,
            thread_id=self._thread_id,
            message_key=self._key,
            index=index,
            tool_call_id=call["id"] or "",
            turn_id=self._turn["id"],
            user_message=self._turn["text"],
            hosted=True,
        )

    def _result(self, call: CallRecord) -> ToolMessage:
        told = call.as_call(with_result=self._app.catalog.actions[call.action].show_result)
        text, mark = prompts.result(call, (), self._app.limits.result_chars), ResultMark(told.outcome, call.cause)
        result = tool_result(self.message, call.tool_call_id, text, mark, ok=call.status == "done")
        return result.model_copy(update={"name": call.action, "artifact": told.result})
