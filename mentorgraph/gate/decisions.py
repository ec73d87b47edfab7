"""A person's answer to a confirmation: its forms, who may give it, and what it changes."""

import time
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

from mentorgraph.catalog.arguments import BadArguments
from mentorgraph.catalog.edits import apply_edit
from mentorgraph.errors import AccessDenied, InvalidInput, StaleConfirmation
from mentorgraph.gate.policy import Policy
from mentorgraph.storage.records import CallRecord, Decided, RoleLists
from mentorgraph.text import is_storable, json_length
from mentorgraph.user import User, holds, person

MAX_REASON_CHARS = 10_000
MAX_DECISIONS = 10_000

DECISION_SCHEMA = {
    "type": "object",
    "properties": {
        "type": {"enum": ["approve", "edit", "reject"]},
        "edited_action": {"type": "object", "properties": {"name": {"type": "string"}, "args": {"type": "object"}}},
        "message": {"type": "string"},
    },
    "required": ["type"],
}

Ids = str | Sequence[str]

# Where a client might put an edit. Beside a plain approval, it would be ignored, and the original would run.
_EDIT_KEYS = ("args", "arguments", "edited_action", "editedAction", "edited_args", "editedArgs")


@dataclass(frozen=True)
class Decision:
    """`by` is set only by code that holds an authenticated `User`: no resume value can name it."""

    type: Literal["approve", "edit", "reject"]
    by: User | None
    confirmation_id: str
    args: Any = None
    reason: Any = None


def from_ids(
    by: User | None, approve: Ids | None = None, args: Any = None, reject: Ids | None = None, reason: Any = None
) -> tuple[Decision, ...]:
    """Read what `approve` and `reject` take. With a list of ids, `args` maps some of them to their edits."""
    approved, rejected = _listed(approve), _listed(reject)
    edits = {approve: args} if isinstance(approve, str) else args or {}
    if not (isinstance(edits, Mapping) and edits.keys() <= set(approved)):
        raise InvalidInput("With a list of ids, args must map each edited id to its arguments: {id: {...}}.")
    decided = (
        *(Decision("approve" if edits.get(id) is None else "edit", by, id, edits.get(id)) for id in approved),
        *(Decision("reject", by, id, reason=reason) for id in rejected),
    )
    if not 0 < len(decided) <= MAX_DECISIONS:
        raise InvalidInput(f"Give from 1 to {MAX_DECISIONS:,} ids of confirmations, as in reply.pending.id.")
    return decided


def from_json(value: Any, by: User | None, confirmation_id: str, action: str) -> Decision:
    """Read one decision in LangChain's form."""
    if not isinstance(value, Mapping) or value.get("type") not in ("approve", "edit", "reject"):
        raise InvalidInput('A decision must be {"type": "approve"}, {"type": "reject"} or {"type": "edit", ...}.')
    if value.get("confirmation_id") not in (None, confirmation_id):
        raise stale()
    if value["type"] == "reject":
        return Decision("reject", by, confirmation_id, reason=value.get("message", value.get("reason")))
    edit_form = '{"type": "edit", "edited_action": {"name": ..., "args": {...}}}'
    if value["type"] == "approve":
        if stray := next((key for key in _EDIT_KEYS if value.get(key) is not None), None):
            raise InvalidInput(f'An approval takes no "{stray}". To change the arguments, send {edit_form}.')
        return Decision("approve", by, confirmation_id)
    edited = value.get("edited_action")
    if not (isinstance(edited, Mapping) and isinstance(edited.get("args"), Mapping)):
        raise InvalidInput(f"An edit must give all the arguments of {action}: {edit_form}.")
    if edited.get("name", action) != action:
        raise InvalidInput(f"An edit changes only the arguments. The pending action is {action}.")
    return Decision("edit", by, confirmation_id, edited["args"])


def stale(*, expired: bool = False) -> StaleConfirmation:
    error = StaleConfirmation(
        "That confirmation has expired. Ask for the action again."
        if expired
        else "That confirmation is not pending on this thread: it was decided or set aside, or the id or the "
        "thread_id is wrong. Use the id of what is pending now."
    )
    error.expired = expired
    return error


def may_approve(user: User | None, requester: User | None, approver_lists: RoleLists) -> bool:
    is_requester = person(user) == person(requester)
    if not approver_lists:
        return is_requester
    return not is_requester and person(user)[0] == person(requester)[0] and holds(user, *approver_lists)


def apply_all(
    decisions: Sequence[Decision], records: Sequence[CallRecord], policy: Policy, now: float
) -> list[CallRecord]:
    """The records that the decisions name, as they leave them. If this raises, all are still pending."""
    by_id = {record.confirmation_id: record for record in records}
    if len({decision.confirmation_id for decision in decisions}) < len(decisions):
        raise InvalidInput("A confirmation can be decided only once, and an id comes twice.")
    return [_apply(decision, by_id.get(decision.confirmation_id), policy, now) for decision in decisions]


def with_circumstances(
    changed: Sequence[CallRecord], known: Sequence[CallRecord], requester: User | None
) -> list[CallRecord]:
    """Note beside the decisions of one request what else was so as they were made. `known` is from before them."""
    batch = {record.id: record for record in known if record.message_key == changed[0].message_key}
    rounds = [note.round for record in batch.values() for note in record.trail if isinstance(note, Decided)]
    round = max(rounds, default=0) + 1 if len(batch) > 1 else 0
    batch.update({record.id: record for record in changed})

    def noted(record: CallRecord) -> CallRecord:
        *earlier, note = record.trail
        assert isinstance(note, Decided)
        roles = None if person(note.by) == person(requester) else sorted(requester.roles if requester else ())
        trail = [*earlier, replace(note, requester_roles=roles, round=round)]
        return replace(record, trail=trail, setbacks_seen=setbacks_before(record, batch.values()))

    return list(map(noted, changed))


def setbacks_before(call: CallRecord, records: Iterable[CallRecord]) -> int:
    """How many calls in front of this one did not go through. It may have depended on them."""
    return sum(_is_setback(r) for r in records if r.index < call.index and r.message_key == call.message_key)


def _is_setback(record: CallRecord) -> bool:
    """A write that went wrong is one. A call that never ran is one only if a person was shown it."""
    if record.resolved_by or record.ended_late:  # it once counted, and the count must not fall
        return True
    if record.confirmation_id:
        return record.has_outcome and record.status != "done"
    return bool(record.version) and record.status in ("failed", "unknown", "running")


def _apply(decision: Decision, record: CallRecord | None, policy: Policy, now: float) -> CallRecord:
    if record is None or record.status != "pending" or record.has_expired(now):
        raise stale(expired=record is not None and (record.status == "expired" or record.has_expired(now)))
    is_approver = _authorise(decision, record)
    note = Decided(decision.type, decision.by)
    decided = replace(record, status="approved", decided_by=decision.by, decided_at=time.time())
    if decision.type == "reject":
        note = replace(note, reason=_reason(decision.reason))
        decided = replace(decided.ended("rejected", "declined" if is_approver else "withdrawn"), reason=note.reason)
    elif decision.type == "edit":
        decided = _edited(decided, decision.args, policy)
        note = replace(note, args=decided.given_args)
    return replace(decided, trail=[*record.trail, note])


def _authorise(decision: Decision, record: CallRecord) -> bool:
    """Says whether it is the approver who decides, and not a requester who withdraws."""
    if may_approve(decision.by, record.requester, record.approver_lists):
        if record.approver_lists and decision.type == "edit":
            raise InvalidInput("A second person approves or rejects a call as it was asked for, and cannot edit it.")
        return True
    if person(decision.by) != person(record.requester):
        raise AccessDenied("That confirmation is not yours to decide.")
    if decision.type != "reject":
        raise AccessDenied(f"{record.action} needs a second person's approval. You can only withdraw it.")
    return False


def _listed(ids: Ids | None) -> list[str]:
    listed: list[Any] = [] if ids is None else list(ids) if isinstance(ids, list | tuple | set | frozenset) else [ids]
    for id in listed:
        if not isinstance(id, str):
            raise InvalidInput(f"Give the confirmation's id, as in reply.pending.id, not a {type(id).__name__}.")
        if not (id.isascii() and id.isalnum()):
            raise stale()
    return listed


def _reason(reason: Any) -> str | None:
    if reason is not None and not (isinstance(reason, str) and len(reason) <= MAX_REASON_CHARS and is_storable(reason)):
        raise InvalidInput(f"The reason for a rejection must be text of at most {MAX_REASON_CHARS:,} characters.")
    return reason or None


def _edited(record: CallRecord, args: Any, policy: Policy) -> CallRecord:
    if not isinstance(args, Mapping):
        raise InvalidInput(f"An edit must give all the arguments of {record.action}, as a mapping.")
    if record.action not in policy.catalog.actions:
        raise InvalidInput(f"The app no longer has the action {record.action}. Reject the call.")
    try:
        if json_length(args) > (limit := policy.limits.argument_chars):
            raise BadArguments(f"the arguments are over {limit:,} characters")
        edited = apply_edit(policy.catalog.actions[record.action].arguments, record.given_args, record.args, dict(args))
    except BadArguments as error:
        raise InvalidInput(f"The edit does not fit {record.action}: {error}") from None
    if edited.source == record.given_args or edited.shown == record.args:
        return record
    # A value that the person has typed is their own, wherever the one before it came from.
    sources = {
        path: source if _at(record.args, path) == _at(edited.shown, path) else "user"
        for path, source in record.sources.items()
        if _at(edited.shown, path) is not None
    }
    original = record.args if record.original_args is None else record.original_args
    edit = replace(record, args=edited.shown, given_args=edited.source, sources=sources)
    return replace(edit, original_args=original, edited_from=record.args, edited_from_given=record.given_args)


def _at(value: Any, path: str) -> Any:
    for part in path.split("."):
        items = dict(zip(map(str, range(len(value))), value, strict=True)) if isinstance(value, list) else value
        value = items.get(part) if isinstance(items, dict) else None
    return value
