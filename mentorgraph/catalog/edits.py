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
    merged = _merge(source, shown, edit)
    readings = list(_readings(arguments, merged, edit)) or [arguments.validate(merged)]
    # Where a validator sorts or filters a list, its shown items do not line up with the given ones.
    if _reorders_a_list(source, shown, edit):
        with suppress(BadArguments):
            readings.append(arguments.validate(edit))
    return min(readings, key=lambda reading: _differences(reading.shown, edit))


def _readings(arguments: Arguments, source: Json, shown: Json) -> Iterator[Validated]:
    """The source as it is, and then with the shown value of each default that differs each time, such as "now"."""
    with suppress(BadArguments):
        first = arguments.validate(source)
        yield first
        for drawn in (first.shown, first.dumped):
            if drawn and (pinned := _pin(source, drawn, shown)) != source:
                yield arguments.validate(pinned)


def _pin(source: Any, drawn: Any, shown: Any) -> Any:
    if _same(drawn, shown):
        return source
    if source is _ABSENT:
        return shown
    if all(isinstance(part, dict) for part in (source, drawn, shown)):
        pinned = {name: _pin(source.get(name, _ABSENT), drawn[name], shown[name]) for name in shown if name in drawn}
        return {**source, **{name: value for name, value in pinned.items() if value is not _ABSENT}}
    if all(isinstance(part, list) for part in (source, drawn, shown)) and len(source) == len(drawn) == len(shown):
        return list(map(_pin, source, drawn, shown))
    return source


def _merge(source: Any, shown: Any, edit: Any) -> Any:
    """The edit, with each part that the person left alone put back as it was given, or left out as it was."""
    if _same(shown, edit):
        return source
    if isinstance(shown, dict) and isinstance(edit, dict):
        # Under another name, such as an alias, a given value cannot be paired with the shown one.
        if not (isinstance(source, dict) and source.keys() <= shown.keys()):
            return _merge_unpaired(source, shown, edit)
        parts = {name: _merge(source.get(name, _ABSENT), shown.get(name, _ABSENT), edit[name]) for name in edit}
        return {name: part for name, part in parts.items() if part is not _ABSENT}
    if all(isinstance(part, list) for part in (source, shown, edit)) and len(source) == len(shown):
        places = zip(_places(shown, edit), edit, strict=True)
        return [item if place is None else _merge(source[place], shown[place], item) for place, item in places]
    return edit


def _merge_unpaired(source: Any, shown: Json, edit: Json) -> Json:
    """What was given under a shown name is put back. The rest is as it was shown, less nulls that nobody gave."""
    given = source if isinstance(source, dict) else {}
    return {
        name: _merge(given[name], shown.get(name, _ABSENT), value) if name in given else value
        for name, value in edit.items()
        if name in given or value is not None or shown.get(name, _ABSENT) is not None
    }


def _places(shown: list[Any], edit: list[Any]) -> list[int | None]:
    """For each item of an edited list, its place in the shown list, or None if it is new."""
    free: dict[str, list[int]] = {}
    for place, item in reversed(list(enumerate(shown))):
        free.setdefault(_text(item), []).append(place)
    places = [alike.pop() if (alike := free.get(_text(item))) else None for item in edit]
    # Changed items pair up in order, unless items were also added or removed, which leaves no way to tell.
    left = sorted((place for alike in free.values() for place in alike), reverse=True)
    return [left.pop() if place is None else place for place in places] if len(shown) == len(edit) else places


def _reorders_a_list(source: Any, shown: Any, edit: Any) -> bool:
    """Whether the person changed a list that was not shown just as it was given."""
    if all(isinstance(part, dict) for part in (source, shown, edit)):
        return any(_reorders_a_list(source.get(name), shown.get(name), edit[name]) for name in edit)
    return isinstance(edit, list) and not _same(shown, edit) and not _same(source, shown)


def _differences(first: Any, second: Any) -> int:
    """How many of the values that both have differ."""
    if isinstance(first, dict) and isinstance(second, dict):
        return sum(_differences(first[name], second[name]) for name in first.keys() & second.keys())
    if isinstance(first, list) and isinstance(second, list):
        return sum(map(_differences, first, second)) + abs(len(first) - len(second))
    return int(not _same(first, second))


def _same(first: Any, second: Any) -> bool:
    """Equal as JSON: 1.0 is 1, as a browser sends it, but true is not."""
    if isinstance(first, dict) and isinstance(second, dict):
        return first.keys() == second.keys() and all(_same(first[name], second[name]) for name in first)
    if isinstance(first, list) and isinstance(second, list):
        return len(first) == len(second) and all(map(_same, first, second))
    return bool(first == second) and isinstance(first, bool) == isinstance(second, bool)


def _text(value: Any) -> str:
    """Text that is equal for values that are `_same`."""
    whole = json.loads(json.dumps(value), parse_float=lambda text: int(f) if (f := float(text)).is_integer() else f)
    return json.dumps(whole, sort_keys=True)
