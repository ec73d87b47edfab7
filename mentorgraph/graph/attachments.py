"""Stores what comes with a user's message as a run begins, and fetches it when it is needed."""

import json
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from langchain_core.messages import AnyMessage, HumanMessage

from mentorgraph.concurrency.drivers import Driver
from mentorgraph.storage import threads
from mentorgraph.storage.database import Database
from mentorgraph.storage.leases import Lease
from mentorgraph.transcript.files import (
    TEXT,
    Block,
    detached,
    files_in,
    may_have_files,
    reattached,
    referred_to,
    text_of,
)
from mentorgraph.transcript.marks import PageMark, metadata, page_mark


@dataclass
class Attachments:
    """One thread's, for one run or one reading. It checks no owner, and reads each file once."""

    io: Driver
    database: Database
    thread_id: str
    _blocks: dict[str, Block] = field(default_factory=dict)

    async def keep(self, lease: Lease, messages: Sequence[AnyMessage]) -> list[AnyMessage]:
        """Store the messages' files, and give the messages with references in their place.

        A run that dies stores no checkpoint, and the ledger has only the words that led to its calls. So a message
        that has more than words is also noted here, for `lost_message`.
        """
        kept, contents = [], dict[str, str]()
        for given in messages:
            message, files = detached(given)
            kept.append(message)
            if message.type == "human" and (files or any(page_mark(message))):
                contents |= {**files, _note_id(message.id): json.dumps([message.content, *page_mark(message)])}
        if contents:
            await self.io.storage(threads.keep_attachments, lease, contents)
        return kept

    async def lost_message(self, id: str, words: str) -> HumanMessage:
        """A message that no checkpoint holds, with all that came with it."""
        for note in (await self._read([_note_id(id)])).values():
            content, *mark = json.loads(note)
            return HumanMessage(content, id=id, response_metadata=metadata(PageMark(*mark)))
        return HumanMessage(words, id=id)

    async def block(self, id: str) -> Block | None:
        await self._load([id])
        return self._blocks.get(id)

    async def put_back(self, messages: Sequence[AnyMessage]) -> list[AnyMessage]:
        """The messages with their files in place of references."""
        await self._load(referred_to(messages))
        return [reattached(message, self._blocks) for message in messages]

    async def texts(self, messages: Sequence[AnyMessage]) -> list[str]:
        """The content of each text file in the messages."""
        files = (found for message in filter(may_have_files, messages) for found in files_in(message))
        found = [(block, file.id) for block, file in files if file.kind == TEXT]
        await self._load(id for _, id in found if id)
        return [text_of(self._blocks.get(id or "", block)) for block, id in found]

    async def _load(self, ids: Iterable[str]) -> None:
        if missing := {id for id in ids if id not in self._blocks and id.isalnum()}:
            self._blocks.update({id: json.loads(content) for id, content in (await self._read(missing)).items()})

    async def _read(self, ids: Iterable[str]) -> dict[str, str]:
        return await self.io.storage(threads.read_attachments, self.database, self.thread_id, list(ids))


def _note_id(message_id: str | None) -> str:
    """No file's id has a colon."""
    return f"message:{message_id}"
