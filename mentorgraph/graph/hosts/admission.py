"""What happens at the graph's door, before LangGraph reads or stores anything, and again as the run leaves."""

import copy
import secrets
from collections.abc import Mapping
from contextlib import nullcontext, suppress
from dataclasses import replace
from typing import Any, cast

from langchain_core.messages import AnyMessage
from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import BaseCheckpointSaver
from langgraph.errors import GraphInterrupt
from langgraph.graph.state import CompiledStateGraph
from langgraph.types import Command

from mentorgraph.catalog.entries import COORDINATOR
from mentorgraph.catalog.models import NEEDS_MODEL, NoModel
from mentorgraph.concurrency.drivers import Driver
from mentorgraph.errors import NEEDS_DATABASE, DefinitionError, InvalidInput, MentorError, ModelError, RunFailed
from mentorgraph.gate.decisions import stale
from mentorgraph.gate.gate import Gate
from mentorgraph.graph.app import App
from mentorgraph.graph.hosts.inputs import COORDINATES, read_configurable, read_messages
from mentorgraph.graph.hosts.parent_turns import drop_reported, keep_turn, with_lost_turn
from mentorgraph.graph.run import RUN_KEY, Run, Watcher, runtime_in
from mentorgraph.hosting.identity import check_transcript, identify, is_on_server
from mentorgraph.hosting.resumes import Decisions, keyed_resume, questions_answered, take_parents_resume, take_resume
from mentorgraph.llm.history import most_turns
from mentorgraph.storage.checkpoints import ChatCheckpointer, Checkpointer
from mentorgraph.user import identifier

AnyGraph = CompiledStateGraph[Any, Any, Any, Any]


class Admission:
    """One run's way through the door. `graph`, `input`, `config` and `options` are what LangGraph is then given."""

    def __init__(
        self, graph: AnyGraph, app: App, io: Driver, input: Any, config: RunnableConfig | None, options: dict[str, Any]
    ) -> None:
        if isinstance(app.catalog.agents[COORDINATOR].model, NoModel):
            raise DefinitionError(NEEDS_MODEL)
        configurable = self._configurable = read_configurable(graph.config, config)
        runtime = runtime_in({"configurable": configurable})
        self._in_parent = bool(runtime and runtime.execution_info)
        hosts_saver = next((value for value in configurable.values() if isinstance(value, BaseCheckpointSaver)), None)
        own_saver = graph.checkpointer if isinstance(graph.checkpointer, BaseCheckpointSaver) else None
        self._saver = hosts_saver or (None if self._in_parent else own_saver)
        if hosts_saver and not app.has_named_database:
            raise DefinitionError(NEEDS_DATABASE)

        thread_id = configurable.get("thread_id")
        if thread_id is None and self._saver:
            raise InvalidInput('Name the thread in the config: {"configurable": {"thread_id": ...}}.')
        thread_id = identifier(secrets.token_hex(16) if thread_id is None else str(thread_id), "A thread_id")
        context = options.get("context") or (runtime.context if runtime else None)
        hosts_context = context if isinstance(context, Mapping) else {}
        watcher = hosts_context.get(RUN_KEY)
        self._watcher = watcher if isinstance(watcher, Watcher) else None
        gate = Gate(app.policy, (self._watcher and self._watcher.io) or io, identify(context, configurable), thread_id)
        self.run = Run(app, gate, hosted=self._in_parent or bool(hosts_saver) or is_on_server(configurable))
        if self._watcher:
            self._watcher.run, gate.sink.stream = self.run, self._watcher.on_event
            self.run.is_streamed = self._watcher.on_event is not None

        self.graph, self.input, self._parents_messages = graph, input, list[AnyMessage]()
        self.options = {**options, "context": {**hosts_context, "user": gate.user, RUN_KEY: self.run}}
        if self._saver and options.get("durability") is None:
            self.options["durability"] = "exit"
        # The thread that was checked is named outright, so that no other way of spelling a config can override it.
        self.config = cast(RunnableConfig, {k: v for k, v in (config or {}).items() if k not in COORDINATES})
        self.config["configurable"] = {**configurable, "thread_id": thread_id}
        if self._watcher and not gate.io.is_async and "max_concurrency" not in self.config:
            # LangGraph starts several threads in each sync run, just to store checkpoints. One is enough.
            self.config["max_concurrency"], self.run.lifts_concurrency_limit = 1, True
        if self._saver is not None and self._saver is graph.checkpointer:
            self.graph = copy.copy(graph)
            checkpointer = Checkpointer.for_run(self._saver, gate.lease, is_for_chat=self._watcher is not None)
            self._saver = self.graph.checkpointer = self.run.checkpointer = checkpointer

    async def enter(self) -> None:
        gate = self.run.gate
        try:
            await self._admit()
            if self._watcher and self._watcher.on_start:
                self._watcher.on_start()
            # A host stores its messages itself, files and all.
            if self._saver and gate.lease and not self.run.hosted and isinstance(self.input, dict):
                self.input = {"messages": await self.run.attachments.keep(gate.lease, self.input["messages"])}
        except BaseException as error:
            resume = self.input.resume if isinstance(self.input, Command) else None
            gate.sink.refused(error, resume.decisions[0].by if isinstance(resume, Decisions) else gate.user)
            await gate.close(unused=True)
            await gate.sink.flush()
            raise

    async def leave(self, error: BaseException | None) -> None:
        run, gate = self.run, self.run.gate
        try:
            await self._store_and_free(error)
        except RunFailed as failure:
            error = failure
            raise
        finally:
            if isinstance(error, RunFailed):
                error.calls, error.notices = list(gate.sink.calls.values()), run.notices()
            elif error is None or isinstance(error, GraphInterrupt):
                run.announce_end()
            else:
                gate.sink.refused(error, gate.user)
        await gate.sink.flush()

    async def _admit(self) -> None:
        run, gate, messages = self.run, self.run.gate, list[AnyMessage]()
        if self.input is not None and not isinstance(self.input, Command):
            messages = read_messages(self.input, run.app, is_history=self._in_parent)
            self.input = {"messages": messages}
        said = next((message for message in reversed(messages) if message.type == "human"), None)
        run.left_over = await gate.open(str(said.text) if said else "")
        # The app's own reply check is given every call of the thread.
        if isinstance(run.checkpointer, ChatCheckpointer) and not run.app.reply_check:
            run.checkpointer.turns = most_turns(run.app.limits) + 2
            run.checkpointer.needed_ids = {record.turn_id for record in run.left_over}
        if gate.lease and gate.lease.is_new_thread:
            await self._check_unknown_thread(messages)

        is_new_message = said is not None and all(record.turn_id != said.id for record in run.left_over)
        if is_new_message:
            if not self._in_parent:  # there, the gate's node decides, as the input is the parent's whole history
                gate.refuse_message_while_awaiting()
            await gate.count_message(self._watcher.visitor if self._watcher else None)
        if self._in_parent and self._saver:
            await self._enter_from_parent(self._saver, messages)
        elif isinstance(self.input, Command) and self.input.resume is not None:
            await self._take_resume(self.input)

    async def _enter_from_parent(self, saver: BaseCheckpointSaver[Any], messages: list[AnyMessage]) -> None:
        run, keyed = self.run, keyed_resume(self._configurable)
        if keyed and not run.gate.pending:
            run.answered = await questions_answered(run.gate, saver, self._configurable["checkpoint_ns"], keyed)
        await take_parents_resume(run.gate, saver, self._configurable)
        if messages:
            self._parents_messages, self.input = messages, {"messages": await with_lost_turn(run, saver, messages)}
            drop_reported(run, messages)

    async def _check_unknown_thread(self, messages: list[AnyMessage]) -> None:
        """The ledger has no note of this thread, but the host's checkpoints may have outlived one."""
        run, may_be_stored = self.run, self.run.hosted or self.run.app.has_hosts_checkpointer or self.input is None
        if not self._in_parent:
            get = self.graph.get_state, self.graph.aget_state
            values = (await run.io.either(*get, self.config)).values if self._saver and may_be_stored else {}
            if self.input is None and not values:
                raise InvalidInput(f"Thread {run.thread_id!r} has nothing to carry on with. Send it a message.")
            messages = values.get("messages", [])
        check_transcript(messages, run.user, run.thread_id)

    async def _take_resume(self, command: Command[Any]) -> None:
        if self._saver is None:
            raise stale()
        taken = await take_resume(self.run.gate, self._saver, command.resume, self._configurable.get("checkpoint_id"))
        if isinstance(taken, dict):
            self.run.answered = await questions_answered(self.run.gate, self._saver, "", taken)
            self.input = replace(command, resume=taken)
            return
        self.config["configurable"].pop("checkpoint_id", None)
        if not taken:
            self.input = {"messages": []}  # the pause is lost, so go in by the front
        else:
            self.input = replace(command, resume=None) if command.update or command.goto else None

    async def _store_and_free(self, error: BaseException | None) -> None:
        run, gate, checkpointer = self.run, self.run.gate, self.run.checkpointer
        try:
            if isinstance(error, GeneratorExit) or (self._watcher and self._watcher.is_closing):
                await gate.wait_for_write()
            if self._in_parent and self._saver and run.turn.own_steps and isinstance(error, Exception | None):
                await keep_turn(run, self._saver, self._parents_messages)
            if checkpointer and self._watcher:
                # The run's own error matters more, and the ledger makes up for a lost checkpoint.
                with suppress(MentorError) if error else nullcontext():
                    await run.io.storage(checkpointer.flush)
        finally:
            is_told = error is None or (isinstance(error, ModelError) and not self._in_parent)
            is_stored = is_told and not (checkpointer and checkpointer.has_failed)
            # A parent graph stores this turn only after we return, so only a later turn can vouch for it.
            unsure = run.turn.id if self._in_parent else None
            await gate.close(id for id in run.reported if is_stored and gate.records[id].turn_id != unsure)
