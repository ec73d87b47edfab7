"""One run as a stream of server-sent events."""

import asyncio
import logging
from collections.abc import AsyncIterator, Iterable
from contextlib import aclosing
from typing import Any, Self

from ag_ui.core import BaseEvent
from ag_ui.encoder import EventEncoder
from starlette.responses import StreamingResponse
from starlette.types import Receive, Scope, Send

from mentorgraph.catalog.entries import COORDINATOR
from mentorgraph.chat import Chat
from mentorgraph.errors import StaleConfirmation
from mentorgraph.events import CallStarted, Reply
from mentorgraph.web.outgoing import RunEvents

log = logging.getLogger("mentorgraph")

KEEP_ALIVE_SECONDS = 15.0
_ENCODER = EventEncoder()


class RunResponse(StreamingResponse):
    """The run has a task of its own, so that a slow reader holds no thread, and one who leaves cuts no write short."""

    media_type = _ENCODER.get_content_type()

    def __init__(self, chat: Chat, move: dict[str, Any], run_id: str) -> None:
        super().__init__(self._body(), headers={"Cache-Control": "no-store", "X-Accel-Buffering": "no"})
        self._chat, self._events = chat, RunEvents(chat.thread_id, run_id)
        self._unsent: list[str] = []
        self._has_news = asyncio.Event()
        self._is_started = self._is_abandoned = False
        self._is_acting = "text" not in move  # a decision leads straight to its action
        self._run = asyncio.create_task(self._produce(move))
        self._run.add_done_callback(lambda _: self._has_news.set())

    @classmethod
    async def start(cls, chat: Chat, move: dict[str, Any], run_id: str) -> Self:
        """Begin the run, and raise if it is not admitted, while a status can still say so."""
        response = cls(chat, move, run_id)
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
            for task in (sending, listening) if self._is_acting else (sending, listening, self._run):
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

    async def _produce(self, move: dict[str, Any]) -> None:
        try:
            await self._follow(move)
        except Exception as error:
            if self._is_started:
                log.exception("A run on thread %r failed.", self._chat.thread_id)
                self._put(self._events.failed(error))
            elif isinstance(error, StaleConfirmation) and error.expired and "reject" in move:
                # Cancelling is an AG-UI client's only way past an expired interrupt, and nothing ran.
                pending = await self._chat.apending()
                self._begin()
                self._put(self._events.of(Reply("", COORDINATOR, "pending" if pending else "answered", pending)))
            else:
                raise

    async def _follow(self, move: dict[str, Any]) -> None:
        async with aclosing(self._chat.astream(**move, on_start=self._begin)) as events:
            async for event in events:
                self._is_acting = isinstance(event, CallStarted)
                if self._is_abandoned and not self._is_acting:
                    return
                if isinstance(event, Reply) and "text" in move and not (event.usage.model_calls or event.text):
                    # The message was here before, so this client may have missed its answer.
                    self._put(self._events.snapshot(await self._chat.ahistory()))
                self._put(self._events.of(event))

    def _begin(self) -> None:
        self._is_started = True
        self._put(self._events.started())

    def _put(self, events: Iterable[BaseEvent]) -> None:
        self._unsent.extend(map(_ENCODER.encode, events))
        self._has_news.set()
