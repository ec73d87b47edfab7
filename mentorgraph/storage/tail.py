"""Reads the end of a thread, at a cost that follows what is read and not the thread's length."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

from langchain_core.messages import AnyMessage, BaseMessage, RemoveMessage
from langchain_core.runnables import RunnableConfig
from langgraph.channels import DeltaChannel
from langgraph.checkpoint.base import BaseCheckpointSaver, CheckpointTuple, PendingWrite

from mentorgraph.concurrency.drivers import Driver

_CHANNEL = "messages"
_FIRST_LOOK = 4


class Tail(NamedTuple):
    """A thread's last messages, oldest first. If it `is_whole`, there are none before them."""

    messages: list[AnyMessage]
    is_whole: bool
    head: CheckpointTuple | None
    """The checkpoint at which the walk began."""
    written_at: dict[str | None, str]
    """By a message's id, the checkpoint that last wrote it."""

    def checkpoint_with(self, messages: Iterable[AnyMessage]) -> str:
        """The first checkpoint that holds these messages as they now are. A later walk can begin there."""
        assert self.head
        return max(self.written_at.get(message.id, self.head.checkpoint["id"]) for message in messages)


async def read_tail(
    io: Driver,
    saver: BaseCheckpointSaver[Any],
    thread_id: str,
    channel: DeltaChannel[Any],
    is_enough: Callable[[list[AnyMessage]], bool],
    checkpoint_id: str | None = None,
) -> Tail:
    """Walk back from a thread's last checkpoint until the messages so far are enough. It checks no owner.

    The tail begins where a checkpoint does, which may be inside a turn. A message that a run wrote again under the
    id of one before the tail looks like a new one.

    Args:
        io: The caller's driver.
        saver: A `Checkpointer`, or a saver with the methods that `io` calls.
        thread_id: The thread.
        channel: The channel `messages`, whose reducer puts the writes together.
        is_enough: Given the tail each time that the walk has grown by half, so it may go over all of it.
        checkpoint_id: Where to begin, in place of the last checkpoint.
    """

    async def read(config: RunnableConfig | None) -> CheckpointTuple | None:
        return await io.either(saver.get_tuple, saver.aget_tuple, config) if config else None

    def merged(snapshot: Any = None) -> list[AnyMessage]:
        replayed = channel.from_checkpoint(snapshot)
        replayed.replay_writes(newest_first[::-1])
        return list(replayed.get())

    newest_first: list[PendingWrite] = []
    walked, next_look, needs_all = 0, _FIRST_LOOK, False
    written_at: dict[str | None, str] = {}
    start = {"checkpoint_id": checkpoint_id} if checkpoint_id else {}
    at = head = await read({"configurable": {"thread_id": thread_id, "checkpoint_ns": "", **start}})
    while at and _CHANNEL not in at.checkpoint["channel_values"]:
        if walked == next_look and not needs_all:
            if is_enough(messages := merged()):
                return Tail(messages, at.parent_config is None, head, written_at)
            next_look += next_look // 2
        # The writes that led to a checkpoint are stored with its parent.
        led_to, at, walked = at, await read(at.parent_config), walked + 1
        writes = channel_writes(at, _CHANNEL) if at else []
        needs_all = needs_all or not only_adds(led_to, writes)
        newest_first += reversed(writes)
        for message in () if needs_all else (message for _, _, value in writes for message in _listed(value)):
            written_at.setdefault(message.id, led_to.checkpoint["id"])
    messages = merged(at.checkpoint["channel_values"][_CHANNEL] if at else None)
    if at and at.parent_config and at.metadata.get("source") == "loop":
        # A snapshot holds the whole thread, so a later walk should begin in front of it. Its run added only to the end.
        starts = [i for i, message in enumerate(messages) if message.type == "human" and message.id not in written_at]
        for message in messages[: starts[-1] if starts else 0]:
            written_at.setdefault(message.id, at.parent_config["configurable"]["checkpoint_id"])
    return Tail(messages, True, head, {} if needs_all else written_at)


def channel_writes(checkpoint: CheckpointTuple, name: str) -> list[PendingWrite]:
    return [write for write in checkpoint.pending_writes or () if write[1] == name]


def only_adds(led_to: CheckpointTuple, writes: list[PendingWrite]) -> bool:
    """A removal makes sense only against the whole thread. So does the host's `update_state`, which may be an edit."""
    written = (one for _, _, value in writes for one in _listed(value))
    adds = all(isinstance(one, BaseMessage) and not isinstance(one, RemoveMessage) for one in written)
    return adds and led_to.metadata.get("source") != "update"


def turn_starts(messages: Sequence[AnyMessage]) -> list[int]:
    return [index for index, message in enumerate(messages) if message.type == "human"]


def _listed(value: object) -> list[Any]:
    return value if isinstance(value, list) else [value]
