"""Squares the transcript with the ledger, after a new message, a fork or a crash has left them apart."""

from collections.abc import Sequence
from dataclasses import dataclass

from langchain_core.messages import AIMessage, AnyMessage, ToolCall

from mentorgraph.graph.proposals import proposals, result_message
from mentorgraph.graph.run import Run
from mentorgraph.llm import prompts
from mentorgraph.storage.ledger import in_batches
from mentorgraph.storage.records import CallRecord
from mentorgraph.transcript.marks import (
    Placement,
    ResultMark,
    StepMark,
    digest,
    message_key,
    metadata,
    placed,
    tool_result,
)
from mentorgraph.transcript.turn import Step, Turn, last_begun_turn, turn_ending_at


async def recover(run: Run, messages: Sequence[AnyMessage]) -> list[AnyMessage]:
    """The messages that the transcript lacks. With a new message waiting, they go in front of it."""
    turn, left_over, run.left_over = run.turn, [run.gate.records[record.id] for record in run.left_over], []
    open_calls = {(message_key(step.message), call["id"]) for step in turn.open_steps for call in step.open_calls()}
    if turn.own_steps and all((record.message_key, record.tool_call_id) in open_calls for record in left_over):
        return []  # the ordinary case: the turn goes on from where it paused
    return await _Recovery(run, messages, turn).messages_to_add(left_over)


@dataclass
class _Recovery:
    run: Run
    messages: Sequence[AnyMessage]
    turn: Turn

    async def messages_to_add(self, records: list[CallRecord]) -> list[AnyMessage]:
        gate, turn = self.run.gate, self.turn
        # A turn is fresh until an agent has moved in it.
        is_fresh = turn.message is not None and not turn.own_steps and not turn.open_steps
        is_new_message = is_fresh and not gate.decided and all(record.turn_id != turn.id for record in records)
        if is_new_message:
            gate.refuse_message_while_awaiting()
        last, following = last_begun_turn(self.messages, turn) if is_fresh else (turn, None)
        open_steps = last.open_steps if last else []

        added: list[AnyMessage] = []
        # The transcript has each call's result, or still awaits it, or has lost the call altogether.
        lost, in_open_step = list[CallRecord](), list[CallRecord]()
        for batch in in_batches(records):
            steps = self._steps_of(batch)
            for record in batch:
                step = steps.get(record.tool_call_id)
                if step and record.tool_call_id in step.results:
                    added += await self._retell(record, step)
                elif step and any(step.message is open_step.message for open_step in open_steps):
                    in_open_step.append(record)
                else:
                    lost.append(record)
        if not is_new_message:
            lost = self._needed_now(lost, is_fresh)
        if not is_fresh and not all(record.has_outcome for record in in_open_step):
            return added  # that call is still live, and the rest can wait for a later run
        if last and (is_fresh or lost):
            for open_step in reversed(open_steps):
                added += await self._close(last, open_step, before=following)
        # A batch that goes on comes last, as only the last message may await results.
        for batch in sorted(in_batches(lost), key=lambda batch: not all(record.has_outcome for record in batch)):
            added += await self._restore(batch, added, before=turn.id if is_new_message else None)
        return added

    def _needed_now(self, lost: list[CallRecord], is_fresh: bool) -> list[CallRecord]:
        """In mid-turn, only what the turn goes on with. The rest would change its reply, so it awaits a new message."""
        if going_on := {r.message_key for r in lost if r.id in self.run.gate.decided or r.status == "approved"}:
            return [record for record in lost if record.status != "pending" or record.message_key in going_on]
        if self.turn.reply:
            return []
        ran = ("done", "unknown", "running")
        return [record for record in lost if record.status in ran or (is_fresh and record.turn_id == self.turn.id)]

    def _steps_of(self, batch: list[CallRecord]) -> dict[str | None, Step]:
        """The steps that made a batch's calls, by each call's id. A restored batch may be spread over several."""
        turn, found = self.turn, dict[str | None, Step]()
        while True:
            for step in turn.steps:
                if message_key(step.message) == batch[0].message_key:
                    found = {**{call["id"]: step for call in step.message.tool_calls}, **found}
            if not turn.start or all(record.tool_call_id in found for record in batch):
                return found
            turn = turn_ending_at(self.messages, turn.start)

    async def _retell(self, record: CallRecord, step: Step) -> list[AnyMessage]:
        """The transcript has a result, but the caller never got it, or the outcome has changed since."""
        [record] = await self.run.gate.leave_behind([record], "")
        result, stored = result_message(self.run, record, step.message), step.results[record.tool_call_id]
        return [] if result.content == stored.content else [result.model_copy(update={"id": stored.id})]

    async def _close(self, turn: Turn, step: Step, before: str | None) -> list[AnyMessage]:
        """Results for the calls that a message was still waiting on. Each write among them goes on record."""
        run, actions = self.run, self.run.app.catalog.actions
        calls = proposals(run, turn, step, step.open_calls())
        writes = {name for name, action in actions.items() if step.agent and not action.read_only}
        kept = [c for c in calls if c.id in run.gate.records or (c.action in writes and c.index < run.app.limits.calls)]
        ended = {call.id: call for call in await run.gate.leave_behind(kept, self.turn.id)} if kept else {}
        return [
            result_message(run, ended[call.id], step.message, before=before)
            if call.id in ended
            else tool_result(step.message, call.tool_call_id, prompts.NOT_RUN, ResultMark(before=before), ok=False)
            for call in calls
        ]

    async def _restore(self, batch: list[CallRecord], added: list[AnyMessage], before: str | None) -> list[AnyMessage]:
        """Put back calls that no checkpoint holds, with the user's message that led to them."""
        first, restored = batch[0], list[AnyMessage]()
        if first.turn_id and all(message.id != first.turn_id for message in [*added, *self.messages]):
            said = await self.run.attachments.lost_message(first.turn_id, first.user_message)
            restored += [placed(said, Placement(before))] if said.content else []
        calls = [ToolCall(name=r.action, args=r.given_args, id=r.tool_call_id, type="tool_call") for r in batch]
        mark = metadata(StepMark(first.agent, key=first.message_key, tries=0, before=before))
        asking = AIMessage("", id=digest(first.id, length=16), tool_calls=calls, response_metadata=mark)
        if not (before or all(record.has_outcome for record in batch)):
            return [*restored, asking]
        ended = await self.run.gate.leave_behind(batch, self.turn.id)
        return [*restored, asking, *(result_message(self.run, record, asking, before=before) for record in ended)]
