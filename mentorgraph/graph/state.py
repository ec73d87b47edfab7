"""The graph's state is its messages and nothing else. Whose move it is follows from their marks."""

from collections.abc import Sequence
from typing import Annotated, Any, cast

from langchain_core.messages import AnyMessage, BaseMessage
from langgraph.channels import DeltaChannel
from langgraph.graph import add_messages
from typing_extensions import TypedDict

from mentorgraph.transcript.marks import placement


class _Thread(list[AnyMessage]):
    """Messages that remember their ids, so that adding one does not go over all the others."""

    ids: set[str | None]


def merge(messages: list[AnyMessage], writes: Sequence[Any]) -> list[AnyMessage]:
    """`add_messages` for a batch of writes, at a cost that follows the writes and not the thread.

    It also honours each message's `Placement`, even after a parent graph has kept them in the order of writing.
    """
    merged = _Thread(messages)
    merged.ids = ids = set(messages.ids) if isinstance(messages, _Thread) else {message.id for message in messages}
    for write in writes:
        for message in write if isinstance(write, list) else [write]:
            before, once = placement(message) if isinstance(message, BaseMessage) else (None, False)
            is_new = isinstance(message, BaseMessage) and message.id and message.id not in ids
            if is_new and message.type != "remove":
                place = len(merged)
                if before and before in ids:
                    place = next(i for i in reversed(range(place)) if merged[i].id == before)
                merged.insert(place, message)
                ids.add(message.id)
            elif not once:
                merged[:] = cast(list[AnyMessage], add_messages(cast(Any, merged[:]), [message]))
                merged.ids = ids = {message.id for message in merged}
    return merged


# A snapshot stores the whole thread again, and saves little: loading time goes to the messages themselves.
MESSAGES: DeltaChannel[Any] = DeltaChannel(merge, snapshot_frequency=1_000_000)


class State(TypedDict):
    messages: Annotated[list[AnyMessage], MESSAGES]


class Context(TypedDict, total=False):
    """A TypedDict, as a pydantic model here would turn a client's JSON into a real `User`."""

    user: Any
