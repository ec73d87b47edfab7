"""One agent's answer, asked for once more if the first is of no use."""

import json
import logging
import re
import secrets
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from langchain_core.messages import AIMessage, AnyMessage, HumanMessage, SystemMessage

from mentorgraph.catalog.arguments import Arguments, BadArguments
from mentorgraph.catalog.entries import ROUTER
from mentorgraph.llm import prompts
from mentorgraph.llm.briefings import Briefing
from mentorgraph.llm.calling import ModelCaller
from mentorgraph.llm.history import History
from mentorgraph.llm.tool_calls import repaired, with_calls, without_oversized
from mentorgraph.text import storable
from mentorgraph.transcript.marks import StepMark, metadata, remarked, step_mark
from mentorgraph.transcript.turn import Turn, is_routing

log = logging.getLogger("mentorgraph")

_TRIES = 2
_CALL_AS_TEXT = re.compile(r'(?:^\s*|```\w*\s*|<\|?tool_call\|?>\s*)\[?\s*\{.{0,80}?"name"\s*:\s*"([\w-]+)"', re.DOTALL)
_FENCED = re.compile(r"```(?:json)?(.*)```", re.DOTALL)
# Bulky or repeated elsewhere in the message, and never sent back to a provider.
_NOT_STORED = {"token_usage", "usage", "logprobs", "headers", "system_fingerprint", "service_tier", "parsed"}


@dataclass(frozen=True, kw_only=True)
class ModelRequest:
    """All that one agent's answer depends on."""

    mark: StepMark
    """Names the agent, and becomes the answer's mark."""
    briefing: Briefing
    prompt_context: str
    messages: Sequence[AnyMessage]
    turn: Turn
    history: History
    history_tokens: int
    speaks: bool
    """Whether its text is for the user."""
    output: Arguments | None = None
    cue: str | None = None
    """Ends a team member's request."""
    subject: str | None = None
    """The call that a reviewer is to judge."""


async def ask(request: ModelRequest, caller: ModelCaller) -> tuple[AIMessage, bool]:
    """The answer as it is to be stored, and whether it is of use. If not, it has only its mark."""
    briefing, messages, turn, limits = request.briefing, request.messages, request.turn, caller.limits
    is_router = request.mark.agent == ROUTER
    seen, since = ([HumanMessage(turn.queue[0].request or "")], 0) if is_router else _conversation(request)
    prompt = SystemMessage("\n\n".join(filter(None, [briefing.prompt, request.prompt_context])))
    model = briefing.model if any(step.agent == request.mark.agent for step in turn.steps) else briefing.first_model
    mark = request.mark._replace(
        tools=briefing.tools, prompt=briefing.prompt_hash, rules=briefing.rules_hash, since=since
    )
    retry: list[AnyMessage] = []
    for tries in range(1, min(_TRIES, limits.model_calls - turn.model_calls) + 1):
        message = await caller.call(model, [prompt, *seen, *retry], is_spoken=request.speaks and not request.output)
        mark = mark._replace(tries=tries)
        if message.tool_calls or message.invalid_tool_calls:
            taken = {earlier.tool_call_id for earlier in messages[since:] if earlier.type == "tool"}
            taken |= {call["id"] or "" for step in turn.open_steps for call in step.open_calls()}
            message, broken = repaired(message, taken)
            message, oversized = without_oversized(message, limits.argument_chars)
            if is_router:  # it is asked only once, so any other call counts as "none"
                message = with_calls(message, list(filter(is_routing, message.tool_calls))[:1])
            mark = mark._replace(key=secrets.token_hex(6), broken=broken or (), oversized=oversized or ())
            return _for_storage(message, messages, mark), True
        message, retry = _judge_answer(message, briefing, request.output)
        if not retry or is_router:
            mark = mark._replace(stop="answered" if request.speaks else None, json=step_mark(message).json)
            return _for_storage(message, messages, mark), True
    return _for_storage(AIMessage(""), messages, mark), False


def _conversation(request: ModelRequest) -> tuple[list[AnyMessage], int]:
    """What the agent sees of the thread, and the index of the message at which that starts."""
    view, since = request.history.view(request.messages, request.turn, request.history_tokens, request.subject)
    if request.cue and view.messages[-1].type != "tool":
        return [*view.messages, HumanMessage(request.cue)], since
    return view.messages, since


def _judge_answer(
    message: AIMessage, briefing: Briefing, output: Arguments | None
) -> tuple[AIMessage, list[AnyMessage]]:
    """An answer as it will be stored and, if it is of no use, what to tell the model on the next try."""
    holders = [message.additional_kwargs, *(block for block in message.content if isinstance(block, dict))]
    if refusal := "".join(str(holder.get("refusal") or "") for holder in holders):
        return message.model_copy(update={"content": str(message.text) or refusal}), []
    text = storable(str(message.text).strip())
    if not text:
        return message, [HumanMessage(prompts.EMPTY_REPLY)]
    written = _CALL_AS_TEXT.search(text)
    if written and written[1] in briefing.tools:
        log.warning("The model wrote a call of %s as text. Does its server parse tool calls?", written[1])
        return message, [HumanMessage(prompts.CALL_AS_TEXT)]
    if output is None:
        return message, []
    body = fenced[1].strip() if (fenced := _FENCED.fullmatch(text)) else text
    try:
        output.validate(json.loads(body))
    except (BadArguments, ValueError, RecursionError) as error:
        return message, [AIMessage(text), HumanMessage(prompts.bad_output(str(error)))]
    return remarked(message if body == text else message.model_copy(update={"content": body}), json=True), []


def _for_storage(message: AIMessage, messages: Sequence[AnyMessage], mark: StepMark) -> AIMessage:
    def lean(extras: dict[str, Any]) -> Any:
        return storable({key: value for key, value in extras.items() if value is not None and key not in _NOT_STORED})

    # The id stays where it can, as a stream's reader has seen it on the chunks.
    is_usable = message.id and message.id not in {earlier.id for earlier in messages}
    changes = {
        "id": message.id if is_usable else secrets.token_hex(8),
        "name": None,
        "content": storable(message.content),
        "additional_kwargs": lean(message.additional_kwargs),
        "response_metadata": {**lean(message.response_metadata), **metadata(mark)},
    }
    return message.model_copy(update=changes)
