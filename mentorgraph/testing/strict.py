"""The rules by which strict providers refuse a request."""

import re
from collections.abc import Iterator, Sequence
from typing import Any

from langchain_core.messages import AIMessage, BaseMessage, ToolMessage

_NAME = re.compile(r"[A-Za-z0-9_-]{1,64}")


def problems(messages: Sequence[BaseMessage], tools: Sequence[dict[str, Any]]) -> Iterator[str]:
    names = [tool["function"]["name"] for tool in tools]
    if len(set(names)) != len(names) or not all(map(_NAME.fullmatch, names)):
        yield f"the tools' names are repeated or malformed: {names}"
    if not messages or messages[-1].type not in ("human", "tool"):
        yield "the request must end with a user's message or a tool's result"
    seen: set[str | None] = {None, ""}
    awaited: set[str | None] = set()
    for i, message in enumerate(messages):
        if isinstance(message, ToolMessage):
            if message.tool_call_id not in awaited:
                yield f"message {i} is a result for {message.tool_call_id!r}, which no call just before it awaits"
            awaited.discard(message.tool_call_id)
            continue
        if awaited:
            yield f"message {i} comes before the results of {sorted(map(str, awaited))}"
        if message.name:
            yield f"message {i} has a name"
        if message.type == "system" and i and messages[i - 1].type != "system":
            yield f"message {i} is a system message in mid-conversation"
        calls = message.tool_calls if isinstance(message, AIMessage) else []
        if not message.content and not calls:
            yield f"message {i} is empty"
        if isinstance(message, AIMessage) and message.invalid_tool_calls:
            yield f"message {i} has a call whose arguments are not JSON"
        for call in calls:
            if call["id"] in seen or not _NAME.fullmatch(call["name"]):
                yield f"message {i} has a call with a blank or repeated id, or a malformed name"
            seen.add(call["id"])
        awaited = {call["id"] for call in calls}
    if awaited:
        yield f"the calls {sorted(map(str, awaited))} have no result"
