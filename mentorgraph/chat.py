"""One user's conversation on one thread."""

import asyncio
import secrets
import weakref
from collections.abc import AsyncGenerator, Generator, Mapping
from contextlib import aclosing
from typing import Any

from langchain_core.messages import AIMessage, HumanMessage

from mentorgraph.conversation import Conversation, Move, OnStart
from mentorgraph.drivers import ASYNC, SYNC, complete
from mentorgraph.errors import InvalidInput
from mentorgraph.events import Event
from mentorgraph.gate.decisions import Decision, confirmation_id
from mentorgraph.graph.guarded import GuardedGraph
from mentorgraph.graph.state import stamped
from mentorgraph.reply import Confirmation, Reply
from mentorgraph.text import draw
from mentorgraph.user import User, identifier


class Chat:
    """Made by `Mentor.chat`. The thread is in storage, so any number of chats, in any process, can share it."""

    def __init__(self, graph: GuardedGraph, user: User | None, thread_id: str | None) -> None:
        if not isinstance(user, User | None):
            raise InvalidInput(f"user must be a mentorgraph.User, or None for a visitor, not a {type(user).__name__}.")
        self.user = user
        self.thread_id = secrets.token_hex(16) if thread_id is None else identifier(thread_id, "A thread_id")
        self._conversation = Conversation(graph, user, self.thread_id)
        self._streams: dict[asyncio.Future[None], weakref.ref[Any]] = {}

    def __repr__(self) -> str:
        return f"Chat({self.user!r}, thread_id={self.thread_id!r})"

    def _repr_html_(self) -> str:
        return draw("chat_html", self)

    def send(self, text: str) -> Reply:
        """Say something. It approves nothing: a pending confirmation is set aside."""
        return complete(self._conversation.run(SYNC, _message(text)))

    async def asend(self, text: str) -> Reply:
        return await self._arun(_message(text))

    def approve(self, id: str, args: Mapping[str, Any] | None = None) -> Reply:
        """Let the pending call run. `args` replaces all its arguments, which then pass the gate again."""
        return complete(self._conversation.run(SYNC, self._approval(id, args)))

    async def aapprove(self, id: str, args: Mapping[str, Any] | None = None) -> Reply:
        return await self._arun(self._approval(id, args))

    def reject(self, id: str, reason: str | None = None) -> Reply:
        """Decline the pending call, or withdraw one that awaits a second person."""
        return complete(self._conversation.run(SYNC, self._rejection(id, reason)))

    async def areject(self, id: str, reason: str | None = None) -> Reply:
        return await self._arun(self._rejection(id, reason))

    def stream(
        self,
        text: str | None = None,
        *,
        message_id: str | None = None,
        approve: str | None = None,
        args: Mapping[str, Any] | None = None,
        reject: str | None = None,
        reason: str | None = None,
        on_start: OnStart = None,
    ) -> Generator[Event, None, None]:
        """`send`, `approve` or `reject`, with events as they happen. The last is the `Reply`.

        A message whose `message_id` the thread already has is not sent again. `on_start` is called once the run has
        been let in: after that, it is refused neither as busy, nor as stale, nor as someone else's.
        """
        return self._conversation.stream(self._move(text, message_id, approve, args, reject, reason), on_start)

    def astream(
        self,
        text: str | None = None,
        *,
        message_id: str | None = None,
        approve: str | None = None,
        args: Mapping[str, Any] | None = None,
        reject: str | None = None,
        reason: str | None = None,
        on_start: OnStart = None,
    ) -> AsyncGenerator[Event, None]:
        move = self._move(text, message_id, approve, args, reject, reason)

        async def events() -> AsyncGenerator[Event, None]:
            await self._wait_for_dropped_streams()
            ended = asyncio.get_running_loop().create_future()
            self._streams[ended] = reference
            try:
                async with aclosing(self._conversation.astream(move, on_start)) as inner:
                    async for event in inner:
                        yield event
            finally:
                del self._streams[ended]
                ended.set_result(None)

        stream = events()
        reference = weakref.ref(stream)
        return stream

    @property
    def pending(self) -> Confirmation | None:
        """The confirmation that the thread waits for, read from storage."""
        return complete(self._conversation.pending(SYNC))

    async def apending(self) -> Confirmation | None:
        return await self._conversation.pending(ASYNC)

    def history(self) -> list[HumanMessage | AIMessage]:
        """What the user said and the replies, each with its agent as `name`."""
        return complete(self._conversation.history(SYNC))

    async def ahistory(self) -> list[HumanMessage | AIMessage]:
        return await self._conversation.history(ASYNC)

    async def _arun(self, move: Move) -> Reply:
        await self._wait_for_dropped_streams()
        return await self._conversation.run(ASYNC, move)

    async def _wait_for_dropped_streams(self) -> None:
        """After a `break`, Python closes an async generator only later. Until then it holds the thread."""
        loop = asyncio.get_running_loop()
        if dropped := [end for end, stream in list(self._streams.items()) if not stream() and end.get_loop() is loop]:
            await asyncio.wait(dropped)

    def _move(self, text: Any, message_id: Any, approve: Any, args: Any, reject: Any, reason: Any) -> Move:
        chosen = [
            (main, extra)
            for main, extra in ((text, message_id), (approve, args), (reject, reason))
            if main is not None or extra is not None
        ]
        if len(chosen) != 1 or chosen[0][0] is None:
            raise InvalidInput("Give just one of: text, approve=id with any args, or reject=id with any reason.")
        if text is not None:
            return _message(text, message_id)
        return self._rejection(reject, reason) if approve is None else self._approval(approve, args)

    def _approval(self, id: str, args: Mapping[str, Any] | None) -> Decision:
        return Decision("approve" if args is None else "edit", self.user, confirmation_id(id), args)

    def _rejection(self, id: str, reason: str | None) -> Decision:
        return Decision("reject", self.user, confirmation_id(id), reason=reason)


def _message(text: str, message_id: str | None = None) -> HumanMessage:
    if not isinstance(text, str):
        raise InvalidInput(f"A message must be a string, not a {type(text).__name__}.")
    if message_id is None:
        return HumanMessage(text, id=secrets.token_hex(8))
    return HumanMessage(text, id=identifier(message_id, "A message_id"), response_metadata=stamped(once=True))
