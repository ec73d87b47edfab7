"""AG-UI's resume entries as decisions. One entry decides one call."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from ag_ui.core import ResumeEntry
from pydantic import BaseModel, Field

from mentorgraph.concurrency.drivers import ASYNC
from mentorgraph.errors import InvalidInput, MentorError
from mentorgraph.gate import decisions
from mentorgraph.gate.decisions import Decision
from mentorgraph.gate.gate import Gate
from mentorgraph.gate.policy import Policy
from mentorgraph.gate.sink import report_refusal
from mentorgraph.storage.records import CallRecord
from mentorgraph.user import User
from mentorgraph.web.numbers import from_client


class InboxDecisions(BaseModel):
    resume: list[ResumeEntry] = Field(min_length=1, max_length=decisions.MAX_DECISIONS)


async def read_decisions(
    entries: Sequence[ResumeEntry], user: User | None, records: Sequence[CallRecord], policy: Policy
) -> list[Decision]:
    """`records` are the calls that the entries may name. Whether they may be decided is for the gate to say.

    Raises:
        StaleConfirmation: An entry names none of them.
        InvalidInput: A payload is malformed, or a check turns an edit down.
    """
    by_id = {record.confirmation_id: record for record in records}
    gate = Gate(policy, ASYNC, user)
    try:
        if any(entry.interrupt_id not in by_id for entry in entries):
            raise decisions.stale()
        decided = [_decision(entry, user, by_id[entry.interrupt_id]) for entry in entries]
        await gate.try_edits([decision for decision in decided if decision.type == "edit"], records)
    except MentorError as error:
        await report_refusal(policy, ASYNC, error, user, records)
        raise
    return decided


def _decision(entry: ResumeEntry, user: User | None, record: CallRecord) -> Decision:
    payload = {"type": "reject"} if entry.status == "cancelled" else _in_langchains_form(entry.payload)
    decision = decisions.from_json(payload, user, entry.interrupt_id, record.action)
    return replace(decision, args=from_client(decision.args, record.args))


def _in_langchains_form(payload: Any) -> Any:
    """AG-UI's own convention is `{"approved": true}`, with any edit as `editedArgs`."""
    if not (isinstance(payload, dict) and "approved" in payload):
        return payload
    approved, edit = payload["approved"], payload.get("editedArgs")
    kind = "reject" if not approved else "approve" if edit is None else "edit"
    if not isinstance(approved, bool) or payload.get("type", kind) != kind:
        raise InvalidInput('"approved" must be true or false, and goes without "type".')
    if kind == "edit":
        return {"type": kind, "edited_action": {"args": edit}}
    return {**payload, "type": kind}
