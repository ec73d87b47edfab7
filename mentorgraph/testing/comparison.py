"""Finds where a replayed turn departs from the recorded one."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field, replace
from itertools import zip_longest

from mentorgraph.catalog.entries import ROUTE_TOOL, VERDICT_TOOL
from mentorgraph.testing.call_comparison import Found, call_differences
from mentorgraph.testing.masks import Masks
from mentorgraph.testing.redaction import Redact, redacted
from mentorgraph.testing.report import Difference, Kind
from mentorgraph.testing.schema import RecordedCall, RecordedStep, RecordedTurn
from mentorgraph.testing.wording import GAVE_UP, describe_call, describe_handoff, describe_step, turn_label


@dataclass(frozen=True)
class Standard:
    """How a replay's turns are held against the recorded ones."""

    masks: Masks = field(default_factory=Masks)
    redact: Redact | None = None
    new_reads: Collection[tuple[str | None, str]] = ()
    """The reads that the app has gained since the recording, each with its agent."""
    prompts: dict[str, str] = field(default_factory=dict)
    """The prompts' texts by hash: the recorded ones, and today's as they are met."""


@dataclass(frozen=True)
class Comparison:
    """`asking` is an agent whose model was asked past the recording's end. If `is_paused`, more may yet happen."""

    number: int
    expected: RecordedTurn
    actual: RecordedTurn
    asking: str | None
    is_paused: bool
    standard: Standard

    def differences(self) -> list[Difference]:
        found = list(self._masked_differences())
        if not (found and self.standard.redact):
            return found
        # What the replay took from the recording is redacted already, and a second pass might change it again.
        real = {(one.kind, one.place) for one in found}
        [actual] = redacted([self.actual.model_dump(exclude_defaults=True)], self.standard.redact)
        found = list(replace(self, actual=RecordedTurn.model_validate(actual))._masked_differences())
        return [one for one in found if (one.kind, one.place) in real]

    def _masked_differences(self) -> Iterator[Difference]:
        steps = (self.standard.masks.applied_to(turn).steps for turn in (self.expected, self.actual))
        for index, (expected, actual) in enumerate(zip_longest(*steps), 1):
            if actual is None and (self.is_paused or expected.is_inserted):
                return
            agent = (expected or actual).agent or "the host"
            found = self._steps(expected, actual) if expected and actual else self._unpaired(expected, actual)
            for kind, summary, old, new in found:
                where = f"{turn_label(self.number, self.expected)}, step {index} ({agent})"
                yield Difference(kind, where, summary, old, new, self.number)

    def _unpaired(self, expected: RecordedStep | None, actual: RecordedStep | None) -> Iterator[Found]:
        if expected and self.asking not in (None, expected.agent):
            yield "route", "another agent has the request", str(expected.agent), str(self.asking)
            return
        old = describe_step(expected) if expected else "nothing more"
        new = describe_step(actual) if actual else f"{self.asking} is asked to go on" if self.asking else "nothing more"
        yield "route", "the turn ends at another point", old, new

    def _steps(self, expected: RecordedStep, actual: RecordedStep) -> Iterator[Found]:
        if expected.agent != actual.agent:
            yield "route", "another agent has the request", str(expected.agent), str(actual.agent)
            return
        if expected.tools is not None and actual.tools is not None:
            yield from self._tools(expected.agent, expected.tools, actual.tools)
            if expected.prompt != actual.prompt:
                yield _prompts(expected.prompt or "", actual.prompt or "", self.standard.prompts)
        if [call.name for call in expected.calls] != [call.name for call in actual.calls]:
            routes = any(call.name == ROUTE_TOOL for call in [*expected.calls, *actual.calls])
            kind: Kind = "reply" if actual.stop in GAVE_UP else "route" if routes else "call"
            yield kind, "the agent does something else", describe_step(expected), describe_step(actual)
        elif expected.stop != actual.stop:
            both = describe_step(expected), describe_step(actual)
            if {expected.stop, actual.stop} == {"answered", None}:
                yield "route", "the answer goes elsewhere", *both
            else:
                yield "reply", "the turn ends in another way", *both
        elif expected.calls:
            yield from _calls(expected.calls, actual.calls)
        elif expected.text != actual.text and expected.tries and expected.stop not in GAVE_UP:
            yield "reply", "the reply changed", expected.text, actual.text
        elif missing := [notice for notice in expected.notices if notice not in actual.notices]:
            yield "reply", "a notice changed", " ".join(missing), " ".join(actual.notices) or "no notice"

    def _tools(self, agent: str | None, expected: list[str], actual: list[str]) -> Iterator[Found]:
        lost, gained = ([tool for tool in a if tool not in b] for a, b in ((expected, actual), (actual, expected)))
        if lost or gained:
            is_addition = not lost and all((agent, tool) in self.standard.new_reads for tool in gained)
            changes = (f"{word} {', '.join(tools)}" for word, tools in (("lost", lost), ("gained", gained)) if tools)
            summary = f"the tools offered changed ({'; '.join(changes)})"
            lists = ", ".join(expected) or "none", ", ".join(actual) or "none"
            yield "addition" if is_addition else "tools", summary, *lists


def _calls(expected: list[RecordedCall], actual: list[RecordedCall]) -> Iterator[Found]:
    is_behind = False
    for old, new in sorted(zip(expected, actual, strict=True), key=lambda pair: pair[0].name == ROUTE_TOOL):
        if old.name == VERDICT_TOOL and old.outcome is None:
            if old.args != new.args:
                kind: Kind = "reply" if old.args.get("approved") == new.args.get("approved") else "review"
                yield kind, "the verdict changed", describe_call(old.name, old.args), describe_call(new.name, new.args)
        elif old.name != ROUTE_TOOL:
            yield from call_differences(old, new, is_behind=is_behind)
            is_behind |= new.was_left
        elif old.to != new.to and not is_behind:
            yield "route", "the handoff changed", describe_handoff(old), describe_handoff(new)


def _prompts(old: str, new: str, texts: Mapping[str, str]) -> Found:
    if old in texts and new in texts:
        return "prompt", "the prompt changed", texts[old], texts[new]
    return "prompt", "the prompt changed, and the recording is too old to hold its text", f"hash {old}", f"hash {new}"
