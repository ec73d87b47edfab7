"""A chat's events, messages and confirmations in AG-UI's forms."""

import json
import secrets
from collections.abc import Iterable, Iterator
from dataclasses import asdict
from typing import Any

from ag_ui import core as agui
from ag_ui.core import Interrupt as Interrupt
from langchain_core.messages import AIMessage, HumanMessage
from pydantic import BaseModel

from mentorgraph.errors import ModelError
from mentorgraph.events import Call, CallStarted, Confirmation, Event, Handoff, Remark, Reply, Text, Verdict
from mentorgraph.gate.decisions import DECISION_SCHEMA
from mentorgraph.text import storable

_ACTIVITIES = {Handoff: "handoff", Remark: "remark", Verdict: "verdict"}


class ThreadView(BaseModel):
    id: str
    messages: list[agui.UserMessage | agui.AssistantMessage]
    pending: Interrupt | None


def messages(history: Iterable[HumanMessage | AIMessage]) -> list[agui.UserMessage | agui.AssistantMessage]:
    return [
        agui.UserMessage(id=message.id or "", content=str(message.text))
        if message.type == "human"
        else agui.AssistantMessage(id=message.id or "", content=str(message.text), name=message.name)
        for message in history
    ]


def interrupt(pending: Confirmation, *, for_approver: bool = False) -> Interrupt:
    allowed = ["approve", "edit", "reject"]
    if pending.approver_roles:
        allowed = ["approve", "reject"] if for_approver else ["reject"]
    requester = pending.requester
    return Interrupt(
        id=pending.id,
        reason="tool_call",
        message=pending.description,
        tool_call_id=pending.call_id,
        response_schema={**DECISION_SCHEMA, "allOf": [{"properties": {"type": {"enum": allowed}}}]},
        expires_at=pending.expires_at.isoformat(),
        metadata={
            "agent": pending.agent,
            "action": pending.action,
            "args": pending.args,
            "allowedDecisions": allowed,
            "approverRoles": sorted(pending.approver_roles),
            "requester": requester and {"id": requester.id, "name": requester.name},
            "userMessage": pending.message,
            "verdict": pending.verdict and asdict(pending.verdict),
        },
    )


class RunEvents:
    """Translates one run. It remembers what is open, as AG-UI brackets each message and announces each call."""

    def __init__(self, thread_id: str, run_id: str) -> None:
        self._run: dict[str, Any] = {"thread_id": thread_id, "run_id": run_id}
        self._open_message: str | None = None
        self._announced: set[str] = set()

    def started(self) -> Iterator[agui.BaseEvent]:
        yield agui.RunStartedEvent(**self._run, protocol_version=agui.PROTOCOL_VERSION)

    def of(self, event: Event) -> Iterator[agui.BaseEvent]:
        if not (isinstance(event, Text) and event.message_id == self._open_message):
            yield from self._end_message()
        match event:
            case Text():
                if self._open_message is None:
                    self._open_message = event.message_id
                    yield agui.TextMessageStartEvent(message_id=event.message_id, role="assistant", name=event.agent)
                yield agui.TextMessageContentEvent(message_id=event.message_id, delta=storable(event.text))
            case Handoff() | Remark() | Verdict():
                kind, content = _ACTIVITIES[type(event)], storable(asdict(event))
                yield agui.ActivitySnapshotEvent(message_id=secrets.token_hex(8), activity_type=kind, content=content)
            case CallStarted():
                yield from self._announce(event.id, event)
            case Call():
                yield from self._announce(event.id, event)
                content = json.dumps({"outcome": event.outcome})
                yield agui.ToolCallResultEvent(message_id=f"{event.id}-result", tool_call_id=event.id, content=content)
            case Confirmation():
                yield from self._announce(event.call_id, event)
            case Reply():
                yield self._finished(event)

    def snapshot(self, history: Iterable[HumanMessage | AIMessage]) -> Iterator[agui.BaseEvent]:
        yield agui.MessagesSnapshotEvent(messages=[*messages(history)])

    def failed(self, error: Exception) -> Iterator[agui.BaseEvent]:
        """An exception's text can quote a key or a query, so the client gets none of it."""
        yield from self._end_message()
        if isinstance(error, ModelError):
            yield agui.RunErrorEvent(code="model_error", message="The model did not answer.")
        else:
            yield agui.RunErrorEvent(code="internal_error", message="The run failed on the server.")

    def _end_message(self) -> Iterator[agui.BaseEvent]:
        if self._open_message is not None:
            yield agui.TextMessageEndEvent(message_id=self._open_message)
            self._open_message = None

    def _announce(self, id: str, call: CallStarted | Call | Confirmation) -> Iterator[agui.BaseEvent]:
        if id not in self._announced:
            self._announced.add(id)
            yield agui.ToolCallStartEvent(tool_call_id=id, tool_call_name=call.action, metadata={"agent": call.agent})
            yield agui.ToolCallArgsEvent(tool_call_id=id, delta=json.dumps(call.args))
            yield agui.ToolCallEndEvent(tool_call_id=id)

    def _finished(self, reply: Reply) -> agui.RunFinishedEvent:
        usage = [agui.TokenUsage(input_tokens=reply.usage.input_tokens, output_tokens=reply.usage.output_tokens)]
        if reply.pending:
            paused = agui.RunFinishedInterruptOutcome(interrupts=[interrupt(reply.pending)])
            return agui.RunFinishedEvent(**self._run, outcome=paused, usage=usage)
        result = {"text": reply.text, "agent": reply.agent, "stopReason": reply.stop_reason, "data": reply.data}
        return agui.RunFinishedEvent(**self._run, outcome=agui.RunFinishedSuccessOutcome(), result=result, usage=usage)
