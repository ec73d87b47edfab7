"""An action's arguments: the schema that a model sees, and their validation."""

import copy
import functools
import json
import logging
from collections.abc import Callable, Collection, Iterable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Protocol

from pydantic import BaseModel, ValidationError

from mentorgraph.catalog.schemas import outline, validator_for
from mentorgraph.catalog.shown import input_name, show, show_fields
from mentorgraph.catalog.slips import as_meant
from mentorgraph.errors import DefinitionError
from mentorgraph.text import storable

log = logging.getLogger("mentorgraph")

Json = dict[str, Any]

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
    """One call's arguments, in each form that they take.

    Attributes:
        source: As they were given, less a model's slips.
        shown: As a person is shown them.
        values: As the action receives them.
        dumped: As pydantic serialises them, which is how confirmations stored by 0.1 show them.
    """

    source: Json
    shown: Json
    values: dict[str, Any]
    dumped: Json | None = None


class Arguments(Protocol):
    """The arguments that an action takes."""

    @property
    def schema(self) -> Json:
        """The JSON Schema that a model is offered."""

    def validate(self, given: Json) -> Validated:
        """Check one call's arguments.

        Raises:
            BadArguments: They do not fit.
        """


class ModelArguments:
    """Arguments that a pydantic model validates.

    Args:
        model: Its fields are the arguments.
        where: The action, for error messages.
        patches: Whether the action applies only the given fields of the models that it takes.

    Raises:
        DefinitionError: The model holds a type that a confirmation could not show.
    """

    def __init__(self, model: type[BaseModel], where: str, *, patches: bool = False) -> None:
        self._model, self._patches = model, patches
        self._full_schema = model.model_json_schema()
        fields = model.model_fields.items()
        self.input_names = {field: input_name(field, info, model.model_config) for field, info in fields}
        self.schema: Json = outline(self._full_schema)
        _refuse_what_cannot_be_shown(model, where)

    def validate(self, given: Json) -> Validated:
        return _forgiving(self._validate, given, self._full_schema)

    def _validate(self, given: Json) -> Validated:
        text = as_json(given)
        _refuse_unknown(given.keys() - self.schema["properties"].keys())
        try:
            parsed = self._model.model_validate_json(text)
            shown = storable(show_fields(parsed, self._patches))
        except ValidationError as error:
            raise BadArguments(_listed(_problem(e["loc"], e["msg"]) for e in error.errors())) from None
        except Exception:
            log.exception("A validator of an action's arguments raised an exception.")
            raise BadArguments("the values could not be validated") from None
        values = {name: getattr(parsed, field) for field, name in self.input_names.items()}
        return Validated(json.loads(text), shown, values, _dumped(parsed, given))


class DeferredArguments:
    """Arguments whose model is built on first use, as pydantic takes a millisecond for each, and an app has many."""

    def __init__(self, names: Collection[str], build: Callable[[], ModelArguments]) -> None:
        self.names, self._built = names, functools.cache(build)

    @property
    def schema(self) -> Json:
        return self._built().schema

    def validate(self, given: Json) -> Validated:
        return self._built().validate(given)


class SchemaArguments:
    """Values that only a JSON Schema describes, as an MCP tool's are.

    Args:
        schema: The JSON Schema of an object.
        hidden: Names that are injected, and so are neither offered nor accepted.
        forgiving: Whether a model's common slips are read as they were meant.

    Raises:
        DefinitionError: The schema is not valid.
    """

    def __init__(self, schema: Json, *, hidden: Collection[str] = (), forgiving: bool = False) -> None:
        self.schema: Json = {"type": "object", "properties": {}, **schema}
        if hidden:
            self.schema["properties"] = {n: of for n, of in self.schema["properties"].items() if n not in hidden}
            if "required" in schema:
                self.schema["required"] = [name for name in schema["required"] if name not in hidden]
        self._validator = validator_for(self.schema)
        self._hidden, self._forgiving = set(hidden), forgiving

    def validate(self, given: Json) -> Validated:
        return _forgiving(self._validate, given, self.schema) if self._forgiving else self._validate(given)

    def _validate(self, given: Json) -> Validated:
        values = json.loads(as_json(given))
        _refuse_unknown([name for name in self._hidden if name in values])
        try:
            problems = [_problem(e.absolute_path, e.message) for e in self._validator.iter_errors(values)]
        except Exception:
            log.exception("The JSON Schema of an action's arguments could not be applied.")
            raise BadArguments("the values could not be validated") from None
        if problems:
            raise BadArguments(_listed(problems))
        described = self.schema["properties"].items()
        defaults = {
            name: of["default"] for name, of in described if isinstance(of, dict) and of.get("default") is not None
        }
        shown = storable({**values, **{name: value for name, value in defaults.items() if name not in values}})
        return Validated(values, shown, {**copy.deepcopy(shown), **copy.deepcopy(values)})


def names_of(arguments: Arguments) -> Collection[str]:
    """The arguments' names, without building a model just for them."""
    return arguments.names if isinstance(arguments, DeferredArguments) else arguments.schema["properties"]


def same_arguments(shown: Json, validated: Validated) -> bool:
    """Whether validating a stored call's source again gave what was shown of it, by this version or by 0.1."""
    return shown == validated.shown or _unordered(shown) == _unordered(validated.dumped)


def _unordered(value: Any) -> Any:
    """Pydantic serialises a set as a list, whose order differs between processes."""
    if isinstance(value, dict):
        return {key: _unordered(value[key]) for key in sorted(value)}
    return sorted(map(_unordered, value), key=repr) if isinstance(value, list) else value


def _dumped(parsed: BaseModel, given: Json) -> Json | None:
    try:
        dumped = storable(parsed.model_dump(mode="json", by_alias=True, warnings=False))
        return {name: value for name, value in dumped.items() if value is not None or name in given}
    except Exception:  # 0.1 refused such a call, and so stored no confirmation of it.
        return None


def _forgiving(validate: Callable[[Json], Validated], given: Json, schema: Json) -> Validated:
    """Values that fit as they are given are never read in another way."""
    try:
        return validate(given)
    except BadArguments:
        plain = json.loads(as_json(given))
        with suppress(RecursionError):
            if (meant := as_meant(plain, schema, schema)) != plain:
                return validate(meant)
        raise


def _refuse_unknown(names: Collection[object]) -> None:
    if names:
        raise BadArguments(_listed(f"{name}: no such argument" for name in sorted(map(str, names))))


def _refuse_what_cannot_be_shown(model: type[BaseModel], where: str) -> None:
    """A person must see the very values that will run."""
    described = repr(model.__pydantic_core_schema__)
    for sign, (what, fix) in _CANNOT_BE_SHOWN.items():
        if sign in described:
            raise DefinitionError(f"{where}: its arguments hold {what}, which a confirmation could not show. {fix}")


def as_json(given: Json) -> str:
    """Arguments as JSON text.

    Raises:
        BadArguments: They have no JSON form.
    """
    try:
        # An edit from Python may hold dates, decimals and models.
        return json.dumps(given, allow_nan=False, ensure_ascii=False, default=show).encode().decode()
    except (TypeError, ValueError, RecursionError):
        raise BadArguments("the values must be plain JSON") from None


def _problem(path: Iterable[object], message: str) -> str:
    place = ".".join(map(str, path))
    return f"{place}: {message:.200}" if place else f"{message:.200}"


def _listed(problems: Iterable[str]) -> str:
    return "; ".join(list(problems)[:_MAX_PROBLEMS])
