"""Who owns a thread, which one run holds it now, and which writes are still running."""

import json
import logging
import math
import secrets
import threading
import time
import weakref
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, TypeVar

from langgraph.checkpoint.base import BaseCheckpointSaver

from mentorgraph.errors import AccessDenied, StorageError, ThreadBusy
from mentorgraph.storage.database import Database, Execute, check_format, slots

log = logging.getLogger("mentorgraph")

LEASE_SECONDS = 12.0
_BATCH = 500
_STORED_FORMAT = "(SELECT version FROM mentorgraph_format)"

T = TypeVar("T")


class Lease:
    """One run's hold on a thread. It lapses unless it is renewed, so a dead worker's thread comes free."""

    def __init__(self, leases: "Leases", thread_id: str) -> None:
        self.thread_id = thread_id
        self.token = secrets.token_hex(12)  # the database refuses the shorter tokens of 0.1
        self.held = False
        self.is_new_thread = False
        self.deadlines: list[float] = []
        """When each open `lapsing_after` block is overdue, by `time.monotonic`."""
        self._clock_offset: float | None = None
        self._leases, self._database = leases, leases.database

    def acquire(self, execute: Execute, owner: tuple[str, str], title: str, *, is_use: bool) -> None:
        now, started, asked_at = self._database.now, time.time(), time.monotonic()
        ended = [self.token, *self._leases.unreleased.get(self.thread_id, ())]
        taken = execute(
            f"""INSERT INTO mentorgraph_threads AS t VALUES (?, ?, ?, ?, ?, ?, 1, ?, {now} + {LEASE_SECONDS})
            ON CONFLICT (id) DO UPDATE SET lease = excluded.lease, lease_until = excluded.lease_until,
                updated_at = {"excluded" if is_use else "t"}.updated_at, runs = t.runs + 1
            WHERE t.tenant = excluded.tenant AND t.owner = excluded.owner
                AND (t.lease_until < {now} OR t.lease IN ({slots(ended)}))
            RETURNING runs, {now}, {_STORED_FORMAT}""",
            *(self.thread_id, *owner, json.dumps(title), started, started, self.token, *ended),
        )
        if not taken:
            check_owner(execute, self.thread_id, owner)
            raise ThreadBusy(f"Thread {self.thread_id!r} is busy with another run. Try again when that has ended.")
        [(runs, database_time, stored_format)] = taken
        check_format(stored_format)
        self.held, self.is_new_thread, self._clock_offset = True, runs == 1, database_time - asked_at
        self._leases.keep_alive(self)

    def now(self) -> float:
        """The database's clock, in seconds since the epoch. Once the lease has been acquired, this costs no query."""
        return self._database.time() if self._clock_offset is None else self._clock_offset + time.monotonic()

    @contextmanager
    def lapsing_after(self, seconds: float) -> Iterator[None]:
        """Let others take the thread if the block outlasts `seconds`. If nobody does, the run carries on after it."""
        deadline = time.monotonic() + seconds
        self.deadlines.append(deadline)
        self._leases.renew_by(deadline)
        try:
            yield
        finally:
            self.deadlines.remove(deadline)
            if deadline <= time.monotonic():
                self._leases.renew_by(deadline)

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
        if not (self.held and self._leases.renew(execute, [self])):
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
                yield execute if freed else None
        except BaseException:
            self._leases.unreleased.setdefault(self.thread_id, deque(maxlen=100)).append(self.token)
            raise
        if freed:
            self._leases.unreleased.pop(self.thread_id, None)


class Heartbeat:
    """Tells other workers that a write is still running, whoever holds its thread. Make it just before the claim."""

    def __init__(self, call_id: str) -> None:
        self.call_id = call_id
        self.held = True
        self.renewed_at = time.monotonic()

    @property
    def is_fresh(self) -> bool:
        """If not, others may already take the write for dead, so it must not start."""
        return time.monotonic() - self.renewed_at < LEASE_SECONDS

    def stop(self) -> None:
        self.held = False


class Leases:
    """Renews this process's leases and heartbeats, from one thread that runs only while there are some."""

    def __init__(self, database: Database) -> None:
        self.database = database
        self.unreleased: dict[str, deque[str]] = {}
        """By thread, the leases whose release failed with the database, and that this process need not wait out."""
        self._live: weakref.WeakSet[Lease | Heartbeat] = weakref.WeakSet()
        self._changed = threading.Condition()
        self._next_round = math.inf
        self._renewer: threading.Thread | None = None

    def heartbeat(self, call_id: str) -> Heartbeat:
        """Keep the call's `running_until` ahead of the clock, until the heartbeat is stopped or dropped."""
        heartbeat = Heartbeat(call_id)
        self.keep_alive(heartbeat)
        return heartbeat

    def keep_alive(self, hold: Lease | Heartbeat) -> None:
        with self._changed:
            if not (self._renewer and self._renewer.is_alive()):
                self._live.clear()  # after a fork, these are the parent's
                self._renewer = threading.Thread(target=self._keep_renewing, name="mentorgraph-leases", daemon=True)
                self._next_round = math.inf
                self._renewer.start()
            self._live.add(hold)
            self.renew_by(time.monotonic() + LEASE_SECONDS / 4)

    def renew_by(self, moment: float) -> None:
        """Bring the next round forward to a moment of `time.monotonic`, unless it comes sooner anyway."""
        with self._changed:
            if moment < self._next_round:
                self._next_round = moment
                self._changed.notify_all()

    def renew(self, execute: Execute, leases: Sequence[Lease]) -> bool:
        """Says whether any of the leases was still in force."""
        return self._set_end(execute, leases, f"{self.database.now} + {LEASE_SECONDS}")

    def _extend(self, leases: Sequence[Lease]) -> None:
        with self.database.connect(transaction=True, durable=False) as execute:
            self.renew(execute, leases)

    def _lapse(self, leases: Sequence[Lease]) -> None:
        with self.database.connect(transaction=True, durable=False) as execute:
            self._set_end(execute, leases, "0")

    def _set_end(self, execute: Execute, leases: Sequence[Lease], end: str) -> bool:
        changed = execute(
            f"UPDATE mentorgraph_threads SET lease_until = {end} "
            f"WHERE id IN ({slots(leases)}) AND lease IN ({slots(leases)}) RETURNING {_STORED_FORMAT}",
            *(lease.thread_id for lease in leases),
            *(lease.token for lease in leases),
        )
        if changed:
            check_format(changed[0][0])
        return bool(changed)

    def _beat(self, heartbeats: Sequence[Heartbeat]) -> None:
        asked_at = time.monotonic()
        with self.database.connect(transaction=True, durable=False) as execute:
            rows = execute(
                f"UPDATE mentorgraph_calls SET running_until = {self.database.now} + {LEASE_SECONDS} "
                f"WHERE id IN ({slots(heartbeats)}) AND status = 'running' RETURNING id",
                *(heartbeat.call_id for heartbeat in heartbeats),
            )
        renewed = {call_id for (call_id,) in rows}
        for heartbeat in heartbeats:
            if heartbeat.call_id in renewed:
                heartbeat.renewed_at = asked_at

    def _keep_renewing(self) -> None:
        while self._renew_when_due():
            pass

    def _renew_when_due(self) -> bool:
        """One round. Says whether there was anything to renew."""
        with self._changed:
            while (now := time.monotonic()) < self._next_round:
                self._changed.wait(self._next_round - now)
            holds = [hold for hold in self._live if hold.held]
            if not holds:
                self._renewer = None
                return False
            deadlines = {hold: min(hold.deadlines, default=math.inf) for hold in holds if isinstance(hold, Lease)}
            coming = [deadline for lease in deadlines for deadline in [*lease.deadlines] if deadline > now]
            self._next_round = min([now + LEASE_SECONDS / 4, *coming])
        _in_batches(self._beat, [hold for hold in holds if isinstance(hold, Heartbeat)])
        _in_batches(self._extend, [lease for lease, deadline in deadlines.items() if deadline > now])
        _in_batches(self._lapse, [lease for lease, deadline in deadlines.items() if deadline <= now])
        return True


def _in_batches(update: Callable[[Sequence[T]], None], holds: Sequence[T]) -> None:
    try:
        for start in range(0, len(holds), _BATCH):
            update(holds[start : start + _BATCH])
    except StorageError as error:
        log.warning("Could not renew the leases on running threads and writes: %s", error)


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
