"""Rewrites the free text in a recording, and leaves alone the names that a replay goes by."""

from collections.abc import Callable
from typing import Any

from mentorgraph.catalog.entries import ROUTE_TOOL
from mentorgraph.errors import InvalidInput
from mentorgraph.testing.schema import map_texts
from mentorgraph.transcript.files import TEXT, file_in, text_of

Redact = Callable[[str], str]

_TEXT = {"message", "text", "result", "reason", "description", "before", "after", "cautions"}
_TEXT |= {"question", "answer", "answer_schema", "context"}
_PEOPLE = {"user", "by"}


def redacted(turns: list[Any], redact: Redact) -> list[Any]:
    """A recording's turns, as plain data, with their texts rewritten. Different people stay different."""
    if not callable(redact):
        raise InvalidInput(f"redact must be a function from text to text, not a {type(redact).__name__}.")
    return list(_Redactor(redact).part(turns))


class _Redactor:
    def __init__(self, redact: Redact) -> None:
        self._redact = redact
        self._stand_ins: dict[str, dict[str, str]] = {"id": {}, "tenant": {}}

    def part(self, part: Any) -> Any:
        if isinstance(part, list):
            return [self.part(item) for item in part]
        if not isinstance(part, dict):
            return part
        changed = {}
        for key, value in part.items():
            if key == "args" and value:
                kept = "specialist" if part.get("name") == ROUTE_TOOL else None
                value = {name: given if name == kept else map_texts(given, self._text) for name, given in value.items()}
            elif key == "message" and isinstance(value, list):
                value = map_texts(list(map(_as_text, value)), self._text)
            elif key in _PEOPLE and value:
                value = {name: self._fact(name, fact) for name, fact in value.items()}
            else:
                value = map_texts(value, self._text) if key in _TEXT else self.part(value)
            changed[key] = value
        return changed

    def _fact(self, name: str, fact: Any) -> Any:
        """Where two ids would become one, the later gets a number in front, by the order in which people appear."""
        if name not in self._stand_ins or fact is None:
            return fact if name == "roles" else map_texts(fact, self._text)
        known = self._stand_ins[name]
        if fact not in known:
            text = self._text(fact)
            is_taken = not text or text in known.values()
            known[fact] = f"{'person' if name == 'id' else name}{len(known) + 1}.{text}" if is_taken else text
        return known[fact]

    def _text(self, text: str) -> str:
        rewritten = self._redact(text)
        if not isinstance(rewritten, str):
            raise InvalidInput(f"redact must return a string, not {type(rewritten).__name__}.")
        return rewritten


def _as_text(block: Any) -> Any:
    """No function of text can redact an image or a PDF, so those are left out."""
    if (file := file_in(block)) is None:
        return block
    if file.kind == TEXT:
        return {"type": TEXT, "text": text_of(block), "mime_type": file.mime_type, "filename": file.name}
    return {"type": "text", "text": f"[{file.mime_type}, left out] "}
