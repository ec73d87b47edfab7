"""A call's trail: what its checks said, whom the gate asked and what they decided, in order."""

from dataclasses import dataclass, field
from typing import Any, Literal

from mentorgraph.user import User, dump_user, load_user

Json = dict[str, Any]
RoleLists = list[list[str]]
"""A second person needs one role from each list. With no lists, the requester decides."""


@dataclass(frozen=True)
class Checked:
    """What the action's checks said, taken together."""

    check: Literal["pass", "refuse", "confirm", "error"]
    message: str = ""
    description: str = ""
    approver_roles: list[str] = field(default_factory=list)
    further_roles: RoleLists = field(default_factory=list)
    """The approvers that other checks asked for."""
    before: Json | None = None
    after: Json | None = None
    unedited: bool = False
    """Whether this is about the arguments as they were before a person's edit."""


@dataclass(frozen=True)
class Asked:
    asked: RoleLists


@dataclass(frozen=True)
class Decided:
    decision: Literal["approve", "edit", "reject"]
    by: User | None = None
    args: Json | None = None
    reason: str | None = None
    requester_roles: list[str] | None = None
    """With a second person's decision, the roles that the requester held by then. A replay needs them."""
    round: int = 0
    """In a batch, the number of the request that made this decision, from 1."""


Note = Checked | Asked | Decided

_KEPT_EMPTY = ("asked", "args", "requester_roles", "before", "after")


def dump_note(note: Note) -> Json:
    dumped = {name: value for name, value in vars(note).items() if value or (name in _KEPT_EMPTY and value is not None)}
    if isinstance(note, Decided):
        dumped["by"] = dump_user(note.by)
    return dumped


def load_note(stored: Json) -> Note:
    if "decision" in stored:
        return Decided(**{**stored, "by": load_user(stored.get("by"))})
    return Asked(**stored) if "asked" in stored else Checked(**stored)
