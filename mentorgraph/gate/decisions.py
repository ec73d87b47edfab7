"""A person's answer to a confirmation: its forms, who may give it, and what it changes."""

import time
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Literal

from mentorgraph.catalog.arguments import BadArguments
from mentorgraph.catalog.entries import Catalog
from mentorgraph.errors import AccessDenied, InvalidInput, StaleConfirmation
from mentorgraph.storage.records import CallRecord
from mentorgraph.text import is_storable
from mentorgraph.user import User, dump_user, holds, person

MAX_REASON_CHARS = 10_000

DECISION_SCHEMA = {
    "type": "object",
    "properties": {
        "type": {"enum": ["approve", "edit", "reject"]},
        "edited_action": {"type": "object", "properties": {"name": {"type": "string"}, "args": {"type": "object"}}},
        "message": {"type": "string"},
    },
    "required": ["type"],
}


@dataclass(frozen=True)
class Decision:
    """`by` is set only by code that holds an authenticated `User`: no resume value can name it."""

    type: Literal["approve", "edit", "reject"]
    by: User | None
    confirmation_id: str | None = None
    args: Any = None
    reason: Any = None


def parse(value: Any, by: User | None, action: str) -> Decision:
    """Read a resume value in LangChain's form."""
    if isinstance(value, Mapping) and "type" not in value and isinstance(value.get("decisions"), list):
        if len(value["decisions"]) != 1:
            raise InvalidInput(f'One call is pending, so "decisions" must hold one, not {len(value["decisions"])}.')
        [value] = value["decisions"]
    if not isinstance(value, Mapping) or value.get("type") not in ("approve", "edit", "reject"):
        raise InvalidInput('A decision must be {"type": "approve"}, {"type": "reject"} or {"type": "edit", ...}.')
    decision = Decision(value["type"], by, value.get("confirmation_id"))
    if decision.type == "reject":
        return replace(decision, reason=value.get("message", value.get("reason")))
    if decision.type == "approve":
        return decision
    edited = value.get("edited_action")
    if not isinstance(edited, Mapping):
        raise InvalidInput('An edit must be {"type": "edit", "edited_action": {"name": ..., "args": {...}}}.')
    if edited.get("name", action) != action:
        raise InvalidInput(f"An edit changes only the arguments. The pending action is {action}.")
    return replace(decision, args=edited.get("args"))


def stale(record: CallRecord | None = None) -> StaleConfirmation:
    if record and (record.has_lapsed or record.status == "expired"):
        error = StaleConfirmation("That confirmation has expired. Ask for the action again.")
        error.expired = True
        return error
    return StaleConfirmation(
        "That confirmation is not pending on this thread: it was decided or set aside, or the id or the thread_id "
        "is wrong. Use the id of what is pending now."
    )


def confirmation_id(value: object) -> str:
    """Checked, as a decision without an id would decide whatever is pending."""
    if not isinstance(value, str):
        raise InvalidInput(f"Give the confirmation's id, as in reply.pending.id, not a {type(value).__name__}.")
    if not (value.isascii() and value.isalnum()):
        raise stale()
    return value


def may_approve(user: User | None, record: CallRecord) -> bool:
    is_requester = person(user) == person(record.requester)
    if not record.approver_lists:
        return is_requester
    return not is_requester and person(user)[0] == person(record.requester)[0] and holds(user, *record.approver_lists)


def authorise(decision: Decision, record: CallRecord) -> None:
    is_requester = person(decision.by) == person(record.requester)
    if is_requester and decision.type == "reject":
        return
    if not may_approve(decision.by, record):
        if is_requester:
            raise AccessDenied(f"{record.action} needs a second person's approval. You can only withdraw it.")
        raise AccessDenied("That confirmation is not yours to decide.")


def apply(decision: Decision, record: CallRecord | None, catalog: Catalog) -> CallRecord:
    """The record as the decision leaves it. If this raises, the request is still pending."""
    if record is None or decision.confirmation_id not in (None, record.confirmation_id):
        raise stale()
    if record.status != "pending" or record.has_lapsed:
        raise stale(record)
    authorise(decision, record)
    noted: dict[str, Any] = {"decision": decision.type, "by": dump_user(decision.by)}
    decided = replace(record, status="approved", decided_by=decision.by, decided_at=time.time())
    if decision.type == "reject":
        reason = noted["reason"] = _reason(decision.reason)
        withdrawn = record.approver_lists and not may_approve(decision.by, record)
        decided = replace(decided, status="rejected", cause="withdrawn" if withdrawn else "declined", reason=reason)
        decided = replace(decided, finished_at=decided.decided_at)
    elif decision.type == "edit":
        decided = _edited(decided, decision.args, catalog)
        noted["args"] = decided.given_args
    return replace(decided, trail=[*record.trail, noted])


def _reason(reason: Any) -> str | None:
    if reason is not None and not (isinstance(reason, str) and len(reason) <= MAX_REASON_CHARS and is_storable(reason)):
        raise InvalidInput(f"The reason for a rejection must be text of at most {MAX_REASON_CHARS:,} characters.")
    return reason or None


def _edited(record: CallRecord, args: Any, catalog: Catalog) -> CallRecord:
    if not isinstance(args, Mapping):
        raise InvalidInput(f"An edit must give all the arguments of {record.action}, as a mapping.")
    if record.action not in catalog.actions:
        raise InvalidInput(f"The app no longer has the action {record.action}. Reject the call.")
    try:
        edited = catalog.actions[record.action].arguments.validate(dict(args))
    except BadArguments as error:
        raise InvalidInput(f"The edit does not fit {record.action}: {error}") from None
    if edited.shown == record.args:
        return record
    original = record.args if record.original_args is None else record.original_args
    return replace(record, args=edited.shown, given_args=edited.source, original_args=original)
