"""A team's review of a call. The ledger holds who has spoken, so that no forged or stale state can skip a member."""

from collections.abc import Sequence
from dataclasses import replace

from mentorgraph.gate.gate import Gate
from mentorgraph.reply import Remark
from mentorgraph.storage.records import CallRecord


async def under_review(gate: Gate, call_id: str, review_id: str) -> CallRecord | None:
    """The call, if that is its latest review."""
    record = await gate.io.storage(gate.policy.ledger.find, call_id)
    is_this_one = record and record.thread_id == gate.thread_id and record.review and record.review.id == review_id
    return record if is_this_one else None


def may_speak_next(record: CallRecord, team: str, remarks: Sequence[Remark]) -> bool:
    """Whether the review is still open, and just these remarks have been made in it."""
    review = record.review
    is_open = record.status == "reviewing" and review is not None and review.approved is None
    return is_open and review is not None and (review.team, review.remarks) == (team, list(remarks))


async def note(
    gate: Gate, record: CallRecord, remarks: Sequence[Remark], approved: bool | None = None, reason: str = ""
) -> None:
    """Store what has been said so far, and the lead's verdict once there is one."""
    assert record.review
    review = replace(record.review, remarks=list(remarks), approved=approved, reason=reason)
    await gate.save([replace(record, review=review)])
