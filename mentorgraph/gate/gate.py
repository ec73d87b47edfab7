"""The one path that every call of an action takes: `propose` it, `decide` on it, `resume` it."""

from collections.abc import Sequence

from mentorgraph.concurrency.drivers import Driver, Job
from mentorgraph.errors import ApprovalPending, InvalidInput, ThreadBusy
from mentorgraph.gate import decisions
from mentorgraph.gate.decisions import Decision, setbacks_before
from mentorgraph.gate.execution import Execution, Tracer
from mentorgraph.gate.hold import Hold
from mentorgraph.gate.host_code import Host
from mentorgraph.gate.overlap import Overlap
from mentorgraph.gate.policy import Policy
from mentorgraph.gate.repeats import blocks_repeats
from mentorgraph.gate.screening import Screened, Screening
from mentorgraph.gate.transactions import refuse_open_transaction
from mentorgraph.storage.records import NO_THREAD, CallRecord
from mentorgraph.user import User


class Gate(Hold):
    """The gate as one run sees it."""

    def __init__(self, policy: Policy, io: Driver, user: User | None, thread_id: str = NO_THREAD) -> None:
        super().__init__(policy, io, user, thread_id)
        self.host, self.texts = Host(policy, io, user, self.lease), policy.texts(user)
        self.tracer: Tracer | None = None
        self.decided: set[str] = set()
        """The calls that were decided in this run."""
        self._screening = Screening(self.host, self.texts, self.now)
        self._overlap = Overlap(self.host, self._screen, self._prepare)
        self._execution: Execution | None = None

    async def propose(self, calls: Sequence[CallRecord], later: Sequence[CallRecord] = ()) -> list[CallRecord]:
        """Take the calls of one batch through the gate in order, up to the first that needs a team or a person.

        A call that the ledger already has carries on from where it stands, so nothing runs twice.
        Gives the calls that were reached: all with an outcome, but for the last if it waits.
        The batch's `later` calls may be put to a person along with that one, and do not run.
        """
        batch = await self.load([*calls, *later])
        try:
            return await self._take_in_order(batch, len(calls))
        finally:
            await self._overlap.drop()

    async def _take_in_order(self, batch: Sequence[CallRecord], count: int) -> list[CallRecord]:
        reached: list[CallRecord] = []
        for position, call in enumerate(batch[:count]):
            await self.keep_up()
            if call.has_outcome and call.id not in self.records:  # its proposer could not even read its arguments
                [call] = await self.save([call])
            # A waiting call is judged again only if it has expired, or the calls before it may have changed things.
            is_still_waiting = call.status == "pending" and not reached and not call.has_expired(self.now())
            if not (call.has_outcome or is_still_waiting):
                await self._overlap.look_ahead(batch[position:count])
                call = await self._advance(call, batch[position + 1 :])
            reached.append(call)
            if not call.has_outcome:
                break
            self.sink.announce(call)
        return reached

    async def decide(self, decided: Sequence[Decision]) -> list[CallRecord]:
        """Store all of the decisions, or none. Nothing runs yet. It raises what `judge` does."""
        [changed] = await decide_together([(self, await self.judge(decided))])
        return changed

    async def judge(self, decided: Sequence[Decision], *, requester_is_gone: bool = False) -> list[CallRecord]:
        """The calls as these decisions would leave them. Nothing is stored.

        Raises:
            StaleConfirmation: One is late, repeated or unknown.
            AccessDenied: One is not that person's to make.
            InvalidInput: An edit or a reason does not fit.
        """
        ids = [decision.confirmation_id for decision in decided]
        waiting = self.pending if self.lease else await self.io.storage(self.policy.ledger.find_confirmations, ids)
        if waiting:
            await self.load(waiting)
        known = list(self.records.values())
        changed = decisions.apply_all(decided, known, self.policy, self.now() if known else 0)
        changed = decisions.with_circumstances(changed, known, self.user)
        if requester_is_gone:
            changed = [record if record.has_outcome else record.ended("refused", "roles") for record in changed]
        for name in {record.action for record in changed if record.status == "approved"}:
            await refuse_open_transaction(self.host, self.policy.catalog.actions.get(name))
        return changed

    async def try_edits(self, edits: Sequence[Decision], waiting: Sequence[CallRecord]) -> None:
        """Ask the checks before a form's edits are stored, so that a typing mistake does not end a call.

        Raises:
            InvalidInput: A check turns an edit down. Its call is still pending.
        """
        if edits:
            await self.load(waiting)
            for edited in decisions.apply_all(edits, waiting, self.policy, self.now()):
                if (reason := await self._screening.objection_to(edited)) is not None:
                    raise InvalidInput(reason)

    async def resume(self, call: CallRecord, later: Sequence[CallRecord] = ()) -> CallRecord:
        """Carry on with one call, after a decision or a review."""
        [call] = await self.propose([call], later)
        return call

    async def leave_behind(self, calls: Sequence[CallRecord], turn_id: str) -> list[CallRecord]:
        """End the calls of a batch that the conversation has moved past. `turn_id` is the turn that hears of them.

        A second person's approval still takes effect. The requester's own counts only in the run that it came with.
        """
        calls = await self.load(calls)
        for position, call in enumerate(calls):
            if call.status == "approved" and (call.approver_lists or call.id in self.decided):
                calls[position] = call = await self.resume(call)
            if not call.has_outcome:
                break
        await self.save([c.set_aside(self.now()) for c in calls if not c.has_outcome or c.id not in self.records])
        ended, self._loaded = [self.records[call.id] for call in calls], None
        for call in ended:
            self.sink.announce(call)
            if turn_id and turn_id != call.turn_id and blocks_repeats(call):
                await self.io.storage(self.policy.ledger.count_in_turn, call.id, turn_id)
        return ended

    def refuse_message_while_awaiting(self) -> None:
        """A new message would set aside what a second person may be looking at."""
        first = next(iter(self.pending), None)
        if first and first.approver_lists and not first.has_expired(self.now()):
            raise ApprovalPending(f"{first.action} is waiting for a second person. Wait, or reject it to withdraw it.")

    async def wait_for_write(self) -> None:
        """Wait until a write that has outlived this run has its outcome stored, or is overdue."""
        if self._execution and self._execution.storing:
            await self.io.wait(Job(self._execution.storing), max(self._execution.seconds_left(), 0))

    async def _advance(self, call: CallRecord, later: Sequence[CallRecord]) -> CallRecord:
        found = self._overlap.screened.pop(call.id, None) or await self._screen(call)
        if found.arguments:
            started = self._overlap.started.pop(call.id, None)
            return await self._run(started or self._prepare(found))
        if (screened := found.record) is call:
            return call
        changes = [screened]
        if screened.status == "pending":
            changes += await self._asked_early(screened, later)
            # One batch waits at a time.
            changes += [other.set_aside(self.now()) for other in self.pending if other.message_key != call.message_key]
        return (await self.save(changes))[0]

    async def _screen(self, call: CallRecord) -> Screened:
        self.sink.on_step("screening", call)
        found = await self._screening.screen(call, self._earlier_calls(), setbacks_before(call, self.records.values()))
        self.sink.on_step("passed" if found.arguments else "stopped", found.record)
        return found

    async def _asked_early(self, first: CallRecord, later: Sequence[CallRecord]) -> list[CallRecord]:
        """Those of a batch's later calls that can be put to a person along with its first.

        That takes in those that were asked for before, and must be again. Any other waits for its turn, as its check
        may pass only once the calls before it have run.
        """
        shown, asked = [first], []
        for call in later:
            if call.status not in ("proposed", "pending", "approved"):
                continue
            screened, _ = await self._screen(call)
            needs_asking = screened.status == "pending" and screened.confirmation_id != call.confirmation_id
            if needs_asking and not self._screening.is_among(screened, shown):
                asked.append(screened)
            if screened.confirmation_id:
                shown.append(screened)
        return asked

    def _prepare(self, passed: Screened) -> Execution:
        call, arguments = passed
        assert arguments
        action = self.policy.catalog.agents[call.agent].actions[call.action]
        return Execution(self.host, self.sink, self.tracer, action, call, arguments)

    async def _run(self, execution: Execution) -> CallRecord:
        self._execution = execution
        try:
            await execution.run()
        finally:
            if (call := execution.record).has_outcome:
                self.records[call.id] = call
                self._in_turn.add(call.id)
                self.sink.announce(call)
        return (await self.save([call]))[0] if execution.action.read_only and call.version else call


async def decide_together(judged: Sequence[tuple[Gate, list[CallRecord]]]) -> list[list[CallRecord]]:
    """Store what each of the gates has judged, in one transaction.

    Raises:
        StaleConfirmation: Someone else has decided one of the calls meanwhile.
    """
    first, changes = judged[0][0], [record for _, records in judged for record in records]

    def store() -> list[list[CallRecord]]:
        stored = iter(first.policy.ledger.save(first.lease, changes))
        return [gate.note([next(stored) for _ in records]) for gate, records in judged]

    try:
        decided = await first.io.storage(store)
    except ThreadBusy:
        if all(gate.lease for gate, _ in judged):
            raise
        raise decisions.stale() from None  # with no thread to hold, the first decision to be stored wins
    for gate, records in judged:
        gate.decided.update(record.id for record in records)
    return decided
