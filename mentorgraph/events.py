"""What happens in a run, as `chat.stream` and `Mentor(on_event=...)` give it."""

from dataclasses import dataclass
from typing import Any

from mentorgraph.reply import Call, Confirmation, Event, Question, Remark, Reply, Verdict

__all__ = [
    "Call",
    "CallStarted",
    "Confirmation",
    "Event",
    "Handoff",
    "Progress",
    "Question",
    "Refusal",
    "Remark",
    "Reply",
    "Text",
    "Verdict",
]


@dataclass(frozen=True)
class Text(Event):
    """A piece of what an agent says to the user. The pieces of one message share a `message_id`."""

    agent: str
    text: str
    message_id: str


@dataclass(frozen=True)
class Handoff(Event):
    """`agent` gave the request to the agent `to`."""

    agent: str
    to: str
    request: str


@dataclass(frozen=True)
class CallStarted(Event):
    """A call passed the gate and is running. A `Call` with the same `id` follows."""

    id: str
    agent: str
    action: str
    args: dict[str, Any]


@dataclass(frozen=True)
class Progress(Event):
    """How far the running call `id` has got, as its action said with `CallContext.progress`."""

    id: str
    agent: str
    action: str
    text: str
    fraction: float | None = None


@dataclass(frozen=True)
class Refusal(Event):
    """A message or a decision was turned away, and changed nothing. `error` names what the caller got."""

    error: str
    message: str
