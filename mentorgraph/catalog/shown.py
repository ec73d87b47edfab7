"""Validated arguments as a person is shown them.

They are read from the values themselves, as a model's own serializers may round, mask or rename what will run.
"""

import dataclasses
import functools
import inspect
import json
import math
from collections import deque
from collections.abc import Mapping, Set
from enum import Enum
from types import CodeType
from typing import Any

from pydantic import AliasChoices, BaseModel, RootModel
from pydantic.fields import FieldInfo
from pydantic_core import to_jsonable_python


def input_name(field: str, info: FieldInfo | None, config: Mapping[str, Any]) -> str:
    """The name under which a field is given."""
    alias = info.validation_alias if info and config.get("validate_by_alias", True) else None
    choices = alias.choices if isinstance(alias, AliasChoices) else [alias]
    return next((choice for choice in choices if isinstance(choice, str)), field)


def show_fields(model: BaseModel, patches: bool, *, with_defaults: bool = True) -> dict[str, Any]:
    """A model's fields by their input names. One that was left out is never shown as null, which may mean "clear"."""
    shown = {}
    for field, info in type(model).model_fields.items():
        value, is_given = getattr(model, field), field in model.model_fields_set
        if not is_given and (value is None or not with_defaults):
            continue
        name = input_name(field, info, model.model_config)
        try:
            shown[name] = show(value, patches)
        except ValueError:  # Only its own serializer knows this type.
            if is_given or not _is_placeholder(value):
                shown[name] = model.model_dump(mode="json", by_alias=False, include={field})[field]
    return {**shown, **show(model.model_extra or {}, patches)}


def show(value: Any, patches: bool = False) -> Any:
    """One value as plain JSON.

    Args:
        value: A validated value.
        patches: Whether each model in it is a partial update, whatever its shape.

    Raises:
        ValueError: It has no JSON form of its own.
    """
    inner = functools.partial(show, patches=patches)
    if isinstance(value, Enum):
        return inner(value.value)
    if isinstance(value, RootModel):
        return inner(value.root)
    if isinstance(value, BaseModel):
        return show_fields(value, patches, with_defaults=not (patches or _is_patch(type(value))))
    if dataclasses.is_dataclass(value):
        infos, config = getattr(value, "__pydantic_fields__", {}), getattr(value, "__pydantic_config__", {})
        fields = ((field.name, getattr(value, field.name)) for field in dataclasses.fields(value))
        return {input_name(name, infos.get(name), config): inner(v) for name, v in fields if not _is_placeholder(v)}
    if isinstance(value, Mapping):
        return {_key(show(key)): inner(item) for key, item in value.items()}
    if isinstance(value, Set):  # sorted, as a set's order differs between processes
        return sorted(map(inner, value), key=lambda item: (0, item) if type(item) is int else (1, repr(item)))
    if isinstance(value, list | tuple | deque):
        return [inner(item) for item in value]
    if isinstance(value, float) and not math.isfinite(value):
        return json.dumps(value)
    return to_jsonable_python(value)


def applies_patches(function: Any) -> bool:
    """Whether a function's own code asks which fields were given. To it, a default and the same value given differ."""
    parts = [getattr(inspect.unwrap(function), "__code__", None)]
    for part in parts:
        if isinstance(part, CodeType | tuple):
            parts += part if isinstance(part, tuple) else [*part.co_names, *part.co_consts]
    return any(isinstance(part, str) and part in ("exclude_unset", "model_fields_set") for part in parts)


def _is_patch(model: type[BaseModel]) -> bool:
    """Whether it has the shape of a partial update, whose defaults are not applied and so must not be shown."""
    fields = model.model_fields.values()
    return not any(info.is_required() for info in fields) and any(info.default is None for info in fields)


def _is_placeholder(value: Any) -> bool:
    """Whether it is a default that stands for "not given", such as `UNSET = object()` or pydantic's `MISSING`."""
    return type(value) is object or type(value).__name__.lower() == "sentinel"


def _key(key: Any) -> str:
    return key if isinstance(key, str) else json.dumps(key, ensure_ascii=False)
