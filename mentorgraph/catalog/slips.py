"""Reads the slips that models often make in arguments as they were meant, where only one reading exists."""

import ast
import json
from contextlib import suppress
from typing import Any

_JSON_TYPES = {dict: "object", list: "array", str: "string", bool: "boolean", int: "integer", float: "number"}
_MAX_LITERAL_CHARS = 10_000


def as_meant(value: Any, schema: Any, root: dict[str, Any]) -> Any:
    """The value, less its slips: JSON inside a string, a list for one item or the reverse, or the wrong case.

    Args:
        value: Plain JSON, which is not changed.
        schema: The JSON Schema of this value.
        root: The whole schema, in which references are looked up.
    """
    options = _options(schema, root)
    if not options or not all(map(_types, options)):  # anything goes
        return value
    if not _fitting(value, options):
        value = _of_wanted_type(value, options)
    fitting = _fitting(value, options)
    if isinstance(value, str):
        return _choice(value, fitting)
    if isinstance(value, dict):
        return {name: as_meant(item, _property(name, fitting), root) for name, item in value.items()}
    if isinstance(value, list) and len(fitting) == 1 and "prefixItems" not in fitting[0]:
        return [as_meant(item, fitting[0].get("items"), root) for item in value]
    return value


def _options(schema: Any, root: dict[str, Any]) -> list[dict[str, Any]]:
    """The alternatives that a schema allows, with references followed."""
    if not isinstance(schema, dict):
        return [{}]
    if str(schema.get("$ref")).startswith("#"):
        target: Any = root
        for step in schema["$ref"].split("/")[1:]:
            target = target.get(step) if isinstance(target, dict) else None
        return _options(target, root)
    branches = None if "type" in schema else schema.get("anyOf") or schema.get("oneOf")
    return [option for branch in branches for option in _options(branch, root)] if branches else [schema]


def _types(option: dict[str, Any]) -> set[str]:
    declared = option.get("type") or [_type_of(choice) for choice in option.get("enum", ())]
    types = {declared} if isinstance(declared, str) else set(declared)
    return types | {"integer"} if "number" in types else types


def _type_of(value: Any) -> str:
    return "null" if value is None else _JSON_TYPES.get(type(value), "")


def _fitting(value: Any, options: list[dict[str, Any]]) -> list[dict[str, Any]]:
    return [option for option in options if _type_of(value) in _types(option)]


def _property(name: str, options: list[dict[str, Any]]) -> dict[str, Any]:
    schemas = (option.get("properties", {}).get(name, option.get("additionalProperties")) for option in options)
    return {"anyOf": [schema for schema in schemas if schema]}


def _of_wanted_type(value: Any, options: list[dict[str, Any]]) -> Any:
    if isinstance(value, str):
        with suppress(ValueError, SyntaxError, TypeError):
            parsed = _parse(value.strip())
            if isinstance(parsed, str):  # encoded twice
                return _of_wanted_type(parsed, options)
            if _fitting(parsed, options):
                return parsed
            if isinstance(parsed, dict):
                value = parsed
        # Text such as "a, b" or "none" may stand for one item, for several or for none at all.
        if isinstance(value, str) and (not _is_one_word(value) or value.lower() in ("null", "none")):
            return value
    wanted = set[str]().union(*map(_types, options)) - {"null"}
    if wanted == {"object"} and isinstance(value, list) and len(value) == 1 and isinstance(value[0], dict):
        return value[0]
    return [value] if wanted == {"array"} and value not in (None, {}) else value


def _parse(text: str) -> Any:
    """JSON, or the same in Python's spelling."""
    try:
        return json.loads(text)
    except ValueError:
        if len(text) > _MAX_LITERAL_CHARS or not text.startswith(("{", "[", "True", "False", "None")):
            raise
        return json.loads(json.dumps(ast.literal_eval(text)))


def _is_one_word(text: str) -> bool:
    return bool(text) and all(character.isalnum() or character in "-_.@" for character in text)


def _choice(text: str, options: list[dict[str, Any]]) -> str:
    choices = [choice for option in options for choice in option.get("enum", ()) if isinstance(choice, str)]
    alike = {choice for choice in choices if choice.casefold() == text.strip().casefold()}
    return alike.pop() if len(alike) == 1 and all("enum" in option for option in options) else text
