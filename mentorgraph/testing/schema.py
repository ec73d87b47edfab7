"""The parts of a recording: turns, their steps, and each step's calls. It is also the file's schema."""

import json
from collections.abc import Callable, Iterator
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


class UserFields(BaseModel):
    """The base of a model whose fields are the arguments of `User`."""

    model_config = ConfigDict(defer_build=True)

    def as_user(self) -> User:
        return User(**dict(self))

    @model_validator(mode="after")
    def _is_a_user(self) -> Self:
        try:
            self.as_user()
        except MentorError as error:
            raise ValueError(str(error)) from None
        return self


class Person(Part, UserFields):
    """A user as they were at one moment, without `data`."""

    id: str
    roles: list[str] = []
    name: str | None = None
    tenant: str | None = None


class Checked(Part):
    """What the action's checks said, taken together."""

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


class Questioned(Part):
    """What a read asked the user, and their answer. Of several questions, only the last one's words are known."""

    question: Any = None
    answer_schema: dict[str, Any] | None = None
    answer: Any = None
    waiting: bool = False


class RecordedCall(Part):
    """A tool call. A handoff that was taken has `to`. An action with no `outcome` was still waiting."""

    name: str
    args: dict[str, Any] = {}
    broken: bool = False
    """Whether its arguments were cut off, or were not JSON."""
    oversized: bool = False
    """Whether its arguments were past `Limits.argument_chars`."""
    over_limit: bool = False
    """Whether it came after the last call that `Limits.calls` allowed."""
    to: str | None = None
    cautions: list[str] = []
    """Why a person was asked, whatever the action's own rules say."""
    repeats: bool = False
    questions: list[Questioned] = []
    trail: list[GateEvent] = []
    reviews: list[str] = []
    """The team of each review. The discussions are the steps that follow this call's."""
    outcome: Outcome | None = None
    cause: Cause | None = None
    result: Any = ""
    """The action's result, or the text of its error. A JSON object or list is kept as such, to be read in a diff."""
    cut: int = Field(default=0, ge=0)
    """How many characters were dropped from the result's end."""
    resolved: Literal["done", "failed"] | None = None
    """What an "unknown" outcome later turned out to be."""

    @property
    def was_left(self) -> bool:
        """Whether its last confirmation or question was never answered."""
        return not self.over_limit and (self.outcome in (None, "expired") or self.cause == "set_aside")

    @property
    def ran(self) -> bool:
        return self.outcome in ("done", "failed", "unknown")

    @property
    def asks(self) -> list[Asked]:
        return [event for event in self.trail if isinstance(event, Asked)]

    @property
    def confirmations(self) -> list[tuple[Asked, Checked]]:
        """Who was asked and what they were shown, less what was outdated or refused before anyone had answered."""
        found, checked, is_open = list[tuple[Asked, Checked]](), Checked(check="pass"), False
        for event in self.trail:
            if isinstance(event, Checked):
                checked = checked if event.unedited else event
                continue
            if isinstance(event, Asked):
                found[len(found) - is_open :] = [(event, checked)]
            is_open = isinstance(event, Asked)
        return found[:-1] if is_open and not self.was_left else found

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
    off: list[str] = []
    """The agent's actions that were switched off."""
    picked: str | None = None
    tries: int = 1
    text: str = ""
    calls: list[RecordedCall] = []
    stop: StopReason | None = None
    notices: list[str] = []
    """What the library told the user beside the text, less the arguments, which the calls have."""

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


def result_text(result: Any) -> str:
    """A recorded result, as the model was shown it."""
    return result if isinstance(result, str) else json.dumps(result, ensure_ascii=False, separators=(",", ":"))


def map_texts(value: Any, rewrite: Callable[[str], str]) -> Any:
    """Plain data with each string rewritten, keys too."""
    if isinstance(value, list):
        return [map_texts(item, rewrite) for item in value]
    if not isinstance(value, dict):
        return rewrite(value) if isinstance(value, str) else value
    changed: dict[str, Any] = {}
    for key, item in value.items():
        new_key = map_texts(key, rewrite)
        # Two addresses may become one placeholder, and neither entry may be lost.
        changed[f"{new_key} {len(changed) + 1}" if new_key in changed else new_key] = map_texts(item, rewrite)
    return changed
