"""One row of the ledger: a call, from the moment that the gate first stops it to its outcome."""

import copy
import json
import time
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from typing import Any, Literal, Self, cast, get_args

from mentorgraph.reply import Call, Cause, Confirmation, Outcome, Remark, Source, Status, Verdict
from mentorgraph.text import storable
from mentorgraph.user import User, dump_user, load_user

NO_THREAD = ""
"""The `thread_id` of a call that `Mentor.run` made."""

OWN_COLUMNS = ("id", "thread_id", "status", "version", "confirmation_id", "expires_at", "created_at")
_OUTCOMES = frozenset(get_args(Outcome))
_USERS = ("requester", "decided_by", "resolved_by")


Json = dict[str, Any]
RoleLists = list[list[str]]
"""A second person needs one role from each list. With no lists, the requester decides."""


@dataclass(frozen=True)
class Checked:
    """What the action's checks said, taken together."""

    check: Literal["pass", "refuse", "confirm", "error"]
    message: str = ""
    description: str = ""
    approver_roles: list[str] = field(default_factory=list)
    further_roles: RoleLists = field(default_factory=list)
    """The approvers that other checks asked for."""
    before: Json | None = None
    after: Json | None = None
    unedited: bool = False
    """Whether this is about the arguments as they were before a person's edit."""


@dataclass(frozen=True)
class Asked:
    asked: RoleLists


@dataclass(frozen=True)
class Decided:
    decision: Literal["approve", "edit", "reject"]
    by: User | None = None
    args: Json | None = None
    reason: str | None = None
    requester_roles: list[str] | None = None
    """With a second person's decision, the roles that the requester held by then. A replay needs them."""
    round: int = 0
    """In a batch, the number of the request that made this decision, from 1."""


Note = Checked | Asked | Decided
"""One step of a call's trail: what its checks said, whom the gate asked, or what they decided."""

_KEPT_EMPTY = ("asked", "args", "requester_roles", "before", "after")


@dataclass(frozen=True)
class Review:
    """A team's discussion of a call with these `args`. `approved` is None until its lead has given a verdict."""

    id: str
    team: str
    args: Json
    remarks: list[Remark] = field(default_factory=list)
    approved: bool | None = None
    reason: str = ""


@dataclass(frozen=True, kw_only=True)
class CallRecord:
    id: str
    thread_id: str
    status: Status = "proposed"
    version: int = 0
    """0 until the record is first stored. Each change names the version that it replaces."""
    created_at: float = field(default_factory=time.time)

    agent: str
    action: str
    args: Json = field(default_factory=dict)
    """As a person is shown them."""
    given_args: Json = field(default_factory=dict)
    """As the model, or the person who edited them, gave them."""
    original_args: Json | None = None
    """As they were first shown, if a person has edited them."""
    requester: User | None = None

    # Where the call came from, which is also enough to put it back into a transcript that lost it.
    message_key: str
    """The calls of one model message share this, and form a batch."""
    index: int = 0
    """Its position in that batch."""
    tool_call_id: str = ""
    turn_id: str = ""
    user_message: str = ""
    hosted: bool = False
    """Whether the thread is a parent graph's or a server's, so that only that host can carry it on."""
    is_orphan: bool = False
    """Whether its thread has been deleted, so that whoever next uses the thread's id must hear nothing of it."""
    sources: dict[str, Source] = field(default_factory=dict)
    cautions: list[str] = field(default_factory=list)
    """Reasons to have a person confirm the call, whatever its action's own rules say."""

    # What a person was last asked, and their answer.
    review: Review | None = None
    confirmation_id: str | None = None
    description: str = ""
    before: Json | None = None
    after: Json | None = None
    repeats: bool = False
    warnings: list[str] = field(default_factory=list)
    approver_lists: RoleLists = field(default_factory=list)
    expires_at: float | None = None
    """By the database's clock."""
    decided_by: User | None = None
    decided_at: float | None = None
    reason: str | None = None
    edited_from: Json | None = None
    """The arguments that they were shown, if their answer was an edit."""
    edited_from_given: Json = field(default_factory=dict)
    setbacks_seen: int = 0
    """How many earlier calls of the batch had not ended as "done" when they answered."""

    # How it ended.
    cause: Cause | None = None
    result: str = ""
    result_is_json: bool = False
    result_cut: int = 0
    """How many characters were dropped from the result's end."""
    ended_late: bool = False
    """Whether it ended after its time had run out, so that its run was told "unknown"."""
    is_heard: bool = False
    """Whether `on_event` got this outcome as it was stored, outside any run, so that no later run need tell it."""
    finished_at: float | None = None
    resolved_by: User | None = None
    trail: list[Note] = field(default_factory=list)

    @property
    def has_outcome(self) -> bool:
        """Whether the gate has no more to decide. A write that is "running" may still end in any way."""
        return self.status in _OUTCOMES

    def has_expired(self, now: float) -> bool:
        return self.status in ("reviewing", "pending", "approved") and (self.expires_at or float("inf")) <= now

    def ended(self, outcome: Outcome, cause: Cause | None = None, result: str = "") -> Self:
        return replace(self, status=outcome, cause=cause, result=storable(result), finished_at=time.time())

    def set_aside(self, now: float) -> Self:
        """The end of a call that no run will take further."""
        if self.has_outcome:
            return self
        return self.ended("expired") if self.has_expired(now) else self.ended("rejected", "set_aside")

    @property
    def verdict(self) -> Verdict | None:
        review = self.review
        if review is None or self.status == "reviewing":
            return None
        return Verdict(review.team, bool(review.approved), review.reason, review.remarks)

    @property
    def value(self) -> Any:
        """What a call that is done returned."""
        if self.status != "done" or self.cause:
            return None
        return json.loads(self.result) if self.result_is_json and not self.result_cut else self.result

    @property
    def explanation(self) -> str | None:
        """Why it ended as it did: a person's reason, an `ActionError`'s message, or a word."""
        return self.reason or (self.result if self.cause == "action_error" else self.cause)

    def as_call(self, *, with_result: bool = False) -> Call:
        # The run has stopped waiting for such a write, and cannot say that it will ever end.
        outcome = "unknown" if (self.status, self.cause) == ("running", "timeout") else cast(Outcome, self.status)
        result = self.value if with_result else None
        details = self.cause, self.decided_by, self.reason, result, self.original_args
        return Call(self.id, self.agent, self.action, self.args, outcome, *details)

    def as_confirmation(self) -> Confirmation:
        return Confirmation(
            id=self.confirmation_id or "",
            agent=self.agent,
            action=self.action,
            description=self.description,
            args=copy.deepcopy(self.args),
            requester=self.requester,
            approver_roles=frozenset().union(*self.approver_lists),
            expires_at=moment(self.expires_at or 0),
            message=self.user_message,
            call_id=self.id,
            verdict=self.verdict,
            before=copy.deepcopy(self.before),
            after=copy.deepcopy(self.after),
            sources=dict(self.sources),
            repeats=self.repeats,
            warnings=list(self.warnings),
        )

    def details(self) -> str:
        """All that has no column of its own, as JSON."""
        details = {name: value for name, value in vars(self).items() if name not in OWN_COLUMNS}
        details.update({name: dump_user(details[name]) for name in _USERS}, trail=list(map(dump_note, self.trail)))
        if review := self.review:
            said = [[remark.agent, remark.text] for remark in review.remarks]
            details["review"] = {**{name: v for name, v in vars(review).items() if name != "remarks"}, "said": said}
        kept = {name: value for name, value in details.items() if value != _DEFAULTS.get(name, ...)}
        return json.dumps(kept, separators=(",", ":"))

    @classmethod
    def from_row(cls, *row: Any) -> Self:
        """`row` holds `OWN_COLUMNS`, and then the details."""
        details = json.loads(row[-1])
        details.update({name: load_user(details.get(name)) for name in _USERS})
        details["trail"] = list(map(load_note, details.get("trail", ())))
        if "pause" in details:  # written in format 1
            is_orphan = "finished_at" in details and not details["user_message"]
            details.update(hosted=details.pop("pause").get("hosted", False), is_orphan=is_orphan)
        if review := details.get("review"):
            details["review"] = Review(remarks=[Remark(*said) for said in review.pop("said")], **review)
        return cls(**dict(zip(OWN_COLUMNS, row, strict=False)), **details)


_REQUIRED: Any = dict.fromkeys(("id", "thread_id", "agent", "action", "message_key"), ...)
_DEFAULTS = vars(CallRecord(**_REQUIRED))


def dump_note(note: Note) -> Json:
    dumped = {name: value for name, value in vars(note).items() if value or (name in _KEPT_EMPTY and value is not None)}
    if isinstance(note, Decided):
        dumped["by"] = dump_user(note.by)
    return dumped


def load_note(stored: Json) -> Note:
    if "decision" in stored:
        return Decided(**{**stored, "by": load_user(stored.get("by"))})
    return Asked(**stored) if "asked" in stored else Checked(**stored)


def moment(timestamp: float) -> datetime:
    return datetime.fromtimestamp(timestamp, UTC)
