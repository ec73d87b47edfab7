"""One copy of each rule for sync and async callers.

The logic is written as coroutines that do I/O only through a `Driver`. `ASYNC` awaits it. `SYNC` does it on the
spot, so the coroutine never suspends and `complete` can run it with no event loop, even inside a running one.
"""

import asyncio
import functools
import threading
import time
from collections.abc import Awaitable, Callable, Coroutine, Iterator
from concurrent.futures import FIRST_COMPLETED, Future, InvalidStateError, wait
from contextlib import AbstractAsyncContextManager, AsyncExitStack, contextmanager, suppress
from dataclasses import dataclass
from typing import Any, Generic, ParamSpec, TypeVar

from mentorgraph.concurrency.background import background

T = TypeVar("T")
P = ParamSpec("P")


def complete(coroutine: Coroutine[Any, Any, T]) -> T:
    """Run a coroutine that does all its I/O through `SYNC`."""
    try:
        coroutine.send(None)
    except StopIteration as stop:
        result: T = stop.value
        return result
    raise RuntimeError("A coroutine on the sync driver awaited real I/O.")


class Abandoned(BaseException):
    """Ends work that nobody waits for any more. It is no `Exception`, so that no retry or fallback takes it up."""


class OnLoop:
    """Where the host's async code runs: in one task, from its first service to its last."""

    async def wait(self, awaitable: Awaitable[T]) -> T:
        return await awaitable

    async def enter(self, stack: AsyncExitStack, manager: AbstractAsyncContextManager[T]) -> T:
        return await stack.enter_async_context(manager)


class OnThread(OnLoop):
    """Where the host's sync code runs: on one thread, which borrows an event loop for async services."""

    def __init__(self, loop: asyncio.AbstractEventLoop | None = None) -> None:
        self._loop = loop

    def submit(self, awaitable: Awaitable[T]) -> Future[T]:
        return asyncio.run_coroutine_threadsafe(OnLoop().wait(awaitable), self._loop or background.loop)

    async def wait(self, awaitable: Awaitable[T]) -> T:
        return self.submit(awaitable).result()

    async def enter(self, stack: AsyncExitStack, manager: AbstractAsyncContextManager[T]) -> T:
        return stack.enter_context(self._held(manager))

    @contextmanager
    def _held(self, manager: AbstractAsyncContextManager[T]) -> Iterator[T]:
        entered: Future[Any] = Future()
        leave: Future[None] = Future()

        async def hold() -> None:
            async with manager as value:
                entered.set_result(value)
                await asyncio.wrap_future(leave)

        holder = self.submit(hold())
        wait([entered, holder], return_when=FIRST_COMPLETED)
        if not entered.done():
            holder.result()
        try:
            yield entered.result()
        except BaseException as error:
            leave.set_exception(error if isinstance(error, Exception) else asyncio.CancelledError())
            wait([holder])
            raise
        leave.set_result(None)
        holder.result()


HostWork = Callable[[OnLoop], Coroutine[Any, Any, T]]


@dataclass(frozen=True)
class Job(Generic[T]):
    """Work that has begun. It goes on whether or not anyone waits for it, and only async work can be cancelled."""

    future: Future[T]
    cancel: Callable[[], object] | None = None
    loop: asyncio.AbstractEventLoop | None = None

    def needs_this_thread(self) -> bool:
        """If so, it cannot get on while this thread waits for it."""
        with suppress(RuntimeError):
            return self.loop is asyncio.get_running_loop() and not self.future.done()
        return False


class Driver:
    """The sync driver, and the interface of both."""

    is_async = False

    async def storage(self, function: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
        """Run a short blocking call to its end, even if the caller is cancelled meanwhile."""
        return function(*args, **kwargs)

    async def either(self, sync: Callable[..., T], twin: Callable[..., Awaitable[T]], *args: Any, **kwargs: Any) -> T:
        """Call whichever of two twins suits this driver."""
        return sync(*args, **kwargs)

    def start_either(self, sync: Callable[..., T], twin: Callable[..., Awaitable[T]], *args: Any) -> Job[T]:
        """Begin whichever of two twins suits this driver, in such a way that the caller can stop waiting for it."""
        return Job(background.start(functools.partial(sync, *args)))

    def start(self, work: HostWork[T], *, is_async: bool) -> Job[T]:
        """Begin the host's own code. Sync code runs on the caller's own thread, to which its services may be bound."""
        if is_async:
            return self.start_aside(work, is_async=True)
        ended: Future[T] = Future()
        ended.set_result(complete(work(OnThread())))
        return Job(ended)

    def start_aside(self, work: HostWork[T], *, is_async: bool) -> Job[T]:
        """Begin the host's own code in such a way that the caller can go on meanwhile."""
        loop = self._loop()
        if is_async:
            return start_task(loop, lambda: work(OnLoop()))
        return Job(background.start(lambda: complete(work(OnThread(loop)))))

    def _loop(self) -> asyncio.AbstractEventLoop:
        return background.loop

    async def keep_up(self) -> None:
        """Called between steps, so that a run gets no further ahead than its reader.

        Raises:
            Abandoned: The reader has left.
        """

    async def wait(self, job: Job[Any], seconds: float) -> bool:
        """Whether the job has ended within that time."""
        return job.future.done() or bool(wait([job.future], min(seconds, threading.TIMEOUT_MAX)).done)

    async def wait_or_leave(self, job: Job[Any], seconds: float) -> bool:
        """`wait`, for work that may be dropped if the run's reader leaves."""
        return await self.wait(job, seconds)

    async def finish(self, job: Job[T], seconds_left: Callable[[], float]) -> T:
        """A job's result. The job is cancelled if the time runs out, with a `TimeoutError`, or if the caller is."""
        try:
            while not await self.wait_or_leave(job, max(seconds_left(), 0)):
                if seconds_left() <= 0:
                    raise TimeoutError
        except BaseException:
            if job.cancel:
                job.cancel()
            raise
        return job.future.result()


class AsyncDriver(Driver):
    is_async = True

    async def storage(self, function: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
        future = asyncio.wrap_future(background.storage.submit(function, *args, **kwargs))
        try:
            return await asyncio.shield(future)
        except asyncio.CancelledError:
            while not future.done():
                with suppress(asyncio.CancelledError):
                    await asyncio.wait([future])
            raise

    async def either(self, sync: Callable[..., T], twin: Callable[..., Awaitable[T]], *args: Any, **kwargs: Any) -> T:
        return await twin(*args, **kwargs)

    def start_either(self, sync: Callable[..., T], twin: Callable[..., Awaitable[T]], *args: Any) -> Job[T]:
        return start_task(asyncio.get_running_loop(), functools.partial(twin, *args))

    def start(self, work: HostWork[T], *, is_async: bool) -> Job[T]:
        return self.start_aside(work, is_async=is_async)

    def _loop(self) -> asyncio.AbstractEventLoop:
        return asyncio.get_running_loop()

    async def wait(self, job: Job[Any], seconds: float) -> bool:
        loop, ended = asyncio.get_running_loop(), asyncio.Event()
        job.future.add_done_callback(lambda _: call_soon(loop, ended.set))
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                await ended.wait()
        return job.future.done()


SYNC = Driver()
ASYNC = AsyncDriver()

_tasks: set[asyncio.Task[None]] = set()


def start_task(loop: asyncio.AbstractEventLoop, function: Callable[[], Awaitable[T]]) -> Job[T]:
    """Run async code in a task of its own, from any thread. Whatever it raises ends only that task."""
    future: Future[T] = Future()
    task: asyncio.Task[None] | None = None

    async def run() -> None:
        try:
            future.set_result(await function())
        except BaseException as error:
            fail(error)

    def fail(error: BaseException) -> None:
        with suppress(InvalidStateError):  # it has ended already
            future.set_exception(error)

    def end(ended: asyncio.Task[None]) -> None:
        _tasks.discard(ended)
        fail(asyncio.CancelledError())  # in case it was cancelled before its first step

    def begin() -> None:
        nonlocal task
        _tasks.add(task := loop.create_task(run()))
        task.add_done_callback(end)

    def cancel() -> None:
        call_soon(loop, lambda: task and task.cancel())
        if loop.is_closed():  # the task will never take another step
            fail(asyncio.CancelledError())

    call_soon(loop, begin)
    if loop.is_closed():
        cancel()
    return Job(future, cancel, loop)


def call_soon(loop: asyncio.AbstractEventLoop, function: Callable[[], object]) -> None:
    with suppress(RuntimeError):  # the loop has closed, so nobody is waiting
        loop.call_soon_threadsafe(function)


def deadline(seconds: float) -> Callable[[], float]:
    """A function that gives how much of that time is left."""
    end = time.monotonic() + seconds
    return lambda: end - time.monotonic()
