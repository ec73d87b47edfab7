"""What happens in a run, as `chat.stream`, `chat.transcript` and `Mentor(on_event=...)` give it."""

from collections.abc import Iterable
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
    "Transcript",
    "UserMessage",
    "Verdict",
]


@dataclass(frozen=True)
class UserMessage(Event):
    """What the user sent. It begins each turn of a transcript, and is in no stream."""

    id: str
    text: str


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


class Transcript(list[Event]):
    """A page of a thread: the events of whole turns, oldest first.

    Attributes:
        earlier: Give it as `before` for the page in front of this one. It is None at the thread's start.
        pending: On the last page, the confirmation that the thread waits for.
        question: On the last page, the question that it waits on.
    """

    def __init__(self, events: Iterable[Event] = (), earlier: str | None = None) -> None:
        super().__init__(events)
        self.earlier = earlier
        self.pending = next((event for event in self if isinstance(event, Confirmation)), None)
        self.question = next((event for event in self if isinstance(event, Question)), None)
