"""Starts neighbouring reads before their turn, so that they wait at the same time. They still end in order."""

import logging
from collections.abc import Awaitable, Callable, Sequence
from itertools import takewhile

from mentorgraph.catalog.entries import Action
from mentorgraph.catalog.sharing import Need, survey
from mentorgraph.gate.execution import Execution
from mentorgraph.gate.host_code import Host
from mentorgraph.gate.screening import Screened
from mentorgraph.storage.records import CallRecord

log = logging.getLogger("mentorgraph")


class Overlap:
    """The reads of one batch that are ahead of the gate. It takes each out of `screened` and `started` in its turn."""

    def __init__(
        self, host: Host, screen: Callable[[CallRecord], Awaitable[Screened]], prepare: Callable[[Screened], Execution]
    ) -> None:
        self._host, self._screen, self._prepare = host, screen, prepare
        self._needs: dict[tuple[str, str], Need] = {}
        self.screened: dict[str, Screened] = {}
        self.started: dict[str, Execution] = {}

    async def look_ahead(self, calls: Sequence[CallRecord]) -> None:
        """`calls` begin with the one whose turn it is. Nothing starts past a write, or a call that needs a person."""
        nearby = calls[: self._host.policy.limits.reads_at_once]
        reads = [call for call in takewhile(self._is_new_read, nearby) if not call.has_outcome]
        if len(reads) < 2:
            self._needs.clear()  # a write may change what the reads after it can reach
            return
        reads = list(takewhile(lambda call: self._need(call) < Need.TO_BE_ALONE, reads))
        if not any(map(self._may_start_early, reads[1:])):
            return
        for call in reads:
            if call.id not in self.screened:
                self.screened[call.id] = screened = await self._screen(call)
                if screened.arguments and self._may_start_early(call):
                    self.started[call.id] = execution = self._prepare(screened)
                    await execution.start_early()
            if self.screened[call.id].record.status in ("pending", "reviewing"):
                return

    async def drop(self) -> None:
        """Give up the reads whose turn will not come in this run."""
        started, self.started, self.screened = list(self.started.values()), {}, {}
        self._needs.clear()
        for execution in started:
            execution.cancel()
        for execution in started:
            await execution.end_trace(Dropped())

    def _action(self, call: CallRecord) -> Action | None:
        return self._host.policy.catalog.action_of(call.agent, call.action)

    def _is_new_read(self, call: CallRecord) -> bool:
        action = self._action(call)
        is_plain = action and action.read_only and not (action.requires_confirmation or action.reviewed_by)
        return bool(is_plain) and not call.version

    def _may_start_early(self, call: CallRecord) -> bool:
        """Only a sync caller's sync code has a thread to lose. All other code has left the caller's already."""
        action = self._action(call)
        has_thread = not (self._host.io.is_async or (action and action.body.is_async))
        return self._need(call) < (Need.ITS_THREAD if has_thread else Need.ITS_TURN)

    def _need(self, call: CallRecord) -> Need:
        action, key = self._action(call), (call.agent, call.action)
        assert action
        if action.overlap is not None:
            return Need.NOTHING if action.overlap else Need.TO_BE_ALONE
        if key not in self._needs:
            self._needs[key], culprit = survey(action.body.uses, self._host.user)
            if culprit:
                log.debug("%s uses %s, so it needs: %s.", action.name, culprit, self._needs[key].name.lower())
        return self._needs[key]


class Dropped(Exception):
    """Tells a tracer that a read was given up, as its run ended or paused before its turn."""
