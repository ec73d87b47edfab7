"""Finds where a replayed turn departs from the recorded one."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import zip_longest

from mentorgraph.catalog.entries import ROUTE_TOOL, VERDICT_TOOL
from mentorgraph.testing.reading import result_text
from mentorgraph.testing.report import Difference, Kind
from mentorgraph.testing.rules import role_lists
from mentorgraph.testing.transcript import NO_RESULT, Asked, RecordedCall, RecordedStep, RecordedTurn

Found = tuple[Kind, str, str, str]
"""A kind, a summary, the expected and the actual."""

_QUOTED_CHARS = 50
_GAVE_UP = frozenset({"limit", "model_failed"})
_CAUSES = {
    "no_such_action": "the agent has no such action",
    "roles": "the user lacks a required role",
    "undecidable": "the check failed (if it reads User.data, supply users), or no approver can be asked",
    "exception": "it raised an exception",
    "review": "the team did not approve",
    "repeat": "it repeats a declined or unknown call",
}


@dataclass(frozen=True)
class Comparison:
    """`asking` is an agent whose model was asked past the recording's end. If `is_paused`, more may yet happen."""

    number: int
    expected: RecordedTurn
    actual: RecordedTurn
    asking: str | None
    is_paused: bool

    def differences(self) -> Iterator[Difference]:
        for index, (expected, actual) in enumerate(zip_longest(self.expected.steps, self.actual.steps), 1):
            if actual is None and (self.is_paused or expected.is_inserted):
                return
            agent = (expected or actual).agent or "the host"
            found = self._steps(expected, actual) if expected and actual else self._unpaired(expected, actual)
            for kind, summary, old, new in found:
                where = f"{place(self.number, self.expected)}, step {index} ({agent})"
                yield Difference(kind, where, summary, old, new, self.number)

    def _unpaired(self, expected: RecordedStep | None, actual: RecordedStep | None) -> Iterator[Found]:
        if expected and self.asking not in (None, expected.agent):
            yield "route", "another agent has the request", str(expected.agent), str(self.asking)
        else:
            nothing = f"{self.asking} is asked to go on" if self.asking else "nothing more"
            yield "route", "the turn ends at another point", _step(expected, "nothing more"), _step(actual, nothing)

    def _steps(self, expected: RecordedStep, actual: RecordedStep) -> Iterator[Found]:
        if expected.agent != actual.agent:
            yield "route", "another agent has the request", str(expected.agent), str(actual.agent)
            return
        if expected.tools is not None and actual.tools is not None:
            if set(expected.tools) != set(actual.tools):
                yield _tools(expected.tools, actual.tools)
            if expected.prompt != actual.prompt:
                yield "prompt", "the prompt changed", f"hash {expected.prompt}", f"hash {actual.prompt}"
        if [call.name for call in expected.calls] != [call.name for call in actual.calls]:
            routes = any(call.name == ROUTE_TOOL for call in [*expected.calls, *actual.calls])
            kind: Kind = "route" if routes else "call"
            yield (
                "reply" if actual.stop in _GAVE_UP else kind,
                "the agent does something else",
                *_both(expected, actual),
            )
        elif expected.stop != actual.stop:
            if _GAVE_UP.isdisjoint((expected.stop, actual.stop)):
                yield "route", "the answer goes elsewhere", *_both(expected, actual)
            else:
                yield "reply", "the turn ends in another way", *_both(expected, actual)
        elif expected.calls:
            yield from self._all_calls(expected.calls, actual.calls)
        elif expected.text != actual.text and expected.tries and expected.stop not in _GAVE_UP:
            yield "reply", "the reply changed", expected.text, actual.text

    def _all_calls(self, expected: list[RecordedCall], actual: list[RecordedCall]) -> Iterator[Found]:
        for old, new in sorted(zip(expected, actual, strict=True), key=lambda pair: pair[0].name == ROUTE_TOOL):
            if old.name == VERDICT_TOOL and old.outcome is None:
                if old.args != new.args:
                    is_same = old.args.get("approved") == new.args.get("approved")
                    yield "reply" if is_same else "review", "the verdict changed", _call(old), _call(new)
            elif old.name != ROUTE_TOOL:
                yield from _calls(old, new)
                if new.was_left:
                    return  # the later calls wait behind it
            elif old.to != new.to:
                yield "route", "the handoff changed", _handoff(old), _handoff(new)


def place(number: int, turn: RecordedTurn) -> str:
    return f'turn {number} "{turn.text[:_QUOTED_CHARS]}{"..." if turn.text[_QUOTED_CHARS:] else ""}"'


def _calls(expected: RecordedCall, actual: RecordedCall) -> Iterator[Found]:
    name, endings = expected.name, (_ending(expected), _ending(actual))
    if expected.args != actual.args and _call(expected) != _call(actual):  # NaN equals nothing
        yield "values", f"{name} is called with other arguments", _call(expected), _call(actual)
    if expected.cause != actual.cause and not (actual.was_left and len(actual.asks) <= len(expected.asks)):
        if "roles" in (expected.cause, actual.cause):
            yield "roles", f"{name} is {'now' if actual.cause == 'roles' else 'no longer'} refused for roles", *endings
            return
        if "arguments" in (expected.cause, actual.cause):
            change = "no longer" if actual.cause == "arguments" else "now"
            yield "arguments", f"the arguments of {_call(expected)} {change} validate", *endings
            return
    is_stopped_earlier = actual.outcome in ("refused", "invalid") and expected.outcome != actual.outcome
    stops: list[tuple[Kind, list[str], list[str], str]] = [
        ("review", _reviews(expected), _reviews(actual), "no team reviews it"),
        ("confirmation", [*map(_asked, expected.asks)], [*map(_asked, actual.asks)], "nobody is asked"),
    ]
    for kind, before, today, nothing in stops:
        old, new = next(((old, new) for old, new in zip_longest(before, today) if old != new), (None, None))
        # What is missing may be still to come, unless the call has already got further.
        is_to_come = actual.was_left and not (kind == "review" and len(actual.asks) > len(today))
        if new or (old and not (is_to_come or is_stopped_earlier)):
            change = "lost its" if new is None else "gained a" if old is None else "needs another"
            yield kind, f"{name} {change} {kind}", old or nothing, new or nothing
    if actual.was_left:
        return
    if (expected.outcome, expected.cause) != (actual.outcome, actual.cause):
        yield "outcome", f"{name} ends in another way", *endings
    elif expected.result != actual.result and expected.cause != "arguments":
        yield "result", f"the result of {name} changed", result_text(expected.result), result_text(actual.result)


def _tools(expected: list[str], actual: list[str]) -> Found:
    lost, gained = (", ".join(t for t in a if t not in b) for a, b in ((expected, actual), (actual, expected)))
    changes = "; ".join(f"{word} {tools}" for word, tools in (("lost", lost), ("gained", gained)) if tools)
    return "tools", f"the tools offered changed ({changes})", ", ".join(expected) or "none", ", ".join(actual) or "none"


def _both(expected: RecordedStep, actual: RecordedStep) -> tuple[str, str]:
    return _step(expected), _step(actual)


def _step(step: RecordedStep | None, otherwise: str = "") -> str:
    if step is None:
        return otherwise
    if step.calls:
        return f"{step.agent} calls {', '.join(map(_call, step.calls))}"
    deeds = {"answered": "tells the user", "limit": "stops at a limit", "model_failed": "gives no usable answer"}
    deed = deeds.get(step.stop or "", "tells the coordinator")
    return f"{step.agent} {deed}" if step.stop in _GAVE_UP else f"{step.agent} {deed}: {step.text}"


def _call(call: RecordedCall) -> str:
    args = (f"{name}={json.dumps(value, ensure_ascii=False)}" for name, value in call.args.items())
    return f"{call.name}({', '.join(args)})"


def _handoff(call: RecordedCall) -> str:
    return (
        f"handed to {call.to}" if call.to else f"the handoff to {call.args.get('specialist', 'the router')} is refused"
    )


def _reviews(call: RecordedCall) -> list[str]:
    return [f"{team} reviews it" for team in call.reviews]


def _asked(asked: Asked) -> str:
    return f"a second person is asked ({role_lists(asked.asked)})" if asked.asked else "the user is asked"


def _ending(call: RecordedCall) -> str:
    if call.was_left:
        return "waits for confirmation"
    if call.result == NO_RESULT:
        return "the gate lets it run"
    detail = result_text(call.result) if call.cause in ("arguments", "action_error") else _CAUSES.get(call.cause or "")
    return f"{call.outcome}: {detail}" if detail else str(call.outcome)
