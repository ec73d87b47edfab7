"""Keeps what each run inside a parent graph wrote, beside the parent's own checkpoints.

The parent's state gets a turn only once it has ended, and a wrapper node may keep none of it. So neither the next
message nor a recording can rely on that state.
"""

from collections.abc import Sequence
from typing import Any

from langchain_core.messages import AnyMessage
from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import BaseCheckpointSaver, ChannelVersions, empty_checkpoint

from mentorgraph.concurrency.drivers import Driver
from mentorgraph.graph.run import Run
from mentorgraph.graph.state import merge
from mentorgraph.transcript.marks import message_key, placed_before, placement, result_mark, step_mark
from mentorgraph.transcript.turn import current_turn, previous_turn, turns

Saver = BaseCheckpointSaver[Any]


async def keep_turn(run: Run, saver: Saver, given: Sequence[AnyMessage]) -> None:
    """Store the run's turn, with whatever it added to earlier turns of the `given` input."""
    known, start = {message.id for message in given}, run.turn.start
    added = [message for message in run.messages[:start] if message.id not in known and placement(message).before]
    checkpoint = empty_checkpoint()
    versions: ChannelVersions = {"messages": checkpoint["id"]}
    checkpoint["channel_values"] = {"messages": [*added, *run.messages[start:]]}
    checkpoint["channel_versions"] = versions
    await run.io.either(saver.put, saver.aput, _config(run.thread_id), checkpoint, {"source": "update"}, versions)


async def with_lost_turn(run: Run, saver: Saver, given: Sequence[AnyMessage]) -> list[AnyMessage]:
    """The parent's history, with the last turn put back if that was paused or broke off, and so never reached it."""
    messages = merge([], [list(given)])
    turn = current_turn(messages)
    earlier = previous_turn(messages, turn)
    if earlier is None or earlier.own_steps:
        return messages
    stored = await run.io.either(saver.get_tuple, saver.aget_tuple, _config(run.thread_id))
    kept: list[AnyMessage] = stored.checkpoint["channel_values"]["messages"] if stored else []
    if (last := current_turn(kept)).id != earlier.id or last.reply:
        return messages
    # A review is left out. It has a place of its own to go, and the ledger keeps its verdict.
    lost, is_review = [], False
    for message in kept:
        is_review = is_review if message.type == "tool" else bool(step_mark(message).review)
        if not is_review and message.id != earlier.id:
            lost.append(message if placement(message).before else placed_before(message, turn.id))
    return merge(messages, [lost])


def drop_reported(run: Run, messages: Sequence[AnyMessage]) -> None:
    """Spare the gate's node the calls of earlier turns whose outcome the parent's history already holds."""
    if not run.left_over:
        return
    ordered, ids = merge([], [list(messages)]), {record.turn_id for record in run.left_over}
    first = next((index for index, message in enumerate(ordered) if message.id in ids), 0)
    stored = {
        (message_key(step.message), id): result_mark(result)
        for turn in turns(ordered, first)[:-1]
        for step in turn.steps
        for id, result in step.results.items()
    }
    for record in run.left_over:
        mark = stored.get((record.message_key, record.tool_call_id))
        if mark and (mark.outcome, mark.cause) == (record.status, record.cause) and record.status != "running":
            run.reported.add(record.id)
    run.left_over = [record for record in run.left_over if record.id not in run.reported]


async def with_kept_turns(io: Driver, saver: Saver, thread_id: str, state: Sequence[AnyMessage]) -> list[AnyMessage]:
    """A thread's whole transcript: the messages of its `state`, with all that a parent graph left out of them."""
    newest_first = await io.storage(lambda: list(saver.list(_config(thread_id))))
    kept = merge([], [stored.checkpoint["channel_values"]["messages"] for stored in reversed(newest_first)])
    starts = [turn.start for turn in turns(kept)]
    own = {kept[start].id: kept[start:end] for start, end in zip(starts, [*starts[1:], None], strict=False)}
    if kept and not any(message.id in own for message in state):
        return kept
    # A message that both have keeps its place in our turn, and takes the parent's latest wording.
    return merge([], [[*own.get(message.id, ()), message] for message in state] if own else [list(state)])


def _config(thread_id: str) -> RunnableConfig:
    return {"configurable": {"thread_id": thread_id, "checkpoint_ns": "mentorgraph_turns"}}
