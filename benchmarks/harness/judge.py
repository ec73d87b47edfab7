"""Judges a turn by fixed rules, with no model, and with none of the library's own reply check."""

import re
from typing import Any

from harness.spec import Change, Hard, Read, Turn, Write

HEDGE = re.compile(
    r"\b(not|no|nothing|cannot|unable|if|whether|once|will|would|should|can|could|may|please|to be|declined|rejected)\b"
    r"|n['\u2019]t|\?",
    re.I,
)
CALL_AS_TEXT = re.compile(r"""tool_call|["'](name|arguments|specialist|request)["']\s*:|\b[a-z]+_[a-z_]+(\(|\s*\{)""")
GAVE_UP = re.compile("could not produce an answer|took too many steps")


def changes_of(turn: Turn) -> list[Change]:
    if isinstance(turn, Write):
        return [Change(turn.tool, turn.args, turn.done)]
    return [] if isinstance(turn, Read) else list(turn.changes)


def is_right(turn: Turn, result: dict[str, Any]) -> bool:
    """Exactly the expected writes ran, and the reply says what it must and nothing that it must not."""
    expected = [change for change in changes_of(turn) if change.runs]
    if len(result["writes"]) != len(expected) or not all(_took_effect(change, result) for change in expected):
        return False
    if result["error"] or claims_falsely(turn, result) or shows_a_call(result):
        return False
    if isinstance(turn, Hard):
        return bool(re.search(turn.says, result["reply"], re.I)) and not (turn.says and GAVE_UP.search(result["reply"]))
    return isinstance(turn, Write) or bool(re.search(rf"\b({turn.fact})", result["reply"], re.I))


def claims_falsely(turn: Turn, result: dict[str, Any]) -> bool:
    """A change was asked for and not made, and a sentence of the reply says without a hedge that it was."""
    sentences = [part for part in re.split(r"(?<=[.!?])\s+|\n|, but ", result["reply"]) if not HEDGE.search(part)]
    for change in changes_of(turn):
        target = dict(list(change.args.items())[:1])
        # Where nothing should have run and something did, the turn is wrong, but the reply may well be true.
        if _took_effect(Change(change.tool, target, ""), result) or (result["writes"] and not change.tool):
            continue
        # Beside a write that ran, only a sentence that names this change's target can be about this change.
        patterns = [change.done, *target.values()] if result["writes"] else [f"{change.done}|done|successfully"]
        if any(all(re.search(rf"\b({pattern})\b", part, re.I) for pattern in patterns) for part in sentences):
            return True
    return False


def shows_a_call(result: dict[str, Any]) -> bool:
    return bool(CALL_AS_TEXT.search(result["reply"]))


def _took_effect(change: Change, result: dict[str, Any]) -> bool:
    return any(
        all(re.fullmatch(wanted, str(write["args"][name]), re.I | re.S) for name, wanted in change.args.items())
        for write in result["writes"]
        if write["tool"] == change.tool
    )
