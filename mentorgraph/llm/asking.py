"""One agent's answer, asked for once more if the first is of no use."""

import json
import logging
import re
import secrets
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from typing import Any

from langchain_core.messages import AIMessage, AnyMessage, HumanMessage, SystemMessage

from mentorgraph.catalog.arguments import Arguments, BadArguments
from mentorgraph.catalog.entries import ROUTER
from mentorgraph.errors import ModelError
from mentorgraph.limits import Limits
from mentorgraph.llm import prompts
from mentorgraph.llm.answer_filter import AnswerFilter, Withheld
from mentorgraph.llm.attachments import readable, without_failed_files
from mentorgraph.llm.briefings import Briefing
from mentorgraph.llm.calling import ModelCaller
from mentorgraph.llm.doubts import Doubt, Doubts
from mentorgraph.llm.endings import ended, ending, is_overflow
from mentorgraph.llm.history import History, Window
from mentorgraph.llm.reminders import with_reminder
from mentorgraph.llm.reply_check import ReplyCheck
from mentorgraph.llm.sizes import BYTES_A_TOKEN, tokens
from mentorgraph.llm.tool_calls import repaired, with_calls, with_handoffs, without_oversized
from mentorgraph.reply import StopReason
from mentorgraph.text import storable
from mentorgraph.texts import Texts
from mentorgraph.transcript.files import may_have_files
from mentorgraph.transcript.marks import StepMark, metadata, remarked, step_mark
from mentorgraph.transcript.turn import Turn, is_routing

log = logging.getLogger("mentorgraph")

_TRIES = 2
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
    turn: Turn
    history: History
    speaks: bool
    """Whether its text is for the user."""
    texts: Texts
    with_files: Callable[[Sequence[AnyMessage]], Awaitable[list[AnyMessage]]]
    """Puts stored files in place of the references to them."""
    check: ReplyCheck
    output: Arguments | None = None
    cue: str | None = None
    """Ends a team member's request."""
    subject: str | None = None
    """The call that a reviewer is to judge."""


async def ask(request: ModelRequest, caller: ModelCaller) -> tuple[AIMessage, bool]:
    """The answer as it is to be stored, and whether it is of use. If not, it has only its mark."""
    briefing, check, is_in_prose = request.briefing, request.check, not (request.cue or request.output)
    conversation, answer_filter = _Conversation(request), _answer_filter(request, caller)
    mark = request.mark._replace(tools=briefing.tools, prompt=briefing.prompt_hash, rules=briefing.rules_hash, tries=0)
    calls_left = caller.limits.model_calls - request.turn.model_calls
    retry: list[AnyMessage] = []
    doubted: list[Doubt] = []
    # A call that is put back does not use up a try.
    while mark.tries < (last_try := min(_TRIES + bool(doubted), calls_left)):
        if answer_filter:
            answer_filter.start_try(is_last=mark.tries + 1 == last_try)
        message = _as_refusal(await conversation.ask(caller, retry, answer_filter), request.texts)
        claimed = bool(answer_filter and answer_filter.withheld and answer_filter.withheld.reason)
        mark = mark._replace(tries=mark.tries + 1, withheld=mark.withheld + claimed, window=list(conversation.window))
        if is_in_prose and check.works_around(message.tool_calls):
            break
        if message.tool_calls or message.invalid_tool_calls:
            message, with_faults = _with_sound_calls(message, mark, request, conversation, caller.limits)
            doubts = conversation.doubts()
            found = doubts.about(message.tool_calls) if is_in_prose else {}
            if all(doubt in doubted for doubt in found.values()) or not (doubted or mark.tries < calls_left):
                return _for_storage(message, with_faults), True
            if doubted:  # it does not stand by its first guess, but has made another
                return _own_answer(doubts.in_own_words(found.values()), mark, request), True
            retry, doubted = doubts.put_back(message, found), list(found.values())
        elif answer_filter and answer_filter.withheld and not answer_filter.gave_account:
            retry.append(HumanMessage(_objection(answer_filter.withheld)))
        else:
            message, complaint = _judge_answer(message, request.output)
            if not complaint or mark.agent == ROUTER:
                stop: StopReason = "truncated" if ending(message) in ("cut_off", "filtered") else "answered"
                mark = mark._replace(stop=stop if request.speaks else None, json=step_mark(message).json)
                return _for_storage(message, mark), True
            retry += complaint
    if is_in_prose and check.forbidden:
        # The model keeps reaching for the tool that it was not given, so the library says why there is none.
        return _own_answer(check.account(), mark, request), True
    return _for_storage(AIMessage(""), mark), False


def _with_sound_calls(
    message: AIMessage, mark: StepMark, request: ModelRequest, conversation: "_Conversation", limits: Limits
) -> tuple[AIMessage, StepMark]:
    """The message with calls that can be stored and sent back, and a mark that names those which must not run."""
    open_ids = {call["id"] or "" for step in request.turn.open_steps for call in step.open_calls()}
    message, broken = repaired(message, conversation.call_ids() | open_ids)
    message, oversized = without_oversized(message, limits.argument_chars)
    if mark.agent == ROUTER:  # it is asked only once, so any other call counts as "none"
        message = with_calls(message, list(filter(is_routing, message.tool_calls))[:1])
    message = with_handoffs(message, request.briefing.schemas, request.check.request.text)
    return message, mark._replace(key=secrets.token_hex(6), broken=broken or (), oversized=oversized or ())


def _own_answer(text: str, mark: StepMark, request: ModelRequest) -> AIMessage:
    return _for_storage(AIMessage(text), mark._replace(stop="answered" if request.speaks else None))


def _answer_filter(request: ModelRequest, caller: ModelCaller) -> AnswerFilter | None:
    """Nobody reads a router's text, and a structured answer is data."""
    if request.mark.agent == ROUTER or request.output:
        return None
    is_streamed = caller.is_streamed and (request.speaks or not caller.on_text)
    return AnswerFilter(request.check.new_filter, request.check.account, is_streamed=is_streamed)


def _objection(withheld: Withheld) -> str:
    if not withheld.written_call:
        return withheld.reason
    log.warning("The model wrote a call of %s as text. Does its server parse tool calls?", withheld.written_call)
    return prompts.CALL_AS_TEXT


class _Conversation:
    """What the agent sees of the thread. It shrinks whenever the provider finds it too large."""

    def __init__(self, request: ModelRequest) -> None:
        self._request, self._room = request, request.briefing.room
        self._seen, self.window = self._within(self._room)
        self._prompt = "\n\n".join(filter(None, [request.briefing.prompt, request.prompt_context]))

    async def ask(self, caller: ModelCaller, retry: list[AnyMessage], answer_filter: AnswerFilter | None) -> AIMessage:
        request, briefing = self._request, self._request.briefing
        has_moved = any(step.agent == request.mark.agent for step in request.turn.steps)
        while True:
            try:
                return await caller.call(
                    briefing.model if has_moved else briefing.first_model,
                    [SystemMessage(self._prompt), *await self._as_sent(), *retry],
                    answer_filter=answer_filter,
                    is_spoken=request.speaks and not request.output,
                    only_json=any(m.type == "ai" and not m.tool_calls for m in retry),  # it is shown its wrong answer
                )
            except ModelError as error:
                if not (await self._shrink() if is_overflow(error.__cause__) else self._drop_failed_files()):
                    raise

    def doubts(self) -> Doubts:
        return Doubts(self._request.check, self._prompt, self._seen)

    def call_ids(self) -> set[str]:
        """Those of the turns that are sent whole, whether or not this agent sees the calls."""
        request = self._request
        whole = request.history.last_turns(self.window.whole)
        return {
            result.tool_call_id for turn in (*(one.turn for one in whole), request.turn) for result in turn.results()
        }

    async def _as_sent(self) -> list[AnyMessage]:
        """Text files get half of the room at most."""
        if not any(map(may_have_files, self._seen)):
            return self._seen
        text_bytes = None if self._room is None else self._room * BYTES_A_TOKEN // 2
        return [readable(message, text_bytes) for message in await self._request.with_files(self._seen)]

    async def _shrink(self) -> bool:
        size = tokens(await self._as_sent())
        self._room = size // 2
        self._seen, self.window = self._within(self._room)
        return tokens(await self._as_sent()) < size

    def _drop_failed_files(self) -> bool:
        """Otherwise one file that a model cannot take would fail every later message."""
        request, seen = self._request, self._seen
        self._seen = without_failed_files(seen, (one.turn for one in request.history.last_turns(self.window.turns)))
        return self._seen != seen

    def _within(self, room: int | None) -> tuple[list[AnyMessage], Window]:
        request, turn = self._request, self._request.turn
        if request.mark.agent == ROUTER:
            return [HumanMessage(turn.queue[0].request or "")], Window()
        seen, window = request.history.view(turn, request.subject, room)
        if request.cue and seen[-1].type != "tool":
            return [*seen, HumanMessage(request.cue)], window
        return seen if request.cue else with_reminder(seen, request.check), window


def _as_refusal(message: AIMessage, texts: Texts) -> AIMessage:
    """A refusal, however the provider gave it, as words for the user with no calls. Other messages stay as they are."""
    holders = [message.additional_kwargs, *(block for block in message.content if isinstance(block, dict))]
    words, text = "".join(str(holder.get("refusal") or "") for holder in holders), str(message.text).strip()
    if not (words or ending(message) == "refused" or (ending(message) == "filtered" and not text)):
        return message
    content = text or words or texts.model_refused
    return ended(with_calls(message, []).model_copy(update={"content": content}), "refusal")


def _judge_answer(message: AIMessage, output: Arguments | None) -> tuple[AIMessage, list[AnyMessage]]:
    """An answer as it will be stored and, if it is of no use, what to tell the model on the next try."""
    if ending(message) == "refused":
        return message, []
    text = storable(str(message.text).strip())
    if not text or ending(message) == "malformed":
        return message, [HumanMessage(prompts.EMPTY_REPLY)]
    if output is None:
        return message, []
    body = fenced[1].strip() if (fenced := _FENCED.fullmatch(text)) else text
    try:
        output.validate(json.loads(body))
    except (BadArguments, ValueError, RecursionError) as error:
        return message, [AIMessage(text), HumanMessage(prompts.bad_output(str(error)))]
    return remarked(message if body == text else message.model_copy(update={"content": body}), json=True), []


def _for_storage(message: AIMessage, mark: StepMark) -> AIMessage:
    def lean(extras: dict[str, Any]) -> Any:
        return storable({key: value for key, value in extras.items() if value is not None and key not in _NOT_STORED})

    changes = {
        "id": message.id or secrets.token_hex(8),
        "name": None,
        "content": storable(message.content),
        "additional_kwargs": lean(message.additional_kwargs),
        "response_metadata": {**lean(message.response_metadata), **metadata(mark)},
    }
    return message.model_copy(update=changes)
