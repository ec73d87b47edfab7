"""A run's checkpointer. It reads through the cache of recent threads, and stores only while the run has its lease."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from operator import methodcaller
from typing import Any

from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import BaseCheckpointSaver, CheckpointTuple, DeltaChannelHistory

from mentorgraph.concurrency.drivers import ASYNC
from mentorgraph.storage.leases import Lease
from mentorgraph.storage.recent import Entry, RecentThreads, copy_message
from mentorgraph.storage.savers import SaverAdapter


@dataclass(eq=False)
class Checkpointer(SaverAdapter):
    """Without a `lease`, as between runs, it only passes calls on."""

    recent: RecentThreads | None = None
    lease: Lease | None = None
    memo: dict[Any, Any] = field(default_factory=dict, init=False)
    """Lasts as long as the messages that the run was given."""
    has_failed: bool = field(default=False, init=False)
    """Whether something could not be stored."""
    _loaded: CheckpointTuple | None = field(default=None, init=False)

    @staticmethod
    def for_run(saver: BaseCheckpointSaver[Any], lease: Lease | None, *, is_for_chat: bool) -> "Checkpointer":
        """One run's own checkpointer over a graph's. Call its `flush` as the run ends."""
        shared = saver if isinstance(saver, Checkpointer) else Checkpointer(saver)
        kind = ChatCheckpointer if is_for_chat and shared.recent else Checkpointer
        return kind(shared.saver, shared.in_use, shared.sync_only, shared.recent, lease)

    def flush(self) -> None:
        """Store whatever was held back."""

    def get_tuple(self, config: RunnableConfig) -> CheckpointTuple | None:
        return self._remember(super().get_tuple(config))

    async def aget_tuple(self, config: RunnableConfig) -> CheckpointTuple | None:
        return self._remember(await super().aget_tuple(config))

    def _remember(self, found: CheckpointTuple | None) -> CheckpointTuple | None:
        if self.lease:
            self._loaded = found
        return found

    def get_delta_channel_history(
        self, *, config: RunnableConfig, channels: Sequence[str]
    ) -> Mapping[str, DeltaChannelHistory]:
        loaded, recent = self._loaded, self.recent
        is_loaded = loaded and loaded.checkpoint["id"] == config["configurable"].get("checkpoint_id")
        if not (loaded and recent and is_loaded and channels == [recent.name]):
            return super().get_delta_channel_history(config=config, channels=channels)
        with self.in_use():
            entry = recent.load(self.saver, loaded)
        return {recent.name: {"seed": self._messages_for_run(entry), "writes": []}}

    def _messages_for_run(self, entry: Entry) -> Sequence[Any]:
        # The graph's caller gets these messages, and may change them.
        return [copy_message(message) for message in entry.messages]

    def _store(self, method: str, *args: Any, **kwargs: Any) -> Any:
        if self.lease is None:
            return super()._store(method, *args, **kwargs)
        with self._noting_failure(), self.lease.fenced(self.saver) as saver:
            return getattr(saver, method)(*args, **kwargs)

    async def _astore(self, method: str, *args: Any, **kwargs: Any) -> Any:
        if self.sync_only:
            return await ASYNC.storage(self._store, method, *args, **kwargs)
        with self._noting_failure():
            if self.lease:
                await ASYNC.storage(self.lease.verify)
            return await super()._astore(method, *args, **kwargs)

    @contextmanager
    def _noting_failure(self) -> Iterator[None]:
        try:
            yield
        except BaseException:
            self.has_failed = True
            raise

    def delete_thread(self, thread_id: str) -> None:
        super().delete_thread(thread_id)
        self._forget(thread_id)

    async def adelete_thread(self, thread_id: str) -> None:
        await super().adelete_thread(thread_id)
        self._forget(thread_id)

    def _forget(self, thread_id: str) -> None:
        if self.recent:
            self.recent.forget(thread_id)


@dataclass(eq=False)
class ChatCheckpointer(Checkpointer):
    """A chat shows nobody its state. So it shares the cached messages, and stores its whole run in one transaction."""

    _held_back: list[Callable[[Any], Any]] | None = field(default_factory=list, init=False)
    """`None` once flushed, after which each store goes straight through."""

    def flush(self) -> None:
        stores, self._held_back = self._held_back, None
        if stores and self.lease:
            with self._noting_failure(), self.lease.fenced(self.saver) as saver:
                for store in stores:
                    store(saver)

    def _messages_for_run(self, entry: Entry) -> Sequence[Any]:
        self.memo = entry.memo
        return entry.messages

    def _store(self, method: str, *args: Any, **kwargs: Any) -> Any:
        if self._held_back is None:
            return super()._store(method, *args, **kwargs)
        return self._held_back.append(methodcaller(method, *args, **kwargs))

    async def _astore(self, method: str, *args: Any, **kwargs: Any) -> Any:
        if self._held_back is None:
            return await super()._astore(method, *args, **kwargs)
        return self._store(method, *args, **kwargs)
