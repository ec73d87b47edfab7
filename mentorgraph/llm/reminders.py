"""Ends a request with what a model is apt to overlook just then. That costs less than asking it again."""

import json

from langchain_core.messages import AnyMessage, ToolCall

from mentorgraph.llm import prompts
from mentorgraph.llm.claims.words import id_key, is_id, name_words, tokens, word_set
from mentorgraph.llm.reply_check import ReplyCheck
from mentorgraph.transcript.calls import answered_calls
from mentorgraph.transcript.marks import page_mark, result_mark
from mentorgraph.transcript.turn import is_routing

_NUMBER_WORDS = word_set("one two three four five six seven eight nine ten twenty fifty hundred half all full same")


def with_reminder(seen: list[AnyMessage], check: ReplyCheck) -> list[AnyMessage]:
    """The reminder goes into the last message, so that the start of the request stays cached."""
    last, reminder = seen[-1], _reminder(seen, check)
    if not (reminder and isinstance(last.content, str)):
        return seen
    return [*seen[:-1], last.model_copy(update={"content": f"{last.content}\n\n{reminder}"})]


def _reminder(seen: list[AnyMessage], check: ReplyCheck) -> str:
    if check.forbidden:
        return prompts.forbidden(check.forbidden)
    calls = [(call, result_mark(result)) for _, call, result in answered_calls(check.turn) if not is_routing(call)]
    if not calls:
        return prompts.not_given(check.wanted[0], missing) if (missing := _not_given(check)) else ""
    if calls[-1][1].cause == "arguments":
        left_out = [name for name in _not_given(check) if name not in calls[-1][0]["args"] and not _is_id_name(name)]
        return prompts.ask_for(left_out) if left_out else ""
    writes = [(call, mark.outcome) for call, mark in calls if mark.recorded]
    if not writes:
        return ""
    last, outcome = writes[-1]
    if outcome == "failed" and last is calls[-1][0] and not check.has_files:
        return _what_was_guessed(last, seen)
    # After a write that a person turned down, they may not want the rest either.
    return _what_is_left(check, [call for call, _ in writes]) if outcome == "done" else ""


def _what_was_guessed(failed: ToolCall, seen: list[AnyMessage]) -> str:
    """Names the ids that stand nowhere in the conversation, and the names that were passed off as ids."""
    said = "\n".join(str(message.text) for message in seen[:-1]).lower()

    def is_guess(name: str, value: str) -> bool:
        if " " in value:
            return _is_id_name(name)
        return (_is_id_name(name) or value.isdigit() or is_id(value)) and value not in said

    guesses = [
        name for name, value in failed["args"].items() if isinstance(value, str) and is_guess(name, value.lower())
    ]
    return prompts.guessed(guesses) if guesses else ""


def _not_given(check: ReplyCheck) -> list[str]:
    """The ids, numbers and e-mail addresses that the wanted write needs, and that the message cannot hold."""
    if len(check.wanted) != 1 or not (schema := check.briefing.schemas.get(check.wanted[0])):
        return []
    if check.has_files or (check.turn.message and page_mark(check.turn.message).context):
        return []
    request, missing = check.request, []
    for name in schema.get("required", ()):
        kind = schema.get("properties", {}).get(name)
        is_number = isinstance(kind, dict) and kind.get("type") in ("integer", "number")
        if _is_id_name(name):
            is_given = bool(request.figures)
        elif "email" in name_words(name):
            is_given = "@" in request.text
        else:
            is_given = not is_number or bool(request.figures - request.ids or request.words & _NUMBER_WORDS)
        missing += [] if is_given else [name]
    return missing


def _what_is_left(check: ReplyCheck, writes: list[ToolCall]) -> str:
    targets = check.request.targets
    if len(targets) < 2:
        return ""
    handled = {id_key(word) for call in writes for word in tokens(json.dumps(call["args"], default=str))}
    left = [written for key, written in targets.items() if key not in handled]
    return prompts.left_to_do(left) if 0 < len(left) < len(targets) else ""


def _is_id_name(name: str) -> bool:
    return name_words(name)[-1:] == ["id"]
