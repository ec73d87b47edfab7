"""Sends a model's reasoning back only where it still holds.

Reasoning comes in blocks that only the model that wrote them can read, so any other gets just the text and the calls.
A signature may also cover the prompt, the tools and the messages before it, and a request in which those differ is
refused. Each agent has its own prompt and view, so signed thinking goes back only behind the very same request.
"""

import hashlib
import json
from collections.abc import Iterator, Sequence
from typing import Any

from langchain_core.messages import AIMessage, AnyMessage

_FINGERPRINT = "mentorgraph_request"
_WRITER = "mentorgraph_model"


def readable_by(model: str, request: list[AnyMessage], tools: Any) -> list[AnyMessage]:
    """The request, less the reasoning that this model would refuse."""
    request = [_plain(message) if _is_anothers(message, model) else message for message in request]
    if not any(map(_has_thinking, request)):
        return request
    kept = []
    for message, before in zip(request, _fingerprints(request, tools), strict=False):
        if _has_thinking(message) and message.response_metadata.get(_FINGERPRINT) != before:
            content = [block for block in message.content if not _is_thinking(block)]
            message = message.model_copy(update={"content": content or ""})
        kept.append(message)
    return kept


def signed(reply: AIMessage, model: str, request: Sequence[AnyMessage], tools: Any) -> AIMessage:
    """The reply, with a note of the model and the request that its reasoning belongs to."""
    if not _has_blocks(reply):
        return reply
    notes = {_WRITER: model}
    if _has_thinking(reply):
        *_, notes[_FINGERPRINT] = _fingerprints(request, tools)
    return reply.model_copy(update={"response_metadata": {**reply.response_metadata, **notes}})


def _has_blocks(message: AnyMessage) -> bool:
    return message.type == "ai" and (
        isinstance(message.content, list) or "reasoning_content" in message.additional_kwargs
    )


def _is_anothers(message: AnyMessage, model: str) -> bool:
    if not _has_blocks(message):
        return False
    # Version 0.1 noted only the fingerprint, which then decides.
    return message.response_metadata.get(_WRITER, model if _FINGERPRINT in message.response_metadata else None) != model


def _plain(message: Any) -> AIMessage:
    return AIMessage(str(message.text), tool_calls=message.tool_calls)


def _fingerprints(request: Sequence[AnyMessage], tools: Any) -> Iterator[str]:
    """One for what comes before each message, and last one for the whole request."""
    running = hashlib.sha256(json.dumps(tools, default=str).encode())
    for message in request:
        yield running.hexdigest()[:16]
        said = [message.text, message.tool_calls] if isinstance(message, AIMessage) else message.content
        running.update(json.dumps([message.type, said], sort_keys=True, default=str).encode())
    yield running.hexdigest()[:16]


def _has_thinking(message: AnyMessage) -> bool:
    return isinstance(message.content, list) and any(map(_is_thinking, message.content))


def _is_thinking(block: Any) -> bool:
    """In Anthropic's, Gemini's or Bedrock's own form, or in LangChain's standard one."""
    if not isinstance(block, dict):
        return False
    if block.get("type") == "non_standard":
        return _is_thinking(block.get("value"))
    if block.get("type") == "reasoning":
        return not {"signature", "redacted_content"}.isdisjoint(block.get("extras", {}))
    return block.get("type") in ("thinking", "redacted_thinking", "reasoning_content")
