"""An operator's tools: the audit, usage, and deleting. They check no roles, so the app decides who reaches them."""

import functools
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from datetime import date, datetime, timedelta
from typing import Any, Literal, TypedDict, Unpack, cast

from mentorgraph.approvals import signed_in
from mentorgraph.concurrency.drivers import ASYNC, SYNC, Driver, complete
from mentorgraph.errors import AccessDenied, InvalidInput, ThreadBusy
from mentorgraph.gate import operators
from mentorgraph.gate.sink import Sink
from mentorgraph.graph.hosts.guarded import GuardedGraph
from mentorgraph.reply import Status
from mentorgraph.storage import threads
from mentorgraph.storage.audit import AuditRecord, audit_record, read_audit
from mentorgraph.storage.checkpoints import Checkpointer
from mentorgraph.storage.leases import Lease
from mentorgraph.storage.ledger import Ledger
from mentorgraph.storage.threads import Thread
from mentorgraph.storage.usage import UsageRecord, read_usage
from mentorgraph.user import User, identifier


class AuditFilters(TypedDict, total=False):
    thread_id: str | None
    user: User | str | None
    tenant: str | None
    action: str | None
    outcome: Status | None
    since: datetime | None
    until: datetime | None
    after: str | None
    limit: int


class UsageFilters(TypedDict, total=False):
    user: User | str | None
    tenant: str | None
    agent: str | None
    since: date | None
    until: date | None


class Operations:
    """Part of `Mentor`."""

    _graph: GuardedGraph

    def audit(self, **filters: Unpack[AuditFilters]) -> list[AuditRecord]:
        """A page of writes and refusals, oldest first.

        Args:
            filters: Exact matches, a span of time, and the page: `limit` records `after` the one with that id.

        Raises:
            InvalidInput: A filter is malformed.
        """
        return read_audit(self._ledger.database, **filters)

    async def aaudit(self, **filters: Unpack[AuditFilters]) -> list[AuditRecord]:
        """The async twin of `audit`."""
        return await ASYNC.storage(self.audit, **filters)

    def usage(self, **filters: Unpack[UsageFilters]) -> list[UsageRecord]:
        """Model calls and tokens, summed for each day, tenant and user.

        Args:
            filters: Exact matches, and the days from `since` and before `until`, by UTC.

        Raises:
            InvalidInput: A filter is malformed.
        """
        return read_usage(self._ledger.database, **filters)

    async def ausage(self, **filters: Unpack[UsageFilters]) -> list[UsageRecord]:
        """The async twin of `usage`."""
        return await ASYNC.storage(self.usage, **filters)

    def resolve(self, call_id: str, outcome: Literal["done", "failed"], *, by: User) -> AuditRecord:
        """Record what an operator found out about an unknown call. Nothing runs.

        Raises:
            InvalidInput: The call is not "unknown". One that is still running cannot be resolved.
        """
        call = operators.resolve(self._ledger, identifier(call_id, "A call's id"), outcome, signed_in(by))
        sink = Sink(self._graph.app.policy, SYNC, call.requester, call.thread_id)
        sink.announce_late(call)
        complete(sink.flush())
        return audit_record(call)

    async def aresolve(self, call_id: str, outcome: Literal["done", "failed"], *, by: User) -> AuditRecord:
        """The async twin of `resolve`."""
        return await ASYNC.storage(self.resolve, call_id, outcome, by=by)

    def threads(self, user: User | None) -> list[Thread]:
        """The user's threads, the last used first. An anonymous visitor's are never listed."""
        return [] if user is None else threads.threads_of(self._ledger.database, _a_person(user, "threads"))

    async def athreads(self, user: User | None) -> list[Thread]:
        """The async twin of `threads`."""
        return await ASYNC.storage(self.threads, user)

    def delete_thread(self, thread_id: str) -> None:
        """Delete a thread's messages, and end what is pending on it. Its audit records stay.

        Raises:
            ThreadBusy: A run holds the thread.
        """
        complete(self._delete(SYNC, identifier(thread_id, "A thread_id")))

    async def adelete_thread(self, thread_id: str) -> None:
        """The async twin of `delete_thread`."""
        await self._delete(ASYNC, identifier(thread_id, "A thread_id"))

    def erase_user(self, user: User) -> None:
        """Delete the user's threads, and blank their identity and arguments in the audit. It is safe to call again.

        Raises:
            ThreadBusy: A run holds one of the threads.
            StorageError: Copies of the data could not be overwritten, as another connection is reading them.
        """
        complete(self._erase(SYNC, _a_person(user, "erase_user")))

    async def aerase_user(self, user: User) -> None:
        """The async twin of `erase_user`."""
        await self._erase(ASYNC, _a_person(user, "erase_user"))

    def prune(self, older_than: timedelta) -> int:
        """Delete the threads that have been idle for so long and await no decision. Gives their number."""
        return complete(self._prune(SYNC, older_than))

    async def aprune(self, older_than: timedelta) -> int:
        """The async twin of `prune`."""
        return await self._prune(ASYNC, older_than)

    @property
    def _ledger(self) -> Ledger:
        return self._graph.app.ledger

    async def _delete(self, io: Driver, thread_id: str, is_due: Callable[[], Any] = lambda: True) -> bool:
        """The note of its owner goes last, so that a crash in between leaves the messages to nobody else."""
        async with self._holding(io, thread_id) as lease:
            if not await io.storage(is_due):
                return False
            await io.storage(operators.orphan_thread, self._ledger, lease)
            saver = Checkpointer.for_run(cast(Any, self._graph.checkpointer), None, is_for_chat=False)
            await io.either(saver.delete_thread, saver.adelete_thread, thread_id)
            await io.storage(threads.forget, lease)
            return True

    async def _prune(self, io: Driver, older_than: timedelta) -> int:
        if not isinstance(older_than, timedelta) or older_than < timedelta():
            raise InvalidInput(f"older_than must be a timedelta, such as timedelta(days=90), not {older_than!r}.")
        idle, deleted = functools.partial(threads.idle_threads, self._ledger.database, older_than.total_seconds()), 0
        for thread_id in await io.storage(idle):
            # Asked again under the lease, as the thread may have been used since.
            with suppress(ThreadBusy, AccessDenied):
                deleted += await self._delete(io, thread_id, functools.partial(idle, thread_id))
        return deleted

    async def _erase(self, io: Driver, user: User) -> None:
        for thread in await io.storage(self.threads, user):
            await self._delete(io, thread.id)
        for thread_id in await io.storage(operators.erase, self._ledger, user):
            async with self._holding(io, thread_id) as lease:
                await io.storage(operators.erase_in_thread, self._ledger, lease, user)
        await io.storage(self._ledger.database.purge)

    @asynccontextmanager
    async def _holding(self, io: Driver, thread_id: str) -> AsyncIterator[Lease]:
        """Take a thread from whoever owns it, without counting that as a use."""
        ledger, lease = self._ledger, self._ledger.lease(thread_id)
        owner = await io.storage(threads.owner_of, ledger.database, thread_id)
        try:
            await io.storage(ledger.begin, lease, owner, is_use=False)
            yield lease
        finally:
            await io.storage(ledger.end, lease, unused=True)


def _a_person(user: object, method: str) -> User:
    if not isinstance(user, User):
        raise InvalidInput(f"{method} takes a User, as a person is a tenant and an id, not {user!r:.60}.")
    return user
