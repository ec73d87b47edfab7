"""Hands events to the app's own functions, in such a way that these can neither slow a run nor fail it."""

import asyncio
import atexit
import contextvars
import logging
import os
import threading
import weakref
from collections import deque
from collections.abc import Awaitable, Callable
from concurrent.futures import Future, wait
from typing import Any

from langchain_core.runnables.config import var_child_runnable_config

from mentorgraph.concurrency.background import background
from mentorgraph.concurrency.drivers import Driver, Job, deadline, start_task
from mentorgraph.reply import Event

log = logging.getLogger("mentorgraph")

_GRACE_SECONDS = 0.1
_CLOSING_SECONDS = 10.0
_MAX_WAITING = 100_000

Loop = asyncio.AbstractEventLoop


class Listener:
    """Calls one function with each event, in order, from a thread that runs only while there are some."""

    def __init__(self, function: Callable[[Any], object], name: str, seconds: float) -> None:
        self._function, self._name, self._seconds = function, name, seconds
        self.reset()
        _listeners.add(self)

    def reset(self) -> None:
        self._waiting: deque[tuple[Event, Loop | None, contextvars.Context]] = deque()
        self._lock = threading.Lock()
        self._delivery: Future[None] | None = None
        self._is_slow = False

    def put(self, event: Event, loop: Loop | None) -> None:
        """An async function runs on `loop`, the run's own, to which the app's clients may be bound."""
        context = contextvars.copy_context()
        # Otherwise a model that the function calls would count as the run's own, and speak into the user's stream.
        context.run(var_child_runnable_config.set, None)
        with self._lock:
            if len(self._waiting) >= _MAX_WAITING:
                log.error("%s is %d events behind, so a %s is dropped.", self._name, _MAX_WAITING, type(event).__name__)
                return
            self._waiting.append((event, loop, context))
            self._delivery = self._delivery or background.start(self._deliver_all)

    async def catch_up(self, io: Driver) -> None:
        """Give a quick function the moment that it needs to hear of a run before the run's caller does."""
        if (delivery := self._delivery) and not self._is_slow:
            self._is_slow = not await io.wait(Job(delivery), _GRACE_SECONDS)

    def drain(self) -> None:
        if (delivery := self._delivery) and not wait([delivery], _CLOSING_SECONDS).done:
            log.warning("%s is still at work after %g s, and is no longer waited for.", self._name, _CLOSING_SECONDS)

    def _deliver_all(self) -> None:
        while True:
            with self._lock:
                if not self._waiting:
                    self._delivery = None
                    return
                event, loop, context = self._waiting.popleft()
            try:
                context.run(self._deliver, event, loop)
            except BaseException:
                log.exception("%s failed on a %s.", self._name, type(event).__name__)

    def _deliver(self, event: Event, loop: Loop | None) -> None:
        result = self._function(event)
        if not isinstance(result, Awaitable):
            return
        home = loop if loop and loop.is_running() else background.loop
        job, seconds_left = start_task(home, lambda: result), deadline(self._seconds)
        try:
            while not wait([job.future], _GRACE_SECONDS).done and seconds_left() > 0:
                if home is loop and not home.is_running():
                    raise asyncio.CancelledError
            job.future.result(0)
            return
        except asyncio.CancelledError:
            if home is not loop:
                raise
        finally:
            if job.cancel:
                job.cancel()
        self._deliver(event, None)  # the run's loop has ended, and the event must not be lost


_listeners: weakref.WeakSet[Listener] = weakref.WeakSet()


@atexit.register
def _drain_all() -> None:
    for listener in list(_listeners):
        listener.drain()


def _forget_parents_events() -> None:
    for listener in _listeners:
        listener.reset()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget_parents_events)
