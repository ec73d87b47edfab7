"""Several processes act on the same thing at the same moment: a confirmation, a batch, or a key of `Mentor.run`.

Half the confirmations and batches are the requester's and half a second person's. Each process decides a batch in a
way of its own, and what is written must be just what the winner approved. Half the processes use the async API.
"""

import argparse
import asyncio
import sys
from collections import Counter

from bank import FAY, SAM, Payments, build, database_kinds, fresh, print_table, processes, whole_audit

from mentorgraph import StaleConfirmation, ThreadBusy

BATCH = 5


def race(database, folder, workers, confirmations):
    """There are a quarter as many batches, and as many keys, as single confirmations."""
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
        sizes = [1] * confirmations + [BATCH] * (confirmations // 4)
        orders = [" ".join(f"{'refund' if n % 2 else 'pay'} r{n}_{i}" for i in range(k)) for n, k in enumerate(sizes)]
        pending = [mentor.chat(SAM, order).send(order).pending for order in orders]
        keys = [f"key{n}" for n in range(confirmations // 4)]
        for _ in racers:
            inboxes.put((pending, keys))
        outcomes = [results.get(timeout=120 + 5 * confirmations) for _ in racers]
        tries = sum((tried for tried, _ in outcomes), Counter())
        approved = {*keys, *(reference for _, references in outcomes for reference in references)}
        for racer in racers:
            racer.join()
        made, done = payments.made(), {record.id for record in whole_audit(mentor) if record.outcome == "done"}
        return {
            "confirmations and batches": len(pending),
            "keys": len(keys),
            "decisions that won": tries.pop("won", 0),
            "decisions refused as busy or stale": tries.pop("refused", 0),
            "other errors": tries.total(),
            "writes": len(made),
            "double writes": len(made) - len(set(payments.references())),
            "writes that the winner did not approve": len(set(payments.references()) - approved),
            "approved, but not written": len(approved - set(payments.references())),
            "writes and audit disagree": len(done ^ {id for _, id in made}),
            "threads with one reply": sum(len(mentor.chat(SAM, order).history()) == 2 for order in orders),
        }


def _racer(database, payments, number, barrier, inboxes, results):
    def do(owner, method, *args, **options):
        barrier.wait(120)
        if number % 2:
            return asyncio.run(getattr(owner, f"a{method}")(*args, **options))
        return getattr(owner, method)(*args, **options)

    barrier.wait(120)
    tries, approved = Counter(), []
    with build(database, Payments(payments)) as mentor:
        results.put("ready")
        waiting, keys = inboxes.get()
        for pending in waiting:
            decider, user = (mentor, [FAY]) if pending.approver_roles else (mentor.chat(SAM, pending.message), [])
            chosen, edits = _choose(pending, number)
            rest = [one.id for one in pending.batch if one.id not in chosen]
            try:
                do(decider, "approve", *user, list(chosen), edits, reject=rest)
                tries["won"] += 1
                approved += chosen.values()
            except (StaleConfirmation, ThreadBusy):
                tries["refused"] += 1
            except Exception as error:
                print(repr(error), file=sys.stderr)
                tries["error"] += 1
        for key in keys:
            tries["error"] += do(mentor, "run", SAM, "tip", {"reference": key}, key=key).status not in (
                "done",
                "running",
            )
    results.put((tries, approved))


def _choose(pending, number):
    """The references that this racer approves, by id, and its edits."""
    first, *later = pending.batch
    chosen = {one.id: one.args["reference"] for bit, one in enumerate(later) if (number + 1) >> bit & 1}
    is_edited = later and not first.approver_roles
    chosen[first.id] = f"{first.args['reference']}_by{number}" if is_edited else first.args["reference"]
    return chosen, {first.id: {"reference": chosen[first.id]}} if is_edited else None


def faults(counts, workers):
    """The figures that are not as they must be."""
    raced = counts["confirmations and batches"]
    never = ("other errors", "double writes", "writes that the winner did not approve", "approved, but not written")
    right = {**dict.fromkeys(("decisions that won", "threads with one reply"), raced), **dict.fromkeys(never, 0)}
    right.update({"writes and audit disagree": 0, "decisions refused as busy or stale": (workers - 1) * raced})
    return {name: counts[name] for name, value in right.items() if counts[name] != value}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--workers", type=int, default=8)
    parser.add_argument("--confirmations", type=int, default=200)
    arguments, columns = parser.parse_args(), {}
    for kind in database_kinds():
        with fresh(kind) as (database, folder):
            columns[kind] = race(database, folder, arguments.workers, arguments.confirmations)
    print_table(columns)
    return any(faults(counts, arguments.workers) for counts in columns.values())


if __name__ == "__main__":
    sys.exit(main())
