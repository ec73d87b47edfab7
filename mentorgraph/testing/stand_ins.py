"""A copy of an app whose actions, checks and hooks answer from a recording. Its graph and gate are today's."""

import functools
import itertools
import logging
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from langgraph.types import interrupt

from mentorgraph.catalog.arguments import Validated
from mentorgraph.catalog.calls import Confirm
from mentorgraph.catalog.entries import COORDINATOR, Action, HostCode
from mentorgraph.catalog.injection import Injector
from mentorgraph.catalog.results import Result
from mentorgraph.errors import ActionError
from mentorgraph.gate.host_code import OutOfTime
from mentorgraph.graph.app import App
from mentorgraph.testing.cursor import Cursor, RealParts
from mentorgraph.testing.schema import NO_RESULT, Checked, RecordedCall, result_text
from mentorgraph.testing.scratch import with_actions, with_policy
from mentorgraph.testing.stand_in_models import RecordedFailure, StandInBriefings
from mentorgraph.user import User

# The gate logs an action's exception, but this one only repeats what the recorded run has logged.
logging.getLogger("mentorgraph").addFilter(lambda r: not (r.exc_info and isinstance(r.exc_info[1], RecordedFailure)))


class _RecordedTimeout(RecordedFailure, OutOfTime):
    """Ends a call at once, where the recorded one used up its time."""


class StandIns:
    """`app` is the copy. Today's prompts are added to `prompts`, by hash, as they are used."""

    cursor: Cursor

    def __init__(self, app: App, real: RealParts, prompts: dict[str, str]) -> None:
        self._real, self._original = real, app
        copy = with_policy(
            with_actions(app, self._action),
            enabled=self._is_enabled,
            find_user=app.policy.find_user and (lambda id, tenant: None),  # asked only where the requester was gone
        )
        self.app = replace(
            copy,
            briefings=StandInBriefings(app, real, lambda: self.cursor, prompts),
            local_router=app.local_router and (app.local_router if real.model else self._pick),
            must_ask_coordinator=lambda: [step.agent for step in self.cursor.recorded.steps[:1]] == [COORDINATOR],
            prompt_context=app.prompt_context if real.model else None,
        )

    def _is_enabled(self, action: str, user: User | None) -> Any:
        """A call is switched off once it has got as far as the recorded one had when that happened."""
        id, step = self.cursor.first_open_call(action), self.cursor.step
        if id is None and step and action in step.off:
            return False
        if id and self.cursor.calls[id].cause == "switched_off":
            live = self._original.ledger.find(id)
            if len(live.trail if live else ()) >= len(self.cursor.calls[id].trail):
                return False
        enabled = self._original.policy.enabled
        return enabled(action, user) if enabled and self._real.actions else True

    def _pick(self, request: str, has_history: bool) -> str | None:
        return next((step.picked for step in self.cursor.recorded.steps if step.picked), None)

    def _action(self, action: Action) -> Action:
        async def body(injector: Injector, given: Validated) -> Callable[[], Any]:
            recorded, real = self.cursor.calls.get(injector.context.id), self._real
            # Even a real action runs only where the recorded one did: never a write that a person declined.
            may_run = recorded.ran if recorded and not action.read_only else recorded or real.may_depart
            if real.actions and may_run:
                return await action.body.prepare(injector, given)
            if recorded and action.read_only and (recorded.was_left or recorded.questions):
                return functools.partial(self._ask_and_end, recorded)
            if recorded is None or not recorded.ran:
                raise ActionError(NO_RESULT)
            if recorded.outcome == "failed":  # raised here, before it starts, so that the gate knows nothing changed
                self._end(recorded)
            return functools.partial(self._end, recorded)

        def present(value: Any) -> Result:
            return value if isinstance(value, Result) else action.body.present(value)

        action = replace(action, overlap=False)  # the stand-ins follow the recording one call at a time
        if self._real.actions:
            return replace(action, body=replace(action.body, prepare=body, present=present))
        checks = tuple(
            HostCode(functools.partial(self._check, i), needs_user=check.needs_user)
            for i, check in enumerate(action.checks)
        )
        return replace(action, body=HostCode(body, needs_user=action.body.needs_user, present=present), checks=checks)

    def _ask_and_end(self, recorded: RecordedCall) -> Result:
        for asked in recorded.questions:
            interrupt(self.cursor.ids.to_ids(asked.question), response_schema=asked.answer_schema)
        if not recorded.ran:
            interrupt(None)
        return self._end(recorded)

    def _end(self, recorded: RecordedCall) -> Result:
        text = result_text(self.cursor.ids.to_ids(recorded.result))
        if recorded.cause == "timeout":
            raise _RecordedTimeout
        if recorded.outcome != "done":
            raise ActionError(text) if recorded.cause == "action_error" else RecordedFailure()
        return Result(text, is_json=not isinstance(recorded.result, str), dropped=recorded.cut)

    async def _check(self, position: int, injector: Injector, given: Validated) -> Callable[[], Any]:
        """A recording holds what an action's checks said together, so the first says it all, but for further roles."""
        said = self._recorded_check(injector.context.id, given)
        if said.check in ("refuse", "error"):
            raise ActionError(said.message) if said.check == "refuse" else RecordedFailure()
        if said.check == "pass" or position > len(said.further_roles):
            return lambda: None
        roles = [said.approver_roles, *said.further_roles][position]
        return lambda: Confirm(said.description, approver_roles=roles, before=said.before, after=said.after)

    def _recorded_check(self, call_id: str, given: Validated) -> Checked:
        """What comes next in the recorded trail or, where the checks said nothing new, what they had said before."""
        recorded, live = self.cursor.calls.get(call_id), self._original.ledger.find(call_id)
        if recorded and recorded.was_left and not (recorded.trail or recorded.reviews or recorded.questions):
            return Checked(check="refuse")  # nobody was asked, so it was waiting for the calls in front of it
        trail, position = recorded.trail if recorded else [], len(live.trail) if live else 0
        is_unedited = live is not None and live.edited_from == given.shown
        coming = itertools.takewhile(lambda event: isinstance(event, Checked), trail[position:])
        events = [
            *(e for e in coming if isinstance(e, Checked) and e.unedited == is_unedited),
            *reversed(trail[:position]),
        ]
        return next((event for event in events if isinstance(event, Checked)), Checked(check="pass"))
