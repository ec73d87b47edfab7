"""Teams: what an app writes to declare one, and the entries that it becomes."""

import inspect
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from langchain_core.language_models import BaseChatModel

from mentorgraph.catalog.decorators import Class
from mentorgraph.catalog.entries import Action, Agent, AgentDefinition, Team, ToolReference
from mentorgraph.catalog.models import NoModel
from mentorgraph.errors import DefinitionError, suggest
from mentorgraph.user import names

TEAM_MARK = "__mentorgraph_team__"


@dataclass(frozen=True, init=False)
class Member:
    """One voice in a team.

    Args:
        instructions: What this member attends to.
        tools: The names of actions that the app already has.
        model: A chat model or a model's name. By default the mentor's.

    Raises:
        DefinitionError: There are no instructions, or `tools` holds something other than names.
    """

    instructions: str
    tools: tuple[str, ...]
    model: BaseChatModel | str | None

    def __init__(
        self, instructions: str, *, tools: Iterable[str] = (), model: BaseChatModel | str | None = None
    ) -> None:
        if not (isinstance(instructions, str) and instructions.strip()):
            raise DefinitionError("A Member needs instructions, as text.")
        vars(self).update(instructions=instructions, tools=names(tools, "tools of a Member"), model=model)


@dataclass(frozen=True)
class TeamMark:
    """The options of `@team`."""

    name: str | None
    description: str | None
    lead: str | None
    max_rounds: int
    required_roles: tuple[str, ...]
    examples: tuple[str, ...]


def team(
    *,
    name: str | None = None,
    description: str | None = None,
    lead: str | None = None,
    max_rounds: int = 3,
    required_roles: Iterable[str] = (),
    examples: Iterable[str] = (),
) -> Callable[[Class], Class]:
    """Make a class of `Member` attributes a team. They speak in order, and the lead decides.

    Args:
        name: By default the class's.
        description: What requests are routed by. By default the class's docstring.
        lead: The attribute name of the member who decides. By default the last.
        max_rounds: How many times each member may speak.
        required_roles: The user needs any one of them. By default those of the class's base.
        examples: Typical requests, for routing.

    Raises:
        DefinitionError: A list holds something other than names.
    """
    roles, samples = names(required_roles, "required_roles of a team"), names(examples, "examples of a team")

    def decorate(cls: Class) -> Class:
        required = roles or getattr(getattr(cls, TEAM_MARK, None), "required_roles", ())
        setattr(cls, TEAM_MARK, TeamMark(name, description, lead, max_rounds, required, samples))
        return cls

    return decorate


def read_team(item: Any) -> tuple[Team, list[AgentDefinition]]:
    """A marked class as a team, and its members as agents.

    Raises:
        DefinitionError: It has no members, an unknown lead or a bad `max_rounds`.
    """
    cls = item if inspect.isclass(item) else type(item)
    mark: TeamMark = getattr(cls, TEAM_MARK)
    name = mark.name or cls.__name__
    attributes = {key: value for base in reversed(cls.__mro__) for key, value in vars(base).items()}
    members = {key: value for key, value in attributes.items() if isinstance(value, Member)}
    if not members:
        raise DefinitionError(f'The team {name} has no members. Add some, as in: analyst = Member("Check the notes.")')
    lead = mark.lead or list(members)[-1]
    if lead not in members:
        raise DefinitionError(f"The lead of {name}, {lead!r}, is not one of its members. {suggest(str(lead), members)}")
    if type(mark.max_rounds) is not int or mark.max_rounds < 1:
        raise DefinitionError(f"max_rounds of {name} must be 1 or more, not {mark.max_rounds!r}.")
    members[lead] = members.pop(lead)
    description = mark.description or inspect.cleandoc(cls.__doc__ or "")
    roles = frozenset(mark.required_roles)
    definitions = [
        AgentDefinition(
            name=f"{name}.{key}",
            description=description,
            source=f"{cls.__name__}.{key}",
            instructions=member.instructions,
            tools=tuple(ToolReference((tool,), f"{cls.__name__}.{key}") for tool in member.tools),
            required_roles=roles,
            model=member.model,
            team=name,
        )
        for key, member in members.items()
    ]
    whole = AgentDefinition(
        name=name, description=description, source=cls.__name__, required_roles=roles, examples=mark.examples
    )
    return Team(whole, tuple(definition.name for definition in definitions), mark.max_rounds), definitions


def review_mistakes(
    actions: Mapping[str, Action], teams: Mapping[str, Team], agents: Mapping[str, Agent]
) -> Iterator[str]:
    """A line for each review whose team is missing, has no model, could write, or would need that review itself."""

    def tools_of(reviewer: str) -> list[Action]:
        members = teams[reviewer].members if reviewer in teams else ()
        return [tool for member in members if member in agents for tool in agents[member].actions.values()]

    for action in actions.values():
        if (reviewer := action.reviewed_by) is None:
            continue
        if reviewer not in teams:
            yield (
                f"{action.source} is reviewed by {reviewer!r}, which is no team in agents or toolbox. "
                f"{suggest(reviewer, teams)}"
            )
        elif any(isinstance(agents[name].model, NoModel) for name in teams[reviewer].members if name in agents):
            yield f"{reviewer} reviews {action.name}, so it needs a model. Give one to Mentor, or to each member."
        needed = [tool.reviewed_by for tool in tools_of(reviewer) if tool.reviewed_by]
        for further in needed:
            needed += {tool.reviewed_by for tool in tools_of(further) if tool.reviewed_by} - set(needed)
        if reviewer in needed:
            yield f"The review of {action.name} needs itself: {reviewer}'s own tools need its review. Remove that tool."
        elif writes := sorted({tool.name for tool in tools_of(reviewer) if not tool.read_only}):
            yield f"{reviewer} reviews {action.name}, so it may use only read-only tools. Remove {', '.join(writes)}."
