"""What an operator does to records: settling an unknown outcome, and erasing."""

import time
from dataclasses import replace
from typing import Literal

from mentorgraph.errors import InvalidInput
from mentorgraph.storage.leases import Lease
from mentorgraph.storage.ledger import Ledger
from mentorgraph.storage.records import NO_THREAD, CallRecord, Decided
from mentorgraph.storage.threads import calls_that_may_name
from mentorgraph.storage.usage import erase_usage
from mentorgraph.user import User, person

ERASED = User("[erased]")


def resolve(ledger: Ledger, call_id: str, outcome: Literal["done", "failed"], by: User) -> CallRecord:
    def resolved(record: CallRecord) -> CallRecord:
        if record.status != "unknown":
            raise InvalidInput(f"Only an unknown call can be resolved, and call {call_id!r} is {record.status}.")
        return replace(record, status=outcome, cause="resolved", resolved_by=by, finished_at=time.time(), is_heard=True)

    if outcome not in ("done", "failed"):
        raise InvalidInput(f'An unknown outcome is resolved as "done" or "failed", not as {outcome!r}.')
    if (record := ledger.amend(call_id, resolved)) is None:
        raise InvalidInput(f"Only an unknown call can be resolved, and call {call_id!r} does not exist.")
    return record


def orphan_thread(ledger: Ledger, lease: Lease) -> None:
    """End a thread's calls, as it is being deleted."""
    ledger.amend_thread(lease, lambda record: _orphaned(record, lease.now()))


def erase(ledger: Ledger, user: User) -> set[str]:
    """Blank a person in each record that no run can be at work on. Gives the threads of the others."""
    now, live = ledger.database.time(), set[str]()

    def blank(record: CallRecord) -> CallRecord:
        blanked = _erased(record, user, now)
        if blanked == record or record.has_outcome or record.thread_id == NO_THREAD:
            return blanked
        live.add(record.thread_id)
        return record

    for call_id in calls_that_may_name(ledger.database, user):
        ledger.amend(call_id, blank, durable=False)
    with ledger.database.connect(transaction=True) as execute:
        erase_usage(execute, person(user))
    return live


def erase_in_thread(ledger: Ledger, lease: Lease, user: User) -> None:
    ledger.amend_thread(lease, lambda record: _erased(record, user, lease.now()))


def _orphaned(record: CallRecord, now: float) -> CallRecord:
    """A record whose thread is being deleted. It can no longer run, and keeps nothing of the conversation."""
    record = record.set_aside(now)
    result = record.result if record.cause == "action_error" else ""
    return replace(record, is_orphan=True, turn_id="", user_message="", result=result, result_is_json=False)


def _erased(record: CallRecord, user: User, now: float) -> CallRecord:
    """A record with nothing left in it of this person."""

    def is_them(someone: User | None) -> bool:
        return person(someone) == person(user)

    nobody = replace(ERASED, tenant=user.tenant)
    if is_them(record.requester):
        kept = ("id", "status", "version", "created_at", "agent", "action", "message_key", "cause", "finished_at")
        decision = ("confirmation_id", "approver_lists", "decided_by", "decided_at", "resolved_by")
        ended = _orphaned(record, now)
        blank = CallRecord(thread_id="", **{name: getattr(ended, name) for name in (*kept, *decision)})
        record = replace(blank, requester=nobody, is_orphan=True)
    if is_them(record.decided_by):
        record = replace(record, decided_by=nobody, reason=None)
    if is_them(record.resolved_by):
        record = replace(record, resolved_by=nobody)
    trail = [
        Decided(note.decision, nobody, round=note.round) if isinstance(note, Decided) and is_them(note.by) else note
        for note in record.trail
    ]
    return replace(record, trail=trail)
