"""What `chat.stream` gives while a run goes on. The last event is the `Reply`."""

from dataclasses import dataclass
from typing import Any

from mentorgraph.reply import Call, Confirmation, Remark, Reply, Verdict

__all__ = ["Call", "CallStarted", "Confirmation", "Event", "Handoff", "Remark", "Reply", "Text", "Verdict"]


@dataclass(frozen=True)
class Text:
    """A piece of what an agent says to the user. The pieces of one message share a `message_id`."""

    agent: str
    text: str
    message_id: str


@dataclass(frozen=True)
class Handoff:
    """`agent` gave the request to the agent `to`."""

    agent: str
    to: str
    request: str


@dataclass(frozen=True)
class CallStarted:
    """A call passed the gate and is running. A `Call` with the same `id` follows."""

    id: str
    agent: str
    action: str
    args: dict[str, Any]


Event = Text | Handoff | CallStarted | Call | Remark | Verdict | Confirmation | Reply
