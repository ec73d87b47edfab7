"""What a model is told when the reply check has withheld its answer, or when it is apt to go wrong."""

import json
from collections.abc import Collection, Mapping, Sequence

_QUOTED_CHARS = 300

AFTER_A_FAILURE = "(This changed nothing. Do not retry with this or with a guess. Tell the user why, in one sentence.)"
REST_IS_NOT_YOURS = "(Another specialist does the rest. Once your part is done, say what you did in one sentence.)"
DONE_BEFORE = "Not run: this was done earlier, and the user now only asks a question. Answer it in one sentence."
HELD_BACK = "Not run, as another call of this message was not. Make it again if it is still needed."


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


def made_up(arguments: Sequence[str], look_ups: Sequence[str]) -> str:
    """`look_ups` are the reads that might find the values."""
    start = f"Not run: the user has not given {' and '.join(arguments)}. Do not retry with a guess."
    if look_ups:
        return f"{start} First call {' or '.join(look_ups)} to look it up. Ask the user only if that does not help."
    return f"{start} Ask the user for it, in one sentence."


def not_asked_for(action: str) -> str:
    return (
        f"Not run: the user did not ask for {action}. If no tool of yours does what they asked, "
        "say in one sentence that you cannot do it."
    )


def parts_left(parts: Mapping[str, str]) -> str:
    listed = ", and ".join(f"{specialist} for {action}" for specialist, action in parts.items())
    return f"(If the user asked for it, hand over to {listed}.)"


def left_to_do(ids: Sequence[str]) -> str:
    return (
        f"(Nothing has been done yet about {', '.join(ids)}. If the user asked for a change there, call its tool now, "
        "or hand that part over.)"
    )


def _quoted(sentence: str) -> str:
    return json.dumps(sentence[:_QUOTED_CHARS], ensure_ascii=False)
