"""One user's conversation on one thread."""

import asyncio
import secrets
import weakref
from collections.abc import AsyncGenerator, Generator
from contextlib import aclosing
from typing import Any, Unpack

from langchain_core.messages import AIMessage, HumanMessage

from mentorgraph.concurrency.drivers import ASYNC, SYNC, complete
from mentorgraph.conversation.inputs import Args, StreamOptions, read_answer, read_input
from mentorgraph.conversation.reading import MAX_PAGE_TURNS, PAGE_TURNS, ThreadReader
from mentorgraph.conversation.running import Config, Conversation, Input
from mentorgraph.errors import InvalidInput
from mentorgraph.events import Transcript
from mentorgraph.gate.decisions import Ids, from_ids
from mentorgraph.graph.hosts.guarded import GuardedGraph
from mentorgraph.hosting.resumes import Decisions
from mentorgraph.markup.tags import page
from mentorgraph.reply import Confirmation, Event, Question, Reply
from mentorgraph.transcript.composing import Context, Files, Tools, user_message
from mentorgraph.user import User, identifier


class Chat:
    """Made by `Mentor.chat`. The thread is in storage, so any number of chats, in any process, can share it.

    Each method that starts a run takes a LangChain `config`, for callbacks, tags or a configurable model.

    Raises:
        AccessDenied: The thread or the decision is someone else's.
        ThreadBusy: Another run holds the thread.
        InvalidInput: The message, decision or answer is malformed.
        ModelError: The model's provider failed. Its `calls` say what had run by then.
        StorageError: The database cannot be used.
    """

    def __init__(
        self, graph: GuardedGraph, user: User | None, thread_id: str | None, visitor: str | None = None
    ) -> None:
        if not isinstance(user, User | None):
            raise InvalidInput(f"user must be a mentorgraph.User, or None for a visitor, not a {type(user).__name__}.")
        self.user = user
        self.thread_id = secrets.token_hex(16) if thread_id is None else identifier(thread_id, "A thread_id")
        self._conversation = Conversation(graph, user, self.thread_id, visitor)
        self._reader = ThreadReader(graph, user, self.thread_id)
        self._limits = graph.app.limits
        self._streams: dict[asyncio.Future[None], weakref.ref[Any]] = {}

    def __repr__(self) -> str:
        return f"Chat({self.user!r}, thread_id={self.thread_id!r})"

    def _repr_html_(self) -> str:
        transcript, told = complete(self._reader.with_results(SYNC, MAX_PAGE_TURNS, None))
        return str(page(transcript.card(self.user, told)))

    def send(
        self, text: str, *, files: Files = None, context: Context = None, tools: Tools = None, config: Config = None
    ) -> Reply:
        """Say something. It approves nothing: what was pending is set aside.

        Args:
            text: The user's words. They may be empty if there are files.
            files: Images, PDFs and text files, each a `Path`, a name with its bytes, or a LangChain content block.
            context: What the user has on screen, as JSON. It is data for the model, and never says who they are.
            tools: What their page can do during this turn. A call of one comes back as `reply.question`.

        Raises:
            ApprovalPending: The thread waits for a second person.
            LimitReached: The user has used up a budget.
        """
        return self._run(user_message(text, files=files, context=context, tools=tools, limits=self._limits), config)

    async def asend(
        self, text: str, *, files: Files = None, context: Context = None, tools: Tools = None, config: Config = None
    ) -> Reply:
        """The async twin of `send`."""
        return await self._arun(
            user_message(text, files=files, context=context, tools=tools, limits=self._limits), config
        )

    def approve(
        self, id: Ids, args: Args = None, *, reject: Ids | None = None, reason: str | None = None, config: Config = None
    ) -> Reply:
        """Let pending calls run. All the decisions of one request are stored, or none.

        Args:
            id: A confirmation's id, which decides that call alone, or a list of ids from its `batch`.
            args: An edit: all the call's arguments, which pass the gate again. With a list, they are keyed by id.
            reject: Other ids of the batch, to decline in the same request.
            reason: Why those are declined.

        Raises:
            StaleConfirmation: An id is not pending: it was decided or set aside, or has expired.
        """
        return self._run(Decisions(from_ids(self.user, id, args, reject, reason)), config)

    async def aapprove(
        self, id: Ids, args: Args = None, *, reject: Ids | None = None, reason: str | None = None, config: Config = None
    ) -> Reply:
        """The async twin of `approve`."""
        return await self._arun(Decisions(from_ids(self.user, id, args, reject, reason)), config)

    def reject(self, id: Ids, reason: str | None = None, *, config: Config = None) -> Reply:
        """Decline pending calls, or withdraw some that await a second person.

        Args:
            id: A confirmation's id, or a list of them.
            reason: Given to the model, and kept in the audit.

        Raises:
            StaleConfirmation: An id is not pending.
        """
        return self._run(Decisions(from_ids(self.user, reject=id, reason=reason)), config)

    async def areject(self, id: Ids, reason: str | None = None, *, config: Config = None) -> Reply:
        """The async twin of `reject`."""
        return await self._arun(Decisions(from_ids(self.user, reject=id, reason=reason)), config)

    def answer(self, id: str, value: Any, *, config: Config = None) -> Reply:
        """Answer the question of a read, which then runs again from its start, or give the result of a page's tool.

        Args:
            id: The id of `reply.question`.
            value: JSON that fits the question's schema.

        Raises:
            StaleConfirmation: That question is not waiting.
        """
        return self._run(read_answer(id, value), config)

    async def aanswer(self, id: str, value: Any, *, config: Config = None) -> Reply:
        """The async twin of `answer`."""
        return await self._arun(read_answer(id, value), config)

    def stream(self, text: str | None = None, **options: Unpack[StreamOptions]) -> Generator[Event, None, None]:
        """`send`, `approve`, `reject` or `answer`, with events as they happen. The last is the `Reply`.

        Args:
            text: A message, with any options of `send`. If the thread has its `message_id`, it is not sent again.
            options: In place of a message, `approve` with any `args`, `reject` with any `reason`, both of those, or
                `answer` with its `value`. `on_start` is called once the run has been let in: after that, it is refused
                neither as busy, nor as stale, nor as someone else's.
        """
        return self._conversation.stream(
            read_input(self.user, self._limits, text, options), options.get("config"), options.get("on_start")
        )

    def astream(self, text: str | None = None, **options: Unpack[StreamOptions]) -> AsyncGenerator[Event, None]:
        """The async twin of `stream`."""
        request = read_input(self.user, self._limits, text, options), options.get("config"), options.get("on_start")

        async def events() -> AsyncGenerator[Event, None]:
            await self._wait_for_dropped_streams()
            ended = asyncio.get_running_loop().create_future()
            self._streams[ended] = reference
            try:
                async with aclosing(self._conversation.astream(*request)) as inner:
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
        return complete(self._reader.pending(SYNC))

    async def apending(self) -> Confirmation | None:
        """The async twin of `pending`."""
        return await self._reader.pending(ASYNC)

    @property
    def question(self) -> Question | None:
        """The question that the thread waits on, read from storage."""
        return complete(self._reader.question(SYNC))

    async def aquestion(self) -> Question | None:
        """The async twin of `question`."""
        return await self._reader.question(ASYNC)

    def transcript(self, *, turns: int = PAGE_TURNS, before: str | None = None) -> Transcript:
        """The end of the thread as events, each call with its latest outcome. The cost follows the page's size.

        Args:
            turns: How many of the user's messages the page holds, with all that followed from them. At most 1,000.
            before: The `earlier` of a page, for the one in front of it.
        """
        return complete(self._reader.transcript(SYNC, turns, before))

    async def atranscript(self, *, turns: int = PAGE_TURNS, before: str | None = None) -> Transcript:
        """The async twin of `transcript`."""
        return await self._reader.transcript(ASYNC, turns, before)

    def file(self, id: str) -> bytes:
        """The content of a file that the transcript lists. Text is in UTF-8."""
        return complete(self._reader.file(SYNC, identifier(id, "A file's id")))

    async def afile(self, id: str) -> bytes:
        """The async twin of `file`."""
        return await self._reader.file(ASYNC, identifier(id, "A file's id"))

    def history(self) -> list[HumanMessage | AIMessage]:
        """What the user said and the replies, each with its agent as `name`."""
        return complete(self._reader.history(SYNC))

    async def ahistory(self) -> list[HumanMessage | AIMessage]:
        """The async twin of `history`."""
        return await self._reader.history(ASYNC)

    def _run(self, input: Input, config: Config) -> Reply:
        return complete(self._conversation.run(SYNC, input, config))

    async def _arun(self, input: Input, config: Config) -> Reply:
        await self._wait_for_dropped_streams()
        return await self._conversation.run(ASYNC, input, config)

    async def _wait_for_dropped_streams(self) -> None:
        """After a `break`, Python closes an async generator only later. Until then it holds the thread."""
        loop = asyncio.get_running_loop()
        if dropped := [end for end, stream in list(self._streams.items()) if not stream() and end.get_loop() is loop]:
            await asyncio.wait(dropped)
