"""A sync stream. The run has a thread of its own, so that the reader gets each event as it happens.

The host's sync code is sent back to the reader's thread, as under `send`: a service such as a SQLite connection may
work on no other.
"""

import contextvars
import gc
import sys
import threading
from collections.abc import Callable, Generator
from concurrent.futures import FIRST_COMPLETED, Future, wait
from dataclasses import dataclass
from queue import SimpleQueue
from typing import Any, TypeVar

from mentorgraph.concurrency.background import background, fulfil
from mentorgraph.concurrency.drivers import Abandoned, Driver, HostWork, Job, OnThread, complete

T = TypeVar("T")

_END = object()
_POLL_SECONDS = 0.5


@dataclass(frozen=True)
class _Errand:
    """Something for the reader's thread to do."""

    function: Callable[[], Any]
    future: Future[Any]


class Relay(Driver):
    def __init__(self) -> None:
        self._inbox: SimpleQueue[Any] = SimpleQueue()
        self._reader_has_left: Future[None] = Future()

    def stream(self, run: Callable[[], T]) -> Generator[Any, None, T]:
        """Begin the run, and yield what it `put`s. Closing the stream waits for a write that has been claimed."""
        ended = background.start(run)
        ended.add_done_callback(lambda _: self._inbox.put(_END))
        try:
            yield from self._serve()
        except BaseException:
            self._reader_has_left.set_result(None)
            if sys.is_finalizing():
                raise
            if _is_collecting_garbage():  # that can happen on any thread and inside any lock, so it must not wait
                background.start(lambda: list(self._serve()))
            else:
                list(self._serve())
            raise
        return ended.result()

    def put(self, item: object) -> None:
        self._inbox.put(item)

    def on_readers_thread(self, function: Callable[[], T]) -> T:
        """Call a function there, once the reader has taken all that came before."""
        return self._send(function).result()

    def start(self, work: HostWork[T], *, is_async: bool) -> Job[T]:
        if is_async:
            return super().start(work, is_async=True)
        return Job(self._send(lambda: complete(work(OnThread()))))

    async def keep_up(self) -> None:
        self.on_readers_thread(lambda: None)
        if self._reader_has_left.done():
            raise Abandoned

    async def wait_or_leave(self, job: Job[Any], seconds: float) -> bool:
        wait([job.future, self._reader_has_left], min(seconds, threading.TIMEOUT_MAX), FIRST_COMPLETED)
        if self._reader_has_left.done() and not job.future.done():
            raise Abandoned
        return job.future.done()

    def _send(self, function: Callable[[], T]) -> Future[T]:
        context = contextvars.copy_context()
        errand = _Errand(lambda: context.run(function), Future())
        self._inbox.put(errand)
        while not wait([errand.future], _POLL_SECONDS).done:
            # Python waits for LangGraph's threads as it exits, so they must not wait for a stream that was left open.
            if background.is_exiting() and errand.future.cancel():
                raise Abandoned
        return errand.future

    def _serve(self) -> Generator[Any, None, None]:
        while (item := self._inbox.get()) is not _END:
            if not isinstance(item, _Errand):
                yield item
            elif item.future.set_running_or_notify_cancel():
                fulfil(item.function, item.future)
                if isinstance(error := item.future.exception(), KeyboardInterrupt | SystemExit):
                    raise error


def _is_collecting_garbage() -> bool:
    """Python skips a collection that is asked for while another is under way."""
    before = gc.get_stats()
    gc.collect(0)
    return gc.get_stats() == before
