"""The audit trail: the ledger, as an operator reads it. Reading changes nothing, so a replica will do."""

from dataclasses import dataclass, replace
from datetime import datetime
from typing import Any, get_args

from mentorgraph.errors import InvalidInput, suggest
from mentorgraph.reply import Status, Verdict
from mentorgraph.storage.database import Database
from mentorgraph.storage.ledger import has_died
from mentorgraph.storage.records import OWN_COLUMNS, CallRecord, moment
from mentorgraph.user import User, identifier, person

MAX_PAGE = 10_000
_STATUSES = [status for group in get_args(Status) for status in get_args(group) if status != "proposed"]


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
    verdict: Verdict | None
    created_at: datetime
    decided_at: datetime | None
    finished_at: datetime | None
    description: str = ""
    """The text that a person was last shown, with the preview in `before` and `after`."""
    before: dict[str, Any] | None = None
    after: dict[str, Any] | None = None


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
        reason=record.explanation,
        verdict=record.verdict,
        created_at=moment(record.created_at),
        decided_at=moment(record.decided_at) if record.decided_at else None,
        finished_at=moment(record.finished_at) if record.finished_at else None,
        description=record.description,
        before=record.before,
        after=record.after,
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
    if outcome is not None and outcome not in _STATUSES:
        raise InvalidInput(f"There is no outcome {outcome!r:.60}. {suggest(str(outcome), _STATUSES)}")
    texts = {"thread_id": thread_id, "tenant": tenant, "action": action}
    texts["requester"] = user.id if isinstance(user, User) else user
    filters: list[tuple[str, Any]] = [
        (f"{column} = ?", identifier(text, f"The filter on {column}"))
        for column, text in texts.items()
        if text is not None
    ]
    if isinstance(user, User):
        filters.append(("tenant = ?", person(user)[0]))
    if outcome is not None:
        indexed = "status IN ('running', 'unknown') AND " if outcome in ("running", "unknown") else ""
        filters.append((f"{indexed}{_status_now(database)} = ?", outcome))
    for name, sign, at in (("since", ">=", since), ("until", "<", until)):
        if at is not None:
            filters.append((f"created_at {sign} ?", _timestamp(at, name)))
    with database.connect(slow=True) as execute:
        if after is not None:
            found = execute("SELECT position FROM mentorgraph_calls WHERE id = ?", identifier(after, "after"))
            if not found:
                raise InvalidInput(f"after must be the id of an audit record, and there is none with {after!r}.")
            filters.append(("position > ?", found[0][0]))
        rows = execute(
            f"SELECT {_status_now(database)}, {', '.join(OWN_COLUMNS)}, details FROM mentorgraph_calls "
            f"WHERE {' AND '.join(sql for sql, _ in filters) or '1 = 1'} ORDER BY position LIMIT {limit:d}",
            *(value for _, value in filters),
        )
    return [audit_record(replace(CallRecord.from_row(*row), status=status)) for status, *row in rows]


def _status_now(database: Database) -> str:
    """SQL for the outcome that a record will be given, where nobody has come back for it yet."""
    return (
        f"CASE WHEN {has_died(database)} THEN 'unknown' "
        f"WHEN status IN ('reviewing', 'pending', 'approved') AND expires_at <= {database.now} THEN 'expired' "
        "ELSE status END"
    )


def _timestamp(at: object, name: str) -> float:
    if not isinstance(at, datetime):
        raise InvalidInput(f"{name} must be a datetime, not {at!r:.60}.")
    # Half a microsecond back, as a record's own created_at was rounded to one.
    return at.timestamp() - 5e-7
