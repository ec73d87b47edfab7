"""Between the transcript and the ledger: a tool call becomes a record, and a finished record becomes a result."""

from typing import Any

from langchain_core.messages import AIMessage, ToolCall, ToolMessage

from mentorgraph.graph import prompts
from mentorgraph.graph.run import Run
from mentorgraph.graph.state import digest, stamp, tool_result
from mentorgraph.graph.turn import Step, Turn
from mentorgraph.storage.records import CallRecord
from mentorgraph.user import load_user, person


def message_key(message: AIMessage) -> str:
    return str(stamp(message).get("key") or message.id)


def call_id(thread_id: str, message: AIMessage, tool_call_id: str) -> str:
    """The same from whichever checkpoint the call is reached."""
    return digest(thread_id, message_key(message), tool_call_id)


def proposal(run: Run, turn: Turn, step: Step, call: ToolCall) -> CallRecord:
    key, tool_call_id = message_key(step.message), call["id"] or ""
    return CallRecord(
        id=call_id(run.thread_id, step.message, tool_call_id),
        thread_id=run.thread_id,
        status="proposed",
        agent=step.agent,
        action=call["name"],
        args=call["args"],
        given_args=call["args"],
        requester=run.user,
        tool_call_id=tool_call_id,
        message_key=key,
        turn_id=turn.id,
        user_message=str(turn.message.text) if turn.message else "",
    )


def report(run: Run, record: CallRecord, message: AIMessage, *, before: str | None = None) -> ToolMessage:
    """Tell the model, and the caller, how a call ended."""
    run.calls.append(record.as_call())
    if record.version:
        run.told[record.id] = record
    asked = next((call for call in message.tool_calls if call["id"] == record.tool_call_id), None)
    return tool_result(
        message,
        record.tool_call_id,
        prompts.result(record, stamp(message).get("tools", ())),
        ok=record.status == "done",
        outcome=record.status,
        cause=record.cause,
        recorded=bool(record.version) or None,
        args=None if asked and asked["args"] == record.args else record.args,
        trail=[_without_approver(note, record) for note in record.trail] or None,
        before=before,
    )


def _without_approver(note: dict[str, Any], record: CallRecord) -> dict[str, Any]:
    """A second person's identity stays in the ledger, where erasing them can reach it."""
    by = note.get("by")
    if not by or person(load_user(by)) == person(record.requester):
        return note
    return {**note, "by": {**{key: value for key, value in by.items() if key != "name"}, "id": "[approver]"}}
