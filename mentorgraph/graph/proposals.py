"""Between the transcript and the gate: a tool call becomes a proposal, and its outcome becomes a result."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import replace

from langchain_core.messages import AIMessage, AnyMessage, ToolCall, ToolMessage

from mentorgraph.graph.run import Run
from mentorgraph.llm import prompts
from mentorgraph.storage.records import CallRecord
from mentorgraph.storage.trail import Decided, Note, dump_note
from mentorgraph.transcript.marks import (
    ResultMark,
    call_id,
    message_key,
    page_mark,
    result_mark,
    step_mark,
    tool_result,
)
from mentorgraph.transcript.provenance import needs_tracing, trace
from mentorgraph.transcript.turn import Step, Turn
from mentorgraph.user import User, person


def proposals(run: Run, turn: Turn, step: Step, calls: Sequence[ToolCall]) -> list[CallRecord]:
    key, words = message_key(step.message), str(turn.message.text) if turn.message else ""
    positions = {call["id"]: position for position, call in enumerate(step.message.tool_calls)}
    unreadable = {
        **dict.fromkeys(step.mark.broken, prompts.BROKEN_JSON),
        **dict.fromkeys(step.mark.oversized, prompts.oversized(run.app.limits.argument_chars)),
    }
    records = [
        CallRecord(
            id=call_id(run.thread_id, key, call["id"] or ""),
            thread_id=run.thread_id,
            agent=step.agent,
            action=call["name"],
            args=call["args"],
            given_args=call["args"],
            requester=run.user,
            message_key=key,
            index=positions[call["id"]],
            tool_call_id=call["id"] or "",
            turn_id=turn.id,
            user_message=words,
            hosted=run.hosted,
        )
        for call in calls
    ]
    return [r.ended("invalid", "arguments", why) if (why := unreadable.get(r.tool_call_id)) else r for r in records]


async def with_provenance(
    run: Run, records: list[CallRecord], messages: Sequence[AnyMessage], step: Step
) -> list[CallRecord]:
    """Note where each call's values came from, and whether other people's words may have led the model to it."""
    if not any(needs_tracing(run.gate, record) for record in records):
        return records
    files = await run.attachments.texts(messages)
    results = (str(message.text) for message in messages if message.type == "tool" and _is_data(message))
    return trace(run.gate, records, _from_user(messages), results, _untrusted(run, messages, step), files)


def result_message(run: Run, record: CallRecord, asking: AIMessage, *, before: str | None = None) -> ToolMessage:
    """What the model is told of a call that has its outcome."""
    run.reported.add(record.id)
    asked = next((call for call in asking.tool_calls if call["id"] == record.tool_call_id), None)
    call = run.gate.sink.calls[record.id]
    mark = ResultMark(
        outcome=call.outcome,
        cause=record.cause,
        recorded=bool(record.version),
        args=None if asked and asked["args"] == record.args else record.args,
        trail=[dump_note(_without_approver(note, record)) for note in record.trail] or (),
        questions=run.answered or (),
        before=before,
    )
    run.answered = []
    text = prompts.result(record, step_mark(asking).tools or (), run.app.limits.result_chars)
    result = tool_result(asking, record.tool_call_id, text, mark, ok=record.status == "done")
    result.artifact = call.result  # no provider is sent this
    return result


def _from_user(messages: Sequence[AnyMessage]) -> Iterator[str]:
    for message in messages:
        if message.type == "human":
            yield str(message.text)
            if context := page_mark(message).context:
                yield json.dumps(context, default=str)


def _is_data(result: AnyMessage) -> bool:
    """Whether an action returned it. An error may only echo what the model itself wrote."""
    return result_mark(result).outcome == "done"


def _untrusted(run: Run, messages: Sequence[AnyMessage], step: Step) -> Iterator[str]:
    """The untrusted actions and the page's tools whose results were among the messages that the model was sent."""
    names = {name for name, action in run.app.catalog.actions.items() if action.untrusted}
    called: dict[str | None, str] = {}
    for message in messages[step.mark.since :]:
        if message is step.message:
            return
        if message.type == "ai":
            called.update({call["id"]: call["name"] for call in message.tool_calls})
        elif message.type == "tool" and (mark := result_mark(message)).outcome in ("done", "failed"):
            name = called.get(message.tool_call_id, "")
            yield from [name] if mark.page or name in names else ()


def _without_approver(note: Note, record: CallRecord) -> Note:
    """A second person's identity stays in the ledger, where erasing them can reach it."""
    if not (isinstance(note, Decided) and note.by) or person(note.by) == person(record.requester):
        return note
    return replace(note, by=User("[approver]", note.by.roles, tenant=note.by.tenant))
