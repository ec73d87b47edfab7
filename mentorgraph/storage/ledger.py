"""The ledger: what was asked, decided and run. It alone decides whether a write may run."""

import json
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

from mentorgraph.errors import ThreadBusy
from mentorgraph.reply import Usage
from mentorgraph.storage import leases
from mentorgraph.storage.database import Database, Execute, check_format, indexable, slots
from mentorgraph.storage.leases import Lease, Leases, check_owner
from mentorgraph.storage.records import NO_THREAD, OWN_COLUMNS, CallRecord, RoleLists
from mentorgraph.storage.usage import record_usage
from mentorgraph.user import User, person

Change = Callable[[CallRecord], CallRecord]

_NO_USAGE = Usage()
_ALL = 2**31 - 1
_BATCHES_A_QUERY = 500


class Ledger:
    """A record is *reported* once its outcome is in a stored transcript. Until then, each run on its thread sees it."""

    def __init__(self, database: Database) -> None:
        self.database = database
        self.leases = Leases(database)
        self._known_rules: set[str] = set()

    def lease(self, thread_id: str) -> Lease:
        return Lease(self.leases, thread_id)

    def begin(self, lease: Lease, owner: tuple[str, str], title: str = "", *, is_use: bool = True) -> list[CallRecord]:
        """Take the thread, and give its unreported records."""
        with self.database.connect(transaction=True, durable=False) as execute:
            lease.acquire(execute, owner, title, is_use=is_use)
            return self.select(execute, "thread_id = ? AND reported = 0", lease.thread_id)

    def end(
        self,
        lease: Lease | None,
        reported: Iterable[CallRecord] = (),
        user: User | None = None,
        usage: Usage = _NO_USAGE,
        *,
        unused: bool = False,
    ) -> None:
        """Free the thread, and in the same transaction mark what has been reported and count what was used."""
        if not (lease.held if lease else usage.agents):
            return
        with lease.releasing(unused=unused) if lease else self._transaction(None) as execute:
            if execute:
                marking = "UPDATE mentorgraph_calls SET reported = 1 WHERE id = ? AND version = ?"
                for record in reported:
                    execute(marking, record.id, record.version)
                record_usage(execute, person(user), usage.agents)

    def save(self, lease: Lease | None, records: Iterable[CallRecord]) -> list[CallRecord]:
        """Store all of the changes or none.

        Raises:
            ThreadBusy: The thread is no longer this run's, or someone else has changed one of the records.
        """
        with self._transaction(lease) as execute:
            return [self._store(execute, record) for record in records]

    def amend(self, call_id: str, change: Change, *, durable: bool = True) -> CallRecord | None:
        """Change a record as it now stands, whoever holds its thread."""
        with self.database.connect(transaction=True, durable=durable) as execute:
            return next(iter(self._amend(execute, change, "id = ?", call_id)), None)

    def amend_thread(self, lease: Lease, change: Change) -> None:
        with lease.transaction(durable=False) as execute:
            self._amend(execute, change, "thread_id = ?", lease.thread_id)

    def count_in_turn(self, call_id: str, turn_id: str) -> None:
        """Have `around` give this record for a later turn than its own."""
        self.database.run("UPDATE mentorgraph_calls SET turn_id = ? WHERE id = ?", indexable(turn_id), call_id)

    def find(self, call_id: str) -> CallRecord | None:
        return next(iter(self._select("id = ?", call_id)), None)

    def find_last(self, first_id: str, last_id: str) -> CallRecord | None:
        """The record with the highest id in that range."""
        highest = "SELECT max(id) FROM mentorgraph_calls WHERE id BETWEEN ? AND ?"
        return next(iter(self._select(f"id = ({highest})", first_id, last_id)), None)

    def find_confirmations(self, ids: Collection[str]) -> list[CallRecord]:
        return self._select(f"confirmation_id IN ({slots(ids)})", *ids)

    def around(self, calls: Sequence[CallRecord]) -> list[CallRecord]:
        """The records of some calls of one batch, with the rest of that batch and of its turn."""
        first, rows = calls[0], "SELECT position FROM mentorgraph_calls WHERE"
        parts = [f"{rows} id IN ({slots(calls)})", f"{rows} thread_id = ? AND batch = ?"]
        values = [*(call.id for call in calls), first.thread_id, indexable(first.message_key)]
        if first.turn_id:
            parts.append(f"{rows} thread_id = ? AND turn_id = ?")
            values += [first.thread_id, indexable(first.turn_id)]
        return self._select(f"position IN ({' UNION '.join(parts)})", *values)

    def of_thread(self, thread_id: str) -> list[CallRecord]:
        return self._select("thread_id = ?", thread_id)

    def of_batches(self, thread_id: str, message_keys: Sequence[str]) -> list[CallRecord]:
        """The records of some of a thread's model messages, and then all its unreported ones, which may repeat them."""
        keys, found = list(map(indexable, message_keys)), []
        with self.database.connect() as execute:
            for start in range(0, len(keys), _BATCHES_A_QUERY):
                some = keys[start : start + _BATCHES_A_QUERY]
                found += self.select(execute, f"thread_id = ? AND batch IN ({slots(some)})", thread_id, *some)
            return found + self.select(execute, "thread_id = ? AND reported = 0", thread_id)

    def pending(self, thread_id: str, user: User | None) -> list[CallRecord]:
        with self.database.connect() as execute:
            if not check_owner(execute, thread_id, person(user)):
                return []
            return self.select(execute, f"thread_id = ? AND reported = 0 AND {self._is_waiting}", thread_id)

    def inbox(
        self, user: User, may_decide: Callable[[RoleLists], bool], after: str | None, limit: int | None
    ) -> list[CallRecord]:
        """What waits for this person outside their own chats, a page of whole batches at a time."""
        tenant, user_id = person(user)
        waiting = "tenant = ? AND approvers <> '' AND status = 'pending'"
        with self.database.connect() as execute:
            asked = execute(f"SELECT DISTINCT approvers FROM mentorgraph_calls WHERE {waiting}", tenant)
            own = json.dumps(user_id)
            keys = [own, *(key for (key,) in asked if key.startswith("[") and may_decide(json.loads(key)))]
            theirs = f"{waiting} AND {self._is_waiting} AND approvers IN ({slots(keys)})"
            theirs, values = f"{theirs} AND (requester <> ? OR approvers = ?)", (tenant, *keys, user_id, own)
            start = "(SELECT coalesce(max(position), 0) FROM mentorgraph_calls WHERE confirmation_id = ?)"
            page = (
                f"SELECT batch FROM mentorgraph_calls WHERE {theirs} GROUP BY batch "
                f"HAVING min(position) > {start} ORDER BY min(position) LIMIT {limit or _ALL:d}"
            )
            return self.select(execute, f"{theirs} AND batch IN ({page})", *values, *values, after or "")

    def check_owner(self, thread_id: str, user: User | None) -> bool:
        with self.database.connect() as execute:
            return check_owner(execute, thread_id, person(user))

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

    def select(self, execute: Execute, condition: str, *values: Any) -> list[CallRecord]:
        """A write whose worker has died is given as "unknown", though its row still says "running"."""
        rows = execute(
            f"SELECT {has_died(self.database)}, {', '.join(OWN_COLUMNS)}, details FROM mentorgraph_calls "
            f"WHERE {condition} ORDER BY position",
            *values,
        )
        found = [(is_dead, CallRecord.from_row(*row)) for is_dead, *row in rows]
        return [replace(r, status="unknown", cause=r.cause or "exception") if is_dead else r for is_dead, r in found]

    def _select(self, condition: str, *values: Any) -> list[CallRecord]:
        with self.database.connect() as execute:
            return self.select(execute, condition, *values)

    @property
    def _is_waiting(self) -> str:
        return f"status = 'pending' AND expires_at > {self.database.now}"

    @contextmanager
    def _transaction(self, lease: Lease | None) -> Iterator[Execute]:
        with lease.transaction() if lease else self.database.connect(transaction=True) as execute:
            if lease is None:
                check_format(*execute("SELECT version FROM mentorgraph_format")[0])
            yield execute

    def _amend(self, execute: Execute, change: Change, condition: str, value: str) -> list[CallRecord]:
        # This locks the rows, so that nobody can change one between the reading and the writing.
        locking = f"UPDATE mentorgraph_calls SET version = version WHERE {condition} RETURNING id, reported"
        was_reported, amended = dict(execute(locking, value)), []
        for record in self.select(execute, condition, value):
            changed = change(record)
            # The thread's next run must hear of a new outcome.
            reported = changed.is_orphan or bool(was_reported.get(record.id) and changed.status == record.status)
            amended.append(record if changed == record else self._store(execute, changed, reported=reported))
        return amended

    def _store(self, execute: Execute, record: CallRecord, *, reported: bool = False) -> CallRecord:
        """Insert a new record or replace the version that was read. Of two that try, one fails: an atomic claim."""
        stored = replace(record, version=record.version + 1)
        tenant, requester = person(record.requester)
        columns = {name: getattr(stored, name) for name in OWN_COLUMNS}
        columns.update(tenant=tenant, requester=requester, action=record.action, reported=int(reported))
        columns.update(approvers=_inbox_key(record), details=stored.details())
        if not record.version or record.is_orphan:
            columns.update(turn_id=indexable(record.turn_id), batch=indexable(record.message_key))
        names, alive = ", ".join(columns), f"{self.database.now} + {leases.LEASE_SECONDS}"
        row = f"({slots(columns)}, {alive if record.status == 'running' else 0})"
        if record.version:
            statement = f"UPDATE mentorgraph_calls SET ({names}, running_until) = {row} WHERE id = ? AND version = ?"
            changed = execute(f"{statement} RETURNING 1", *columns.values(), record.id, record.version)
        else:
            statement = f"INSERT INTO mentorgraph_calls ({names}, running_until) VALUES {row} ON CONFLICT DO NOTHING"
            changed = execute(f"{statement} RETURNING 1", *columns.values())
        if not changed:
            raise ThreadBusy(f"Another run has taken over the call of {record.action}.")
        return stored


def has_died(database: Database) -> str:
    """SQL for whether a record is of a write whose worker no longer vouches for it."""
    lease = "coalesce((SELECT lease_until FROM mentorgraph_threads t WHERE t.id = thread_id), 0)"
    return f"(status = 'running' AND {lease if database.format == 1 else 'running_until'} <= {database.now})"


def _inbox_key(record: CallRecord) -> str:
    """In whose inbox a call waits: the roles of its approvers or, with no chat to ask in, its requester's id."""
    if record.approver_lists:
        return json.dumps(record.approver_lists, separators=(",", ":"))
    return json.dumps(record.requester.id) if record.requester and record.thread_id == NO_THREAD else ""


def in_batches(records: Sequence[CallRecord]) -> list[list[CallRecord]]:
    """The records of each model message, in its order."""
    batches: dict[tuple[str, str], list[CallRecord]] = {}
    for record in records:
        batches.setdefault((record.thread_id, record.message_key), []).append(record)
    return [sorted(batch, key=lambda record: record.index) for batch in batches.values()]
