"""Turns functions, methods and LangChain tools into catalog actions."""

import functools
import inspect
import re
import warnings
from collections.abc import Callable, Iterator
from dataclasses import replace
from datetime import timedelta
from typing import Any

from langchain_core.tools import BaseTool
from pydantic import BaseModel

from mentorgraph.catalog import tools
from mentorgraph.catalog.arguments import Arguments, Validated
from mentorgraph.catalog.calls import Confirm
from mentorgraph.catalog.checks import read_check
from mentorgraph.catalog.entries import Action, HostCode
from mentorgraph.catalog.hints import nested_hints, return_hint
from mentorgraph.catalog.injection import Injector
from mentorgraph.catalog.marks import (
    AGENT_MARK,
    ARGUMENTS_MARK,
    ActionMark,
    function_of,
    is_function,
    mark_in_class,
    mark_of,
    whole_mark,
)
from mentorgraph.catalog.results import presenter
from mentorgraph.catalog.services import Services, Wiring
from mentorgraph.catalog.shown import applies_patches
from mentorgraph.catalog.signatures import from_parameters, read_docstring
from mentorgraph.errors import DefinitionError

VALID_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_-]{0,63}")
NAME_RULE = "Use up to 64 letters, digits, _ and -, and start with a letter."

ActionBuilder = Callable[[], Action]


def builders(item: Any, services: Services) -> Iterator[ActionBuilder]:
    """One builder for each action in `item`, so that each mistake can be reported by itself.

    Args:
        item: A function, a LangChain tool, or a class or an instance with marked methods.
        services: The app's services.

    Raises:
        DefinitionError: `item` has no actions, hides an action's rules, or has a constructor that cannot be filled.
    """
    if isinstance(item, BaseTool):
        yield functools.partial(_from_tool, item, _mark_of_single(item), services)
    elif is_function(item):
        yield functools.partial(_from_function, item, _mark_of_single(item), services)
    else:
        cls = item if inspect.isclass(item) else type(item)
        marks = _marked_members(cls)
        if not marks and not hasattr(cls, AGENT_MARK):
            raise DefinitionError(f"{cls.__name__} has no actions. Mark its methods with @action.")
        if not marks:
            _warn_of_unmarked_methods(cls)
        constructor = _constructor(cls, marks, services) if item is cls else None
        for attribute, mark in marks.items():
            yield functools.partial(_from_member, item, attribute, mark, constructor, services)


def _mark_of_single(item: Any) -> ActionMark:
    if not mark_of(item):
        _refuse_hidden_action(item)
    return whole_mark(item) or ActionMark()


def _refuse_hidden_action(item: Any) -> None:
    """A decorator that does not use `functools.wraps` hides an action's rules, along with its name."""
    function = function_of(item)
    for inner in inspect.getclosurevars(function).nonlocals.values() if inspect.isfunction(function) else ():
        if inspect.isfunction(inner) and mark_of(inner):
            raise DefinitionError(
                f"{function.__name__} wraps the action {inner.__name__}, and would lose its rules. "
                "Put @action above the other decorators, or use functools.wraps."
            )


def _marked_members(cls: type) -> dict[str, ActionMark]:
    marks = {}
    for base in reversed(cls.__mro__):
        for attribute, member in vars(base).items():
            if mark_of(member):
                marks[attribute] = mark_in_class(cls, attribute)
            elif not attribute.startswith("__"):
                _refuse_hidden_action(member)
    return {attribute: mark for attribute, mark in marks.items() if getattr(cls, attribute) is not None}


def _warn_of_unmarked_methods(cls: type) -> None:
    members = inspect.getmembers_static(cls, lambda member: inspect.isfunction(function_of(member)))
    if methods := [name for name, _ in members if not name.startswith("_") and name not in vars(BaseModel)]:
        text = f"The specialist {cls.__name__} has no tools. To offer {', '.join(methods)}, mark them with @action."
        warnings.warn(text, stacklevel=2)


def _constructor(cls: type, marks: dict[str, ActionMark], services: Services) -> Wiring:
    scope = dict(getattr(getattr(cls, AGENT_MARK, None), "scope", {}))
    for mark in marks.values():
        scope.update(mark.scope)
    where = f"{cls.__name__}.__init__"
    return services.wire_all(services.parameters(cls, scope, where), where)


def _from_member(
    owner: Any, attribute: str, mark: ActionMark, constructor: Wiring | None, services: Services
) -> Action:
    member = getattr(owner, attribute)
    cls = owner if constructor else type(owner)
    if isinstance(member, BaseTool):
        return _from_tool(member, mark, services)
    # An override without a docstring is described by its base's.
    docs = (getattr(base, attribute, None) for base in cls.__mro__)
    doc = next((method.__doc__ for method in docs if method and method.__doc__), None)
    if constructor is None or isinstance(inspect.getattr_static(cls, attribute), staticmethod | classmethod):
        return _from_function(member, mark, services, name=attribute, doc=doc)
    return _from_function(member, mark, services, name=attribute, doc=doc, built=(cls, constructor))


def _from_function(
    function: Callable[..., Any],
    mark: ActionMark,
    services: Services,
    *,
    name: str | None = None,
    doc: str | None = None,
    built: tuple[type, Wiring] | None = None,
) -> Action:
    """`built` is the class to make for each call, and how to fill its constructor."""
    where = function.__qualname__.rpartition("<locals>.")[2]
    inner = inspect.unwrap(function)
    if inspect.isgeneratorfunction(inner) or inspect.isasyncgenfunction(inner):
        raise DefinitionError(f"{where} is a generator. An action must return its result.")
    taken = services.parameters(function, mark.scope, where)
    if built:
        first = taken.pop(0) if taken else None
        if first is None or (first.name != "self" and first.annotation is not first.empty):
            raise DefinitionError(f"{where} is a method, so its first parameter must be self.")
    if taken and taken[0].name == "self":
        raise DefinitionError(f"{where} is a method. Pass its class or an instance, not the bare method.")
    wiring, rest = services.wire(taken, where)
    description, described = read_docstring(doc or function.__doc__)

    async def prepare(injector: Injector, arguments: Validated) -> Callable[[], Any]:
        instance = [built[0](**await injector.fill(built[1]))] if built else []
        return functools.partial(function, *instance, **arguments.values, **await injector.fill(wiring))

    is_async = inspect.iscoroutinefunction(function) or inspect.iscoroutinefunction(inner)
    needs_user = wiring.needs_user or bool(built and built[1].needs_user)
    returns = return_hint(function, mark.scope)
    instance = (built[0], *services.behind(built[1])) if built else ()
    uses = (function, *instance, *services.behind(wiring), *nested_hints(returns))
    body = HostCode(prepare, is_async, needs_user, presenter(returns), uses)
    ready_made = getattr(function, ARGUMENTS_MARK, None)
    arguments = ready_made or from_parameters(rest, described, mark.scope, where, patches=applies_patches(function))
    action = _action(mark, name or function.__name__, description, arguments, body, services, where)
    return replace(action, origin=getattr(inner, "__func__", inner))


def _from_tool(tool: BaseTool, mark: ActionMark, services: Services) -> Action:
    where = f"The tool {tool.name}"
    arguments, body = tools.adapt(tool, mark.scope, services, where, read_only=mark.read_only)
    if mark.untrusted is None:
        mark = replace(mark, untrusted=tools.declares_open_world(tool))
    action = _action(mark, tool.name, tool.description, arguments, body, services, where)
    return replace(action, traces_itself=True, origin=tool)


def _action(
    mark: ActionMark,
    name: str,
    description: str,
    arguments: Arguments,
    body: HostCode,
    services: Services,
    where: str,
) -> Action:
    name, description = mark.name or name, (mark.description or description).strip()
    if not VALID_NAME.fullmatch(name):
        raise DefinitionError(f"{where}: providers refuse the name {name!r}. {NAME_RULE}")
    if not description:
        raise DefinitionError(f"{where} has no description. Give it a docstring, or @action(description=...).")
    _refuse_bad_options(mark, where)
    *earlier_approvers, approvers = mark.approver_lists or [()]
    # An approver needs a role from each list. An action holds one, so a check asks for each list that adds to it.
    further = [_asks_for(roles) for roles in earlier_approvers if not set(approvers) <= set(roles)]
    checks = [*mark.checks, *further]
    return Action(
        name=name,
        description=description,
        arguments=arguments,
        body=body,
        checks=tuple(read_check(check, mark.scope, arguments, services, f"The check of {where}") for check in checks),
        read_only=mark.read_only,
        requires_confirmation=mark.confirms,
        role_lists=tuple(dict.fromkeys(map(frozenset, mark.role_lists))),
        approver_roles=frozenset(approvers),
        reviewed_by=next(iter(mark.reviewers), None),
        source=where,
        timeout=mark.timeout,
        untrusted=bool(mark.untrusted),
        show_result=bool(mark.show_result),
        overlap=mark.overlap,
    )


def _asks_for(approver_roles: tuple[str, ...]) -> Callable[[], Confirm]:
    return lambda: Confirm(approver_roles=approver_roles)


def _refuse_bad_options(mark: ActionMark, where: str) -> None:
    for option in ("read_only", "requires_confirmation", "untrusted", "show_result", "overlap"):
        if not isinstance(getattr(mark, option), bool if option == "read_only" else bool | None):
            raise DefinitionError(f"{where}: {option} must be True or False.")
    if mark.overlap and not mark.read_only:
        raise DefinitionError(f"{where} writes, and writes never overlap. Remove overlap=True, or add read_only=True.")
    if mark.timeout is not None and not (isinstance(mark.timeout, timedelta) and mark.timeout > timedelta(0)):
        raise DefinitionError(f"{where}: timeout must be a positive timedelta, such as timedelta(seconds=30).")
    if mark.approver_lists and mark.requires_confirmation is False:
        raise DefinitionError(f"{where} has approver_roles but requires_confirmation=False. Remove one of them.")
    if not all(isinstance(team, str) for team in mark.reviewers):
        raise DefinitionError(f"{where}: reviewed_by takes a team's name, as text.")
    if len(mark.reviewers) > 1:
        first, second = mark.reviewers[:2]
        raise DefinitionError(
            f"{where} is already reviewed by {first!r}, and an action has one review. Remove reviewed_by={second!r}."
        )
