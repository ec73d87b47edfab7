"""Works out what a request to run asks for, given what its thread waits on."""

from collections.abc import AsyncGenerator, Callable, Collection
from dataclasses import dataclass, field
from functools import partial

from ag_ui.core import AssistantMessage, ResumeEntry, RunAgentInput

from mentorgraph.chat import Chat
from mentorgraph.concurrency.drivers import ASYNC
from mentorgraph.conversation.running import Conversation
from mentorgraph.errors import InvalidInput, StaleConfirmation
from mentorgraph.gate.decisions import MAX_DECISIONS
from mentorgraph.graph.hosts.guarded import GuardedGraph
from mentorgraph.hosting.resumes import Decisions
from mentorgraph.reply import Event
from mentorgraph.storage.ledger import Ledger
from mentorgraph.storage.records import CallRecord
from mentorgraph.web.incoming import last_user_message, read_message, tool_results
from mentorgraph.web.messages import Translator
from mentorgraph.web.numbers import from_client
from mentorgraph.web.outgoing import RunEvents
from mentorgraph.web.resumes import read_decisions

Start = Callable[..., AsyncGenerator[Event, None]]


@dataclass
class RunRequest:
    """One request to run.

    Attributes:
        start: Takes `on_start`, and gives the run's events. It is None if the client only lets go of an interrupt.
        is_message: Whether it brings a message, which the thread may already have.
        owed: The calls that must have an outcome before the run may be cancelled for a client that has left.
    """

    chat: Chat
    events: RunEvents
    start: Start | None = None
    is_message: bool = False
    owed: set[str] = field(default_factory=set)


async def read_run(body: RunAgentInput, chat: Chat, graph: GuardedGraph, page_tools: Collection[str]) -> RunRequest:
    entries, message, app = body.resume or [], last_user_message(body.messages), graph.app
    if len(entries) > MAX_DECISIONS:
        raise InvalidInput(f"resume takes at most {MAX_DECISIONS:,} entries.")
    shown = await ASYNC.storage(_shown_calls, app.ledger, chat)
    translator = Translator(app.catalog, message.id if message else body.run_id)
    translator.announced.update(record.id for record in shown)
    translator.announced.update(
        c.id for m in body.messages if isinstance(m, AssistantMessage) for c in m.tool_calls or ()
    )
    request = RunRequest(chat, RunEvents(chat.thread_id, body.run_id, app.catalog, translator))

    named, results = {entry.interrupt_id for entry in entries}, tool_results(body.messages)
    is_decision = any(record.confirmation_id in named for record in shown)
    if not is_decision and (entries or results) and (question := await chat.aquestion()):
        translator.announced.add(question.call_id)
        if named == {question.id}:
            if entries[-1].status == "resolved":  # one that is cancelled stays until the next message sets it aside
                value = from_client(entries[-1].payload, [question.value, question.schema])
                request.start = partial(chat.astream, answer=question.id, value=value)
            return request
        if question.for_page and question.call_id in results and not entries:
            translator.answered.add(question.call_id)
            request.start = partial(chat.astream, answer=question.id, value=results[question.call_id])
            return request

    if not entries:
        if results and not message:
            raise StaleConfirmation("No call of the page's tools is waiting for that result.")
        request.start, request.is_message = partial(chat.astream, **read_message(body, page_tools)), True
    elif is_decision or not await ASYNC.storage(_cancels_expired, app.ledger, chat, entries):
        decided = await read_decisions(entries, chat.user, shown, app.policy)
        # Not through the chat, which takes one reason for all its rejections.
        request.start = partial(Conversation(graph, chat.user, chat.thread_id).astream, Decisions(decided), None)
        request.owed = {record.id for record in shown if not record.has_outcome}
    return request


def _shown_calls(ledger: Ledger, chat: Chat) -> list[CallRecord]:
    """The calls that wait, and the others of their batch that were put to a person."""
    waiting = ledger.pending(chat.thread_id, chat.user)
    around = ledger.around(waiting) if waiting else []
    return [record for record in around if record.confirmation_id and record.message_key == waiting[0].message_key]


def _cancels_expired(ledger: Ledger, chat: Chat, entries: list[ResumeEntry]) -> bool:
    """Cancelling is an AG-UI client's only way past an expired interrupt, so that is no error."""
    if any(entry.status != "cancelled" or not entry.interrupt_id.isprintable() for entry in entries):
        return False
    records, now = ledger.find_confirmations([entry.interrupt_id for entry in entries]), ledger.database.time()
    expired = [r for r in records if r.thread_id == chat.thread_id and (r.status == "expired" or r.has_expired(now))]
    return len(expired) == len(entries)
