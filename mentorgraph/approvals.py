"""Decisions by someone other than the requester: a second person's, and an operator's on an unknown outcome."""

import logging
import time
from dataclasses import dataclass, replace
from typing import Literal

from langchain_core.runnables.config import var_child_runnable_config

from mentorgraph.conversation import Conversation
from mentorgraph.drivers import Driver, call_hook
from mentorgraph.errors import AccessDenied, DefinitionError, InvalidInput, ModelError
from mentorgraph.gate import decisions
from mentorgraph.gate.gate import finished
from mentorgraph.graph.guarded import GuardedGraph
from mentorgraph.graph.run import Run
from mentorgraph.reply import Confirmation, Status
from mentorgraph.storage.audit import AuditRecord, audit_record, select_current
from mentorgraph.storage.ledger import store
from mentorgraph.storage.records import CallRecord
from mentorgraph.user import User, identifier, person

log = logging.getLogger("mentorgraph")


@dataclass(frozen=True)
class Approvals:
    graph: GuardedGraph

    def inbox(self, user: User) -> list[Confirmation]:
        waiting = self.graph.app.ledger.awaiting_second_person(person(_known(user))[0])
        return [record.as_confirmation() for record in waiting if decisions.may_approve(user, record)]

    async def decide(self, io: Driver, decision: decisions.Decision) -> Status:
        app, user = self.graph.app, _known(decision.by)
        record = await io.storage(app.ledger.find_confirmation, decisions.confirmation_id(decision.confirmation_id))
        if record is None:
            raise decisions.stale()
        decisions.apply(decision, record, app.catalog)  # refuses before the thread is taken
        requester = user if person(user) == person(record.requester) else await self._find(io, record)
        if requester is None or record.pause.get("hosted"):
            return await self._record_only(io, decision, record, requester_is_gone=requester is None)
        # Called inside a run, as from a tool, this would stream the requester's conversation to the approver.
        outer_run = var_child_runnable_config.set(None)
        try:
            await Conversation(self.graph, requester, record.thread_id).run(io, decision)
        except ModelError:
            log.exception("The decision on call %s took effect, but the model failed to carry on.", record.id)
        finally:
            var_child_runnable_config.reset(outer_run)
        return (await io.storage(app.ledger.find, record.id) or record).status

    async def _find(self, io: Driver, record: CallRecord) -> User | None:
        find_user, stored = self.graph.app.find_user, record.requester
        if find_user is None or stored is None:
            raise DefinitionError("A second person can decide only where the app has Mentor(find_user=...).")
        found = await call_hook(io, find_user, stored.id, stored.tenant)
        if found is not None and not (isinstance(found, User) and person(found) == person(stored)):
            raise DefinitionError("find_user must give None, or the User with the id and tenant that it was asked for.")
        return found

    async def _record_only(
        self, io: Driver, decision: decisions.Decision, record: CallRecord, *, requester_is_gone: bool
    ) -> Status:
        run = Run(self.graph.app, io, record.requester, record.thread_id)
        try:
            await run.open()
            decided = decisions.apply(decision, run.pending, run.app.catalog)
            if requester_is_gone and not decided.is_finished:
                decided = finished(decided, "refused", "roles")
            return (await run.record_decision(decided)).status
        finally:
            await run.close(stored=False, unused=True)

    def resolve(self, call_id: str, outcome: Literal["done", "failed"], by: User) -> AuditRecord:
        if outcome not in ("done", "failed"):
            raise InvalidInput(f'An unknown outcome is resolved as "done" or "failed", not as {outcome!r}.')
        database, operator = self.graph.app.ledger.database, _known(by)
        with database.connect(transaction=True) as execute:
            records = select_current(database, execute, [("id = ?", identifier(call_id, "A call's id"))], 1)
            if not records or records[0].status != "unknown":
                found = f"is {records[0].status}" if records else "does not exist"
                raise InvalidInput(f"Only an unknown call can be resolved, and call {call_id!r} {found}.")
            resolved = replace(
                records[0], status=outcome, cause="resolved", resolved_by=operator, finished_at=time.time()
            )
            # A deleted thread's records lose the user's message, and whoever next uses its id must hear nothing.
            return audit_record(store(execute, resolved, reported=not resolved.user_message))


def _known(user: object) -> User:
    if not isinstance(user, User):
        raise AccessDenied(f"This takes a signed-in mentorgraph.User, not {type(user).__name__}.")
    return user
