"""Gives a thread's random ids fixed names, so that a result which quotes one is the same in every run."""

import re
from typing import Any

from mentorgraph.testing.schema import map_texts
from mentorgraph.transcript.marks import call_id, message_key
from mentorgraph.transcript.turn import Turn

_ID_CHARS = 32
_HEX = re.compile(f"[0-9a-f]{{{_ID_CHARS},}}")
_NAME = re.compile(r"<id of (?:the thread|call \d+\.\d+)>")


class RandomIds:
    """The third call of the second turn is `<id of call 2.3>`."""

    def __init__(self, thread_id: str) -> None:
        self.thread_id = thread_id
        self._names = {thread_id: "<id of the thread>"}
        self._ids = {"<id of the thread>": thread_id}

    def add_turn(self, number: int, turn: Turn) -> None:
        calls = ((step, call) for step in turn.own_steps for call in step.message.tool_calls)
        for position, (step, call) in enumerate(calls, 1):
            id = call_id(self.thread_id, message_key(step.message), call["id"] or "")
            self._names[id] = name = f"<id of call {number}.{position}>"
            self._ids[name] = id

    def to_names(self, data: Any) -> Any:
        return map_texts(data, lambda text: _HEX.sub(self._named, text))

    def to_ids(self, data: Any) -> Any:
        return map_texts(data, lambda text: _NAME.sub(lambda name: self._ids.get(name[0], name[0]), text))

    def _named(self, digits: re.Match[str]) -> str:
        """The id may have digits of the app's own joined to either end."""
        text = digits[0]
        for id in (text[:_ID_CHARS], text[-_ID_CHARS:]):
            text = text.replace(id, self._names.get(id, id))
        return text
