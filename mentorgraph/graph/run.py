"""The parts that every run of one app shares, and the state of a single run."""

import logging
import threading
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any, Literal

from langchain_core.messages import AIMessage
from langchain_core.runnables import RunnableConfig
from langgraph.runtime import Runtime

from mentorgraph.catalog.entries import Catalog
from mentorgraph.drivers import Driver, call_hook
from mentorgraph.events import Event
from mentorgraph.gate import decisions
from mentorgraph.gate.gate import Gate
from mentorgraph.graph.offers import Offers
from mentorgraph.limits import Limits
from mentorgraph.reply import Call, Usage, Verdict
from mentorgraph.storage.checkpoints import Checkpointer
from mentorgraph.storage.ledger import Ledger
from mentorgraph.storage.records import CallRecord
from mentorgraph.user import User, person

log = logging.getLogger("mentorgraph")

RUN_KEY = "mentorgraph"
_TITLE_CHARS = 80


@dataclass(frozen=True)
class App:
    catalog: Catalog
    ledger: Ledger
    limits: Limits
    offers: Offers
    replies: Literal["specialist", "coordinator"]
    has_model_router: bool
    local_router: Callable[[str, bool], str | None] | None
    """From a request, and whether earlier turns came before it, to a specialist if the choice is clear."""
    has_named_database: bool
    has_hosts_checkpointer: bool
    prompt_context: Callable[[User | None], Any] | None
    find_user: Callable[[str, str | None], Any] | None
    on_approval_request: Callable[..., Any] | None


@dataclass
class Watcher:
    """How `chat` follows a run. It travels in the context, where no JSON can imitate it."""

    streaming: bool = False
    on_start: Callable[[], object] | None = None
    run: "Run | None" = None


@dataclass(eq=False)
class Run:
    """One hold on a thread: from a message or a decision, to the reply or the next pause."""

    app: App
    io: Driver
    user: User | None
    thread_id: str
    guarded: bool = True
    """False in a graph compiled afresh from `builder`, where each node has to open a run of its own."""
    hosted: bool = False
    """Whether the checkpoints are a parent graph's or a server's, so that only the host can carry the thread on."""
    parent_step: str | None = None
    streaming: bool = False

    unsettled: list[CallRecord] = field(default_factory=list)
    """What earlier runs left unreported, until the gate's node has squared it with the transcript."""
    pending: CallRecord | None = None
    decided: str | None = None
    told: dict[str, CallRecord] = field(default_factory=dict)
    """The records whose outcome this run put into the transcript, or found there."""
    turn_id: str = ""
    picked: str | None = None
    """The specialist to whom the local router sent this run's message."""
    requests: list[CallRecord] = field(default_factory=list)

    calls: list[Call] = field(default_factory=list)
    verdicts: list[Verdict] = field(default_factory=list)
    usage: Usage = field(default_factory=Usage)
    is_paused: bool = False
    said: AIMessage | None = None
    prompt_context: str | None = None
    checkpointer: Checkpointer | None = None
    gate_lock: threading.Lock = field(default_factory=threading.Lock)

    def __post_init__(self) -> None:
        app = self.app
        self.lease = app.ledger.lease(self.thread_id)
        self.gate = Gate(self.io, app.catalog, app.ledger, app.limits, self.lease, self.user, app.find_user is not None)

    def __repr__(self) -> str:
        return f"Run({self.thread_id!r})"

    async def open(self, title: str = "") -> None:
        self.unsettled = await self.io.storage(
            self.app.ledger.begin, self.lease, person(self.user), title[:_TITLE_CHARS]
        )
        self.pending = next((record for record in self.unsettled if record.status == "pending"), None)

    async def decide(self, decision: decisions.Decision) -> CallRecord:
        return await self.record_decision(decisions.apply(decision, self.pending, self.app.catalog))

    async def record_decision(self, decided: CallRecord) -> CallRecord:
        if person(decided.decided_by) != person(self.user):
            # For a replay: the roles that the requester was found to hold when the second person decided.
            *earlier, last = decided.trail
            roles = sorted(self.user.roles) if self.user else []
            decided = replace(decided, trail=[*earlier, {**last, "requester_roles": roles}])
        decided = await self.gate.save(decided)
        self.unsettled = [decided if record.id == decided.id else record for record in self.unsettled]
        self.pending, self.decided = None, decided.id
        return decided

    async def close(self, *, stored: bool, unused: bool = False) -> None:
        """`stored` says that the checkpoints hold all that this run wrote."""
        if not self.lease.held:
            return
        # A parent graph stores this turn only after we return, so only a later turn can vouch for it.
        reported = [r for r in self.told.values() if stored and not (self.parent_step and r.turn_id == self.turn_id)]
        try:
            await self.io.storage(self.app.ledger.end, self.lease, reported, unused=unused)
        except Exception:
            log.exception("Could not free thread %r. Its lease will lapse.", self.thread_id)
        if hook := self.app.on_approval_request:
            for record in self.requests:
                try:
                    await call_hook(self.io, hook, record.as_confirmation())
                except Exception:
                    log.exception("on_approval_request failed. The request is in the inbox all the same.")

    def count(self, message: AIMessage) -> None:
        used = message.usage_metadata
        self.usage = replace(
            self.usage,
            model_calls=self.usage.model_calls + 1,
            input_tokens=self.usage.input_tokens + (used["input_tokens"] if used else 0),
            output_tokens=self.usage.output_tokens + (used["output_tokens"] if used else 0),
        )

    def emit(self, config: RunnableConfig, event: Event) -> None:
        if self.streaming and (runtime := runtime_in(config)):
            runtime.stream_writer(event)


def runtime_in(config: RunnableConfig) -> Runtime[Any] | None:
    return next((value for value in config.get("configurable", {}).values() if isinstance(value, Runtime)), None)


def run_in(config: RunnableConfig, app: App) -> Run | None:
    runtime = runtime_in(config)
    run = runtime.context.get(RUN_KEY) if runtime and isinstance(runtime.context, dict) else None
    return run if isinstance(run, Run) and run.app is app else None
