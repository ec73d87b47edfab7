"""Times a batch from the message to the reply, at 20 and at 200 calls. The cost of a call should not grow."""

import statistics
import time

from bank import SAM, Payments, build, database_kinds, fresh, print_table

SIZES = (20, 200)
ROUNDS = 5


def cpu_ms(mentor, size, number):
    chat, started = mentor.chat(SAM), time.process_time()
    pending = chat.send(" ".join(f"pay r{number}_{i}" for i in range(size))).pending
    asked = time.process_time()
    reply = chat.approve([one.id for one in pending.batch])
    assert [call.outcome for call in reply.calls] == ["done"] * size
    return 1000 * (asked - started), 1000 * (time.process_time() - asked)


def main():
    columns = {}
    for kind in database_kinds():
        with fresh(kind) as (database, folder), build(database, Payments(folder / "payments")) as mentor:
            columns[kind] = {}
            for size in SIZES:
                rounds = [cpu_ms(mentor, size, number) for number in range(ROUNDS)]
                asking, running = map(statistics.median, zip(*rounds, strict=True))
                columns[kind][f"{size} calls: CPU ms to ask"] = f"{asking:.0f}"
                columns[kind][f"{size} calls: CPU ms to approve and run"] = f"{running:.0f}"
                columns[kind][f"{size} calls: CPU ms a call"] = f"{(asking + running) / size:.2f}"
    print_table(columns)


if __name__ == "__main__":
    main()
