"""One run's hold on the ledger: its thread, the records that it has met, and the database's clock."""

import logging
import math
import time
from collections.abc import Iterable, Sequence
from contextlib import AbstractContextManager, nullcontext
from functools import partial

from mentorgraph.concurrency.drivers import Driver
from mentorgraph.errors import LimitReached
from mentorgraph.gate.policy import Policy
from mentorgraph.gate.sink import Sink
from mentorgraph.storage.records import NO_THREAD, CallRecord
from mentorgraph.storage.usage import admit_message
from mentorgraph.user import User, person

log = logging.getLogger("mentorgraph")

_TITLE_CHARS = 80
_VISITOR_MESSAGES_PER_MINUTE = 10
_VISITORS = "\n"  # stands for their tenant, and no real one can have this name


class Hold:
    """`user` is the requester. A thread is held from `open` to `close`. With none, versions alone settle a race."""

    def __init__(self, policy: Policy, io: Driver, user: User | None, thread_id: str) -> None:
        self.policy, self.io, self.user, self.thread_id = policy, io, user, thread_id
        self.lease = policy.ledger.lease(thread_id) if thread_id != NO_THREAD else None
        self.sink = Sink(policy, io, user, thread_id)
        self.records: dict[str, CallRecord] = {}
        """Each call that this run has met, as it now stands."""
        self._in_turn: set[str] = set()
        self._loaded: tuple[str, str] | None = None
        self._newly_asked: set[str] = set()
        self._clock_offset: float | None = None

    async def open(self, title: str = "") -> list[CallRecord]:
        """Take the thread, and give the calls of earlier runs whose outcome no transcript is known to hold.

        Raises:
            AccessDenied: The thread is someone else's.
            ThreadBusy: Another run holds it.
        """
        assert self.lease
        left = await self.io.storage(self.policy.ledger.begin, self.lease, person(self.user), title[:_TITLE_CHARS])
        self.records = {record.id: record for record in left}
        self._clock_offset = self.lease.now() - time.monotonic()
        return left

    async def close(self, reported: Iterable[str] = (), *, unused: bool = False) -> None:
        """Free the thread, and notify the approvers. `reported` names the calls that a stored transcript now holds."""
        ended = [record for id in reported if (record := self.records[id]).version and record.status != "running"]
        try:
            await self.io.storage(self.policy.ledger.end, self.lease, ended, self.user, self.sink.usage, unused=unused)
        except Exception:
            log.exception("Could not free thread %r. Its lease will lapse.", self.thread_id)
        finally:
            self.sink.request_approvals([record for record in self.pending if record.id in self._newly_asked])
            self._newly_asked.clear()

    async def count_message(self, visitor: str | None = None) -> None:
        """Count a new message against its sender's budgets. `visitor` tells one anonymous sender from another.

        Raises:
            LimitReached: One of them is used up.
        """
        limits, run = self.policy.limits, self.policy.ledger.database.run
        messages, tokens = limits.user_messages_per_minute, limits.user_tokens_per_day
        budgets = [(person(self.user), None if visitor else messages, tokens)]
        if visitor:  # tokens are recorded for all visitors together, and messages are counted for each
            budgets.append(((_VISITORS, visitor), messages or _VISITOR_MESSAGES_PER_MINUTE, None))
        for key, per_minute, per_day in budgets:
            admit = partial(admit_message, run, key, messages_per_minute=per_minute, tokens_per_day=per_day)
            if (per_minute or per_day) and (wait := await self.io.storage(admit)):
                raise LimitReached(f"That is more than one person may use. Try again in {math.ceil(wait)} s.", wait)

    def waiting_for_reader(self) -> AbstractContextManager[None]:
        """A stream that is neither read nor closed lets go of its thread, as an action that hangs does."""
        return (
            self.lease.lapsing_after(self.policy.limits.action_timeout.total_seconds()) if self.lease else nullcontext()
        )

    async def keep_up(self) -> None:
        """Called between steps, so that a run gets no further ahead than its reader."""
        with self.waiting_for_reader():
            await self.io.keep_up()

    def now(self) -> float:
        """The database's clock, as the workers' own may disagree."""
        assert self._clock_offset is not None
        return self._clock_offset + time.monotonic()

    @property
    def pending(self) -> list[CallRecord]:
        """The calls that wait for a person, in order. They are all of one batch."""
        return sorted((r for r in self.records.values() if r.status == "pending"), key=lambda record: record.index)

    async def save(self, calls: Sequence[CallRecord]) -> list[CallRecord]:
        """Store all of the changes, or none."""
        return await self.io.storage(lambda: self.note(self.policy.ledger.save(self.lease, calls))) if calls else []

    def note(self, stored: list[CallRecord]) -> list[CallRecord]:
        """Call it where they are stored, so that a run which is cancelled meanwhile still knows of them."""
        self.records.update({record.id: record for record in stored})
        self._in_turn.update(record.id for record in stored)
        self._newly_asked.update(record.id for record in stored if record.status == "pending")
        return stored

    async def load(self, calls: Sequence[CallRecord]) -> list[CallRecord]:
        """Some calls of one batch, each as the ledger has it if it does. The rest of their turn is read too."""
        if self._loaded != (batch := (calls[0].turn_id, calls[0].message_key)):
            stored = await self.io.storage(self.policy.ledger.around, calls)
            self.records.update({record.id: record for record in stored})
            self._in_turn, self._loaded = {record.id for record in stored}, batch
        if self._clock_offset is None:
            self._clock_offset = await self.io.storage(self.policy.ledger.database.time) - time.monotonic()
        return [self.records.get(call.id, call) for call in calls]

    def _earlier_calls(self) -> list[CallRecord]:
        """What a call may be a repeat of, in the order of ending: the turn's own, and any write that still runs."""
        actions = self.policy.catalog.actions
        earlier = [
            record
            for record in self.records.values()
            if record.has_outcome and (record.id in self._in_turn or record.status == "running")
            if not (record.status == "done" and record.action in actions and actions[record.action].read_only)
        ]
        return sorted(earlier, key=lambda record: record.finished_at or 0)
