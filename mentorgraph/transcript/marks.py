"""What the library notes on the messages that it writes.

A mark is stored as plain data under `response_metadata["mentorgraph"]`, which no provider is sent. Marks steer the
conversation, but grant nothing: a client may be able to forge them, so only the ledger can let a write run.
"""

import hashlib
from collections.abc import Sequence
from typing import Any, NamedTuple, TypeVar

from langchain_core.messages import AIMessage, AnyMessage, BaseMessage, ToolMessage

from mentorgraph.reply import Cause, Outcome, StopReason

Json = dict[str, Any]

_KEY = "mentorgraph"


class Placement(NamedTuple):
    """Where any message goes when it joins the thread."""

    before: str | None = None
    """The id of the message in front of which it goes. A late result reaches its call that way."""
    once: bool = False
    """Whether it is dropped if the thread already has a message with its id."""


class PageMark(NamedTuple):
    """On a user's message: the page that it was sent from."""

    context: Json | None = None
    """What the user had on screen."""
    tools: Sequence[Json] = ()
    """What the page can do for the agents, during this turn."""


class StepMark(NamedTuple):
    """On an agent's message. A message of the host's has no `agent`."""

    agent: str = ""
    stop: StopReason | None = None
    """Set on the message that the user was given, and says why the turn ended."""
    notices: Sequence[str] = ()
    """What the library itself told the user beside that message."""
    json: bool = False
    """Whether the text is JSON that fits the agent's output schema."""
    tries: int = 1
    """How many model calls it took. It is 0 for a message that the library wrote."""
    withheld: int = 0
    """How many of those calls gave a sentence that the reply check did not let through."""
    key: str | None = None
    """Random, and part of the id of each of its calls, as providers repeat their own ids."""
    broken: Sequence[str] = ()
    """The ids of its calls whose arguments were cut off, or were not JSON."""
    oversized: Sequence[str] = ()
    """The ids of its calls whose arguments were past the limit, and were not stored."""
    before: str | None = None

    # The request that the model answered.
    user: Json | None = None
    tools: Sequence[str] | None = None
    off: Sequence[str] = ()
    """The agent's actions that the app had switched off."""
    prompt: str | None = None
    """The prompt's hash."""
    rules: str | None = None
    """The hash under which the ledger keeps the agent's rules."""
    window: Sequence[int] = ()
    """How many earlier turns were sent, and how many of those were whole."""
    picked: str | None = None
    """The specialist that was picked with no model call."""

    # A team's discussion.
    team: str | None = None
    review: str | None = None
    """The review's id, if the team is reviewing a call."""
    call: str | None = None
    """On a review's first message, the call's id in the ledger. `tool_call_id` is its id in the transcript."""
    tool_call_id: str | None = None
    data: Json | None = None
    """On a discussion's last message, the verdict: `approved` and `reason`."""


class ResultMark(NamedTuple):
    """On the result of a call."""

    outcome: Outcome | None = None
    """None for a handoff, a verdict, or a call that never reached the gate."""
    cause: Cause | None = None
    recorded: bool = False
    """Whether the ledger has the call."""
    args: Json | None = None
    """The arguments as they were shown and run, where those are not the model's own."""
    trail: Sequence[Json] = ()
    """The call's trail as the ledger stores it, less the identity of a second person."""
    questions: Sequence[Json] = ()
    """Each `answer` that a read got from the user, the last with its `question` and any `schema`."""
    to: str | None = None
    """The agent that a handoff moved control to."""
    page: bool = False
    """Whether the user's page gave it, as the result of one of its own tools."""
    limit: bool = False
    """Whether the call was past a limit, so that the turn must end."""
    before: str | None = None


Message = TypeVar("Message", bound=BaseMessage)
Mark = TypeVar("Mark", Placement, PageMark, StepMark, ResultMark)


def placement(message: BaseMessage) -> Placement:
    stored = message.response_metadata.get(_KEY) or {}
    return Placement(stored.get("before"), stored.get("once", False))


def page_mark(message: BaseMessage) -> PageMark:
    return _read(PageMark, message)


def step_mark(message: BaseMessage) -> StepMark:
    return _read(StepMark, message)


def result_mark(message: BaseMessage) -> ResultMark:
    return _read(ResultMark, message)


def metadata(mark: Mark) -> Json:
    """The `response_metadata` that holds a mark."""
    defaults = mark._field_defaults
    return {_KEY: {name: value for name, value in zip(mark._fields, mark, strict=True) if value != defaults[name]}}


def remarked(message: AIMessage, **changes: Any) -> AIMessage:
    """The message with some fields of its mark changed."""
    marked = metadata(step_mark(message)._replace(**changes))
    return message.model_copy(update={"response_metadata": {**message.response_metadata, **marked}})


def placed_before(message: AnyMessage, id: str) -> AnyMessage:
    """The message, marked to go in front of the one with that id."""
    return placed(message, Placement(before=id))


def placed(message: Message, place: Placement) -> Message:
    """The message with a placement added to its mark."""
    mark = {**(message.response_metadata.get(_KEY) or {}), **metadata(place)[_KEY]}
    return message.model_copy(update={"response_metadata": {**message.response_metadata, _KEY: mark}})


def tool_result(asking: AIMessage, tool_call_id: str, text: str, mark: ResultMark, *, ok: bool) -> ToolMessage:
    """A call's result. Its id follows from the call, so that a result written twice is stored once."""
    if (step := step_mark(asking)).review:
        mark = mark._replace(before=step.before)
    return ToolMessage(
        text,
        id=digest(asking.id or "", tool_call_id, length=16),
        tool_call_id=tool_call_id,
        status="success" if ok else "error",
        response_metadata=metadata(mark),
    )


def message_key(message: AIMessage) -> str:
    return str(step_mark(message).key or message.id)


def call_id(thread_id: str, message_key: str, tool_call_id: str) -> str:
    """A call's id in the ledger, which is the same from whichever checkpoint the call is reached."""
    return digest(thread_id, message_key, tool_call_id)


def digest(*parts: str, length: int = 32) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:length]


def _read(kind: type[Mark], message: BaseMessage) -> Mark:
    stored = message.response_metadata.get(_KEY) or {}
    if stored.keys() <= kind._field_defaults.keys():
        return kind(**stored)
    return kind(**{name: value for name, value in stored.items() if name in kind._field_defaults})
