"""Where all that happens in one run goes: to its caller, its stream and the app's listeners."""

import asyncio
from collections.abc import Callable, Sequence
from typing import Literal

from mentorgraph.concurrency.drivers import Driver
from mentorgraph.errors import MentorError, RunFailed
from mentorgraph.events import Refusal
from mentorgraph.gate.policy import Policy
from mentorgraph.reply import Call, Event, Usage, Verdict, batched
from mentorgraph.storage.records import CallRecord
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

    def emit(self, event: Event) -> None:
        """It never blocks, and may be called from any thread."""
        if isinstance(event, Call):
            self.calls[event.id] = event
        elif isinstance(event, Verdict):
            self.verdicts.append(event)
        if self.stream:
            self.stream(event.within(self._thread_id, self._user, self.usage))
        if listener := self._policy.on_event:
            listener.put(event.within(self._thread_id, self._user, self.usage), self._loop)

    def announce(self, call: CallRecord) -> None:
        """Say how a call has ended, unless that has been said."""
        action = self._policy.catalog.actions.get(call.action)
        event = call.as_call(with_result=bool(action and action.show_result))
        if self.calls.get(call.id) != event:
            self.on_step("ended", call)
            self.emit(event)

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
