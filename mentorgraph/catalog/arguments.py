"""An action's arguments: the schema that a model sees, and their validation."""

import copy
import inspect
import json
import logging
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Annotated, Any, Protocol, get_args, get_origin

from langchain_core.utils.json_schema import dereference_refs
from pydantic import BaseModel, ConfigDict, Field, PydanticUserError, TypeAdapter, ValidationError, create_model
from pydantic.fields import FieldInfo
from pydantic_core import to_jsonable_python

from mentorgraph.catalog.hints import Scope
from mentorgraph.errors import DefinitionError
from mentorgraph.text import storable

log = logging.getLogger("mentorgraph")

Json = dict[str, Any]

_CONFIG = ConfigDict(extra="forbid", allow_inf_nan=False)
_MAX_PROBLEMS = 10
_CANNOT_BE_SHOWN = {
    "'type': 'generator'": ("an Iterable or a Generator", "Use a list."),
    "'serialization_exclude': True": ("a field with exclude=True", "Use a model without it."),
    "_serialize_secret": ("a secret type", "Whatever a model writes is in the transcript, so use str, or a service."),
}


class BadArguments(Exception):
    """Says which values do not fit a schema, in words fit for a model or a user."""


@dataclass(frozen=True)
class Validated:
    """The same arguments as they were given, as a person is shown them, and as the action receives them."""

    source: Json
    shown: Json
    values: dict[str, Any]


class Arguments(Protocol):
    @property
    def schema(self) -> Json: ...

    def validate(self, given: Json) -> Validated: ...


class ModelArguments:
    """Arguments that a pydantic model validates."""

    def __init__(self, model: type[BaseModel], where: str) -> None:
        self._model = model
        self._names = {field: info.alias or field for field, info in model.model_fields.items()}
        schema = model.model_json_schema()
        if "$defs" in schema:
            schema = dereference_refs(schema)
        outline = {key: schema[key] for key in ("type", "properties", "required") if key in schema}
        outline["properties"] = {name: _plain_if_optional(of) for name, of in outline["properties"].items()}
        self.schema: Json = without(outline, "title")
        _refuse_what_cannot_be_shown(model, where)

    def validate(self, given: Json) -> Validated:
        text = _as_json(given)
        if unknown := given.keys() - self.schema["properties"].keys():
            raise BadArguments(_listed(f"{name}: no such argument" for name in sorted(map(str, unknown))))
        try:
            parsed = self._model.model_validate_json(text)
            dumped = storable(parsed.model_dump(mode="json", by_alias=True))
        except ValidationError as error:
            raise BadArguments(_listed(_problem(e["loc"], e["msg"]) for e in error.errors())) from None
        except Exception:
            log.exception("A validator of an action's arguments raised an exception.")
            raise BadArguments("the values could not be validated") from None
        shown = {name: value for name, value in dumped.items() if value is not None or name in given}
        values = {name: getattr(parsed, field) for field, name in self._names.items()}
        return Validated(json.loads(text), shown, values)


class SchemaArguments:
    """Values that only a JSON Schema describes, as an MCP tool's are."""

    def __init__(self, schema: Json) -> None:
        import jsonschema
        import referencing

        self.schema: Json = {"type": "object", "properties": {}, **schema}
        kind = jsonschema.validators.validator_for(self.schema)
        try:
            kind.check_schema(self.schema)
        except jsonschema.SchemaError as error:
            raise DefinitionError(f"Not a valid JSON Schema: {error.message}") from None
        # An empty registry, so that a $ref is never fetched from the network.
        self._validator = kind(self.schema, registry=referencing.Registry())

    def validate(self, given: Json) -> Validated:
        text = _as_json(given)
        values = json.loads(text)
        if problems := [_problem(e.absolute_path, e.message) for e in self._validator.iter_errors(values)]:
            raise BadArguments(_listed(problems))
        described = self.schema["properties"].items()
        defaults = {
            name: of["default"] for name, of in described if isinstance(of, dict) and of.get("default") is not None
        }
        shown = storable({**values, **{name: value for name, value in defaults.items() if name not in values}})
        return Validated(values, shown, copy.deepcopy(shown))


def from_parameters(
    parameters: Iterable[inspect.Parameter], descriptions: Mapping[str, str], scope: Scope, where: str
) -> ModelArguments:
    """The arguments of a function, from its type hints."""
    parameters = list(parameters)
    # Fields are numbered and aliased, as a parameter may be called `json` or `schema`, which BaseModel owns.
    fields: dict[str, Any] = {f"f{i}": _field(p, descriptions.get(p.name), where) for i, p in enumerate(parameters)}
    try:
        model = create_model("Arguments", __config__=_CONFIG, **fields)
        model.model_rebuild(_types_namespace=scope)
        return ModelArguments(model, where)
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


def _plain_if_optional(schema: Json) -> Json:
    """`X | None = None` as just `X`, which may be left out. Some servers hide what is inside `anyOf` from the model."""
    options = schema.get("anyOf", [])
    if len(options) != 2 or options[1] != {"type": "null"} or schema.get("default", ...) is not None:
        return schema
    return {**options[0], **{key: value for key, value in schema.items() if key not in ("anyOf", "default")}}


def _refuse_what_cannot_be_shown(model: type[BaseModel], where: str) -> None:
    """A person must see the very values that will run."""
    described = repr(model.__pydantic_core_schema__)
    for sign, (what, fix) in _CANNOT_BE_SHOWN.items():
        if sign in described:
            raise DefinitionError(f"{where}: its arguments hold {what}, which a confirmation could not show. {fix}")


def _has_schema(hint: Any) -> bool:
    try:
        TypeAdapter(hint).json_schema()
    except (PydanticUserError, NameError):
        return False
    return True


def without(schema: Any, *keywords: str) -> Any:
    """A JSON Schema less some keywords. A property that happens to share such a name stays."""
    if isinstance(schema, list):
        return [without(item, *keywords) for item in schema]
    if not isinstance(schema, dict):
        return schema
    kept = {}
    for key, value in schema.items():
        if key in ("properties", "$defs"):
            kept[key] = {name: without(inner, *keywords) for name, inner in value.items()}
        elif key not in keywords:
            kept[key] = value if key in ("default", "const", "enum", "examples") else without(value, *keywords)
    return kept


def _as_json(given: Json) -> str:
    try:
        # An edit from Python may hold dates, decimals and models.
        return json.dumps(given, allow_nan=False, ensure_ascii=False, default=to_jsonable_python).encode().decode()
    except (TypeError, ValueError, RecursionError):
        raise BadArguments("the values must be plain JSON") from None


def _problem(path: Iterable[object], message: str) -> str:
    place = ".".join(map(str, path))
    return f"{place}: {message:.200}" if place else f"{message:.200}"


def _listed(problems: Iterable[str]) -> str:
    return "; ".join(list(problems)[:_MAX_PROBLEMS])
