"""What a run gives back."""

from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, Literal

from mentorgraph.user import User

Outcome = Literal["done", "failed", "refused", "invalid", "rejected", "expired", "unknown"]
Status = Outcome | Literal["proposed", "pending", "approved", "running"]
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
class Confirmation:
    """A call that waits for a person: for the requester or, with `approver_roles`, for someone else.

    `message` is the requester's own words, which led to the call.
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


@dataclass(frozen=True)
class Usage:
    model_calls: int = 0
    input_tokens: int = 0
    output_tokens: int = 0


@dataclass(frozen=True)
class Reply:
    """The result of one message or decision. `data` is the parsed answer of an agent with an output schema."""

    text: str
    agent: str
    stop_reason: StopReason
    pending: Confirmation | None = None
    calls: list[Call] = field(default_factory=list)
    usage: Usage = Usage()
    data: Any = None
