"""Stored turns as events again, in the order in which a stream gave them. The ledger has the last word on each call."""

import json
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from langchain_core.messages import ToolCall

from mentorgraph.catalog.entries import COORDINATOR, ROUTER, Action
from mentorgraph.events import Handoff, Text, UserMessage
from mentorgraph.reply import Call, Confirmation, Event, Question, Remark, Reply, StopReason, Verdict
from mentorgraph.storage.records import CallRecord
from mentorgraph.texts import Texts
from mentorgraph.transcript.calls import calls_in, notices, slips_put_right
from mentorgraph.transcript.files import attachments
from mentorgraph.transcript.marks import call_id, message_key, page_mark, result_mark
from mentorgraph.transcript.turn import Step, Turn, is_routing

Waiting = Confirmation | Question | None


@dataclass(frozen=True)
class Retelling:
    thread_id: str
    records: Mapping[str, CallRecord]
    actions: Mapping[str, Action]
    texts: Texts
    speaks: Callable[[str, Turn], bool]
    """Whether an agent's words in a turn were for the user."""
    silence: str
    """What is stored for a team's member who gave no answer."""

    def page(self, turns: Sequence[Turn]) -> list[Event]:
        return [event for turn in turns for event in self._with_reply(list(self._events(turn)), turn)]

    def last_page(self, turns: Sequence[Turn], recent: Sequence[CallRecord], waiting: Waiting) -> list[Event]:
        """The thread's end, with any of the `recent` calls that no stored message made, and what it waits for."""
        told = {turn.id: list(self._events(turn)) for turn in turns}
        by_id = {turn.id: turn for turn in turns}
        known = {event.id for events in told.values() for event in events if isinstance(event, Call)}
        for record in recent:
            if record.id not in known and not record.is_orphan:
                events = told.setdefault(record.turn_id, [UserMessage(record.turn_id, record.user_message)])
                events += [self._as_call(record)] if record.has_outcome else []
        last = next(reversed(told), None)
        return [
            event
            for id, events in told.items()
            for event in self._with_reply(events, by_id.get(id), waiting if id == last else None)
        ]

    def _events(self, turn: Turn) -> Iterator[Event]:
        if turn.message:
            yield UserMessage(
                turn.id, str(turn.message.text), attachments(turn.message), page_mark(turn.message).context
            )
        stored = {call.id: call for call in calls_in(turn, self.thread_id)}
        told: set[str] = set()  # a call that was put back after a crash can stand in two messages

        def of_step(step: Step) -> Iterator[Event]:
            yield from self._words(turn, step)
            for call in sorted(step.message.tool_calls, key=is_routing):
                for review in turn.reviews.values():
                    if (review.before, review.tool_call_id) == (step.message.id, call["id"]):
                        yield from (event for one in turn.steps if one.discussion is review for event in of_step(one))
                id = call_id(self.thread_id, message_key(step.message), call["id"] or "")
                record = self.records.get(id)
                event = self._as_call(record) if record and record.has_outcome else stored.get(id)
                if event and id not in told:
                    told.add(id)
                    yield event
                yield from _handoff(step, call)

        for step in turn.own_steps:
            if step.mark.picked and turn.message:
                yield Handoff(COORDINATOR, step.mark.picked, str(turn.message.text))
            if not step.mark.review:
                yield from of_step(step)

    def _words(self, turn: Turn, step: Step) -> Iterator[Event]:
        mark, text = step.mark, str(step.message.text)
        if mark.data is not None:
            discussion = step.discussion or (step.assignment and step.assignment.discussion)
            remarks = [remark for remark in discussion.remarks() if remark.text != self.silence] if discussion else []
            yield Verdict(step.agent, mark.data["approved"], mark.data["reason"], remarks)
        elif mark.team and not step.message.tool_calls and text != self.silence:
            yield Remark(step.agent, text)
        is_aside = bool(step.message.tool_calls) and self.speaks(step.agent, turn)
        if text.strip() and (mark.stop or is_aside):
            yield Text(step.agent, text, step.message.id or "")

    def _as_call(self, record: CallRecord) -> Call:
        action = self.actions.get(record.action)
        return record.as_call(with_result=bool(action and action.show_result))

    def _with_reply(self, events: list[Event], turn: Turn | None, waiting: Waiting = None) -> list[Event]:
        """A turn's events, and the reply that ends them. One that broke off has a reply only for its notices."""
        calls = [event for event in events if isinstance(event, Call)]
        verdicts = [event for event in events if isinstance(event, Verdict)]
        writes = [call for call in calls if call.action in self.actions and not self.actions[call.action].read_only]
        slips = slips_put_right(turn, self.thread_id) if turn else ()
        writes = [call for call in writes if call.id not in slips]
        if turn and (step := turn.reply) and not waiting:
            text, mark = str(step.message.text), step.mark
            data, said = json.loads(text) if mark.json else mark.data, self._up_to_date(mark.notices, writes)
            stop = mark.stop or "answered"
            return [*events, Reply(text, step.agent, stop, calls=calls, data=data, verdicts=verdicts, notices=said)]
        # The next turn's reply tells of the calls that its message found waiting.
        left = [call for call in writes if not waiting and (call.cause == "set_aside" or call.outcome == "expired")]
        said = notices([call for call in writes if call not in left], self.texts)
        if not (waiting or said):
            return events
        is_paused = waiting or left or any(call.outcome == "running" for call in writes)
        stop_reason: StopReason = "pending" if is_paused else "model_failed"
        reply = Reply("", (waiting or writes[-1]).agent, stop_reason, calls=calls, verdicts=verdicts, notices=said)
        if isinstance(waiting, Question):
            return [*events, waiting, replace(reply, question=waiting)]
        return [*events, waiting, replace(reply, pending=waiting)] if waiting else [*events, reply]

    def _up_to_date(self, stored: Sequence[str], writes: Sequence[Call]) -> list[str]:
        """The notices that were given, unless an outcome is now known, or the reply is too old to have any."""
        current = notices(writes, self.texts)
        in_doubt = [replace(call, outcome=doubt, cause=None) for call in writes for doubt in ("unknown", "running")]
        outdated = set(notices(in_doubt, self.texts)).intersection(stored).difference(current) if stored else set()
        if stored and not outdated:
            return list(stored)
        return list(dict.fromkeys([*(notice for notice in stored if notice not in outdated), *current]))


def _handoff(step: Step, call: ToolCall) -> Iterator[Handoff]:
    result = step.results.get(call["id"] or "")
    if result and (target := result_mark(result).to) and target != ROUTER:
        yield Handoff(
            COORDINATOR if step.agent == ROUTER else step.agent, target, str(call["args"].get("request") or "")
        )
