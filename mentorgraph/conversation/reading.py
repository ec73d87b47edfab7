"""Reads a chat's thread back from storage, for either driver. Only its owner may."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any, cast

from langchain_core.messages import AIMessage, AnyMessage, HumanMessage

from mentorgraph.concurrency.drivers import Driver
from mentorgraph.errors import InvalidInput
from mentorgraph.events import Transcript
from mentorgraph.graph.attachments import Attachments
from mentorgraph.graph.hosts.guarded import GuardedGraph
from mentorgraph.graph.routing import speaks_to_user
from mentorgraph.graph.state import MESSAGES
from mentorgraph.hosting.identity import check_transcript
from mentorgraph.hosting.interrupts import as_question, pauses_at
from mentorgraph.llm.prompts import NO_REMARK
from mentorgraph.reply import Confirmation, Question, Usage, batched
from mentorgraph.storage.checkpoints import Checkpointer
from mentorgraph.storage.records import CallRecord
from mentorgraph.storage.tail import Tail, read_tail, turn_starts
from mentorgraph.transcript.calls import answered_calls
from mentorgraph.transcript.files import bytes_of
from mentorgraph.transcript.marks import call_id, digest, message_key, placement
from mentorgraph.transcript.retelling import Retelling
from mentorgraph.transcript.turn import Turn, current_turn, turns
from mentorgraph.user import User

PAGE_TURNS = 50
MAX_PAGE_TURNS = 1_000

# A checkpoint's id, and the digest of a turn's id.
_CURSOR = re.compile(r"([\w-]{1,64})\.([0-9a-f]{32})", re.ASCII)
_BAD_CURSOR = "before must be the `earlier` of a page of this thread's transcript."


@dataclass(frozen=True)
class ThreadReader:
    graph: GuardedGraph
    user: User | None
    thread_id: str

    async def pending(self, io: Driver) -> Confirmation | None:
        return _as_batch(await io.storage(self.graph.app.ledger.pending, self.thread_id, self.user))

    async def question(self, io: Driver) -> Question | None:
        if not await io.storage(self.graph.app.ledger.check_owner, self.thread_id, self.user):
            return None
        return self._question(await self._tail(io, lambda messages: bool(turn_starts(messages))))

    async def history(self, io: Driver) -> list[HumanMessage | AIMessage]:
        is_known = await io.storage(self.graph.app.ledger.check_owner, self.thread_id, self.user)
        messages = await self.graph.stored_messages(io, self.thread_id, with_files=True)
        if not is_known:
            check_transcript(messages, self.user, self.thread_id)
        said: list[HumanMessage | AIMessage] = []
        for turn in turns(messages):
            if turn.message:
                said.append(HumanMessage(turn.message.content, id=turn.id))
            if reply := turn.reply:
                said.append(AIMessage(str(reply.message.text), id=reply.message.id, name=reply.agent))
        return said

    async def file(self, io: Driver, id: str) -> bytes:
        ledger = self.graph.app.ledger
        is_known = await io.storage(ledger.check_owner, self.thread_id, self.user)
        if not (is_known and (block := await Attachments(io, ledger.database, self.thread_id).block(id))):
            raise InvalidInput("This thread has no file with that id.")
        return bytes_of(block)

    async def transcript(self, io: Driver, count: int, before: str | None) -> Transcript:
        return (await self.with_results(io, count, before))[0]

    async def with_results(self, io: Driver, count: int, before: str | None) -> tuple[Transcript, dict[str, str]]:
        """A page, and for a developer's eyes what the model was told of each of its calls, by the call's id."""
        app = self.graph.app
        tail, page, earlier = await self._page(io, count, before)
        keys = [message_key(step.message) for turn in page for step in turn.own_steps if step.message.tool_calls]
        records = {record.id: record for record in await io.storage(app.ledger.of_batches, self.thread_id, keys)}
        now = await io.storage(app.ledger.database.time) if any(not r.has_outcome for r in records.values()) else 0
        records.update({id: record.ended("expired") for id, record in records.items() if record.has_expired(now)})

        def speaks(agent: str, turn: Turn) -> bool:
            return agent in app.catalog.agents and speaks_to_user(app, agent, turn)

        texts = app.policy.texts(self.user)
        retelling = Retelling(self.thread_id, records, app.catalog.actions, texts, speaks, NO_REMARK)
        if before is None:
            question = self._question(tail)
            waiting = _as_batch([record for record in records.values() if record.status == "pending"])
            # A run that is under way, or that died, has left its calls in the ledger alone.
            stored_at = datetime.fromisoformat(tail.head.checkpoint["ts"]).timestamp() if tail.head else 0
            recent = [r for r in records.values() if r.created_at > stored_at or not r.has_outcome or _is_last(r, page)]
            events = retelling.last_page(page, recent, question or waiting)
        else:
            events = retelling.page(page)
        told = {
            call_id(self.thread_id, message_key(step.message), result.tool_call_id): str(result.text)
            for turn in page
            for step, _, result in answered_calls(turn)
        }
        return Transcript((event.within(self.thread_id, self.user, Usage()) for event in events), earlier), told

    async def _page(self, io: Driver, count: int, before: str | None) -> tuple[Tail, list[Turn], str | None]:
        """The last `count` turns in front of a cursor, and the cursor for those in front of them."""
        if type(count) is not int or not 0 < count <= MAX_PAGE_TURNS:
            raise InvalidInput(f"turns must be a whole number from 1 to {MAX_PAGE_TURNS:,}, not {count!r:.40}.")
        cursor = _CURSOR.fullmatch(before) if isinstance(before, str) else None
        if before is not None and not cursor:
            raise InvalidInput(_BAD_CURSOR)

        def end_of_page(messages: Sequence[AnyMessage]) -> int | None:
            if not cursor:
                return len(messages)
            return next((i for i in turn_starts(messages) if digest(messages[i].id or "") == cursor[2]), None)

        is_known = await io.storage(self.graph.app.ledger.check_owner, self.thread_id, self.user)

        def is_enough(messages: list[AnyMessage]) -> bool:
            # Without the ledger's note of an owner, the thread's first answer says whose it is.
            return is_known and len(turn_starts(messages[: end_of_page(messages) or 0])) > count

        tail = await self._tail(io, is_enough, cursor[1] if cursor else None)
        if cursor and end_of_page(tail.messages) is None:
            tail = await self._tail(io, is_enough)  # the cursor's checkpoint is only a shortcut
        messages = tail.messages
        if not is_known:
            check_transcript(messages, self.user, self.thread_id)
        if (end := end_of_page(messages)) is None:
            raise InvalidInput(_BAD_CURSOR)
        starts = turn_starts(messages[:end])
        page = turns(messages, starts[-count] if len(starts) > count else 0, end)
        if len(starts) <= count:
            return tail, page, None
        up_to_first_turn = messages[: page[1].start if page[1:] else end]
        return tail, page, f"{tail.checkpoint_with(up_to_first_turn)}.{digest(page[0].id)}"

    async def _tail(
        self, io: Driver, is_enough: Callable[[list[AnyMessage]], bool], checkpoint_id: str | None = None
    ) -> Tail:
        def can_stop(messages: list[AnyMessage]) -> bool:
            # A message that belongs in front of one that is not yet read is out of its place.
            ids = {None, *(message.id for message in messages)}
            return is_enough(messages) and all(placement(message).before in ids for message in messages)

        saver = Checkpointer.for_run(cast(Any, self.graph.checkpointer), None, is_for_chat=False)
        return await read_tail(io, saver, self.thread_id, MESSAGES, can_stop, checkpoint_id)

    def _question(self, tail: Tail) -> Question | None:
        turn = current_turn(tail.messages)
        return next((as_question(pause, turn, self.thread_id) for pause in pauses_at(tail.head)), None)


def _as_batch(waiting: list[CallRecord]) -> Confirmation | None:
    return batched([record.as_confirmation() for record in sorted(waiting, key=lambda record: record.index)])


def _is_last(record: CallRecord, page: list[Turn]) -> bool:
    return bool(page) and record.turn_id == page[-1].id
