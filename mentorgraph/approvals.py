"""The gate outside a chat: `Mentor.run`, and the inbox where calls wait for a person."""

import logging
from collections.abc import Mapping, Sequence
from typing import Any

from langchain_core.runnables.config import var_child_runnable_config

from mentorgraph.concurrency.drivers import ASYNC, SYNC, Driver, complete
from mentorgraph.conversation.running import Conversation
from mentorgraph.direct import carry_on, run_directly
from mentorgraph.errors import AccessDenied, DefinitionError, InvalidInput, MentorError, ModelError
from mentorgraph.gate import decisions
from mentorgraph.gate.decisions import Decision, Ids
from mentorgraph.gate.gate import Gate
from mentorgraph.gate.host_code import Host
from mentorgraph.graph.hosts.guarded import GuardedGraph
from mentorgraph.hosting.resumes import Decisions
from mentorgraph.reply import Confirmation, RunResult, Status, batched
from mentorgraph.storage.ledger import in_batches
from mentorgraph.storage.records import NO_THREAD, CallRecord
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
            ThreadBusy: Another run holds the thread.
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
    """Where each decided call then stands, by its confirmation's id."""
    policy, by_id = graph.app.policy, {decision.confirmation_id: decision for decision in decided}
    records = await io.storage(policy.ledger.find_confirmations, by_id)
    try:
        # All are tried before any thread is taken, so that one stale or foreign id decides nothing.
        decisions.apply_all(decided, records, policy, await io.storage(policy.ledger.database.time))
    except MentorError as error:
        sink = Gate(policy, io, None, records[0].thread_id if records else NO_THREAD).sink
        sink.refused(error, decided[0].by)
        await sink.flush()
        raise
    statuses = {}
    for batch in in_batches(records):
        await _decide_batch(graph, io, batch[0], [by_id[record.confirmation_id or ""] for record in batch])
        now = {record.id: record.status for record in await io.storage(policy.ledger.around, batch)}
        statuses.update({record.confirmation_id or "": now[record.id] for record in batch})
    return statuses


async def _decide_batch(graph: GuardedGraph, io: Driver, first: CallRecord, decided: Sequence[Decision]) -> None:
    by = decided[0].by
    requester = by if person(by) == person(first.requester) else await _find_requester(graph, io, first)
    # Called inside a run, as from a tool, this would stream the requester's conversation to the approver.
    outer_run = var_child_runnable_config.set(None)
    try:
        if requester and first.thread_id != NO_THREAD and not first.hosted:
            await Conversation(graph, requester, first.thread_id).run(io, Decisions(decided))
        else:
            gate = Gate(graph.app.policy, io, requester or first.requester, first.thread_id)
            await _decide_without_graph(graph, gate, decided, is_gone=not requester)
    except ModelError:
        log.exception("The decision on call %s took effect, but the model failed to carry on.", first.id)
    finally:
        var_child_runnable_config.reset(outer_run)


async def _decide_without_graph(graph: GuardedGraph, gate: Gate, decided: Sequence[Decision], *, is_gone: bool) -> None:
    """For a call that has no thread, a thread that only its host can carry on, or a requester who is gone."""
    try:
        if gate.lease:
            await gate.open()
        changed = await gate.decide(decided, requester_is_gone=is_gone)
        if gate.lease is None:
            await carry_on(graph.app, gate, changed[0])
        elif is_gone:  # no later run of theirs will tell of these
            for call in changed:
                gate.sink.announce(call)
    finally:
        await gate.close(unused=True)
        await gate.sink.flush()


async def _find_requester(graph: GuardedGraph, io: Driver, record: CallRecord) -> User | None:
    policy, stored = graph.app.policy, record.requester
    if policy.find_user is None or stored is None:
        raise DefinitionError("A second person can decide only where the app has Mentor(find_user=...).")
    found = await Host(policy, io, stored, None).call(policy.find_user, stored.id, stored.tenant)
    if found is not None and not (isinstance(found, User) and person(found) == person(stored)):
        raise DefinitionError("find_user must give None, or the User with the id and tenant that it was asked for.")
    return found


def signed_in(user: object) -> User:
    if not isinstance(user, User):
        raise AccessDenied(f"This takes a signed-in mentorgraph.User, not {type(user).__name__}.")
    return user
