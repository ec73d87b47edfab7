"""Many async conversations at once in one process, and the cost of a turn and of the inbox as threads pile up.

The stored threads are SQL copies of real ones, in every table. One in 100 awaits a second person in another tenant.
The small and the large database are timed in turns, and the figures are medians of wall time.
"""

import argparse
import asyncio
import sqlite3
import statistics
import sys
import time
from contextlib import closing

from bank import FAY, SAM, Payments, build, clerk, database_kinds, fresh, print_table

from mentorgraph import User

MAX_RATIO = 1.5


async def converse(database, folder, conversations, model_seconds):
    payments, open_now, peak = Payments(folder / "payments"), set(), 0

    async def one(number):
        nonlocal peak
        chat = mentor.chat(User(f"user{number}"))
        async for _ in chat.astream(f"pay r{number}"):
            open_now.add(number)
            peak = max(peak, len(open_now))
        reply = await chat.aapprove((await chat.apending()).id)
        open_now.discard(number)
        assert reply.text == f"Paid r{number}."

    async with build(database, payments, clerk(seconds=model_seconds)) as mentor:
        started, cpu = time.perf_counter(), time.process_time()
        results = await asyncio.gather(*map(one, range(conversations)), return_exceptions=True)
        wall, cpu = time.perf_counter() - started, time.process_time() - cpu
    for error in filter(None, results):
        print(repr(error), file=sys.stderr)
    return {
        "conversations": conversations,
        "open at once": peak,
        "errors": sum(result is not None for result in results),
        "writes": len(payments.made()),
        "wall time, s": round(wall, 1),
        "CPU time for each, ms": round(1000 * cpu / conversations, 1),
    }


def fill(mentor, database, threads):
    """Store about `threads` threads, of which 10 are in FAY's inbox."""
    for number in range(10):
        mentor.chat(SAM).send(f"refund inbox{number}")
    mentor.chat(User("done", tenant="north"), "done").send("tip done")
    mentor.chat(User("waiting", tenant="south"), "waiting").send("refund waiting")
    is_postgres = "://" in database
    if is_postgres:
        import psycopg

        connection = psycopg.connect(database)
    else:
        connection = sqlite3.connect(database)
    tables = ["checkpoints", *(["checkpoint_blobs", "checkpoint_writes"] if is_postgres else ["writes"])]
    with closing(connection):
        for table in [*tables, "mentorgraph_threads", "mentorgraph_calls"]:
            _copy(connection, table, "waiting", threads // 100)
            _copy(connection, table, "done", threads - threads // 100 - 12)
            if is_postgres:
                connection.execute(f"ANALYZE {table}")  # as autovacuum would have done by now
        connection.commit()
        return connection.execute("SELECT count(*) FROM mentorgraph_threads").fetchone()[0]


def _copy(connection, table, thread, copies):
    names = [c[0] for c in connection.execute(f"SELECT * FROM {table} LIMIT 0").description if c[0] != "position"]
    own = ("id", "thread_id", "confirmation_id", "owner", "requester")
    # A prefix, so that the copies spread over each index as generated ids do.
    values = ", ".join(f"n || {name}" if name in own else name for name in names)
    connection.execute(
        f"WITH RECURSIVE numbers(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM numbers WHERE n < {copies}) "
        f"INSERT INTO {table} ({', '.join(names)}) SELECT {values} FROM numbers, {table} "
        f"WHERE {'thread_id' if 'thread_id' in names else 'id'} = '{thread}'"
    )


def turn(mentor):
    chat = mentor.chat(SAM)
    assert chat.approve(chat.send("pay r").pending.id).text == "Paid r."


def inbox(mentor):
    assert len(mentor.approvals(FAY)) == 10


def scale(kind, threads, rounds=60):
    with (
        fresh(kind) as (small, folder),
        fresh(kind) as (large, _),
        build(small, Payments(folder / "payments")) as few,
        build(large, Payments(folder / "payments")) as many,
    ):
        sizes, figures = {few: fill(few, small, 100), many: fill(many, large, threads)}, {}
        for job in (turn, inbox):
            times = {few: [], many: []}
            for mentor in [few, many] * rounds:
                started = time.perf_counter()
                job(mentor)
                times[mentor].append(1000 * (time.perf_counter() - started))
            medians = {mentor: statistics.median(times[mentor]) for mentor in times}
            figures |= {f"{job.__name__} with {sizes[m]:,} threads, ms": round(medians[m], 2) for m in medians}
            figures[f"{job.__name__}, ratio"] = round(medians[many] / medians[few], 2)
        return figures


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--conversations", type=int, default=200)
    parser.add_argument("--threads", type=int, default=100_000)
    arguments, columns = parser.parse_args(), {}
    for kind in database_kinds():
        with fresh(kind) as (database, folder):
            columns[kind] = asyncio.run(converse(database, folder, arguments.conversations, model_seconds=0.5))
        columns[kind] |= scale(kind, arguments.threads)
    print_table(columns)
    return any(f["errors"] or max(f["turn, ratio"], f["inbox, ratio"]) > MAX_RATIO for f in columns.values())


if __name__ == "__main__":
    sys.exit(main())
