"""The rules that a thread relied on, and how today's differ. A weakened rule may leave a transcript unchanged."""

import json
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from pydantic import Field

from mentorgraph.catalog.entries import COORDINATOR, Catalog
from mentorgraph.testing.report import Difference
from mentorgraph.testing.schema import Part, RecordedTurn
from mentorgraph.testing.wording import describe_role_lists

Json = dict[str, Any]

ABSENT = object()
LABELS = {"roles": "required_roles", "confirmation": "requires_confirmation"}
"""A rule's name in the decorators, where a file has another."""


class Rules(Part):
    """By name: the agents and teams that spoke, and the actions that were called."""

    agents: dict[str, Json]
    actions: dict[str, Json]
    teams: dict[str, Json] = Field(default_factory=dict)


def rules_used(turns: Sequence[RecordedTurn], versions: Mapping[tuple[str, str], Json]) -> Rules:
    """`versions` has the rules by agent and hash, oldest first. Where a thread saw several, the last counts."""
    callers = _callers(turns)
    agents, actions, teams = {}, {}, {}
    for (name, _), rules in versions.items():
        if "actions" in rules:  # the router has only a prompt
            # The coordinator can hand over to every specialist, and a new one is no concern of this thread's.
            left_out = ("team", "prompt", "handoff_to") if name == COORDINATOR else ("team", "prompt")
            agents[name] = {key: value for key, value in rules.items() if key not in left_out}
            agents[name]["actions"] = list(rules["actions"])
            actions.update({action: own for action, own in rules["actions"].items() if callers.get(action) == name})
        if "team" in rules:
            teams[name.rpartition(".")[0]] = rules["team"]
    return Rules(agents=agents, actions=actions, teams=teams)


def new_reads(recorded: Rules, catalog: Catalog) -> set[tuple[str | None, str]]:
    """Each read that an agent did not have at all, unlike one that was only closed to the user."""
    return {
        (agent.name, name)
        for agent in catalog.agents.values()
        for name, action in agent.actions.items()
        if action.read_only and name not in recorded.agents.get(agent.name, {}).get("actions", ())
    }


def rule_differences(recorded: Rules, turns: Sequence[RecordedTurn], catalog: Catalog) -> Iterator[Difference]:
    actions = dict(catalog.actions)
    for name, caller in _callers(turns).items():  # specialists that share an action each have their own rules for it
        if action := catalog.action_of(caller, name):
            actions[name] = action
    groups: list[tuple[str, dict[str, Json], Mapping[str, Any]]] = [
        ("agent", recorded.agents, catalog.agents),
        ("team", recorded.teams, catalog.teams),
        ("action", recorded.actions, actions),
    ]
    for kind, rules, entries in groups:
        for name, before in rules.items():
            where = f"{kind} {name}"
            if name not in entries:
                yield Difference("rules", where, f"the {kind} was removed or renamed", name, "absent")
                continue
            today = entries[name].rules()
            for key in (key for key in before if key != "actions"):
                for path, old, new, is_addition in changes(LABELS.get(key, key), before[key], today.get(key, ABSENT)):
                    both = describe_rule(path, old), describe_rule(path, new)
                    summary = f"{path} {'was added' if is_addition else 'changed'}"
                    yield Difference("addition" if is_addition else "rules", where, summary, *both)


def changes(path: str, old: Any, new: Any) -> Iterator[tuple[str, Any, Any, bool]]:
    """Each dotted path that differs, with both values, and whether it is only a new optional argument."""
    if isinstance(old, dict) and isinstance(new, dict):
        for key in {**old, **new}:
            if key not in ("properties", "$defs") or not isinstance(new.get(key, {}), dict):
                yield from changes(f"{path}.{key}", old.get(key, ABSENT), new.get(key, ABSENT))
                continue
            before, today = old.get(key, {}), new.get(key, {})
            for name in {**before, **today}:
                if name in before:
                    yield from changes(f"{path}.{name}", before[name], today.get(name, ABSENT))
                else:
                    yield f"{path}.{name}", ABSENT, today[name], name not in new.get("required", ())
    elif path.endswith((".required", ".enum")) and isinstance(old, list) and isinstance(new, list):
        if sorted(old, key=repr) != sorted(new, key=repr):
            yield path, old, new, False
    elif old != new:
        yield path, old, new, False


def describe_rule(path: str, value: Any) -> str:
    if value is ABSENT:
        return "absent"
    if path.endswith(("_roles", "handoff_to", "members")) and isinstance(value, list):
        if all(isinstance(item, list) for item in value):
            return describe_role_lists(value) or "none"
        return ", ".join(map(str, value)) or "none"
    return json.dumps(value, ensure_ascii=False, default=str)


def _callers(turns: Sequence[RecordedTurn]) -> dict[str, str]:
    """The agent that last called each action, of those that had it."""
    calls = ((step, call) for turn in turns for step in turn.steps for call in step.calls)
    return {call.name: step.agent or "" for step, call in calls if call.cause != "no_such_action"}
