"""Adapts a LangChain tool, so that it runs behind the gate like any action."""

import functools
import inspect
from collections.abc import Callable
from typing import Any

from langchain_core.messages import ToolMessage
from langchain_core.tools import BaseTool, InjectedToolCallId, Tool
from langchain_core.utils.function_calling import convert_to_openai_tool
from pydantic import BaseModel

from mentorgraph.catalog.arguments import Arguments, ModelArguments, SchemaArguments, Validated
from mentorgraph.catalog.entries import HostCode
from mentorgraph.catalog.injection import Injector, Services, Wiring
from mentorgraph.errors import ActionError


class ToolFailure(Exception):
    """A tool reported an error as its result. Unlike an `ActionError`, it does not promise that nothing changed."""


def adapt(tool: BaseTool, services: Services, where: str, *, read_only: bool) -> tuple[Arguments, HostCode]:
    arguments, wiring = _arguments(tool, services, where)
    is_async = _is_async(tool)

    def text(result: Any) -> Any:
        if not isinstance(result, ToolMessage):
            return result
        if result.status == "error":
            raise (ActionError if read_only else ToolFailure)(result.text)
        return str(result.text) or result.content or ""

    async def call_async(call: dict[str, Any]) -> Any:
        return text(await tool.ainvoke(call))

    async def prepare(injector: Injector, given: Validated) -> Callable[[], Any]:
        # The tool validates for itself, so it gets the input from which the shown values came.
        args = {**given.shown, **given.source, **await injector.fill(wiring)}
        call = {"type": "tool_call", "name": tool.name, "id": injector.context.id, "args": args}
        return functools.partial(call_async, call) if is_async else lambda: text(tool.invoke(call))

    return arguments, HostCode(prepare, is_async, wiring.needs_user)


def _arguments(tool: BaseTool, services: Services, where: str) -> tuple[Arguments, Wiring]:
    visible = tool.tool_call_schema
    is_model = isinstance(visible, type) and issubclass(visible, BaseModel)
    if not is_model or (isinstance(tool, Tool) and tool.args_schema is None):
        return SchemaArguments(convert_to_openai_tool(tool)["function"]["parameters"]), Wiring()
    whole: Any = tool.get_input_schema()
    shown: Any = visible
    hidden = [
        inspect.Parameter(
            name,
            inspect.Parameter.KEYWORD_ONLY,
            annotation=info.annotation,
            default=inspect.Parameter.empty if info.is_required() else None,
        )
        for name, info in whole.model_fields.items()
        if name not in shown.model_fields and InjectedToolCallId not in info.metadata
    ]
    # Only the whole schema has the tool's own validators.
    model = whole if len(whole.model_fields) == len(shown.model_fields) else shown
    return ModelArguments(model), services.wire_all(hidden, where)


def _is_async(tool: BaseTool) -> bool:
    """A function's tool says which it is. Any other is asked through `ainvoke`, which every tool answers."""
    return getattr(tool, "coroutine", True) is not None
