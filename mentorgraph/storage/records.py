"""One row of the ledger: a call, from the moment that the gate first stops it to its outcome."""

import json
import time
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from typing import Any, Literal, Self, cast, get_args

from mentorgraph.reply import Call, Confirmation, Outcome, Remark, Status, Verdict
from mentorgraph.user import User, dump_user, load_user, person

Cause = Literal[
    "no_such_action",
    "roles",
    "arguments",
    "action_error",
    "undecidable",
    "exception",
    "declined",
    "withdrawn",
    "set_aside",
    "repeat",
    "resolved",
    "review",
]

_OUTCOMES = frozenset(get_args(Outcome))
_USERS = ("requester", "decided_by", "resolved_by")
_IN_COLUMNS = ("id", "thread_id", "status", "version", "confirmation_id", "expires_at", "created_at")
COLUMNS = ", ".join((*_IN_COLUMNS, "details"))


@dataclass(frozen=True, kw_only=True)
class CallRecord:
    id: str
    thread_id: str
    status: Status
    version: int = 0
    """0 until the record is first stored. Each change names the version that it replaces."""
    created_at: float = field(default_factory=time.time)

    agent: str
    action: str
    args: dict[str, Any]
    """As a person is shown them."""
    given_args: dict[str, Any]
    """As the model, or the person who edited them, gave them."""
    original_args: dict[str, Any] | None = None
    requester: User | None = None

    # Enough to put the call back into a transcript that lost it.
    tool_call_id: str
    message_key: str
    turn_id: str
    user_message: str

    review: dict[str, Any] | None = None
    """The review's `id`, `team`, `args` and what was `said`, and with its verdict, `approved` and `reason`."""
    confirmation_id: str | None = None
    description: str = ""
    approver_lists: list[list[str]] = field(default_factory=list)
    expires_at: float | None = None
    pause: dict[str, Any] = field(default_factory=dict)
    """Where in which graph the confirmation was last put to a person."""
    decided_by: User | None = None
    decided_at: float | None = None
    reason: str | None = None

    cause: Cause | None = None
    result: str = ""
    finished_at: float | None = None
    resolved_by: User | None = None
    trail: list[dict[str, Any]] = field(default_factory=list)
    """What the check said and what people decided, in order."""

    @property
    def is_finished(self) -> bool:
        return self.status in _OUTCOMES

    @property
    def has_lapsed(self) -> bool:
        return self.status in ("pending", "approved") and (self.expires_at or float("inf")) <= time.time()

    @property
    def verdict(self) -> Verdict | None:
        if not self.review or self.status == "reviewing":
            return None
        remarks = [Remark(*said) for said in self.review["said"]]
        return Verdict(self.review["team"], self.review.get("approved", False), self.review.get("reason", ""), remarks)

    def abandoned(self) -> Self:
        """The end of an unfinished call that no run will take further."""
        ended = replace(self, finished_at=time.time())
        if self.status == "running":
            return replace(ended, status="unknown", cause="exception")
        return (
            replace(ended, status="expired")
            if self.has_lapsed
            else replace(ended, status="rejected", cause="set_aside")
        )

    def as_call(self) -> Call:
        return Call(self.id, self.agent, self.action, self.args, cast(Outcome, self.status))

    def as_confirmation(self) -> Confirmation:
        return Confirmation(
            id=self.confirmation_id or "",
            agent=self.agent,
            action=self.action,
            description=self.description,
            args=json.loads(json.dumps(self.args)),
            requester=self.requester,
            approver_roles=frozenset().union(*self.approver_lists),
            expires_at=moment(self.expires_at or 0),
            message=self.user_message,
            call_id=self.id,
            verdict=self.verdict,
        )

    def columns(self) -> dict[str, Any]:
        details = {**vars(self), **{name: dump_user(getattr(self, name)) for name in _USERS}}
        own = {name: details.pop(name) for name in _IN_COLUMNS}
        tenant, requester = person(self.requester)
        searched = {"tenant": tenant, "requester": requester, "action": self.action}
        text = json.dumps({name: value for name, value in details.items() if value is not None}, separators=(",", ":"))
        return {**own, **searched, "second_person": int(bool(self.approver_lists)), "details": text}

    @classmethod
    def from_row(cls, row: tuple[Any, ...]) -> Self:
        details = json.loads(row[-1])
        details.update({name: load_user(details.get(name)) for name in _USERS})
        return cls(**dict(zip(_IN_COLUMNS, row, strict=False)), **details)


def moment(timestamp: float) -> datetime:
    return datetime.fromtimestamp(timestamp, UTC)
