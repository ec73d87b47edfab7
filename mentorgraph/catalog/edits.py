"""Gets from the arguments that a person was shown back to values: when they approve them, and when they edit them.

Validating what was shown is not enough. It would count each shown default as given, and would put a value through its
validator twice, so that 5 euros, shown as 500 cents, would become 50,000. So both start from what was first given.
"""

import json
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from mentorgraph.catalog.arguments import Arguments, BadArguments, Json, Validated, as_json, same_arguments

_ABSENT: Any = object()
_ITEMS_COMPARED = 20


def restore(arguments: Arguments, source: Json, shown: Json) -> Validated | None:
    """The values of a stored call, exactly as they were shown. None if the action would no longer give those.

    Args:
        arguments: The action's arguments, as they are today.
        source: The stored `Validated.source`.
        shown: The stored `Validated.shown`.
    """
    return next((found for found in _readings(arguments, source, shown) if same_arguments(shown, found)), None)


def apply_edit(arguments: Arguments, source: Json, shown: Json, edit: Json) -> Validated:
    """Validate a person's edit, so that only what they changed changes.

    Args:
        arguments: The action's arguments.
        source: The stored `Validated.source`.
        shown: The stored `Validated.shown`.
        edit: All the arguments, as the person left them.

    Raises:
        BadArguments: The edit does not fit the action.
    """
    edit = json.loads(as_json(edit))
    # Where a validator sorts or filters a list, its shown items do not line up with the given ones. So both are tried.
    merged = [_merge(source, shown, edit, pair_items) for pair_items in (True, False)]
    readings = [reading for given in merged for reading in _readings(arguments, given, edit)]
    return min(readings or [arguments.validate(merged[0])], key=lambda reading: _differences(reading.shown, edit))


def _readings(arguments: Arguments, source: Json, shown: Json) -> Iterator[Validated]:
    """The source as it is, and then with the shown value of each default that differs each time, such as "now"."""
    with suppress(BadArguments):
        first = arguments.validate(source)
        yield first
        for drawn in (first.shown, first.dumped):
            if drawn and (pinned := _pin(source, drawn, shown)) != source:
                yield arguments.validate(pinned)


def _pin(source: Any, drawn: Any, shown: Any) -> Any:
    if same_json(drawn, shown):
        return source
    if source is _ABSENT:
        return shown
    if all(isinstance(part, dict) for part in (source, drawn, shown)):
        pinned = {name: _pin(source.get(name, _ABSENT), drawn[name], shown[name]) for name in shown if name in drawn}
        return {**source, **{name: value for name, value in pinned.items() if value is not _ABSENT}}
    if all(isinstance(part, list) for part in (source, drawn, shown)) and len(source) == len(drawn) == len(shown):
        return list(map(_pin, source, drawn, shown))
    return source


def _merge(source: Any, shown: Any, edit: Any, pair_items: bool) -> Any:
    """The edit, with each part that the person left alone put back as it was given, or left out as it was."""
    if same_json(shown, edit):
        return source
    if isinstance(shown, dict) and isinstance(edit, dict):
        given = source if isinstance(source, dict) else {}
        # A value that came from a whole default, or was given under an alias, can only be kept as it was shown.
        if not isinstance(source, dict) or source.keys() - shown.keys():
            given = {**{name: value for name, value in shown.items() if value is not None}, **given}
        parts = {
            name: _merge(given.get(name, _ABSENT), shown.get(name, _ABSENT), edit[name], pair_items) for name in edit
        }
        return {name: part for name, part in parts.items() if part is not _ABSENT}
    if pair_items and all(isinstance(part, list) for part in (source, shown, edit)) and len(source) == len(shown):
        if sorted(map(_text, source)) == sorted(map(_text, shown)):
            return edit
        places = zip(_places(shown, edit), edit, strict=True)
        return [item if at is None else _merge(source[at], shown[at], item, pair_items) for at, item in places]
    return edit


def _places(shown: list[Any], edit: list[Any]) -> list[int | None]:
    """For each item of an edited list, its place in the shown list, or None if it is new."""
    free: dict[str, list[int]] = {}
    for place, item in reversed(list(enumerate(shown))):
        free.setdefault(_text(item), []).append(place)
    places = [alike.pop() if (alike := free.get(_text(item))) else None for item in edit]
    left = sorted(place for alike in free.values() for place in alike)
    for index, item in enumerate(edit):
        if places[index] is None and left:
            # A changed item is the one most like it, among the next few so that a long list stays quick.
            unlike = [_differences(shown[place], item) for place in left[:_ITEMS_COMPARED]]
            places[index] = left.pop(unlike.index(min(unlike)))
    return places


def _differences(first: Any, second: Any) -> int:
    """How many of the values that both have differ."""
    if isinstance(first, dict) and isinstance(second, dict):
        return sum(_differences(first[name], second[name]) for name in first.keys() & second.keys())
    if isinstance(first, list) and isinstance(second, list):
        return sum(map(_differences, first, second)) + abs(len(first) - len(second))
    return int(not same_json(first, second))


def same_json(first: Any, second: Any) -> bool:
    """Equal as JSON: 1.0 is 1, as a browser sends it, but true is not."""
    if isinstance(first, dict) and isinstance(second, dict):
        return first.keys() == second.keys() and all(same_json(first[name], second[name]) for name in first)
    if isinstance(first, list) and isinstance(second, list):
        return len(first) == len(second) and all(map(same_json, first, second))
    return bool(first == second) and isinstance(first, bool) == isinstance(second, bool)


def _text(value: Any) -> str:
    """Text that is equal for values that are `same_json`."""
    whole = json.loads(json.dumps(value), parse_float=lambda text: int(f) if (f := float(text)).is_integer() else f)
    return json.dumps(whole, sort_keys=True)
