"""Assembles the catalog, and reports every mistake in it at once."""

import inspect
import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

from langchain_core.language_models import BaseChatModel

from mentorgraph.catalog.actions import NAME_RULE, VALID_NAME, builders
from mentorgraph.catalog.checks import read_check
from mentorgraph.catalog.entries import (
    COORDINATOR,
    GATE,
    NO_SPECIALIST,
    ROUTE_TOOL,
    ROUTER,
    VERDICT_TOOL,
    Action,
    Agent,
    AgentDefinition,
    Catalog,
    Team,
    ToolReference,
)
from mentorgraph.catalog.hints import enclosing_scope
from mentorgraph.catalog.marks import AGENT_MARK, AgentMark, as_checks
from mentorgraph.catalog.models import chat_model
from mentorgraph.catalog.services import Services
from mentorgraph.catalog.teams import TEAM_MARK, read_team, review_mistakes
from mentorgraph.errors import DefinitionError, suggest

_RESERVED_AGENTS = {COORDINATOR, GATE, ROUTER, NO_SPECIALIST}
_TOOL_MODES = {None, "auto", "none", "any"}


def build_catalog(
    model: BaseChatModel,
    *,
    agents: Iterable[Any],
    actions: Iterable[Any],
    toolbox: Iterable[Any],
    instructions: str | None,
    services: Mapping[Any, Any],
    check: Any = None,
) -> Catalog:
    """Read and check all that an app declares.

    Args:
        model: The model of each agent that names none.
        agents: The specialists and teams.
        actions: The coordinator's actions.
        toolbox: Actions and teams that belong to nobody until a definition names them.
        instructions: The coordinator's.
        services: From each type to its object, or to `per_call(factory)`.
        check: A function or a list of them, which every action gets before its own checks.

    Raises:
        DefinitionError: With a line for each mistake.
    """
    builder = _Builder(model, Services(services), as_checks(check))
    for item in agents:
        with builder.collecting():
            builder.add_agent(item)
    coordinator = AgentDefinition(
        name=COORDINATOR,
        description="Hands each request to a specialist",
        source="Mentor",
        instructions=instructions,
        handoff_to=tuple(builder.targets),
    )
    builder.declared = {COORDINATOR: (coordinator, builder.add_actions(actions)), **builder.declared}
    for item in toolbox:
        with builder.collecting():
            if hasattr(item, TEAM_MARK):
                builder.add_team(item)
            else:
                builder.add_actions([item])
    return builder.finish()


class _Builder:
    def __init__(self, model: BaseChatModel, services: Services, checks: tuple[Any, ...]) -> None:
        self.model, self.services, self.checks = model, services, checks
        self.scope = enclosing_scope(*checks)
        self.declared: dict[str, tuple[AgentDefinition, dict[str, Action]]] = {}
        self.actions: dict[str, Action] = {}
        self.teams: dict[str, Team] = {}
        self.targets: dict[str, AgentDefinition] = {}
        self.mistakes: list[str] = []

    @contextmanager
    def collecting(self) -> Iterator[None]:
        try:
            yield
        except DefinitionError as error:
            self.mistakes.append(str(error))

    def add_agent(self, item: Any) -> None:
        if hasattr(item, TEAM_MARK):
            definition = self.add_team(item)
        elif isinstance(item, AgentDefinition):
            definition = self._named(item)
            self.declared[definition.name] = (definition, {})
        else:
            definition = self._named(_definition_of(item))
            self.declared[definition.name] = (definition, self.add_actions([item], may_share=True))
        self.targets[definition.name] = definition

    def add_team(self, item: Any) -> AgentDefinition:
        team, members = read_team(item)
        self.teams[self._named(team.definition).name] = team
        self.declared.update({member.name: (member, {}) for member in members})
        return team.definition

    def _named(self, definition: AgentDefinition) -> AgentDefinition:
        name, where = definition.name, definition.source
        if not VALID_NAME.fullmatch(name):
            raise DefinitionError(f"{where}: providers refuse the agent name {name!r}. {NAME_RULE}")
        if name in _RESERVED_AGENTS or name.startswith("__"):
            raise DefinitionError(f"{where}: the name {name!r} is the graph's own. Choose another.")
        if name in self.targets or name in self.teams:
            other = (self.targets.get(name) or self.teams[name].definition).source
            raise DefinitionError(f"{where}: the agent name {name!r} is already used by {other}. Rename one of them.")
        if not definition.description.strip():
            self.mistakes.append(f"{where} has no description, by which to route. Give it one, or a docstring.")
        return definition

    def add_actions(self, items: Iterable[Any], *, may_share: bool = False) -> dict[str, Action]:
        added: dict[str, Action] = {}
        for item in items:
            with self.collecting():
                for build in builders(item, self.services):
                    with self.collecting():
                        action = self._with_app_checks(build())
                        self._register(action, may_share and action.name not in added)
                        added[action.name] = action
        return added

    def _with_app_checks(self, action: Action) -> Action:
        where = f"The app's check, which applies to {action.name} too,"
        checks = (read_check(check, self.scope, action.arguments, self.services, where) for check in self.checks)
        return replace(action, checks=(*checks, *action.checks))

    def _register(self, action: Action, may_share: bool) -> None:
        name = action.name
        if name in (ROUTE_TOOL, VERDICT_TOOL):
            raise DefinitionError(f"{action.source}: the name {name!r} is the graph's own. Choose another.")
        first = self.actions.setdefault(name, action)
        if first is action or (may_share and _is_same_action(first, action)):
            return
        other = "the same function, given twice or with other rules" if first.origin is action.origin else first.source
        raise DefinitionError(
            f"{action.source}: the action name {name!r} is already used by {other}. "
            "Rename one of them, or give it @action(name=...)."
        )

    def finish(self) -> Catalog:
        agents = {}
        for name, (definition, own) in self.declared.items():
            with self.collecting():
                agents[name] = self._link(definition, own)
        self.mistakes += review_mistakes(self.actions, self.teams, agents)
        if self.mistakes:
            raise DefinitionError("\n".join(dict.fromkeys(self.mistakes)))
        return Catalog(agents, self.actions, self.teams, self.services)

    def _link(self, definition: AgentDefinition, own: dict[str, Action]) -> Agent:
        where, choice = definition.source, definition.tool_choice
        actions = dict(own)
        for reference in definition.tools:
            with self.collecting():
                action = self._find(reference)
                actions[action.name] = action
                choice = action.name if choice in reference.names else choice
        targets = tuple(target for target in definition.handoff_to if target != COORDINATOR)
        sender = definition.handoff_source or where
        for target in targets:
            if target == definition.name:
                self.mistakes.append(f"{sender} hands off to itself. Remove {target!r} from its handoff targets.")
            elif target not in self.targets:
                hint = suggest(target, self.targets.keys() - {definition.name})
                self.mistakes.append(f"{sender} hands off to {target!r}, which is not in agents. {hint}")
        if choice not in _TOOL_MODES and choice not in actions:
            raise DefinitionError(f"{where} forces {choice!r}, not one of its tools. {suggest(str(choice), actions)}")
        model = chat_model(definition.model, where, self.model)
        return Agent(replace(definition, handoff_to=targets, tool_choice=choice), model, actions)

    def _find(self, reference: ToolReference) -> Action:
        for name in reference.names:
            if name in self.actions:
                return self.actions[name]
        name = reference.names[0]
        raise DefinitionError(f"{reference.source}: the app has no action {name!r}. {suggest(name, self.actions)}")


def _is_same_action(first: Action, second: Action) -> bool:
    """Whether two specialists have one function with the same rules. Each still adds its own roles."""
    return first.origin is second.origin and {**first.rules(), "roles": None} == {**second.rules(), "roles": None}


def _definition_of(item: Any) -> AgentDefinition:
    cls = item if inspect.isclass(item) else type(item)
    mark: AgentMark | None = getattr(cls, AGENT_MARK, None)
    if mark is None:
        fix = "A function goes in actions." if inspect.isroutine(item) else "Mark its class with @agent."
        if isinstance(item, list | tuple):
            fix = "Unpack it with *."
        elif isinstance(item, str | os.PathLike):
            fix = "For files, pass *load_agents(path)."
        raise DefinitionError(f"{getattr(item, '__name__', cls.__name__)} in agents is not an agent. {fix}")
    docs = (base.__doc__ for base in cls.__mro__ if hasattr(base, AGENT_MARK))
    # A dataclass without a docstring is given its own signature as one.
    doc = next((text for text in docs if text and not text.startswith(f"{cls.__name__}(")), "")
    return AgentDefinition(
        name=mark.name or cls.__name__,
        description=mark.description or inspect.cleandoc(doc),
        source=cls.__name__,
        instructions=mark.instructions,
        handoff_to=mark.handoff_to,
        required_roles=frozenset(mark.required_roles),
        follow_ups=mark.follow_ups,
        examples=mark.examples,
        model=mark.model,
    )
