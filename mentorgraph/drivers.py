"""One copy of each rule for sync and async callers.

The logic is written as coroutines that do I/O only through a `Driver`. `ASYNC` awaits it. `SYNC` does it on the
spot, so the coroutine never suspends and `complete` can run it with no event loop, even inside a running one.
"""

import asyncio
import contextvars
import inspect
import os
import threading
from collections.abc import Awaitable, Callable, Coroutine, Iterator
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextlib import AbstractAsyncContextManager, AsyncExitStack, contextmanager, suppress
from typing import Any, ParamSpec, TypeVar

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
        return asyncio.run_coroutine_threadsafe(OnLoop().wait(awaitable), self._loop or _background.loop)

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


class Driver:
    """The sync driver, and the interface of both."""

    async def storage(self, function: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
        """Run a short blocking call to its end, even if the caller is cancelled meanwhile."""
        return function(*args, **kwargs)

    async def either(self, sync: Callable[..., T], twin: Callable[..., Awaitable[T]], *args: Any, **kwargs: Any) -> T:
        """Call whichever of two twins suits this driver."""
        return sync(*args, **kwargs)

    async def host(self, work: HostWork[T], *, is_async: bool) -> T:
        """Run the host's own code, which may take any time."""
        return OnThread().submit(work(OnLoop())).result() if is_async else complete(work(OnThread()))

    async def detached(self, coroutine: Coroutine[Any, Any, T]) -> T:
        """Run something that goes on to its end if the caller is cancelled."""
        return await coroutine

    async def wait_for_detached(self) -> None:
        pass


class AsyncDriver(Driver):
    def __init__(self) -> None:
        self._detached: set[asyncio.Task[Any]] = set()

    async def storage(self, function: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
        future = asyncio.wrap_future(_background.storage.submit(function, *args, **kwargs))
        try:
            return await asyncio.shield(future)
        except asyncio.CancelledError:
            while not future.done():
                with suppress(asyncio.CancelledError):
                    await asyncio.wait([future])
            raise

    async def either(self, sync: Callable[..., T], twin: Callable[..., Awaitable[T]], *args: Any, **kwargs: Any) -> T:
        return await twin(*args, **kwargs)

    async def host(self, work: HostWork[T], *, is_async: bool) -> T:
        if is_async:
            return await work(OnLoop())
        loop, context = asyncio.get_running_loop(), contextvars.copy_context()
        return await loop.run_in_executor(_background.host, lambda: context.run(complete, work(OnThread(loop))))

    async def detached(self, coroutine: Coroutine[Any, Any, T]) -> T:
        task = asyncio.create_task(coroutine)
        self._detached.add(task)
        task.add_done_callback(self._detached.discard)
        return await asyncio.shield(task)

    async def wait_for_detached(self) -> None:
        if self._detached:
            await asyncio.wait(self._detached)


class _Background:
    """The process's helper threads. Slow actions have a pool of their own, so that they never starve storage."""

    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self.storage = ThreadPoolExecutor(16, "mentorgraph-storage")
        self.host = ThreadPoolExecutor(256, "mentorgraph-action")
        self._loops: list[asyncio.AbstractEventLoop] = []
        self._lock = threading.Lock()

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
                self._loops.append(_start_loop())
            return self._loops[depth]


def _start_loop() -> asyncio.AbstractEventLoop:
    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, name="mentorgraph-loop", daemon=True).start()
    return loop


_background = _Background()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_background.reset)

SYNC = Driver()
ASYNC = AsyncDriver()


async def call_hook(io: Driver, hook: Callable[..., Any], *args: Any) -> Any:
    """Call one of the host's functions, sync or async."""

    async def work(place: OnLoop) -> Any:
        result = hook(*args)
        return await place.wait(result) if isinstance(result, Awaitable) else result

    return await io.host(work, is_async=inspect.iscoroutinefunction(hook))
