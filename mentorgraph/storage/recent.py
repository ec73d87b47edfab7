"""Keeps the messages of recently used threads in memory, so that a turn need not read and decode its whole thread.

A turn still costs more as its thread grows, as each step goes over the list of messages, but far less than a read.
"""

import copy
import threading
from collections import OrderedDict
from typing import Any, NamedTuple

from langchain_core.messages import BaseMessage
from langchain_core.runnables import RunnableConfig
from langgraph.channels import DeltaChannel
from langgraph.checkpoint.base import BaseCheckpointSaver, CheckpointTuple

from mentorgraph.storage.tail import channel_writes

_IMMUTABLE = frozenset({str, int, float, bool, bytes, type(None)})
_MAX_BYTES = 64_000_000
_BYTES_A_MESSAGE = 3_000
_MAX_CHECKPOINTS_BEHIND = 32


class Entry(NamedTuple):
    """`memo` is for whatever the graph works out from these messages, and is dropped with them."""

    checkpoint_id: str
    messages: list[Any]
    memo: dict[Any, Any]
    size: int


class RecentThreads:
    """An entry is a channel's value at one checkpoint, which never changes. Later writes are read from storage."""

    def __init__(self, name: str, channel: DeltaChannel[Any]) -> None:
        self.name, self._channel = name, channel
        self._entries: OrderedDict[str, Entry] = OrderedDict()
        self._size = 0
        self._lock = threading.Lock()

    def load(self, saver: BaseCheckpointSaver[Any], target: CheckpointTuple) -> Entry:
        thread_id = target.config["configurable"]["thread_id"]
        earlier = self.forget(thread_id)
        seed, writes = self._catch_up(saver, target, earlier) or self._read(saver, target.config)
        channel = self._channel.from_checkpoint(seed)
        channel.replay_writes(writes)
        messages, (_, known, memo, size) = channel.get(), earlier or Entry("", [], {}, 0)
        size += sum(_BYTES_A_MESSAGE + len(str(message.content)) for message in messages[len(known) :])
        entry = Entry(target.checkpoint["id"], messages, memo, size)
        self._keep(thread_id, entry)
        return entry

    def forget(self, thread_id: str) -> Entry | None:
        with self._lock:
            entry = self._entries.pop(thread_id, None)
            self._size -= entry.size if entry else 0
            return entry

    def _catch_up(
        self, saver: BaseCheckpointSaver[Any], at: CheckpointTuple, entry: Entry | None
    ) -> tuple[Any, list[Any]] | None:
        writes: list[Any] = []
        for _ in range(_MAX_CHECKPOINTS_BEHIND if entry else 0):
            if entry and at.checkpoint["id"] == entry.checkpoint_id:
                return entry.messages, writes
            parent = saver.get_tuple(at.parent_config) if at.parent_config else None
            if parent is None or self.name in parent.checkpoint["channel_values"]:
                break
            at, writes = parent, [*channel_writes(parent, self.name), *writes]
        return None

    def _read(self, saver: BaseCheckpointSaver[Any], config: RunnableConfig) -> tuple[Any, list[Any]]:
        history = saver.get_delta_channel_history(config=config, channels=[self.name])[self.name]
        return history.get("seed"), history["writes"]

    def _keep(self, thread_id: str, entry: Entry) -> None:
        with self._lock:
            if self._entries.setdefault(thread_id, entry) is entry:
                self._size += entry.size
            while self._size > _MAX_BYTES and len(self._entries) > 1:
                self._size -= self._entries.popitem(last=False)[1].size


def copy_message(message: BaseMessage) -> BaseMessage:
    """A deep copy that shares its texts. It is faster than `deepcopy`, and than a round trip through `pickle`."""
    copied = copy.copy(message)
    for fields in (vars(copied), copied.model_extra or {}):
        for name, value in fields.items():
            if type(value) not in _IMMUTABLE:
                fields[name] = _copy_data(value)
    return copied


def _copy_data(value: Any) -> Any:
    if type(value) is dict:
        return {k: v if type(v) in _IMMUTABLE else _copy_data(v) for k, v in value.items()} if value else {}
    if type(value) is list:
        return [_copy_data(item) for item in value] if value else []
    return copy.deepcopy(value)
