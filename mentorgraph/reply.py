"""What a run gives back."""

from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, Literal

from mentorgraph.text import draw
from mentorgraph.user import User

Outcome = Literal["done", "failed", "refused", "invalid", "rejected", "expired", "unknown"]
Status = Outcome | Literal["proposed", "reviewing", "pending", "approved", "running"]
StopReason = Literal["answered", "pending", "limit", "model_failed"]


@dataclass(frozen=True)
class Call:
    """An action that an agent called, and how that ended."""

    id: str
    agent: str
    action: str
    args: dict[str, Any]
    outcome: Outcome


@dataclass(frozen=True)
class Remark:
    """What one member said in a team's discussion."""

    agent: str
    text: str


@dataclass(frozen=True)
class Verdict:
    """How the discussion of the team `agent` ended. Without a verdict from its lead, nothing is approved."""

    agent: str
    approved: bool
    reason: str
    remarks: list[Remark]


@dataclass(frozen=True)
class Confirmation:
    """A call that waits for a person: for the requester or, with `approver_roles`, for someone else.

    `message` is the requester's own words, which led to the call. `verdict` is the approval of its reviewers.
    """

    id: str
    agent: str
    action: str
    description: str
    args: dict[str, Any]
    requester: User | None
    approver_roles: frozenset[str]
    expires_at: datetime
    message: str
    call_id: str
    verdict: Verdict | None = None

    def _repr_html_(self) -> str:
        return draw("confirmation_html", self)


@dataclass(frozen=True)
class Usage:
    model_calls: int = 0
    input_tokens: int = 0
    output_tokens: int = 0


@dataclass(frozen=True)
class Reply:
    """The result of one message or decision. `data` is a team's verdict, or an answer that has an output schema."""

    text: str
    agent: str
    stop_reason: StopReason
    pending: Confirmation | None = None
    calls: list[Call] = field(default_factory=list)
    usage: Usage = Usage()
    data: Any = None
    verdicts: list[Verdict] = field(default_factory=list)

    def _repr_html_(self) -> str:
        return draw("reply_html", self)
