"""Between the transcript and the gate: a tool call becomes a proposal, and its outcome becomes a result."""

import json
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from itertools import takewhile

from langchain_core.messages import AIMessage, ToolCall, ToolMessage

from mentorgraph.catalog.entries import Catalog
from mentorgraph.graph.run import Run
from mentorgraph.llm import prompts
from mentorgraph.storage.records import CallRecord, Decided, Note, dump_note
from mentorgraph.transcript.marks import (
    ResultMark,
    call_id,
    message_key,
    page_mark,
    result_mark,
    step_mark,
    tool_result,
)
from mentorgraph.transcript.past import PastTurn
from mentorgraph.transcript.provenance import needs_tracing, trace
from mentorgraph.transcript.sources import Passage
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


async def with_provenance(run: Run, records: list[CallRecord], step: Step) -> list[CallRecord]:
    """Note where each call's values came from, and whether other people's words may have led the model to it."""
    if not any(needs_tracing(run.gate, record) for record in records):
        return records
    catalog, turns = run.app.catalog, [PastTurn(run.messages[run.turn.start :]), *reversed(run.past_turns())]
    thread = [one.once(Passage, _passage) for one in turns]
    thread.append(Passage((), (), await run.attachments.texts(run.messages)))
    seen = turns[: step.mark.window[0] + 1] if step.mark.window else turns
    untrusted = (name for one in reversed(seen) for name in one.once(_untrusted, partial(_untrusted, catalog, step)))
    return trace(run.gate, records, thread, untrusted)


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


def _passage(past: PastTurn) -> Passage:
    """Only what an action returned counts as data. An error may just echo what the model itself wrote."""
    said = [message for message in past.messages if message.type == "human"]
    screens = [json.dumps(context, default=str) for message in said if (context := page_mark(message).context)]
    results = [str(m.text) for m in past.messages if m.type == "tool" and result_mark(m).outcome == "done"]
    return Passage([*(str(message.text) for message in said), *screens], results)


def _untrusted(catalog: Catalog, asking: Step, past: PastTurn) -> list[str]:
    """The untrusted actions and the page's tools that gave a result in this turn, before the `asking` step."""
    steps = takewhile(lambda step: step.message is not asking.message, past.turn.steps)
    return [
        call["name"]
        for step in steps
        for call in step.message.tool_calls
        if (result := step.results.get(call["id"] or ""))
        and (mark := result_mark(result)).outcome in ("done", "failed")
        if mark.page or ((action := catalog.actions.get(call["name"])) and action.untrusted)
    ]


def _without_approver(note: Note, record: CallRecord) -> Note:
    """A second person's identity stays in the ledger, where erasing them can reach it."""
    if not (isinstance(note, Decided) and note.by) or person(note.by) == person(record.requester):
        return note
    return replace(note, by=User("[approver]", note.by.roles, tenant=note.by.tenant))
