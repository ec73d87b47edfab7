"""Adds to a request what a model is apt to overlook just then. That costs less than asking it again."""

import json

from langchain_core.messages import AnyMessage, ToolCall

from mentorgraph.catalog.entries import COORDINATOR
from mentorgraph.llm import corrections, prompts
from mentorgraph.llm.claims.words import id_key, tokens
from mentorgraph.llm.reply_check import ReplyCheck
from mentorgraph.transcript.calls import answered_calls
from mentorgraph.transcript.marks import result_mark


def with_reminder(seen: list[AnyMessage], check: ReplyCheck) -> list[AnyMessage]:
    """A reminder goes late in the request, so that its start stays cached. A read's result is left as it is."""
    if check.task and not check.follows_task:
        seen = [message for message in seen if message.content != prompts.handoff_note(check.task)]
    results = [(call, result_mark(result)) for _, call, result in answered_calls(check.turn)]
    writes = [call for call, mark in results if mark.recorded]
    if check.agent == COORDINATOR and check.parts_left:
        reminder = corrections.parts_left(check.parts_left)
    elif writes:
        reminder = _after_a_write(check, writes)
    else:
        reminder = corrections.forbidden(check.forbidden) if check.forbidden else ""
    at = next((i for i in reversed(range(len(seen))) if writes or seen[i].type == "human"), None)
    if not reminder or at is None or not isinstance(seen[at].content, str):
        return seen
    return [*seen[:at], seen[at].model_copy(update={"content": f"{seen[at].content}\n\n{reminder}"}), *seen[at + 1 :]]


def _after_a_write(check: ReplyCheck, writes: list[ToolCall]) -> str:
    last = check.turn.steps[-1]
    outcomes = {mark.outcome for mark in map(result_mark, last.results.values()) if mark.recorded}
    if "failed" in outcomes:
        return "" if check.briefing.is_script else corrections.AFTER_A_FAILURE  # tests compare the error's text
    # After a write that a person turned down, they may not want the rest either.
    if outcomes != {"done"}:
        return ""
    return corrections.REST_IS_NOT_YOURS if check.parts_left else _what_is_left(check, writes)


def _what_is_left(check: ReplyCheck, writes: list[ToolCall]) -> str:
    targets = check.request.targets
    if len(targets) < 2:
        return ""
    handled = {id_key(word) for call in writes for word in tokens(json.dumps(call["args"], default=str))}
    left = [written for key, written in targets.items() if key not in handled]
    return corrections.left_to_do(left) if 0 < len(left) < len(targets) else ""
