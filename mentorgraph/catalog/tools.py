"""Adapts a LangChain tool, so that it runs behind the gate like any action."""

import functools
import inspect
import keyword
from collections.abc import Callable, Collection
from typing import Annotated, Any, get_args

from langchain_core.tools import BaseTool, InjectedToolArg, InjectedToolCallId, StructuredTool, Tool
from langchain_core.utils.function_calling import convert_to_openai_tool
from pydantic import BaseModel, create_model
from pydantic.json_schema import SkipJsonSchema

from mentorgraph.catalog.arguments import Arguments, ModelArguments, SchemaArguments, Validated
from mentorgraph.catalog.entries import HostCode
from mentorgraph.catalog.hints import Scope, nested_hints, return_hint
from mentorgraph.catalog.injection import Injector
from mentorgraph.catalog.results import presenter
from mentorgraph.catalog.services import Services, request_markers
from mentorgraph.catalog.shown import applies_patches
from mentorgraph.catalog.tool_runs import ASYNC_BODY, SYNC_BODY, ToolRun
from mentorgraph.errors import DefinitionError


def adapt(
    tool: BaseTool, scope: Scope, services: Services, where: str, *, read_only: bool
) -> tuple[Arguments, HostCode]:
    """A tool's arguments, and the code that runs it.

    Raises:
        DefinitionError: Its schema cannot be read, or one of its parameters would be filled wrongly or not at all.
    """
    is_async = _is_async(tool)
    function = _function(tool, is_async)
    model = _schema_model(tool)
    taken = {**_fields(model), **_function_parameters(function, scope, services, where)}
    hidden = {name: taken[name] for name in taken if _is_hidden(taken[name]) or name in _unoffered_fields(tool, model)}
    call_ids = [name for name, parameter in hidden.items() if _has_note(parameter, InjectedToolCallId)]
    wiring = services.wire_all([hidden[name] for name in hidden if name not in call_ids], where)
    arguments: Arguments = (
        ModelArguments(_without_hidden(model, hidden), where, patches=applies_patches(function))
        if model
        else _schema_arguments(tool, hidden, where)
    )
    offered = [taken[name] for name in taken if name not in hidden]
    for name in services.wire(offered, where)[0].keys:
        raise DefinitionError(f"{where} would let a model fill in {name!r}. Write its type as Injected[...].")
    _refuse_lost_arguments(tool, arguments, where)
    fields = arguments.input_names if isinstance(arguments, ModelArguments) else {}

    async def prepare(injector: Injector, given: Validated) -> Callable[[], Any]:
        injected = {**await injector.fill(wiring), **dict.fromkeys(call_ids, injector.context.id)}
        values = {field: given.values[name] for field, name in fields.items() if field not in hidden}
        run = ToolRun(tool, injector, values, injected, read_only=read_only)
        # LangChain validates against the whole schema, so that must get its injected fields too.
        in_schema = {name: value for name, value in injected.items() if name in fields}
        args = {**given.source, **in_schema} if model else given.values
        call = {"type": "tool_call", "name": tool.name, "id": injector.context.id, "args": args}
        return functools.partial(run.ainvoke if is_async else run.invoke, call)

    returns = return_hint(function, scope)
    if tool.response_format == "content_and_artifact":
        returns = next(iter(get_args(returns)), Any)
    uses = (function, *services.behind(wiring))
    return arguments, HostCode(prepare, is_async, wiring.needs_user, presenter(returns), uses)


def declares_open_world(tool: BaseTool) -> bool:
    """Whether its MCP server says so. `langchain.mcp` and `langchain-mcp-adapters` keep that in different places."""
    hint: Any = tool.metadata or {}
    for key in ("mcp", "tool", "annotations", "open_world_hint") if "mcp" in hint else ("openWorldHint",):
        hint = hint.get(key) if isinstance(hint, dict) else None
    return hint is True


def _is_async(tool: BaseTool) -> bool:
    if isinstance(tool, StructuredTool | Tool):
        return tool.coroutine is not None
    return any(getattr(type(tool), name) is not getattr(BaseTool, name) for name in (ASYNC_BODY, "ainvoke"))


def _function(tool: BaseTool, is_async: bool) -> Any:
    """The app's own code in a tool."""
    if isinstance(tool, StructuredTool | Tool):
        return tool.coroutine or tool.func
    return getattr(tool, ASYNC_BODY if is_async else SYNC_BODY)


def _schema_model(tool: BaseTool) -> type[BaseModel] | None:
    """The pydantic model of all the tool's parameters, unless only a JSON Schema describes them."""
    visible = tool.tool_call_schema
    is_model = isinstance(visible, type) and issubclass(visible, BaseModel)
    whole: Any = is_model and not (isinstance(tool, Tool) and tool.args_schema is None) and tool.get_input_schema()
    return whole or None


def _unoffered_fields(tool: BaseTool, model: type[BaseModel] | None) -> set[str]:
    """Those that LangChain itself keeps from a model, such as a `ToolRuntime`."""
    offered: Any = tool.tool_call_schema
    return model.model_fields.keys() - offered.model_fields.keys() if model else set()


def _fields(model: type[BaseModel] | None) -> dict[str, inspect.Parameter]:
    return {
        name: inspect.Parameter(
            name,
            inspect.Parameter.KEYWORD_ONLY,
            annotation=info.rebuild_annotation(),
            default=inspect.Parameter.empty if info.is_required() else info.default,
        )
        for name, info in (model.model_fields if model else {}).items()
        if name.isidentifier() and not keyword.iskeyword(name)
    }


def _function_parameters(function: Any, scope: Scope, services: Services, where: str) -> dict[str, inspect.Parameter]:
    """Those that say more than a schema does: that they are injected, or that FastAPI fills them."""
    try:
        taken = services.parameters(function, scope, where)
    except DefinitionError:  # The tool has a schema, so its function's hints need not be readable.
        return {}
    return {parameter.name: parameter for parameter in taken if _is_hidden(parameter) or request_markers(parameter)}


def _has_note(parameter: inspect.Parameter, kind: type) -> bool:
    parts = nested_hints(parameter.annotation)
    return any(isinstance(part, kind) or (isinstance(part, type) and issubclass(part, kind)) for part in parts)


def _is_hidden(parameter: inspect.Parameter) -> bool:
    return _has_note(parameter, InjectedToolArg)


def _without_hidden(model: type[BaseModel], hidden: Collection[str]) -> type[BaseModel]:
    # Only the whole schema has the tool's own validators, so its injected fields are made optional instead.
    optional: Any = (Annotated[Any, SkipJsonSchema()], None)  # type: ignore[type-arg]
    injected = {name: optional for name in hidden if name in model.model_fields}
    return create_model(model.__name__, __base__=model, **injected) if injected else model


def _schema_arguments(tool: BaseTool, hidden: Collection[str], where: str) -> Arguments:
    try:
        schema = convert_to_openai_tool(tool)["function"]["parameters"]
        return SchemaArguments(schema, hidden=hidden, forgiving=True)
    except (KeyError, ValueError, DefinitionError) as error:
        raise DefinitionError(f"{where} has a schema that cannot be read: {error}") from error


def _refuse_lost_arguments(tool: BaseTool, arguments: Arguments, where: str) -> None:
    """LangChain takes some names for itself, so the tool would run without a value that a person had approved."""
    taken = {"config", "run_manager", "self"} if isinstance(tool, StructuredTool) else set()
    lost = taken & arguments.schema["properties"].keys()
    if isinstance(tool.args_schema, dict) and (function := getattr(tool, "coroutine", None)):
        declared = tool.args_schema.get("properties", {})
        lost |= {"runtime"} & inspect.signature(function).parameters.keys() & declared.keys()  # as in the MCP adapter
    if lost:
        raise DefinitionError(
            f"{where} has an argument named {min(lost)!r}, which LangChain would not pass on. "
            "Rename it, or write an @action function that does the work."
        )
