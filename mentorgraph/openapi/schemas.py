"""Rewrites OpenAPI's schemas as plain JSON Schema with no references, holding only what a request may carry.

The result is never stricter than the original. What it leaves out, the app still checks for itself.
"""

import json
import re
from collections import deque
from typing import Any

from mentorgraph.catalog.arguments import Json
from mentorgraph.openapi.document import Document, Unsupported

_MAX_NODES = 500
_MAX_REPEATS = 2
_MAX_DESCRIPTION_CHARS = 500
_TYPES = ("string", "number", "integer", "boolean", "array", "object", "null")
_BOUNDS = ("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum")
_COUNTS = ("minLength", "maxLength", "minItems", "maxItems")


class Schemas:
    def __init__(self, document: Document) -> None:
        self._document = document
        self._referred: dict[str, Json] = {}

    def expand(self, schema: Any, *, mention_defaults: bool) -> Json:
        """The whole schema. Outer fields come first, so that a huge or recursive one loses only its depths."""
        root: Json = {}
        queue: deque[tuple[Json, Any, tuple[int, ...]]] = deque([(root, schema, ())])
        nodes = 0
        while queue:
            target, source, ancestors = queue.popleft()
            flat = self.flatten(source)
            target.update(_plain_keywords(flat, mention_defaults))
            # Wherever a component is used, it has the same `properties` object, by which recursion is noticed.
            identity = id(flat.get("properties") or flat.get("anyOf") or flat.get("items"))
            if nodes > _MAX_NODES or ancestors.count(identity) >= _MAX_REPEATS:
                continue
            for child in self._add_children(target, flat):
                queue.append((*child, (*ancestors, identity)))
                nodes += 1
        return root

    def flatten(self, schema: Any) -> Json:
        """The outermost level as one schema: `$ref` followed, `allOf` merged, and "X or null" as a nullable X."""
        if not isinstance(schema, dict):
            return {}
        own = {key: value for key, value in schema.items() if key not in ("$ref", "allOf", "anyOf", "oneOf")}
        parts = [self._referred_to(schema["$ref"])] if "$ref" in schema else []
        parts += map(self.flatten, schema.get("allOf", ()))
        if options := schema.get("oneOf") or schema.get("anyOf"):
            real = [option for option in options if option.get("type") != "null"]
            if len(real) < len(options):
                own["nullable"] = True
            if len(real) == 1:
                parts.append(self.flatten(real[0]))
            elif not all(option.keys() <= {"required", "description"} for option in real):
                own["anyOf"] = real
        return _merged([*parts, own])

    def _referred_to(self, reference: str) -> Json:
        if reference not in self._referred:
            self._referred[reference] = self.flatten(self._document.look_up(reference))
        return self._referred[reference]

    def _add_children(self, target: Json, flat: Json) -> list[tuple[Json, Any]]:
        """Give `target` an empty schema for each one inside `flat`, and return those pairs, to be filled in."""
        children: list[tuple[Json, Any]] = []

        def child(source: Any) -> Json:
            children.append(({}, source))
            return children[-1][0]

        if "anyOf" in flat:
            target.pop("type", None)
            target["anyOf"] = [child(option) for option in self._options(flat)]
            if flat.get("nullable"):
                target["anyOf"].append({"type": "null"})
            return children
        if "properties" in flat:
            offered, required = self._offered_properties(flat)
            target["properties"] = {name: child(inner) for name, inner in offered.items()}
            if required:
                target["required"] = required
            if len(offered) < len(flat["properties"]):
                target["additionalProperties"] = False
        others = flat.get("additionalProperties")
        if isinstance(others, dict | bool) and not flat.get("patternProperties"):
            target["additionalProperties"] = child(others) if isinstance(others, dict) else others
        if isinstance(places := flat.get("prefixItems"), list):
            target["prefixItems"] = [child(inner) for inner in places]
        if isinstance(flat.get("items"), dict):
            target["items"] = child(flat["items"])
        return children

    def _options(self, flat: Json) -> list[Json]:
        """Each alternative as a whole, with the fields that it shares with the others."""
        shared: Json = {key: flat[key] for key in ("type", "properties", "required") if key in flat}
        options = [_merged([shared, self.flatten(option)]) for option in flat["anyOf"]]
        for option in options:
            if option.get("anyOf") == flat["anyOf"]:  # it extends the very schema that lists it
                del option["anyOf"]
        return options

    def _offered_properties(self, flat: Json) -> tuple[Json, list[str]]:
        """The properties that a model may fill in, and those among them that it must."""
        required = flat.get("required", [])
        offered = {}
        for name, inner in flat["properties"].items():
            if inner is False or self.flatten(inner).get("readOnly"):
                continue
            if not (kind := self.withheld_kind(inner)):
                offered[name] = inner
            elif name in required:
                raise Unsupported(f"its field {name!r} is {kind}, which a model cannot give")
        return offered, [name for name in required if name in offered]

    def withheld_kind(self, schema: Any) -> str | None:
        """What the value is, if it is something that a model must not or cannot write."""
        flat = self.flatten(schema)
        for part in (flat, self.flatten(flat.get("items"))):
            if part.get("format") == "password":
                return "a password"
            is_bytes = part.get("contentMediaType") == "application/octet-stream" and "contentEncoding" not in part
            if part.get("format") == "binary" or is_bytes:
                return "a file"
        return None


def types(schema: Json) -> list[str]:
    """The types that a schema allows. None at all means any."""
    declared = schema.get("type", "object" if "properties" in schema else [])
    return [kind for kind in (declared if isinstance(declared, list) else [declared]) if kind in _TYPES]


def without_null(schema: Json) -> Json:
    """The same schema, for a place such as a URL, which has no way to say null."""
    narrowed = dict(schema)
    if kinds := [kind for kind in types(schema) if kind != "null"]:
        narrowed["type"] = kinds[0] if len(kinds) == 1 else kinds
    for keyword, null in (("enum", None), ("anyOf", {"type": "null"})):
        if keyword in schema:
            narrowed[keyword] = [option for option in schema[keyword] if option != null]
    return narrowed


def _merged(parts: list[Json]) -> Json:
    merged: Json = {}
    for part in parts:
        for key, value in part.items():
            if key == "required":
                value = list(dict.fromkeys([*merged.get(key, []), *(value if isinstance(value, list) else [])]))
            elif key == "properties" and key in merged:
                both = {name: {"allOf": [merged[key][name], value[name]]} for name in value if name in merged[key]}
                value = {**merged[key], **value, **both}
            merged[key] = value
    return merged


def _plain_keywords(flat: Json, mention_defaults: bool) -> Json:
    """The keywords that hold no other schema."""
    plain: Json = {}
    null = [None] if flat.get("nullable") else []
    if kinds := types(flat):
        kinds = list(dict.fromkeys(kinds + ["null"] * len(null)))
        plain["type"] = kinds[0] if len(kinds) == 1 else kinds
    if isinstance(values := [flat["const"]] if "const" in flat else flat.get("enum"), list):
        plain["enum"] = values if None in values else values + null
    plain |= {key: flat[key] for key in _BOUNDS if type(flat.get(key)) in (int, float)}
    plain |= {key: int(flat[key]) for key in _COUNTS if type(flat.get(key)) in (int, float)}
    for bound, exclusive in (("minimum", "exclusiveMinimum"), ("maximum", "exclusiveMaximum")):
        if flat.get(exclusive) is True and bound in plain:  # as OpenAPI 3.0 writes it
            plain[exclusive] = plain.pop(bound)
    if isinstance(flat.get("format"), str):
        plain["format"] = flat["format"]
    if _is_python_pattern(flat.get("pattern")):
        plain["pattern"] = flat["pattern"]
    description = str(flat.get("description") or "").strip()[:_MAX_DESCRIPTION_CHARS]
    # Never as `default`, which would be filled in: the app must be able to tell which fields were given.
    if mention_defaults and flat.get("default") not in (None, "", [], {}):
        description = f"{description} (default: {json.dumps(flat['default'], default=str):.100})".strip()
    return {**plain, "description": description} if description else plain


def _is_python_pattern(pattern: Any) -> bool:
    try:
        re.compile(pattern)
    except (re.error, TypeError):
        return False
    return True
