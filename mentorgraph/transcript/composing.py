"""Makes a user's message from their words, their files, and what they have on screen."""

import base64
import codecs
import os
import re
import secrets
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

from langchain_core.messages import HumanMessage

from mentorgraph.errors import InvalidInput
from mentorgraph.limits import Limits
from mentorgraph.text import as_plain_json, printable, storable
from mentorgraph.transcript.files import TEXT, Block, bytes_of, file_in
from mentorgraph.transcript.marks import PageMark, metadata

GivenFile = os.PathLike[str] | tuple[str, bytes] | Mapping[str, Any]
Files = Sequence[GivenFile] | None
Context = Mapping[str, Any] | None
Tools = Sequence[Mapping[str, Any]] | None

_NAME_CHARS = 200
_SIGNATURES = {
    "image/png": rb"\x89PNG\r\n\x1a\n",
    "image/jpeg": rb"\xff\xd8\xff",
    "image/gif": rb"GIF8[79]a",
    "image/webp": rb"RIFF....WEBP",
    "application/pdf": rb"%PDF-",
}


def user_message(
    text: str, *, files: Files = None, context: Context = None, tools: Tools = None, limits: Limits | None = None
) -> HumanMessage:
    """The message that `chat.send` would make, for `mentor.graph` or a parent graph.

    Args:
        text: The user's words. They may be empty if there are files.
        files: Images, PDFs and text files, each a `Path`, a name with its bytes, or a content block with its data.
        context: What the user has on screen, as JSON. It is data for the model, and never says who they are.
        tools: What their page can do during this turn, each with a `name`, a `description` and `parameters`.
        limits: The app's, if it allows more files, or larger ones, than the default.

    Raises:
        InvalidInput: A part is malformed or too large, or a file is of another kind.
    """
    if not isinstance(text, str):
        raise InvalidInput(f"A message must be a string, not a {type(text).__name__}.")
    blocks = _blocks(_listed(files, "files"), limits or Limits())
    words = [{"type": "text", "text": text}] if text.strip() else []
    if not isinstance(context, Mapping | None):
        raise InvalidInput(f"context must be a mapping, such as {{'case': 'C-1'}}, not a {type(context).__name__}.")
    mark = PageMark(
        _as_json(dict(context), "context") if context else None, _as_json(_listed(tools, "tools"), "tools") or ()
    )
    marked = metadata(mark) if any(mark) else {}
    return HumanMessage([*blocks, *words] if blocks else text, id=secrets.token_hex(8), response_metadata=marked)


def too_many_files(count: int, limits: Limits) -> InvalidInput:
    return InvalidInput(f"The message has {count:,} files, and the limit is {limits.files:,}.")


def too_many_bytes(limits: Limits) -> InvalidInput:
    return InvalidInput(f"The message's files are larger than the limit of {limits.file_bytes:,} bytes together.")


def _listed(given: object, what: str) -> list[Any]:
    if not isinstance(given, list | tuple | None):
        raise InvalidInput(f"{what} must be a list, not a {type(given).__name__}.")
    return list(given or ())


def _as_json(value: object, what: str) -> Any:
    try:
        return storable(as_plain_json(value))
    except (ValueError, RecursionError) as error:
        raise InvalidInput(f"{what} must be JSON: {error!s:.200}") from None


def _blocks(files: list[Any], limits: Limits) -> list[Block]:
    if len(files) > limits.files:
        raise too_many_files(len(files), limits)
    blocks, room = [], limits.file_bytes
    for given in files:
        name, data = _read(given, room)
        if data is None or (room := room - len(data)) < 0:
            raise too_many_bytes(limits)
        blocks.append(_block(" ".join(printable(name[-_NAME_CHARS:]).split()) or "file", data))
    return blocks


def _read(given: object, room: int) -> tuple[str, bytes | None]:
    """A file's name and content. Little more than `room` bytes is ever read."""
    try:
        match given:
            case os.PathLike():
                with open(given, "rb") as opened:
                    return os.path.basename(os.fsdecode(given)), opened.read(room + 1)
            case (str(name), bytes() | bytearray() | memoryview() as data):
                return name, bytes(data)
            case dict() if (file := file_in(given)) and not file.id:
                return file.name, bytes_of(given) if file.size <= room else None
    except (OSError, ValueError) as error:
        raise InvalidInput(f"A file cannot be read: {error}") from None
    # A string may have come from a user, who must not be able to name a file on the server, or an address.
    raise InvalidInput(
        "A file must be a pathlib.Path, a pair of a name and bytes, or a content block that holds its data as base64. "
        f"This is a {type(given).__name__}, and no address is fetched."
    )


def _block(name: str, data: bytes) -> Block:
    """The content says what kind of file it is, as a name or a browser can be wrong."""
    if not data:
        raise InvalidInput(f"The file {name!r} is empty.")
    for mime_type, signature in _SIGNATURES.items():
        if re.match(signature, data, re.DOTALL):
            kind = "image" if mime_type.startswith("image/") else "file"
            return {"type": kind, "base64": base64.b64encode(data).decode(), "mime_type": mime_type, "filename": name}
    with suppress(UnicodeDecodeError):
        text = data.decode("utf-16" if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) else "utf-8-sig")
        if "\0" not in text:
            return {"type": TEXT, "text": text, "mime_type": "text/plain", "filename": name}
    raise InvalidInput(f"The file {name!r} is not a PNG, JPEG, GIF or WebP image, a PDF, or text in UTF-8.")
