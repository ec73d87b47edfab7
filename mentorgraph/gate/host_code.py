"""Runs the host's own code for one call: inside its services, and within its time."""

import asyncio
import inspect
import logging
import threading
from collections.abc import Awaitable, Callable, Iterable
from concurrent.futures import Future
from contextlib import AsyncExitStack, nullcontext
from dataclasses import dataclass, field
from functools import partial
from typing import Any, TypeVar

from mentorgraph.catalog.arguments import Validated
from mentorgraph.catalog.calls import CallContext
from mentorgraph.catalog.entries import Action, HostCode
from mentorgraph.catalog.injection import Injector
from mentorgraph.concurrency.drivers import Driver, HostWork, Job, OnLoop, deadline
from mentorgraph.gate.policy import Policy
from mentorgraph.storage.leases import Lease
from mentorgraph.user import User

log = logging.getLogger("mentorgraph")

T = TypeVar("T")


class OutOfTime(TimeoutError):
    """The host's code has used up the time that it was given."""


@dataclass
class Attempt:
    """One run of an action or a check. Until it has `started`, only its services have run."""

    code: HostCode
    arguments: Validated
    context: CallContext
    convert: Callable[[Any], Any]
    """Runs on the result, while the services are still open."""
    may_start: Callable[[], bool] = lambda: True
    started: bool = False
    value: Any = None
    error: BaseException | None = None
    _is_withdrawn: bool = False
    _lock: threading.Lock = field(default_factory=threading.Lock)

    def withdraw(self) -> bool:
        """Make sure that it never starts. Says whether that came in time."""
        with self._lock:
            self._is_withdrawn = True
            return not self.started

    async def run(self, injector_for: Callable[[AsyncExitStack], Injector]) -> None:
        try:
            async with AsyncExitStack() as stack:
                try:
                    await self._call(injector_for(stack))
                except BaseException as error:
                    self.error = error  # noted here too, as a service's __exit__ may swallow it
                    raise
        except (Exception, asyncio.CancelledError) as error:
            self.error = error

    async def _call(self, injector: Injector) -> None:
        call = await self.code.prepare(injector, self.arguments)
        with self._lock:
            if self._is_withdrawn or not self.may_start():
                raise TimeoutError("The time had run out before the code could start.")
            self.started = True
        result = await injector.resolve(call())
        if isinstance(result, Exception):  # returned, where it was meant to be raised
            raise result
        self.value = self.convert(result)


@dataclass(frozen=True)
class Host:
    """The host's code, as one user's run calls it. Code that outlasts its time no longer holds the run's thread."""

    policy: Policy
    io: Driver
    user: User | None = None
    lease: Lease | None = None

    def seconds_for(self, action: Action | None = None) -> float:
        return ((action and action.timeout) or self.policy.limits.action_timeout).total_seconds()

    def start(self, attempt: Attempt, seconds: float) -> Job[None]:
        return self._start(partial(self._run_attempt, attempt), attempt.code.is_async, seconds)

    def start_aside(self, attempt: Attempt, seconds: float, begun: Future[None]) -> Job[None]:
        """Begin a read that nobody waits for yet, and that must therefore keep its own time."""
        seconds_left, is_async = deadline(seconds), attempt.code.is_async
        attempt.may_start = lambda: seconds_left() > 0

        async def work(place: OnLoop) -> None:
            begun.set_result(None)
            async with asyncio.timeout(seconds) if is_async else nullcontext():
                await self._run_attempt(attempt, place)
            if seconds_left() <= 0:
                raise TimeoutError

        return self.io.start_aside(work, is_async=is_async)

    async def _run_attempt(self, attempt: Attempt, place: OnLoop) -> None:
        services = self.policy.catalog.services
        await attempt.run(lambda stack: Injector(services, self.user, attempt.context, place, stack))

    async def run(self, attempt: Attempt, seconds: float) -> tuple[Any, BaseException | None]:
        """The value or the error of code that changes nothing, and so may simply be dropped."""
        seconds_left = deadline(seconds)
        return await self.finish(attempt, self.start(attempt, seconds), seconds_left)

    async def finish(
        self, attempt: Attempt, job: Job[None], seconds_left: Callable[[], float]
    ) -> tuple[Any, BaseException | None]:
        try:
            await self.io.finish(job, seconds_left)
        except TimeoutError:
            return None, OutOfTime("It did not end in the time that it was given.")
        except BaseException as error:
            if not (job.future.done() and job.future.exception() is error):
                raise
            return None, error  # the code's own SystemExit, on a thread or in a task that is not the caller's
        finally:
            attempt.withdraw()
        return attempt.value, attempt.error

    async def call(self, hook: Callable[..., Any], *args: Any) -> Any:
        """Call one of the app's functions, sync or async. Past its time it raises `TimeoutError`."""
        [result] = await self.call_each(hook, [args])
        return result

    async def call_each(self, hook: Callable[..., Any], argument_lists: Iterable[tuple[Any, ...]]) -> list[Any]:
        async def work(place: OnLoop) -> list[Any]:
            results = (hook(*args) for args in argument_lists)
            return [await place.wait(result) if isinstance(result, Awaitable) else result for result in results]

        seconds_left = deadline(self.seconds_for())
        job = self._start(work, inspect.iscoroutinefunction(hook), self.seconds_for())
        return await self.io.finish(job, seconds_left)

    async def switched_off(self, actions: Iterable[str]) -> frozenset[str]:
        """Those of the actions that the app has switched off for this user. If it cannot say, that is all of them."""
        names = list(actions)
        if self.policy.enabled is None or not names:
            return frozenset()
        try:
            answers = await self.call_each(self.policy.enabled, [(name, self.user) for name in names])
        except Exception:
            log.exception("enabled failed, so these count as switched off: %s", ", ".join(names))
            return frozenset(names)
        return frozenset(name for name, is_on in zip(names, answers, strict=True) if not is_on)

    def _start(self, work: HostWork[T], is_async: bool, seconds: float) -> Job[T]:
        # Sync code on a sync caller's thread cannot be stopped, or even left behind.
        with self.lease.lapsing_after(seconds) if self.lease else nullcontext():
            return self.io.start(work, is_async=is_async)
