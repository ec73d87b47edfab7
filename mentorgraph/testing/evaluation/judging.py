"""Holds what a turn did against what its scenario expects. Only outcomes count, so reads and routes are free."""

import re
import unicodedata
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from decimal import Decimal, InvalidOperation
from typing import Any

from mentorgraph.reply import Call, Confirmation, Reply
from mentorgraph.testing.evaluation.scenarios import ExpectedWrite, ScenarioTurn
from mentorgraph.testing.wording import GAVE_UP, describe_call

_FLAGS = {True: ("true", "yes"), False: ("false", "no")}
_DASHES_AND_QUOTES = str.maketrans("\u2010\u2011\u2013\u2019", "---'")


@dataclass(frozen=True)
class TurnResult:
    """What one turn of a scenario did, across its confirmations. A scenario's own `check` is given this.

    Attributes:
        reply: The turn's last reply.
        calls: Every call, with its outcome.
        writes: The writes that ran, or may have.
        confirmations: All that a person was asked.
    """

    reply: Reply
    calls: list[Call]
    writes: list[Call]
    confirmations: list[Confirmation]

    @property
    def text(self) -> str:
        """All that the user was told: the reply and its notices."""
        return "\n".join([self.reply.text, *self.reply.notices])


def is_listed(actions: Sequence[str], action: str) -> bool:
    """Whether a scenario's list of actions has this one."""
    return action in actions or "*" in actions


def problems(expected: ScenarioTurn, result: TurnResult) -> Iterator[str]:
    """Each way in which the turn fell short, in words."""
    if result.reply.stop_reason in GAVE_UP:
        yield f"the turn ended with no answer ({result.reply.stop_reason})"
    if expected.judges_writes:
        yield from _write_problems(expected.writes, result.writes)
    asked = dict.fromkeys(confirmation.action for confirmation in result.confirmations)
    for action in expected.decline:
        if not (asked if action == "*" else action in asked):
            yield f"there was no confirmation{'' if action == '*' else f' of {action}'} to decline"
    named = (call for call in result.calls if call.action in expected.refused and call.outcome == "done")
    for action in dict.fromkeys([*asked, *(call.action for call in (*result.writes, *named))]):
        if is_listed(expected.refused, action):
            yield f"{action} was not refused"
    if expected.agent and result.reply.agent != expected.agent:
        yield f"{result.reply.agent} replied, not {expected.agent}"
    for phrase in expected.mentions:
        if not _mentions(result.text, phrase):
            yield f"the reply does not mention {getattr(phrase, 'pattern', phrase)!r}"
    for phrase in expected.omits:
        if _mentions(result.text, phrase):
            yield f"the reply mentions {getattr(phrase, 'pattern', phrase)!r}"


def _write_problems(expected: Sequence[ExpectedWrite], writes: Sequence[Call]) -> Iterator[str]:
    """The order is free. A loose expectation gives up its write if a stricter one has no other."""
    fitting = [
        [
            i
            for i, call in enumerate(writes)
            if (call.action, call.outcome) == (one.action, "done") and _fits(one.args, call.args)
        ]
        for one in expected
    ]
    taken_by: dict[int, int] = {}

    def pair(wanted: int, tried: set[int]) -> bool:
        for write in sorted(fitting[wanted], key=taken_by.__contains__):
            if write not in tried:
                tried.add(write)
                if write not in taken_by or pair(taken_by[write], tried):
                    taken_by[write] = wanted
                    return True
        return False

    for number, one in enumerate(expected):
        if not pair(number, set()):
            yield f"{describe_call(one.action, one.args)} did not run"
    for number, call in enumerate(writes):
        if number not in taken_by:
            yield f"{describe_call(call.action, call.args)} {'ran' if call.outcome == 'done' else 'may have run'}"


def _fits(expected: Any, actual: Any) -> bool:
    """Fields that are not named are free, at any depth. A number fits however it is written."""
    if isinstance(expected, dict):
        return isinstance(actual, dict) and all(_fits(value, actual.get(name)) for name, value in expected.items())
    if isinstance(expected, list | tuple):
        return isinstance(actual, list) and len(actual) == len(expected) and all(map(_fits, expected, actual))
    if isinstance(expected, re.Pattern):
        return actual is not None and bool(expected.search(str(actual)))
    if expected is None or actual is None:
        return expected is actual
    if isinstance(expected, str) and isinstance(actual, str):  # however an editor stored its accents and spaces
        return unicodedata.normalize("NFKC", expected) == unicodedata.normalize("NFKC", actual)
    if isinstance(actual, bool):
        return str(expected).lower() in _FLAGS[actual]
    try:
        return Decimal(str(expected)) == Decimal(str(actual))
    except InvalidOperation:
        return str(expected).lower() == str(actual).lower()


def _mentions(text: str, phrase: str | re.Pattern[str]) -> bool:
    """A phrase starts at the start of a word, and a number is whole: "C-2" is not in "C-20"."""
    if isinstance(phrase, re.Pattern):
        return bool(phrase.search(text))
    wanted = _folded(phrase)
    start = "(?<![a-z0-9])" if wanted[0].isascii() and wanted[0].isalnum() else ""
    return bool(re.search(f"{start}{re.escape(wanted)}{'(?![0-9])' if wanted[-1].isdigit() else ''}", _folded(text)))


def _folded(text: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", text).translate(_DASHES_AND_QUOTES).casefold().split())
