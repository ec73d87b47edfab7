"""One model call, tried again once if its reply is of no use."""

import json
import logging
import re
import secrets
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from langchain_core.messages import AIMessage, AnyMessage, HumanMessage, SystemMessage
from langchain_core.runnables import RunnableConfig
from langchain_core.runnables.config import merge_configs
from pydantic import ValidationError

from mentorgraph.catalog.arguments import Arguments, BadArguments
from mentorgraph.catalog.entries import COORDINATOR, ROUTER
from mentorgraph.drivers import call_hook
from mentorgraph.errors import ModelError
from mentorgraph.graph import prompts
from mentorgraph.graph.history import History
from mentorgraph.graph.offers import BoundModel, Offer
from mentorgraph.graph.routing import speaks_to_user
from mentorgraph.graph.run import App, Run
from mentorgraph.graph.state import stamp, stamped
from mentorgraph.graph.streamed_calls import StreamedCalls
from mentorgraph.graph.thinking import with_fingerprint, without_stale_thinking
from mentorgraph.graph.tool_calls import repaired, with_calls
from mentorgraph.graph.turn import Turn, is_routing
from mentorgraph.text import storable
from mentorgraph.user import dump_user

log = logging.getLogger("mentorgraph")

SPEAKER = "mentorgraph_speaker"
"""In a model call's metadata, names the agent if its text is for the user."""

_TRIES = 2
_ROUTING_SHARE = 8
_CALL_AS_TEXT = re.compile(r'(?:^\s*|```\w*\s*|<\|?tool_call\|?>\s*)\[?\s*\{.{0,80}?"name"\s*:\s*"([\w-]+)"', re.DOTALL)
_FENCED = re.compile(r"```(?:json)?(.*)```", re.DOTALL)
# Bulky or repeated elsewhere in the message, and never sent back to a provider.
_NOT_STORED = {"token_usage", "usage", "logprobs", "headers", "system_fingerprint", "service_tier", "parsed"}


@dataclass(frozen=True)
class Question:
    """`marks` go into the reply's stamp. A member gets a `cue` and, in a review, the call to judge as `subject`."""

    agent: str
    messages: Sequence[AnyMessage]
    turn: Turn
    marks: Mapping[str, Any] = field(default_factory=dict)
    subject: str | None = None
    cue: str | None = None


def out_of_calls(run: Run, turn: Turn) -> bool:
    return turn.model_calls >= run.app.limits.model_calls


async def ask(question: Question, run: Run, config: RunnableConfig) -> tuple[AIMessage, bool]:
    """The reply as it is to be stored, and whether it is of use. If not, it holds our own apology."""
    name, messages, turn = question.agent, question.messages, question.turn
    app, offer = run.app, run.app.offers.get(name, run.user)
    if not app.ledger.has_rules(offer.rules_hash):
        await run.io.storage(app.ledger.keep_rules, offer.rules_hash, offer.rules)
    prompt = "\n\n".join(filter(None, [offer.prompt, await _prompt_context(run)]))
    is_router = name == ROUTER
    history = History(name, app.limits, run.checkpointer.memo if run.checkpointer else {})
    view, since = history.view(messages, turn, _budget(app, name), question.subject)
    seen = [HumanMessage(turn.queue[0].request or "")] if is_router else view.messages
    if question.cue and seen[-1].type != "tool":
        seen = [*seen, HumanMessage(question.cue)]

    output = None if is_router else app.catalog.agents[name].definition.output
    speaks = speaks_to_user(app, name, turn)
    if speaks and output is None:
        config = {**config, "metadata": {**config.get("metadata", {}), SPEAKER: name}}
    model = offer.model if any(step.agent == name for step in turn.steps) else offer.first_model
    marks: dict[str, Any] = {
        **question.marks,
        "agent": name,
        "user": dump_user(run.user),
        "tools": offer.tools,
        "prompt": offer.prompt_hash,
        "rules": offer.rules_hash,
        "picked": None if turn.own_steps else run.picked,
        "since": since or None,
    }
    retry: list[AnyMessage] = []
    for attempt in range(1, min(_TRIES, app.limits.model_calls - turn.model_calls) + 1):
        message = await _call_model(run, model, [SystemMessage(prompt), *seen, *retry], config)
        marks["tries"] = attempt if attempt > 1 else None
        if message.tool_calls or message.invalid_tool_calls:
            taken = {earlier.tool_call_id for earlier in messages[since:] if earlier.type == "tool"}
            taken |= {call["id"] or "" for step in turn.open_steps for call in step.open_calls()}
            message, broken = repaired(message, taken)
            if is_router:  # it is asked only once, so any other call counts as "none"
                message = with_calls(message, list(filter(is_routing, message.tool_calls))[:1])
            marks.update(key=secrets.token_hex(6), broken=broken or None)
            break
        message, retry = _judge_answer(message, offer, output)
        if not retry or is_router:
            marks["stop"] = "answered" if speaks else None
            break
    else:
        return _for_storage(AIMessage(prompts.MODEL_FAILED), messages, marks), False
    message = _for_storage(message, messages, marks)
    if speaks:
        run.said = message
    return message, True


def _budget(app: App, name: str) -> int:
    """A coordinator that only routes needs just enough history to tell what a follow-up refers to."""
    coordinator = app.catalog.agents[COORDINATOR]
    only_routes = app.replies == "specialist" and coordinator.definition.handoff_to and not coordinator.actions
    return app.limits.history_tokens // (_ROUTING_SHARE if name in (COORDINATOR, ROUTER) and only_routes else 1)


async def _prompt_context(run: Run) -> str:
    if run.prompt_context is None and run.app.prompt_context:
        try:
            run.prompt_context = str(await call_hook(run.io, run.app.prompt_context, run.user) or "")
        except Exception as error:
            log.exception("prompt_context raised an exception.")
            raise ModelError(
                f"prompt_context raised {type(error).__name__}. The log has the details.", run.calls
            ) from error
    return run.prompt_context or ""


async def _call_model(run: Run, model: BoundModel, request: list[AnyMessage], config: RunnableConfig) -> AIMessage:
    streamed = StreamedCalls()
    config = merge_configs(config, {"callbacks": [streamed]})
    tools = getattr(model, "kwargs", {}).get("tools")
    request = without_stale_thinking(request, tools)
    try:
        message = streamed.mark_broken(await run.io.either(model.invoke, model.ainvoke, request, config))
    except Exception as error:
        if not (isinstance(error, ValidationError) and error.title == AIMessage.__name__):
            raise ModelError(f"The model call failed: {str(error) or type(error).__name__}", run.calls) from error
        message = AIMessage("")  # LangChain cannot hold a call whose arguments are JSON but no object
    run.count(message)
    return with_fingerprint(message, request, tools)


def _judge_answer(message: AIMessage, offer: Offer, output: Arguments | None) -> tuple[AIMessage, list[AnyMessage]]:
    """An answer as it will be stored and, if it is of no use, what to tell the model on the next try."""
    holders = [message.additional_kwargs, *(block for block in message.content if isinstance(block, dict))]
    if refusal := "".join(str(holder.get("refusal") or "") for holder in holders):
        return message.model_copy(update={"content": str(message.text) or refusal}), []
    text = storable(str(message.text).strip())
    if not text:
        return message, [HumanMessage(prompts.EMPTY_REPLY)]
    written = _CALL_AS_TEXT.search(text)
    if written and written[1] in offer.tools:
        log.warning("The model wrote a call of %s as text. Does its server parse tool calls?", written[1])
        return message, [HumanMessage(prompts.CALL_AS_TEXT)]
    if output is None:
        return message, []
    body = fenced[1].strip() if (fenced := _FENCED.fullmatch(text)) else text
    try:
        output.validate(json.loads(body))
    except (BadArguments, ValueError, RecursionError) as error:
        return message, [AIMessage(text), HumanMessage(prompts.bad_output(str(error)))]
    metadata = {**message.response_metadata, **stamped(json=True)}
    content = message.content if body == text else body
    return message.model_copy(update={"content": content, "response_metadata": metadata}), []


def _for_storage(message: AIMessage, messages: Sequence[AnyMessage], marks: dict[str, Any]) -> AIMessage:
    def lean(extras: dict[str, Any]) -> Any:
        return storable({key: value for key, value in extras.items() if value is not None and key not in _NOT_STORED})

    # The id stays where it can, as a stream's reader has seen it on the chunks.
    is_usable = message.id and message.id not in {earlier.id for earlier in messages}
    changes = {
        "id": message.id if is_usable else secrets.token_hex(8),
        "name": None,
        "content": storable(message.content),
        "additional_kwargs": lean(message.additional_kwargs),
        "response_metadata": {**lean(message.response_metadata), **stamped(**marks, json=stamp(message).get("json"))},
    }
    return message.model_copy(update=changes)


def closing(run: Run, text: str, **marks: Any) -> AIMessage:
    """The graph's own last word in a turn."""
    if marks["agent"] == ROUTER:
        marks["agent"] = COORDINATOR
    run.said = AIMessage(text, id=secrets.token_hex(8), response_metadata=stamped(**marks))
    return run.said
