"""Reads the messages, commands and content blocks in which LangChain and MCP tools wrap their results."""

import json
from collections.abc import Mapping
from typing import Any

from langchain_core.messages import BaseMessage, ToolMessage

from mentorgraph.catalog.hints import class_names

_MEDIA = ("image", "audio", "video", "file", "document", "media", "resource", "image_url", "input_audio", "input_image")
# The MCP SDK's result has a package and spellings of its own in version 1 and in version 2.
_WRAPPERS = {"langgraph.Command", "mcp.CallToolResult", "mcp_types.CallToolResult", "fastmcp.CallToolResult"}
_TEXT_KEYS = {"type", "text", "annotations", "extras", "index", "cache_control", "_meta"}


def is_message(value: Any) -> bool:
    """Whether it is a LangChain message, a LangGraph `Command` or an MCP server's result."""
    return isinstance(value, BaseMessage) or not _WRAPPERS.isdisjoint(class_names(type(value)))


def reports_error(message: Any) -> bool:
    """Whether a message says that its tool failed."""
    message = _innermost(message)
    return getattr(message, "status", None) == "error" or _field(message, "is_error", "isError") is True


def message_text(message: Any) -> str:
    """What a message says. The rest of a command is a graph's private state, and an artifact is not for models."""
    message = _innermost(message)
    if message is None:
        return "[a command with no message, not shown]"
    if isinstance(message.content, str):
        return message.content
    return "\n".join(map(block_text, content_blocks(message)))


def content_blocks(message: Any) -> list[Any]:
    """A message's content as a list of strings and dicts."""
    content = [message.content] if isinstance(message.content, str) else message.content
    return [
        block if isinstance(block, str | dict) else block.model_dump(mode="json", by_alias=True, exclude_none=True)
        for block in content
    ]


def structured_content(message: Any) -> Any:
    """An MCP result's `structuredContent`, where the result has no text that would repeat it. Otherwise None."""
    artifact = getattr(message, "artifact", None)
    data = artifact.get("structured_content") if isinstance(artifact, dict) else None
    data = _field(message, "structured_content", "structuredContent") if data is None else data
    if data is None or any(block_text(block) for block in content_blocks(message) if not media_note(block)):
        return None
    return data


def are_blocks(value: Any) -> bool:
    """Whether it is a list of content blocks, and not of the app's own rows that happen to have a `type`."""
    if not isinstance(value, list) or all(isinstance(item, str) for item in value):
        return False
    return all(isinstance(item, str) or _is_block(item) for item in value)


def block_text(block: str | dict[str, Any]) -> str:
    """A block's text, a note in place of its media, or else its JSON."""
    if isinstance(block, str):
        return block
    if block.get("type") == "text":
        return str(block.get("text", ""))
    return media_note(block) or json.dumps(block, ensure_ascii=False, default=lambda _: "[not shown]")


def media_note(block: Any) -> str | None:
    """A short note for a block that carries an image, a sound or a file inside it, in any provider's form."""
    kind = block.get("type") if isinstance(block, dict) else None
    if not (isinstance(kind, str) and kind in _MEDIA):
        return None
    parts = [block, *(part for part in (block.get("source"), block.get(kind)) if isinstance(part, dict))]
    if not any(map(_holds_media, parts)):
        return None
    return f"[{kind.removeprefix('input_').removesuffix('_url')}, not shown]"


def _field(message: Any, *spellings: str) -> Any:
    return next((getattr(message, name) for name in spellings if hasattr(message, name)), None)


def _holds_media(part: dict[str, Any]) -> bool:
    if part.keys() & {"base64", "blob", "file_data"}:
        return True
    if "data" in part and part.keys() & {"mime_type", "mimeType", "media_type", "source_type", "format"}:
        return isinstance(part["data"], str | bytes)
    return any(isinstance(url := part.get(key), str) and url.startswith("data:") for key in ("url", "image_url"))


def _is_block(item: Any) -> bool:
    if not (isinstance(item, dict) and "type" in item):
        return False
    if media_note(item) or str(item.get("id")).startswith("lc_"):  # as the ids of LangChain's own blocks do
        return True
    return item["type"] == "text" and isinstance(item.get("text"), str) and item.keys() <= _TEXT_KEYS


def _innermost(message: Any) -> Any:
    """For a command, the tool message with which its update ends, or None. Any other message is itself."""
    if "langgraph.Command" not in class_names(type(message)):
        return message
    update = message.update
    messages = update.get("messages") if isinstance(update, Mapping) else getattr(update, "messages", None)
    for item in reversed(messages if isinstance(messages, list | tuple) else [messages]):
        if isinstance(item, ToolMessage):
            return item
        if isinstance(item, dict) and item.get("role") == "tool":
            return ToolMessage(item.get("content", ""), tool_call_id="", status=item.get("status", "success"))
    return None
