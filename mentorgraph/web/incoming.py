"""Reads a request: its body, who an anonymous visitor is, and the user's message with all that comes with it."""

import hashlib
import ipaddress
from collections.abc import Collection, Sequence
from contextlib import suppress
from itertools import takewhile
from typing import Any, TypeVar

from ag_ui.core import DataSource, Message, RunAgentInput, TextPart, ToolMessage, UserMessage
from fastapi import HTTPException, Request
from pydantic import BaseModel, ValidationError
from starlette.requests import ClientDisconnect

from mentorgraph.errors import InvalidInput

Body = TypeVar("Body", bound=BaseModel)


async def read_body(request: Request, shape: type[Body], max_bytes: int) -> Body:
    # A form or a script on another site cannot send this type unless the host's CORS policy lets it.
    if request.headers.get("content-type", "").partition(";")[0].strip().lower() != "application/json":
        raise HTTPException(415, "Send the body with Content-Type: application/json.")
    body = bytearray()
    try:
        async for chunk in request.stream():
            body += chunk
            if len(body) > max_bytes:
                raise HTTPException(413, f"The body is over {max_bytes:,} bytes. Only the last message is needed.")
        return shape.model_validate_json(body)
    except ClientDisconnect:
        raise HTTPException(400, "The body was cut off.") from None
    except ValidationError as error:
        first = error.errors(include_input=False)[0]
        place = ".".join(map(str, first["loc"])) or "its top level"
        raise InvalidInput(f"The body is malformed at {place:.100}: {first['msg']:.300}") from None


def visitor_key(request: Request) -> str:
    """A visitor is known by their address. With IPv6 that is their network, in which they can pick any address."""
    host = request.client.host if request.client else ""
    with suppress(ValueError):
        address = ipaddress.IPv6Address(host)
        host = str(address.ipv4_mapped or int(address) >> 64)
    return hashlib.sha256(host.encode()).hexdigest()[:32]


def last_user_message(messages: list[Message]) -> UserMessage | None:
    return next((message for message in reversed(messages) if isinstance(message, UserMessage)), None)


def tool_results(messages: list[Message]) -> dict[str, str]:
    """What the client has added since the user's last message as the results of calls, by the calls' ids."""
    latest = takewhile(lambda message: not isinstance(message, UserMessage), reversed(messages))
    return {m.tool_call_id: m.error or _text(m.content) for m in latest if isinstance(m, ToolMessage)}


def read_message(body: RunAgentInput, page_tools: Collection[str]) -> dict[str, Any]:
    """The arguments for `chat.astream`. Of the client's tools, only those named in `page_tools` are taken."""
    if (message := last_user_message(body.messages)) is None:
        raise InvalidInput("The request needs a message with the role user, or a resume entry.")
    parts = [] if isinstance(message.content, str) else message.content
    context: dict[str, list[str]] = {}
    for entry in body.context or ():
        context.setdefault(entry.description, []).append(entry.value)
    tools = [tool for tool in body.tools or () if tool.name in page_tools]
    return {
        "text": _text(message.content),
        "message_id": message.id,
        "files": [_file(part) for part in parts if not isinstance(part, TextPart)],
        "context": {name: "\n".join(values) for name, values in context.items()} or None,
        "tools": [tool.model_dump(include={"name", "description", "parameters"}, exclude_none=True) for tool in tools],
    }


def _text(content: str | Sequence[Any]) -> str:
    return content if isinstance(content, str) else "\n".join(p.text for p in content if isinstance(p, TextPart))


def _file(part: Any) -> dict[str, Any]:
    if not isinstance(part.source, DataSource):
        raise InvalidInput("A file must be sent as data. The server fetches no address.")
    name = part.metadata.get("filename") if isinstance(part.metadata, dict) else None
    return {"type": "file", "base64": part.source.value, "mime_type": part.source.mime_type, "filename": name}
