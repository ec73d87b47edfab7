"""Reads the arguments and the description of an action from its function."""

import inspect
from collections.abc import Iterable, Mapping
from datetime import date, datetime
from decimal import Decimal
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin
from uuid import UUID

import docstring_parser
from pydantic import ConfigDict, Field, PydanticUserError, TypeAdapter, create_model
from pydantic.fields import FieldInfo

from mentorgraph.catalog.arguments import Arguments, DeferredArguments, ModelArguments
from mentorgraph.catalog.hints import Scope
from mentorgraph.errors import DefinitionError

_SCALARS = (str, int, float, bool, NoneType)
_CONFIG = ConfigDict(extra="forbid", allow_inf_nan=False)


def from_parameters(
    parameters: Iterable[inspect.Parameter], descriptions: Mapping[str, str], scope: Scope, where: str, *, patches: bool
) -> Arguments:
    """The arguments of a function, from its type hints.

    Raises:
        DefinitionError: A model could not fill in one of the parameters.
    """
    parameters = list(parameters)
    # Fields are numbered and aliased, as a parameter may be called `json` or `schema`, which BaseModel owns.
    fields: dict[str, Any] = {f"f{i}": _field(p, descriptions.get(p.name), where) for i, p in enumerate(parameters)}
    if all(_is_plain(p.annotation) and (p.default is p.empty or type(p.default) in _SCALARS) for p in parameters):
        return DeferredArguments([p.name for p in parameters], lambda: _build(fields, parameters, {}, where, patches))
    return _build(fields, parameters, scope, where, patches)


def _is_plain(hint: Any) -> bool:
    """Whether pydantic is sure to take the type, so that building its model later can hide no mistake."""
    origin, parts = get_origin(hint), get_args(hint)
    if origin is Annotated:
        return _is_plain(parts[0]) and all(type(note) is str for note in parts[1:])
    if origin is Literal:
        return all(type(choice) in _SCALARS for choice in parts)
    if origin in (list, Union, UnionType):
        return all(map(_is_plain, parts))
    return any(hint is kind for kind in (*_SCALARS, date, datetime, Decimal, UUID))


def _build(
    fields: dict[str, Any], parameters: list[inspect.Parameter], scope: Scope, where: str, patches: bool
) -> ModelArguments:
    try:
        model = create_model("Arguments", __config__=_CONFIG, **fields)
        model.model_rebuild(_types_namespace=scope)
        return ModelArguments(model, where, patches=patches)
    except (PydanticUserError, NameError) as error:
        culprit = next((p for p in parameters if not _has_schema(p.annotation)), parameters[0])
        kind = getattr(culprit.annotation, "__name__", culprit.annotation)
        raise DefinitionError(
            f"{where}: a model cannot fill in {culprit.name!r}, as {kind} has no JSON schema. If it is a service, "
            f"pass services={{{kind}: ...}} to Mentor; otherwise use plain types, dataclasses or pydantic models."
        ) from error


def _field(parameter: inspect.Parameter, description: str | None, where: str) -> Any:
    hint, default = parameter.annotation, parameter.default
    if parameter.kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD):
        raise DefinitionError(f"{where}: a model cannot fill in {parameter}. Name each parameter.")
    if hint is parameter.empty:
        raise DefinitionError(f"{where}: {parameter.name!r} has no type hint. Add one, such as {parameter.name}: str.")
    if isinstance(default, FieldInfo):
        hint, default = Annotated[hint, default], parameter.empty
    notes = get_args(hint)[1:] if get_origin(hint) is Annotated else ()
    own = (note if isinstance(note, str) else getattr(note, "description", None) for note in notes)
    options: dict[str, Any] = {} if default is parameter.empty else {"default": default}
    return hint, Field(alias=parameter.name, description=next(filter(None, own), description), **options)


def _has_schema(hint: Any) -> bool:
    try:
        TypeAdapter(hint).json_schema()
    except (PydanticUserError, NameError):
        return False
    return True


def read_docstring(doc: str | None) -> tuple[str, dict[str, str]]:
    """A docstring's description, and those of its parameters."""
    text = inspect.cleandoc(doc or "")
    if "\n" not in text:
        return text, {}
    parsed = docstring_parser.parse(text)
    return parsed.description or "", {param.arg_name: param.description or "" for param in parsed.params}
