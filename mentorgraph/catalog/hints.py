"""Reads type hints, wherever their types were defined."""

import dataclasses
import inspect
import sys
from collections import ChainMap
from collections.abc import Callable, Iterator, Mapping
from types import FrameType, SimpleNamespace
from typing import Annotated, Any, get_args, get_origin, get_type_hints

from pydantic import BaseModel

from mentorgraph.errors import DefinitionError

Scope = Mapping[str, Any]


def enclosing_scope(*definitions: object) -> Scope:
    """The local names around a definition, which string annotations need and which are gone by build time."""
    places = [f"{getattr(definition, '__qualname__', '')}." for definition in definitions]
    scope: dict[str, Any] = {}
    if any("<locals>" in place for place in places):
        for frame in callers():
            if any(place.startswith(f"{frame.f_code.co_qualname}.") for place in places):
                scope = {**frame.f_locals, **scope}
    return scope


def callers() -> Iterator[FrameType]:
    """The frames of the running code, innermost first."""
    frame = inspect.currentframe()
    while frame := frame and frame.f_back:
        yield frame


def parameters(function: Callable[..., Any], scope: Scope, fallback: Scope, where: str) -> list[inspect.Parameter]:
    """The parameters of a function or constructor, with their annotations evaluated.

    A name is looked up in `scope`, then in the function's module, and last in `fallback`.

    Raises:
        DefinitionError: An annotation names something that cannot be found.
    """
    try:
        signature = inspect.signature(function)
    except ValueError:  # built-in types have none
        return []
    resolved = []
    for parameter in signature.parameters.values():
        try:
            resolved.append(parameter.replace(annotation=evaluate(parameter.annotation, function, scope, fallback)))
        except Exception as error:
            raise DefinitionError(
                f"{where}: cannot read the type of {parameter.name!r} ({error}). "
                "Define or import the type before it is used, and not under TYPE_CHECKING."
            ) from error
    return resolved


def return_hint(function: Callable[..., Any], scope: Scope) -> Any:
    """A function's return annotation, or `Any` if that names a type which is imported only for type checkers."""
    try:
        return evaluate(inspect.signature(function).return_annotation, function, scope, {})
    except Exception:
        return Any


def evaluate(hint: Any, function: Callable[..., Any], scope: Scope, fallback: Scope) -> Any:
    """One of a function's annotations, with the names in its strings looked up."""
    if isinstance(hint, type):
        return hint
    source = inspect.unwrap(inspect.getattr_static(function, "__init__") if inspect.isclass(function) else function)
    module = sys.modules.get(getattr(function, "__module__", ""))
    module_names = getattr(source, "__globals__", vars(module) if module else {})
    names = ChainMap[str, Any](dict(scope), module_names, dict(fallback))
    holder = SimpleNamespace(__annotations__={"hint": hint})
    return get_type_hints(holder, module_names, names, include_extras=True)["hint"]


def without_notes(hint: Any) -> Any:
    """The type itself, without `Annotated` or a `type` alias around it."""
    if get_origin(hint) is Annotated:
        return without_notes(get_args(hint)[0])
    return without_notes(hint.__value__) if is_alias(hint) else hint


def nested_hints(hint: Any, *, fields: bool = False) -> list[Any]:
    """A hint, and each type and `Annotated` note in it. With `fields`, also those in its models and dataclasses."""
    found, seen = [hint], {id(hint)}
    for part in found:
        inner = [part.__value__] if is_alias(part) else list(get_args(part))
        if fields and isinstance(part, type) and issubclass(part, BaseModel):
            inner += [item for info in part.model_fields.values() for item in (info.annotation, *info.metadata)]
        elif fields and isinstance(part, type) and dataclasses.is_dataclass(part):
            inner += [field.type for field in dataclasses.fields(part)]
        found += [item for item in inner if id(item) not in seen]
        seen.update(map(id, inner))
    return found


def class_names(cls: type) -> frozenset[str]:
    """A class and its bases as "package.Class", by which to know another library's type without importing it."""
    return frozenset(f"{str(base.__module__).partition('.')[0]}.{base.__name__}" for base in cls.__mro__)


def is_alias(hint: Any) -> bool:
    """Whether a `type` statement made it."""
    return type(hint).__name__ == "TypeAliasType"
