"""JSON Schemas: the outline that a model is offered, and a validator for those that come from outside."""

import graphlib
import json
import re
from collections.abc import Iterator
from typing import Any

from langchain_core.utils.json_schema import dereference_refs

from mentorgraph.errors import DefinitionError

_REFERENCE = re.compile(r'"\$ref": "#/\$defs/([^"]+)"')


def outline(schema: dict[str, Any]) -> dict[str, Any]:
    """A pydantic model's schema, with no more than a model needs. Only a recursive one keeps its references."""
    definitions = schema.get("$defs", {})
    keywords = ["type", "properties", "required"]
    if _is_recursive(definitions):
        schema = {**schema, **definitions.get(schema.get("$ref", "").rpartition("/")[2], {})}
        keywords.append("$defs")
    elif definitions:
        schema = dereference_refs(schema)
    kept = {key: schema[key] for key in keywords if key in schema}
    kept["properties"] = {name: _plain_if_optional(of) for name, of in kept["properties"].items()}
    return dict(without(kept, "title"))


def _is_recursive(definitions: dict[str, Any]) -> bool:
    uses = {name: _REFERENCE.findall(json.dumps(schema, default=repr)) for name, schema in definitions.items()}
    try:
        graphlib.TopologicalSorter(uses).prepare()
    except graphlib.CycleError:
        return True
    return False


def _plain_if_optional(schema: dict[str, Any]) -> dict[str, Any]:
    """`X | None = None` as just `X`, which may be left out. Some servers hide what is inside `anyOf` from the model."""
    options = schema.get("anyOf", [])
    if len(options) != 2 or options[1] != {"type": "null"} or schema.get("default", ...) is not None:
        return schema
    return {**options[0], **{key: value for key, value in schema.items() if key not in ("anyOf", "default")}}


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


def validator_for(schema: dict[str, Any]) -> Any:
    """A validator that never fetches a reference from the network, and reads patterns with Unicode classes.

    Raises:
        DefinitionError: The schema is not valid.
    """
    import jsonschema
    import referencing
    import regex

    def pattern(validator: Any, wanted: str, value: Any, _: Any) -> Iterator[jsonschema.ValidationError]:
        if isinstance(value, str) and not regex.search(wanted, value):
            yield jsonschema.ValidationError(f"{value!r} does not match {wanted!r}")

    formats = jsonschema.FormatChecker(formats=())
    formats.checks("regex", raises=regex.error)(lambda text: not isinstance(text, str) or bool(regex.compile(text)))
    kind: Any = jsonschema.validators.validator_for(schema)
    try:
        kind.check_schema(schema, format_checker=formats)
    except jsonschema.SchemaError as error:
        raise DefinitionError(f"Not a valid JSON Schema: {error.message}") from None
    extend: Any = jsonschema.validators.extend
    return extend(kind, {"pattern": pattern})(schema, registry=referencing.Registry())
