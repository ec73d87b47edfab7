"""What an app writes to declare its agents, actions and services. These only attach metadata."""

import functools
import inspect
from collections.abc import Callable, Iterable
from contextlib import asynccontextmanager, contextmanager
from dataclasses import dataclass, field
from typing import Any, TypeVar, overload

from langchain_core.language_models import BaseChatModel
from langchain_core.tools import BaseTool

from mentorgraph.catalog.hints import Scope, enclosing_scope
from mentorgraph.errors import DefinitionError
from mentorgraph.user import names

ACTION_MARK = "__mentorgraph_action__"
OWNER_MARK = "__mentorgraph_owner__"
AGENT_MARK = "__mentorgraph_agent__"

Target = TypeVar("Target", bound=Callable[..., Any] | BaseTool)
Class = TypeVar("Class", bound=type)


@dataclass(frozen=True)
class CallContext:
    """Give a parameter this type to receive the call's id, which is stable and so serves as an idempotency key."""

    id: str
    thread_id: str
    action: str = ""
    on_progress: Callable[[str, float | None], None] | None = field(default=None, repr=False, compare=False)

    def progress(self, text: str, fraction: float | None = None) -> None:
        """Tell the user how far the work has got. It never blocks, and may be called from any thread."""
        if self.on_progress:
            self.on_progress(text, fraction)


@dataclass(frozen=True, init=False)
class Confirm:
    """What a check returns to have a person confirm the call: the requester, or a holder of `approver_roles`."""

    description: str
    approver_roles: frozenset[str]
    before: dict[str, Any] | None
    after: dict[str, Any] | None

    def __init__(
        self, description: str = "", *, approver_roles: Iterable[str] = (), before: Any = None, after: Any = None
    ) -> None:
        roles = frozenset(names(approver_roles, "approver_roles of a Confirm"))
        vars(self).update(description=str(description), approver_roles=roles, before=before, after=after)


@dataclass(frozen=True)
class PerCall:
    factory: Callable[..., Any]
    scope: Scope = field(repr=False)


def per_call(factory: Callable[..., Any]) -> PerCall:
    """A service that is made anew for each call. A context manager, sync or async, is entered around the call."""
    if not callable(factory):
        raise DefinitionError(f"per_call takes a function that makes the service, not a {type(factory).__name__}.")
    scope = enclosing_scope(factory)
    if inspect.isgeneratorfunction(factory):  # as FastAPI's dependencies are written
        factory = contextmanager(factory)
    elif inspect.isasyncgenfunction(factory):
        factory = asynccontextmanager(factory)
    return PerCall(factory, scope)


@dataclass(frozen=True)
class ActionMark:
    name: str | None = None
    description: str | None = None
    read_only: bool = False
    requires_confirmation: bool | None = None
    required_roles: tuple[str, ...] = ()
    check: Callable[..., Any] | None = None
    approver_roles: tuple[str, ...] = ()
    reviewed_by: str | None = None
    scope: Scope = field(default_factory=dict, repr=False)


@overload
def action(
    target: Target,
    /,
    *,
    name: str | None = ...,
    description: str | None = ...,
    read_only: bool = ...,
    requires_confirmation: bool | None = ...,
    required_roles: Iterable[str] = ...,
    check: Callable[..., Any] | None = ...,
    approver_roles: Iterable[str] = ...,
    reviewed_by: str | None = ...,
) -> Target: ...
@overload
def action(
    *,
    name: str | None = ...,
    description: str | None = ...,
    read_only: bool = ...,
    requires_confirmation: bool | None = ...,
    required_roles: Iterable[str] = ...,
    check: Callable[..., Any] | None = ...,
    approver_roles: Iterable[str] = ...,
    reviewed_by: str | None = ...,
) -> Callable[[Target], Target]: ...
def action(
    target: Any = None,
    /,
    *,
    name: str | None = None,
    description: str | None = None,
    read_only: bool = False,
    requires_confirmation: bool | None = None,
    required_roles: Iterable[str] = (),
    check: Callable[..., Any] | None = None,
    approver_roles: Iterable[str] = (),
    reviewed_by: str | None = None,
) -> Any:
    """Let agents call a function, a method or a LangChain tool. Unless it is `read_only`, a person confirms it."""
    required = names(required_roles, "required_roles of an action")
    approvers = names(approver_roles, "approver_roles of an action")

    def decorate(target: Any) -> Any:
        if isinstance(target, staticmethod | classmethod):
            return type(target)(decorate(target.__func__))
        if inspect.isclass(target) or not (callable(target) or isinstance(target, BaseTool)):
            raise DefinitionError(
                f"@action goes on a function, a method or a LangChain tool, not on {target!r:.60}. "
                "Give its options by keyword, and mark a class with @agent."
            )
        if not (inspect.isroutine(target) or isinstance(target, BaseTool)):
            raise DefinitionError(f"@action cannot read the parameters of {target!r:.60}. Wrap it in a function.")
        # Marking an action again, say to rename it, keeps each restriction that is not given anew.
        old = mark_of(target) or ActionMark()
        mark = ActionMark(
            name=name or old.name,
            description=description or old.description,
            read_only=read_only,
            requires_confirmation=(old.requires_confirmation or None)
            if requires_confirmation is None
            else requires_confirmation,
            required_roles=required or old.required_roles,
            check=old.check if check is None else check,
            approver_roles=approvers or old.approver_roles,
            reviewed_by=old.reviewed_by if reviewed_by is None else reviewed_by,
            scope={**old.scope, **enclosing_scope(target, check)},
        )
        # A copy, so that marking one function twice never changes the rules of the first use.
        marked = target.model_copy() if isinstance(target, BaseTool) else _wrapped(target)
        vars(marked)[ACTION_MARK] = mark
        return marked

    return decorate if target is None else decorate(target)


def function_of(target: Any) -> Any:
    """What an action's marks are on: the thing itself, or the function inside a static method or a tool."""
    if isinstance(target, BaseTool) and not hasattr(target, ACTION_MARK):
        return getattr(target, "func", None) or getattr(target, "coroutine", None)
    return target.__func__ if isinstance(target, staticmethod | classmethod) else target


def mark_of(target: Any) -> ActionMark | None:
    mark = getattr(function_of(target), ACTION_MARK, None)
    return mark if isinstance(mark, ActionMark) else None


def _wrapped(function: Callable[..., Any]) -> Callable[..., Any]:
    async def call_async(*args: Any, **kwargs: Any) -> Any:
        return await function(*args, **kwargs)

    def call(*args: Any, **kwargs: Any) -> Any:
        return function(*args, **kwargs)

    return functools.wraps(function)(call_async if inspect.iscoroutinefunction(function) else call)


@dataclass(frozen=True)
class AgentMark:
    name: str | None
    description: str | None
    instructions: str | None
    handoff_to: tuple[str, ...]
    model: BaseChatModel | str | None
    required_roles: tuple[str, ...]
    follow_ups: bool
    examples: tuple[str, ...]
    scope: Scope = field(repr=False)


@overload
def agent(cls: Class, /) -> Class: ...
@overload
def agent(
    *,
    name: str | None = ...,
    description: str | None = ...,
    instructions: str | None = ...,
    handoff_to: Iterable[str] = ...,
    model: BaseChatModel | str | None = ...,
    required_roles: Iterable[str] | None = ...,
    follow_ups: bool = ...,
    examples: Iterable[str] = ...,
) -> Callable[[Class], Class]: ...
def agent(
    cls: Any = None,
    /,
    *,
    name: str | None = None,
    description: str | None = None,
    instructions: str | None = None,
    handoff_to: Iterable[str] = (),
    model: BaseChatModel | str | None = None,
    required_roles: Iterable[str] | None = None,
    follow_ups: bool = False,
    examples: Iterable[str] = (),
) -> Any:
    """Make a class a specialist, whose tools are its `@action` methods. It inherits its base's `required_roles`."""
    targets = names(handoff_to, "handoff_to of an agent")
    samples = names(examples, "examples of an agent")
    roles = None if required_roles is None else names(required_roles, "required_roles of an agent")

    def decorate(cls: Any) -> Any:
        if not inspect.isclass(cls):
            raise DefinitionError(
                f"@agent goes on a class, not on {cls!r:.60}. Give its options by keyword, "
                "and mark a function with @action."
            )
        inherited = getattr(getattr(cls, AGENT_MARK, None), "required_roles", ())
        required = inherited if roles is None else roles
        scope = enclosing_scope(cls)
        mark = AgentMark(name, description, instructions, targets, model, required, follow_ups, samples, scope)
        setattr(cls, AGENT_MARK, mark)
        for member in vars(cls).values():
            if isinstance(member, staticmethod) and mark_of(member):
                vars(member.__func__).setdefault(OWNER_MARK, cls)  # it has no `self` by which to find its agent
        return cls

    return decorate if cls is None else decorate(cls)
