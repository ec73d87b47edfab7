"""The one path that every call of an action takes: `propose` it, `decide` on it, `resume` it."""

import logging
import math
import time
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Protocol

from mentorgraph.catalog.arguments import Validated
from mentorgraph.catalog.calls import CallContext
from mentorgraph.catalog.entries import Action
from mentorgraph.drivers import Driver, Job
from mentorgraph.errors import ApprovalPending, LimitReached, ThreadBusy
from mentorgraph.events import CallStarted, Progress
from mentorgraph.gate import decisions
from mentorgraph.gate.execution import Execution, refuse_open_transaction
from mentorgraph.gate.host_code import Host
from mentorgraph.gate.policy import Policy
from mentorgraph.gate.repeats import blocks_repeats
from mentorgraph.gate.screening import Screened, Screening
from mentorgraph.gate.sink import Sink
from mentorgraph.storage.records import NO_THREAD, CallRecord
from mentorgraph.storage.trail import Decided
from mentorgraph.storage.usage import admit_message
from mentorgraph.text import storable
from mentorgraph.user import User, person

log = logging.getLogger("mentorgraph")

_TITLE_CHARS = 80
_PROGRESS_CHARS = 1_000


class Tracer(Protocol):
    """Follows each call that runs."""

    async def start(self, action: Action, record: CallRecord) -> None: ...
    async def end(self, record: CallRecord, error: BaseException | None) -> None: ...


class Gate:
    """The gate as one run sees it. `user` is the requester. On a thread, it holds that from `open` to `close`."""

    def __init__(self, policy: Policy, io: Driver, user: User | None, thread_id: str = NO_THREAD) -> None:
        self.policy, self.io, self.user, self.thread_id = policy, io, user, thread_id
        self.lease = policy.ledger.lease(thread_id) if thread_id != NO_THREAD else None
        self.host, self.sink = Host(policy, io, user, self.lease), Sink(policy, io, user, thread_id)
        self.texts = policy.texts(user)
        self.tracer: Tracer | None = None
        self.records: dict[str, CallRecord] = {}
        """Each call that this run has met, as it now stands."""
        self.decided: set[str] = set()
        """The calls that were decided in this run."""
        self.execution: Execution | None = None
        self._turn: dict[str, None] = {}  # the ids of the calls that count as this turn's, in order
        self._loaded = ("", "")
        self._newly_asked: set[str] = set()
        self._clock_offset: float | None = None
        self._screening = Screening(self.host, self.texts, self.now)

    async def open(self, title: str = "") -> list[CallRecord]:
        """Take the thread, and give the calls of earlier runs whose outcome no transcript is known to hold.

        Raises:
            AccessDenied: The thread is someone else's.
            ThreadBusy: Another run holds it.
        """
        assert self.lease
        left = await self.io.storage(self.policy.ledger.begin, self.lease, person(self.user), title[:_TITLE_CHARS])
        self.records = {record.id: record for record in left}
        self._clock_offset = self.lease.now() - time.monotonic()
        return left

    async def close(self, reported: Iterable[str] = (), *, unused: bool = False) -> None:
        """Free the thread, and notify the approvers. `reported` names the calls that a stored transcript now holds."""
        told = [record for id in reported if (record := self.records[id]).version and record.status != "running"]
        try:
            await self.io.storage(self.policy.ledger.end, self.lease, told, (self.user, self.sink.usage), unused=unused)
        except Exception:
            log.exception("Could not free thread %r. Its lease will lapse.", self.thread_id)
        asked, self._newly_asked = [record for record in self.pending if record.id in self._newly_asked], set()
        self.sink.request_approvals(asked)

    async def count_message(self) -> None:
        """Count a new message against its sender's budgets.

        Raises:
            LimitReached: One of them is used up.
        """
        limits, database = self.policy.limits, self.policy.ledger.database
        budgets = {"messages_per_minute": limits.user_messages_per_minute, "tokens_per_day": limits.user_tokens_per_day}
        if any(budgets.values()) and (
            seconds := await self.io.storage(lambda: admit_message(database.run, person(self.user), **budgets))
        ):
            raise LimitReached(f"That is more than one person may use. Try again in {math.ceil(seconds)} s.", seconds)

    async def wait_for_write(self) -> None:
        """Wait until a write that has outlived this run has its outcome stored, or is overdue."""
        if self.execution and self.execution.storing:
            await self.io.wait(Job(self.execution.storing), self.host.seconds_for(self.execution.action))

    def now(self) -> float:
        """The database's clock, as the workers' own may disagree."""
        assert self._clock_offset is not None
        return self._clock_offset + time.monotonic()

    @property
    def pending(self) -> list[CallRecord]:
        """The calls that wait for a person, in order. They are all of one batch."""
        return sorted((r for r in self.records.values() if r.status == "pending"), key=lambda record: record.index)

    async def propose(self, calls: Sequence[CallRecord], later: Sequence[CallRecord] = ()) -> list[CallRecord]:
        """Take the calls of one batch through the gate in order, up to the first that needs a team or a person.

        A call that the ledger already has carries on from where it stands, so nothing runs twice.
        Gives the calls that were reached: all with an outcome, but for the last if it waits.
        The batch's `later` calls may be put to a person along with that one, and do not run.
        """
        await self._load([*calls, *later])
        calls, reached = [self.records.get(call.id, call) for call in calls], list[CallRecord]()
        for position, call in enumerate(calls):
            await self.io.keep_up()
            # What a waiting call shows may have been changed by the calls before it.
            if not call.has_outcome and (call.status != "pending" or reached or call.has_expired(self.now())):
                screened, arguments = await self._screen(call)
                if arguments:
                    screened = await self._run(screened, arguments)
                elif screened.status == "pending" and screened is not call:
                    rest = [self.records.get(other.id, other) for other in [*calls[position + 1 :], *later]]
                    screened = await self._ask([screened, *await self._ask_early(screened, rest)])
                elif screened is not call:
                    [screened] = await self.save([screened])
                call = screened
            elif not call.version and call.id not in self.records:  # its proposer could not even read it
                [call] = await self.save([call])
            reached.append(call)
            if not call.has_outcome:
                break
            self.announce(call)
        return reached

    async def resume(self, call: CallRecord, later: Sequence[CallRecord] = ()) -> CallRecord:
        """Carry on with one call, after a decision or a review."""
        [call] = await self.propose([call], later)
        return call

    async def decide(
        self, decided: Sequence[decisions.Decision], *, requester_is_gone: bool = False
    ) -> list[CallRecord]:
        """Store all of the decisions, or none. Nothing runs yet.

        Raises:
            StaleConfirmation: One is late, repeated or unknown.
            AccessDenied: One is not that person's to make.
            InvalidInput: An edit or a reason does not fit.
        """
        if self.lease is None:
            ids = [decision.confirmation_id for decision in decided]
            self.records.update({r.id: r for r in await self.io.storage(self.policy.ledger.find_confirmations, ids)})
        if waiting := self.pending:
            await self._load(waiting)
        changed = decisions.apply_all(decided, list(self.records.values()), self.policy, self.now() if waiting else 0)
        if requester_is_gone:
            changed = [record if record.has_outcome else record.ended("refused", "roles") for record in changed]
        for action in {r.action for r in changed if r.status == "approved"} & self.policy.catalog.actions.keys():
            await refuse_open_transaction(self.host, self.policy.catalog.actions[action])
        known = {**self.records, **{record.id: record for record in changed}}
        batch = [record for record in known.values() if record.message_key == changed[0].message_key]
        rounds = [n.round for r in batch for n in self.records[r.id].trail if isinstance(n, Decided)]
        try:
            changed = await self.save([self._stamp(r, batch, max(rounds, default=0) + 1) for r in changed])
        except ThreadBusy:
            if self.lease:
                raise
            raise decisions.stale() from None  # with no thread to hold, the first decision to be stored wins
        self.decided.update(record.id for record in changed)
        return changed

    def refuse_message_while_awaiting(self) -> None:
        for first in self.pending[:1]:
            if first.approver_lists and not first.has_expired(self.now()):
                raise ApprovalPending(
                    f"{first.action} is waiting for a second person. Wait, or reject it to withdraw it."
                )

    async def leave_behind(self, calls: Sequence[CallRecord], turn_id: str) -> list[CallRecord]:
        """End the calls of a batch that the conversation has moved past. `turn_id` is the turn that hears of them.

        A second person's approval still takes effect. The requester's own counts only in the run that it came with.
        """
        await self._load(calls)
        ended = [self.records.get(call.id, call) for call in calls]
        for position, call in enumerate(ended):
            if call.status == "approved" and (call.approver_lists or call.id in self.decided):
                ended[position] = call = await self.resume(call)
            if not call.has_outcome:
                break
        await self.save([self._set_aside(c) for c in ended if not c.has_outcome or c.id not in self.records])
        ended = [self.records[call.id] for call in ended]
        for call in ended:
            self.announce(call)
            if turn_id and turn_id != call.turn_id and blocks_repeats(call):
                await self.io.storage(self.policy.ledger.count_in_turn, call.id, turn_id)
        self._loaded = ("", "")
        return ended

    def announce(self, call: CallRecord) -> None:
        """Tell the run's caller how a call has ended, unless they know."""
        action = self.policy.catalog.actions.get(call.action)
        event = call.as_call(with_result=bool(action and action.show_result))
        if self.sink.calls.get(call.id) != event:
            self.sink.emit(event)

    async def save(self, calls: Sequence[CallRecord]) -> list[CallRecord]:
        stored = await self.io.storage(self.policy.ledger.save, self.lease, calls) if calls else []
        self.records.update({record.id: record for record in stored})
        return stored

    async def _load(self, calls: Sequence[CallRecord]) -> None:
        if self._loaded != (batch := (calls[0].turn_id, calls[0].message_key)):
            stored = await self.io.storage(self.policy.ledger.around, calls)
            self.records.update({record.id: record for record in stored})
            self._turn = dict.fromkeys(record.id for record in stored)
            self._loaded = batch
        if self._clock_offset is None:
            self._clock_offset = await self.io.storage(self.policy.ledger.database.time) - time.monotonic()

    async def _screen(self, call: CallRecord) -> Screened:
        catalog = self.policy.catalog
        others = [
            record
            for record in self.records.values()
            if record.version and record.has_outcome and (record.id in self._turn or record.status == "running")
            if not (record.status == "done" and getattr(catalog.actions.get(record.action), "read_only", False))
        ]
        others.sort(key=lambda record: record.finished_at or 0)
        self._turn[call.id] = None
        return await self._screening.screen(call, others, self._setbacks_before(call))

    async def _ask_early(self, first: CallRecord, later: Sequence[CallRecord]) -> list[CallRecord]:
        """Those of a batch's later calls that can be put to a person along with its first.

        Any other waits for its turn, as its check may pass only once the calls before it have run.
        """
        asked = [first]
        for call in later:
            is_overtaken = call.status == "approved" and call.setbacks_seen < self._setbacks_before(call)
            if call.status == "proposed" or is_overtaken:
                screened, _ = await self._screen(call)
                if screened.status == "pending" and not self._screening.is_among(screened, asked):
                    asked.append(screened)
        return asked[1:]

    async def _ask(self, calls: Sequence[CallRecord]) -> CallRecord:
        """One batch waits at a time, so any other is set aside."""
        others = [self._set_aside(r) for r in self.pending if r.message_key != calls[0].message_key]
        first, *_ = await self.save([*calls, *others])
        self._newly_asked.update(call.id for call in calls)
        return first

    async def _run(self, call: CallRecord, arguments: Validated) -> CallRecord:
        action, tracer = self.policy.catalog.agents[call.agent].actions[call.action], self.tracer

        def on_progress(text: str, fraction: float | None) -> None:
            if call.id not in self.sink.calls:
                self.sink.emit(Progress(call.id, call.agent, call.action, storable(text[:_PROGRESS_CHARS]), fraction))

        async def on_start(started: CallRecord) -> None:
            if tracer:
                await tracer.start(action, started)
            self.sink.emit(CallStarted(call.id, call.agent, call.action, call.args))

        context = CallContext(call.id, call.thread_id, call.action, on_progress)
        execution = self.execution = Execution(self.host, action, call, arguments, context)
        error: BaseException | None = None
        try:
            await (execution.read(on_start) if action.read_only else execution.write(on_start))
        except BaseException as raised:
            error = raised
            raise
        finally:
            if (call := execution.record).has_outcome:
                self.records[call.id] = call
                self.announce(call)
            if tracer:
                await tracer.end(call, error)
        return (await self.save([call]))[0] if action.read_only and call.version else call

    def _setbacks_before(self, call: CallRecord) -> int:
        return _setbacks_before(call, self.records.values())

    def _set_aside(self, call: CallRecord) -> CallRecord:
        if call.has_outcome:
            return call
        return call.ended("expired") if call.has_expired(self.now()) else call.ended("rejected", "set_aside")

    def _stamp(self, call: CallRecord, batch: Sequence[CallRecord], round: int) -> CallRecord:
        """Note beside a decision what else was known as it was made."""
        *earlier, note = call.trail
        assert isinstance(note, Decided)
        roles = None if person(note.by) == person(self.user) else sorted(self.user.roles if self.user else ())
        trail = [*earlier, replace(note, requester_roles=roles, round=round if len(batch) > 1 else 0)]
        return replace(call, trail=trail, setbacks_seen=_setbacks_before(call, batch))


def _setbacks_before(call: CallRecord, records: Iterable[CallRecord]) -> int:
    """How many calls were shown in front of this one, and did not end as "done". It may have depended on them."""
    shown = (r for r in records if r.confirmation_id and r.message_key == call.message_key and r.index < call.index)
    return sum(record.has_outcome and record.status != "done" for record in shown)
