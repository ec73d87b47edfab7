"""Turns an app's check functions into code that the gate can run."""

import functools
import inspect
from collections.abc import Callable
from typing import Any

from pydantic import PydanticUserError, TypeAdapter, ValidationError

from mentorgraph.catalog.arguments import Arguments, DeferredArguments, ModelArguments, Validated, names_of
from mentorgraph.catalog.entries import HostCode
from mentorgraph.catalog.hints import Scope
from mentorgraph.catalog.injection import Injector
from mentorgraph.catalog.services import Services
from mentorgraph.errors import DefinitionError, suggest


def read_check(
    check: Callable[..., Any], scope: Scope, arguments: Arguments, services: Services, where: str
) -> HostCode:
    """A check of an action with these arguments. It takes arguments by name, and injected values by type.

    Raises:
        DefinitionError: It is not a function, or nothing fills one of its required parameters.
    """
    if not callable(check):
        raise DefinitionError(f"{where} must be a function, not {check!r:.60}.")
    offered = names_of(arguments)
    wiring, rest = services.wire(services.parameters(check, scope, where), where)
    optional = {parameter.name for parameter in rest if parameter.default is not parameter.empty}
    takes_all = any(parameter.kind is parameter.VAR_KEYWORD for parameter in rest)
    wanted = list(offered) if takes_all else [parameter.name for parameter in rest if parameter.name in offered]
    for parameter in rest:
        if parameter.name not in offered and parameter.default is parameter.empty and str(parameter)[0] != "*":
            raise DefinitionError(
                f"{where} takes {parameter.name!r}, which is not an argument of the action, and is not typed as "
                f"User, CallContext or a service. {suggest(parameter.name, offered)}"
            )
    # An endpoint or an MCP tool has no Python types, so the check's own annotations say what it gets.
    has_types = isinstance(arguments, ModelArguments | DeferredArguments)
    hints = {} if has_types else {each.name: each.annotation for each in rest}
    readers = {name: _reader(hint) for name, hint in hints.items() if hint is not inspect.Parameter.empty}

    async def prepare(injector: Injector, given: Validated) -> Callable[[], Any]:
        values = {name: given.values.get(name) for name in wanted if name in given.values or name not in optional}
        values.update({name: read(values[name]) for name, read in readers.items() if name in values})
        return functools.partial(check, **{**values, **await injector.fill(wiring)})

    return HostCode(prepare, inspect.iscoroutinefunction(check), wiring.needs_user)


def _reader(hint: Any) -> Callable[[Any], Any]:
    """Gives a JSON value as the annotated type. One that does not fit stays as it is, for the check to judge."""
    adapter = functools.cache(lambda: TypeAdapter(hint))  # built on first use, as an API has hundreds of actions

    def read(value: Any) -> Any:
        try:
            return adapter().validate_python(value)
        except (PydanticUserError, ValidationError):
            return value

    return read
