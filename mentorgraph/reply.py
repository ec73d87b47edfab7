"""What a run gives back."""

import copy
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, Literal, Self

from mentorgraph.markup import cards
from mentorgraph.markup.tags import Markup, joined, page, paragraph
from mentorgraph.user import User

Outcome = Literal["done", "failed", "refused", "invalid", "rejected", "expired", "unknown", "running"]
Status = Outcome | Literal["proposed", "reviewing", "pending", "approved"]
StopReason = Literal["answered", "pending", "truncated", "limit", "model_failed"]
Source = Literal["user", "data", "text", "model"]
Cause = Literal[
    "no_such_action",
    "roles",
    "switched_off",
    "arguments",
    "action_error",
    "undecidable",
    "exception",
    "timeout",
    "declined",
    "withdrawn",
    "set_aside",
    "repeat",
    "already_done",
    "resolved",
    "review",
]


@dataclass(frozen=True)
class Usage:
    """What model calls have used. `cached_tokens` is the part of `input_tokens` that a provider's cache served."""

    model_calls: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    cached_tokens: int = 0
    agents: Mapping[str, "Usage"] = field(default_factory=dict, compare=False, repr=False)
    """The same figures for each agent."""

    def __add__(self, other: "Usage") -> "Usage":
        return Usage(
            self.model_calls + other.model_calls,
            self.input_tokens + other.input_tokens,
            self.output_tokens + other.output_tokens,
            self.cached_tokens + other.cached_tokens,
            {**self.agents, **{name: self.agents.get(name, Usage()) + used for name, used in other.agents.items()}},
        )


class Event:
    """Something that happened in a run. A stream or a listener also learns where, for whom, and the usage so far."""

    # These are no fields, so that an event compares and serialises by what happened alone.
    thread_id: str = ""
    user: User | None = None
    usage: Usage = Usage()

    @property
    def tenant(self) -> str | None:
        return self.user.tenant if self.user else None

    def within(self, thread_id: str, user: User | None, usage: Usage) -> Self:
        """A copy that says in which run it happened."""
        placed = copy.copy(self)
        vars(placed).update(thread_id=thread_id, user=user, usage=usage)
        return placed


@dataclass(frozen=True)
class Call(Event):
    """An action that an agent called, and how that ended. `args` are those that ran, or would have."""

    id: str
    agent: str
    action: str
    args: dict[str, Any]
    outcome: Outcome
    cause: Cause | None = field(default=None, compare=False)
    """Why it did not end as "done", in a word."""
    decided_by: User | None = field(default=None, compare=False)
    reason: str | None = field(default=None, compare=False)
    """What the person who rejected it gave as their reason."""
    result: Any = field(default=None, compare=False)
    """What the action returned, as JSON, if it has `show_result=True`."""
    original_args: dict[str, Any] | None = field(default=None, compare=False)
    """The arguments as they were first shown, if a person edited them."""

    def card(self, told: str = "") -> Markup:
        """Its HTML, for the displays. It opens to show what the model was `told`."""
        by, verb = self.decided_by, {"declined": "Rejected", "withdrawn": "Withdrawn"}.get(self.cause or "", "Approved")
        outcome = "set aside" if self.cause == "set_aside" else self.outcome
        decision = cards.decision(verb, by, self.reason, self.original_args) if by else ""
        result = "" if self.result is None else cards.result(self.result)
        return joined([cards.call(self.action, self.args, outcome, told), decision, result])


@dataclass(frozen=True)
class Remark(Event):
    """What one member said in a team's discussion."""

    agent: str
    text: str


@dataclass(frozen=True)
class Verdict(Event):
    """How the discussion of the team `agent` ended. Without a verdict from its lead, nothing is approved."""

    agent: str
    approved: bool
    reason: str
    remarks: list[Remark]

    def card(self) -> Markup:
        """Its HTML, for the displays."""
        said = (cards.remark(remark.agent, remark.text) for remark in self.remarks)
        return cards.discussion(self.agent, said, self.approved, self.reason)


@dataclass(frozen=True)
class Confirmation(Event):
    """A call that waits for a person: for the requester or, with `approver_roles`, for someone else."""

    id: str
    agent: str
    action: str
    description: str
    args: dict[str, Any]
    requester: User | None
    approver_roles: frozenset[str]
    expires_at: datetime
    message: str
    """The requester's own words, which led to the call."""
    call_id: str
    verdict: Verdict | None = None
    """The approval of the team that reviewed the call."""
    before: dict[str, Any] | None = None
    """With `after`, the preview that a check gave."""
    after: dict[str, Any] | None = None
    sources: dict[str, Source] = field(default_factory=dict)
    """Where each id, address or link among the arguments came from, by its dotted path."""
    repeats: bool = False
    """Whether the same write is already done in this turn."""
    warnings: list[str] = field(default_factory=list)
    """What the person should know before they decide, such as why they are asked again."""

    @property
    def batch(self) -> list["Confirmation"]:
        """This confirmation, and those of the calls after it in the same model message."""
        together, position = vars(self).get("_together", ((), 0))
        return [self, *together[position + 1 :]]

    def card(self, position: int = 1, count: int = 1, *, with_verdict: bool = True) -> Markup:
        """The HTML of this call alone, as number `position` of `count`."""
        body = [
            paragraph(self.description),
            cards.warnings(self.warnings),
            cards.arguments(self.args, self.sources),
            cards.preview(self.before, self.after),
            self.verdict.card() if self.verdict and with_verdict else "",
            cards.request(self.requester, self.message) if self.approver_roles else "",
            cards.origin(self.agent, self.expires_at),
        ]
        roles = self.approver_roles
        return cards.confirmation(self.action, roles, *body, repeats=self.repeats, position=position, count=count)

    def batch_card(self, *, with_verdict: bool = True) -> Markup:
        """The HTML of each call of its batch."""
        batch = self.batch
        return joined(one.card(number, len(batch), with_verdict=with_verdict) for number, one in enumerate(batch, 1))

    def _repr_html_(self) -> str:
        return str(page(self.batch_card()))


def batched(confirmations: Sequence[Confirmation]) -> Confirmation | None:
    """The first of some confirmations that wait together, with the rest in its `batch`."""
    for position, confirmation in enumerate(confirmations):
        vars(confirmation)["_together"] = (confirmations, position)
    return confirmations[0] if confirmations else None


@dataclass(frozen=True)
class Question(Event):
    """What a read asks the user with `interrupt(value)`. An answer must fit the JSON `schema`, if there is one."""

    id: str
    agent: str
    action: str
    call_id: str
    value: Any
    schema: dict[str, Any] | None = None
    for_page: bool = False
    """Whether `action` is one of the page's own tools. `value` is then its arguments, and the answer is its result."""

    def card(self) -> Markup:
        """Its HTML, for the displays."""
        return cards.question(self.action, self.value)

    def _repr_html_(self) -> str:
        return str(page(self.card()))


@dataclass(frozen=True)
class Reply(Event):
    """The result of one message, decision or answer."""

    text: str
    agent: str
    stop_reason: StopReason
    pending: Confirmation | None = None
    calls: list[Call] = field(default_factory=list)
    usage: Usage = Usage()
    data: Any = None
    """A team's verdict, or an answer that has an output schema."""
    verdicts: list[Verdict] = field(default_factory=list)
    notices: list[str] = field(default_factory=list)
    """What the library itself says of each write that did not end as "done". Show them beside the text."""
    question: Question | None = None

    def _repr_html_(self) -> str:
        of_waiting_calls = [asked.verdict for asked in self.pending.batch] if self.pending else []
        is_a_verdict = self.data and any(verdict.agent == self.agent for verdict in self.verdicts)
        parts = [
            *(call.card() for call in self.calls),
            *(verdict.card() for verdict in self.verdicts if verdict not in of_waiting_calls),
            cards.answer(self.agent, paragraph(self.text)) if self.text and not is_a_verdict else "",
            cards.notices(self.notices),
            self.pending.batch_card() if self.pending else "",
            self.question.card() if self.question else "",
            cards.ending(self.stop_reason),
            cards.usage(self.usage.model_calls, self.usage.input_tokens, self.usage.output_tokens),
        ]
        return str(page(*parts))


@dataclass(frozen=True)
class RunResult:
    """Where a call of `Mentor.run` stands. `id` is the call's, as in the audit."""

    id: str
    action: str
    args: dict[str, Any]
    status: Status
    pending: Confirmation | None = None
    result: Any = None
    """What the action returned, as JSON, once it is "done"."""
    reason: str | None = None
    """Why it did not run or failed: a person's reason, an error's message, or a word such as "roles"."""
