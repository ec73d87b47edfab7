"""Times one read of 0.4 s, and five in one model message, by each way in. The model is scripted."""

import asyncio
import statistics
import time

from harness.table import print_table

from mentorgraph import Mentor, User, action
from mentorgraph.testing import ScriptedModel, call

SECONDS, ROUNDS, SAM = 0.4, 3, User("sam")


@action(read_only=True)
def sync_read(page: int) -> int:
    """Wait, as for a slow service."""
    time.sleep(SECONDS)
    return page


@action(read_only=True)
async def async_read(page: int) -> int:
    """Wait, as for a slow service."""
    await asyncio.sleep(SECONDS)
    return page


async def drain(events):
    return [event async for event in events]


def on_graph(invoke):
    config = {"configurable": {"thread_id": str(time.time_ns())}}
    return invoke({"messages": [("user", "Go")]}, config, context={"user": SAM})


WAYS = {
    "send": lambda mentor: mentor.chat(SAM).send("Go"),
    "asend": lambda mentor: asyncio.run(mentor.chat(SAM).asend("Go")),
    "stream": lambda mentor: list(mentor.chat(SAM).stream("Go")),
    "astream": lambda mentor: asyncio.run(drain(mentor.chat(SAM).astream("Go"))),
    "graph.invoke": lambda mentor: on_graph(mentor.graph.invoke),
    "graph.ainvoke": lambda mentor: asyncio.run(on_graph(mentor.graph.ainvoke)),
}


def main():
    model, rows = ScriptedModel(), []
    mentor = Mentor(model, actions=[sync_read, async_read])

    def seconds(way, name, count):
        model.add([call(name, page=page) for page in range(count)], "Done.")
        started = time.perf_counter()
        WAYS[way](mentor)
        taken = time.perf_counter() - started
        assert [message.text for message in model.requests[-1].messages[-count:]] == list(map(str, range(count)))
        return taken

    for way in WAYS:
        for name in ("sync_read", "async_read"):
            one, five = (statistics.median(seconds(way, name, count) for _ in range(ROUNDS)) for count in (1, 5))
            rows.append([way, name, f"{one * 1000:.0f}", f"{five * 1000:.0f}", f"{five / one:.2f}x"])
    print_table("Reads that overlap", ["way in", "action", "one, ms", "five, ms", "five against one"], rows)


if __name__ == "__main__":
    main()
