"""What a model is told when the reply check has withheld its answer, or when it is apt to go wrong."""

import json
from collections.abc import Collection, Sequence

_QUOTED_CHARS = 300


def false_claim(sentence: str, setbacks: Collection[str]) -> str:
    """`setbacks` are the outcomes of writes that did not go through. Invited to call again, a model tries others."""
    if "unknown" in setbacks or "running" in setbacks:
        return (
            f"Your reply was not shown, as nobody knows whether this happened: {_quoted(sentence)} "
            "Call no tool. Tell the user that the outcome is unknown, and needs checking."
        )
    call_or_say = "If it is still to be done and you have a tool for it, call that now. If not, say"
    return (
        f"Your reply was not shown, as no tool call has done this: {_quoted(sentence)} "
        f"{'Tell the user' if setbacks else call_or_say} that it was not done, and why."
    )


def withheld(sentence: str, reason: str) -> str:
    return f"Your reply was not shown, as you must not say this: {_quoted(sentence)} {reason} Answer again."


def forbidden(actions: Sequence[str]) -> str:
    return f"(This user is not allowed to use {', '.join(actions)}. Tell them so, and call no other tool in its place.)"


def only_a_first_step(request: str) -> str:
    return f"(That is only the first step. Go on until you have done what the user asked: {request[:_QUOTED_CHARS]})"


def guessed(arguments: Sequence[str]) -> str:
    return f"(You guessed {' and '.join(arguments)}. Do not guess again: look it up, or else ask the user for it.)"


def left_to_do(ids: Sequence[str]) -> str:
    return (
        f"(Nothing has been done yet about {', '.join(ids)}. If the user asked for a change there, call its tool now, "
        "or hand that part over.)"
    )


def _quoted(sentence: str) -> str:
    return json.dumps(sentence[:_QUOTED_CHARS], ensure_ascii=False)
