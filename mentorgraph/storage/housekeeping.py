"""Lists and removes threads. A call's record is never deleted, so that nothing can make it run again."""

import json
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Any

from langgraph.checkpoint.base import BaseCheckpointSaver

from mentorgraph.errors import AccessDenied, InvalidInput, ThreadBusy
from mentorgraph.storage.database import Execute
from mentorgraph.storage.leases import Lease
from mentorgraph.storage.ledger import Ledger, select, store
from mentorgraph.storage.records import CallRecord, moment
from mentorgraph.user import User, dump_user, load_user, person

ERASED = User("[erased]")

_PRUNABLE = """SELECT id FROM mentorgraph_threads t WHERE updated_at <= ? AND NOT EXISTS (
    SELECT 1 FROM mentorgraph_calls
    WHERE thread_id = t.id AND reported = 0 AND status IN ('pending', 'approved') AND expires_at > ?
)"""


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
        if not isinstance(user, User):
            raise InvalidInput(f"threads takes a User, as a person is a tenant and an id, not {user!r:.60}.")
        rows = self.ledger.database.run(
            "SELECT id, title, created_at, updated_at FROM mentorgraph_threads "
            "WHERE tenant = ? AND owner = ? ORDER BY updated_at DESC",
            *person(user),
        )
        return [Thread(id, json.loads(title), moment(created), moment(updated)) for id, title, created, updated in rows]

    def delete_thread(self, thread_id: str) -> None:
        with self._holding(thread_id) as lease:
            self._delete(lease)

    def prune(self, older_than_seconds: float) -> int:
        run, now, deleted = self.ledger.database.run, time.time(), 0
        times = (now - older_than_seconds, now)
        for (thread_id,) in run(_PRUNABLE, *times):
            # Asked again under the lease, as the thread may have been used since.
            with suppress(ThreadBusy, AccessDenied), self._holding(thread_id) as lease:
                if run(f"{_PRUNABLE} AND id = ?", *times, thread_id):
                    self._delete(lease)
                    deleted += 1
        return deleted

    def erase_user(self, user: User) -> None:
        database = self.ledger.database
        for thread in self.threads(user):
            self.delete_thread(thread.id)
        # Where they decided or resolved another's call, only the details name them. LIKE may match more, never less.
        mention = "%" + "".join(c if c.isalnum() else "_" for c in f'"id":{json.dumps(user.id)}') + "%"
        for (call_id,) in database.run("SELECT id FROM mentorgraph_calls WHERE details LIKE ?", mention):
            with database.connect(transaction=True, durable=False) as execute:
                if settled := select(execute, "id = ? AND reported = 1", call_id):
                    _store_blanked(execute, settled[0], user, reported=True)
                    continue
                [record] = select(execute, "id = ?", call_id)
            # A run may be at work on this one, and must not find it changed.
            if _blanked(record, user) != record:
                with self._holding(record.thread_id) as lease, lease.transaction() as execute:
                    [(reported,)] = execute("SELECT reported FROM mentorgraph_calls WHERE id = ?", call_id)
                    _store_blanked(execute, select(execute, "id = ?", call_id)[0], user, reported=bool(reported))
        database.purge()

    @contextmanager
    def _holding(self, thread_id: str) -> Iterator[Lease]:
        """Take a thread from whoever owns it, without counting that as a use."""
        ledger, lease = self.ledger, self.ledger.lease(thread_id)
        owners = ledger.database.run("SELECT tenant, owner FROM mentorgraph_threads WHERE id = ?", thread_id)
        try:
            ledger.begin(lease, owners[0] if owners else person(None), is_use=False)
            yield lease
        finally:
            if lease.held:
                ledger.end(lease, unused=True)

    def _delete(self, lease: Lease) -> None:
        # The owner goes last, so that a crash in between leaves the messages to nobody else.
        with lease.transaction(durable=False) as execute:
            for record in select(execute, "thread_id = ?", lease.thread_id):
                ended = record if record.is_finished else record.abandoned()
                kept = ended.result if ended.cause == "action_error" else ""
                store(execute, replace(ended, user_message="", result=kept), reported=True)
        self.checkpointer.delete_thread(lease.thread_id)
        with lease.transaction() as execute:
            execute("DELETE FROM mentorgraph_spent_resumes WHERE thread_id = ?", lease.thread_id)
            execute("DELETE FROM mentorgraph_threads WHERE id = ?", lease.thread_id)
        lease.held = False


def _store_blanked(execute: Execute, record: CallRecord, user: User, *, reported: bool) -> None:
    if (blanked := _blanked(record, user)) != record:
        store(execute, blanked, reported=reported)


def _blanked(record: CallRecord, user: User) -> CallRecord:
    def is_them(someone: User | None) -> bool:
        return person(someone) == person(user)

    erased = replace(ERASED, tenant=user.tenant)
    if is_them(record.requester):
        record = replace(record, requester=erased, args={}, given_args={}, original_args=None, trail=[], review=None)
        record = replace(record, description="", result="", reason=None, user_message="", thread_id="", turn_id="")
    if is_them(record.decided_by):
        record = replace(record, decided_by=erased, reason=None)
    if is_them(record.resolved_by):
        record = replace(record, resolved_by=erased)
    trail = [
        {"decision": note["decision"], "by": dump_user(erased)} if is_them(load_user(note.get("by"))) else note
        for note in record.trail
    ]
    return replace(record, trail=trail)
