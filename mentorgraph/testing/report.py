"""What a replay found."""

import difflib
import textwrap
from dataclasses import dataclass
from typing import Literal

from mentorgraph.markup.tags import GREEN, GREY, RED, Markup, aside, badge, card, code, page, paragraph, table, tag
from mentorgraph.text import printable

Kind = Literal[
    "route",
    "tools",
    "call",
    "values",
    "roles",
    "arguments",
    "review",
    "confirmation",
    "question",
    "outcome",
    "result",
    "reply",
    "error",
    "rules",
    "prompt",
    "addition",
]

_SHOWN_CHARS = 300
_LEAD_IN_CHARS = 60


@dataclass(frozen=True)
class Difference:
    """One change since the recording. `turn` counts the user's messages from 1, and is None for a rule."""

    kind: Kind
    place: str
    summary: str
    expected: str
    actual: str
    turn: int | None = None

    @property
    def diff(self) -> str:
        """The lines in which the two texts differ, each with a - or a + in front."""
        lines = difflib.unified_diff(self.expected.splitlines(), self.actual.splitlines(), n=0, lineterm="")
        return "\n".join(line for line in list(lines)[2:] if not line.startswith("@@"))

    def __str__(self) -> str:
        if self.kind == "prompt":
            heading = f"{self.place}: {self.summary}".replace("\n", "\\n")
            return printable(f"{heading}\n{textwrap.indent(self.diff, '  ')}")
        pairs = enumerate(zip(self.expected, self.actual, strict=False))
        same = next((i for i, (a, b) in pairs if a != b), min(len(self.expected), len(self.actual)))
        start = same - _LEAD_IN_CHARS if same > _SHOWN_CHARS - _LEAD_IN_CHARS else 0
        lines = [
            f"{self.place}: {self.summary}",
            f"  expected: {_excerpt(self.expected, start)}",
            f"  actual:   {_excerpt(self.actual, start)}",
        ]
        return "\n".join(printable(line).replace("\n", "\\n") for line in lines)


@dataclass(frozen=True, repr=False)
class Report:
    """`differences` fail the replay, in the transcript's order and then the rules'. `notes` are the allowed ones."""

    differences: list[Difference]
    notes: list[Difference]
    turns: int = 0
    turns_replayed: int = 0

    @property
    def ok(self) -> bool:
        return not self.differences

    @property
    def headline(self) -> str:
        turns = counted(self.turns, "turn")
        if self.ok:
            return f"The replay matches the recording ({turns})."
        reach = turns if self.turns_replayed == self.turns else f"stopped in turn {self.turns_replayed} of {self.turns}"
        return f"The replay differs from the recording in {counted(len(self.differences), 'place')} ({reach})."

    def __bool__(self) -> bool:
        return self.ok

    def __repr__(self) -> str:
        notes = [f"Allowed: {note}" for note in self.notes]
        return "\n\n".join([self.headline, *map(str, self.differences), *notes])

    def _repr_html_(self) -> str:
        headline = paragraph(badge(GREEN, "ok") if self.ok else badge(RED, "failed"), f" {self.headline}")
        failures = (_card(RED, "", difference) for difference in self.differences)
        return str(page(headline, *failures, *(_card(GREY, "Allowed: ", note) for note in self.notes)))


def _card(colour: str, prefix: str, difference: Difference) -> Markup:
    both = [("expected", code(difference.expected)), ("actual", code(difference.actual))]
    values = code(difference.diff) if difference.kind == "prompt" else table(both)
    return card(colour, tag("b", prefix + difference.summary), aside(difference.place), values)


def _excerpt(text: str, start: int) -> str:
    return (
        f"{'...' if start else ''}{text[start : start + _SHOWN_CHARS]}{'...' if text[start + _SHOWN_CHARS :] else ''}"
    )


def counted(number: int, noun: str) -> str:
    return f"{number} {noun}{'' if number == 1 else 's'}"
