"""Sends Anthropic's thinking blocks back only where they still hold.

A block's signature covers the prompt, the tools and the messages before it, and a request in which those differ is
refused. Each agent has its own prompt and view, so a reply notes a fingerprint of its request, and its thinking goes
back only behind that very request.
"""

import hashlib
import json
from collections.abc import Iterator, Sequence
from typing import Any

from langchain_core.messages import AIMessage, AnyMessage

_FINGERPRINT = "mentorgraph_request"


def without_stale_thinking(request: list[AnyMessage], tools: Any) -> list[AnyMessage]:
    if not any(map(_has_thinking, request)):
        return request
    kept = []
    for message, before in zip(request, _fingerprints(request, tools), strict=False):
        if _has_thinking(message) and message.response_metadata.get(_FINGERPRINT) != before:
            content = [block for block in message.content if not _is_thinking(block)]
            message = message.model_copy(update={"content": content or ""})
        kept.append(message)
    return kept


def with_fingerprint(reply: AIMessage, request: Sequence[AnyMessage], tools: Any) -> AIMessage:
    if not _has_thinking(reply):
        return reply
    *_, whole = _fingerprints(request, tools)
    return reply.model_copy(update={"response_metadata": {**reply.response_metadata, _FINGERPRINT: whole}})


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
    """In Anthropic's own form, or in LangChain's standard one."""
    if not isinstance(block, dict):
        return False
    if block.get("type") == "non_standard":
        return _is_thinking(block.get("value"))
    if block.get("type") == "reasoning":
        return "signature" in block.get("extras", {})
    return block.get("type") in ("thinking", "redacted_thinking")
