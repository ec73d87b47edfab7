"""Reads the transcript: which requests are with which specialists, and whose move it is."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Literal

from langchain_core.messages import AIMessage, AnyMessage, HumanMessage, ToolCall, ToolMessage

from mentorgraph.catalog.entries import COORDINATOR, ROUTE_TOOL, ROUTER
from mentorgraph.reply import Remark
from mentorgraph.transcript.marks import StepMark, result_mark, step_mark


@dataclass(eq=False)
class Discussion:
    """A team at work. A review has an id, and is of the record `call`, made in the message `before`."""

    team: str
    review: str | None = None
    call: str = ""
    tool_call_id: str = ""
    before: str | None = None
    steps: list["Step"] = field(default_factory=list)
    has_ended: bool = False

    def remarks(self) -> list[Remark]:
        return [Remark(step.agent, str(step.message.text)) for step in self.steps if not step.message.tool_calls]


@dataclass(eq=False)
class Assignment:
    """A request in one agent's hands. `origin` is the coordinator's routing call that began it, if one did."""

    agent: str
    request: str | None = None
    origin: str | None = None
    state: Literal["open", "answered", "passed_on", "handed_back", "dropped"] = "open"
    result: str = ""
    discussion: Discussion | None = None


@dataclass(eq=False)
class Step:
    """One model message, with the results of its calls. `agent` is empty if the message is not this graph's."""

    message: AIMessage
    mark: StepMark
    assignment: Assignment | None
    discussion: Discussion | None = None
    results: dict[str, ToolMessage] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.agent = self.mark.agent

    @property
    def is_recorded(self) -> bool:
        """Whether the ledger has any of its calls."""
        return any(result_mark(result).recorded for result in self.results.values())

    def open_calls(self) -> list[ToolCall]:
        """Actions in their order, and handoffs last."""
        calls = [call for call in self.message.tool_calls if call["id"] and call["id"] not in self.results]
        return sorted(calls, key=is_routing)


def is_routing(call: ToolCall) -> bool:
    return call["name"] == ROUTE_TOOL


class Turn:
    """A user's message, and all that followed from it."""

    def __init__(self, messages: Sequence[AnyMessage], start: int, end: int | None = None) -> None:
        self.start = start
        first = messages[start] if messages else None
        self.message = first if isinstance(first, HumanMessage) else None
        self.steps: list[Step] = []
        self.own_steps: list[Step] = []
        """Those that this graph's agents made, and not its host."""
        self.assignments: list[Assignment] = []
        self.queue: list[Assignment] = []
        self.reviews: dict[str, Discussion] = {}
        self.handoffs = 0
        self.has_several_requests = False
        self.extend(messages[start:end])

    def extend(self, messages: Sequence[AnyMessage]) -> None:
        """Read on, through messages that follow those read so far."""
        for message in messages:
            if message.type == "ai":
                self._read_step(message)
            elif message.type == "tool" and self.steps:
                self._read_result(self.steps[-1], message)

    @property
    def id(self) -> str:
        return (self.message and self.message.id) or ""

    @property
    def model_calls(self) -> int:
        return sum(step.mark.tries for step in self.own_steps)

    @property
    def open_steps(self) -> list[Step]:
        """The last step if it awaits results, followed by any reviewer's step that it waits on in turn."""
        chain: list[Step] = []
        steps = self.steps
        while steps and steps[-1].open_calls() and steps[-1] not in chain:
            chain.append(steps[-1])
            steps = review.steps if (review := self._review_of(steps[-1])) else []
        return chain

    @property
    def discussion(self) -> Discussion | None:
        """The discussion in which a member is to speak next."""
        if waiting := self.open_steps:
            return self._review_of(waiting[-1])
        return self.queue[0].discussion if self.queue else None

    def _review_of(self, step: Step) -> Discussion | None:
        about = (step.message.id, step.open_calls()[0]["id"])
        latest = next((r for r in reversed(self.reviews.values()) if (r.before, r.tool_call_id) == about), None)
        return latest if latest and not latest.has_ended else None

    @property
    def reply(self) -> Step | None:
        """The step whose text the user was given, once there is one."""
        own = self.own_steps
        return own[-1] if own and own[-1].mark.stop else None

    def results(self) -> Iterator[ToolMessage]:
        return (result for step in self.steps for result in step.results.values())

    def _read_step(self, message: AIMessage) -> None:
        mark = step_mark(message)
        agent, team, assignment, discussion = mark.agent, mark.team, None, None
        if review := mark.review:
            if mark.call:
                self.reviews[review] = Discussion(agent, review, mark.call, mark.tool_call_id or "", mark.before)
            discussion = self.reviews.get(review) or Discussion(agent)
            discussion.has_ended |= mark.data is not None
        elif agent == COORDINATOR:
            for dropped in self.queue:
                dropped.state = "dropped"
            self.queue.clear()
        elif agent:
            if not (self.queue and self.queue[0].agent == (team or agent)):
                self._open(Assignment(team or agent), 0)
            assignment = self.queue[0]
            if team:
                discussion = assignment.discussion = assignment.discussion or Discussion(team)
            elif not message.tool_calls:
                self._close("answered", message.text)
        self.steps.append(Step(message, mark, assignment, discussion))
        if agent:
            self.own_steps.append(self.steps[-1])
        if team and discussion:
            discussion.steps.append(self.steps[-1])

    def _read_result(self, step: Step, result: ToolMessage) -> None:
        step.results[result.tool_call_id] = result
        if not (target := result_mark(result).to):
            return
        call = next((call for call in step.message.tool_calls if call["id"] == result.tool_call_id), None)
        request = str(call["args"].get("request") or "") if call else ""
        self.handoffs += step.agent != ROUTER
        if step.assignment is None:
            self._open(Assignment(target, request, result.tool_call_id), len(self.queue))
            self.has_several_requests |= sum(map(is_routing, step.message.tool_calls)) > 1
        elif step.assignment.state == "open" and target == COORDINATOR:
            self._close("handed_back", request)
        elif step.assignment.state == "open":
            self._close("passed_on", "")
            self._open(
                Assignment(
                    target, step.assignment.request if step.agent == ROUTER else request, step.assignment.origin
                ),
                0,
            )

    def _open(self, assignment: Assignment, place: int) -> None:
        self.assignments.append(assignment)
        self.queue.insert(place, assignment)

    def _close(self, state: Literal["answered", "passed_on", "handed_back"], result: str) -> None:
        assignment = self.queue.pop(0)
        assignment.state, assignment.result = state, str(result)


def turn_ending_at(messages: Sequence[AnyMessage], end: int) -> Turn:
    start = next((i for i in reversed(range(end)) if messages[i].type == "human"), 0)
    return Turn(messages, start, end)


def current_turn(messages: Sequence[AnyMessage]) -> Turn:
    return turn_ending_at(messages, len(messages))


def previous_turn(messages: Sequence[AnyMessage], turn: Turn) -> Turn | None:
    return turn_ending_at(messages, turn.start) if turn.start else None


def last_begun_turn(messages: Sequence[AnyMessage], turn: Turn) -> tuple[Turn | None, str]:
    """The last earlier turn in which an agent moved, and the id of the user's message that follows it."""
    while (earlier := previous_turn(messages, turn)) and not earlier.steps:
        turn = earlier
    return earlier, turn.id


def turns(messages: Sequence[AnyMessage], start: int = 0, end: int | None = None) -> list[Turn]:
    return [Turn(messages, first, last) for first, last in turn_bounds(messages, start, end)]


def turn_bounds(messages: Sequence[AnyMessage], start: int = 0, end: int | None = None) -> Iterator[tuple[int, int]]:
    """Where each turn starts and ends."""
    end = len(messages) if end is None else end
    return pairwise([*(i for i in range(start, end) if i == start or messages[i].type == "human"), end])
