"""Lets one of LangGraph's savers serve sync and async runs alike."""

from collections.abc import AsyncIterator, Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from typing import Any

from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import BaseCheckpointSaver, CheckpointTuple, DeltaChannelHistory

from mentorgraph.concurrency.background import background
from mentorgraph.concurrency.drivers import ASYNC, start_task


@dataclass(eq=False)
class SaverAdapter(BaseCheckpointSaver[Any]):
    """Wraps a saver. Where that has no async methods, its sync ones run on a thread.

    `in_use` goes round each sync call. Every checkpoint and write is stored through `_store` or `_astore`.
    """

    saver: BaseCheckpointSaver[Any]
    in_use: Callable[[], AbstractContextManager[None]] = nullcontext
    sync_only: bool = False

    def __post_init__(self) -> None:
        self.serde = self.saver.serde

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

    def _store(self, method: str, *args: Any, **kwargs: Any) -> Any:
        return self._call(method, *args, **kwargs)

    async def _astore(self, method: str, *args: Any, **kwargs: Any) -> Any:
        return await self._acall(method, *args, **kwargs)

    def get_tuple(self, config: RunnableConfig) -> CheckpointTuple | None:
        found: CheckpointTuple | None = self._call("get_tuple", config)
        return found

    async def aget_tuple(self, config: RunnableConfig) -> CheckpointTuple | None:
        found: CheckpointTuple | None = await self._acall("get_tuple", config)
        return found

    def get_delta_channel_history(
        self, *, config: RunnableConfig, channels: Sequence[str]
    ) -> Mapping[str, DeltaChannelHistory]:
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
        try:
            self._call("delete_thread", thread_id)
        except NotImplementedError:  # erasing must work from a sync script too, on a saver that is only async
            start_task(background.loop, lambda: self.saver.adelete_thread(thread_id)).future.result()

    async def adelete_thread(self, thread_id: str) -> None:
        await self._acall("delete_thread", thread_id)

    def get_next_version(self, current: Any, channel: None) -> Any:
        return self.saver.get_next_version(current, channel)

    def list(self, config: RunnableConfig | None, **filters: Any) -> Iterator[CheckpointTuple]:
        # Read whole, as SQLite's saver holds its lock for as long as its iterator is open.
        with self.in_use():
            return iter([*self.saver.list(config, **filters)])

    async def alist(self, config: RunnableConfig | None, **filters: Any) -> AsyncIterator[CheckpointTuple]:
        for found in await ASYNC.storage(self.list, config, **filters):
            yield found
