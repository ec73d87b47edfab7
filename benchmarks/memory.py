"""Whether a process's memory levels off as it serves one new conversation after another. The model is scripted.

Each has a new user, two payments and a second message. They take turns at being sync, async and streamed, at needing a
second person, and at being left with a confirmation that nobody decides.
"""

import argparse
import asyncio
import gc
import resource
import sys
import tracemalloc

from bank import FAY, Payments, build, fresh
from harness.table import print_table

from mentorgraph import User

SAMPLES = 10
MAX_GROWTH = 1.03
"""Over the second half of the conversations."""


async def converse(mentor, number):
    chat = mentor.chat(User(f"user{number}", tenant="north"))
    text = f"tip t{number} {'refund' if number % 7 == 0 else 'pay'} r{number}"
    match number % 4:
        case 0:
            reply = chat.send(text)
        case 1:
            reply = await chat.asend(text)
        case 2:
            *_, reply = chat.stream(text)
        case _:
            *_, reply = [event async for event in chat.astream(text)]
    if number % 10 == 9:
        return
    if reply.pending.approver_roles:
        assert await mentor.aapprove(FAY, reply.pending.id) == "done"
    else:
        assert chat.approve(reply.pending.id).calls[0].outcome == "done"
    assert (await chat.asend("Thanks")).text == "Hello."


async def measure(mentor, conversations, is_traced):
    rows, halfway = [], None
    for sample in range(SAMPLES):
        for number in range(sample * conversations // SAMPLES, (sample + 1) * conversations // SAMPLES):
            await converse(mentor, number)
        gc.collect()
        megabytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (1e6 if sys.platform == "darwin" else 1e3)
        rows.append((number + 1, megabytes, len(gc.get_objects())))
        print(*rows[-1], file=sys.stderr, flush=True)
        if is_traced and sample + 1 == SAMPLES // 2:
            tracemalloc.start()
            halfway = tracemalloc.take_snapshot()
    if halfway:
        print(*tracemalloc.take_snapshot().compare_to(halfway, "lineno")[:25], sep="\n")
    return rows


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--conversations", type=int, default=20_000)
    parser.add_argument("--database", choices=["SQLite", "PostgreSQL"], default="SQLite")
    parser.add_argument("--trace", action="store_true", help="list the lines whose memory grows in the second half")
    options = parser.parse_args()
    with (
        fresh(options.database) as (database, folder),
        build(database, Payments(folder / "paid"), on_event=lambda event: None) as mentor,
    ):
        rows = asyncio.run(measure(mentor, options.conversations, options.trace))
    cells = [[f"{count:,}", f"{megabytes:.1f}", f"{objects:,}"] for count, megabytes, objects in rows]
    print_table("Memory", ["conversations", "peak resident memory, MB", "Python objects"], cells)
    return not options.trace and rows[-1][1] > rows[SAMPLES // 2 - 1][1] * MAX_GROWTH


if __name__ == "__main__":
    sys.exit(main())
