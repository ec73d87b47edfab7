"""Recognises a call that has been made before in the same turn, however its arguments are spelt."""

from collections.abc import Iterable
from typing import Literal

from mentorgraph.catalog.arguments import BadArguments, Validated
from mentorgraph.catalog.edits import same_json
from mentorgraph.catalog.entries import Action
from mentorgraph.storage.records import CallRecord, Json

Repeat = Literal["blocked", "just_done", "done_earlier"]


def blocks_repeats(record: CallRecord) -> bool:
    """Whether someone said no to the call, or it may have happened."""
    return record.status in ("unknown", "running") or record.cause in ("declined", "withdrawn", "review")


class Repeats:
    """Validates each earlier call's arguments once, as a batch compares each of its calls with all the others."""

    def __init__(self) -> None:
        self._validated: dict[int, tuple[Json, Validated | None]] = {}

    def find(self, action: Action, arguments: Validated, turn: Iterable[CallRecord]) -> Repeat | None:
        """`turn` holds the turn's other writes and refusals, in the order in which they were made."""
        found: Repeat | None = None
        for earlier in turn:
            is_same = earlier.action == action.name and self.is_same(action, arguments, earlier.given_args)
            if blocks_repeats(earlier) and earlier.action == action.name:
                if is_same or self.is_same(action, arguments, earlier.original_args):
                    return "blocked"
            elif earlier.status == "done" and not action.read_only:
                found = "just_done" if is_same else found and "done_earlier"
        return found

    def is_same(self, action: Action, arguments: Validated, earlier: Json | None) -> bool:
        """Arguments that neither call gave are left out, as a default such as "now" differs each time."""
        if earlier is None:
            return False
        if any(earlier == form and same_json(earlier, form) for form in (arguments.source, arguments.shown)):
            return True
        other, given = self._validate(action, earlier), earlier.keys() | arguments.source.keys()
        if other is None or any(other.values.get(name) != arguments.values.get(name) for name in given):
            return False
        return _shape(other.shown) == _shape(arguments.shown)

    def _validate(self, action: Action, given: Json) -> Validated | None:
        if id(given) not in self._validated:
            try:
                self._validated[id(given)] = given, action.arguments.validate(given)
            except BadArguments:
                self._validated[id(given)] = given, None
        return self._validated[id(given)][1]


def _shape(value: object) -> object:
    """What Python's `==` overlooks: a field that is left out is not one set to null, and true is not 1."""
    if isinstance(value, dict):
        return {name: _shape(part) for name, part in value.items()}
    return list(map(_shape, value)) if isinstance(value, list) else isinstance(value, bool)
