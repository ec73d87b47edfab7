"""Rewrites the free text in a recording, and leaves alone the names that a replay goes by."""

from collections.abc import Callable
from typing import Any

from mentorgraph.catalog.entries import ROUTE_TOOL
from mentorgraph.errors import InvalidInput
from mentorgraph.transcript.files import TEXT, file_in, text_of

Redact = Callable[[str], str]

_TEXT = {"message", "text", "result", "reason", "description", "context"}
_PEOPLE = {"user", "by"}


def redacted(part: Any, redact: Redact) -> Any:
    """`part` is a recording's turns, or anything in them, as plain data."""
    if isinstance(part, list):
        return [redacted(item, redact) for item in part]
    if not isinstance(part, dict):
        return part
    changed = {}
    for key, value in part.items():
        if key == "args":
            kept = "specialist" if part.get("name") == ROUTE_TOOL else None
            value = {name: given if name == kept else _rewritten(given, redact) for name, given in value.items()}
        elif key == "message" and isinstance(value, list):
            value = _rewritten(list(map(_as_text, value)), redact)
        elif key in _PEOPLE and isinstance(value, dict):
            value = {name: fact if name == "roles" else _rewritten(fact, redact) for name, fact in value.items()}
        else:
            value = _rewritten(value, redact) if key in _TEXT else redacted(value, redact)
        changed[key] = value
    return changed


def _as_text(block: Any) -> Any:
    """No function of text can redact an image or a PDF, so those are left out."""
    if (file := file_in(block)) is None:
        return block
    if file.kind == TEXT:
        return {"type": TEXT, "text": text_of(block), "mime_type": file.mime_type, "filename": file.name}
    return {"type": "text", "text": f"[{file.mime_type}, left out] "}


def _rewritten(value: Any, redact: Redact) -> Any:
    if isinstance(value, list):
        return [_rewritten(item, redact) for item in value]
    if isinstance(value, dict):
        changed: dict[str, Any] = {}
        for key, item in value.items():
            new_key = _rewritten(key, redact)
            # Two addresses may become one placeholder, and neither entry may be lost.
            changed[f"{new_key} {len(changed) + 1}" if new_key in changed else new_key] = _rewritten(item, redact)
        return changed
    if not isinstance(value, str):
        return value
    text = redact(value)
    if not isinstance(text, str):
        raise InvalidInput(f"redact must return a string, not {type(text).__name__}.")
    return text
