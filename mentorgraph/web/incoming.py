"""Reads a request: its body, who an anonymous visitor is, and the user's message."""

import hashlib
import ipaddress
from typing import Any, TypeVar

from ag_ui.core import Message, TextPart, UserMessage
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
    try:
        address = ipaddress.IPv6Address(host)
        host = str(address.ipv4_mapped or int(address) >> 64)
    except ValueError:
        pass
    return hashlib.sha256(host.encode()).hexdigest()[:32]


def last_user_message(messages: list[Message]) -> UserMessage | None:
    return next((message for message in reversed(messages) if isinstance(message, UserMessage)), None)


def read_message(message: UserMessage | None) -> dict[str, Any]:
    """The arguments for `chat.astream`."""
    if message is None:
        raise InvalidInput("The request needs a message with the role user, or a resume entry.")
    if isinstance(message.content, str):
        return {"text": message.content, "message_id": message.id}
    texts = [part.text for part in message.content if isinstance(part, TextPart)]
    if len(texts) < len(message.content):
        raise InvalidInput("A message can hold only text. Send it without its attachments.")
    return {"text": "\n".join(texts), "message_id": message.id}
