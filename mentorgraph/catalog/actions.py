"""Turns functions, methods and LangChain tools into catalog actions."""

import functools
import inspect
import re
from collections.abc import Callable, Iterator
from typing import Any

import docstring_parser
from langchain_core.tools import BaseTool

from mentorgraph.catalog import tools
from mentorgraph.catalog.arguments import Arguments, Validated, from_parameters
from mentorgraph.catalog.decorators import AGENT_MARK, OWNER_MARK, ActionMark, function_of, mark_of
from mentorgraph.catalog.entries import Action, HostCode
from mentorgraph.catalog.hints import Scope
from mentorgraph.catalog.injection import Injector, Services, Wiring
from mentorgraph.errors import DefinitionError, suggest

VALID_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_-]{0,63}")
NAME_RULE = "Use up to 64 letters, digits, _ and -, and start with a letter."

RoleLists = tuple[tuple[str, ...], ...]
ActionBuilder = Callable[[], Action]


def builders(item: Any, services: Services) -> Iterator[ActionBuilder]:
    """One builder for each action in `item`, so that each mistake can be reported by itself."""
    if isinstance(item, BaseTool):
        yield functools.partial(_from_tool, item, _mark_of_single(item), _owners_roles(item), services)
    elif inspect.isroutine(item):
        yield functools.partial(_from_function, item, _mark_of_single(item), _owners_roles(item), services)
    else:
        cls = item if inspect.isclass(item) else type(item)
        marks = _marked_members(cls)
        if not marks and not hasattr(cls, AGENT_MARK):
            raise DefinitionError(f"{cls.__name__} has no actions. Mark its methods with @action.")
        constructor = _constructor(cls, marks, services) if item is cls else None
        for attribute, mark in marks.items():
            yield functools.partial(_from_member, item, attribute, mark, constructor, services)


def _mark_of_single(item: Any) -> ActionMark:
    if mark := mark_of(item):
        return mark
    _refuse_hidden_action(item)
    return ActionMark()


def _refuse_hidden_action(item: Any) -> None:
    """A decorator that does not use `functools.wraps` hides an action's rules, along with its name."""
    function = function_of(item)
    for inner in inspect.getclosurevars(function).nonlocals.values() if inspect.isfunction(function) else ():
        if inspect.isfunction(inner) and mark_of(inner):
            raise DefinitionError(
                f"{function.__name__} wraps the action {inner.__name__}, and would lose its rules. "
                "Put @action above the other decorators, or use functools.wraps."
            )


def _owners_roles(item: Any) -> RoleLists:
    """A specialist's method keeps that specialist's roles when it is passed by itself."""
    function = function_of(item)
    method = inspect.unwrap(function, stop=inspect.ismethod) if inspect.isroutine(function) else None
    owner = getattr(method, "__self__", None) or getattr(function, OWNER_MARK, None)
    return _agent_roles(owner, getattr(method, "__name__", "")) if owner else ()


def _agent_roles(owner: Any, attribute: str) -> RoleLists:
    """The roles of the owner's own agent, and of each base that has this action too."""
    cls = owner if inspect.isclass(owner) else type(owner)
    marks = (getattr(base, AGENT_MARK, None) for base in cls.__mro__ if base is cls or hasattr(base, attribute))
    return tuple(mark.required_roles for mark in marks if mark)


def _marked_members(cls: type) -> dict[str, ActionMark]:
    """An override that is not marked again keeps its base's rules, so that it never loses them by accident."""
    marks = {}
    for base in reversed(cls.__mro__):
        for attribute, member in vars(base).items():
            if mark := mark_of(member):
                marks[attribute] = mark
            elif not attribute.startswith("__"):
                _refuse_hidden_action(member)
    return {attribute: mark for attribute, mark in marks.items() if getattr(cls, attribute) is not None}


def _constructor(cls: type, marks: dict[str, ActionMark], services: Services) -> Wiring:
    scope = dict(getattr(getattr(cls, AGENT_MARK, None), "scope", {}))
    for mark in marks.values():
        scope.update(mark.scope)
    where = f"{cls.__name__}.__init__"
    return services.wire_all(services.parameters(cls, scope, where), where)


def _from_member(
    owner: Any, attribute: str, mark: ActionMark, constructor: Wiring | None, services: Services
) -> Action:
    member, roles = getattr(owner, attribute), _agent_roles(owner, attribute)
    cls = owner if constructor else type(owner)
    if isinstance(member, BaseTool):
        return _from_tool(member, mark, roles, services)
    # An override without a docstring is described by its base's.
    docs = (getattr(base, attribute, None) for base in cls.__mro__)
    doc = next((method.__doc__ for method in docs if method and method.__doc__), None)
    if constructor is None or isinstance(inspect.getattr_static(cls, attribute), staticmethod | classmethod):
        return _from_function(member, mark, roles, services, name=attribute, doc=doc)
    return _from_function(member, mark, roles, services, name=attribute, doc=doc, built=(cls, constructor))


def _from_function(
    function: Callable[..., Any],
    mark: ActionMark,
    agent_roles: RoleLists,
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
    wiring, rest = services.wire(taken)
    description, described = _read_docstring(doc or function.__doc__)

    async def prepare(injector: Injector, arguments: Validated) -> Callable[[], Any]:
        instance = [built[0](**await injector.fill(built[1]))] if built else []
        return functools.partial(function, *instance, **arguments.values, **await injector.fill(wiring))

    is_async = inspect.iscoroutinefunction(function) or inspect.iscoroutinefunction(inner)
    body = HostCode(prepare, is_async, wiring.needs_user or bool(built and built[1].needs_user))
    arguments = from_parameters(rest, described, mark.scope, where)
    return _action(mark, name or function.__name__, description, arguments, body, agent_roles, services, where)


def _from_tool(tool: BaseTool, mark: ActionMark, agent_roles: RoleLists, services: Services) -> Action:
    where = f"The tool {tool.name}"
    arguments, body = tools.adapt(tool, services, where, read_only=mark.read_only)
    return _action(mark, tool.name, tool.description, arguments, body, agent_roles, services, where, traces_itself=True)


def _action(
    mark: ActionMark,
    name: str,
    description: str,
    arguments: Arguments,
    body: HostCode,
    agent_roles: RoleLists,
    services: Services,
    where: str,
    *,
    traces_itself: bool = False,
) -> Action:
    name, description = mark.name or name, (mark.description or description).strip()
    if not VALID_NAME.fullmatch(name):
        raise DefinitionError(f"{where}: providers refuse the name {name!r}. {NAME_RULE}")
    if not description:
        raise DefinitionError(f"{where} has no description. Give it a docstring, or @action(description=...).")
    if not isinstance(mark.read_only, bool) or not isinstance(mark.requires_confirmation, bool | None):
        raise DefinitionError(f"{where}: read_only and requires_confirmation must be True or False.")
    if mark.approver_roles and mark.requires_confirmation is False:
        raise DefinitionError(f"{where} has approver_roles but requires_confirmation=False. Remove one of them.")
    if not isinstance(mark.reviewed_by, str | None):
        raise DefinitionError(f"{where}: reviewed_by takes a team's name, as text.")
    confirms = not mark.read_only if mark.requires_confirmation is None else mark.requires_confirmation
    return Action(
        name=name,
        description=description,
        arguments=arguments,
        body=body,
        checks=() if mark.check is None else (_check(mark.check, mark.scope, arguments, services, where),),
        read_only=mark.read_only,
        requires_confirmation=confirms or bool(mark.approver_roles),
        role_lists=tuple(dict.fromkeys(frozenset(roles) for roles in (mark.required_roles, *agent_roles) if roles)),
        approver_roles=frozenset(mark.approver_roles),
        reviewed_by=mark.reviewed_by,
        source=where,
        traces_itself=traces_itself,
    )


def _check(check: Callable[..., Any], scope: Scope, arguments: Arguments, services: Services, where: str) -> HostCode:
    where = f"The check of {where}"
    if not callable(check):
        raise DefinitionError(f"{where} must be a function, not {check!r:.60}.")
    offered = arguments.schema["properties"]
    wiring, rest = services.wire(services.parameters(check, scope, where))
    optional = {parameter.name for parameter in rest if parameter.default is not parameter.empty}
    takes_all = any(parameter.kind is parameter.VAR_KEYWORD for parameter in rest)
    wanted = list(offered) if takes_all else [parameter.name for parameter in rest if parameter.name in offered]
    for parameter in rest:
        if parameter.name not in offered and parameter.default is parameter.empty and str(parameter)[0] != "*":
            raise DefinitionError(
                f"{where} takes {parameter.name!r}, which is not an argument of the action, and is not typed as "
                f"User, CallContext or a service. {suggest(parameter.name, offered)}"
            )

    async def prepare(injector: Injector, given: Validated) -> Callable[[], Any]:
        values = {name: given.values.get(name) for name in wanted if name in given.values or name not in optional}
        return functools.partial(check, **{**values, **await injector.fill(wiring)})

    return HostCode(prepare, inspect.iscoroutinefunction(check), wiring.needs_user)


def _read_docstring(doc: str | None) -> tuple[str, dict[str, str]]:
    """A docstring's description, and those of its parameters."""
    text = inspect.cleandoc(doc or "")
    if "\n" not in text:
        return text, {}
    parsed = docstring_parser.parse(text)
    return parsed.description or "", {param.arg_name: param.description or "" for param in parsed.params}
