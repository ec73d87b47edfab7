"""What an agent's model is given for one set of roles: prompt and tools, worked out once."""

import functools
import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from langchain_core.language_models import BaseChatModel, LanguageModelInput
from langchain_core.messages import AIMessage
from langchain_core.runnables import Runnable

from mentorgraph.catalog.entries import COORDINATOR, NO_SPECIALIST, ROUTE_TOOL, ROUTER, Action, Agent, Catalog
from mentorgraph.llm import prompts
from mentorgraph.transcript.marks import (
    digest,
)
from mentorgraph.user import User

BoundModel = Runnable[LanguageModelInput, AIMessage]


@dataclass(frozen=True)
class Briefing:
    """`first_model` makes an agent's first call in a turn, the only one on which a tool may be forced."""

    prompt: str
    prompt_hash: str
    tools: list[str]
    model: BoundModel
    first_model: BoundModel
    rules: dict[str, Any]
    rules_hash: str


class Briefings:
    """The same bytes from turn to turn, so that providers' prompt caches hit."""

    def __init__(self, catalog: Catalog, router_model: BaseChatModel | None) -> None:
        self._catalog, self._router_model = catalog, router_model
        self._for_roles = functools.lru_cache(maxsize=2048)(self._make)

    def get(self, agent: str, user: User | None, switched_off: frozenset[str] = frozenset()) -> Briefing:
        return self._for_roles(agent, user and user.roles, switched_off)

    def _open_actions(self, name: str, user: User | None) -> list[Action]:
        agent = self._catalog.agents.get(name)
        return [action for action in agent.actions.values() if action.open_to(user)] if agent else []

    def _make(self, name: str, roles: frozenset[str] | None, switched_off: frozenset[str]) -> Briefing:
        user = None if roles is None else User("anyone", roles)
        targets = self._catalog.targets(COORDINATOR if name == ROUTER else name, user)
        others: Mapping[str, str] = {
            target: self._catalog.definition(target).description for target in targets if target != COORDINATOR
        }
        if name == (ROUTER if self._router_model else COORDINATOR):
            others = prompts.with_abilities(others, {target: self._open_actions(target, user) for target in others})
        if name == ROUTER and self._router_model:
            tools = [prompts.route_tool(COORDINATOR, [*targets, NO_SPECIALIST])]
            model = self._router_model.bind_tools(tools, **_choosing(self._router_model, "any"))
            return _briefing(prompts.router_prompt(others), [ROUTE_TOOL], model, model, {})

        agent = self._catalog.agents[name]
        # Writes first: a small model leans to the first tool that seems to fit, and then reports a change as made.
        offered = sorted(self._open_actions(name, user), key=lambda action: action.read_only)
        offered = [action for action in offered if action.name not in switched_off]
        tools = [prompts.action_tool(action) for action in offered]
        closed = [
            action.name for action in agent.actions.values() if not action.open_to(user) or action.name in switched_off
        ]
        if targets:
            tools.append(prompts.route_tool(name, None if name == COORDINATOR and self._router_model else targets))
        team = self._catalog.teams.get(agent.definition.team or "")
        if team and name == team.members[-1]:
            tools.append(prompts.VERDICT)
        names = [tool["function"]["name"] for tool in tools]
        choice = agent.definition.tool_choice
        usual = _bind(agent, tools, choice if choice in ("auto", "none") else None)
        is_forced = choice in names or (choice == "any" and names != [ROUTE_TOOL])
        first = _bind(agent, tools, choice) if is_forced else usual
        rules = {**agent.rules(), **({"team": team.rules()} if team else {})}
        return _briefing(prompts.system_prompt(agent, others, closed, team), names, usual, first, rules)


def _bind(agent: Agent, tools: Sequence[dict[str, Any]], choice: str | None) -> BoundModel:
    options = agent.definition.model_options
    if not tools:
        return agent.model
    return agent.model.bind_tools(tools, **options, **_choosing(agent.model, choice))


def _choosing(model: BaseChatModel, choice: str | None) -> dict[str, Any]:
    """Some models refuse a forced tool, and `ChatAnthropic` takes "none" for the name of a tool."""
    if choice == "none" and type(model).__name__.startswith("ChatAnthropic"):
        return {"tool_choice": {"type": "none"}}
    can_be_forced = (getattr(model, "profile", None) or {}).get("tool_choice") is not False
    return {"tool_choice": choice} if choice in ("auto", "none") or (choice and can_be_forced) else {}


def _briefing(prompt: str, tools: list[str], model: BoundModel, first: BoundModel, rules: dict[str, Any]) -> Briefing:
    rules_hash = digest(json.dumps(rules, sort_keys=True), length=16)
    return Briefing(prompt, digest(prompt, length=8), tools, model, first, rules, rules_hash)
