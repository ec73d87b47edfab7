"""The ledger: what was asked, decided and run. It alone decides whether a write may run."""

import json
import logging
import time
from collections.abc import Collection, Iterable
from dataclasses import replace
from typing import Any

from mentorgraph.errors import StorageError, ThreadBusy
from mentorgraph.storage.database import Database, Execute, slots
from mentorgraph.storage.leases import Lease, Leases, check_owner
from mentorgraph.storage.records import COLUMNS, CallRecord
from mentorgraph.user import User, person

log = logging.getLogger("mentorgraph")


class Ledger:
    """A record is *reported* once its outcome is in a stored transcript. Until then, each run on its thread sees it."""

    def __init__(self, database: Database) -> None:
        self.database = database
        self._leases = Leases(database)
        self._known_rules: set[str] = set()

    def lease(self, thread_id: str) -> Lease:
        return Lease(self._leases, thread_id)

    def begin(self, lease: Lease, owner: tuple[str, str], title: str = "", *, is_use: bool = True) -> list[CallRecord]:
        """Take the thread, and give its unreported records."""
        with self.database.connect(transaction=True, durable=False) as execute:
            lease.acquire(execute, owner, title, is_use=is_use)
            records = select(execute, "thread_id = ? AND reported = 0", lease.thread_id)
            # Whoever was running these no longer holds the thread.
            return [store(execute, r.abandoned()) if r.status == "running" else r for r in records]

    def end(self, lease: Lease, reported: Iterable[CallRecord] = (), *, unused: bool = False) -> None:
        with lease.releasing(unused=unused) as execute:
            for record in reported:
                if execute:
                    marking = "UPDATE mentorgraph_calls SET reported = 1 WHERE id = ? AND version = ?"
                    execute(marking, record.id, record.version)

    def save(self, lease: Lease, record: CallRecord) -> CallRecord:
        """Store a change, if the thread is still this run's and nobody changed the record meanwhile."""
        with lease.transaction() as execute:
            return store(execute, record)

    def save_outcome(self, record: CallRecord, lease: Lease) -> CallRecord:
        """Store how a claimed call ended, unless a run that took the thread over has called it unknown.

        A cancelled run gives its thread up while its write goes on. It did not lose it, so its word still counts.
        """
        try:
            with self.database.connect(transaction=True) as execute:
                given_up = "id = ? AND version = ? AND status = 'unknown'"
                if lease.was_released and select(execute, given_up, record.id, record.version + 1):
                    record = replace(record, version=record.version + 1)
                return store(execute, record)
        except (StorageError, ThreadBusy):
            log.error("Call %s of %s ended as %s, which could not be stored.", record.id, record.action, record.status)
            raise

    def find(self, call_id: str) -> CallRecord | None:
        return next(iter(self._select("id = ?", call_id)), None)

    def find_confirmation(self, confirmation_id: str) -> CallRecord | None:
        return next(iter(self._select("confirmation_id = ?", confirmation_id)), None)

    def of_thread(self, thread_id: str) -> list[CallRecord]:
        return self._select("thread_id = ?", thread_id)

    def pending(self, thread_id: str, user: User | None) -> CallRecord | None:
        with self.database.connect() as execute:
            if not check_owner(execute, thread_id, person(user)):
                return None
            waiting = "thread_id = ? AND reported = 0 AND status = 'pending' AND expires_at > ?"
            return next(iter(select(execute, waiting, thread_id, time.time())), None)

    def awaiting_second_person(self, tenant: str) -> list[CallRecord]:
        return self._select(
            "status = 'pending' AND tenant = ? AND second_person = 1 AND expires_at > ?", tenant, time.time()
        )

    def check_owner(self, thread_id: str, user: User | None) -> bool:
        with self.database.connect() as execute:
            return check_owner(execute, thread_id, person(user))

    def spend_resume(self, thread_id: str, step: str, fingerprint: str) -> None:
        """Note that a bare resume value, which LangGraph keeps for the whole of a step, must not count again."""
        self.database.run(
            "INSERT INTO mentorgraph_spent_resumes VALUES (?, ?, ?) "
            "ON CONFLICT (thread_id, step) DO UPDATE SET fingerprint = excluded.fingerprint",
            *(thread_id, step, fingerprint),
        )

    def spent_resume(self, thread_id: str, step: str) -> str | None:
        query = "SELECT fingerprint FROM mentorgraph_spent_resumes WHERE thread_id = ? AND step = ?"
        return next((row[0] for row in self.database.run(query, thread_id, step)), None)

    def has_rules(self, digest: str) -> bool:
        return digest in self._known_rules

    def keep_rules(self, digest: str, rules: dict[str, Any]) -> None:
        self.database.run(
            "INSERT INTO mentorgraph_rules VALUES (?, ?) ON CONFLICT DO NOTHING", digest, json.dumps(rules)
        )
        self._known_rules.add(digest)

    def rules(self, digests: Collection[str]) -> dict[str, Any]:
        query = "SELECT rules FROM mentorgraph_rules WHERE hash = ?"
        return {digest: json.loads(row[0]) for digest in digests for row in self.database.run(query, digest)}

    def _select(self, condition: str, *values: Any) -> list[CallRecord]:
        with self.database.connect() as execute:
            return select(execute, condition, *values)


def select(execute: Execute, condition: str, *values: Any, limit: int | None = None) -> list[CallRecord]:
    page = "" if limit is None else f" LIMIT {limit:d}"
    rows = execute(f"SELECT {COLUMNS} FROM mentorgraph_calls WHERE {condition} ORDER BY position{page}", *values)
    return [CallRecord.from_row(row) for row in rows]


def store(execute: Execute, record: CallRecord, *, reported: bool = False) -> CallRecord:
    """Insert a new record or replace the version that was read. Of two that try, one fails: an atomic claim."""
    stored = replace(record, version=record.version + 1)
    columns = {**stored.columns(), "reported": int(reported)}
    if record.version:
        changes = ", ".join(f"{name} = ?" for name in columns)
        statement = f"UPDATE mentorgraph_calls SET {changes} WHERE id = ? AND version = ? RETURNING 1"
        changed = execute(statement, *columns.values(), record.id, record.version)
    else:
        statement = f"INSERT INTO mentorgraph_calls ({', '.join(columns)}) VALUES ({slots(columns)})"
        changed = execute(f"{statement} ON CONFLICT DO NOTHING RETURNING 1", *columns.values())
    if not changed:
        raise ThreadBusy(f"Another run on thread {record.thread_id!r} has taken over the call of {record.action}.")
    return stored
