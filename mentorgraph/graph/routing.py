"""How control moves: the routing calls that models make, and the conditional edge that follows them."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass

from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AnyMessage, ToolCall, ToolMessage
from langgraph.graph import END

from mentorgraph.catalog.entries import COORDINATOR, GATE, NO_SPECIALIST, ROUTER
from mentorgraph.events import Handoff
from mentorgraph.graph.app import App
from mentorgraph.graph.run import Run
from mentorgraph.llm import prompts
from mentorgraph.transcript.marks import (
    ResultMark,
    tool_result,
)
from mentorgraph.transcript.turn import Discussion, Step, Turn, last_begun_turn
from mentorgraph.user import User

log = logging.getLogger("mentorgraph")


@dataclass(frozen=True)
class ModelRouter:
    """Has a small call of its own pick the specialist, on `model` or else on the app's."""

    model: BaseChatModel | str | None = None


def next_node(app: App, user: User | None, messages: Sequence[AnyMessage], turn: Turn, picked: str | None) -> str:
    """Whose move it is."""
    if turn.open_steps:
        return speaker(app, user, turn.discussion) or GATE
    if turn.reply or turn.message is None:
        return END
    if turn.queue:
        holder = turn.queue[0].agent
        is_open = app.has_model_router if holder == ROUTER else app.catalog.is_open(holder, user)
        return (speaker(app, user, turn.discussion) or app.catalog.first_node(holder)) if is_open else COORDINATOR
    if turn.own_steps:
        return COORDINATOR
    previous, _ = last_begun_turn(messages, turn)
    if previous and previous.open_steps:
        return GATE
    if picked:
        return app.catalog.first_node(picked)
    return (app.replies == "specialist" and _follow_up(app, user, previous)) or COORDINATOR


def speaker(app: App, user: User | None, discussion: Discussion | None) -> str | None:
    """The member whose turn it is, if the team is open to the user."""
    if discussion is None or discussion.team not in app.catalog.teams or not app.catalog.is_open(discussion.team, user):
        return None
    members = app.catalog.teams[discussion.team].members
    return members[len(discussion.remarks()) % len(members)]


def _follow_up(app: App, user: User | None, previous: Turn | None) -> str | None:
    reply = previous.reply if previous else None
    if reply and reply.mark.stop in ("answered", "truncated") and app.catalog.is_open(reply.agent, user):
        agent = app.catalog.agents.get(reply.agent)
        return reply.agent if agent and agent.definition.follow_ups else None
    return None


async def pick_specialist(run: Run, messages: Sequence[AnyMessage], turn: Turn) -> None:
    """Send a new request straight to its specialist, where no model is needed to choose one."""
    if turn.message is None or turn.own_steps or run.picked:
        return
    app, request = run.app, str(turn.message.text)
    picked = await _pick_locally(run, request, has_history=turn.start > 0)
    if not picked and next_node(app, run.user, messages, turn, None) == COORDINATOR:
        picked = None if app.must_ask_coordinator() else _only_specialist(app, run.user)
    if picked and app.catalog.is_open(picked, run.user):
        run.picked = picked
        run.emit(Handoff(COORDINATOR, picked, request))


async def _pick_locally(run: Run, request: str, *, has_history: bool) -> str | None:
    try:
        return await run.gate.host.call(run.app.local_router, request, has_history) if run.app.local_router else None
    except Exception:
        log.exception("The local router failed, so the coordinator routes.")
        return None


def _only_specialist(app: App, user: User | None) -> str | None:
    """The one that is open to this user, if the coordinator could do nothing but hand over to it."""
    targets = app.catalog.targets(COORDINATOR, user)
    return targets[0] if len(targets) == 1 and targets[0] in app.may_be_only_specialist else None


def speaks_to_user(app: App, agent: str, turn: Turn) -> bool:
    """Whether this agent's answer would be the reply."""
    if agent in (COORDINATOR, ROUTER) or app.catalog.definition(agent).team:
        return agent == COORDINATOR
    return app.replies == "specialist" and not turn.has_several_requests


def answer_handoffs(run: Run, turn: Turn, step: Step) -> list[ToolMessage]:
    """Results for a step's routing calls, once its actions have theirs. A result marked `to` moves control."""
    results: list[ToolMessage] = []
    taken: list[tuple[str, str]] = []
    for call in step.open_calls():
        target, request = _target(run, step, call), str(call["args"].get("request") or "")
        refusal = _refusal(run, turn, step, taken, target, request)
        if target is None or refusal:
            mark = ResultMark(limit=refusal == prompts.TOO_MANY_HANDOFFS)
            results.append(tool_result(step.message, call["id"] or "", refusal or "", mark, ok=False))
            continue
        taken.append((target, request))
        results.append(
            tool_result(step.message, call["id"] or "", prompts.handed_to(target), ResultMark(to=target), ok=True)
        )
        if target != ROUTER:
            run.emit(Handoff(COORDINATOR if step.agent == ROUTER else step.agent, target, request))
    return results


def _options(run: Run, sender: str) -> list[str]:
    if sender == ROUTER:
        return run.app.catalog.targets(COORDINATOR, run.user)
    return run.app.catalog.targets(sender, run.user) if run.app.catalog.is_open(sender, run.user) else []


def _target(run: Run, step: Step, call: ToolCall) -> str | None:
    options, wanted = _options(run, step.agent), call["args"].get("specialist")
    if step.agent == ROUTER:
        return wanted if wanted != NO_SPECIALIST and wanted in options else COORDINATOR
    if not isinstance(call["args"].get("request", ""), str):
        return None
    if step.agent == COORDINATOR and run.app.has_model_router:
        return ROUTER if options and call["args"].get("request") else None
    return wanted if wanted in options else None


def _refusal(
    run: Run, turn: Turn, step: Step, taken: list[tuple[str, str]], target: str | None, request: str
) -> str | None:
    is_coordinator = step.agent == COORDINATOR
    if target is None:
        return prompts.bad_handoff(None if is_coordinator and run.app.has_model_router else _options(run, step.agent))
    if taken and not is_coordinator:
        return prompts.ONE_HANDOFF
    earlier = [
        *taken,
        *((assignment.agent, assignment.request) for assignment in turn.assignments if assignment.origin),
    ]
    if is_coordinator and (target, request) in earlier:
        return prompts.REPEATED_HANDOFF
    if step.agent != ROUTER and turn.handoffs + len(taken) >= run.app.limits.handoffs:
        return prompts.TOO_MANY_HANDOFFS
    return None
