"""Reads and mends the messages of a LangChain agent, which hold other tools' calls and other middleware's notes."""

from collections.abc import Iterator, Sequence

from langchain_core.messages import AIMessage, AnyMessage, ToolCall, ToolMessage

from mentorgraph.catalog.entries import Catalog
from mentorgraph.transcript.marks import result_mark


def is_from_user(message: AnyMessage) -> bool:
    """LangChain's middleware writes summaries and notes in the user's role, and marks them."""
    return message.type == "human" and "lc_source" not in message.additional_kwargs


def user_texts(messages: Sequence[AnyMessage]) -> Iterator[str]:
    return (str(message.text) for message in messages if is_from_user(message))


def data_texts(messages: Sequence[AnyMessage]) -> Iterator[str]:
    """What any tool returned, and summaries, which may repeat it."""
    for message in messages:
        is_result = isinstance(message, ToolMessage) and message.status == "success"
        if is_result or (message.type == "human" and not is_from_user(message)):
            yield str(message.text)


def untrusted_actions(messages: Sequence[AnyMessage], catalog: Catalog) -> Iterator[str]:
    for message in messages:
        action = catalog.actions.get(message.name or "") if message.type == "tool" else None
        if action and action.untrusted and result_mark(message).outcome in ("done", "failed"):
            yield action.name


def calls_since(messages: Sequence[AnyMessage], turn_id: str) -> int:
    """How many calls have been through the gate since the user's message."""
    start = next((position for position, message in enumerate(messages) if message.id == turn_id), 0)
    return sum(bool(result_mark(message).outcome) for message in messages[start:] if message.type == "tool")


def last_asking(messages: Sequence[AnyMessage]) -> int | None:
    """The position of the model's last message."""
    return next((position for position in reversed(range(len(messages))) if messages[position].type == "ai"), None)


def open_calls(messages: Sequence[AnyMessage], position: int) -> list[ToolCall]:
    asking = messages[position]
    assert isinstance(asking, AIMessage)
    answered = {message.tool_call_id for message in messages[position:] if isinstance(message, ToolMessage)}
    return [call for call in asking.tool_calls if call["id"] not in answered]
