"""May this call run now? The rules, in the order in which they apply. Nothing here stores or runs anything."""

import copy
import logging
import secrets
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from typing import Any, NamedTuple

from mentorgraph.catalog.arguments import BadArguments, Validated
from mentorgraph.catalog.calls import CallContext, Confirm
from mentorgraph.catalog.edits import restore
from mentorgraph.catalog.entries import Action
from mentorgraph.errors import ActionError
from mentorgraph.gate.decisions import may_approve
from mentorgraph.gate.host_code import Attempt, Host
from mentorgraph.gate.repeats import Repeats
from mentorgraph.storage.records import Asked, CallRecord, Checked, Json, Review, RoleLists
from mentorgraph.text import storable
from mentorgraph.texts import Texts

log = logging.getLogger("mentorgraph")

_LAST_DATE = datetime(9999, 1, 1, tzinfo=UTC).timestamp()
_REVIEW_SECONDS = 24 * 3600
"""After so long, a review that broke off has expired."""


class Screened(NamedTuple):
    """The call as it should now be stored or, with `arguments`, as it may now run."""

    record: CallRecord
    arguments: Validated | None = None


class Wording(NamedTuple):
    """What a confirmation shows beside the arguments."""

    description: str
    before: Json | None
    after: Json | None


@dataclass
class Screening:
    host: Host
    texts: Texts
    now: Callable[[], float]
    repeats: Repeats = field(default_factory=Repeats)

    async def screen(self, record: CallRecord, turn: Sequence[CallRecord], setbacks: int) -> Screened:
        """`turn` holds the turn's other calls, and `setbacks` counts those of the batch that did not go through."""
        if record.has_expired(self.now()):
            return Screened(record.ended("expired"))
        if record.status == "reviewing" and not (record.review and record.review.approved):
            return Screened(record.ended("refused", "review"))

        if not isinstance(action := await self._permitted_action(record), Action):
            return Screened(action)

        try:
            is_new = record.status == "proposed"
            arguments = action.arguments.validate(record.given_args) if is_new else _as_shown(record, action)
        except BadArguments as error:
            return Screened(record.ended("invalid", "arguments", str(error)))
        record = replace(record, args=arguments.shown) if is_new else record

        repeat = self.repeats.find(action, arguments, turn)
        if repeat in ("blocked", "just_done"):
            return Screened(record.ended("refused", "repeat" if repeat == "blocked" else "already_done"))
        return await self._check(record, action, arguments, repeats=repeat is not None, setbacks=setbacks)

    async def objection_to(self, record: CallRecord) -> str | None:
        """Why a check would refuse the call. No check is shown a call that its requester may not make."""
        action = await self._permitted_action(record)
        checked = await self._checks(action, record) if isinstance(action, Action) else None
        return checked.message if checked and checked.check == "refuse" else None

    def is_among(self, record: CallRecord, others: Sequence[CallRecord]) -> bool:
        """Whether a call that has passed the rules is the same as one of these."""
        action = self.host.policy.catalog.actions[record.action]
        arguments, alike = _as_shown(record, action), (other for other in others if other.action == record.action)
        return any(self.repeats.is_same(action, arguments, other.given_args) for other in alike)

    async def _permitted_action(self, record: CallRecord) -> Action | CallRecord:
        """The call's action or, if its requester may not use that now, the call as refused."""
        catalog, user = self.host.policy.catalog, self.host.user
        if (action := catalog.action_of(record.agent, record.action)) is None:
            return record.ended("refused" if record.action in catalog.actions else "invalid", "no_such_action")
        if not (catalog.agents[record.agent].open_to(user) and action.open_to(user)):
            return record.ended("refused", "roles")
        return record.ended("refused", "switched_off") if await self.host.switched_off([action.name]) else action

    async def _check(
        self, record: CallRecord, action: Action, arguments: Validated, *, repeats: bool, setbacks: int
    ) -> Screened:
        """The rules that may need a check's word, a team's or a person's."""
        unchecked, shown = record, Wording(record.description, record.before, record.after)
        is_edit = record.status == "approved" and record.edited_from is not None
        objection = await self._objection_to_unedited(record, action, shown) if is_edit else None
        record = _noting(record, action, objection) if objection else record

        checked = await self._checks(action, record)
        record, wording = _noting(record, action, checked), _wording(action, checked)
        if checked.check == "refuse":
            return Screened(record.ended("refused", "action_error", checked.message))
        if checked.check == "error":
            return Screened(record.ended("refused", "undecidable"))
        if action.reviewed_by and not _is_reviewed(record, action.reviewed_by):
            # Whatever a person granted was for other arguments, or came before the review.
            review = Review(secrets.token_hex(8), action.reviewed_by, record.args)
            reviewing = replace(record, status="reviewing", review=review, expires_at=self.now() + _REVIEW_SECONDS)
            return Screened(replace(reviewing, decided_by=None, decided_at=None))

        lists = list(filter(None, [sorted(action.approver_roles), checked.approver_roles, *checked.further_roles]))
        is_needed = action.requires_confirmation or checked.check == "confirm" or repeats or bool(record.cautions)
        reasons = []
        if record.status == "pending":
            if (wording, lists, repeats) == (shown, record.approver_lists, record.repeats):
                return Screened(unchecked)
        elif record.status == "approved":
            has_changed = objection is not None if is_edit else wording != shown
            reasons += [self.texts.changed] if is_needed and has_changed else []
            reasons += [self.texts.after_setback] if setbacks > record.setbacks_seen else []
            is_granted = (record.repeats or not repeats) and _is_enough(record, lists)
            if not reasons and (is_granted or not is_needed):
                return Screened(record, arguments)
        elif not is_needed:
            return Screened(record, arguments)
        return Screened(self._ask(record, wording, lists, reasons, repeats=repeats))

    async def _objection_to_unedited(self, record: CallRecord, action: Action, shown: Wording) -> Checked | None:
        """The person went by what the checks said before the edit. Gives what they say now, if that differs."""
        unedited = replace(record, args=record.edited_from or {}, given_args=record.edited_from_given)
        checked = await self._checks(action, unedited)
        still_holds = checked.check in ("pass", "confirm") and _wording(action, checked) == shown
        return None if still_holds else replace(checked, unedited=True)

    async def _checks(self, action: Action, record: CallRecord) -> Checked:
        try:
            return await _run_checks(self.host, action, record)
        except BadArguments:
            log.error("The arguments of %s validate differently each time, so no check can judge them.", action.name)
            return Checked("error")

    def _ask(
        self, record: CallRecord, wording: Wording, lists: RoleLists, reasons: list[str], *, repeats: bool
    ) -> CallRecord:
        policy = self.host.policy
        if lists and not (policy.find_user and self.host.user):
            log.error("%s needs a second person, which takes Mentor(find_user=...) and a known user.", record.action)
            return record.ended("refused", "undecidable")
        return replace(
            record,
            **wording._asdict(),
            status="pending",
            confirmation_id=secrets.token_hex(16),
            repeats=repeats,
            warnings=[*reasons, *([self.texts.repeats] if repeats else []), *record.cautions],
            approver_lists=lists,
            expires_at=min(self.now() + policy.limits.confirmation_ttl.total_seconds(), _LAST_DATE),
            decided_by=None,
            decided_at=None,
            edited_from=None,
            edited_from_given={},
            trail=[*record.trail, Asked(lists)],
        )


async def _run_checks(host: Host, action: Action, record: CallRecord) -> Checked:
    """Checks add up: any one can refuse a call, and each one's approvers are needed."""
    confirms: list[Confirm] = []
    for check in action.checks:
        arguments = _as_shown(record, action)  # afresh, so that no check can change what runs after it was shown
        attempt = Attempt(check, arguments, CallContext(record.id, record.thread_id, action.name), _only_confirm)
        confirm, error = await host.run(attempt, host.seconds_for())
        if isinstance(error, ActionError):
            return Checked("refuse", message=storable(str(error))[: host.policy.limits.result_chars])
        if error:
            log.error("A check of %s failed, so the call is refused.", action.name, exc_info=error)
            return Checked("error")
        confirms += [confirm] if confirm else []
    if not confirms:
        return Checked("pass")
    descriptions = dict.fromkeys(confirm.description for confirm in confirms if confirm.description)
    first, *further = [sorted(roles) for roles in dict.fromkeys(c.approver_roles for c in confirms) if roles] or [[]]
    return Checked(
        "confirm",
        description=storable("\n".join(descriptions)),
        approver_roles=first,
        further_roles=further,
        before=_merged([confirm.before for confirm in confirms]),
        after=_merged([confirm.after for confirm in confirms]),
    )


def _merged(previews: list[Json | None]) -> Json | None:
    given = [copy.deepcopy(preview) for preview in previews if preview is not None]
    return {name: value for preview in given for name, value in preview.items()} if given else None


def _only_confirm(result: Any) -> Confirm | None:
    if result is not None and not isinstance(result, Confirm):
        raise TypeError(f"A check returns None or a Confirm, or raises ActionError. It returned {type(result)}.")
    return result


def _as_shown(record: CallRecord, action: Action) -> Validated:
    if (arguments := restore(action.arguments, record.given_args, record.args)) is None:
        raise BadArguments("the action has changed since the call was shown")
    return arguments


def _noting(record: CallRecord, action: Action, checked: Checked) -> CallRecord:
    return replace(record, trail=[*record.trail, checked]) if action.checks else record


def _wording(action: Action, checked: Checked) -> Wording:
    return Wording(checked.description or storable(action.description), checked.before, checked.after)


def _is_reviewed(record: CallRecord, team: str) -> bool:
    review = record.review
    return review is not None and (review.approved, review.team, review.args) == (True, team, record.args)


def _is_enough(record: CallRecord, approver_lists: RoleLists) -> bool:
    """Whether the person who approved the call is one whom the rules would ask now."""
    return not approver_lists or may_approve(record.decided_by, record.requester, approver_lists)
