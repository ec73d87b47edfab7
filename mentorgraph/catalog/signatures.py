"""Reads the arguments and the description of an action from its function."""

import inspect
from collections.abc import Iterable, Mapping
from typing import Annotated, Any, get_args, get_origin

import docstring_parser
from pydantic import ConfigDict, Field, PydanticUserError, TypeAdapter, create_model
from pydantic.fields import FieldInfo

from mentorgraph.catalog.arguments import ModelArguments
from mentorgraph.catalog.hints import Scope
from mentorgraph.errors import DefinitionError

_CONFIG = ConfigDict(extra="forbid", allow_inf_nan=False)


def from_parameters(
    parameters: Iterable[inspect.Parameter], descriptions: Mapping[str, str], scope: Scope, where: str, *, patches: bool
) -> ModelArguments:
    """The arguments of a function, from its type hints.

    Raises:
        DefinitionError: A model could not fill in one of the parameters.
    """
    parameters = list(parameters)
    # Fields are numbered and aliased, as a parameter may be called `json` or `schema`, which BaseModel owns.
    fields: dict[str, Any] = {f"f{i}": _field(p, descriptions.get(p.name), where) for i, p in enumerate(parameters)}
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
