"""Gives a retried request the id of its first try.

MCP has no id that a retry keeps, and a model cannot be relied on to make one up. So a write's id is a digest of who
asks for what, followed by a count. Workers that race reach the same id, and the ledger lets one of them run it.
"""

import json
import time
from dataclasses import replace

from mentorgraph.errors import InvalidInput
from mentorgraph.gate.repeats import blocks_repeats
from mentorgraph.storage.ledger import Ledger
from mentorgraph.storage.records import CallRecord
from mentorgraph.transcript.marks import digest
from mentorgraph.user import person

REPEAT_OF = "repeat_of"
RETRY_SECONDS = 3600
"""For how long after a write has ended the same request counts as a retry of it."""

_DIGITS = 8


def identified(ledger: Ledger, call: CallRecord, repeat_of: object) -> tuple[CallRecord, bool]:
    """The call under its lasting id, and whether that is an earlier request's.

    Raises:
        InvalidInput: `repeat_of` is not the id of an earlier call that is the same as this one.
    """
    stem = digest("mcp", *person(call.requester), call.action, json.dumps(call.given_args, sort_keys=True), length=24)
    last = ledger.find_last(stem + "0" * _DIGITS, stem + "9" * _DIGITS)
    is_retry = last is not None and _still_stands(last)
    if repeat_of:
        is_ours = isinstance(repeat_of, str) and repeat_of.startswith(stem) and repeat_of.isalnum()
        if not (last and is_ours and str(repeat_of) <= last.id):
            raise InvalidInput(
                f"{REPEAT_OF} must be the call_id of an earlier call with these arguments. Leave it out."
            )
        if repeat_of == last.id and last.has_outcome:
            is_retry = False
    count = int(last.id[-_DIGITS:]) + (not is_retry) if last else 0
    id = f"{stem}{count:0{_DIGITS}}"
    return replace(call, id=id, message_key=id, tool_call_id=id), is_retry


def _still_stands(call: CallRecord) -> bool:
    """A call that failed or was refused changed nothing, so the same request may simply try again."""
    if not call.has_outcome:
        return not call.has_expired(time.time())
    is_recent = time.time() - (call.finished_at or 0) < RETRY_SECONDS
    return call.status in ("running", "unknown") or (is_recent and (call.status == "done" or blocks_repeats(call)))
