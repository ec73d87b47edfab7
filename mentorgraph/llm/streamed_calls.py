"""Notices broken JSON in streamed tool calls, which LangChain would "repair" into partial or empty arguments."""

import json
from typing import Any

from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.messages import AIMessage
from langchain_core.messages.tool import invalid_tool_call

from mentorgraph.llm.endings import has_finish_reason


class StreamedCalls(BaseCallbackHandler):
    """Collects the raw arguments of one model call, if it turns out to stream."""

    run_inline = True

    def __init__(self) -> None:
        self._calls: dict[object, dict[str, str]] = {}
        self.has_streamed = False

    def on_llm_new_token(self, token: Any, *, chunk: Any = None, **kwargs: Any) -> None:
        self.has_streamed = True
        for piece in getattr(getattr(chunk, "message", None), "tool_call_chunks", ()):
            place = object() if piece.get("index") is None else piece["index"]
            if piece.get("id") and self._calls.get(place, {}).get("id") not in (None, "", piece["id"]):
                self._calls[object()] = self._calls.pop(place)  # some servers give every call the same index
            call = self._calls.setdefault(place, {"id": "", "name": "", "args": ""})
            call.update(id=piece.get("id") or call["id"], name=piece.get("name") or call["name"])
            call["args"] += piece.get("args") or ""

    def mark_broken(self, message: AIMessage) -> AIMessage:
        # A call without arguments may stream none, but so does one whose stream ended right after its name.
        blank = "{}" if has_finish_reason(message) else ""
        broken = {(call["id"], call["name"]) for call in self._calls.values() if not _is_json(call["args"] or blank)}
        if not broken:
            return message
        bad = [call for call in message.tool_calls if (call["id"] or "", call["name"]) in broken]
        invalid = [*message.invalid_tool_calls, *(invalid_tool_call(name=c["name"], id=c["id"]) for c in bad)]
        sound = [call for call in message.tool_calls if call not in bad]
        return message.model_copy(update={"tool_calls": sound, "invalid_tool_calls": invalid})


def _is_json(text: str) -> bool:
    try:
        json.loads(text, strict=False)
    except (ValueError, RecursionError):
        return False
    return True
