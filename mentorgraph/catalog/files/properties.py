"""The format's own way to describe an answer, and the JSON Schema that it means."""

from collections import Counter
from typing import Annotated, Any, ClassVar, Self

from pydantic import (
    AfterValidator,
    AliasChoices,
    BeforeValidator,
    Field,
    FiniteFloat,
    TypeAdapter,
    ValidationError,
    model_validator,
)

from mentorgraph.catalog.arguments import Json
from mentorgraph.catalog.files.fields import Flag, Section, Text, by_name, one_of
from mentorgraph.errors import suggest

_TYPES = ("string", "integer", "number", "float", "boolean", "array", "object")
_SCALARS: dict[str, TypeAdapter[Any]] = {
    "string": TypeAdapter(str),
    "integer": TypeAdapter(int),
    "number": TypeAdapter(FiniteFloat),
    "boolean": TypeAdapter(bool),
}


def _json_type(word: str) -> str:
    if not (kind := one_of(word, _TYPES)):
        raise ValueError(f"{word!r:.60} is not a type. {suggest(word[:60], _TYPES)}")
    return "number" if kind == "float" else kind


def _object_type(word: str) -> str:
    if not one_of(word, ["object"]):
        raise ValueError("an answer is always an object. Put this value under properties.")
    return word


def _named_once(properties: list["Property"]) -> list["Property"]:
    for name, count in Counter(entry.name for entry in properties).items():
        if not name:
            raise ValueError("a property in a list needs a name. Add name: to each.")
        if count > 1:
            raise ValueError(f"the property {name!r:.60} is listed twice. Keep one of them.")
    return properties


class Property(Section):
    """One value in an answer."""

    name: str = ""
    type: Annotated[str, AfterValidator(_json_type)] = Field(
        "", validation_alias=AliasChoices("type", "kind"), examples=list(_TYPES)
    )
    description: Text = ""
    required: Flag = False
    enum: list[Any] = Field([], validation_alias=AliasChoices("enum", "enumValues", "enum_values"))
    """The only values allowed."""
    default: Any = None
    example: Any = None
    items: "Items | None" = None
    """What an array holds."""
    properties: "Properties" = Field([])
    """What an object holds."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        self.type = self.type or ("object" if self.properties else "array" if self.items else "")
        if not self.type:
            raise ValueError(f"has no type. Add type: with one of {', '.join(_TYPES)}.")
        if (self.properties and self.type != "object") or (self.items and self.type != "array"):
            raise ValueError("only an object has properties, and only an array has items. Change the type.")
        self.enum = [self.typed(value) for value in self.enum]
        self.default, self.example = self.typed(self.default), self.typed(self.example)
        return self

    def typed(self, value: Any) -> Any:
        """A value that was read as text, in this property's type."""
        if value is None:
            return None
        if self.type == "array" and isinstance(value, list):
            return [self.items.typed(item) for item in value] if self.items else value
        if self.type == "object" and isinstance(value, dict):
            return _typed_object(value, self.properties)
        try:
            return _SCALARS[self.type].validate_python(value)
        except (KeyError, ValidationError):
            raise ValueError(f"{value!r:.60} is not of the type {self.type}. Change one of them.") from None

    def json_schema(self, strict: bool) -> Json:
        schema = _object(self.properties, strict) if self.properties else {"type": self.type}
        details = {
            "description": self.description or None,
            "enum": self.enum or None,
            "default": self.default,
            "examples": None if self.example is None else [self.example],
            "items": self.items and self.items.json_schema(strict),
        }
        return schema | {keyword: value for keyword, value in details.items() if value is not None}


Items = Annotated[
    Property,
    BeforeValidator(
        lambda given: {"type": given} if isinstance(given, str) else given, json_schema_input_type=Property | str
    ),
]
Properties = Annotated[
    list[Property],
    BeforeValidator(
        lambda given: by_name(given, "type"), json_schema_input_type=list[Property] | dict[str, Property | str]
    ),
    AfterValidator(_named_once),
]
Property.model_rebuild()


class OutputSchema(Section):
    """The shape of the agent's answer, which is then JSON."""

    about_unknown_keys: ClassVar[str] = "This is not JSON Schema: put required: true on each property that needs it."

    name: Text = ""
    type: Annotated[str, AfterValidator(_object_type)] = Field(
        "object", validation_alias=AliasChoices("type", "kind"), examples=["object"]
    )
    description: Text = ""
    properties: Properties
    strict: Flag = False
    """Refuse an answer with properties that are not listed."""
    examples: list[dict[str, Any]] = Field([])

    @model_validator(mode="after")
    def _check(self) -> Self:
        self.examples = [_typed_object(example, self.properties) for example in self.examples]
        return self

    def json_schema(self) -> Json:
        details = {"title": self.name, "description": self.description, "examples": self.examples}
        return _object(self.properties, self.strict) | {keyword: value for keyword, value in details.items() if value}


def _object(properties: list[Property], strict: bool) -> Json:
    schema: Json = {"type": "object", "properties": {entry.name: entry.json_schema(strict) for entry in properties}}
    if required := [entry.name for entry in properties if entry.required]:
        schema["required"] = required
    return schema | ({"additionalProperties": False} if strict else {})


def _typed_object(value: Json, properties: list[Property]) -> Json:
    known = {entry.name: entry for entry in properties} if value else {}
    return {name: known[name].typed(inner) if name in known else inner for name, inner in value.items()}
