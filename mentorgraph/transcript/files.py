"""The files in a user's message.

A file arrives as one of LangChain's content blocks. Where the library keeps the thread, that block is stored apart, and
the message holds a reference to it. So a thread is read, cached and checkpointed without its files.
"""

import base64
import hashlib
import json
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple

from langchain_core.messages import AnyMessage, HumanMessage

from mentorgraph.events import Attachment

Block = dict[str, Any]

TEXT = "text-plain"
_PREFIX = "mentorgraph:"
_TEXT_TYPES = ("text/", "application/json")


class File(NamedTuple):
    """What a block holds or refers to. `kind` is its standard type: "image", "file", "text-plain" and so on."""

    kind: str
    name: str
    mime_type: str
    size: int
    """In bytes."""
    id: str | None = None
    """Set if the block is only a reference."""


def file_in(block: object) -> File | None:
    """None for the user's own words, and for a file that only the provider can fetch."""
    if not isinstance(block, dict) or block.get("type") == "text":
        return None
    if str(block.get("file_id")).startswith(_PREFIX) and type(block.get("size")) is int:
        id, size = block["file_id"].removeprefix(_PREFIX), max(block["size"], 0)
        return File(str(block.get("type")), str(block.get("filename")), str(block.get("mime_type")), size, id)
    standard = _standard(block)
    name = str(
        standard.get("filename") or standard.get("title") or standard.get("extras", {}).get("filename") or "file"
    )
    if (text := _text(standard)) is not None:
        return File(TEXT, name, "text/plain", len(text.encode(errors="replace")))
    if isinstance(data := standard.get("base64"), str):
        return File(standard["type"], name, str(standard.get("mime_type")), len(data.rstrip("=")) * 3 // 4)
    return None


def may_have_files(message: AnyMessage) -> bool:
    """A quick first test, as each request goes over its whole history and few messages have files."""
    return isinstance(message.content, list) and message.type == "human"


def files_in(message: AnyMessage) -> Iterator[tuple[Block, File]]:
    for block in message.content if may_have_files(message) else ():
        if isinstance(block, dict) and (file := file_in(block)):
            yield block, file


def attachments(message: AnyMessage) -> list[Attachment]:
    return [Attachment(file.id, file.name, file.mime_type, file.size) for _, file in files_in(message) if file.id]


def text_of(block: Block) -> str:
    """The content of a text file."""
    return _text(_standard(block)) or ""


def bytes_of(block: Block) -> bytes:
    standard = _standard(block)
    return base64.b64decode(standard["base64"]) if (text := _text(standard)) is None else text.encode()


def detached(message: AnyMessage) -> tuple[AnyMessage, dict[str, str]]:
    """The message with references in place of its files, and each file's block as JSON, by its id."""
    stored: dict[str, str] = {}

    def reference(block: Any) -> Any:
        if (file := file_in(block)) is None or file.id:
            return block
        # The id follows from the content alone, so a file that is sent again is not stored again.
        content = json.dumps(_named(block, ""), sort_keys=True)
        id = hashlib.sha256(content.encode()).hexdigest()[:32]
        stored[id] = content
        facts = {"filename": file.name, "mime_type": file.mime_type, "size": file.size}
        return {"type": file.kind, "file_id": _PREFIX + id, **facts}

    if not may_have_files(message):
        return message, stored
    return message.model_copy(update={"content": list(map(reference, message.content))}), stored


def referred_to(messages: Iterable[AnyMessage]) -> list[str]:
    return [file.id for message in filter(may_have_files, messages) for _, file in files_in(message) if file.id]


def reattached(message: AnyMessage, blocks: Mapping[str, Block]) -> AnyMessage:
    """The message as it was sent, as far as `blocks` has its files."""

    def whole(block: Any) -> Any:
        file = file_in(block)
        return _named(blocks[file.id], file.name) if file and file.id and file.id in blocks else block

    if not referred_to([message]):
        return message
    return message.model_copy(update={"content": list(map(whole, message.content))})


def _named(block: Block, name: str) -> Block:
    return {**block, "filename": name} if "filename" in block else block


def _standard(block: Block) -> Block:
    """LangChain reads each provider's form of a block, and fails in many ways on one that is malformed."""
    try:
        standard = dict(HumanMessage([block]).content_blocks[0])
    except (TypeError, ValueError, KeyError, AttributeError, IndexError):
        return {}
    return standard if isinstance(standard.get("extras", {}), dict) else {}


def _text(standard: Block) -> str | None:
    if standard.get("type") == TEXT and isinstance(standard.get("text"), str):
        return str(standard["text"])
    if isinstance(standard.get("base64"), str) and str(standard.get("mime_type")).startswith(_TEXT_TYPES):
        try:
            return base64.b64decode(standard["base64"]).decode("utf-8-sig", errors="replace")
        except ValueError:
            return None
    return None
