"""The gate outside a chat: `Mentor.run`, and the inbox where calls wait for a person."""

import logging
from collections.abc import Mapping, Sequence
from contextlib import AsyncExitStack, suppress
from dataclasses import dataclass
from typing import Any

from langchain_core.runnables.config import var_child_runnable_config

from mentorgraph.concurrency.drivers import ASYNC, SYNC, Driver, complete
from mentorgraph.conversation.running import Conversation
from mentorgraph.direct import carry_on, run_directly
from mentorgraph.errors import (
    AccessDenied,
    DefinitionError,
    InvalidInput,
    MentorError,
    ModelError,
    StaleConfirmation,
    ThreadBusy,
)
from mentorgraph.gate import decisions
from mentorgraph.gate.decisions import Decision, Ids
from mentorgraph.gate.gate import Gate, decide_together
from mentorgraph.gate.host_code import Host
from mentorgraph.gate.sink import report_refusal
from mentorgraph.graph.hosts.guarded import GuardedGraph
from mentorgraph.hosting.resumes import Decisions
from mentorgraph.reply import Confirmation, RunResult, Status, batched
from mentorgraph.storage.ledger import in_batches
from mentorgraph.storage.records import CallRecord
from mentorgraph.user import User, holds, identifier, person

log = logging.getLogger("mentorgraph")

Args = Mapping[str, Any] | None


class Approvals:
    """Part of `Mentor`."""

    _graph: GuardedGraph

    def run(self, user: User | None, action: str, args: Args = None, *, key: str | None = None) -> RunResult:
        """Take one call through the gate with no model and no chat, for the app's own buttons, jobs and tests.

        A call that needs a confirmation comes back "pending", and waits in `approvals` of whoever may decide it.

        Args:
            user: The requester, or None for an anonymous visitor.
            action: The action's name.
            args: Its arguments.
            key: Makes it safe to send again: the call runs once, and a repeat gives where it stands. Keys are each
                person's own.

        Raises:
            InvalidInput: There is no such action, or the key has been used for another call.
            LimitReached: A team would review the call, and the user has used up a budget.
        """
        return complete(run_directly(self._graph.app, SYNC, user, action, args, key))

    async def arun(self, user: User | None, action: str, args: Args = None, *, key: str | None = None) -> RunResult:
        """The async twin of `run`."""
        return await run_directly(self._graph.app, ASYNC, user, action, args, key)

    def approvals(self, user: User, *, after: str | None = None, limit: int | None = None) -> list[Confirmation]:
        """What this person may decide outside their own chats, oldest first. Each entry has the rest of its `batch`.

        Args:
            user: A second person, or the requester of a call that `run` made.
            after: The id of the last entry of the page before.
            limit: How many entries to give at most.
        """
        if limit is not None and not (type(limit) is int and 0 < limit < 2**31):
            raise InvalidInput(f"limit must be a positive int, not {limit!r:.60}.")
        after, user = after and identifier(after, "after"), signed_in(user)
        waiting = self._graph.app.ledger.inbox(user, lambda lists: holds(user, *lists), after, limit)
        firsts = (batched([record.as_confirmation() for record in batch]) for batch in in_batches(waiting))
        return list(filter(None, firsts))

    async def aapprovals(self, user: User, *, after: str | None = None, limit: int | None = None) -> list[Confirmation]:
        """The async twin of `approvals`."""
        return await ASYNC.storage(self.approvals, user, after=after, limit=limit)

    def approve(
        self, user: User, id: Ids, args: Args = None, *, reject: Ids | None = None, reason: str | None = None
    ) -> Any:
        """Approve from the inbox. A conversation carries on in its thread, and only the outcome comes back.

        Args:
            user: Who decides.
            id: A confirmation's id, which decides that call alone, or a list of ids, which gives a list of outcomes.
            args: The requester's edit, as in `Chat.approve`. A second person cannot edit.
            reject: Other ids, to decline in the same request.
            reason: Why those are declined.

        Raises:
            AccessDenied: A call is not this person's to decide. Nothing is decided.
            StaleConfirmation: An id is not pending. Nothing is decided.
            ThreadBusy: Another run holds one of the threads. Nothing is decided.
        """
        return complete(self._decide(SYNC, decisions.from_ids(signed_in(user), id, args, reject, reason), id))

    async def aapprove(
        self, user: User, id: Ids, args: Args = None, *, reject: Ids | None = None, reason: str | None = None
    ) -> Any:
        """The async twin of `approve`."""
        return await self._decide(ASYNC, decisions.from_ids(signed_in(user), id, args, reject, reason), id)

    def reject(self, user: User, id: Ids, reason: str | None = None) -> Any:
        """Decline from the inbox. It takes and raises what `approve` does, and `reason` is kept in the audit."""
        return complete(self._decide(SYNC, decisions.from_ids(signed_in(user), reject=id, reason=reason), id))

    async def areject(self, user: User, id: Ids, reason: str | None = None) -> Any:
        """The async twin of `reject`."""
        return await self._decide(ASYNC, decisions.from_ids(signed_in(user), reject=id, reason=reason), id)

    async def _decide(self, io: Driver, decided: Sequence[Decision], ids: Ids) -> Status | list[Status]:
        statuses = await decide(self._graph, io, decided)
        return statuses[ids] if isinstance(ids, str) else [statuses[id] for id in ids or ()]


async def decide(graph: GuardedGraph, io: Driver, decided: Sequence[Decision]) -> dict[str, Status]:
    """Store all of the decisions or none, and carry them out. Gives each call's status, by its confirmation's id."""
    policy, by = graph.app.policy, decided[0].by
    by_id = {decision.confirmation_id: decision for decision in decided}
    records = await io.storage(policy.ledger.find_confirmations, by_id)
    try:
        # All are tried before any thread is taken, so that nobody can hold up a thread with a foreign id.
        decisions.apply_all(decided, records, policy, await io.storage(policy.ledger.database.time))
    except MentorError as error:
        await report_refusal(policy, io, error, by, records)
        raise
    requests = []
    for batch in in_batches(records):
        requester = by if person(by) == person(batch[0].requester) else await _find_requester(graph, io, batch[0])
        gate = Gate(policy, io, requester or batch[0].requester, batch[0].thread_id)
        requests.append(_Request(gate, batch, [by_id[call.confirmation_id or ""] for call in batch], not requester))
    # Called inside a run, as from a tool, this would stream the requester's conversation to the approver.
    outer_run = var_child_runnable_config.set(None)
    try:
        if len(requests) == 1 and requests[0].is_chat:  # its own run stores it, and so holds the thread throughout
            await requests[0].carry_out(graph, are_stored=False)
        else:
            await _store(requests)
            await _carry_out_each(graph, requests)
    finally:
        var_child_runnable_config.reset(outer_run)
    now = {call.id: call.status for one in requests for call in await io.storage(policy.ledger.around, one.calls)}
    return {record.confirmation_id or "": now[record.id] for record in records}


@dataclass
class _Request:
    """The calls of one batch that are being decided."""

    gate: Gate
    calls: list[CallRecord]
    decided: list[Decision]
    requester_is_gone: bool

    @property
    def is_chat(self) -> bool:
        """If not, it has no thread, or one that nobody or only its host can carry on."""
        return bool(self.gate.lease) and not (self.calls[0].hosted or self.requester_is_gone)

    async def carry_out(self, graph: GuardedGraph, *, are_stored: bool = True) -> None:
        gate = self.gate
        try:
            if self.is_chat:
                await Conversation(graph, gate.user, gate.thread_id).run(gate.io, Decisions(self.decided, are_stored))
            elif not gate.lease:
                await carry_on(graph.app, gate, self.calls[0])
            elif self.requester_is_gone:  # no later run of theirs will tell of these
                for call in self.calls:
                    gate.sink.announce(gate.records[call.id])
        except ModelError:
            log.exception("The decision on call %s took effect, but the model failed to carry on.", self.calls[0].id)
        finally:
            await gate.close()
            await gate.sink.flush()


async def _store(requests: Sequence[_Request]) -> None:
    """All the threads are held meanwhile, so that no run is at work on any of the calls."""
    async with AsyncExitStack() as stack:
        judged = []
        for request in requests:
            if (gate := request.gate).lease:
                stack.push_async_callback(gate.close, unused=True)
                await gate.open()
            judged.append((gate, await gate.judge(request.decided, requester_is_gone=request.requester_is_gone)))
        await decide_together(judged)


async def _carry_out_each(graph: GuardedGraph, requests: Sequence[_Request]) -> None:
    """The decisions stand, so an error in one request does not keep the others from running."""
    errors = []
    for request in requests:
        try:
            with suppress(ThreadBusy, StaleConfirmation):  # another run has the thread, and finds the decision there
                await request.carry_out(graph)
        except MentorError as error:
            errors.append(error)
    if errors:
        raise errors[0]


async def _find_requester(graph: GuardedGraph, io: Driver, record: CallRecord) -> User | None:
    policy, stored = graph.app.policy, record.requester
    if policy.find_user is None or stored is None:
        raise DefinitionError("A second person can decide only where the app has Mentor(find_user=...).")
    found = await Host(policy, io).call(policy.find_user, stored.id, stored.tenant)
    if found is not None and not (isinstance(found, User) and person(found) == person(stored)):
        raise DefinitionError("find_user must give None, or the User with the id and tenant that it was asked for.")
    return found


def signed_in(user: object) -> User:
    if not isinstance(user, User):
        raise AccessDenied(f"This takes a signed-in mentorgraph.User, not {type(user).__name__}.")
    return user
