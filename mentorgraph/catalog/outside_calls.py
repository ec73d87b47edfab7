"""Refuses a model's call of an action that reaches it past the gate, as through LangChain's `create_agent`.

LangChain gives a tool the id of a model's call, and none when the app's own code calls it with plain arguments.
"""

import asyncio
import functools
import inspect
import logging
from collections.abc import Callable, Iterator
from types import FrameType
from typing import Any

from langchain_core.messages import ToolMessage
from langchain_core.runnables.config import var_child_runnable_config
from langchain_core.tools import BaseTool

from mentorgraph.catalog.hints import callers
from mentorgraph.catalog.marks import whole_mark

log = logging.getLogger("mentorgraph")

BEHIND_GATE = "__mentorgraph_behind_gate__"
"""Set on the copy of a tool that the gate itself runs."""


def guarded_tool(tool: BaseTool) -> BaseTool:
    """A copy of the tool, which refuses a model's call outside the gate once it is marked with any rule."""
    guarded = tool.model_copy()
    if not isinstance(tool, _Guard):
        object.__setattr__(guarded, "__class__", _guarded_class(type(tool)))
    return guarded


def guarded_function(function: Callable[..., Any]) -> Callable[..., Any]:
    """A wrapper of the function, which does the same if LangChain later makes a tool of it."""

    async def call_async(*args: Any, **kwargs: Any) -> Any:
        return _refusal_in_tool(call_async) or await function(*args, **kwargs)

    def call(*args: Any, **kwargs: Any) -> Any:
        return _refusal_in_tool(call) or function(*args, **kwargs)

    return functools.wraps(function)(call_async if inspect.iscoroutinefunction(function) else call)


class _Guard:
    def run(self: Any, *args: Any, **kwargs: Any) -> Any:
        return _refusal(self, kwargs.get("tool_call_id")) or super().run(*args, **kwargs)  # type: ignore[misc]

    async def arun(self: Any, *args: Any, **kwargs: Any) -> Any:
        return _refusal(self, kwargs.get("tool_call_id")) or await super().arun(*args, **kwargs)  # type: ignore[misc]


@functools.cache
def _guarded_class(cls: type) -> type:
    return type(cls.__name__, (_Guard, cls), {"__module__": cls.__module__})


def _refusal(tool: BaseTool, tool_call_id: str | None) -> ToolMessage | None:
    if tool_call_id is None or hasattr(tool, BEHIND_GATE):
        return None
    mark = whole_mark(tool)
    if mark is None or not (mark.confirms or mark.role_lists or mark.checks or mark.reviewers):
        return None
    log.error("A model called the action %s outside the gate, so it did not run. Give it to a Mentor.", tool.name)
    text = f"Refused: {tool.name} has rules that only mentorgraph's gate can apply, so it did not run."
    return ToolMessage(text, tool_call_id=tool_call_id, name=tool.name, status="error")


def _refusal_in_tool(wrapper: Callable[..., Any]) -> Any:
    """LangChain tells a tool's function nothing of the call, so it is read from the frames of the running tool."""
    if var_child_runnable_config.get() is None:
        return None
    tool = next(filter(None, map(_running_tool, callers())), None)
    if tool is None or hasattr(tool, BEHIND_GATE) or not _is_made_from(tool, wrapper):
        return None
    for frame in _frames_of_calls():
        if _running_tool(frame) is tool and "tool_call_id" in frame.f_locals:
            refusal = _refusal(tool, frame.f_locals["tool_call_id"])
            return (refusal, None) if refusal and tool.response_format == "content_and_artifact" else refusal
    return None


def _running_tool(frame: FrameType) -> BaseTool | None:
    tool = frame.f_locals.get("self") if frame.f_globals.get("__name__", "").startswith("langchain_core.") else None
    return tool if isinstance(tool, BaseTool) else None


def _is_made_from(tool: BaseTool, wrapper: Callable[..., Any]) -> bool:
    """If not, the tool's own code is calling the action, as any of the app's code may."""
    functions = filter(None, (getattr(tool, "func", None), getattr(tool, "coroutine", None)))
    return any(inspect.unwrap(function) is inspect.unwrap(wrapper) for function in functions)


def _frames_of_calls() -> Iterator[FrameType]:
    """The callers, and then the frames that wait for this task, as an async tool runs its function in a new one."""
    yield from callers()
    config = var_child_runnable_config.get()
    try:
        tasks = asyncio.all_tasks()
    except RuntimeError:  # No loop runs on this thread.
        return
    for task in tasks:
        waiting: Any = task.get_coro()
        while frame := getattr(waiting, "cr_frame", None):
            if _running_tool(frame) and any(value is config for value in frame.f_locals.values()):
                yield frame
            waiting = waiting.cr_await
