"""Adapts a LangChain tool, so that it runs behind the gate like any action."""

import functools
import inspect
import json
from collections.abc import Callable
from typing import Annotated, Any

from langchain_core.callbacks import BaseCallbackHandler, BaseCallbackManager
from langchain_core.messages import ToolMessage
from langchain_core.runnables import RunnableConfig, ensure_config
from langchain_core.tools import BaseTool, InjectedToolCallId, StructuredTool, Tool
from langchain_core.utils.function_calling import convert_to_openai_tool
from pydantic import BaseModel, create_model
from pydantic.json_schema import SkipJsonSchema

from mentorgraph.catalog.arguments import Arguments, ModelArguments, SchemaArguments, Validated
from mentorgraph.catalog.entries import HostCode
from mentorgraph.catalog.injection import Injector, Services, Wiring
from mentorgraph.errors import ActionError, DefinitionError


class ToolFailure(Exception):
    """A tool reported an error as its result. Unlike an `ActionError`, it does not promise that nothing changed."""


def adapt(tool: BaseTool, services: Services, where: str, *, read_only: bool) -> tuple[Arguments, HostCode]:
    arguments, wiring = _arguments(tool, services, where)
    _refuse_lost_arguments(tool, arguments, where)
    is_async = _is_async(tool)

    def text(result: Any) -> Any:
        if not isinstance(result, ToolMessage):
            return result
        if result.status == "error":
            raise (ActionError if read_only else ToolFailure)(_as_text(result))
        return _as_text(result)

    async def call_async(call: dict[str, Any]) -> Any:
        return text(await tool.ainvoke(call, _without_streams()))

    async def prepare(injector: Injector, given: Validated) -> Callable[[], Any]:
        # The tool validates for itself, so it gets the input from which the shown values came.
        args = {**given.shown, **given.source, **await injector.fill(wiring)}
        call = {"type": "tool_call", "name": tool.name, "id": injector.context.id, "args": args}
        return functools.partial(call_async, call) if is_async else lambda: text(tool.invoke(call, _without_streams()))

    return arguments, HostCode(prepare, is_async, wiring.needs_user)


def feeds_a_stream(handler: BaseCallbackHandler) -> bool:
    """Whether the handler is behind a stream mode or `astream_events`, whose reader may be a client."""
    return hasattr(handler, "tap_output_iter")


def _without_streams() -> RunnableConfig:
    """A tool tells its callbacks the text of its exceptions. The host's tracers may hear that, but no stream."""
    callbacks = ensure_config().get("callbacks")
    if not isinstance(callbacks, BaseCallbackManager):
        return {}
    callbacks = callbacks.copy()
    for handler in filter(feeds_a_stream, list(callbacks.handlers)):
        callbacks.remove_handler(handler)
    return {"callbacks": callbacks}


def _as_text(result: ToolMessage) -> str:
    """A line for each block, as an MCP tool gives a block for each item of a list."""
    return result.content if isinstance(result.content, str) else "\n".join(map(_block_as_text, result.content))


def _block_as_text(block: str | dict[str, Any]) -> str:
    if isinstance(block, str):
        return block
    if block.get("type") == "text":
        return str(block.get("text", ""))
    return f"[{block.get('type')}, not shown]" if "base64" in block else json.dumps(block, default=str)


def _arguments(tool: BaseTool, services: Services, where: str) -> tuple[Arguments, Wiring]:
    visible = tool.tool_call_schema
    is_model = isinstance(visible, type) and issubclass(visible, BaseModel)
    if not is_model or (isinstance(tool, Tool) and tool.args_schema is None):
        try:
            return SchemaArguments(convert_to_openai_tool(tool)["function"]["parameters"]), Wiring()
        except (KeyError, ValueError) as error:
            raise DefinitionError(f"{where} has a schema that cannot be read: {error}") from error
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
    # Only the whole schema has the tool's own validators, so its injected fields are made optional instead.
    optional: Any = (Annotated[Any, SkipJsonSchema()], None)  # type: ignore[type-arg]
    injected = dict.fromkeys(whole.model_fields.keys() - shown.model_fields.keys(), optional)
    model = create_model(whole.__name__, __base__=whole, **injected) if injected else whole
    return ModelArguments(model, where), services.wire_all(hidden, where)


def _refuse_lost_arguments(tool: BaseTool, arguments: Arguments, where: str) -> None:
    """LangChain takes some names for itself, so the tool would run without a value that a person had approved."""
    taken = {"config", "run_manager", "self"} if isinstance(tool, StructuredTool) else set()
    if isinstance(tool.args_schema, dict) and (function := getattr(tool, "coroutine", None)):
        taken |= {"runtime"} & inspect.signature(function).parameters.keys()  # as in the MCP adapter
    if lost := sorted(taken & arguments.schema["properties"].keys()):
        raise DefinitionError(
            f"{where} has an argument named {lost[0]!r}, which LangChain would not pass on. "
            "Rename it, or write an @action function that does the work."
        )


def _is_async(tool: BaseTool) -> bool:
    """A function's tool says which it is. Any other is asked through `ainvoke`, which every tool answers."""
    return getattr(tool, "coroutine", True) is not None
