"""Who owns a thread, and which one run holds it now."""

import json
import logging
import secrets
import threading
import time
import weakref
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from langgraph.checkpoint.base import BaseCheckpointSaver

from mentorgraph.errors import AccessDenied, StorageError, ThreadBusy
from mentorgraph.storage.database import Database, Execute, slots

log = logging.getLogger("mentorgraph")

LEASE_SECONDS = 12.0
_BATCH = 500


class Lease:
    """One run's hold on a thread. It lapses unless it is renewed, so a dead worker's thread comes free."""

    def __init__(self, leases: "Leases", thread_id: str) -> None:
        self.thread_id = thread_id
        self.token = secrets.token_hex(8)
        self.held = False
        self.was_released = False
        self.is_new_thread = False
        self._leases, self._database = leases, leases.database

    def acquire(self, execute: Execute, owner: tuple[str, str], title: str, *, is_use: bool) -> None:
        now, started = self._database.now, time.time()
        ended = [self.token, *self._leases.unreleased.get(self.thread_id, ())]
        taken = execute(
            f"""INSERT INTO mentorgraph_threads AS t VALUES (?, ?, ?, ?, ?, ?, 1, ?, {now} + {LEASE_SECONDS})
            ON CONFLICT (id) DO UPDATE SET lease = excluded.lease, lease_until = excluded.lease_until,
                updated_at = {"excluded" if is_use else "t"}.updated_at, runs = t.runs + 1
            WHERE t.tenant = excluded.tenant AND t.owner = excluded.owner
                AND (t.lease_until < {now} OR t.lease IN ({slots(ended)}))
            RETURNING runs""",
            *(self.thread_id, *owner, json.dumps(title), started, started, self.token, *ended),
        )
        if not taken:
            check_owner(execute, self.thread_id, owner)
            raise ThreadBusy(f"Thread {self.thread_id!r} is busy with another run. Try again when that has ended.")
        self.held, self.is_new_thread = True, taken == [(1,)]
        self._leases.keep_alive(self)

    @contextmanager
    def transaction(self, *, durable: bool = True) -> Iterator[Execute]:
        """A transaction that commits only if the thread is still this run's."""
        with self._database.connect(transaction=True, durable=durable) as execute:
            self._hold(execute)
            yield execute

    @contextmanager
    def fenced(self, saver: BaseCheckpointSaver[Any]) -> Iterator[BaseCheckpointSaver[Any]]:
        """The saver for one write, which is stored only if the thread is still this run's.

        The host's own saver cannot join our transaction, so there the check comes just before the write.
        """
        if saver is self._database.saver:
            with self._database.saving(self._hold) as joined:
                yield joined
        else:
            self.verify()
            yield saver

    def verify(self) -> None:
        """Raise if the thread is another run's by now."""
        with self.transaction(durable=False):
            pass

    def _hold(self, execute: Execute) -> None:
        if not (self.held and self._leases.renew(execute, [(self.thread_id, self.token)])):
            raise ThreadBusy(f"This run has lost thread {self.thread_id!r} to another, and stores nothing more.")

    @contextmanager
    def releasing(self, *, unused: bool = False) -> Iterator[Execute | None]:
        """Free the thread, in a transaction that is handed out if the thread was still this run's.

        A thread that this lease began and left `unused` is forgotten, so that a refused run makes nobody its owner.
        """
        self.held = False
        change = "UPDATE mentorgraph_threads SET lease = '', lease_until = 0"
        if unused and self.is_new_thread:
            change = "DELETE FROM mentorgraph_threads"
        try:
            with self._database.connect(transaction=True, durable=False) as execute:
                freed = execute(f"{change} WHERE id = ? AND lease = ? RETURNING 1", self.thread_id, self.token)
                self.was_released = bool(freed)
                yield execute if freed else None
        except BaseException:
            self._leases.unreleased.setdefault(self.thread_id, deque(maxlen=100)).append(self.token)
            raise
        if freed:
            self._leases.unreleased.pop(self.thread_id, None)


class Leases:
    """Renews this process's leases, from one thread that runs only while there are some."""

    def __init__(self, database: Database) -> None:
        self.database = database
        self.unreleased: dict[str, deque[str]] = {}
        """By thread, the leases whose release failed with the database, and that this process need not wait out."""
        self._live: weakref.WeakSet[Lease] = weakref.WeakSet()
        self._lock = threading.Lock()
        self._renewer: threading.Thread | None = None

    def keep_alive(self, lease: Lease) -> None:
        with self._lock:
            if not (self._renewer and self._renewer.is_alive()):
                self._live.clear()  # after a fork, these are the parent's
                self._renewer = threading.Thread(target=self._renew_all, name="mentorgraph-leases", daemon=True)
                self._renewer.start()
            self._live.add(lease)

    def renew(self, execute: Execute, held: Sequence[tuple[str, str]]) -> bool:
        """Renew leases, each given as its thread and token. Says whether any was still in force."""
        threads, tokens = zip(*held, strict=True)
        return bool(
            execute(
                f"UPDATE mentorgraph_threads SET lease_until = {self.database.now} + {LEASE_SECONDS} "
                f"WHERE id IN ({slots(threads)}) AND lease IN ({slots(tokens)}) RETURNING 1",
                *(*threads, *tokens),
            )
        )

    def _renew_all(self) -> None:
        while True:
            time.sleep(LEASE_SECONDS / 4)
            with self._lock:
                held = [(lease.thread_id, lease.token) for lease in self._live if lease.held]
                if not held:
                    self._renewer = None
                    return
            try:
                with self.database.connect(durable=False) as execute:
                    for start in range(0, len(held), _BATCH):
                        self.renew(execute, held[start : start + _BATCH])
            except StorageError as error:
                log.warning("Could not renew the leases on running threads: %s", error)


def check_owner(execute: Execute, thread_id: str, owner: tuple[str, str]) -> bool:
    """Raise if the thread is someone else's. Otherwise say whether it exists."""
    stored = execute("SELECT tenant, owner FROM mentorgraph_threads WHERE id = ?", thread_id)
    if stored and stored != [owner]:
        raise foreign_thread(thread_id, owner)
    return bool(stored)


def foreign_thread(thread_id: str, caller: tuple[str, str]) -> AccessDenied:
    if not any(caller):
        return AccessDenied(f"Thread {thread_id!r} belongs to someone else, and this call named no user.")
    return AccessDenied(f"Thread {thread_id!r} belongs to someone else. Use a thread of your own, or start a new one.")
