"""Edits a model message's tool calls, in every place where providers keep them."""

import re
from collections.abc import Mapping
from typing import Any

from langchain_core.messages import AIMessage, ToolCall

from mentorgraph.text import storable

_NOT_IN_A_NAME = re.compile(r"[^A-Za-z0-9_-]")
_CALL_BLOCKS = {"tool_use", "function_call", "tool_call", "invalid_tool_call"}
_RAW_CALLS = ("tool_calls", "function_call")
_MAX_DEPTH = 50


def with_calls(message: AIMessage, calls: list[ToolCall], renamed: Mapping[Any, str] = {}) -> AIMessage:
    """The message with just these calls. `renamed` maps old ids to new. Reasoning and signatures stay."""
    if calls == message.tool_calls and not message.invalid_tool_calls:
        return message
    content, kept = message.content, {call["id"] for call in calls}
    if isinstance(content, list):
        content = []
        for block in message.content:
            if isinstance(block, dict) and block.get("type") in _CALL_BLOCKS:
                key = "call_id" if "call_id" in block else "id"
                block = {**block, key: renamed.get(block.get(key), block.get(key))}
                if block[key] not in kept:
                    continue
            content.append(block)
    extras = {key: value for key, value in message.additional_kwargs.items() if key not in _RAW_CALLS}
    changes = {"content": content or "", "tool_calls": calls, "invalid_tool_calls": [], "additional_kwargs": extras}
    return message.model_copy(update=changes)


def with_unique_ids(message: AIMessage, taken: set[str]) -> AIMessage:
    """Replace each id that is blank or already `taken`, the same way each time."""
    calls: list[ToolCall] = []
    renamed = {}
    for call in message.tool_calls:
        new, number = call["id"], len(taken)
        while not new or new in taken:
            number += 1
            new = f"call{number:05d}"  # nine letters and digits, which the strictest provider asks for
        if new != call["id"]:
            renamed[call["id"]] = new
            call = {**call, "id": new}
        taken.add(new)
        calls.append(call)
    return with_calls(message, calls, renamed) if renamed else message


def repaired(message: AIMessage, taken: set[str]) -> tuple[AIMessage, list[str]]:
    """A model's message with calls that any provider will take back, and the ids of those that must not run."""
    raw: list[Any] = [*message.tool_calls, *message.invalid_tool_calls]
    metadata = message.response_metadata
    was_cut_off = metadata.get("finish_reason") == "length" or metadata.get("stop_reason") == "max_tokens"
    # A streamed call that was cut off is parsed as far as it got, and would run with half of its text.
    sound = [i < len(message.tool_calls) - was_cut_off and _is_shallow(call["args"]) for i, call in enumerate(raw)]
    calls = [
        ToolCall(
            name=_NOT_IN_A_NAME.sub("_", call.get("name") or "unnamed")[:64],
            args=storable(call["args"]) if is_sound else {},
            id=storable(call.get("id")),
            type="tool_call",
        )
        for call, is_sound in zip(raw, sound, strict=True)
    ]
    message = with_unique_ids(with_calls(message, calls), taken)
    return message, [call["id"] or "" for call, is_sound in zip(message.tool_calls, sound, strict=True) if not is_sound]


def _is_shallow(value: Any, depth: int = 0) -> bool:
    if not isinstance(value, dict | list):
        return True
    inner = value.values() if isinstance(value, dict) else value
    return depth < _MAX_DEPTH and all(_is_shallow(item, depth + 1) for item in inner)
