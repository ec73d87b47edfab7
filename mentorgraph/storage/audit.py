"""The audit trail: the ledger, as an operator reads it."""

import time
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from typing import Any, get_args

from mentorgraph.errors import InvalidInput, ThreadBusy, suggest
from mentorgraph.reply import Status
from mentorgraph.storage.database import Database, Execute
from mentorgraph.storage.ledger import select, store
from mentorgraph.storage.records import CallRecord, moment
from mentorgraph.user import User, identifier, person

MAX_PAGE = 10_000


@dataclass(frozen=True)
class AuditRecord:
    """A write, a refusal or a confirmed read. `original_args` are the arguments before an edit, if there was one."""

    id: str
    thread_id: str
    agent: str
    action: str
    args: dict[str, Any]
    original_args: dict[str, Any] | None
    outcome: Status
    requester: User | None
    decided_by: User | None
    resolved_by: User | None
    reason: str | None
    created_at: datetime
    decided_at: datetime | None
    finished_at: datetime | None


def audit_record(record: CallRecord) -> AuditRecord:
    return AuditRecord(
        id=record.id,
        thread_id=record.thread_id,
        agent=record.agent,
        action=record.action,
        args=record.args,
        original_args=record.original_args,
        outcome=record.status,
        requester=record.requester,
        decided_by=record.decided_by,
        resolved_by=record.resolved_by,
        reason=record.reason or (record.result if record.cause == "action_error" else record.cause),
        created_at=moment(record.created_at),
        decided_at=moment(record.decided_at) if record.decided_at else None,
        finished_at=moment(record.finished_at) if record.finished_at else None,
    )


def read_audit(
    database: Database,
    *,
    thread_id: str | None = None,
    user: User | str | None = None,
    tenant: str | None = None,
    action: str | None = None,
    outcome: str | None = None,
    since: datetime | None = None,
    until: datetime | None = None,
    after: str | None = None,
    limit: int = 100,
) -> list[AuditRecord]:
    if not (isinstance(limit, int) and 0 < limit <= MAX_PAGE):
        raise InvalidInput(f"limit must be from 1 to {MAX_PAGE:,}, not {limit!r}.")
    statuses = [status for group in get_args(Status) for status in get_args(group)]
    if outcome is not None and outcome not in statuses:
        raise InvalidInput(f"There is no outcome {outcome!r}. {suggest(str(outcome), statuses)}")
    texts = {"thread_id": thread_id, "tenant": tenant, "action": action, "status": outcome}
    texts["requester"] = user.id if isinstance(user, User) else user
    filters: list[tuple[str, Any]] = [
        (f"{column} = ?", identifier(text, f"The filter on {column}"))
        for column, text in texts.items()
        if text is not None
    ]
    if isinstance(user, User):
        filters.append(("tenant = ?", person(user)[0]))
    filters += [(f"created_at {sign} ?", at.timestamp()) for sign, at in ((">=", since), ("<", until)) if at]
    with database.connect() as execute:
        if after is not None:
            found = execute("SELECT position FROM mentorgraph_calls WHERE id = ?", identifier(after, "after"))
            if not found:
                raise InvalidInput(f"after must be the id of an audit record, and there is none with {after!r}.")
            filters.append(("position > ?", found[0][0]))
        settle_abandoned(database, execute)
        condition = " AND ".join(sql for sql, _ in filters) or "1 = 1"
        return [audit_record(r) for r in select(execute, condition, *(value for _, value in filters), limit=limit)]


def settle_abandoned(database: Database, execute: Execute) -> None:
    """Give their outcomes to the calls that nobody came back for: expired requests, and a dead worker's writes."""
    idle = f"NOT EXISTS (SELECT 1 FROM mentorgraph_threads t WHERE t.id = thread_id AND t.lease_until > {database.now})"
    lapsed = "(status = 'running' OR expires_at <= ?)"
    for record in select(execute, f"status IN ('pending', 'approved', 'running') AND {lapsed} AND {idle}", time.time()):
        with suppress(ThreadBusy):
            store(execute, record.abandoned())
