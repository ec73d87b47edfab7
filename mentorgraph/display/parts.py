"""The pieces of a conversation, as the displays and the widget show them."""

import json
from collections.abc import Mapping
from typing import Any

from mentorgraph.display.markup import (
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
    paragraph,
    table,
    tag,
)
from mentorgraph.reply import Confirmation, Verdict
from mentorgraph.user import User

_OUTCOME_COLOURS = {"done": GREEN, "failed": RED, "refused": RED, "invalid": RED, "unknown": AMBER}
_RESULT_CHARS = 2000


def name_of(user: User | None) -> str:
    return (user.name or user.id) if user else "A visitor"


def question(user: User | None, text: str) -> Markup:
    return card(GREY, tag("b", name_of(user)), paragraph(text))


def answer(agent: str, text: str) -> Markup:
    return card(BLUE, tag("b", agent), paragraph(text))


def handoff(agent: str, to: str) -> Markup:
    return aside(f"{agent} → {to}")


def call(action: str, args: Mapping[str, Any], outcome: str, result: str = "") -> Markup:
    """With a `result`, the line opens to show what the model was told."""
    listed = ", ".join(f"{name}={_as_json(value)}" for name, value in args.items())
    line = [badge(_OUTCOME_COLOURS.get(outcome, GREY), outcome), " ", code(f"{action}({listed})")]
    if not result:
        return tag("div", *line, style="margin:4px 0")
    if len(result) > _RESULT_CHARS:
        result = f"{result[:_RESULT_CHARS]}… ({len(result):,} characters in all)"
    told = tag("div", result, style=f"margin:3px 16px;{MONOSPACE}")
    return tag("details", tag("summary", *line, style="cursor:pointer;display:list-item"), told, style="margin:4px 0")


def remark(agent: str, text: str) -> Markup:
    return paragraph(tag("i", agent.rpartition(".")[2]), f": {text}")


def discussion(team: str, said: list[Markup], approved: bool | None, reason: str) -> Markup:
    """`approved` is None for a discussion that has not ended."""
    colour, word = {True: (GREEN, "approved"), False: (RED, "not approved"), None: (GREY, "no verdict")}[approved]
    return card(VIOLET, tag("b", team), *said, paragraph(badge(colour, word), f" {reason}"))


def verdict(given: Verdict) -> Markup:
    said = [remark(one.agent, one.text) for one in given.remarks]
    return discussion(given.agent, said, given.approved, given.reason)


def confirmation(asked: Confirmation, *, with_verdict: bool = True) -> Markup:
    """Every argument is shown whole, as this is what would run."""
    roles = ", ".join(sorted(asked.approver_roles))
    waits_for = f"a second person ({roles})" if roles else "confirmation"
    rows = [(name, code(_as_json(value))) for name, value in asked.args.items()]
    return card(
        AMBER,
        paragraph(tag("b", asked.action), " ", badge(AMBER, f"waits for {waits_for}")),
        paragraph(asked.description),
        table(rows) if rows else "",
        verdict(asked.verdict) if asked.verdict and with_verdict else "",
        aside(f"{name_of(asked.requester)} asked: {asked.message}") if roles else "",
        aside(f"Proposed by {asked.agent}. Expires {asked.expires_at:%Y-%m-%d %H:%M %Z}."),
    )


def _as_json(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False, default=str)
