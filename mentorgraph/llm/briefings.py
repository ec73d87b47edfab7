"""What an agent's model is given for one set of roles: prompt and tools, worked out once."""

import functools
import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from langchain_core.language_models import BaseChatModel

from mentorgraph.catalog.entries import COORDINATOR, NO_SPECIALIST, ROUTE_TOOL, ROUTER, VERDICT_TOOL, Action, Catalog
from mentorgraph.catalog.models import is_script, unwrapped
from mentorgraph.limits import Limits
from mentorgraph.llm import prompts
from mentorgraph.llm.adapter import BoundModel, Settings, adapted, is_configurable
from mentorgraph.llm.checking import check_models
from mentorgraph.llm.claims.facts import ActionFacts, AppFacts
from mentorgraph.llm.providers import provider_of
from mentorgraph.llm.sizes import BYTES_A_TOKEN
from mentorgraph.transcript.marks import digest
from mentorgraph.user import User


@dataclass(frozen=True)
class Briefing:
    """`first_model` makes an agent's first call in a turn, the only one on which a tool may be forced."""

    prompt: str
    prompt_hash: str
    schemas: dict[str, dict[str, Any]]
    """The parameters of each tool that it is offered."""
    model: BoundModel
    first_model: BoundModel
    rules: dict[str, Any]
    rules_hash: str
    room: int | None
    """How many tokens of conversation fit beside the prompt and the tools, if the model's window is known."""
    app: AppFacts
    is_script: bool
    """Whether the answers are fixed in advance, so that there is no spare one for a second thought."""
    closed: Sequence[str] = ()
    """The agent's actions that this user may not run."""

    @property
    def tools(self) -> list[str]:
        return list(self.schemas)

    def is_write(self, tool: str) -> bool:
        return tool in self.schemas and tool in self.app.actions and self.app.actions[tool].is_write


class Briefings:
    """The same bytes from turn to turn, so that providers' prompt caches hit.

    Raises:
        DefinitionError: An agent has a tool or an option that its model cannot take.
    """

    def __init__(self, catalog: Catalog, router_model: BaseChatModel | None, limits: Limits) -> None:
        check_models(catalog)
        self._settings = Settings(timeout_seconds=limits.model_timeout.total_seconds())
        self._catalog, self._router_model = catalog, router_model
        actions = (ActionFacts(a.name, a.description, not a.read_only) for a in catalog.actions.values())
        self._app = AppFacts(actions, [*catalog.agents, *catalog.teams], [ROUTE_TOOL, VERDICT_TOOL])
        self._for_roles = functools.lru_cache(maxsize=2048)(self._make)

    def get(
        self, agent: str, user: User | None, switched_off: frozenset[str] = frozenset(), page_tools: Sequence[Any] = ()
    ) -> Briefing:
        return self._for_roles(agent, user and user.roles, switched_off, json.dumps(page_tools) if page_tools else "[]")

    def _open_actions(self, name: str, user: User | None) -> list[Action]:
        agent = self._catalog.agents.get(name)
        return [action for action in agent.actions.values() if action.open_to(user)] if agent else []

    def _make(self, name: str, roles: frozenset[str] | None, switched_off: frozenset[str], page_tools: str) -> Briefing:
        user = None if roles is None else User("anyone", roles)
        targets = self._catalog.targets(COORDINATOR if name == ROUTER else name, user)
        others: Mapping[str, str] = {
            target: self._catalog.definition(target).description for target in targets if target != COORDINATOR
        }
        if name == (ROUTER if self._router_model else COORDINATOR):
            others = prompts.with_abilities(others, {target: self._open_actions(target, user) for target in others})
        if name == ROUTER and self._router_model:
            tools = [prompts.route_tool(COORDINATOR, [*targets, NO_SPECIALIST])]
            settings = replace(self._settings, tools=tools, tool_choice="any")
            return _briefing(prompts.router_prompt(others), self._router_model, settings, None, {}, self._app)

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
        tools += map(prompts.page_tool, json.loads(page_tools))
        team = self._catalog.teams.get(agent.definition.team or "")
        if team and name == team.members[-1]:
            tools.append(prompts.VERDICT)
        names = [tool["function"]["name"] for tool in tools]
        choice, output = agent.definition.tool_choice, agent.definition.output
        settings = replace(
            self._settings,
            tools=tools,
            tool_choice=choice if choice in ("auto", "none") else None,
            options=agent.definition.model_options,
            output=output.schema if output else None,
        )
        forced = choice if choice in names or (choice == "any" and names != [ROUTE_TOOL]) else None
        rules = {**agent.rules(), **({"team": team.rules()} if team else {})}
        prompt = prompts.system_prompt(agent, others, closed, team, has_router=bool(self._router_model))
        return replace(_briefing(prompt, agent.model, settings, forced, rules, self._app), closed=closed)


def _briefing(
    prompt: str, model: Any, settings: Settings, forced: str | None, rules: dict[str, Any], app: AppFacts
) -> Briefing:
    usual, rules = adapted(model, settings), {**rules, "prompt": prompt}  # a replay shows how a prompt has changed
    return Briefing(
        prompt=prompt,
        prompt_hash=digest(prompt, length=8),
        schemas={tool["function"]["name"]: tool["function"]["parameters"] for tool in settings.tools},
        model=usual,
        first_model=adapted(model, replace(settings, tool_choice=forced)) if forced else usual,
        rules=rules,
        rules_hash=digest(json.dumps(rules, sort_keys=True), length=16),
        room=_room(model, prompt, settings.tools),
        app=app,
        is_script=is_script(model),
    )


def _room(model: Any, prompt: str, tools: Sequence[dict[str, Any]]) -> int | None:
    preferred, _ = next(unwrapped(model))
    if is_configurable(preferred) or not (window := provider_of(preferred).window()):
        return None
    # A quarter is kept free, as JSON and many languages take more tokens than the estimate says.
    taken = len(prompt + json.dumps(tools)) // BYTES_A_TOKEN + window // 4
    return max(window - taken, window // 4)
