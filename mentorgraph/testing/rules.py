"""The rules that a thread relied on, and how today's differ. A weakened rule may leave a transcript unchanged."""

import json
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from pydantic import Field

from mentorgraph.catalog.entries import COORDINATOR, Catalog
from mentorgraph.testing.report import Difference
from mentorgraph.testing.transcript import Part, RecordedTurn

Json = dict[str, Any]

_LABELS = {"roles": "required_roles", "confirmation": "requires_confirmation"}
_ABSENT = object()


class Rules(Part):
    """By name: the agents and teams that spoke, and the actions that were called."""

    agents: dict[str, Json]
    actions: dict[str, Json]
    teams: dict[str, Json] = Field(default_factory=dict)


def rules_used(turns: Sequence[RecordedTurn], versions: Mapping[tuple[str, str], Json]) -> Rules:
    """`versions` has the rules by agent and hash, oldest first. Where a thread saw several, the last counts."""
    called = {call.name for turn in turns for call in turn.calls()}
    agents, actions, teams = {}, {}, {}
    for (name, _), rules in versions.items():
        if "actions" in rules:
            # The coordinator can hand over to every specialist, and a new one is no concern of this thread's.
            left_out = (
                ("actions", "team", "prompt", "handoff_to") if name == COORDINATOR else ("actions", "team", "prompt")
            )
            agents[name] = {key: value for key, value in rules.items() if key not in left_out}
            actions.update({action: own for action, own in rules["actions"].items() if action in called})
        if "team" in rules:
            teams[name.rpartition(".")[0]] = rules["team"]
    return Rules(agents=agents, actions=actions, teams=teams)


def rule_differences(recorded: Rules, catalog: Catalog) -> Iterator[Difference]:
    groups: list[tuple[str, dict[str, Json], Mapping[str, Any]]] = [
        ("agent", recorded.agents, catalog.agents),
        ("team", recorded.teams, catalog.teams),
        ("action", recorded.actions, catalog.actions),
    ]
    for kind, rules, entries in groups:
        for name, before in rules.items():
            place = f"{kind} {name}"
            if name not in entries:
                yield Difference("rules", place, f"the {kind} was removed or renamed", name, "absent")
                continue
            today = entries[name].rules()
            for key in before:
                for path, old, new in _changes(_LABELS.get(key, key), before[key], today.get(key, _ABSENT)):
                    yield Difference("rules", place, f"{path} changed", _shown(path, old), _shown(path, new))


def _changes(path: str, old: Any, new: Any) -> Iterator[tuple[str, Any, Any]]:
    if isinstance(old, dict) and isinstance(new, dict):
        for key in {**old, **new}:
            inner = path if key == "properties" else f"{path}.{key}"
            yield from _changes(inner, old.get(key, _ABSENT), new.get(key, _ABSENT))
    elif path.endswith((".required", ".enum")) and isinstance(old, list) and isinstance(new, list):
        if sorted(old, key=repr) != sorted(new, key=repr):
            yield path, old, new
    elif old != new:
        yield path, old, new


def _shown(path: str, value: Any) -> str:
    if value is _ABSENT:
        return "absent"
    if path.endswith(("_roles", "handoff_to", "members")) and isinstance(value, list):
        if all(isinstance(item, list) for item in value):
            return role_lists(value) or "none"
        return ", ".join(map(str, value)) or "none"
    return json.dumps(value, ensure_ascii=False)


def role_lists(lists: list[list[str]]) -> str:
    return "; and ".join(" or ".join(map(str, roles)) for roles in lists if roles)
