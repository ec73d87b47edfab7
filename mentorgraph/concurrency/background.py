"""The process's helper threads and event loops."""

import asyncio
import contextvars
import logging
import os
import sys
import threading
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from queue import SimpleQueue
from typing import Any, TypeVar

log = logging.getLogger("mentorgraph")

T = TypeVar("T")

_IDLE_THREADS = 32


class Background:
    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self.storage = ThreadPoolExecutor(16, "mentorgraph-storage")
        self._idle: list[SimpleQueue[tuple[Callable[[], Any], Future[Any]]]] = []
        self._loops: list[asyncio.AbstractEventLoop] = []
        self._lock = threading.Lock()

    def start(self, function: Callable[[], T]) -> Future[T]:
        """Run a function at once on a thread of its own, in the caller's context.

        There is no queue, so work that hangs delays no other. The threads are daemons, so it cannot keep the process.
        """
        try:
            inbox = self._idle.pop()
        except IndexError:
            inbox = SimpleQueue()
            threading.Thread(target=self._serve, args=(inbox,), name="mentorgraph-worker", daemon=True).start()
        future: Future[T] = Future()
        context = contextvars.copy_context()
        inbox.put((lambda: context.run(_as_one_request, function), future))
        return future

    def is_exiting(self) -> bool:
        """Python's thread pools are the first to hear that the process is ending, and then refuse new work."""
        try:
            self.storage.submit(lambda: None)
        except RuntimeError:
            return True
        return False

    def _serve(self, inbox: SimpleQueue[tuple[Callable[[], Any], Future[Any]]]) -> None:
        while True:
            fulfil(*inbox.get())
            if len(self._idle) >= _IDLE_THREADS:
                return
            self._idle.append(inbox)

    @property
    def loop(self) -> asyncio.AbstractEventLoop:
        """One loop for good, as async clients keep connections that belong to the loop that opened them.

        Code on that loop that itself makes a sync call is blocking it, and so gets the next.
        """
        with self._lock:
            try:
                depth = self._loops.index(asyncio.get_running_loop()) + 1
            except (RuntimeError, ValueError):
                depth = 0
            if depth == len(self._loops):
                self._loops.append(loop := asyncio.new_event_loop())
                threading.Thread(target=_keep_running, args=(loop,), name="mentorgraph-loop", daemon=True).start()
            return self._loops[depth]


def _as_one_request(function: Callable[[], T]) -> T:
    """Django keeps a connection for each thread, and drops a broken or old one only around a request of its own."""
    _close_old_django_connections()
    try:
        return function()
    finally:
        _close_old_django_connections()


def _close_old_django_connections() -> None:
    try:
        if "django.db" in sys.modules and sys.modules["django.conf"].settings.configured:
            sys.modules["django.db"].close_old_connections()
    except Exception:
        log.exception("Django's old connections could not be closed.")


def fulfil(function: Callable[[], T], future: Future[T]) -> None:
    try:
        future.set_result(function())
    except BaseException as error:
        future.set_exception(error)


def _keep_running(loop: asyncio.AbstractEventLoop) -> None:
    while True:
        try:
            loop.run_forever()
        except (SystemExit, KeyboardInterrupt):  # asyncio stops the whole loop when any one task raises these
            log.exception("A task on the library's event loop tried to end the process.")


background = Background()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=background.reset)
