"""An app's services, and the rule for which parameters they fill."""

import inspect
from collections.abc import Callable, Iterable, Mapping
from contextlib import asynccontextmanager, contextmanager
from dataclasses import dataclass, field, is_dataclass
from types import NoneType, UnionType
from typing import Annotated, Any, TypeVar, Union, get_args, get_origin

from langchain_core.tools import InjectedToolArg
from pydantic import BaseModel

from mentorgraph.catalog.calls import CallContext
from mentorgraph.catalog.hints import Scope, class_names, enclosing_scope, is_alias, nested_hints, parameters
from mentorgraph.errors import DefinitionError, suggest
from mentorgraph.user import User

T = TypeVar("T")

_FROM_REQUEST = {
    *(f"fastapi.{name}" for name in ("Depends", "Security", "SecurityScopes", "Header", "Cookie", "File")),
    *(f"starlette.{name}" for name in ("HTTPConnection", "Response", "BackgroundTasks", "UploadFile")),
}


class _InjectedMark(InjectedToolArg):
    """LangChain's own mark is its base, so that `@tool` hides the parameter from models too."""


Injected = Annotated[T, _InjectedMark()]
"""Marks a parameter as a service, as in `policy: Injected[Policy]`. A type checker sees a plain `Policy`.

Outside a constructor, it is required for a dataclass or a pydantic model, which a model could otherwise fill in.
"""


@dataclass(frozen=True)
class PerCall:
    """A service that `per_call` has declared."""

    factory: Callable[..., Any]
    scope: Scope = field(repr=False)


def per_call(factory: Callable[..., Any]) -> PerCall:
    """Declare a service that is made anew for each call.

    Args:
        factory: Makes the service, sync or async, and may take the `User` and other services. If it yields, or
            returns a context manager, that is entered around the call.

    Raises:
        DefinitionError: `factory` cannot be called.
    """
    if not callable(factory):
        raise DefinitionError(f"per_call takes a function that makes the service, not a {type(factory).__name__}.")
    scope = enclosing_scope(factory)
    if inspect.isgeneratorfunction(factory):  # as FastAPI's dependencies are written
        factory = contextmanager(factory)
    elif inspect.isasyncgenfunction(factory):
        factory = asynccontextmanager(factory)
    return PerCall(factory, scope)


@dataclass(frozen=True)
class Wiring:
    """For one function, the key that fills each injected parameter."""

    keys: Mapping[str, Any] = field(default_factory=dict)
    needs_user: bool = False


class Services:
    """The app's services, checked once.

    Args:
        services: From each type to its object, or to `per_call(factory)`.

    Raises:
        DefinitionError: A key is not a type of the app's own, a value is a class, or a factory cannot be filled.
    """

    def __init__(self, services: Mapping[Any, Any]) -> None:
        if not isinstance(services, Mapping) or any(isinstance(key, str) for key in services):
            raise DefinitionError("services maps types to objects, as in services={CaseStore: store}.")
        for key in services.keys() & {User, CallContext, str, int, float, bool}:
            raise DefinitionError(f"{key.__name__} cannot be a service. Give the service a class of its own.")
        for key, value in services.items():
            if (inspect.isclass(value) or inspect.isfunction(value)) and _wants_an_instance(key):
                raise DefinitionError(
                    f"The service {_name(key)} is a class or a function. Pass an instance, or per_call({_name(value)})."
                )
        self.by_key = dict(services)
        self.scope: Scope = {key.__name__: key for key in services if hasattr(key, "__name__")}
        self._factories: dict[Any, Wiring] = {}
        for key in self.by_key:
            self.factory_wiring(key)

    def factory_wiring(self, key: Any, _through: tuple[Any, ...] = ()) -> Wiring:
        """What fills the parameters of a per-call service's factory."""
        service = self.by_key.get(key)
        if not isinstance(service, PerCall):
            return Wiring()
        where = f"The per_call factory of {_name(key)}"
        if key in _through:
            raise DefinitionError(f"{where} needs its own service. Break the circle.")
        if key not in self._factories:
            taken = self.parameters(service.factory, service.scope, where)
            # A lambda cannot be annotated, so its one parameter is taken to be the user.
            required = [p for p in taken if _is_required(p)]
            if len(required) == 1 and required[0].annotation is required[0].empty:
                taken = [required[0].replace(annotation=User)]
            self._factories[key] = self.wire_all(taken, where, (*_through, key))
        return self._factories[key]

    def behind(self, wiring: Wiring) -> list[object]:
        """The services that a function takes, and those that their factories take."""
        keys = [key for key in wiring.keys.values() if key in self.by_key]
        return [service for key in keys for service in (self.by_key[key], *self.behind(self.factory_wiring(key)))]

    def parameters(self, function: Callable[..., Any], scope: Scope, where: str) -> list[inspect.Parameter]:
        """A function's parameters, whose annotations may also name the types of services."""
        taken = parameters(function, scope, self.scope, where)
        for parameter in taken:
            if parameter.kind is parameter.POSITIONAL_ONLY and _is_required(parameter) and parameter.name != "self":
                raise DefinitionError(f"{where}: {parameter.name!r} is positional-only. Remove the / after it.")
        return taken

    def wire(self, taken: Iterable[inspect.Parameter], where: str) -> tuple[Wiring, list[inspect.Parameter]]:
        """Split the parameters of an action or a check into those that are injected, and those that a model fills.

        Raises:
            DefinitionError: A parameter could be taken for the wrong one of the two.
        """
        taken = list(taken)
        wiring, rest = self._split(taken, where)
        for parameter in taken:
            self._refuse_unmarked(parameter, where)
        return wiring, rest

    def wire_all(self, taken: Iterable[inspect.Parameter], where: str, _through: tuple[Any, ...] = ()) -> Wiring:
        """Wire a function that takes nothing but injected values, such as a constructor.

        Raises:
            DefinitionError: No service fills a required parameter.
        """
        wiring, rest = self._split(taken, where, _through)
        for parameter in filter(_is_required, rest):
            if parameter.annotation is parameter.empty:
                raise DefinitionError(f"{where}: {parameter.name!r} has no type hint, so no service can fill it.")
            raise self._missing(parameter, where)
        return wiring

    def _split(
        self, taken: Iterable[inspect.Parameter], where: str, through: tuple[Any, ...] = ()
    ) -> tuple[Wiring, list[inspect.Parameter]]:
        keys, rest, needs_user = {}, [], False
        for parameter in taken:
            key, optional = self._key(parameter.annotation)
            _refuse_request_parameter(parameter, key in self.by_key, where)
            if key is not None:
                keys[parameter.name] = key
                needs_user |= (key is User and not optional) or self.factory_wiring(key, through).needs_user
            elif is_marked(parameter.annotation):
                raise self._missing(parameter, where)
            else:
                rest.append(parameter)
        return Wiring(keys, needs_user), rest

    def _key(self, hint: Any) -> tuple[Any, bool]:
        """The key that fills a parameter of this type, if any, and whether the parameter also takes None."""
        layers = _layers(hint)
        for index, layer in enumerate(layers):
            optional = any(get_origin(outer) in (Union, UnionType) for outer in layers[:index])
            if layer is CallContext or any(layer == key for key in self.by_key):
                return layer, optional
            if isinstance(layer, type) and issubclass(layer, User):
                return User, optional
        return None, False

    def _refuse_unmarked(self, parameter: inspect.Parameter, where: str) -> None:
        """Without the mark, a model would fill in the parameter on the day that its service is left out."""
        kind = _layers(parameter.annotation)[-1]
        cls = get_origin(kind) or kind
        is_data = isinstance(cls, type) and (is_dataclass(cls) or issubclass(cls, BaseModel))
        if not is_data or cls is CallContext or issubclass(cls, User):
            return
        # By name too, as a notebook's cell that runs again defines a new class.
        is_service = any(_full_name(kind) == _full_name(key) for key in self.by_key)
        if is_service and not (is_marked(parameter.annotation) or request_markers(parameter)):
            raise DefinitionError(
                f"{where}: {kind.__name__} is in services, but a model could also fill it in. "
                f"Write {parameter.name}: Injected[{kind.__name__}]."
            )

    def _missing(self, parameter: inspect.Parameter, where: str) -> DefinitionError:
        inner = _layers(parameter.annotation)
        if is_marked(inner[-1]):
            return DefinitionError(f"{where}: Injected is inside the type of {parameter.name!r}. Put it around it all.")
        kind = _name(inner[-1])
        fix = (
            f"services has another class named {kind}; if the class was defined again, rebuild services too."
            if kind in self.scope
            else f"Pass services={{{kind}: ...}} to Mentor. {suggest(kind, self.scope) if self.scope else ''}"
        )
        return DefinitionError(f"{where}: no service fills {parameter.name!r}, of type {kind}. {fix}".strip())


def is_marked(hint: Any) -> bool:
    """Whether `Injected` is anywhere in a type."""
    return any(isinstance(part, _InjectedMark) for part in nested_hints(hint, fields=True))


def _layers(hint: Any) -> list[Any]:
    """A hint, and what is left as each `Annotated`, alias and `| None` around its type is taken off."""
    options = [option for option in get_args(hint) if option is not NoneType]
    if get_origin(hint) is Annotated or (get_origin(hint) in (Union, UnionType) and len(options) == 1):
        return [hint, *_layers(get_args(hint)[0] if get_origin(hint) is Annotated else options[0])]
    return [hint, *_layers(hint.__value__)] if is_alias(hint) else [hint]


def request_markers(parameter: inspect.Parameter) -> set[str]:
    """The signs that FastAPI fills a parameter from the request, and not from its caller's arguments."""
    parts = [parameter.default, *nested_hints(parameter.annotation)]
    classes = (part if isinstance(part, type) else type(part) for part in parts)
    return {name for cls in classes for name in class_names(cls) & _FROM_REQUEST}


def _refuse_request_parameter(parameter: inspect.Parameter, is_service: bool, where: str) -> None:
    """A service of the app's may stand in for a dependency, but nothing would check the scopes of `Security`."""
    markers = request_markers(parameter)
    if markers and (not is_service or "fastapi.Security" in markers):
        raise DefinitionError(
            f"{where}: FastAPI fills {parameter.name!r} from a request ({max(markers).partition('.')[2]}), and an "
            "action has none. Call the route through mentorgraph.openapi.load_api, which runs its dependencies, "
            "or write an action that takes the value from services."
        )


def _wants_an_instance(key: Any) -> bool:
    is_protocol = getattr(key, "_is_protocol", False)
    return inspect.isclass(key) and not is_protocol and not any("__call__" in vars(base) for base in key.__mro__)


def _is_required(parameter: inspect.Parameter) -> bool:
    variadic = parameter.kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD)
    return parameter.default is parameter.empty and not variadic


def _name(key: Any) -> str:
    return str(getattr(key, "__name__", key))


def _full_name(key: Any) -> str:
    return f"{getattr(key, '__module__', '')}.{_name(key)}"
