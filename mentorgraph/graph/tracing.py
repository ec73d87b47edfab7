"""Shows an action to LangChain's callbacks as a tool run, and the gate's steps to those that ask for them."""

import json
from typing import Any

from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.messages import ToolMessage
from langchain_core.runnables import RunnableConfig
from langchain_core.runnables.config import get_async_callback_manager_for_config, get_callback_manager_for_config

from mentorgraph.catalog.entries import Action
from mentorgraph.catalog.tool_runs import feeds_a_stream
from mentorgraph.concurrency.drivers import Driver
from mentorgraph.gate.sink import Sink, Stage
from mentorgraph.llm import prompts
from mentorgraph.storage.records import CallRecord


class GateHandler(BaseCallbackHandler):
    """A callback handler that also hears of each step that a call takes through the gate."""

    def on_gate_step(self, stage: Stage, call: CallRecord) -> None:
        raise NotImplementedError


def follow_gate(sink: Sink, config: RunnableConfig) -> None:
    callbacks = config.get("callbacks") or []
    given = callbacks if isinstance(callbacks, list) else callbacks.handlers
    handlers = [handler for handler in given if isinstance(handler, GateHandler)]

    def on_step(stage: Stage, call: CallRecord) -> None:
        for handler in handlers:
            handler.on_gate_step(stage, call)

    sink.on_step = on_step


class ActionTracer:
    """The run ends with what the model is told, so an exception's text reaches no stream this way either."""

    def __init__(self, io: Driver, config: RunnableConfig, result_chars: int) -> None:
        self._io, self._config, self._result_chars = io, config, result_chars
        self._runs: dict[str, Any] = {}

    async def start(self, action: Action, record: CallRecord) -> None:
        find = get_async_callback_manager_for_config if self._io.is_async else get_callback_manager_for_config
        manager: Any = find(self._config)
        if action.traces_itself:  # to every handler but these
            manager.handlers = list(filter(feeds_a_stream, manager.handlers))
        if manager.handlers:
            about = {"name": action.name, "description": action.description}
            details = {"name": action.name, "inputs": record.args, "tool_call_id": record.tool_call_id}
            start = manager.on_tool_start
            self._runs[record.id] = await self._io.either(start, start, about, json.dumps(record.args), **details)

    async def end(self, record: CallRecord, error: BaseException | None) -> None:
        """A read that calls `interrupt()` ends here with that as its error, and starts again when it is resumed."""
        run = self._runs.pop(record.id, None)
        if run and error:
            await self._io.either(run.on_tool_error, run.on_tool_error, error)
        elif run:
            status = "success" if record.status == "done" else "error"
            text = prompts.result(record, (), self._result_chars)
            result = ToolMessage(text, tool_call_id=record.tool_call_id, status=status)
            await self._io.either(run.on_tool_end, run.on_tool_end, result)
