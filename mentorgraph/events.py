"""What happens in a run, as `chat.stream`, `chat.transcript` and `Mentor(on_event=...)` give it."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from mentorgraph.markup import cards
from mentorgraph.markup.tags import Markup, aside, joined, page, paragraph
from mentorgraph.reply import Call, Confirmation, Event, Question, Remark, Reply, Verdict
from mentorgraph.user import User

__all__ = [
    "Attachment",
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
class Attachment:
    """A file that came with a message. `chat.file(id)` gives its content. `size` is in bytes."""

    id: str
    name: str
    mime_type: str
    size: int


@dataclass(frozen=True)
class UserMessage(Event):
    """What the user sent. It begins each turn of a transcript, and is in no stream."""

    id: str
    text: str
    files: list[Attachment] = field(default_factory=list)
    context: dict[str, Any] | None = None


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

    def card(
        self,
        user: User | None,
        told: Mapping[str, str] | None = None,
        *,
        prose: Callable[[str], Markup] = paragraph,
        with_waiting: bool = True,
    ) -> Markup:
        """Its HTML, for the displays.

        Args:
            user: Who wrote its messages.
            told: By a call's id, what the model was told of it.
            prose: Renders an agent's text.
            with_waiting: Whether a confirmation or a question is shown.
        """
        if not self:
            return aside("No messages yet.")
        shown = (event for event in self if with_waiting or not isinstance(event, Confirmation | Question))
        return joined(
            [aside("Earlier turns are not shown.") if self.earlier else "", *_cards(shown, user, told or {}, prose)]
        )

    def _repr_html_(self) -> str:
        return str(page(self.card(self[0].user if self else None)))


def _cards(
    events: Iterable[Event], user: User | None, told: Mapping[str, str], prose: Callable[[str], Markup]
) -> Iterator[str]:
    discussions: dict[str, list[Markup]] = {}  # by team, until its verdict
    last: Event | None = None
    for event in events:
        if isinstance(event, UserMessage | Reply):
            yield from _unfinished(discussions)
        match event:
            case UserMessage():
                yield cards.message(user, event.text, [file.name for file in event.files], event.context)
            case Text() if not (isinstance(last, Verdict) and last.agent == event.agent):
                yield cards.answer(event.agent, prose(event.text))
            case Handoff():
                yield cards.handoff(event.agent, event.to)
            case CallStarted():
                yield cards.call(event.action, event.args, "running")
            case Progress():
                yield cards.progress(event.action, event.text, event.fraction)
            case Call():
                yield event.card(told.get(event.id, ""))
            case Remark():
                discussions.setdefault(event.agent.rpartition(".")[0], []).append(cards.remark(event.agent, event.text))
            case Verdict():
                discussions.pop(event.agent, None)
                yield event.card()
            case Confirmation():
                yield event.batch_card(with_verdict=False)
            case Question():
                yield event.card()
            case Reply():
                yield from (cards.notices(event.notices), cards.ending(event.stop_reason))
        last = event
    yield from _unfinished(discussions)


def _unfinished(discussions: dict[str, list[Markup]]) -> Iterator[Markup]:
    while discussions:
        yield cards.discussion(*discussions.popitem(), approved=None)
