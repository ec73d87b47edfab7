"""Carries a recording over a rename of actions, their arguments, agents or teams."""

import re
from collections.abc import Mapping
from typing import Any

from mentorgraph.catalog.entries import ROUTE_TOOL
from mentorgraph.errors import InvalidInput

Json = dict[str, Any]


def renamed(recording: Json, renames: Mapping[str, str]) -> Json:
    """Rename in a recording's plain data. An argument is given as `{"action.argument": "new"}`, by its old names."""
    if not (isinstance(renames, Mapping) and all(isinstance(name, str) for name in [*renames, *renames.values()])):
        raise InvalidInput('renames must map old names to new ones, as in {"close_case": "close"}.')
    renamer = _Renamer(renames)
    for step in (step for turn in recording["turns"] for step in turn.get("steps", ())):
        renamer.in_keys(step, "agent", "picked", "tools", "off")
        step["notices"] = list(map(renamer.in_sentence, step.get("notices", ())))
        for call in step.get("calls", ()):
            renamer.in_call(call)
    rules = recording["rules"]
    for name, action in rules["actions"].items():
        if schema := action.get("arguments"):
            schema["properties"] = renamer.arguments(name, schema.get("properties", {}))
            if "required" in schema:
                schema["required"] = list(renamer.arguments(name, dict.fromkeys(schema["required"])))
    for group, entries in rules.items():
        for entry in entries.values():
            renamer.in_keys(entry, "handoff_to", "actions", "members", "reviewed_by")
            entry.update({"handoff_to": sorted(entry["handoff_to"])} if "handoff_to" in entry else {})
        rules[group] = {renamer.name(name): entry for name, entry in entries.items()}
    return recording


class _Renamer:
    def __init__(self, renames: Mapping[str, str]) -> None:
        self._renames = renames

    def name(self, old: Any) -> Any:
        """A team's members follow its name."""
        if not isinstance(old, str):
            return list(map(self.name, old)) if isinstance(old, list) else old
        team, dot, member = old.partition(".")
        return self._renames.get(old) or f"{self._renames.get(team, team)}{dot}{member}"

    def arguments(self, action: str, args: Json) -> Json:
        return {self._renames.get(f"{action}.{name}", name): value for name, value in args.items()}

    def in_keys(self, part: Json, *keys: str) -> None:
        part.update({key: self.name(part[key]) for key in keys if key in part})

    def in_sentence(self, sentence: str) -> str:
        return re.sub(r"[\w-]+", lambda word: self._renames.get(word[0], word[0]), sentence)

    def in_call(self, call: Json) -> None:
        for part in (call, *call.get("trail", ())):
            if part.get("args"):
                part["args"] = self.arguments(call["name"], part["args"])
        if call["name"] == ROUTE_TOOL:
            self.in_keys(call.get("args", {}), "specialist")
        call["cautions"] = list(map(self.in_sentence, call.get("cautions", ())))
        self.in_keys(call, "name", "to", "reviews")
