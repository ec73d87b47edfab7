"""Hides the parts of results, previews and questions that differ in every run, before two turns are compared."""

import re
from collections.abc import Iterable
from typing import Any

from mentorgraph.errors import InvalidInput
from mentorgraph.testing.schema import RecordedTurn

Mask = str | re.Pattern[str]

_MASKED = "<masked>"
_FROM_THE_APP = ("result", "description", "before", "after", "question")


class Masks:
    """A string names a field at any depth, or the end of a dotted path. A compiled pattern matches inside any text."""

    def __init__(self, masks: Mask | Iterable[Mask] = ()) -> None:
        given = list(masks) if isinstance(masks, Iterable) and not isinstance(masks, str) else [masks]
        if not all(isinstance(mask, str | re.Pattern) for mask in given):
            raise InvalidInput("mask must be a list of fields' names, or of patterns from re.compile.")
        self._fields = tuple(f".{mask}" for mask in given if isinstance(mask, str))
        self._patterns = [mask for mask in given if isinstance(mask, re.Pattern)]

    def applied_to(self, turn: RecordedTurn) -> RecordedTurn:
        if not (self._fields or self._patterns):
            return turn
        data = turn.model_dump(exclude_defaults=True)
        for call in (call for step in data.get("steps", ()) for call in step.get("calls", ())):
            for part in (call, *call.get("trail", ()), *call.get("questions", ())):
                part.update({key: self._masked(part[key], "") for key in _FROM_THE_APP if key in part})
        return RecordedTurn.model_validate(data)

    def _masked(self, value: Any, path: str) -> Any:
        if path.endswith(self._fields):
            return _MASKED
        if isinstance(value, dict):
            return {key: self._masked(item, f"{path}.{key}") for key, item in value.items()}
        if isinstance(value, list):
            return [self._masked(item, path) for item in value]
        for pattern in self._patterns if isinstance(value, str) else ():
            value = pattern.sub(_MASKED, value)
        return value
