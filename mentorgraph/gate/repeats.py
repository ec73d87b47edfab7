"""Recognises a call that has been made before in the same turn, however its arguments are spelt."""

from collections.abc import Iterable
from typing import Literal

from mentorgraph.catalog.arguments import BadArguments, Validated
from mentorgraph.catalog.entries import Action
from mentorgraph.storage.records import CallRecord
from mentorgraph.storage.trail import Json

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
        if earlier is None or earlier in (arguments.source, arguments.shown):
            return earlier is not None
        if id(earlier) not in self._validated:
            try:
                self._validated[id(earlier)] = earlier, action.arguments.validate(earlier)
            except BadArguments:
                self._validated[id(earlier)] = earlier, None
        other = self._validated[id(earlier)][1]
        given = earlier.keys() | arguments.source.keys()
        return other is not None and all(other.values.get(name) == arguments.values.get(name) for name in given)
