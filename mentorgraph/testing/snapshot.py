"""All of an app's rules as one file, and what has become weaker since that was written."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import yaml
from pydantic import Field, ValidationError

from mentorgraph.mentor import Mentor, require_mentor
from mentorgraph.testing.recording import RecordingError, write_file
from mentorgraph.testing.report import Difference, Report, counted
from mentorgraph.testing.rules import ABSENT, LABELS, changes, describe_rule
from mentorgraph.testing.schema import Part

Json = dict[str, Any]
FilePath = str | os.PathLike[str]

_HEADING = "# Who may do what. `mentorgraph rules` writes this file, and its --check fails when a rule is weaker.\n"
_VERSION = 1


class _ActionRules(Part):
    """A file leaves out what is off, so that what it shows is what protects the action."""

    read_only: bool = False
    required_roles: list[list[str]] = Field(default_factory=list)
    needs_user: bool = False
    requires_confirmation: bool = False
    approver_roles: list[str] = Field(default_factory=list)
    reviewed_by: str | None = None
    check: int = 0
    untrusted: bool = False
    show_result: bool = False
    timeout: float | None = None
    arguments: Json = Field(default_factory=dict)


class _AgentRules(Part):
    required_roles: list[str] = Field(default_factory=list)
    members: list[str] = Field(default_factory=list)
    actions: dict[str, _ActionRules] = Field(default_factory=dict)


class _Snapshot(Part):
    mentorgraph_rules: int
    agents: dict[str, _AgentRules]


class RulesReport(Report):
    """`differences` are the rules that are weaker than in the file, and `notes` are the other changes."""

    @property
    def headline(self) -> str:
        if self.differences:
            return f"The rules are weaker than in the file, in {counted(len(self.differences), 'place')}."
        return "No rule is weaker, but the file is out of date." if self.notes else "The rules are as in the file."


def save_rules(mentor: Mentor, path: FilePath) -> None:
    """Write who may do what in the whole app, as YAML to review and commit.

    Args:
        mentor: The app.
        path: The file. Its folder is made if need be.

    Raises:
        RecordingError: The file cannot be written.
    """
    data = _snapshot(mentor).model_dump(exclude_defaults=True)
    text = yaml.safe_dump(data, sort_keys=False, allow_unicode=True, default_flow_style=None, width=120)
    write_file(path, _HEADING + text)


def check_rules(mentor: Mentor, path: FilePath) -> Report:
    """Compare the app's rules with a file that `save_rules` wrote. The report is `ok` if none is weaker.

    Args:
        mentor: The app.
        path: The file.

    Raises:
        RecordingError: The file is missing, or is not such a file.
    """
    found = list(_changes(_load(path).agents, _snapshot(mentor).agents))
    return RulesReport(
        [one for one, is_weaker in found if is_weaker], [one for one, is_weaker in found if not is_weaker]
    )


def _snapshot(mentor: Mentor) -> _Snapshot:
    require_mentor(mentor, "A snapshot of the rules")
    catalog, agents = mentor._app.catalog, {}
    for name in sorted([*catalog.agents, *catalog.teams]):
        actions = {}
        for own, action in sorted(catalog.agents[name].actions.items()) if name in catalog.agents else ():
            rules = {LABELS.get(key, key): value for key, value in action.rules().items()}
            changed = {"required_roles": list(filter(None, rules["required_roles"])), "check": len(action.checks)}
            actions[own] = _ActionRules(**{**rules, **changed})
        members = list(catalog.teams[name].members) if name in catalog.teams else []
        roles = sorted(catalog.definition(name).required_roles)
        agents[name] = _AgentRules(required_roles=roles, members=members, actions=actions)
    return _Snapshot(mentorgraph_rules=_VERSION, agents=agents)


def _load(path: FilePath) -> _Snapshot:
    fix = "Write it with: mentorgraph rules"
    try:
        data = yaml.safe_load(Path(path).read_bytes())
        if isinstance(data, dict) and data.get("mentorgraph_rules", _VERSION) != _VERSION:
            raise RecordingError(f"{path} has a format that this version does not read. Upgrade mentorgraph.")
        return _Snapshot.model_validate(data)
    except OSError as error:
        raise RecordingError(f"{path} cannot be read: {error.strerror}. {fix}") from error
    except (yaml.YAMLError, RecursionError) as error:
        raise RecordingError(f"{path} is not valid YAML: {error}\n{fix}") from None
    except ValidationError as error:
        first = error.errors()[0]
        where = ".".join(map(str, first["loc"])) or "the file"
        raise RecordingError(f"{path} is no snapshot of rules ({where}: {first['msg']}). {fix}") from None


def _changes(before: dict[str, _AgentRules], today: dict[str, _AgentRules]) -> Iterator[tuple[Difference, bool]]:
    """Each change, and whether it lets through something that the file did not."""
    known = {name: rules for agent in before.values() for name, rules in agent.actions.items()}
    for name in {**before, **today}:
        old, new = before.get(name, _AgentRules()), today.get(name, _AgentRules())
        if name in before and name in today:
            yield from _fields(
                f"agent {name}", old.model_dump(exclude={"actions"}), new.model_dump(exclude={"actions"})
            )
        for action in {**old.actions, **new.actions}:
            where, was, now = f"action {action} of {name}", old.actions.get(action), new.actions.get(action)
            if now is None:
                yield Difference("rules", where, "it was removed", "present", "absent"), False
            elif was is None:
                # A new write is a new power. A read that has moved must be as closed as it was.
                is_opened = action in known and _is_wider(known[action].required_roles, now.required_roles)
                summary = f"a new {'read' if now.read_only else 'write'}"
                roles = describe_rule("required_roles", now.required_roles)
                yield Difference("rules", where, summary, "absent", f"roles: {roles}"), is_opened or not now.read_only
            else:
                yield from _fields(where, was.model_dump(), now.model_dump())


def _fields(where: str, before: Json, today: Json) -> Iterator[tuple[Difference, bool]]:
    for key in before:
        for path, old, new, _ in changes(key, before[key], today[key]):
            if key == "arguments":  # a write's new argument is a new power, as a new write is
                is_new = old is ABSENT and isinstance(new, dict)
                is_weaker = not today["read_only"] if is_new else _accepts_more(path.rpartition(".")[2], old, new)
            else:
                is_weaker = _is_weaker(key, old, new)
            summary = f"{path} {'is weaker' if is_weaker and old is not ABSENT else 'changed'}"
            yield Difference("rules", where, summary, describe_rule(path, old), describe_rule(path, new)), is_weaker


def _is_weaker(rule: str, old: Any, new: Any) -> bool:
    match rule:
        case "required_roles" | "approver_roles":
            return _is_wider(*(roles if roles and isinstance(roles[0], list) else [roles] for roles in (old, new)))
        case "read_only":  # a read becomes a write, or a write is no longer claimed and audited
            return True
        case "show_result":
            return bool(new)
        case "reviewed_by":
            return old is not None
        case "members":
            return not set(old) <= set(new) or old[-1:] != new[-1:]
        case "timeout":
            return False
    return bool(new < old)  # a flag that is now off, or fewer checks


def _is_wider(old: list[list[str]], new: list[list[str]]) -> bool:
    """Whether someone could hold a role from each new list, and none from one of the old."""
    return any(roles and not any(other and set(other) <= set(roles) for other in new) for roles in old)


def _accepts_more(keyword: str, old: Any, new: Any) -> bool:
    """Only a change of a JSON Schema that is plainly no looser counts as not accepting more."""
    if old is ABSENT:
        return keyword in ("additionalProperties", "anyOf", "default")
    if new is ABSENT:
        return not isinstance(old, dict)  # a whole argument is gone, or only a bound on one
    if keyword in ("enum", "required"):
        inner, outer = (new, old) if keyword == "enum" else (old, new)
        return any(value not in outer for value in inner)
    if keyword.removeprefix("exclusive").lower().startswith(("max", "min")) and type(old) in (int, float):
        return bool(new > old if "max" in keyword.lower() else new < old)
    return True
