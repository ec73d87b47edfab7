"""Where all that happens in one run goes: to its caller, its stream and the app's listeners."""

import asyncio
from collections.abc import Callable, Sequence
from typing import Literal

from mentorgraph.concurrency.drivers import Driver
from mentorgraph.errors import MentorError, RunFailed
from mentorgraph.events import Refusal
from mentorgraph.gate.policy import Policy
from mentorgraph.reply import Call, Event, Usage, Verdict, batched
from mentorgraph.storage.records import NO_THREAD, CallRecord
from mentorgraph.user import User

Stage = Literal["screening", "stopped", "passed", "ended"]


class Sink:
    def __init__(self, policy: Policy, io: Driver, user: User | None, thread_id: str) -> None:
        self._policy, self._io, self._user, self._thread_id = policy, io, user, thread_id
        self._loop = asyncio.get_running_loop() if io.is_async else None
        self.stream: Callable[[Event], None] | None = None
        self.on_step: Callable[[Stage, CallRecord], None] = lambda stage, call: None
        """Hears of each step that a call takes through the gate."""
        self.calls: dict[str, Call] = {}
        self.verdicts: list[Verdict] = []
        self.usage = Usage()

    def emit(self, event: Event, *, is_heard: bool = False) -> None:
        """It never blocks, and may be called from any thread."""
        if isinstance(event, Call):
            self.calls[event.id] = event
        elif isinstance(event, Verdict):
            self.verdicts.append(event)
        if self.stream:
            self.stream(event.within(self._thread_id, self._user, self.usage))
        if (listener := self._policy.on_event) and not is_heard:
            listener.put(event.within(self._thread_id, self._user, self.usage), self._loop)

    def announce(self, call: CallRecord) -> None:
        """Say how a call has ended, unless that has been said."""
        if self.calls.get(call.id) != (event := self._as_event(call)):
            self.on_step("ended", call)
            self.emit(event, is_heard=call.is_heard)

    def announce_late(self, call: CallRecord) -> None:
        """Tell the app's listener of an outcome that no run was there to see."""
        if listener := self._policy.on_event:
            user = call.requester if call.is_orphan else self._user  # who may have been erased meanwhile
            listener.put(self._as_event(call).within(call.thread_id, user, Usage()), self._loop)

    def _as_event(self, call: CallRecord) -> Call:
        action = self._policy.catalog.actions.get(call.action)
        return call.as_call(with_result=bool(action and action.show_result))

    def refused(self, error: BaseException, user: User | None) -> None:
        """Tell the app's listener that this person was turned away. Their caller gets the error itself."""
        if (listener := self._policy.on_event) and isinstance(error, MentorError) and not isinstance(error, RunFailed):
            refusal = Refusal(type(error).__name__, str(error))
            listener.put(refusal.within(self._thread_id, user, Usage()), self._loop)

    def request_approvals(self, asked: Sequence[CallRecord]) -> None:
        """Send one notice for all the calls that need the same approvers."""
        groups: dict[str, list[CallRecord]] = {}
        for record in asked:
            if record.approver_lists:
                groups.setdefault(repr(record.approver_lists), []).append(record)
        for group in groups.values():
            if (listener := self._policy.on_approval_request) and (
                first := batched([record.as_confirmation() for record in group])
            ):
                listener.put(first.within(self._thread_id, self._user, self.usage), self._loop)

    async def flush(self) -> None:
        for listener in filter(None, [self._policy.on_event, self._policy.on_approval_request]):
            await listener.catch_up(self._io)


async def report_refusal(
    policy: Policy, io: Driver, error: MentorError, user: User | None, calls: Sequence[CallRecord]
) -> None:
    """For decisions on these calls that were turned away before any run began."""
    sink = Sink(policy, io, user, calls[0].thread_id if calls else NO_THREAD)
    sink.refused(error, user)
    await sink.flush()
