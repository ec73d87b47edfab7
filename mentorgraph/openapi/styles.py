"""Writes values into a path, a query or a form, in OpenAPI's styles. Every value is escaped."""

import json
from typing import Any
from urllib.parse import quote

from mentorgraph.catalog.arguments import Json

_DELIMITERS = {"spaceDelimited": "%20", "pipeDelimited": "%7C"}


def as_text(value: Any) -> str:
    if isinstance(value, float) and value.is_integer():
        value = int(value)  # JSON Schema takes 7.0 for an integer, but an app's router does not
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, separators=(",", ":"))


def in_path(name: str, value: Any, declared: Json) -> str:
    """What stands for `{name}` in a path. `declared` is the parameter, with its `style` and `explode`."""
    style, explode = declared.get("style"), declared.get("explode", False)
    if explode and isinstance(value, dict):
        pieces = [f"{_escaped(key)}={_escaped(item)}" for key, item in value.items()]
    else:
        pieces = [_escaped(item) for item in _items(value)]
        pieces = pieces if explode else [",".join(pieces)]
        if style == "matrix":
            pieces = [f"{_escaped(name)}={piece}" for piece in pieces]
    if mark := {"label": ".", "matrix": ";"}.get(str(style)):
        return "".join(mark + piece for piece in pieces)
    return ",".join(pieces)


def in_query(name: str, value: Any, declared: Json) -> list[tuple[str, str]]:
    """The names and escaped values that a query or a form gets for one parameter."""
    style = declared.get("style", "form")
    if value is None:
        return []
    if style == "deepObject" and isinstance(value, dict | list):
        inner = value.items() if isinstance(value, dict) else enumerate(value)
        return [pair for key, item in inner for pair in in_query(f"{name}[{key}]", item, declared)]
    if not declared.get("explode", style == "form"):
        return [(name, _DELIMITERS.get(style, ",").join(map(_escaped, _items(value))))]
    if isinstance(value, dict):
        return [(key, _escaped(one)) for key, item in value.items() if item is not None for one in _listed(item)]
    return [(name, _escaped(item)) for item in _listed(value)]


def joined(pairs: list[tuple[str, str]]) -> str:
    return "&".join(f"{_escaped(name)}={value}" for name, value in pairs)


def _listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def _items(value: Any) -> list[Any]:
    return [part for pair in value.items() for part in pair] if isinstance(value, dict) else _listed(value)


def _escaped(value: Any) -> str:
    return quote(as_text(value), safe="")
