"""Who owns a thread, and which one run holds it now."""

import json
import logging
import secrets
import threading
import time
import weakref
from collections.abc import Iterator
from contextlib import contextmanager

from mentorgraph.errors import AccessDenied, StorageError, ThreadBusy
from mentorgraph.storage.database import Database, Execute

log = logging.getLogger("mentorgraph")

LEASE_SECONDS = 12.0
_RENEW_SECONDS = 3.0


class Lease:
    """One run's hold on a thread. It lapses unless it is renewed, so a dead worker's thread comes free."""

    def __init__(self, leases: "Leases", thread_id: str) -> None:
        self.thread_id = thread_id
        self.token = secrets.token_hex(8)
        self.held = False
        self.is_new_thread = False
        self._leases, self._database = leases, leases.database
        self._renewed_at = 0.0

    def acquire(self, execute: Execute, owner: tuple[str, str], title: str, *, is_use: bool) -> None:
        now, self._renewed_at = self._database.now, time.time()
        taken = execute(
            f"""INSERT INTO mentorgraph_threads AS t VALUES (?, ?, ?, ?, ?, ?, 1, ?, {now} + {LEASE_SECONDS})
            ON CONFLICT (id) DO UPDATE SET lease = excluded.lease, lease_until = excluded.lease_until,
                updated_at = {"excluded" if is_use else "t"}.updated_at, runs = t.runs + 1
            WHERE t.tenant = excluded.tenant AND t.owner = excluded.owner AND (t.lease_until < {now} OR t.lease = ?)
            RETURNING runs""",
            *(self.thread_id, *owner, json.dumps(title), self._renewed_at, self._renewed_at, self.token),
            self._leases.unreleased.get(self.thread_id),
        )
        if not taken:
            check_owner(execute, self.thread_id, owner)
            raise ThreadBusy(f"Thread {self.thread_id!r} is busy with another run. Try again when that has ended.")
        self.held, self.is_new_thread = True, taken == [(1,)]
        self._leases.unreleased.pop(self.thread_id, None)
        self._leases.keep_alive(self)

    @contextmanager
    def transaction(self) -> Iterator[Execute]:
        """A transaction that commits only if the thread is still this run's."""
        with self._database.connect(transaction=True) as execute:
            if not self.renew(execute):
                raise ThreadBusy(f"This run has lost thread {self.thread_id!r} to another, and stores nothing more.")
            yield execute

    def verify(self) -> None:
        """Raise if the thread may be another run's by now."""
        if not self.held or time.time() - self._renewed_at > 2 * _RENEW_SECONDS:
            with self.transaction():
                pass

    def renew(self, execute: Execute) -> bool:
        started = time.time()
        renewed = self.held and execute(
            f"UPDATE mentorgraph_threads SET lease_until = {self._database.now} + {LEASE_SECONDS} "
            "WHERE id = ? AND lease = ? RETURNING 1",
            *(self.thread_id, self.token),
        )
        self._renewed_at = started if renewed else 0.0
        return bool(renewed)

    @contextmanager
    def releasing(self, *, unused: bool = False) -> Iterator[Execute | None]:
        """Free the thread, in a transaction that is handed out if the thread was still this run's.

        A thread that this lease began and left `unused` is forgotten, so that a refused run makes nobody its owner.
        """
        self.held = False
        self._leases.unreleased[self.thread_id] = self.token
        change = "UPDATE mentorgraph_threads SET lease = '', lease_until = 0"
        if unused and self.is_new_thread:
            change = "DELETE FROM mentorgraph_threads"
        with self._database.connect(transaction=True) as execute:
            yield (
                execute
                if execute(f"{change} WHERE id = ? AND lease = ? RETURNING 1", self.thread_id, self.token)
                else None
            )
        self._leases.unreleased.pop(self.thread_id, None)


class Leases:
    """Renews this process's leases, from one thread that runs only while there are some."""

    def __init__(self, database: Database) -> None:
        self.database = database
        self.unreleased: dict[str, str] = {}
        """Leases whose release failed with the database, and that this process need not wait out."""
        self._live: weakref.WeakSet[Lease] = weakref.WeakSet()
        self._lock = threading.Lock()
        self._renewer: threading.Thread | None = None

    def keep_alive(self, lease: Lease) -> None:
        with self._lock:
            self._live.add(lease)
            if not (self._renewer and self._renewer.is_alive()):
                self._renewer = threading.Thread(target=self._renew_all, name="mentorgraph-leases", daemon=True)
                self._renewer.start()

    def _renew_all(self) -> None:
        while True:
            time.sleep(_RENEW_SECONDS)
            with self._lock:
                held = weakref.WeakSet(lease for lease in self._live if lease.held)
                if not held:
                    self._renewer = None
                    return
            try:
                with self.database.connect() as execute:
                    for lease in held:
                        lease.renew(execute)
            except StorageError as error:
                log.warning("Could not renew the leases on running threads: %s", error)


def check_owner(execute: Execute, thread_id: str, owner: tuple[str, str]) -> bool:
    """Raise if the thread is someone else's. Otherwise say whether it exists."""
    stored = execute("SELECT tenant, owner FROM mentorgraph_threads WHERE id = ?", thread_id)
    if stored and stored != [owner]:
        raise foreign_thread(thread_id)
    return bool(stored)


def foreign_thread(thread_id: str) -> AccessDenied:
    return AccessDenied(f"Thread {thread_id!r} belongs to someone else. Use a thread of your own, or start a new one.")
