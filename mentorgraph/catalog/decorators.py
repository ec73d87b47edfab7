"""The decorators with which an app declares its actions and agents. They only attach metadata."""

import inspect
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from datetime import timedelta
from typing import Any, TypedDict, TypeVar, Unpack, overload

from langchain_core.language_models import BaseChatModel
from langchain_core.tools import BaseTool

from mentorgraph.catalog.hints import enclosing_scope
from mentorgraph.catalog.marks import (
    ACTION_MARK,
    AGENT_MARK,
    OWNER_MARK,
    ActionMark,
    AgentMark,
    as_checks,
    is_function,
    mark_of,
)
from mentorgraph.catalog.outside_calls import guarded_function, guarded_tool
from mentorgraph.errors import DefinitionError
from mentorgraph.user import names

Target = TypeVar("Target", bound=Callable[..., Any] | BaseTool)
Class = TypeVar("Class", bound=type)
Checks = Callable[..., Any] | Sequence[Callable[..., Any]] | None


class _ActionOptions(TypedDict, total=False):
    name: str | None
    description: str | None
    read_only: bool
    requires_confirmation: bool | None
    required_roles: Iterable[str]
    check: Checks
    approver_roles: Iterable[str]
    reviewed_by: str | None
    timeout: timedelta | None
    untrusted: bool | None
    show_result: bool | None
    overlap: bool | None


@overload
def action(target: Target, /, **options: Unpack[_ActionOptions]) -> Target: ...
@overload
def action(**options: Unpack[_ActionOptions]) -> Callable[[Target], Target]: ...
def action(
    target: Any = None,
    /,
    *,
    name: str | None = None,
    description: str | None = None,
    read_only: bool = False,
    requires_confirmation: bool | None = None,
    required_roles: Iterable[str] = (),
    check: Checks = None,
    approver_roles: Iterable[str] = (),
    reviewed_by: str | None = None,
    timeout: timedelta | None = None,
    untrusted: bool | None = None,
    show_result: bool | None = None,
    overlap: bool | None = None,
) -> Any:
    """Let agents call a function, a method or a LangChain tool. Unless it is `read_only`, a person confirms it.

    Marking an action again, or overriding it in a subclass, adds to its roles, checks, approvers and review.

    Args:
        name: By default the function's.
        description: What the model is told, and the text of the confirmation. By default the docstring.
        read_only: A read runs at once, and may run again. Anything else is a write.
        requires_confirmation: Whether the requester confirms each call. By default, true for a write.
        required_roles: The requester needs any one of them.
        check: A function, or a list of them. Each may raise `ActionError` to refuse a call, or return a `Confirm`.
        approver_roles: A second person, who holds one of them, decides instead of the requester.
        reviewed_by: The name of a team that must approve first.
        timeout: How long a call may take. By default `Limits.action_timeout`.
        untrusted: Whether the result holds other people's words. By default, true for an open-world MCP tool.
        show_result: Whether the user's screen gets the result too, as `Call.result`.
        overlap: Whether a read may run at the same time as its neighbours in a model's message, on another thread.
            By default it does if all that its code uses is known to be safe for that.

    Raises:
        DefinitionError: The target cannot be an action, or a list of roles holds something other than names.
            Other mistakes are reported when the `Mentor` is built.
    """
    required = names(required_roles, "required_roles of an action")
    approvers = names(approver_roles, "approver_roles of an action")
    given = ActionMark(
        read_only=read_only,
        requires_confirmation=requires_confirmation,
        role_lists=(required,) if required else (),
        checks=as_checks(check),
        approver_lists=(approvers,) if approvers else (),
        reviewers=() if reviewed_by is None else (reviewed_by,),
        timeout=timeout,
        untrusted=untrusted,
        overlap=overlap,
    )

    def decorate(target: Any) -> Any:
        if isinstance(target, staticmethod | classmethod):
            return type(target)(decorate(target.__func__))
        if inspect.isclass(target) or not (callable(target) or isinstance(target, BaseTool)):
            raise DefinitionError(
                f"@action goes on a function, a method or a LangChain tool, not on {target!r:.60}. "
                "Give its options by keyword, and mark a class with @agent."
            )
        if not (is_function(target) or isinstance(target, BaseTool)):
            raise DefinitionError(f"@action cannot read the parameters of {target!r:.60}. Wrap it in a function.")
        earlier = mark_of(target) or ActionMark()
        mark = replace(
            given,
            name=name or earlier.name,
            description=description or earlier.description,
            show_result=earlier.show_result if show_result is None else show_result,
            scope=enclosing_scope(target, getattr(target, "func", None), *given.checks),
        )
        # A copy, so that marking one function twice never changes the rules of the first use.
        marked = guarded_tool(target) if isinstance(target, BaseTool) else guarded_function(target)
        vars(marked)[ACTION_MARK] = mark.with_rules_of(earlier)
        return marked

    return decorate if target is None else decorate(target)


class _AgentOptions(TypedDict, total=False):
    name: str | None
    description: str | None
    instructions: str | None
    handoff_to: Iterable[str]
    model: BaseChatModel | str | None
    required_roles: Iterable[str] | None
    follow_ups: bool
    examples: Iterable[str]


@overload
def agent(cls: Class, /) -> Class: ...
@overload
def agent(**options: Unpack[_AgentOptions]) -> Callable[[Class], Class]: ...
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
    """Make a class a specialist, whose tools are its `@action` methods.

    Args:
        name: By default the class's.
        description: What requests are routed by. By default the class's docstring.
        instructions: Replaces the instructions that are otherwise written from the name and the description.
        handoff_to: The names of the specialists to which it may hand a request.
        model: A chat model or a model's name. By default the mentor's.
        required_roles: The user needs any one of them. By default those of the class's base.
        follow_ups: Whether the user's next message comes straight to it, without routing.
        examples: Typical requests, for routing.

    Raises:
        DefinitionError: The target is not a class, or a list holds something other than names.
    """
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
