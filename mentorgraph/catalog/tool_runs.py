"""Runs a LangChain tool once, on the values that were shown, and gives back what its own code returned."""

import functools
import traceback
from collections.abc import Callable
from typing import Any

from langchain_core.callbacks import BaseCallbackHandler, BaseCallbackManager
from langchain_core.runnables import RunnableConfig, ensure_config
from langchain_core.tools import BaseTool, StructuredTool, Tool

from mentorgraph.catalog import blocks
from mentorgraph.catalog.injection import Injector
from mentorgraph.catalog.outside_calls import BEHIND_GATE
from mentorgraph.catalog.results import ToolFailure
from mentorgraph.concurrency.drivers import complete
from mentorgraph.errors import ActionError

# The methods that a subclass of BaseTool implements, as LangChain documents them.
SYNC_BODY, ASYNC_BODY = "_run", "_arun"
_MCP_ADAPTERS = ("langchain.mcp.tools", "langchain_mcp_adapters.tools")


Values = dict[str, Any]


class ToolRun:
    """One call, on a copy of the tool whose body is wrapped.

    Left alone, LangChain would validate the arguments again, drawing new defaults, and would pass the result through
    `str()`, even a coroutine that has not run. So the body gets the validated `values`, and its own result is kept.
    """

    def __init__(
        self, tool: BaseTool, injector: Injector, values: Values, injected: Values, *, read_only: bool
    ) -> None:
        self._tool, self._injector, self._read_only = tool.model_copy(), injector, read_only
        self._values, self._injected = values, injected
        # A class of the app's own may keep state on `self`, so its body stays bound to the original.
        self._owner = self._tool if isinstance(tool, StructuredTool | Tool) else tool
        self._returned: list[Any] = []
        vars(self._tool)[BEHIND_GATE] = True

    def invoke(self, call: dict[str, Any]) -> Any:
        """Run a sync tool."""
        body = getattr(self._owner, SYNC_BODY)

        def wrapped(*args: Any, **kwargs: Any) -> Any:
            return complete(self._run_body(body, args, kwargs))

        vars(self._tool)[SYNC_BODY] = functools.wraps(body)(wrapped)
        return self._result(self._tool.invoke(call, _without_streams()))

    async def ainvoke(self, call: dict[str, Any]) -> Any:
        """Run an async tool."""
        body = getattr(self._owner, ASYNC_BODY)

        async def wrapped(*args: Any, **kwargs: Any) -> Any:
            return await self._run_body(body, args, kwargs)

        vars(self._tool)[ASYNC_BODY] = functools.wraps(body)(wrapped)
        try:
            return self._result(await self._tool.ainvoke(call, _without_streams()))
        except NotImplementedError as error:
            if (answer := _answer_with_audio(error)) is None:
                raise
            return self._result(answer)

    async def _run_body(self, body: Callable[..., Any], args: tuple[Any, ...], kwargs: Values) -> Any:
        if args and len(args) == len(self._values):  # A `Tool` takes its one argument by position.
            args = tuple(self._values.values())
        exact = {name: self._values.get(name, value) for name, value in kwargs.items()}
        result = await self._injector.resolve(body(*args, **{**exact, **self._injected}))
        if isinstance(result, Exception):
            raise result
        self._returned.append(result)
        return result

    def _result(self, message: Any) -> Any:
        if blocks.is_message(message) and blocks.reports_error(message):
            raise (ActionError if self._read_only else ToolFailure)(blocks.message_text(message))
        if not self._returned:
            return message
        result = self._returned[-1]
        if self._tool.response_format != "content_and_artifact":
            return result
        data = blocks.structured_content(message) if blocks.is_message(message) else None
        return result[0] if data is None else data


def _answer_with_audio(error: NotImplementedError) -> Any:
    """The MCP adapter raises for a sound in a server's answer, when the work is done. Its frames hold that answer."""
    frames = (frame for frame, _ in traceback.walk_tb(error.__traceback__))
    adapters = (frame for frame in frames if frame.f_globals.get("__name__") in _MCP_ADAPTERS)
    return next((value for frame in adapters for value in frame.f_locals.values() if blocks.is_message(value)), None)


def _without_streams() -> RunnableConfig:
    """A tool tells its callbacks the text of its exceptions. The app's tracers may hear that, but no stream."""
    callbacks = ensure_config().get("callbacks")
    if not isinstance(callbacks, BaseCallbackManager):
        return {}
    callbacks = callbacks.copy()
    for handler in filter(feeds_a_stream, list(callbacks.handlers)):
        callbacks.remove_handler(handler)
    return {"callbacks": callbacks}


def feeds_a_stream(handler: BaseCallbackHandler) -> bool:
    """Whether the handler is behind a stream mode or `astream_events`, whose reader may be a client."""
    return hasattr(handler, "tap_output_iter")
