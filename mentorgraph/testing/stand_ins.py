"""A copy of an app whose model, actions, checks and hooks answer from a recording. Graph and gate are today's."""

import functools
import itertools
import logging
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, cast

from langchain_core.messages import AIMessage, InvalidToolCall, ToolCall
from langchain_core.runnables import Runnable, RunnableConfig

from mentorgraph.catalog.arguments import Validated
from mentorgraph.catalog.calls import Confirm
from mentorgraph.catalog.entries import Action, HostCode
from mentorgraph.catalog.injection import Injector
from mentorgraph.errors import ActionError
from mentorgraph.graph.app import App
from mentorgraph.llm.adapter import BoundModel
from mentorgraph.llm.briefings import Briefing, Briefings
from mentorgraph.storage.ledger import Ledger
from mentorgraph.storage.records import CallRecord
from mentorgraph.testing.reading import in_order, result_text
from mentorgraph.testing.transcript import NO_RESULT, Checked, RecordedCall, RecordedStep, RecordedTurn
from mentorgraph.transcript.marks import call_id, message_key
from mentorgraph.transcript.turn import Turn, is_routing
from mentorgraph.user import User


class RecordedFailure(Exception):
    """Stands for an exception in the recorded run, and for the point at which that run ended."""


# The gate logs an action's exception, and this one is no news.
logging.getLogger("mentorgraph").addFilter(lambda r: not (r.exc_info and isinstance(r.exc_info[1], RecordedFailure)))


@dataclass(frozen=True)
class Reality:
    """What is real in a replay. With `improvise`, those parts may also do what the recording does not hold."""

    model: bool = False
    actions: bool = False
    improvise: bool = False


class Cue:
    """Where the replay is in one recorded turn, and so what the stand-ins give next."""

    def __init__(self, recorded: RecordedTurn, thread_id: str) -> None:
        self.recorded, self._thread_id = recorded, thread_id
        self.position = 0
        self.asking: str | None = None
        self.calls: dict[str, RecordedCall] = {}
        """The recorded call for each id in the ledger."""
        self.records: dict[str, CallRecord] = {}
        self._unclaimed = list(recorded.calls())
        self._uses: Counter[object] = Counter()

    def follow(self, turn: Turn) -> None:
        """Catch up with the transcript, and pair each new call with a recorded one."""
        for step in in_order(turn)[self.position :]:
            for call in step.message.tool_calls:
                named = [i for i, old in enumerate(self._unclaimed) if old.name == call["name"]]
                if named and not is_routing(call):
                    best = next((i for i in named if self._unclaimed[i].args == call["args"]), named[0])
                    record_id = call_id(self._thread_id, message_key(step.message), call["id"] or "")
                    self.calls[record_id] = self._unclaimed.pop(best)
        self.position = len(turn.steps)

    @property
    def step(self) -> RecordedStep | None:
        return next(iter(self.recorded.steps[self.position : self.position + 1]), None)

    def use(self, key: object) -> int:
        """How many times this was asked for before."""
        self._uses[key] += 1
        return self._uses[key] - 1


class StandIns:
    cue: Cue

    def __init__(self, reality: Reality, ledger: Ledger) -> None:
        self.reality, self._ledger = reality, ledger

    def cast_in(self, app: App) -> App:
        agents = {
            name: replace(agent, actions={own: self._action(action) for own, action in agent.actions.items()})
            for name, agent in app.catalog.agents.items()
        }
        is_live = self.reality.model
        policy = replace(
            app.policy,
            catalog=replace(app.catalog, agents=agents),
            enabled=app.policy.enabled if self.reality.actions else self._is_enabled,
            find_user=app.policy.find_user and (lambda id, tenant: None),  # asked only where the requester was gone
            on_approval_request=None,
            on_event=None,
            limits=replace(app.limits, user_messages_per_minute=None, user_tokens_per_day=None),
        )
        return replace(
            app,
            policy=policy,
            briefings=_Briefings(app.briefings, self),
            local_router=app.local_router and (app.local_router if is_live else self._pick),
            prompt_context=app.prompt_context if is_live else None,
            has_hosts_checkpointer=False,
        )

    def _is_enabled(self, action: str, user: User | None) -> bool:
        return not any(call.name == action and call.cause == "switched_off" for call in self.cue.recorded.calls())

    def _pick(self, request: str, has_history: bool) -> str | None:
        return next((step.picked for step in self.cue.recorded.steps if step.picked), None)

    def _action(self, action: Action) -> Action:
        async def body(injector: Injector, given: Validated) -> Callable[[], Any]:
            recorded, real = self.cue.calls.get(injector.context.id), self.reality
            # Even a real action runs only where the recorded one did: never a write that a person declined.
            if real.actions and (recorded.ran if recorded and not action.read_only else recorded or real.improvise):
                return await action.body.prepare(injector, given)
            if recorded is None or not recorded.ran:
                raise ActionError(NO_RESULT)
            if recorded.outcome == "failed":
                raise (
                    ActionError(result_text(recorded.result)) if recorded.cause == "action_error" else RecordedFailure()
                )
            return (lambda: result_text(recorded.result)) if recorded.outcome == "done" else _fail

        if self.reality.actions:
            return replace(action, body=replace(action.body, prepare=body))
        checks = tuple(
            HostCode(functools.partial(self._check, i), needs_user=check.needs_user)
            for i, check in enumerate(action.checks)
        )
        return replace(action, body=HostCode(body, needs_user=action.body.needs_user), checks=checks)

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
        recorded, live = self.cue.calls.get(call_id), self._ledger.find(call_id)
        trail, position = recorded.trail if recorded else [], len(live.trail) if live else 0
        is_unedited = live is not None and live.edited_from == given.shown
        coming = itertools.takewhile(lambda event: isinstance(event, Checked), trail[position:])
        events = [
            *(e for e in coming if isinstance(e, Checked) and e.unedited == is_unedited),
            *reversed(trail[:position]),
        ]
        return next((event for event in events if isinstance(event, Checked)), Checked(check="pass"))


def _fail() -> None:
    raise RecordedFailure


class _Briefings(Briefings):
    """The app's own prompts and tools, with a stand-in before each model."""

    def __init__(self, real: Briefings, stand_ins: StandIns) -> None:
        self._real, self._stand_ins = real, stand_ins

    def get(self, agent: str, user: User | None, *options: Any, **named: Any) -> Briefing:
        briefing = self._real.get(agent, user, *options, **named)
        usual, first = (_Model(agent, model, self._stand_ins) for model in (briefing.model, briefing.first_model))
        return replace(briefing, model=usual, first_model=first)


class _Model(Runnable[Any, AIMessage]):
    def __init__(self, agent: str, real: BoundModel, stand_ins: StandIns) -> None:
        self._agent, self._real, self._stand_ins = agent, real, stand_ins

    def invoke(self, input: Any, config: RunnableConfig | None = None, **kwargs: Any) -> AIMessage:
        return self._recorded() or self._real.invoke(input, config)

    async def ainvoke(self, input: Any, config: RunnableConfig | None = None, **kwargs: Any) -> AIMessage:
        return self._recorded() or await self._real.ainvoke(input, config)

    def _recorded(self) -> AIMessage | None:
        """The recorded reply, or None where the real model is to answer."""
        cue, reality = self._stand_ins.cue, self._stand_ins.reality
        step = cue.step
        if reality.model and reality.improvise and not (step and step.is_inserted):
            return None
        if step is None or not step.tries or step.agent != self._agent:
            cue.asking = self._agent
            raise RecordedFailure
        if reality.model:
            return None
        # A reply that was of no use is not stored, but it counted towards the limits.
        is_unusable = cue.use(cue.position) < step.tries - 1 or step.stop == "model_failed"
        return AIMessage("") if is_unusable else as_message(step)


def as_message(step: RecordedStep) -> AIMessage:
    """Its calls have no ids, as the graph gives them some."""
    sound = [ToolCall(name=call.name, args=call.args, id=None) for call in step.calls if not call.broken]
    broken = [
        cast(InvalidToolCall, {"name": call.name, "args": "{", "id": None, "error": None})
        for call in step.calls
        if call.broken
    ]
    return AIMessage(step.text, tool_calls=sound, invalid_tool_calls=broken)
