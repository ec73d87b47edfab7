"""The one path that every call of an action takes."""

import logging
import secrets
import time
from collections.abc import Awaitable, Callable, Collection
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from typing import Any

from langgraph.errors import GraphBubbleUp

from mentorgraph.catalog.arguments import BadArguments, Validated
from mentorgraph.catalog.decorators import CallContext, Confirm
from mentorgraph.catalog.entries import Action, Catalog, HostCode
from mentorgraph.catalog.results import UnreadableResult
from mentorgraph.drivers import Driver
from mentorgraph.errors import ActionError
from mentorgraph.gate.decisions import may_approve
from mentorgraph.gate.execution import Attempt, attempt
from mentorgraph.limits import Limits
from mentorgraph.reply import Outcome
from mentorgraph.storage.leases import Lease
from mentorgraph.storage.ledger import Ledger
from mentorgraph.storage.records import CallRecord, Cause
from mentorgraph.text import storable
from mentorgraph.user import User

log = logging.getLogger("mentorgraph")

_LAST_DATE = datetime(9999, 1, 1, tzinfo=UTC).timestamp()

OnStart = Callable[[CallRecord, Action], Awaitable[None]]
Barred = Collection[tuple[str, dict[str, Any]]]
"""The calls that were declined or left unknown in this turn, by action and arguments."""


def finished(record: CallRecord, outcome: Outcome, cause: Cause | None = None, result: str = "") -> CallRecord:
    return replace(record, status=outcome, cause=cause, result=storable(result), finished_at=time.time())


@dataclass(frozen=True)
class Gate:
    """The gate as one run sees it: `user` is the requester, and `lease` is the hold on their thread."""

    io: Driver
    catalog: Catalog
    ledger: Ledger
    limits: Limits
    lease: Lease
    user: User | None
    has_approvers: bool

    async def advance(self, record: CallRecord, barred: Barred, on_start: OnStart) -> CallRecord:
        """Take a call as far as it may go: to its outcome, to "reviewing" or to "pending"."""
        if record.has_lapsed:
            return await self.save(record.abandoned())
        if record.status == "reviewing" and not (record.review and record.review.get("approved")):
            return await self.save(finished(record, "refused", "review"))
        if record.status not in ("proposed", "reviewing", "approved"):
            return record

        agent = self.catalog.agents.get(record.agent)
        action = agent.actions.get(record.action) if agent else None
        if agent is None or action is None:
            outcome: Outcome = "refused" if record.action in self.catalog.actions else "invalid"
            return await self.save(finished(record, outcome, "no_such_action"))
        if not (agent.open_to(self.user) and action.open_to(self.user)):
            return await self.save(finished(record, "refused", "roles"))

        record, arguments = _validate(record, action)
        if arguments is None:
            return await self.save(record)
        if any(name == action.name and _is_same(action, arguments, args) for name, args in barred):
            return await self.save(finished(record, "refused", "repeat"))

        record, asked = await self._check(record, action, arguments)
        if record.is_finished:
            return await self.save(record)
        if action.reviewed_by and not _is_reviewed(record, action.reviewed_by):
            review = {"id": secrets.token_hex(8), "team": action.reviewed_by, "args": record.args, "said": []}
            # Whatever a person granted was for other arguments, or came before the review.
            return await self.save(replace(record, status="reviewing", review=review, decided_by=None, decided_at=None))
        if action.requires_confirmation or asked:
            lists = [sorted(roles) for roles in (action.approver_roles, asked and asked.approver_roles) if roles]
            description = storable((asked and asked.description) or action.description)
            if not _is_granted(record, lists) or (asked and _is_news(record, description)):
                return await self._ask(record, description, lists)

        if action.read_only:
            await on_start(record, action)
            record = await self._run(record, action, arguments)
            return await self.save(record) if record.version else record
        return await self.io.detached(self._write(record, action, arguments, on_start))

    async def save(self, record: CallRecord) -> CallRecord:
        return await self.io.storage(self.ledger.save, self.lease, record)

    async def _check(self, record: CallRecord, action: Action, given: Validated) -> tuple[CallRecord, Confirm | None]:
        if not action.checks:
            return record, None
        # Values of its own, so that a check cannot change what runs after it was shown.
        made = await self._attempt(action.checks[0], _revalidate(record, action) or given, record, _only_confirm)
        noted: dict[str, Any]
        if isinstance(made.error, ActionError):
            record = finished(record, "refused", "action_error", str(made.error))
            noted = {"check": "refuse", "message": record.result}
        elif made.error:
            log.error("The check of %s failed, so the call is refused.", action.name, exc_info=made.error)
            record, noted = finished(record, "refused", "undecidable"), {"check": "error"}
        elif made.value:
            roles = sorted(made.value.approver_roles)
            noted = {"check": "confirm", "description": storable(made.value.description), "approver_roles": roles}
        else:
            noted = {"check": "pass"}
        return replace(record, trail=[*record.trail, noted]), made.value

    async def _ask(self, record: CallRecord, description: str, approver_lists: list[list[str]]) -> CallRecord:
        if approver_lists and not (self.has_approvers and self.user):
            log.error("%s needs a second person, which takes Mentor(find_user=...) and a known user.", record.action)
            return await self.save(finished(record, "refused", "undecidable"))
        asking = replace(
            record,
            status="pending",
            confirmation_id=secrets.token_hex(16),
            description=description,
            approver_lists=approver_lists,
            expires_at=min(time.time() + self.limits.confirmation_ttl.total_seconds(), _LAST_DATE),
            pause={},
            decided_by=None,
            decided_at=None,
            trail=[*record.trail, {"asked": approver_lists}],
        )
        return await self.save(asking)

    async def _write(self, record: CallRecord, action: Action, arguments: Validated, on_start: OnStart) -> CallRecord:
        claimed = await self.save(replace(record, status="running"))
        await on_start(claimed, action)
        ended = await self._run(claimed, action, arguments)
        return await self.io.storage(self.ledger.save_outcome, ended, self.lease)

    async def _run(self, record: CallRecord, action: Action, arguments: Validated) -> CallRecord:
        def as_text(value: Any) -> str:
            try:
                return action.body.present(value).text
            except UnreadableResult as error:
                log.error("The result of %s cannot be shown to a model. %s", action.name, error)
                if action.read_only:
                    raise
                return "Done. Its result cannot be shown."

        made = await self._attempt(action.body, arguments, record, as_text)
        if made.error is None:
            return finished(record, "done", result=made.value)
        if isinstance(made.error, ActionError):
            return finished(record, "failed", "action_error", str(made.error))
        if isinstance(made.error, GraphBubbleUp):
            if action.read_only:
                raise made.error
            log.error("%s writes, so it may not call interrupt(): it would run again. Use a check.", action.name)
        else:
            log.error("%s raised an exception (call %s).", action.name, record.id, exc_info=made.error)
        return finished(record, "unknown" if made.started and not action.read_only else "failed", "exception")

    async def _attempt(
        self, code: HostCode, arguments: Validated, record: CallRecord, convert: Callable[[Any], Any]
    ) -> Attempt:
        context = CallContext(record.id, record.thread_id, record.action)
        return await attempt(self.io, code, arguments, self.catalog.services, self.user, context, convert)


def _validate(record: CallRecord, action: Action) -> tuple[CallRecord, Validated | None]:
    try:
        if record.status == "proposed":
            arguments = action.arguments.validate(record.given_args)
            return replace(record, args=arguments.shown), arguments
        if again := _revalidate(record, action):
            return record, again
        raise BadArguments("the action has changed since the call was shown")
    except BadArguments as error:
        return finished(record, "invalid", "arguments", str(error)), None


def _revalidate(record: CallRecord, action: Action) -> Validated | None:
    """Values that are exactly those shown. A default such as "now" differs each time, so both sources are tried."""
    for source in (record.given_args, {**record.args, **record.given_args}, record.args):
        try:
            arguments = action.arguments.validate(source)
        except BadArguments:
            continue
        if arguments.shown == record.args or _unordered(arguments.shown) == _unordered(record.args):
            return arguments
    return None


def _unordered(value: Any) -> Any:
    """A set is shown as a list, whose order differs between processes."""
    if isinstance(value, dict):
        return {key: _unordered(value[key]) for key in sorted(value)}
    return sorted(map(_unordered, value), key=repr) if isinstance(value, list) else value


def _is_same(action: Action, arguments: Validated, earlier: dict[str, Any]) -> bool:
    """Whether these are an earlier call's arguments, however they were spelt, and whatever defaults they drew."""
    if earlier in (arguments.source, arguments.shown):
        return True
    try:
        return action.arguments.validate(earlier).values == arguments.values
    except BadArguments:
        return False


def _is_news(record: CallRecord, description: str) -> bool:
    """Whether a check now words the call otherwise than it was shown, though the person did not edit it."""
    last = next(note["decision"] for note in reversed(record.trail) if "decision" in note)
    return last != "edit" and description != record.description


def _only_confirm(result: Any) -> Confirm | None:
    if result is not None and not isinstance(result, Confirm):
        raise TypeError(f"A check returns None or a Confirm, or raises ActionError. It returned {type(result)}.")
    return result


def _is_reviewed(record: CallRecord, team: str) -> bool:
    review = record.review or {}
    return review.get("approved") is True and (review["team"], review["args"]) == (team, record.args)


def _is_granted(record: CallRecord, approver_lists: list[list[str]]) -> bool:
    """Whether the decision on record is enough for what the rules ask for now."""
    if record.decided_at is None:
        return False
    return not approver_lists or may_approve(record.decided_by, replace(record, approver_lists=approver_lists))
