"""Calls a FastAPI app as its server would: on its event loop, with its lifespan's state, through all its middleware."""

import asyncio
import atexit
import threading
from collections.abc import Coroutine
from concurrent.futures import Future
from contextlib import suppress
from contextvars import Context
from dataclasses import dataclass, field
from typing import Any, TypeVar

import httpx2
from fastapi import FastAPI
from fastapi.routing import iter_route_contexts
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from mentorgraph.openapi.client import APP_ERRORS, MAX_RESPONSE_BYTES
from mentorgraph.openapi.document import Document

T = TypeVar("T")

# Not the loopback address, which some apps trust.
_CLIENT = ("0.0.0.0", 0)
_OURS = "mentorgraph"
_PICK_UP_SECONDS = 5
_SHUTDOWN_SECONDS = 5


def describe(app: FastAPI) -> Document:
    """The app's description. Its cache is left as it was, so that routes added later still reach its own docs."""
    cached = app.openapi_schema
    try:
        return Document(app.openapi(), app.title)
    finally:
        app.openapi_schema = cached


def routes(app: FastAPI) -> list[tuple[str, str]]:
    """Each method and path, also of the routes that the description hides."""
    found = iter_route_contexts(app.routes)
    return [(method, route.path_format) for route in found if route.path_format for method in route.methods or ()]


@dataclass(eq=False)
class _Lifespan:
    """One run of the app, from its startup to its shutdown. `state` is None if the startup was not seen."""

    loop: asyncio.AbstractEventLoop
    state: dict[str, Any] | None
    ready: Future[None] = field(default_factory=Future)

    @classmethod
    def under_way(cls, state: dict[str, Any] | None) -> "_Lifespan":
        lifespan = cls(asyncio.get_running_loop(), state)
        lifespan.ready.set_result(None)
        return lifespan


class InProcess(httpx2.AsyncBaseTransport):
    """Use `InProcess.of(app)`, so that an app is started once, however often it is loaded."""

    @classmethod
    def of(cls, app: FastAPI) -> "InProcess":
        transport: InProcess = vars(app).get("_mentorgraph") or vars(app).setdefault("_mentorgraph", cls(app))
        return transport

    def __init__(self, app: FastAPI) -> None:
        self._app, self._lock = app, threading.Lock()
        self._served: list[_Lifespan] = []
        self._own: _Lifespan | None = None
        self._noticed: _Lifespan | None = None
        self._own_task: Future[None] | None = None
        # An app that has been called may be running already, and must not be started a second time.
        self._may_start = app.middleware_stack is None
        if app.middleware_stack is None:
            app.add_middleware(self._watching)
        else:
            app.middleware_stack = self._watching(app.middleware_stack)

    def _watching(self, app: ASGIApp) -> ASGIApp:
        """A middleware that notes where, and with which state, a server runs the app."""

        async def watch(scope: Scope, receive: Receive, send: Send) -> None:
            if scope.get(_OURS):
                return await app(scope, receive, send)
            if scope["type"] != "lifespan":
                # A request shows the server's loop. Its state is not taken, as that may hold its user.
                if not self._served:
                    self._noticed = _Lifespan.under_way(None)
                return await app(scope, receive, send)
            lifespan = _Lifespan.under_way(scope.get("state", {}))
            self._served.append(lifespan)
            try:
                await app(scope, receive, send)
            finally:
                self._served.remove(lifespan)

        return watch

    async def handle_async_request(self, request: httpx2.Request) -> httpx2.Response:
        lifespan = self._find_lifespan()
        picked_up: Future[None] = Future()

        async def serve() -> httpx2.Response:
            if not picked_up.set_running_or_notify_cancel():
                raise asyncio.CancelledError
            try:
                await asyncio.shield(asyncio.wrap_future(lifespan.ready))
            except RuntimeError as error:
                raise httpx2.ConnectError(str(error)) from None
            return await _exchange(self._app, lifespan.state, request)

        answer = asyncio.wrap_future(_submit(serve(), lifespan.loop))
        # Or asyncio would log an exception that comes too late, with any credential in its text.
        answer.add_done_callback(lambda done: done.cancelled() or done.exception())
        try:
            await asyncio.wait([answer], timeout=_PICK_UP_SECONDS)
            if picked_up.cancel():
                raise httpx2.ConnectError("The app's event loop is blocked. In async code, use asend and aapprove.")
            await asyncio.wait([answer])
            return answer.result()
        finally:
            picked_up.cancel()
            # When the caller gives up, a write goes on to its end, as under a server. It must not be left half done.
            if "Idempotency-Key" not in request.headers:
                answer.cancel()

    def _find_lifespan(self) -> _Lifespan:
        """The server's. In a script or a notebook there is none, so the app is started on the caller's loop."""
        with self._lock:
            for lifespan in (*reversed(self._served), self._own, self._noticed):
                if lifespan and lifespan.loop.is_running():
                    return lifespan
            if not self._may_start:
                return _Lifespan.under_way(None)
            lifespan = self._own = _Lifespan(asyncio.get_running_loop(), {})
            self._own_task = _submit(self._live(lifespan), lifespan.loop)
            return lifespan

    async def _live(self, lifespan: _Lifespan) -> None:
        """Run the app's lifespan until its loop or the process ends."""
        task, ended = asyncio.current_task(), threading.Event()
        problem = "it ended too early"

        async def receive() -> Message:
            if not lifespan.ready.done():
                return {"type": "lifespan.startup"}
            with suppress(asyncio.CancelledError):
                await asyncio.Event().wait()
            if task:
                task.uncancel()
            return {"type": "lifespan.shutdown"}

        async def send(message: Message) -> None:
            if message["type"] == "lifespan.startup.complete":
                lifespan.ready.set_result(None)

        def shut_down() -> None:
            if task and lifespan.loop.is_running():
                lifespan.loop.call_soon_threadsafe(task.cancel)
                ended.wait(_SHUTDOWN_SECONDS)

        atexit.register(shut_down)
        scope = {"type": "lifespan", "asgi": {"version": "3.0"}, "state": lifespan.state, _OURS: True}
        try:
            await self._app(scope, receive, send)
        except Exception as error:
            problem = repr(error)
        finally:
            if self._own is lifespan:
                self._own = None
            if not lifespan.ready.done():
                lifespan.ready.set_exception(RuntimeError(f"The app's startup failed: {problem}"))
            atexit.unregister(shut_down)
            ended.set()


def _submit(coroutine: Coroutine[Any, Any, T], loop: asyncio.AbstractEventLoop) -> Future[T]:
    """Run it with no context variable set, so that the app sees nothing of the request in which the chat runs."""
    return Context().run(asyncio.run_coroutine_threadsafe, coroutine, loop)


async def _exchange(app: ASGIApp, state: dict[str, Any] | None, request: httpx2.Request) -> httpx2.Response:
    """One request. The transport collects the whole response, so its size is bounded here."""
    size, is_complete = 0, False
    late_errors: list[Exception] = []

    async def bounded_app(scope: Scope, receive: Receive, send: Send) -> None:
        async def bounded_send(message: Message) -> None:
            nonlocal size, is_complete
            if is_complete:
                raise ConnectionResetError("The response is too large.")
            if message["type"] == "http.response.body":
                size += len(message.get("body", b""))
                is_complete = size > MAX_RESPONSE_BYTES or not message.get("more_body")
                message = {**message, "more_body": not is_complete}
            await send(message)

        try:
            await app({**scope, "state": dict(state or {}), _OURS: True}, receive, bounded_send)
        except Exception as error:
            if state is None and isinstance(error, AttributeError | KeyError):
                error.add_note("If this is the lifespan's state, call load_api before the app starts.")
            if not is_complete:
                # Wrapped, so that the app's own ConnectError is not taken to mean that it never got the request.
                raise RuntimeError("The app raised an exception.") from error
            # The answer stands, as it would over a network, though a background task, say, has failed since.
            if size <= MAX_RESPONSE_BYTES:
                late_errors.append(error)

    response = await httpx2.ASGITransport(bounded_app, client=_CLIENT).handle_async_request(request)
    response.extensions[APP_ERRORS] = late_errors
    return response
