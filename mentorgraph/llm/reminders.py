"""Adds to a request what a model is apt to overlook just then. That costs less than asking it again."""

import json

from langchain_core.messages import AnyMessage, ToolCall

from mentorgraph.llm import corrections
from mentorgraph.llm.claims.request import read_request
from mentorgraph.llm.claims.words import id_key, is_id, name_words, tokens
from mentorgraph.llm.reply_check import ReplyCheck
from mentorgraph.transcript.calls import answered_calls
from mentorgraph.transcript.marks import ResultMark, result_mark
from mentorgraph.transcript.turn import is_routing


def with_reminder(seen: list[AnyMessage], check: ReplyCheck) -> list[AnyMessage]:
    """A reminder goes late in the request, so that its start stays cached. A read's result is left as it is."""
    calls = [(call, result_mark(result)) for _, call, result in answered_calls(check.turn) if not is_routing(call)]
    has_tried = any(mark.recorded for _, mark in calls)
    reminder = _after_a_write(calls, seen, check) if has_tried else _before_any_write(check)
    at = next((i for i in reversed(range(len(seen))) if has_tried or seen[i].type == "human"), None)
    if not reminder or at is None or not isinstance(seen[at].content, str):
        return seen
    return [*seen[:at], seen[at].model_copy(update={"content": f"{seen[at].content}\n\n{reminder}"}), *seen[at + 1 :]]


def _before_any_write(check: ReplyCheck) -> str:
    if check.forbidden:
        return corrections.forbidden(check.forbidden)
    turn = check.turn
    task = turn.queue[0].request if turn.queue else None
    # The coordinator has handed on only the look-up that a change begins with.
    if task and turn.message and read_request(task, check.briefing.app).only_asks and check.wanted:
        return corrections.only_a_first_step(str(turn.message.text))
    return ""


def _after_a_write(calls: list[tuple[ToolCall, ResultMark]], seen: list[AnyMessage], check: ReplyCheck) -> str:
    last, mark = calls[-1]
    if mark.recorded and mark.outcome == "failed" and not check.has_files:
        return _what_was_guessed(last, seen)
    # After a write that a person turned down, they may not want the rest either.
    if mark.recorded and mark.outcome == "done":
        return _what_is_left(check, [call for call, mark in calls if mark.recorded])
    return ""


def _what_was_guessed(failed: ToolCall, seen: list[AnyMessage]) -> str:
    """Names the ids that stand nowhere in the conversation, and the names that were passed off as ids."""
    said = "\n".join(str(message.text) for message in seen[:-1]).lower()

    def is_guess(name: str, value: str) -> bool:
        if " " in value or not value:
            return _is_id_name(name)
        return (_is_id_name(name) or value.isdigit() or is_id(value)) and value not in said

    guesses = [
        name for name, value in failed["args"].items() if isinstance(value, str) and is_guess(name, value.lower())
    ]
    return corrections.guessed(guesses) if guesses else ""


def _what_is_left(check: ReplyCheck, writes: list[ToolCall]) -> str:
    targets = check.request.targets
    if len(targets) < 2:
        return ""
    handled = {id_key(word) for call in writes for word in tokens(json.dumps(call["args"], default=str))}
    left = [written for key, written in targets.items() if key not in handled]
    return corrections.left_to_do(left) if 0 < len(left) < len(targets) else ""


def _is_id_name(name: str) -> bool:
    return name_words(name)[-1:] == ["id"]
