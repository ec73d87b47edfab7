"""Fills the parameters that a model never sees: the user, the call's context and the host's services."""

import inspect
from collections.abc import Awaitable, Callable, Iterable, Mapping
from contextlib import AbstractAsyncContextManager, AbstractContextManager, AsyncExitStack
from dataclasses import dataclass, field
from types import NoneType, UnionType
from typing import Annotated, Any, Union, get_args, get_origin

from mentorgraph.catalog.decorators import CallContext, PerCall
from mentorgraph.catalog.hints import Scope, parameters
from mentorgraph.drivers import OnLoop
from mentorgraph.errors import DefinitionError, suggest
from mentorgraph.user import User


@dataclass(frozen=True)
class Wiring:
    """For one function, the key that fills each injected parameter."""

    keys: Mapping[str, Any] = field(default_factory=dict)
    needs_user: bool = False


class Services:
    """The host's services, checked once."""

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

    def parameters(self, function: Callable[..., Any], scope: Scope, where: str) -> list[inspect.Parameter]:
        taken = parameters(function, scope, self.scope, where)
        for parameter in taken:
            if parameter.kind is parameter.POSITIONAL_ONLY and _is_required(parameter) and parameter.name != "self":
                raise DefinitionError(f"{where}: {parameter.name!r} is positional-only. Remove the / after it.")
        return taken

    def wire(
        self, taken: Iterable[inspect.Parameter], _through: tuple[Any, ...] = ()
    ) -> tuple[Wiring, list[inspect.Parameter]]:
        """Split parameters into those that are injected and the rest."""
        keys, rest, needs_user = {}, [], False
        for parameter in taken:
            key, optional = self._key(parameter.annotation)
            if key is None:
                rest.append(parameter)
                continue
            keys[parameter.name] = key
            needs_user |= (key is User and not optional) or self.factory_wiring(key, _through).needs_user
        return Wiring(keys, needs_user), rest

    def wire_all(self, taken: Iterable[inspect.Parameter], where: str, _through: tuple[Any, ...] = ()) -> Wiring:
        """Wire a function that takes nothing but injected values."""
        wiring, rest = self.wire(taken, _through)
        for parameter in filter(_is_required, rest):
            if parameter.annotation is parameter.empty:
                raise DefinitionError(f"{where}: {parameter.name!r} has no type hint, so no service can fill it.")
            kind = _name(parameter.annotation)
            hint = (
                f"services has another class named {kind}; if the class was defined again, rebuild services too."
                if kind in self.scope
                else f"Pass services={{{kind}: ...}} to Mentor. {suggest(kind, self.scope) if self.scope else ''}"
            )
            raise DefinitionError(f"{where}: no service fills {parameter.name!r}, of type {kind}. {hint}".strip())
        return wiring

    def _key(self, hint: Any) -> tuple[Any, bool]:
        if any(hint == key for key in self.by_key):
            return hint, False
        if get_origin(hint) is Annotated:
            return self._key(get_args(hint)[0])
        if get_origin(hint) in (Union, UnionType):
            options = [option for option in get_args(hint) if option is not NoneType]
            return (self._key(options[0])[0], True) if len(options) == 1 else (None, False)
        if isinstance(hint, type) and issubclass(hint, User):
            return User, False
        return (CallContext if hint is CallContext else None), False


class Injector:
    """The values of one call. A per-call service is made once, and closes with `stack`."""

    def __init__(
        self, services: Services, user: User | None, context: CallContext, place: OnLoop, stack: AsyncExitStack
    ) -> None:
        self.place, self.context = place, context
        self._services, self._stack = services, stack
        self._made: dict[Any, Any] = {User: user, CallContext: context}

    async def fill(self, wiring: Wiring) -> dict[str, Any]:
        return {name: await self._get(key) for name, key in wiring.keys.items()}

    async def resolve(self, value: Any) -> Any:
        return await self.place.wait(value) if isinstance(value, Awaitable) else value

    async def _get(self, key: Any) -> Any:
        if key not in self._made:
            service = self._services.by_key[key]
            self._made[key] = await self._make(key, service) if isinstance(service, PerCall) else service
        return self._made[key]

    async def _make(self, key: Any, service: PerCall) -> Any:
        made = service.factory(**await self.fill(self._services.factory_wiring(key)))
        if not isinstance(made, AbstractAsyncContextManager):
            made = await self.resolve(made)
        if isinstance(made, AbstractAsyncContextManager):
            return await self.place.enter(self._stack, made)
        return self._stack.enter_context(made) if isinstance(made, AbstractContextManager) else made


def _wants_an_instance(key: Any) -> bool:
    is_protocol = getattr(key, "_is_protocol", False)
    return inspect.isclass(key) and not is_protocol and not any("__call__" in vars(base) for base in key.__mro__)


def _is_required(parameter: inspect.Parameter) -> bool:
    variadic = parameter.kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD)
    return parameter.default is parameter.empty and not variadic


def _name(key: Any) -> str:
    return str(getattr(key, "__name__", key))
