"""Actions and calls in MCP's terms: what a client's model is offered and told, and what its user is asked."""

import json
from typing import Any

from mcp.types import CallToolResult, ElicitRequestFormParams, TextContent, Tool, ToolAnnotations

from mentorgraph.catalog.entries import Action
from mentorgraph.llm import prompts
from mentorgraph.llm.providers.schemas import as_one_object
from mentorgraph.mcp.retries import REPEAT_OF
from mentorgraph.storage.records import CallRecord, moment
from mentorgraph.text import printable

STATUS_TOOL = Tool(
    name="get_call_status",
    description="Find out where an earlier call stands, such as one that was waiting for a person.",
    input_schema={"type": "object", "properties": {"call_id": {"type": "string"}}, "required": ["call_id"]},
    annotations=ToolAnnotations(read_only_hint=True, open_world_hint=False),
)
BROKE_OFF = "The server could not finish this request. Sending it again, unchanged, is safe."

_REPEAT_OF = {
    "type": "string",
    "description": "Leave this out, unless the user wants a change made a second time: then the first one's call_id.",
}


def tool(action: Action) -> Tool:
    """A hint that nothing here can vouch for is left out, which a client reads as the worse case."""
    schema = {**as_one_object(action.arguments.schema), "type": "object"}
    if not action.read_only:
        schema["properties"] = {**schema.get("properties", {}), REPEAT_OF: _REPEAT_OF}
    hints = ToolAnnotations(
        read_only_hint=action.read_only, destructive_hint=not action.read_only, open_world_hint=action.untrusted or None
    )
    return Tool(name=action.name, description=action.description, input_schema=schema, annotations=hints)


def result(call: CallRecord, limit: int, inbox_url: str | None, *, is_retry: bool = False) -> CallToolResult:
    """Clients show a model either the text or the structured content, so each says all that it needs."""
    data: dict[str, Any] = {"call_id": call.id, "status": call.status}
    has_ended = call.has_outcome and call.status != "running"
    if has_ended:
        text = prompts.result(call, (), limit)
        is_whole = call.status == "done" and not call.cause and len(call.result) <= limit
        data |= {"result": call.value} if is_whole else {}
        data |= {} if is_whole and call.original_args is None else {"message": text}
    else:
        text = data["message"] = _waiting(call, inbox_url)
        data |= {"url": inbox_url} if inbox_url and call.status == "pending" else {}
    if is_retry and has_ended:
        text = data["message"] = f"{_retried(call)}\n{text}"
        data["retry"] = True
    is_error = has_ended and call.status != "done"
    return CallToolResult(content=[TextContent(text=text)], structured_content=data, is_error=is_error)


def error(text: str) -> CallToolResult:
    return CallToolResult(content=[TextContent(text=text)], is_error=True)


def question(call: CallRecord) -> ElicitRequestFormParams:
    """Values are shown as JSON on one line, so that none can pass for a line of its own."""
    asked = call.as_confirmation()
    preview = f"{_json(asked.before)} → {_json(asked.after)}" if asked.before or asked.after else None
    lines = [asked.description, f"{asked.action} {_json(asked.args)}", preview, *asked.warnings]
    box = {"type": "boolean", "title": printable(asked.description.partition("\n")[0])}
    return ElicitRequestFormParams(
        message=printable("\n".join(filter(None, lines))),
        requested_schema={"type": "object", "properties": {"approve": box}, "required": ["approve"]},
    )


def _json(value: object) -> str:
    return json.dumps(value or {}, ensure_ascii=False)


def _waiting(call: CallRecord, inbox_url: str | None) -> str:
    later = f'Later, {STATUS_TOOL.name} with call_id "{call.id}" gives the outcome.'
    if call.status != "pending":
        return f"Not finished: {call.action} is under way. {later}"
    who = "a second person's approval" if call.approver_lists else "the user's confirmation"
    where = f"at {inbox_url}" if inbox_url else "in the app"
    return f"Not run yet: {call.action} waits for {who} {where}\nTell the user so. {later}"


def _retried(call: CallRecord) -> str:
    return (
        f"Nothing ran now: the same call was made at {moment(call.created_at):%Y-%m-%d %H:%M} UTC, and its outcome "
        f'follows. Only if the user wants it made once more, add {REPEAT_OF}="{call.id}".'
    )
