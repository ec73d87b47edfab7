"""One run as a stream of server-sent events."""

import asyncio
import logging
from collections.abc import AsyncIterator, Iterable
from contextlib import aclosing
from typing import Self

from ag_ui.core import BaseEvent
from ag_ui.encoder import EventEncoder
from starlette.responses import StreamingResponse
from starlette.types import Receive, Scope, Send

from mentorgraph.catalog.entries import COORDINATOR
from mentorgraph.events import Call, CallStarted, Reply
from mentorgraph.web.runs import RunRequest, Start

log = logging.getLogger("mentorgraph")

KEEP_ALIVE_SECONDS = 15.0
_ENCODER = EventEncoder()


class RunResponse(StreamingResponse):
    """The run has a task of its own, so that a slow reader holds no thread, and one who leaves cuts no write short."""

    media_type = _ENCODER.get_content_type()

    def __init__(self, request: RunRequest) -> None:
        super().__init__(self._body(), headers={"Cache-Control": "no-store", "X-Accel-Buffering": "no"})
        self._chat, self._events, self._is_message = request.chat, request.events, request.is_message
        self._unsent: list[str] = []
        self._has_news = asyncio.Event()
        self._is_started = self._is_abandoned = False
        self._owed = set(request.owed)
        self._run = asyncio.create_task(self._produce(request.start))
        self._run.add_done_callback(lambda _: self._has_news.set())

    @classmethod
    async def start(cls, request: RunRequest) -> Self:
        """Begin the run, and raise if it is not admitted, while a status can still say so."""
        response = cls(request)
        await response._has_news.wait()
        if not response._is_started:
            await response._run
        return response

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        # Starlette may notice a lost client only at the next write, which a silent model would put off.
        sending = asyncio.create_task(self.stream_response(send))
        listening = asyncio.create_task(self.listen_for_disconnect(receive))
        try:
            await asyncio.wait([sending, listening], return_when=asyncio.FIRST_COMPLETED)
        finally:
            self._is_abandoned = True
            for task in (sending, listening) if self._owed else (sending, listening, self._run):
                task.cancel()
            # The host's dependencies, such as a session in `User.data`, stay open until this returns.
            await asyncio.shield(asyncio.gather(sending, listening, self._run, return_exceptions=True))
        if self.background:
            await self.background()

    async def _body(self) -> AsyncIterator[str]:
        while self._unsent or not self._run.done():
            if not self._unsent:
                self._has_news.clear()
                try:
                    async with asyncio.timeout(KEEP_ALIVE_SECONDS):
                        await self._has_news.wait()
                except TimeoutError:
                    yield ": waiting\n\n"
            if self._unsent:
                frames, self._unsent = self._unsent, []
                yield "".join(frames)

    async def _produce(self, start: Start | None) -> None:
        try:
            await (self._follow(start) if start else self._finish_at_once())
        except Exception as error:
            if not self._is_started:
                raise
            log.exception("A run on thread %r failed.", self._chat.thread_id)
            self._put(self._events.failed(error))

    async def _follow(self, start: Start) -> None:
        async with aclosing(start(on_start=self._begin)) as events:
            async for event in events:
                if isinstance(event, CallStarted):
                    self._owed.add(event.id)
                elif isinstance(event, Call):
                    self._owed.discard(event.id)
                if self._is_abandoned and not self._owed:
                    return
                if isinstance(event, Reply) and self._is_message and not (event.usage.model_calls or event.text):
                    # The message was here before, so this client may have missed its answer.
                    self._put(self._events.snapshot(await self._chat.atranscript()))
                self._put(self._events.of(event))

    async def _finish_at_once(self) -> None:
        pending = await self._chat.apending()
        self._begin()
        self._put(self._events.of(Reply("", COORDINATOR, "pending" if pending else "answered", pending)))

    def _begin(self) -> None:
        self._is_started = True
        self._put(self._events.started())

    def _put(self, events: Iterable[BaseEvent]) -> None:
        self._unsent.extend(map(_ENCODER.encode, events))
        self._has_news.set()
