"""A thread's finished turns. Each is read once, however many later turns it then goes into."""

from collections.abc import Callable, Hashable, Sequence
from functools import cached_property
from typing import Any, TypeVar

from langchain_core.messages import AnyMessage

from mentorgraph.transcript.turn import Turn, turn_bounds

T = TypeVar("T")


class PastTurn:
    def __init__(self, messages: Sequence[AnyMessage]) -> None:
        self.messages = messages
        self._memo: dict[Hashable, Any] = {}

    @cached_property
    def turn(self) -> Turn:
        return Turn(self.messages, 0)

    def once(self, key: Hashable, work: Callable[["PastTurn"], T]) -> T:
        """What `work` makes of this turn. It is worked out only the first time that its key is given."""
        if key not in self._memo:
            self._memo[key] = work(self)
        result: T = self._memo[key]
        return result


class Past:
    """It may outlive a run. A turn is read again if any of its messages has changed."""

    def __init__(self) -> None:
        self._last: tuple[Sequence[AnyMessage], list[PastTurn]] = ([], [])

    def turns(self, messages: Sequence[AnyMessage]) -> list[PastTurn]:
        last_messages, turns = self._last
        if messages != last_messages:
            known = {one.messages[0].id: one for one in turns}
            parts = (messages[start:end] for start, end in turn_bounds(messages))
            turns = [
                one if (one := known.get(part[0].id)) and one.messages == part else PastTurn(part) for part in parts
            ]
            self._last = messages, turns
        return turns
