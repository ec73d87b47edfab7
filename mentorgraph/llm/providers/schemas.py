"""Rewrites a JSON Schema in the forms that providers take.

A schema may become looser on the way, as the gate checks arguments against the original. One that every provider
already takes comes out the same, key for key.
"""

import json
import re
from collections.abc import Callable
from typing import Any

Json = dict[str, Any]

_MAPS = {"properties", "patternProperties", "$defs", "definitions"}
_NESTED = {"items", "prefixItems", "additionalProperties", "anyOf", "oneOf", "allOf", "not", "if", "then", "else"}
_COMBINATORS = ("allOf", "anyOf", "oneOf")
_NOT_AT_THE_TOP = {*_COMBINATORS, "not", "enum", "const"}


def portable(schema: Json) -> Json:
    """An object's schema, without the constructs that some providers refuse."""
    return rewritten(as_one_object(schema), lambda part: _with_plain_pattern(_with_items(part)))


def rewritten(schema: Json, change: Callable[[Json], Json]) -> Json:
    """The schema, with `change` applied to it and to each schema inside it."""

    def each(part: Any) -> Any:
        if isinstance(part, list):
            return [each(item) for item in part]
        return rewritten(part, change) if isinstance(part, dict) else part

    copy = dict(schema)
    for keyword in schema.keys() & _MAPS:
        copy[keyword] = {name: each(inner) for name, inner in schema[keyword].items()}
    for keyword in schema.keys() & _NESTED:
        copy[keyword] = each(schema[keyword])
    return change(copy)


def as_one_object(schema: Json) -> Json:
    """The schema with plain properties at its top, where providers refuse a union or a reference."""
    if schema.keys().isdisjoint({*_NOT_AT_THE_TOP, "$ref"}):
        return schema
    properties, required = _members(schema, schema, ())
    rest = {keyword: value for keyword, value in resolved(schema, schema).items() if keyword not in _NOT_AT_THE_TOP}
    merged = {name: shapes[0] if len(shapes) == 1 else {"anyOf": shapes} for name, shapes in properties.items()}
    flat = {**rest, "type": "object", "properties": merged, "required": [name for name in merged if name in required]}
    options = [_members(option, schema, ()) for keyword in ("anyOf", "oneOf") for option in schema.get(keyword, ())]
    sets = [f"({', '.join(names or sorted(needed))})" for names, needed in options if names or needed]
    return noted(flat, f"Give the arguments of one of these: {' or '.join(sets)}.") if sets else flat


def resolved(part: Any, root: Json) -> Json:
    """A part of a schema, with what its own `$ref` points at written out. References further in stay."""
    if not isinstance(part, dict):
        return {}
    if not str(part.get("$ref")).startswith("#"):
        return part
    target: Any = root
    for step in part["$ref"].split("/")[1:]:
        target = target.get(step.replace("~1", "/").replace("~0", "~")) if isinstance(target, dict) else None
    return {keyword: value for keyword, value in {**(target or {}), **part}.items() if keyword != "$ref"}


def is_fully_described(schema: Json) -> bool:
    """Whether each object lists its properties, and each array its items. A grammar allows nothing else in them."""
    if schema.get("type") == "object":
        return bool(schema.get("properties")) and all(map(is_fully_described, schema["properties"].values()))
    return is_fully_described(schema.get("items") or {}) if schema.get("type") == "array" else "type" in schema


def noted(part: Json, note: str) -> Json:
    """The schema with a sentence added to its description."""
    return {**part, "description": f"{part.get('description', '')} {note}".strip()}


def _members(part: Any, root: Json, above: tuple[str, ...]) -> tuple[dict[str, list[Any]], set[str]]:
    """The shapes that each property has in the branches of an object's schema, and the names that all require."""
    reference = part.get("$ref") if isinstance(part, dict) else None
    if reference in above:
        return {}, set()
    part, above = resolved(part, root), (*above, reference) if reference else above
    properties = {name: [shape] for name, shape in part.get("properties", {}).items()}
    required = set(part.get("required", ()))
    for keyword in _COMBINATORS:
        branches = [_members(branch, root, above) for branch in part.get(keyword, ())]
        for found, _ in branches:
            for name, shapes in found.items():
                known = properties.setdefault(name, [])
                known += [shape for shape in shapes if shape not in known]
        if needed := [names for _, names in branches]:
            required |= set.union(*needed) if keyword == "allOf" else set.intersection(*needed)
    return properties, required


def _with_items(part: Json) -> Json:
    """OpenAI refuses an array without `items`, which is how a tuple is written."""
    kinds = part.get("type", ())
    if "array" not in kinds or isinstance(part.get("items"), dict):
        return part
    places = part["items"] if isinstance(part.get("items"), list) else part.get("prefixItems", [])
    shapes = list({json.dumps(shape, sort_keys=True): shape for shape in places}.values())
    if len(shapes) > 1:
        return {**part, "prefixItems": places, "items": {"anyOf": shapes}}
    return {**{key: value for key, value in part.items() if key != "prefixItems"}, "items": shapes[0] if shapes else {}}


def _with_plain_pattern(part: Json) -> Json:
    r"""Providers refuse a pattern that Python cannot read, such as one with `\p{L}`, so it becomes a description."""
    try:
        re.compile(part.get("pattern", ""))
    except re.error:
        return noted({key: value for key, value in part.items() if key != "pattern"}, f"Must match {part['pattern']}")
    return part
