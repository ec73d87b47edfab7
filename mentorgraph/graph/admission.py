"""What happens at the graph's door, before LangGraph reads or stores anything, and again as the run leaves."""

import copy
import secrets
from collections.abc import Mapping
from contextlib import nullcontext, suppress
from dataclasses import replace
from typing import Any, cast

from langchain_core.messages import AnyMessage, convert_to_messages
from langchain_core.runnables import RunnableConfig, ensure_config
from langgraph.checkpoint.base import BaseCheckpointSaver
from langgraph.errors import GraphInterrupt
from langgraph.graph.state import CompiledStateGraph
from langgraph.types import Command, StateSnapshot

from mentorgraph.drivers import Driver
from mentorgraph.errors import DefinitionError, InvalidInput, MentorError, ModelError
from mentorgraph.gate import decisions
from mentorgraph.graph.identity import check_transcript, identify, is_on_server
from mentorgraph.graph.parent import ParentStep
from mentorgraph.graph.run import RUN_KEY, App, Run, Watcher, runtime_in
from mentorgraph.graph.settle import refuse_message_while_awaiting
from mentorgraph.limits import Limits
from mentorgraph.storage.checkpoints import Checkpointer
from mentorgraph.storage.records import CallRecord
from mentorgraph.text import is_storable
from mentorgraph.user import identifier

AnyGraph = CompiledStateGraph[Any, Any, Any, Any]

NEEDS_DATABASE = (
    "The checkpoints are the host's, so say where the ledger goes: Mentor(database=...). Use a file or a "
    'PostgreSQL URL if the checkpoints are durable, and ":memory:" only if they are not.'
)
_COORDINATES = ("thread_id", "checkpoint_id", "checkpoint_ns", "checkpoint_map")


class Admission:
    """One run's way through the door. `graph`, `input`, `config` and `options` are what LangGraph is then given."""

    def __init__(
        self, graph: AnyGraph, app: App, io: Driver, input: Any, config: RunnableConfig | None, options: dict[str, Any]
    ) -> None:
        configurable = _configurable(graph.config, config)
        runtime = runtime_in({"configurable": configurable})
        task = runtime.execution_info if runtime else None
        hosts_saver = next((value for value in configurable.values() if isinstance(value, BaseCheckpointSaver)), None)
        is_keyed, namespace = any(map(_is_keyed, configurable.values())), configurable.get("checkpoint_ns", "")
        self._parent = ParentStep(namespace, task, hosts_saver, has_keyed_resume=is_keyed) if task else None
        own_saver = graph.checkpointer if isinstance(graph.checkpointer, BaseCheckpointSaver) else None
        self._saver = hosts_saver or (None if task else own_saver)
        if hosts_saver and not app.has_named_database:
            raise DefinitionError(NEEDS_DATABASE)

        thread_id = configurable.get("thread_id")
        if thread_id is None and self._saver:
            raise InvalidInput('Name the thread in the config: {"configurable": {"thread_id": ...}}.')
        thread_id = identifier(secrets.token_hex(16) if thread_id is None else str(thread_id), "A thread_id")
        self._context = options.get("context") or (runtime.context if runtime else None)
        self._configurable, self._watcher = configurable, Watcher()
        self.run = Run(app, io, None, thread_id, hosted=bool(task or hosts_saver or is_on_server(configurable)))
        self.run.parent_step = self._parent.namespace if self._parent else None

        self.graph, self.input, self.options = graph, input, dict(options)
        # The thread that was checked is named outright, so that no other way of spelling a config can override it.
        self.config = cast(RunnableConfig, {k: v for k, v in (config or {}).items() if k not in _COORDINATES})
        self.config["configurable"] = {**configurable, "thread_id": thread_id}
        if self._saver and options.get("durability") is None:
            self.options["durability"] = "exit"

    async def enter(self) -> None:
        try:
            self._identify()
            await self._admit()
            if self._watcher.on_start:
                self._watcher.on_start()
        except BaseException as error:
            await self.run.close(stored=False, unused=True)
            if self._parent and isinstance(error, MentorError):
                await self._parent.spend(self.run)
            raise

    async def leave(self, error: BaseException | None) -> None:
        run = self.run
        try:
            if isinstance(error, GeneratorExit):
                await run.io.wait_for_detached()
            if self._parent and run.pending and isinstance(error, GraphInterrupt):
                await self._parent.spend(run)
            await self._flush(error)
        finally:
            is_told = error is None or (isinstance(error, ModelError) and not self._parent)
            await run.close(stored=is_told and not (run.checkpointer and run.checkpointer.has_failed))

    async def _flush(self, error: BaseException | None) -> None:
        if self.run.checkpointer and self.run.checkpointer.is_for_chat:
            # The run's own error matters more, and the ledger makes up for a lost checkpoint.
            with suppress(MentorError) if error else nullcontext():
                await self.run.io.storage(self.run.checkpointer.flush)

    def _identify(self) -> None:
        run = self.run = replace(self.run, user=identify(self._context, self._configurable))
        hosts_context = self._context if isinstance(self._context, Mapping) else {}
        if isinstance(watcher := hosts_context.get(RUN_KEY), Watcher):
            self._watcher, watcher.run, run.streaming = watcher, run, watcher.streaming
        self.options["context"] = {**hosts_context, "user": run.user, RUN_KEY: run}
        if self._saver is not None and self._saver is self.graph.checkpointer:
            self.graph = copy.copy(self.graph)
            is_chat = self._watcher.run is not None
            run.checkpointer = Checkpointer.for_run(self._saver, run.lease, is_for_chat=is_chat)
            self._saver = self.graph.checkpointer = run.checkpointer

    async def _admit(self) -> None:
        run, messages = self.run, list[AnyMessage]()
        if self.input is not None and not isinstance(self.input, Command):
            messages = _read_messages(self.input, run.app.limits, is_history=self._parent is not None)
            self.input = {"messages": messages}
        said = next((message for message in reversed(messages) if message.type == "human"), None)
        await run.open(str(said.text) if said else "")
        if self._parent:
            if run.lease.is_new_thread:
                check_transcript(messages, run.user, run.thread_id)
            await self._parent.take_decision(run)
            return
        if run.lease.is_new_thread and self._saver and (run.hosted or run.app.has_hosts_checkpointer):
            check_transcript((await self._state()).values.get("messages", []), run.user, run.thread_id)
        if self.input is None and run.lease.is_new_thread and not (self._saver and (await self._state()).values):
            raise InvalidInput(f"Thread {run.thread_id!r} has nothing to carry on with. Send it a message.")
        if isinstance(self.input, Command) and self.input.resume is not None:
            await self._take_resume(self.input)
        elif said and run.pending and said.id != run.pending.turn_id:
            refuse_message_while_awaiting(run.pending)

    async def _take_resume(self, command: Command[Any]) -> None:
        """Put the decision into the ledger. LangGraph never sees it, so it can neither store nor repeat it."""
        run, resume, pending = self.run, command.resume, self.run.pending
        if pending is None or self._saver is None:
            if isinstance(resume, decisions.Decision):
                named = (record for record in run.unsettled if record.confirmation_id == resume.confirmation_id)
                raise decisions.stale(next(named, None))
            if not (self._saver and await self._is_for_an_action(resume)):
                raise decisions.stale()
            return
        paused_at, named_checkpoint = pending.pause.get("checkpoint"), self._configurable.get("checkpoint_id")
        if named_checkpoint not in (None, paused_at):
            raise decisions.stale()
        if not isinstance(resume, decisions.Decision):
            resume = decisions.parse(_unkeyed(resume, pending), run.user, pending.action)
        decided = decisions.apply(resume, pending, run.app.catalog)

        self.config["configurable"].pop("checkpoint_id", None)
        thread: RunnableConfig = {"configurable": {"thread_id": run.thread_id}}
        latest = await run.io.either(self._saver.get_tuple, self._saver.aget_tuple, thread)
        await run.record_decision(decided)
        if latest is None or latest.checkpoint["id"] != paused_at:
            self.input = {"messages": []}  # a crash or a fork lost the pause, so go in by the front
        else:
            self.input = replace(command, resume=None) if command.update or command.goto else None

    async def _is_for_an_action(self, resume: Any) -> bool:
        """Whether a read-only action is paused in an `interrupt()` of its own, which this value answers."""
        pauses = (await self._state()).interrupts
        theirs = {p.id for p in pauses if not (isinstance(p.value, dict) and "confirmation_id" in p.value)}
        return bool(theirs) and (not _is_keyed(resume) or not theirs.isdisjoint(resume))

    async def _state(self) -> StateSnapshot:
        return await self.run.io.either(self.graph.get_state, self.graph.aget_state, self.config)


def _configurable(*configs: RunnableConfig | None) -> dict[str, Any]:
    """What LangGraph will see: flat keys count, and so does an inherited config unless a thread is named."""
    given: dict[str, Any] = {}
    for config in configs:
        given.update((config or {}).get("configurable") or {})
        given.update({k: v for k, v in (config or {}).items() if k in _COORDINATES and v is not None})
    names_a_place = any(given.get(key) for key in _COORDINATES)
    return given if names_a_place else {**ensure_config()["configurable"], **given}


def _is_keyed(resume: Any) -> bool:
    return isinstance(resume, dict) and bool(resume) and all(isinstance(k, str) and len(k) == 32 for k in resume)


def _unkeyed(resume: Any, pending: CallRecord) -> Any:
    if not isinstance(resume, dict) or not resume or "type" in resume or "decisions" in resume:
        return resume
    for key in (pending.pause.get("interrupt"), pending.confirmation_id):
        if key in resume:
            return resume[key]
    if _is_keyed(resume) or all(isinstance(value, dict) for value in resume.values()):
        raise decisions.stale()
    return resume


def _read_messages(input: Any, limits: Limits, *, is_history: bool) -> list[AnyMessage]:
    """The input's messages, each with an id. A parent passes its whole history, of which only the end is new."""
    given = input.get("messages") if isinstance(input, Mapping) else getattr(input, "messages", None)
    if given is None:
        raise InvalidInput('The input must be {"messages": [("user", "...")]}, or a Command.')
    try:
        converted = convert_to_messages(given if isinstance(given, list) else [given])
    except (ValueError, NotImplementedError, KeyError, TypeError) as error:
        raise InvalidInput(f"The input's messages are malformed: {error!s:.300}") from None
    messages = [m if m.id else m.model_copy(update={"id": secrets.token_hex(8)}) for m in converted]
    said = [message for message in messages if message.type == "human"]
    for message in said[-1:] if is_history else said:
        text = message.text
        if len(text) > limits.message_chars:
            raise InvalidInput(f"The message has {len(text):,} characters, and the limit is {limits.message_chars:,}.")
        if not text.strip() and (isinstance(message.content, str) or not message.content):
            raise InvalidInput("The message is empty.")
        if not is_storable(text):
            raise InvalidInput("The message is not valid Unicode: it holds half of a surrogate pair.")
    return cast(list[AnyMessage], messages)
