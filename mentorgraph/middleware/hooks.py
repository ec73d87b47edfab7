"""Where the gate joins LangChain's agent.

The gate sits inside the tools themselves, so that any other middleware sees a call first, wherever it is listed.
"""

import functools
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Annotated, Any, NotRequired

from langchain.agents.middleware import AgentMiddleware, AgentState, ModelRequest, ToolCallRequest
from langchain.agents.middleware.types import PrivateStateAttr
from langchain_core.messages import ToolMessage
from langchain_core.tools import BaseTool
from langgraph.errors import GraphBubbleUp
from langgraph.runtime import Runtime

from mentorgraph.concurrency.drivers import ASYNC, SYNC, Driver, complete
from mentorgraph.errors import DefinitionError, MentorError
from mentorgraph.llm.providers.schemas import as_one_object
from mentorgraph.mentor import Mentor, require_mentor
from mentorgraph.middleware.order import line_of
from mentorgraph.middleware.steps import AgentStep

_current: ContextVar[tuple[AgentStep, str]] = ContextVar("mentorgraph_tool_call")
"""The step and the id of the tool call that is being handled, as LangChain tells a tool of neither."""


class _State(AgentState[Any]):
    mentorgraph_turn: NotRequired[Annotated[dict[str, str], PrivateStateAttr]]


class GateMiddleware(AgentMiddleware[_State, Any, Any]):
    """Gives an agent a mentor's actions as tools, behind the gate. Run it with `context={"user": user}`.

    A call that needs a person interrupts the run. Decide with `Command(resume={interrupt.id: {"type": "approve"}})`.

    Args:
        mentor: Whose actions to offer. It needs no model.

    Raises:
        DefinitionError: It is not given a `Mentor`.
    """

    state_schema = _State

    def __init__(self, mentor: Mentor) -> None:
        require_mentor(mentor, "GateMiddleware")
        self._app = mentor._app
        self._actions = self._app.catalog.requestable
        self.tools = [
            _GatedTool(name=name, description=action.description, args_schema=as_one_object(action.arguments.schema))
            for name, action in self._actions.items()
        ]

    def before_agent(self, state: _State, runtime: Runtime[Any]) -> dict[str, Any]:
        return complete(AgentStep(self._app, SYNC, state, runtime.context).begin_turn())

    async def abefore_agent(self, state: _State, runtime: Runtime[Any]) -> dict[str, Any]:
        return await AgentStep(self._app, ASYNC, state, runtime.context).begin_turn()

    def wrap_model_call(self, request: ModelRequest[Any], handler: Callable[[Any], Any]) -> Any:
        return complete(self._ask_model(SYNC, request, handler))

    async def awrap_model_call(self, request: ModelRequest[Any], handler: Callable[[Any], Awaitable[Any]]) -> Any:
        return await self._ask_model(ASYNC, request, handler)

    def wrap_tool_call(self, request: ToolCallRequest, handler: Callable[[Any], Any]) -> Any:
        return complete(self._call_tool(SYNC, request, handler))

    async def awrap_tool_call(self, request: ToolCallRequest, handler: Callable[[Any], Awaitable[Any]]) -> Any:
        return await self._call_tool(ASYNC, request, handler)

    async def _ask_model(self, io: Driver, request: ModelRequest[Any], handler: Callable[[Any], Any]) -> Any:
        with _past_other_middleware():
            for tool in request.tools:
                if isinstance(tool, BaseTool) and tool.name in self._actions and not isinstance(tool, _GatedTool):
                    raise DefinitionError(
                        f"The agent's own tool {tool.name} would run in place of the action, outside the gate. "
                        "Give it to the Mentor alone, or rename it."
                    )
            step = AgentStep(self._app, io, request.state, request.runtime.context)
            await step.check_owner()
            offered = await step.offered()
        tools = [tool for tool in request.tools if not isinstance(tool, _GatedTool) or tool.name in offered]
        response = await io.either(handler, handler, request.override(tools=tools))
        await step.count_usage(response.result)
        return response

    async def _call_tool(self, io: Driver, request: ToolCallRequest, handler: Callable[[Any], Any]) -> Any:
        with _past_other_middleware():
            step, id = AgentStep(self._app, io, request.state, request.runtime.context), request.tool_call["id"] or ""
            await step.check_owner()
        token = _current.set((step, id))
        try:
            if request.tool_call["name"] not in self._actions:
                return await io.either(handler, handler, request)
            async with line_of(step.message, self._actions).turn_of(id, io, step.finished_earlier):
                return await io.either(handler, handler, request)
        finally:
            _current.reset(token)


class _GatedTool(BaseTool):
    """Its schema is plain JSON, so LangChain passes the arguments on as they are, for the gate to validate."""

    def _run(self, /, **args: Any) -> ToolMessage:
        return complete(self._arun(**args))

    async def _arun(self, /, **args: Any) -> ToolMessage:
        if (current := _current.get(None)) is None:
            raise DefinitionError(f"{self.name} runs only in an agent that has its GateMiddleware. Use mentor.run.")
        step, id = current
        with _past_other_middleware():
            return await step.make_call(id, self.name, args)


@contextmanager
def _past_other_middleware() -> Iterator[None]:
    """Our errors are for the caller. Middleware that retries would hand them to the model, and lose the pause."""
    try:
        yield
    except MentorError as error:
        if not isinstance(error, GraphBubbleUp):
            kind: type = type(error)
            error.__class__ = _bubbling(kind)
        raise


@functools.cache
def _bubbling(kind: type) -> Any:
    """LangChain's middleware lets a `GraphBubbleUp` through. It is pickled as the plain error."""
    members = {"__module__": kind.__module__, "__reduce__": lambda error: (kind, error.args, vars(error))}
    return type(kind.__name__, (kind, GraphBubbleUp), members)
