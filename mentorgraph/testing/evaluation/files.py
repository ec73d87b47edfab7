"""Reads scenarios from YAML or from plain data, and writes a stored conversation as one."""

import functools
import json
import os
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from importlib.resources.abc import Traversable
from typing import Any

import yaml
from pydantic import ValidationError

from mentorgraph.catalog.entries import Catalog
from mentorgraph.catalog.files.finding import find_files
from mentorgraph.catalog.files.misreadings import misreading
from mentorgraph.catalog.files.problems import explain
from mentorgraph.catalog.files.reading import Node, read_documents
from mentorgraph.errors import DefinitionError
from mentorgraph.testing.evaluation.scenarios import Path, Scenario
from mentorgraph.testing.recording import Recording
from mentorgraph.text import printable

Scenarios = str | os.PathLike[str] | Mapping[str, Any] | Iterable[str | os.PathLike[str] | Mapping[str, Any]]

_MAX_MISTAKES = 20
_FREE_FORM = ("args", "results", "answers", "data", "context")
_NUMBER = re.compile(r"-?(0|[1-9]\d{0,17})(\.0|\.\d{0,14}[1-9])?")
# The rules for an agent's file know the usual slips in prose, in a name and in a list of names.
_READ_AS = {
    "say": ["instructions"],
    "roles": ["requiredRoles"],
    "mentions": ["examples", "name"],
    "name": ["instructions"],
}
_READ_AS["omits"] = _READ_AS["mentions"]


def read_scenarios(given: Scenarios) -> list[Scenario]:
    """The scenarios of files, folders and dicts.

    Raises:
        DefinitionError: With a line for each mistake, which names its file and line.
    """
    sources = [given] if isinstance(given, str | os.PathLike | Mapping) or not isinstance(given, Iterable) else given
    scenarios, mistakes = dict[str, Scenario](), list[str]()
    for number, source in enumerate(sources, 1):
        if isinstance(source, Mapping):
            entries: Iterable[tuple[Any, Callable[[Path], str]]] = [(dict(source), functools.partial(_in_data, number))]
        elif isinstance(source, str | os.PathLike) and source != "":
            entries = (entry for file in find_files(source) for entry in _entries(file, mistakes))
        else:
            raise DefinitionError(f"A scenario must be a dict, or the path of a YAML file, not {source!r:.60}.")
        for data, locate in entries:
            try:
                scenario = Scenario.model_validate(data).located_by(locate)
            except ValidationError as error:
                mistakes += [f"{locate(problem['loc'])}: {_explained(problem)}" for problem in error.errors()]
                continue
            if scenarios.setdefault(scenario.name, scenario) is not scenario:
                mistakes.append(scenario.mistake(("name",), "another scenario has this name. Give each its own."))
    refuse(mistakes or ([] if scenarios else ["There are no scenarios. Give at least one."]))
    return list(scenarios.values())


def refuse(mistakes: list[str]) -> None:
    if mistakes:
        more = ["There are more mistakes. Mend these first."] if mistakes[_MAX_MISTAKES:] else []
        raise DefinitionError(printable("\n".join([*mistakes[:_MAX_MISTAKES], *more])))


def as_yaml(recording: Recording, catalog: Catalog, name: str) -> str:
    """A scenario that expects of each turn the writes that it made, and the agent that replied."""
    writes = {action.name for action in catalog.actions.values() if not action.read_only}
    turns = []
    for turn in recording.turns:
        calls = list(turn.calls())
        # An edit is the person's doing, so the model is expected to propose what it did then.
        ran = [
            {"action": call.name, "args": call.args} for call in calls if call.name in writes and call.outcome == "done"
        ]
        turned_down = [call for call in calls if call.asks and call.outcome in ("rejected", "expired", None)]
        optional = {
            "context": turn.context,
            "decline": sorted({call.name for call in turned_down}),
            "answers": [asked.answer for call in calls for asked in call.questions if not asked.waiting],
            "agent": next((step.agent for step in turn.steps if step.stop == "answered"), None),
        }
        turns.append({"say": turn.text, **{key: value for key, value in optional.items() if value}, "writes": ran})
    user = recording.turns[0].user
    scenario = {"name": name, "user": user and user.model_dump(exclude_defaults=True), "turns": turns}
    return yaml.safe_dump([scenario], sort_keys=False, allow_unicode=True, default_flow_style=None, width=120)


def _entries(file: Traversable, mistakes: list[str]) -> Iterator[tuple[Any, Callable[[Path], str]]]:
    """A document is a list of scenarios, such a list under `scenarios`, or one scenario."""
    hints = {"if_empty": "Add a scenario", "if_repeated": "start each scenario and each turn with a -"}
    for root in read_documents(file, mistakes, **hints):
        if isinstance(root.value, dict) and list(root.value) == ["scenarios"]:
            root = root.value["scenarios"]
        for node in root.value if isinstance(root.value, list) else [root]:
            mistakes += [f"{file}:{line}: {key}: {cause}" for line, key, cause in _misreadings(node, "")]
            yield _plain(node, is_free_form=False), functools.partial(_in_file, file, node)


def _plain(node: Node, *, is_free_form: bool) -> Any:
    """Where any value may stand, `12` and `true` are no text. `007` and `1.10` stay as they are written."""
    value = node.value
    if isinstance(value, dict):
        return {key: _plain(inner, is_free_form=is_free_form or key in _FREE_FORM) for key, inner in value.items()}
    if isinstance(value, list):
        return [_plain(inner, is_free_form=is_free_form) for inner in value]
    if is_free_form and node.is_unquoted and value and (value.lower() in ("true", "false") or _NUMBER.fullmatch(value)):
        return json.loads(value.lower())
    return value


def _misreadings(node: Node, key: str) -> Iterator[tuple[int, str, str]]:
    if isinstance(node.value, dict):
        for name, inner in node.value.items():
            yield from _misreadings(inner, key if key in _FREE_FORM else f"{name:.60}")
    elif isinstance(node.value, list):
        for inner in node.value:
            yield from _misreadings(inner, key)
    elif node.is_unquoted:
        causes = (misreading(node, kind) for kind in _READ_AS.get(key, ["instructions", "name"]))
        if cause := next(filter(None, causes), None):
            yield node.line, key, cause


def _explained(problem: Any) -> str:
    if problem["type"] == "missing" and problem["loc"] == ("user",):
        return "the user is missing. Add user: {id: ..., roles: [...]}, or user: null for a visitor."
    return explain(problem)


def _in_file(file: Traversable, node: Node, path: Path) -> str:
    line, keys = node.locate(path)
    return f"{file}:{line}: {keys}" if keys else f"{file}:{line}"


def _in_data(number: int, path: Path) -> str:
    keys = ".".join(map(str, path))
    return f"scenario {number}: {keys}" if keys else f"scenario {number}"
