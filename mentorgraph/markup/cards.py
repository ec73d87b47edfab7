"""The pieces of a conversation, as the displays and the widget show them."""

import json
from collections.abc import Collection, Iterable, Mapping, Sequence
from datetime import datetime
from typing import Any

from mentorgraph.markup.tags import (
    AMBER,
    BLUE,
    GREEN,
    GREY,
    MONOSPACE,
    RED,
    VIOLET,
    Markup,
    aside,
    badge,
    card,
    code,
    joined,
    paragraph,
    table,
    tag,
)
from mentorgraph.user import User

Json = Mapping[str, Any]

_OUTCOME_COLOURS = {"done": GREEN, "failed": RED, "refused": RED, "invalid": RED, "unknown": AMBER, "running": BLUE}
_SOURCES = {
    "user": (GREY, "from the user"),
    "data": (GREY, "from a result"),
    "text": (AMBER, "from text that the assistant read"),
    "model": (AMBER, "from no known source"),
}
_EARLY_STOPS = {"limit": "Stopped at a limit.", "model_failed": "The model gave no usable reply."}
_RESULT_CHARS = 2000
_RESULT_ROWS = 50
_RESULT_COLUMNS = 20


def name_of(user: User | None) -> str:
    return (user.name or user.id) if user else "A visitor"


def message(user: User | None, text: str, files: Sequence[str], context: Json | None) -> Markup:
    attached = aside(f"Attached: {', '.join(files)}") if files else ""
    on_screen = aside("On screen: ", code(_cell(context))) if context else ""
    return card(GREY, tag("b", name_of(user)), paragraph(text), attached, on_screen)


def answer(agent: str, text: Markup) -> Markup:
    return card(BLUE, tag("b", agent), text)


def notices(sentences: Iterable[str]) -> Markup:
    return joined(card(AMBER, paragraph(sentence)) for sentence in sentences)


def handoff(agent: str, to: str) -> Markup:
    return aside(f"{agent} → {to}")


def call(action: str, args: Json, outcome: str, told: str = "") -> Markup:
    """The line opens to show what the model was `told`, if that is given."""
    line = [badge(_OUTCOME_COLOURS.get(outcome, GREY), outcome), " ", code(f"{action}({_listed(args)})")]
    if not told:
        return tag("div", *line, style="margin:4px 0")
    inside = tag("div", _shortened(told), style=f"margin:3px 16px;{MONOSPACE}")
    return tag("details", tag("summary", *line, style="cursor:pointer;display:list-item"), inside, style="margin:4px 0")


def decision(verb: str, by: User, reason: str | None, original_args: Json | None) -> Markup:
    edit = "" if original_args is None else f", who edited it from ({_listed(original_args)})"
    return aside(f"{verb} by {name_of(by)}{edit}", f": {reason}" if reason else ".")


def progress(action: str, text: str, fraction: float | None) -> Markup:
    bar = tag("progress") if fraction is None else tag("progress", f"{fraction:.0%}", value=fraction, max=1)
    return tag("div", badge(BLUE, "running"), " ", code(action), " ", bar, f" {text}", style="margin:4px 0")


def result(value: Any) -> Markup:
    """A result for the screen. Records become a table."""
    if value and isinstance(value, dict):
        return _first_rows([(name, _cell(item)) for name, item in list(value.items())[:_RESULT_ROWS]], len(value))
    if value and isinstance(value, list) and all(isinstance(row, dict) for row in value):
        names = list(dict.fromkeys(name for row in value[:_RESULT_ROWS] for name in row))
        if 0 < len(names) <= _RESULT_COLUMNS:
            rows = [[_cell(row.get(name, "")) for name in names] for row in value[:_RESULT_ROWS]]
            return _first_rows(rows, len(value), names)
    return paragraph(code(_cell(value)))


def remark(agent: str, text: str) -> Markup:
    return paragraph(tag("i", agent.rpartition(".")[2]), f": {text}")


def discussion(team: str, said: Iterable[Markup], approved: bool | None, reason: str = "") -> Markup:
    """`approved` is None for a discussion that has not ended."""
    colour, word = {True: (GREEN, "approved"), False: (RED, "not approved"), None: (GREY, "no verdict")}[approved]
    return card(VIOLET, tag("b", team), *said, paragraph(badge(colour, word), f" {reason}"))


def question(action: str, value: Any) -> Markup:
    title = paragraph(tag("b", action), " ", badge(AMBER, "waits for an answer"))
    return card(AMBER, title, paragraph(value) if isinstance(value, str) else result(value))


def confirmation(
    action: str, approver_roles: Collection[str], *body: str, repeats: bool, position: int, count: int
) -> Markup:
    """The frame of one waiting call, which is number `position` of the `count` in its batch."""
    waits_for = f"a second person ({', '.join(sorted(approver_roles))})" if approver_roles else "confirmation"
    title = [f"{position} of {count}: " if count > 1 else "", tag("b", action), " "]
    title += [badge(AMBER, f"waits for {waits_for}"), *([" ", badge(RED, "already done once")] if repeats else [])]
    return card(AMBER, paragraph(*title), *body)


def warnings(sentences: Iterable[str]) -> Markup:
    return joined(paragraph(badge(RED, "warning"), f" {sentence}") for sentence in sentences)


def arguments(args: Json, sources: Mapping[str, str]) -> Markup:
    """Every argument is shown whole, as this is what would run."""
    origins: dict[str, list[str]] = {}
    for path, source in sources.items():
        name, (colour, words) = path if path in args else path.partition(".")[0], _SOURCES[source]
        origins.setdefault(name, []).append(paragraph("" if path == name else f"{path} ", badge(colour, words)))
    rows = [(name, code(_as_json(value)), joined(origins.get(name, ()))) for name, value in args.items()]
    return table(rows) if rows else Markup()


def preview(before: Json | None, after: Json | None) -> Markup:
    sides = before or {}, after or {}
    rows = [
        (name, *(code(_as_json(side[name])) if name in side else "(none)" for side in sides))
        for name in {**sides[0], **sides[1]}
    ]
    return table(rows, ["", "Before", "After"]) if rows else Markup()


def origin(agent: str, expires_at: datetime) -> Markup:
    return aside(f"Proposed by {agent}. Expires {expires_at:%Y-%m-%d %H:%M %Z}.")


def request(requester: User | None, words: str) -> Markup:
    return aside(f"{name_of(requester)} asked", f": {words}" if words else " for this.")


def ending(stop_reason: str) -> Markup:
    return aside(_EARLY_STOPS[stop_reason]) if stop_reason in _EARLY_STOPS else Markup()


def usage(model_calls: int, input_tokens: int, output_tokens: int) -> Markup:
    tokens = f" Tokens: {input_tokens:,} in, {output_tokens:,} out." if input_tokens or output_tokens else ""
    return aside(f"Model calls: {model_calls}.{tokens}")


def _first_rows(rows: Sequence[Iterable[str]], count: int, headings: Sequence[str] = ()) -> Markup:
    rest = aside(f"The first {len(rows)} of {count:,} rows.") if count > len(rows) else ""
    return tag("div", table(rows, headings), rest, style="overflow-x:auto")


def _cell(value: Any) -> str:
    return _shortened(value if isinstance(value, str) else _as_json(value))


def _shortened(text: str) -> str:
    return text if len(text) <= _RESULT_CHARS else f"{text[:_RESULT_CHARS]}… ({len(text):,} characters in all)"


def _listed(args: Json) -> str:
    return ", ".join(f"{name}={_as_json(value)}" for name, value in args.items())


def _as_json(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False, default=str)
