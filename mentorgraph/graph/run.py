"""One run of the graph: from a message, a decision or an answer, to the reply or the next pause."""

import functools
import json
import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

from langchain_core.messages import AIMessage, AnyMessage
from langchain_core.runnables import RunnableConfig
from langgraph.runtime import Runtime

from mentorgraph.catalog.entries import COORDINATOR
from mentorgraph.concurrency.drivers import Driver
from mentorgraph.events import Text
from mentorgraph.gate.gate import Gate
from mentorgraph.graph.app import App
from mentorgraph.graph.attachments import Attachments
from mentorgraph.reply import Call, Event, Question, Reply, batched
from mentorgraph.storage.checkpoints import Checkpointer
from mentorgraph.storage.records import CallRecord
from mentorgraph.transcript.calls import calls_in, notices, slips_put_right
from mentorgraph.transcript.marks import StepMark, step_mark
from mentorgraph.transcript.past import Past, PastTurn
from mentorgraph.transcript.turn import Turn, current_turn
from mentorgraph.user import User

RUN_KEY = "mentorgraph"


@dataclass
class Watcher:
    """How a chat follows its run. It travels in the graph's context, where no JSON can imitate it."""

    io: Driver | None = None
    on_event: Callable[[Event], None] | None = None
    on_start: Callable[[], object] | None = None
    visitor: str | None = None
    """Which anonymous visitor is speaking, for their message budget."""
    is_closing: bool = False
    """Whether the run is cancelled because its stream is being closed, which waits for a running write."""
    run: "Run | None" = None


@dataclass(eq=False, repr=False)
class Run:
    app: App
    gate: Gate
    hosted: bool = False
    """Whether the checkpoints are a parent graph's or a server's, so that only the host can carry the thread on."""
    checkpointer: Checkpointer | None = None

    left_over: list[CallRecord] = field(default_factory=list)
    """What earlier runs left unreported, until the gate's node has squared it with the transcript."""
    reported: set[str] = field(default_factory=set)
    """The calls whose outcome this run put into the transcript, or found there."""
    picked: str | None = None
    """The specialist that got this run's message with no model call."""
    prompt_context: str | None = None
    switched_off: dict[str, frozenset[str]] = field(default_factory=dict)
    """By agent. The app is asked once in a run."""

    answer: AIMessage | None = None
    """The last message that was for the user."""
    question: Question | None = None
    answered: list[dict[str, Any]] = field(default_factory=list)
    """The questions of the read that this run carries on with, until its result has them."""
    messages: Sequence[AnyMessage] = ()
    """The transcript, as it was last read."""
    turn: Turn = field(default_factory=lambda: Turn([], 0))
    """The current turn in it."""
    is_paused: bool = False
    is_streamed: bool = False
    lifts_concurrency_limit: bool = False
    """Whether `max_concurrency` is our own setting, which the app's code inside a node must not inherit."""
    gate_lock: threading.Lock = field(default_factory=threading.Lock)
    _read: Sequence[AnyMessage] = ()
    _spoken: Text | None = None

    @property
    def io(self) -> Driver:
        return self.gate.io

    @property
    def user(self) -> User | None:
        return self.gate.user

    @property
    def thread_id(self) -> str:
        return self.gate.thread_id

    @functools.cached_property
    def attachments(self) -> Attachments:
        return Attachments(self.io, self.app.ledger.database, self.thread_id)

    def read_turn(self, messages: Sequence[AnyMessage]) -> Turn:
        """Each step reads on from where the last one stopped, unless a message has gone in before that place."""
        self.messages, turn = messages, self.turn
        end = turn.start + len(self._read)
        added = messages[end:]
        if self._read and messages[turn.start : end] == self._read and all(one.type != "human" for one in added):
            turn.extend(added)
        else:
            self.turn = current_turn(messages)
        self._read = messages[self.turn.start :]
        return self.turn

    def past_turns(self) -> list[PastTurn]:
        """The turns before the current one. A chat has loaded only as many as a model may be sent."""
        messages = self.messages[: self.turn.start]
        return self._past.turns(self.checkpointer.originals(messages) if self.checkpointer else messages)

    @functools.cached_property
    def _past(self) -> Past:
        past: Past = self.checkpointer.memo.setdefault(Past, Past()) if self.checkpointer else Past()
        return past

    def emit(self, event: Event) -> None:
        self.gate.sink.emit(event)

    def speak(self, agent: str, text: str, message_id: str) -> None:
        so_far = self._spoken.text if self._spoken and self._spoken.message_id == message_id else ""
        self._spoken = Text(agent, so_far + text, message_id)
        self.emit(Text(agent, text, message_id))

    def writes(self) -> list[Call]:
        """The writes of this turn, after any of earlier turns that this run has been the first to tell of."""
        announced, actions = self.gate.sink.calls, self.app.catalog.actions
        records = self.gate.records  # a call of the page's own tools has none
        earlier = {id: call for id, call in announced.items() if id in records and records[id].turn_id != self.turn.id}
        stored = {call.id: call for call in calls_in(self.turn, self.thread_id)}
        calls = (earlier | stored | announced).values()
        return [call for call in calls if call.action in actions and not actions[call.action].read_only]

    def notices(self) -> list[str]:
        slips = slips_put_right(self.turn, self.thread_id)
        return notices([call for call in self.writes() if call.id not in slips], self.gate.texts)

    def reply(self) -> Reply:
        sink, waiting = self.gate.sink, [] if self.question else self.gate.pending
        pending = batched([record.as_confirmation() for record in waiting])
        text, mark = (str(self.answer.text), step_mark(self.answer)) if self.answer else ("", StepMark(COORDINATOR))
        return Reply(
            text=text,
            agent=(pending or self.question or mark).agent,
            stop_reason="pending" if self.is_paused else mark.stop or "answered",
            pending=pending,
            calls=list(sink.calls.values()),
            usage=sink.usage,
            data=json.loads(text) if mark.json else mark.data,
            verdicts=sink.verdicts,
            notices=list(mark.notices) if mark.stop else self.notices(),
            question=self.question,
        )

    def announce_end(self) -> None:
        """The last events: any text that was not streamed, what the run waits for, and the reply."""
        reply = self.reply()
        if reply.text and self.answer and not (self._spoken and self._spoken.text == reply.text):
            self.emit(Text(reply.agent, reply.text, self.answer.id or ""))
        for event in filter(None, [reply.pending, reply.question, reply]):
            self.emit(event)


def runtime_in(config: RunnableConfig) -> Runtime[Any] | None:
    return next((value for value in config.get("configurable", {}).values() if isinstance(value, Runtime)), None)


def run_in(config: RunnableConfig, app: App) -> Run | None:
    runtime = runtime_in(config)
    run = runtime.context.get(RUN_KEY) if runtime and isinstance(runtime.context, dict) else None
    return run if isinstance(run, Run) and run.app is app else None
