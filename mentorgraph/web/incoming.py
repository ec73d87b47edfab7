"""Reads a request. All that it takes from a client is one message's text, or one decision."""

from typing import Any, Literal, TypeVar

from ag_ui.core import Message, ResumeEntry, RunAgentInput, TextPart, UserMessage
from fastapi import HTTPException, Request
from pydantic import BaseModel, ValidationError
from starlette.requests import ClientDisconnect

from mentorgraph.chat import Chat
from mentorgraph.errors import InvalidInput
from mentorgraph.gate import decisions

Body = TypeVar("Body", bound=BaseModel)


class ApproverDecision(BaseModel):
    type: Literal["approve", "reject"]
    message: str | None = None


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


async def read_move(body: RunAgentInput, chat: Chat) -> dict[str, Any]:
    """The arguments for `chat.astream`."""
    if not body.resume:
        return _message(body.messages)
    if len(body.resume) > 1:
        raise InvalidInput(f"One confirmation is pending at a time, so resume takes one entry, not {len(body.resume)}.")
    return await _decision(body.resume[0], chat)


def _message(messages: list[Message]) -> dict[str, Any]:
    message = next((message for message in reversed(messages) if isinstance(message, UserMessage)), None)
    if message is None:
        raise InvalidInput("The request needs a message with the role user, or a resume entry.")
    if isinstance(message.content, str):
        return {"text": message.content, "message_id": message.id}
    texts = [part.text for part in message.content if isinstance(part, TextPart)]
    if len(texts) < len(message.content):
        raise InvalidInput("A message can hold only text. Send it without its attachments.")
    return {"text": "\n".join(texts), "message_id": message.id}


async def _decision(entry: ResumeEntry, chat: Chat) -> dict[str, Any]:
    if entry.status == "cancelled":
        return {"reject": entry.interrupt_id}
    pending = await chat.apending()
    if pending is None or pending.id != entry.interrupt_id:
        raise decisions.stale()
    decision = decisions.from_json(entry.payload, chat.user, pending.id, pending.action)
    if decision.type == "reject":
        return {"reject": pending.id, "reason": decision.reason}
    return {"approve": pending.id, "args": decision.args}
