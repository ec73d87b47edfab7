"""Lists and removes threads. A call's record is never deleted, so that nothing can make it run again."""

import json
import time
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Any

from langgraph.checkpoint.base import BaseCheckpointSaver

from mentorgraph.errors import ThreadBusy
from mentorgraph.storage.database import Execute
from mentorgraph.storage.ledger import Ledger, select, store
from mentorgraph.storage.records import CallRecord, moment
from mentorgraph.user import User, dump_user, load_user, person

ERASED = User("[erased]")


@dataclass(frozen=True)
class Thread:
    """`title` is the start of the first message."""

    id: str
    title: str
    created_at: datetime
    updated_at: datetime


@dataclass(frozen=True)
class Housekeeping:
    ledger: Ledger
    checkpointer: BaseCheckpointSaver[Any]

    def threads(self, user: User | None) -> list[Thread]:
        if user is None:
            return []
        rows = self.ledger.database.run(
            "SELECT id, title, created_at, updated_at FROM mentorgraph_threads "
            "WHERE tenant = ? AND owner = ? ORDER BY updated_at DESC",
            *person(user),
        )
        return [Thread(id, json.loads(title), moment(created), moment(updated)) for id, title, created, updated in rows]

    def delete_thread(self, thread_id: str, *, if_idle_since: float | None = None) -> bool:
        """With `if_idle_since`, spare a thread that was used after that time, or on which a decision is awaited."""
        ledger, lease = self.ledger, self.ledger.lease(thread_id)
        rows = ledger.database.run("SELECT tenant, owner FROM mentorgraph_threads WHERE id = ?", thread_id)
        if not rows:
            return False
        records = ledger.begin(lease, rows[0], is_use=False)
        try:
            with lease.transaction() as execute:
                [(used_at,)] = execute("SELECT updated_at FROM mentorgraph_threads WHERE id = ?", thread_id)
                is_awaited = any(not (record.is_finished or record.has_lapsed) for record in records)
                if if_idle_since is not None and (used_at > if_idle_since or is_awaited):
                    return False
                for record in select(execute, "thread_id = ?", thread_id):
                    ended = record if record.is_finished else record.abandoned()
                    kept = ended.result if ended.cause == "action_error" else ""
                    store(execute, replace(ended, user_message="", result=kept), reported=True)
            self.checkpointer.delete_thread(thread_id)
            with lease.transaction() as execute:
                execute("DELETE FROM mentorgraph_spent_resumes WHERE thread_id = ?", thread_id)
                execute("DELETE FROM mentorgraph_threads WHERE id = ?", thread_id)
        finally:
            ledger.end(lease, unused=True)
        return True

    def prune(self, older_than_seconds: float) -> int:
        cutoff, deleted = time.time() - older_than_seconds, 0
        for (thread_id,) in self.ledger.database.run(
            "SELECT id FROM mentorgraph_threads WHERE updated_at <= ?", cutoff
        ):
            with suppress(ThreadBusy):
                deleted += self.delete_thread(thread_id, if_idle_since=cutoff)
        return deleted

    def erase_user(self, user: User) -> None:
        for thread in self.threads(user):
            self.delete_thread(thread.id)
        # Where they decided or resolved another's call, only the details name them. LIKE may match more, never less.
        mention = "%" + "".join(c if c.isalnum() else "_" for c in f'"id":{json.dumps(user.id)}') + "%"
        with self.ledger.database.connect(transaction=True) as execute:
            for record in select(execute, "details LIKE ?", mention):
                _blank(execute, record, user)


def _blank(execute: Execute, record: CallRecord, user: User) -> None:
    def scrub(someone: User | None) -> User | None:
        return replace(ERASED, tenant=user.tenant) if person(someone) == person(user) else someone

    def scrub_note(note: dict[str, Any]) -> dict[str, Any]:
        by = load_user(note.get("by"))
        return note if scrub(by) is by else {"decision": note["decision"], "by": dump_user(scrub(by))}

    blanked = replace(
        record,
        requester=scrub(record.requester),
        decided_by=scrub(record.decided_by),
        resolved_by=scrub(record.resolved_by),
        reason=record.reason if scrub(record.decided_by) is record.decided_by else None,
        trail=[scrub_note(note) for note in record.trail],
    )
    if blanked.requester is not record.requester:
        blanked = replace(blanked, args={}, given_args={}, original_args=None, trail=[])
        blanked = replace(blanked, description="", result="", reason=None, user_message="", thread_id="")
    if blanked != record:
        [(reported,)] = execute("SELECT reported FROM mentorgraph_calls WHERE id = ?", record.id)
        store(execute, blanked, reported=bool(reported))
