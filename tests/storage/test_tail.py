"""Reading the end of a thread, and the cached messages that a run is given."""

import asyncio
from contextlib import closing
from typing import Annotated, TypedDict

import pytest
from langchain_core.messages import AIMessage, HumanMessage, RemoveMessage
from langgraph.channels import DeltaChannel
from langgraph.checkpoint.base import BaseCheckpointSaver
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, StateGraph, add_messages

from mentorgraph.concurrency.drivers import SYNC, AsyncDriver, complete
from mentorgraph.storage.checkpoints import Checkpointer
from mentorgraph.storage.opening import open_database
from mentorgraph.storage.recent import copies_of
from mentorgraph.storage.tail import read_tail

THREAD = {"configurable": {"thread_id": "t"}}


def merge(messages, writes):
    return add_messages(messages, [message for write in writes for message in write])


class Thread:
    def __init__(self, saver, turns, durability="exit", snapshot_frequency=1000):
        self.saver, self.channel = saver, DeltaChannel(merge, snapshot_frequency=snapshot_frequency)
        builder = StateGraph(TypedDict("State", {"messages": Annotated[list, self.channel]}))
        builder.add_node("echo", lambda state: {"messages": [AIMessage("Yes.", id=f"re {state['messages'][-1].id}")]})
        self.graph = builder.add_edge(START, "echo").compile(saver)
        for turn in range(turns):
            self.graph.invoke({"messages": [HumanMessage("Hi", id=str(turn))]}, THREAD, durability=durability)

    def whole(self):
        return self.graph.get_state(THREAD).values["messages"]

    def tail(self, count, io=SYNC, saver=None):
        return read_tail(io, saver or self.saver, "t", self.channel, lambda messages: len(messages) >= count)


class AsyncOnly(BaseCheckpointSaver):
    def __init__(self, saver):
        super().__init__()
        self.saver, self.reads = saver, 0

    async def aget_tuple(self, config):
        self.reads += 1
        return self.saver.get_tuple(config)


@pytest.mark.slow
@pytest.mark.parametrize("durability", ["exit", "sync"])
def test_a_tail_is_the_end_of_the_whole_thread(database, durability):
    with closing(open_database(database)) as opened:
        thread = Thread(Checkpointer(opened.saver, opened.in_use, sync_only=True), 14, durability)
        whole, tail = thread.whole(), complete(thread.tail(10))
        assert 10 <= len(tail.messages) <= 15 and not tail.is_whole
        assert tail.messages == whole[-len(tail.messages) :]
        assert asyncio.run(thread.tail(10, AsyncDriver())) == tail
        assert complete(thread.tail(100))[:2] == (whole, True)


def test_a_page_takes_as_many_reads_of_a_long_thread_as_of_a_short_one():
    reads = []
    for turns in (8, 30):
        thread = Thread(InMemorySaver(), turns)
        hosts = AsyncOnly(thread.saver)
        assert asyncio.run(thread.tail(8, AsyncDriver(), Checkpointer(hosts))).messages == thread.whole()[-8:]
        reads.append(hosts.reads)
    assert reads == [5, 5]


@pytest.mark.parametrize("turns", [4, 5])
def test_a_snapshot_ends_the_walk(turns):
    thread = Thread(InMemorySaver(), turns, snapshot_frequency=4)
    assert complete(thread.tail(3))[:2] == (thread.whole(), True)


def test_a_removal_is_read_against_the_whole_thread():
    thread = Thread(InMemorySaver(), 10)
    thread.graph.update_state(THREAD, {"messages": [RemoveMessage("0")]})
    assert complete(thread.tail(2))[:2] == (thread.whole(), True) and len(thread.whole()) == 19


def test_a_thread_that_does_not_exist_has_an_empty_tail():
    assert complete(Thread(InMemorySaver(), 0).tail(2))[:2] == ([], True)


def test_a_copied_message_shares_nothing_that_can_change():
    def make():
        calls = [{"name": "ship", "args": {"lines": [{"sku": "S-1"}]}, "id": "1"}]
        return AIMessage([{"type": "text", "text": "Hi"}], tool_calls=calls, response_metadata={"a": {1}}, extra=[1])

    [copied] = copies_of([original := make()], [])
    assert copied == original
    copied.id, copied.content[0]["text"], copied.additional_kwargs["new"] = "other", "Bye", 1
    for part in (copied.tool_calls[0]["args"]["lines"][0], copied.response_metadata["a"], copied.extra):
        part.clear()
    assert original == make() and copies_of([original], [copied]) == [original]
