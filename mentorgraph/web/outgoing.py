"""What a client is sent: a run as AG-UI's events, and a page of a thread."""

from collections.abc import Iterable, Iterator
from typing import Any

from ag_ui import core as agui
from pydantic import BaseModel, Field

from mentorgraph.catalog.entries import Catalog
from mentorgraph.errors import ModelError, RunFailed
from mentorgraph.events import Confirmation, Event, Question, Reply, Text, Transcript
from mentorgraph.text import storable
from mentorgraph.web import interrupts
from mentorgraph.web.messages import Message, Translator, said_in
from mentorgraph.web.numbers import for_client


class ThreadView(BaseModel):
    """A page of a thread. `messages` and `pending` are for a plain client, which shows text and one call at a time."""

    id: str
    messages: list[agui.UserMessage | agui.AssistantMessage]
    pending: agui.Interrupt | None
    transcript: list[Message]
    interrupts: list[agui.Interrupt]
    pending_tool_call_ids: list[str] = Field(serialization_alias="pendingToolCallIds")
    earlier: str | None


def thread_view(thread_id: str, page: Transcript, catalog: Catalog) -> ThreadView:
    waiting, translator = _waiting(page.pending, page.question, catalog), Translator(catalog)
    return ThreadView(
        id=thread_id,
        messages=said_in(page),
        pending=waiting[0] if page.pending else None,
        transcript=[message for event in page for message in translator.of(event)],
        interrupts=waiting,
        pending_tool_call_ids=_page_calls(page.question),
        earlier=page.earlier,
    )


class RunEvents:
    """Translates one run. It remembers which message is open, as AG-UI brackets each."""

    def __init__(self, thread_id: str, run_id: str, catalog: Catalog, translator: Translator) -> None:
        self._run: dict[str, Any] = {"thread_id": thread_id, "run_id": run_id}
        self._catalog, self._translator = catalog, translator
        self._open_message: str | None = None

    def started(self) -> Iterator[agui.BaseEvent]:
        yield agui.RunStartedEvent(**self._run, protocol_version=agui.PROTOCOL_VERSION)

    def of(self, event: Event) -> Iterator[agui.BaseEvent]:
        if not (isinstance(event, Text) and event.message_id == self._open_message):
            yield from self._end_message()
        if not isinstance(event, Text):
            yield from _as_events(self._translator.of(event))
        else:
            if self._open_message is None:
                self._open_message = event.message_id
                yield agui.TextMessageStartEvent(message_id=event.message_id, role="assistant", name=event.agent)
            yield agui.TextMessageContentEvent(message_id=event.message_id, delta=storable(event.text))
        if isinstance(event, Reply):
            yield self._finished(event)

    def snapshot(self, page: Transcript) -> Iterator[agui.BaseEvent]:
        yield agui.MessagesSnapshotEvent(messages=[*thread_view("", page, self._catalog).transcript])

    def failed(self, error: Exception) -> Iterator[agui.BaseEvent]:
        """An exception's text can quote a key or a query, so the client gets none of it."""
        yield from self._end_message()
        if isinstance(error, RunFailed):
            yield from _as_events(self._translator.notices(error.notices))
        if isinstance(error, ModelError):
            yield agui.RunErrorEvent(code="model_error", message="The model did not answer.")
        else:
            yield agui.RunErrorEvent(code="internal_error", message="The run failed on the server.")

    def _end_message(self) -> Iterator[agui.BaseEvent]:
        if self._open_message is not None:
            yield agui.TextMessageEndEvent(message_id=self._open_message)
            self._open_message = None

    def _finished(self, reply: Reply) -> agui.RunFinishedEvent:
        usage = [agui.TokenUsage(input_tokens=reply.usage.input_tokens, output_tokens=reply.usage.output_tokens)]
        if waiting := _waiting(reply.pending, reply.question, self._catalog):
            paused = agui.RunFinishedInterruptOutcome(interrupts=waiting)
            return agui.RunFinishedEvent(**self._run, outcome=paused, usage=usage)
        result = {
            "text": reply.text,
            "agent": reply.agent,
            "stopReason": reply.stop_reason,
            "data": for_client(reply.data),
            "notices": reply.notices,
        }
        success = agui.RunFinishedSuccessOutcome(pending_tool_call_ids=_page_calls(reply.question) or None)
        return agui.RunFinishedEvent(**self._run, outcome=success, result=storable(result), usage=usage)


def _waiting(pending: Confirmation | None, question: Question | None, catalog: Catalog) -> list[agui.Interrupt]:
    if question and not question.for_page:
        return [interrupts.for_question(question)]
    return interrupts.for_batch(pending, catalog)


def _page_calls(question: Question | None) -> list[str]:
    """In AG-UI a call of a page's tool is no interrupt: the run ends, and the next brings the result as a message."""
    return [question.call_id] if question and question.for_page else []


def _as_events(messages: Iterable[Message]) -> Iterator[agui.BaseEvent]:
    """The events from which a client builds these messages."""
    for message in messages:
        match message:
            case agui.ActivityMessage(id=id, activity_type=kind):
                yield agui.ActivitySnapshotEvent(message_id=id, activity_type=kind, content=message.content)
            case agui.ToolMessage(id=id):
                yield agui.ToolCallResultEvent(
                    message_id=id, tool_call_id=message.tool_call_id, content=message.content
                )
            case agui.AssistantMessage(id=id, tool_calls=[call]):
                yield agui.ToolCallStartEvent(
                    tool_call_id=id, tool_call_name=call.function.name, metadata=call.metadata
                )
                yield agui.ToolCallArgsEvent(tool_call_id=id, delta=call.function.arguments)
                yield agui.ToolCallEndEvent(tool_call_id=id)
