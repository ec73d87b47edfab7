"""Runs a call that has passed the rules. A write is claimed first, and its true outcome always reaches the ledger."""

import atexit
import logging
import os
import threading
import time
from concurrent.futures import Future, wait
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, Protocol

from mentorgraph.catalog.arguments import Validated
from mentorgraph.catalog.calls import CallContext
from mentorgraph.catalog.entries import Action
from mentorgraph.catalog.results import Result, UnreadableResult
from mentorgraph.concurrency.background import background
from mentorgraph.concurrency.drivers import Job, deadline
from mentorgraph.errors import ActionError, StorageError
from mentorgraph.events import CallStarted, Progress
from mentorgraph.gate.host_code import Attempt, Host, OutOfTime
from mentorgraph.gate.sink import Sink
from mentorgraph.gate.transactions import refuse_open_transaction
from mentorgraph.storage.ledger import Ledger
from mentorgraph.storage.records import NO_THREAD, CallRecord

log = logging.getLogger("mentorgraph")

_CANCELLING_SECONDS = 1.0
_HEAD_START_SECONDS = 0.002
_RETRY_SECONDS = 1.0
_RETRY_FOR_SECONDS = 24 * 3600
_STORING_SECONDS = 3.0
_DATA_CHARS = 1_000_000
"""How much of a result is kept where a program or a screen gets it, and not only a model."""

_PROGRESS_CHARS = 1_000


class Tracer(Protocol):
    """Follows each call that runs."""

    async def start(self, action: Action, record: CallRecord) -> None: ...
    async def end(self, record: CallRecord, error: BaseException | None) -> None: ...


@dataclass
class Execution:
    """One call's run. `record` is what is known of it at any moment, even if that could not be stored."""

    host: Host
    sink: Sink
    tracer: Tracer | None
    action: Action
    record: CallRecord
    arguments: Validated
    job: Job[None] | None = None
    storing: Future[None] | None = None
    """Set if the outcome is to be stored after the run has gone on without it."""

    def __post_init__(self) -> None:
        self.seconds_left = deadline(self.host.seconds_for(self.action))
        context = CallContext(self.record.id, self.record.thread_id, self.action.name, self._on_progress)
        self._attempt = Attempt(self.action.body, self.arguments, context, self._present)
        self._is_cancelled = False

    async def start_early(self) -> None:
        """Begin a read before its turn. `run` then only waits for it."""
        await self._announce_start()
        begun: Future[None] = Future()
        self.job = self.host.start_aside(self._attempt, self.seconds_left(), begun)
        # Threads start in any order. With a head start, a read that has nothing to wait for ends before the next.
        if not self.action.body.is_async and await self.host.io.wait(Job(begun), self.seconds_left()):
            await self.host.io.wait(self.job, _HEAD_START_SECONDS)

    def cancel(self) -> None:
        """Give up a read that began early. Sync code cannot be stopped, but no more is heard of it."""
        self._is_cancelled = True
        self._attempt.withdraw()
        if self.job and self.job.cancel:
            self.job.cancel()

    async def run(self) -> None:
        error = None
        try:
            await (self._read() if self.action.read_only else self._write())
        except BaseException as raised:
            error = raised
            raise
        finally:
            await self.end_trace(error)

    async def end_trace(self, error: BaseException | None) -> None:
        if self.tracer:
            await self.tracer.end(self.record, error)

    async def _read(self) -> None:
        if self.job:
            result, error = await self.host.finish(self._attempt, self.job, self.seconds_left)
        else:
            await self._announce_start()
            result, error = await self.host.run(self._attempt, self.seconds_left())
        if isinstance(error, self.host.policy.pauses):
            raise error
        self.record = self._ended(result, error, may_have_written=False)

    async def _write(self) -> None:
        host, ledger, attempt = self.host, self.host.policy.ledger, self._attempt
        await refuse_open_transaction(host, self.action)
        self._heartbeat = heartbeat = ledger.leases.heartbeat(self.record.id)
        attempt.may_start = lambda: heartbeat.is_fresh and self.seconds_left() > 0

        def claim() -> None:
            [self.record] = ledger.save(host.lease, [replace(self.record, status="running")])

        try:
            await host.io.storage(claim)
            await self._announce_start()
            self.job = job = host.start(attempt, self.seconds_left())
            if not await host.io.wait(job, max(self.seconds_left(), 0)) and job.cancel:
                job.cancel()
                await host.io.wait(job, _CANCELLING_SECONDS)
        finally:
            if self.record.status == "running":
                await self._conclude()
            else:
                heartbeat.stop()

    async def _announce_start(self) -> None:
        call = self.record
        if self.tracer:
            await self.tracer.start(self.action, call)
        self.sink.emit(CallStarted(call.id, call.agent, call.action, call.args))
        self.seconds_left = deadline(self.host.seconds_for(self.action))  # the claim does not use the action's time

    def _on_progress(self, text: str, fraction: float | None) -> None:
        call = self.record
        if not (self._is_cancelled or call.id in self.sink.calls):
            self.sink.emit(Progress(call.id, call.agent, call.action, text[:_PROGRESS_CHARS], fraction))

    async def _conclude(self) -> None:
        """Store the outcome now if it is known, and otherwise as soon as it is."""
        is_overdue = self.seconds_left() <= 0
        if self.job and not self.job.future.done() and not (is_overdue and self._attempt.withdraw()):
            self.record = replace(self.record, cause="timeout" if is_overdue else None)
            return self._store_later()
        self.record = self._outcome()
        await self.host.io.storage(self._store_or_retry)

    def _store_or_retry(self) -> None:
        try:
            self.record = self._store(self.record)
        except StorageError:
            call = self.record
            log.error("Call %s of %s ended as %s, which cannot be stored yet.", call.id, call.action, call.status)
            self._store_later()
            raise

    def _store_later(self) -> None:
        def store() -> None:
            ended = self.record
            if self.job and ended.status == "running":
                while not wait([self.job.future], min(max(self.seconds_left(), _RETRY_SECONDS), 3600)).done:
                    if self.job.cancel and self.seconds_left() <= 0:
                        self.job.cancel()
                ended = self._outcome()
            seconds_left = deadline(_RETRY_FOR_SECONDS)
            while seconds_left() > 0 and not self.host.policy.ledger.database.is_closed:
                with suppress(StorageError):
                    stored = self._store(replace(ended, is_heard=True))
                    return self.sink.announce_late(stored) if self.record.status == "running" else None
                time.sleep(_RETRY_SECONDS)
            self._heartbeat.stop()
            log.error("Call %s of %s ended as %s, which could not be stored.", ended.id, ended.action, ended.status)

        self.sink.announce(self.record)  # what is known now, before anything later can be
        self.storing = storing = background.start(store)
        _late[storing] = self
        storing.add_done_callback(_late.pop)

    def _store(self, ended: CallRecord) -> CallRecord:
        """It overrides "unknown", and what an operator made of that, as only this worker saw how the write ended."""

        def with_outcome(current: CallRecord) -> CallRecord:
            if ended.status == "unknown" and current.status != "running":
                return current
            outcome = replace(current, status=ended.status, cause=ended.cause, finished_at=ended.finished_at)
            is_late = (self.record.status, self.record.cause) == ("running", "timeout")
            outcome = replace(outcome, ended_late=is_late, is_heard=ended.is_heard)
            if current.is_orphan:
                return outcome
            return replace(
                outcome, result=ended.result, result_is_json=ended.result_is_json, result_cut=ended.result_cut
            )

        stored = self.host.policy.ledger.amend(ended.id, with_outcome)
        self._heartbeat.stop()
        return stored or ended

    def _present(self, value: Any) -> Result:
        try:
            return self.action.body.present(value)
        except UnreadableResult as error:
            log.error("The result of %s cannot be shown to a model. %s", self.action.name, error)
            if self.action.read_only:
                raise
            return Result("Done. Its result cannot be shown.")

    def _outcome(self) -> CallRecord:
        attempt = self._attempt
        if attempt.withdraw():
            return self._ended(None, attempt.error or TimeoutError("It never started."), may_have_written=False)
        # An exit or a Ctrl-C inside a service's own closing code is known only to the job.
        error = attempt.error or (self.job.future.exception() if self.job else RuntimeError("It was interrupted."))
        return self._ended(attempt.value, error, may_have_written=True)

    def _ended(self, result: Result | None, error: BaseException | None, *, may_have_written: bool) -> CallRecord:
        record, action, limit = self.record, self.action, self.host.policy.limits.result_chars
        if error is None and result is not None:
            limit = max(limit, _DATA_CHARS) if action.show_result or record.thread_id == NO_THREAD else limit
            done = record.ended("done", result=result.text[:limit])
            cut = max(len(result.text) - limit, 0) + result.dropped
            return replace(done, result_is_json=result.is_json, result_cut=cut)
        if isinstance(error, ActionError):
            return record.ended("failed", "action_error", str(error)[:limit])
        if isinstance(error, self.host.policy.pauses):
            log.error("%s writes, so it may not call interrupt(): it would run again. Use a check.", action.name)
        elif not isinstance(error, UnreadableResult):
            log.error("%s did not end well (call %s).", action.name, record.id, exc_info=error)
        began_early = action.read_only and self.job  # such a read may have failed long before now
        is_overdue = isinstance(error, OutOfTime) or (self.seconds_left() <= 0 and not began_early)
        return record.ended("unknown" if may_have_written else "failed", "timeout" if is_overdue else "exception")


_late: dict[Future[None], Execution] = {}
"""The writes that have outlived their runs, and whose outcome is not stored yet."""


@atexit.register
def wait_for_late_writes(ledger: Ledger | None = None) -> None:
    """Before a database closes or the process ends, let each write use the time that it has left."""
    for storing, execution in list(_late.items()):
        if ledger not in (None, execution.host.policy.ledger):
            continue
        job, seconds = execution.job, min(max(execution.seconds_left(), 0), threading.TIMEOUT_MAX)
        if job and job.needs_this_thread():
            log.error("close() cannot wait for %s, which runs on this event loop. Use aclose().", execution.action.name)
        elif job is None or wait([job.future], seconds).done:
            wait([storing], _STORING_SECONDS)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_late.clear)
