"""The catalog's entries. Nothing here changes once a `Mentor` is built."""

from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, field
from datetime import timedelta
from functools import cached_property
from typing import Any

from langchain_core.language_models import BaseChatModel

from mentorgraph.catalog.arguments import Arguments, Json, Validated
from mentorgraph.catalog.injection import Injector
from mentorgraph.catalog.results import Result, present
from mentorgraph.catalog.schemas import without
from mentorgraph.catalog.services import Services
from mentorgraph.user import User, holds

COORDINATOR = "coordinator"
ROUTER = "router"
GATE = "gate"
ROUTE_TOOL = "route_to_specialist"
VERDICT_TOOL = "give_verdict"
NO_SPECIALIST = "none"


@dataclass(frozen=True)
class HostCode:
    """An action's body or its check. `prepare` makes what it needs, and gives back the call itself."""

    prepare: Callable[[Injector, Validated], Awaitable[Callable[[], Any]]]
    is_async: bool = False
    needs_user: bool = False
    present: Callable[[Any], Result] = present
    """Turns what a body returned into its result. It runs while the call's services are still open."""
    uses: tuple[object, ...] = field(default=(), repr=False, compare=False)
    """A body's function, followed by its class and its services."""


@dataclass(frozen=True)
class Action:
    """An action, with every rule that applies to it.

    Attributes:
        checks: All must pass. The app's come first, and then the action's, from its earliest marking on.
        role_lists: The action's own roles and its agent's. The requester needs one role from each list.
        source: Where it is declared, for error messages.
        traces_itself: Whether it reports its own run to LangChain's callbacks, as a tool does.
        overlap: Whether a read may run beside its neighbours. With None, that follows from what it uses.
        origin: The function or tool that it was made from.
    """

    name: str
    description: str
    arguments: Arguments
    body: HostCode
    checks: tuple[HostCode, ...]
    read_only: bool
    requires_confirmation: bool
    role_lists: tuple[frozenset[str], ...]
    approver_roles: frozenset[str]
    reviewed_by: str | None
    source: str
    traces_itself: bool = False
    timeout: timedelta | None = None
    untrusted: bool = False
    show_result: bool = False
    overlap: bool | None = None
    origin: object = field(default=None, repr=False, compare=False)

    @property
    def needs_user(self) -> bool:
        """Whether it is closed to anonymous visitors."""
        return any(code.needs_user for code in (self.body, *self.checks)) or bool(self.approver_roles)

    def open_to(self, user: User | None) -> bool:
        """Whether the user may ask for it."""
        return holds(user, *self.role_lists) and not (user is None and self.needs_user)

    def rules(self) -> Json:
        """What a recording keeps of it, so that a replay notices when a rule changes."""
        return {
            "roles": sorted(sorted(roles) for roles in self.role_lists),
            "needs_user": any(code.needs_user for code in (self.body, *self.checks)),
            "read_only": self.read_only,
            "confirmation": self.requires_confirmation,
            "approver_roles": sorted(self.approver_roles),
            "reviewed_by": self.reviewed_by,
            "check": len(self.checks) if len(self.checks) > 1 else bool(self.checks),
            "untrusted": self.untrusted,
            "show_result": self.show_result,
            "timeout": self.timeout and self.timeout.total_seconds(),
            "arguments": without(self.arguments.schema, "description", "title", "examples"),
        }


@dataclass(frozen=True, kw_only=True)
class AgentDefinition:
    """An agent as it is declared. `tools` names actions that the app already has: for each, the names to try.

    `model` may be a function, which gets the host's model. `model_options` go into each request, and `tool_choice`
    into the first of a turn. An answer must fit `output`.
    """

    name: str
    description: str
    source: str
    instructions: str | None = None
    additional_instructions: str | None = None
    tools: tuple["ToolReference", ...] = ()
    handoff_to: tuple[str, ...] = ()
    handoff_source: str | None = None
    required_roles: frozenset[str] = frozenset()
    follow_ups: bool = False
    examples: tuple[str, ...] = ()
    model: BaseChatModel | str | Callable[[BaseChatModel], BaseChatModel] | None = None
    model_options: Mapping[str, Any] = field(default_factory=dict)
    tool_choice: str | None = None
    output: Arguments | None = None
    team: str | None = None


@dataclass(frozen=True)
class ToolReference:
    """Names an action: the first of `names` that exists."""

    names: tuple[str, ...]
    source: str


@dataclass(frozen=True)
class Agent:
    """A declared agent, with its model and its actions found."""

    definition: AgentDefinition
    model: BaseChatModel
    actions: Mapping[str, Action]

    @property
    def name(self) -> str:
        return self.definition.name

    def open_to(self, user: User | None) -> bool:
        """Whether the user may talk to it."""
        return holds(user, self.definition.required_roles)

    def rules(self) -> Json:
        """What a recording keeps of it and its actions."""
        return {
            "roles": sorted(self.definition.required_roles),
            "handoff_to": sorted(self.definition.handoff_to),
            "actions": {name: action.rules() for name, action in self.actions.items()},
        }


@dataclass(frozen=True)
class Team:
    """`members` names agents in the order in which they speak. The last is the lead."""

    definition: AgentDefinition
    members: tuple[str, ...]
    max_rounds: int

    @property
    def name(self) -> str:
        return self.definition.name

    def rules(self) -> Json:
        """What a recording keeps of it."""
        return {"members": list(self.members), "max_rounds": self.max_rounds}


@dataclass(frozen=True)
class Catalog:
    """`agents` includes the teams' members, and the coordinator, whose `handoff_to` lists all that take requests.

    Where specialists share an action, each has its own entry, with its own roles, and `actions` holds the first one's.
    """

    agents: Mapping[str, Agent]
    actions: Mapping[str, Action]
    teams: Mapping[str, Team]
    services: Services

    def is_open(self, name: str, user: User | None) -> bool:
        """Whether this agent or team may take the user's request. A member takes none by itself."""
        found = self.teams.get(name) or self.agents.get(name)
        return bool(found and not found.definition.team and holds(user, found.definition.required_roles))

    def action_of(self, agent: str, name: str) -> Action | None:
        """The action as that agent has it, with the agent's own rules."""
        return self.agents[agent].actions.get(name) if agent in self.agents else None

    def definition(self, name: str) -> AgentDefinition:
        """How this agent or team was declared."""
        return (self.teams.get(name) or self.agents[name]).definition

    def first_node(self, name: str) -> str:
        """The node that takes a request for this agent or team."""
        return self.teams[name].members[0] if name in self.teams else name

    def targets(self, name: str, user: User | None) -> list[str]:
        """The agents to which this one may hand the user's request."""
        if self.definition(name).team:
            return []
        listed = [target for target in self.definition(name).handoff_to if self.is_open(target, user)]
        return listed if name == COORDINATOR else [*listed, COORDINATOR]

    def owner(self, action: str, user: User | None) -> str:
        """The agent in whose name a call from outside a chat is made, or "" if none has the action.

        Where several have it, one that is open to the user comes first, and a team's member last.
        """

        def rank(agent: Agent) -> tuple[bool, bool]:
            return bool(agent.definition.team), not (agent.open_to(user) and agent.actions[action].open_to(user))

        owners = [agent for agent in self.agents.values() if action in agent.actions]
        return min(owners, key=rank).name if owners else ""

    @cached_property
    def requestable(self) -> dict[str, Action]:
        """All that anyone may ask for, of whichever agent. What only a team's members have is left out."""
        agents = (agent for agent in self.agents.values() if not agent.definition.team)
        return {name: action for agent in agents for name, action in agent.actions.items()}

    def open_actions(self, user: User | None, only: str | None = None) -> dict[str, Action]:
        """Those of the requestable actions that this user may ask for. With `only`, that one or none."""
        having = (agent for agent in self.agents.values() if only is None or only in agent.actions)
        agents = (agent for agent in having if self.is_open(agent.name, user))
        actions = (action for agent in agents for action in agent.actions.values() if only in (None, action.name))
        return {action.name: action for action in actions if action.open_to(user)}

    def samples(self) -> dict[str, list[str]]:
        """Each specialist's description, followed by its examples."""
        specialists = map(self.definition, self.definition(COORDINATOR).handoff_to)
        return {definition.name: [definition.description, *definition.examples] for definition in specialists}
