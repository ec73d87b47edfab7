"""Shows an action to LangChain's callbacks as a tool run."""

import json
from typing import Any

from langchain_core.messages import ToolMessage
from langchain_core.runnables import RunnableConfig
from langchain_core.runnables.config import get_async_callback_manager_for_config, get_callback_manager_for_config

from mentorgraph.catalog.entries import Action
from mentorgraph.catalog.tools import feeds_a_stream
from mentorgraph.drivers import SYNC, Driver
from mentorgraph.graph import prompts
from mentorgraph.storage.records import CallRecord


class ActionTrace:
    """The run ends with what the model is told, so an exception's text reaches no stream this way either."""

    def __init__(self, io: Driver, config: RunnableConfig) -> None:
        self._io, self._config = io, config
        self._run: Any = None

    async def start(self, action: Action, record: CallRecord) -> None:
        find = get_callback_manager_for_config if self._io is SYNC else get_async_callback_manager_for_config
        manager: Any = find(self._config)
        if action.traces_itself:  # to every handler but these
            manager.handlers = list(filter(feeds_a_stream, manager.handlers))
        if manager.handlers:
            about = {"name": action.name, "description": action.description}
            details = {"name": action.name, "inputs": record.args, "tool_call_id": record.tool_call_id}
            start = manager.on_tool_start
            self._run = await self._io.either(start, start, about, json.dumps(record.args), **details)

    async def end(self, record: CallRecord) -> None:
        if self._run:
            status = "success" if record.status == "done" else "error"
            told = ToolMessage(prompts.result(record, ()), tool_call_id=record.tool_call_id, status=status)
            await self._io.either(self._run.on_tool_end, self._run.on_tool_end, told)

    async def pause(self, pause: BaseException) -> None:
        """A read that calls `interrupt()` ends here, and starts again when it is resumed."""
        if self._run:
            await self._io.either(self._run.on_tool_error, self._run.on_tool_error, pause)
