"""Squares the transcript with the ledger, after a new message, a fork or a crash has left them apart."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass

from langchain_core.messages import AIMessage, AnyMessage, HumanMessage, ToolCall, ToolMessage

from mentorgraph.errors import ApprovalPending
from mentorgraph.graph import prompts
from mentorgraph.graph.results import message_key, proposal, report
from mentorgraph.graph.run import Run
from mentorgraph.graph.state import digest, stamped, tool_result
from mentorgraph.graph.turn import Step, Turn, last_begun_turn, turn_ending_at
from mentorgraph.storage.records import CallRecord


def refuse_message_while_awaiting(pending: CallRecord | None) -> None:
    if pending and pending.approver_lists and not pending.has_lapsed:
        raise ApprovalPending(f"{pending.action} is waiting for a second person. Wait, or reject it to withdraw it.")


async def set_aside(run: Run, record: CallRecord) -> CallRecord:
    """End a call that the conversation has left behind."""
    if run.pending and run.pending.id == record.id:
        run.pending = None
    return await run.gate.save(record.abandoned())


@dataclass
class Settlement:
    """Works out the messages that the transcript lacks. With a new message waiting, they go in front of it."""

    run: Run
    messages: Sequence[AnyMessage]
    turn: Turn
    advance: Callable[[CallRecord], Awaitable[CallRecord]]

    async def messages_to_add(self) -> list[AnyMessage]:
        run, turn = self.run, self.turn
        records, run.unsettled = run.unsettled, []
        is_fresh = turn.message is not None and not turn.own_steps and not turn.open_steps
        is_new_message = is_fresh and run.decided is None and all(record.turn_id != turn.id for record in records)
        if is_new_message:
            refuse_message_while_awaiting(run.pending)
        last, following = last_begun_turn(self.messages, turn) if is_fresh else (turn, None)
        open_steps = last.open_steps if last else []

        added: list[AnyMessage] = []
        lost, in_open_step = [], []
        for record in records:
            step = self._step_of(record)
            if step and (result := step.results.get(record.tool_call_id)):
                added += await self._retell(record, step, result)
            elif step and any(step.message is open_step.message for open_step in open_steps):
                in_open_step.append(record)
            else:
                lost.append(record)
        if not is_new_message:
            lost = self._needed_now(lost, is_fresh)
        if not is_fresh and not all(record.is_finished for record in in_open_step):
            return added  # that call is still live, and the rest can wait for a later run
        if last and (is_fresh or lost):
            for open_step in reversed(open_steps):
                added += await self._close(last, open_step, before=following)
        for record in lost:
            added += await self._restore(record, added, before=turn.id if is_new_message else None)
        return added

    def _needed_now(self, lost: list[CallRecord], is_fresh: bool) -> list[CallRecord]:
        """In mid-turn, only what the turn goes on with. The rest would change its reply, so it awaits a new message."""
        turn = self.turn
        if any(record.id == self.run.decided or record.status == "approved" for record in lost):
            return [record for record in lost if record.status != "pending"]
        if turn.reply:
            return []
        return [r for r in lost if r.status in ("done", "unknown") or (is_fresh and r.turn_id == turn.id)]

    def _step_of(self, record: CallRecord) -> Step | None:
        turn = self.turn
        while True:
            for step in reversed(turn.steps):
                calls = step.message.tool_calls
                if message_key(step.message) == record.message_key and any(
                    c["id"] == record.tool_call_id for c in calls
                ):
                    return step
            if not turn.start:
                return None
            turn = turn_ending_at(self.messages, turn.start)

    async def _conclude(self, record: CallRecord) -> CallRecord:
        # A second person's approval waits for the host's next run. The requester's own counts only in its run.
        if record.status == "approved" and (record.approver_lists or record.id == self.run.decided):
            record = await self.advance(record)
        return record if record.is_finished else await set_aside(self.run, record)

    async def _retell(self, record: CallRecord, step: Step, stored: ToolMessage) -> list[AnyMessage]:
        """The transcript has a result, but the caller never got it, or an operator has settled it since."""
        result = report(self.run, await self._conclude(record), step.message)
        return [] if result.content == stored.content else [result.model_copy(update={"id": stored.id})]

    async def _close(self, turn: Turn, step: Step, before: str | None) -> list[AnyMessage]:
        run, results = self.run, list[AnyMessage]()
        for call in step.open_calls():
            if record := await run.io.storage(run.app.ledger.find, proposal(run, turn, step, call).id):
                results.append(report(run, await self._conclude(record), step.message, before=before))
            else:
                results.append(tool_result(step.message, call["id"] or "", prompts.NOT_RUN, ok=False, before=before))
        return results

    async def _restore(self, record: CallRecord, added: list[AnyMessage], before: str | None) -> list[AnyMessage]:
        """Put back a call that no checkpoint holds, with the user's message that led to it."""
        restored: list[AnyMessage] = []
        if record.user_message and all(message.id != record.turn_id for message in [*added, *self.messages]):
            restored.append(
                HumanMessage(record.user_message, id=record.turn_id, response_metadata=stamped(before=before))
            )
        call = ToolCall(name=record.action, args=record.given_args, id=record.tool_call_id, type="tool_call")
        marks = stamped(agent=record.agent, key=record.message_key, tries=0, before=before)
        asking = AIMessage("", id=digest(record.id, length=16), tool_calls=[call], response_metadata=marks)
        restored.append(asking)
        if before or record.is_finished:
            restored.append(report(self.run, await self._conclude(record), asking, before=before))
        return restored
