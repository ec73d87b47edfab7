"""A run's checkpointer. It reads through the cache of recent threads, and stores only while the run has its lease."""

from collections.abc import Callable, Iterator, Mapping, Sequence, Set
from contextlib import contextmanager
from dataclasses import dataclass, field
from operator import methodcaller
from typing import Any

from langchain_core.messages import AnyMessage
from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import BaseCheckpointSaver, Checkpoint, CheckpointTuple, DeltaChannelHistory

from mentorgraph.concurrency.drivers import ASYNC
from mentorgraph.storage.leases import Lease
from mentorgraph.storage.recent import RecentThreads, copies_of
from mentorgraph.storage.savers import SaverAdapter

_STEPS_A_SNAPSHOT = 60_000


@dataclass(eq=False)
class Checkpointer(SaverAdapter):
    """Without a `lease`, as between runs, it only passes calls on."""

    recent: RecentThreads | None = None
    lease: Lease | None = None
    memo: dict[Any, Any] = field(default_factory=dict, init=False)
    """Lasts as long as the thread is in the cache."""
    has_failed: bool = field(default=False, init=False)
    """Whether something could not be stored."""
    _loaded: CheckpointTuple | None = field(default=None, init=False)
    _originals: Sequence[AnyMessage] = field(default=(), init=False)
    _copies: Sequence[AnyMessage] = field(default=(), init=False)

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
            return {recent.name: {"seed": self._load(recent, loaded), "writes": []}}

    def _load(self, recent: RecentThreads, at: CheckpointTuple) -> Sequence[AnyMessage]:
        """The graph's caller gets these messages, and may change them. So they are copies."""
        entry = recent.load(self.saver, at, None)
        self.memo, self._originals = entry.memo, entry.messages
        self._copies = self.memo[copies_of] = copies_of(entry.messages, self.memo.get(copies_of, ()))
        return list(self._copies)

    def originals(self, messages: Sequence[AnyMessage]) -> Sequence[AnyMessage]:
        """The messages, with the cached ones in place of their copies. Only those are safe to keep in `memo`."""
        count = min(len(messages), len(self._copies))
        is_unchanged = count and messages[:count] == self._copies[:count]
        return [*self._originals[:count], *messages[count:]] if is_unchanged else messages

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
    """A chat shows nobody its state. So it loads only the last turns, copies none, and stores its run all at once."""

    turns: int | None = field(default=None, init=False)
    """How many turns the run needs at least, or None for all."""
    needed_ids: Set[str] = field(default=frozenset(), init=False)
    """Messages that it needs as well, however old they are."""
    _first_id: str | None = field(default=None, init=False)
    """That of the run's first message, if the thread has more before it."""
    _held_back: list[Callable[[Any], Any]] | None = field(default_factory=list, init=False)
    """`None` once flushed, after which each store goes straight through."""

    def flush(self) -> None:
        stores, self._held_back = self._held_back, None
        if stores and self.lease:
            with self._noting_failure(), self.lease.fenced(self.saver) as saver:
                for store in stores:
                    store(saver)

    def _remember(self, found: CheckpointTuple | None) -> CheckpointTuple | None:
        # LangGraph counts steps, and stores the whole thread again every 5,000. That need only happen often enough to
        # keep a whole read within SQLite's limit on parameters, so the count starts afresh until then.
        if found and found.metadata.get("step", 0) % _STEPS_A_SNAPSHOT < _STEPS_A_SNAPSHOT - 6_000:
            found.metadata.pop("counters_since_delta_snapshot", None)
        return super()._remember(found)

    def _load(self, recent: RecentThreads, at: CheckpointTuple) -> Sequence[AnyMessage]:
        entry = recent.load(self.saver, at, self.turns)
        if self.needed_ids and not entry.is_whole and self.needed_ids - {message.id for message in entry.messages}:
            entry = recent.load(self.saver, at, None)
        self.memo, self._first_id = entry.memo, None if entry.is_whole else entry.messages[0].id
        return entry.messages

    def _with_whole_thread(self, checkpoint: Checkpoint) -> Checkpoint:
        """A snapshot stands for the whole thread from then on, so it must hold the turns that the run did not load."""
        values = checkpoint["channel_values"]
        if not (self._first_id and self.recent and self._loaded and (snapshot := values.get(self.recent.name))):
            return checkpoint
        with self.in_use():
            whole = self.recent.load(self.saver, self._loaded, None).messages
        older = whole[: [message.id for message in whole].index(self._first_id)]
        completed = snapshot._replace(value=[*older, *snapshot.value])
        return {**checkpoint, "channel_values": {**values, self.recent.name: completed}}

    def put(self, config: RunnableConfig, checkpoint: Checkpoint, *args: Any, **kwargs: Any) -> Any:
        return super().put(config, self._with_whole_thread(checkpoint), *args, **kwargs)

    async def aput(self, config: RunnableConfig, checkpoint: Checkpoint, *args: Any, **kwargs: Any) -> Any:
        if self._first_id and self.recent and self.recent.name in checkpoint["channel_values"]:
            checkpoint = await ASYNC.storage(self._with_whole_thread, checkpoint)
        return await super().aput(config, checkpoint, *args, **kwargs)

    def _store(self, method: str, *args: Any, **kwargs: Any) -> Any:
        if self._held_back is None:
            return super()._store(method, *args, **kwargs)
        return self._held_back.append(methodcaller(method, *args, **kwargs))

    async def _astore(self, method: str, *args: Any, **kwargs: Any) -> Any:
        if self._held_back is None:
            return await super()._astore(method, *args, **kwargs)
        return self._store(method, *args, **kwargs)
