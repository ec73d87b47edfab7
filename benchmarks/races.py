"""Several processes approve each confirmation at the same moment. Each must lead to one write.

Half the confirmations are the requester's and half a second person's. Half the processes use the async API.
"""

import argparse
import asyncio
import sys
from collections import Counter

from bank import FAY, SAM, Payments, build, database_kinds, fresh, print_table, processes, whole_audit

from mentorgraph import StaleConfirmation, ThreadBusy


def race(database, folder, workers, confirmations):
    payments, context = Payments(folder / "payments"), processes()
    barrier, inboxes, results = context.Barrier(workers), context.Queue(), context.Queue()
    racers = [
        context.Process(target=_racer, args=(database, payments.path, number, barrier, inboxes, results), daemon=True)
        for number in range(workers)
    ]
    for racer in racers:
        racer.start()
    # The racers open the empty database together, so they race to create its tables too.
    for _ in racers:
        results.get(timeout=120)
    with build(database, payments) as mentor:
        orders = [f"{'refund' if n % 2 else 'pay'} r{n}" for n in range(confirmations)]
        pending = [mentor.chat(SAM, order).send(order).pending for order in orders]
        for _ in racers:
            inboxes.put(pending)
        tries = sum((results.get(timeout=120 + 5 * confirmations) for _ in racers), Counter())
        for racer in racers:
            racer.join()
        made = payments.references()
        return {
            "confirmations": confirmations,
            "approvals that won": tries.pop("won", 0),
            "approvals refused as busy or stale": tries.pop("refused", 0),
            "other errors": tries.total(),
            "writes": len(made),
            "double writes": len(made) - len(set(made)),
            "done in the audit": sum(record.outcome == "done" for record in whole_audit(mentor)),
            "threads with one reply": sum(len(mentor.chat(SAM, order).history()) == 2 for order in orders),
        }


def _racer(database, payments, number, barrier, inboxes, results):
    barrier.wait(120)
    tries = Counter()
    with build(database, Payments(payments)) as mentor:
        results.put("ready")
        for pending in inboxes.get():
            decider, args = (mentor, [FAY]) if pending.approver_roles else (mentor.chat(SAM, pending.message), [])
            barrier.wait(120)
            try:
                if number % 2:
                    asyncio.run(decider.aapprove(*args, pending.id))
                else:
                    decider.approve(*args, pending.id)
                tries["won"] += 1
            except (StaleConfirmation, ThreadBusy):
                tries["refused"] += 1
            except Exception as error:
                print(repr(error), file=sys.stderr)
                tries["error"] += 1
    results.put(tries)


def expected(workers, confirmations):
    once = ["confirmations", "approvals that won", "writes", "done in the audit", "threads with one reply"]
    never = {"other errors": 0, "double writes": 0}
    refused = {"approvals refused as busy or stale": (workers - 1) * confirmations}
    return {**dict.fromkeys(once, confirmations), **never, **refused}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--workers", type=int, default=8)
    parser.add_argument("--confirmations", type=int, default=200)
    arguments, columns = parser.parse_args(), {}
    for kind in database_kinds():
        with fresh(kind) as (database, folder):
            columns[kind] = race(database, folder, arguments.workers, arguments.confirmations)
    print_table(columns)
    return any(counts != expected(arguments.workers, arguments.confirmations) for counts in columns.values())


if __name__ == "__main__":
    sys.exit(main())
