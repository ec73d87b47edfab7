"""Workers share some threads, and are killed at random moments. Then the payments are compared with the audit.

A message asks for up to four payments, so many kills land in the middle of a batch. Leases are shortened,
so that a killed worker's thread is soon taken over while the killing goes on.
"""

import argparse
import asyncio
import itertools
import random
import secrets
import sys
import time
import traceback
from collections import Counter
from contextlib import suppress

import bank
from bank import FAY, SAM, Payments, build

from mentorgraph import ApprovalPending, MentorError, StaleConfirmation, ThreadBusy

LEASE_SECONDS = 1.0
FAULTS = (
    "double writes",
    "writes that nobody approved",
    "writes missing from the audit",
    "done in the audit, but not written",
    "writes whose message was lost",
    "writes not told to the model just once",
    "unusable threads",
    "unexpected errors",
)


def soak(database, folder, *, kills, seed, workers=3):
    payments, errors, chance = Payments(folder / "payments"), folder / "errors", random.Random(seed)
    threads, context = [f"t{n}" for n in range(5 + kills // 5)], bank.processes()
    errors.touch()
    (folder / "approved").touch()

    def start():
        ready, sender = context.Pipe(duplex=False)
        args = (database, payments.path, errors, threads, chance.random(), sender)
        process = context.Process(target=_work, args=args, daemon=True)
        process.start()
        sender.close()
        return process, ready

    def kill(process, ready):
        ready.recv()
        time.sleep(chance.uniform(0, 0.2))
        process.kill()
        process.join()

    running = [start() for _ in range(min(workers, kills))]
    for left in reversed(range(kills)):
        kill(*running.pop(0))
        if left >= workers:
            running.append(start())
    time.sleep(LEASE_SECONDS)
    print(errors.read_text(), end="", file=sys.stderr)
    with build(database, payments) as mentor:
        found = _inspect(mentor, payments, threads)
    return {"kills": kills, **found, "unexpected errors": errors.read_text().count("Traceback")}


def _work(database, payments, errors, threads, seed, ready):
    bank.shorten_leases(LEASE_SECONDS)
    chance = random.Random(seed)

    def do(owner, method, *args, **options):
        if chance.random() < 0.5:
            return getattr(owner, method)(*args, **options)
        return asyncio.run(getattr(owner, f"a{method}")(*args, **options))

    mentor = build(database, Payments(payments, lambda moment: time.sleep(chance.uniform(0, 0.01))))
    for move in itertools.count():
        if move == 2:
            ready.send("warm")  # or most kills would land in a new process's slow first move
        chat = mentor.chat(SAM, chance.choice(threads))
        try:
            with suppress(ThreadBusy, StaleConfirmation, ApprovalPending):
                pending = chat.pending
                if pending is None or chance.random() < 0.1:
                    verbs = chance.choices(["tip", "pay", "refund"], k=chance.randint(1, 4))
                    do(chat, "send", " ".join(f"{verb} {verb[0]}{secrets.token_hex(6)}" for verb in verbs))
                    continue
                theirs = [one for one in pending.batch if one.approver_roles == pending.approver_roles]
                approved = [one for one in theirs if chance.random() < 0.9]
                with payments.with_name("approved").open("a") as file:
                    file.write("".join(f"{one.call_id}\n" for one in approved))
                decider, user = (mentor, [FAY]) if pending.approver_roles else (chat, [])
                rest = [one.id for one in theirs if one not in approved]
                do(decider, "approve", *user, [one.id for one in approved], reject=rest)
        except Exception:
            with errors.open("a") as file:
                traceback.print_exc(file=file)


def _inspect(mentor, payments, threads):
    unusable, said, told = 0, set(), Counter()
    for thread in threads:
        chat = mentor.chat(SAM, thread)
        try:
            while (pending := chat.pending) and pending.approver_roles:
                chat.reject(pending.id)
            unusable += chat.approve(chat.send(f"pay last{thread}").pending.id).text != f"Paid last{thread}."
        except MentorError:
            traceback.print_exc()
            unusable += 1
        said.update(word for message in chat.history() if message.type == "human" for word in message.text.split())
        told += told_writes(mentor, thread)
    made, outcomes = payments.made(), {record.id: record.outcome for record in bank.whole_audit(mentor)}
    references, done = payments.references(), {id for id, outcome in outcomes.items() if outcome == "done"}
    approved = set(payments.path.with_name("approved").read_text().split())
    return {
        "threads": len(threads),
        "writes": len(made),
        "unknown outcomes": sum(outcome == "unknown" for outcome in outcomes.values()),
        "double writes": len(made) - len(set(references)),
        "writes that nobody approved": sum(reference[0] in "pr" and id not in approved for reference, id in made),
        "writes missing from the audit": sum(outcomes.get(id) not in ("done", "unknown") for _, id in made),
        "done in the audit, but not written": len(done - {id for _, id in made}),
        "writes whose message was lost": len(set(references) - said),
        "writes not told to the model just once": sum(told[reference] != 1 for reference in references),
        "unusable threads": unusable,
    }


def told_writes(mentor, thread):
    """For each reference, how many results in the transcript say that it was paid, or may have been."""
    told, references = Counter(), {}
    for message in mentor.graph.get_state({"configurable": {"thread_id": thread}}).values["messages"]:
        if message.type == "ai":
            references = {call["id"]: call["args"].get("reference") for call in message.tool_calls}
        elif message.type == "tool" and message.text.startswith(("Paid", "Outcome unknown")):
            told[references.get(message.tool_call_id)] += 1
    return told


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=200)
    parser.add_argument("--seed", type=int, default=0)
    arguments, columns = parser.parse_args(), {}
    for kind in bank.database_kinds():
        with bank.fresh(kind) as (database, folder):
            columns[kind] = soak(database, folder, kills=arguments.kills, seed=arguments.seed)
    bank.print_table(columns)
    return any(counts[fault] for counts in columns.values() for fault in FAULTS)


if __name__ == "__main__":
    sys.exit(main())
