"""Edits a model message's tool calls, in every place where providers keep them."""

import json
import math
import re
from typing import Any

from langchain_core.messages import AIMessage, AnyMessage, ToolCall

from mentorgraph.catalog.entries import ROUTE_TOOL
from mentorgraph.llm.endings import ending
from mentorgraph.text import json_length, storable
from mentorgraph.transcript.marks import digest

Block = dict[str, Any]
Replacements = list[tuple[str, ToolCall]]
"""The calls to keep, each after the id that it had."""

_NOT_IN_A_NAME = re.compile(r"[^A-Za-z0-9_-]")
_CALL_BLOCKS = {"tool_use", "function_call", "tool_call", "tool_call_chunk", "invalid_tool_call"}
_RAW_CALLS = ("tool_calls", "function_call")
_MAX_DEPTH = 50


def with_calls(message: AIMessage, calls: list[ToolCall]) -> AIMessage:
    """The message with just these of its calls."""
    return _rewritten(message, [(call["id"] or "", call) for call in calls])


def with_unique_ids(message: AIMessage, taken: set[str]) -> AIMessage:
    """Replace each id that is blank or already `taken`, the same way each time."""
    return _rewritten(message, _numbered(message.tool_calls, taken))


def with_ids_matching(messages: list[AnyMessage], rule: re.Pattern[str] | None) -> list[AnyMessage]:
    """Replace each call's id that does not match, the same way each time."""
    ids = (message.tool_call_id for message in messages if message.type == "tool")
    if not rule or not (new := {old: f"call_{digest(old, length=24)}" for old in ids if not rule.fullmatch(old)}):
        return messages

    def changed(message: AnyMessage) -> AnyMessage:
        if message.type == "tool" and message.tool_call_id in new:
            return message.model_copy(update={"tool_call_id": new[message.tool_call_id]})
        if message.type != "ai":
            return message
        calls = [(call["id"] or "", call) for call in message.tool_calls]
        return _rewritten(message, [(old, {**call, "id": new.get(old, old)}) for old, call in calls])

    return list(map(changed, messages))


def repaired(message: AIMessage, taken: set[str]) -> tuple[AIMessage, list[str]]:
    """A model's message with calls that any provider will take back, and the ids of those that must not run."""
    raw: list[Any] = [*message.tool_calls, *message.invalid_tool_calls]
    # A streamed call that breaks off is parsed as far as it got, and would run with half of its text.
    whole = {"complete": len(message.tool_calls), "cut_off": len(message.tool_calls) - 1}.get(ending(message), 0)
    sound = [i < whole and is_shallow(call["args"]) for i, call in enumerate(raw)]
    calls = [
        ToolCall(
            name=_NOT_IN_A_NAME.sub("_", call.get("name") or "unnamed")[:64],
            args=storable(call["args"]) if is_sound else {},
            id=storable(call.get("id")),
            type="tool_call",
        )
        for call, is_sound in zip(raw, sound, strict=True)
    ]
    message = _rewritten(message, _numbered(calls, taken))
    return message, [call["id"] or "" for call, is_sound in zip(message.tool_calls, sound, strict=True) if not is_sound]


def with_handoffs(message: AIMessage, schemas: dict[str, Block], request: str) -> AIMessage:
    """A call of a specialist's name, where no tool has that name, can only mean a handoff."""
    targets = schemas.get(ROUTE_TOOL, {}).get("properties", {}).get("specialist", {}).get("enum", ())

    def meant(call: ToolCall) -> ToolCall:
        if call["name"] in schemas or call["name"] not in targets:
            return call
        args = {"specialist": call["name"], "request": call["args"].get("request") or request}
        return {**call, "name": ROUTE_TOOL, "args": args}

    return with_calls(message, list(map(meant, message.tool_calls)))


def without_oversized(message: AIMessage, limit: int) -> tuple[AIMessage, list[str]]:
    """The message less any arguments that are past the limit, and the ids of their calls, which must not run."""
    oversized = [call["id"] or "" for call in message.tool_calls if json_length(call["args"]) > limit]
    calls: list[ToolCall] = [{**call, "args": {}} if call["id"] in oversized else call for call in message.tool_calls]
    return with_calls(message, calls), oversized


def _numbered(calls: list[ToolCall], taken: set[str]) -> Replacements:
    numbered: Replacements = []
    for call in calls:
        new, number = call["id"], len(taken)
        while not new or new in taken:
            number += 1
            new = f"call{number:05d}"  # nine letters and digits, which the strictest provider asks for
        taken.add(new)
        numbered.append((call["id"] or "", {**call, "id": new}))
    return numbered


def _rewritten(message: AIMessage, replacements: Replacements) -> AIMessage:
    calls = [call for _, call in replacements]
    if calls == message.tool_calls and not message.invalid_tool_calls:
        return message
    content = message.content if isinstance(message.content, str) else _blocks(message.content, replacements)
    extras = {key: value for key, value in message.additional_kwargs.items() if key not in _RAW_CALLS}
    changes = {"content": content or "", "tool_calls": calls, "invalid_tool_calls": [], "additional_kwargs": extras}
    return message.model_copy(update=changes)


def _blocks(blocks: list[Any], replacements: Replacements) -> list[Any]:
    waiting: dict[str, list[ToolCall]] = {}
    for old, call in reversed(replacements):
        waiting.setdefault(old, []).append(call)
    # LangChain's standard blocks mix up the items of calls that share an id.
    kept, breaks_links = list[Any](), len(waiting) < len(replacements)
    for block in blocks:
        if not _is_call(block):
            kept.append(block)
        elif calls := waiting.get(_call_id(block)):
            kept.append(_holding(block, calls.pop()))
        elif kept and _is_linked_reasoning(kept[-1]):
            breaks_links = True
    # The Responses API takes reasoning only with the item that followed it, and an item's id only with its reasoning.
    return [_unlinked(block) for block in kept if not _is_linked_reasoning(block)] if breaks_links else kept


def _holding(block: Block, call: ToolCall) -> Block:
    """The same kind of block, with this call in it."""
    if block["type"] == "tool_use":
        return {**_less(block, "partial_json"), "id": call["id"], "name": call["name"], "input": call["args"]}
    if block["type"] == "function_call":
        return {**block, "call_id": call["id"], "name": call["name"], "arguments": json.dumps(call["args"])}
    return {**call, "extras": _less(block.get("extras", {}), "arguments")}


def _unlinked(block: Any) -> Any:
    if isinstance(block, dict) and block.get("type") == "tool_call":
        return {**block, "extras": _less(block["extras"], "item_id")}
    return _less(block, "id") if isinstance(block, dict) and block.get("type") in ("text", "function_call") else block


def _is_call(block: Any) -> bool:
    return isinstance(block, dict) and block.get("type") in _CALL_BLOCKS


def _is_linked_reasoning(block: Any) -> bool:
    return isinstance(block, dict) and block.get("type") == "reasoning" and "id" in block


def _call_id(block: Any) -> str:
    return storable(str(block.get("call_id" if block["type"] == "function_call" else "id") or ""))


def _less(block: Block, key: str) -> Block:
    return {name: value for name, value in block.items() if name != key}


def is_shallow(value: Any, depth: int = 0) -> bool:
    """Whether a value can be stored and sent as JSON: it is not nested too deeply, and its numbers are finite."""
    if not isinstance(value, dict | list):
        return not isinstance(value, float) or math.isfinite(value)
    inner = value.values() if isinstance(value, dict) else value
    return depth < _MAX_DEPTH and all(is_shallow(item, depth + 1) for item in inner)
