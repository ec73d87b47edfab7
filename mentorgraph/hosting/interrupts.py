"""Confirmations and questions as LangGraph's interrupts."""

from collections.abc import Sequence
from typing import Any, NoReturn

from langchain_core.messages import ToolCall
from langgraph.checkpoint.base import CheckpointTuple
from langgraph.checkpoint.serde.types import INTERRUPT
from langgraph.errors import GraphInterrupt
from langgraph.types import Interrupt

from mentorgraph.gate.decisions import DECISION_SCHEMA
from mentorgraph.reply import Question
from mentorgraph.storage.records import CallRecord
from mentorgraph.transcript.marks import call_id, message_key
from mentorgraph.transcript.turn import Turn

_IN_BATCH = ("id", "before", "after", "sources", "repeats", "warnings")


def wait_for_person(pending: Sequence[CallRecord], notices: list[str]) -> NoReturn:
    """Pause the graph on the first call, and those that wait for the same people.

    This does not call `interrupt()`, which would hand back a resume value that LangGraph had kept from any earlier
    run. A decision counts only by being stored in the ledger, at the graph's door.
    """
    first = pending[0]
    batch = [record.as_confirmation() for record in pending if record.approver_lists == first.approver_lists]
    allowed = ["reject"] if first.approver_lists else ["approve", "edit", "reject"]
    requests = [{"name": asked.action, "args": asked.args, "description": asked.description} for asked in batch]
    value = {
        "type": "tool_approval",
        "tool_call_id": first.tool_call_id,
        **requests[0],
        "confirmation_id": batch[0].id,
        "batch": [{name: getattr(asked, name) for name in _IN_BATCH} for asked in batch],
        "agent": first.agent,
        "approver_roles": sorted(batch[0].approver_roles),
        "expires_at": batch[0].expires_at.isoformat(),
        "notices": notices,
        "action_requests": requests,
        "review_configs": [{"action_name": asked.action, "allowed_decisions": allowed} for asked in batch],
    }
    raise GraphInterrupt((Interrupt(value, batch[0].id, response_schema=DECISION_SCHEMA),))


def page_request(call: ToolCall) -> dict[str, Any]:
    """The value of an interrupt that has the user's page run one of its own tools."""
    return {"type": "page_tool", "tool_call_id": call["id"], "name": call["name"], "args": call["args"]}


def pauses_at(checkpoint: CheckpointTuple | None) -> list[Interrupt]:
    """The interrupts that a checkpoint is waiting on."""
    writes = (value for _, channel, value in (checkpoint and checkpoint.pending_writes) or () if channel == INTERRUPT)
    return [pause for value in writes for pause in (value if isinstance(value, list | tuple) else [value])]


def confirmation_ids(pause: Interrupt) -> list[str]:
    """What an interrupt asks to have decided. It is empty for one that is not a confirmation of ours."""
    if not (isinstance(pause.value, dict) and "confirmation_id" in pause.value):
        return []
    return [asked["id"] for asked in pause.value.get("batch", ())] or [pause.value["confirmation_id"]]


def as_question(pause: Interrupt, turn: Turn, thread_id: str) -> Question | None:
    """A read's own interrupt, or a request to the page. It belongs to the first call that has no result."""
    if confirmation_ids(pause) or not turn.open_steps:
        return None
    step = turn.open_steps[-1]
    call, schema = step.open_calls()[0], pause.response_schema
    id = call_id(thread_id, message_key(step.message), call["id"] or "")
    if pause.value == page_request(call):
        return Question(pause.id, step.agent, call["name"], id, call["args"], for_page=True)
    return Question(pause.id, step.agent, call["name"], id, pause.value, schema if isinstance(schema, dict) else None)
