"""Keeps the messages of recently used threads in memory, so that a turn need not read and decode them again."""

import threading
from collections import OrderedDict
from collections.abc import Sequence
from itertools import zip_longest
from typing import Any, NamedTuple

from langchain_core.messages import AnyMessage
from langgraph.channels import DeltaChannel
from langgraph.checkpoint.base import BaseCheckpointSaver, CheckpointTuple

from mentorgraph.concurrency.drivers import SYNC, complete
from mentorgraph.storage.tail import channel_writes, only_adds, read_tail, turn_starts

_MAX_BYTES = 64_000_000
_MAX_THREADS = 1_000
_BYTES_A_MESSAGE = 4_000
_COPIES_OF_A_TEXT = 3
_MAX_CHECKPOINTS_BEHIND = 32
_STEPS_A_TURN = 6


class Entry(NamedTuple):
    """A thread's messages at one checkpoint: all of them, or those of its last turns.

    `memo` is for whatever the graph works out from these messages, and is dropped with them.
    """

    checkpoint_id: str
    messages: list[AnyMessage]
    is_whole: bool
    memo: dict[Any, Any]
    size: int


class RecentThreads:
    """What a checkpoint holds never changes, so an entry stays true. Later writes are read from storage."""

    def __init__(self, name: str, channel: DeltaChannel[Any]) -> None:
        self.name, self._channel = name, channel
        self._entries: OrderedDict[str, Entry] = OrderedDict()
        self._size = 0
        self._lock = threading.Lock()

    def load(self, saver: BaseCheckpointSaver[Any], target: CheckpointTuple, turns: int | None) -> Entry:
        """The whole thread or, given `turns`, an end of it that holds at least so many."""
        thread_id = target.config["configurable"]["thread_id"]
        earlier = self.forget(thread_id)
        entry = earlier and (earlier.is_whole or turns) and self._catch_up(saver, target, earlier)
        entry = entry or self._read(saver, target, turns)
        if turns and (start := _start_of_last(turns, entry.messages)):
            entry = self._entry(target, entry.messages[start:], False, entry.memo)
        self._keep(thread_id, entry)
        return entry

    def forget(self, thread_id: str) -> Entry | None:
        with self._lock:
            entry = self._entries.pop(thread_id, None)
            self._size -= entry.size if entry else 0
            return entry

    def _catch_up(self, saver: BaseCheckpointSaver[Any], target: CheckpointTuple, entry: Entry) -> Entry | None:
        at, writes = target, list[Any]()
        for _ in range(_MAX_CHECKPOINTS_BEHIND):
            if at.checkpoint["id"] == entry.checkpoint_id:
                messages = self._replayed(entry.messages, writes)
                size = entry.size + _size(messages[len(entry.messages) :])
                return entry._replace(checkpoint_id=target.checkpoint["id"], messages=messages, size=size)
            parent = saver.get_tuple(at.parent_config) if at.parent_config else None
            if parent is None or self.name in parent.checkpoint["channel_values"]:
                return None
            new = channel_writes(parent, self.name)
            if not (entry.is_whole or only_adds(at, new)):
                return None
            at, writes = parent, [*new, *writes]
        return None

    def _read(self, saver: BaseCheckpointSaver[Any], target: CheckpointTuple, turns: int | None) -> Entry:
        # The saver reads a whole thread faster than its end can be walked, up to about this length.
        if turns and target.metadata.get("step", 0) > turns * _STEPS_A_TURN:
            thread_id, checkpoint_id = target.config["configurable"]["thread_id"], target.checkpoint["id"]

            def is_enough(messages: list[AnyMessage]) -> bool:
                return len(turn_starts(messages)) > turns

            tail = complete(read_tail(SYNC, saver, thread_id, self._channel, is_enough, checkpoint_id))
            start = 0 if tail.is_whole else turn_starts(tail.messages)[-turns]
            return self._entry(target, tail.messages[start:], tail.is_whole, {})
        history = saver.get_delta_channel_history(config=target.config, channels=[self.name])[self.name]
        return self._entry(target, self._replayed(history.get("seed"), history["writes"]), True, {})

    def _entry(self, at: CheckpointTuple, messages: list[AnyMessage], is_whole: bool, memo: dict[Any, Any]) -> Entry:
        return Entry(at.checkpoint["id"], messages, is_whole, memo, _size(messages))

    def _replayed(self, seed: Any, writes: list[Any]) -> list[AnyMessage]:
        channel = self._channel.from_checkpoint(seed)
        channel.replay_writes(writes)
        messages: list[AnyMessage] = channel.get()
        return messages

    def _keep(self, thread_id: str, entry: Entry) -> None:
        with self._lock:
            if self._entries.setdefault(thread_id, entry) is entry:
                self._size += entry.size
            while len(self._entries) > (1 if self._size > _MAX_BYTES else _MAX_THREADS):
                self._size -= self._entries.popitem(last=False)[1].size


def _size(messages: list[AnyMessage]) -> int:
    return sum(_BYTES_A_MESSAGE + _COPIES_OF_A_TEXT * len(str(message.content)) for message in messages)


def _start_of_last(turns: int, messages: list[AnyMessage]) -> int:
    """Where to cut off the older turns. It is 0 until there is a good number of them, so that cuts are few."""
    starts = turn_starts(messages)
    return starts[-turns] if len(starts) > turns + turns // 8 else 0


def copies_of(messages: Sequence[AnyMessage], earlier: Sequence[AnyMessage]) -> list[AnyMessage]:
    """Deep copies. An `earlier` copy serves again unless it was changed, as comparing is far cheaper than copying."""
    return [
        known
        if known and vars(known) == vars(message) and known.model_extra == message.model_extra
        else message.model_copy(deep=True)
        for message, known in zip_longest(messages, earlier[: len(messages)])
    ]
