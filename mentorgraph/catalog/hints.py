"""Reads a function's parameters, wherever their types were defined."""

import inspect
import sys
from collections import ChainMap
from collections.abc import Callable, Iterator, Mapping
from types import FrameType, SimpleNamespace
from typing import Any, get_type_hints

from mentorgraph.errors import DefinitionError

Scope = Mapping[str, Any]


def enclosing_scope(*definitions: object) -> Scope:
    """The local names around a definition, which string annotations need and which are gone by build time."""
    places = [f"{getattr(definition, '__qualname__', '')}." for definition in definitions]
    scope: dict[str, Any] = {}
    if any("<locals>" in place for place in places):
        for frame in _callers():
            if any(place.startswith(f"{frame.f_code.co_qualname}.") for place in places):
                scope = {**frame.f_locals, **scope}
    return scope


def _callers() -> Iterator[FrameType]:
    frame = inspect.currentframe()
    while frame := frame and frame.f_back:
        yield frame


def parameters(function: Callable[..., Any], scope: Scope, fallback: Scope, where: str) -> list[inspect.Parameter]:
    """The parameters of a function or constructor, with their annotations evaluated.

    A name is looked up in `scope`, then in the function's module, and last in `fallback`.
    """
    source = inspect.unwrap(inspect.getattr_static(function, "__init__") if inspect.isclass(function) else function)
    module = sys.modules.get(getattr(function, "__module__", ""))
    module_names = getattr(source, "__globals__", vars(module) if module else {})
    names = ChainMap[str, Any](dict(scope), module_names, dict(fallback))
    try:
        signature = inspect.signature(function)
    except ValueError:  # built-in types have none
        return []
    resolved = []
    for parameter in signature.parameters.values():
        if parameter.annotation is not parameter.empty and not isinstance(parameter.annotation, type):
            holder = SimpleNamespace(__annotations__={"hint": parameter.annotation})
            try:
                hint = get_type_hints(holder, module_names, names, include_extras=True)["hint"]
            except Exception as error:
                raise DefinitionError(
                    f"{where}: cannot read the type of {parameter.name!r} ({error}). "
                    "Define or import the type before it is used, and not under TYPE_CHECKING."
                ) from error
            parameter = parameter.replace(annotation=hint)
        resolved.append(parameter)
    return resolved
