"""Integers that JavaScript would round travel as strings of digits, and are read back as integers."""

import re
from collections.abc import Iterator
from decimal import Decimal
from typing import Any

from mentorgraph.errors import InvalidInput

_LARGEST_SAFE = 2**53 - 1
_DIGITS = re.compile(r"-?[0-9]{1,4000}")
_BOUNDS = ("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf")


def for_client(value: Any, *, is_schema: bool = False) -> Any:
    """The same JSON, with each such integer as a string. A schema's bounds stay numbers, or it would be no schema."""
    if isinstance(value, dict):
        return {
            name: item if is_schema and name in _BOUNDS else for_client(item, is_schema=is_schema)
            for name, item in value.items()
        }
    if isinstance(value, list | tuple):
        return [for_client(item, is_schema=is_schema) for item in value]
    return str(value) if _is_long(value) else value


def from_client(given: Any, shown: Any) -> Any:
    """Undo `for_client` in what a client has made of `shown`.

    Raises:
        InvalidInput: The client has rounded one of those integers.
    """
    leaves = list(_leaves(shown))
    long = {leaf for leaf in leaves if _is_long(leaf)}
    # An item of a list may have moved, so a value is also known by its digits, unless those were text somewhere.
    by_digits = set(map(str, long)) - {leaf for leaf in leaves if isinstance(leaf, str)}
    rounded = {int(Decimal(repr(float(number)))) for number in long if number.bit_length() < 1024} - long

    def read(value: Any, before: Any) -> Any:
        if isinstance(value, dict):
            fields = before if isinstance(before, dict) else {}
            return {name: read(item, fields.get(name)) for name, item in value.items()}
        if isinstance(value, list):
            items = dict(enumerate(before)) if isinstance(before, list) else {}
            return [read(item, items.get(place)) for place, item in enumerate(value)]
        if isinstance(value, str):
            return int(value) if value in by_digits or (_is_long(before) and _DIGITS.fullmatch(value)) else value
        if isinstance(value, int | float) and Decimal(repr(value + 0)) in rounded:
            raise InvalidInput(f"{value} is a long number that has been rounded. Send its digits as a string.")
        return value

    return read(given, shown) if long else given


def _is_long(value: Any) -> bool:
    return isinstance(value, int) and abs(value) > _LARGEST_SAFE


def _leaves(value: Any) -> Iterator[Any]:
    if isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _leaves(item)
    else:
        yield value
