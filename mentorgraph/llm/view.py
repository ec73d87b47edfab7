"""What each agent is shown of the transcript, always in a form that a strict provider accepts."""

from collections.abc import Iterator
from typing import Any, Self

from langchain_core.messages import AIMessage, AnyMessage, HumanMessage, ToolCall, ToolMessage

from mentorgraph.catalog.entries import COORDINATOR, ROUTER
from mentorgraph.limits import Limits
from mentorgraph.llm import prompts
from mentorgraph.llm.attachments import with_context
from mentorgraph.llm.endings import ending
from mentorgraph.llm.sizes import BYTES_A_TOKEN, with_results_cut
from mentorgraph.llm.tool_calls import with_calls, with_unique_ids
from mentorgraph.transcript.marks import result_mark
from mentorgraph.transcript.turn import Assignment, Step, Turn, is_routing

_GIST_CHARS = 100
_FRAME_CHARS = 300
"""Room for our own words around a result, which is cut as it is stored."""


class View:
    """One agent's view, built turn by turn."""

    def __init__(self, agent: str, limits: Limits, *, only_routes: bool) -> None:
        self.agent, self._limits, self._only_routes = agent, limits, only_routes
        self.call_ids: set[str] = set()
        self.messages: list[AnyMessage] = []

    def add_past(self, turn: Turn) -> Self:
        if was_refused(turn):
            self.messages += _writes_alone(turn)
        else:
            self._add(turn, is_current=False)
        return self

    def add_current(self, turn: Turn, subject: str | None, room: int | None) -> Self:
        """The turn's results are cut to the limits, and so that all of it fits in `room` tokens."""
        start = len(self.messages)
        self._add(turn, is_current=True)
        self.messages += self._for_member(turn, subject)
        if self.messages[-1].type == "ai":
            self.messages.append(HumanMessage(prompts.CONTINUE))
        for_results = max(self._limits.history_tokens, 2 * self._limits.result_chars // BYTES_A_TOKEN)
        self.messages[start:] = with_results_cut(self.messages[start:], for_results, room)
        return self

    def extend(self, later: "View") -> bool:
        """Append a view that was built by itself, unless that would repeat a call's id."""
        if fits := self.call_ids.isdisjoint(later.call_ids):
            self.call_ids |= later.call_ids
            self.messages += later.messages
        return fits

    def _add(self, turn: Turn, *, is_current: bool) -> None:
        if turn.message:
            self.messages.append(users_message(turn.message, self._limits))
        write = self._for_coordinator if self.agent == COORDINATOR else self._for_specialist
        self.messages += write(turn, is_current=is_current)

    def _for_specialist(self, turn: Turn, *, is_current: bool) -> Iterator[AnyMessage]:
        """Never the handoffs that succeeded: a small model that sees its own handoff takes the work for done."""
        unnoted = [
            assignment
            for assignment in turn.assignments
            if is_current and assignment.agent == self.agent and assignment.request
        ]
        reply = turn.reply
        for step in outside_discussions(turn):
            if step.assignment and step.assignment in unnoted:
                unnoted.remove(step.assignment)
                yield from _note(turn, step.assignment)
            if step.message.tool_calls:
                calls = self._actions(step, is_current and step.agent == self.agent)
                under_review = step.open_calls() if is_current and step is turn.steps[-1] else []
                yield from self._exchange(step, [call for call in calls if call not in under_review])
            elif step.agent != ROUTER and (is_current or step is reply or not step.agent):
                yield from _spoken(step)
        if turn.queue and turn.queue[0] in unnoted:
            yield from _note(turn, turn.queue[0])

    def _for_member(self, turn: Turn, subject: str | None) -> Iterator[AnyMessage]:
        """The discussion under way: everyone's words, and the member's own calls."""
        if subject:
            yield HumanMessage(f"({subject})")
        elif turn.queue and turn.queue[0].request and self.agent.startswith(f"{turn.queue[0].agent}."):
            yield from _note(turn, turn.queue[0])
        for step in turn.discussion.steps if turn.discussion else ():
            if step.agent == self.agent and not _is_on_record(step):
                yield from self._exchange(step, step.message.tool_calls) if step.message.tool_calls else _spoken(step)
            elif not step.message.tool_calls:
                yield HumanMessage(prompts.remark(step.agent, step.message.text))

    def _for_coordinator(self, turn: Turn, *, is_current: bool) -> Iterator[AnyMessage]:
        """Its handoffs, and what came of them. A specialist's calls appear only where no answer tells of them."""
        reply = turn.reply
        answered = {
            step.assignment.origin for step in outside_discussions(turn) if step.assignment and _is_answer(step)
        }
        for step in outside_discussions(turn):
            if not step.message.tool_calls:
                if step is reply and self._only_routes and step.assignment and step.message.text.strip():
                    yield AIMessage(gist(step.message.text))
                elif step is reply or not step.agent:
                    yield from _spoken(step)
            elif step.assignment is None:
                calls = [call for call in step.message.tool_calls if is_current or not was_mistaken(step, call)]
                yield from self._exchange(step, calls, turn if is_current else None)
            elif step.assignment.origin not in answered:
                yield from self._exchange(step, self._actions(step, False))
        last = turn.steps[-1].assignment if is_current and turn.steps else None
        if last and last.origin is None and last.state == "handed_back":
            yield HumanMessage(f"({prompts.handed_back(last.agent, last.result)})")

    def _actions(self, step: Step, with_mistakes: bool) -> list[ToolCall]:
        return [
            call
            for call in step.message.tool_calls
            if (with_mistakes if was_mistaken(step, call) else not is_routing(call))
        ]

    def _exchange(self, step: Step, calls: list[ToolCall], reporting: Turn | None = None) -> Iterator[AnyMessage]:
        """Some of a step's calls, each followed by exactly one result."""
        if not calls:
            return
        message = with_unique_ids(with_calls(_unnamed(step.message), calls), self.call_ids)
        yield message
        for call, sent in zip(calls, message.tool_calls, strict=True):
            result = step.results.get(call["id"] or "")
            if result is None:
                yield ToolMessage(prompts.NO_RESULT, tool_call_id=sent["id"], status="error")
                continue
            content: Any = result.content
            if reporting and result_mark(result).to:
                content = _report(reporting, result.tool_call_id)
            if isinstance(content, str) and len(content) > self._limits.result_chars + _FRAME_CHARS:
                content = prompts.cut(content, self._limits.result_chars)
            unchanged = content is result.content and sent["id"] == result.tool_call_id
            yield result if unchanged else result.model_copy(update={"content": content, "tool_call_id": sent["id"]})


def users_message(message: HumanMessage, limits: Limits) -> HumanMessage:
    if len(message.text) > limits.message_chars:  # a parent graph keeps a message that we refused
        return HumanMessage(prompts.cut(message.text, limits.message_chars // 100))
    return with_context(_unnamed(message), limits)


def gist(answer: str) -> str:
    """A specialist's answer, for a coordinator that only routes: its topic, and any question that it ends with."""
    return answer if len(answer) <= 2.5 * _GIST_CHARS else f"{answer[:_GIST_CHARS]} […] {answer[-_GIST_CHARS:]}"


def was_refused(turn: Turn) -> bool:
    return any(ending(step.message) == "refused" for step in turn.own_steps)


def _writes_alone(turn: Turn) -> list[AnyMessage]:
    """A provider that refused a turn would refuse every request that holds it. Yet its writes must not be forgotten."""
    writes = [
        (call["name"], str(mark.outcome))
        for step in turn.steps
        for call in step.message.tool_calls
        if (result := step.results.get(call["id"] or "")) and (mark := result_mark(result)).recorded
    ]
    return [HumanMessage(prompts.LEFT_OUT), AIMessage(prompts.outcomes(writes))] if writes else []


def outside_discussions(turn: Turn) -> Iterator[Step]:
    """Of a discussion only the verdict is carried on, with any write that a member made or was denied."""
    for step in turn.steps:
        if step.discussion is None or _is_on_record(step):
            yield step


def _is_on_record(step: Step) -> bool:
    return step.assignment is not None and step.is_recorded


def _report(turn: Turn, origin: str) -> str:
    """What came of one of the coordinator's handoffs."""
    assignment = next(assignment for assignment in reversed(turn.assignments) if assignment.origin == origin)
    if assignment.agent == ROUTER or assignment.state not in ("answered", "handed_back"):
        return prompts.NOBODY_TOOK_IT
    if assignment.state == "handed_back":
        return prompts.handed_back(assignment.agent, assignment.result)
    # The specialist may have glossed over these, and the coordinator must not.
    results = (
        result
        for step in turn.steps
        if step.assignment and step.assignment.origin == origin
        for result in step.results.values()
    )
    notices = [str(r.text) for r in results if result_mark(r).outcome in ("rejected", "expired", "unknown", "refused")]
    return "\n".join([*notices, assignment.result])


def was_mistaken(step: Step, call: ToolCall) -> bool:
    """Whether a call was a slip that only its maker needs to hear of: a failed handoff, or another's tool."""
    result = step.results.get(call["id"] or "")
    if is_routing(call):
        return not (result and result_mark(result).to)
    return bool(result and result_mark(result).cause == "no_such_action")


def _is_answer(step: Step) -> bool:
    return not step.message.tool_calls and step.mark.stop in (None, "answered", "truncated")


def _note(turn: Turn, assignment: Assignment) -> Iterator[AnyMessage]:
    is_first = turn.message and len(turn.assignments) == 1 and len(turn.steps[0].message.tool_calls) == 1
    if not (is_first and turn.message and _plain(assignment.request) == _plain(turn.message.content)):
        yield HumanMessage(prompts.handoff_note(assignment.request or ""))


def _plain(request: object) -> str:
    return str(request).rstrip(".!? ")


def _spoken(step: Step) -> Iterator[AnyMessage]:
    if step.message.text.strip():
        yield with_calls(_unnamed(step.message), [])


def _unnamed(message: Any) -> Any:
    if message.name is None and "name" not in message.additional_kwargs:
        return message
    extras = {key: value for key, value in message.additional_kwargs.items() if key != "name"}
    return message.model_copy(update={"name": None, "additional_kwargs": extras})
