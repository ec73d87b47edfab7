"""Reads a chat's arguments as one thing for the graph: a message, some decisions or an answer."""

from collections.abc import Mapping
from typing import Any, TypedDict

from mentorgraph.conversation.running import Config, Input, OnStart
from mentorgraph.errors import InvalidInput, suggest
from mentorgraph.gate.decisions import Ids, from_ids
from mentorgraph.hosting.resumes import Answer, Decisions
from mentorgraph.limits import Limits
from mentorgraph.transcript.composing import Context, Files, Tools, user_message
from mentorgraph.transcript.marks import Placement, placed
from mentorgraph.user import User, identifier

Args = Mapping[str, Any] | None


class StreamOptions(TypedDict, total=False):
    message_id: str | None
    files: Files
    context: Context
    tools: Tools
    approve: Ids | None
    args: Args
    reject: Ids | None
    reason: str | None
    answer: str | None
    value: Any
    on_start: OnStart
    config: Config


def read_input(user: User | None, limits: Limits, text: str | None, options: StreamOptions) -> Input:
    for name in options.keys() - StreamOptions.__optional_keys__:
        raise TypeError(f"stream has no option {name!r}. {suggest(name, StreamOptions.__optional_keys__)}")
    given = {name for name, value in options.items() if value is not None} - {"on_start", "config"}
    if text is not None and given <= {"message_id", "files", "context", "tools"}:
        files, context, tools = options.get("files"), options.get("context"), options.get("tools")
        message = user_message(text, files=files, context=context, tools=tools, limits=limits)
        if "message_id" not in given:
            return message
        message.id = identifier(options["message_id"], "A message_id")
        return placed(message, Placement(once=True))
    if text is None and "answer" in given and given <= {"answer", "value"}:
        return read_answer(options["answer"], options.get("value"))
    allowed = {
        *(("approve", "args") if "approve" in given else ()),
        *(("reject", "reason") if "reject" in given else ()),
    }
    if text is None and given and given <= allowed:
        parts: Any = options
        return Decisions(from_ids(user, *map(parts.get, ("approve", "args", "reject", "reason"))))
    raise InvalidInput(
        "Give just one of: text with any files, context and tools; approve=id with any args, reject=id with any "
        "reason, or both; answer=id."
    )


def read_answer(id: object, value: Any) -> Answer:
    return Answer(identifier(id, "A question's id"), value)
