"""Who can do what: the catalog as the rows of a table."""

from collections.abc import Iterable
from dataclasses import dataclass

from mentorgraph.catalog.entries import Action, Agent, Catalog


@dataclass(frozen=True)
class Permission:
    """One action of one agent, in words. `source` is where the agent is declared.

    `unconfirmed_write` marks a write that can run with nobody asked.
    """

    agent: str
    action: str
    roles: str
    confirmation: str
    source: str
    unconfirmed_write: bool = False


def permissions(catalog: Catalog) -> list[Permission]:
    """A row for each action of each agent, the coordinator first."""
    return [_row(agent, action) for agent in catalog.agents.values() for action in agent.actions.values()]


def describe_roles(role_lists: Iterable[frozenset[str]]) -> str:
    """Who holds one role from each list, or nothing if that is everyone."""
    lists = set(filter(None, role_lists))
    # Whoever satisfies a list also satisfies any wider one.
    needed = sorted(sorted(roles) for roles in lists if not any(other < roles for other in lists))
    texts = (("({})" if len(needed) > 1 and len(roles) > 1 else "{}").format(" or ".join(roles)) for roles in needed)
    return " and ".join(texts)


def _row(agent: Agent, action: Action) -> Permission:
    roles = describe_roles([agent.definition.required_roles, *action.role_lists])
    return Permission(
        agent=agent.name,
        action=action.name,
        roles=roles or ("anyone signed in" if action.needs_user else "anyone"),
        confirmation=_confirmation(action),
        source=agent.definition.source,
        unconfirmed_write=not (action.read_only or action.requires_confirmation),
    )


def _confirmation(action: Action) -> str:
    return f"{action.reviewed_by} reviews, then {_person(action)}" if action.reviewed_by else _person(action)


def _person(action: Action) -> str:
    if action.approver_roles:
        return f"a second person: {describe_roles([action.approver_roles])}"
    if action.requires_confirmation:
        return "the requester, unless its check asks for more" if action.checks else "the requester"
    if action.checks:
        return "only if its check asks" + (" (read-only)" if action.read_only else "")
    return "nobody (read-only)" if action.read_only else "nobody"
