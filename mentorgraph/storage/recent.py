"""Keeps the messages of recently used threads in memory, so that a turn's cost does not grow with its thread."""

import threading
from collections import OrderedDict
from typing import Any

from langchain_core.runnables import RunnableConfig
from langgraph.channels import DeltaChannel
from langgraph.checkpoint.base import BaseCheckpointSaver, CheckpointTuple

_MAX_MESSAGES = 20_000
_MAX_CHECKPOINTS_BEHIND = 32


class RecentThreads:
    """An entry is a channel's value at one checkpoint, which never changes. Later writes are read from storage."""

    def __init__(self, name: str, channel: DeltaChannel[Any]) -> None:
        self.name, self._channel = name, channel
        self._entries: OrderedDict[str, tuple[str, list[Any]]] = OrderedDict()
        self._size = 0
        self._lock = threading.Lock()

    def value_at(self, saver: BaseCheckpointSaver[Any], target: CheckpointTuple) -> list[Any]:
        thread_id = target.config["configurable"]["thread_id"]
        seed, writes = self._catch_up(saver, target, self.forget(thread_id)) or self._read(saver, target.config)
        channel = self._channel.from_checkpoint(seed)
        channel.replay_writes(writes)
        value: list[Any] = channel.get()
        self._keep(thread_id, target.checkpoint["id"], value)
        return value

    def forget(self, thread_id: str) -> tuple[str, list[Any]] | None:
        with self._lock:
            entry = self._entries.pop(thread_id, None)
            self._size -= len(entry[1]) if entry else 0
            return entry

    def _catch_up(
        self, saver: BaseCheckpointSaver[Any], at: CheckpointTuple, entry: tuple[str, list[Any]] | None
    ) -> tuple[Any, list[Any]] | None:
        writes: list[Any] = []
        for _ in range(_MAX_CHECKPOINTS_BEHIND if entry else 0):
            if entry and at.checkpoint["id"] == entry[0]:
                return entry[1], writes
            parent = saver.get_tuple(at.parent_config) if at.parent_config else None
            if parent is None or self.name in parent.checkpoint["channel_values"]:
                break
            at, writes = parent, [*(write for write in parent.pending_writes or () if write[1] == self.name), *writes]
        return None

    def _read(self, saver: BaseCheckpointSaver[Any], config: RunnableConfig) -> tuple[Any, list[Any]]:
        history = saver.get_delta_channel_history(config=config, channels=[self.name])[self.name]
        return history.get("seed"), history["writes"]

    def _keep(self, thread_id: str, checkpoint_id: str, value: list[Any]) -> None:
        with self._lock:
            self._size += len(value) - len(self._entries.get(thread_id, ("", ()))[1])
            self._entries[thread_id] = (checkpoint_id, value)
            while self._size > _MAX_MESSAGES and len(self._entries) > 1:
                self._size -= len(self._entries.popitem(last=False)[1][1])
