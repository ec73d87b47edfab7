"""The metadata that `@action` and `@agent` attach, and how the rules of several marks add up."""

import functools
import inspect
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from datetime import timedelta
from typing import Any

from langchain_core.language_models import BaseChatModel
from langchain_core.tools import BaseTool

from mentorgraph.catalog.hints import Scope

ACTION_MARK = "__mentorgraph_action__"
OWNER_MARK = "__mentorgraph_owner__"
AGENT_MARK = "__mentorgraph_agent__"
ARGUMENTS_MARK = "__mentorgraph_arguments__"
"""Holds ready-made `Arguments`, on a function that takes `**values`."""

RoleLists = tuple[tuple[str, ...], ...]


@dataclass(frozen=True)
class ActionMark:
    """The options of `@action`. Each marking adds to the tuples, and None stands for an option that was not given."""

    name: str | None = None
    description: str | None = None
    read_only: bool = False
    requires_confirmation: bool | None = None
    role_lists: RoleLists = ()
    checks: tuple[Callable[..., Any], ...] = ()
    approver_lists: RoleLists = ()
    reviewers: tuple[str, ...] = ()
    timeout: timedelta | None = None
    untrusted: bool | None = None
    show_result: bool | None = None
    overlap: bool | None = None
    scope: Scope = field(default_factory=dict, repr=False, compare=False)

    @property
    def confirms(self) -> bool:
        """Whether a person decides every call."""
        asked = not self.read_only if self.requires_confirmation is None else self.requires_confirmation
        return asked or bool(self.approver_lists)

    def with_rules_of(self, earlier: "ActionMark") -> "ActionMark":
        """This mark, with every restriction of an earlier one too."""
        return replace(
            self,
            requires_confirmation=_first_given(self.requires_confirmation, earlier.requires_confirmation or None),
            role_lists=_joined(earlier.role_lists, self.role_lists),
            checks=_joined(earlier.checks, self.checks),
            approver_lists=_joined(earlier.approver_lists, self.approver_lists),
            reviewers=_joined(earlier.reviewers, self.reviewers),
            timeout=_first_given(self.timeout, earlier.timeout),
            untrusted=_first_given(self.untrusted, earlier.untrusted),
            overlap=_first_given(self.overlap, earlier.overlap),
            scope={**earlier.scope, **self.scope},
        )


@dataclass(frozen=True)
class AgentMark:
    """The options of `@agent`."""

    name: str | None
    description: str | None
    instructions: str | None
    handoff_to: tuple[str, ...]
    model: BaseChatModel | str | None
    required_roles: tuple[str, ...]
    follow_ups: bool
    examples: tuple[str, ...]
    scope: Scope = field(repr=False)


def function_of(target: Any) -> Any:
    """What an action's marks are on: the thing itself, or the function inside a static method or a tool."""
    if isinstance(target, BaseTool) and not hasattr(target, ACTION_MARK):
        return _inside(target)
    return target.__func__ if isinstance(target, staticmethod | classmethod) else target


def is_function(item: Any) -> bool:
    """Whether it is a function or a method. From Python 3.14 on, `inspect.isroutine` takes a partial for one too."""
    return inspect.isroutine(item) and not isinstance(item, functools.partial)


def mark_of(target: Any) -> ActionMark | None:
    """The mark that is on a function, method or tool itself."""
    mark = getattr(function_of(target), ACTION_MARK, None)
    return mark if isinstance(mark, ActionMark) else None


def mark_in_class(cls: type, attribute: str) -> ActionMark:
    """A method's mark, with the rules of each method that it overrides, and the roles of each agent that has it."""
    found = ActionMark()
    for base in reversed(cls.__mro__):
        if mark := mark_of(vars(base).get(attribute)):
            found = mark.with_rules_of(found)
    agents = (getattr(base, AGENT_MARK, None) for base in cls.__mro__ if base is cls or hasattr(base, attribute))
    roles = tuple(agent.required_roles for agent in agents if agent and agent.required_roles)
    return replace(found, role_lists=_joined(found.role_lists, roles))


def whole_mark(item: Any) -> ActionMark | None:
    """The mark of a function or tool. A method that is passed by itself keeps the rules that it has in its class."""
    function = _inside(item) if isinstance(item, BaseTool) else item
    method = inspect.unwrap(function, stop=inspect.ismethod) if inspect.isroutine(function) else None
    owner = method.__self__ if inspect.ismethod(method) else getattr(function, OWNER_MARK, None)
    mark = mark_of(item)
    if owner is None:
        return mark
    in_class = mark_in_class(owner if inspect.isclass(owner) else type(owner), getattr(method, "__name__", ""))
    return mark.with_rules_of(in_class) if mark else in_class


def as_checks(check: Any) -> tuple[Any, ...]:
    """Read a `check` option: None, a function, or a list of functions."""
    return () if check is None else tuple(check) if isinstance(check, list | tuple) else (check,)


def _inside(tool: BaseTool) -> Any:
    return getattr(tool, "func", None) or getattr(tool, "coroutine", None)


def _first_given(value: Any, otherwise: Any) -> Any:
    return otherwise if value is None else value


def _joined(first: tuple[Any, ...], second: tuple[Any, ...]) -> tuple[Any, ...]:
    return (*first, *(item for item in second if item not in first))
