"""The graph's state is its messages and nothing else. Whose move it is follows from them.

Each message that a node writes carries a *stamp*: plain data under `response_metadata["mentorgraph"]`, which no
provider is sent. A stamp steers the conversation, but grants nothing: that is the ledger's job.
"""

import hashlib
from collections.abc import Mapping, Sequence
from typing import Annotated, Any, cast

from langchain_core.messages import AIMessage, AnyMessage, BaseMessage, RemoveMessage, ToolMessage
from langgraph.channels import DeltaChannel
from langgraph.graph import add_messages
from typing_extensions import TypedDict

STAMP = "mentorgraph"
_NO_STAMP: Mapping[str, Any] = {}


def stamp(message: BaseMessage) -> Mapping[str, Any]:
    return message.response_metadata.get(STAMP) or _NO_STAMP


def stamped(**entries: Any) -> dict[str, Any]:
    return {STAMP: {name: value for name, value in entries.items() if value is not None}}


def digest(*parts: str, length: int = 32) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:length]


def tool_result(call_message: AIMessage, tool_call_id: str, text: str, *, ok: bool, **entries: Any) -> ToolMessage:
    """A call's result. Its id follows from the call, so that a result written twice is stored once."""
    if (mark := stamp(call_message)).get("review"):
        entries["before"] = mark.get("before")
    return ToolMessage(
        text,
        id=digest(call_message.id or "", tool_call_id, length=16),
        tool_call_id=tool_call_id,
        status="success" if ok else "error",
        response_metadata=stamped(**entries),
    )


def merge(messages: list[AnyMessage], writes: Sequence[Any]) -> list[AnyMessage]:
    """`add_messages` for a batch of writes, which goes over the thread once, not once for each write.

    A message stamped `before` goes in front of the message with that id. A late result reaches its call that way,
    even after a parent graph has kept it in the order of writing. One stamped `once` replaces nothing.
    """
    merged, ids = list(messages), {message.id for message in messages}
    for write in writes:
        for message in write if isinstance(write, list) else [write]:
            is_new = isinstance(message, BaseMessage) and message.id and message.id not in ids
            if is_new and not isinstance(message, RemoveMessage):
                before = stamp(message).get("before")
                place = len(merged)
                if before and before in ids:
                    place = next(i for i in reversed(range(place)) if merged[i].id == before)
                merged.insert(place, message)
                ids.add(message.id)
            elif not (isinstance(message, BaseMessage) and stamp(message).get("once")):
                merged = cast(list[AnyMessage], add_messages(cast(Any, merged), [message]))
                ids = {message.id for message in merged}
    return merged


# A snapshot stores the whole thread again, and saves little: loading time goes to the messages themselves.
MESSAGES: DeltaChannel[Any] = DeltaChannel(merge, snapshot_frequency=1_000_000)


class State(TypedDict):
    messages: Annotated[list[AnyMessage], MESSAGES]


class Context(TypedDict, total=False):
    """A TypedDict, as a pydantic model here would turn a client's JSON into a real `User`."""

    user: Any
