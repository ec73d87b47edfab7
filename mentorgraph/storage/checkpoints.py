"""One checkpointer for sync and async runs, which stores nothing for a run that has lost its thread."""

import pickle
from collections.abc import AsyncIterator, Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass, field, replace
from operator import methodcaller
from typing import Any, Self

from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import BaseCheckpointSaver, CheckpointTuple, DeltaChannelHistory

from mentorgraph.drivers import ASYNC
from mentorgraph.storage.leases import Lease
from mentorgraph.storage.recent import RecentThreads


@dataclass(eq=False)
class Checkpointer(BaseCheckpointSaver[Any]):
    """Wraps one of LangGraph's savers. Where that has no async methods, its sync ones run on a thread."""

    saver: BaseCheckpointSaver[Any]
    in_use: Callable[[], AbstractContextManager[None]] = nullcontext
    sync_only: bool = False
    recent: RecentThreads | None = None
    lease: Lease | None = None
    is_for_chat: bool = False
    """A chat shows nobody its state, so it needs no copy of what `recent` holds, and its stores wait for `flush`."""
    _deferred: list[Callable[[Any], Any]] = field(default_factory=list, init=False)
    _loaded: CheckpointTuple | None = field(default=None, init=False)
    memo: dict[Any, Any] = field(default_factory=dict, init=False)
    """Lasts as long as the messages that the run was given."""
    has_failed: bool = field(default=False, init=False)

    def __post_init__(self) -> None:
        self.serde = self.saver.serde

    @classmethod
    def for_run(cls, saver: BaseCheckpointSaver[Any], lease: Lease | None, *, is_for_chat: bool) -> Self:
        wrapped = saver if isinstance(saver, cls) else cls(saver)
        return replace(wrapped, lease=lease, is_for_chat=is_for_chat and wrapped.recent is not None)

    def _call(self, method: str, *args: Any, **kwargs: Any) -> Any:
        with self.in_use():
            return getattr(self.saver, method)(*args, **kwargs)

    async def _acall(self, method: str, *args: Any, **kwargs: Any) -> Any:
        if not self.sync_only:
            try:
                return await getattr(self.saver, f"a{method}")(*args, **kwargs)
            except NotImplementedError:
                self.sync_only = True
        return await ASYNC.storage(self._call, method, *args, **kwargs)

    def flush(self) -> None:
        """Store a chat's run in one transaction."""
        stores, self.is_for_chat = self._deferred, False
        if stores and self.lease:
            with self._noting_failure(), self.lease.fenced(self.saver) as saver:
                for store in stores:
                    store(saver)

    def _store(self, method: str, *args: Any, **kwargs: Any) -> Any:
        if self.is_for_chat:
            return self._deferred.append(methodcaller(method, *args, **kwargs))
        if self.lease is None:
            return self._call(method, *args, **kwargs)
        with self._noting_failure(), self.lease.fenced(self.saver) as saver:
            return getattr(saver, method)(*args, **kwargs)

    async def _astore(self, method: str, *args: Any, **kwargs: Any) -> Any:
        if self.is_for_chat:
            return self._store(method, *args, **kwargs)
        if self.sync_only:
            return await ASYNC.storage(self._store, method, *args, **kwargs)
        with self._noting_failure():
            if self.lease:
                await ASYNC.storage(self.lease.verify)
            return await self._acall(method, *args, **kwargs)

    @contextmanager
    def _noting_failure(self) -> Iterator[None]:
        try:
            yield
        except BaseException:
            self.has_failed = True
            raise

    def get_tuple(self, config: RunnableConfig) -> CheckpointTuple | None:
        found: CheckpointTuple | None = self._call("get_tuple", config)
        return self._noted(found)

    async def aget_tuple(self, config: RunnableConfig) -> CheckpointTuple | None:
        found: CheckpointTuple | None = await self._acall("get_tuple", config)
        return self._noted(found)

    def _noted(self, found: CheckpointTuple | None) -> CheckpointTuple | None:
        if self.lease:
            self._loaded = found
        return found

    def get_delta_channel_history(
        self, *, config: RunnableConfig, channels: Sequence[str]
    ) -> Mapping[str, DeltaChannelHistory]:
        loaded, recent = self._loaded, self.recent
        is_loaded = loaded and loaded.checkpoint["id"] == config["configurable"].get("checkpoint_id")
        if loaded and recent and is_loaded and channels == [recent.name]:
            with self.in_use():
                _, messages, memo, _ = recent.load(self.saver, loaded)
            if self.is_for_chat:
                self.memo = memo
            else:
                messages = pickle.loads(pickle.dumps(messages))  # a deep copy, several times as fast as `deepcopy`
            return {recent.name: {"seed": messages, "writes": []}}
        return dict(self._call("get_delta_channel_history", config=config, channels=channels))

    async def aget_delta_channel_history(
        self, *, config: RunnableConfig, channels: Sequence[str]
    ) -> Mapping[str, DeltaChannelHistory]:
        if self.sync_only:
            return await ASYNC.storage(self.get_delta_channel_history, config=config, channels=channels)
        return dict(await self._acall("get_delta_channel_history", config=config, channels=channels))

    def put(self, *args: Any, **kwargs: Any) -> Any:
        return self._store("put", *args, **kwargs)

    async def aput(self, *args: Any, **kwargs: Any) -> Any:
        return await self._astore("put", *args, **kwargs)

    def put_writes(self, config: RunnableConfig, writes: Sequence[Any], task_id: str, task_path: str = "") -> None:
        self._store("put_writes", config, writes, task_id, task_path)

    async def aput_writes(
        self, config: RunnableConfig, writes: Sequence[Any], task_id: str, task_path: str = ""
    ) -> None:
        await self._astore("put_writes", config, writes, task_id, task_path)

    def delete_thread(self, thread_id: str) -> None:
        self._call("delete_thread", thread_id)
        if self.recent:
            self.recent.forget(thread_id)

    async def adelete_thread(self, thread_id: str) -> None:
        await ASYNC.storage(self.delete_thread, thread_id)

    def get_next_version(self, current: Any, channel: None) -> Any:
        return self.saver.get_next_version(current, channel)

    def list(self, config: RunnableConfig | None, **filters: Any) -> Iterator[CheckpointTuple]:
        # Read whole, as SQLite's saver holds its lock for as long as its iterator is open.
        with self.in_use():
            return iter([*self.saver.list(config, **filters)])

    async def alist(self, config: RunnableConfig | None, **filters: Any) -> AsyncIterator[CheckpointTuple]:
        for found in await ASYNC.storage(self.list, config, **filters):
            yield found
