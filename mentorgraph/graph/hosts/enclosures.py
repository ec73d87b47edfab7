"""Checks what comes with a user's message, whoever made that message."""

import re
from typing import Any

from langchain_core.messages import AnyMessage

from mentorgraph.catalog.entries import ROUTE_TOOL, VERDICT_TOOL, Catalog
from mentorgraph.errors import InvalidInput
from mentorgraph.limits import Limits
from mentorgraph.llm.tool_calls import is_shallow
from mentorgraph.text import json_length, storable
from mentorgraph.transcript.composing import too_many_bytes, too_many_files
from mentorgraph.transcript.files import TEXT, files_in, text_of
from mentorgraph.transcript.marks import page_mark

_MAX_TOOLS = 32
_MAX_TOOLS_CHARS = 32_000
_TOOL_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_-]{0,63}")


def check_enclosures(message: AnyMessage, limits: Limits, catalog: Catalog) -> None:
    """Raises InvalidInput for files, a context or tools that are malformed or past a limit."""
    _check_files(message, limits)
    context, tools = page_mark(message)
    if context is not None:
        _check_json(context, dict, "context", limits.context_chars)
    if tools != ():
        _check_json(tools, list, "tools", _MAX_TOOLS_CHARS)
        if len(tools) > _MAX_TOOLS:
            raise InvalidInput(f"The message has {len(tools):,} tools, and the limit is {_MAX_TOOLS}.")
        taken = {ROUTE_TOOL, VERDICT_TOOL, *catalog.actions}
        for tool in tools:
            _check_tool(tool, taken)
            taken.add(tool["name"])


def _check_files(message: AnyMessage, limits: Limits) -> None:
    files = [file for _, file in files_in(message)]
    if len(files) > limits.files:
        raise too_many_files(len(files), limits)
    if sum(file.size for file in files) > limits.file_bytes:
        raise too_many_bytes(limits)
    chars = sum(len(text_of(block)) for block, file in files_in(message) if file.kind == TEXT)
    if chars > limits.message_chars:
        raise InvalidInput(
            f"The message's text files have {chars:,} characters, and the limit is {limits.message_chars:,}."
        )
    if files and not (is_shallow(message.content) and _is_plain(message.content)):
        raise InvalidInput("The message's content blocks must be JSON, in valid Unicode.")


def _check_json(value: Any, kind: type, what: str, limit: int) -> None:
    if not (isinstance(value, kind) and is_shallow(value) and _is_plain(value)):
        raise InvalidInput(f"{what} must be a JSON {'object' if kind is dict else 'list'} that is not deeply nested.")
    if (chars := json_length(value)) > limit:
        raise InvalidInput(f"As JSON, {what} has {chars:,} characters, and the limit is {limit:,}.")


def _is_plain(value: Any) -> bool:
    if isinstance(value, dict):
        return all(isinstance(key, str) and _is_plain(key) and _is_plain(item) for key, item in value.items())
    if isinstance(value, list):
        return all(map(_is_plain, value))
    return isinstance(value, str | int | float | None) and storable(value) == value


def _check_tool(tool: Any, taken: set[str]) -> None:
    name = tool.get("name") if isinstance(tool, dict) else None
    if not (isinstance(name, str) and _TOOL_NAME.fullmatch(name)):
        raise InvalidInput(f"A page's tool needs a name of up to 64 letters, digits, - and _, not {name!r:.80}.")
    if name in taken:
        raise InvalidInput(f"A page's tool cannot be named {name}, as an action or another tool has that name.")
    description, schema = tool.get("description") or "", tool.get("parameters") or {}
    if not (isinstance(description, str) and isinstance(schema, dict) and schema.get("type", "object") == "object"):
        raise InvalidInput(f"The tool {name} needs text as its description, and an object's schema as its parameters.")
    # Some providers' clients write each reference out, so a few that name each other would take for ever.
    if _has_reference(schema):
        raise InvalidInput(f"The parameters of the tool {name} must be written out, with no $ref.")
    # Where Jupyter's format checkers are installed, this import takes as long as all of LangGraph's.
    from jsonschema import Draft202012Validator, FormatChecker, SchemaError

    try:
        Draft202012Validator.check_schema(schema, format_checker=FormatChecker(()))
    except SchemaError as error:
        raise InvalidInput(f"The parameters of the tool {name} are not a JSON Schema: {error.message:.200}") from None


def _has_reference(value: Any) -> bool:
    if isinstance(value, dict):
        return "$ref" in value or any(map(_has_reference, value.values()))
    return isinstance(value, list) and any(map(_has_reference, value))
