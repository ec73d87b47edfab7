"""The parts of a recording: turns, their steps, and each step's calls. It is also the file's schema."""

from collections.abc import Iterator
from typing import Annotated, Any, Literal, Self

from langchain_core.messages import HumanMessage
from pydantic import BaseModel, ConfigDict, Discriminator, Field, Tag, model_validator

from mentorgraph.errors import MentorError
from mentorgraph.reply import Cause, Outcome, StopReason
from mentorgraph.user import User

NO_RESULT = "the recording has no result for this call, so it was not run"
"""The error of a call that gets through today's gate, and did not run when it was recorded."""


class Part(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, strict=True, defer_build=True)


class Person(Part):
    """A user as they were at one moment, without `data`."""

    id: str
    roles: list[str] = []
    name: str | None = None
    tenant: str | None = None

    def as_user(self) -> User:
        return User(self.id, self.roles, name=self.name, tenant=self.tenant)

    @model_validator(mode="after")
    def _is_a_user(self) -> Self:
        try:
            self.as_user()
        except MentorError as error:
            raise ValueError(str(error)) from None
        return self


class Checked(Part):
    """What the action's `check` said."""

    check: Literal["pass", "refuse", "confirm", "error"]
    message: str = ""
    description: str = ""
    approver_roles: list[str] = []
    further_roles: list[list[str]] = []
    before: dict[str, Any] | None = None
    after: dict[str, Any] | None = None
    unedited: bool = False


class Asked(Part):
    """A confirmation: the requester's own, or that of a second person with a role from each list."""

    asked: list[list[str]]


class Decided(Part):
    """A person's answer. A second person's comes with what `find_user` then said of the requester."""

    decision: Literal["approve", "edit", "reject"]
    by: Person | None = None
    args: dict[str, Any] | None = None
    reason: str | None = None
    requester_roles: list[Annotated[str, Field(pattern=r"\S")]] | None = None
    requester_is_gone: bool = False
    round: int = 0
    """Decisions on one batch that share a round came in one request. It is 0 for a call that was decided by itself."""


def _kind(event: Any) -> str | None:
    names = vars(event) if isinstance(event, Part) else event if isinstance(event, dict) else ()
    return next((name for name in ("check", "asked", "decision") if name in names), None)


GateEvent = Annotated[
    Annotated[Checked, Tag("check")] | Annotated[Asked, Tag("asked")] | Annotated[Decided, Tag("decision")],
    Discriminator(_kind, custom_error_type="event", custom_error_message='Needs "check", "asked" or "decision"'),
]


class RecordedCall(Part):
    """A tool call. A handoff that was taken has `to`. An action with no `outcome` was still waiting."""

    name: str
    args: dict[str, Any] = {}
    broken: bool = False
    to: str | None = None
    trail: list[GateEvent] = []
    reviews: list[str] = []
    """The team of each review. The discussions are the steps that follow this call's."""
    outcome: Outcome | None = None
    cause: Cause | None = None
    result: Any = ""
    """The action's result, or the text of its error. A JSON object or list is kept as such, to be read in a diff."""
    resolved: Literal["done", "failed"] | None = None

    @property
    def was_left(self) -> bool:
        """Whether its last confirmation was never answered."""
        return self.outcome in (None, "expired") or self.cause == "set_aside"

    @property
    def ran(self) -> bool:
        return self.outcome in ("done", "failed", "unknown")

    @property
    def asks(self) -> list[Asked]:
        return [event for event in self.trail if isinstance(event, Asked)]

    @property
    def decisions(self) -> list[Decided]:
        return [event for event in self.trail if isinstance(event, Decided)]

    @model_validator(mode="after")
    def _decisions_answer_confirmations(self) -> Self:
        # The calls in front of a waiting one can change what it shows, or have it refused, before anyone answers.
        unanswered = len(self.asks) - len(self.decisions)
        if unanswered < 0 or (self.trail and isinstance(self.trail[-1], Asked) and self.ran):
            raise ValueError('each "asked" in the trail needs one "decision", unless the call was left waiting')
        if any(event.decision == "edit" and event.args is None for event in self.decisions):
            raise ValueError('an edit needs "args"')
        return self


class RecordedStep(Part):
    """A model's message, with what came of its calls. `stop` marks the one that the user was given.

    `tries` is 0 where no model of this app wrote it: a limit's notice, the start or end of a team's discussion, a call
    restored after a crash, or, with no `agent`, a message of the host's.
    """

    agent: str | None = None
    tools: list[str] | None = None
    prompt: str | None = None
    picked: str | None = None
    tries: int = 1
    text: str = ""
    calls: list[RecordedCall] = []
    stop: StopReason | None = None

    @property
    def is_inserted(self) -> bool:
        """Whether it came into the thread from outside any agent's node."""
        return not self.agent or (not self.tries and bool(self.calls))


class RecordedTurn(Part):
    """A user's message, and all that followed from it."""

    user: Person | None = None
    message: str | list[str | dict[str, Any]]
    context: dict[str, Any] | None = None
    page_tools: list[dict[str, Any]] = []
    steps: list[RecordedStep] = []

    @property
    def text(self) -> str:
        return str(HumanMessage(self.message).text)

    def calls(self) -> Iterator[RecordedCall]:
        return (call for step in self.steps for call in step.calls)
